/* The media driver's settings. */
#include "server/settings/rows.h"

static const struct lgn_choice validators[] = {
    {"true", "allow on 1 io.aeron.driver.DefaultAllowTerminationValidator "
             "aeron_driver_termination_validator_default_allow"},
    {"false", "deny off 0 io.aeron.driver.DefaultDenyTerminationValidator "
              "aeron_driver_termination_validator_default_deny"},
    {0},
};

static const struct lgn_setting directory[] = {
    ROW("delete-dir-on-shutdown", "aeron.dir.delete.on.shutdown", BOOL,
        driver.delete_dir_on_shutdown, "Remove the driver's directory after a clean stop."),
    ROW("warn-if-dir-exists", "aeron.dir.warn.if.exists", BOOL, driver.warn_if_dir_exists,
        "Warn at start-up if it exists."),
    ROW("allow-terminate", "aeron.driver.termination.validator", BOOL, driver.allow_terminate,
        "Stop when a client asks.", .choices = validators),
    ROW("command-buffer-length", "aeron.conductor.buffer.length", SIZE, driver.command_ring_length,
        "The ring of clients' commands: a power of two, plus 768."),
    ROW("response-buffer-length", "aeron.clients.buffer.length", SIZE, driver.broadcast_length,
        "The buffer of responses: a power of two, plus 128."),
    ROW("counters-buffer-length", "aeron.counters.buffer.length", SIZE,
        driver.counter_values_length, "Room for counters, at 128 bytes each.",
        .automatic = "by the free shared memory"),
    ROW("error-buffer-length", "aeron.error.buffer.length", SIZE, driver.error_log_length,
        "Room for distinct errors."),
    ROW("loss-report-length", "aeron.loss.report.buffer.length", SIZE, driver.loss_report_length,
        "Room for the loss report."),
    ROW("page-size", "aeron.file.page.size", SIZE, driver.page_size,
        "Files are multiples of it. Raise it on a file system of huge pages."),
    ROW("low-memory-warning", "aeron.low.file.store.warning.threshold", SIZE,
        driver.low_space_warning, "Warn when a new log buffer leaves less than this free."),
};

static const struct lgn_setting logs[] = {
    ROW("term-length", "aeron.term.buffer.length", SIZE, driver.term_length,
        "Bytes per term over UDP. A message may be an eighth of it, up to 16m.",
        .automatic = "16m, or less if shared memory is short", .common = true),
    ROW("ipc-term-length", "aeron.ipc.term.buffer.length", SIZE, driver.ipc_term_length,
        "Bytes per term over IPC.", .automatic = "64m, or less if shared memory is short",
        .common = true),
    ROW("mtu", "aeron.mtu.length", SIZE, driver.mtu, "The largest datagram: a multiple of 32.",
        .common = true),
    ROW("ipc-mtu", "aeron.ipc.mtu.length", SIZE, driver.ipc_mtu, "The largest frame over IPC."),
    ROW("publication-window", "aeron.publication.term.window.length", SIZE,
        driver.publication_window, "How far a publisher may run ahead of the sender.",
        .automatic = "half a term"),
    ROW("ipc-publication-window", "aeron.ipc.publication.term.window.length", SIZE,
        driver.ipc_publication_window, "How far a publisher may run ahead of IPC subscribers.",
        .automatic = "half a term"),
    ROW("sparse", "aeron.term.buffer.sparse.file", BOOL, driver.sparse,
        "Reserve a log buffer's memory only as its stream moves.",
        .automatic = "when shared memory is short"),
    ROW("spies-simulate-connection", "aeron.spies.simulate.connection", BOOL, driver.spies_connect,
        "A spy alone connects a publication."),
    ROW("tether", "aeron.tether.subscriptions", BOOL, driver.tether,
        "Slow subscribers hold their stream back."),
    ROW("reliable", "aeron.reliable.stream", BOOL, driver.reliable, "Ask for lost data again."),
    ROW("rejoin", "aeron.rejoin.stream", BOOL, driver.rejoin,
        "Join a stream again after its image has timed out."),
    ROW("reserved-session-low", "aeron.publication.reserved.session.id.low", NUMBER,
        driver.reserved_session_low, "The lowest session id that is never given out."),
    ROW("reserved-session-high", "aeron.publication.reserved.session.id.high", NUMBER,
        driver.reserved_session_high, "The highest."),
    ROW("stream-session-limit", "aeron.driver.stream.session.limit", NUMBER,
        driver.stream_session_limit, "The most images on one endpoint and stream."),
    ROW("max-images", "longeron.max.images", NUMBER, driver.max_images,
        "The most images that remote senders can open."),
    ROW("max-image-bytes", "longeron.max.image.bytes", SIZE, driver.max_image_bytes,
        "The most shared memory that those may take.",
        .automatic = "three quarters of what is free"),
};

