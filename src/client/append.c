/* The publisher's hot path: reserve space in the log, write frames there, commit and ring.
 *
 * Invariant: a writer is admitted while its position is below the limit, whatever it then writes,
 * and every reservation is filled, with padding if not with frames.
 * Thread: any for a concurrent publication, which reserves by fetch-add; one for an exclusive one.
 */
#include "client/publication.h"

#include <inttypes.h>

#define HOT static inline __attribute__((always_inline))
#define COLD static __attribute__((noinline, cold))

enum {
    TERM_ROTATED = -EINTR, /* Internal: nothing was reserved, so try again. */
    ROTATIONS_MAX = 8,     /* More in one call means that the metadata is damaged. */
    SHORT_MESSAGE = 96,
    PREFETCH_DISTANCE = 3072,
};

struct slot {
    struct lgn_frame *frame;
    int32_t term_id, term_offset;
};

HOT void ring(const struct lgn_publication *publication)
{
    lgn_doorbell_ring(publication->doorbell, publication->topic);
}

COLD int64_t refuse(struct lgn_publication *publication)
{
    if (lgn_publication_status(publication) < 0)
        return -EPIPE;
    if (!lgn_publication_is_connected(publication))
        return -ENOTCONN;
    lgn_publication_report_stall(publication);
    return -EAGAIN;
}

/* Pads from `offset` to the end of the term. Returns TERM_ROTATED if there is a next one. */
static int64_t finish_term(const struct lgn_publication *publication, int32_t term_id,
                           int32_t offset)
{
    const struct lgn_log_buffer *log = &publication->log;
    if (offset < log->terms.length) {
        lgn_log_pad(log, lgn_position(log->terms, term_id, offset), log->terms.length - offset);
        ring(publication);
    }
    const int32_t count = lgn_term_count(log->terms, term_id);
    if (count == INT32_MAX)
        return lgn_fail(-EOVERFLOW,
                        "the stream has reached its last position, %" PRId64
                        "; add a new publication",
                        lgn_max_position(log->terms));
    lgn_log_rotate(log, count);
    return TERM_ROTATED;
}

HOT int64_t cursor_position(const struct lgn_publication *publication)
{
    return publication->cursor.term_position + publication->cursor.offset;
}

HOT struct slot cursor_slot(const struct lgn_publication *publication)
{
    return (struct slot){
        (struct lgn_frame *)(publication->cursor.term + publication->cursor.offset),
        publication->cursor.term_id, publication->cursor.offset};
}

HOT int64_t advance_cursor(struct lgn_publication *publication, int32_t extent)
{
    publication->cursor.offset += extent;
    lgn_release(publication->cursor.tail,
                lgn_tail(publication->cursor.term_id, publication->cursor.offset));
    return cursor_position(publication);
}

COLD int64_t rotate_exclusive(struct lgn_publication *publication)
{
    const struct slot rest = cursor_slot(publication);
    advance_cursor(publication, publication->log.terms.length - rest.term_offset);
    const int64_t rc = finish_term(publication, rest.term_id, rest.term_offset);
    lgn_publication_find_tail(publication);
    return rc;
}

/* Returns the cursor's position if `extent` bytes may be written there. */
HOT int64_t admit_exclusive(struct lgn_publication *publication, int32_t extent)
{
    const int64_t position = cursor_position(publication);
    if (LGN_UNLIKELY(position >= lgn_publication_limit(publication)))
        return refuse(publication);
    if (LGN_UNLIKELY(extent > publication->log.terms.length - publication->cursor.offset))
        return rotate_exclusive(publication);
    return position;
}

HOT int64_t reserve_exclusive(struct lgn_publication *publication, int32_t extent,
                              struct slot *slot)
{
    const int64_t position = admit_exclusive(publication, extent);
    if (LGN_UNLIKELY(position < 0))
        return position;
    *slot = cursor_slot(publication);
    return advance_cursor(publication, extent);
}

HOT int64_t reserve_concurrent(struct lgn_publication *publication, int32_t extent,
                               struct slot *slot)
{
    const struct lgn_log_buffer *log = &publication->log;
    const int64_t limit = lgn_publication_limit(publication);
    const int32_t count = atomic_load_explicit(&log->meta->active_term_count, memory_order_acquire);
    _Atomic int64_t *shared_tail = &log->meta->tails[(uint32_t)count % LGN_PARTITIONS];
    int64_t tail = lgn_acquire(shared_tail);
    int32_t offset = lgn_tail_offset(tail, log->terms.length);

