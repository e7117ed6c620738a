/* Makes an archive directory from a bucket, where the segments stay.
 *
 * Invariant: the catalog is written first, under a name that marks the directory as unfinished, and
 * takes its own once all else is durable. Only a directory with that mark is ever cleared.
 * Thread: the caller's. It blocks.
 */
#include <longeron/server.h>

#include <stdlib.h>

#include "archive/mark_file.h"
#include "base/options.h"
#include "store/catalog/inventory.h"
#include "store/clock/hold.h"
#include "store/disk/lease.h"
#include "store/index/index.h"
#include "store/membership.h"
#include "store/segments/registry.h"
#include "store/tier/bucket_disk.h"

enum { COPY_LENGTH = 256 * 1024 };

struct restore {
    struct lgn_restore_options options;
    struct lgn_store *source;
    struct lgn_disk *bucket, *disk;
    struct lgn_tier_table table;
    struct lgn_restore_progress progress;
};

static int show_progress(const struct restore *restore)
{
    const struct lgn_restore_options *options = &restore->options;
    if (options->on_progress && options->on_progress(options->context, &restore->progress))
        return lgn_fail(-ECANCELED, "the restore was cut off; run it again");
    return 0;
}

/* ---- The directory ---- */

/* Returns 1 if it has any part of one. */
static int holds_archive(struct lgn_disk *disk)
{
    struct lgn_inventory inventory = {0};
    struct lgn_membership membership;
    int64_t rc = lgn_disk_has(disk, LGN_CATALOG_NAME);
    if (rc != 0 || (rc = lgn_disk_has(disk, LGN_RESTORING_NAME)) < 0)
        return (int)rc;
    if (rc > 0)
        return 0;
    if ((rc = lgn_membership_load(&membership, disk)) == 0 &&
        (rc = lgn_disk_has(disk, LGN_HOLD_NAME)) == 0 &&
        (rc = lgn_inventory_make(&inventory, disk)) >= 0)
        rc = inventory.count > 0;
    lgn_inventory_free(&inventory);
    return rc > 0 || rc == -EBADMSG ? 1 : (int)rc;
}

static int check_directory(struct lgn_disk *disk)
{
    const int rc =
        lgn_mark_file_is_alive(disk->path, lgn_epoch_ns() / LGN_MS) ? 1 : holds_archive(disk);
    return rc > 0
               ? lgn_fail(-EEXIST, "%s holds an archive; restore to an empty directory", disk->path)
               : rc;
}

static int remove_own(void *disk, const char *name)
{
    char path[PATH_MAX];
    const struct lgn_disk_name own = lgn_disk_name(LGN_OWN_DIRECTORY "/%s", name);
    if (*name == '.' || strcmp(own.text, LGN_OWNERS_DIRECTORY) == 0)
        return 0;
    const int rc = lgn_path_join(path, ((struct lgn_disk *)disk)->path, own.text);
    return rc < 0 ? rc : lgn_remove_tree(path);
}

/* The bucket may have changed since a run that was cut off, so nothing of that is kept. */
static int open_directory(struct restore *restore, const char *dir)
{
    int rc = lgn_real_disk_open(&restore->disk, dir, LGN_REAL_DISK_CREATE);
    struct lgn_disk *disk = restore->disk;
    if (rc < 0 || (rc = check_directory(disk)) < 0)
        return rc;
    rc = (int)disk->execute(disk, &(struct lgn_disk_op){.verb = LGN_DISK_LOCK});
    if (rc < 0)
        return rc == -EBUSY ? rc : lgn_disk_fail(disk, rc, "lock", ".");
    if ((rc = check_directory(disk)) < 0 ||
        (rc = lgn_disk_make_directory(disk, LGN_OWN_DIRECTORY)) < 0 ||
        (rc = lgn_disk_has(disk, LGN_RESTORING_NAME)) <= 0)
        return rc;
    return lgn_disk_list(disk, LGN_OWN_DIRECTORY, remove_own, disk);
}

/* ---- Indexes ---- */

static int64_t remote_segments(const struct lgn_tier_table *table, int64_t id)
{
    int64_t count = 0;
    LGN_EXTENTS_EACH (extent, &table->uploaded, id)
        count += lgn_extent_count(extent);
    return count;
}

static int copy_index(struct restore *restore, int64_t id)
{
    const struct lgn_disk_name name = lgn_index_name(id);
    const int64_t before = restore->progress.segments, count = remote_segments(&restore->table, id);
    struct lgn_file from = {0}, to = {0};
    int64_t rc = lgn_file_open(&from, restore->bucket, name.text, 0);
    const int64_t length = rc < 0 ? rc : (rc = lgn_file_length(&from));
    if (rc >= 0)
        rc = lgn_file_open(&to, restore->disk, name.text, LGN_DISK_CREATE);
    for (int64_t at = 0; rc >= 0 && at < length; at += COPY_LENGTH) {
        const int64_t end = lgn_min(at + COPY_LENGTH, length);
        restore->progress.segments =
            before + (int64_t)((double)count * (double)end / (double)length);
        if ((rc = lgn_file_copy(&from, at, end, &to, at)) >= 0)
            rc = show_progress(restore);
    }
    if (rc >= 0)
        rc = lgn_file_sync(&to, LGN_FOR_NEW_CATALOG);
    restore->progress.segments = before + count;
    lgn_file_close(&from);
    lgn_file_close(&to);
    return (int)lgn_min(rc, 0);
}

