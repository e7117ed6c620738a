#include "store/change/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/read/reseal.h"
#include "store/read/tail.h"
#include "store/segments/forms.h"

int lgn_fail_active(int64_t id)
{
    return lgn_fail(-EBUSY, "recording %" PRId64 " is active; stop it first", id);
}

/* ---- Work that is too slow for the batch ---- */

static int put_off(struct lgn_change_request *request, const struct lgn_catalog_entry *entry,
                   lgn_slow_work *work)
{
    memcpy(&request->slow.entry, entry, LGN_ENTRY_FIXED);
    request->slow.work = work;
    return lgn_fail(-EINPROGRESS, "it waits for a segment");
}

int lgn_plan_check(struct lgn_planning *planning, struct lgn_change_request *request,
                   const struct lgn_catalog_entry *entry, lgn_slow_work *check)
{
    if (request->slow.is_checked)
        return 0;
    lgn_segments_stay_local();
    const int rc = check(planning, request, entry);
    if (lgn_segments_end_local())
        return put_off(request, entry, check);
    request->slow.is_checked = rc >= 0;
    return rc;
}

static int64_t last_to_thaw(struct lgn_planning *planning, const struct lgn_change_request *request,
                            const struct lgn_catalog_entry *entry, int64_t base)
{
    if (!request->change.sets_aside)
        return base;
    const int rc = lgn_segment_list_make(&planning->segments, planning->disk);
    const struct lgn_listed_segment *last = lgn_segment_list_last(&planning->segments, entry->id);
    return rc < 0 ? rc : lgn_max(last ? last->last : 0, base);
}

static int thaw(struct lgn_planning *planning, struct lgn_change_request *request,
                const struct lgn_catalog_entry *entry)
{
    const int64_t first = lgn_segment_base(entry, request->slow.position);
    const int64_t last = last_to_thaw(planning, request, entry, first);
    const bool extends = request->change.kind == LGN_CHANGE_EXTEND;
    for (int64_t base = last; base >= first; base -= entry->segment_length) {
        const struct lgn_thawing thawing = {request->slow.position, extends && base == first};
        const int rc = lgn_segment_thaw(planning->disk, entry->id, base, thawing);
        if (rc < 0)
            return lgn_fail(rc == -ENOSPC ? rc : -EIO,
                            "recording %" PRId64 " cannot be changed, since its segment at %" PRId64
                            " cannot be thawed: %s",
                            entry->id, base, lgn_errmsg());
    }
    return (int)lgn_min(last, 0);
}

int lgn_plan_thaw(struct lgn_planning *planning, struct lgn_change_request *request,
                  const struct lgn_catalog_entry *entry, int64_t position)
{
    int64_t base = lgn_segment_base(entry, position);
    const int64_t last = last_to_thaw(planning, request, entry, base);
    int rc = (int)lgn_min(last, 0);
    for (; rc == 0 && base <= last; base += entry->segment_length)
        rc = lgn_segment_has_other_form(planning->disk, entry->id, base);
    if (rc <= 0)
        return rc;
    request->slow.position = position;
    /* Or the compressor could take them again before the change is made. */
    if (!request->slow.reservation.reserves)
        lgn_segments_reserve(planning->disk, &request->slow.reservation, entry->id,
                             lgn_segment_base(entry, position), INT64_MAX);
    return put_off(request, entry, thaw);
}

void lgn_plan_run_slow(struct lgn_disk *disk, bool syncs, struct lgn_change_request *request)
{
    struct lgn_planning planning = {.disk = disk, .syncs = {.disk = disk, .disabled = !syncs}};
    const int rc = request->slow.work(&planning, request, &request->slow.entry);
    lgn_outcome_note(&request->outcome, rc == -ENOENT ? -EIO : rc);
    lgn_sync_set_flush(&planning.syncs);
    lgn_segment_list_free(&planning.segments);
    request->slow.is_checked = request->outcome.error == 0;
}

/* ---- Steps ---- */

/* Zeros in the new entry's place take the space now, and clear what a crashed stock left there. */
static int claim_catalog_room(struct lgn_planning *planning, int32_t size)
{
    const int64_t length = size + (int64_t)sizeof(struct lgn_entry_header);
    if (planning->catalog_end + length > INT32_MAX)
        return lgn_fail(-ENOSPC, "the catalog has reached 2 GiB, the most that its format allows; "
                                 "start a new archive directory");
    void *zeros = calloc(1, (size_t)length);
    if (!zeros)
        return lgn_fail_no_memory();
    struct lgn_file file;
    int rc = lgn_file_open(&file, planning->disk, LGN_CATALOG_NAME, LGN_DISK_WRITABLE);
    if (rc >= 0)
        rc = lgn_file_write(&file, zeros, length, planning->catalog_end);
    lgn_file_close(&file);
    free(zeros);
    return rc;
}