static const struct lgn_setting timeouts[] = {
    ROW("driver-timeout-ms", "aeron.driver.timeout", NUMBER, driver.driver_timeout_ms,
        "The age, in milliseconds, at which a driver's heartbeat counts as dead."),
    ROW("timer-interval", "aeron.timer.interval", DURATION, driver.timer_interval_ns,
        "How often timeouts are checked."),
    ROW("client-liveness-timeout", "aeron.client.liveness.timeout", DURATION,
        driver.client_liveness_ns, "Silence after which a client's resources are released."),
    ROW("image-liveness-timeout", "aeron.image.liveness.timeout", DURATION,
        driver.image_liveness_ns, "Silence after which an image ends."),
    ROW("unblock-timeout", "aeron.publication.unblock.timeout", DURATION, driver.unblock_timeout_ns,
        "How long a dead writer's unfinished message blocks its stream."),
    ROW("connection-timeout", "aeron.publication.connection.timeout", DURATION,
        driver.connection_timeout_ns, "Silence after which a receiver counts as gone."),
    ROW("linger", "aeron.publication.linger.timeout", DURATION, driver.linger_ns,
        "How long a closed publication still answers NAKs."),
    ROW("recorder-timeout", "longeron.recorder.timeout", DURATION, driver.recorder_timeout_ns,
        "How long a closed publication waits for a remote standing recording that lacks its end."),
    ROW("untethered-window-limit-timeout", "aeron.untethered.window.limit.timeout", DURATION,
        driver.untethered_window_limit_ns, "How long an untethered subscriber may lag."),
    ROW("untethered-linger-timeout", "aeron.untethered.linger.timeout", DURATION,
        driver.untethered_linger_ns, "How long it then still holds the stream back.",
        .automatic = "the window limit timeout"),
    ROW("untethered-resting-timeout", "aeron.untethered.resting.timeout", DURATION,
        driver.untethered_resting_ns, "How long it then waits to join again."),
    ROW("counter-reuse-timeout", "aeron.counters.free.to.reuse.timeout", DURATION,
        driver.counter_rest_ns, "How long a freed counter's slot rests."),
};

static const struct lgn_choice considerations[] = {
    {"infer", ""}, {"true", "force_true"}, {"false", "force_false"}, {0}};

