#include "shm/log_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/error.h"
#include "base/zero.h"

int64_t lgn_log_file_length(int32_t term_length, int32_t page_size)
{
    return lgn_align_up((int64_t)LGN_PARTITIONS * term_length + LGN_LOG_META_LENGTH, page_size);
}

static _Atomic int64_t *tail_of(const struct lgn_log_buffer *log, int32_t term_count,
                                uint32_t ahead)
{
    return &log->meta->tails[((uint32_t)term_count + ahead) % LGN_PARTITIONS];
}

static struct lgn_log_meta *meta_of(const struct lgn_mapping *mapping)
{
    return (struct lgn_log_meta *)(mapping->bytes + mapping->length - LGN_LOG_META_LENGTH);
}

static void copy_constants(struct lgn_log_buffer *log, int32_t term_length, int32_t mtu)
{
    log->terms = lgn_terms_of(log->meta->initial_term_id, term_length);
    log->mtu = mtu;
    log->session_id = log->meta->default_header.session_id;
    log->stream_id = log->meta->default_header.stream_id;
}

static void start_tails(const struct lgn_log_buffer *log, int64_t position)
{
    const int32_t term_id = lgn_term_id(log->terms, position);
    const int32_t count = lgn_term_count(log->terms, term_id);
    lgn_release(tail_of(log, count, 0), lgn_tail(term_id, lgn_term_offset(log->terms, position)));
    /* An idle partition holds the id that it would have had a lap ago; rotation checks for it. */
    lgn_release(tail_of(log, count, 1), lgn_tail(lgn_term_id_add(term_id, -2), 0));
    lgn_release(tail_of(log, count, 2), lgn_tail(lgn_term_id_add(term_id, -1), 0));
    atomic_store(&log->meta->active_term_count, count);
}

/* Other processes read these lines, so they are written only if they differ. */
static void restore(void *field, const void *value, size_t size)
{
    if (memcmp(field, value, size) != 0)
        memcpy(field, value, size);
}

void lgn_log_restore(const struct lgn_log_buffer *log, const struct lgn_log_spec *spec)
{
    struct lgn_log_meta *meta = log->meta;
    const struct lgn_frame header = {.flags = LGN_FRAME_WHOLE,
                                     .type = LGN_FRAME_DATA,
                                     .term_offset =
                                         (int32_t)(spec->start_position & (spec->term_length - 1)),
                                     .session_id = spec->session_id,
                                     .stream_id = spec->stream_id,
                                     .term_id = spec->initial_term_id};
    restore(&meta->correlation_id, &spec->correlation_id, sizeof(int64_t));
    restore(&meta->initial_term_id, &spec->initial_term_id, sizeof(int32_t));
    restore(&meta->default_header_length, &(int32_t){LGN_FRAME_HEADER}, sizeof(int32_t));
    restore(&meta->mtu, &spec->mtu, sizeof(int32_t));
    restore(&meta->term_length, &spec->term_length, sizeof(int32_t));
    restore(&meta->page_size, &spec->page_size, sizeof(int32_t));
    restore(&meta->default_header, &header, sizeof header);
}

int lgn_log_reserve(const struct lgn_log_buffer *log, const char *path, int64_t from, int64_t to)
{
    const int64_t lap = LGN_PARTITIONS * (int64_t)log->terms.length;
    const int64_t offset = from % lap, first = lgn_min(to - from, lap - offset);
    const int rc = lgn_file_reserve(path, offset, first);
    return rc < 0 || first == to - from ? rc : lgn_file_reserve(path, 0, to - from - first);
}

static int create_mapping(struct lgn_mapping *mapping, const char *path,
                          const struct lgn_log_spec *spec)
{
    const int64_t length = lgn_log_file_length(spec->term_length, spec->page_size);
    int rc = lgn_mapping_create(mapping, path, (size_t)length, spec->mapping_flags);
    if (rc < 0 || !(spec->mapping_flags & LGN_MAPPING_SPARSE))
        return rc;
    rc = lgn_file_reserve(path, length - LGN_LOG_META_LENGTH, LGN_LOG_META_LENGTH);
    for (int64_t term = 0; rc == 0 && term < LGN_PARTITIONS; term++)
        rc = lgn_file_reserve(path, term * spec->term_length, LGN_FRAME_HEADER);
    if (rc < 0) {
        lgn_mapping_close(mapping);
        unlink(path);
    }
    return rc;
}

