#include "driver/stream/publication_limit.h"

#include "driver/stream/publication_faults.h"
#include "driver/stream/publication_hold.h"
#include "driver/stream/response_channel.h"
#include "driver/stream/subscribers.h"
#include "shm/sleeper.h"

#define GROWTH_POLL_NS (100 * LGN_US)
#define GROWTH_WATCH_NS (10 * LGN_MS)

void lgn_pub_set_limit(struct lgn_pub *pub, int64_t limit)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    struct lgn_doorbell *doorbell = pub->stream.conductor->agent.doorbell;
    pub->limit = limit;
    pub->highest_limit = lgn_max(pub->highest_limit, limit);
    lgn_release(pub->limit_counter.value, limit);
    lgn_doorbell_ring(doorbell, lgn_counter_topic(doorbell, pub->limit_counter.id));
}

static void update_connected(struct lgn_pub *pub, int readers)
{
    const bool connected =
        !pub->revoked && !pub->damaged &&
        (pub->endpoint ? pub->tx.is_connected || (pub->params.spies_connect && readers > 0)
                       : readers > 0);
    if (connected == pub->connected)
        return;
    pub->connected = connected;
    lgn_pub_show_recorded(pub); /* So that a publisher knows of its recorder from the start. */
    lgn_stream_log(&pub->stream, "is %s", connected ? "connected" : "not connected");
    atomic_store(&pub->stream.log.meta->is_connected, connected);
    if (connected && pub->is_response)
        lgn_response_settle(pub);
}

/* With ssc, the sender passes over what the fastest spy has read while there is no receiver, even
 * if that spy has left. */
static int report_spies(struct lgn_pub *pub, struct lgn_subscriber_span span, int64_t least_gain)
{
    struct lgn_network_pub *tx = &pub->tx;
    if (!pub->params.spies_connect || tx->has_receivers ||
        span.fastest - lgn_acquire(&tx->spied_position) < least_gain)
        return 0;
    const int64_t position = lgn_min(span.fastest, lgn_pub_produced(pub));
    if (position <= lgn_acquire(&tx->spied_position))
        return 0;
    lgn_release(&tx->spied_position, position);
    lgn_agent_wake(tx->sender);
    return 1;
}

/* Everything below this has been consumed by all. */
static int64_t consumed_position(const struct lgn_pub *pub, struct lgn_subscriber_span span)
{
    if (!pub->endpoint)
        return span.slowest;
    const int64_t sent = lgn_pub_sent_position(pub);
    return span.count > 0 ? lgn_min(sent, span.slowest) : sent;
}

/* Notes when the next quarter of a window will have gone, if the stream keeps its pace. */
static void foresee(struct lgn_pub *pub, int64_t gain)
{
    struct lgn_agent_context *conductor = &pub->stream.conductor->agent;
    const int64_t elapsed_ns = lgn_min(conductor->now.ns - pub->raised_ns, LGN_SECOND);
    pub->raised_ns = conductor->now.ns;
    pub->next_raise_ns = conductor->now.ns + elapsed_ns * (pub->params.window / 4) / gain;
    lgn_scheduler_cut_rest(&conductor->scheduler, pub->next_raise_ns);
    lgn_scheduler_promote(&conductor->scheduler, &pub->stream.scheduled, conductor->now.ns);
}

static void aim(struct lgn_pub *pub, int64_t consumed, int64_t least_gain)
{
    const int64_t window = pub->connected ? pub->params.window : 0;
    const int64_t gain = consumed + window - pub->wanted_limit;
    if (pub->connected ? gain < least_gain : gain == 0)
        return;

    /* The publishers' cache line is read only now, and keeps a wild reader from doing harm. */
    const struct lgn_log_buffer *log = &pub->stream.log;
    const int64_t produced = lgn_pub_produced(pub);
    lgn_release(pub->position_counter.value, produced);
    /* Readers that have skipped ahead do not show that the frames before them are written. */
    const int64_t unproven = consumed > produced ? log->terms.length : 0;
    /* Pairs with the release in send/log_keeping.c. It is a term or more, for retransmissions. */
    const int64_t kept = pub->endpoint ? lgn_acquire(&pub->tx.kept) : unproven;
    consumed = lgn_align_down(lgn_min(consumed, produced), LGN_FRAME_HEADER);
    if (consumed + window > pub->wanted_limit)
        foresee(pub, consumed + window - pub->wanted_limit);
    pub->wanted_limit = consumed + window;
    pub->clean_target = lgn_max(pub->clean_target, consumed - kept);
}

static int reserve_ahead(struct lgn_pub *pub)
{
    struct lgn_reservation *reservation = &pub->stream.reservation;
    if (LGN_LIKELY(lgn_reservation_limit(reservation) >= pub->wanted_limit))
        return 0;
    struct lgn_agent_context *conductor = &pub->stream.conductor->agent;
    const int64_t produced = lgn_pub_produced(pub);
    if (!lgn_reservation_is_due(reservation, produced) ||
        !lgn_reservation_grow(reservation, conductor, produced))
        return 0;
    lgn_scheduler_promote(&conductor->scheduler, &pub->stream.scheduled, conductor->now.ns);
    return 1;
}

