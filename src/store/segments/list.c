#include "store/segments/list.h"

#include <stdlib.h>

#include "store/segments/name.h"
#include "store/segments/registry.h"

struct listing {
    lgn_segment_visitor *visit;
    void *context;
    struct lgn_disk *deletes_partial;
    bool has_partial;
};

static int visit_if_segment(void *context, const char *name)
{
    struct listing *listing = context;
    const char *rest = name;
    struct lgn_listed_segment segment = {.id = lgn_name_number(&rest), .step = 1};
    if (segment.id < 0 || *rest++ != '-' || (segment.base = lgn_name_number(&rest)) < 0)
        return 0;
    if (strcmp(rest, LGN_SEGMENT_SUFFIX LGN_PARTIAL_SUFFIX) == 0 ||
        strcmp(rest, LGN_COMPRESSED_SUFFIX LGN_PARTIAL_SUFFIX) == 0) {
        listing->has_partial = true;
        return listing->deletes_partial ? lgn_disk_remove(listing->deletes_partial, name) : 0;
    }
    segment.last = segment.base;
    segment.is_leftover = strcmp(rest, LGN_LEFTOVER_SUFFIX) == 0;
    if (strcmp(rest, LGN_COMPRESSED_SUFFIX) == 0)
        segment.form = LGN_FORM_COMPRESSED;
    else if (!segment.is_leftover && strcmp(rest, LGN_SEGMENT_SUFFIX) != 0)
        return 0;
    return listing->visit ? listing->visit(listing->context, &segment) : 0;
}

int lgn_segments_delete_partial(struct lgn_disk *disk)
{
    return lgn_disk_list(disk, ".", visit_if_segment, &(struct listing){.deletes_partial = disk});
}

static int visit_run(const struct lgn_extent *extent, lgn_segment_visitor *visit, void *context)
{
    const struct lgn_listed_segment run = {.id = extent->id,
                                           .base = extent->from,
                                           .last = extent->to - extent->segment_length,
                                           .step = extent->segment_length,
                                           .form = LGN_FORM_REMOTE,
                                           .is_uploaded = true};
    return extent->from < extent->to ? visit(context, &run) : 0;
}

/* The table comes second, since it has a segment before the directory ceases to. */
static int list_both(struct lgn_disk *disk, struct listing *listing, struct lgn_tier_table *table)
{
    *table = (struct lgn_tier_table){0};
    lgn_registry_count_listing(disk, 1);
    int rc = lgn_disk_list(disk, ".", visit_if_segment, listing);
    if (rc >= 0)
        rc = lgn_registry_copy(disk, table);
    lgn_registry_count_listing(disk, -1);
    return rc;
}

int lgn_segments_visit(struct lgn_disk *disk, lgn_segment_visitor *visit, void *context)
{
    struct lgn_tier_table table;
    int rc = list_both(disk, &(struct listing){.visit = visit, .context = context}, &table);
    for (size_t i = 0; rc >= 0 && i < table.uploaded.count; i++)
        rc = visit_run(&table.uploaded.items[i], visit, context);
    lgn_tier_table_free(&table);
    return rc;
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
    list->has_other_forms |= segment->form != LGN_FORM_PLAIN;
    return 0;
}

static int compare(const void *left, const void *right)
{
    const struct lgn_listed_segment *a = left;
    const struct lgn_listed_segment *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    if (a->base != b->base)
        return a->base < b->base ? -1 : 1;
    return a->is_leftover != b->is_leftover ? b->is_leftover - a->is_leftover
                                            : (int)a->form - (int)b->form;
}

static size_t lower_bound(const struct lgn_segment_list *list, int64_t id, int64_t base)
{
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const struct lgn_listed_segment *item = &list->items[middle];
        if (item->id < id || (item->id == id && item->base < base))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Leaves only the form of each that counts. */
static void sort(struct lgn_segment_list *list)
{
    if (list->count < 2)
        return;
    qsort(list->items, list->count, sizeof *list->items, compare);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        const struct lgn_listed_segment *last = &list->items[kept - 1], *item = &list->items[i];
        if (last->is_leftover || last->id != item->id || last->base != item->base)
            list->items[kept++] = *item;
    }
    list->count = kept;
}

/* Adds the runs that lie between the local segments, which are the first `local` of the list. */
static int add_extent(struct lgn_segment_list *list, size_t local, const struct lgn_extent *extent)
{
    const struct lgn_segment_list sorted = {.items = list->items, .count = local};
    int64_t from = extent->from;
    int rc = 0;
    for (size_t i = lower_bound(&sorted, extent->id, from);
         rc == 0 && i < local && list->items[i].id == extent->id &&
         list->items[i].base < extent->to;
         i++) {
        const int64_t base = list->items[i].base;
        if (list->items[i].is_leftover || (base - extent->from) % extent->segment_length != 0)
            continue;
        const struct lgn_extent before = lgn_extent_part(extent, from, base);
        list->items[i].is_uploaded = list->has_other_forms = true;
        rc = visit_run(&before, add, list);
        from = base + 1;
    }
    const struct lgn_extent rest = lgn_extent_part(extent, from, extent->to);
    return rc < 0 ? rc : visit_run(&rest, add, list);
}

int lgn_segment_list_make(struct lgn_segment_list *list, struct lgn_disk *disk)
{
    if (list->is_made)
        return 0;
    struct listing listing = {.visit = add, .context = list};
    struct lgn_tier_table table;
    int rc = list_both(disk, &listing, &table);
    sort(list);
    const size_t local = list->count;
    for (size_t i = 0; rc >= 0 && i < table.uploaded.count; i++)
        rc = add_extent(list, local, &table.uploaded.items[i]);
    lgn_tier_table_free(&table);
    if (rc < 0) {
        lgn_segment_list_free(list);
        return rc;
    }
    if (list->count > local)
        sort(list);
    list->has_partial_files = listing.has_partial;
    list->is_made = true;
    return 0;
}

void lgn_segment_list_free(struct lgn_segment_list *list)
{
    free(list->items);
    *list = (struct lgn_segment_list){0};
}

static const struct lgn_listed_segment *at(const struct lgn_segment_list *list, size_t index,
                                           int64_t id)
{
    return index < list->count && list->items[index].id == id ? &list->items[index] : NULL;
}

const struct lgn_listed_segment *lgn_segment_list_first(const struct lgn_segment_list *list,
                                                        int64_t id)
{
    return at(list, lower_bound(list, id, 0), id);
}

const struct lgn_listed_segment *lgn_segment_list_last(const struct lgn_segment_list *list,
                                                       int64_t id)
{
    return at(list, lower_bound(list, id + 1, 0) - 1, id);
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
