#include "store/membership.h"

#include "base/random.h"
#include "store/format/names.h"

#define NAME LGN_OWN_DIRECTORY "/membership"
#define NEW_NAME NAME ".new"
#define MAGIC "LGNMEMBR"

enum { VERSION = 1 };

struct record {
    uint32_t crc;
    int32_t version;
    char magic[8];
    int64_t number;
    uint32_t directory_id, unused;
    struct lgn_membership membership;
};
static_assert(sizeof(struct record) == 352, "membership layout: it lies in one sector");

uint64_t lgn_membership_new_id(void)
{
    return lgn_random_seed() >> 1 | 1;
}

static bool is_intact(const struct record *record)
{
    return lgn_record_is_intact(record, sizeof *record) &&
           memcmp(record->magic, MAGIC, sizeof record->magic) == 0;
}

static bool is_sound(const struct record *record)
{
    const struct lgn_membership *membership = &record->membership;
    return record->number > 0 && record->number <= LGN_STORED_MAX && membership->member_id != 0 &&
           membership->epoch.number >= 0 && membership->epoch.number <= LGN_STORED_MAX &&
           membership->part >= LGN_PART_PRIMARY && membership->part <= LGN_PART_BACKUP &&
           membership->heard_ms >= 0 && membership->heard_ms <= LGN_STORED_MAX &&
           memchr(membership->peer, 0, sizeof membership->peer);
}

int64_t lgn_membership_load(struct lgn_membership *membership, struct lgn_disk *disk)
{
    *membership = (struct lgn_membership){0};
    struct lgn_file file;
    int64_t rc = lgn_file_open(&file, disk, NAME, 0);
    if (rc < 0)
        return rc == -ENOENT || rc == -ENOTDIR ? 0 : rc;
    struct record last = {0};
    for (int64_t half = 0; rc >= 0 && half < 2; half++) {
        struct record record = {0};
        rc = lgn_file_read(&file, &record, sizeof record, half * LGN_DISK_PAGE);
        if (rc >= 0 && is_intact(&record) && record.version != VERSION)
            rc = lgn_fail(-EPROTO, "%s/" NAME " was written by a later Longeron; use that release",
                          disk->path);
        else if (is_intact(&record) && is_sound(&record) && record.number > last.number)
            last = record;
    }
    lgn_file_close(&file);
    if (rc < 0)
        return rc;
    if (last.number == 0)
        return lgn_fail(-EBADMSG, "%s/" NAME " is damaged", disk->path);
    *membership = last.membership;
    if (last.directory_id != disk->directory_id) /* It may be older than what was known of it. */
        membership->member_id = lgn_membership_new_id();
    return last.number;
}

/* Both halves get it, one after the other, so that damage to one brings back no older epoch. */
static int write_halves(const struct lgn_file *file, const struct record *record, bool is_new)
{
    int rc = 0;
    for (int64_t half = 0; rc >= 0 && half < 2; half++) {
        rc = lgn_file_write(file, record, sizeof *record, half * LGN_DISK_PAGE);
        if (rc >= 0 && (!is_new || half == 1))
            rc = lgn_file_sync(file, LGN_FOR_CHECKPOINT);
    }
    return rc;
}

static int create(struct lgn_disk *disk, const struct record *record)
{
    struct lgn_file file = {0};
    int rc = lgn_disk_make_directory(disk, LGN_OWN_DIRECTORY);
    if (rc >= 0 &&
        (rc = lgn_file_open(&file, disk, NEW_NAME, LGN_DISK_CREATE | LGN_DISK_IN_PLACE)) >= 0)
        rc = write_halves(&file, record, true);
    lgn_file_close(&file);
    if (rc < 0 || (rc = lgn_disk_rename(disk, NEW_NAME, NAME)) < 0) {
        lgn_disk_discard(disk, NEW_NAME);
        return rc;
    }
    rc = lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_CHECKPOINT);
    return rc < 0 ? rc : lgn_disk_sync_directory(disk, ".", LGN_FOR_CHECKPOINT);
}

int lgn_membership_save(const struct lgn_membership *membership, struct lgn_disk *disk,
                        int64_t number)
{
    struct record record = {.version = VERSION,
                            .number = number,
                            .directory_id = disk->directory_id,
                            .membership = *membership};
    memcpy(record.magic, MAGIC, sizeof record.magic);
    lgn_record_stamp(&record, sizeof record);
    struct lgn_file file = {0};
    int rc = number == 1 ? -ENOENT : lgn_file_open(&file, disk, NAME, LGN_DISK_WRITABLE);
    if (rc == -ENOENT)
        return create(disk, &record);
    if (rc >= 0)
        rc = write_halves(&file, &record, false);
    lgn_file_close(&file);
    return rc;
}
