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
    return rc < 0 ? rc : tail.end;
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
