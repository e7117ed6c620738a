#include "store/change/apply.h"

#include "base/assert.h"
#include "store/format/names.h"
#include "store/segments/forms.h"
#include "store/segments/segment.h"

struct work {
    struct lgn_disk *disk;
    struct lgn_segment_list segments;
    struct lgn_sync_set syncs;
};

/* Failures go to `outcome`. */
static int delete_listed(struct work *work, struct lgn_segment_range range, enum lgn_deletion why,
                         struct lgn_outcome *outcome)
{
    const int rc = lgn_segment_list_make(&work->segments, work->disk);
    if (rc >= 0)
        lgn_segments_delete(work->disk, &work->segments, range, why, outcome);
    return rc;
}

/* Spares an ordinary stop the cost of listing a large directory. */
static int delete_run(struct work *work, const struct lgn_catalog_entry *entry, int64_t from)
{
    int rc = 1;
    for (int64_t base = from; rc > 0; base += entry->segment_length)
        rc = lgn_segment_delete(work->disk, entry->id, base);
    return rc;
}

/* The segment that holds the position stays even if that empties it: stock's verify wants it. */
static int cut(struct work *work, struct lgn_step *step)
{
    const struct lgn_catalog_entry *entry = &step->entry;
    const int64_t base = lgn_segment_base(entry, step->record.position);
    const int64_t next = base + entry->segment_length;
    int rc = step->is_redone || step->needs_listing
                 ? delete_listed(work, (struct lgn_segment_range){entry->id, next, INT64_MAX},
                                 LGN_DELETION_OF_LEFTOVERS, &step->outcome)
                 : delete_run(work, entry, next);
    struct lgn_segment segment = {0};
    if (rc >= 0 &&
        (rc = lgn_segments_forget_extended(work->disk, entry->id, step->record.position)) >= 0)
        rc = step->record.position == base
                 ? lgn_segment_open_to_clear(&segment, work->disk, entry->id, base)
                 : lgn_segment_open(&segment, work->disk, entry->id, base, LGN_SEGMENT_CREATE);
    if (rc >= 0)
        rc = lgn_segment_cut(&segment, step->record.position - base, entry->segment_length);
    if (rc >= 0)
        lgn_segment_sync_in(&segment, &work->syncs, LGN_FOR_CUT, &step->outcome);
    lgn_segment_close(&segment);
    return rc;
}

static int take(struct work *work, const struct lgn_step *step)
{
    const struct lgn_step_record *record = &step->record;
    int rc = lgn_segment_list_make(&work->segments, work->disk);
    const struct lgn_segment_range range = {record->donor_id, record->from_base, record->to_base};
    if (rc >= 0)
        rc = lgn_segments_move(work->disk, &work->segments, range, step->entry.id);
    if (rc >= 0 && record->donor_spare_base >= 0)
        rc = lgn_segment_delete(work->disk, record->donor_id, record->donor_spare_base);
    return rc;
}

static int write_index(struct work *work, struct lgn_step *step)
{
    const struct lgn_step_record *record = &step->record;
    const struct lgn_index_state *state = &record->index;
    const int64_t count = state->count == LGN_INDEX_GROWING ? state->run_slot : state->count;
    struct lgn_index index = {.is_version_1 = record->actions & LGN_STEP_INDEX_V1};
    struct lgn_file *file = &index.file;
    int rc = lgn_file_open(file, work->disk, lgn_index_name(step->entry.id).text, LGN_DISK_CREATE);
    if (rc >= 0 && !(record->actions & LGN_STEP_HAS_WRITER))
        rc = lgn_file_resize(file, lgn_index_slot_offset(&index, count));
    if (rc >= 0 && record->actions & LGN_STEP_REPLACE_BLOCK && count > 0)
        rc = lgn_index_put(&index, count - 1, &record->last_block, 1);
    if (rc >= 0)
        rc = lgn_index_write_summary(&index, state, step->image, record->size);
    if (rc >= 0 && record->actions & LGN_STEP_DELETE)
        lgn_file_punch(file, LGN_INDEX_BLOCKS_OFFSET,
                       lgn_index_slot_offset(&index, state->first) - LGN_INDEX_BLOCKS_OFFSET);
    if (rc >= 0)
        lgn_sync_set_add(&work->syncs, file, LGN_FOR_INDEX_SUMMARY, &step->outcome);
    lgn_index_close(&index);
    return rc;
}

