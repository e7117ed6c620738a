#include "base/clock.h"

#include <fcntl.h>
#include <sys/timex.h>
#include <time.h>
#include <unistd.h>

static int64_t read_ns(clockid_t id)
{
    struct timespec time;
    clock_gettime(id, &time);
    return time.tv_sec * LGN_SECOND + time.tv_nsec;
}

int64_t lgn_monotonic_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

int64_t lgn_epoch_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

void lgn_sleep_ns(int64_t duration_ns)
{
    const struct timespec duration = lgn_timespec(duration_ns);
    nanosleep(&duration, NULL);
}

/* A thread that is held up between the two readings would see a step that never happened, or give
 * a message a time before it was published. */
static struct lgn_time read_with_wall_clock(clockid_t id, int64_t before_ns)
{
    for (int tries = 0;; tries++) {
        const int64_t epoch_ns = lgn_epoch_ns();
        const int64_t after_ns = read_ns(id);
        if (after_ns - before_ns < (tries < 2 ? LGN_US : LGN_MS / 4) || tries == 5)
            return (struct lgn_time){after_ns, epoch_ns};
        before_ns = after_ns;
    }
}

struct lgn_time lgn_time_since_boot(void)
{
    return read_with_wall_clock(CLOCK_BOOTTIME, read_ns(CLOCK_BOOTTIME));
}

bool lgn_clock_is_synchronised(void)
{
    const int state = adjtimex(&(struct timex){0});
    return state >= 0 && state != TIME_ERROR;
}

static struct lgn_time read_system_clock(struct lgn_clock *clock)
{
    (void)clock;
    /* Every duty cycle asks, so the wall clock is read once a millisecond and carried between. */
    static _Thread_local struct lgn_time anchor;
    const int64_t now_ns = lgn_monotonic_ns();
    if (anchor.ns == 0 || now_ns - anchor.ns >= LGN_MS)
        return anchor = read_with_wall_clock(CLOCK_MONOTONIC, now_ns);
    return (struct lgn_time){now_ns, anchor.epoch_ns + (now_ns - anchor.ns)};
}

struct lgn_clock *lgn_system_clock(void)
{
    static struct lgn_clock clock = {read_system_clock};
    return &clock;
}

uint64_t lgn_boot_id(void)
{
    char text[36];
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const ssize_t length = read(fd, text, sizeof text);
    close(fd);
    uint64_t id = 0;
    for (ssize_t i = 0; i < length; i++)
        id = id * 1099511628211U + (uint8_t)text[i];
    return id;
}
