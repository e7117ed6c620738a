#include "driver/core/space.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/log.h"
#include "wire/frame.h"

/* Enough for three starts with short buffers. */
#define RESERVE_LENGTH (4 * LGN_MIB)
#define RESERVE_STEP (256 * LGN_KIB)
#define ADVISED_SPACE (896 * LGN_MIB) /* Aeron's advice of 1 GiB, less what else may lie there. */
#define SHORT_BUFFER (128 * LGN_KIB)

enum {
    /* A default log may take this fraction of the free space, and the counters far less. */
    LOG_SHARE = 8,
    COUNTER_VALUES_SHARE = 128,
    RESERVE_SHARE = 16, /* Of the whole file system, at most. */
    MANY_LOGS = 64,
    CUSHION_SHARE = 1024,
};

struct lgn_space_watch {
    struct lgn_chore chore;
    struct lgn_space_limits given; /* Zero where the settings leave the choice. */
    int64_t given_counter_values_length, given_image_bytes;
    int64_t space, most_space, due_ns;
    bool is_needed; /* The driver started short of room. */
};

/* The largest power of two from `least` to `most` that is within `budget`. */
static int64_t fit(int64_t budget, int64_t least, int64_t most)
{
    int64_t length = most;
    while (length > least && length > budget)
        length /= 2;
    return length;
}

/* Returns whether it is below the usual. */
static bool choose(int64_t *length, int64_t given, int64_t budget, int64_t least, int64_t usual)
{
    *length = given != 0 ? given : lgn_max(*length, fit(budget, least, usual));
    return given == 0 && *length < usual;
}

/* They only ever rise. Returns whether a term is shorter than usual. */
static bool choose_limits(struct lgn_driver *driver, int64_t space)
{
    const struct lgn_space_limits *given = &driver->space_watch->given;
    struct lgn_space_limits *limits = &driver->limits;
    const int64_t budget = space >= ADVISED_SPACE ? space : space / LOG_SHARE / 3;
    const int64_t image_bytes = driver->space_watch->given_image_bytes;
    driver->image_bytes_limit =
        image_bytes != 0 ? image_bytes : lgn_max(driver->image_bytes_limit, space / 4 * 3);
    driver->free_space = space;
    driver->space_watch->most_space = lgn_max(driver->space_watch->most_space, space);
    /* A term must hold eight frames of the longest length. */
    const bool is_short =
        choose(&limits->term_length, given->term_length, lgn_max(budget, 16 * driver->config.mtu),
               LGN_TERM_LENGTH_MIN, 16 * LGN_MIB);
    return choose(&limits->ipc_term_length, given->ipc_term_length,
                  lgn_max(budget, 16 * driver->config.ipc_mtu), LGN_TERM_LENGTH_MIN,
                  64 * LGN_MIB) ||
           is_short;
}

static int64_t fixed_files_length(const struct lgn_driver_config *config)
{
    const struct lgn_cnc_spec cnc = {.ring_length = config->command_ring_length,
                                     .broadcast_length = config->broadcast_length,
                                     .counter_values_length = config->counter_values_length,
                                     .error_log_length = config->error_log_length,
                                     .page_size = config->page_size};
    return lgn_cnc_file_length(&cnc) + lgn_align_up(config->loss_report_length, config->page_size) +
           lgn_align_up(sizeof(struct lgn_doorbell_file), config->page_size);
}

static void shorten(int64_t *length, int64_t most)
{
    *length = lgn_min(*length, most);
}

static void shorten_buffers(struct lgn_driver *driver, int64_t space)
{
    struct lgn_driver_config *config = &driver->config;
    lgn_log(LGN_LOG_WARNING,
            "driver: only %" PRId64 " bytes are free in %s, so the buffers in " LGN_CNC_FILE
            " are short until the next start; free some space there",
            space, driver->dir);
    shorten(&config->command_ring_length, SHORT_BUFFER + sizeof(struct lgn_ring_trailer));
    shorten(&config->broadcast_length, 2 * SHORT_BUFFER + sizeof(struct lgn_broadcast_trailer));
    /* Counters limit the streams, so they get up to a third of the room, with their metadata. */
    const int64_t given = driver->space_watch->given_counter_values_length;
    config->counter_values_length = fit(space / 3 / 5, 64 * LGN_KIB, 4 * LGN_MIB);
    shorten(&config->counter_values_length, given != 0 ? given : INT64_MAX);
    shorten(&config->error_log_length, SHORT_BUFFER / 2);
    shorten(&config->loss_report_length, SHORT_BUFFER / 2);
}

