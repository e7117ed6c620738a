/* A log buffer: one stream's mapped file of three terms and a metadata page.
 *
 * Invariant: a term is all zero before a writer enters it, so a positive frame length at a reader's
 * position always is the next frame. Only the driver zeroes, and it does so before raising a limit.
 * It does not wait for a reader that it has dropped, so whoever reads copies a frame first, and
 * believes the copy only if lgn_log_still_holds() afterwards.
 */
#pragma once

#include "base/file.h"
#include "shm/atomic.h"
#include "wire/frame.h"

enum { LGN_PARTITIONS = 3, LGN_LOG_META_LENGTH = 4096, LGN_PAGE_SIZE_MIN = 4096 };
enum lgn_log_type { LGN_LOG_TYPE_CONCURRENT, LGN_LOG_TYPE_EXCLUSIVE, LGN_LOG_TYPE_IMAGE };

struct lgn_log_meta {
    _Atomic int64_t tails[LGN_PARTITIONS]; /* Term id, then bytes reserved; see lgn_tail. */
    _Atomic int32_t active_term_count;
    uint8_t unused_28[100];

    _Atomic int64_t end_of_stream_position; /* INT64_MAX until it is known. */
    _Atomic int32_t is_connected;
    _Atomic int32_t active_transport_count;
    uint8_t unused_144[112];

    int64_t correlation_id;
    int32_t initial_term_id, default_header_length, mtu, term_length, page_size;

    /* From here on, all but the default header and `revoked` only describe the configuration. */
    int32_t publication_window, receiver_window;
    int32_t socket_sndbuf, os_default_sndbuf, os_max_sndbuf;
    int32_t socket_rcvbuf, os_default_rcvbuf, os_max_rcvbuf;
    int32_t max_resend;
    struct lgn_frame default_header;
    uint8_t unused_352[96];
    int64_t entity_tag, response_correlation_id, linger_ns;
    int64_t untethered_window_limit_ns, untethered_resting_ns;
    uint8_t group, is_response, rejoin, reliable, sparse, signal_eos, spies_connect, tether;
    _Atomic uint8_t revoked;
    uint8_t type;
    uint8_t unused_498[2];
    uint8_t untethered_linger_ns[8]; /* An unaligned int64_t. */
    uint8_t unused_508[3524];        /* Its end holds the marks of shm/log_mark.h. */

    /* Ours, and far from Aeron's fields. A stock driver leaves them zero. */
    _Atomic int64_t cleaning_position; /* Stored before anything below it is zeroed. */
    _Atomic int32_t is_damaged;        /* The driver has ended the stream for that. */
    _Atomic int32_t has_origin;
    _Atomic int64_t origin;    /* Where the publisher began, if `has_origin`. */
    _Atomic int64_t known_end; /* Of an image that is over: how far its sender had got, at least. */
    uint8_t unused_4064[32];
};
static_assert(sizeof(struct lgn_log_meta) == 4096, "log metadata layout");
static_assert(offsetof(struct lgn_log_meta, end_of_stream_position) == 128, "log metadata layout");
static_assert(offsetof(struct lgn_log_meta, correlation_id) == 256, "log metadata layout");
static_assert(offsetof(struct lgn_log_meta, default_header) == 320, "log metadata layout");
static_assert(offsetof(struct lgn_log_meta, entity_tag) == 448, "log metadata layout");
static_assert(offsetof(struct lgn_log_meta, revoked) == 496, "log metadata layout");
static_assert(offsetof(struct lgn_log_meta, untethered_linger_ns) == 500, "log metadata layout");

/* The fields are checked copies: nothing that another process can change is trusted twice. */
struct lgn_log_buffer {
    struct lgn_mapping mapping;
    struct lgn_log_meta *meta;
    struct lgn_terms terms;
    int32_t mtu, session_id, stream_id;
};

struct lgn_log_spec {
    enum lgn_log_type type;
    int64_t correlation_id;
    int64_t start_position;
    int32_t session_id, stream_id, initial_term_id, term_length, mtu, page_size;
    int mapping_flags; /* enum lgn_mapping_flags. */
};

int64_t lgn_log_file_length(int32_t term_length, int32_t page_size);

/* Slow: call it off the threads that move messages. The caller adds the descriptive metadata. Of a
 * sparse log it reserves only the metadata, and the start of each term, where readers look early.
 */
int lgn_log_buffer_create(struct lgn_log_buffer *log, const char *path,
                          const struct lgn_log_spec *spec);

/* Reserves the memory of the positions [from, to), which span at most three terms. */
int lgn_log_reserve(const struct lgn_log_buffer *log, const char *path, int64_t from, int64_t to);

int lgn_log_buffer_open(struct lgn_log_buffer *log, const char *path, int mapping_flags);
void lgn_log_buffer_close(struct lgn_log_buffer *log);

static inline uint8_t *lgn_log_partition(const struct lgn_log_buffer *log, uint32_t term_count)
{
    return log->mapping.bytes + ((size_t)(term_count % LGN_PARTITIONS) << log->terms.shift);
}

/* `position` is not negative, and a multiple of 32. */
static inline struct lgn_frame *lgn_log_frame(const struct lgn_log_buffer *log, int64_t position)
{
    uint8_t *term = lgn_log_partition(log, (uint32_t)(position >> log->terms.shift));
    return (struct lgn_frame *)(term + lgn_term_offset(log->terms, position));
}

