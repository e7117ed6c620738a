#include "store/clock/history.h"

#include <stdlib.h>

#define HOUR_MS INT64_C(3600000)

/* The start of 2015. A clock that reads less has lost its setting. */
#define PLAUSIBLE_MS INT64_C(1420070400000)

/* Far beyond any date, and small enough to add to. */
#define FAR_MS (INT64_C(1) << 56)

/* Other threads, and the file system, read the clock a little before or after we do. */
enum { SLACK_MS = 1000 };

/* ---- Readings ---- */

void lgn_clock_history_append(struct lgn_clock_history *history, struct lgn_clock_span span)
{
    if (history->count == LGN_CLOCK_SPANS_MAX)
        memmove(history->spans, history->spans + 1, (size_t)--history->count * sizeof span);
    history->spans[history->count++] = span;
}

static int64_t first_of_boot(const struct lgn_clock_history *history, int64_t index)
{
    while (index > 0 && !(history->spans[index].flags & LGN_SPAN_AFTER_BOOT))
        index--;
    return index;
}

/* Only the wall clock knows how long a host was down. It is believed if it was synchronised on both
 * sides, and has held since. */
static int64_t count_downtime(struct lgn_clock_history *history)
{
    const int64_t first = first_of_boot(history, history->count - 1);
    struct lgn_clock_span *spans = history->spans;
    const struct lgn_clock_span *last = &spans[history->count - 1];
    if (first == 0 || !(spans[first].flags & LGN_SPAN_UNCOUNTED) ||
        !(spans[first - 1].flags & last->flags & LGN_SPAN_SYNCHRONISED) ||
        last->to_ms - last->from_ms < LGN_CLOCK_PROBATION_MS)
        return 0;
    const int64_t downtime_ms = lgn_max(last->offset_ms - spans[first - 1].offset_ms, 0);
    spans[first].flags &= ~(uint32_t)LGN_SPAN_UNCOUNTED;
    for (int64_t i = first; i < history->count; i++) {
        spans[i].from_ms += downtime_ms;
        spans[i].to_ms += downtime_ms;
        spans[i].offset_ms -= downtime_ms;
    }
    return downtime_ms;
}

struct lgn_clock_news lgn_clock_history_advance(struct lgn_clock_history *history,
                                                struct lgn_clock_reading reading)
{
    struct lgn_clock_span *last = &history->spans[history->count - 1];
    const int64_t before_ms = last->to_ms;
    const int64_t now_ms = last->to_ms += lgn_max(reading.boot_ms - history->boot_ms, 0);
    const int64_t offset_ms = reading.epoch_ms - now_ms;
    history->boot_ms = reading.boot_ms;

    struct lgn_clock_news news = {0};
    if (llabs(offset_ms - last->offset_ms) >= LGN_CLOCK_STEP_MS) {
        news.step_ms = offset_ms - last->offset_ms;
        history->shift_ms += news.step_ms;
        lgn_clock_history_append(
            history,
            (struct lgn_clock_span){.from_ms = before_ms, .to_ms = now_ms, .offset_ms = offset_ms});
        last = &history->spans[history->count - 1];
    }
    last->flags &= ~(uint32_t)LGN_SPAN_SYNCHRONISED;
    last->flags |= reading.is_synchronised ? LGN_SPAN_SYNCHRONISED : 0;
    /* A span that a step has just begun reaches back to the last reading, but has yet to hold. */
    news.counted_ms = news.step_ms ? 0 : count_downtime(history);
    return news;
}

struct lgn_clock_news lgn_clock_history_resume(struct lgn_clock_history *history,
                                               struct lgn_clock_reading reading)
{
    const bool is_first = history->count == 0;
    if (!is_first && reading.boot_id && reading.boot_id == history->boot_id &&
        reading.boot_ms >= history->boot_ms)
        return lgn_clock_history_advance(history, reading);

