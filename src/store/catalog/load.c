/* Reads the catalog into a store. It blocks. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "store/change/files.h"
#include "store/store_internal.h"

enum { NEW_CATALOG_LENGTH = 4096, RACE_TRIES = 3 };

static void drop_unfinished(struct lgn_changer *changer)
{
    struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, &changer->unfinished)
        free(step);
    changer->unfinished.count = 0;
}

/* The bounds of an active entry look the same in every run, but the request that began it differs.
 * These fields share a sector with the bounds. The session id may not, so it counts only for a step
 * that does not change it. */
static bool is_same_run(const struct lgn_catalog_entry *found, const struct lgn_step *step)
{
    const bool keeps_session = step->record.before.stop_position == LGN_STILL_ACTIVE;
    return found->start_timestamp == step->entry.start_timestamp &&
           found->control_session_id == step->entry.control_session_id &&
           found->correlation_id == step->entry.correlation_id &&
           (!keeps_session || found->session_id == step->entry.session_id);
}

/* Stock may have run since the crash. Then the entry is neither as the step found it nor as the
 * step leaves it, and the step must not be done again. */
static bool still_applies(const struct lgn_step *step, const uint8_t *bytes, int64_t length)
{
    const int64_t at = step->record.offset + (int64_t)sizeof(struct lgn_entry_header);
    struct lgn_catalog_entry entry = {0};
    if (at < length)
        memcpy(&entry, bytes + at, (size_t)lgn_min(LGN_ENTRY_FIXED, length - at));
    const struct lgn_entry_bounds found = lgn_entry_bounds_of(&entry);
    const struct lgn_entry_bounds after = lgn_entry_bounds_of(&step->entry);
    return (memcmp(&found, &step->record.before, sizeof found) == 0 ||
            memcmp(&found, &after, sizeof found) == 0) &&
           (!lgn_entry_is_active(&entry) || is_same_run(&entry, step));
}

static int64_t overlay(struct lgn_list *steps, uint8_t **bytes, int64_t length)
{
    for (size_t i = 0; i < steps->count;) {
        struct lgn_step *step = steps->items[i];
        if (step->record.offset > length || !still_applies(step, *bytes, length)) {
            lgn_list_remove_at(steps, i);
            free(step);
            continue;
        }
        const int64_t end = step->record.offset + step->record.size;
        if (end > length) {
            uint8_t *longer = realloc(*bytes, (size_t)end);
            if (!longer)
                return lgn_fail_no_memory();
            *bytes = longer;
            length = end;
        }
        memcpy(*bytes + step->record.offset, step->image, (size_t)step->record.size);
        i++;
    }
    return length;
}

__attribute__((weak)) int64_t lgn_store_read_catalog_bytes(struct lgn_store *store, uint8_t **bytes)
{
    struct lgn_changer *changer = &store->changer;
    *bytes = NULL;
    drop_unfinished(changer);
    int64_t length = lgn_intent_read(&changer->intent, &changer->unfinished);
    if (length >= 0)
        length = lgn_file_read_all(store->config.disk, LGN_CATALOG_NAME, bytes);
    if (length >= 0)
        length = overlay(&changer->unfinished, bytes, length);
    if (length < 0) {
        drop_unfinished(changer);
        free(*bytes);
        *bytes = NULL;
    }
    return length;
}

__attribute__((weak)) int lgn_store_read_catalog(struct lgn_store *store)
{
    const char *path = store->config.directory;
    uint8_t *bytes = NULL;
    lgn_catalog_free(&store->catalog);
    int64_t rc = lgn_store_read_catalog_bytes(store, &bytes);
    if (rc == -ENOENT || rc == 0)
        rc = lgn_fail(-ENOENT,
                      "%s has no " LGN_CATALOG_NAME "; check --archive-dir, or if the catalog is "
                      "lost, rebuild it with longeron verify --repair",
                      path);
    else if (rc > 0 && (rc = lgn_catalog_parse(&store->catalog, bytes, rc)) == -EBADMSG)
        lgn_set_errmsg("%s/" LGN_CATALOG_NAME " is damaged: %s; rebuild it with longeron verify "
                       "--repair",
                       path, lgn_errmsg());
    else if (rc == -EPROTONOSUPPORT && bytes)
        lgn_set_errmsg("cannot read %s/" LGN_CATALOG_NAME
                       ": %s; migrate it with Aeron's ArchiveTool",
                       path, lgn_errmsg());
    free(bytes);
    store->changer.catalog_end = rc;
    return rc < 0 ? (int)rc : 0;
}

__attribute__((weak)) int lgn_store_open_read_only(struct lgn_store **store, const char *directory)
{
    int rc = lgn_store_new(store, &(struct lgn_store_config){.directory = directory}, 0);
    if (rc < 0)
        return rc;
    /* A running server may be writing an entry just now. */
    rc = -EBADMSG;
    for (int tries = 0; rc == -EBADMSG && tries < RACE_TRIES; tries++)
        rc = lgn_store_read_catalog(*store);
    if (rc < 0) {
        lgn_store_close(*store);
        *store = NULL;
    }
    return rc;
}

static int create_catalog(struct lgn_store *store)
{
    uint8_t bytes[NEW_CATALOG_LENGTH] = {0};
    const struct lgn_catalog_header header = lgn_catalog_header_of(0, LGN_CATALOG_ALIGNMENT);
    memcpy(bytes, &header, sizeof header);
    const int rc =
        lgn_catalog_replace(store->config.disk, bytes, sizeof bytes, store->changer.intent.syncs);
    return rc < 0 ? rc : lgn_store_read_catalog(store);
}

/* A catalog that was cut between entries looks whole, but segments of later recordings remain. */
static void step_over_orphans(struct lgn_store *store, const struct lgn_segment_list *segments)
{
    const int64_t highest = segments->count ? segments->files[segments->count - 1].id : -1;
    if (highest <= store->catalog.last_id)
        return;
    store->catalog.next_id = lgn_max(store->catalog.next_id, highest + 1);
    lgn_log(LGN_LOG_WARNING,
            "%s has segments up to recording %" PRId64 ", but its catalog ends before that; stop "
            "the server and run longeron verify --repair to get them back",
            store->config.directory, highest);
}

int lgn_store_load_catalog(struct lgn_store *store, const struct lgn_segment_list *segments)
{
    int rc = lgn_store_read_catalog(store);
    if (rc == -ENOENT && segments->count == 0)
        rc = create_catalog(store);
    if (rc >= 0 && (rc = lgn_store_check_entries(store)) >= 0)
        step_over_orphans(store, segments);
    return rc;
}

int lgn_store_mend_catalog(struct lgn_store *store)
{
    return store ? 0 : -EINVAL;
}

void lgn_store_close_catalog(struct lgn_store *store)
{
    drop_unfinished(&store->changer);
    lgn_list_free(&store->changer.unfinished);
    lgn_catalog_free(&store->catalog);
}
