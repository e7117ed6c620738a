#include "driver/core/directory.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"
#include "driver/core/takeover.h"
#include "shm/kept_log.h"

#define PREVIOUS_ERRORS_FILE "longeron-previous-errors.log"

static bool has_file(const char *dir, const char *name, struct stat *status)
{
    char path[PATH_MAX];
    return lgn_path_join(path, dir, name) == 0 && stat(path, status) == 0;
}

static void save_errors(const struct lgn_cnc *old, const char *dir)
{
    char path[PATH_MAX];
    size_t offset = 0;
    struct lgn_error_entry first;
    if (!lgn_error_log_next(&old->errors, &offset, &first) ||
        lgn_path_join(path, dir, PREVIOUS_ERRORS_FILE) < 0)
        return;
    unlink(path);
    if (lgn_error_log_save(&old->errors, path) > 0)
        lgn_log(LGN_LOG_INFO, "driver: the previous driver's errors are in %s", path);
}

/* We hold the lock, so no Longeron lives here. A stock driver shows only by its heartbeat. */
static int check_predecessor(const struct lgn_directory *directory, struct lgn_time now)
{
    struct stat status;
    const bool was_longeron = has_file(directory->path, LGN_DOORBELL_FILE, &status);
    if (!has_file(directory->path, LGN_CNC_FILE, &status))
        return 0;

    /* Its time is all there is of one that is starting. */
    const int64_t timeout_ms = directory->config->driver_timeout_ms;
    bool alive = !was_longeron && llabs(lgn_epoch_ms(now) - status.st_mtime * 1000) < timeout_ms;
    struct lgn_cnc old;
    if (lgn_cnc_open(&old, directory->path, LGN_MAPPING_READ_ONLY) == 0) {
        const int64_t timeout_ns = lgn_min(timeout_ms, INT64_MAX / LGN_MS) * LGN_MS;
        alive = !was_longeron && lgn_cnc_check_driver(&old, directory->path, timeout_ns) == 0;
        if (!alive)
            save_errors(&old, directory->path);
        lgn_cnc_close(&old);
    }
    if (alive)
        return lgn_fail(-EBUSY,
                        "%s is in use by an active Aeron media driver; stop it, or choose "
                        "another directory",
                        directory->path);
    return 0;
}

