/* Keeps a request from overtaking what its client has already seen finish.
 *
 * Stops are answered at once and carried out afterwards, and a client's closing of a publication or
 * a subscription reaches the archive through the driver, by another way than its next request.
 *
 * Invariant: a request waits for the recordings it concerns that were ending when it came. It sees
 * one as active, or is refused as busy, only after the driver has caught up with its client.
 * Thread: the conductor.
 */
#pragma once

#include "archive/replication/replications.h"

/* What a kind of request waits for. */
enum lgn_wait_scope {
    LGN_WAIT_NONE,
    LGN_WAIT_RECORDING, /* The one that it names, if that is ending. */
    LGN_WAIT_STREAM,    /* The ending recordings of the stream that it names. */
    LGN_WAIT_ALL,       /* All that are ending. */
    LGN_WAIT_CHANGE, /* Changes to the recording that it names, and its users that are leaving. */
    LGN_WAIT_DESTINATION, /* The same, for a replication's destination. */
    LGN_WAIT_EXTENSION,   /* As for a stream, and for a change. */
};

struct lgn_ordering {
    struct lgn_archive_context *archive;
    const struct lgn_archive_catalog *catalog;
    struct lgn_recording_subscriptions *subscriptions;
    const struct lgn_replications *replications;
    struct lgn_map held;   /* What is known of each waiting request, by its image. */
    int64_t commands_done; /* The driver has acted on its command ring up to here. */
};

/* Before the handler. If this is true, the result is LGN_REQUEST_LATER. */
bool lgn_ordering_must_wait(struct lgn_ordering *ordering,
                            const struct lgn_control_request *request, enum lgn_wait_scope scope);

/* Takes the result and returns the final one. With LGN_REQUEST_LATER, the request must stay first
 * on its image. */
int lgn_ordering_conclude(struct lgn_ordering *ordering, const struct lgn_control_request *request,
                          int rc);

/* Whether the image's first request has been seen before, and waits. */
bool lgn_ordering_holds(const struct lgn_ordering *ordering, int64_t image_id);

/* The image's first request, if it has waited, waits no more. */
void lgn_ordering_forget(struct lgn_ordering *ordering, int64_t image_id);

void lgn_ordering_close(struct lgn_ordering *ordering);
