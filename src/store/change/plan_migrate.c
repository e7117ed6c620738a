/* Plans the move of one recording's segments, and their blocks, to either end of another. */
#include <inttypes.h>

#include "store/change/planners.h"
#include "store/change/upgrade.h"

struct migration {
    const struct lgn_catalog_entry *source, *target;
    const struct lgn_catalog_slot *target_slot;
    bool is_in_front;
    int64_t join;
};

static int check_fit(struct migration *migration)
{
    const struct lgn_catalog_entry *source = migration->source;
    const struct lgn_catalog_entry *target = migration->target;
    if (lgn_entry_is_active(source))
        return lgn_fail_active(source->id);
    if (source->id == target->id || source->segment_length != target->segment_length ||
        source->term_length != target->term_length || source->mtu != target->mtu ||
        source->initial_term_id != target->initial_term_id ||
        source->stream_id != target->stream_id)
        return lgn_fail(-EINVAL,
                        "recordings %" PRId64 " and %" PRId64 " must be two with the same segment "
                        "length, term length, MTU, initial term id and stream id",
                        source->id, target->id);
    migration->is_in_front = source->stop_position == target->start_position;
    migration->join = migration->is_in_front ? source->stop_position : source->start_position;
    if (!migration->is_in_front && source->start_position != target->stop_position)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " must stop where %" PRId64 " starts, or start where "
                        "it stops",
                        source->id, target->id);
    if (migration->join != lgn_segment_base(source, migration->join) ||
        migration->join != lgn_segment_base(target, migration->join))
        return lgn_fail(-ERANGE,
                        "recordings %" PRId64 " and %" PRId64 " meet at position %" PRId64
                        ", which must be the base of a segment in both",
                        source->id, target->id, migration->join);
    return 0;
}

/* The target's own empty last segment is not in the way: it is replaced. */
static int check_files(struct lgn_disk *disk, const struct migration *migration,
                       const struct lgn_step_record *record, int64_t *count)
{
    for (int64_t base = record->from_base; base < record->to_base;
         base += migration->source->segment_length, ++*count) {
        const int64_t from = migration->source->id, to = migration->target->id;
        int rc = lgn_segment_exists(disk, from, base);
        if (rc == 0)
            rc = lgn_fail(-EINVAL, "%s is missing; longeron verify shows what else is",
                          lgn_segment_label(from, base).text);
        if (rc >= 0 && base != migration->join && (rc = lgn_segment_exists(disk, to, base)) > 0)
            rc = lgn_fail(-EINVAL, "%s is in the way; delete the detached segments first",
                          lgn_segment_label(to, base).text);
        if (rc < 0)
            return rc;
    }
    return 0;
}

/* The two clocks need not agree, so the join counts as a step: this is how many to add to the
 * blocks from `after_slot` on, for them to follow those before `before_slot`. */
static int steps_at_join(const struct lgn_index *before, int64_t before_slot,
                         const struct lgn_index *after, int64_t after_slot, int64_t *steps)
{
    struct lgn_block last;
    struct lgn_block first = {0}; /* A writer with no block yet counts from zero. */
    before_slot--;
    const int64_t count = lgn_index_count(after);
    int rc = count < 0 ? (int)count : lgn_index_next_valid(after, &after_slot, count, &first);
    const int64_t first_steps = rc > 0 ? first.time.steps : 0;
    if (rc >= 0 && (rc = lgn_index_previous_valid(before, &before_slot, &last)) > 0)
        *steps = (int64_t)last.time.steps + 1 - first_steps;
    return rc;
}

static int move_blocks(const struct migration *migration, const struct lgn_index *source,
                       struct lgn_index *target, struct lgn_index_state *state)
{
    struct lgn_index_copying copy = {.to = source->state.count};
    int rc = lgn_index_seek(source, migration->source->start_position, &copy.from);
    if (rc < 0 || (rc = lgn_index_seek(target, migration->join, &copy.slot)) < 0)
        return rc;
    if (migration->is_in_front) {
        rc = steps_at_join(source, copy.to, target, copy.slot, &copy.steps);
        copy.steps = -copy.steps;
        state->first = copy.slot -= copy.to - copy.from;
    } else {
        rc = steps_at_join(target, copy.slot, source, copy.from, &copy.steps);
        state->count = copy.slot + copy.to - copy.from;
    }
    return rc < 0 ? rc : lgn_index_copy(source, target, copy);
}

static int plan_indexes(struct lgn_planning *planning, struct lgn_change_request *request,
                        const struct migration *migration)
{
    struct lgn_index source;
    struct lgn_index target = {0};
    int rc = lgn_index_open(&source, planning->disk, migration->source, 0);
    if (rc >= 0)
        rc = lgn_index_open_upgraded(&target, planning, migration->target_slot, LGN_DISK_WRITABLE);
    if (rc >= 0) {
        lgn_plan_keep_index(request->steps[0], &target);
        lgn_plan_keep_index(request->steps[1], &source);
        request->steps[1]->record.index = (struct lgn_index_state){0};
    }
    if (rc >= 0 && lgn_index_is_usable(&source) && lgn_index_is_usable(&target)) {
        rc = move_blocks(migration, &source, &target, &request->steps[0]->record.index);
        lgn_plan_sync_index(planning, request, &target);
    }
    lgn_index_close(&source);
    lgn_index_close(&target);
    return rc;
}

int lgn_plan_migrate(struct lgn_planning *planning, struct lgn_change_request *request,
                     struct lgn_catalog_slot *slot)
{
    const struct lgn_catalog_slot *target_slot =
        lgn_catalog_find(planning->changer->catalog, request->change.destination_id);
    struct migration migration = {
        .source = &slot->entry, .target = &target_slot->entry, .target_slot = target_slot};
    int rc = check_fit(&migration);
    const int64_t stop = slot->entry.stop_position;
    if (rc >= 0 && stop != lgn_segment_base(&slot->entry, stop))
        rc = lgn_plan_thaw(planning, request, &slot->entry, stop);
    if (rc < 0)
        return rc;
    struct lgn_catalog_entry source = slot->entry;
    struct lgn_catalog_entry target = target_slot->entry;
    if (migration.is_in_front) {
        target.start_position = source.start_position;
    } else {
        target.stop_position = stop;
        /* As after an extension, so that a copy never takes an equal entry for equal messages. */
        target.correlation_id = (int64_t)(planning->changer->next_run_id++ >> 2);
    }
    if (!lgn_entry_is_active(&target)) /* Its age goes by this, and so does a search by time. */
        target.stop_timestamp = lgn_max(target.stop_timestamp, source.stop_timestamp);
    source.stop_position = source.start_position;

    struct lgn_step *step = NULL;
    struct lgn_step *source_step = NULL;
    if ((rc = lgn_plan_step(planning, request, target_slot, &target, &step)) < 0 ||
        (rc = lgn_plan_step(planning, request, slot, &source, &source_step)) < 0)
        return rc;
    struct lgn_step_record *record = &step->record;
    record->actions = LGN_STEP_TAKE | (migration.is_in_front ? 0 : LGN_STEP_CUT);
    record->position = stop;
    record->donor_id = source.id;
    record->from_base = lgn_segment_base(&source, source.start_position);
    record->to_base = stop;
    if (stop == lgn_segment_base(&source, stop)) {
        record->donor_spare_base = stop;
        rc = lgn_segment_exists(planning->disk, source.id, stop);
        request->change.deleted = rc > 0;
    }
    if (rc >= 0)
        rc = check_files(planning->disk, &migration, record, &request->result);
    return rc < 0 ? rc : plan_indexes(planning, request, &migration);
}
