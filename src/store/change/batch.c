#include "store/change/batch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/log.h"
#include "store/change/apply.h"
#include "store/change/planners.h"
#include "store/write/journal.h"

static lgn_planner *const planners[] = {
    [LGN_CHANGE_BEGIN] = lgn_plan_create,
    [LGN_CHANGE_EXTEND] = lgn_plan_extend,
    [LGN_CHANGE_STOP] = lgn_plan_stop,
    [LGN_CHANGE_CREATE] = lgn_plan_create,
    [LGN_CHANGE_REPLACE] = lgn_plan_replace,
    [LGN_CHANGE_UPDATE_CHANNEL] = lgn_plan_update_channel,
    [LGN_CHANGE_TRUNCATE] = lgn_plan_truncate,
    [LGN_CHANGE_PURGE] = lgn_plan_purge,
    [LGN_CHANGE_DETACH] = lgn_plan_detach,
    [LGN_CHANGE_PURGE_SEGMENTS] = lgn_plan_detach,
    [LGN_CHANGE_DELETE_DETACHED] = lgn_plan_delete_detached,
    [LGN_CHANGE_ATTACH] = lgn_plan_attach,
    [LGN_CHANGE_MIGRATE] = lgn_plan_migrate,
    [LGN_CHANGE_ADOPT] = lgn_plan_adopt,
    [LGN_CHANGE_INSERT] = lgn_plan_insert,
    [LGN_CHANGE_REWIND] = lgn_plan_rewind,
    [LGN_CHANGE_RELABEL] = lgn_plan_update_channel,
    [LGN_CHANGE_WRITE_EARLIER] = lgn_plan_write_earlier,
    [LGN_CHANGE_ATTACH_EARLIER] = lgn_plan_attach_earlier,
};

/* Lets each new writer know of changes to its recording. */
static void introduce_writers(struct lgn_changer *changer, struct lgn_change_request *requests)
{
    for (struct lgn_change_request *request = requests; request; request = request->next) {
        const struct lgn_change *change = &request->change;
        if (change->kind == LGN_CHANGE_STOP)
            free(lgn_map_remove(&changer->kept_from, change->id));
        if (!change->writer || request->outcome.error || change->kind == LGN_CHANGE_WRITE_EARLIER)
            continue;
        _Atomic int64_t *kept_from = calloc(1, sizeof *kept_from);
        if (kept_from && lgn_map_put(&changer->kept_from, change->id, (void *)kept_from) == 0)
            change->writer->segments.kept_from = kept_from;
        else
            free((void *)kept_from);
    }
}

/* ---- Planning ---- */

static bool is_unfinished(const struct lgn_changer *changer, int64_t id)
{
    const struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, &changer->unfinished)
        if (lgn_step_touches(step, id)) {
            lgn_set_errmsg("an earlier change to recording %" PRId64 " is unfinished: %s", id,
                           step->outcome.message);
            return true;
        }
    return false;
}

static int find_ready(const struct lgn_changer *changer, const struct lgn_change_request *request,
                      int64_t id, struct lgn_catalog_slot **slot)
{
    if (!(*slot = lgn_catalog_find(changer->catalog, id)))
        return lgn_fail(-ENOENT, "recording %" PRId64 " is unknown; longeron list shows the ids",
                        id);
    if (is_unfinished(changer, id))
        return -EIO;
    const enum lgn_change_kind kind = request->change.kind;
    if ((*slot)->pending_stop.exists && kind != LGN_CHANGE_STOP && kind != LGN_CHANGE_PURGE)
        return lgn_fail(-EIO,
                        "the stop of recording %" PRId64 " has not reached the disk; the log says "
                        "why",
                        id);
    return 0;
}

/* No step may cut a recording anywhere but at its end, or delete what it keeps. */
static void check_step(const struct lgn_step *step)
{
    const struct lgn_step_record *record = &step->record;
    const struct lgn_catalog_entry *entry = &step->entry;
    const int64_t end =
        lgn_entry_is_active(entry) ? record->before.stop_position : entry->stop_position;
    if (record->actions & LGN_STEP_CUT)
        LGN_CHECK(record->position == end);
    if (record->actions & LGN_STEP_DELETE && step->state == LGN_ENTRY_VALID)
        LGN_CHECK(record->to_base <= entry->start_position ||
                  entry->stop_position == entry->start_position);
}

