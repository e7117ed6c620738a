#include "driver/stream/publications.h"

#include "driver/send/sender.h"
#include "driver/stream/publication_faults.h"
#include "driver/stream/publication_hold.h"
#include "driver/stream/publication_limit.h"
#include "driver/stream/response_channel.h"
#include "driver/stream/subscribers.h"

#define PROMPT_TICK_NS (2 * LGN_MS)

static int64_t now_of(const struct lgn_pub *pub)
{
    return lgn_stream_now(&pub->stream);
}

void lgn_pub_enter(struct lgn_pub *pub, enum lgn_pub_state state)
{
    LGN_ASSERT(state >= pub->state);
    static const char *const names[] = {[LGN_PUB_ACTIVE] = "active",
                                        [LGN_PUB_DRAINING] = "draining",
                                        [LGN_PUB_LINGERING] = "lingering"};
    if (state != pub->state)
        lgn_stream_log(&pub->stream, "is %s%s", names[state], pub->revoked ? ", revoked" : "");
    pub->state = state;
    pub->state_ns = now_of(pub);
}

/* ---- As a stream ---- */

static bool matches(const struct lgn_pub *pub, const struct lgn_sub *sub)
{
    const bool wants_session = lgn_sub_wants_session(sub, pub->params.session_id);
    if (!pub->endpoint)
        return sub->kind == LGN_SUB_IPC && wants_session;
    const struct lgn_endpoint *endpoint = &pub->endpoint->base;
    return sub->kind == LGN_SUB_SPY &&
           ((sub->spied_tag != LGN_NO_TAG && sub->spied_tag == endpoint->tag) ||
            (wants_session && !endpoint->anonymous &&
             (strcmp(sub->spied_canonical, endpoint->canonical) == 0 ||
              strcmp(sub->spied_numeric, endpoint->numeric) == 0)));
}

static int64_t join_position(const struct lgn_stream *stream)
{
    struct lgn_pub *pub = lgn_pub_of(stream);
    const int64_t produced = lgn_pub_produced(pub);
    if (!pub->endpoint) {
        const int64_t slowest = lgn_subscribers_slowest_active(stream, stream->furthest);
        return lgn_subscribers_settle_join(
            stream, lgn_max(pub->clean_target, lgn_min(slowest, produced)), produced);
    }
    /* The sender may not have caught up with the spies yet, but it will. */
    const bool follows_spies = pub->params.spies_connect && !pub->tx.has_receivers;
    return lgn_max(lgn_pub_sent_position(pub),
                   follows_spies ? lgn_min(stream->furthest, produced) : 0);
}

static bool is_live(const struct lgn_stream *stream)
{
    return lgn_pub_of(stream)->state == LGN_PUB_ACTIVE;
}

static bool admits(const struct lgn_stream *stream, const struct lgn_sub *sub)
{
    const struct lgn_pub *pub = lgn_pub_of(stream);
    if (pub->rejected_until_ns != 0 || !matches(pub, sub))
        return false;
    return pub->state == LGN_PUB_ACTIVE ||
           (pub->state == LGN_PUB_DRAINING && stream->readers.count > 0 &&
            join_position(stream) < pub->end_position);
}

static void on_readers_changed(struct lgn_stream *stream)
{
    struct lgn_pub *pub = lgn_pub_of(stream);
    struct lgn_conductor_context *conductor = stream->conductor;
    lgn_pub_refresh(pub);
    if (pub->endpoint && pub->params.spies_connect)
        lgn_subscribers_lend_positions(stream, pub->tx.spies, LGN_SPIES_FOLLOWED);
    /* Its memory may be what the next publication needs. */
    if (!pub->endpoint && pub->state != LGN_PUB_ACTIVE && stream->readers.count == 0)
        conductor->next_tick_ns = lgn_min(conductor->next_tick_ns, now_of(pub) + PROMPT_TICK_NS);
}

const struct lgn_stream_ops lgn_pub_ops = {admits, is_live, join_position,
                                           lgn_pub_refresh_connected, on_readers_changed};

/* ---- Handles ---- */

