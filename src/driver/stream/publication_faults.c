#include "driver/stream/publication_faults.h"

#include "driver/stream/subscribers.h"

/* A publisher that was admitted below a limit may fill that term, but no more. */
static int64_t furthest_writable(const struct lgn_pub *pub)
{
    return lgn_align_up(pub->highest_limit, pub->stream.log.terms.length);
}

static bool read_tail(struct lgn_pub *pub)
{
    const int64_t position = lgn_log_checked_producer_position(&pub->stream.log);
    const bool is_believable = position >= pub->produced && position <= furthest_writable(pub);
    if (is_believable)
        pub->produced = position;
    return is_believable;
}

int64_t lgn_pub_produced(struct lgn_pub *pub)
{
    read_tail(pub);
    return pub->produced;
}

static void declare_damaged(struct lgn_pub *pub, const char *what)
{
    struct lgn_stream *stream = &pub->stream;
    if (pub->damaged)
        return;
    pub->damaged = true;
    atomic_store(&stream->log.meta->is_damaged, 1);
    atomic_store(&stream->log.meta->revoked, 1);
    lgn_agent_error(&stream->conductor->agent,
                    "stream %d, session %d of %s is ended, because a client damaged %s in its "
                    "log buffer; fix its publisher",
                    stream->spec.stream_id, stream->spec.session_id, stream->channel, what);
}

int64_t lgn_pub_find_end(struct lgn_pub *pub)
{
    struct lgn_stream *stream = &pub->stream;
    /* A frame at the tail shows that it was set back, unless a dropped publisher is moving it on.
     */
    const int64_t tail = lgn_pub_produced(pub);
    const bool is_overtaken = lgn_log_inspect(&stream->log, tail) == LGN_SLOT_FRAME;
    if (!pub->damaged && read_tail(pub) && (!is_overtaken || pub->produced > tail))
        return pub->produced;
    declare_damaged(pub, "the tail");
    const int64_t start =
        pub->endpoint ? lgn_pub_sent_position(pub)
                      : lgn_min(lgn_subscribers_span(stream).slowest, furthest_writable(pub));
    return lgn_log_readable_end(&stream->log, lgn_max(start, stream->cleaned),
                                furthest_writable(pub));
}

static void restore(const struct lgn_pub *pub)
{
    struct lgn_log_meta *meta = pub->stream.log.meta;
    const int64_t end = pub->state == LGN_PUB_ACTIVE ? INT64_MAX : pub->end_position;
    lgn_stream_restore(&pub->stream);
    if (lgn_acquire(&meta->end_of_stream_position) != end)
        lgn_release(&meta->end_of_stream_position, end);
    if (meta->is_connected != pub->connected)
        meta->is_connected = pub->connected;
    if (meta->is_damaged != pub->damaged || meta->revoked != pub->damaged) {
        meta->is_damaged = pub->damaged;
        meta->revoked = pub->damaged;
    }
    if (lgn_acquire(pub->limit_counter.value) != pub->limit)
        lgn_release(pub->limit_counter.value, pub->limit);
}

/* ---- Holes ---- */

static void unblock(struct lgn_pub *pub, int64_t position)
{
    if (position < pub->clean_target ||
        !lgn_log_unblock(&pub->stream.log, position, pub->state == LGN_PUB_DRAINING))
        return;
    const struct lgn_log_buffer *log = &pub->stream.log;
    if (lgn_log_inspect(log, position) == LGN_SLOT_FRAME) {
        const int64_t end = lgn_log_readable_end(log, position, position + 1);
        const int64_t room = log->terms.length - lgn_term_offset(log->terms, position);
        pub->holes[pub->hole_count++ % LGN_HOLES_KEPT] =
            (struct lgn_hole){position, (int32_t)lgn_min(end - position, room)};
    }
    lgn_system_add(&pub->stream.conductor->agent, LGN_SYS_UNBLOCKED_PUBLICATIONS, 1);
    lgn_stream_ring(&pub->stream);
}

void lgn_pub_clean_holes(struct lgn_pub *pub, int64_t limit)
{
    const struct lgn_log_buffer *log = &pub->stream.log;
    const int64_t opened = furthest_writable(pub);
    if (LGN_LIKELY(pub->hole_count == 0 || limit <= opened))
        return;
    /* Readers come to the first slot of the term after those that are open. */
    const int64_t lap = LGN_PARTITIONS * (int64_t)log->terms.length;
    const int64_t end = lgn_align_up(limit, log->terms.length) + LGN_FRAME_HEADER;
    for (const struct lgn_hole *hole = pub->holes; hole < pub->holes + LGN_HOLES_KEPT; hole++) {
        const int64_t next = hole->position + (opened - hole->position + lap - 1) / lap * lap;
        if (next > hole->position && next < end)
            memset(lgn_log_frame(log, next), 0, (size_t)lgn_min(hole->length, end - next));
    }
}