int lgn_plan_step(struct lgn_planning *planning, struct lgn_change_request *request,
                  const struct lgn_catalog_slot *slot, const struct lgn_catalog_entry *entry,
                  struct lgn_step **step)
{
    const struct lgn_changer *changer = planning->changer;
    const int32_t size = slot ? slot->size : lgn_entry_size(entry, changer->catalog->alignment);
    const int64_t offset = slot ? slot->offset : planning->catalog_end;
    int rc = lgn_entry_check(entry);
    if (rc < 0 || (!slot && (rc = claim_catalog_room(planning, size)) < 0))
        return rc;

    const bool is_purge = request->change.kind == LGN_CHANGE_PURGE;
    const int index = request->step_count++;
    *step = request->steps[index] = lgn_step_new(
        entry, is_purge || request->change.is_purged ? LGN_ENTRY_DELETED : LGN_ENTRY_VALID,
        changer->config.checksum, offset, size);
    request->slots[index] = is_purge ? NULL : lgn_catalog_slot_new(entry, offset, size);
    if (!*step || (!is_purge && !request->slots[index]))
        return lgn_fail_no_memory();
    if (!slot) {
        planning->catalog_end += size;
        return 0;
    }
    (*step)->record.before = lgn_entry_bounds_of(&slot->entry);
    if (slot->pending_stop.exists)
        (*step)->record.before.stop_position = (*step)->record.before.stop_timestamp =
            LGN_STILL_ACTIVE;
    return 0;
}

int lgn_plan_reserve_index(struct lgn_planning *planning, struct lgn_step *step)
{
    struct lgn_file file;
    int rc =
        lgn_file_open(&file, planning->disk, lgn_index_name(step->entry.id).text, LGN_DISK_CREATE);
    if (rc >= 0)
        rc = lgn_file_allocate(
            &file, 0,
            lgn_min(LGN_INDEX_ENTRY_OFFSET + 8 + step->record.size, LGN_INDEX_BLOCKS_OFFSET));
    lgn_file_close(&file);
    planning->changer->has_new_own_names = true;
    step->record.actions |= LGN_STEP_WRITE_INDEX;
    return rc;
}

void lgn_plan_keep_index(struct lgn_step *step, const struct lgn_index *index)
{
    if (!lgn_index_is_usable(index))
        return;
    step->record.actions |= LGN_STEP_WRITE_INDEX | (index->is_version_1 ? LGN_STEP_INDEX_V1 : 0);
    if (index->state.count == LGN_INDEX_GROWING)
        step->record.actions |= LGN_STEP_HAS_WRITER;
    step->record.index = index->state;
}

int lgn_plan_index(struct lgn_planning *planning, struct lgn_step *step,
                   const struct lgn_catalog_slot *slot, int64_t forget_before)
{
    struct lgn_index index;
    int rc = lgn_index_open(&index, planning->disk, &slot->entry, 0);
    if (rc < 0)
        return rc;
    lgn_plan_keep_index(step, &index);
    struct lgn_index_state *state = &step->record.index;
    if (forget_before > 0 && (rc = lgn_index_seek(&index, forget_before, &state->first)) >= 0 &&
        state->count == LGN_INDEX_GROWING)
        /* Slots that a power cut could still take away must not be stepped over. */
        state->first = lgn_max(lgn_min(state->first, index.checkpoint.count), index.state.first);
    lgn_index_close(&index);
    return rc;
}

void lgn_plan_sync_index(struct lgn_planning *planning, struct lgn_change_request *request,
                         struct lgn_index *index)
{
    if (lgn_file_is_open(&index->earlier)) {
        planning->changer->has_new_own_names = true;
        lgn_sync_set_add(&planning->syncs, &index->earlier, LGN_FOR_SEALED_BLOCKS,
                         &request->outcome);
    }
    lgn_sync_set_add(&planning->syncs, &index->file, LGN_FOR_SEALED_BLOCKS, &request->outcome);
}

