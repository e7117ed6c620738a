#include "driver/core/space.h"

#include <fcntl.h>
#include <inttypes.h>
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
static bool choose_limits(struct lgn_space *space, int64_t room)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    const struct lgn_space_limits *given = &space->given;
    struct lgn_space_limits *limits = &space->limits;
    const int64_t budget = room >= ADVISED_SPACE ? room : room / LOG_SHARE / 3;
    const int64_t image_bytes = space->given_image_bytes;
    space->image_bytes_limit =
        image_bytes != 0 ? image_bytes : lgn_max(space->image_bytes_limit, room / 4 * 3);
    space->free_space = room;
    space->most_space = lgn_max(space->most_space, room);
    /* A term must hold eight frames of the longest length. */
    const bool is_short = choose(&limits->term_length, given->term_length,
                                 lgn_max(budget, 16 * space->directory->config->mtu),
                                 LGN_TERM_LENGTH_MIN, 16 * LGN_MIB);
    return choose(&limits->ipc_term_length, given->ipc_term_length,
                  lgn_max(budget, 16 * space->directory->config->ipc_mtu), LGN_TERM_LENGTH_MIN,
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

static void shorten_buffers(const struct lgn_space *space, struct lgn_driver_config *config,
                            int64_t room)
{
    lgn_log(LGN_LOG_WARNING,
            "driver: only %" PRId64 " bytes are free in %s, so the buffers in " LGN_CNC_FILE
            " are short until the next start; free some space there",
            room, space->directory->path);
    shorten(&config->command_ring_length, SHORT_BUFFER + sizeof(struct lgn_ring_trailer));
    shorten(&config->broadcast_length, 2 * SHORT_BUFFER + sizeof(struct lgn_broadcast_trailer));
    /* Counters limit the streams, so they get up to a third of the room, with their metadata. */
    const int64_t given = space->given_counter_values_length;
    config->counter_values_length = fit(room / 3 / 5, 64 * LGN_KIB, 4 * LGN_MIB);
    shorten(&config->counter_values_length, given != 0 ? given : INT64_MAX);
    shorten(&config->error_log_length, SHORT_BUFFER / 2);
    shorten(&config->loss_report_length, SHORT_BUFFER / 2);
}

int lgn_space_plan(struct lgn_space *space, const struct lgn_directory *directory,
                   struct lgn_driver_config *config)
{
    const int64_t room = lgn_free_space(directory->path);
    if (room < 0)
        return (int)room;
    space->directory = directory;
    space->given = (struct lgn_space_limits){config->term_length, config->ipc_term_length};
    space->given_image_bytes = config->max_image_bytes;
    space->given_counter_values_length = config->counter_values_length;
    space->is_short = choose_limits(space, room);
    config->term_length = space->limits.term_length;
    config->ipc_term_length = space->limits.ipc_term_length;
    config->max_image_bytes = space->image_bytes_limit;
    space->is_short |= choose(&config->counter_values_length, config->counter_values_length,
                              room / COUNTER_VALUES_SHARE, 64 * LGN_KIB, 4 * LGN_MIB);
    if (space->given_counter_values_length == 0 && room >= ADVISED_SPACE)
        config->counter_values_length = 8 * LGN_MIB;
    space->is_needed = space->is_short || room - fixed_files_length(config) < RESERVE_LENGTH;
    if (fixed_files_length(config) > room / 2)
        shorten_buffers(space, config, room);
    return 0;
}

bool lgn_space_is_crowded(const struct lgn_space *space, int64_t logs)
{
    return logs >= MANY_LOGS && space->free_space < space->most_space / 2;
}

int32_t lgn_space_term_length(const struct lgn_space *space, int64_t logs, bool ipc)
{
    const struct lgn_space_limits *given = &space->given;
    const int64_t usual = ipc ? space->limits.ipc_term_length : space->limits.term_length;
    if (!lgn_space_is_crowded(space, logs) || (ipc ? given->ipc_term_length : given->term_length))
        return (int32_t)usual;
    return (int32_t)fit(space->free_space / logs, LGN_TERM_LENGTH_MIN, usual);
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

static int measure(struct lgn_file_task *task)
{
    struct lgn_space *space = LGN_CONTAINER_OF(task, struct lgn_space, task);
    if (lgn_directory_check(space->directory) == 0)
        lgn_space_reserve(space->directory->path);
    space->measured = lgn_free_space(space->directory->path);
    return 0;
}

static void on_measured(struct lgn_file_task *task)
{
    struct lgn_space *space = LGN_CONTAINER_OF(task, struct lgn_space, task);
    choose_limits(space, space->measured);
}

void lgn_space_tick(struct lgn_space *space, struct lgn_conductor_context *conductor, int64_t logs)
{
    const int64_t now_ns = conductor->agent.now.ns;
    const bool is_needed = space->is_needed || logs >= MANY_LOGS;
    if (!is_needed || conductor->closing || space->task.pending || now_ns < space->due_ns)
        return;
    space->due_ns = lgn_add_saturating(now_ns, conductor->config->timer_interval_ns);
    lgn_file_task_start(&space->task, conductor, measure, on_measured);
}
