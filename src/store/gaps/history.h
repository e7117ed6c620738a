/* What the gap events add up to. Pure: no I/O.
 *
 * Invariant: applying what lgn_gap_history_each() gives to an empty history makes the same one.
 */
#pragma once

#include "store/gap_event.h"
#include "wire/gap_finder.h"

struct lgn_recording_history {
    int64_t id;
    bool has_facts;
    struct lgn_recording_facts facts;
    int64_t replicated, noted_replicated; /* The second is what the log has. */
    int64_t truncation, truncated_to; /* The last one's number, or 0; and the lowest position. */
    bool has_pending_stop;            /* As LGN_EVENT_STOP_PENDING says. */
    int64_t stop, stop_ms;
};

struct lgn_missed {
    int64_t id, from, to, epoch_ms;
};

/* Positions, ids or times. */
struct lgn_gap_range {
    int64_t from, to;
    int64_t epoch_ms;
    enum lgn_ending ending; /* Of a time whose events are lost. */
};

struct lgn_outage {
    int64_t since_ms, until_ms; /* The second is -1 while it lasts. */
    int64_t next_id;            /* Recordings below it began earlier, whatever the clock said. */
    bool is_of_crash;
    bool is_excused; /* Nothing was missed up to `since_ms`, so it goes if it ends soon. */
};

struct lgn_unrecorded {
    int32_t session_id;
    int64_t from, to;           /* The second may be -1. */
    int64_t since_ms, until_ms; /* The second is -1 while it lasts. */
};

/* A standing recording, present or past. */
struct lgn_listener {
    int32_t stream_id;
    bool is_listening;
    int64_t changed_ms;
    int64_t first_start_ns;  /* Of the driver that it last listened on. */
    struct lgn_list outages; /* Oldest first. */
    struct lgn_list unrecorded;
    char channel[];
};

/* Past this many ranges in one recording, the oldest are taken as one. */
enum { LGN_PADDED_RANGES_MAX = 1024 };

struct lgn_padded {
    int64_t id;
    int64_t first_ms; /* When the first range began to be noted. */
    struct lgn_list ranges;
};

/* Zero is that of a directory with no log. */
struct lgn_gap_history {
    struct lgn_recording_history *recordings; /* By id. */
    size_t count, capacity;
    struct lgn_map padded; /* By id. */
    struct lgn_list missed;
    struct lgn_list listeners;
    struct lgn_list kept; /* Ranges of the ids that have events. The last may end at INT64_MAX. */
    struct lgn_list lost; /* Ranges of time whose events are lost. */
    int64_t last_ms;      /* Of the last event. */
    int64_t next_id;      /* Above that of any recording that the events show. */
};

void lgn_gap_history_free(struct lgn_gap_history *history);

/* Fails only for want of memory. */
int lgn_gap_history_apply(struct lgn_gap_history *history, const struct lgn_gap_event *event);

struct lgn_recording_facts lgn_gap_history_facts(const struct lgn_gap_history *history, int64_t id);

/* NULL if no event concerns it. The second then adds it, and gives NULL for want of memory. */
struct lgn_recording_history *lgn_gap_history_find(const struct lgn_gap_history *history,
                                                   int64_t id);
struct lgn_recording_history *lgn_gap_history_obtain(struct lgn_gap_history *history, int64_t id);

struct lgn_listener *lgn_gap_history_listener(const struct lgn_gap_history *history,
                                              int32_t stream_id, struct lgn_span channel);

/* The one that has not ended, or NULL. */
struct lgn_outage *lgn_listener_outage(const struct lgn_listener *listener);

/* With an ending it is the event that ends that loss, and otherwise the one that begins it. */
struct lgn_gap_event lgn_unrecorded_event(const struct lgn_listener *listener,
                                          const struct lgn_unrecorded *lost, int64_t epoch_ms,
                                          enum lgn_ending ending);

typedef void lgn_gap_event_visitor(void *context, const struct lgn_gap_event *event);
void lgn_gap_history_each(const struct lgn_gap_history *history, lgn_gap_event_visitor *visit,
                          void *context);

/* What a copy takes over: of one recording, from its start on, and of none. Equal histories give
 * equal events, since those whose time means nothing have 0. */
void lgn_gap_history_each_of(const struct lgn_gap_history *history, int64_t id, int64_t start,
                             lgn_gap_event_visitor *visit, void *context);
void lgn_gap_history_each_outage(const struct lgn_gap_history *history,
                                 lgn_gap_event_visitor *visit, void *context);

/* The events that end all listening at that time, as a crash does. `visit` may apply them. */
void lgn_gap_history_each_stop(const struct lgn_gap_history *history, int64_t epoch_ms,
                               int64_t next_id, lgn_gap_event_visitor *visit, void *context);