static const struct lgn_setting network[] = {
    ROW("socket-rcvbuf", "aeron.socket.so_rcvbuf", SIZE, driver.socket_rcvbuf,
        "Each socket's receive buffer.", .automatic = "what the kernel grants, up to 4m"),
    ROW("socket-sndbuf", "aeron.socket.so_sndbuf", SIZE, driver.socket_sndbuf,
        "Each socket's send buffer.", .automatic = "what the kernel grants, up to 4m"),
    ROW("udp-offload", "longeron.udp.offload", BOOL, udp_offload,
        "Let the kernel split and join runs of datagrams."),
    ROW("udp-fill", "longeron.udp.fill", BOOL, driver.fill_datagrams,
        "Fill a fast stream's datagrams to equal length for a Longeron receiver."),
    ROW("multicast-ttl", "aeron.socket.multicast.ttl", NUMBER, driver.multicast_ttl,
        "The hops that multicast may take.", .automatic = "the system's"),
    ROW("sender-port-range", "aeron.sender.wildcard.port.range", TEXT, driver.sender_port_range,
        "The ports that a publication's port 0 may become.", .placeholder = "'LOW HIGH'",
        .automatic = "the system's"),
    ROW("receiver-port-range", "aeron.receiver.wildcard.port.range", TEXT,
        driver.receiver_port_range, "The ports that a subscription's port 0 may become.",
        .placeholder = "'LOW HIGH'", .automatic = "the system's"),
    ROW("connect-sockets", "aeron.driver.connect", BOOL, driver.connect_sockets,
        "Connect unicast publications' sockets."),
    ROW("reresolution-interval", "aeron.driver.reresolution.check.interval", DURATION,
        driver.reresolution_interval_ns,
        "How often the name of a silent peer is looked up again. 0 is never."),
    ROW("receiver-window", "aeron.rcv.initial.window.length", SIZE, driver.receiver_window,
        "Bytes that a sender may have in flight.", .automatic = "by the receive buffer"),
    ROW("status-interval", "aeron.rcv.status.message.timeout", DURATION, driver.status_period_ns,
        "The longest time between status messages."),
    ROW("nak-delay", "aeron.nak.unicast.delay", DURATION, driver.nak_delay_ns,
        "The wait before a unicast gap's first NAK."),
    ROW("nak-retry-ratio", "aeron.nak.unicast.retry.delay.ratio", NUMBER, driver.nak_retry_ratio,
        "The wait before each further NAK, as a multiple of that."),
    ROW("nak-group-backoff", "aeron.nak.multicast.max.backoff", DURATION,
        driver.nak_group_backoff_ns, "The longest wait before a NAK to a group."),
    ROW("nak-group-size", "aeron.nak.multicast.group.size", NUMBER, driver.nak_group_size,
        "The receivers expected in a group."),
    ROW("group-consideration", "aeron.receiver.group.consideration", TEXT,
        driver.group_consideration, "Whether NAKs are timed as in a group.",
        .choices = considerations),
    ROW("retransmit-delay", "aeron.retransmit.unicast.delay", DURATION, driver.retransmit_delay_ns,
        "The wait before answering a NAK."),
    ROW("retransmit-linger", "aeron.retransmit.unicast.linger", DURATION,
        driver.retransmit_linger_ns, "How long a repeat of that NAK is then ignored."),
    ROW("max-resend", "aeron.max.resend", NUMBER, driver.max_resend,
        "The NAKs that a publication answers at once."),
};

static const struct lgn_setting gossip[] = {
    ROW("resolver-name", "aeron.driver.resolver.name", TEXT, driver.resolver_name,
        "This driver's name, which others may then use as a host.", .placeholder = "NAME"),
    ROW("resolver-interface", "aeron.driver.resolver.interface", TEXT, driver.resolver_interface,
        "Where to listen for other drivers' names. It turns gossip on.",
        .placeholder = "HOST:PORT"),
    ROW("resolver-bootstrap", "aeron.driver.resolver.bootstrap.neighbor", TEXT,
        driver.bootstrap_neighbours, "The resolver interfaces of up to 20 other drivers.",
        .placeholder = "HOST:PORT,..."),
    ROW("resolver-self-interval", "aeron.driver.resolver.self.resolution.interval", DURATION,
        driver.self_resolution_interval_ns, "How often the driver announces its name."),
    ROW("resolver-neighbor-interval", "aeron.driver.resolver.neighbor.resolution.interval",
        DURATION, driver.neighbour_resolution_interval_ns, "How often it passes on the others."),
    ROW("resolver-neighbor-timeout", "aeron.driver.resolver.neighbor.timeout", DURATION,
        driver.neighbour_timeout_ns, "Silence after which a name is forgotten."),
    ROW("resolver-bootstrap-interval",
        "aeron.driver.resolver.bootstrap.neighbor.resolution.interval", DURATION,
        driver.bootstrap_interval_ns, "How often a silent bootstrap neighbour is looked up again."),
};