    const int64_t now_ms = is_first ? 0 : lgn_clock_history_now(history);
    const struct lgn_clock_span span = {
        .from_ms = now_ms,
        .to_ms = now_ms,
        .offset_ms = reading.epoch_ms - now_ms,
        .flags = (is_first ? 0 : LGN_SPAN_AFTER_BOOT | LGN_SPAN_UNCOUNTED) |
                 (reading.is_synchronised ? LGN_SPAN_SYNCHRONISED : 0U)};
    const int64_t gap_ms =
        is_first ? 0 : span.offset_ms - history->spans[history->count - 1].offset_ms;
    history->shift_ms += lgn_min(gap_ms, 0);
    history->boot_id = reading.boot_id;
    history->boot_ms = reading.boot_ms;
    lgn_clock_history_append(history, span);
    return (struct lgn_clock_news){.step_ms = lgn_min(gap_ms, 0),
                                   .uncounted_ms = lgn_max(gap_ms, 0)};
}

/* ---- Dating a stamp ---- */

static int64_t bounded(int64_t epoch_ms)
{
    return lgn_max(lgn_min(epoch_ms, FAR_MS), -FAR_MS);
}

static bool has_read(const struct lgn_clock_span *span, int64_t epoch_ms)
{
    const int64_t steady_ms = epoch_ms - span->offset_ms;
    return steady_ms >= span->from_ms - SLACK_MS && steady_ms <= span->to_ms + SLACK_MS;
}

/* A power cut takes the last readings before it, and stock may have recorded after them. */
static bool is_of_downtime(const struct lgn_clock_span *before, const struct lgn_clock_span *after,
                           int64_t epoch_ms)
{
    const int64_t last_read_ms = before->to_ms + before->offset_ms;
    return after->flags & LGN_SPAN_AFTER_BOOT && epoch_ms > last_read_ms &&
           epoch_ms <= lgn_max(after->from_ms + after->offset_ms, last_read_ms + 24 * HOUR_MS);
}

int64_t lgn_clock_history_date(const struct lgn_clock_history *history, int64_t epoch_ms)
{
    epoch_ms = bounded(epoch_ms);
    int64_t seen_ms = LGN_CLOCK_UNKNOWN, earlier_ms = LGN_CLOCK_UNKNOWN;
    for (int64_t i = 0; i < history->count; i++) {
        const struct lgn_clock_span *span = &history->spans[i];
        const int64_t steady_ms = epoch_ms - span->offset_ms;
        if (has_read(span, epoch_ms))
            seen_ms = lgn_max(seen_ms, lgn_min(steady_ms, span->to_ms));
        else if (i > 0 && is_of_downtime(span - 1, span, epoch_ms) && !has_read(span - 1, epoch_ms))
            seen_ms = lgn_max(seen_ms, span->from_ms);
        else if (steady_ms < span->from_ms && epoch_ms >= PLAUSIBLE_MS)
            earlier_ms = lgn_max(earlier_ms, steady_ms);
    }
    return seen_ms != LGN_CLOCK_UNKNOWN ? seen_ms : earlier_ms;
}

int64_t lgn_clock_history_date_earliest(const struct lgn_clock_history *history, int64_t epoch_ms)
{
    epoch_ms = bounded(epoch_ms);
    int64_t earliest_ms = lgn_clock_history_date(history, epoch_ms);
    for (int64_t i = 0; i < history->count; i++) {
        const struct lgn_clock_span *span = &history->spans[i];
        const int64_t steady_ms = epoch_ms - span->offset_ms;
        if (has_read(span, epoch_ms) || (i == 0 && steady_ms < span->from_ms))
            earliest_ms = lgn_min(earliest_ms, steady_ms);
    }
    return earliest_ms;
}

/* ---- Translating a range ---- */

struct translation {
    const struct lgn_clock_span *spans;
    int64_t first, last; /* The spans of one boot. */
    struct lgn_time_range range;
    int (*visit)(void *context, struct lgn_time_range stamps);
    void *context;
};

/* Whether the clock went back, after this span, to a setting that it had before it. */
static bool was_undone(const struct translation *translation, int64_t index)
{
    const struct lgn_clock_span *spans = translation->spans;
    for (int64_t before = translation->first; before < index; before++)
        for (int64_t after = index + 1; after <= translation->last; after++)
            if (llabs(spans[before].offset_ms - spans[after].offset_ms) <
                lgn_min(SLACK_MS, llabs(spans[before].offset_ms - spans[index].offset_ms)))
                return true;
    return false;
}

/* The last setting is taken to correct all before it. An earlier one may be the right one too, and
 * is given an hour, or one old step would widen every range for ever. */
