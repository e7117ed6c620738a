#include "store/change/rewrite.h"

#include <stdlib.h>

#include "base/assert.h"
#include "store/format/names.h"

enum { CHUNK = 256 * 1024, LENGTH_MIN = 4096 };

/* Goes through both lists in order of id. */
struct order {
    const struct lgn_catalog *catalog;
    size_t live, purged;
    struct lgn_catalog_slot *inserted; /* Until it is taken. */
    int64_t next_id;                   /* Purged entries from here on are left out. */
};

struct placed {
    struct lgn_catalog_slot *slot;
    enum lgn_entry_state state;
    int32_t size;
};

static bool take_next(struct order *order, struct placed *placed)
{
    const struct lgn_catalog *catalog = order->catalog;
    struct lgn_catalog_slot *live = lgn_list_at(&catalog->slots, order->live);
    struct lgn_catalog_slot *purged = lgn_list_at(&catalog->purged, order->purged);
    if (purged && purged->entry.id >= order->next_id)
        purged = NULL;
    if (order->inserted && (!live || order->inserted->entry.id < live->entry.id))
        live = order->inserted;
    if (purged && (!live || purged->entry.id < live->entry.id)) {
        *placed = (struct placed){purged,
                                  purged->is_hidden ? (enum lgn_entry_state)purged->hidden_state
                                                    : LGN_ENTRY_DELETED,
                                  lgn_entry_size(&purged->entry, catalog->alignment)};
        order->purged++;
        return true;
    }
    if (!live)
        return false;
    order->purged += purged && purged->entry.id == live->entry.id;
    if (live == order->inserted)
        order->inserted = NULL;
    else
        order->live++;
    *placed = (struct placed){live, LGN_ENTRY_VALID, live->size};
    return true;
}

static void encode(const struct placed *placed, uint8_t *image)
{
    const struct lgn_catalog_slot *slot = placed->slot;
    const enum lgn_checksum checksum = slot->has_crc32 ? LGN_CHECKSUM_CRC32 : LGN_CHECKSUM_CRC32C;
    struct lgn_catalog_entry entry = slot->entry;
    if (slot->pending_stop.exists)
        entry.stop_position = entry.stop_timestamp = LGN_STILL_ACTIVE;
    LGN_CHECK(placed->state != LGN_ENTRY_VALID || lgn_entry_check(&entry) >= 0);
    /* One that stock hid gets no checksum that says that Longeron purged it. */
    lgn_entry_encode(&entry, slot->is_hidden ? LGN_ENTRY_VALID : placed->state, checksum, image,
                     placed->size);
    lgn_put_i32(image + offsetof(struct lgn_entry_header, state), (int32_t)placed->state);
}

static int write_entries(const struct lgn_file *file, struct order order, int64_t next_id)
{
    uint8_t *bytes = malloc(CHUNK + LGN_ENTRY_MAX);
    if (!bytes)
        return lgn_fail_no_memory();
    const struct lgn_catalog_header header =
        lgn_catalog_header_of(next_id, order.catalog->alignment, order.catalog->is_compressed);
    memcpy(bytes, &header, sizeof header);
    int64_t offset = 0, used = sizeof header;
    int rc = 0;
    for (struct placed placed; rc >= 0 && take_next(&order, &placed);) {
        encode(&placed, bytes + used);
        used += placed.size;
        if (offset + used + LGN_ENTRY_HEADER > INT32_MAX) {
            rc = lgn_fail(-ENOSPC, "the catalog has reached 2 GiB, the most that its format "
                                   "allows; purge some recordings");
        } else if (used >= CHUNK) {
            rc = lgn_file_write(file, bytes, used, offset);
            offset += used;
            used = 0;
        }
    }
    /* Written, not left as a hole, so that a purge on a full disk needs no new block. */
    const int64_t zeros = lgn_max(LGN_ENTRY_HEADER, LENGTH_MIN - offset - used);
    memset(bytes + used, 0, (size_t)zeros);
    if (rc >= 0 && (rc = lgn_file_write(file, bytes, used + zeros, offset)) >= 0)
        rc = lgn_file_resize(file, offset + used + zeros);
    free(bytes);
    return rc;
}

int lgn_catalog_replace(struct lgn_changer *changer)
{
    struct lgn_disk *disk = changer->config.disk;
    struct order order = {
        .catalog = changer->catalog, .inserted = changer->inserted, .next_id = changer->next_id};
    struct lgn_file file;
    int rc = lgn_file_open(&file, disk, LGN_NEW_CATALOG_NAME, LGN_DISK_CREATE | LGN_DISK_IN_PLACE);
    if (rc >= 0 && (rc = write_entries(&file, order, changer->next_id)) >= 0 &&
        changer->intent.syncs)
        rc = lgn_file_sync(&file, LGN_FOR_NEW_CATALOG);
    lgn_file_close(&file);
    if (rc >= 0 && (rc = lgn_disk_rename(disk, LGN_NEW_CATALOG_NAME, LGN_CATALOG_NAME)) == 0)
        rc = -ENOENT;
    if (rc < 0) {
        lgn_disk_discard(disk, LGN_NEW_CATALOG_NAME);
        return rc;
    }
    changer->catalog->dead_bytes = 0;
    changer->catalog_end = sizeof(struct lgn_catalog_header);
    for (struct placed placed; take_next(&order, &placed);) {
        placed.slot->offset = changer->catalog_end;
        placed.slot->size = placed.size;
        changer->catalog_end += placed.size;
    }
    return 0;
}

int lgn_catalog_rewrite(struct lgn_changer *changer)
{
    struct lgn_disk *disk = changer->config.disk;
    int rc = lgn_changer_retry(changer);
    if (rc < 0 || (rc = lgn_catalog_replace(changer)) < 0)
        return rc;
    LGN_CHECK(!changer->intent.may_hold_steps);
    lgn_guard_remember(&changer->guard, disk);
    /* If this fails, no intent is written until it has been done. */
    rc = changer->intent.syncs ? lgn_disk_sync_directory(disk, ".", LGN_FOR_NAMES_BEFORE) : 0;
    changer->has_new_names |= rc < 0;
    return rc;
}
