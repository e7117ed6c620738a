#include "shm/cnc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/text.h"
#include "shm/doorbell.h"

/* A stock driver's heart beats once a second. */
#define STOCK_BEAT_NS (1500 * LGN_MS)

enum { META_PER_VALUE = sizeof(struct lgn_counter_meta) / sizeof(struct lgn_counter_value) };

const char *lgn_dir_or_default(const char *given, char buffer[PATH_MAX])
{
    const char *chosen = given ? given : getenv("AERON_DIR");
    if (given || (chosen && *chosen))
        return chosen;
    struct passwd entry, *found = NULL;
    char strings[4096];
    getpwuid_r(getuid(), &entry, strings, sizeof strings, &found);
    const char *user = found ? found->pw_name : getenv("USER");
    lgn_format(buffer, PATH_MAX, "/dev/shm/aeron-%s", user ? user : "default");
    return buffer;
}

int64_t lgn_cnc_file_length(const struct lgn_cnc_spec *spec)
{
    const int64_t end = LGN_CNC_HEADER_LENGTH + spec->ring_length + spec->broadcast_length +
                        (META_PER_VALUE + 1) * spec->counter_values_length + spec->error_log_length;
    return lgn_align_up(end, spec->page_size);
}

/* Finds the sections, from one reading of the header's lengths. */
static int locate_sections(struct lgn_cnc *cnc)
{
    enum { RING, BROADCAST, META, VALUES, ERRORS, SECTIONS };
    const struct lgn_cnc_header *header = cnc->header;
    const int32_t lengths[SECTIONS] = {header->ring_length, header->broadcast_length,
                                       header->counter_meta_length, header->counter_values_length,
                                       header->error_log_length};
    uint8_t *starts[SECTIONS];
    int64_t offset = LGN_CNC_HEADER_LENGTH;
    for (int i = 0; i < SECTIONS; offset += lengths[i++]) {
        if (lengths[i] < 0 || offset % 8 != 0 || offset + lengths[i] > (int64_t)cnc->mapping.length)
            return lgn_fail(-EINVAL, "its sections are misaligned or overrun the file");
        starts[i] = cnc->mapping.bytes + offset;
    }

    cnc->counters = (struct lgn_counters){
        .meta = (struct lgn_counter_meta *)starts[META],
        .values = (struct lgn_counter_value *)starts[VALUES],
        .capacity = (int32_t)lgn_min(lengths[META] / (int)sizeof(struct lgn_counter_meta),
                                     lengths[VALUES] / (int)sizeof(struct lgn_counter_value))};
    lgn_error_log_init(&cnc->errors, starts[ERRORS], (size_t)lengths[ERRORS]);
    const int rc = lgn_ring_init(&cnc->commands, starts[RING], lengths[RING]);
    return rc < 0 ? rc : lgn_broadcast_init(&cnc->responses, starts[BROADCAST], lengths[BROADCAST]);
}

/* The lock belongs to the open file, not the process, so an embedded driver's clients see it. */
static int open_lock(struct lgn_cnc *cnc, const char *path, bool take)
{
    struct flock lock = {.l_type = F_WRLCK};
    cnc->lock_fd = LGN_CLOSE_ON_FORK(open(path, (take ? O_RDWR : O_RDONLY) | O_CLOEXEC));
    cnc->is_longeron = cnc->lock_fd >= 0;
    if (cnc->lock_fd < 0 || (take && fcntl(cnc->lock_fd, F_OFD_SETLK, &lock) != 0))
        return lgn_fail(lgn_errno(), "cannot use the lock on %s: %s; check the limit on open files",
                        path, strerror(errno));
    return 0;
}

