#include "wire/gap_finder.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/options.h"
#include "wire/gap_text.h"

/* A loss begins before its recording is seen to end: by an image's timeout, or by what is unsynced
 * or waiting to be written. */
enum { BROKE_OFF_MARGIN_MS = 15000, MARGIN_MS = 2000 };

void lgn_gap_finder_free(struct lgn_gap_finder *finder)
{
    int64_t *stop_ms = NULL;
    LGN_MAP_EACH (stop_ms, &finder->streams)
        free(stop_ms);
    lgn_map_free(&finder->streams);
    lgn_map_free(&finder->sessions);
    lgn_map_free(&finder->starts);
    lgn_list_free_all(&finder->recordings);
    lgn_list_free_all(&finder->gaps);
    *finder = (struct lgn_gap_finder){0};
}

/* ---- One recording ---- */

static bool is_active(const struct lgn_recording_summary *recording)
{
    return recording->stop < 0;
}

/* These two count what has since been trimmed or truncated, which is no gap. */
static int64_t covers_from(const struct lgn_recording_summary *recording)
{
    return recording->facts.has_begun ? lgn_min(recording->facts.began, recording->start)
                                      : recording->start;
}

static int64_t covers_to(const struct lgn_recording_summary *recording)
{
    if (is_active(recording))
        return INT64_MAX;
    return recording->facts.ending && !recording->is_interrupted
               ? lgn_max(recording->facts.ended, recording->stop)
               : recording->stop;
}

/* 0 if it is not known, or the recording has been extended since. */
static enum lgn_ending ending_of(const struct lgn_recording_summary *recording)
{
    if (recording->is_interrupted)
        return LGN_ENDED_CRASH;
    return recording->facts.ended >= recording->stop ? recording->facts.ending : 0;
}

static bool may_lack_end(const struct lgn_recording_summary *recording)
{
    if (is_active(recording) || covers_to(recording) > recording->stop)
        return false;
    const enum lgn_ending ending = ending_of(recording);
    return ending ? ending > LGN_ENDED_ASKED : recording->facts.owes_ending;
}

/* Trimming leaves a start at a segment's, at least one segment beyond where it was. */
static bool looks_trimmed(const struct lgn_recording_summary *recording, int64_t from)
{
    return !recording->facts.has_begun && recording->term_length > 0 &&
           recording->start % recording->term_length == 0 &&
           recording->start - recording->segment_length >= from - from % recording->term_length;
}

/* An empty one that nothing began is a place for a copy. */
static bool is_placeholder(const struct lgn_recording_summary *recording)
{
    return recording->stop == recording->start && !recording->facts.has_begun &&
           !recording->facts.ending && !recording->is_interrupted;
}

bool lgn_recording_summary_is_suspect(const struct lgn_recording_summary *recording)
{
    return covers_from(recording) > 0 || (!recording->is_purged && may_lack_end(recording));
}

/* ---- Gathering ---- */

/* Keys that collide only cause a recording to be taken needlessly. */
static int64_t session_key(const struct lgn_recording_summary *recording)
{
    return lgn_map_key(recording->stream_id, recording->session_id);
}

static int64_t position_key(const struct lgn_recording_summary *recording, int64_t position)
{
    return position ^ lgn_map_key(recording->stream_id, 0);
}

static int64_t *follow_stream(struct lgn_gap_finder *finder, int32_t stream_id)
{
    int64_t *stop_ms = lgn_map_get(&finder->streams, stream_id);
    if (stop_ms)
        return stop_ms;
    stop_ms = malloc(sizeof *stop_ms);
    if (!stop_ms || lgn_map_put(&finder->streams, stream_id, stop_ms) < 0) {
        free(stop_ms);
        finder->has_failed = true;
        return NULL;
    }
    *stop_ms = -1;
    return stop_ms;
}

void lgn_gap_finder_notice(struct lgn_gap_finder *finder,
                           const struct lgn_recording_summary *recording)
{
    if (!lgn_recording_summary_is_suspect(recording))
        return;
    follow_stream(finder, recording->stream_id);
    void *present = &finder->has_failed; /* Any pointer will do. */
    finder->has_failed |=
        lgn_map_put(&finder->sessions, session_key(recording), present) < 0 ||
        (recording->start > 0 &&
         lgn_map_put(&finder->starts, position_key(recording, recording->start), present) < 0);
}

