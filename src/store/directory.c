#include "store/directory.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/file.h"
#include "store/clock/held.h"
#include "store/clock/history_file.h"
#include "store/disk/lease.h"
#include "store/format/names.h"
#include "store/scan.h"
#include "store/store_internal.h"

enum { RETRY_LOOKS_MAX = 32 };

static int64_t look(struct lgn_disk_op *op)
{
    struct lgn_store *store = op->context;
    struct lgn_changer *changer = &store->changer;
    lgn_guard_inspect(&changer->guard, &changer->intent);
    lgn_gap_keeper_write(&store->gaps);
    const char *directory = changer->config.directory;
    store->directory_check.access = (struct lgn_outcome){0};
    if (directory && eaccess(directory, W_OK | X_OK) < 0)
        lgn_outcome_note(&store->directory_check.access,
                         lgn_fail(lgn_errno(),
                                  "cannot make files in %s: %s; check its mount and "
                                  "its permissions",
                                  directory, strerror(errno)));
    return changer->config.disk->is_local ? 0 : lgn_free_space(changer->config.directory);
}

/* Each try may log, so they grow rarer. */
static void on_looked(struct lgn_disk_op *op)
{
    struct lgn_store *store = op->context;
    struct lgn_changer *changer = &store->changer;
    struct lgn_directory_check *check = &store->directory_check;
    store->is_running = false;
    check->free_space = op->result < 0 ? INT64_MAX : op->result;
    check->found = changer->guard.place.error ? changer->guard.place : changer->guard.catalog;
    if (!check->found.error)
        check->found = check->access;
    if (changer->guard.catalog.error ||
        (!changer->has_failed_stops && !changer->unfinished.count)) {
        check->looks_left = check->looks_between = 0;
    } else if (check->looks_left-- == 0) {
        check->looks_left = check->looks_between;
        check->looks_between = (int)lgn_min(2 * check->looks_between + 1, RETRY_LOOKS_MAX);
        changer->has_failed_stops = false;
        changer->pending_from_id = 0;
    }
}

int lgn_store_check_directory(struct lgn_store *store)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    if (!store->is_running) {
        store->is_running = true;
        store->gaps_version += lgn_gap_keeper_hand_over(&store->gaps, &store->catalog, true);
        store->batch = (struct lgn_disk_op){
            .verb = LGN_DISK_CALL, .context = store, .run = look, .done = on_looked};
        store->queue->submit(store->queue, &store->batch);
    }
    return lgn_outcome_raise(&store->directory_check.found);
}

int64_t lgn_store_free_space(const struct lgn_store *store)
{
    if (store->config.disk->is_local)
        return lgn_free_space(store->config.directory);
    return store->directory_check.free_space;
}

struct lgn_disk *lgn_store_share_disk(struct lgn_store *store, bool (*is_ours)(void *context),
                                      void *context)
{
    lgn_real_disk_share(store->own_disk, is_ours, context);
    return store->own_disk;
}

static int delete_all_but(const char *directory, const char *kept, const char *also_kept)
{
    struct dirent **names;
    const int count = scandir(directory, &names, NULL, NULL);
    if (count < 0)
        return errno == ENOENT
                   ? 0
                   : lgn_fail(lgn_errno(), "cannot list %s: %s", directory, strerror(errno));
    int rc = 0;
    for (int i = 0; i < count; i++) {
        const char *name = names[i]->d_name;
        char path[PATH_MAX];
        if (rc == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
            strcmp(name, kept) != 0 && strcmp(name, also_kept) != 0 &&
            (rc = lgn_path_join(path, directory, name)) == 0)
            rc = lgn_remove_tree(path);
        free(names[i]);
    }
    free((void *)names);
    return rc;
}

/* From the last, which is most often the one that is held longest. */
static int check_each(const struct lgn_store *found, const struct lgn_dated_hold *dated,
                      const struct lgn_segment_list *files)
{
    int64_t rc = 0;
    for (int64_t i = lgn_store_count(found) - 1; rc >= 0 && i >= 0; i--) {
        const struct lgn_catalog_entry *entry = lgn_store_at(found, i);
        if ((rc = lgn_store_find_end(found, entry)) >= 0)
            rc = lgn_held_check(dated, lgn_store_disk(found), entry, entry->start_position, rc,
                                files);
    }
    return (int)rc;
}

static int check_hold(struct lgn_disk *disk, const struct lgn_hold *hold)
{
    struct lgn_dated_hold dated = {.hold = *hold};
    struct lgn_segment_list files = {0};
    struct lgn_store *found = NULL;
    int rc = lgn_segment_list_make(&files, disk);
    if (rc >= 0 && files.count > 0 &&
        (rc = lgn_clock_history_load_to_now(&dated.history, disk)) >= 0 &&
        (rc = lgn_store_open_read_only(&found, disk->path)) >= 0)
        rc = check_each(found, &dated, &files);
    lgn_store_close(found);
    lgn_segment_list_free(&files);
    return rc;
}

int lgn_store_delete_all(struct lgn_store *store, const struct lgn_hold *hold)
{
    char own[PATH_MAX];
    int rc = lgn_disk_check(store->config.disk);
    if (rc >= 0 && lgn_hold_is_set(hold))
        rc = check_hold(store->config.disk, hold);
    if (rc < 0 || (rc = lgn_path_join(own, store->config.directory, LGN_OWN_DIRECTORY)) < 0 ||
        (rc = delete_all_but(store->config.directory, LGN_OWN_DIRECTORY, "")) < 0)
        return rc;
    return delete_all_but(own, strchr(LGN_OWNERS_DIRECTORY, '/') + 1,
                          strchr(LGN_HOLD_NAME, '/') + 1);
}
