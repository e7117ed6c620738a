#include "store/scan.h"

#include "store/catalog/intent.h"
#include "store/read/scanner.h"
#include "store/read/tail.h"

/* While a server begins or ends a run, the index does not fit the entry, and damage would pass for
 * the end. Gives how far the recording is known to reach all the same, or 0. */
static int64_t find_least_end(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                              const struct lgn_step_record *step)
{
    struct lgn_index index;
    const int rc = lgn_index_open(&index, disk, entry, 0);
    const int64_t stop = rc < 0                                ? rc
                         : lgn_index_has_stopped_since(&index) ? index.copy.stop_position
                                                               : 0;
    lgn_index_close(&index);
    return stop >= 0 && step->index.count == LGN_INDEX_GROWING
               ? lgn_max(stop, step->index.run_position)
               : stop;
}

int64_t lgn_store_find_end(const struct lgn_store *store, const struct lgn_catalog_entry *entry)
{
    if (!lgn_entry_is_active(entry))
        return entry->stop_position;
    /* An extension leaves the intent only once it is in the index, so the intent is read first. */
    struct lgn_disk *disk = lgn_store_disk(store);
    struct lgn_step_record step = {0};
    const int rc = lgn_intent_find(disk, entry->id, LGN_STEP_WRITE_INDEX, &step);
    const int64_t end = rc < 0 ? rc : lgn_tail_stop(disk, entry);
    const int64_t least = end < 0 ? end : find_least_end(disk, entry, &step);
    return least < 0 ? least : lgn_max(end, least);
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