    if (LGN_UNLIKELY(lgn_term_count(log->terms, lgn_tail_term_id(tail)) != count))
        return TERM_ROTATED;
    if (LGN_UNLIKELY((int64_t)count * log->terms.length + offset >= limit))
        return refuse(publication);
    if (LGN_LIKELY(offset < log->terms.length)) {
        /* Only the value returned here says where this writer stands. */
        tail = atomic_fetch_add(shared_tail, extent);
        offset = lgn_tail_offset(tail, log->terms.length);
    }

    const int32_t term_id = lgn_tail_term_id(tail);
    if (LGN_UNLIKELY(extent > log->terms.length - offset))
        return finish_term(publication, term_id, offset);
    *slot = (struct slot){(struct lgn_frame *)(lgn_log_partition(log, (uint32_t)count) + offset),
                          term_id, offset};
    return lgn_position(log->terms, term_id, offset) + extent;
}

/* Returns the position just past the reservation. */
HOT int64_t reserve(struct lgn_publication *publication, int32_t extent, struct slot *slot)
{
    for (int rotations = 0; rotations < ROTATIONS_MAX; rotations++) {
        const int64_t position = publication->info.exclusive
                                     ? reserve_exclusive(publication, extent, slot)
                                     : reserve_concurrent(publication, extent, slot);
        if (LGN_LIKELY(position != TERM_ROTATED))
            return position;
    }
    return lgn_publication_status(publication) < 0 ? -EPIPE : -EAGAIN;
}

/* The term is zero, so the version and a zero reserved value need no store. */
HOT void begin_frame(const struct lgn_publication *publication, struct slot slot, int32_t length,
                     uint8_t flags)
{
    struct lgn_frame *frame = slot.frame;
    lgn_frame_begin(frame, length);
    frame->flags = flags;
    frame->type = LGN_FRAME_DATA;
    frame->term_offset = slot.term_offset;
    frame->session_id = publication->log.session_id;
    frame->stream_id = publication->log.stream_id;
    frame->term_id = slot.term_id;
}

/* Reserves and begins one frame. */
HOT int64_t claim_frame(struct lgn_publication *publication, size_t payload_length,
                        struct lgn_frame **frame)
{
    const int32_t length = (int32_t)payload_length + LGN_FRAME_HEADER;
    struct slot slot = {0};
    const int64_t position = reserve(publication, lgn_frame_extent(length), &slot);
    if (LGN_LIKELY(position >= 0)) {
        /* The driver cleaned these lines on another core. Past the log's end this does nothing. */
        __builtin_prefetch((const char *)slot.frame + PREFETCH_DISTANCE, 1);
        begin_frame(publication, slot, length, LGN_FRAME_WHOLE);
    }
    *frame = slot.frame;
    return position;
}

/* False once the driver has padded over the frame, whose place may since have been reused. */
HOT bool is_open(const struct lgn_frame *frame, size_t payload_length)
{
    return lgn_frame_length(frame) == -((int32_t)payload_length + LGN_FRAME_HEADER);
}

COLD int refuse_late(const struct lgn_publication *publication)
{
    if (lgn_publication_status(publication) < 0)
        return -EPIPE;
    return lgn_fail(-EAGAIN, "the driver passed over this message, because it took too long to "
                             "write; offer it again");
}

HOT int commit_frame(const struct lgn_publication *publication, struct lgn_frame *frame,
                     size_t payload_length)
{
    if (LGN_UNLIKELY(!is_open(frame, payload_length)))
        return refuse_late(publication);
    lgn_frame_commit(frame, (int32_t)payload_length + LGN_FRAME_HEADER);
    ring(publication);
    return 0;
}

/* A short message has usually just been written, field by field. A wide load of it would wait for
 * those stores, and so for all earlier ones to the log. */
HOT void copy_message(uint8_t *to, const uint8_t *from, size_t length)
{
    const size_t word = sizeof(int64_t);
    if (length < word || length > SHORT_MESSAGE) {
        memcpy(to, from, length);
        return;
    }
    for (size_t at = 0; at < length - word; at += word) {
        memcpy(to + at, from + at, word);
        __asm__(""); /* Keeps this from being turned into a call. */
    }
    memcpy(to + length - word, from + length - word, word);
}

