/* Lists a recording's arrival times, from its index. Blocking. */
#include "store/read/scanner.h"
#include "store/scan.h"
#include <longeron/archive.h>

struct listing {
    struct lgn_arrival *arrivals;
    int count, capacity;
    int64_t limit, next;
    struct lgn_arrival last; /* Of the block before `next`, or zero. */
};

/* Each returns false once the listing is complete. */
static bool list(struct listing *listing, struct lgn_arrival arrival, int64_t end)
{
    const struct lgn_arrival last = listing->last;
    listing->last = arrival;
    if (end <= listing->next)
        return true;
    const bool is_new = !listing->count || last.time_ns != arrival.time_ns ||
                        last.shift_ns != arrival.shift_ns || last.wait_us < arrival.wait_us ||
                        last.is_untimed != arrival.is_untimed;
    const bool fits =
        arrival.position < listing->limit && (!is_new || listing->count < listing->capacity);
    if (fits && is_new)
        listing->arrivals[listing->count++] = arrival;
    listing->next = lgn_min(fits ? end : arrival.position, listing->limit);
    return fits;
}

/* What no block covers, up to `end`, came after the block before it. */
static bool list_uncovered(struct listing *listing, int64_t end)
{
    struct lgn_arrival arrival = listing->last;
    arrival.position = listing->next;
    arrival.is_untimed = true;
    return !arrival.time_ns || end <= listing->next || list(listing, arrival, end);
}

static bool list_block(struct listing *listing, const struct lgn_block *block)
{
    struct lgn_arrival passes[LGN_BLOCK_PASSES_MAX];
    const int count = lgn_block_passes(block, passes);
    bool wants_more = list_uncovered(listing, block->position);
    for (int i = 0; wants_more && i < count; i++)
        wants_more =
            list(listing, passes[i], i + 1 < count ? passes[i + 1].position : lgn_block_end(block));
    return wants_more;
}

/* A writer's open block is written over as it grows, so a read can catch it half changed. */
static bool is_valid_or_was_torn(const struct lgn_index *index, int64_t slot,
                                 struct lgn_block *block)
{
    enum { TRIES = 3 };
    bool is_valid = lgn_block_is_valid(block, &index->entry);
    for (int tries = 0; !is_valid && index->state.count == LGN_INDEX_GROWING && tries < TRIES;
         tries++)
        is_valid = lgn_index_get(index, slot, block) > 0;
    return is_valid;
}

int lgn_store_arrivals(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                       int64_t limit, int64_t *position, struct lgn_arrival *arrivals, int capacity)
{
    struct listing listing = {arrivals, 0, capacity, limit, *position, {0}};
    struct lgn_index index;
    struct lgn_block blocks[LGN_SCANNER_BLOCKS];
    int64_t slot = 0;
    int rc = lgn_index_open(&index, lgn_store_disk(store), entry, 0);
    if (rc >= 0)
        rc = lgn_index_seek(&index, *position, &slot);
    /* What no block covers goes by the one before it. */
    int64_t before = slot - 1;
    if (rc >= 0 && (rc = lgn_index_previous_valid(&index, &before, blocks)) > 0)
        slot = before;
    bool ends_damaged = false;
    int wanted = (int)lgn_min(LGN_SCANNER_BLOCKS, capacity + 2); /* Some callers want only one. */
    for (bool wants_more = true; rc >= 0 && wants_more; slot += rc) {
        rc = lgn_index_read(&index, slot, blocks, wanted, 0);
        wanted = LGN_SCANNER_BLOCKS;
        const bool may_follow = index.state.count == LGN_INDEX_GROWING && !ends_damaged;
        const int64_t settled = may_follow ? lgn_min(index.state.run_position, limit) : limit;
        if (rc == 0 && list_uncovered(&listing, settled))
            listing.next = lgn_max(listing.next, settled);
        wants_more = rc > 0;
        for (int i = 0; wants_more && i < rc; i++) {
            ends_damaged = !is_valid_or_was_torn(&index, slot + i, &blocks[i]);
            if (!ends_damaged && blocks[i].time.time_ns > 0)
                wants_more = list_block(&listing, &blocks[i]);
            else if (!ends_damaged && listing.last.time_ns == 0)
                listing.next = lgn_max(listing.next, lgn_min(lgn_block_end(&blocks[i]), limit));
        }
    }
    lgn_index_close(&index);
    *position = listing.next;
    return rc < 0 ? rc : listing.count;
}

/* ---- Bounds ---- */

/* Of the first arrival from `position` on. */
static int order_from(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                      int64_t position, int64_t limit, int64_t *order_ns)
{
    struct lgn_arrival arrival;
    const int count = lgn_store_arrivals(store, entry, limit, &position, &arrival, 1);
    if (count > 0)
        *order_ns = lgn_order_of(arrival.time_ns, arrival.shift_ns);
    return count;
}

static int find_bounds(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                       int64_t since_ms, int64_t until_ms, struct lgn_order_bounds *bounds)
{
    const struct lgn_time_range range = {since_ms, until_ms ? until_ms : INT64_MAX};
    int rc = since_ms || until_ms
                 ? lgn_store_seek_range(store, entry, bounds->to, range, &bounds->from, &bounds->to)
                 : 0;
    if (rc < 0 || bounds->from >= bounds->to ||
        (rc = order_from(store, entry, bounds->from, bounds->to, &bounds->first_ns)) <= 0)
        return rc;
    bounds->last_ns = INT64_MAX;
    if (!lgn_entry_is_active(entry))
        rc = order_from(store, entry, bounds->to - LGN_FRAME_HEADER, bounds->to, &bounds->last_ns);
    bounds->last_ns = lgn_max(bounds->last_ns, bounds->first_ns);
    return rc;
}

void lgn_store_order_bounds(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                            int64_t limit, int64_t since_ms, int64_t until_ms,
                            struct lgn_order_bounds *bounds)
{
    const struct lgn_order_bounds untimed = {LGN_NO_TIME, LGN_NO_TIME, entry->start_position,
                                             limit};
    *bounds = untimed;
    const int rc = find_bounds(store, entry, since_ms, until_ms, bounds);
    if (rc == -ENODATA)
        *bounds = untimed;
    else if (rc < 0)
        *bounds = (struct lgn_order_bounds){LGN_NO_TIME + 1, INT64_MAX, untimed.from, untimed.to};
}