void lgn_pub_add_handle(struct lgn_pub *pub, const struct lgn_command *command, bool is_stock)
{
    struct lgn_stream *stream = &pub->stream;
    const bool exclusive = stream->spec.type == LGN_LOG_TYPE_EXCLUSIVE;
    if (is_stock) /* It may map the log even after it has asked to remove the handle. */
        lgn_stream_keep_file(stream, now_of(pub));
    pub->stock_handles += is_stock;
    lgn_stream_restore(stream);
    lgn_respond(stream->conductor,
                &(struct lgn_response){.type = exclusive ? LGN_ON_EXCLUSIVE_PUBLICATION_READY
                                                         : LGN_ON_PUBLICATION_READY,
                                       .correlation_id = command->correlation_id,
                                       .registration_id = stream->spec.correlation_id,
                                       .session_id = stream->spec.session_id,
                                       .stream_id = stream->spec.stream_id,
                                       .counter_id = pub->limit_counter.id,
                                       .status_id = pub->endpoint ? pub->endpoint->base.status.id
                                                                  : LGN_NO_COUNTER,
                                       .text = lgn_span_of(stream->path)});
    if (pub->handles++ > 0)
        return;
    if (pub->is_response)
        lgn_response_offer(pub);
    lgn_subscribers_link_all(stream);
}

static void end_stream(struct lgn_pub *pub)
{
    struct lgn_log_buffer *log = &pub->stream.log;
    lgn_pub_enter(pub, pub->revoked ? LGN_PUB_LINGERING : LGN_PUB_DRAINING);
    pub->closed_ns = now_of(pub);
    pub->end_position = lgn_pub_find_end(pub);
    pub->faulty_ns = 0;
    lgn_pub_set_limit(pub, pub->damaged ? 0 : pub->end_position);
    lgn_release(pub->position_counter.value, pub->end_position);
    lgn_release(&log->meta->end_of_stream_position, pub->end_position);
    lgn_stream_ring(&pub->stream);
    on_readers_changed(&pub->stream);
    if (pub->endpoint && (pub->revoked || !pub->damaged))
        lgn_network_pub_finish(&pub->tx, pub->end_position, pub->revoked);
}

static void revoke_stream(struct lgn_pub *pub)
{
    pub->revoked = true;
    atomic_store(&pub->stream.log.meta->revoked, 1);
    lgn_system_add(&pub->stream.conductor->agent, LGN_SYS_PUBLICATIONS_REVOKED, 1);
    end_stream(pub);
    lgn_subscribers_withdraw_all(&pub->stream);
}

void lgn_pub_remove_handle(struct lgn_pub *pub, bool is_stock, bool revoke)
{
    LGN_ASSERT(pub->handles > 0 && pub->stock_handles >= is_stock);
    pub->handles--;
    pub->stock_handles -= is_stock;
    /* A driver that stops does not end its streams: their publishers may have had more to say. */
    if (pub->state != LGN_PUB_ACTIVE || pub->stream.conductor->closing)
        return;
    if (revoke)
        revoke_stream(pub);
    else if (pub->handles == 0)
        end_stream(pub);
}

void lgn_pub_reject(struct lgn_pub *pub, struct lgn_span reason)
{
    struct lgn_conductor_context *conductor = pub->stream.conductor;
    lgn_respond_rejection(conductor,
                          &(struct lgn_response){.type = LGN_ON_PUBLICATION_ERROR,
                                                 .correlation_id = pub->stream.spec.correlation_id,
                                                 .registration_id = -1,
                                                 .session_id = pub->stream.spec.session_id,
                                                 .stream_id = pub->stream.spec.stream_id,
                                                 .receiver_id = -1,
                                                 .group_tag = -1,
                                                 .address_type = LGN_ADDRESS_TYPE_IPV4,
                                                 .address = {127, 0, 0, 1},
                                                 .code = LGN_DRIVER_IMAGE_REJECTED,
                                                 .text = reason});
    pub->rejected_until_ns = lgn_add_saturating(now_of(pub), conductor->config->image_liveness_ns);
    lgn_subscribers_withdraw_all(&pub->stream);
}

/* ---- The end ---- */

