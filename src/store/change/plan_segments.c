/* Plans the changes that move one end of a recording: truncate, purge, detach and attach. */
#include <inttypes.h>

#include "store/change/planners.h"
#include "store/clock/held.h"
#include "store/read/scanner.h"

static int check_hold(struct lgn_planning *planning, const struct lgn_change *change,
                      const struct lgn_catalog_entry *entry, int64_t from, int64_t to,
                      bool takes_detached)
{
    if (!change->hold)
        return 0;
    const int rc = takes_detached ? lgn_segment_list_make(&planning->segments, planning->disk) : 0;
    return rc < 0 ? rc
                  : lgn_held_check(change->hold, planning->disk, entry, from, to,
                                   takes_detached ? &planning->segments : NULL);
}

/* Counts, as the request's result, the recording's files with a base in [from, to). */
static int count_files(struct lgn_planning *planning, struct lgn_change_request *request,
                       int64_t from, int64_t to)
{
    const int rc = lgn_segment_list_make(&planning->segments, planning->disk);
    LGN_SEGMENTS_EACH (listed, &planning->segments, request->change.id)
        request->result += lgn_listed_count(listed, from, to);
    request->change.deleted = request->result;
    return rc;
}

static int plan_deletion(struct lgn_planning *planning, struct lgn_change_request *request,
                         struct lgn_step *step, int64_t from, int64_t to)
{
    step->record.actions |= LGN_STEP_DELETE;
    step->record.from_base = from;
    step->record.to_base = to;
    return count_files(planning, request, from, to);
}

/* The header may be damaged, which is a good reason to cut there: then the frames before decide. */
static int is_frame_boundary(struct lgn_planning *planning, const struct lgn_catalog_entry *entry,
                             int64_t position)
{
    const int64_t term =
        lgn_max(lgn_align_down(position, entry->term_length), entry->start_position);
    if (position == term || position == entry->stop_position)
        return 1;
    int rc = lgn_segment_has_frame(planning->disk, entry, position);
    if (rc != 0)
        return rc;
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, planning->disk, entry, term);
    scanner.is_on_frame = true;
    rc = lgn_scanner_walk(&scanner, position, NULL, NULL);
    lgn_scanner_close(&scanner);
    return rc < 0 && rc != -EBADMSG ? rc : scanner.position == position;
}

static int check_cut(struct lgn_planning *planning, struct lgn_change_request *request,
                     const struct lgn_catalog_entry *entry)
{
    const int64_t position = request->change.position;
    const int rc = is_frame_boundary(planning, entry, position);
    if (rc == 0)
        return lgn_fail(-ERANGE,
                        "no frame of recording %" PRId64 " begins at position %" PRId64
                        "; truncate where a message ends",
                        entry->id, position);
    return rc < 0 ? rc
                  : check_hold(planning, &request->change, entry, position, entry->stop_position,
                               position == entry->start_position);
}

static int check_truncation(struct lgn_planning *planning, struct lgn_change_request *request,
                            const struct lgn_catalog_entry *entry)
{
    const int64_t position = request->change.position;
    if (lgn_entry_is_active(entry))
        return lgn_fail_active(entry->id);
    if (position < entry->start_position || position > entry->stop_position ||
        position % LGN_FRAME_HEADER != 0)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " cannot be truncated to position %" PRId64
                        "; give a multiple of 32 from %" PRId64 " to %" PRId64,
                        entry->id, position, entry->start_position, entry->stop_position);
    return lgn_plan_check(planning, request, entry, check_cut);
}

