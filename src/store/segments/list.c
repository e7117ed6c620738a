#include "store/segments/list.h"

#include <stdlib.h>

#include "store/segments/name.h"

struct listing {
    lgn_segment_visitor *visit;
    void *context;
};

static int visit_if_segment(void *context, const char *name)
{
    const struct listing *listing = context;
    struct lgn_listed_segment segment = {.id = lgn_name_number(&name)};
    if (segment.id < 0 || *name++ != '-' || (segment.base = lgn_name_number(&name)) < 0)
        return 0;
    segment.is_leftover = strcmp(name, LGN_LEFTOVER_SUFFIX) == 0;
    if (!segment.is_leftover && strcmp(name, LGN_SEGMENT_SUFFIX) != 0)
        return 0;
    return listing->visit(listing->context, &segment);
}

int lgn_segments_visit(struct lgn_disk *disk, lgn_segment_visitor *visit, void *context)
{
    return lgn_disk_list(disk, ".", visit_if_segment, &(struct listing){visit, context});
}

static int add(void *context, const struct lgn_listed_segment *segment)
{
    struct lgn_segment_list *list = context;
    if (list->count == list->capacity) {
        const size_t capacity = list->capacity * 2 + 64;
        struct lgn_listed_segment *items = realloc(list->items, capacity * sizeof *items);
        if (!items)
            return -ENOMEM;
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = *segment;
    return 0;
}

static int compare(const void *left, const void *right)
{
    const struct lgn_listed_segment *a = left;
    const struct lgn_listed_segment *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->base > b->base) - (a->base < b->base);
}

int lgn_segment_list_make(struct lgn_segment_list *list, struct lgn_disk *disk)
{
    if (list->is_made)
        return 0;
    const int rc = lgn_segments_visit(disk, add, list);
    if (rc < 0) {
        lgn_segment_list_free(list);
        return rc;
    }
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, compare);
    list->is_made = true;
    return 0;
}

void lgn_segment_list_free(struct lgn_segment_list *list)
{
    free(list->items);
    *list = (struct lgn_segment_list){0};
}

static size_t lower_bound(const struct lgn_segment_list *list, int64_t id)
{
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (list->items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct lgn_listed_segment *at(const struct lgn_segment_list *list, size_t index,
                                           int64_t id)
{
    return index < list->count && list->items[index].id == id ? &list->items[index] : NULL;
}

const struct lgn_listed_segment *lgn_segment_list_first(const struct lgn_segment_list *list,
                                                        int64_t id)
{
    return at(list, lower_bound(list, id), id);
}

const struct lgn_listed_segment *lgn_segment_list_last(const struct lgn_segment_list *list,
                                                       int64_t id)
{
    return at(list, lower_bound(list, id + 1) - 1, id);
}

const struct lgn_listed_segment *lgn_segment_list_step(const struct lgn_segment_list *list,
                                                       const struct lgn_listed_segment *from,
                                                       int step)
{
    return at(list, (size_t)(from - list->items + step), from->id);
}

bool lgn_segment_list_has_below(const struct lgn_segment_list *list, int64_t id, int64_t base)
{
    const struct lgn_listed_segment *first = lgn_segment_list_first(list, id);
    return first && first->base < base;
}

int lgn_listed_segment_delete(struct lgn_disk *disk, const struct lgn_listed_segment *segment)
{
    const char *suffix = segment->is_leftover ? LGN_LEFTOVER_SUFFIX : LGN_SEGMENT_SUFFIX;
    return lgn_disk_remove(
        disk, lgn_disk_name("%" PRId64 "-%" PRId64 "%s", segment->id, segment->base, suffix).text);
}
