/* Opening, loading and closing a store. All of it blocks. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/parse.h"
#include "base/random.h"
#include "store/change/batch.h"
#include "store/check/start.h"
#include "store/format/damage.h"
#include "store/gaps/cuts.h"
#include "store/io/io.h"
#include "store/read/tail.h"
#include "store/reader.h"
#include "store/segments/registry.h"
#include "store/store.h"
#include "store/store_internal.h"
#include "store/tier/bucket_disk.h"
#include "store/write/journal.h"

int lgn_store_check_writable(const char *directory)
{
    if (!directory || !*directory)
        return lgn_fail(-EINVAL, "the archive's directory has no name; give one");
    if (lgn_is_object_url(directory))
        return lgn_fail(-EINVAL,
                        "a tier's URL can only be read, and this needs a directory; `longeron "
                        "restore` makes one from a URL");
    return 0;
}

/* A program that has no settings goes by the variable of the server's. */
static int read_metadata_variable(bool *uses_metadata)
{
    static const char name[] = "LONGERON_TIER_METADATA_CREDENTIALS";
    const char *text = getenv(name);
    return text && *text && lgn_parse_bool(text, uses_metadata) < 0
               ? lgn_fail(-EINVAL, "%s: %s", name, lgn_errmsg())
               : 0;
}

static int open_disk(struct lgn_store *store, const struct lgn_store_config *config, int flags)
{
    struct lgn_objects_options options = {.uses_metadata = config->uses_metadata};
    if (!config->disk &&
        (flags & LGN_REAL_DISK_CREATE ? lgn_store_check_writable(config->directory)
                                      : read_metadata_variable(&options.uses_metadata)) < 0)
        return -EINVAL;
    store->is_bucket = !config->disk && lgn_is_object_url(config->directory);
    if (store->is_bucket)
        return lgn_bucket_disk_open(&store->own_disk, config->directory, &options);
    const int rc =
        config->disk ? 0 : lgn_real_disk_open(&store->own_disk, config->directory, flags);
    return rc < 0 ? rc
                  : lgn_registry_attach(config->disk ? config->disk : store->own_disk, &options);
}

static void close_disk(struct lgn_store *store)
{
    if (store->is_bucket) {
        lgn_bucket_disk_close(store->own_disk);
        return;
    }
    if (store->config.disk)
        lgn_registry_detach(store->config.disk);
    lgn_real_disk_close(store->own_disk);
}

