#include "store/tier/compressor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "store/catalog/latest.h"
#include "store/read/scanner.h"
#include "store/segments/compress.h"
#include "store/segments/reserve.h"
#include "store/tier/pace.h"
#include "store/tier/reach.h"
#include "store/tier/survey.h"

#define RETRY_NS (2 * LGN_SECOND)

/* ---- One segment ---- */

/* A recovery begins at the block that reaches the checkpoint, so that must lie beyond the segment.
 * A writer that never syncs has no checkpoint, and its recovery begins after what is compressed. */
static int is_finished(const struct lgn_index *index, int64_t end, bool syncs)
{
    if (!lgn_entry_is_active(&index->entry))
        return 1;
    if (index->state.count != LGN_INDEX_GROWING)
        return 0;
    if (syncs || end <= index->state.run_position)
        return end <= index->state.run_position || end < index->checkpoint.position;
    struct lgn_block last;
    int64_t slot = lgn_index_count(index) - 1;
    const int rc = slot < -1 ? (int)slot + 1 : lgn_index_previous_valid(index, &slot, &last);
    return rc <= 0 ? rc : last.position >= end;
}

static int read_blocks(void *context, int64_t slot, struct lgn_block *blocks, int count)
{
    memset(blocks, 0, (size_t)count * sizeof *blocks);
    for (int done = 0, rc = 0; done < count; done += rc)
        if ((rc = lgn_index_read(context, slot + done, blocks + done, count - done, 0)) <= 0)
            return rc;
    return 0;
}

struct check {
    const struct lgn_segment_claim *claim;
    struct lgn_pace pace;
    int64_t paced_position;
};

static void keep_pace(void *pace)
{
    lgn_pace_keep(pace);
}

static int check_claim(void *context, const struct lgn_frame *frame, int64_t position)
{
    (void)frame;
    struct check *check = context;
    if (position - check->paced_position >= LGN_MIB) {
        check->paced_position = position;
        lgn_pace_keep(&check->pace);
    }
    return atomic_load_explicit(&check->claim->is_spoiled, memory_order_relaxed) ? -ECANCELED : 0;
}

/* A round may last for hours, and the forms are counted only as it begins. */
static void count_compression(struct lgn_tier_state *state,
                              const struct lgn_compression *compression)
{
    struct lgn_tier_status *status = &state->status;
    pthread_mutex_lock(&state->lock);
    status->plain_bytes += compression->plain_bytes;
    status->compressed_bytes += compression->compressed_bytes;
    status->plain_segments--;
    status->compressed_segments++;
    if (status->has_tier && status->backlog_segments++ == 0)
        status->progress_ns = lgn_monotonic_ns();
    pthread_mutex_unlock(&state->lock);
}

static int check_and_compress(struct lgn_tier_state *state, struct lgn_scanner *scanner,
                              struct lgn_compression *compression)
{
    const struct lgn_catalog_entry *entry = compression->entry;
    const int64_t base = compression->claim->from, limit = base + entry->segment_length;
    const int64_t end = lgn_entry_is_active(entry) ? limit : lgn_min(limit, entry->stop_position);
    int64_t end_slot = 0;
    lgn_scanner_move(scanner, lgn_max(base, entry->start_position));
    scanner->as_stored = true;
    struct check check = {compression->claim, lgn_pace_begin(), base};
    int rc = lgn_scanner_walk(scanner, end, check_claim, &check);
    if (rc == 0 && scanner->position < end)
        rc = lgn_fail(-EBADMSG, "its last frame runs past its end; run longeron verify");
    if (rc < 0 || (rc = lgn_index_seek(&scanner->index, base, &compression->first_slot)) < 0 ||
        (rc = lgn_index_seek(&scanner->index, end, &end_slot)) < 0)
        return rc;
    compression->block_count = lgn_min(lgn_max(end_slot - compression->first_slot, 0),
                                       entry->segment_length / LGN_FRAME_HEADER);
    /* Or a power cut could bring back a checkpoint from before this segment's end. */
    if (lgn_entry_is_active(entry) &&
        (rc = lgn_file_sync(&scanner->index.file, LGN_FOR_OTHER_FORM)) < 0)
        return rc;
    compression->between_chunks = keep_pace;
    compression->between_context = &check.pace;
    rc = lgn_segment_compress(state->disk, compression);
    compression->between_context = NULL;
    if (rc < 0)
        return rc;
    lgn_log(LGN_LOG_DEBUG,
            "archive: compressed the segment at %" PRId64 " of recording %" PRId64 " from %" PRId64
            " to %" PRId64 " bytes",
            base, entry->id, compression->plain_bytes, compression->compressed_bytes);
    count_compression(state, compression);
    return 1;
}

/* An index that has moved on since the entry was read is compared with segments, which may be
 * remote. The next round has the new entry, so only damage is worth that wait. */
