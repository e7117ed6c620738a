/* Makes the datagrams of mixed-size messages equally long, so that the kernel takes them as a run.
 *
 * That spends bandwidth to save processor time, so it is done only while a stream is faster than
 * gigabit Ethernet, where the cost of each datagram is what holds it back.
 *
 * Invariant: only a unicast receiver that has shown itself to be Longeron is sent filled datagrams.
 * Thread: the sender's.
 */
#pragma once

#include "driver/send/batch.h"

/* Zero fills nothing. */
struct lgn_datagram_fill {
    bool is_understood;
    int64_t mark_position, mark_ns, fast_until_ns;
    struct lgn_filled_batch *copy; /* Made on first use. */
};

/* Follows the stream's speed. */
void lgn_datagram_fill_on_sent(struct lgn_datagram_fill *fill, int64_t position, int64_t now_ns);

/* Returns the datagrams to send for a batch: its own, or as many filled copies of them. */
const struct lgn_datagram *lgn_datagram_fill_apply(struct lgn_datagram_fill *fill,
                                                   const struct lgn_batch *batch, int64_t now_ns);

void lgn_datagram_fill_free(struct lgn_datagram_fill *fill);
