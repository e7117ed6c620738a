#include "store/change/batch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "store/change/room.h"
#include "store/write/internal.h"

static lgn_planner *const planners[] = {
    [LGN_CHANGE_BEGIN] = lgn_plan_begin,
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
};

void lgn_change_request_free(struct lgn_change_request *request)
{
    for (int i = 0; i < request->step_count; i++) {
        free(request->steps[i]);
        free(request->slots[i]);
    }
    free(request->strings);
    free(request);
}

int lgn_fail_active(int64_t id)
{
    return lgn_fail(-EBUSY, "recording %" PRId64 " is active; stop it first", id);
}

/* ---- What writers must know of changes to their recordings ---- */

static void introduce_writers(struct lgn_changer *changer, struct lgn_change_request *requests)
{
    for (struct lgn_change_request *request = requests; request; request = request->next) {
        const struct lgn_change *change = &request->change;
        if (change->kind == LGN_CHANGE_STOP)
            free(lgn_map_remove(&changer->kept_from, change->id));
        if (!change->writer || request->outcome.error)
            continue;
        _Atomic int64_t *kept_from = calloc(1, sizeof *kept_from);
        if (kept_from && lgn_map_put(&changer->kept_from, change->id, (void *)kept_from) == 0)
            change->writer->segments.kept_from = kept_from;
        else
            free((void *)kept_from);
    }
}

void lgn_changer_warn_writer(const struct lgn_changer *changer, const struct lgn_change *change)
{
    _Atomic int64_t *kept_from = lgn_map_get(&changer->kept_from, change->id);
    if (kept_from &&
        (change->kind == LGN_CHANGE_DETACH || change->kind == LGN_CHANGE_PURGE_SEGMENTS))
        *kept_from = lgn_max(*kept_from, change->position);
}

void lgn_changer_close(struct lgn_changer *changer)
{
    void *kept_from = NULL;
    LGN_MAP_EACH (kept_from, &changer->kept_from)
        free(kept_from);
    lgn_map_free(&changer->kept_from);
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
    if ((*slot)->unsettled.is_so && kind != LGN_CHANGE_STOP && kind != LGN_CHANGE_PURGE)
        return lgn_fail(-EIO,
                        "the stop of recording %" PRId64 " has not reached the disk; the log says "
                        "why",
                        id);
    return 0;
}

static int plan(struct lgn_planning *planning, struct lgn_change_request *request)
{
    const struct lgn_change *change = &request->change;
    struct lgn_catalog_slot *slot = NULL;
    int rc = 0;
    if (change->kind == LGN_CHANGE_MIGRATE)
        rc = find_ready(planning->changer, request, change->destination_id, &slot);
    if (rc >= 0 && change->kind != LGN_CHANGE_BEGIN && change->kind != LGN_CHANGE_CREATE)
        rc = find_ready(planning->changer, request, change->id, &slot);
    if (rc < 0)
        return rc;
    rc = planners[change->kind](planning, request, slot);
    if (rc >= 0)
        lgn_changer_warn_writer(planning->changer, change);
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

/* ---- Committing ---- */

static int sync_new_names(struct lgn_changer *changer)
{
    struct lgn_disk *disk = changer->config.disk;
    int rc = 0;
    if (changer->intent.syncs && changer->has_new_names)
        rc = lgn_disk_sync_directory(disk, ".", LGN_FOR_NAMES_BEFORE);
    changer->has_new_names = rc < 0;
    if (rc >= 0 && changer->intent.syncs && changer->has_new_own_names)
        rc = lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_OWN_NAMES_BEFORE);
    changer->has_new_own_names &= rc < 0;
    return rc;
}

static int reserve_intent(struct lgn_changer *changer)
{
    const int rc = lgn_intent_reserve(&changer->intent);
    changer->has_new_names |= rc > 0;
    changer->has_new_own_names |= rc > 0;
    return rc;
}

static void apply(struct lgn_changer *changer, const struct lgn_list *steps)
{
    const struct lgn_applying applying = {
        changer->config.disk, changer->intent.syncs,
        lgn_catalog_header_of(changer->next_id, changer->catalog->alignment)};
    lgn_steps_apply(&applying, steps);
}

/* Puts in the intent just the steps that failed. If that fails, they all count as unfinished, since
 * none may be built upon while a crash could still bring it back. */
static void retire(struct lgn_changer *changer, const struct lgn_list *steps, bool has_intent)
{
    struct lgn_step *step = NULL;
    changer->unfinished.count = 0;
    LGN_LIST_EACH (step, steps)
        if (step->outcome.error)
            lgn_list_push(&changer->unfinished, step);
    const int rc = has_intent && changer->unfinished.count < steps->count
                       ? lgn_intent_write(&changer->intent, &changer->unfinished)
                       : 0;
    if (rc < 0) {
        changer->unfinished.count = 0;
        LGN_LIST_EACH (step, steps) {
            lgn_outcome_note(&step->outcome, rc);
            lgn_list_push(&changer->unfinished, step);
        }
    }
}

