#include "driver/stream/images.h"

#include <inttypes.h>
#include <stdlib.h>

#include "driver/receive/receiver.h"
#include "driver/receive/sessions.h"
#include "driver/stream/subscribers.h"

/* Up to this, a window may take the whole socket buffer; above, it leaves half for other streams.
 */
#define SMALL_WINDOW (256 * LGN_KIB)

/* Cleaning less at a time would cost a slow stream's readers a cache miss for each message. */
#define CLEAN_LEAST (32 * LGN_KIB)

/* For so many periods, a finished image goes on telling its sender so. */
enum { FAREWELL_PERIODS = 5 };

static struct lgn_driver_image *image_of(const struct lgn_stream *stream)
{
    return LGN_CONTAINER_OF(stream, struct lgn_driver_image, stream);
}

static int64_t received_position(const struct lgn_driver_image *image)
{
    return lgn_acquire(&image->rx.received);
}

static bool matches(const struct lgn_driver_image *image, const struct lgn_sub *sub)
{
    const struct lgn_pub_image *rx = &image->rx;
    return sub->endpoint == rx->endpoint && sub->stream_id == rx->setup.stream_id &&
           lgn_sub_wants_session(sub, rx->setup.session_id);
}

static const struct lgn_sub *oldest_subscription(const struct lgn_driver_image *image)
{
    const struct lgn_sub *sub = NULL;
    LGN_LIST_EACH (sub, &image->stream.streams->subs)
        if (matches(image, sub))
            break;
    return sub;
}

static void start_draining(struct lgn_driver_image *image)
{
    static const char *const causes[] = {[LGN_PUB_IMAGE_ACTIVE] = "nobody subscribes",
                                         [LGN_PUB_IMAGE_COMPLETE] = "its stream has ended",
                                         [LGN_PUB_IMAGE_ABANDONED] = "nobody subscribes",
                                         [LGN_PUB_IMAGE_TIMED_OUT] = "its sender is silent"};
    const char *cause = image->rx.is_overtaken ? "its sender no longer has what it lacks"
                                               : causes[atomic_load(&image->rx.state)];
    lgn_stream_log(&image->stream, "is draining to position %" PRId64 ": %s",
                   received_position(image), image->rx.revoked ? "it is revoked" : cause);
    image->state = LGN_IMAGE_DRAINING;
    image->ended_ns = lgn_stream_now(&image->stream);
}

/* ---- As a stream ---- */

static int64_t join_position(const struct lgn_stream *stream)
{
    const struct lgn_driver_image *image = image_of(stream);
    const int64_t received = received_position(image);
    const int64_t position =
        lgn_max(lgn_acquire(&image->rx.consumed),
                lgn_min(received, lgn_subscribers_slowest_active(stream, received)));
    return lgn_subscribers_settle_join(stream, position, received);
}

static bool is_live(const struct lgn_stream *stream)
{
    const struct lgn_driver_image *image = image_of(stream);
    return image->state == LGN_IMAGE_ACTIVE && image->rx.state == LGN_PUB_IMAGE_ACTIVE;
}

static bool admits(const struct lgn_stream *stream, const struct lgn_sub *sub)
{
    const struct lgn_driver_image *image = image_of(stream);
    if (!matches(image, sub) || image->rx.rejection || image->rx.revoked)
        return false;
    if (is_live(stream))
        return true;
    return stream->readers.count > 0 && join_position(stream) < received_position(image);
}

static void on_readers_changed(struct lgn_stream *stream)
{
    struct lgn_driver_image *image = image_of(stream);
    image->rx.has_stock_reader = lgn_subscribers_include_stock(stream);
    if (image->state == LGN_IMAGE_ACTIVE && stream->readers.count == 0 &&
        !oldest_subscription(image))
        start_draining(image);
}

static const struct lgn_stream_ops ops = {admits, is_live, join_position, NULL, on_readers_changed};

/* ---- Telling the receiver what has been consumed ---- */

