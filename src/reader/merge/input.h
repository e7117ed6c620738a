/* One recording's messages, as the merge takes them.
 *
 * A few inputs each hold a replay open, and their messages are not copied. Any others read ahead
 * into memory of their own, one at a time, and close the replay again. So any number can overlap
 * with few descriptors, and with few of a server's replays and logs.
 *
 * Invariant: the session's position is just past what the input has read, so its replay can be
 * closed between any two batches, and another opened there.
 */
#pragma once

#include "reader/merge/crossing.h"

struct lgn_input {
    struct lgn_recorded_message *messages;
    int64_t *order_ns;
    int at, limit, count; /* The merge takes them from `at`, and sets `limit`. */

    struct lgn_part *part;
    struct lgn_replay *replay;
    int capacity;
    char *bytes; /* Of messages that no replay holds. */
    size_t bytes_used, bytes_capacity;
    int64_t chunk;   /* How far it last read ahead. */
    int64_t used_ns; /* When its replay last gave something. */
    int64_t retry_ns, give_up_ns;
    int failures; /* Since it last got further. */

    bool skips, has_gap, needs_whole_gap;
    struct lgn_gap gap; /* That its replay has just skipped. */
    int64_t replay_end;
    uint64_t run; /* The part's, when its replay was opened. */
};

/* What a merge's inputs share. */
struct lgn_inputs {
    const struct lgn_parts *parts;
    struct lgn_crossings *crossings; /* NULL in a trial, which skips every gap in silence. */
    bool follows;
    size_t count, holders_max; /* The second falls when something runs short. */
    struct lgn_list holders;
    bool has_read_ahead;
    int64_t shared_memory;         /* How much the logs of a server's replays should take. */
    char channel[LGN_URI_MAX + 1]; /* For a server's replays. */
};

int lgn_inputs_init(struct lgn_inputs *inputs, const struct lgn_parts *parts,
                    struct lgn_crossings *crossings);

/* Close each input first. */
void lgn_inputs_free(struct lgn_inputs *inputs);

/* Closes the replays that have long had nothing, so that others can have their places. */
int lgn_inputs_release_idle(struct lgn_inputs *inputs);

int lgn_input_open(struct lgn_inputs *inputs, struct lgn_part *part, struct lgn_input **input);
void lgn_input_close(struct lgn_inputs *inputs, struct lgn_input *input);

/* Reads on if all its messages have been taken, and meets the gaps inside the recording. It may
 * move the messages of any input. Returns 1 if there are some, 0 to wait, -ENODATA if the part has
 * been read as far as it is known to reach, or a failure. */
int lgn_input_fill(struct lgn_inputs *inputs, struct lgn_input *input);
void lgn_input_wait(const struct lgn_input *input, int64_t timeout_ns);
