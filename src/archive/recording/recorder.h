/* The recorder: the agent that moves frames from images to the store, in place.
 *
 * Invariant: a counter moves only after the store has made its promise for those bytes, and the
 * image's position only once they are written, so the log still has what a crash or a failed write
 * leaves out. Nothing here allocates, locks or waits for a sync.
 * Thread: the recorder's. The conductor sends it inputs, and touches only their atomic fields.
 */
#pragma once

#include "archive/catalog/catalog.h"
#include "archive/recording/padding.h"
#include "archive/recording/timeline.h"
#include "archive/runtime/session_worker.h"

enum lgn_recording_order {
    LGN_ORDER_RUN,
    LGN_ORDER_DRAIN, /* Stop once what has been published so far is taken. */
    LGN_ORDER_STOP,
};

/* The recorder's part of a recording session. */
struct lgn_recorder_input {
    struct lgn_worker_session entry;
    struct lgn_recorder *recorder;

    /* Set by the conductor beforehand. */
    struct lgn_image *image; /* NULL once the recorder is done with it. */
    struct lgn_writer *writer;
    struct lgn_counter *position_counter, *durable_counter; /* The second may be NULL. */
    struct lgn_open_recording *open;                        /* Only its atomics. */
    struct lgn_timeline *timeline;                          /* NULL, but for a replication. */
    struct lgn_padding *padding;                            /* NULL, but for an unreliable image. */
    bool holds_until_recorded; /* The image waits for the sync too, if `recorded` does. */
    int64_t appeared_ns;       /* When the conductor found the image. */
    bool is_remote;            /* Neither IPC nor a spy's. */

    _Atomic enum lgn_recording_order order;
    _Atomic int64_t stop_limit; /* Nothing from here on is taken. At first INT64_MAX. */
    _Atomic bool image_done;
    _Atomic int64_t accepted; /* How far the image has been read. */

    const struct lgn_writer_progress *progress; /* NULL until the first step. */
    struct lgn_timestamper *timestamper;
    int64_t shown_written, shown_recorded, shown_durable;
    int64_t drain_limit;

    /* As the stream stood when the reading stopped. */
    bool has_stopped_reading;
    bool is_at_end, broke_off; /* It had ended in an orderly way, or in another. */
    int64_t stream_end;        /* How far it was known to have got. */
};

struct lgn_recorder {
    struct lgn_session_worker worker;
    struct lgn_pass_clock clock;
    _Atomic bool resets_clock; /* The clock's history has been replaced, while it had no input. */
    int64_t input_count, total_bytes;
    /* If it is set, a power of two: the conductor is woken each time that much has been taken. */
    int64_t ring_stride;
};

/* How far an image's stream is known to have got. */
int64_t lgn_known_stream_end(const struct lgn_image *image, bool is_remote);

/* For the conductor. It comes back through lgn_session_worker_collect(). */
void lgn_recorder_send(struct lgn_recorder *recorder, struct lgn_recorder_input *input);

struct lgn_agent lgn_recorder_agent(struct lgn_recorder *recorder);
