/* Merges the messages that inputs have in hand, with a tree of losers. Pure: no I/O.
 *
 * A node is one word: a message's order, counted from `base_ns`, above the number of its input. The
 * inputs are numbered by recording id, so one comparison orders two messages and needs no branch.
 */
#pragma once

#include "reader/merge/input.h"

struct lgn_batch {
    const struct lgn_recorded_message *messages;
    const int64_t *order_ns;
    int count;
};

/* Zero is empty. */
struct lgn_loser_tree {
    struct lgn_list inputs; /* Each has a message below its limit, unless it is `drained`. */
    struct lgn_input *drained;

    bool is_built;
    int64_t base_ns;
    size_t width; /* A power of two. The winner is nodes[0]. */
    uint64_t *nodes;
    uint64_t *successors; /* For each input, so that a match waits for one load only. */
    struct lgn_recorded_message *messages;
    int64_t *order_ns;
};

void lgn_loser_tree_free(struct lgn_loser_tree *tree);

/* Takes in a new input, or the one that was drained, now that it has messages. */
int lgn_loser_tree_add(struct lgn_loser_tree *tree, struct lgn_input *input);

/* For one that has no more. It need not be in the tree. */
void lgn_loser_tree_remove(struct lgn_loser_tree *tree, struct lgn_input *input);

/* Gives the next messages whose order is below `before_ns`, which is INT64_MAX for any, and is
 * above all that it has given. It stops after an input's last, and sets `drained`. Returns how
 * many. */
int lgn_loser_tree_take(struct lgn_loser_tree *tree, int64_t before_ns, struct lgn_batch *batch);