int64_t lgn_offer(struct lgn_publication *publication, const void *message, size_t length)
{
    if (LGN_UNLIKELY(length == 0 || length > publication->max_payload))
        return lgn_offerv(publication, &(struct iovec){(void *)message, length}, 1, 0);

    struct lgn_frame *frame = NULL;
    const int64_t position = claim_frame(publication, length, &frame);
    if (LGN_UNLIKELY(position < 0))
        return position;
    copy_message((uint8_t *)(frame + 1), message, length);
    const int rc = commit_frame(publication, frame, length);
    return LGN_UNLIKELY(rc < 0) ? rc : position;
}

/* Reads a message that lies in several parts. */
struct gather {
    const struct iovec *part, *end;
    size_t offset;
};

static void gather_into(uint8_t *to, size_t length, struct gather *from)
{
    while (length > 0 && from->part < from->end) {
        const size_t left = from->part->iov_len - from->offset;
        const size_t taken = left < length ? left : length;
        if (taken > 0)
            memcpy(to, (const uint8_t *)from->part->iov_base + from->offset, taken);
        to += taken;
        length -= taken;
        from->offset = taken == left ? 0 : from->offset + taken;
        from->part += taken == left;
    }
}

static int32_t message_extent(const struct lgn_publication *publication, size_t length)
{
    const size_t full_frames = length == 0 ? 0 : (length - 1) / publication->max_payload;
    const size_t last_payload = length - full_frames * publication->max_payload;
    return (int32_t)full_frames * publication->log.mtu +
           lgn_frame_extent((int32_t)last_payload + LGN_FRAME_HEADER);
}

COLD int64_t refuse_length(const struct lgn_publication *publication, size_t length)
{
    return lgn_fail(-EMSGSIZE,
                    "a message of %zu bytes is over this channel's limit of %zu (an eighth of "
                    "its term, and at most 16 MiB); split it, or raise term-length",
                    length, lgn_max_message_length(publication));
}

int64_t lgn_offerv(struct lgn_publication *publication, const struct iovec *parts, size_t count,
                   int64_t reserved_value)
{
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(left, parts[i].iov_len, &left))
            return refuse_length(publication, SIZE_MAX);
    if (left > lgn_max_message_length(publication))
        return refuse_length(publication, left);

    struct slot slot = {0};
    const int64_t position = reserve(publication, message_extent(publication, left), &slot);
    if (position < 0)
        return position;

    struct gather source = {parts, parts + count, 0};
    for (uint8_t flags = LGN_FRAME_BEGIN;; flags = 0) {
        const size_t payload = left < publication->max_payload ? left : publication->max_payload;
        left -= payload;
        begin_frame(publication, slot, (int32_t)payload + LGN_FRAME_HEADER,
                    left == 0 ? flags | LGN_FRAME_END : flags);
        slot.frame->reserved_value = reserved_value;
        gather_into((uint8_t *)(slot.frame + 1), payload, &source);
        const int rc = commit_frame(publication, slot.frame, payload);
        if (rc < 0 || left == 0)
            return rc < 0 ? rc : position;
        slot.frame += publication->log.mtu / LGN_FRAME_HEADER;
        slot.term_offset += publication->log.mtu;
    }
}

int64_t lgn_claim(struct lgn_publication *publication, size_t length, struct lgn_claim *claim)
{
    if (LGN_UNLIKELY(length > publication->max_payload))
        return lgn_fail(-EMSGSIZE,
                        "a claim of %zu bytes is over one frame's %zu; use lgn_offer, or raise mtu",
                        length, publication->max_payload);
    struct lgn_frame *frame = NULL;
    const int64_t position = claim_frame(publication, length, &frame);
    if (LGN_LIKELY(position >= 0))
        *claim = (struct lgn_claim){frame + 1, length, publication};
    return position;
}

/* The log may have been rescued without it, so it must not count as published. */
COLD int refuse_orphan(const struct lgn_claim *claim)
{
    lgn_abort(claim);
    if (lgn_publication_status(claim->publication) < 0)
        return -EPIPE;
    return lgn_fail(-EPIPE, "the driver has gone since this claim was made; connect again, and "
                            "offer the message again");
}

