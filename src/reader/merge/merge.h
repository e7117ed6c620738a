/* Puts the messages of all the sessions in order. A session waits in a queue, with nothing open,
 * until the merge reaches its next recording.
 *
 * A follower goes in rounds. Each look at the catalog lets the merge go as far as the recordings
 * have got, and the round lasts until it has given all that the look before had found. Whatever a
 * recording lacks at one look was taken after that, so it would have come later anyway.
 *
 * Invariant: a message is given only when every queued session, and every input, has none earlier.
 * Thread: the reader's. It blocks while it opens a recording.
 */
#pragma once

#include "reader/merge/tree.h"

struct lgn_merge {
    struct lgn_parts *parts;
    struct lgn_inputs inputs;
    struct lgn_list queue; /* A heap of sessions. */
    struct lgn_loser_tree tree;
    struct lgn_input *filling; /* Nothing goes until its next message is known. */
    size_t due;                /* Sessions that this round has yet to read to their `due_end`. */
    bool is_in_turn;
};

/* Begins at the parts' positions. Without `crossings` it is a trial, which does not follow, and
 * skips every gap in silence. Free it whatever the result. */
int lgn_merge_init(struct lgn_merge *merge, struct lgn_parts *parts,
                   struct lgn_crossings *crossings);
void lgn_merge_free(struct lgn_merge *merge);

/* The batch lasts until the next call. Returns how many it has, 0 to wait, -ENODATA at the end of
 * the read or of a round, or a failure. */
int lgn_merge_next(struct lgn_merge *merge, struct lgn_batch *batch);
void lgn_merge_wait(const struct lgn_merge *merge, int64_t timeout_ns);

/* Between two rounds: call the first, update the parts, and call the second. */
int lgn_merge_before_look(struct lgn_merge *merge);
int lgn_merge_after_look(struct lgn_merge *merge);

/* Whether it knows of more than it has given. */
static inline bool lgn_merge_is_busy(const struct lgn_merge *merge)
{
    return merge->queue.count + merge->tree.inputs.count > 0;
}

/* At most how many bytes it has yet to give. */
int64_t lgn_merge_remaining(const struct lgn_merge *merge);
