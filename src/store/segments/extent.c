#include "store/segments/extent.h"

#include <stdlib.h>

#include "base/text.h"
#include "store/segments/name.h"

enum { SERIES_DIGITS = 16 };

struct lgn_object_key lgn_extent_key(const struct lgn_extent *extent, int64_t base)
{
    struct lgn_object_key key;
    lgn_format(key.text, sizeof key.text,
               LGN_SEGMENT_KEYS "%" PRId64 "-%0*" PRIx64 "/%" PRId64 LGN_COMPRESSED_SUFFIX,
               extent->key_id, SERIES_DIGITS, extent->series, base);
    return key;
}

bool lgn_extent_of_key(struct lgn_extent *extent, const char *key)
{
    if (strncmp(key, LGN_SEGMENT_KEYS, strlen(LGN_SEGMENT_KEYS)) != 0)
        return false;
    key += strlen(LGN_SEGMENT_KEYS);
    const int64_t id = lgn_name_number(&key);
    if (id < 0 || *key++ != '-' || strspn(key, "0123456789abcdef") != SERIES_DIGITS ||
        key[SERIES_DIGITS] != '/')
        return false;
    const uint64_t series = strtoull(key, NULL, 16);
    key += SERIES_DIGITS + 1;
    const int64_t base = lgn_name_number(&key);
    *extent = (struct lgn_extent){.id = id,
                                  .from = base,
                                  .to = base + 1,
                                  .series = series,
                                  .key_id = id,
                                  .segment_length = 1};
    return base >= 0 && strcmp(key, LGN_COMPRESSED_SUFFIX) == 0;
}

/* Its first base at or after `position`, or its end. */
static int64_t base_from(const struct lgn_extent *extent, int64_t position)
{
    const int64_t within = lgn_min(lgn_max(position, extent->from), extent->to);
    return extent->from + lgn_align_up(within - extent->from, extent->segment_length);
}

struct lgn_extent lgn_extent_part(const struct lgn_extent *extent, int64_t from, int64_t to)
{
    struct lgn_extent part = *extent;
    part.from = base_from(extent, from);
    part.to = lgn_max(base_from(extent, to), part.from);
    if (part.from != extent->from)
        part.first_slot = LGN_SLOT_UNKNOWN;
    if (part.to != extent->to)
        part.end_slot = LGN_SLOT_UNKNOWN;
    return part;
}

static bool is_stored(int64_t value)
{
    return value >= 0 && value <= LGN_STORED_MAX;
}

bool lgn_extent_is_sound(const struct lgn_extent *extent)
{
    return is_stored(extent->id) && is_stored(extent->key_id) && is_stored(extent->from) &&
           is_stored(extent->to) && extent->from < extent->to &&
           lgn_is_term_length(extent->segment_length) && extent->extended_at >= 0 &&
           extent->extended_at < extent->segment_length &&
           (extent->to - extent->from) % extent->segment_length == 0;
}

