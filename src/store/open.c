/* Opening, loading and closing a store. All of it blocks. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/random.h"
#include "store/change/files.h"
#include "store/read/tail.h"
#include "store/store_internal.h"
#include "store/write/journal.h"

enum { NEW_CATALOG_LENGTH = 4096, RACE_TRIES = 3 };

int lgn_store_new(struct lgn_store **made, const struct lgn_store_config *config, int flags)
{
    struct lgn_store *store = calloc(1, sizeof *store);
    if (!store)
        return lgn_fail_no_memory();
    flags |= config->no_io_uring ? LGN_REAL_DISK_NO_IO_URING : 0;
    const int rc =
        config->disk ? 0 : lgn_real_disk_open(&store->own_disk, config->directory, flags);
    if (rc < 0) {
        free(store);
        return rc;
    }
    store->config = *config;
    if (!config->disk)
        store->config.disk = store->own_disk;
    store->config.directory = store->config.disk->path;
    if (config->sync_interval_ns <= 0)
        store->config.sync_interval_ns = 100 * LGN_MS;
    if (config->journal_length <= 0)
        store->config.journal_length = 16 * LGN_MIB;
    store->waiting_end = &store->waiting;
    store->changer = (struct lgn_changer){
        .config = store->config,
        .catalog = &store->catalog,
        .intent = {.disk = store->config.disk, .syncs = config->sync != LGN_SYNC_NEVER},
        .settle_from_id = -1};
    *made = store;
    return 0;
}

int lgn_store_lock(struct lgn_store *store)
{
    struct lgn_disk *disk = store->config.disk;
    const int64_t rc = disk->execute(disk, &(struct lgn_disk_op){.verb = LGN_DISK_LOCK});
    if (rc == -EBUSY)
        return lgn_fail(-EBUSY,
                        "another Longeron is using the archive directory %s; stop it, or choose "
                        "another --archive-dir",
                        disk->path);
    return rc < 0 ? lgn_disk_fail(disk, rc, "lock", ".") : 0;
}

int lgn_store_open(struct lgn_store **store, const struct lgn_store_config *config)
{
    int rc = lgn_store_new(store, config, LGN_REAL_DISK_CREATE);
    if (rc >= 0 && (rc = lgn_store_lock(*store)) < 0)
        lgn_store_close(*store);
    if (rc < 0)
        *store = NULL;
    return rc;
}

/* ---- The catalog ---- */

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

int64_t lgn_store_read_catalog_bytes(struct lgn_store *store, uint8_t **bytes)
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

int lgn_store_read_catalog(struct lgn_store *store)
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

int lgn_store_open_read_only(struct lgn_store **store, const char *directory)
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

/* ---- Recovery ---- */

static void finish_interrupted(struct lgn_store *store, struct lgn_segment_list *segments)
{
    const size_t count = store->changer.unfinished.count;
    if (lgn_batch_retry(&store->changer) < 0)
        lgn_log(LGN_LOG_WARNING, "a change that a crash interrupted is still unfinished: %s",
                lgn_errmsg());
    else if (count > 0)
        lgn_log(LGN_LOG_INFO, "finished the changes to %zu recordings that a crash interrupted",
                count);
    if (count > 0)
        lgn_segment_list_free(segments);
}

static int end_crashed(struct lgn_store *store, struct lgn_catalog_slot *slot,
                       struct lgn_segment_list *segments, struct lgn_time now)
{
    struct lgn_tail tail;
    const int rc = lgn_tail_find(&tail, store->config.disk, &slot->entry, segments);
    if (rc < 0)
        return rc;
    slot->entry.stop_position = tail.end;
    slot->entry.stop_timestamp = lgn_epoch_ms(now);
    slot->unsettled = (struct lgn_unsettled){
        .is_so = true, .has_crashed = true, .synced_position = tail.synced_position};
    store->changer.settle_from_id = 0;
    lgn_log(LGN_LOG_INFO,
            "recovered recording %" PRId64 ", which was active at a crash: it ends at its last "
            "intact frame, position %" PRId64,
            slot->entry.id, tail.end);
    return 0;
}

static int recover(struct lgn_store *store, struct lgn_segment_list *segments, struct lgn_time now)
{
    struct lgn_changer *changer = &store->changer;
    step_over_orphans(store, segments);
    changer->next_id = store->catalog.next_id;
    changer->next_run_id =
        lgn_random_seed(); /* So that no publisher can forge a journal's entry. */
    /* The last process may have died between making a name and syncing it. */
    changer->has_new_names = changer->has_new_own_names = true;
    lgn_intent_reserve(&changer->intent); /* On a full disk, the first change tries again. */
    finish_interrupted(store, segments);

    int rc = 0;
    struct lgn_journal_contents journaled = {0};
    struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &store->catalog.slots)
        if (rc >= 0 && lgn_entry_is_active(&slot->entry) &&
            (rc = lgn_journal_restore(&journaled, store->config.disk, &slot->entry)) >= 0)
            rc = end_crashed(store, slot, segments, now);
    lgn_journal_contents_free(&journaled);
    return rc;
}

/* After a crash it is enabled later, once the recordings that it restored have been synced. */
static void open_journal(struct lgn_store *store)
{
    struct lgn_changer *changer = &store->changer;
    changer->journal = lgn_journal_new(store->config.disk, store->config.journal_length);
    changer->has_new_own_names = true;
    if (changer->settle_from_id < 0)
        lgn_journal_enable(changer->journal);
}

int lgn_store_load(struct lgn_store *store, struct lgn_time now)
{
    struct lgn_disk *disk = store->config.disk;
    struct lgn_segment_list segments = {0};
    int rc = lgn_segment_list_make(&segments, disk);
    if (rc >= 0 && (rc = lgn_store_read_catalog(store)) == -ENOENT && segments.count == 0)
        rc = create_catalog(store);
    if (rc >= 0)
        rc = lgn_store_check_entries(store);
    if (rc >= 0)
        rc = recover(store, &segments, now);
    if (rc >= 0 && store->config.sync == LGN_SYNC_ALWAYS)
        open_journal(store);
    lgn_segment_list_free(&segments);
    return rc < 0 ? rc : disk->open_queue(disk, 1, &store->queue);
}

void lgn_store_close(struct lgn_store *store)
{
    if (!store)
        return;
    if (store->queue) {
        /* One more try at whatever failed before, so that stock finds the directory whole. */
        lgn_store_drain(store);
        store->changer.settle_from_id = 0;
        while (store->changer.settle_from_id >= 0)
            lgn_batch_run(&store->changer, NULL);
        store->queue->close(store->queue);
    }
    lgn_journal_free(store->changer.journal);
    drop_unfinished(&store->changer);
    lgn_list_free(&store->changer.unfinished);
    lgn_catalog_free(&store->catalog);
    lgn_real_disk_close(store->own_disk);
    free(store);
}
