/* The store on the conductor's thread: look-ups, and the queue of changes. */
#include "store/store.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"
#include "store/change/batch.h"
#include "store/change/plan.h"
#include "store/gaps/cuts.h"
#include "store/store_internal.h"
#include "store/write/writer.h"

struct lgn_disk *lgn_store_disk(const struct lgn_store *store)
{
    return store->config.disk;
}

const struct lgn_catalog_entry *lgn_store_find(const struct lgn_store *store, int64_t id)
{
    const struct lgn_catalog_slot *slot = lgn_catalog_find(&store->catalog, id);
    return slot ? &slot->entry : NULL;
}

const struct lgn_catalog_entry *lgn_store_at_or_after(const struct lgn_store *store, int64_t id)
{
    return lgn_store_at(store, (int64_t)lgn_slots_lower_bound(&store->catalog.slots, id));
}

const struct lgn_catalog_entry *lgn_store_purged_from(const struct lgn_store *store, int64_t id)
{
    const struct lgn_catalog_slot *slot = lgn_catalog_purged_from(&store->catalog, id);
    return slot ? &slot->entry : NULL;
}

bool lgn_store_is_hidden(const struct lgn_store *store, int64_t id)
{
    const struct lgn_catalog_slot *slot = lgn_catalog_purged_from(&store->catalog, id);
    return slot && slot->entry.id == id && slot->is_hidden;
}

int64_t lgn_store_last_forgotten(const struct lgn_store *store, int32_t stream_id)
{
    return lgn_catalog_last_forgotten(&store->catalog, stream_id);
}

const struct lgn_catalog_entry *lgn_store_at(const struct lgn_store *store, int64_t index)
{
    const struct lgn_catalog_slot *slot = lgn_list_at(&store->catalog.slots, (size_t)index);
    return slot ? &slot->entry : NULL;
}

int64_t lgn_store_count(const struct lgn_store *store)
{
    return (int64_t)store->catalog.slots.count;
}

int64_t lgn_store_next_id(const struct lgn_store *store)
{
    return store->catalog.next_id;
}

struct lgn_recording_summary lgn_store_summarize(const struct lgn_store *store,
                                                 const struct lgn_catalog_entry *entry,
                                                 bool is_purged)
{
    return (struct lgn_recording_summary){
        .id = entry->id,
        .start = entry->start_position,
        .stop = entry->stop_position,
        .start_ms = entry->start_timestamp,
        .stop_ms = entry->stop_timestamp,
        .stream_id = entry->stream_id,
        .session_id = entry->session_id,
        .initial_term_id = entry->initial_term_id,
        .term_length = entry->term_length,
        .segment_length = entry->segment_length,
        .is_purged = is_purged,
        .channel = entry->stripped_channel,
        .facts = lgn_gap_history_facts(&store->gaps.history, entry->id)};
}

void lgn_store_note_changed(struct lgn_store *store, int64_t id)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(store, id);
    if (entry && store->watched_gaps && store->gaps.damage.count == 0 &&
        store->gaps.history.missed.count == 0 && !lgn_map_get(&store->gaps.history.padded, id)) {
        const struct lgn_recording_summary recording = lgn_store_summarize(store, entry, false);
        if (!lgn_gap_finder_concerns(store->watched_gaps, &recording))
            return;
    }
    store->gaps_version++;
}

/* ---- Submitting ---- */

static struct lgn_change_request *request_to_stop(const struct lgn_change *change)
{
    struct lgn_writer *writer = change->writer;
    LGN_CHECK(writer->progress.finished || !writer->io); /* Else it could write past the stop. */
    struct lgn_change_request *request = writer->stop_request;
    *request = (struct lgn_change_request){.change = {.kind = LGN_CHANGE_STOP,
                                                      .id = writer->entry.id,
                                                      .position = writer->progress.recorded,
                                                      .timestamp = change->timestamp,
                                                      .done = change->done,
                                                      .context = change->context}};
    request->pending_stop = (struct lgn_pending_stop){.exists = true,
                                                      .has_crashed = writer->syncing.has_failed,
                                                      .has_failed = writer->syncing.has_failed,
                                                      .synced_position = writer->syncing.synced};
    writer->stop_request = NULL;
    lgn_writer_free(writer);
    return request;
}

