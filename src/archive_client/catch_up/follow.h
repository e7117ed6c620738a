/* Reads one recording from a replay, and from the live stream while the reader keeps up. With
 * neither, it only watches for the recording to grow.
 *
 * Invariant: once it has started, nothing here blocks. Where the recorder's counter can be read, no
 * message is queued before it is recorded.
 */
#pragma once

#include "archive_client/catch_up/current.h"
#include "archive_client/catch_up/message_queue.h"
#include "archive_client/catch_up/places.h"
#include "archive_client/catch_up/read_ahead.h"
#include "archive_client/session/rec_counter.h"

/* What all the recordings' messages go to. */
struct lgn_outlet {
    struct lgn_message_queue *queue;
    struct lgn_places places;
    size_t read_ahead_limit; /* For each. */
    bool is_held;            /* Nothing is to be queued. */
    bool may_join;           /* No recording has history left, which live messages would pass. */
};

static inline bool lgn_outlet_is_open(const struct lgn_outlet *outlet)
{
    return !outlet->is_held && lgn_message_queue_has_room(outlet->queue);
}

/* What lasts from one following of a recording to the next. */
struct lgn_followed {
    struct lgn_current_recording current;
    struct lgn_read_ahead ahead;
    int64_t read_order_ns; /* Of the last message read, as far as that is known. */
    bool is_untimed;       /* That one has none. */
    int64_t rejoin_due_ns, rejoin_delay_ns;
};

enum lgn_follow_way {
    LGN_FOLLOW_ALONE,  /* Its replay's messages go straight to the queue. */
    LGN_FOLLOW_MERGED, /* They go to the read-ahead, with their order. */
    LGN_FOLLOW_IDLE,   /* As that, but it has nothing to read yet, and gets no replay. */
};

/* Zero has stopped. */
struct lgn_following {
    struct lgn_followed *followed;
    struct lgn_current_recording *current;
    struct lgn_catch_up_connection *connection;
    struct lgn_outlet *outlet;
    enum lgn_follow_way way;
    int64_t now_ns, started_ns;

    int64_t staged_position, staged_fingerprint;
    struct lgn_archive_runs runs;
    size_t next_run;
    int64_t run_end; /* Up to here, messages are by `author`. */
    uint32_t author;
    int failure; /* Of a handler. */

    struct lgn_replay *replay;
    bool has_times;
    int64_t scanned;      /* How far the replay has got, which may be inside a message. */
    int64_t split_at;     /* It began in the middle of a message there; or -1. */
    int64_t yields_by_ns; /* If not 0, it is to read ahead and give up the replay. */

    struct lgn_rec_counter counter;
    bool has_counter, has_stopped;
    int64_t recorded;
    int64_t answer, query_at_ns;
    struct lgn_request *query;

    bool can_join, is_live;
    char live_channel[LGN_URI_MAX + 1];
    struct lgn_request *joining;
    struct lgn_subscription *subscription;
    int64_t live_since_ns;
    int64_t held_since_ns; /* Since when the image has had data that we cannot take, or 0. */
};

/* The recording has just been examined. This waits for the archive, and `following` is to be left
 * alone until it returns: 1, or having stopped, 0 for another look at the recording, or a failure.
 * `channel` is the one that the options name. */
int lgn_following_start(struct lgn_following *following, struct lgn_followed *followed,
                        struct lgn_outlet *outlet, enum lgn_follow_way way,
                        const struct lgn_uri *channel);
void lgn_following_stop(struct lgn_following *following);

/* Whether it would try the live stream. */
bool lgn_following_can_join(const struct lgn_current_recording *current,
                            const struct lgn_uri *channel);

/* Returns the work done, -ENODATA when it is time to examine the recording again, or a failure. */
int lgn_following_work(struct lgn_following *following, int64_t now_ns);
void lgn_following_watch(const struct lgn_following *following, struct lgn_sleeper *sleeper);

/* Whether more is known to have been recorded than its replay has brought, or an end is due. */
static inline bool lgn_following_is_behind(const struct lgn_following *following)
{
    return !following->is_live &&
           (following->has_stopped || following->scanned < following->recorded);
}

/* Moves the first of the read-ahead to the queue, which has room, and is to be published. */
int lgn_followed_release(struct lgn_followed *followed, struct lgn_outlet *outlet);
