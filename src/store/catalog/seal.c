#include "store/catalog/seal.h"

#include "store/format/block.h"
#include "store/format/names.h"

#define NAME LGN_OWN_DIRECTORY "/catalog-seal"
#define MAGIC "LGNCSEAL"
enum { VERSION = 1 };

struct record {
    uint32_t crc;
    int32_t version;
    char magic[8];
    struct lgn_catalog_seal seal;
};
static_assert(sizeof(struct record) == 40, "catalog seal layout");

int lgn_catalog_seal_read(struct lgn_disk *disk, struct lgn_catalog_seal *seal)
{
    struct record record = {0};
    struct lgn_file file;
    int64_t rc = lgn_file_open(&file, disk, NAME, 0);
    if (rc >= 0)
        rc = lgn_file_read(&file, &record, sizeof record, 0);
    lgn_file_close(&file);
    const bool is_intact = lgn_record_is_intact(&record, sizeof record) &&
                           memcmp(record.magic, MAGIC, sizeof record.magic) == 0 &&
                           record.version == VERSION && record.seal.next_id >= 0 &&
                           record.seal.next_id < LGN_STORED_MAX;
    *seal = is_intact ? record.seal : (struct lgn_catalog_seal){0};
    return rc < 0 && rc != -ENOENT && rc != -EIO && rc != -EACCES ? (int)rc : is_intact;
}

int lgn_catalog_seal_write(struct lgn_disk *disk, const struct lgn_catalog_seal *seal, bool syncs)
{
    struct record record = {.version = VERSION, .seal = *seal};
    memcpy(record.magic, MAGIC, sizeof record.magic);
    lgn_record_stamp(&record, sizeof record);
    struct lgn_file file;
    int rc = lgn_file_open(&file, disk, NAME, LGN_DISK_CREATE);
    if (rc >= 0)
        rc = lgn_file_write(&file, &record, sizeof record, 0);
    if (rc >= 0 && syncs)
        rc = lgn_file_sync(&file, LGN_FOR_CATALOG);
    lgn_file_close(&file);
    return rc;
}

int lgn_catalog_seal_break(struct lgn_disk *disk)
{
    struct lgn_catalog_seal seal;
    int rc = lgn_catalog_seal_read(disk, &seal);
    if (rc <= 0 || !(seal.flags & LGN_SEAL_UNBROKEN))
        return (int)lgn_min(rc, 0);
    seal.flags &= ~(uint32_t)LGN_SEAL_UNBROKEN;
    if (lgn_catalog_seal_write(disk, &seal, true) >= 0)
        return 0;
    rc = lgn_disk_remove(disk, NAME); /* That needs no room. */
    return rc < 0 ? rc : lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_OWN_NAMES_BEFORE);
}
