#include "store/clock/hold.h"

#include "store/format/checksum.h"

#define NEW_NAME LGN_HOLD_NAME ".new"
#define MAGIC "LGNMHOLD"

enum { VERSION = 1, COPIES = 2 };

struct record {
    uint32_t crc;
    int32_t version;
    char magic[8];
    struct lgn_hold hold;
};
static_assert(sizeof(struct record) == 416, "hold layout: it lies in one sector");

/* ---- Judging ---- */

int64_t lgn_hold_until_epoch_ms(const struct lgn_hold *hold, int64_t first_ms, int64_t last_ms)
{
    if (hold->is_unknown)
        return LGN_HOLD_FOR_EVER;
    int64_t until_ms = last_ms + hold->age_ms;
    for (uint32_t i = 0; i < hold->count; i++) {
        const struct lgn_earlier_hold *earlier = &hold->earlier[i];
        if (lgn_min(first_ms, last_ms) <= earlier->ended_ms)
            until_ms = lgn_max(until_ms, lgn_min(last_ms, earlier->ended_ms) + earlier->age_ms);
    }
    return until_ms;
}

int64_t lgn_hold_until(const struct lgn_hold *hold, const struct lgn_clock_history *history,
                       int64_t first_ms, int64_t last_ms)
{
    struct lgn_hold steady = *hold;
    for (uint32_t i = 0; i < hold->count; i++) {
        const int64_t ended_ms = lgn_clock_history_date(history, hold->earlier[i].ended_ms);
        steady.earlier[i].ended_ms = ended_ms == LGN_CLOCK_UNKNOWN ? INT64_MAX : ended_ms;
    }
    return lgn_hold_until_epoch_ms(&steady, first_ms, last_ms);
}

/* ---- Changing ---- */

static bool has_earlier(const struct lgn_hold *hold, struct lgn_earlier_hold earlier)
{
    for (uint32_t i = 0; i < hold->count; i++)
        if (hold->earlier[i].ended_ms == earlier.ended_ms &&
            hold->earlier[i].age_ms >= earlier.age_ms)
            return true;
    return false;
}

static void add_earlier(struct lgn_hold *hold, struct lgn_earlier_hold earlier)
{
    if (earlier.age_ms <= hold->age_ms || has_earlier(hold, earlier))
        return;
    if (hold->count == LGN_HOLD_EARLIER_MAX) { /* The last is made to cover both. */
        const struct lgn_earlier_hold last = hold->earlier[--hold->count];
        earlier.ended_ms = lgn_max(earlier.ended_ms, last.ended_ms);
        earlier.age_ms = lgn_max(earlier.age_ms, last.age_ms);
    }
    hold->earlier[hold->count++] = earlier;
}

static void add_each_earlier(struct lgn_hold *hold, const struct lgn_hold *other)
{
    for (uint32_t i = 0; i < other->count; i++)
        add_earlier(hold, other->earlier[i]);
}

void lgn_hold_set_age(struct lgn_hold *hold, int64_t age_ms, int64_t epoch_ms)
{
    if (hold->is_unknown)
        return;
    const struct lgn_hold before = *hold;
    *hold = (struct lgn_hold){.age_ms = age_ms};
    add_each_earlier(hold, &before);
    add_earlier(hold, (struct lgn_earlier_hold){lgn_max(epoch_ms, 0), before.age_ms});
}

/* Whether the source tells when the age that the copy last knew of came to an end. */
static bool tells_the_end(const struct lgn_hold *source, const struct lgn_hold *copy)
{
    for (uint32_t i = 0; i < source->count; i++)
        if (source->earlier[i].age_ms >= copy->age_ms && !has_earlier(copy, source->earlier[i]))
            return true;
    return false;
}

