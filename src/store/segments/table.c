#include "store/segments/table.h"

#include <stdlib.h>

#include "base/random.h"
#include "store/format/checksum.h"

#define MAGIC "LGNTIERS"
#define SPARE_ROOM (256 * LGN_KIB)

enum { VERSION = 1, TORN_READ_TRIES = 3 };

static const char *const names[] = {LGN_TIER_NAME, LGN_TIER_NAME ".copy"};

struct header {
    uint32_t crc; /* Of the rest, and of the extents that follow. */
    int32_t version;
    char magic[8];
    uint64_t stamp;
    int64_t sequence;
    uint32_t counts[2];
    char url[LGN_OBJECT_URL_MAX];
};
static_assert(sizeof(struct header) == 1064, "tier file layout");

static int64_t length_of(const struct header *header)
{
    return (int64_t)sizeof *header +
           ((int64_t)header->counts[0] + header->counts[1]) * (int64_t)sizeof(struct lgn_extent);
}

static int take_extents(struct lgn_extents *extents, struct lgn_extent *items, size_t count,
                        bool may_overlap)
{
    for (size_t i = 0; i < count; i++) {
        const struct lgn_extent *last = i ? &items[i - 1] : NULL;
        if (!lgn_extent_is_sound(&items[i]) || (last && last->id > items[i].id) ||
            (last && last->id == items[i].id &&
             (may_overlap ? last->from : last->to) > items[i].from))
            return -EBADMSG;
    }
    return lgn_extents_copy(extents, &(struct lgn_extents){items, count, count});
}

static int decode(struct lgn_tier_table *table, struct header *header, const struct lgn_disk *disk)
{
    if (!lgn_record_is_intact(header, (size_t)length_of(header)) ||
        !memchr(header->url, 0, sizeof header->url) || header->sequence < 0 ||
        header->sequence > LGN_STORED_MAX)
        return -EBADMSG;
    if (header->version != VERSION)
        return lgn_fail(-EPROTONOSUPPORT,
                        "%s/" LGN_TIER_NAME " was written by a later Longeron; use that release",
                        disk->path);
    struct lgn_extent *items = (struct lgn_extent *)(void *)(header + 1);
    struct lgn_tier_table read = {.stamp = header->stamp, .sequence = header->sequence};
    memcpy(read.url, header->url, sizeof read.url);
    int rc = take_extents(&read.uploaded, items, header->counts[0], false);
    if (rc == 0)
        rc = take_extents(&read.set_aside, items + header->counts[0], header->counts[1], true);
    lgn_tier_table_free(rc < 0 ? &read : table);
    if (rc == 0)
        *table = read;
    return rc < 0 ? rc : 1;
}

static int read_file(struct lgn_tier_table *table, const struct lgn_file *file)
{
    struct header header = {0};
    const int64_t length = lgn_file_length(file);
    int64_t rc = length < 0 ? length : lgn_file_read(file, &header, sizeof header, 0);
    if (rc < 0)
        return (int)rc;
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || length_of(&header) > length)
        return -EBADMSG;
    if (header.stamp == table->stamp && header.stamp != 0)
        return 0;
    struct header *whole = calloc(1, (size_t)length_of(&header));
    if (!whole)
        return lgn_fail_no_memory();
    if ((rc = lgn_file_read(file, whole, length_of(&header), 0)) >= 0)
        rc = length_of(whole) == length_of(&header) ? decode(table, whole, file->disk) : -EBADMSG;
    free(whole);
    return (int)rc;
}

static int load_from(struct lgn_tier_table *table, struct lgn_disk *disk, const char *name)
{
    struct lgn_file file;
    int rc = lgn_file_open(&file, disk, name, 0);
    if (rc >= 0)
        rc = read_file(table, &file);
    lgn_file_close(&file);
    return rc;
}

int lgn_tier_table_load(struct lgn_tier_table *table, struct lgn_disk *disk)
{
    for (int tries = 0; tries < TORN_READ_TRIES; tries++) {
        int rc = load_from(table, disk, names[0]);
        if (rc == -EBADMSG || rc == -ENOENT)
            rc = load_from(table, disk, names[1]);
        /* The second is made only once the first is whole, so no save has ever ended. */
        if (rc == -ENOENT) {
            const bool had_one = table->stamp != 0;
            lgn_tier_table_free(table);
            return had_one;
        }
        if (rc != -EBADMSG)
            return rc;
    }
    return lgn_fail(-EBADMSG,
                    "%s/" LGN_TIER_NAME " and its copy are damaged; move both away, and start the "
                    "server with --tier, which makes them anew from the bucket",
                    disk->path);
}

