/* Plans the changes that only a copy of another archive needs. */
#include <inttypes.h>
#include <stdlib.h>

#include "store/change/planners.h"
#include "store/change/rewrite.h"
#include "store/write/writer.h"

static int purge_as(struct lgn_planning *planning, struct lgn_change_request *request,
                    const struct lgn_catalog_slot *slot)
{
    if (lgn_entry_is_active(&slot->entry))
        return lgn_fail_active(slot->entry.id);
    struct lgn_catalog_entry entry = slot->entry; /* Its strings are sure to fit. */
    memcpy(&entry, &request->change.entry, LGN_ENTRY_FIXED);
    struct lgn_step *step = NULL;
    const int rc = lgn_plan_step(planning, request, slot, &entry, &step);
    if (rc < 0)
        return rc;
    step->record.actions = LGN_STEP_REMOVE_INDEX | LGN_STEP_DELETE;
    step->record.to_base = INT64_MAX;
    return 0;
}

int lgn_plan_adopt(struct lgn_planning *planning, struct lgn_change_request *request,
                   struct lgn_catalog_slot *slot)
{
    if (slot)
        return purge_as(planning, request, slot);
    struct lgn_catalog_entry entry = request->change.entry;
    if (entry.id < planning->next_id)
        return lgn_fail(-EBUSY, "recording id %" PRId64 " has been used", entry.id);
    if (!request->change.is_purged)
        entry.stop_position = entry.start_position;
    struct lgn_step *step = NULL;
    const int rc = lgn_plan_step(planning, request, NULL, &entry, &step);
    if (rc < 0)
        return rc;
    planning->next_id = entry.id + 1;
    return request->change.is_purged ? 0 : lgn_plan_reserve_index(planning, step);
}

static int rewrite(struct lgn_planning *planning, struct lgn_change_request *request,
                   struct lgn_catalog_slot *inserted, int64_t next_id)
{
    struct lgn_changer *changer = planning->changer;
    int rc = lgn_changer_retry(changer); /* No intent may outlive the offsets that it names. */
    const int64_t old_next_id = changer->next_id;
    changer->next_id = next_id;
    changer->inserted = inserted;
    if (rc < 0 || (rc = lgn_catalog_replace(changer)) < 0)
        changer->next_id = old_next_id;
    changer->inserted = NULL;
    request->is_rewritten = rc >= 0;
    changer->has_new_names |= rc >= 0;
    if (rc >= 0 && changer->intent.syncs)
        rc = lgn_disk_sync_directory(planning->disk, ".", LGN_FOR_NAMES_BEFORE);
    return rc;
}

int lgn_plan_insert(struct lgn_planning *planning, struct lgn_change_request *request,
                    struct lgn_catalog_slot *slot)
{
    (void)slot;
    const struct lgn_changer *changer = planning->changer;
    struct lgn_catalog_slot *inserted = request->strings;
    const int64_t id = inserted->entry.id;
    if (id >= changer->next_id || lgn_catalog_find(changer->catalog, id))
        return lgn_fail(-EBUSY, "recording id %" PRId64 " is not free", id);
    inserted->entry.stop_position = inserted->entry.start_position;
    inserted->size = lgn_entry_size(&inserted->entry, changer->catalog->alignment);
    const int rc = lgn_entry_check(&inserted->entry);
    return rc < 0 ? rc : rewrite(planning, request, inserted, changer->next_id);
}

int lgn_plan_rewind(struct lgn_planning *planning, struct lgn_change_request *request,
                    struct lgn_catalog_slot *slot)
{
    (void)slot;
    const struct lgn_list *slots = &planning->changer->catalog->slots;
    const int64_t id = request->change.id;
    if (id > planning->next_id || lgn_slots_lower_bound(slots, id) < slots->count)
        return lgn_fail(-EBUSY, "there are recordings from id %" PRId64 " on", id);
    return rewrite(planning, request, NULL, id);
}

/* ---- What comes before a recording's start ---- */