int lgn_log_buffer_create(struct lgn_log_buffer *log, const char *path,
                          const struct lgn_log_spec *spec)
{
    const int rc = create_mapping(&log->mapping, path, spec);
    if (rc < 0)
        return rc == -ENOSPC ? lgn_fail(rc, "%s, or lower term-length", lgn_errmsg()) : rc;

    struct lgn_log_meta *meta = log->meta = meta_of(&log->mapping);
    lgn_log_restore(log, spec);
    meta->sparse = (spec->mapping_flags & LGN_MAPPING_SPARSE) != 0;
    meta->type = (uint8_t)spec->type;
    lgn_release(&meta->end_of_stream_position, INT64_MAX);

    copy_constants(log, spec->term_length, spec->mtu);
    if (spec->type != LGN_LOG_TYPE_IMAGE)
        start_tails(log, spec->start_position);
    return 0;
}

static bool adopt_mapping(struct lgn_log_buffer *log)
{
    const int64_t length = (int64_t)log->mapping.length;
    if (length % LGN_LOG_META_LENGTH != 0)
        return false;
    log->meta = meta_of(&log->mapping);
    const int32_t term_length = log->meta->term_length, mtu = log->meta->mtu;
    if (!lgn_is_term_length(term_length) || !lgn_is_mtu(mtu) ||
        length < lgn_log_file_length(term_length, LGN_PAGE_SIZE_MIN))
        return false;
    copy_constants(log, term_length, mtu);
    return true;
}

int lgn_log_buffer_open(struct lgn_log_buffer *log, const char *path, int mapping_flags)
{
    const int rc = lgn_mapping_open(&log->mapping, path, mapping_flags);
    if (rc < 0)
        return rc;
    if (adopt_mapping(log))
        return 0;
    lgn_log_buffer_close(log);
    return lgn_fail(-EPROTO, "%s is not a valid log buffer; restart the driver", path);
}

void lgn_log_buffer_close(struct lgn_log_buffer *log)
{
    lgn_mapping_close(&log->mapping);
    log->meta = NULL;
}

static int32_t active_term_count(const struct lgn_log_buffer *log)
{
    return atomic_load_explicit(&log->meta->active_term_count, memory_order_acquire);
}

int64_t lgn_log_producer_position(const struct lgn_log_buffer *log)
{
    const int64_t tail = lgn_acquire(tail_of(log, active_term_count(log), 0));
    return lgn_position(log->terms, lgn_tail_term_id(tail),
                        lgn_tail_offset(tail, log->terms.length));
}

int64_t lgn_log_checked_producer_position(const struct lgn_log_buffer *log)
{
    const int32_t count = active_term_count(log);
    const int64_t tail = lgn_acquire(tail_of(log, count, 0));
    const int32_t offset = lgn_tail_offset(tail, log->terms.length);
    const bool agree = count >= 0 && lgn_term_count(log->terms, lgn_tail_term_id(tail)) == count;
    return agree && offset % LGN_FRAME_HEADER == 0 ? (int64_t)count * log->terms.length + offset
                                                   : -1;
}

void lgn_log_rotate(const struct lgn_log_buffer *log, int32_t term_count)
{
    const int32_t next_count = lgn_term_id_add(term_count, 1);
    const int32_t next_id = lgn_term_id_add(log->terms.initial_id, next_count);
    const int32_t idle_id = lgn_term_id_add(next_id, -LGN_PARTITIONS);
    _Atomic int64_t *next_tail = tail_of(log, term_count, 1);

    int64_t tail = lgn_acquire(next_tail);
    while (lgn_tail_term_id(tail) == idle_id &&
           !atomic_compare_exchange_weak(next_tail, &tail, lgn_tail(next_id, 0)))
        continue;
    atomic_compare_exchange_strong(&log->meta->active_term_count, &term_count, next_count);
}

/* Copies a frame's header, or more, but for the length word that commits it. */
static void copy_uncommitted(struct lgn_frame *frame, const void *bytes, size_t length)
{
    const size_t skipped = sizeof frame->length;
    memcpy((uint8_t *)frame + skipped, (const uint8_t *)bytes + skipped, length - skipped);
}