/* Before a valid change takes effect, so that a writer does not miss the segments it detaches. */
static void warn_writer(const struct lgn_changer *changer, const struct lgn_change *change)
{
    _Atomic int64_t *kept_from = lgn_map_get(&changer->kept_from, change->id);
    if (kept_from &&
        (change->kind == LGN_CHANGE_DETACH || change->kind == LGN_CHANGE_PURGE_SEGMENTS))
        *kept_from = lgn_max(*kept_from, change->position);
}

static int plan(struct lgn_planning *planning, struct lgn_change_request *request)
{
    const struct lgn_change *change = &request->change;
    struct lgn_catalog_slot *slot = NULL;
    int rc = 0;
    if (change->kind == LGN_CHANGE_MIGRATE)
        rc = find_ready(planning->changer, request, change->destination_id, &slot);
    if (rc >= 0 &&
        (lgn_change_is_to_entry(change->kind) ||
         (change->is_purged && lgn_catalog_find(planning->changer->catalog, change->id))))
        rc = find_ready(planning->changer, request, change->id, &slot);
    if (rc < 0)
        return rc;
    rc = planners[change->kind](planning, request, slot);
    for (int i = 0; rc >= 0 && i < request->step_count; i++)
        check_step(request->steps[i]);
    if (rc >= 0)
        warn_writer(planning->changer, change);
    return rc == -ENOENT ? -EIO : rc; /* Only an unknown recording is -ENOENT. */
}

/* New entries lie end to end, so if one is refused after planning, those after it move up. */
static void place_new_entries(struct lgn_planning *planning, struct lgn_change_request *requests)
{
    const int64_t end = planning->changer->catalog_end;
    planning->catalog_end = end;
    for (struct lgn_change_request *request = requests; request; request = request->next) {
        if (request->outcome.error || request->step_count == 0 ||
            request->steps[0]->record.offset < end)
            continue;
        request->steps[0]->record.offset = request->slots[0]->offset = planning->catalog_end;
        planning->catalog_end += request->slots[0]->size;
    }
}

/* Their planners write nothing. */
static bool only_deletes(enum lgn_change_kind kind)
{
    return kind == LGN_CHANGE_PURGE || kind == LGN_CHANGE_PURGE_SEGMENTS ||
           kind == LGN_CHANGE_DELETE_DETACHED;
}

/* With no room for an intent, deleting is still safe: a crash leaves spare files. */
static bool can_do_without_intent(const struct lgn_changer *changer, enum lgn_change_kind kind)
{
    return !changer->intent.may_hold_steps && changer->unfinished.count == 0 &&
           (only_deletes(kind) || kind == LGN_CHANGE_DETACH);
}

static void note_steps(struct lgn_change_request *request)
{
    request->is_decided = true;
    for (int i = 0; i < request->step_count; i++) {
        struct lgn_step *step = request->steps[i];
        lgn_outcome_note(&request->outcome, lgn_outcome_raise(&step->trouble));
        if (step->outcome.error) {
            request->outcome.error = 0;
            lgn_outcome_note(&request->outcome,
                             lgn_fail(step->outcome.error,
                                      "%s. The change will be finished once the disk allows",
                                      step->outcome.message));
            request->steps[i] = NULL; /* It is the changer's now. */
        }
    }
    lgn_outcome_note(&request->outcome, lgn_outcome_raise(&request->partial));
}

static void plan_all(struct lgn_planning *planning, struct lgn_change_request *requests,
                     const struct lgn_outcome *intent)
{
    const struct lgn_outcome *shortage = NULL; /* It has been waited for once, which will do. */
    for (struct lgn_change_request *request = requests; request; request = request->next) {
        if (request->outcome.error ||
            (shortage && lgn_outcome_note(&request->outcome, lgn_outcome_raise(shortage))))
            continue;
        const bool can_go =
            !intent->error || (intent->error == -ENOSPC &&
                               can_do_without_intent(planning->changer, request->change.kind));
        lgn_outcome_note(&request->outcome,
                         can_go ? plan(planning, request) : lgn_outcome_raise(intent));
        if (lgn_is_shortage(request->outcome.error))
            shortage = &request->outcome;
    }
    lgn_sync_set_flush(&planning->syncs);
    lgn_segment_list_free(&planning->segments);
    lgn_journal_contents_free(&planning->journaled);
    place_new_entries(planning, requests);
}

