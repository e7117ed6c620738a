/* The media driver's settings. Every number is an int64_t, so that a table can fill them by offset.
 * Lengths are bytes. The strings and the network must outlive the driver. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lgn_network; /* driver/net/network.h */

/* A receiver's group tag when it has none. */
#define LGN_NO_GROUP_TAG INT64_MIN

struct lgn_driver_config {
    /* The directory. */
    const char *dir; /* NULL: lgn_default_dir(). */
    bool delete_dir_on_shutdown, warn_if_dir_exists;
    bool allow_terminate;
    int64_t driver_timeout_ms; /* The age at which a stock driver's heartbeat counts as dead. */
    int64_t command_ring_length, broadcast_length; /* With their trailers. */
    int64_t counter_values_length;                 /* 0: chosen to suit the free space. */
    int64_t error_log_length, loss_report_length, page_size;
    int64_t low_space_warning; /* A warning is logged when a log leaves less than this free. */

    /* Log buffers. */
    int64_t term_length, ipc_term_length; /* 0: 16 MiB and 64 MiB, or less if space is short. */
    int64_t mtu, ipc_mtu;
    int64_t publication_window, ipc_publication_window; /* 0: half a term. */
    bool sparse, sparse_is_stated; /* Unless it is either, it follows the free space. */

    /* Timeouts. */
    int64_t timer_interval_ns;
    int64_t client_liveness_ns, image_liveness_ns;
    int64_t unblock_timeout_ns, connection_timeout_ns, linger_ns;
    int64_t recorder_timeout_ns; /* For which a closed publication waits for its recorder. */
    int64_t untethered_window_limit_ns, untethered_resting_ns;
    int64_t untethered_linger_ns; /* -1: the window limit timeout. */
    int64_t counter_rest_ns;

    /* What a channel gets when its URI does not say. */
    bool spies_connect, tether, reliable, rejoin;
    int64_t reserved_session_low, reserved_session_high;

    /* What remote senders may make this driver allocate. */
    int64_t stream_session_limit; /* Images for one endpoint and stream. */
    int64_t max_images;
    int64_t max_image_bytes; /* 0: three quarters of the space that is free at the start. */

    /* Sockets. */
    int64_t socket_rcvbuf, socket_sndbuf; /* 0: as much as the kernel grants, up to 4 MiB. */
    int64_t multicast_ttl;
    const char *sender_port_range, *receiver_port_range; /* "low high", or NULL. */
    bool connect_sockets;
    int64_t reresolution_interval_ns; /* 0: never. */

    /* Name gossip, which an interface turns on. */
    const char *resolver_name, *resolver_interface, *bootstrap_neighbours;
    int64_t self_resolution_interval_ns, neighbour_resolution_interval_ns;
    int64_t neighbour_timeout_ns, bootstrap_interval_ns;

    /* Receiving. */
    int64_t receiver_window; /* 0: sized from the socket's receive buffer. */
    int64_t status_period_ns;
    int64_t nak_delay_ns, nak_retry_ratio;
    int64_t nak_group_backoff_ns, nak_group_size;
    const char *group_consideration; /* "infer", "true" or "false". */
    int64_t receiver_group_tag;      /* Or LGN_NO_GROUP_TAG. */
    const char *congestion_control;  /* "static" or "cubic", where the URI has no `cc`. */
    int64_t cubic_initial_rtt_ns;
    bool cubic_measure_rtt, cubic_tcp_mode;

    /* Sending. */
    bool fill_datagrams; /* To equal lengths, on fast streams to another Longeron. */
    int64_t retransmit_delay_ns, retransmit_linger_ns, max_resend;
    int64_t unicast_retransmit_windows, group_retransmit_windows; /* Stock's "rrwm". */
    const char *group_flow_control; /* As a URI's `fc`: "max", "min" or "tagged". */
    int64_t flow_receiver_timeout_ns, flow_group_tag, flow_group_min_size;

    /* Longer duty cycles and name lookups are counted. */
    int64_t conductor_cycle_threshold_ns, sender_cycle_threshold_ns, receiver_cycle_threshold_ns;
    int64_t resolver_threshold_ns;
    const char *threading_mode; /* Only for the labels of those counters. */

    /* The outside world. */
    struct lgn_network *network; /* NULL: the kernel's. */
    int64_t seed;                /* 0: a different one in every run. */
    /* With 0 all slow work runs inside the conductor's duty cycle, which makes a simulation
     * deterministic. With any other, files get a thread, and so does each name lookup. */
    int64_t worker_threads;
};

/* The only source of the driver's defaults. */
void lgn_driver_config_init(struct lgn_driver_config *config);

/* Fails with -EINVAL, naming the setting at fault. lgn_driver_open() calls it. */
int lgn_driver_config_check(const struct lgn_driver_config *config);
