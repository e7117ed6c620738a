/* The key of the rec-pos and rec-durable counters. */
#pragma once

#include "base/span.h"

enum { LGN_RECORDING_KEY_MAX = 112 };

struct lgn_recording_key {
    int64_t recording_id, archive_id;
    int32_t session_id;
    struct lgn_span source; /* Encoding cuts it to fit. */
};

/* Returns the length used. */
size_t lgn_recording_key_encode(const struct lgn_recording_key *key,
                                uint8_t bytes[LGN_RECORDING_KEY_MAX]);

/* False if the bytes are no such key. `source` points into them. */
bool lgn_recording_key_decode(struct lgn_recording_key *key,
                              const uint8_t bytes[LGN_RECORDING_KEY_MAX]);