static int copy_indexes(struct restore *restore)
{
    int rc = lgn_registry_copy(restore->bucket, &restore->table);
    const int64_t count = restore->progress.recordings = lgn_store_count(restore->source);
    for (int64_t i = 0; i < count; i++)
        restore->progress.wanted_segments +=
            remote_segments(&restore->table, lgn_store_at(restore->source, i)->id);
    for (int64_t i = 0; rc >= 0 && i < count; i++)
        rc = copy_index(restore, lgn_store_at(restore->source, i)->id);
    return rc;
}

/* ---- The snapshot's files ---- */

static int write_file(struct lgn_disk *disk, const char *name, const struct lgn_memory_file *source)
{
    struct lgn_disk_name directory = lgn_disk_name("%s", name);
    char *slash = strrchr(directory.text, '/');
    if (slash)
        *slash = '\0';
    struct lgn_file file = {0};
    int rc = slash ? lgn_disk_make_directory(disk, directory.text) : 0;
    if (rc >= 0 &&
        (rc = lgn_file_open(&file, disk, name, LGN_DISK_CREATE | LGN_DISK_IN_PLACE)) >= 0 &&
        (rc = lgn_file_resize(&file, 0)) >= 0 &&
        (source->length == 0 ||
         (rc = lgn_file_write(&file, source->bytes, source->length, 0)) >= 0))
        rc = lgn_file_sync(&file, LGN_FOR_NEW_CATALOG);
    lgn_file_close(&file);
    return rc < 0
               ? rc
               : lgn_disk_sync_directory(disk, slash ? directory.text : ".", LGN_FOR_NEW_CATALOG);
}

static int write_catalog(const struct restore *restore)
{
    const struct lgn_memory_file *file = NULL;
    LGN_LIST_EACH (file, &lgn_bucket_disk_files(restore->bucket)->files)
        if (strcmp(file->name.text, LGN_CATALOG_NAME) == 0)
            return write_file(restore->disk, LGN_RESTORING_NAME, file);
    return 0;
}

static int write_own_files(struct restore *restore)
{
    int64_t rc = 0;
    const struct lgn_memory_file *file = NULL;
    LGN_LIST_EACH (file, &lgn_bucket_disk_files(restore->bucket)->files)
        if (rc >= 0 && *file->name.text && strcmp(file->name.text, LGN_CATALOG_NAME) != 0)
            rc = write_file(restore->disk, file->name.text, file);
    /* Saved again, it belongs to this directory, and keeps its member id. */
    struct lgn_membership membership;
    if (rc < 0 || (rc = lgn_membership_load(&membership, restore->bucket)) < 0)
        return (int)rc;
    restore->progress.epoch_ms = membership.heard_ms;
    return lgn_membership_save(&membership, restore->disk, rc + 1);
}

/* ---- The whole ---- */

static int run(struct restore *restore, const char *url, const char *dir)
{
    int rc = lgn_store_open_read_only(&restore->source, url);
    if (rc < 0)
        return rc;
    restore->bucket = lgn_store_disk(restore->source);
    if ((rc = open_directory(restore, dir)) < 0 || (rc = write_catalog(restore)) < 0 ||
        (rc = copy_indexes(restore)) < 0 || (rc = write_own_files(restore)) < 0 ||
        (rc = lgn_disk_sync_directory(restore->disk, LGN_OWN_DIRECTORY, LGN_FOR_NEW_CATALOG)) < 0 ||
        (rc = lgn_disk_rename(restore->disk, LGN_RESTORING_NAME, LGN_CATALOG_NAME)) < 0)
        return rc;
    if (rc == 0)
        return lgn_disk_fail(restore->disk, -ESTALE, "rename", LGN_RESTORING_NAME);
    if ((rc = lgn_disk_sync_directory(restore->disk, ".", LGN_FOR_NEW_CATALOG)) < 0)
        return rc;
    (void)show_progress(restore);
    return 0;
}

int lgn_restore(const char *url, const char *dir, const struct lgn_restore_options *options)
{
    struct restore restore = {0};
    int rc = lgn_options_copy(&restore.options, sizeof restore.options, options);
    if (rc < 0 || (rc = lgn_store_check_writable(dir)) < 0)
        return rc;
    if (!lgn_is_object_url(url))
        return lgn_fail(-EINVAL, "a restore is from a tier: give s3://BUCKET/PREFIX or "
                                 "file://PATH. A backup needs none; start a server on it");
    struct lgn_outcome outcome = {0};
    lgn_outcome_note(&outcome, run(&restore, url, dir));
    lgn_tier_table_free(&restore.table);
    lgn_real_disk_close(restore.disk);
    lgn_store_close(restore.source);
    return lgn_outcome_raise(&outcome);
}
