/* Gives a writer's blocks their times: what the clock read, how it has stepped, and how long their
 * frames may have been waiting.
 *
 * Invariant: a frame arrived between its block's time less its wait, and the end of that time's
 * millisecond. Times fall only with a new count of steps.
 * Thread: the writer's.
 */
#pragma once

#include "base/clock.h"
#include "store/format/block.h"

enum lgn_stamp_origin { LGN_STAMP_EARLIER_RUN, LGN_STAMP_HERE, LGN_STAMP_COPIED };

/* Zero takes frames to arrive at the time that the writer is told. */
struct lgn_timestamper {
    /* Monotonic. What is still in the log came after it; 0 if nobody has said. */
    int64_t empty_ns;

    int64_t earlier_run_ns; /* The time of the recording's last block before this run, or 0. */

    /* The writer's owner may set these. */
    struct lgn_clock *clock; /* To notice a stall between being told the time and taking frames. */
    int64_t stall_ns;        /* For a stream from the network: a longer wait was a stall. */
    int64_t first_step_ns;   /* How far the clock has stepped since `earlier_run_ns`. */
    bool is_copying;         /* The next frames arrived at `copied`, in another archive. */
    struct lgn_block_time copied;
    bool is_copy_untimed;

    enum lgn_stamp_origin origin; /* Of the last time given. */
    bool is_untimed;              /* Its frames are, as LGN_BLOCK_UNTIMED says. */
    int64_t offset_ns;            /* Of its wall clock from a steady one. */
    int64_t settled_ns;           /* After a stall, when the network's backlog has come in. */
    int64_t mark_position, mark_ns;
};

/* Says that the log held no frame at `now_ns`, or later. */
static inline void lgn_timestamper_note_empty(struct lgn_timestamper *timestamper, int64_t now_ns)
{
    /* What came during a stall is still in the socket, or held back at its sender. */
    const int64_t waited_ns = now_ns - timestamper->empty_ns;
    if (LGN_UNLIKELY(timestamper->stall_ns && waited_ns > timestamper->stall_ns)) {
        if (!timestamper->settled_ns)
            timestamper->settled_ns = now_ns + lgn_min(waited_ns, 250 * LGN_MS);
        if (now_ns < timestamper->settled_ns)
            return;
    }
    timestamper->settled_ns = 0;
    timestamper->empty_ns = now_ns;
}

/* Says that the log has been taken up to `position`. It is never a whole term ahead of its reader,
 * which bounds the wait even if it is never empty. */
void lgn_timestamper_note_taken(struct lgn_timestamper *timestamper, int64_t position,
                                int32_t term_length, int64_t now_ns);

/* Moves `*time` on for frames that are about to be taken. Returns false, and leaves it alone, if
 * they can join the block that has it. */
bool lgn_timestamper_advance(struct lgn_timestamper *timestamper, struct lgn_block_time *time,
                             struct lgn_time now);

/* Call it once they are taken. Returns true, having made `*time` later, if that took so long that
 * some may have come after it. */
bool lgn_timestamper_catch_up(const struct lgn_timestamper *timestamper,
                              struct lgn_block_time *time, struct lgn_time now);

/* The first moment at which a block's frames can have arrived. */
static inline int64_t lgn_block_earliest_ns(const struct lgn_block_time *time)
{
    return time->wait_us == UINT32_MAX ? 0 : lgn_max(time->time_ns - time->wait_us * LGN_US, 0);
}