int lgn_space_plan(struct lgn_driver *driver)
{
    struct lgn_driver_config *config = &driver->config;
    const int64_t space = lgn_free_space(driver->dir);
    if (space < 0)
        return (int)space;
    driver->space_watch = calloc(1, sizeof *driver->space_watch);
    if (!driver->space_watch)
        return lgn_fail_no_memory();
    driver->space_watch->given =
        (struct lgn_space_limits){config->term_length, config->ipc_term_length};
    driver->space_watch->given_image_bytes = config->max_image_bytes;
    driver->space_watch->given_counter_values_length = config->counter_values_length;
    driver->short_of_space = choose_limits(driver, space);
    config->term_length = driver->limits.term_length;
    config->ipc_term_length = driver->limits.ipc_term_length;
    config->max_image_bytes = driver->image_bytes_limit;
    driver->short_of_space |= choose(&config->counter_values_length, config->counter_values_length,
                                     space / COUNTER_VALUES_SHARE, 64 * LGN_KIB, 4 * LGN_MIB);
    if (driver->space_watch->given_counter_values_length == 0 && space >= ADVISED_SPACE)
        config->counter_values_length = 8 * LGN_MIB;
    driver->space_watch->is_needed =
        driver->short_of_space || space - fixed_files_length(config) < RESERVE_LENGTH;
    if (fixed_files_length(config) > space / 2)
        shorten_buffers(driver, space);
    return 0;
}

static int64_t count_logs(const struct lgn_driver *driver)
{
    return (int64_t)(driver->pubs.count + driver->images.count);
}

static bool is_crowded(const struct lgn_driver *driver)
{
    return count_logs(driver) >= MANY_LOGS &&
           driver->free_space < driver->space_watch->most_space / 2;
}

int32_t lgn_space_term_length(const struct lgn_driver *driver, bool ipc)
{
    const struct lgn_space_limits *given = &driver->space_watch->given;
    const int64_t usual = ipc ? driver->limits.ipc_term_length : driver->limits.term_length;
    if (!is_crowded(driver) || (ipc ? given->ipc_term_length : given->term_length))
        return (int32_t)usual;
    return (int32_t)fit(driver->free_space / count_logs(driver), LGN_TERM_LENGTH_MIN, usual);
}

void lgn_space_allot(const struct lgn_driver *driver, struct lgn_reservation *reservation,
                     enum lgn_sparse sparse, int64_t burst)
{
    const bool crowded = is_crowded(driver);
    reservation->sparse = crowded && sparse == LGN_SPARSE_AUTO ? LGN_SPARSE_YES : sparse;
    reservation->cushion = crowded ? 0 : lgn_min(burst, driver->free_space / CUSHION_SHARE);
}

void lgn_space_reserve(const char *dir)
{
    char path[PATH_MAX];
    const int fd = lgn_path_join(path, dir, LGN_RESERVE_FILE) < 0
                       ? -1
                       : open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return;
    struct statvfs status;
    const int64_t total =
        fstatvfs(fd, &status) == 0 ? (int64_t)(status.f_blocks * status.f_frsize) : 0;
    const int64_t wanted = lgn_min(RESERVE_LENGTH, total / RESERVE_SHARE);
    off_t length = lseek(fd, 0, SEEK_END);
    while (length >= 0 && length < wanted && posix_fallocate(fd, length, RESERVE_STEP) == 0)
        length += RESERVE_STEP;
    close(fd);
}

static struct lgn_space_watch *watch_of(struct lgn_chore *chore)
{
    return LGN_CONTAINER_OF(chore, struct lgn_space_watch, chore);
}

static int measure(struct lgn_chore *chore)
{
    if (lgn_driver_check_directory(chore->driver) == 0)
        lgn_space_reserve(chore->driver->dir);
    watch_of(chore)->space = lgn_free_space(chore->driver->dir);
    return 0;
}

static void on_measured(struct lgn_chore *chore)
{
    choose_limits(chore->driver, watch_of(chore)->space);
}

void lgn_space_tick(struct lgn_driver *driver)
{
    struct lgn_space_watch *watch = driver->space_watch;
    const int64_t now_ns = driver->conductor.now.ns;
    const bool is_needed = watch->is_needed || count_logs(driver) >= MANY_LOGS;
    if (!is_needed || driver->closing || watch->chore.pending || now_ns < watch->due_ns)
        return;
    watch->due_ns = lgn_add_saturating(now_ns, driver->config.timer_interval_ns);
    lgn_chore_start(&watch->chore, driver, measure, on_measured);
}
