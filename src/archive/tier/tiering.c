#include "archive/tier/tiering.h"

#include "archive/config_check.h"
#include "base/text.h"

int lgn_tiering_open(struct lgn_tiering *tiering, struct lgn_archive_catalog *catalog,
                     const struct lgn_member *member)
{
    *tiering = (struct lgn_tiering){.catalog = catalog, .member = member};
    struct lgn_tier_config config;
    const struct lgn_archive_config *settings = &catalog->archive->config;
    int rc = lgn_archive_config_tier(settings, &config);
    if (rc < 0 ||
        (rc = lgn_tier_open(&tiering->tier, lgn_store_disk(catalog->store), &config)) < 0 ||
        !tiering->tier)
        return rc;
    tiering->counters.has_limits = config.min_free > 0 || lgn_is_set(settings->retain_bytes) ||
                                   lgn_is_set(settings->retain_age) ||
                                   lgn_is_set(settings->retain_streams);
    return lgn_tier_counters_add(&tiering->counters, catalog->archive, lgn_tier_url(tiering->tier));
}

static bool is_in_step(const struct lgn_archive_context *archive)
{
    const uint32_t both = LGN_ROLE_IS_CONNECTED | LGN_ROLE_IS_COMPLETE;
    const struct lgn_role_status *role = &archive->role;
    return (archive->is_primary && !(role->flags & LGN_ROLE_IS_PAIRED)) ||
           ((role->flags & both) == both && role->lag_ns < 10 * LGN_SECOND);
}

void lgn_tiering_tick(struct lgn_tiering *tiering)
{
    if (!tiering->tier)
        return;
    struct lgn_archive_catalog *catalog = tiering->catalog;
    const struct lgn_membership *saved = &tiering->member->saved;
    const struct lgn_tier_situation situation = {.history = *lgn_wall_clock_history(catalog->clock),
                                                 .membership = *saved,
                                                 .is_primary = catalog->archive->is_primary &&
                                                               saved->part == LGN_PART_PRIMARY,
                                                 .is_in_step = is_in_step(catalog->archive)};
    struct lgn_tier_status *status = &tiering->status;
    lgn_tier_update(tiering->tier, &situation, status);
    lgn_tier_counters_show(&tiering->counters, catalog->archive, status);
    for (int i = 0; i < status->found_count; i++)
        lgn_store_note_damage(catalog->store, status->found[i].id, status->found[i].position);
}
