/* How far one publication's recording is replicated, as its archive says.
 *
 * Invariant: `position` never passes what the archive has confirmed of this publication's own
 * messages. Once the recording has stopped, a failover can put others at the same positions, so an
 * answer then counts only as far as the archive still has the run that recorded them.
 * Thread: the one that holds the archive handle.
 */
#pragma once

#include "archive_client/session/session.h"

struct lgn_replicated {
    struct lgn_archive *archive;
    int64_t recording_id, join_position;
    const int64_t *stop_position; /* Its owner's, which is -1 until the recording stops. */
    int64_t position;

    struct lgn_archive_call naming; /* Asks which run it is, as the recording starts. */
    uint64_t run_id;

    struct lgn_archive_call query; /* It outlives a wait, so a later look finds the answer. */
    int64_t asked, claimed, reach;
    bool is_deposed;
    char primary[sizeof((struct lgn_archive_role){0}).peer];
};

/* As the recording starts. It waits for nothing. */
int lgn_replicated_open(struct lgn_replicated *replicated, struct lgn_archive *archive,
                        int64_t recording_id, int64_t join_position, const int64_t *stop_position);

/* Returns 0 once `position` has reached `wanted`, -EINPROGRESS, or why it will not. */
int lgn_replicated_step(struct lgn_replicated *replicated, int64_t wanted);
void lgn_replicated_watch(const struct lgn_replicated *replicated, struct lgn_sleeper *sleeper);

/* A zeroed one is fine. */
void lgn_replicated_close(struct lgn_replicated *replicated);
