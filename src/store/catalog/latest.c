#include "store/catalog/latest.h"

#include <stdlib.h>

int lgn_latest_read(struct lgn_latest *latest, struct lgn_disk *disk)
{
    struct lgn_catalog_cursor cursor = {.disk = disk};
    struct lgn_stored_entry stored;
    int rc = lgn_catalog_cursor_open(&cursor);
    if (rc >= 0)
        rc = lgn_catalog_cursor_find(&cursor, latest->id, latest->offset, &stored);
    free(latest->slot);
    latest->slot = rc > 0 ? lgn_catalog_slot_new(&stored.entry, stored.offset, stored.size) : NULL;
    latest->offset = rc > 0 ? stored.offset : 0;
    latest->is_live = rc > 0 && stored.state != LGN_ENTRY_DELETED;
    latest->is_sound =
        rc > 0 && stored.state == LGN_ENTRY_VALID &&
        (stored.integrity == LGN_CHECKSUM_HOLDS || stored.integrity == LGN_CHECKSUM_UNSET);
    latest->is_changing = rc > 0 && stored.is_changing;
    latest->sequence = cursor.intent.sequence;
    lgn_catalog_cursor_close(&cursor);
    if (rc > 0 && !latest->slot)
        return lgn_fail_no_memory();
    return rc == -ENOENT ? 0 : (int)lgn_min(rc, 0);
}
