/* Plans the changes that start and stop recordings, and those that rewrite an entry. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "store/change/planners.h"
#include "store/change/rewrite.h"
#include "store/change/upgrade.h"
#include "store/write/writer.h"

static int plan_run(struct lgn_planning *planning, struct lgn_change_request *request,
                    struct lgn_step *step, int64_t position, const struct lgn_block *last)
{
    struct lgn_changer *changer = planning->changer;
    const int rc = lgn_plan_reserve_index(planning, step);
    if (rc < 0)
        return rc;
    changer->next_run_id += changer->next_run_id << 1 == 0; /* That means no known run. */
    const bool extends = request->change.kind == LGN_CHANGE_EXTEND;
    struct lgn_index_state *state = &step->record.index;
    *state = (struct lgn_index_state){.first = state->first,
                                      .count = LGN_INDEX_GROWING,
                                      .run_position = position,
                                      .run_slot = state->count,
                                      .run_id = changer->next_run_id++ << 1 | extends,
                                      .run_boot_id = planning->disk->boot_id,
                                      .run_directory_id = planning->disk->directory_id,
                                      .run_checksum = (int32_t)changer->config.checksum};
    state->block_run_id = request->change.run_id || request->change.is_repeated
                              ? request->change.run_id
                              : state->run_id;
    struct lgn_writer *writer = lgn_writer_new(&changer->config, &step->entry, state, last);
    request->change.writer = writer;
    request->change.position = position;
    if (!writer || !(writer->stop_request = malloc(sizeof(struct lgn_change_request))))
        return lgn_fail_no_memory();
    writer->share.journal = changer->journal;
    return 0;
}

/* For a BEGIN too. */
int lgn_plan_create(struct lgn_planning *planning, struct lgn_change_request *request,
                    struct lgn_catalog_slot *slot)
{
    const bool begins = request->change.kind == LGN_CHANGE_BEGIN;
    struct lgn_catalog_entry entry = request->change.entry;
    entry.id = planning->next_id;
    entry.segment_length = (int32_t)lgn_max(entry.segment_length, entry.term_length);
    entry.stop_position = entry.start_position;
    if (begins)
        entry.stop_position = entry.stop_timestamp = LGN_STILL_ACTIVE;
    struct lgn_step *step = NULL;
    const int rc = lgn_plan_step(planning, request, slot, &entry, &step);
    if (rc < 0)
        return rc;
    request->change.id = planning->next_id++;
    return begins ? plan_run(planning, request, step, entry.start_position, &(struct lgn_block){0})
                  : lgn_plan_reserve_index(planning, step);
}

static int check_extension(const struct lgn_change *change, const struct lgn_catalog_entry *entry)
{
    const struct lgn_catalog_entry *image = &change->entry;
    if (lgn_entry_is_active(entry))
        return lgn_fail_active(entry->id);
    if (change->position != entry->stop_position)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " stops at %" PRId64
                        ", but the stream joins at %" PRId64
                        "; start the publication at the stop position",
                        entry->id, entry->stop_position, change->position);
    if (image->initial_term_id != entry->initial_term_id || image->mtu != entry->mtu ||
        image->term_length != entry->term_length || image->stream_id != entry->stream_id)
        return lgn_fail(-EINVAL,
                        "to extend recording %" PRId64 ", publish stream %d with "
                        "init-term-id=%d|term-length=%d|mtu=%d",
                        entry->id, entry->stream_id, entry->initial_term_id, entry->term_length,
                        entry->mtu);
    return 0;
}

/* Sets aside what lies beyond the step's position, and has the step remove it. */
static int plan_clean_cut(struct lgn_planning *planning, struct lgn_step *step)
{
    const int64_t bytes =
        lgn_plan_set_aside(planning, &step->entry, step->record.position, step->needs_listing);
    if (bytes > 0)
        lgn_log(LGN_LOG_WARNING,
                "recording %" PRId64 ": %" PRId64 " bytes beyond position %" PRId64
                " are set aside in %s/" LGN_SET_ASIDE_DIRECTORY,
                step->entry.id, bytes, step->record.position, planning->disk->path);
    step->record.actions |= LGN_STEP_CUT;
    return (int)lgn_min(bytes, 0);
}

