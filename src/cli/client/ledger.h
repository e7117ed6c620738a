/* Counts the messages that a recording is known to hold, so that a failure can say what to resend.
 *
 * Invariant: `confirmed` never counts a message that the archive has not promised. Memory follows
 * the messages in flight, not the length of the input.
 */
#pragma once

#include <stdbool.h>

#include <longeron/archive.h>

/* Zero, with `recording` set, is empty. */
struct lgn_cli_ledger {
    struct lgn_recording *recording;
    bool has_stopped; /* The recording has, and all of it is kept. */
    int64_t confirmed;
    int64_t *positions; /* Where each later message ends. */
    size_t count, capacity;
};

/* Makes room for one more message. Call it before sending, so that none goes out unlisted. */
int lgn_cli_ledger_reserve(struct lgn_cli_ledger *ledger);

static inline void lgn_cli_ledger_add(struct lgn_cli_ledger *ledger, int64_t position)
{
    ledger->positions[ledger->count++] = position;
}

/* Brings `confirmed` up to date. */
void lgn_cli_ledger_settle(struct lgn_cli_ledger *ledger);

void lgn_cli_ledger_free(struct lgn_cli_ledger *ledger);
