/* Arrival times, as they are listed for readers and for replication, and their two forms on the
 * wire. Pure: no I/O. */
#pragma once

#include "base/span.h"

/* What lies from `position` on was taken by the recorder in one pass. */
struct lgn_arrival {
    int64_t position;
    int64_t time_ns;     /* Since the epoch, as the clock read. It is above 0. */
    int64_t shift_ns;    /* The sum of the steps that the archive's clock had made by then. */
    uint32_t wait_us;    /* After a stall, how much earlier it may have come. It saturates. */
    uint32_t is_untimed; /* The time is that of what came before, as with LGN_BLOCK_UNTIMED. */
};

/* A time by a clock that never steps. It is never LGN_NO_TIME. */
static inline int64_t lgn_order_of(int64_t time_ns, int64_t shift_ns)
{
    int64_t order_ns = 0;
    return __builtin_sub_overflow(time_ns, shift_ns, &order_ns) ? INT64_MAX : order_ns;
}

enum {
    LGN_ARRIVALS_MAX = 2048,
    LGN_ARRIVAL_BYTES_MAX = 8000, /* Of an answer, which then fits the smallest control channel. */
    LGN_PLAIN_ARRIVALS_MAX = 256,
};

/* Arrivals by rising position, from the one that covers the position that was asked for. What
 * precedes the first has no time. */
struct lgn_arrival_page {
    int count;
    bool has_more;         /* The recording already reaches beyond `next_position`. */
    int64_t next_position; /* Where the last of them ends, or else how far none has a time. */
    int64_t shift_ns;      /* Of the archive's clock, when it answered. */
    struct lgn_arrival arrivals[LGN_ARRIVALS_MAX];
};

/* The `form` of a request for arrivals, and of its answer. */
enum lgn_arrival_form {
    LGN_ARRIVALS_PLAIN, /* A struct lgn_plain_arrival for each millisecond. */
    /* For each, LEB128 numbers: twice the rise of its position in units of 32 bytes, plus 1 if its
     * other fields differ from those before; the rise of its time, modulo 2^64; and if they differ,
     * its shift, and twice its wait plus `is_untimed`. All are 0 before the first. */
    LGN_ARRIVALS_PACKED,
};

struct lgn_plain_arrival {
    int64_t position, epoch_ms;
};

/* Packs as many as fit LGN_ARRIVAL_BYTES_MAX, and returns how many that is. */
int lgn_arrivals_pack(const struct lgn_arrival *arrivals, int count, char *bytes, size_t *length);

/* Fills in the page's arrivals, which must lie before its `next_position`. Returns 0 or -EBADMSG.
 */
int lgn_arrivals_decode(struct lgn_arrival_page *page, enum lgn_arrival_form form,
                        struct lgn_span bytes);

/* What a stretch of a recording spans. This is also its layout on the wire, where it is unaligned.
 */
struct lgn_order_bounds {
    /* No message of it has an order outside these, but for any at its start that have none. Both
     * are LGN_NO_TIME if none has one. An active recording's last is INT64_MAX. */
    int64_t first_ns, last_ns;
    /* Where it lies. It is empty, with `from` no less than `to`, if the range of time holds nothing
     * of the recording so far, or if that is gone. Without times it is the whole recording. */
    int64_t from, to;
};

enum { LGN_ORDER_BOUNDS_MAX = LGN_ARRIVAL_BYTES_MAX / sizeof(struct lgn_order_bounds) };
