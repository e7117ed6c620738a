/* The third number of a cursor, which tells its message from any other at the same position.
 *
 * From bit 0 up: 12 bits of the recording's start time, 20 of the message's digest, 20 of who wrote
 * it, and a 1 that no time has. Cursors store it, so none of this may change.
 */
#pragma once

#include "archive_client/catch_up/pair.h"
#include "archive_client/digest.h"
#include "wire/archive_message.h"

#define LGN_FINGERPRINT_FLAG (INT64_C(1) << 52)

/* Who wrote a message is its run's short id. Where that is unknown, it is this and a session's. */
enum { LGN_BY_SESSION = 1 << LGN_SHORT_RUN_BITS };
static_assert(LGN_SHORT_RUN_BITS == 19, "fingerprint layout");

static inline bool lgn_is_fingerprint(int64_t number)
{
    return number >= LGN_FINGERPRINT_FLAG;
}

static inline uint32_t lgn_author_of(uint64_t run_id, int32_t session_id)
{
    return (uint32_t)(run_id ? lgn_run_short_id(run_id)
                             : LGN_BY_SESSION | lgn_run_short_id((uint32_t)session_id));
}

static inline int64_t lgn_fingerprint_of(int64_t start_epoch_ms, uint32_t author,
                                         const struct lgn_message *message)
{
    return LGN_FINGERPRINT_FLAG | (int64_t)author << 32 |
           (int64_t)(lgn_message_digest(message) >> 44) << 12 | (start_epoch_ms & 0xFFF);
}

static inline uint32_t lgn_fingerprint_author(int64_t fingerprint)
{
    return fingerprint >> 32 & 0xFFFFF;
}

/* Takes a pair or a plain start time too, or 0 for any. */
static inline bool lgn_fingerprint_has_start(int64_t number, int64_t start_epoch_ms)
{
    if (lgn_is_pair(number))
        return ((number ^ start_epoch_ms) & LGN_PAIR_START_MASK) == 0;
    return lgn_is_fingerprint(number) ? ((number ^ start_epoch_ms) & 0xFFF) == 0
                                      : number == 0 || number == start_epoch_ms;
}

static inline bool lgn_fingerprint_has_message(int64_t fingerprint,
                                               const struct lgn_message *message)
{
    return fingerprint ==
           lgn_fingerprint_of(fingerprint, lgn_fingerprint_author(fingerprint), message);
}
