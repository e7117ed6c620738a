#include "driver/config.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/error.h"
#include "shm/broadcast.h"
#include "shm/ring.h"
#include "wire/frame.h"
#include "wire/gossip.h"

void lgn_driver_config_init(struct lgn_driver_config *config)
{
    *config = (struct lgn_driver_config){
        .driver_timeout_ms = 10000,
        .command_ring_length = LGN_MIB + sizeof(struct lgn_ring_trailer),
        .broadcast_length = LGN_MIB + sizeof(struct lgn_broadcast_trailer),
        .error_log_length = LGN_MIB,
        .loss_report_length = LGN_MIB,
        .page_size = 4 * LGN_KIB,
        .mtu = 1408,
        .ipc_mtu = 1408,
        .timer_interval_ns = LGN_SECOND,
        .client_liveness_ns = 10 * LGN_SECOND,
        .image_liveness_ns = 10 * LGN_SECOND,
        .unblock_timeout_ns = 15 * LGN_SECOND,
        .connection_timeout_ns = 5 * LGN_SECOND,
        .linger_ns = 5 * LGN_SECOND,
        .recorder_timeout_ns = 300 * LGN_SECOND,
        .untethered_window_limit_ns = 5 * LGN_SECOND,
        .untethered_linger_ns = -1,
        .untethered_resting_ns = 10 * LGN_SECOND,
        .counter_rest_ns = LGN_SECOND,
        .tether = true,
        .reliable = true,
        .rejoin = true,
        .reserved_session_low = -1,
        .reserved_session_high = 1000,
        .stream_session_limit = INT32_MAX,
        .max_images = 8192,
        .connect_sockets = true,
        .reresolution_interval_ns = LGN_SECOND,
        .self_resolution_interval_ns = LGN_SECOND,
        .neighbour_resolution_interval_ns = 2 * LGN_SECOND,
        .neighbour_timeout_ns = 10 * LGN_SECOND,
        .bootstrap_interval_ns = 10 * LGN_SECOND,
        .status_period_ns = 200 * LGN_MS,
        .nak_delay_ns = LGN_US,
        .nak_retry_ratio = 100,
        .nak_group_backoff_ns = 10 * LGN_MS,
        .nak_group_size = 10,
        .group_consideration = "infer",
        .receiver_group_tag = LGN_NO_GROUP_TAG,
        .congestion_control = "static",
        .cubic_initial_rtt_ns = 100 * LGN_US,
        .retransmit_linger_ns = 10 * LGN_MS,
        .fill_datagrams = true,
        .max_resend = 16,
        .unicast_retransmit_windows = 16,
        .group_retransmit_windows = 4,
        .group_flow_control = "max",
        .flow_receiver_timeout_ns = 5 * LGN_SECOND,
        .flow_group_tag = -1,
        .conductor_cycle_threshold_ns = LGN_MS,
        .sender_cycle_threshold_ns = LGN_MS,
        .receiver_cycle_threshold_ns = LGN_MS,
        .resolver_threshold_ns = 5 * LGN_SECOND,
        .threading_mode = "SHARED",
        .worker_threads = 2,
    };
}

static int check_log(const char *prefix, int64_t term_length, int64_t mtu)
{
    if (term_length != 0 && !lgn_is_term_length(term_length))
        return lgn_fail(-EINVAL,
                        "%sterm.buffer.length is %" PRId64 "; use a power of two from 64k to 1g",
                        prefix, term_length);
    if (!lgn_is_mtu(mtu))
        return lgn_fail(-EINVAL,
                        "%smtu.length is %" PRId64 "; use a multiple of 32 from 64 to 65504",
                        prefix, mtu);
    return 0;
}

static int check_longer(const char *name, int64_t ns, const char *other, int64_t other_ns)
{
    if (ns > other_ns)
        return 0;
    return lgn_fail(-EINVAL, "%s (%" PRId64 " ns) must be longer than %s (%" PRId64 " ns)", name,
                    ns, other, other_ns);
}

