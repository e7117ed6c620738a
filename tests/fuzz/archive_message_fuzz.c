/* The archive's control messages, in both directions. */
#include "fuzz/fuzz.h"

#include "wire/archive_counter.h"
#include "wire/archive_message.h"

void fuzz_one(struct lgn_span input)
{
    struct lgn_recording_key key;
    if (input.length >= LGN_RECORDING_KEY_MAX &&
        lgn_recording_key_decode(&key, (const uint8_t *)input.bytes))
        fuzz_check(key.source.bytes + key.source.length <= input.bytes + LGN_RECORDING_KEY_MAX);

    struct lgn_archive_message message;
    if (lgn_archive_decode(&message, input.bytes, input.length) < 0)
        return;

    /* Whatever decodes must encode, and come back the same. */
    const size_t length = lgn_archive_encoded_length(&message);
    uint8_t *once = malloc(length), *twice = malloc(length);
    fuzz_check(lgn_archive_encode(&message, once, length) == (ssize_t)length);
    fuzz_check(lgn_archive_decode(&message, once, length) == 0);
    fuzz_check(lgn_archive_encode(&message, twice, length) == (ssize_t)length);
    fuzz_check(memcmp(once, twice, length) == 0);
    free(once);
    free(twice);
}

void fuzz_seeds(void)
{
    const struct lgn_span text = lgn_span_of("aeron:udp?endpoint=localhost:1");
    const char *unknown = lgn_archive_template_name(-1);
    for (int type = 0; type <= UINT16_MAX; type++) {
        if (strcmp(lgn_archive_template_name(type), unknown) == 0)
            continue;
        const struct lgn_archive_message message = {
            .type = type, .channel = text, .source = text, .text = text, .credentials = text};
        uint8_t bytes[512];
        const ssize_t length = lgn_archive_encode(&message, bytes, sizeof bytes);
        fuzz_check(length > 0);
        fuzz_seed(bytes, (size_t)length);
    }
}