int lgn_plan_truncate(struct lgn_planning *planning, struct lgn_change_request *request,
                      struct lgn_catalog_slot *slot)
{
    const int64_t position = request->change.position;
    struct lgn_catalog_entry entry = slot->entry;
    entry.stop_position = position;
    struct lgn_step *step = NULL;
    int rc = check_truncation(planning, request, &slot->entry);
    if (rc < 0 || request->change.only_checks)
        return rc;
    const bool keeps_part =
        position > lgn_max(lgn_segment_base(&entry, position), entry.start_position);
    if (((keeps_part || request->change.sets_aside) &&
         (rc = lgn_plan_thaw(planning, request, &slot->entry, position)) < 0) ||
        (rc = lgn_plan_step(planning, request, slot, &entry, &step)) < 0)
        return rc;
    step->record.position = position;
    if (request->change.sets_aside &&
        (rc = (int)lgn_min(lgn_plan_set_aside(planning, &entry, position, true), 0)) < 0)
        return rc;
    if (position == entry.start_position) {
        rc = lgn_plan_index(planning, step, slot, 0);
        step->record.index = (struct lgn_index_state){0};
        return rc < 0 ? rc : plan_deletion(planning, request, step, 0, INT64_MAX);
    }
    step->record.actions = LGN_STEP_CUT;
    step->needs_listing = true;
    struct lgn_index index;
    if ((rc = count_files(planning, request, position, INT64_MAX)) < 0 ||
        (rc = lgn_index_open(&index, planning->disk, &slot->entry, LGN_DISK_WRITABLE)) < 0)
        return rc;
    return lgn_plan_end_index(planning, request, step, &index, position);
}

static int check_purge(struct lgn_planning *planning, struct lgn_change_request *request,
                       const struct lgn_catalog_entry *entry)
{
    return check_hold(planning, &request->change, entry, entry->start_position,
                      entry->stop_position, true);
}

int lgn_plan_purge(struct lgn_planning *planning, struct lgn_change_request *request,
                   struct lgn_catalog_slot *slot)
{
    if (lgn_entry_is_active(&slot->entry))
        return lgn_fail_active(slot->entry.id);
    struct lgn_step *step = NULL;
    int rc = lgn_plan_check(planning, request, &slot->entry, check_purge);
    if (rc < 0 || (rc = lgn_plan_step(planning, request, slot, &slot->entry, &step)) < 0)
        return rc;
    step->record.actions = LGN_STEP_REMOVE_INDEX;
    return plan_deletion(planning, request, step, 0, INT64_MAX);
}

/* What is only detached is lost to readers all the same, and a standby deletes it. */
static int check_detaching(struct lgn_planning *planning, struct lgn_change_request *request,
                           const struct lgn_catalog_entry *entry)
{
    return check_hold(planning, &request->change, entry, entry->start_position,
                      request->change.position, false);
}

int lgn_plan_detach(struct lgn_planning *planning, struct lgn_change_request *request,
                    struct lgn_catalog_slot *slot)
{
    const struct lgn_change *change = &request->change;
    struct lgn_catalog_entry entry = slot->entry;
    const int64_t end = lgn_entry_is_active(&entry) ? change->recorded : entry.stop_position;
    const int64_t old_base = lgn_segment_base(&entry, entry.start_position);
    const int64_t highest = lgn_segment_base(&entry, lgn_max(end, entry.start_position));
    if (change->position <= old_base || change->position > highest ||
        change->position != lgn_segment_base(&entry, change->position))
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " cannot start at position %" PRId64
                        "; give the base of a segment above %" PRId64 " and at most %" PRId64
                        ", in steps of %d",
                        entry.id, change->position, old_base, highest, entry.segment_length);
    entry.start_position = change->position;
    const bool deletes = change->kind == LGN_CHANGE_PURGE_SEGMENTS;
    struct lgn_step *step = NULL;
    int rc = lgn_plan_check(planning, request, &slot->entry, check_detaching);
    if (rc >= 0 && (rc = lgn_plan_step(planning, request, slot, &entry, &step)) >= 0)
        rc = lgn_plan_index(planning, step, slot, 0);
    if (rc < 0 || !deletes)
        return rc;
    for (int64_t base = old_base; change->sets_aside && base < entry.start_position;
         base += entry.segment_length)
        if ((rc = (int)lgn_min(lgn_segment_set_aside(planning->disk, entry.id, base, 0,
                                                     !planning->syncs.disabled),
                               0)) < 0)
            return rc;
    /* Blocks can be given up only from the front, so not while older detached segments remain. */
    if ((rc = plan_deletion(planning, request, step, old_base, entry.start_position)) < 0)
        return rc;
    if (lgn_segment_list_has_below(&planning->segments, entry.id, old_base))
        return 0;
    return lgn_plan_index(planning, step, slot, entry.start_position);
}