int lgn_commit(const struct lgn_claim *claim)
{
    if (LGN_UNLIKELY(lgn_publication_limit(claim->publication) < 0))
        return refuse_orphan(claim);
    return commit_frame(claim->publication, (struct lgn_frame *)claim->data - 1, claim->length);
}

void lgn_abort(const struct lgn_claim *claim)
{
    struct lgn_frame *frame = (struct lgn_frame *)claim->data - 1;
    if (!is_open(frame, claim->length))
        return;
    frame->type = LGN_FRAME_PAD;
    commit_frame(claim->publication, frame, claim->length);
}

COLD int64_t refuse_shared(const char *what)
{
    return lgn_fail(-EINVAL, "a concurrent publication cannot take %s; add an exclusive one", what);
}

int64_t lgn_offer_padding(struct lgn_publication *publication, size_t length)
{
    if (!publication->info.exclusive)
        return refuse_shared("padding");
    /* More could put a lost datagram before it beyond the reach of retransmission. */
    if (length > (size_t)publication->log.terms.length / 4)
        return lgn_fail(-EMSGSIZE, "padding of %zu bytes is over a quarter of a term; split it",
                        length);

    struct lgn_claim claim = {.length = length, .publication = publication};
    struct lgn_frame *frame = NULL;
    const int64_t position = claim_frame(publication, length, &frame);
    if (position >= 0) {
        claim.data = frame + 1;
        lgn_abort(&claim);
    }
    return position;
}

int64_t lgn_admit_block(struct lgn_publication *publication, int32_t *term_remaining)
{
    if (!publication->info.exclusive)
        return refuse_shared("a block");
    int64_t position = admit_exclusive(publication, LGN_FRAME_HEADER);
    if (position == TERM_ROTATED)
        position = admit_exclusive(publication, LGN_FRAME_HEADER);
    *term_remaining = publication->log.terms.length - publication->cursor.offset;
    return position;
}

void lgn_append_block(struct lgn_publication *publication, struct lgn_frame *frames, int32_t length)
{
    const int64_t start = cursor_position(publication);
    advance_cursor(publication, length);
    if (publication->block_bytes < LGN_PARTITIONS * (int64_t)publication->log.terms.length)
        lgn_log_prefault(&publication->log, start, length, false);
    publication->block_bytes += length;
    lgn_log_move_in(&publication->log, start, frames, length);
    ring(publication);
}

/* A frame that the sender cannot send, or a receiver would drop, stalls the stream for good. */
static bool continues_stream(const struct lgn_publication *publication, const uint8_t *frames,
                             int32_t length)
{
    int32_t offset = 0;
    while (length - offset >= LGN_FRAME_HEADER) {
        struct lgn_frame frame;
        memcpy(&frame, frames + offset, sizeof frame);
        const int32_t longest = frame.type == LGN_FRAME_PAD ? length : publication->log.mtu;
        if (frame.length < LGN_FRAME_HEADER || frame.length > longest || frame.version != 0 ||
            (frame.type != LGN_FRAME_DATA && frame.type != LGN_FRAME_PAD) ||
            frame.term_offset != publication->cursor.offset + offset ||
            frame.term_id != publication->cursor.term_id ||
            frame.session_id != publication->log.session_id ||
            frame.stream_id != publication->log.stream_id)
            return false;
        offset += lgn_frame_extent(frame.length);
    }
    return length > 0 && offset == length;
}

int64_t lgn_offer_block(struct lgn_publication *publication, const void *frames, size_t length)
{
    int32_t term_remaining = 0;
    const int64_t position = lgn_admit_block(publication, &term_remaining);
    if (position < 0)
        return position;
    if (length > (size_t)term_remaining || !continues_stream(publication, frames, (int32_t)length))
        return lgn_fail(
            -EINVAL,
            "the block must be whole frames, at most %d bytes in all, of session %d and "
            "stream %d from term id %d, offset %d on",
            term_remaining, publication->log.session_id, publication->log.stream_id,
            publication->cursor.term_id, publication->cursor.offset);
    const int64_t start = cursor_position(publication);
    const int64_t end = advance_cursor(publication, (int32_t)length);
    lgn_log_insert(&publication->log, start, frames, length);
    ring(publication);
    return end;
}