static bool is_wanted(const struct lgn_gap_finder *finder,
                      const struct lgn_recording_summary *recording)
{
    return finder->takes_all || lgn_map_get(&finder->sessions, session_key(recording)) ||
           lgn_map_get(&finder->starts, position_key(recording, recording->stop));
}

bool lgn_gap_finder_concerns(const struct lgn_gap_finder *finder,
                             const struct lgn_recording_summary *recording)
{
    return lgn_recording_summary_is_suspect(recording) || is_wanted(finder, recording);
}

/* Returns a new item of `size` bytes, with the text after it. */
static void *push_with_text(struct lgn_gap_finder *finder, struct lgn_list *list, size_t size,
                            struct lgn_span text)
{
    char *item = lgn_list_push_new(list, size + text.length + 1);
    if (item)
        lgn_span_copy(text, item + size, text.length + 1);
    finder->has_failed |= !item;
    return item;
}

void lgn_gap_finder_take(struct lgn_gap_finder *finder,
                         const struct lgn_recording_summary *recording)
{
    int64_t *stop_ms = finder->takes_all ? follow_stream(finder, recording->stream_id)
                                         : lgn_map_get(&finder->streams, recording->stream_id);
    if (!stop_ms || is_placeholder(recording))
        return;
    struct lgn_recording_summary *copy =
        is_wanted(finder, recording)
            ? push_with_text(finder, &finder->recordings, sizeof *copy, recording->channel)
            : NULL;
    if (copy) {
        *copy = *recording;
        copy->channel.bytes = (const char *)(copy + 1);
        copy->earlier_stop_ms = *stop_ms <= recording->start_ms ? *stop_ms : -1;
    }
    *stop_ms = recording->stop_ms;
}

void lgn_gap_finder_add(struct lgn_gap_finder *finder, struct lgn_gap gap, struct lgn_span channel)
{
    struct lgn_gap *copy = push_with_text(finder, &finder->gaps, sizeof *copy, channel);
    if (!copy)
        return;
    *copy = gap;
    copy->channel = (const char *)(copy + 1);
    if (gap.until_epoch_ms >= 0 && gap.until_epoch_ms < gap.since_epoch_ms) { /* A clock stepped. */
        copy->since_epoch_ms = gap.until_epoch_ms;
        copy->until_epoch_ms = gap.since_epoch_ms;
    }
}

/* ---- One session ---- */

static int64_t loss_began_ms(const struct lgn_recording_summary *recording)
{
    const enum lgn_ending ending = ending_of(recording);
    if (recording->is_interrupted)
        return recording->start_ms;
    const int64_t ended_ms = ending ? recording->facts.ended_ms : recording->stop_ms;
    const int margin_ms =
        !ending || ending == LGN_ENDED_BROKE_OFF ? BROKE_OFF_MARGIN_MS : MARGIN_MS;
    return lgn_max(lgn_min(recording->start_ms, ended_ms),
                   lgn_max(ended_ms, margin_ms) - margin_ms);
}

static struct lgn_gap gap_after(const struct lgn_recording_summary *recording)
{
    return (struct lgn_gap){.stream_id = recording->stream_id,
                            .session_id = recording->session_id,
                            .recording_id = recording->id,
                            .next_recording_id = -1,
                            .from_position = covers_to(recording),
                            .to_position = -1,
                            .since_epoch_ms = loss_began_ms(recording),
                            .until_epoch_ms = recording->stop_ms};
}