static struct lgn_change_request *request_of(const struct lgn_change *change)
{
    struct lgn_change_request *request = calloc(1, sizeof *request);
    if (!request || !(request->strings = lgn_catalog_slot_new(&change->entry, 0, 0))) {
        free(request);
        return NULL;
    }
    request->change = *change;
    request->change.entry = request->strings->entry;
    request->change.writer = NULL;
    request->change.deleted = 0;
    if (change->kind == LGN_CHANGE_BEGIN || change->kind == LGN_CHANGE_CREATE)
        request->change.id = -1;
    return request;
}

int lgn_store_submit(struct lgn_store *store, const struct lgn_change *change)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    struct lgn_change_request *request =
        change->kind == LGN_CHANGE_STOP ? request_to_stop(change) : request_of(change);
    if (!request)
        return lgn_fail_no_memory();
    lgn_gap_note_change(&store->gaps, &store->catalog, change);
    request->id = request->change.id;
    *store->waiting_end = request;
    store->waiting_end = &request->next;
    store->is_held_up = false;
    return 0;
}

/* Of those in the list before `end`. */
static bool concerns_before(const struct lgn_change_request *list,
                            const struct lgn_change_request *end, int64_t id)
{
    for (; list != end && id >= 0; list = list->next)
        if (list->id == id ||
            (list->change.kind == LGN_CHANGE_MIGRATE && list->change.destination_id == id))
            return true;
    return false;
}

static bool any_concerns(const struct lgn_change_request *list, int64_t id)
{
    return concerns_before(list, NULL, id);
}

bool lgn_store_is_changing(const struct lgn_store *store, int64_t id)
{
    return any_concerns(store->running, id) || any_concerns(store->waiting, id);
}

/* ---- Work that is too slow for the batch ---- */

static int64_t run_slow_work(struct lgn_disk_op *op)
{
    const struct lgn_store *store = op->context;
    lgn_plan_run_slow(store->config.disk, store->config.sync != LGN_SYNC_NEVER,
                      LGN_CONTAINER_OF(op, struct lgn_change_request, slow.op));
    return 0;
}

static void on_slow_work_done(struct lgn_disk_op *op)
{
    struct lgn_store *store = op->context;
    LGN_CONTAINER_OF(op, struct lgn_change_request, slow.op)->slow.work = NULL;
    store->slow_works--;
    store->is_held_up = false;
}

/* They go back to the head of the queue, where they hold up only changes to their recordings. */
static void start_slow_work(struct lgn_store *store)
{
    for (struct lgn_change_request **link = &store->running, *request; (request = *link);) {
        if (!request->slow.work) {
            link = &request->next;
            continue;
        }
        *link = request->next;
        if (!(request->next = store->waiting))
            store->waiting_end = &request->next;
        store->waiting = request;
        store->slow_works++;
        request->outcome.error = 0;
        request->slow.op = (struct lgn_disk_op){.verb = LGN_DISK_CALL,
                                                .flags = LGN_DISK_REMOTE,
                                                .context = store,
                                                .run = run_slow_work,
                                                .done = on_slow_work_done};
        store->queue->submit(store->queue, &request->slow.op);
    }
}

/* ---- Finishing ---- */

static void stop_in_memory(struct lgn_store *store, const struct lgn_change *change,
                           int64_t timestamp, struct lgn_pending_stop pending_stop)
{
    struct lgn_catalog_slot *slot = lgn_catalog_find(&store->catalog, change->id);
    slot->entry.stop_position = lgn_max(change->position, slot->entry.start_position);
    slot->entry.stop_timestamp = timestamp;
    slot->pending_stop = pending_stop;
}

struct purges {
    int64_t ids[LGN_BATCH_MAX];
    size_t count;
};

