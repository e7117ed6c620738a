/* A circular list whose links live in its items, so that joining and leaving cannot fail. */
#pragma once

#include "base/bits.h"

/* Both a list's head and an item's link. A zeroed link is in no list. */
struct lgn_link {
    struct lgn_link *next, *previous;
};

static inline void lgn_link_init(struct lgn_link *head)
{
    head->next = head->previous = head;
}

static inline bool lgn_link_is_empty(const struct lgn_link *head)
{
    return head->next == head;
}

static inline bool lgn_link_is_linked(const struct lgn_link *link)
{
    return link->next != NULL;
}

static inline void lgn_link_append(struct lgn_link *head, struct lgn_link *link)
{
    *link = (struct lgn_link){.next = head, .previous = head->previous};
    head->previous->next = link;
    head->previous = link;
}

static inline void lgn_link_remove(struct lgn_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct lgn_link){0};
}
