/* What the compressor and the uploader share with the archive's conductor. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "store/tier/status.h"

struct lgn_tier_state {
    struct lgn_disk *disk;
    struct lgn_tier_config config;
    atomic_bool is_closing;

    pthread_mutex_t lock; /* Over the rest, and never held during I/O. */
    bool has_situation;
    struct lgn_tier_situation situation;
    struct lgn_tier_status status;
};

/* False until the conductor has given one, and once the tier is closing. */
bool lgn_tier_read_situation(struct lgn_tier_state *state, struct lgn_tier_situation *situation);

void lgn_tier_count(struct lgn_tier_state *state, int64_t *total, int64_t amount);

/* For the uploader, so that a request that hangs shows before it has timed out. */
enum lgn_uploader_step { LGN_UPLOADER_BEGINS, LGN_UPLOADER_MOVES, LGN_UPLOADER_RESTS };
void lgn_tier_note_step(struct lgn_tier_state *state, enum lgn_uploader_step step);

/* Keeps lgn_errmsg() as the problem, or ends that if `result` is no failure. It logs each change.
 */
void lgn_tier_note(struct lgn_tier_state *state, enum lgn_tier_job job, int result);

/* Logs lgn_errmsg(), and has the segment left alone. */
int lgn_tier_note_damage(struct lgn_tier_state *state, int64_t id, int64_t base, int32_t length,
                         int64_t position);

/* When to look again, after a look that began with this much of the thread's time used. Looking
 * takes at most a fiftieth of a core, however large the directory. */
int64_t lgn_thread_cpu_ns(void);
int64_t lgn_tier_next_look_ns(int64_t cost_ns);