static void add_hole(struct lgn_gap_finder *finder, const struct lgn_recording_summary *before,
                     const struct lgn_recording_summary *after)
{
    static const enum lgn_gap_cause causes[] = {
        [LGN_ENDED_WHOLE] = LGN_GAP_UNKNOWN,    [LGN_ENDED_ASKED] = LGN_GAP_NOT_LISTENING,
        [LGN_ENDED_BROKE_OFF] = LGN_GAP_REJOIN, [LGN_ENDED_SHUTDOWN] = LGN_GAP_REJOIN,
        [LGN_ENDED_CRASH] = LGN_GAP_REJOIN,     [LGN_ENDED_POWER_CUT] = LGN_GAP_POWER_CUT,
        [LGN_ENDED_DISK] = LGN_GAP_DISK,        [LGN_ENDED_NOT_COPIED] = LGN_GAP_NOT_COPIED};
    struct lgn_gap gap = gap_after(before);
    gap.is_known = !looks_trimmed(after, gap.from_position);
    if (before->is_purged || (after->is_purged && !gap.is_known))
        return;
    gap.cause = causes[ending_of(before)];
    gap.next_recording_id = after->id;
    gap.to_position = covers_from(after);
    gap.until_epoch_ms = after->start_ms;
    lgn_gap_finder_add(finder, gap, before->channel);
}

static void add_tail(struct lgn_gap_finder *finder, const struct lgn_recording_summary *last)
{
    if (last->is_purged || !may_lack_end(last))
        return;
    const enum lgn_ending ending = ending_of(last);
    struct lgn_gap gap = gap_after(last);
    gap.cause = ending == LGN_ENDED_POWER_CUT    ? LGN_GAP_POWER_CUT
                : ending == LGN_ENDED_DISK       ? LGN_GAP_DISK
                : ending == LGN_ENDED_NOT_COPIED ? LGN_GAP_NOT_COPIED
                : ending                         ? LGN_GAP_NO_END
                                                 : LGN_GAP_UNKNOWN;
    if (ending && !last->is_interrupted && last->facts.lost_to > last->stop) {
        struct lgn_gap known = gap;
        known.is_known = 1;
        known.to_position = gap.from_position = last->facts.lost_to;
        if (ending == LGN_ENDED_CRASH) /* It was recorded, and the host stayed up. */
            known.cause = LGN_GAP_DAMAGE;
        lgn_gap_finder_add(finder, known, last->channel);
    }
    if (ending == LGN_ENDED_POWER_CUT)
        gap.cause = LGN_GAP_NO_END;
    lgn_gap_finder_add(finder, gap, last->channel);
}

/* `stops` has, by position_key(), the first recording that stops there. */
static void add_head(struct lgn_gap_finder *finder, const struct lgn_recording_summary *first,
                     const struct lgn_map *stops)
{
    const struct lgn_recording_facts *facts = &first->facts;
    const bool knows_origin = facts->has_begun && facts->origin >= 0;
    if (first->is_purged || (facts->has_begun && facts->began != first->start) ||
        first->start <= (knows_origin ? facts->origin : 0))
        return;
    const struct lgn_recording_summary *earlier =
        lgn_map_get(stops, position_key(first, first->start));
    const bool takes_over =
        earlier && earlier->stream_id == first->stream_id && earlier->id < first->id;
    if (!knows_origin && (takes_over || looks_trimmed(first, 0)))
        return;
    const struct lgn_gap gap = {.cause = LGN_GAP_LATE_JOIN,
                                .is_known = knows_origin,
                                .stream_id = first->stream_id,
                                .session_id = first->session_id,
                                .recording_id = -1,
                                .next_recording_id = first->id,
                                .from_position = knows_origin ? facts->origin : -1,
                                .to_position = first->start,
                                .since_epoch_ms = first->earlier_stop_ms,
                                .until_epoch_ms = first->start_ms};
    lgn_gap_finder_add(finder, gap, first->channel);
}

/* ---- The whole ---- */