int lgn_plan_extend(struct lgn_planning *planning, struct lgn_change_request *request,
                    struct lgn_catalog_slot *slot)
{
    const struct lgn_change *change = &request->change;
    struct lgn_catalog_entry entry = slot->entry;
    entry.stop_position = entry.stop_timestamp = LGN_STILL_ACTIVE;
    entry.session_id = change->entry.session_id;
    entry.control_session_id = change->entry.control_session_id;
    entry.correlation_id = change->entry.correlation_id;
    struct lgn_step *step = NULL;
    struct lgn_index index;
    int rc = check_extension(change, &slot->entry);
    if (rc < 0 || (rc = lgn_plan_thaw(planning, request, &entry, change->position)) < 0 ||
        (rc = lgn_plan_step(planning, request, slot, &entry, &step)) < 0 ||
        (rc = lgn_index_open_upgraded(&index, planning, slot, 0)) < 0)
        return rc;
    lgn_plan_keep_index(step, &index);
    struct lgn_block last;
    int64_t last_slot = index.state.count - 1;
    if ((rc = lgn_index_previous_valid(&index, &last_slot, &last)) <= 0)
        last = (struct lgn_block){0};
    lgn_index_close(&index);

    /* Stock can leave old frames there, which recovery would later take for new ones. */
    step->record.position = change->position;
    if (rc >= 0)
        rc = plan_clean_cut(planning, step);
    return rc < 0 ? rc : plan_run(planning, request, step, change->position, &last);
}

/* What recovery found may be only in the page cache, and there it looks clean if a sync of it has
 * failed, in this process or the last. So it is written again before it is synced. */
static int sync_found_data(struct lgn_planning *planning, struct lgn_change_request *request,
                           const struct lgn_catalog_entry *entry)
{
    const int64_t from = request->pending_stop.synced_position;
    planning->changer->has_new_names = true;
    int rc = lgn_segment_list_make(&planning->segments, planning->disk);
    LGN_SEGMENTS_EACH (listed, &planning->segments, entry->id) {
        const int64_t offset = lgn_max(from - listed->base, 0);
        const int64_t end = lgn_min(entry->stop_position - listed->base, entry->segment_length);
        if (rc < 0 || offset >= end || listed->is_leftover || listed->form != LGN_FORM_PLAIN)
            continue;
        struct lgn_segment segment;
        rc = lgn_segment_open(&segment, planning->disk, entry->id, listed->base, LGN_SEGMENT_WRITE);
        if (rc >= 0 && !planning->syncs.disabled)
            rc = lgn_segment_rewrite(&segment, offset, end);
        if (rc == -ENOSPC && lgn_segment_is_open(&segment) && !request->pending_stop.has_failed)
            rc = 0; /* Padding's holes would take space, and no sync is known to have failed. */
        if (rc >= 0)
            lgn_segment_sync_in(&segment, &planning->syncs, LGN_FOR_FOUND_DATA, &request->outcome);
        lgn_segment_close(&segment);
    }
    return rc;
}

