/* Reads one recording from a replay, and from the live stream while the reader keeps up.
 *
 * Invariant: nothing here waits for an answer while it holds a place in the live stream. Where the
 * recorder's counter can be read, no message is queued before it is recorded.
 */
#pragma once

#include "archive_client/catch_up/current.h"
#include "archive_client/catch_up/listing.h"
#include "archive_client/catch_up/message_queue.h"

/* When to try the live stream next. Zero is at once. */
struct lgn_rejoin_timer {
    int64_t due_ns, delay_ns;
};

/* Queues the current recording's messages. Returns 0 when it is time to examine it again. */
int lgn_catch_up_follow(struct lgn_current_recording *current, struct lgn_stream_listing *listing,
                        struct lgn_message_queue *queue, struct lgn_rejoin_timer *rejoin);
