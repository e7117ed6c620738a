#include "archive_client/catch_up/read_ahead.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

/* More than this is given back once it is empty. */
enum { KEPT_CAPACITY = 256 * 1024 };

static size_t extent_of(const struct lgn_held_message *held)
{
    return sizeof *held + (size_t)lgn_align_up((int64_t)held->message.length, 8);
}

int lgn_read_ahead_stage(struct lgn_read_ahead *ahead, const struct lgn_held_message *held)
{
    const size_t end = ahead->staged + extent_of(held);
    if (LGN_UNLIKELY(end > ahead->capacity)) {
        uint8_t *grown = realloc(ahead->bytes, 2 * end);
        if (!grown)
            return lgn_fail_no_memory();
        ahead->bytes = grown;
        ahead->capacity = 2 * end;
    }
    memcpy(ahead->bytes + ahead->staged, held, sizeof *held);
    memcpy(ahead->bytes + ahead->staged + sizeof *held, held->message.data, held->message.length);
    ahead->staged = end;
    return 0;
}

void lgn_read_ahead_take(struct lgn_read_ahead *ahead)
{
    LGN_ASSERT(ahead->taken < ahead->kept && ahead->kept == ahead->staged);
    ahead->taken += extent_of(lgn_read_ahead_peek(ahead));
    if (ahead->taken < ahead->kept)
        return;
    ahead->taken = ahead->kept = ahead->staged = 0;
    if (ahead->capacity > KEPT_CAPACITY)
        lgn_read_ahead_free(ahead);
}

void lgn_read_ahead_free(struct lgn_read_ahead *ahead)
{
    free(ahead->bytes);
    *ahead = (struct lgn_read_ahead){0};
}