int lgn_plan_stop(struct lgn_planning *planning, struct lgn_change_request *request,
                  struct lgn_catalog_slot *slot)
{
    struct lgn_catalog_entry active = slot->entry;
    active.stop_position = active.stop_timestamp = LGN_STILL_ACTIVE;
    struct lgn_catalog_entry entry = slot->entry;
    entry.stop_position = request->change.position =
        lgn_max(request->change.position, entry.start_position);
    entry.stop_timestamp = request->change.timestamp;
    struct lgn_step *step = NULL;
    int rc = lgn_plan_step(planning, request, slot, &entry, &step);
    if (rc < 0)
        return rc;
    step->record.actions = LGN_STEP_CUT;
    step->record.position = entry.stop_position;
    if (request->pending_stop.has_crashed) {
        step->needs_listing = true;
        if (request->pending_stop.has_failed) {
            rc = lgn_journal_restore(&planning->journaled, planning->disk, &active);
            lgn_segment_list_free(&planning->segments); /* That may have made files. */
        }
        if (rc >= 0 && (rc = sync_found_data(planning, request, &entry)) >= 0)
            rc = plan_clean_cut(planning, step);
    }
    struct lgn_index index;
    if (rc < 0 || (rc = lgn_index_open(&index, planning->disk, &active, LGN_DISK_WRITABLE)) < 0)
        return rc;
    return lgn_plan_end_index(planning, request, step, &index,
                              lgn_max(index.state.run_position, entry.start_position));
}

/* Makes room in the catalog's file for the slot's entry to be `size` long. */
static int widen(struct lgn_planning *planning, struct lgn_catalog_slot *slot, int32_t size)
{
    struct lgn_changer *changer = planning->changer;
    const int32_t old_size = slot->size;
    int rc = lgn_changer_retry(changer); /* No intent may outlive the offsets that it names. */
    slot->size = size;
    if (rc < 0 || (rc = lgn_catalog_replace(changer)) < 0)
        slot->size = old_size;
    changer->has_new_names |= rc >= 0;
    planning->catalog_end = changer->catalog_end;
    return rc;
}

static int plan_rewrite(struct lgn_planning *planning, struct lgn_change_request *request,
                        struct lgn_catalog_slot *slot, const struct lgn_catalog_entry *entry,
                        struct lgn_step **step)
{
    int rc = lgn_entry_check(entry);
    const int32_t size = lgn_entry_size(entry, planning->changer->catalog->alignment);
    if (rc >= 0 && size > slot->size)
        rc = widen(planning, slot, size);
    return rc < 0 ? rc : lgn_plan_step(planning, request, slot, entry, step);
}

int lgn_plan_replace(struct lgn_planning *planning, struct lgn_change_request *request,
                     struct lgn_catalog_slot *slot)
{
    if (lgn_entry_is_active(&slot->entry))
        return lgn_fail_active(slot->entry.id);
    if (slot->entry.stop_position != slot->entry.start_position)
        return lgn_fail(-EINVAL, "recording %" PRId64 " is not empty, so it cannot be overwritten",
                        slot->entry.id);
    struct lgn_catalog_entry entry = request->change.entry;
    entry.id = slot->entry.id;
    entry.stop_position = entry.start_position;
    struct lgn_step *step = NULL;
    const int rc = plan_rewrite(planning, request, slot, &entry, &step);
    if (rc < 0)
        return rc;
    /* Its empty segment would not lie on the new entry's grid. */
    step->record.actions = LGN_STEP_DELETE;
    step->record.from_base = lgn_segment_base(&slot->entry, slot->entry.start_position);
    step->record.to_base = INT64_MAX;
    return lgn_plan_reserve_index(planning, step);
}

/* For a RELABEL too. */
int lgn_plan_update_channel(struct lgn_planning *planning, struct lgn_change_request *request,
                            struct lgn_catalog_slot *slot)
{
    const struct lgn_catalog_entry *given = &request->change.entry;
    struct lgn_catalog_entry entry = slot->entry;
    entry.stripped_channel = given->stripped_channel;
    entry.original_channel = given->original_channel;
    if (request->change.kind == LGN_CHANGE_RELABEL) {
        if (lgn_entry_is_active(&entry))
            return lgn_fail_active(entry.id);
        entry.control_session_id = given->control_session_id;
        entry.correlation_id = given->correlation_id;
        entry.stop_timestamp = given->stop_timestamp;
        entry.session_id = given->session_id;
        entry.source_identity = given->source_identity;
    }
    struct lgn_step *step = NULL;
    const int rc = plan_rewrite(planning, request, slot, &entry, &step);
    return rc < 0 ? rc : lgn_plan_index(planning, step, slot, 0);
}