/* The receiver writes up to half a term beyond what is consumed, and a reader may skip from there
 * to the end of the next term. All of that is clean while cleaning trails by half a term at most.
 */
static int report_consumed(struct lgn_driver_image *image)
{
    struct lgn_pub_image *rx = &image->rx;
    struct lgn_conductor_context *conductor = image->stream.conductor;
    const struct lgn_subscriber_span span = lgn_subscribers_span(&image->stream);
    const int64_t before = atomic_load_explicit(&rx->consumed, memory_order_relaxed);
    if (span.count > 0 && span.slowest <= before)
        return 0;
    LGN_ASSERT(image->stream.cleaned <= before);
    const int64_t bound = image->stream.cleaned + image->stream.log.terms.length / 2;
    const int64_t consumed = lgn_min(lgn_min(received_position(image), bound),
                                     span.count > 0 ? span.slowest : INT64_MAX);
    if (consumed <= before)
        return 0;
    lgn_release(&rx->consumed, consumed);
    const int32_t report_step = lgn_pub_image_report_step(rx);
    const int64_t now_ns = conductor->agent.now.ns;
    const int64_t elapsed_ns = lgn_min(now_ns - image->stream.scheduled.promoted_ns, LGN_SECOND);
    lgn_scheduler_cut_rest(&conductor->agent.scheduler,
                           now_ns + elapsed_ns * report_step / (consumed - before));
    lgn_scheduler_promote(&conductor->agent.scheduler, &image->stream.scheduled, now_ns);

    if (consumed - image->rung_position < report_step && report_step >= rx->setup.mtu)
        return 0;
    image->rung_position = consumed;
    lgn_agent_wake(rx->receiver);
    return 1;
}

/* It cleans right behind the readers, a little at a time. */
static int step(struct lgn_scheduled *scheduled, struct lgn_time now)
{
    (void)now;
    struct lgn_driver_image *image =
        LGN_CONTAINER_OF(scheduled, struct lgn_driver_image, stream.scheduled);
    const int work = report_consumed(image);
    const int64_t consumed = atomic_load_explicit(&image->rx.consumed, memory_order_relaxed);
    if (consumed - image->stream.cleaned < CLEAN_LEAST || image->state > LGN_IMAGE_DRAINING)
        return work;
    return work + lgn_stream_clean(&image->stream, consumed);
}

/* Readers wake the conductor only when they have a backlog, so a slow stream does not. The receiver
 * rings when one builds up. */
static void watch(struct lgn_scheduled *scheduled, struct lgn_sleeper *sleeper)
{
    const struct lgn_driver_image *image =
        LGN_CONTAINER_OF(scheduled, struct lgn_driver_image, stream.scheduled);
    const int64_t consumed = lgn_acquire(&image->rx.consumed);
    const int32_t report_step = lgn_pub_image_report_step(&image->rx);
    if (image->state == LGN_IMAGE_ACTIVE && received_position(image) - consumed >= report_step / 2)
        lgn_subscribers_watch(&image->stream, sleeper, consumed + report_step);
}

/* ---- Creation ---- */

static void on_stopped(struct lgn_agent_command *stopping)
{
    struct lgn_driver_image *image =
        LGN_CONTAINER_OF(stopping, struct lgn_driver_image, rx.stopping);
    lgn_list_remove(&image->stream.streams->images, &image->stream);
    lgn_pub_image_free(&image->rx);
    lgn_receive_endpoint_drop(image->rx.endpoint);
    lgn_stream_delete(&image->stream);
}

/* The text names no session, so that a flood of them makes one entry in the error log. */
static void refuse(struct lgn_driver_image *image, int rc)
{
    struct lgn_conductor_context *conductor = image->stream.conductor;
    if (rc < 0)
        lgn_agent_error(&conductor->agent, "refused an image of stream %d on %s: %s",
                        image->rx.setup.stream_id, image->rx.endpoint->base.text, lgn_errmsg());
    image->state = LGN_IMAGE_STOPPING;
    lgn_sessions_refuse_image(&image->rx);
}