static int approach(struct lgn_pub *pub)
{
    const int64_t term_length = pub->stream.log.terms.length;
    int work = lgn_stream_clean(&pub->stream, pub->clean_target) + reserve_ahead(pub);
    const int64_t safe =
        lgn_align_up(pub->stream.cleaned, term_length) + 2 * term_length - LGN_FRAME_HEADER;
    int64_t limit =
        lgn_min(lgn_min(pub->wanted_limit, safe), lgn_reservation_limit(&pub->stream.reservation));
    if (LGN_UNLIKELY(pub->stream.is_held))
        limit = lgn_min(limit, pub->produced);
    if (limit != pub->limit) {
        lgn_pub_clean_holes(pub, limit);
        LGN_ASSERT(pub->stream.cleaned <= pub->clean_target && pub->clean_target <= pub->produced);
        lgn_pub_set_limit(pub, limit);
        work++;
    }
    return work;
}

/* A stock publisher rings no bell, so whoever sleeps on its log is woken from here. */
static int ring_for_publisher(struct lgn_pub *pub, int64_t consumed)
{
    const struct lgn_stream *stream = &pub->stream;
    const struct lgn_topic *topic =
        lgn_log_topic(stream->conductor->agent.doorbell, stream->spec.correlation_id);
    if (atomic_load_explicit(&topic->bells, memory_order_relaxed) == 0 ||
        lgn_frame_length(lgn_log_frame(&stream->log, consumed)) <= 0)
        return 0;
    lgn_stream_ring(stream);
    const bool is_news = consumed != pub->rung_position;
    pub->rung_position = consumed;
    if (is_news)
        lgn_scheduler_promote(&stream->conductor->agent.scheduler, &pub->stream.scheduled,
                              lgn_stream_now(stream));
    return is_news;
}

static int pace(struct lgn_pub *pub, int64_t least_gain)
{
    const struct lgn_subscriber_span span = lgn_subscribers_span(&pub->stream);
    update_connected(pub, span.count);
    int work = pub->endpoint ? report_spies(pub, span, least_gain) : 0;
    if (pub->state != LGN_PUB_ACTIVE)
        return work;
    const int64_t consumed = consumed_position(pub, span);
    aim(pub, consumed, least_gain);
    work += approach(pub);
    if (pub->stock_handles > 0 && pub->connected) {
        const bool only_spies = pub->endpoint && !pub->tx.has_receivers;
        work += ring_for_publisher(pub, only_spies ? span.slowest : consumed);
    }
    return work;
}

void lgn_pub_refresh(struct lgn_pub *pub)
{
    pace(pub, 1);
}

void lgn_pub_refresh_connected(struct lgn_stream *stream)
{
    update_connected(lgn_pub_of(stream), lgn_subscribers_span(stream).count);
}

static int step(struct lgn_scheduled *scheduled, struct lgn_time now)
{
    (void)now;
    struct lgn_pub *pub = LGN_CONTAINER_OF(scheduled, struct lgn_pub, stream.scheduled);
    return pace(pub, pub->params.window / 8);
}

/* Readers wake the conductor only when the publisher is near its limit, so a slow stream does not.
 * The sender rings for itself. */
static void watch(struct lgn_scheduled *scheduled, struct lgn_sleeper *sleeper)
{
    const struct lgn_pub *pub = LGN_CONTAINER_OF(scheduled, struct lgn_pub, stream.scheduled);
    const struct lgn_reservation *reservation = &pub->stream.reservation;
    const int64_t now_ns = lgn_stream_now(&pub->stream);
    if (reservation->end != INT64_MAX && now_ns - reservation->grown_ns < GROWTH_WATCH_NS)
        lgn_sleeper_wake_by(sleeper, now_ns + GROWTH_POLL_NS);
    if (pub->state != LGN_PUB_ACTIVE || !pub->connected || pub->stream.readers.count == 0)
        return;
    const int64_t window = pub->params.window;
    if (pub->limit - lgn_log_producer_position(&pub->stream.log) < window / 2)
        lgn_subscribers_watch(&pub->stream, sleeper, pub->limit - window / 2);
    else if (pub->next_raise_ns > now_ns)
        lgn_sleeper_wake_by(sleeper, pub->next_raise_ns);
}

void lgn_pub_start_pacing(struct lgn_pub *pub)
{
    struct lgn_agent_context *conductor = &pub->stream.conductor->agent;
    const int64_t start = pub->stream.spec.start_position;
    pub->limit = pub->wanted_limit = pub->highest_limit = pub->produced = pub->clean_target = start;
    pub->rung_position = -1;
    pub->stream.scheduled = (struct lgn_scheduled){.step = step, .watch = watch};
    lgn_scheduler_add(&conductor->scheduler, &pub->stream.scheduled, conductor->now.ns);
}