/* Segments lie on a grid that begins with the first term, so that must stay as it is. */
static int check_earlier(const struct lgn_catalog_entry *entry, struct lgn_catalog_entry *longer,
                         int64_t position)
{
    *longer = *entry;
    longer->start_position = position;
    if (lgn_entry_is_active(entry))
        return lgn_fail_active(entry->id);
    if (position >= entry->start_position ||
        lgn_segment_base(longer, entry->start_position) != entry->start_position)
        return lgn_fail(-ERANGE, "recording %" PRId64 " cannot start at position %" PRId64,
                        entry->id, position);
    return lgn_entry_check(longer);
}

int lgn_plan_write_earlier(struct lgn_planning *planning, struct lgn_change_request *request,
                           struct lgn_catalog_slot *slot)
{
    struct lgn_catalog_entry entry;
    const int64_t position = request->change.position;
    struct lgn_index apart = {.entry.id = slot->entry.id};
    int rc = check_earlier(&slot->entry, &entry, position);
    /* An earlier try may have left some, with frames that are no longer the source's. */
    for (int64_t base = lgn_segment_base(&entry, position);
         rc >= 0 && base < slot->entry.start_position; base += entry.segment_length)
        rc = lgn_segment_delete(planning->disk, entry.id, base);
    if (rc >= 0 && (rc = lgn_index_create(&apart, planning->disk)) >= 0)
        rc = lgn_file_resize(&apart.file, LGN_INDEX_BLOCKS_OFFSET);
    lgn_index_close(&apart);
    if (rc < 0)
        return rc;
    const struct lgn_index_state run = {.count = LGN_INDEX_GROWING, .run_position = position};
    request->change.writer =
        lgn_writer_new(&planning->changer->config, &entry, &run, &(struct lgn_block){0});
    if (!request->change.writer)
        return lgn_fail_no_memory();
    request->change.writer->indexing.is_apart = true;
    request->change.writer->segments.end = slot->entry.start_position;
    return 0;
}

/* Their counts of steps must lead up to those of the blocks that follow. */
static int steps_to_add(const struct lgn_index *apart, const struct lgn_index *index,
                        struct lgn_index_copying *copy)
{
    struct lgn_block last, first;
    int64_t last_slot = copy->to - 1, first_slot = copy->slot;
    int rc = lgn_index_previous_valid(apart, &last_slot, &last);
    if (rc > 0 && (rc = lgn_index_next_valid(index, &first_slot, index->state.count, &first)) > 0 &&
        !lgn_block_times_are_ordered(&last.time, &first.time))
        copy->steps = (int64_t)first.time.steps - 1 - last.time.steps;
    return rc;
}

static int move_earlier_blocks(struct lgn_planning *planning, struct lgn_step *step,
                               struct lgn_index *index, int64_t join)
{
    struct lgn_index apart = {.entry = step->entry, .state.count = LGN_INDEX_GROWING};
    struct lgn_index_copying copy = {0};
    int64_t rc =
        lgn_file_open(&apart.file, planning->disk, lgn_index_new_name(step->entry.id).text, 0);
    if (rc >= 0 && (rc = copy.to = lgn_index_count(&apart)) >= 0 &&
        (rc = lgn_index_seek(index, join, &copy.slot)) >= 0 &&
        (rc = steps_to_add(&apart, index, &copy)) >= 0) {
        step->record.index.first = copy.slot -= copy.to;
        rc = lgn_index_copy(&apart, index, copy);
    }
    lgn_index_close(&apart);
    lgn_disk_discard(planning->disk, lgn_index_new_name(step->entry.id).text);
    return (int)lgn_min(rc, 0);
}

int lgn_plan_attach_earlier(struct lgn_planning *planning, struct lgn_change_request *request,
                            struct lgn_catalog_slot *slot)
{
    struct lgn_catalog_entry entry;
    struct lgn_step *step = NULL;
    struct lgn_index index;
    int rc = check_earlier(&slot->entry, &entry, request->change.position);
    if (rc < 0 || (rc = lgn_plan_step(planning, request, slot, &entry, &step)) < 0 ||
        (rc = lgn_index_open(&index, planning->disk, &slot->entry, LGN_DISK_WRITABLE)) < 0)
        return rc;
    lgn_plan_keep_index(step, &index);
    if (lgn_index_is_usable(&index)) {
        rc = move_earlier_blocks(planning, step, &index, slot->entry.start_position);
        lgn_plan_sync_index(planning, request, &index);
    }
    lgn_index_close(&index);
    return rc;
}