/* Where the readers would meet a hole first. One may have skipped beyond all that is written. */
static int64_t readers_front(struct lgn_subscriber_span span, int64_t written)
{
    return span.fastest < written ? span.fastest : span.slowest;
}

/* A reader may stand inside a message, where padding would spoil it for those who come after. */
static void unblock_readers(struct lgn_pub *pub, int64_t written)
{
    const struct lgn_log_buffer *log = &pub->stream.log;
    const struct lgn_subscriber_span span = lgn_subscribers_span(&pub->stream);
    const int64_t front = readers_front(span, written);
    const int64_t start =
        pub->endpoint ? lgn_min(lgn_pub_sent_position(pub), span.slowest) : span.slowest;
    if (front < written && lgn_log_inspect(log, front) != LGN_SLOT_FRAME &&
        lgn_log_readable_end(log, start, front) == front)
        unblock(pub, front);
}

/* A concurrent publisher may have died in a claim while the others live. */
static void unblock_if_stuck(struct lgn_pub *pub, int64_t elapsed_ns)
{
    const int64_t position = pub->endpoint
                                 ? lgn_pub_sent_position(pub)
                                 : readers_front(lgn_subscribers_span(&pub->stream), pub->produced);
    if (position != pub->stuck_position || pub->produced <= position) {
        pub->stuck_position = position;
        pub->stuck_ns = 0;
        return;
    }
    pub->stuck_ns += elapsed_ns;
    if (pub->stuck_ns <= pub->stream.conductor->config->unblock_timeout_ns)
        return;
    if (pub->endpoint)
        unblock(pub, position);
    else
        unblock_readers(pub, pub->produced);
}

/* ---- Each tick ---- */

/* Unlike a reader, the sender cannot skip: its receivers would wait for what it left out. */
static bool is_sender_stuck(const struct lgn_pub *pub, int64_t written)
{
    if (!pub->endpoint || !pub->tx.has_receivers)
        return false;
    const int64_t position = lgn_pub_sent_position(pub);
    if (position >= written)
        return false;
    const enum lgn_slot slot = lgn_log_inspect(&pub->stream.log, position);
    return pub->tx.is_at_bad_frame || slot == LGN_SLOT_MALFORMED ||
           (pub->state == LGN_PUB_DRAINING && slot != LGN_SLOT_FRAME);
}

static bool has_lasted(struct lgn_pub *pub, bool is_faulty, int64_t elapsed_ns)
{
    pub->faulty_ns = is_faulty ? pub->faulty_ns + elapsed_ns : 0;
    return pub->faulty_ns > lgn_stream_fault_timeout_ns(&pub->stream);
}

static void check_active(struct lgn_pub *pub, int64_t elapsed_ns)
{
    const bool has_tail = read_tail(pub);
    if (pub->stream.spec.type == LGN_LOG_TYPE_CONCURRENT)
        unblock_if_stuck(pub, elapsed_ns);
    lgn_subscribers_drop_stuck(&pub->stream, pub->produced, false, elapsed_ns);
    if (has_lasted(pub, !has_tail || is_sender_stuck(pub, pub->produced), elapsed_ns))
        declare_damaged(pub, has_tail ? "a frame" : "the tail");
}

static void check_draining(struct lgn_pub *pub, int64_t elapsed_ns)
{
    const int64_t sent = pub->endpoint ? lgn_pub_sent_position(pub) : pub->end_position;
    if (sent < pub->end_position && !pub->damaged)
        unblock(pub, sent);
    if (!pub->damaged)
        unblock_readers(pub, pub->end_position);
    lgn_subscribers_drop_stuck(&pub->stream, pub->end_position, true, elapsed_ns);
    if (has_lasted(pub, is_sender_stuck(pub, pub->end_position), elapsed_ns)) {
        declare_damaged(pub, "a frame");
        pub->end_position = sent;
    }
}

void lgn_pub_check(struct lgn_pub *pub, int64_t elapsed_ns)
{
    if (pub->state == LGN_PUB_ACTIVE)
        check_active(pub, elapsed_ns);
    else
        check_draining(pub, elapsed_ns);
    restore(pub);
}