void lgn_pub_discard(struct lgn_pub *pub)
{
    LGN_ASSERT(pub->handles == 0);
    lgn_list_remove(&pub->stream.streams->pubs, &pub->stream);
    lgn_driver_counter_free(&pub->limit_counter);
    lgn_driver_counter_free(&pub->position_counter);
    lgn_driver_counter_free(&pub->recorded_counter);
    if (pub->endpoint) {
        lgn_network_pub_free(&pub->tx);
        lgn_send_endpoint_release(pub->endpoint);
    }
    lgn_stream_delete(&pub->stream);
}

/* `cause` says why, should a recorder still lack some of it. */
static void retire(struct lgn_pub *pub, const char *cause)
{
    lgn_pub_show_recorded(pub);
    lgn_pub_report_unrecorded(pub, cause);
    lgn_pub_enter(pub, LGN_PUB_LINGERING);
    lgn_subscribers_withdraw_all(&pub->stream);
    if (!pub->endpoint) {
        lgn_pub_discard(pub);
        return;
    }
    if (pub->is_response)
        lgn_response_settle(pub);
    lgn_list_remove(&pub->stream.streams->pubs, &pub->stream);
    lgn_network_pub_stop(&pub->tx);
}

/* ---- Timers ---- */

/* What untethered readers must keep up with. */
static int64_t leading_position(struct lgn_pub *pub)
{
    return pub->endpoint ? lgn_pub_sent_position(pub)
                         : lgn_min(lgn_subscribers_span(&pub->stream).fastest, pub->produced);
}

static void when_active(struct lgn_pub *pub, int64_t elapsed_ns)
{
    lgn_pub_check(pub, elapsed_ns);
    if (pub->damaged) {
        end_stream(pub);
        return;
    }
    lgn_release(pub->position_counter.value, pub->produced);
    lgn_subscribers_check_tethers(&pub->stream, leading_position(pub), pub->params.window);
    if (pub->rejected_until_ns != 0 && now_of(pub) >= pub->rejected_until_ns) {
        pub->rejected_until_ns = 0;
        lgn_subscribers_link_all(&pub->stream);
    }
}

/* Programs look for an image a moment after it has ended, since stock keeps it to its next timer.
 */
static void withdraw_in_time(struct lgn_pub *pub)
{
    if (now_of(pub) - pub->state_ns >= pub->stream.conductor->config->timer_interval_ns)
        lgn_subscribers_withdraw_all(&pub->stream);
}

static void when_draining(struct lgn_pub *pub, int64_t elapsed_ns)
{
    /* Subscribers get a moment to notice even an empty stream, and receivers to answer. */
    const bool has_audience = pub->endpoint || pub->stream.readers.count > 0;
    if (has_audience && now_of(pub) - pub->state_ns < pub->stream.conductor->tick_ns)
        return;
    lgn_pub_check(pub, elapsed_ns);
    const struct lgn_subscriber_span span = lgn_subscribers_span(&pub->stream);
    const bool is_read = span.count == 0 || span.slowest >= pub->end_position;
    const bool is_sent =
        !pub->endpoint || !pub->tx.has_receivers || lgn_pub_sent_position(pub) >= pub->end_position;
    /* What is unsent still needs watching once the recorder is back, but spies need not wait. */
    if (is_read && is_sent && lgn_pub_is_held(pub) &&
        lgn_pub_sent_position(pub) < pub->end_position) {
        withdraw_in_time(pub);
        return;
    }
    if (is_read && is_sent) {
        pub->tx.is_cut_off = pub->damaged; /* Only now, so that what is sound has gone. */
        lgn_pub_enter(pub, LGN_PUB_LINGERING);
        if (pub->damaged)
            lgn_subscribers_withdraw_all(&pub->stream);
        return;
    }
    const int64_t leader =
        is_sent ? lgn_min(span.fastest, pub->end_position) : leading_position(pub);
    lgn_subscribers_check_tethers(&pub->stream, leader, pub->params.window);
}

/* Even linger=0 leaves a timer interval in which to repair the stream's tail. */
static bool has_lingered(const struct lgn_pub *pub)
{
    if (!pub->endpoint || (pub->tx.receiver_has_left && !lgn_send_endpoint_is_group(pub->endpoint)))
        return true;
    return now_of(pub) - pub->state_ns >= lgn_max(pub->revoked ? 0 : pub->params.linger_ns,
                                                  pub->stream.conductor->config->timer_interval_ns);
}