static int suppose_right(const struct translation *translation, int64_t index)
{
    const struct lgn_clock_span *right = &translation->spans[index];
    const bool is_last = index == translation->last;
    const int64_t since_ms = translation->range.since_ms - right->offset_ms;
    const int64_t until_ms =
        lgn_min(translation->range.until_ms - right->offset_ms, right->to_ms + HOUR_MS);
    if (since_ms > until_ms || right->flags & LGN_SPAN_WRONG || was_undone(translation, index))
        return 0;
    int rc = 0;
    for (int64_t i = is_last ? translation->first : index; rc >= 0 && i <= translation->last; i++) {
        const struct lgn_clock_span *span = &translation->spans[i];
        /* An offset is rounded, so a translated end may be out by a millisecond or two. */
        const struct lgn_time_range stamps = {lgn_max(since_ms, span->from_ms) + span->offset_ms -
                                                  2,
                                              lgn_min(until_ms, span->to_ms) + span->offset_ms + 2};
        if (span->offset_ms != right->offset_ms && stamps.since_ms <= stamps.until_ms)
            rc = translation->visit(translation->context, stamps);
    }
    return rc;
}

int lgn_clock_history_translate(const struct lgn_clock_history *history,
                                struct lgn_time_range range,
                                int (*visit)(void *context, struct lgn_time_range stamps),
                                void *context)
{
    struct translation translation = {.spans = history->spans,
                                      .first = history->count,
                                      .range = {bounded(range.since_ms), bounded(range.until_ms)},
                                      .visit = visit,
                                      .context = context};
    int rc = 0;
    while (rc >= 0 && translation.first > 0) {
        translation.last = translation.first - 1;
        translation.first = first_of_boot(history, translation.last);
        for (int64_t i = translation.first; rc >= 0 && i <= translation.last; i++)
            rc = suppose_right(&translation, i);
    }
    return rc;
}

/* ---- Stamps that are known to be wrong ---- */

static struct lgn_time_range stamps_of(const struct lgn_clock_span *span)
{
    return (struct lgn_time_range){span->from_ms + span->offset_ms - SLACK_MS,
                                   span->to_ms + span->offset_ms + SLACK_MS};
}

static bool was_wrong(const struct lgn_clock_history *history, int64_t index)
{
    struct translation boot = {
        .spans = history->spans, .first = first_of_boot(history, index), .last = index};
    while (boot.last + 1 < history->count &&
           !(history->spans[boot.last + 1].flags & LGN_SPAN_AFTER_BOOT))
        boot.last++;
    return was_undone(&boot, index);
}

static bool is_read_otherwise(const struct lgn_clock_history *history, int64_t index)
{
    const struct lgn_time_range stamps = stamps_of(&history->spans[index]);
    for (int64_t i = 0; i < history->count; i++) {
        const struct lgn_time_range other = stamps_of(&history->spans[i]);
        if (other.since_ms <= stamps.until_ms && other.until_ms >= stamps.since_ms &&
            !was_wrong(history, i))
            return true;
    }
    return false;
}

bool lgn_clock_history_next_wrong(const struct lgn_clock_history *history, int64_t after_ms,
                                  struct lgn_time_range *wrong)
{
    if (history->count > 0)
        after_ms = lgn_max(after_ms, stamps_of(&history->spans[history->count - 1]).until_ms);
    bool is_found = false;
    for (int64_t i = 0; i < history->count; i++) {
        const struct lgn_time_range stamps = stamps_of(&history->spans[i]);
        if (stamps.since_ms > after_ms && (!is_found || stamps.since_ms < wrong->since_ms) &&
            !is_read_otherwise(history, i)) {
            *wrong = stamps;
            is_found = true;
        }
    }
    return is_found;
}

static bool is_within(int64_t number, int64_t least)
{
    return number >= least && number <= INT64_C(1) << 52;
}

bool lgn_clock_history_is_sound(const struct lgn_clock_history *history)
{
    const int64_t least = -(INT64_C(1) << 52);
    bool is_sound = is_within(history->boot_ms, 0) && is_within(history->shift_ms, least) &&
                    history->count > 0 && history->count <= LGN_CLOCK_SPANS_MAX;
    for (int64_t i = 0; is_sound && i < history->count; i++) {
        const struct lgn_clock_span *span = &history->spans[i];
        is_sound = is_within(span->from_ms, 0) && is_within(span->to_ms, span->from_ms) &&
                   is_within(span->offset_ms, least);
    }
    return is_sound;
}
