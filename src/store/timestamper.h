/* Gives each of a writer's passes its time: what the clock read, how it has stepped, and after a
 * stall how long the frames may have been waiting.
 *
 * Invariant: a pass's frames were in the log by its time. Its order, which is that time less the
 * shift, never falls within a recording, and its time only with a new count of steps.
 * Thread: the writer's.
 */
#pragma once

#include "base/clock.h"
#include "store/format/block.h"

/* A recorder that does not get to a log for this long has stalled. Less is a busy machine. */
#define LGN_STALL_NS (200 * LGN_MS)

/* Writers that share one get orders that rise from each pass to the next, whoever makes it. Zero
 * has yet to be set, and takes the time that the writer is told. */
struct lgn_pass_clock {
    struct lgn_clock *source; /* It is read once a pass's frames have been taken. */
    bool is_set;
    int64_t offset_ns; /* Of the wall clock from the monotonic one, as of the last step. */
    int64_t shift_ns;  /* The sum of the steps that the archive has seen. */
    int64_t last_ns;   /* The last time given, moved along with any step since. */
};

struct lgn_timestamper;

/* The times that frames have in another archive. Embed it. */
struct lgn_copied_times {
    /* Sets the timestamper's fields for a copy. Returns how many bytes from `position` on they hold
     * for, or 0 to wait. */
    int64_t (*at)(struct lgn_copied_times *times, int64_t position,
                  struct lgn_timestamper *timestamper);
};

/* Zero takes frames to arrive at the time that the writer is told. */
struct lgn_timestamper {
    /* Monotonic. What is still in the log came after it; 0 if nobody has said. */
    int64_t empty_ns;

    /* The writer's owner may set these. */
    struct lgn_pass_clock own_clock, *shared_clock;
    int64_t rest_ns; /* How long it may well leave the log alone, on top of LGN_STALL_NS. */
    bool is_remote;  /* After a pause longer than that, the network's backlog has yet to come in. */
    struct lgn_copied_times *copied_times;

    bool is_copying; /* The next frames arrived at `copied`, whose shift counts from the present. */
    struct lgn_block_time copied;
    bool is_copy_untimed;
    /* They are to have `copied` just as it is, and these two, as in their source's block. */
    bool is_exact, is_in_milliseconds;
    uint64_t run_id;
    int32_t added_steps; /* Where the source's would not follow on what the recording has. */

    /* Of the last time given. */
    bool has_stamped, was_copying;
    bool is_untimed;       /* Its frames are, as LGN_BLOCK_UNTIMED says. */
    int64_t correction_ns; /* To its shift, for a step that the clock did not see. */

    /* Monotonic. */
    int64_t looked_ns; /* When frames were last taken, or found not to be there. */
    int64_t stalled_from_ns, stalled_until_ns;
    int64_t settled_ns; /* After a pause, when the network's backlog has come in. */
    int64_t mark_position, mark_ns;
};

static inline void lgn_timestamper_note_look(struct lgn_timestamper *timestamper, int64_t now_ns)
{
    const int64_t last_ns = lgn_max(timestamper->looked_ns, timestamper->empty_ns);
    if (LGN_UNLIKELY(now_ns - last_ns > LGN_STALL_NS + timestamper->rest_ns)) {
        if (timestamper->empty_ns >= timestamper->stalled_until_ns)
            timestamper->stalled_from_ns = last_ns;
        timestamper->stalled_until_ns = now_ns;
    }
    timestamper->looked_ns = lgn_max(last_ns, now_ns);
}

/* Says that the log held no frame at `now_ns`, or later. */
static inline void lgn_timestamper_note_empty(struct lgn_timestamper *timestamper, int64_t now_ns)
{
    lgn_timestamper_note_look(timestamper, now_ns);
    /* What came during a stall is still in the socket, or held back at its sender. */
    const int64_t waited_ns = now_ns - timestamper->empty_ns;
    if (LGN_UNLIKELY(timestamper->is_remote && waited_ns > timestamper->rest_ns)) {
        if (!timestamper->settled_ns)
            timestamper->settled_ns = now_ns + lgn_min(waited_ns, 250 * LGN_MS);
        if (now_ns < timestamper->settled_ns)
            return;
    }
    timestamper->settled_ns = 0;
    timestamper->empty_ns = now_ns;
}

/* Says that all that the log holds may have been there since `since_ns`, with no recorder. */
static inline void lgn_timestamper_note_abandoned(struct lgn_timestamper *timestamper,
                                                  int64_t since_ns)
{
    timestamper->empty_ns = timestamper->stalled_from_ns = since_ns;
    timestamper->stalled_until_ns = INT64_MAX;
    timestamper->looked_ns = INT64_MAX / 2;
}

/* Says that the log has been taken up to `position`. It is never a whole term ahead of its reader,
 * which bounds the wait even if it is never empty. */
void lgn_timestamper_note_taken(struct lgn_timestamper *timestamper, int64_t position,
                                int32_t term_length, int64_t now_ns);

/* Gives the time of a pass that began at `now` and has taken its frames, and sets `is_untimed`.
 * `last` is that of the recording's pass before, or zero. */
struct lgn_block_time lgn_timestamper_stamp(struct lgn_timestamper *timestamper,
                                            const struct lgn_block_time *last, struct lgn_time now);