static void take_rewritten(struct lgn_store *store, struct lgn_change_request *request)
{
    if (request->change.kind == LGN_CHANGE_REWIND) {
        lgn_catalog_rewind(&store->catalog, request->change.id);
        return;
    }
    lgn_catalog_insert(&store->catalog, request->strings);
    request->strings = NULL;
}

static void update_catalog(struct lgn_store *store, struct lgn_change_request *request,
                           struct purges *purges)
{
    struct lgn_change *change = &request->change;
    /* These may leave it under another session or channel than the one that it had gaps in. */
    store->gaps_version += change->kind != LGN_CHANGE_BEGIN && change->kind != LGN_CHANGE_STOP;
    if (request->is_rewritten)
        take_rewritten(store, request);
    for (int i = 0; request->is_decided && i < request->step_count; i++) {
        if (request->slots[i] && change->is_purged) {
            lgn_catalog_bury(&store->catalog, request->slots[i]);
        } else if (request->slots[i]) {
            request->slots[i]->has_crc32 = store->config.checksum == LGN_CHECKSUM_CRC32;
            lgn_catalog_put(&store->catalog, request->slots[i]);
        } else {
            /* Files that would not go must not outlive their entry, or they would come back. */
            lgn_catalog_find(&store->catalog, change->id)->has_segments = request->outcome.error;
            purges->ids[purges->count++] = change->id;
        }
        request->slots[i] = NULL;
    }
    if (change->kind == LGN_CHANGE_STOP && !request->is_decided)
        stop_in_memory(store, change, change->timestamp, request->pending_stop);
    if (!request->outcome.error || !change->writer)
        return;
    if (request->is_decided)
        stop_in_memory(store, change, change->writer->entry.start_timestamp,
                       (struct lgn_pending_stop){.exists = true});
    lgn_writer_free(change->writer);
    change->writer = NULL;
}

static int64_t result_of(const struct lgn_change_request *request)
{
    const int error = lgn_outcome_raise(&request->outcome);
    const bool is_refusal =
        error == -ENOENT || error == -EBUSY || error == -ERANGE || error == -ETIME;
    if (error == 0)
        return request->result;
    return (is_refusal && !request->is_decided) || error == -EINVAL || error == -ENOSPC ? error
                                                                                        : -EIO;
}

void lgn_store_watch(struct lgn_store *store, enum lgn_store_watcher watcher,
                     void (*changed)(void *context, int64_t id), void *context)
{
    store->watchers[watcher].changed = changed;
    store->watchers[watcher].context = context;
}

static void tell_watchers(const struct lgn_store *store, int64_t id)
{
    for (int i = 0; id >= 0 && i < LGN_STORE_WATCHERS; i++)
        if (store->watchers[i].changed)
            store->watchers[i].changed(store->watchers[i].context, id);
}

static void on_batch_done(struct lgn_disk_op *op)
{
    struct lgn_store *store = op->context;
    start_slow_work(store);
    struct lgn_change_request *request = store->running;
    struct purges purges = {0};
    for (struct lgn_change_request *each = request; each; each = each->next)
        update_catalog(store, each, &purges);
    lgn_catalog_drop(&store->catalog, purges.ids, purges.count);
    store->has_changed = request != NULL;
    store->running = NULL;
    store->is_running = false;
    while (request) {
        struct lgn_change_request *next = request->next;
        if (request->slow.reservation.reserves)
            lgn_claim_release(store->config.disk, &request->slow.reservation);
        lgn_gap_note_pending_stop(&store->gaps, &store->catalog, request->change.id);
        lgn_store_note_changed(store, request->change.id);
        tell_watchers(store, request->change.id);
        if (request->change.kind == LGN_CHANGE_MIGRATE)
            tell_watchers(store, request->change.destination_id);
        if (request->change.done)
            request->change.done(request->change.context, &request->change, result_of(request));
        lgn_change_request_free(request);
        request = next;
    }
}

/* ---- Starting ---- */