/* Ends the index with the block in `slot`, less the frames from the step's position on. */
static int shorten_block(struct lgn_step *step, const struct lgn_index *index, int64_t slot)
{
    struct lgn_block block;
    const int rc = lgn_index_get(index, slot, &block);
    if (rc <= 0 || block.position >= step->record.position)
        return rc;
    step->record.actions |= LGN_STEP_REPLACE_BLOCK;
    step->record.index.count++;
    return lgn_reseal_prefix(index, &block, step->record.position, &step->record.last_block);
}

/* An index cannot end below slot zero, so what a cut there keeps moves to unused slots. */
static int move_to_end(struct lgn_step *step, struct lgn_index *index, int64_t slot)
{
    const struct lgn_index_copying kept = {index->state.first, slot, index->state.count, 0};
    step->record.index.first = kept.slot;
    step->record.index.count = kept.slot + kept.to - kept.from;
    return lgn_index_copy(index, index, kept);
}

/* Seals what the writer had not. With no room for that, the frames still have their checksums. */
static int seal_tail(struct lgn_step *step, struct lgn_index *index, int64_t seal_from,
                     uint64_t run_id)
{
    int64_t *count = &step->record.index.count;
    struct lgn_block last = {0};
    int64_t slot = *count - 1;
    int rc = lgn_index_previous_valid(index, &slot, &last);
    if (rc < 0)
        return rc;
    const int64_t from = rc > 0 ? lgn_max(lgn_block_end(&last), seal_from) : seal_from;
    if (rc == 0)
        last = (struct lgn_block){0};
    last.run_id = run_id;
    rc = lgn_reseal_range(index, count, from, step->record.position, &last);
    return rc == -ENOSPC ? 0 : rc;
}

/* Gives the index a definite end. A sync of it may have failed, and a failed sync can leave pages
 * looking clean, so those that the checkpoint does not vouch for are written again. */
static int stop_growing(const struct lgn_planning *planning, struct lgn_index *index, int64_t stop)
{
    const int64_t count = lgn_tail_slot(index, stop);
    if (count < 0)
        return (int)count;
    index->state = (struct lgn_index_state){.first = index->state.first, .count = count};
    const int64_t from = lgn_index_slot_offset(index, index->checkpoint.count);
    const int64_t to = lgn_index_slot_offset(index, count);
    const int rc =
        planning->syncs.disabled ? 0 : lgn_file_copy(&index->file, from, to, &index->file, from);
    return rc == -ENOSPC ? 0 : rc;
}

int lgn_plan_end_index(struct lgn_planning *planning, struct lgn_change_request *request,
                       struct lgn_step *step, struct lgn_index *index, int64_t seal_from)
{
    const bool was_growing = index->state.count == LGN_INDEX_GROWING;
    const uint64_t run_id = index->state.block_run_id;
    int rc = was_growing ? stop_growing(planning, index, step->record.position) : 0;
    lgn_plan_keep_index(step, index);
    int64_t slot = 0;
    if (rc >= 0)
        rc = lgn_index_seek(index, step->record.position, &slot);
    step->record.index.count = slot;
    if (rc >= 0 && slot < 0)
        rc = move_to_end(step, index, slot);
    if (rc >= 0)
        rc = shorten_block(step, index, slot);
    if (rc >= 0 && was_growing && !(step->record.actions & LGN_STEP_REPLACE_BLOCK))
        rc = seal_tail(step, index, seal_from, run_id);
    if (rc >= 0 && (was_growing || slot < 0))
        lgn_plan_sync_index(planning, request, index);
    lgn_index_close(index);
    return rc;
}

int64_t lgn_plan_set_aside(struct lgn_planning *planning, const struct lgn_catalog_entry *entry,
                           int64_t position, bool needs_listing)
{
    const int64_t base = lgn_segment_base(entry, position);
    const bool syncs = !planning->syncs.disabled;
    int64_t total = lgn_segment_set_aside(planning->disk, entry->id, base, position - base, syncs);
    int64_t rc = total;
    if (rc >= 0 && !needs_listing)
        rc = lgn_segment_exists(planning->disk, entry->id, base + entry->segment_length);
    if (rc < 0 || (rc == 0 && !needs_listing))
        return rc < 0 ? rc : total;

    rc = lgn_segment_list_make(&planning->segments, planning->disk);
    int64_t later = 0;
    LGN_SEGMENTS_EACH (listed, &planning->segments, entry->id)
        LGN_LISTED_BASES_EACH (later, listed, base + 1, INT64_MAX)
            if (rc >= 0 &&
                (rc = lgn_segment_set_aside(planning->disk, entry->id, later, 0, syncs)) > 0)
                total += rc;
    return rc < 0 ? rc : total;
}
