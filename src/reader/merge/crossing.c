#include "reader/merge/crossing.h"

#include <stdlib.h>

#include "archive_client/digest.h"
#include "base/clock.h"
#include "base/error.h"

/* Listing gaps for no known reason may take one part in this many of the time. */
enum { LISTING_SHARE = 100 };

/* After a restart, the recordings of a stream's publishers go on one by one. */
#define HEALING_NS (30 * LGN_SECOND)

static const struct lgn_reader_options *options_of(const struct lgn_crossings *crossings)
{
    return &crossings->parts->selection->options;
}

/* ---- Listing ---- */

static void forget_listed(struct lgn_crossings *crossings)
{
    struct lgn_list *gaps = NULL;
    LGN_MAP_EACH (gaps, &crossings->by_session) {
        lgn_list_free(gaps);
        free(gaps);
    }
    lgn_map_free(&crossings->by_session);
    lgn_list_free(&crossings->outages);
    lgn_gap_list_clear(&crossings->listed);
    crossings->next_outage = 0;
}

void lgn_crossings_free(struct lgn_crossings *crossings)
{
    forget_listed(crossings);
    lgn_map_free(&crossings->told_outages);
    lgn_map_free(&crossings->first_parts);
    lgn_list_free(&crossings->unleft);
    free(crossings->failed_at);
}

/* The same from one listing to the next. */
static int64_t outage_key(const struct lgn_gap *gap)
{
    uint64_t key = lgn_digest_of(gap->channel, strlen(gap->channel), gap->cause);
    key = lgn_digest_step(key, (uint64_t)lgn_map_key(gap->stream_id, gap->session_id));
    return (int64_t)lgn_digest_step(key, (uint64_t)gap->since_epoch_ms);
}

/* A follower is not past one that has yet to end, which may still heal. */
static bool is_outage_to_tell(const struct lgn_crossings *crossings, const struct lgn_gap *gap)
{
    return (gap->until_epoch_ms >= 0 || !(options_of(crossings)->flags & LGN_READER_FOLLOW)) &&
           lgn_selection_has_outage(crossings->parts->selection, gap) &&
           !lgn_merge_snapshot_precedes(&crossings->parts->snapshot, options_of(crossings), gap) &&
           !lgn_map_get(&crossings->told_outages, outage_key(gap));
}

static int file_gap(struct lgn_crossings *crossings, struct lgn_gap *gap)
{
    if (lgn_gap_has_no_recording(gap))
        return is_outage_to_tell(crossings, gap) ? lgn_list_push(&crossings->outages, gap) : 0;
    const int64_t key = lgn_map_key(gap->stream_id, gap->session_id);
    struct lgn_list *gaps = lgn_map_get(&crossings->by_session, key);
    if (!gaps &&
        (!(gaps = calloc(1, sizeof *gaps)) || lgn_map_put(&crossings->by_session, key, gaps) < 0)) {
        free(gaps);
        return lgn_fail_no_memory();
    }
    return lgn_list_push(gaps, gap);
}

static bool have_settled(const struct lgn_crossings *crossings)
{
    return crossings->settle_ns > 0 && lgn_monotonic_ns() >= crossings->settle_ns;
}

bool lgn_crossings_are_stale(const struct lgn_crossings *crossings)
{
    return have_settled(crossings) || lgn_monotonic_ns() >= crossings->stale_ns;
}

static bool has_just_ended(const struct lgn_crossings *crossings, const struct lgn_gap *gap)
{
    return options_of(crossings)->flags & LGN_READER_FOLLOW &&
           gap->until_epoch_ms > (lgn_epoch_ns() - HEALING_NS) / LGN_MS;
}

static void settle_outages(struct lgn_crossings *crossings)
{
    if (have_settled(crossings)) {
        crossings->settled_ms = lgn_max(crossings->settled_ms, crossings->settling_ms);
        crossings->settle_ns = 0;
    }
    const bool is_settling = crossings->settle_ns > 0;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &crossings->outages)
        if (gap->is_known || (!crossings->has_listed && !has_just_ended(crossings, gap))) {
            crossings->settled_ms = lgn_max(crossings->settled_ms, gap->since_epoch_ms);
        } else if (!is_settling && gap->since_epoch_ms > crossings->settled_ms) {
            crossings->settling_ms = gap->since_epoch_ms;
            crossings->settle_ns = lgn_monotonic_ns() + HEALING_NS;
        }
    crossings->has_listed = true;
}