static bool is_over(const struct lgn_pub *pub)
{
    return pub->state == LGN_PUB_LINGERING && has_lingered(pub) && pub->stream.readers.count == 0 &&
           lgn_stream_may_be_deleted(&pub->stream) && !lgn_pub_is_held(pub);
}

bool lgn_pub_give_way(struct lgn_pub *pub, const char *cause)
{
    const bool is_sending = pub->state == LGN_PUB_DRAINING && pub->tx.has_receivers;
    if (!lgn_pub_is_held(pub) || is_sending || !has_lingered(pub) || pub->handles > 0 ||
        pub->stream.readers.count > 0 || !lgn_stream_may_be_deleted(&pub->stream))
        return false;
    retire(pub, cause);
    return true;
}

static int64_t held_bytes(const struct lgn_streams *streams)
{
    int64_t bytes = 0;
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &streams->pubs)
        bytes += lgn_pub_is_held(lgn_pub_of(stream)) ? (int64_t)stream->log.mapping.length : 0;
    return bytes;
}

bool lgn_pubs_free_memory(struct lgn_streams *streams)
{
    const int64_t lacked = streams->lacked_bytes;
    streams->lacked_bytes = 0;
    /* Nothing is given up for a log that would not fit even then. */
    if (lacked == 0 || lacked > held_bytes(streams) + streams->space->free_space)
        return false;
    for (size_t i = 0; i < streams->pubs.count && streams->giving_way == 0; i++) {
        struct lgn_stream *stream = lgn_list_at(&streams->pubs, i);
        /* It is freed only once the sender has let go. */
        stream->gives_way = lgn_pub_give_way(
            lgn_pub_of(stream), "its memory is needed; give the driver's directory more room");
        streams->giving_way += stream->gives_way;
    }
    return streams->giving_way > 0;
}

bool lgn_pub_make_way(struct lgn_pub *pub)
{
    const char *const cause = "a new publication has its session id; leave session-id out";
    if (lgn_pub_give_way(pub, cause))
        return true;
    if (pub->state != LGN_PUB_LINGERING || !has_lingered(pub))
        return false;
    lgn_subscribers_withdraw_all(&pub->stream);
    if (!pub->endpoint)
        return true;
    if (!is_over(pub) || pub->handles > 0)
        return false;
    retire(pub, cause);
    return true;
}

static int faults_of(const struct lgn_pub *pub)
{
    const bool loses_repairs = lgn_acquire(&pub->tx.repairs_fail_until_ns) > now_of(pub);
    return (loses_repairs ? LGN_FAULT_REPAIRS_LOST : 0) |
           (pub->stream.reservation.is_short && pub->state == LGN_PUB_ACTIVE ? LGN_FAULT_NO_MEMORY
                                                                             : 0);
}

void lgn_pubs_tick(struct lgn_streams *streams, int64_t elapsed_ns)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH_REVERSE (stream, &streams->pubs) {
        struct lgn_pub *pub = lgn_pub_of(stream);
        if (pub->state == LGN_PUB_CREATING)
            continue;
        lgn_pub_refresh(pub);
        lgn_stream_show_faults(&pub->stream, faults_of(pub));
        if (faults_of(pub) & LGN_FAULT_NO_MEMORY)
            lgn_stream_note_shortage(stream);
        lgn_pub_show_recorded(pub);
        lgn_pub_measure_headroom(pub, elapsed_ns);
        if ((streams->conductor->closing || is_over(pub)) && pub->handles == 0)
            retire(pub, streams->conductor->closing
                            ? "the driver stops"
                            : "the wait is over; raise longeron.recorder.timeout");
        else if (pub->state == LGN_PUB_ACTIVE)
            when_active(pub, elapsed_ns);
        else if (pub->state == LGN_PUB_DRAINING)
            when_draining(pub, elapsed_ns);
        else
            withdraw_in_time(pub);
    }
    lgn_pubs_free_memory(streams);
}
