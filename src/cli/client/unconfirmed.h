/* Counts the messages that a recording is known to hold, so that a failure can say what to resend.
 *
 * Invariant: `confirmed` never counts a message that the archive has not promised. Memory follows
 * the messages in flight, not the length of the input.
 */
#pragma once

#include <stdbool.h>

#include "base/assert.h"
#include <longeron/archive.h>

/* Zero, with `recording` set, is empty. */
struct lgn_cli_unconfirmed {
    struct lgn_recording *recording;
    bool has_stopped; /* The recording has, and all of it is kept. */
    int64_t confirmed;
    int64_t *positions; /* Where each later message ends. */
    size_t count, capacity;
};

/* Makes room for one more message. Call it before sending, so that none goes out unlisted. */
int lgn_cli_unconfirmed_reserve(struct lgn_cli_unconfirmed *sent);

static inline void lgn_cli_unconfirmed_add(struct lgn_cli_unconfirmed *sent, int64_t position)
{
    LGN_ASSERT(sent->count < sent->capacity);
    sent->positions[sent->count++] = position;
}

/* Brings `confirmed` up to date. */
void lgn_cli_unconfirmed_settle(struct lgn_cli_unconfirmed *sent);

void lgn_cli_unconfirmed_free(struct lgn_cli_unconfirmed *sent);
