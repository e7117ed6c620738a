#include "reader/merge/tree.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

enum { BATCH = 1024, LEAF_BITS = 16, LEAF_MASK = (1 << LEAF_BITS) - 1 };

/* Three days. What lies further from the base waits until the tree is built again. */
#define FAR_NS ((UINT64_C(1) << (64 - LEAF_BITS)) - 1)

void lgn_loser_tree_free(struct lgn_loser_tree *tree)
{
    lgn_list_free(&tree->inputs);
    free(tree->nodes);
    free(tree->messages);
    free(tree->order_ns);
}

static inline uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t node_of(int64_t base_ns, int64_t order_ns, uint64_t leaf)
{
    const uint64_t after_ns = (uint64_t)lgn_max(order_ns, base_ns) - (uint64_t)base_ns;
    return lesser(after_ns, FAR_NS) << LEAF_BITS | leaf;
}

static int64_t head_of(const struct lgn_input *input)
{
    LGN_ASSERT(input->at < input->limit);
    return input->order_ns[input->at];
}

/* The node of the message after the next. Where there is none, it goes unused. */
static inline uint64_t successor_of(const struct lgn_input *input, int64_t base_ns, uint64_t leaf)
{
    return node_of(base_ns, input->order_ns[input->at + (input->at + 1 < input->count)], leaf);
}

/* Plays the winner's successor against the losers on its way up. Returns the new winner. */
static inline uint64_t play(uint64_t *nodes, size_t width, uint64_t winner)
{
    for (size_t i = (width + (winner & LEAF_MASK)) / 2; i > 0; i /= 2) {
        const uint64_t rival = nodes[i], best = lesser(rival, winner);
        nodes[i] = rival ^ winner ^ best;
        winner = best;
    }
    return winner;
}

static int build(struct lgn_loser_tree *tree)
{
    const size_t count = tree->inputs.count;
    size_t width = 2;
    while (width < count)
        width *= 2;
    if (width != tree->width) {
        free(tree->nodes);
        tree->nodes = calloc(3 * width, sizeof *tree->nodes);
        tree->width = tree->nodes ? width : 0;
    }
    if (!tree->messages)
        tree->messages = calloc(BATCH, sizeof *tree->messages);
    if (!tree->order_ns)
        tree->order_ns = calloc(BATCH, sizeof *tree->order_ns);
    if (!tree->nodes || !tree->messages || !tree->order_ns)
        return lgn_fail_no_memory();

    tree->base_ns = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        tree->base_ns = lgn_min(tree->base_ns, head_of(tree->inputs.items[i]));
    uint64_t *winners = tree->nodes + width;
    for (size_t i = 0; i < width; i++)
        winners[width + i] =
            i < count ? node_of(tree->base_ns, head_of(tree->inputs.items[i]), i) : UINT64_MAX;
    for (size_t i = width - 1; i > 0; i--) {
        winners[i] = lesser(winners[2 * i], winners[2 * i + 1]);
        tree->nodes[i] = winners[2 * i] ^ winners[2 * i + 1] ^ winners[i];
    }
    tree->nodes[0] = winners[1];
    tree->successors = winners;
    for (size_t i = 0; i < count; i++)
        tree->successors[i] = successor_of(tree->inputs.items[i], tree->base_ns, i);
    tree->is_built = true;
    return 0;
}

int lgn_loser_tree_add(struct lgn_loser_tree *tree, struct lgn_input *input)
{
    if (input == tree->drained) {
        tree->drained = NULL;
        if (!tree->is_built)
            return 0;
        const uint64_t leaf = tree->nodes[0] & LEAF_MASK;
        tree->successors[leaf] = successor_of(input, tree->base_ns, leaf);
        tree->nodes[0] =
            play(tree->nodes, tree->width, node_of(tree->base_ns, head_of(input), leaf));
        return 0;
    }
    LGN_ASSERT(!tree->drained && tree->inputs.count < LEAF_MASK);
    const int rc = lgn_list_push(&tree->inputs, input);
    if (rc < 0)
        return rc;
    void **items = tree->inputs.items;
    size_t i = tree->inputs.count - 1;
    for (; i > 0 && ((struct lgn_input *)items[i - 1])->part->id > input->part->id; i--)
        items[i] = items[i - 1];
    items[i] = input;
    tree->is_built = false;
    return 0;
}

void lgn_loser_tree_remove(struct lgn_loser_tree *tree, struct lgn_input *input)
{
    if (input != tree->drained)
        return;
    lgn_list_remove(&tree->inputs, input);
    tree->drained = NULL;
    tree->is_built = false;
}

/* One input's messages need no merging, and go as they are. */
static int take_alone(struct lgn_loser_tree *tree, int64_t before_ns, struct lgn_batch *batch)
{
    struct lgn_input *input = tree->inputs.items[0];
    int end = input->limit;
    if (before_ns != INT64_MAX && input->order_ns[end - 1] >= before_ns)
        for (end = input->at; input->order_ns[end] < before_ns;)
            end++;
    *batch = (struct lgn_batch){input->messages + input->at, input->order_ns + input->at,
                                end - input->at};
    input->at = end;
    tree->drained = end == input->limit ? input : NULL;
    return batch->count;
}

static int take_merged(struct lgn_loser_tree *tree, uint64_t stop)
{
    /* Copies, which the stores to the batch cannot be taken to change. */
    uint64_t *nodes = tree->nodes, *successors = tree->successors;
    void **inputs = tree->inputs.items;
    struct lgn_recorded_message *messages = tree->messages;
    int64_t *order_ns = tree->order_ns;
    const size_t width = tree->width;
    const int64_t base_ns = tree->base_ns;
    uint64_t winner = nodes[0];
    int count = 0;
    while (winner < stop && count < BATCH) {
        const uint64_t leaf = winner & LEAF_MASK;
        struct lgn_input *input = inputs[leaf];
        const uint64_t successor = successors[leaf];
        const int at = input->at++;
        const bool is_last = at + 1 == input->limit;
        const struct lgn_recorded_message *message = &input->messages[at];
        order_ns[count] = input->order_ns[at];
        messages[count++] = *message;
        if (LGN_UNLIKELY(is_last)) {
            tree->drained = input;
            break;
        }
        /* Too many inputs for the processor to foresee. */
        __builtin_prefetch(&message[1].stream_id);
        __builtin_prefetch(message->data);
        successors[leaf] = successor_of(input, base_ns, leaf);
        winner = play(nodes, width, successor);
    }
    nodes[0] = winner;
    return count;
}

int lgn_loser_tree_take(struct lgn_loser_tree *tree, int64_t before_ns, struct lgn_batch *batch)
{
    LGN_ASSERT(!tree->drained && tree->inputs.count > 0);
    if (tree->inputs.count == 1)
        return take_alone(tree, before_ns, batch);
    const int rc = tree->is_built && tree->nodes[0] >> LEAF_BITS < FAR_NS ? 0 : build(tree);
    if (rc < 0)
        return rc;
    const uint64_t stop =
        before_ns == INT64_MAX ? FAR_NS << LEAF_BITS : node_of(tree->base_ns, before_ns, 0);
    *batch = (struct lgn_batch){tree->messages, tree->order_ns, take_merged(tree, stop)};
    return batch->count;
}
