/* Compresses each segment that is finished, old enough and sound.
 *
 * Invariant: it takes no segment that a writer or a recovery may yet write to.
 * Thread: its own. It blocks, but for the object store only if an index is damaged.
 */
#pragma once

#include "store/tier/state.h"

/* Set the first, and zero the rest. */
struct lgn_compressor {
    struct lgn_tier_state *state;
    int64_t due_ns;
    int64_t work_ns;      /* Of the thread's time in this round, what has gone on segments. */
    int32_t reserved_for; /* The longest segment that this round has filled the reserve for. */
};

/* Does a round, if one is due. */
void lgn_compressor_run(struct lgn_compressor *compressor);