static bool is_group(const struct lgn_driver_image *image, const struct lgn_sub *sub)
{
    if (sub->params.group != LGN_GROUP_INFER)
        return sub->params.group == LGN_GROUP_YES;
    return image->rx.multicast || (image->rx.setup.header.flags & LGN_SETUP_GROUP);
}

static void describe(const struct lgn_driver_image *image, const struct lgn_sub *sub)
{
    const struct lgn_endpoint *endpoint = &image->rx.endpoint->base;
    struct lgn_log_meta *meta = image->stream.log.meta;
    lgn_stream_describe(&image->stream, endpoint);
    meta->receiver_window = image->window;
    meta->group = is_group(image, sub);
    meta->is_response = sub->params.is_response;
    meta->rejoin = sub->params.rejoin;
    meta->reliable = sub->params.reliable;
    meta->tether = sub->params.tether;
    if (image->rx.join.origin != LGN_NO_POSITION) {
        meta->origin = image->rx.join.origin;
        meta->has_origin = 1;
    }
}

static void when_draining(struct lgn_driver_image *image);

/* Programs find an image by its session id, so one that is only being kept goes first. */
static void replace_older(const struct lgn_driver_image *image)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &image->stream.streams->images) {
        struct lgn_driver_image *old = image_of(stream);
        if (old == image || old->rx.endpoint != image->rx.endpoint ||
            stream->spec.stream_id != image->stream.spec.stream_id ||
            stream->spec.session_id != image->stream.spec.session_id)
            continue;
        old->is_replaced = true;
        if (old->state == LGN_IMAGE_ACTIVE && old->rx.state != LGN_PUB_IMAGE_ACTIVE)
            start_draining(old);
        if (old->state == LGN_IMAGE_DRAINING)
            when_draining(old);
    }
}

static int activate(struct lgn_driver_image *image, const struct lgn_sub *sub)
{
    struct lgn_stream *stream = &image->stream;
    struct lgn_pub_image *rx = &image->rx;
    struct lgn_agent_context *conductor = &stream->conductor->agent;
    const struct lgn_counter_owner owner = lgn_stream_counter_owner(stream, sub->client_id);
    describe(image, sub);
    rx->reliable = sub->params.reliable;
    rx->rejoin = sub->params.rejoin;
    rx->log = &stream->log;
    rx->reservation = &stream->reservation;
    rx->channel = stream->channel;
    rx->id = stream->spec.correlation_id;
    stream->scheduled = (struct lgn_scheduled){.step = step, .watch = watch};
    const int rc = lgn_pub_image_init(rx, &owner, image->window, is_group(image, sub));
    if (rc < 0)
        return rc;
    lgn_scheduler_add(&conductor->scheduler, &stream->scheduled, conductor->now.ns);
    replace_older(image);
    lgn_stream_log(stream, "is active, from %s at position %" PRId64, stream->source,
                   stream->spec.start_position);
    image->state = LGN_IMAGE_ACTIVE;
    image->rung_position = stream->spec.start_position;
    lgn_subscribers_link_all(stream);
    lgn_sessions_start_image(rx);
    return 0;
}

static void on_log_created(struct lgn_file_task *task)
{
    struct lgn_driver_image *image = LGN_CONTAINER_OF(task, struct lgn_driver_image, stream.task);
    const struct lgn_sub *sub = oldest_subscription(image);
    int rc = lgn_file_task_result(task);
    if (rc == -ENOSPC) /* Its sender will be asked again. */
        lgn_stream_note_shortage(&image->stream);
    if (rc == 0 && sub)
        rc = activate(image, sub);
    if (rc < 0 || !sub)
        refuse(image, rc);
}

