#include "driver/receive/receive_endpoint.h"

#include <inttypes.h>
#include <stdlib.h>

#include "driver/receive/sessions.h"
#include "shm/sleeper.h"

#define SWEEP_INTERVAL_NS LGN_SECOND

/* ---- On the receiver ---- */

struct lgn_status_frame lgn_status_from(const struct lgn_receive_endpoint *endpoint,
                                        int32_t stream_id, int32_t session_id, uint8_t flags)
{
    const int64_t group_tag = endpoint->base.params.group_tag;
    const size_t length = group_tag == LGN_NO_GROUP_TAG ? LGN_STATUS_UNTAGGED_LENGTH
                                                        : sizeof(struct lgn_status_frame);
    return (struct lgn_status_frame){.header = lgn_udp_header_of(LGN_FRAME_STATUS, flags, length),
                                     .session_id = session_id,
                                     .stream_id = stream_id,
                                     .receiver_id = endpoint->receiver_id,
                                     .group_tag = group_tag};
}

struct lgn_rttm_frame lgn_rtt_probe_from(const struct lgn_receive_endpoint *endpoint,
                                         int32_t stream_id, int32_t session_id)
{
    return (struct lgn_rttm_frame){
        .header =
            lgn_udp_header_of(LGN_FRAME_RTTM, LGN_RTTM_WANTS_REPLY, sizeof(struct lgn_rttm_frame)),
        .session_id = session_id,
        .stream_id = stream_id,
        .echo_ns = endpoint->base.driver->receiver.now.ns,
        .receiver_id = endpoint->receiver_id,
    };
}

static int step(struct lgn_scheduled *scheduled, struct lgn_time now)
{
    struct lgn_receive_endpoint *endpoint =
        LGN_CONTAINER_OF(scheduled, struct lgn_receive_endpoint, scheduled);
    const struct lgn_station *receiver = &endpoint->base.driver->receiver;
    if (now.ns < endpoint->sweep_due_ns)
        return 0;
    endpoint->sweep_due_ns = lgn_station_next_beat(receiver, SWEEP_INTERVAL_NS);
    lgn_sessions_sweep(endpoint);
    for (int slot = 0; slot < endpoint->slot_limit; slot++)
        if (endpoint->transports[slot])
            lgn_transport_sweep(endpoint->transports[slot]);
    return 0;
}

static void watch(struct lgn_scheduled *scheduled, struct lgn_sleeper *sleeper)
{
    lgn_sleeper_wake_by(
        sleeper, LGN_CONTAINER_OF(scheduled, struct lgn_receive_endpoint, scheduled)->sweep_due_ns);
}

static void begin(struct lgn_errand *errand)
{
    struct lgn_receive_endpoint *endpoint =
        LGN_CONTAINER_OF(errand, struct lgn_receive_endpoint, opening);
    struct lgn_station *receiver = &endpoint->base.driver->receiver;
    endpoint->scheduled = (struct lgn_scheduled){.step = step, .watch = watch};
    endpoint->sweep_due_ns = lgn_station_next_beat(receiver, SWEEP_INTERVAL_NS);
    lgn_scheduler_add(&receiver->scheduler, &endpoint->scheduled, receiver->now.ns);
}

static void finish_closing(struct lgn_errand *errand);

static void halt(struct lgn_errand *errand)
{
    struct lgn_receive_endpoint *endpoint =
        LGN_CONTAINER_OF(errand, struct lgn_receive_endpoint, closing);
    struct lgn_driver *driver = endpoint->base.driver;
    lgn_scheduler_remove(&driver->receiver.scheduler, &endpoint->scheduled);
    lgn_station_post(&driver->conductor, errand, finish_closing);
}

/* ---- On the conductor ---- */

void lgn_receive_endpoint_drop(struct lgn_receive_endpoint *endpoint)
{
    if (--endpoint->references > 0)
        return;
    lgn_sessions_free(endpoint);
    lgn_list_free(&endpoint->receptions);
    lgn_endpoint_free(&endpoint->base);
    free(endpoint);
}