static void announce_decisions(const struct lgn_change_request *requests)
{
    for (const struct lgn_change_request *request = requests; request; request = request->next)
        if (request->change.decided && !request->outcome.error)
            *request->change.decided = request->result;
}

/* Commits the unfinished steps, which `steps` begins with, and the rest. Unless it fails, the
 * unfinished list then holds those with a failed outcome. */
static int commit(struct lgn_changer *changer, const struct lgn_list *steps, bool has_intent,
                  const struct lgn_planning *planning)
{
    int rc = lgn_list_reserve(&changer->unfinished, steps->count);
    if (rc >= 0 && has_intent && (rc = sync_new_names(changer)) >= 0)
        rc = lgn_intent_write(&changer->intent, steps);
    changer->has_met_full_disk |= rc == -ENOSPC;
    if (rc < 0)
        return rc;
    if (planning)
        changer->catalog_end = planning->catalog_end;
    if (planning && has_intent)
        announce_decisions(planning->requests);
    struct lgn_step *step = NULL;
    const size_t carried = changer->unfinished.count;
    LGN_LIST_EACH (step, steps) {
        step->outcome.error = 0;
        changer->next_id = lgn_max(changer->next_id, step->entry.id + 1);
    }
    apply(changer, steps);
    lgn_guard_remember(changer);
    retire(changer, steps, has_intent);
    LGN_LIST_EACH (step, steps) {
        changer->has_met_full_disk |= step->outcome.error == -ENOSPC;
        step->is_redone = true;
        if (step_index < carried && !step->outcome.error)
            free(step);
    }
    return 0;
}

static int list_unfinished(const struct lgn_changer *changer, struct lgn_list *steps, size_t more)
{
    const int rc = lgn_list_reserve(steps, changer->unfinished.count + more);
    struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, &changer->unfinished)
        if (rc >= 0)
            lgn_list_push(steps, step);
    return rc;
}

int lgn_batch_retry(struct lgn_changer *changer)
{
    if (changer->unfinished.count == 0)
        return changer->intent.may_hold_steps
                   ? lgn_intent_write(&changer->intent, &changer->unfinished)
                   : 0;
    struct lgn_list steps = {0};
    int rc = list_unfinished(changer, &steps, 0);
    if (rc >= 0 && (rc = reserve_intent(changer)) >= 0)
        rc = commit(changer, &steps, true, NULL);
    lgn_list_free(&steps);
    const struct lgn_step *failed = lgn_list_at(&changer->unfinished, 0);
    return rc < 0 || !failed ? rc : lgn_outcome_raise(&failed->outcome);
}

/* Where a full disk has no room for an intent, deleting is still safe: a crash leaves spare files.
 */
static bool can_do_without_intent(const struct lgn_changer *changer, enum lgn_change_kind kind)
{
    return !changer->intent.may_hold_steps && changer->unfinished.count == 0 &&
           (kind == LGN_CHANGE_PURGE || kind == LGN_CHANGE_PURGE_SEGMENTS ||
            kind == LGN_CHANGE_DELETE_DETACHED || kind == LGN_CHANGE_DETACH);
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
                                    .requests = requests,
                                    .disk = disk,
                                    .syncs = {.disk = disk, .disabled = !changer->intent.syncs},
                                    .next_id = changer->next_id,
                                    .catalog_end = changer->catalog_end};
    struct lgn_outcome intent = {0};
    lgn_outcome_note(&intent, reserve_intent(changer));
    plan_all(&planning, requests, &intent);

    struct lgn_list steps = {0};
    int rc = list_unfinished(changer, &steps, (size_t)4 * LGN_BATCH_MAX);
    for (struct lgn_change_request *request = requests; request; request = request->next)
        for (int i = 0; rc >= 0 && !request->outcome.error && i < request->step_count; i++)
            rc = lgn_list_push(&steps, request->steps[i]);
    if (rc >= 0 && steps.count > changer->unfinished.count)
        rc = commit(changer, &steps, !intent.error, &planning);
    lgn_list_free(&steps);

    struct lgn_outcome shared = {0};
    lgn_outcome_note(&shared, rc);
    for (struct lgn_change_request *request = requests; request; request = request->next)
        if (!lgn_outcome_note(&request->outcome, lgn_outcome_raise(&shared)))
            note_steps(request);
    lgn_guard_remember(changer); /* Planning writes to the catalog too. */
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

/* ---- Settling: the stops that memory has and the disk lacks ---- */