static int first_difference(const int64_t *a, const int64_t *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

static int compare_sessions(const struct lgn_recording_summary *a,
                            const struct lgn_recording_summary *b)
{
    const int64_t left[] = {session_key(a), a->initial_term_id, a->term_length};
    const int64_t right[] = {session_key(b), b->initial_term_id, b->term_length};
    const int order = first_difference(left, right, LGN_COUNT_OF(left));
    return order ? order : strcmp(a->channel.bytes, b->channel.bytes);
}

static int by_session(const void *left, const void *right)
{
    const struct lgn_recording_summary *a = *(void *const *)left, *b = *(void *const *)right;
    const int order = compare_sessions(a, b);
    return order ? order
                 : first_difference((int64_t[]){covers_from(a), a->id},
                                    (int64_t[]){covers_from(b), b->id}, 2);
}

int lgn_gap_compare(const struct lgn_gap *a, const struct lgn_gap *b)
{
#define KEY(gap)                                                                                   \
    {                                                                                              \
        (gap)->since_epoch_ms < 0 ? (gap)->until_epoch_ms : (gap)->since_epoch_ms,                 \
            (gap)->stream_id, (gap)->recording_id, (gap)->from_position, (gap)->next_recording_id, \
            (gap)->cause, (gap)->to_position, (gap)->until_epoch_ms                                \
    }
    const int64_t left[] = KEY(a), right[] = KEY(b);
#undef KEY
    return first_difference(left, right, LGN_COUNT_OF(left));
}

static int by_age(const void *left, const void *right)
{
    const struct lgn_gap *a = *(void *const *)left, *b = *(void *const *)right;
    const int order = lgn_gap_compare(a, b);
    return order ? order : strcmp(a->channel, b->channel);
}

static void sort(struct lgn_list *list, int (*compare)(const void *, const void *))
{
    if (list->count > 1)
        qsort((void *)list->items, list->count, sizeof *list->items, compare);
}

int lgn_gap_finder_conclude(struct lgn_gap_finder *finder)
{
    struct lgn_map stops = {0};
    struct lgn_recording_summary *recording = NULL;
    LGN_LIST_EACH_REVERSE (recording, &finder->recordings)
        if (recording->stop > 0)
            finder->has_failed |=
                lgn_map_put(&stops, position_key(recording, recording->stop), recording) < 0;
    sort(&finder->recordings, by_session);

    const struct lgn_recording_summary *furthest = NULL; /* Of the session so far. */
    LGN_LIST_EACH (recording, &finder->recordings) {
        if (furthest && compare_sessions(furthest, recording) != 0) {
            add_tail(finder, furthest);
            furthest = NULL;
        }
        if (!furthest)
            add_head(finder, recording, &stops);
        else if (covers_from(recording) > covers_to(furthest))
            add_hole(finder, furthest, recording);
        if (!furthest || covers_to(recording) >= covers_to(furthest))
            furthest = recording;
    }
    if (furthest)
        add_tail(finder, furthest);
    lgn_map_free(&stops);
    lgn_list_free_all(&finder->recordings);
    sort(&finder->gaps, by_age);
    return finder->has_failed ? lgn_fail_no_memory() : 0;
}

int lgn_gap_options_take(struct lgn_gap_options *options, const struct lgn_gap_options *given)
{
    const int rc = lgn_options_copy(options, sizeof *options, given);
    if (rc < 0)
        return rc;
    if (options->stream_id < INT32_MIN || options->stream_id > INT32_MAX)
        return lgn_fail(-EINVAL, "a stream id has 32 bits; use 0 for any");
    if (options->since_epoch_ms < 0 || options->until_epoch_ms < 0 ||
        (options->until_epoch_ms > 0 && options->until_epoch_ms < options->since_epoch_ms))
        return lgn_fail(-EINVAL, "a range of time cannot end before it begins, or lie before 1970");
    return 0;
}

bool lgn_gap_is_selected(const struct lgn_gap *gap, const struct lgn_gap_options *options)
{
    return (options->stream_id == 0 || options->stream_id == gap->stream_id ||
            lgn_gap_is_of_any_stream(gap)) &&
           (gap->until_epoch_ms < 0 || gap->until_epoch_ms >= options->since_epoch_ms) &&
           (options->until_epoch_ms <= 0 || gap->since_epoch_ms <= options->until_epoch_ms);
}

int lgn_gap_finder_each(const struct lgn_gap_finder *finder, const struct lgn_gap_options *options,
                        lgn_gap_handler *handler, void *context)
{
    int count = 0;
    const struct lgn_gap *gap = NULL;
    LGN_LIST_EACH (gap, &finder->gaps) {
        if (!lgn_gap_is_selected(gap, options))
            continue;
        count++;
        if (handler)
            handler(context, gap);
    }
    return count;
}
