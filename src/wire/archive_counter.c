#include "wire/archive_counter.h"

/* The archive id follows the source directly, unaligned. */
enum {
    SESSION_ID = 8,
    SOURCE_LENGTH = 12,
    SOURCE = 16,
    SOURCE_MAX = LGN_RECORDING_KEY_MAX - SOURCE - sizeof(int64_t),
};

size_t lgn_recording_key_encode(const struct lgn_recording_key *key,
                                uint8_t bytes[LGN_RECORDING_KEY_MAX])
{
    const size_t length = key->source.length < SOURCE_MAX ? key->source.length : SOURCE_MAX;
    memset(bytes, 0, LGN_RECORDING_KEY_MAX);
    lgn_put_i64(bytes, key->recording_id);
    lgn_put_i32(bytes + SESSION_ID, key->session_id);
    lgn_put_i32(bytes + SOURCE_LENGTH, (int32_t)length);
    if (length > 0)
        memcpy(bytes + SOURCE, key->source.bytes, length);
    lgn_put_i64(bytes + SOURCE + length, key->archive_id);
    return SOURCE + length + sizeof(int64_t);
}

bool lgn_recording_key_decode(struct lgn_recording_key *key,
                              const uint8_t bytes[LGN_RECORDING_KEY_MAX])
{
    const uint32_t length = (uint32_t)lgn_get_i32(bytes + SOURCE_LENGTH);
    if (length > SOURCE_MAX)
        return false;
    *key = (struct lgn_recording_key){
        .recording_id = lgn_get_i64(bytes),
        .archive_id = lgn_get_i64(bytes + SOURCE + length),
        .session_id = lgn_get_i32(bytes + SESSION_ID),
        .source = {(const char *)bytes + SOURCE, length},
    };
    return true;
}
