#include "store/scan.h"

#include "store/catalog/intent.h"
#include "store/read/scanner.h"
#include "store/read/tail.h"

int64_t lgn_store_find_end(const struct lgn_store *store, const struct lgn_catalog_entry *entry)
{
    if (!lgn_entry_is_active(entry))
        return entry->stop_position;
    /* Until the index says where an extension begins, damage before that would pass for the end. */
    struct lgn_step_record step = {0};
    const int rc = lgn_intent_find(lgn_store_disk(store), entry->id, LGN_STEP_WRITE_INDEX, &step);
    const int64_t end = rc < 0 ? rc : lgn_tail_stop(lgn_store_disk(store), entry);
    return end >= 0 && step.index.count == LGN_INDEX_GROWING ? lgn_max(end, step.index.run_position)
                                                             : end;
}

int lgn_store_scan(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                   int64_t *position, int64_t limit, lgn_scan_handler *handler, void *context)
{
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, lgn_store_disk(store), entry, *position);
    scanner.skips_padding = true;
    const int rc = lgn_scanner_walk(&scanner, limit, handler, context);
    *position = scanner.position;
    lgn_scanner_close(&scanner);
    return rc;
}
