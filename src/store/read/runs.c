#include "store/runs.h"

#include "store/scan.h"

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