void lgn_hold_follow(struct lgn_hold *hold, const struct lgn_hold *source, int64_t least_ms,
                     int64_t epoch_ms)
{
    if (!lgn_hold_is_set(source) || (source->is_unknown && lgn_hold_is_set(hold)))
        return;
    if (source->is_unknown) {
        *hold = (struct lgn_hold){.is_unknown = true};
        return;
    }
    const struct lgn_hold before = *hold;
    *hold = (struct lgn_hold){.age_ms = lgn_max(source->age_ms, least_ms)};
    add_each_earlier(hold, &before);
    add_each_earlier(hold, source);
    if (!tells_the_end(source, &before))
        add_earlier(hold, (struct lgn_earlier_hold){lgn_max(epoch_ms, 0), before.age_ms});
}

/* ---- The file ---- */

static bool is_age(int64_t age_ms)
{
    return age_ms >= 0 && age_ms <= LGN_HOLD_AGE_MAX_MS;
}

static bool is_sound(const struct lgn_hold *hold)
{
    bool is_sound =
        is_age(hold->age_ms) && hold->is_unknown <= 1 && hold->count <= LGN_HOLD_EARLIER_MAX;
    for (uint32_t i = 0; is_sound && i < hold->count; i++)
        is_sound = is_age(hold->earlier[i].age_ms) && hold->earlier[i].ended_ms >= 0 &&
                   hold->earlier[i].ended_ms <= LGN_STORED_MAX;
    return is_sound;
}

int lgn_hold_decode(struct lgn_hold *hold, struct lgn_span bytes)
{
    if (bytes.length != sizeof *hold)
        return -EBADMSG;
    memcpy(hold, bytes.bytes, sizeof *hold);
    return is_sound(hold) ? 0 : -EBADMSG;
}

/* Returns 1 if that copy is good, and 0 if it is damaged. */
static int read_copy(struct lgn_hold *hold, const struct lgn_file *file, int64_t copy)
{
    struct record record = {0};
    const int64_t rc = lgn_file_read(file, &record, sizeof record, copy * LGN_DISK_PAGE);
    if (rc < 0)
        return rc == -EIO ? 0 : (int)rc;
    if (!lgn_record_is_intact(&record, sizeof record) ||
        memcmp(record.magic, MAGIC, sizeof record.magic) != 0)
        return 0;
    if (record.version != VERSION)
        return lgn_fail(-EPROTO,
                        "%s/" LGN_HOLD_NAME " was written by a later Longeron; use that release",
                        file->disk->path);
    if (!is_sound(&record.hold))
        return 0;
    *hold = record.hold;
    return 1;
}

int lgn_hold_load(struct lgn_hold *hold, struct lgn_disk *disk)
{
    struct lgn_file file;
    int rc = lgn_file_open(&file, disk, LGN_HOLD_NAME, 0);
    const bool is_absent = rc == -ENOENT || rc == -ENOTDIR;
    *hold = (struct lgn_hold){.is_unknown = !is_absent};
    for (int64_t copy = 0; rc == 0 && copy < COPIES; copy++)
        rc = read_copy(hold, &file, copy);
    lgn_file_close(&file);
    return is_absent || rc > 0 ? 0 : rc;
}

int lgn_hold_save(const struct lgn_hold *hold, struct lgn_disk *disk)
{
    struct record record = {.version = VERSION, .hold = *hold};
    memcpy(record.magic, MAGIC, sizeof record.magic);
    lgn_record_stamp(&record, sizeof record);

    struct lgn_file file = {0};
    int rc = lgn_disk_make_directory(disk, LGN_OWN_DIRECTORY);
    if (rc >= 0)
        rc = lgn_file_open(&file, disk, NEW_NAME, LGN_DISK_CREATE);
    for (int64_t copy = 0; rc >= 0 && copy < COPIES; copy++)
        rc = lgn_file_write(&file, &record, sizeof record, copy * LGN_DISK_PAGE);
    if (rc >= 0)
        rc = lgn_file_sync(&file, LGN_FOR_CHECKPOINT);
    lgn_file_close(&file);
    if (rc < 0 || (rc = lgn_disk_rename(disk, NEW_NAME, LGN_HOLD_NAME)) < 0) {
        lgn_disk_discard(disk, NEW_NAME);
        return rc;
    }
    rc = lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_CHECKPOINT);
    return rc < 0 ? rc : lgn_disk_sync_directory(disk, ".", LGN_FOR_CHECKPOINT);
}
