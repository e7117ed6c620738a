#include "base/mailbox.h"

void lgn_mailbox_post(struct lgn_mailbox *mailbox, struct lgn_mailbox_node *node)
{
    node->next = atomic_load_explicit(&mailbox->newest, memory_order_relaxed);
    /* Pairs with the acquire in lgn_mailbox_take: the taker sees all of the posted object. */
    while (!atomic_compare_exchange_weak_explicit(&mailbox->newest, &node->next, node,
                                                  memory_order_release, memory_order_relaxed))
        continue;
}

struct lgn_mailbox_node *lgn_mailbox_take(struct lgn_mailbox *mailbox)
{
    if (lgn_mailbox_is_empty(mailbox))
        return NULL;
    struct lgn_mailbox_node *node =
        atomic_exchange_explicit(&mailbox->newest, NULL, memory_order_acquire);
    struct lgn_mailbox_node *oldest = NULL;
    while (node) {
        struct lgn_mailbox_node *older = node->next;
        node->next = oldest;
        oldest = node;
        node = older;
    }
    return oldest;
}
