#include "cli/client/ledger.h"

#include <stdlib.h>

#include "base/error.h"

enum { FIRST_CAPACITY = 4096 };

/* Until the recording stops, a failed sync or a power cut can take back what is not durable. */
static bool is_kept(const struct lgn_cli_ledger *ledger, size_t index)
{
    const int64_t position = ledger->positions[index];
    if (!ledger->has_stopped) {
        const int rc = lgn_recording_await(ledger->recording, position, LGN_DURABLE, 0);
        if (rc != -ENOTSUP)
            return rc == 0;
    }
    return lgn_recording_await(ledger->recording, position, LGN_RECORDED, 0) == 0;
}

void lgn_cli_ledger_settle(struct lgn_cli_ledger *ledger)
{
    size_t kept = 0;
    for (size_t doubtful = ledger->count; kept < doubtful;) {
        const size_t middle = kept + (doubtful - kept) / 2;
        if (is_kept(ledger, middle))
            kept = middle + 1;
        else
            doubtful = middle;
    }
    ledger->confirmed += (int64_t)kept;
    ledger->count -= kept;
    if (ledger->count > 0)
        memmove(ledger->positions, ledger->positions + kept,
                ledger->count * sizeof *ledger->positions);
}

int lgn_cli_ledger_reserve(struct lgn_cli_ledger *ledger)
{
    if (LGN_LIKELY(ledger->count < ledger->capacity))
        return 0;
    lgn_cli_ledger_settle(ledger);
    if (ledger->count < ledger->capacity / 2)
        return 0;
    const size_t capacity = ledger->capacity ? 2 * ledger->capacity : FIRST_CAPACITY;
    int64_t *positions = realloc(ledger->positions, capacity * sizeof *positions);
    if (!positions)
        return lgn_fail_no_memory();
    ledger->positions = positions;
    ledger->capacity = capacity;
    return 0;
}

void lgn_cli_ledger_free(struct lgn_cli_ledger *ledger)
{
    free(ledger->positions);
}
