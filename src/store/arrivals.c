/* Lists a recording's arrival times, from its index. Blocking. */
#include "store/read/scanner.h"
#include "store/scan.h"
#include "store/timestamper.h"

struct listing {
    struct lgn_arrival *arrivals;
    int count, capacity;
    int64_t limit, next;
};

/* Returns false once the listing is complete. */
static bool list_block(struct listing *listing, const struct lgn_block *block)
{
    const int64_t epoch_ms = block->time.time_ns / LGN_MS;
    const struct lgn_arrival arrival = {.position = block->position,
                                        .epoch_ms = epoch_ms,
                                        .shift_ms = block->time.shift_ns / LGN_MS,
                                        .wait_ms = epoch_ms -
                                                   lgn_block_earliest_ns(&block->time) / LGN_MS};
    const struct lgn_arrival *last = listing->count ? &listing->arrivals[listing->count - 1] : NULL;
    const bool is_new = !last || last->epoch_ms != epoch_ms || last->shift_ms != arrival.shift_ms ||
                        last->wait_ms < arrival.wait_ms;
    if (block->position >= listing->limit || (is_new && listing->count == listing->capacity)) {
        listing->next = lgn_min(block->position, listing->limit);
        return false;
    }
    if (is_new)
        listing->arrivals[listing->count++] = arrival;
    listing->next = lgn_min(lgn_block_end(block), listing->limit);
    return true;
}

int lgn_store_arrivals(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                       int64_t limit, int64_t *position, struct lgn_arrival *arrivals, int capacity)
{
    struct listing listing = {arrivals, 0, capacity, limit, *position};
    struct lgn_index index;
    struct lgn_block blocks[LGN_SCANNER_BLOCKS];
    int64_t slot = 0;
    int rc = lgn_index_open(&index, lgn_store_disk(store), entry, 0);
    if (rc >= 0)
        rc = lgn_index_seek(&index, *position, &slot);
    for (bool wants_more = true; rc >= 0 && wants_more; slot += rc) {
        rc = lgn_index_read(&index, slot, blocks, LGN_SCANNER_BLOCKS, 0);
        if (rc == 0 && index.state.count != LGN_INDEX_GROWING)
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
