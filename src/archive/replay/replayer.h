/* The replayer: the agent that reads frames from the store straight into publications' logs.
 *
 * Invariant: no frame is sent that ends beyond what is recorded, or beyond a replay's bound, or
 * for a client that asks so beyond what is replicated.
 * Thread: the replayer's. The conductor sends it playbacks, and touches only their atomic fields.
 */
#pragma once

#include "archive/catalog/catalog.h"
#include "archive/runtime/session_worker.h"

/* A counter that a replay must not pass. Its value stays as it last was once the counter goes. */
struct lgn_bound {
    const struct lgn_counters *counters; /* NULL if there is no bound: `value` is then INT64_MAX. */
    int32_t id;
    int64_t registration_id, value;
    bool is_final;
};

/* The replayer's part of a replay. It is sent twice: with no publication, to have its position
 * checked, and then with one, to be played. */
struct lgn_playback {
    struct lgn_worker_session entry;
    struct lgn_replayer *replayer;

    /* Set by the conductor beforehand. */
    struct lgn_catalog_entry recording; /* Without its strings. */
    const struct lgn_open_recording *open;
    struct lgn_publication *publication;
    struct lgn_bound bound;
    bool replicated_only;
    int64_t end; /* No frame that starts here or later is sent. */
    int32_t max_read_length;
    int64_t connect_deadline_ns;

    _Atomic int64_t stop_position; /* The recording's, or -1 while it is followed. */
    _Atomic bool cancelled;
    _Atomic int64_t position;
    _Atomic bool connected; /* It has had a subscriber. */

    struct lgn_store_reader *reader;
    int64_t exhausted_limit; /* Nothing more can be read until the limit passes this. */

    /* 0 if it did all that it was sent for, -EPIPE if it was cancelled or its subscriber left, or
     * another failure, which `error` describes. */
    int result;
    char error[512];
};

struct lgn_replayer {
    struct lgn_session_worker worker;
    /* Frames are checked here first, since a reader that skips ahead can see all of a log. */
    struct lgn_frame *block;
};

/* Takes the counter's value, or fails if it is not allocated. */
int lgn_bound_init(struct lgn_bound *bound, const struct lgn_counters *counters, int32_t id);

int lgn_replayer_open(struct lgn_replayer *replayer, struct lgn_archive_context *archive,
                      struct lgn_disk *disk, enum lgn_store_io_mode mode);

/* It has no playbacks left. A zeroed replayer is fine. */
void lgn_replayer_close(struct lgn_replayer *replayer);

/* For the conductor. It comes back through lgn_session_worker_collect(). */
void lgn_replayer_send(struct lgn_replayer *replayer, struct lgn_playback *playback);

struct lgn_agent lgn_replayer_agent(struct lgn_replayer *replayer);
