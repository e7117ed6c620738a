#include "driver/send/datagram_fill.h"

#include <stdlib.h>

#include "base/clock.h"
#include "wire/udp.h"

/* Fast is this much in this time: 131 MB/s, over more than one window. */
#define FAST_BYTES (4 * LGN_MIB)
#define FAST_NS (32 * LGN_MS)

/* Runs shorter than this, on average, save too little to be left as they are. */
enum { GOOD_RUN = 8 };

struct lgn_filled_batch {
    uint8_t bytes[LGN_BATCH_BYTES_MAX];
    struct lgn_datagram datagrams[LGN_SEND_BATCH_MAX];
};

void lgn_datagram_fill_on_sent(struct lgn_datagram_fill *fill, int64_t position, int64_t now_ns)
{
    if (position - fill->mark_position < FAST_BYTES)
        return;
    if (now_ns - fill->mark_ns <= FAST_NS)
        fill->fast_until_ns = now_ns + FAST_NS;
    else if (fill->copy && now_ns > fill->fast_until_ns + LGN_SECOND)
        lgn_datagram_fill_free(fill);
    fill->mark_position = position;
    fill->mark_ns = now_ns;
}

/* The length to fill up to, or 0 if filling would not pay. */
static size_t choose_length(const struct lgn_batch *batch)
{
    size_t longest = batch->datagrams[0].length;
    int changes = 0;
    for (int i = 1; i < batch->count; i++) {
        const size_t length = batch->datagrams[i].length;
        changes += length != batch->datagrams[i - 1].length && i < batch->count - 1;
        longest = length > longest ? length : longest;
    }
    const bool fits = longest * (size_t)batch->count <= LGN_BATCH_BYTES_MAX;
    return fits && changes * GOOD_RUN > batch->count ? longest : 0;
}

const struct lgn_datagram *lgn_datagram_fill_apply(struct lgn_datagram_fill *fill,
                                                   const struct lgn_batch *batch, int64_t now_ns)
{
    const size_t length =
        fill->is_understood && now_ns < fill->fast_until_ns ? choose_length(batch) : 0;
    if (length > 0 && !fill->copy)
        fill->copy = calloc(1, sizeof *fill->copy);
    if (length == 0 || !fill->copy)
        return batch->datagrams;

    /* What follows a filler's header is left as it was: older bytes of this same stream. */
    uint8_t *bytes = fill->copy->bytes;
    for (int i = 0; i < batch->count; i++, bytes += length) {
        const struct lgn_datagram *datagram = &batch->datagrams[i];
        const bool is_last = i == batch->count - 1; /* It may be short, and may end in padding. */
        memcpy(bytes, datagram->bytes, datagram->length);
        if (datagram->length < length && !is_last)
            memcpy(bytes + datagram->length, &lgn_filler, sizeof lgn_filler);
        fill->copy->datagrams[i] =
            (struct lgn_datagram){bytes, is_last ? datagram->length : length};
    }
    return fill->copy->datagrams;
}

void lgn_datagram_fill_free(struct lgn_datagram_fill *fill)
{
    free(fill->copy);
    fill->copy = NULL;
}
