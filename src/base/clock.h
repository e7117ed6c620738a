/* Time. State machines are told it; only the loops that run them read a clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define LGN_US INT64_C(1000)
#define LGN_MS (1000 * LGN_US)
#define LGN_SECOND (1000 * LGN_MS)

struct lgn_time {
    int64_t ns;       /* Monotonic: for every timer. */
    int64_t epoch_ns; /* Wall clock: only for what is shown or shared. It can jump. */
};

/* The clock interface. A simulator embeds one and returns its own time. */
struct lgn_clock {
    struct lgn_time (*now)(struct lgn_clock *clock);
};

struct lgn_clock *lgn_system_clock(void);

int64_t lgn_monotonic_ns(void);
int64_t lgn_epoch_ns(void);
void lgn_sleep_ns(int64_t duration_ns);

/* Its `ns` counts from the host's boot, and unlike the monotonic clock goes on during a suspend. */
struct lgn_time lgn_time_since_boot(void);

/* It differs from one boot to the next; 0 if it is unknown. It reads a file. */
uint64_t lgn_boot_id(void);

/* Whether the kernel says that a time service keeps the wall clock right. */
bool lgn_clock_is_synchronised(void);

static inline int64_t lgn_epoch_ms(struct lgn_time time)
{
    return time.epoch_ns / LGN_MS;
}

static inline struct timespec lgn_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / LGN_SECOND, .tv_nsec = ns % LGN_SECOND};
}