static int add_settling(struct lgn_change_request **list, const struct lgn_catalog_slot *slot)
{
    if (!slot || !slot->unsettled.is_so)
        return 0;
    for (const struct lgn_change_request *other = *list; other; other = other->next)
        if (other->change.id == slot->entry.id)
            return 0;
    struct lgn_change_request *request = calloc(1, sizeof *request);
    if (!request)
        return 0; /* It stays unsettled. */
    request->change = (struct lgn_change){.kind = LGN_CHANGE_STOP,
                                          .id = slot->entry.id,
                                          .position = slot->entry.stop_position,
                                          .timestamp = slot->entry.stop_timestamp};
    request->unsettled = slot->unsettled;
    request->next = *list;
    *list = request;
    return 1;
}

/* Those that `requests` need; if there are no requests, the next of the rest. */
static struct lgn_change_request *choose_unsettled(struct lgn_changer *changer,
                                                   const struct lgn_change_request *requests)
{
    const struct lgn_catalog *catalog = changer->catalog;
    struct lgn_change_request *list = NULL;
    for (const struct lgn_change_request *request = requests; request; request = request->next) {
        add_settling(&list, lgn_catalog_find(catalog, request->change.id));
        if (request->change.kind == LGN_CHANGE_MIGRATE)
            add_settling(&list, lgn_catalog_find(catalog, request->change.destination_id));
    }
    if (requests || changer->settle_from_id < 0)
        return list;
    size_t index = lgn_catalog_lower_bound(catalog, changer->settle_from_id);
    for (int count = 0; count < LGN_BATCH_MAX && index < catalog->slots.count; index++)
        count += add_settling(&list, catalog->slots.items[index]);
    const struct lgn_catalog_slot *next = lgn_list_at(&catalog->slots, index);
    changer->settle_from_id = next ? next->entry.id : -1;
    return list;
}

static void settle(struct lgn_changer *changer, struct lgn_change_request *list)
{
    refuse_if_guarded(changer, list);
    if (list && !changer->guard.catalog.error)
        transact(changer, list);
    while (list) {
        struct lgn_change_request *request = list;
        list = request->next;
        struct lgn_catalog_slot *slot = lgn_catalog_find(changer->catalog, request->change.id);
        slot->unsettled.is_so = slot->unsettled.has_failed = !request->is_decided;
        changer->has_failed_stops |= !request->is_decided;
        if (request->outcome.error)
            lgn_log(LGN_LOG_WARNING,
                    "the stop of recording %" PRId64 " has not reached the disk: %s",
                    request->change.id, request->outcome.message);
        lgn_change_request_free(request);
    }
}

static bool is_all_settled(const struct lgn_changer *changer)
{
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &changer->catalog->slots)
        if (slot->unsettled.is_so)
            return false;
    return changer->unfinished.count == 0;
}

/* ---- Deleting on a disk too full to write that down ---- */

static void forget_plan(struct lgn_change_request *request)
{
    for (int i = 0; i < request->step_count; i++) {
        free(request->steps[i]);
        free(request->slots[i]);
        request->steps[i] = NULL;
        request->slots[i] = NULL;
    }
    request->step_count = 0;
    request->result = request->outcome.error = 0;
}

static void finish_after_making_room(struct lgn_changer *changer,
                                     struct lgn_change_request *request)
{
    const int64_t deleted = lgn_make_room(changer, &request->change);
    if (deleted <= 0)
        return;
    struct lgn_change_request *next = request->next;
    request->next = NULL;
    lgn_batch_retry(changer);
    if (!request->is_decided) {
        forget_plan(request);
        settle(changer, choose_unsettled(changer, request));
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
    lgn_guard_inspect(changer);
    const bool can_write = !changer->guard.catalog.error;
    changer->has_met_full_disk = false;
    if (can_write && changer->unfinished.count > 0)
        lgn_batch_retry(changer); /* A failure shows in the requests that it holds up. */
    const bool was_settling = changer->settle_from_id >= 0;
    settle(changer, choose_unsettled(changer, requests));
    if (was_settling && changer->settle_from_id < 0 && is_all_settled(changer))
        lgn_journal_enable(changer->journal);
    refuse_if_guarded(changer, requests);
    if (can_write && requests)
        transact(changer, requests);
    for (struct lgn_change_request *request = requests; request; request = request->next) {
        if (request->outcome.error && changer->has_met_full_disk && !changer->guard.place.error &&
            !request->change.only_checks)
            finish_after_making_room(changer, request);
        changer->has_failed_stops |=
            request->outcome.error &&
            (request->change.writer || request->change.kind == LGN_CHANGE_STOP);
    }
    introduce_writers(changer, requests);
    if (can_write && changer->unfinished.count == 0)
        lgn_batch_retry(changer); /* A refused change may have reached the intent. */
}
