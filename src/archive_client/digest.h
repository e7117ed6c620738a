/* Digests that tell messages from others at the same positions, where no run is known to do it.
 * They guard against accidents, not forgery. Cursors store them, so they must never change. */
#pragma once

#include "base/bits.h"
#include <longeron/longeron.h>

static inline uint64_t lgn_digest_step(uint64_t digest, uint64_t word)
{
    digest = (digest ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return digest ^ digest >> 29;
}

static inline uint64_t lgn_digest_of(const void *data, size_t length, uint64_t seed)
{
    const uint8_t *bytes = data;
    /* Two chains, so that the processor can work on both at once. */
    uint64_t even = lgn_digest_step(seed, length), odd = ~even;
    for (; length >= 16; bytes += 16, length -= 16) {
        even = lgn_digest_step(even, (uint64_t)lgn_get_i64(bytes));
        odd = lgn_digest_step(odd, (uint64_t)lgn_get_i64(bytes + 8));
    }
    if (length >= 8) {
        even = lgn_digest_step(even, (uint64_t)lgn_get_i64(bytes));
        bytes += 8;
        length -= 8;
    }
    uint64_t rest = 0;
    for (size_t i = 0; i < length; i++)
        rest = rest << 8 | bytes[i];
    return lgn_digest_step(lgn_digest_step(even, rest), lgn_digest_step(odd, 0));
}

static inline uint64_t lgn_message_digest(const struct lgn_message *message)
{
    const uint64_t where = lgn_digest_step(1, (uint64_t)message->position);
    return lgn_digest_of(message->data, message->length,
                         lgn_digest_step(where, (uint64_t)message->reserved_value));
}