static bool is_locked(const struct lgn_cnc *cnc)
{
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(cnc->lock_fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

static int format(struct lgn_cnc *cnc, const struct lgn_cnc_spec *spec)
{
    struct lgn_cnc_header *header = cnc->header = (struct lgn_cnc_header *)cnc->mapping.bytes;
    header->ring_length = (int32_t)spec->ring_length;
    header->broadcast_length = (int32_t)spec->broadcast_length;
    header->counter_meta_length = (int32_t)(META_PER_VALUE * spec->counter_values_length);
    header->counter_values_length = (int32_t)spec->counter_values_length;
    header->error_log_length = (int32_t)spec->error_log_length;
    header->client_liveness_ns = spec->client_liveness_ns;
    header->start_epoch_ms = spec->start_epoch_ms;
    header->pid = getpid();
    header->page_size = (int32_t)spec->page_size;

    const int rc = locate_sections(cnc);
    if (rc < 0)
        return lgn_fail(rc, "cannot lay out " LGN_CNC_FILE ": %s; check the buffer lengths",
                        lgn_errmsg());
    /* Some replies carry id 0, which must match nobody. */
    lgn_release(&cnc->commands.trailer->next_id, 1);
    lgn_release(&cnc->commands.trailer->heartbeat_ms, spec->start_epoch_ms);
    return 0;
}

int lgn_cnc_create(struct lgn_cnc *cnc, const char *dir, const struct lgn_cnc_spec *spec)
{
    *cnc = (struct lgn_cnc){0};
    const int64_t length = lgn_cnc_file_length(spec);
    if (length > INT32_MAX)
        return lgn_fail(-EINVAL, LGN_CNC_FILE " would exceed 2 GiB; lower the buffer lengths");
    char path[PATH_MAX];
    int rc = lgn_path_join(path, dir, LGN_CNC_FILE);
    if (rc == 0)
        rc = lgn_mapping_create(&cnc->mapping, path, (size_t)length, 0);
    if (rc < 0)
        return rc;

    rc = open_lock(cnc, path, true);
    if (rc == 0)
        rc = format(cnc, spec);
    if (rc < 0) {
        lgn_cnc_close(cnc);
        unlink(path);
    }
    return rc;
}

void lgn_cnc_publish(const struct lgn_cnc *cnc)
{
    /* Pairs with the acquire in adopt_mapping. */
    atomic_store_explicit(&cnc->header->version, LGN_CNC_VERSION, memory_order_release);
}

static int adopt_mapping(struct lgn_cnc *cnc, const char *dir)
{
    cnc->header = (struct lgn_cnc_header *)cnc->mapping.bytes;
    const int32_t version = cnc->mapping.length < LGN_CNC_HEADER_LENGTH
                                ? 0
                                : atomic_load_explicit(&cnc->header->version, memory_order_acquire);
    if (version == 0)
        return lgn_fail(-EAGAIN, "the media driver in %s has not finished starting; try again",
                        dir);
    if (version >> 16 != LGN_CNC_VERSION >> 16 || version < LGN_CNC_VERSION)
        return lgn_fail(-EPROTO,
                        "%s/" LGN_CNC_FILE " has version %#x, not 0.2; check the directory", dir,
                        (unsigned)version);
    if (locate_sections(cnc) < 0)
        return lgn_fail(-EPROTO, "%s/" LGN_CNC_FILE " is damaged: %s; restart the driver", dir,
                        lgn_errmsg());
    return 0;
}

static bool has_doorbell(const char *dir)
{
    char path[PATH_MAX];
    return lgn_path_join(path, dir, LGN_DOORBELL_FILE) == 0 && access(path, F_OK) == 0;
}

int lgn_cnc_open(struct lgn_cnc *cnc, const char *dir, int mapping_flags)
{
    *cnc = (struct lgn_cnc){0};
    char path[PATH_MAX];
    int rc = lgn_path_join(path, dir, LGN_CNC_FILE);
    if (rc == 0)
        rc = lgn_mapping_open(&cnc->mapping, path, mapping_flags);
    if (rc == -ENOENT)
        return lgn_fail(rc,
                        "no media driver is running in %s; start one with `longeron serve`, "
                        "or name its directory (--dir, AERON_DIR)",
                        dir);

    if (rc == 0 || rc == -ENODATA)
        rc = adopt_mapping(cnc, dir);
    if (rc == 0 && has_doorbell(dir))
        rc = open_lock(cnc, path, false);
    if (rc < 0)
        lgn_cnc_close(cnc);
    return rc;
}

void lgn_cnc_close(struct lgn_cnc *cnc)
{
    if (cnc->is_longeron)
        lgn_close_marked(cnc->lock_fd);
    lgn_mapping_close(&cnc->mapping);
    *cnc = (struct lgn_cnc){0};
}

static int64_t heartbeat_of(const struct lgn_cnc *cnc)
{
    return lgn_acquire(&cnc->commands.trailer->heartbeat_ms);
}

/* A heartbeat far from our own time is a dead driver's, or one of the two clocks has stepped. */
static void take_first_look(struct lgn_cnc *cnc, int64_t timeout_ns)
{
    const int64_t now_ns = lgn_monotonic_ns();
    cnc->seen_heartbeat_ms = heartbeat_of(cnc);
    cnc->heartbeat_moved_ns = now_ns;
    const int64_t age_ms = lgn_epoch_ns() / LGN_MS - lgn_max(cnc->seen_heartbeat_ms, 0);
    if (llabs(age_ms) <= timeout_ns / LGN_MS || cnc->seen_heartbeat_ms == -1)
        return;
    cnc->heartbeat_moved_ns = now_ns - timeout_ns - 1; /* Dead, unless it moves. */
    const pid_t pid = (pid_t)cnc->header->pid;
    const bool has_process = pid > 0 && (kill(pid, 0) == 0 || errno != ESRCH);
    while (has_process && heartbeat_of(cnc) == cnc->seen_heartbeat_ms &&
           lgn_monotonic_ns() - now_ns < STOCK_BEAT_NS)
        lgn_sleep_ns(10 * LGN_MS);
}

static int64_t silence_ns(struct lgn_cnc *cnc, int64_t timeout_ns)
{
    if (cnc->heartbeat_moved_ns == 0)
        take_first_look(cnc, timeout_ns);
    const int64_t now_ns = lgn_monotonic_ns(); /* First, in case this thread is paused here. */
    const int64_t heartbeat_ms = heartbeat_of(cnc);
    if (heartbeat_ms != cnc->seen_heartbeat_ms)
        cnc->heartbeat_moved_ns = now_ns;
    cnc->seen_heartbeat_ms = heartbeat_ms;
    return now_ns - cnc->heartbeat_moved_ns;
}

int lgn_cnc_check_driver(struct lgn_cnc *cnc, const char *dir, int64_t timeout_ns)
{
    const bool is_dead = cnc->is_longeron && !is_locked(cnc);
    const int64_t silent_ns = cnc->is_longeron ? 0 : silence_ns(cnc, timeout_ns);
    const int64_t heartbeat_ms = heartbeat_of(cnc);
    char fate[64];
    if (heartbeat_ms == -1)
        lgn_format(fate, sizeof fate, "has stopped");
    else if (is_dead)
        lgn_format(fate, sizeof fate, "has died");
    else if (silent_ns > timeout_ns)
        lgn_format(fate, sizeof fate,
                   "has died or hangs, with no heartbeat for over %" PRId64 " ms",
                   timeout_ns / LGN_MS);
    else
        return 0;
    return lgn_fail(-ECONNREFUSED,
                    "the media driver in %s (process %" PRId64
                    ") %s; start it again with `longeron serve`",
                    dir, cnc->header->pid, fate);
}