static void remove_matching(const char *dir, const char *pattern)
{
    DIR *listing = opendir(dir);
    if (!listing)
        return;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (fnmatch(pattern, entry->d_name, 0) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
}

static const char *const log_folders[] = {LGN_PUBLICATIONS_FOLDER, LGN_IMAGES_FOLDER};

/* Only by name, since a mistyped --dir may hold someone's files. */
static void remove_driver_files(const char *dir)
{
    for (size_t i = 0; i < LGN_COUNT_OF(log_folders); i++) {
        char folder[PATH_MAX];
        if (lgn_path_join(folder, dir, log_folders[i]) < 0)
            continue;
        remove_matching(folder, "*" LGN_LOG_SUFFIX);
        rmdir(folder);
    }
    remove_matching(dir, LGN_CNC_FILE);
    remove_matching(dir, LGN_LOSS_REPORT_FILE);
    remove_matching(dir, LGN_RESERVE_FILE);
    remove_matching(dir, LGN_KEPT_PARTIAL);
    lgn_doorbell_remove(dir);
}

int lgn_directory_create_files(struct lgn_directory *directory, struct lgn_time now)
{
    const struct lgn_driver_config *config = directory->config;
    const struct lgn_cnc_spec spec = {.ring_length = config->command_ring_length,
                                      .broadcast_length = config->broadcast_length,
                                      .counter_values_length = config->counter_values_length,
                                      .error_log_length = config->error_log_length,
                                      .page_size = config->page_size,
                                      .client_liveness_ns = config->client_liveness_ns,
                                      .start_epoch_ms = lgn_epoch_ms(now)};
    char path[PATH_MAX];
    int rc =
        lgn_doorbell_create(&directory->doorbell, directory->path, directory->config->page_size);
    if (rc == 0)
        directory->doorbell.file->first_start_ns = directory->first_start_ns;
    for (size_t i = 0; rc == 0 && i < LGN_COUNT_OF(log_folders); i++) {
        rc = lgn_path_join(path, directory->path, log_folders[i]);
        if (rc == 0)
            rc = lgn_make_directories(path);
    }
    if (rc == 0)
        rc = lgn_path_join(path, directory->path, LGN_LOSS_REPORT_FILE);
    if (rc == 0)
        rc = lgn_mapping_create(&directory->loss_file, path,
                                (size_t)lgn_align_up(config->loss_report_length, config->page_size),
                                0);
    if (rc < 0)
        return rc;
    directory->losses =
        (struct lgn_loss_report){directory->loss_file.bytes, directory->loss_file.length, 0};
    rc = lgn_cnc_create(&directory->cnc, directory->path, &spec);
    if (rc == 0)
        rc = lgn_path_join(path, directory->path, LGN_CNC_FILE);
    return rc < 0 ? rc : lgn_file_identify(&directory->cnc_identity, path);
}

static int find_directory(struct lgn_directory *directory)
{
    char usual[PATH_MAX];
    const int rc =
        lgn_path_absolute(directory->path, lgn_dir_or_default(directory->config->dir, usual));
    if (rc < 0)
        return rc;
    if (directory->config->warn_if_dir_exists && access(directory->path, F_OK) == 0)
        lgn_log(LGN_LOG_WARNING, "driver: %s already exists", directory->path);
    return lgn_make_directories(directory->path);
}

int lgn_directory_take(struct lgn_directory *directory, struct lgn_time now)
{
    int rc = find_directory(directory);
    if (rc < 0)
        return rc;
    const int lock = lgn_lock_directory(directory->path);
    if (lock < 0)
        return lock;
    rc = check_predecessor(directory, now);
    struct stat status;
    const int64_t first_start_ns = rc == 0 ? lgn_doorbell_first_start(directory->path) : 0;
    directory->first_start_ns = first_start_ns ? first_start_ns : now.epoch_ns;
    if (rc == 0 && has_file(directory->path, LGN_DOORBELL_FILE, &status))
        rc = lgn_takeover_keep_logs(directory->path, log_folders, LGN_COUNT_OF(log_folders), now);
    if (rc < 0) {
        lgn_close_marked(lock);
        return rc;
    }

    directory->lock = lock;
    remove_driver_files(directory->path);
    lgn_takeover_tidy(directory->path, now);
    return 0;
}

static bool has_lost_cnc(const struct lgn_directory *directory)
{
    char path[PATH_MAX];
    return lgn_path_join(path, directory->path, LGN_CNC_FILE) == 0 &&
           lgn_file_has_gone(&directory->cnc_identity, path);
}

int lgn_directory_check(const struct lgn_directory *directory)
{
    static const char *const needed[] = {LGN_DOORBELL_FILE, LGN_PUBLICATIONS_FOLDER,
                                         LGN_IMAGES_FOLDER};
    const char *lost = has_lost_cnc(directory) ? LGN_CNC_FILE : NULL;
    struct stat status;
    for (size_t i = 0; !lost && i < LGN_COUNT_OF(needed); i++)
        if (!has_file(directory->path, needed[i], &status) && errno == ENOENT)
            lost = needed[i];
    if (!lost)
        return 0;
    return lgn_fail(
        -ENOENT,
        "%s/%s was deleted or replaced, so the driver can take no more clients; start "
        "it again, and keep cleaners such as systemd's RemoveIPC away from its directory",
        directory->path, lost);
}

void lgn_directory_leave(struct lgn_directory *directory)
{
    if (directory->lock < 0)
        return;
    const bool served = directory->cnc.header && atomic_load(&directory->cnc.header->version) != 0;
    if (served) {
        lgn_release(&directory->cnc.commands.trailer->heartbeat_ms, -1);
        lgn_doorbell_ring(&directory->doorbell,
                          lgn_named_topic(&directory->doorbell, LGN_TOPIC_RESPONSES));
    }
    /* Whatever has these names now may be a successor's. */
    const bool is_ours = !served || !has_lost_cnc(directory);
    if (directory->cnc.header)
        lgn_cnc_close(&directory->cnc);
    lgn_mapping_close(&directory->loss_file);
    lgn_doorbell_close(&directory->doorbell);

    if (is_ours && (!served || directory->config->delete_dir_on_shutdown))
        remove_driver_files(directory->path);
    if (is_ours && directory->config->delete_dir_on_shutdown) {
        remove_matching(directory->path, PREVIOUS_ERRORS_FILE);
        rmdir(directory->path);
    }
    lgn_close_marked(directory->lock);
}