static int choose_window(struct lgn_driver_image *image)
{
    const struct lgn_setup_frame *setup = &image->rx.setup;
    const struct lgn_endpoint *endpoint = &image->rx.endpoint->base;
    const int64_t buffer = endpoint->granted_rcvbuf;
    int64_t window = endpoint->params.window;
    if (window == 0)
        window = lgn_max(lgn_max(lgn_min(buffer, SMALL_WINDOW), buffer / 2), setup->mtu);
    image->window = (int32_t)lgn_min(window, setup->term_length / 2);
    if (setup->mtu > image->window)
        return lgn_fail(LGN_REFUSED,
                        "the sender's MTU of %d exceeds the receiver window of %d; "
                        "raise rcv-wnd",
                        setup->mtu, image->window);
    return 0;
}

static int check_limits(const struct lgn_driver_image *image)
{
    const struct lgn_streams *streams = image->stream.streams;
    const struct lgn_driver_config *config = image->stream.conductor->config;
    int64_t all = 0;
    int64_t of_stream = 0;
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &streams->images) {
        const struct lgn_driver_image *other = image_of(stream);
        all += other->is_admitted;
        of_stream += other->is_admitted && other->state <= LGN_IMAGE_ACTIVE &&
                     other->rx.endpoint == image->rx.endpoint &&
                     stream->spec.stream_id == image->rx.setup.stream_id;
    }
    if (of_stream >= config->stream_session_limit)
        return lgn_fail(LGN_REFUSED,
                        "the stream has its limit of %" PRId64 " sessions; raise "
                        "aeron.driver.stream.session.limit",
                        config->stream_session_limit);
    if (all >= config->max_images)
        return lgn_fail(LGN_REFUSED,
                        "the driver has its limit of %" PRId64 " images; raise "
                        "longeron.max.images",
                        config->max_images);
    return 0;
}

static int create_log(struct lgn_driver_image *image, const struct lgn_sub *sub)
{
    struct lgn_stream *stream = &image->stream;
    struct lgn_conductor_context *conductor = stream->conductor;
    const struct lgn_setup_frame *setup = &image->rx.setup;
    int rc = choose_window(image);
    if (rc == 0)
        rc = check_limits(image);
    if (rc < 0)
        return rc;
    image->is_admitted = true;
    /* The margin is for readers, which look at the next slot. */
    lgn_reservation_init(&stream->reservation, stream->streams->space,
                         lgn_streams_count(stream->streams), sub->params.sparse, 0,
                         LGN_FRAME_HEADER);
    stream->tether = image->rx.endpoint->base.params.tether;
    stream->spec = (struct lgn_log_spec){
        .type = LGN_LOG_TYPE_IMAGE,
        .correlation_id = lgn_ring_next_id(&conductor->cnc->commands),
        .start_position = image->rx.join.position,
        .session_id = setup->session_id,
        .stream_id = setup->stream_id,
        .initial_term_id = setup->initial_term_id,
        .term_length = setup->term_length,
        .mtu = setup->mtu,
    };
    lgn_address_format(&image->rx.source, stream->source);
    return lgn_stream_create_log(stream, sub->channel, on_log_created);
}

static void consider(struct lgn_agent_command *requesting)
{
    struct lgn_driver_image *image =
        LGN_CONTAINER_OF(requesting, struct lgn_driver_image, requesting);
    image->rx.endpoint->references++;
    const struct lgn_sub *sub = oldest_subscription(image);
    int rc = lgn_list_push(&image->stream.streams->images, &image->stream);
    if (rc == 0 && sub)
        rc = create_log(image, sub);
    if (rc < 0 || !sub)
        refuse(image, rc);
}

int lgn_driver_image_request(struct lgn_conductor_proxy *proxy, struct lgn_transport *transport,
                             const struct lgn_setup_frame *setup, const struct lgn_join *join,
                             const struct lgn_address *from)
{
    struct lgn_streams *streams = LGN_CONTAINER_OF(proxy, struct lgn_streams, proxy);
    struct lgn_driver_image *image = calloc(1, sizeof *image);
    if (!image)
        return lgn_fail_no_memory();
    image->stream.ops = &ops;
    image->stream.streams = streams;
    image->stream.conductor = streams->conductor;
    struct lgn_pub_image *rx = &image->rx;
    rx->receiver = transport->endpoint->base.agent;
    rx->losses = streams->losses;
    rx->endpoint = transport->endpoint;
    rx->setup = *setup;
    rx->join = *join;
    rx->source = *from;
    rx->first_slot = transport->slot;
    rx->multicast = transport->multicast;
    rx->on_stopped = on_stopped;
    lgn_agent_post(rx->receiver->conductor, &image->requesting, consider);
    return 0;
}

