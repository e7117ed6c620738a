#include "store/clock/history_file.h"

#include "base/clock.h"
#include "store/format/checksum.h"
#include "store/format/names.h"

#define NAME LGN_OWN_DIRECTORY "/clock"
#define MAGIC "LGNCLOCK"

enum { VERSION = 1, HALF = 3 * LGN_DISK_PAGE };

struct record {
    uint32_t crc;
    int32_t version;
    char magic[8];
    int64_t number;
    struct lgn_clock_history history;
};
static_assert(sizeof(struct record) == 56 + 32 * LGN_CLOCK_SPANS_MAX, "clock history layout");
static_assert(sizeof(struct record) <= HALF, "clock history layout");

struct lgn_clock_reading lgn_clock_read(const struct lgn_disk *disk)
{
    const struct lgn_time now = lgn_time_since_boot();
    return (struct lgn_clock_reading){.boot_id = disk->boot_id,
                                      .boot_ms = now.ns / LGN_MS,
                                      .epoch_ms = lgn_epoch_ms(now),
                                      .is_synchronised = lgn_clock_is_synchronised()};
}

static bool is_valid(const struct record *record)
{
    return lgn_record_is_intact(record, sizeof *record) && record->version == VERSION &&
           memcmp(record->magic, MAGIC, sizeof record->magic) == 0 && record->number >= 1 &&
           record->number <= LGN_STORED_MAX && lgn_clock_history_is_sound(&record->history);
}

int64_t lgn_clock_history_load(struct lgn_clock_history *history, struct lgn_disk *disk)
{
    *history = (struct lgn_clock_history){0};
    struct lgn_file file;
    int64_t rc = lgn_file_open(&file, disk, NAME, 0);
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    int64_t number = 0;
    for (int64_t half = 0; rc >= 0 && half < 2; half++) {
        struct record record;
        rc = lgn_file_read(&file, &record, sizeof record, half * HALF);
        if (rc == (int64_t)sizeof record && is_valid(&record) && record.number > number) {
            number = record.number;
            *history = record.history;
        }
    }
    lgn_file_close(&file);
    if (number > 0)
        return number;
    return rc < 0 ? rc : lgn_fail(-EBADMSG, "%s/" NAME " is damaged", disk->path);
}

int lgn_clock_history_load_to_now(struct lgn_clock_history *history, struct lgn_disk *disk)
{
    const int64_t rc = lgn_clock_history_load(history, disk);
    if (rc < 0 && rc != -EBADMSG)
        return (int)rc;
    (void)lgn_clock_history_resume(history, lgn_clock_read(disk));
    return 0;
}

int lgn_clock_history_save(const struct lgn_clock_history *history, struct lgn_disk *disk,
                           int64_t number)
{
    struct record record = {.version = VERSION, .number = number, .history = *history};
    memcpy(record.magic, MAGIC, sizeof record.magic);
    lgn_record_stamp(&record, sizeof record);

    struct lgn_file file = {0};
    int rc = number == 1 ? lgn_disk_make_directory(disk, LGN_OWN_DIRECTORY) : 0;
    if (rc >= 0)
        rc = lgn_file_open(&file, disk, NAME, LGN_DISK_CREATE);
    if (rc >= 0)
        rc = lgn_file_write(&file, &record, sizeof record, number % 2 * HALF);
    /* The first save fills both halves, so that no later one needs space. */
    if (rc >= 0 && number == 1)
        rc = lgn_file_write(&file, &record, sizeof record, 0);
    if (rc >= 0)
        rc = lgn_file_sync(&file, LGN_FOR_CHECKPOINT);
    lgn_file_close(&file);
    if (rc >= 0 && number == 1)
        rc = lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_OWN_NAMES_BEFORE);
    return rc;
}