static size_t lower_bound(const struct lgn_extents *extents, int64_t id, int64_t from)
{
    size_t low = 0;
    for (size_t high = extents->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const struct lgn_extent *extent = &extents->items[middle];
        if (extent->id < id || (extent->id == id && extent->from < from))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct lgn_extent *at(const struct lgn_extents *extents, size_t index, int64_t id)
{
    return index < extents->count && extents->items[index].id == id ? &extents->items[index] : NULL;
}

const struct lgn_extent *lgn_extents_first(const struct lgn_extents *extents, int64_t id)
{
    return at(extents, lower_bound(extents, id, 0), id);
}

const struct lgn_extent *lgn_extents_next(const struct lgn_extents *extents,
                                          const struct lgn_extent *extent)
{
    return at(extents, (size_t)(extent - extents->items) + 1, extent->id);
}

const struct lgn_extent *lgn_extents_find(const struct lgn_extents *extents, int64_t id,
                                          int64_t base)
{
    LGN_EXTENTS_EACH (extent, extents, id)
        if (base < extent->to && base_from(extent, base) == base)
            return extent;
    return NULL;
}

bool lgn_extents_has_any(const struct lgn_extents *extents, int64_t id, int64_t from, int64_t to)
{
    LGN_EXTENTS_EACH (extent, extents, id)
        if (base_from(extent, from) < base_from(extent, to))
            return true;
    return false;
}

const struct lgn_extent *lgn_extents_find_extended(const struct lgn_extents *extents, int64_t id,
                                                   int64_t from, int64_t to)
{
    LGN_EXTENTS_EACH (extent, extents, id) {
        const int64_t position = extent->from + extent->extended_at;
        if (extent->extended_at > 0 && position > from && position <= to)
            return extent;
    }
    return NULL;
}

static int reserve(struct lgn_extents *extents, size_t count)
{
    if (count <= extents->capacity)
        return 0;
    const size_t capacity = count + count / 2 + 8;
    struct lgn_extent *items = realloc(extents->items, capacity * sizeof *items);
    if (!items)
        return lgn_fail_no_memory();
    extents->items = items;
    extents->capacity = capacity;
    return 0;
}

static void remove_at(struct lgn_extents *extents, size_t index)
{
    memmove(extents->items + index, extents->items + index + 1,
            (--extents->count - index) * sizeof *extents->items);
}

static void join_with_next(struct lgn_extents *extents, size_t index, int64_t id)
{
    struct lgn_extent *first = at(extents, index, id);
    const struct lgn_extent *second = at(extents, index + 1, id);
    if (!first || !second || first->to != second->from || first->series != second->series ||
        first->key_id != second->key_id || first->segment_length != second->segment_length ||
        first->extended_at || second->extended_at)
        return;
    first->to = second->to;
    first->end_slot = second->end_slot;
    remove_at(extents, index + 1);
}

int lgn_extents_add(struct lgn_extents *extents, const struct lgn_extent *extent)
{
    const struct lgn_extent added = *extent;
    const int rc = added.from < added.to ? reserve(extents, extents->count + 1) : 0;
    if (rc < 0 || added.from >= added.to)
        return rc;
    const size_t index = lower_bound(extents, added.id, added.from);
    memmove(extents->items + index + 1, extents->items + index,
            (extents->count++ - index) * sizeof added);
    extents->items[index] = added;
    join_with_next(extents, index, added.id);
    join_with_next(extents, index - 1, added.id);
    return 0;
}

int lgn_extents_cut(struct lgn_extents *extents, int64_t id, int64_t from, int64_t to,
                    struct lgn_extents *taken)
{
    int rc = 0;
    size_t index = lower_bound(extents, id, 0);
    for (const struct lgn_extent *found; rc == 0 && (found = at(extents, index, id));) {
        const struct lgn_extent whole = *found, part = lgn_extent_part(&whole, from, to);
        if (part.from == part.to) {
            index++;
            continue;
        }
        const struct lgn_extent before = lgn_extent_part(&whole, 0, part.from);
        const struct lgn_extent after = lgn_extent_part(&whole, part.to, INT64_MAX);
        if ((rc = reserve(extents, extents->count + 1)) < 0 ||
            (taken && (rc = lgn_extents_add(taken, &part)) < 0))
            break;
        remove_at(extents, index);
        if ((rc = lgn_extents_add(extents, &before)) == 0)
            rc = lgn_extents_add(extents, &after);
        index = lower_bound(extents, id, whole.from);
    }
    return rc;
}

int lgn_extents_cut_extended(struct lgn_extents *extents, int64_t id, int64_t from, int64_t to,
                             struct lgn_extents *taken)
{
    int rc = 0;
    for (const struct lgn_extent *found;
         rc == 0 && (found = lgn_extents_find_extended(extents, id, from, to));)
        if (!taken || (rc = lgn_extents_add(taken, found)) == 0)
            remove_at(extents, (size_t)(found - extents->items));
    return rc;
}

int lgn_extents_copy(struct lgn_extents *copy, const struct lgn_extents *extents)
{
    *copy = (struct lgn_extents){0};
    const int rc = reserve(copy, extents->count);
    if (rc == 0 && extents->count > 0)
        memcpy(copy->items, extents->items, (copy->count = extents->count) * sizeof *copy->items);
    return rc;
}

static int compare(const void *left, const void *right)
{
    const struct lgn_extent *a = left, *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->from > b->from) - (a->from < b->from);
}

int lgn_extents_add_by_series(struct lgn_extents *by_series, const struct lgn_extents *extents)
{
    const int rc = reserve(by_series, by_series->count + extents->count);
    for (size_t i = 0; rc == 0 && i < extents->count; i++) {
        by_series->items[by_series->count] = extents->items[i];
        by_series->items[by_series->count++].id = (int64_t)extents->items[i].series;
    }
    if (by_series->count > 1)
        qsort(by_series->items, by_series->count, sizeof *by_series->items, compare);
    return rc;
}

void lgn_extents_free(struct lgn_extents *extents)
{
    free(extents->items);
    *extents = (struct lgn_extents){0};
}
