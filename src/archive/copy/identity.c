#include "archive/copy/identity.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

static uint64_t derived_id(const struct lgn_store *store)
{
    const struct lgn_catalog_entry *live = lgn_store_at(store, 0);
    const struct lgn_catalog_entry *purged = lgn_store_purged_from(store, 0);
    const struct lgn_catalog_entry *first =
        purged && (!live || purged->id < live->id) ? purged : live;
    if (!first)
        return lgn_membership_new_id();
    const int64_t fields[] = {first->id, first->start_timestamp, first->initial_term_id,
                              first->stream_id};
    uint64_t id = 0;
    for (size_t i = 0; i < LGN_COUNT_OF(fields); i++)
        id = lgn_random_next(&(struct lgn_random){id ^ (uint64_t)fields[i]});
    return id >> 1 | 1;
}

int64_t lgn_identity_load(struct lgn_membership *membership, const struct lgn_store *store)
{
    const int64_t saves = lgn_membership_load(membership, lgn_store_disk(store));
    if (saves > 0 || (saves < 0 && saves != -EBADMSG))
        return saves;
    if (saves < 0)
        lgn_log(LGN_LOG_WARNING,
                "%s, so the directory counts as one that has had no standby or backup; any that it "
                "has had may need to begin again",
                lgn_errmsg());
    const uint64_t id = derived_id(store);
    *membership = (struct lgn_membership){.archive_id = id,
                                          .member_id = lgn_membership_new_id(),
                                          .epoch = {1, id},
                                          .part = LGN_PART_PRIMARY};
    return 0;
}

struct lgn_greeting lgn_greeting_of(const struct lgn_membership *membership, enum lgn_part part,
                                    const char *address)
{
    struct lgn_greeting greeting = {.version = LGN_COPY_VERSION,
                                    .part = (uint16_t)part,
                                    .archive_id = membership->archive_id,
                                    .member_id = membership->member_id,
                                    .epoch = membership->epoch};
    lgn_format(greeting.address, sizeof greeting.address, "%s", address);
    return greeting;
}
