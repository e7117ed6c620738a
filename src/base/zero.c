#include "base/zero.h"

#include "base/bits.h"

#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>

void lgn_zero_uncached(void *bytes, size_t length)
{
    uint8_t *at = bytes;
    const uint8_t *const end = at + length;
    const size_t head = -(uintptr_t)at % LGN_CACHE_LINE;
    if (length < head + LGN_CACHE_LINE) {
        memset(at, 0, length);
        return;
    }
    memset(at, 0, head);

    /* Streaming stores pass ordinary ones in both directions, and C's fences do not stop them. */
    _mm_sfence();
    for (at += head; end - at >= LGN_CACHE_LINE; at += LGN_CACHE_LINE)
        for (size_t i = 0; i < LGN_CACHE_LINE / sizeof(__m128i); i++)
            _mm_stream_si128((__m128i *)(void *)at + i, _mm_setzero_si128());
    _mm_sfence();
    memset(at, 0, (size_t)(end - at));
}
#else
/* On AArch64, memset already zeroes whole lines without fetching them. */
void lgn_zero_uncached(void *bytes, size_t length)
{
    memset(bytes, 0, length);
}
#endif