static int64_t run_batch(struct lgn_disk_op *op)
{
    struct lgn_store *store = op->context;
    lgn_gap_keeper_write(&store->gaps);
    if (store->has_changed)
        lgn_catalog_file_maintain(&store->catalog_file);
    if (store->running || store->changer.pending_from_id >= 0)
        lgn_batch_run(&store->changer, store->running);
    return 0;
}

/* These may move every entry in the file, so no other change may be planned beside them. */
static bool runs_alone(const struct lgn_change_request *request)
{
    const enum lgn_change_kind kind = request->change.kind;
    return kind == LGN_CHANGE_REPLACE || kind == LGN_CHANGE_UPDATE_CHANNEL ||
           kind == LGN_CHANGE_RELABEL || kind == LGN_CHANGE_INSERT || kind == LGN_CHANGE_REWIND;
}

static bool can_join(const struct lgn_change_request *batch, const struct lgn_change_request *next)
{
    return !batch || (!runs_alone(batch) && !runs_alone(next) && !any_concerns(batch, next->id) &&
                      !(next->change.kind == LGN_CHANGE_MIGRATE &&
                        any_concerns(batch, next->change.destination_id)));
}

/* All that are before it in the queue have been passed over. */
static bool is_behind_slow_work(const struct lgn_store *store,
                                const struct lgn_change_request *request)
{
    const struct lgn_change *change = &request->change;
    return request->slow.work || concerns_before(store->waiting, request, request->id) ||
           (change->kind == LGN_CHANGE_MIGRATE &&
            concerns_before(store->waiting, request, change->destination_id));
}

static void take_batch(struct lgn_store *store)
{
    struct lgn_change_request **end = &store->running, **link = &store->waiting, *request;
    for (int count = 0; count < LGN_BATCH_MAX && (request = *link);) {
        if (request->change.kind == LGN_CHANGE_REWIND && link != &store->waiting)
            break; /* It concerns every later id. */
        if (is_behind_slow_work(store, request)) {
            link = &request->next;
            continue;
        }
        if (!can_join(store->running, request))
            break;
        if (!(*link = request->next))
            store->waiting_end = link;
        request->next = NULL;
        *end = request;
        end = &request->next;
        count++;
    }
    store->is_held_up = !store->running && store->waiting;
}

static bool has_work(const struct lgn_store *store)
{
    return (store->waiting && !store->is_held_up) || store->changer.pending_from_id >= 0 ||
           store->has_changed || store->gaps.has_news;
}

bool lgn_store_is_idle(const struct lgn_store *store)
{
    return !store->is_running && !store->waiting && !has_work(store);
}

static void start_batch(struct lgn_store *store)
{
    LGN_ASSERT(!store->is_running && !store->running);
    take_batch(store);
    store->is_syncing_events = store->gaps.is_urgent;
    store->gaps_version += lgn_gap_keeper_hand_over(&store->gaps, &store->catalog, false);
    struct lgn_list *slots = &store->catalog.slots;
    const int rc = slots->capacity < slots->count + LGN_BATCH_MAX
                       ? lgn_list_reserve(slots, 2 * slots->count + LGN_BATCH_MAX)
                       : 0;
    for (struct lgn_change_request *request = store->running; request; request = request->next)
        lgn_outcome_note(&request->outcome, lgn_change_is_to_entry(request->change.kind) ? 0 : rc);
    store->is_running = true;
    store->batch = (struct lgn_disk_op){
        .verb = LGN_DISK_CALL, .context = store, .run = run_batch, .done = on_batch_done};
    store->queue->submit(store->queue, &store->batch);
}

int lgn_store_poll(struct lgn_store *store)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    const int work =
        store->is_running || store->slow_works ? store->queue->complete(store->queue) : 0;
    if (store->is_running || !has_work(store))
        return work;
    start_batch(store);
    return work + 1;
}

int lgn_store_arm(struct lgn_store *store)
{
    return store->queue->arm(store->queue);
}

void lgn_store_drain(struct lgn_store *store)
{
    while (!lgn_store_is_idle(store))
        if (lgn_store_poll(store) == 0)
            store->queue->wait(store->queue, LGN_SECOND);
}
