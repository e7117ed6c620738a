/* Keeps a copy of a recording up to date. The archives do the copying: this finds the copy, checks
 * it, starts them, and starts them again.
 *
 * Thread: the one that holds both archive handles. It blocks.
 */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "reader/catalog_view.h"

/* What changes in a descriptor whenever its recording is cut back or extended. */
struct lgn_recording_ending {
    int64_t stop_position, stop_epoch_ms, session_id;
};

/* Zero it, set the first group, and make `copy_id` and `copy_end` -1. */
struct lgn_replicator {
    int64_t id;   /* At the source. */
    bool follows; /* Go on as the recording grows. */
    const char *source_channel;
    int32_t source_stream_id;
    struct lgn_bytes source_credentials;
    const atomic_bool *is_cancelled;
    /* Each may be NULL. The first is called when there is more to copy, from that position. */
    void (*on_start)(const struct lgn_replicator *replicator, int64_t position);
    void (*on_progress)(const struct lgn_replicator *replicator,
                        const struct lgn_listed_recording *original);

    int64_t copy_id, copy_end;
    struct lgn_archive *source, *destination;
    struct lgn_recording_ending copy_ending;
    struct lgn_recording_ending
        checked[2]; /* The source's and the copy's, when last found to agree. */

    /* News of the replication that is under way. */
    bool has_ended;
    int failure;
    char cause[LGN_ERROR_TEXT_MAX];
};

/* Gives it new sessions, which stay the caller's. It takes the destination's callbacks over. */
void lgn_replicator_attach(struct lgn_replicator *replicator, struct lgn_archive *source,
                           struct lgn_archive *destination);

/* Copies what is new, and if it follows goes on until the recording stops. Fails with -ECANCELED
 * once `*is_cancelled`. */
int lgn_replicator_update(struct lgn_replicator *replicator);

/* Whether an update that failed so would fail again with new sessions. */
bool lgn_replicator_is_final(int failure);
