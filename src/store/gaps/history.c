#include "store/gaps/history.h"

#include <stdlib.h>

#include "base/error.h"

/* How long a server may take to subscribe again after it has rescued a recording. */
enum { EXCUSED_MS = 5000 };

static void free_padded(struct lgn_padded *padded)
{
    if (padded)
        lgn_list_free_all(&padded->ranges);
    free(padded);
}

void lgn_gap_history_free(struct lgn_gap_history *history)
{
    struct lgn_padded *padded = NULL;
    LGN_MAP_EACH (padded, &history->padded)
        free_padded(padded);
    struct lgn_listener *listener = NULL;
    LGN_LIST_EACH (listener, &history->listeners) {
        lgn_list_free_all(&listener->outages);
        lgn_list_free_all(&listener->unrecorded);
    }
    lgn_map_free(&history->padded);
    lgn_list_free_all(&history->missed);
    lgn_list_free_all(&history->listeners);
    lgn_list_free_all(&history->kept);
    lgn_list_free_all(&history->lost);
    free(history->recordings);
    *history = (struct lgn_gap_history){0};
}

static int push_range(struct lgn_list *list, struct lgn_gap_range range)
{
    struct lgn_gap_range *copy = lgn_list_push_new(list, sizeof *copy);
    if (!copy)
        return -ENOMEM;
    *copy = range;
    return 0;
}

static void *last_of(const struct lgn_list *list)
{
    return lgn_list_at(list, list->count - 1);
}

/* ---- Recordings ---- */