static void transact(struct lgn_changer *changer, struct lgn_change_request *requests)
{
    struct lgn_disk *disk = changer->config.disk;
    struct lgn_planning planning = {.changer = changer,
                                    .disk = disk,
                                    .syncs = {.disk = disk, .disabled = !changer->intent.syncs},
                                    .next_id = changer->next_id,
                                    .catalog_end = changer->catalog_end};
    struct lgn_outcome intent = {0};
    lgn_outcome_note(&intent, lgn_changer_reserve_intent(changer));
    plan_all(&planning, requests, &intent);

    struct lgn_outcome shared = {0};
    lgn_outcome_note(&shared,
                     lgn_changer_commit(changer, requests, planning.catalog_end, !intent.error));
    for (struct lgn_change_request *request = requests; request; request = request->next)
        if (!lgn_outcome_note(&request->outcome, lgn_outcome_raise(&shared)))
            note_steps(request);
    lgn_guard_remember(&changer->guard,
                       changer->config.disk); /* Planning writes to the catalog too. */
    for (const struct lgn_change_request *request = requests; request; request = request->next)
        changer->has_met_full_disk |= request->outcome.error == -ENOSPC;
}

static void refuse_if_guarded(const struct lgn_changer *changer,
                              struct lgn_change_request *requests)
{
    for (struct lgn_change_request *request = requests; request; request = request->next) {
        if (request->change.kind != LGN_CHANGE_STOP || changer->guard.catalog.error)
            lgn_outcome_note(&request->outcome, lgn_outcome_raise(&changer->guard.place));
        lgn_outcome_note(&request->outcome, lgn_outcome_raise(&changer->guard.catalog));
    }
}

/* ---- Pending stops: those that memory has and the disk lacks ---- */

static int add_pending_stop(struct lgn_change_request **list, const struct lgn_catalog_slot *slot)
{
    if (!slot || !slot->pending_stop.exists)
        return 0;
    for (const struct lgn_change_request *other = *list; other; other = other->next)
        if (other->change.id == slot->entry.id)
            return 0;
    struct lgn_change_request *request = calloc(1, sizeof *request);
    if (!request)
        return 0; /* It stays pending. */
    request->change = (struct lgn_change){.kind = LGN_CHANGE_STOP,
                                          .id = slot->entry.id,
                                          .position = slot->entry.stop_position,
                                          .timestamp = slot->entry.stop_timestamp};
    request->pending_stop = slot->pending_stop;
    request->next = *list;
    *list = request;
    return 1;
}

/* Those that `requests` need; if there are no requests, the next of the rest. */
static struct lgn_change_request *choose_pending_stops(struct lgn_changer *changer,
                                                       const struct lgn_change_request *requests)
{
    const struct lgn_catalog *catalog = changer->catalog;
    struct lgn_change_request *list = NULL;
    for (const struct lgn_change_request *request = requests; request; request = request->next) {
        add_pending_stop(&list, lgn_catalog_find(catalog, request->change.id));
        if (request->change.kind == LGN_CHANGE_MIGRATE)
            add_pending_stop(&list, lgn_catalog_find(catalog, request->change.destination_id));
    }
    if (requests || changer->pending_from_id < 0)
        return list;
    size_t index = lgn_slots_lower_bound(&catalog->slots, changer->pending_from_id);
    for (int count = 0; count < LGN_BATCH_MAX && index < catalog->slots.count; index++)
        count += add_pending_stop(&list, catalog->slots.items[index]);
    const struct lgn_catalog_slot *next = lgn_list_at(&catalog->slots, index);
    changer->pending_from_id = next ? next->entry.id : -1;
    return list;
}

static void write_pending_stops(struct lgn_changer *changer, struct lgn_change_request *list)
{
    refuse_if_guarded(changer, list);
    if (list && !changer->guard.catalog.error)
        transact(changer, list);
    while (list) {
        struct lgn_change_request *request = list;
        list = request->next;
        struct lgn_catalog_slot *slot = lgn_catalog_find(changer->catalog, request->change.id);
        slot->pending_stop.exists = slot->pending_stop.has_failed = !request->is_decided;
        changer->has_failed_stops |= !request->is_decided;
        if (request->outcome.error)
            lgn_log(LGN_LOG_WARNING,
                    "the stop of recording %" PRId64 " has not reached the disk: %s",
                    request->change.id, request->outcome.message);
        lgn_change_request_free(request);
    }
}

static bool has_nothing_pending(const struct lgn_changer *changer)
{
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &changer->catalog->slots)
        if (slot->pending_stop.exists)
            return false;
    return changer->unfinished.count == 0;
}

