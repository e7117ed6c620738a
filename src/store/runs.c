#include "store/runs.h"

#include "store/index/index.h"
#include "store/scan.h"

static int find_run(const struct lgn_index *index, int64_t byte, uint64_t *run)
{
    const struct lgn_index_state *state = &index->state;
    if (state->count == LGN_INDEX_GROWING && byte >= state->run_position) {
        *run = state->block_run_id;
        return 0;
    }
    struct lgn_block before;
    struct lgn_block after;
    int64_t slot = 0;
    const int64_t count = lgn_index_count(index);
    int rc = count < 0 ? (int)count : lgn_index_seek(index, byte, &slot);
    int64_t slot_before = slot - 1;
    if (rc < 0 || (rc = lgn_index_next_valid(index, &slot, count, &after)) <= 0)
        return rc;
    /* Where a block is damaged, a run that wrote on both sides of it wrote that too. */
    if (after.position <= byte ||
        ((rc = lgn_index_previous_valid(index, &slot_before, &before)) > 0 &&
         before.run_id == after.run_id))
        *run = after.run_id;
    return rc;
}

int lgn_store_run_at(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                     int64_t position, uint64_t *run)
{
    *run = 0;
    if (position <= 0 || (!lgn_entry_is_active(entry) && position > entry->stop_position))
        return 0;
    struct lgn_index index;
    int rc = lgn_index_open(&index, lgn_store_disk(store), entry, 0);
    if (rc >= 0)
        rc = find_run(&index, position - 1, run);
    lgn_index_close(&index);
    return rc < 0 ? rc : 0;
}

/* The position nearest to `far` that is still in the run of `near`. */
static int64_t find_edge(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                         int64_t near, int64_t far, uint64_t *run)
{
    int rc = lgn_store_run_at(store, entry, near, run);
    for (int64_t probe = far; rc == 0 && probe != near;) {
        uint64_t found = 0;
        rc = lgn_store_run_at(store, entry, probe, &found);
        *(found == *run ? &near : &far) = probe;
        probe = near + (far - near) / LGN_FRAME_HEADER / 2 * LGN_FRAME_HEADER;
    }
    return rc < 0 ? rc : near;
}

int64_t lgn_store_run_start(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                            int64_t position, uint64_t *run)
{
    const int64_t first =
        find_edge(store, entry, position, entry->start_position + LGN_FRAME_HEADER, run);
    return first < 0 ? first : first - LGN_FRAME_HEADER;
}

int64_t lgn_store_run_end(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                          int64_t position, int64_t limit, uint64_t *run)
{
    return find_edge(store, entry, position, limit, run);
}