void lgn_log_pad(const struct lgn_log_buffer *log, int64_t position, int32_t length)
{
    const struct lgn_frame header = {.flags = LGN_FRAME_WHOLE,
                                     .type = LGN_FRAME_PAD,
                                     .term_offset = lgn_term_offset(log->terms, position),
                                     .session_id = log->session_id,
                                     .stream_id = log->stream_id,
                                     .term_id = lgn_term_id(log->terms, position)};
    struct lgn_frame *frame = lgn_log_frame(log, position);
    lgn_frame_begin(frame, length);
    copy_uncommitted(frame, &header, sizeof header);
    lgn_frame_commit(frame, length);
}

enum { PREFETCH_BYTES = 2048 };

/* All but the length word. Returns the frame's extent. */
static inline int32_t copy_frame(uint8_t *to, const uint8_t *from)
{
    const int32_t extent = lgn_frame_extent(lgn_get_i32(from));
    uint16_t type;
    memcpy(&type, from + offsetof(struct lgn_frame, type), sizeof type);
    copy_uncommitted((struct lgn_frame *)(void *)to, from, LGN_FRAME_HEADER);
    if (LGN_UNLIKELY(type == LGN_FRAME_PAD))
        return extent;
    /* The log was zeroed a lap ago, and has left the cache since. */
    for (int32_t at = 0; at < extent; at += LGN_CACHE_LINE)
        __builtin_prefetch(to + PREFETCH_BYTES + at, 1);
    if (extent > LGN_SHORT_FRAME) {
        memcpy(to + LGN_FRAME_HEADER, from + LGN_FRAME_HEADER, (size_t)extent - LGN_FRAME_HEADER);
        return extent;
    }
    for (int32_t at = LGN_FRAME_HEADER; at < extent; at += LGN_FRAME_HEADER) {
        memcpy(to + at, from + at, LGN_FRAME_HEADER);
        __asm__(""); /* Keeps this from being turned into a call. */
    }
    return extent;
}

/* A reader that has skipped ahead may wait at any of the frames, so each has its length stored
 * last. The first waits for all, which keeps the other readers off the lines that are being
 * written. */
void lgn_log_insert(const struct lgn_log_buffer *log, int64_t position, const void *frames,
                    size_t length)
{
    LGN_ASSERT(lgn_term_offset(log->terms, position) + (int64_t)length <= log->terms.length);
    struct lgn_frame *first = lgn_log_frame(log, position);
    const uint8_t *from = frames;
    for (size_t at = (size_t)copy_frame((uint8_t *)first, from); at < length;) {
        struct lgn_frame *frame = first + at / LGN_FRAME_HEADER;
        const int32_t frame_length = lgn_get_i32(from + at);
        at += (size_t)copy_frame((uint8_t *)frame, from + at);
        lgn_frame_commit(frame, frame_length);
    }
    lgn_frame_commit(first, lgn_get_i32(frames));
}

void lgn_log_prefault(const struct lgn_log_buffer *log, int64_t position, int64_t length,
                      bool is_written)
{
    const int32_t offset = lgn_term_offset(log->terms, position);
    const int64_t skew = offset % LGN_PAGE_SIZE_MIN;
    /* A read maps the pages around it too, once they have been written. Old kernels refuse both. */
    if (length >= 16 * LGN_PAGE_SIZE_MIN)
        madvise((char *)lgn_log_frame(log, position) - skew,
                (size_t)(lgn_min(length, log->terms.length - offset) + skew),
                is_written ? MADV_POPULATE_READ : MADV_POPULATE_WRITE);
}

/* One long copy writes whole lines without fetching them, which takes half the time. It goes in no
 * order, so the lengths are taken out first. */
void lgn_log_move_in(const struct lgn_log_buffer *log, int64_t position, struct lgn_frame *frames,
                     int32_t length)
{
    LGN_ASSERT(lgn_term_offset(log->terms, position) + (int64_t)length <= log->terms.length);
    struct lgn_frame *const first = lgn_log_frame(log, position);
    const int32_t first_length = frames->length, end = length / LGN_FRAME_HEADER;
    for (int32_t at = 0; at < end;) {
        int32_t lengths[1024], from = at, stored_end = at;
        size_t count = 0;
        for (; at < end && count < LGN_COUNT_OF(lengths); count++) {
            struct lgn_frame *frame = frames + at;
            lengths[count] = frame->length;
            frame->length = 0;
            stored_end = at + 1;
            at += lgn_frame_extent(lengths[count]) / LGN_FRAME_HEADER;
            stored_end = frame->type == LGN_FRAME_PAD ? stored_end : at;
        }
        memcpy(first + from, frames + from, (size_t)(stored_end - from) * LGN_FRAME_HEADER);
        for (size_t i = 0; i < count; i++) {
            if (from > 0)
                lgn_frame_commit(first + from, lengths[i]);
            from += lgn_frame_extent(lengths[i]) / LGN_FRAME_HEADER;
        }
    }
    lgn_frame_commit(first, first_length);
}