/* ---- Deleting on a disk too full to write that down ---- */

/* Until a migration is finished, its segments may be under the other recording's name. */
static bool is_migrating(const struct lgn_changer *changer, int64_t id)
{
    const struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, &changer->unfinished)
        if (step->record.actions & LGN_STEP_TAKE && lgn_step_touches(step, id))
            return true;
    return false;
}

static int64_t delete_segments(struct lgn_planning *planning, const struct lgn_step *step)
{
    const struct lgn_segment_range range = {step->entry.id, step->record.from_base,
                                            step->record.to_base};
    const int64_t deleted = lgn_segments_delete(planning->disk, &planning->segments, range,
                                                lgn_step_deletion(step), &(struct lgn_outcome){0});
    /* The blocks are free only once the deletion is durable. */
    lgn_disk_sync_directory(planning->disk, ".", LGN_FOR_NAMES_AFTER);
    return deleted;
}

/* Where even overwriting takes new blocks, a full disk cannot write down that something is to be
 * deleted. Then the segments go first, if the change is valid. Returns how many went. */
static int64_t make_room(struct lgn_changer *changer, const struct lgn_change_request *request)
{
    const struct lgn_change *change = &request->change;
    struct lgn_catalog_slot *slot =
        only_deletes(change->kind) ? lgn_catalog_find(changer->catalog, change->id) : NULL;
    struct lgn_change_request *trial =
        slot && !is_migrating(changer, change->id) ? calloc(1, sizeof *trial) : NULL;
    if (!trial)
        return 0;
    trial->change = *change;
    trial->slow.is_checked = request->slow.is_checked;
    struct lgn_planning planning = {.changer = changer, .disk = changer->config.disk};
    int64_t deleted = 0;
    if (planners[change->kind](&planning, trial, slot) >= 0) {
        check_step(trial->steps[0]);
        warn_writer(changer, change);
        deleted = delete_segments(&planning, trial->steps[0]);
    }
    lgn_segment_list_free(&planning.segments);
    lgn_change_request_free(trial);
    return deleted;
}

static void finish_after_making_room(struct lgn_changer *changer,
                                     struct lgn_change_request *request)
{
    const int64_t deleted = make_room(changer, request);
    if (deleted <= 0)
        return;
    struct lgn_change_request *next = request->next;
    request->next = NULL;
    lgn_changer_retry(changer);
    if (!request->is_decided) {
        lgn_change_request_unplan(request);
        request->result = request->outcome.error = 0;
        write_pending_stops(changer, choose_pending_stops(changer, request));
        transact(changer, request);
    } else if (!is_unfinished(changer, request->change.id)) {
        request->outcome.error = 0;
    }
    request->next = next;
    request->result = request->change.deleted = deleted;
    if (request->outcome.error && !request->is_decided) {
        request->outcome.error = 0;
        lgn_outcome_note(&request->outcome,
                         lgn_fail(-ENOSPC,
                                  "the segments are deleted, but the catalog still lists "
                                  "them; ask again. %s",
                                  request->outcome.message));
    }
}

void lgn_batch_run(struct lgn_changer *changer, struct lgn_change_request *requests)
{
    LGN_ASSERT_THREAD(LGN_WORKER_THREAD);
    lgn_guard_inspect(&changer->guard, &changer->intent);
    const bool can_write = !changer->guard.catalog.error;
    changer->has_met_full_disk = false;
    if (can_write && changer->unfinished.count > 0)
        lgn_changer_retry(changer); /* A failure shows in the requests that it holds up. */
    const bool had_pending_stops = changer->pending_from_id >= 0;
    write_pending_stops(changer, choose_pending_stops(changer, requests));
    if (had_pending_stops && changer->pending_from_id < 0 && has_nothing_pending(changer))
        lgn_journal_enable(changer->journal);
    refuse_if_guarded(changer, requests);
    if (can_write && requests)
        transact(changer, requests);
    for (struct lgn_change_request *request = requests; request; request = request->next) {
        if (request->outcome.error && changer->has_met_full_disk && !changer->guard.place.error &&
            !request->change.only_checks && !request->slow.work)
            finish_after_making_room(changer, request);
        changer->has_failed_stops |=
            request->outcome.error &&
            (request->change.writer || request->change.kind == LGN_CHANGE_STOP);
    }
    introduce_writers(changer, requests);
    if (can_write && changer->unfinished.count == 0)
        lgn_changer_retry(changer); /* A refused change may have reached the intent. */
}