static void finish_closing(struct lgn_errand *errand)
{
    struct lgn_receive_endpoint *endpoint =
        LGN_CONTAINER_OF(errand, struct lgn_receive_endpoint, closing);
    endpoint->base.driver->closing_sockets--;
    lgn_gauge_free(endpoint->base.driver, &endpoint->base.status);
    lgn_receive_endpoint_drop(endpoint);
}

int lgn_receive_endpoint_add_status(struct lgn_receive_endpoint *endpoint,
                                    const struct lgn_gauge_owner *owner,
                                    const struct lgn_address *bound)
{
    if (endpoint->base.status.value)
        return 0;
    return lgn_gauge_add_channel(endpoint->base.driver, &endpoint->base.status,
                                 LGN_TYPE_RCV_CHANNEL, "rcv-channel", owner, bound,
                                 LGN_CHANNEL_ACTIVE);
}

static int check_window(const struct lgn_driver *driver, const struct lgn_endpoint_params *params)
{
    if (params->rcvbuf > 0 &&
        lgn_min(params->window, driver->config.term_length / 2) > params->rcvbuf)
        return lgn_fail(LGN_REFUSED,
                        "a receiver window (rcv-wnd) of %" PRId64
                        " bytes overflows a socket buffer "
                        "of %" PRId64 "; raise so-rcvbuf",
                        params->window, params->rcvbuf);
    return 0;
}

static int create(struct lgn_driver *driver, const struct lgn_channel *channel,
                  const struct lgn_endpoint_params *params, const struct lgn_gauge_owner *owner,
                  struct lgn_endpoint **created)
{
    int rc = check_window(driver, params);
    if (rc == 0)
        rc = lgn_list_reserve(&driver->receive_endpoints, driver->receive_endpoints.count + 1);
    if (rc < 0)
        return rc;
    struct lgn_receive_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return lgn_fail_no_memory();
    endpoint->references = 1;
    endpoint->receiver_id = lgn_receiver_id_of(driver->next_receiver_number++);
    rc = lgn_endpoint_init(&endpoint->base, driver, channel, params);
    if (rc == 0)
        rc = channel->mode == LGN_CONTROL_MANUAL
                 ? lgn_receive_endpoint_add_status(endpoint, owner, NULL)
                 : lgn_transport_add(endpoint, channel, owner);
    if (rc != 0) {
        lgn_receive_endpoint_drop(endpoint);
        return rc;
    }
    (void)lgn_list_push(&driver->receive_endpoints, &endpoint->base);
    lgn_station_post(&driver->receiver, &endpoint->opening, begin);
    *created = &endpoint->base;
    return 0;
}

int lgn_receive_endpoint_acquire(struct lgn_driver *driver, const struct lgn_channel *channel,
                                 const struct lgn_gauge_owner *owner,
                                 struct lgn_receive_endpoint **endpoint)
{
    struct lgn_endpoint_params params;
    struct lgn_endpoint *found = NULL;
    int rc = lgn_endpoint_params_parse(&params, &driver->config, channel, true);
    if (rc == 0)
        rc = lgn_endpoint_find(&driver->receive_endpoints, channel, &params, &found);
    if (rc == 0 && !found)
        rc = create(driver, channel, &params, owner, &found);
    if (rc != 0)
        return rc;
    if (found->params.receive_stamp != params.receive_stamp ||
        found->params.media_stamp != params.media_stamp)
        return lgn_fail(-EINVAL,
                        "channel-rcv-ts-offset or media-rcv-ts-offset differs from that "
                        "of %s, which has the same socket; make them agree",
                        found->text);
    found->users++;
    *endpoint = LGN_CONTAINER_OF(found, struct lgn_receive_endpoint, base);
    return 0;
}

void lgn_receive_endpoint_release(struct lgn_receive_endpoint *endpoint)
{
    if (--endpoint->base.users > 0)
        return;
    struct lgn_driver *driver = endpoint->base.driver;
    lgn_list_remove(&driver->receive_endpoints, &endpoint->base);
    lgn_release(endpoint->base.status.value, LGN_CHANNEL_CLOSING);
    lgn_transport_remove(endpoint, NULL);
    driver->closing_sockets++;
    lgn_station_post(&driver->receiver, &endpoint->closing, halt);
}