struct lgn_driver_image *lgn_driver_image_find(const struct lgn_streams *streams, int64_t id)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &streams->images) {
        struct lgn_driver_image *image = image_of(stream);
        if (stream->spec.correlation_id == id && image->state != LGN_IMAGE_CREATING &&
            image->state != LGN_IMAGE_STOPPING)
            return image;
    }
    return NULL;
}

/* ---- Timers ---- */

static void check_tethers(struct lgn_driver_image *image)
{
    const int64_t fastest = lgn_subscribers_span(&image->stream).fastest;
    lgn_subscribers_check_tethers(&image->stream, lgn_min(fastest, received_position(image)),
                                  image->rx.window);
}

/* Programs look for an image a moment after it has ended. Stock keeps it for its farewell, and then
 * to its next timer. */
static bool is_kept(const struct lgn_driver_image *image)
{
    const struct lgn_conductor_context *conductor = image->stream.conductor;
    const int64_t kept_ns = FAREWELL_PERIODS * conductor->config->status_period_ns +
                            conductor->config->timer_interval_ns / 2;
    return image->rx.state == LGN_PUB_IMAGE_COMPLETE && !image->rx.revoked && !image->is_replaced &&
           conductor->agent.now.ns - image->ended_ns < kept_ns;
}

static void when_draining(struct lgn_driver_image *image)
{
    const struct lgn_subscriber_span span = lgn_subscribers_span(&image->stream);
    if (span.count > 0 && span.slowest < received_position(image) && !image->rx.revoked) {
        check_tethers(image);
        return;
    }
    if (span.count > 0 && is_kept(image))
        return;
    lgn_stream_log(&image->stream, "is lingering");
    image->state = LGN_IMAGE_LINGERING;
    lgn_subscribers_withdraw_all(&image->stream);
}

static bool has_lingered(const struct lgn_driver_image *image)
{
    const struct lgn_conductor_context *conductor = image->stream.conductor;
    const bool says_farewell =
        image->rx.state != LGN_PUB_IMAGE_TIMED_OUT && image->rx.endpoint->base.users > 0;
    return lgn_stream_may_be_deleted(&image->stream) &&
           (!says_farewell || conductor->agent.now.ns - image->ended_ns >=
                                  FAREWELL_PERIODS * conductor->config->status_period_ns);
}

static void stop(struct lgn_driver_image *image)
{
    image->state = LGN_IMAGE_STOPPING;
    lgn_subscribers_withdraw_all(&image->stream);
    lgn_sessions_stop_image(&image->rx);
}

void lgn_driver_images_tick(struct lgn_streams *streams, int64_t elapsed_ns)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &streams->images) {
        struct lgn_driver_image *image = image_of(stream);
        if (image->state == LGN_IMAGE_CREATING || image->state == LGN_IMAGE_STOPPING)
            continue;
        lgn_stream_restore(stream);
        lgn_stream_show_faults(&image->stream, is_live(stream) ? image->rx.faults : 0);
        if (is_live(stream) && (image->rx.faults & LGN_FAULT_NO_MEMORY))
            lgn_stream_note_shortage(stream);
        lgn_subscribers_drop_stuck(&image->stream, received_position(image), true, elapsed_ns);
        if (streams->conductor->closing ||
            (image->state == LGN_IMAGE_LINGERING && has_lingered(image)))
            stop(image);
        else if (image->state == LGN_IMAGE_DRAINING)
            when_draining(image);
        else if (image->state == LGN_IMAGE_ACTIVE && image->rx.state != LGN_PUB_IMAGE_ACTIVE)
            start_draining(image);
        else
            check_tethers(image);
    }
}
