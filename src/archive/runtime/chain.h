/* A circular list whose links live in its items, so that joining and leaving cannot fail. */
#pragma once

#include "base/bits.h"

/* Both a list's head and an item's link. A zeroed link is in no list. */
struct lgn_chain {
    struct lgn_chain *next, *previous;
};

static inline void lgn_chain_init(struct lgn_chain *head)
{
    head->next = head->previous = head;
}

static inline bool lgn_chain_is_empty(const struct lgn_chain *head)
{
    return head->next == head;
}

static inline bool lgn_chain_is_linked(const struct lgn_chain *link)
{
    return link->next != NULL;
}

static inline void lgn_chain_append(struct lgn_chain *head, struct lgn_chain *link)
{
    *link = (struct lgn_chain){.next = head, .previous = head->previous};
    head->previous->next = link;
    head->previous = link;
}

static inline void lgn_chain_unlink(struct lgn_chain *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct lgn_chain){0};
}
