/* Hands objects from any number of threads to one. The link lives in the object, so posting cannot
 * fail, and the mailbox is bounded by the objects that exist. Zero is an empty mailbox. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct lgn_mailbox_node {
    struct lgn_mailbox_node *next;
};

struct lgn_mailbox {
    struct lgn_mailbox_node *_Atomic newest;
};

void lgn_mailbox_post(struct lgn_mailbox *mailbox, struct lgn_mailbox_node *node);

/* Takes all nodes, linked oldest first. Read a node's `next` before reusing or freeing it. */
struct lgn_mailbox_node *lgn_mailbox_take(struct lgn_mailbox *mailbox);

static inline bool lgn_mailbox_is_empty(const struct lgn_mailbox *mailbox)
{
    return atomic_load_explicit(&mailbox->newest, memory_order_relaxed) == NULL;
}
