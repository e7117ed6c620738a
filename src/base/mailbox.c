#include "base/mailbox.h"

void lgn_mailbox_post(struct lgn_mailbox *mailbox, struct lgn_letter *letter)
{
    letter->next = atomic_load_explicit(&mailbox->newest, memory_order_relaxed);
    /* Pairs with the acquire in lgn_mailbox_take: the taker sees all of the posted object. */
    while (!atomic_compare_exchange_weak_explicit(&mailbox->newest, &letter->next, letter,
                                                  memory_order_release, memory_order_relaxed))
        continue;
}

struct lgn_letter *lgn_mailbox_take(struct lgn_mailbox *mailbox)
{
    if (lgn_mailbox_is_empty(mailbox))
        return NULL;
    struct lgn_letter *letter =
        atomic_exchange_explicit(&mailbox->newest, NULL, memory_order_acquire);
    struct lgn_letter *oldest = NULL;
    while (letter) {
        struct lgn_letter *older = letter->next;
        letter->next = oldest;
        oldest = letter;
        letter = older;
    }
    return oldest;
}