/* A log of shorter terms may still be in the cache when its writer comes round. */
#define UNCACHED_TERM_LENGTH (4 * LGN_MIB)

void lgn_log_clean(const struct lgn_log_buffer *log, int64_t from, int64_t to)
{
    LGN_ASSERT(from <= to);
    lgn_release(&log->meta->cleaning_position, to);
    lgn_store_fence();
    while (from < to) {
        const int64_t length =
            lgn_min(to - from, log->terms.length - lgn_term_offset(log->terms, from));
        if (log->terms.length >= UNCACHED_TERM_LENGTH)
            lgn_zero_uncached(lgn_log_frame(log, from), (size_t)length);
        else
            memset(lgn_log_frame(log, from), 0, (size_t)length);
        from += length;
    }
}

static int32_t length_at(const struct lgn_log_buffer *log, int64_t position)
{
    return lgn_frame_length(lgn_log_frame(log, position));
}

enum lgn_slot lgn_log_inspect(const struct lgn_log_buffer *log, int64_t position)
{
    const struct lgn_frame *frame = lgn_log_frame(log, position);
    const int64_t length = lgn_frame_length(frame), size = length < 0 ? -length : length;
    if (length == 0)
        return LGN_SLOT_EMPTY;
    if (size < LGN_FRAME_HEADER || size > log->terms.length - lgn_term_offset(log->terms, position))
        return LGN_SLOT_MALFORMED;
    if (length < 0)
        return LGN_SLOT_CLAIMED;
    const bool is_sound = lgn_log_is_in_place(log, frame, position) &&
                          (length <= LGN_MTU_MAX || frame->type == LGN_FRAME_PAD);
    return is_sound ? LGN_SLOT_FRAME : LGN_SLOT_MALFORMED;
}

int64_t lgn_log_readable_end(const struct lgn_log_buffer *log, int64_t position, int64_t limit)
{
    while (position < limit && lgn_log_inspect(log, position) == LGN_SLOT_FRAME) {
        /* The length may have changed since it was inspected. */
        const int64_t length = lgn_max(length_at(log, position), LGN_FRAME_HEADER);
        position += lgn_align_up(length, LGN_FRAME_HEADER);
    }
    return position;
}

/* Length of the unmarked reservation at `position`, or 0 if nothing yet shows where it ends. */
static int32_t unmarked_length(const struct lgn_log_buffer *log, int64_t position, int32_t reserved,
                               bool is_closed)
{
    int32_t length = 0;
    while (length < reserved && length_at(log, position + length) == 0)
        length += LGN_FRAME_HEADER;
    if (length >= reserved && !is_closed && lgn_term_offset(log->terms, position + length) != 0)
        return 0;

    /* The word that ended the scan may be the payload of a frame whose writer has just woken. */
    for (int32_t at = length - LGN_FRAME_HEADER; at >= 0; at -= LGN_FRAME_HEADER)
        if (length_at(log, position + at) != 0)
            return 0;
    return length;
}

bool lgn_log_unblock(const struct lgn_log_buffer *log, int64_t position, bool is_closed)
{
    const int32_t count = (int32_t)(position >> log->terms.shift);
    const int32_t offset = lgn_term_offset(log->terms, position);
    if (offset == 0 && active_term_count(log) == count - 1) {
        lgn_log_rotate(log, count - 1);
        return true;
    }

    const int32_t tail = lgn_tail_offset(lgn_acquire(tail_of(log, count, 0)), log->terms.length);
    const int64_t marked = length_at(log, position);
    const int64_t length =
        marked == 0 ? unmarked_length(log, position, tail - offset, is_closed) : -marked;
    if (length < LGN_FRAME_HEADER || length > log->terms.length - offset)
        return false;

    lgn_log_pad(log, position, (int32_t)length);
    if (offset + length == log->terms.length)
        lgn_log_rotate(log, count);
    return true;
}
