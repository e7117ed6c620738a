/* Lists a recording's arrival times, from its index. Blocking. */
#include "store/read/scanner.h"
#include "store/scan.h"
#include "store/timestamper.h"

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
    const bool is_new = !listing->count || last.epoch_ms != arrival.epoch_ms ||
                        last.shift_ms != arrival.shift_ms || last.wait_ms < arrival.wait_ms ||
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
    return !arrival.epoch_ms || end <= listing->next || list(listing, arrival, end);
}

static bool list_block(struct listing *listing, const struct lgn_block *block)
{
    const int64_t epoch_ms = block->time.time_ns / LGN_MS;
    const int64_t wait_ms = epoch_ms - lgn_block_earliest_ns(&block->time) / LGN_MS;
    const struct lgn_arrival arrival = {block->position, epoch_ms, block->time.shift_ns / LGN_MS,
                                        (int32_t)lgn_min(wait_ms, INT32_MAX),
                                        !!(block->flags & LGN_BLOCK_UNTIMED)};
    return list_uncovered(listing, block->position) && list(listing, arrival, lgn_block_end(block));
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
    slot -= rc >= 0 && slot > index.state.first;
    for (bool wants_more = true; rc >= 0 && wants_more; slot += rc) {
        rc = lgn_index_read(&index, slot, blocks, LGN_SCANNER_BLOCKS, 0);
        if (rc == 0 && index.state.count != LGN_INDEX_GROWING && list_uncovered(&listing, limit))
            listing.next = limit;
        wants_more = rc > 0;
        for (int i = 0; wants_more && i < rc; i++)
            if (lgn_block_is_valid(&blocks[i], entry) && blocks[i].time.time_ns > 0)
                wants_more = list_block(&listing, &blocks[i]);
    }
    lgn_index_close(&index);
    *position = listing.next;
    return rc < 0 ? rc : listing.count;
}
