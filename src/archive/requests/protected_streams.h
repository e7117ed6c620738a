/* The streams that restricted replays must be kept out of: the archive's control streams, those
 * that it records, and those that have a publisher on its driver. Replays are not among them.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/replication/replications.h"

struct lgn_protected_streams {
    struct lgn_archive_context *archive;
    struct lgn_replays *replays;
    const struct lgn_subscription *network_control; /* NULL if disabled. */
    const struct lgn_control_sessions *sessions;
    const struct lgn_recording_subscriptions *subscriptions;
    const struct lgn_replications *replications;
    int64_t responses_seen, due_ns; /* Of the last sweep, and the next. */
};

/* For a restricted replay that is about to begin. Fails with -EPERM if it must not. */
int lgn_protected_streams_admit(const struct lgn_protected_streams *streams,
                                const struct lgn_replay_spec *spec);

/* Stops the replays whose streams have come into use. `responses` is how far the driver's broadcast
 * has got. */
int lgn_protected_streams_sweep(struct lgn_protected_streams *streams, int64_t responses);
void lgn_protected_streams_watch(const struct lgn_protected_streams *streams, int64_t responses,
                                 struct lgn_sleeper *sleeper);
