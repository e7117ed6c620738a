#include "store/scan.h"

#include "store/read/scanner.h"
#include "store/read/tail.h"

int64_t lgn_store_find_end(const struct lgn_store *store, const struct lgn_catalog_entry *entry)
{
    return lgn_tail_stop(lgn_store_disk(store), entry);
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
