/* The driver's responses, as a client reads them. The first byte picks the type. */
#include "fuzz/fuzz.h"

#include "wire/driver_message.h"

enum { TYPE_BASE = LGN_ON_ERROR - 1 };

void fuzz_one(struct lgn_span input)
{
    struct lgn_response response;
    if (input.length == 0 || lgn_response_decode(&response, TYPE_BASE + (uint8_t)input.bytes[0],
                                                 input.bytes + 1, input.length - 1) < 0)
        return;

    static uint8_t once[LGN_DRIVER_MESSAGE_MAX], twice[LGN_DRIVER_MESSAGE_MAX];
    const int length = lgn_response_encode(&response, once, sizeof once);
    if (length < 0)
        return;
    fuzz_check(lgn_response_decode(&response, response.type, once, (size_t)length) == 0);
    fuzz_check(lgn_response_encode(&response, twice, sizeof twice) == length);
    fuzz_check(memcmp(once, twice, (size_t)length) == 0);
}

void fuzz_seeds(void)
{
    for (int32_t type = LGN_ON_ERROR; type <= LGN_ON_NEXT_SESSION_ID; type++) {
        const struct lgn_response response = {
            .type = type, .text = lgn_span_of("/a/log"), .source = lgn_span_of("aeron:ipc")};
        uint8_t bytes[256] = {(uint8_t)(type - TYPE_BASE)};
        fuzz_seed(bytes, 1 + (size_t)lgn_response_encode(&response, bytes + 1, sizeof bytes - 1));
    }
}