int lgn_store_new(struct lgn_store **made, const struct lgn_store_config *config, int flags)
{
    struct lgn_store *store = calloc(1, sizeof *store);
    if (!store)
        return lgn_fail_no_memory();
    const int rc = open_disk(store, config, flags);
    if (rc < 0) {
        close_disk(store);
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
    if (config->write_alignment <= 0)
        store->config.write_alignment = LGN_WRITE_ALIGNMENT;
    store->directory_check.free_space = INT64_MAX;
    store->waiting_end = &store->waiting;
    store->changer = (struct lgn_changer){
        .config = store->config,
        .catalog = &store->catalog,
        .intent = {.disk = store->config.disk, .syncs = config->sync != LGN_SYNC_NEVER},
        .pending_from_id = -1};
    store->catalog_file =
        (struct lgn_catalog_file){.changer = &store->changer, .is_on_real_disk = !config->disk};
    *made = store;
    return 0;
}

int lgn_store_lock(struct lgn_store *store)
{
    struct lgn_disk *disk = store->config.disk;
    if (store->is_bucket)
        return lgn_store_check_writable(disk->path);
    const int64_t rc = disk->execute(disk, &(struct lgn_disk_op){.verb = LGN_DISK_LOCK});
    if (rc < 0)
        return rc == -EBUSY ? -EBUSY : lgn_disk_fail(disk, rc, "lock", ".");
    lgn_registry_own(disk);
    return store->own_disk ? lgn_catalog_check_restored(disk) : 0;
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

int lgn_store_open_read_only(struct lgn_store **store, const char *directory)
{
    struct lgn_catalog_walk walk = {0};
    int rc = lgn_store_new(store, &(struct lgn_store_config){.directory = directory}, 0);
    if (rc >= 0 && (rc = lgn_catalog_file_read(&(*store)->catalog_file, &walk)) < 0) {
        lgn_store_close(*store);
        *store = NULL;
    }
    lgn_catalog_walk_free(&walk);
    return rc;
}

int lgn_store_note_last_server(struct lgn_store *store, bool was_longeron)
{
    store->catalog_file.was_longerons = was_longeron;
    return was_longeron ? 0 : lgn_catalog_seal_break(store->config.disk);
}

/* ---- Recovery ---- */

static void finish_interrupted(struct lgn_store *store, struct lgn_segment_list *segments)
{
    const size_t count = store->changer.unfinished.count;
    if (lgn_changer_retry(&store->changer) < 0)
        lgn_log(LGN_LOG_WARNING, "a change that a crash interrupted is still unfinished: %s",
                lgn_errmsg());
    else if (count > 0)
        lgn_log(LGN_LOG_INFO, "finished the changes to %zu recordings that a crash interrupted",
                count);
    if (count > 0)
        lgn_segment_list_free(segments);
}

/* The stop is lowered only once the loss is on record. Else the recording keeps it, as damage. */
static void note_flaws(const struct lgn_store *store, int64_t id, struct lgn_tail *tail)
{
    struct lgn_disk *disk = store->config.disk;
    const bool syncs = store->changer.intent.syncs;
    const struct lgn_damage_note lost = {id, tail->stop, tail->recorded};
    if (tail->loss > LGN_LOSS_POWER_CUT && lgn_damage_note_write(disk, &lost, syncs) < 0) {
        lgn_log(LGN_LOG_WARNING,
                "recording %" PRId64 " lacks what was recorded from position %" PRId64
                " on, and keeps that as damage: %s",
                id, tail->stop, lgn_errmsg());
        tail->stop = tail->recorded;
        tail->loss = LGN_LOSS_NONE;
    }
    const struct lgn_damage_note damaged = {id, tail->damage_position, -1};
    if (damaged.position >= 0 && lgn_damage_note_write(disk, &damaged, syncs) < 0)
        lgn_log(LGN_LOG_WARNING, "recording %" PRId64 LGN_DAMAGE_WORDS "%" PRId64 ", and %s", id,
                damaged.position, lgn_errmsg());
}

static void log_recovery(int64_t id, const struct lgn_tail *tail)
{
    static const char *const causes[] = {
        [LGN_LOSS_POWER_CUT] = "it was not yet durable when the host went down",
        [LGN_LOSS_UNSYNCED] = "the file system dropped it before it was durable",
        [LGN_LOSS_NOT_COPIED] = "this directory is a copy, and its segments end there"};
    lgn_log(LGN_LOG_INFO,
            "recovered recording %" PRId64 ", which was active at a crash: it ends %s, position "
            "%" PRId64,
            id, tail->stop == tail->end ? "at its last intact frame" : "in damage", tail->stop);
    if (tail->loss)
        lgn_log(LGN_LOG_WARNING,
                "recording %" PRId64 " had reached position %" PRId64 ", but what follows %" PRId64
                " is lost: %s",
                id, tail->recorded, tail->stop, causes[tail->loss]);
    if (tail->covered_position < tail->end)
        lgn_log(LGN_LOG_INFO,
                "recording %" PRId64 ": the index ends at position %" PRId64 ", so later frames "
                "have no arrival times, and their headers are checked only in part",
                id, tail->covered_position);
}

static int end_crashed(struct lgn_store *store, struct lgn_catalog_slot *slot,
                       struct lgn_segment_list *segments, struct lgn_journal_contents *journaled,
                       struct lgn_time now)
{
    struct lgn_disk *disk = store->config.disk;
    struct lgn_tail tail;
    /* The listing comes first: files that the journal makes say nothing of where a copy ends. */
    int rc = lgn_segment_list_make(segments, disk);
    if (rc < 0 || (rc = lgn_journal_restore(journaled, disk, &slot->entry)) < 0 ||
        (rc = lgn_tail_find(&tail, disk, &slot->entry, segments, journaled)) < 0)
        return rc;
    note_flaws(store, slot->entry.id, &tail);
    log_recovery(slot->entry.id, &tail);
    lgn_store_note(
        store,
        &(struct lgn_gap_event){
            .kind = LGN_EVENT_ENDED,
            .ending = tail.loss == LGN_LOSS_POWER_CUT ? LGN_ENDED_POWER_CUT : LGN_ENDED_CRASH,
            .epoch_ms = lgn_max(store->last_alive_ms, slot->entry.start_timestamp),
            .recording_id = slot->entry.id,
            .position = tail.stop,
            .other = tail.recorded});
    slot->entry.stop_position = tail.stop;
    slot->entry.stop_timestamp = lgn_epoch_ms(now);
    slot->pending_stop = (struct lgn_pending_stop){
        .exists = true, .has_crashed = true, .synced_position = tail.synced_position};
    lgn_gap_note_pending_stop(&store->gaps, &store->catalog, slot->entry.id);
    store->changer.pending_from_id = 0;
    store->has_recovered = true;
    return 0;
}

bool lgn_store_has_recovered(const struct lgn_store *store)
{
    return store->has_recovered;
}

static int recover(struct lgn_store *store, struct lgn_segment_list *segments, struct lgn_time now)
{
    struct lgn_changer *changer = &store->changer;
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
        if (rc >= 0 && lgn_entry_is_active(&slot->entry))
            rc = end_crashed(store, slot, segments, &journaled, now);
    if (journaled.entries.count > 0)
        lgn_segment_list_free(segments);
    lgn_journal_contents_free(&journaled);
    return rc;
}

/* After a crash it is enabled later, once the recordings that it restored have been synced. */
static void open_journal(struct lgn_store *store)
{
    struct lgn_changer *changer = &store->changer;
    changer->journal = lgn_journal_new(store->config.disk, store->config.journal_length);
    changer->has_new_own_names = true;
    if (changer->pending_from_id < 0)
        lgn_journal_enable(changer->journal);
}

static int note_forms(struct lgn_store *store, const struct lgn_segment_list *segments)
{
    struct lgn_disk *disk = store->config.disk;
    if (segments->has_partial_files && lgn_segments_delete_partial(disk) < 0)
        lgn_log(LGN_LOG_WARNING, "%s", lgn_errmsg());
    struct lgn_tier_table table;
    const int rc = lgn_registry_copy(disk, &table);
    const bool is_compressed = store->config.compresses || segments->has_other_forms || *table.url;
    /* The last process may have died before its save was durable, and this one is to rely on it. */
    if (rc >= 0 && *table.url && lgn_registry_edit(disk, NULL, NULL) < 0)
        lgn_log(LGN_LOG_WARNING, "%s", lgn_errmsg());
    lgn_tier_table_free(&table);
    lgn_registry_set_all_plain(disk, !is_compressed);
    return rc < 0 ? rc : lgn_catalog_file_mark(&store->catalog_file, is_compressed);
}

int lgn_store_load(struct lgn_store *store, struct lgn_time now)
{
    struct lgn_disk *disk = store->config.disk;
    struct lgn_segment_list segments = {0};
    int rc = lgn_store_open_gaps(store, lgn_epoch_ms(now));
    if (rc >= 0)
        rc = lgn_segment_list_make(&segments, disk);
    if (rc >= 0)
        rc = lgn_catalog_file_load(&store->catalog_file, &segments);
    if (rc >= 0)
        rc = note_forms(store, &segments);
    if (rc >= 0)
        rc = recover(store, &segments, now);
    if (rc >= 0)
        rc = lgn_catalog_file_mend(&store->catalog_file);
    if (rc >= 0)
        lgn_check_at_start(disk, &store->catalog, &segments);
    if (rc >= 0 && lgn_gap_keeper_read_damage(&store->gaps) < 0)
        lgn_log(LGN_LOG_WARNING, "the gaps may leave out some damage: %s", lgn_errmsg());
    if (rc >= 0)
        lgn_store_note_next_id(store, LGN_EVENT_OPENED, lgn_epoch_ms(now));
    if (rc >= 0 && store->has_recovered) { /* So that the files show the gaps once a server does. */
        lgn_gap_keeper_hand_over(&store->gaps, &store->catalog, false);
        lgn_gap_keeper_write(&store->gaps);
    }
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
        lgn_store_note_next_id(store, LGN_EVENT_CLOSED, store->gaps.history.last_ms);
        lgn_store_drain(store);
        store->changer.pending_from_id = 0;
        while (store->changer.pending_from_id >= 0)
            lgn_batch_run(&store->changer, NULL);
        store->queue->close(store->queue);
        lgn_catalog_file_close(&store->catalog_file);
    }
    lgn_gap_keeper_close(&store->gaps);
    lgn_journal_free(store->changer.journal);
    lgn_changer_close(&store->changer);
    lgn_catalog_free(&store->catalog);
    close_disk(store);
    free(store);
}