int lgn_crossings_update(struct lgn_crossings *crossings)
{
    const struct lgn_selection *selection = crossings->parts->selection;
    forget_listed(crossings);
    const int64_t began_ns = lgn_monotonic_ns();
    int rc =
        lgn_catalog_view_gaps(crossings->parts->catalog,
                              LGN_GAP_OPTIONS(.stream_id = lgn_selection_stream(selection),
                                              .since_epoch_ms = lgn_selection_since_ms(selection),
                                              .until_epoch_ms = lgn_selection_until_ms(selection)),
                              lgn_gap_list_add, &crossings->listed);
    if (rc >= 0 && crossings->listed.ran_out_of_memory)
        return lgn_fail_no_memory();
    for (size_t i = 0; rc >= 0 && i < crossings->listed.gaps.count; i++)
        rc = file_gap(crossings, crossings->listed.gaps.items[i]);
    settle_outages(crossings);
    crossings->stale_ns =
        began_ns + lgn_max(LGN_GAP_LISTING_NS, LISTING_SHARE * (lgn_monotonic_ns() - began_ns));
    return (int)lgn_min(rc, 0);
}

static const struct lgn_list *gaps_of(const struct lgn_crossings *crossings,
                                      const struct lgn_part *part)
{
    static const struct lgn_list none;
    const struct lgn_list *gaps =
        lgn_map_get(&crossings->by_session, lgn_map_key(part->stream_id, part->session_id));
    return gaps && !part->session->is_past_range && !part->session->passes_gaps ? gaps : &none;
}

/* ---- Meeting ---- */

int lgn_crossings_fail_at(struct lgn_crossings *crossings, const struct lgn_gap *gap)
{
    const size_t channel_size = strlen(gap->channel) + 1;
    free(crossings->failed_at);
    if (!(crossings->failed_at = malloc(sizeof *gap + channel_size)))
        return lgn_fail_no_memory();
    *crossings->failed_at = *gap;
    crossings->failed_at->channel = memcpy(crossings->failed_at + 1, gap->channel, channel_size);
    return lgn_fail_at_gap(gap);
}

static int tell(const struct lgn_crossings *crossings, const struct lgn_gap *gap)
{
    const struct lgn_reader_options *options = options_of(crossings);
    if (options->on_missing)
        options->on_missing(options->context, gap);
    return 0;
}

int lgn_crossings_meet(struct lgn_crossings *crossings, const struct lgn_gap *gap)
{
    return gap->is_known && !(options_of(crossings)->flags & LGN_READER_SKIP_GAPS)
               ? lgn_crossings_fail_at(crossings, gap)
               : tell(crossings, gap);
}

/* ---- Into and out of a recording ---- */

/* A reader that was given ids has asked for nothing outside those recordings. */
static bool is_asked_for(const struct lgn_crossings *crossings, int64_t recording_id)
{
    return options_of(crossings)->recording_count == 0 ||
           lgn_map_get(&crossings->parts->by_id, recording_id);
}

/* Whether the read goes across the gap before this part, rather than beginning after it. */
static bool crosses(const struct lgn_crossings *crossings, const struct lgn_gap *gap,
                    const struct lgn_part *part)
{
    const struct lgn_part *first = lgn_map_get(&crossings->first_parts, part->stream_id);
    if (!first)
        return lgn_gap_cuts_start(gap, options_of(crossings)->since_epoch_ns);
    return gap->cause != LGN_GAP_LATE_JOIN ||
           !lgn_began_together(first->start_epoch_ms, first->stop_epoch_ms, part->start_epoch_ms);
}

int lgn_crossings_enter(struct lgn_crossings *crossings, struct lgn_part *part)
{
    /* Of two that begin together, the first has met the gap. */
    const bool is_new = !part->is_entered &&
                        (part == part->session->first || part->session->position < part->start);
    part->is_entered = true;
    const struct lgn_list *gaps = gaps_of(crossings, part);
    int rc = 0;
    for (size_t i = 0; is_new && rc == 0 && i < gaps->count; i++) {
        const struct lgn_gap *gap = gaps->items[i];
        if (lgn_gap_precedes(gap, part->id, part->session_id, part->start) &&
            is_asked_for(crossings, gap->recording_id))
            rc = crosses(crossings, gap, part) ? lgn_crossings_meet(crossings, gap)
                                               : tell(crossings, gap);
    }
    return rc;
}