#define DRIVER "io.aeron.driver."
static const struct lgn_choice flow_strategies[] = {
    {"max", DRIVER "MaxMulticastFlowControl"},
    {"min", DRIVER "MinMulticastFlowControl"},
    {"tagged", DRIVER "TaggedMulticastFlowControl " DRIVER "PreferredMulticastFlowControl"},
    {0},
};
static const struct lgn_choice flow_suppliers[] = {
    {"max", DRIVER "MaxMulticastFlowControlSupplier multicast_max "
                   "aeron_max_multicast_flow_control_strategy_supplier"},
    {"min", DRIVER "MinMulticastFlowControlSupplier multicast_min "
                   "aeron_min_flow_control_strategy_supplier"},
    {"tagged", DRIVER "TaggedMulticastFlowControlSupplier multicast_tagged " DRIVER
                      "PreferredMulticastFlowControlSupplier "
                      "aeron_tagged_flow_control_strategy_supplier"},
    {"", DRIVER "DefaultMulticastFlowControlSupplier"},
    {0},
};
static const struct lgn_choice congestion_controls[] = {
    {"static", DRIVER "DefaultCongestionControlSupplier default "
                      "aeron_congestion_control_default_strategy_supplier "
                      "aeron_static_window_congestion_control_strategy_supplier"},
    {"cubic", DRIVER "ext.CubicCongestionControlSupplier "
                     "aeron_cubic_congestion_control_strategy_supplier"},
    {0},
};

static const struct lgn_setting flow[] = {
    ROW("flow-control", "aeron.multicast.flow.control.strategy", TEXT, driver.group_flow_control,
        "Which receivers of a group set the pace.", .choices = flow_strategies),
    ROW("flow-control-supplier", "aeron.multicast.FlowControl.supplier", TEXT,
        driver.group_flow_control, "The same; it wins if both are given.",
        .choices = flow_suppliers),
    ROW("flow-receiver-timeout", "aeron.flow.control.receiver.timeout", DURATION,
        driver.flow_receiver_timeout_ns, "Silence after which min and tagged drop a receiver."),
    ROW("flow-group-tag", "aeron.flow.control.group.tag", NUMBER, driver.flow_group_tag,
        "The tag of the receivers that tagged waits for."),
    ROW("flow-group-min-size", "aeron.flow.control.group.min.size", NUMBER,
        driver.flow_group_min_size, "The receivers that min and tagged need to connect."),
    ROW("receiver-group-tag", "aeron.receiver.group.tag", NUMBER, driver.receiver_group_tag,
        "The tag that this driver's receivers show.", .automatic = "none"),
    ROW("unicast-retransmit-windows", "aeron.unicast.flow.control.rrwm", NUMBER,
        driver.unicast_retransmit_windows, "The largest retransmission, in receiver windows."),
    ROW("group-retransmit-windows", "aeron.multicast.flow.control.rrwm", NUMBER,
        driver.group_retransmit_windows, "The same, to a group."),
    ROW("congestion-control", "aeron.CongestionControl.supplier", TEXT, driver.congestion_control,
        "Whether the receiver window shrinks on loss.", .choices = congestion_controls),
    ROW("cubic-initial-rtt", "aeron.CubicCongestionControl.initialRtt", DURATION,
        driver.cubic_initial_rtt_ns, "The round trip that CUBIC assumes at first."),
    ROW("cubic-measure-rtt", "aeron.CubicCongestionControl.measureRtt", BOOL,
        driver.cubic_measure_rtt, "Measure the round trip."),
    ROW("cubic-tcp-mode", "aeron.CubicCongestionControl.tcpMode", BOOL, driver.cubic_tcp_mode,
        "Grow the window at least as fast as TCP would."),
};

const struct lgn_setting_group lgn_driver_setting_groups[] = {
    GROUP("Streams", logs),
    GROUP("Network", network),
    GROUP("Name gossip", gossip),
    GROUP("Flow and congestion control", flow),
    GROUP("Driver timeouts", timeouts),
    GROUP("Driver directory", directory),
    {0},
};
