#include "driver/core/directory.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "wire/frame.h"

#define PREVIOUS_ERRORS_FILE "longeron-previous-errors.log"

enum {
    /* A default log may take this fraction of the free space, and the counters far less. */
    LOG_SHARE = 8,
    COUNTER_VALUES_SHARE = 128,
};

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
static int check_predecessor(const struct lgn_driver *driver, struct lgn_time now)
{
    struct stat status;
    const bool was_longeron = has_file(driver->dir, LGN_DOORBELL_FILE, &status);
    if (!has_file(driver->dir, LGN_CNC_FILE, &status))
        return 0;

    int64_t alive_ms = (int64_t)status.st_mtime * 1000; /* All there is of one that is starting. */
    struct lgn_cnc old;
    const bool readable = lgn_cnc_open(&old, driver->dir, LGN_MAPPING_READ_ONLY) == 0;
    if (readable)
        alive_ms = lgn_acquire(&old.commands.trailer->heartbeat_ms);
    const bool alive =
        !was_longeron && alive_ms > lgn_epoch_ms(now) - driver->config.driver_timeout_ms;
    if (readable) {
        if (!alive)
            save_errors(&old, driver->dir);
        lgn_cnc_close(&old);
    }
    if (alive)
        return lgn_fail(-EBUSY,
                        "%s is in use by an active Aeron media driver; stop it, or choose "
                        "another directory",
                        driver->dir);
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
    lgn_doorbell_remove(dir);
}

/* The largest power of two from `least` to `most` that is within `budget`. */
static int64_t fit(int64_t budget, int64_t least, int64_t most)
{
    int64_t length = most;
    while (length > least && length > budget)
        length /= 2;
    return length;
}

static void choose_length(struct lgn_driver *driver, int64_t *length, int64_t budget, int64_t least,
                          int64_t usual)
{
    if (*length != 0)
        return;
    *length = fit(budget, least, usual);
    driver->short_of_space |= *length < usual;
}

static int choose_lengths(struct lgn_driver *driver)
{
    const int64_t space = lgn_free_space(driver->dir);
    if (space < 0)
        return (int)space;
    struct lgn_driver_config *config = &driver->config;
    const int64_t term_budget = space / LOG_SHARE / 3;
    /* A term must hold eight frames of the longest length. */
    choose_length(driver, &config->term_length, lgn_max(term_budget, 16 * config->mtu),
                  LGN_TERM_LENGTH_MIN, 16 * LGN_MIB);
    choose_length(driver, &config->ipc_term_length, lgn_max(term_budget, 16 * config->ipc_mtu),
                  LGN_TERM_LENGTH_MIN, 64 * LGN_MIB);
    choose_length(driver, &config->counter_values_length, space / COUNTER_VALUES_SHARE,
                  64 * LGN_KIB, 4 * LGN_MIB);
    if (config->max_image_bytes == 0)
        config->max_image_bytes = space / 4 * 3;
    return 0;
}

static int create_files(struct lgn_driver *driver, struct lgn_time now)
{
    const struct lgn_driver_config *config = &driver->config;
    const struct lgn_cnc_spec spec = {.ring_length = config->command_ring_length,
                                      .broadcast_length = config->broadcast_length,
                                      .counter_values_length = config->counter_values_length,
                                      .error_log_length = config->error_log_length,
                                      .page_size = config->page_size,
                                      .client_liveness_ns = config->client_liveness_ns,
                                      .start_epoch_ms = lgn_epoch_ms(now)};
    char path[PATH_MAX];
    int rc = lgn_doorbell_create(&driver->doorbell, driver->dir);
    for (size_t i = 0; rc == 0 && i < LGN_COUNT_OF(log_folders); i++) {
        rc = lgn_path_join(path, driver->dir, log_folders[i]);
        if (rc == 0)
            rc = lgn_make_directories(path);
    }
    if (rc == 0)
        rc = lgn_path_join(path, driver->dir, LGN_LOSS_REPORT_FILE);
    if (rc == 0)
        rc = lgn_mapping_create(&driver->loss_file, path,
                                (size_t)lgn_align_up(config->loss_report_length, config->page_size),
                                0);
    if (rc < 0)
        return rc;
    driver->losses = (struct lgn_loss_report){driver->loss_file.bytes, driver->loss_file.length, 0};
    return lgn_cnc_create(&driver->cnc, driver->dir, &spec);
}

static int find_directory(struct lgn_driver *driver)
{
    char usual[PATH_MAX];
    lgn_default_dir(usual);
    const int rc = lgn_path_absolute(driver->dir, driver->config.dir ? driver->config.dir : usual);
    if (rc < 0)
        return rc;
    driver->config.dir = driver->dir;
    if (driver->config.warn_if_dir_exists && access(driver->dir, F_OK) == 0)
        lgn_log(LGN_LOG_WARNING, "driver: %s already exists", driver->dir);
    return lgn_make_directories(driver->dir);
}

int lgn_directory_take(struct lgn_driver *driver, struct lgn_time now)
{
    int rc = find_directory(driver);
    if (rc < 0)
        return rc;
    const int lock = lgn_lock_directory(driver->dir);
    if (lock < 0)
        return lock;
    rc = check_predecessor(driver, now);
    if (rc < 0) {
        close(lock);
        return rc;
    }

    driver->dir_lock = lock;
    remove_driver_files(driver->dir);
    rc = choose_lengths(driver);
    return rc < 0 ? rc : create_files(driver, now);
}

void lgn_directory_leave(struct lgn_driver *driver)
{
    if (driver->dir_lock < 0)
        return;
    const bool served = driver->cnc.header && atomic_load(&driver->cnc.header->version) != 0;
    if (served) {
        lgn_release(&driver->cnc.commands.trailer->heartbeat_ms, -1);
        lgn_doorbell_ring(&driver->doorbell,
                          lgn_named_topic(&driver->doorbell, LGN_TOPIC_RESPONSES));
    }
    if (driver->cnc.header)
        lgn_cnc_close(&driver->cnc);
    lgn_mapping_close(&driver->loss_file);
    lgn_doorbell_close(&driver->doorbell);

    if (!served || driver->config.delete_dir_on_shutdown)
        remove_driver_files(driver->dir);
    if (driver->config.delete_dir_on_shutdown) {
        remove_matching(driver->dir, PREVIOUS_ERRORS_FILE);
        rmdir(driver->dir);
    }
    close(driver->dir_lock);
}