/* Ids rise by one or more, so the distance from the last bounds the search, and mostly ends it. */
static size_t lower_bound(const struct lgn_gap_history *history, int64_t id)
{
    size_t high = history->count;
    if (high == 0 || history->recordings[high - 1].id < id)
        return high;
    const int64_t distance = history->recordings[high - 1].id - id;
    size_t low = distance < (int64_t)high ? high - 1 - (size_t)distance : 0;
    while (low < high && history->recordings[low].id < id) {
        const size_t middle = low + (high - low) / 2;
        if (history->recordings[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct lgn_recording_history *lgn_gap_history_find(const struct lgn_gap_history *history,
                                                   int64_t id)
{
    const size_t index = lower_bound(history, id);
    return index < history->count && history->recordings[index].id == id
               ? &history->recordings[index]
               : NULL;
}

struct lgn_recording_facts lgn_gap_history_facts(const struct lgn_gap_history *history, int64_t id)
{
    const struct lgn_recording_history *recording = lgn_gap_history_find(history, id);
    if (recording && recording->has_facts)
        return recording->facts;
    const struct lgn_gap_range *kept = NULL;
    LGN_LIST_EACH (kept, &history->kept)
        if (id >= kept->from && id < kept->to)
            return (struct lgn_recording_facts){.owes_ending = true};
    return (struct lgn_recording_facts){0};
}

struct lgn_recording_history *lgn_gap_history_obtain(struct lgn_gap_history *history, int64_t id)
{
    const size_t index = lower_bound(history, id);
    if (index < history->count && history->recordings[index].id == id)
        return &history->recordings[index];
    if (history->count == history->capacity) {
        const size_t capacity = 2 * history->capacity + 16;
        void *grown = reallocarray(history->recordings, capacity, sizeof *history->recordings);
        if (!grown)
            return NULL;
        history->recordings = grown;
        history->capacity = capacity;
    }
    struct lgn_recording_history *place = &history->recordings[index];
    memmove(place + 1, place, (history->count++ - index) * sizeof *place);
    *place = (struct lgn_recording_history){.id = id};
    return place;
}

static int apply_to_recording(struct lgn_gap_history *history, const struct lgn_gap_event *event)
{
    struct lgn_recording_history *recording = lgn_gap_history_obtain(history, event->recording_id);
    if (!recording)
        return lgn_fail_no_memory();
    struct lgn_recording_facts *facts = &recording->facts;
    recording->has_facts = true;
    if (event->kind == LGN_EVENT_BEGAN) {
        *facts = (struct lgn_recording_facts){
            .has_begun = true, .began = event->position, .origin = event->other};
        free_padded(lgn_map_remove(&history->padded, event->recording_id));
    } else if (event->kind == LGN_EVENT_CONTINUED) {
        facts->was_continued = true;
    } else {
        /* What was known to be lost stays so until the recording has passed it. */
        const bool stays = facts->ending && facts->ended <= event->position &&
                           event->ending > LGN_ENDED_ASKED && facts->lost_to > event->other;
        if (!stays ||
            (facts->ending != LGN_ENDED_POWER_CUT && facts->ending != LGN_ENDED_NOT_COPIED))
            facts->ending = event->ending;
        facts->lost_to = stays ? facts->lost_to : event->other;
        facts->ended = event->position;
        facts->ended_ms = event->epoch_ms;
    }
    facts->owes_ending = event->kind != LGN_EVENT_ENDED;
    return 0;
}

static int apply_pending_stop(struct lgn_gap_history *history, const struct lgn_gap_event *event)
{
    struct lgn_recording_history *recording = lgn_gap_history_obtain(history, event->recording_id);
    if (!recording)
        return lgn_fail_no_memory();
    recording->has_pending_stop = event->other >= 0;
    recording->stop = event->position;
    recording->stop_ms = event->other;
    return 0;
}

static int apply_padding(struct lgn_gap_history *history, const struct lgn_gap_event *event)
{
    struct lgn_padded *padded = lgn_map_get(&history->padded, event->recording_id);
    if (!padded) {
        padded = calloc(1, sizeof *padded);
        if (!padded || lgn_map_put(&history->padded, event->recording_id, padded) < 0) {
            free(padded);
            return lgn_fail_no_memory();
        }
        padded->id = event->recording_id;
        padded->first_ms = event->epoch_ms;
    }
    /* After a truncation or a power cut, the same positions can be recorded again. */
    for (struct lgn_gap_range *last;
         (last = last_of(&padded->ranges)) && last->from >= event->position; padded->ranges.count--)
        free(last);
    if (padded->ranges.count == LGN_PADDED_RANGES_MAX) {
        struct lgn_gap_range *first = padded->ranges.items[0], *second = padded->ranges.items[1];
        second->from = first->from;
        lgn_list_remove_at(&padded->ranges, 0);
        free(first);
    }
    return push_range(&padded->ranges, (struct lgn_gap_range){.from = event->position,
                                                              .to = event->other,
                                                              .epoch_ms = event->epoch_ms});
}

/* ---- Copies ---- */

static int apply_to_copy(struct lgn_gap_history *history, const struct lgn_gap_event *event)
{
    struct lgn_recording_history *recording = lgn_gap_history_obtain(history, event->recording_id);
    if (!recording)
        return lgn_fail_no_memory();
    if (event->kind == LGN_EVENT_REPLICATED) {
        recording->replicated = recording->noted_replicated = event->position;
    } else if (event->kind == LGN_EVENT_TRUNCATED) {
        if (!recording->truncation || event->position < recording->truncated_to)
            recording->truncated_to = event->position;
        recording->truncation = event->other;
    } else {
        recording->has_facts = false;
        recording->facts = (struct lgn_recording_facts){0};
        recording->truncation = recording->truncated_to = 0;
        free_padded(lgn_map_remove(&history->padded, event->recording_id));
    }
    return 0;
}

/* Ranges that meet become one, since retention misses a segment at a time. */
static int apply_missed(struct lgn_gap_history *history, const struct lgn_gap_event *event)
{
    struct lgn_missed added = {event->recording_id, event->position, event->other, event->epoch_ms};
    struct lgn_missed *missed = NULL;
    LGN_LIST_EACH_REVERSE (missed, &history->missed) {
        if (missed->id != added.id)
            continue;
        if (missed->from == added.from && missed->to == added.to)
            missed->epoch_ms = added.epoch_ms;
        if (added.to >= 0 && missed->from <= added.from && missed->to >= added.to)
            return 0;
        const bool meets =
            added.to > added.from && missed->from <= added.to && missed->to >= added.from;
        if (meets)
            added = (struct lgn_missed){added.id, lgn_min(added.from, missed->from),
                                        lgn_max(added.to, missed->to),
                                        lgn_max(added.epoch_ms, missed->epoch_ms)};
        if (meets ||
            (added.to < 0 && (missed->to = lgn_min(missed->to, added.from)) <= missed->from)) {
            lgn_list_remove_at(&history->missed, missed_index);
            free(missed);
        }
    }
    if (added.to <= added.from)
        return 0;
    if (!(missed = lgn_list_push_new(&history->missed, sizeof *missed)))
        return -ENOMEM;
    *missed = added;
    return 0;
}

/* ---- Listeners ---- */

struct lgn_listener *lgn_gap_history_listener(const struct lgn_gap_history *history,
                                              int32_t stream_id, struct lgn_span channel)
{
    struct lgn_listener *listener = NULL;
    LGN_LIST_EACH (listener, &history->listeners)
        if (listener->stream_id == stream_id && lgn_span_is(channel, listener->channel))
            break;
    return listener;
}

struct lgn_outage *lgn_listener_outage(const struct lgn_listener *listener)
{
    struct lgn_outage *last = last_of(&listener->outages);
    return last && last->until_ms < 0 ? last : NULL;
}

static void remove_outage(struct lgn_listener *listener, size_t index)
{
    free(listener->outages.items[index]);
    lgn_list_remove_at(&listener->outages, index);
}

static void heal(struct lgn_listener *listener, const struct lgn_gap_event *event)
{
    struct lgn_outage *outage = NULL;
    LGN_LIST_EACH_REVERSE (outage, &listener->outages) {
        if (outage->since_ms != event->other)
            continue;
        if (outage->until_ms >= 0)
            remove_outage(listener, outage_index);
        else
            *outage = (struct lgn_outage){event->epoch_ms, -1, outage->next_id, .is_excused = true};
        return;
    }
}

struct lgn_gap_event lgn_unrecorded_event(const struct lgn_listener *listener,
                                          const struct lgn_unrecorded *lost, int64_t epoch_ms,
                                          enum lgn_ending ending)
{
    return (struct lgn_gap_event){.kind = LGN_EVENT_UNRECORDED,
                                  .ending = ending,
                                  .epoch_ms = epoch_ms,
                                  .recording_id = (uint32_t)lost->session_id,
                                  .position = lost->from,
                                  .other = lost->to,
                                  .stream_id = listener->stream_id,
                                  .channel = lgn_span_of(listener->channel)};
}

static int apply_unrecorded(struct lgn_listener *listener, const struct lgn_gap_event *event)
{
    const int32_t session_id = (int32_t)(uint32_t)event->recording_id;
    struct lgn_unrecorded *lost = NULL;
    LGN_LIST_EACH_REVERSE (lost, &listener->unrecorded)
        if (lost->to < 0 && lost->session_id == session_id && lost->from == event->position)
            break;
    if (!lost && event->ending) /* A recording has ended it already. */
        return 0;
    if (!lost) {
        if (!(lost = lgn_list_push_new(&listener->unrecorded, sizeof *lost)))
            return -ENOMEM;
        *lost = (struct lgn_unrecorded){session_id, event->position, -1, event->epoch_ms, -1};
    }
    lost->until_ms = event->ending ? lgn_max(event->epoch_ms, lost->since_ms) : -1;
    lost->to = event->ending ? event->other : -1;
    if (lost->to >= 0 && lost->to <= lost->from) {
        lgn_list_remove(&listener->unrecorded, lost);
        free(lost);
    }
    return 0;
}

static int apply_to_listener(struct lgn_gap_history *history, const struct lgn_gap_event *event)
{
    struct lgn_listener *listener =
        lgn_gap_history_listener(history, event->stream_id, event->channel);
    if (!listener) {
        const size_t size = event->channel.length + 1;
        if (!(listener = lgn_list_push_new(&history->listeners, sizeof *listener + size)))
            return -ENOMEM;
        listener->stream_id = event->stream_id;
        lgn_span_copy(event->channel, listener->channel, size);
    }
    if (event->kind == LGN_EVENT_UNRECORDED)
        return apply_unrecorded(listener, event);
    if (event->kind == LGN_EVENT_HEALED) {
        heal(listener, event);
        return 0;
    }
    listener->is_listening = event->kind == LGN_EVENT_LISTENING;
    listener->changed_ms = event->epoch_ms;
    if (listener->is_listening)
        listener->first_start_ns = event->other;
    struct lgn_outage *outage = lgn_listener_outage(listener);
    if (event->kind == LGN_EVENT_NOT_LISTENING) {
        if (outage)
            return 0;
        if (!(outage = lgn_list_push_new(&listener->outages, sizeof *outage)))
            return -ENOMEM;
        *outage = (struct lgn_outage){event->epoch_ms, -1, event->position,
                                      event->ending == LGN_ENDED_CRASH, false};
    } else if (outage) {
        outage->until_ms = event->epoch_ms;
        if (outage->is_excused && outage->until_ms - outage->since_ms <= EXCUSED_MS)
            remove_outage(listener, listener->outages.count - 1);
    }
    return 0;
}

/* ---- The whole ---- */

static int apply_to_kept(struct lgn_gap_history *history, const struct lgn_gap_event *event)
{
    struct lgn_gap_range *last = last_of(&history->kept);
    if (event->kind == LGN_EVENT_CLOSED) {
        if (last)
            last->to = event->recording_id;
    } else if (last && last->to >= event->recording_id) {
        last->to = INT64_MAX;
    } else {
        return push_range(&history->kept,
                          (struct lgn_gap_range){.from = event->recording_id, .to = INT64_MAX});
    }
    return 0;
}

int lgn_gap_history_apply(struct lgn_gap_history *history, const struct lgn_gap_event *event)
{
    history->last_ms = event->epoch_ms;
    if (event->kind == LGN_EVENT_BEGAN || event->kind == LGN_EVENT_OPENED)
        history->next_id =
            lgn_max(history->next_id, event->recording_id + (event->kind == LGN_EVENT_BEGAN));
    switch (event->kind) {
    case LGN_EVENT_BEGAN:
    case LGN_EVENT_CONTINUED:
    case LGN_EVENT_ENDED:
        return apply_to_recording(history, event);
    case LGN_EVENT_PADDED:
        return apply_padding(history, event);
    case LGN_EVENT_LISTENING:
    case LGN_EVENT_NOT_LISTENING:
    case LGN_EVENT_REMOVED:
    case LGN_EVENT_HEALED:
    case LGN_EVENT_UNRECORDED:
        return apply_to_listener(history, event);
    case LGN_EVENT_OPENED:
    case LGN_EVENT_CLOSED:
        return apply_to_kept(history, event);
    case LGN_EVENT_LOST:
        return push_range(&history->lost, (struct lgn_gap_range){.from = event->other,
                                                                 .to = event->epoch_ms,
                                                                 .ending = event->ending});
    case LGN_EVENT_MISSED:
        return apply_missed(history, event);
    case LGN_EVENT_FORGOTTEN:
    case LGN_EVENT_REPLICATED:
    case LGN_EVENT_TRUNCATED:
        return apply_to_copy(history, event);
    case LGN_EVENT_STOP_PENDING:
        return apply_pending_stop(history, event);
    }
    return 0;
}

struct visiting {
    lgn_gap_event_visitor *visit;
    void *context;
};

#define GIVE(to, ...) (to)->visit((to)->context, &(struct lgn_gap_event){__VA_ARGS__})

static void give_recording(const struct visiting *to, const struct lgn_recording_history *recording,
                           int64_t epoch_ms)
{
    const struct lgn_recording_facts *facts = &recording->facts;
    const struct lgn_gap_event continued = {
        .kind = LGN_EVENT_CONTINUED, .recording_id = recording->id, .epoch_ms = epoch_ms};
    if (facts->has_begun)
        GIVE(to, .kind = LGN_EVENT_BEGAN, .recording_id = recording->id, .position = facts->began,
             .other = facts->origin, .epoch_ms = epoch_ms);
    if (facts->was_continued && !facts->owes_ending)
        to->visit(to->context, &continued);
    if (facts->ending)
        GIVE(to, .kind = LGN_EVENT_ENDED, .recording_id = recording->id, .ending = facts->ending,
             .position = facts->ended, .other = facts->lost_to, .epoch_ms = facts->ended_ms);
    if (facts->was_continued && facts->owes_ending)
        to->visit(to->context, &continued);
    if (recording->truncation)
        GIVE(to, .kind = LGN_EVENT_TRUNCATED, .recording_id = recording->id,
             .position = recording->truncated_to, .other = recording->truncation,
             .epoch_ms = epoch_ms);
}

static void give_missed(const struct visiting *to, const struct lgn_missed *missed)
{
    GIVE(to, .kind = LGN_EVENT_MISSED, .recording_id = missed->id, .position = missed->from,
         .other = missed->to, .epoch_ms = missed->epoch_ms);
}

static void give_padding(const struct visiting *to, const struct lgn_padded *padded)
{
#define GIVE_AT(ms)                                                                                \
    GIVE(to, .kind = LGN_EVENT_PADDED, .recording_id = padded->id, .position = range->from,        \
         .other = range->to, .epoch_ms = (ms))
    const struct lgn_gap_range *range = NULL;
    LGN_LIST_EACH (range, &padded->ranges) {
        if (range_index == 0 && padded->first_ms != range->epoch_ms)
            GIVE_AT(padded->first_ms);
        GIVE_AT(range->epoch_ms);
    }
#undef GIVE_AT
}

static void give_listener(const struct visiting *to, const struct lgn_listener *listener)
{
#define GIVE_OF(...)                                                                               \
    GIVE(to, .stream_id = listener->stream_id, .channel = lgn_span_of(listener->channel),          \
         __VA_ARGS__)
    const struct lgn_outage *outage = NULL;
    LGN_LIST_EACH (outage, &listener->outages) {
        GIVE_OF(.kind = LGN_EVENT_NOT_LISTENING, .epoch_ms = outage->since_ms,
                .position = outage->next_id, .ending = outage->is_of_crash ? LGN_ENDED_CRASH : 0);
        if (outage->until_ms >= 0)
            GIVE_OF(.kind = LGN_EVENT_REMOVED, .epoch_ms = outage->until_ms);
        else if (outage->is_excused)
            GIVE_OF(.kind = LGN_EVENT_HEALED, .epoch_ms = outage->since_ms,
                    .other = outage->since_ms);
    }
    const struct lgn_unrecorded *lost = NULL;
    LGN_LIST_EACH (lost, &listener->unrecorded) {
        struct lgn_gap_event event = lgn_unrecorded_event(listener, lost, lost->since_ms, 0);
        to->visit(to->context, &event);
        event = lgn_unrecorded_event(listener, lost, lost->until_ms, LGN_ENDED_DISK);
        if (lost->until_ms >= 0)
            to->visit(to->context, &event);
    }
    if (listener->is_listening)
        GIVE_OF(.kind = LGN_EVENT_LISTENING, .epoch_ms = listener->changed_ms,
                .other = listener->first_start_ns);
#undef GIVE_OF
}

static void give_outages(const struct visiting *to, const struct lgn_gap_history *history,
                         int64_t epoch_ms)
{
    const struct lgn_gap_range *range = NULL;
    LGN_LIST_EACH (range, &history->lost)
        GIVE(to, .kind = LGN_EVENT_LOST, .ending = range->ending, .other = range->from,
             .epoch_ms = range->to);
    const struct lgn_listener *listener = NULL;
    LGN_LIST_EACH (listener, &history->listeners)
        give_listener(to, listener);
    LGN_LIST_EACH (range, &history->kept) {
        GIVE(to, .kind = LGN_EVENT_OPENED, .recording_id = range->from, .epoch_ms = epoch_ms);
        if (range->to != INT64_MAX)
            GIVE(to, .kind = LGN_EVENT_CLOSED, .recording_id = range->to, .epoch_ms = epoch_ms);
    }
}

void lgn_gap_history_each(const struct lgn_gap_history *history, lgn_gap_event_visitor *visit,
                          void *context)
{
    const struct visiting *to = &(struct visiting){visit, context};
    const int64_t last_ms = history->last_ms;
    for (size_t i = 0; i < history->count; i++) {
        const struct lgn_recording_history *recording = &history->recordings[i];
        give_recording(to, recording, last_ms);
        if (recording->replicated > 0)
            GIVE(to, .kind = LGN_EVENT_REPLICATED, .recording_id = recording->id,
                 .position = recording->replicated, .epoch_ms = last_ms);
        if (recording->has_pending_stop)
            GIVE(to, .kind = LGN_EVENT_STOP_PENDING, .recording_id = recording->id,
                 .position = recording->stop, .other = recording->stop_ms, .epoch_ms = last_ms);
    }
    const struct lgn_padded *padded = NULL;
    LGN_MAP_EACH (padded, &history->padded)
        give_padding(to, padded);
    const struct lgn_missed *missed = NULL;
    LGN_LIST_EACH (missed, &history->missed)
        give_missed(to, missed);
    give_outages(to, history, last_ms);
}

void lgn_gap_history_each_of(const struct lgn_gap_history *history, int64_t id, int64_t start,
                             lgn_gap_event_visitor *visit, void *context)
{
    const struct visiting *to = &(struct visiting){visit, context};
    const struct lgn_recording_history *recording = lgn_gap_history_find(history, id);
    const struct lgn_padded *padded = lgn_map_get(&history->padded, id);
    if (recording)
        give_recording(to, recording, 0);
    if (padded)
        give_padding(to, padded);
    const struct lgn_missed *missed = NULL;
    LGN_LIST_EACH (missed, &history->missed)
        if (missed->id == id && missed->to > start)
            give_missed(to, missed);
}

void lgn_gap_history_each_outage(const struct lgn_gap_history *history,
                                 lgn_gap_event_visitor *visit, void *context)
{
    give_outages(&(struct visiting){visit, context}, history, 0);
}

void lgn_gap_history_each_stop(const struct lgn_gap_history *history, int64_t epoch_ms,
                               int64_t next_id, lgn_gap_event_visitor *visit, void *context)
{
    const struct lgn_listener *listener = NULL;
    LGN_LIST_EACH (listener, &history->listeners) {
        const struct lgn_unrecorded *lost = NULL;
        LGN_LIST_EACH (lost, &listener->unrecorded) {
            const struct lgn_gap_event event =
                lgn_unrecorded_event(listener, lost, epoch_ms, LGN_ENDED_CRASH);
            if (lost->until_ms < 0)
                visit(context, &event);
        }
        if (listener->is_listening)
            visit(context, &(struct lgn_gap_event){.kind = LGN_EVENT_NOT_LISTENING,
                                                   .ending = LGN_ENDED_CRASH,
                                                   .epoch_ms = epoch_ms,
                                                   .position = next_id,
                                                   .stream_id = listener->stream_id,
                                                   .channel = lgn_span_of(listener->channel)});
    }
}