static inline int64_t lgn_tail(int32_t term_id, int64_t offset)
{
    return (int64_t)((uint64_t)(uint32_t)term_id << 32 | (uint32_t)offset);
}

static inline int32_t lgn_tail_term_id(int64_t tail)
{
    return (int32_t)(tail >> 32);
}

/* Failed reservations leave the offset past the term's end, so it is clamped. */
static inline int32_t lgn_tail_offset(int64_t tail, int32_t term_length)
{
    return (int32_t)lgn_min((uint32_t)tail, term_length);
}

/* Marks a reserved frame before any other byte of it is written. Should its writer die, the negated
 * length tells the driver how much to skip. */
static inline void lgn_frame_begin(struct lgn_frame *frame, int32_t length)
{
    atomic_store_explicit((_Atomic int32_t *)&frame->length, -length, memory_order_relaxed);
    lgn_store_fence();
}

/* Whether a header is one that belongs at `position`, and not to another lap or to a payload. */
static inline bool lgn_log_is_in_place(const struct lgn_log_buffer *log,
                                       const struct lgn_frame *frame, int64_t position)
{
    return frame->term_offset == lgn_term_offset(log->terms, position) &&
           frame->term_id == lgn_term_id(log->terms, position);
}

static inline bool lgn_log_has_cleaned(const struct lgn_log_buffer *log, int64_t position)
{
    /* Pairs with the fence in lgn_log_clean: whoever has read a zeroed byte sees this position. */
    lgn_load_fence();
    return position < atomic_load_explicit(&log->meta->cleaning_position, memory_order_relaxed);
}

/* Whether all that was just read from `frame` on, whose length was `length`, is the stream's at
 * `position`. A stock driver does not say what it cleans, but it cleans headers first. */
static inline bool lgn_log_still_holds(const struct lgn_log_buffer *log,
                                       const struct lgn_frame *frame, int32_t length,
                                       int64_t position)
{
    return !lgn_log_has_cleaned(log, position) && lgn_log_is_in_place(log, frame, position) &&
           lgn_frame_length(frame) == length;
}

/* Up to this length, a loop copies a frame faster than a call does. */
enum { LGN_SHORT_FRAME = 128 };

/* A reader's position, as the driver sets it once it has dropped that reader and cleaned beyond it.
 * The word there is the offset in a term's first header, so a stock reader only ever finds 0. */
static inline int64_t lgn_log_parked_position(const struct lgn_log_buffer *log, int64_t position)
{
    return lgn_align_down(position, log->terms.length) +
           (int64_t)offsetof(struct lgn_frame, term_offset);
}

enum lgn_slot {
    LGN_SLOT_FRAME,
    LGN_SLOT_CLAIMED,
    LGN_SLOT_EMPTY,
    LGN_SLOT_MALFORMED, /* No sound writer leaves this at the start of a frame. */
};

enum lgn_slot lgn_log_inspect(const struct lgn_log_buffer *log, int64_t position);

/* The end of the run of sound, committed frames from `position`, or of the first to reach `limit`.
 * It visits each, so it is for faults only. */
int64_t lgn_log_readable_end(const struct lgn_log_buffer *log, int64_t position, int64_t limit);

/* The end of what publishers have reserved, committed or not. */
int64_t lgn_log_producer_position(const struct lgn_log_buffer *log);

/* The same, or -1 if the tail and the term count disagree. */
int64_t lgn_log_checked_producer_position(const struct lgn_log_buffer *log);

/* Puts back what clients learn from the metadata when they map the log, should one have changed it.
 */
void lgn_log_restore(const struct lgn_log_buffer *log, const struct lgn_log_spec *spec);

/* Moves a shared log on from term `term_count`. Any number of parties may try at once. */
void lgn_log_rotate(const struct lgn_log_buffer *log, int32_t term_count);

/* The reserved value of the padding that stands for lost data, under reliable=false. */
#define LGN_PADDING_FOR_LOSS INT64_C(0x53534F4C4E474C) /* "LGNLOSS" */
/* Likewise, for what a standby or a backup could not get from its source. */
#define LGN_PADDING_NOT_COPIED INT64_C(0x5353494D4E474C) /* "LGNMISS" */

/* Commits a padding frame of `length` bytes, header included. */
void lgn_log_pad(const struct lgn_log_buffer *log, int64_t position, int32_t length);

/* Copies whole, checked frames to `position`, and commits them. Padding needs only its header. */
void lgn_log_insert(const struct lgn_log_buffer *log, int64_t position, const void *frames,
                    size_t length);

/* The same, faster for a long run. It spoils `frames`. */
void lgn_log_move_in(const struct lgn_log_buffer *log, int64_t position, struct lgn_frame *frames,
                     int32_t length);

/* For a log's first lap: maps a long range in one call, which spares a fault for each page. */
void lgn_log_prefault(const struct lgn_log_buffer *log, int64_t position, int64_t length,
                      bool is_written);

/* Zeroes [from, to), which spans less than three terms. */
void lgn_log_clean(const struct lgn_log_buffer *log, int64_t from, int64_t to);

/* Pads the hole that a dead publisher left at `position`, or finishes its rotation. Returns whether
 * it changed anything. Never call it while an exclusive publisher lives. Once `is_closed`, no later
 * frame will come to show where a hole ends, so the tail does. */
bool lgn_log_unblock(const struct lgn_log_buffer *log, int64_t position, bool is_closed);
