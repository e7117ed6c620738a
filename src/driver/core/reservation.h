/* How much of a log's memory is reserved. Whoever touches a page of a full file system is killed,
 * so no page is used before it is. While memory is plentiful a log gets all of it at once.
 * Otherwise it is sparse, and gets it a little ahead of its stream, so that quiet streams take
 * little.
 *
 * Invariant: the positions from the stream's start to `end` are reserved.
 * Thread: a worker makes the log. Then it is the conductor's for a publication, and the receiver's
 * for an image. Growing costs about as much as the page faults that follow it.
 */
#pragma once

#include "driver/core/space.h"
#include "shm/log_buffer.h"

enum lgn_sparse { LGN_SPARSE_AUTO, LGN_SPARSE_YES, LGN_SPARSE_NO };

struct lgn_reservation {
    struct lgn_space *space;
    enum lgn_sparse sparse;
    int64_t cushion; /* Always kept ahead, so that a burst meets no back pressure. */
    int64_t margin;  /* How far past a position something may be touched unasked. */

    int64_t end;   /* INT64_MAX once it is the whole log. */
    bool is_short; /* The last try to grow failed. */
    _Atomic bool
        is_over_limit; /* The last try met the images' limit, which more room does not lift. */

    const struct lgn_log_buffer *log;
    const char *path;
    bool is_image;
    int64_t start, lead, charged_bytes, grown_ns, retry_ns;
};

/* Decides how a new log is reserved. `burst` is what its writers could add without a pause. */
void lgn_reservation_init(struct lgn_reservation *reservation, struct lgn_space *space,
                          int64_t logs, enum lgn_sparse sparse, int64_t burst, int64_t margin);

/* Makes the log, and marks `spec` as sparse if it is. Slow. The path must last. */
int lgn_reservation_create_log(struct lgn_reservation *reservation, struct lgn_log_buffer *log,
                               const char *path, struct lgn_log_spec *spec);

/* Once the log has gone. */
void lgn_reservation_free(struct lgn_reservation *reservation);

/* The furthest position whose margin is reserved. */
static inline int64_t lgn_reservation_limit(const struct lgn_reservation *reservation)
{
    return reservation->end - reservation->margin;
}

/* Whether the stream, at `position`, has used half of the lead that it was given. */
static inline bool lgn_reservation_is_due(const struct lgn_reservation *reservation,
                                          int64_t position)
{
    return position >
           lgn_reservation_limit(reservation) - reservation->cushion - reservation->lead / 2;
}

/* Reserves up to `position`, and a lead that grows with the stream's speed. It reports a failure,
 * and then rests for a while. Returns whether it grew. */
bool lgn_reservation_grow(struct lgn_reservation *reservation, struct lgn_agent_context *agent,
                          int64_t position);
