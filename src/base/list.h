/* A growing array of pointers, for one thread. Zero is an empty list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct lgn_list {
    void **items;
    size_t count, capacity;
};

int lgn_list_push(struct lgn_list *list, void *item);

/* Pushes a new, zeroed item of `size` bytes. NULL for want of memory, with the message set. */
void *lgn_list_push_new(struct lgn_list *list, size_t size);

/* Makes room, so that pushes up to `capacity` items cannot fail. */
int lgn_list_reserve(struct lgn_list *list, size_t capacity);

/* Removal keeps the order of the rest. */
void lgn_list_remove_at(struct lgn_list *list, size_t index);
bool lgn_list_remove(struct lgn_list *list, const void *item);

/* Each frees the array. Only the second frees the items too. */
void lgn_list_free(struct lgn_list *list);
void lgn_list_free_all(struct lgn_list *list);

/* NULL when `index` is out of range. */
static inline void *lgn_list_at(const struct lgn_list *list, size_t index)
{
    return index < list->count ? list->items[index] : NULL;
}

/* Both walks set `item`, a pointer that the caller declares. Items must not be NULL. The body may
 * push; only in the reverse walk may it remove the current item. */
#define LGN_LIST_EACH(item, list)                                                                  \
    for (size_t item##_index = 0; ((item) = lgn_list_at(list, item##_index)); item##_index++)
#define LGN_LIST_EACH_REVERSE(item, list)                                                          \
    for (size_t item##_index = (list)->count - 1; ((item) = lgn_list_at(list, item##_index));      \
         item##_index--)
