#include "store/tier/bucket_disk.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "store/catalog/cursor.h"
#include "store/catalog/slots.h"
#include "store/disk/queue.h"
#include "store/tier/bucket_index.h"
#include "store/tier/snapshot.h"

enum { FIRST_INDEX_HANDLE = 1 << 24 };

struct bucket {
    struct lgn_disk disk;
    struct lgn_memory_disk files;
    struct lgn_tier_table table;
    char url[LGN_OBJECT_URL_MAX];

    pthread_mutex_t lock; /* Over the rest. An index is used by one thread at a time. */
    struct lgn_catalog catalog;
    bool has_catalog;
    struct lgn_map indexes; /* The open ones, by handle. */
    int next_handle;
};

static struct bucket *bucket_of(struct lgn_disk *disk)
{
    return LGN_CONTAINER_OF(disk, struct bucket, disk);
}

/* ---- Indexes ---- */

static int read_catalog(struct bucket *bucket)
{
    struct lgn_catalog_cursor cursor = {.disk = &bucket->files.disk};
    struct lgn_stored_entry stored;
    lgn_catalog_free(&bucket->catalog);
    int rc = lgn_catalog_cursor_open(&cursor);
    while (rc >= 0 && (rc = lgn_catalog_cursor_next(&cursor, &stored)) > 0)
        if (stored.state == LGN_ENTRY_VALID && lgn_entry_check(&stored.entry) >= 0 &&
            !lgn_entry_is_active(&stored.entry))
            rc = lgn_catalog_append(&bucket->catalog, lgn_catalog_slot_new(&stored.entry, 0, 0));
    lgn_catalog_cursor_close(&cursor);
    bucket->has_catalog = rc >= 0;
    return rc;
}

static int open_index(struct bucket *bucket, int64_t id)
{
    pthread_mutex_lock(&bucket->lock);
    int rc = bucket->has_catalog ? 0 : read_catalog(bucket);
    pthread_mutex_unlock(&bucket->lock);
    const struct lgn_catalog_slot *slot = rc < 0 ? NULL : lgn_catalog_find(&bucket->catalog, id);
    struct lgn_bucket_index *index = NULL;
    if (!slot)
        return rc < 0 ? rc : -ENOENT;
    if ((rc = lgn_bucket_index_open(&index, &bucket->disk, &slot->entry, &bucket->table.uploaded)) <
        0)
        return rc;
    pthread_mutex_lock(&bucket->lock);
    int handle = 0;
    do
        handle = FIRST_INDEX_HANDLE + (bucket->next_handle++ & (FIRST_INDEX_HANDLE - 1));
    while (lgn_map_get(&bucket->indexes, handle));
    bucket->next_handle &= FIRST_INDEX_HANDLE - 1;
    rc = lgn_map_put(&bucket->indexes, handle, index);
    pthread_mutex_unlock(&bucket->lock);
    if (rc < 0)
        lgn_bucket_index_close(index);
    return rc < 0 ? rc : handle;
}

/* Or -1. */
static int64_t index_id_of(const char *name)
{
    const char *rest = strchr(name, '/');
    const int64_t id = rest++ ? lgn_name_number(&rest) : -1;
    return id >= 0 && strcmp(name, lgn_index_name(id).text) == 0 ? id : -1;
}

static int64_t execute_on_index(struct bucket *bucket, const struct lgn_disk_op *op)
{
    pthread_mutex_lock(&bucket->lock);
    struct lgn_bucket_index *index = op->verb == LGN_DISK_CLOSE
                                         ? lgn_map_remove(&bucket->indexes, op->handle)
                                         : lgn_map_get(&bucket->indexes, op->handle);
    pthread_mutex_unlock(&bucket->lock);
    switch (op->verb) {
    case LGN_DISK_CLOSE:
        lgn_bucket_index_close(index);
        return 0;
    case LGN_DISK_LENGTH:
        return lgn_bucket_index_length(index);
    case LGN_DISK_READ:
        return lgn_bucket_index_read(index, op->bytes, op->length, op->offset);
    default:
        return op->offset;
    }
}

/* ---- The disk ---- */

