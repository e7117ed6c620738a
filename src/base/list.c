#include "base/list.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

int lgn_list_reserve(struct lgn_list *list, size_t capacity)
{
    if (capacity <= list->capacity)
        return 0;
    const size_t doubled = list->capacity ? 2 * list->capacity : 4;
    const size_t grown = capacity > doubled ? capacity : doubled;
    void **items = reallocarray(list->items, grown, sizeof *items);
    if (!items)
        return lgn_fail_no_memory();
    list->items = items;
    list->capacity = grown;
    return 0;
}

int lgn_list_push(struct lgn_list *list, void *item)
{
    const int rc = lgn_list_reserve(list, list->count + 1);
    if (rc == 0)
        list->items[list->count++] = item;
    return rc;
}

void *lgn_list_push_new(struct lgn_list *list, size_t size)
{
    void *item = calloc(1, size);
    if (item && lgn_list_push(list, item) == 0)
        return item;
    free(item);
    (void)lgn_fail_no_memory();
    return NULL;
}

void lgn_list_remove_at(struct lgn_list *list, size_t index)
{
    LGN_ASSERT(index < list->count);
    list->count--;
    memmove(&list->items[index], &list->items[index + 1], (list->count - index) * sizeof(void *));
}

bool lgn_list_remove(struct lgn_list *list, const void *item)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i] == item) {
            lgn_list_remove_at(list, i);
            return true;
        }
    }
    return false;
}

void lgn_list_free(struct lgn_list *list)
{
    free(list->items);
    *list = (struct lgn_list){0};
}

void lgn_list_free_all(struct lgn_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    lgn_list_free(list);
}