static int write_file(struct lgn_disk *disk, const char *name, const struct header *header)
{
    struct lgn_file file;
    int64_t rc = lgn_file_open(&file, disk, name, LGN_DISK_CREATE | LGN_DISK_IN_PLACE);
    const int64_t before = rc < 0 ? rc : (rc = lgn_file_length(&file));
    if (rc >= 0 && before < length_of(header) + SPARE_ROOM / 2)
        (void)lgn_file_allocate(&file, 0, length_of(header) + SPARE_ROOM);
    if (rc >= 0 && (rc = lgn_file_write(&file, header, length_of(header), 0)) >= 0)
        rc = lgn_file_sync(&file, LGN_FOR_OTHER_FORM);
    lgn_file_close(&file);
    return rc < 0 ? (int)rc : lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_OTHER_FORM);
}

static int sync_file(struct lgn_disk *disk, const char *name)
{
    struct lgn_file file;
    int rc = lgn_file_open(&file, disk, name, LGN_DISK_WRITABLE);
    if (rc >= 0)
        rc = lgn_file_sync(&file, LGN_FOR_OTHER_FORM);
    lgn_file_close(&file);
    return rc;
}

static void put_extents(struct lgn_extent **at, const struct lgn_extents *extents)
{
    if (extents->count > 0)
        memcpy(*at, extents->items, extents->count * sizeof **at);
    *at += extents->count;
}

int lgn_tier_table_save(struct lgn_tier_table *table, struct lgn_disk *disk)
{
    struct header header = {
        .version = VERSION,
        .stamp = table->stamp = lgn_random_seed() | 1,
        .sequence = table->sequence,
        .counts = {(uint32_t)table->uploaded.count, (uint32_t)table->set_aside.count}};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    memcpy(header.url, table->url, sizeof header.url);
    struct header *whole = malloc((size_t)length_of(&header));
    if (!whole)
        return lgn_fail_no_memory();
    *whole = header;
    struct lgn_extent *at = (struct lgn_extent *)(void *)(whole + 1);
    put_extents(&at, &table->uploaded);
    put_extents(&at, &table->set_aside);
    lgn_record_stamp(whole, (size_t)length_of(whole));

    /* The one that a load would take is written last, since the other may be torn. */
    struct lgn_tier_table first = {0};
    int rc = load_from(&first, disk, names[0]);
    lgn_tier_table_free(&first);
    const bool spares_first = rc > 0;
    if (spares_first) /* A process may have died between writing it and syncing it. */
        rc = sync_file(disk, names[0]);
    if (rc >= 0 || rc == -EBADMSG || rc == -ENOENT)
        rc = lgn_disk_make_directory(disk, LGN_OWN_DIRECTORY);
    if (rc >= 0 && (rc = write_file(disk, names[spares_first], whole)) >= 0)
        rc = write_file(disk, names[!spares_first], whole);
    free(whole);
    return rc;
}

int lgn_tier_table_remove(struct lgn_disk *disk)
{
    int rc = lgn_disk_remove(disk, names[1]);
    if (rc >= 0)
        rc = lgn_disk_remove(disk, names[0]);
    return rc <= 0 ? rc : lgn_disk_sync_directory(disk, LGN_OWN_DIRECTORY, LGN_FOR_OTHER_FORM);
}

int lgn_tier_table_copy(struct lgn_tier_table *copy, const struct lgn_tier_table *table)
{
    *copy = *table;
    copy->set_aside = (struct lgn_extents){0};
    const int rc = lgn_extents_copy(&copy->uploaded, &table->uploaded);
    return rc < 0 ? rc : lgn_extents_copy(&copy->set_aside, &table->set_aside);
}

void lgn_tier_table_free(struct lgn_tier_table *table)
{
    lgn_extents_free(&table->uploaded);
    lgn_extents_free(&table->set_aside);
    *table = (struct lgn_tier_table){0};
}