/* Otherwise its session goes on in a part, and it is met on the way into that. */
static bool is_at_end(const struct lgn_crossings *crossings, const struct lgn_gap *gap,
                      const struct lgn_part *part)
{
    return lgn_gap_follows(gap, part->id, part->end) &&
           !lgn_map_get(&crossings->parts->by_id, gap->next_recording_id) &&
           (gap->next_recording_id < 0 || is_asked_for(crossings, gap->next_recording_id));
}

static int meet_end(struct lgn_crossings *crossings, struct lgn_part *part)
{
    const struct lgn_list *gaps = gaps_of(crossings, part);
    int rc = 0;
    for (size_t i = 0; rc == 0 && part->left_at != part->end && i < gaps->count; i++)
        if (is_at_end(crossings, gaps->items[i], part))
            rc = lgn_crossings_meet(crossings, gaps->items[i]);
    part->left_at = part->end;
    return rc;
}

int lgn_crossings_leave(struct lgn_crossings *crossings, struct lgn_part *part)
{
    if (part->is_active || part->left_at == part->end)
        return 0;
    if (!(options_of(crossings)->flags & LGN_READER_FOLLOW))
        return meet_end(crossings, part);
    lgn_list_remove(&crossings->unleft, part);
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, gaps_of(crossings, part))
        if (is_at_end(crossings, gap, part))
            return lgn_list_push(&crossings->unleft, part);
    return 0;
}

/* Whether messages of `later` show that the stream has gone on without `stopped`. */
static bool is_overtaken(const struct lgn_part *stopped, const struct lgn_part *later)
{
    return stopped->stream_id == later->stream_id &&
           (stopped->stopped_ns == 0 || lgn_monotonic_ns() - stopped->stopped_ns > HEALING_NS ||
            (stopped->stop_epoch_ms > 0 && later->start_epoch_ms >= stopped->stop_epoch_ms));
}

int lgn_crossings_deliver_from(struct lgn_crossings *crossings, struct lgn_part *part)
{
    part->session->passes_gaps = false;
    if (!lgn_map_get(&crossings->first_parts, part->stream_id)) {
        part->began_stream = true;
        if (lgn_map_put(&crossings->first_parts, part->stream_id, part) < 0)
            return lgn_fail_no_memory();
    }
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < crossings->unleft.count;) {
        struct lgn_part *stopped = crossings->unleft.items[i];
        const bool has_healed =
            stopped == part || stopped->is_active || stopped->position < stopped->end;
        if (!has_healed && !is_overtaken(stopped, part)) {
            i++;
            continue;
        }
        lgn_list_remove_at(&crossings->unleft, i);
        rc = has_healed ? 0 : meet_end(crossings, stopped);
    }
    return rc;
}

/* ---- Outages ---- */

int64_t lgn_crossings_next_outage_ms(const struct lgn_crossings *crossings)
{
    const struct lgn_gap *gap = lgn_list_at(&crossings->outages, crossings->next_outage);
    return gap && gap->since_epoch_ms <= crossings->settled_ms ? gap->since_epoch_ms : INT64_MAX;
}

static int go_past_outages(struct lgn_crossings *crossings, int64_t epoch_ms, bool meets)
{
    int rc = 0;
    const struct lgn_gap *gap = NULL;
    while (rc == 0 && (gap = lgn_list_at(&crossings->outages, crossings->next_outage)) &&
           gap->since_epoch_ms <= epoch_ms) {
        crossings->next_outage++;
        if (lgn_map_put(&crossings->told_outages, outage_key(gap), crossings) < 0)
            return lgn_fail_no_memory();
        rc = meets ? lgn_crossings_meet(crossings, gap) : 0;
    }
    return rc;
}

int lgn_crossings_meet_outages(struct lgn_crossings *crossings, int64_t epoch_ms)
{
    return go_past_outages(crossings, lgn_min(epoch_ms, crossings->settled_ms), true);
}

int lgn_crossings_meet_any_outages(struct lgn_crossings *crossings, int64_t epoch_ms)
{
    return go_past_outages(crossings, epoch_ms, true);
}

int lgn_crossings_pass_outages(struct lgn_crossings *crossings, int64_t epoch_ms)
{
    return go_past_outages(crossings, epoch_ms, false);
}
