#include "store/scan.h"

#include "store/read/source.h"
#include "store/read/tail.h"
#include "store/store_internal.h"

int64_t lgn_store_find_end(const struct lgn_store *store, const struct lgn_catalog_entry *entry)
{
    if (!lgn_entry_is_active(entry))
        return entry->stop_position;
    struct lgn_segment_list segments = {0};
    struct lgn_tail tail;
    const int rc = lgn_tail_find(&tail, store->config.disk, entry, &segments);
    lgn_segment_list_free(&segments);
    return rc < 0 ? rc : tail.stop;
}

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
    int rc = lgn_index_open(&index, store->config.disk, entry, 0);
    if (rc >= 0)
        rc = find_run(&index, position - 1, run);
    lgn_index_close(&index);
    return rc < 0 ? rc : 0;
}

struct scan {
    lgn_scan_handler *handler;
    void *context;
};

static int pass_on_data(void *context, const struct lgn_frame *frame, int64_t position)
{
    const struct scan *scan = context;
    return frame->type == LGN_FRAME_PAD ? 0 : scan->handler(scan->context, frame, position);
}

int lgn_store_scan(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                   int64_t *position, int64_t limit, lgn_scan_handler *handler, void *context)
{
    struct lgn_source source;
    lgn_source_init(&source, store->config.disk, entry, *position);
    const int rc = lgn_source_walk(&source, limit, pass_on_data, &(struct scan){handler, context});
    *position = source.position;
    lgn_source_close(&source);
    return rc;
}