static int open_index(struct lgn_scanner *scanner)
{
    lgn_segments_stay_local();
    const int rc = lgn_scanner_open_index(scanner);
    if (!lgn_segments_end_local())
        return rc;
    struct lgn_latest latest = {.id = scanner->entry.id};
    const bool has_changed = lgn_latest_read(&latest, scanner->disk) < 0 || !latest.is_sound ||
                             latest.is_changing ||
                             memcmp(&latest.slot->entry, &scanner->entry, LGN_ENTRY_FIXED) != 0;
    free(latest.slot);
    return has_changed ? -ECANCELED : lgn_scanner_open_index(scanner);
}

/* Returns 1 if it is done with the segment, and 0 if its time has yet to come. */
static int compress_claimed(struct lgn_compressor *compressor,
                            const struct lgn_catalog_entry *entry, struct lgn_segment_claim *claim,
                            const struct lgn_clock_history *history)
{
    struct lgn_tier_state *state = compressor->state;
    const int64_t base = claim->from;
    if (base != lgn_segment_base(entry, base) ||
        base < lgn_segment_base(entry, entry->start_position) ||
        (!lgn_entry_is_active(entry) && base > entry->stop_position))
        return 1;
    struct lgn_scanner scanner;
    struct lgn_compression compression = {
        .entry = entry, .claim = claim, .read_blocks = read_blocks, .context = &scanner.index};
    lgn_scanner_init(&scanner, state->disk, entry, base);
    int rc = open_index(&scanner);
    if (rc >= 0 &&
        (rc = is_finished(&scanner.index, base + entry->segment_length, state->config.syncs)) > 0 &&
        (rc = lgn_segment_is_older(state->disk, history, entry, base,
                                   state->config.compress_after_ms)) > 0) {
        const int64_t began_ns = lgn_thread_cpu_ns();
        rc = check_and_compress(state, &scanner, &compression);
        compressor->work_ns += lgn_thread_cpu_ns() - began_ns;
    }
    const int64_t position = scanner.damage ? scanner.position : -1;
    lgn_scanner_close(&scanner);
    if (compression.compressed_bytes > 0) /* Before a recorder takes what has just been freed. */
        lgn_reserve_fill(state->disk, compressor->reserved_for);
    if (rc < 0 && !lgn_claim_commit(state->disk, claim))
        return 0;
    if (rc == -EBADMSG)
        rc = lgn_tier_note_damage(state, entry->id, base, entry->segment_length, position) < 0
                 ? -ENOMEM
                 : 1;
    return rc == -ECANCELED || rc == -ENOENT ? 0 : rc;
}

/* The entry is read once the claim has been made, so any later change spoils that. */
static int compress(struct lgn_compressor *compressor, const struct lgn_catalog_slot *slot,
                    int64_t base, const struct lgn_clock_history *history)
{
    struct lgn_disk *disk = compressor->state->disk;
    struct lgn_latest latest = {.id = slot->entry.id, .offset = slot->offset};
    struct lgn_segment_claim claim;
    if (!lgn_segment_try_claim(disk, &claim, latest.id, base))
        return 0;
    int rc = lgn_latest_read(&latest, disk);
    if (rc >= 0 && latest.is_sound && !latest.is_changing)
        rc = compress_claimed(compressor, &latest.slot->entry, &claim, history);
    lgn_claim_release(disk, &claim);
    free(latest.slot);
    return rc;
}

/* ---- A round ---- */

static bool is_candidate(const struct lgn_tier_state *state,
                         const struct lgn_listed_segment *listed)
{
    return listed->form == LGN_FORM_PLAIN && !listed->is_leftover &&
           !lgn_registry_is_damaged(state->disk, listed->id, listed->base);
}

/* Oldest first, up to the first whose time has yet to come. */
static int compress_recording(struct lgn_compressor *compressor, struct lgn_survey *survey,
                              int64_t id, const struct lgn_clock_history *history)
{
    struct lgn_tier_state *state = compressor->state;
    const struct lgn_catalog_slot *slot = NULL;
    int rc = 1;
    LGN_SEGMENTS_EACH (listed, &survey->segments, id) {
        if (rc <= 0 || !is_candidate(state, listed) ||
            (rc = lgn_survey_find(survey, id, &slot)) <= 0)
            continue;
        if (slot->entry.segment_length > compressor->reserved_for) {
            compressor->reserved_for = slot->entry.segment_length;
            lgn_reserve_fill(state->disk, compressor->reserved_for);
        }
        const bool is_being_written = lgn_entry_is_active(&slot->entry) &&
                                      !lgn_segment_list_step(&survey->segments, listed, 1);
        const bool may_be_due = lgn_clock_history_date(history, slot->entry.start_timestamp) <=
                                lgn_clock_history_now(history) - state->config.compress_after_ms;
        rc = !is_being_written && (may_be_due || state->config.compress_after_ms == 0)
                 ? compress(compressor, slot, listed->base, history)
                 : 0;
    }
    return rc;
}