static int check_ranges(const struct lgn_driver_config *c)
{
    const struct {
        const char *name;
        int64_t value, min, max;
    } ranges[] = {
        {"aeron.timer.interval", c->timer_interval_ns, 1, INT64_MAX},
        {"aeron.rcv.status.message.timeout", c->status_period_ns, 1, 3600 * LGN_SECOND},
        {"aeron.counters.buffer.length", c->counter_values_length, 0, 500 * LGN_MIB},
        {"aeron.loss.report.buffer.length", c->loss_report_length, 1, LGN_GIB},
        {"aeron.file.page.size", c->page_size, 4 * LGN_KIB, LGN_GIB},
        {"aeron.socket.so_rcvbuf", c->socket_rcvbuf, 0, INT32_MAX},
        {"aeron.socket.so_sndbuf", c->socket_sndbuf, 0, INT32_MAX},
        {"aeron.socket.multicast.ttl", c->multicast_ttl, 0, 255},
        {"aeron.rcv.initial.window.length", c->receiver_window, 0, INT32_MAX},
        {"aeron.max.resend", c->max_resend, 1, 256},
        {"aeron.nak.unicast.retry.delay.ratio", c->nak_retry_ratio, 1, INT32_MAX},
        {"aeron.nak.multicast.group.size", c->nak_group_size, 1, INT32_MAX},
        {"aeron.unicast.flow.control.rrwm", c->unicast_retransmit_windows, 1, INT32_MAX},
        {"aeron.multicast.flow.control.rrwm", c->group_retransmit_windows, 1, INT32_MAX},
        {"aeron.publication.reserved.session.id.low", c->reserved_session_low, INT32_MIN,
         INT32_MAX},
        {"aeron.publication.reserved.session.id.high", c->reserved_session_high,
         c->reserved_session_low, lgn_min(c->reserved_session_low, 0) + INT32_MAX},
        {"aeron.driver.async.executor.threads", c->worker_threads, 0, 64},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(ranges); i++)
        if (ranges[i].value < ranges[i].min || ranges[i].value > ranges[i].max)
            return lgn_fail(-EINVAL, "%s is %" PRId64 "; use %" PRId64 " to %" PRId64,
                            ranges[i].name, ranges[i].value, ranges[i].min, ranges[i].max);
    if (!lgn_is_power_of_two(c->page_size))
        return lgn_fail(-EINVAL, "aeron.file.page.size is %" PRId64 "; use a power of two",
                        c->page_size);
    return 0;
}

/* A size of 0 is left to the driver, which makes it fit. */
static int check_holds(const char *name, int64_t size, const char *other, int64_t other_size)
{
    if (size == 0 || size >= other_size)
        return 0;
    return lgn_fail(-EINVAL,
                    "%s (%" PRId64 ") is less than %s (%" PRId64
                    "), so no stream could flow; raise it",
                    name, size, other, other_size);
}

static int check_sizes(const struct lgn_driver_config *c)
{
    const int64_t window =
        lgn_min(c->receiver_window, (c->term_length ? c->term_length : 16 * LGN_MIB) / 2);
    if (check_holds("aeron.socket.so_sndbuf", c->socket_sndbuf, "aeron.mtu.length", c->mtu) < 0 ||
        check_holds("aeron.rcv.initial.window.length", c->receiver_window, "aeron.mtu.length",
                    c->mtu) < 0)
        return -EINVAL;
    return check_holds("aeron.socket.so_rcvbuf", c->socket_rcvbuf,
                       "aeron.rcv.initial.window.length", window);
}

static int check_gossip(const struct lgn_driver_config *c)
{
    if (!c->resolver_interface)
        return 0;
    if (!c->resolver_name || !*c->resolver_name || strlen(c->resolver_name) > LGN_GOSSIP_NAME_MAX)
        return lgn_fail(
            -EINVAL,
            "aeron.driver.resolver.interface needs aeron.driver.resolver.name; give the "
            "driver a name of 1 to %d characters",
            LGN_GOSSIP_NAME_MAX);
    return check_longer("aeron.driver.resolver.neighbor.timeout", c->neighbour_timeout_ns,
                        "aeron.driver.resolver.self.resolution.interval",
                        c->self_resolution_interval_ns);
}

int lgn_driver_config_check(const struct lgn_driver_config *c)
{
    if (check_ranges(c) < 0 || check_log("aeron.", c->term_length, c->mtu) < 0 ||
        check_log("aeron.ipc.", c->ipc_term_length, c->ipc_mtu) < 0 ||
        check_longer("aeron.publication.unblock.timeout", c->unblock_timeout_ns,
                     "aeron.client.liveness.timeout", c->client_liveness_ns) < 0 ||
        check_longer("aeron.client.liveness.timeout", c->client_liveness_ns, "aeron.timer.interval",
                     c->timer_interval_ns) < 0 ||
        check_sizes(c) < 0 || check_gossip(c) < 0)
        return -EINVAL;
    return 0;
}
