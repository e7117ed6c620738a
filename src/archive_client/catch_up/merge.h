/* Moves the open recordings' messages to the queue: history in order of arrival, and live messages
 * as they come. It never waits for an answer, and runs while the conductor does.
 *
 * Invariant: a message from a replay is queued only once no other recording, open or upcoming, is
 * known to hold an earlier one. A recording with nothing more recorded holds nobody back.
 */
#pragma once

#include "archive_client/catch_up/follow.h"
#include "archive_client/catch_up/order.h"

struct lgn_open_recording {
    struct lgn_followed followed;
    struct lgn_following following;
    bool is_following;
    int failure; /* That ended the following. It counts once the read-ahead is empty. */
    char failure_text[LGN_ERROR_TEXT_MAX];

    int64_t order_ns; /* Nothing that it has yet to queue is earlier. */
    int64_t
        history_end;   /* How far it had been recorded when it was opened; INT64_MAX until then. */
    bool has_history;  /* Some of that has yet to be queued. */
    bool is_waiting;   /* It had nothing to read at the last look. */
    int64_t due_ns;    /* Of the next look. */
    int64_t active_ns; /* When it was last seen to be active, or 0. */
};

struct lgn_catch_up_merge {
    struct lgn_background background;
    struct lgn_catch_up_connection *connection;
    struct lgn_outlet outlet;
    struct lgn_list open;
    struct lgn_order upcoming; /* Where the next recording is reached. */
    size_t turn;
    int64_t now_ns;
};

void lgn_catch_up_merge_init(struct lgn_catch_up_merge *merge,
                             struct lgn_catch_up_connection *connection,
                             struct lgn_message_queue *queue, struct lgn_passed *passed);
void lgn_catch_up_merge_free(struct lgn_catch_up_merge *merge);

/* Takes over a recording that has been set, whose first message is no earlier than `order_ns`. */
struct lgn_open_recording *lgn_catch_up_merge_open(struct lgn_catch_up_merge *merge,
                                                   const struct lgn_current_recording *current,
                                                   int64_t order_ns);
void lgn_catch_up_merge_close(struct lgn_catch_up_merge *merge, struct lgn_open_recording *open);

void lgn_catch_up_merge_stop_following(struct lgn_open_recording *open);

/* Whether all that precedes the upcoming recording has been queued. */
bool lgn_catch_up_merge_has_reached_upcoming(const struct lgn_catch_up_merge *merge);

static inline struct lgn_known_recording *lgn_open_known(struct lgn_open_recording *open)
{
    return &open->followed.current.recording;
}
