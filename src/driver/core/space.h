/* Fits the driver to the room in its directory's file system.
 *
 * Invariant: a shortage leaves no mark once it has passed, but on the buffers of cnc.dat, which
 * cannot grow. Until then the driver keeps back enough room to start again.
 * Thread: whichever opens the driver, and then the conductor.
 */
#pragma once

#include "driver/core/async_tasks.h"
#include "driver/core/directory.h"

/* The settings whose defaults follow the room in the directory. */
struct lgn_space_limits {
    int64_t term_length, ipc_term_length;
};

struct lgn_space {
    const struct lgn_directory *directory;
    _Atomic int64_t image_bytes, image_bytes_limit, free_space; /* Any thread's. */
    struct lgn_space_limits limits, given; /* Given is zero where the settings leave the choice. */
    int64_t given_counter_values_length, given_image_bytes;
    int64_t measured, most_space, due_ns;
    bool is_short;  /* A default length was lowered at the start. */
    bool is_needed; /* The driver started short of room, so it goes on measuring. */
    struct lgn_file_task task;
};

/* Chooses the lengths that the settings left open, and shortens buffers that would not fit. */
int lgn_space_plan(struct lgn_space *space, const struct lgn_directory *directory,
                   struct lgn_driver_config *config);

/* Whether many logs have taken half the room. `logs`, here and below, is how many there are. */
bool lgn_space_is_crowded(const struct lgn_space *space, int64_t logs);

/* For a publication that states none. It shrinks once the room is crowded, since even a quiet log
 * reserves enough for its longest message. */
int32_t lgn_space_term_length(const struct lgn_space *space, int64_t logs, bool ipc);

/* Keeps back as much of the reserve as there is room for. Slow. */
void lgn_space_reserve(const char *dir);

/* Refills the reserve and raises lowered defaults, as room returns. */
void lgn_space_tick(struct lgn_space *space, struct lgn_conductor_context *conductor, int64_t logs);
