/* The archive's control messages, in both directions. */
#include "fuzz/fuzz.h"

#include "wire/archive_counter.h"
#include "wire/archive_message.h"
#include "wire/arrival.h"

static void decode_arrivals(const struct lgn_archive_message *message)
{
    static struct lgn_arrival_page page;
    page.next_position = message->position;
    if (lgn_arrivals_decode(&page, message->form ? LGN_ARRIVALS_PACKED : LGN_ARRIVALS_PLAIN,
                            message->arrivals) < 0)
        return;
    for (int i = 0; i < page.count; i++)
        fuzz_check(page.arrivals[i].time_ns > 0 &&
                   page.arrivals[i].position <
                       (i + 1 < page.count ? page.arrivals[i + 1].position : page.next_position));
}

void fuzz_one(struct lgn_span input)
{
    struct lgn_recording_key key;
    if (input.length >= LGN_RECORDING_KEY_MAX &&
        lgn_recording_key_decode(&key, (const uint8_t *)input.bytes))
        fuzz_check(key.source.bytes + key.source.length <= input.bytes + LGN_RECORDING_KEY_MAX);

    struct lgn_archive_message message;
    if (lgn_archive_decode(&message, input.bytes, input.length) < 0)
        return;

    if (message.type == LGN_ARC_ARRIVALS)
        decode_arrivals(&message);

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
    const struct lgn_arrival arrivals[] = {{.time_ns = 5}, {64, 3, -2, 1000, true}};
    char packed[LGN_ARRIVAL_BYTES_MAX];
    size_t packed_length = 0;
    lgn_arrivals_pack(arrivals, 2, packed, &packed_length);
    const char *unknown = lgn_archive_template_name(-1);
    for (int type = 0; type <= UINT16_MAX; type++) {
        if (strcmp(lgn_archive_template_name(type), unknown) == 0)
            continue;
        const struct lgn_archive_message message = {.type = type,
                                                    .channel = text,
                                                    .source = text,
                                                    .text = text,
                                                    .credentials = text,
                                                    .position = 128,
                                                    .form = LGN_ARRIVALS_PACKED,
                                                    .arrivals = {packed, packed_length}};
        uint8_t bytes[512];
        const ssize_t length = lgn_archive_encode(&message, bytes, sizeof bytes);
        fuzz_check(length > 0);
        fuzz_seed(bytes, (size_t)length);
    }
}
