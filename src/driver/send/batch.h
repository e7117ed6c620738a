/* Cuts a stretch of a log into datagrams, in place.
 *
 * Invariant: a batch lies within one term, and only its last datagram may end in padding.
 * Thread: the sender's.
 */
#pragma once

#include "driver/net/network.h"
#include "shm/log_buffer.h"

/* A batch has no more datagrams than this holds at the full MTU. It is what a receiver reads at
 * once, and stays in the processor's cache on the way. */
enum { LGN_BATCH_BYTES_MAX = 4 * LGN_MTU_MAX };

enum lgn_batch_stop {
    LGN_BATCH_CAUGHT_UP, /* No further frame is committed. */
    LGN_BATCH_FULL,
    LGN_BATCH_AT_LIMIT, /* The next frame is ready, but would pass the limit. */
    LGN_BATCH_BAD_FRAME,
};

struct lgn_batch {
    int count;
    enum lgn_batch_stop stop;
    int64_t start, end; /* `end` includes the whole span of any padding. */
    int64_t bytes;
    struct lgn_datagram datagrams[LGN_SEND_BATCH_MAX];
};

void lgn_batch_cut(struct lgn_batch *batch, const struct lgn_log_buffer *log, int64_t start,
                   int64_t limit);

/* Keeps the first `count` datagrams only. */
void lgn_batch_shorten(struct lgn_batch *batch, int count);