static int64_t execute(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    struct bucket *bucket = bucket_of(disk);
    switch (op->verb) {
    case LGN_DISK_OPEN:
        if (op->flags & (LGN_DISK_WRITABLE | LGN_DISK_DIRECTORY))
            break;
        if (index_id_of(op->name) >= 0)
            return open_index(bucket, index_id_of(op->name));
        return bucket->files.disk.execute(&bucket->files.disk, op);
    case LGN_DISK_CLOSE:
    case LGN_DISK_LENGTH:
    case LGN_DISK_READ:
    case LGN_DISK_FIND_DATA:
        return op->handle >= FIRST_INDEX_HANDLE
                   ? execute_on_index(bucket, op)
                   : bucket->files.disk.execute(&bucket->files.disk, op);
    case LGN_DISK_LIST:
    case LGN_DISK_IDENTIFY:
    case LGN_DISK_CHECK:
        return bucket->files.disk.execute(&bucket->files.disk, op);
    default:
        break;
    }
    return lgn_fail(-EROFS, "%s can only be read; `longeron restore` makes a directory of it",
                    bucket->url);
}

static void pause_for(struct lgn_disk *disk, int64_t duration_ns)
{
    (void)disk;
    lgn_sleep_ns(duration_ns);
}

/* The table names the bucket as it has been reached, which may not be as its server does. */
static int take_snapshot(struct bucket *bucket, struct lgn_objects *objects)
{
    struct lgn_disk *files = &bucket->files.disk;
    struct lgn_snapshot_head head;
    int rc = lgn_snapshot_get_newest(objects, &head, &bucket->files);
    if (rc == 0)
        return lgn_fail(-ENOENT, "%s holds no archive; give the URL that its server has in --tier",
                        bucket->url);
    if (rc < 0 || (rc = lgn_tier_table_load(&bucket->table, files)) < 0)
        return rc;
    memcpy(bucket->table.url, bucket->url, sizeof bucket->url);
    const struct lgn_membership membership = {.archive_id = head.archive_id,
                                              .member_id = lgn_membership_new_id(),
                                              .epoch = head.epoch,
                                              .part = LGN_PART_BACKUP,
                                              .flags = LGN_MEMBER_IS_COMPLETE,
                                              .heard_ms = head.moment_ms};
    rc = lgn_tier_table_save(&bucket->table, files);
    return rc < 0 ? rc : lgn_membership_save(&membership, files, 1);
}

int lgn_bucket_disk_open(struct lgn_disk **disk, const char *url,
                         const struct lgn_objects_options *options)
{
    struct bucket *bucket = calloc(1, sizeof *bucket);
    if (!bucket)
        return lgn_fail_no_memory();
    pthread_mutex_init(&bucket->lock, NULL);
    lgn_memory_disk_init(&bucket->files, bucket->url);
    bucket->disk = bucket->files.disk;
    bucket->disk.execute = execute;
    bucket->disk.open_queue = lgn_disk_queue_open;
    bucket->disk.pause = pause_for;
    bucket->disk.explains_failures = true;
    struct lgn_objects *objects = NULL;
    int rc = lgn_registry_attach(&bucket->disk, options);
    if (rc >= 0 && (rc = lgn_objects_open(&objects, url, options)) >= 0 &&
        (rc = lgn_registry_use(&bucket->disk, objects)) >= 0) {
        lgn_format(bucket->url, sizeof bucket->url, "%s", objects->url);
        lgn_registry_own(&bucket->disk);
        rc = take_snapshot(bucket, objects);
    }
    if (rc < 0)
        lgn_bucket_disk_close(&bucket->disk);
    else
        *disk = &bucket->disk;
    return rc;
}

void lgn_bucket_disk_close(struct lgn_disk *disk)
{
    if (!disk)
        return;
    struct bucket *bucket = bucket_of(disk);
    lgn_registry_detach(disk);
    lgn_map_free(&bucket->indexes);
    lgn_catalog_free(&bucket->catalog);
    lgn_tier_table_free(&bucket->table);
    lgn_memory_disk_free(&bucket->files);
    pthread_mutex_destroy(&bucket->lock);
    free(bucket);
}

const struct lgn_memory_disk *lgn_bucket_disk_files(struct lgn_disk *disk)
{
    return &bucket_of(disk)->files;
}