static int check_detached(struct lgn_planning *planning, struct lgn_change_request *request,
                          const struct lgn_catalog_entry *entry)
{
    const int64_t base = lgn_segment_base(entry, entry->start_position);
    return check_hold(planning, &request->change, entry, base, base, true);
}

int lgn_plan_delete_detached(struct lgn_planning *planning, struct lgn_change_request *request,
                             struct lgn_catalog_slot *slot)
{
    const int64_t base = lgn_segment_base(&slot->entry, slot->entry.start_position);
    struct lgn_step *step = NULL;
    int rc = lgn_plan_check(planning, request, &slot->entry, check_detached);
    if (rc >= 0 && (rc = lgn_plan_step(planning, request, slot, &slot->entry, &step)) >= 0)
        rc = lgn_plan_index(planning, step, slot, base);
    return rc < 0 ? rc : plan_deletion(planning, request, step, 0, base);
}

/* Returns the position of the first frame in the segment at `base`, or -ENOENT. Someone may have
 * just copied the file here, so it is synced. */
static int64_t examine_detached(struct lgn_planning *planning, struct lgn_change_request *request,
                                const struct lgn_catalog_entry *entry, int64_t base)
{
    struct lgn_segment segment;
    int64_t rc = lgn_segment_open(&segment, planning->disk, entry->id, base, LGN_SEGMENT_READ);
    if (rc >= 0 && (rc = lgn_segment_length(&segment)) >= 0 && rc != entry->segment_length)
        rc = lgn_fail(-EINVAL, "%s cannot be attached: it is %" PRId64 " bytes long, not %d",
                      lgn_segment_label(entry->id, base).text, rc, entry->segment_length);
    const int64_t term_end = base + entry->term_length;
    if (rc >= 0 && (rc = lgn_segment_find_frame(planning->disk, entry, base, term_end)) == term_end)
        rc = lgn_fail(-EINVAL,
                      "%s cannot be attached: its first term has no frame of stream %d and term %d",
                      lgn_segment_label(entry->id, base).text, entry->stream_id,
                      lgn_term_id(lgn_entry_terms(entry), base));
    if (rc >= 0)
        lgn_segment_sync_in(&segment, &planning->syncs, LGN_FOR_FOUND_DATA, &request->outcome);
    lgn_segment_close(&segment);
    return rc;
}

/* Leaves the new start in the request, and how many segments that takes as its result. */
static int find_start(struct lgn_planning *planning, struct lgn_change_request *request,
                      const struct lgn_catalog_entry *before)
{
    struct lgn_catalog_entry entry = *before;
    request->result = request->partial.error = 0;
    while (entry.start_position == lgn_segment_base(&entry, entry.start_position) &&
           entry.start_position >= entry.segment_length) {
        const int64_t first = examine_detached(planning, request, &entry,
                                               entry.start_position - entry.segment_length);
        if (first < 0) {
            lgn_outcome_note(&request->partial, first == -ENOENT ? 0 : first);
            break;
        }
        entry.start_position = first;
        request->result++;
    }
    request->slow.position = entry.start_position;
    return 0;
}

int lgn_plan_attach(struct lgn_planning *planning, struct lgn_change_request *request,
                    struct lgn_catalog_slot *slot)
{
    int rc = lgn_plan_check(planning, request, &slot->entry, find_start);
    if (rc < 0 || request->result == 0)
        return rc < 0 ? rc : lgn_outcome_raise(&request->partial);
    struct lgn_catalog_entry entry = slot->entry;
    entry.start_position = request->slow.position;
    planning->changer->has_new_names = true;
    struct lgn_step *step = NULL;
    rc = lgn_plan_step(planning, request, slot, &entry, &step);
    return rc < 0 ? rc : lgn_plan_index(planning, step, slot, 0);
}
