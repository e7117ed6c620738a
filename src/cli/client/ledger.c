#include "cli/client/ledger.h"

#include <stdlib.h>

#include "base/error.h"

enum { FIRST_CAPACITY = 4096 };

static int check_recorded(const struct lgn_cli_ledger *ledger, size_t index)
{
    return lgn_recording_await(ledger->recording, ledger->positions[index], LGN_RECORDED, 0);
}

bool lgn_cli_ledger_settle(struct lgn_cli_ledger *ledger)
{
    size_t recorded = 0;
    for (size_t doubtful = ledger->count; recorded < doubtful;) {
        const size_t middle = recorded + (doubtful - recorded) / 2;
        if (check_recorded(ledger, middle) == 0)
            recorded = middle + 1;
        else
            doubtful = middle;
    }
    ledger->confirmed += (int64_t)recorded;
    ledger->count -= recorded;
    if (ledger->count == 0)
        return true;
    memmove(ledger->positions, ledger->positions + recorded,
            ledger->count * sizeof *ledger->positions);
    const int next = check_recorded(ledger, 0);
    return next == -EPIPE || next == -ENOSPC; /* The recording has stopped short of it. */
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
