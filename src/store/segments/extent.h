/* Which segments are in the object store. An extent is a run of one recording's segments whose keys
 * differ only in their bases, so a million segments can take one record. Pure: no I/O.
 *
 * Invariant: a key is never given to other bytes. A changed segment goes into a new series.
 */
#pragma once

#include <assert.h>

#include "base/bits.h"
#include "store/objects/objects.h"

#define LGN_SEGMENT_KEYS "segments/"

/* The slot at an end of an extent that has been cut. The segment there knows it. */
#define LGN_SLOT_UNKNOWN INT64_MIN

struct lgn_extent {
    int64_t id, from, to; /* It has the bases in [from, to). */
    uint64_t series;
    int64_t key_id;               /* The id that its segments had when they were uploaded. */
    int64_t first_slot, end_slot; /* Of their index blocks, which run on from each to the next. */
    int32_t segment_length;
    /* Only for one segment that is set aside: its recording has been extended from this offset, up
     * to which the object still has it. Otherwise 0. */
    int32_t extended_at;
};
static_assert(sizeof(struct lgn_extent) == 64, "tier file layout");

/* By id, and then base. Zero is none. */
struct lgn_extents {
    struct lgn_extent *items;
    size_t count, capacity;
};

struct lgn_object_key {
    char text[LGN_OBJECT_KEY_MAX];
};

struct lgn_object_key lgn_extent_key(const struct lgn_extent *extent, int64_t base);

/* Gives the extent of just that key, whose segment length is 1. False if it is no segment's. */
bool lgn_extent_of_key(struct lgn_extent *extent, const char *key);

/* The part with bases in [from, to), which may be empty. */
struct lgn_extent lgn_extent_part(const struct lgn_extent *extent, int64_t from, int64_t to);

static inline int64_t lgn_extent_count(const struct lgn_extent *extent)
{
    return (extent->to - extent->from) / extent->segment_length;
}

bool lgn_extent_is_sound(const struct lgn_extent *extent);

/* A recording's first extent, and the next of the same. Each may be NULL. */
const struct lgn_extent *lgn_extents_first(const struct lgn_extents *extents, int64_t id);
const struct lgn_extent *lgn_extents_next(const struct lgn_extents *extents,
                                          const struct lgn_extent *extent);

#define LGN_EXTENTS_EACH(each, extents, id)                                                        \
    for (const struct lgn_extent *each = lgn_extents_first(extents, id); each;                     \
         (each) = lgn_extents_next(extents, each))

/* The first that has this segment, or NULL. */
const struct lgn_extent *lgn_extents_find(const struct lgn_extents *extents, int64_t id,
                                          int64_t base);

bool lgn_extents_has_any(const struct lgn_extents *extents, int64_t id, int64_t from, int64_t to);

/* The first that was extended at a position in (from, to], or NULL. */
const struct lgn_extent *lgn_extents_find_extended(const struct lgn_extents *extents, int64_t id,
                                                   int64_t from, int64_t to);

/* Those below fail only for want of memory. */

/* It joins a neighbour of the same series. An empty one is left out. */
int lgn_extents_add(struct lgn_extents *extents, const struct lgn_extent *extent);

/* Takes out the recording's bases in [from, to), and adds them to `taken` unless that is NULL. */
int lgn_extents_cut(struct lgn_extents *extents, int64_t id, int64_t from, int64_t to,
                    struct lgn_extents *taken);

/* Likewise, those that were extended at a position in (from, to]. */
int lgn_extents_cut_extended(struct lgn_extents *extents, int64_t id, int64_t from, int64_t to,
                             struct lgn_extents *taken);

int lgn_extents_copy(struct lgn_extents *copy, const struct lgn_extents *extents);

/* Adds each under its series in place of its id, which is how to look a key up. */
int lgn_extents_add_by_series(struct lgn_extents *by_series, const struct lgn_extents *extents);

void lgn_extents_free(struct lgn_extents *extents);