enum lgn_deletion lgn_step_deletion(const struct lgn_step *step)
{
    return step->state == LGN_ENTRY_VALID && step->record.to_base > step->entry.start_position
               ? LGN_DELETION_OF_END
               : LGN_DELETION_FOR_GOOD;
}

static int apply_to_files(struct work *work, struct lgn_step *step)
{
    const struct lgn_step_record *record = &step->record;
    const int64_t id = step->entry.id;
    int rc = 0;
    /* A file left beyond a recording's end would pass for part of it, so that is tried again. */
    const bool must_go = lgn_step_deletion(step) == LGN_DELETION_OF_END;
    if (record->actions & LGN_STEP_DELETE)
        rc = delete_listed(work, (struct lgn_segment_range){id, record->from_base, record->to_base},
                           lgn_step_deletion(step), must_go ? &step->outcome : &step->trouble);
    if (rc >= 0 && record->actions & LGN_STEP_TAKE)
        rc = take(work, step);
    if (rc >= 0 && record->actions & LGN_STEP_CUT)
        rc = cut(work, step);
    if (rc >= 0 && record->actions & LGN_STEP_WRITE_INDEX)
        rc = write_index(work, step);
    if (record->actions & LGN_STEP_REMOVE_INDEX) {
        lgn_outcome_note(&step->trouble, lgn_disk_remove(work->disk, lgn_index_name(id).text));
        lgn_outcome_note(&step->trouble,
                         lgn_disk_remove(work->disk, lgn_index_earlier_name(id).text));
        lgn_outcome_note(&step->trouble, lgn_disk_remove(work->disk, lgn_index_new_name(id).text));
    }
    return rc;
}

/* The header goes first: stock refuses a catalog whose next id is not above every entry's. */
static int write_catalog(const struct lgn_list *steps, struct lgn_disk *disk, bool syncs,
                         struct lgn_catalog_header header)
{
    struct lgn_file file;
    int rc = lgn_file_open(&file, disk, LGN_CATALOG_NAME, LGN_DISK_WRITABLE);
    if (rc >= 0)
        rc = lgn_file_write(&file, &header, sizeof header, 0);
    const struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, steps) {
        LGN_CHECK(lgn_entry_check(&step->entry) >= 0);
        if (rc >= 0)
            rc = lgn_file_write(&file, step->image, step->record.size, step->record.offset);
    }
    if (rc >= 0 && syncs)
        rc = lgn_file_sync(&file, LGN_FOR_CATALOG);
    lgn_file_close(&file);
    return rc;
}

void lgn_steps_apply(const struct lgn_list *steps, struct lgn_disk *disk, bool syncs,
                     struct lgn_catalog_header header)
{
    struct work work = {disk, {0}, {disk, !syncs, {0}}};
    struct lgn_outcome shared = {0};
    uint32_t actions = 0;
    struct lgn_step *step = NULL;
    if (lgn_outcome_note(&shared, write_catalog(steps, disk, syncs, header)) == 0) {
        LGN_LIST_EACH (step, steps) {
            lgn_outcome_note(&step->outcome, apply_to_files(&work, step));
            actions |= step->record.actions;
        }
    }
    lgn_sync_set_flush(&work.syncs);
    lgn_segment_list_free(&work.segments);
    if (syncs && actions & (LGN_STEP_CUT | LGN_STEP_DELETE | LGN_STEP_TAKE))
        lgn_outcome_note(&shared, lgn_disk_sync_directory(work.disk, ".", LGN_FOR_NAMES_AFTER));
    LGN_LIST_EACH (step, steps)
        lgn_outcome_note(&step->outcome, lgn_outcome_raise(&shared));
}
