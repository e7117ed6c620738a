#include "cli/client/unconfirmed.h"

#include <stdlib.h>

#include "base/error.h"

enum { FIRST_CAPACITY = 4096 };

/* Until the recording stops, a failed sync or a power cut can take back what is not durable. */
static bool is_kept(const struct lgn_cli_unconfirmed *sent, size_t index)
{
    const int64_t position = sent->positions[index];
    if (!sent->has_stopped) {
        const int rc = lgn_recording_await(sent->recording, position, LGN_DURABLE, 0);
        if (rc != -ENOTSUP)
            return rc == 0;
    }
    return lgn_recording_await(sent->recording, position, LGN_RECORDED, 0) == 0;
}

void lgn_cli_unconfirmed_settle(struct lgn_cli_unconfirmed *sent)
{
    size_t kept = 0;
    for (size_t doubtful = sent->count; kept < doubtful;) {
        const size_t middle = kept + (doubtful - kept) / 2;
        if (is_kept(sent, middle))
            kept = middle + 1;
        else
            doubtful = middle;
    }
    sent->confirmed += (int64_t)kept;
    sent->count -= kept;
    if (sent->count > 0)
        memmove(sent->positions, sent->positions + kept, sent->count * sizeof *sent->positions);
}

int lgn_cli_unconfirmed_reserve(struct lgn_cli_unconfirmed *sent)
{
    if (LGN_LIKELY(sent->count < sent->capacity))
        return 0;
    lgn_cli_unconfirmed_settle(sent);
    if (sent->count < sent->capacity / 2)
        return 0;
    const size_t capacity = sent->capacity ? 2 * sent->capacity : FIRST_CAPACITY;
    int64_t *positions = realloc(sent->positions, capacity * sizeof *positions);
    if (!positions)
        return lgn_fail_no_memory();
    sent->positions = positions;
    sent->capacity = capacity;
    return 0;
}

void lgn_cli_unconfirmed_free(struct lgn_cli_unconfirmed *sent)
{
    free(sent->positions);
}