/* Returns 1 if it is noted. */
static int note_if_lost(struct lgn_tier_state *state, const struct lgn_catalog_slot *slot,
                        int64_t base)
{
    struct lgn_disk *disk = state->disk;
    struct lgn_latest latest = {.id = slot->entry.id, .offset = slot->offset};
    struct lgn_segment_claim claim;
    if (!lgn_segment_try_claim(disk, &claim, latest.id, base))
        return 0;
    int rc = lgn_latest_read(&latest, disk);
    const bool is_same = rc >= 0 && latest.is_sound && !latest.is_changing &&
                         memcmp(&latest.slot->entry, &slot->entry, LGN_ENTRY_FIXED) == 0;
    const bool is_lost = is_same && (rc = lgn_segment_exists(disk, latest.id, base)) == 0 &&
                         lgn_claim_commit(disk, &claim);
    if (is_lost) {
        lgn_set_errmsg("it is missing; run longeron verify");
        rc = lgn_tier_note_damage(state, latest.id, base, slot->entry.segment_length, -1);
    }
    lgn_claim_release(disk, &claim);
    free(latest.slot);
    return rc < 0 ? rc : is_lost;
}

/* Retention waits for the first segment that is unsent, and one that is lost would stay so. */
static int note_lost(struct lgn_tier_state *state, struct lgn_survey *survey)
{
    const struct lgn_catalog_slot *slot = NULL;
    int rc = lgn_survey_find(survey, 0, &slot);
    LGN_LIST_EACH (slot, &survey->catalog.slots) {
        const struct lgn_catalog_entry *entry = &slot->entry;
        const int64_t reach = lgn_tier_reach(state->disk, entry);
        const int64_t base = lgn_segment_base(entry, reach);
        const struct lgn_listed_segment *next =
            lgn_segment_list_first(&survey->segments, entry->id);
        while (next && next->last < base)
            next = lgn_segment_list_step(&survey->segments, next, 1);
        const bool is_owed =
            lgn_entry_is_active(entry) ? next != NULL : reach < entry->stop_position;
        if (rc >= 0 && is_owed && (!next || next->base > base))
            rc = note_if_lost(state, slot, base);
    }
    return rc;
}

/* The uploader may be waiting for the store for a long while, so this is counted here. */
static void count_forms(struct lgn_tier_state *state, const struct lgn_segment_list *segments)
{
    int64_t counts[LGN_FORM_REMOTE + 1] = {0}, backlog = 0;
    for (const struct lgn_listed_segment *each = segments->items;
         each && each < segments->items + segments->count; each++) {
        counts[each->form] += each->is_leftover ? 0 : lgn_listed_count(each, 0, INT64_MAX);
        backlog += each->form == LGN_FORM_COMPRESSED && !each->is_uploaded &&
                   !lgn_registry_is_damaged(state->disk, each->id, each->base);
    }
    const int64_t damaged = lgn_registry_damaged_count(state->disk);
    struct lgn_tier_status *status = &state->status;
    pthread_mutex_lock(&state->lock);
    status->plain_segments = counts[LGN_FORM_PLAIN];
    status->compressed_segments = counts[LGN_FORM_COMPRESSED];
    status->remote_segments = counts[LGN_FORM_REMOTE];
    status->damaged_segments = damaged;
    if (status->backlog_segments == 0)
        status->progress_ns = lgn_monotonic_ns();
    status->backlog_segments = status->has_tier ? backlog : 0;
    pthread_mutex_unlock(&state->lock);
}

/* One recording's failure does not keep the others waiting. */
static int run_round(struct lgn_compressor *compressor, const struct lgn_clock_history *history)
{
    struct lgn_tier_state *state = compressor->state;
    struct lgn_survey survey = {.disk = state->disk};
    struct lgn_outcome outcome = {0};
    const struct lgn_segment_list *segments = &survey.segments;
    if (lgn_outcome_note(&outcome, lgn_segment_list_make(&survey.segments, state->disk)) == 0)
        count_forms(state, segments);
    for (size_t i = 0; i < segments->count && !state->is_closing; i++)
        if (i == 0 || segments->items[i].id != segments->items[i - 1].id)
            lgn_outcome_note(
                &outcome, compress_recording(compressor, &survey, segments->items[i].id, history));
    if (segments->is_made && state->status.has_tier)
        lgn_outcome_note(&outcome, note_lost(state, &survey));
    lgn_survey_free(&survey);
    return lgn_outcome_raise(&outcome);
}

void lgn_compressor_run(struct lgn_compressor *compressor)
{
    struct lgn_tier_situation situation;
    while (lgn_monotonic_ns() >= compressor->due_ns &&
           lgn_tier_read_situation(compressor->state, &situation)) {
        const int64_t began_ns = lgn_thread_cpu_ns();
        compressor->work_ns = compressor->reserved_for = 0;
        const int rc = run_round(compressor, &situation.history);
        lgn_tier_note(compressor->state, LGN_TIER_COMPRESSING, rc);
        const int64_t cost_ns = lgn_thread_cpu_ns() - began_ns - compressor->work_ns;
        compressor->due_ns = rc < 0 ? lgn_monotonic_ns() + RETRY_NS
                                    : lgn_tier_next_look_ns(cost_ns) - compressor->work_ns;
        if (compressor->work_ns == 0)
            return;
    }
}
