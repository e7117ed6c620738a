/* The settings of the process, of its threads, and of loss injection. */
#include "server/settings/rows.h"

static const struct lgn_choice halves[] = {{"driver", ""}, {"archive", ""}, {0}};
static const struct lgn_choice levels[] = {{"debug", ""}, {"info", ""}, {"warning", "warn"},
                                           {"error", ""}, {"off", ""},  {0}};

static const struct lgn_choice formats[] = {{"plain", ""}, {"json", ""}, {0}};

static const struct lgn_setting process[] = {
    ROW("only", "longeron.only", TEXT, only, "Run one half. The archive works beside any driver.",
        .choices = halves, .automatic = "both", .common = true),
    ROW("dir", "aeron.dir", TEXT, driver.dir, "The driver's directory, where clients find it.",
        .placeholder = "DIR", .automatic = "/dev/shm/aeron-USER", .common = true),
    ROW("archive-dir", "aeron.archive.dir", TEXT, archive.dir, "Where recordings are kept.",
        .placeholder = "DIR", .common = true),
    ROW("http", "longeron.http", TEXT, http, "Serve /metrics, /healthz and a status page here.",
        .placeholder = "HOST:PORT", .automatic = "off", .common = true),
    ROW("log-level", "longeron.log.level", TEXT, log_level, "The least that is logged.",
        .choices = levels, .common = true),
    ROW("log-format", "longeron.log.format", TEXT, log_format,
        "How each event is written to standard error, on one line.", .choices = formats,
        .common = true),
    ROW("print-config-on-start", "aeron.print.configuration", BOOL, print_config,
        "Print the settings, then serve."),
};

const struct lgn_setting_group lgn_server_setting_groups[] = {GROUP("Server", process), {0}};

static const struct lgn_choice driver_modes[] = {
    {"DEDICATED", ""}, {"SHARED_NETWORK", "shared-network"}, {"SHARED", "INVOKER"}, {0}};
static const struct lgn_choice archive_modes[] = {{"DEDICATED", ""}, {"SHARED", "INVOKER"}, {0}};

#define AGRONA "org.agrona.concurrent."
static const struct lgn_choice idlers[] = {
    {"doorbell", ""},
    {"backoff", AGRONA "BackoffIdleStrategy aeron_idle_strategy_backoff"},
    {"noop", AGRONA "NoOpIdleStrategy aeron_idle_strategy_noop"},
    {"spin", AGRONA "BusySpinIdleStrategy busy_spinning aeron_idle_strategy_busy_spinning"},
    {"yield", AGRONA "YieldingIdleStrategy yielding aeron_idle_strategy_yielding"},
    {"sleep-ns", AGRONA "SleepingIdleStrategy sleeping aeron_idle_strategy_sleeping"},
    {"sleep-ms", AGRONA "SleepingMillisIdleStrategy"},
    {"controllable", AGRONA "ControllableIdleStrategy"},
    {0},
};

#define IDLE(flag, prefix, field, help, fallback)                                                  \
    ROW(flag "-idle", prefix ".idle.strategy", TEXT, field, help, .choices = idlers,               \
        .placeholder = "STRATEGY", .automatic = (fallback))
#define IDLE_ARGS(flag, prefix, field)                                                             \
    ROW(flag "-idle-args", prefix ".idle.strategy.init.args", TEXT, field,                         \
        "Tunes it: a duration for sleep-ns, or 10-20-1us-1ms for backoff.")
#define CPU(flag, property, field, help)                                                           \
    ROW(flag "-cpu", property, NUMBER, field, help, .automatic = "any")

static const struct lgn_setting threads[] = {
    ROW("threading-mode", "aeron.threading.mode", TEXT, driver_threading,
        "Three threads for the driver, two or one.", .choices = driver_modes,
        .automatic = "by the cores available", .common = true),
    ROW("archive-threading-mode", "aeron.archive.threading.mode", TEXT, archive_threading,
        "Three threads for the archive, or one.", .choices = archive_modes,
        .automatic = "by the cores available"),
    IDLE("conductor", "aeron.conductor", conductor.idle, "How the conductor's thread idles.",
         "doorbell"),
    IDLE_ARGS("conductor", "aeron.conductor", conductor.idle_args),
    IDLE("sender", "aeron.sender", sender.idle, "How the sender's thread idles.", "doorbell"),
    IDLE_ARGS("sender", "aeron.sender", sender.idle_args),
    IDLE("receiver", "aeron.receiver", receiver.idle, "How the receiver's thread idles.",
         "doorbell"),
    IDLE_ARGS("receiver", "aeron.receiver", receiver.idle_args),
    IDLE("network", "aeron.sharednetwork", network.idle,
         "How the sender and receiver's thread idles, in SHARED_NETWORK mode.", "doorbell"),
    IDLE_ARGS("network", "aeron.sharednetwork", network.idle_args),
    IDLE("shared", "aeron.shared", shared.idle, "How the driver's thread idles, in SHARED mode.",
         "doorbell"),
    IDLE_ARGS("shared", "aeron.shared", shared.idle_args),
    IDLE("archive", "aeron.archive", archive_conductor.idle, "How the archive's threads idle.",
         "doorbell"),
    IDLE("recorder", "aeron.archive.recorder", recorder.idle, "How the recorder's thread idles.",
         "as the archive's"),
    IDLE("replayer", "aeron.archive.replayer", replayer.idle, "How the replayer's thread idles.",
         "as the archive's"),
    ROW("cpuset-affinity", "aeron.driver.cpuset.affinity", BOOL, cpus_are_indexes,
        "CPU numbers count among the CPUs that the process may use, from 0."),
    CPU("conductor", "aeron.conductor.cpu.affinity", conductor.cpu,
        "Pins the thread that runs the conductor."),
    CPU("sender", "aeron.sender.cpu.affinity", sender.cpu,
        "Pins the sender's thread, or the network's."),
    CPU("receiver", "aeron.receiver.cpu.affinity", receiver.cpu, "Pins the receiver's thread."),
    CPU("archive", "longeron.archive.cpu", archive_conductor.cpu,
        "Pins the thread that runs the archive's conductor."),
    CPU("recorder", "longeron.recorder.cpu", recorder.cpu, "Pins the recorder's thread."),
    CPU("replayer", "longeron.replayer.cpu", replayer.cpu, "Pins the replayer's thread."),
    ROW("worker-threads", "aeron.driver.async.executor.threads", NUMBER, driver.worker_threads,
        "With 0 the conductor waits for name lookups and files itself."),
    ROW("conductor-cycle-threshold", "aeron.driver.conductor.cycle.threshold", DURATION,
        driver.conductor_cycle_threshold_ns, "Slower cycles of the conductor are counted."),
    ROW("sender-cycle-threshold", "aeron.driver.sender.cycle.threshold", DURATION,
        driver.sender_cycle_threshold_ns, "Slower cycles of the sender are counted."),
    ROW("receiver-cycle-threshold", "aeron.driver.receiver.cycle.threshold", DURATION,
        driver.receiver_cycle_threshold_ns, "Slower cycles of the receiver are counted."),
    ROW("archive-cycle-threshold", "aeron.archive.conductor.cycle.threshold", DURATION,
        archive.conductor_cycle_threshold_ns,
        "Slower cycles of the archive's conductor are counted."),
    ROW("recorder-cycle-threshold", "aeron.archive.recorder.cycle.threshold", DURATION,
        archive.recorder_cycle_threshold_ns, "Slower cycles of the recorder are counted."),
    ROW("replayer-cycle-threshold", "aeron.archive.replayer.cycle.threshold", DURATION,
        archive.replayer_cycle_threshold_ns, "Slower cycles of the replayer are counted."),
    ROW("resolver-threshold", "aeron.name.resolver.threshold", DURATION,
        driver.resolver_threshold_ns, "Slower name lookups are counted.",
        .variable = "AERON_DRIVER_NAME_RESOLVER_THRESHOLD"),
};

const struct lgn_setting_group lgn_thread_setting_groups[] = {GROUP("Threads", threads), {0}};

static const struct lgn_choice receive_endpoints[] = {
    {"true", "io.aeron.driver.ext.DebugReceiveChannelEndpointSupplier"},
    {"false", "io.aeron.driver.DefaultReceiveChannelEndpointSupplier"},
    {0},
};
static const struct lgn_choice send_endpoints[] = {
    {"true", "io.aeron.driver.ext.DebugSendChannelEndpointSupplier"},
    {"false", "io.aeron.driver.DefaultSendChannelEndpointSupplier"},
    {0},
};

#define DEBUG_LOSS(side, frames, path, what)                                                       \
    ROW("debug-" side "-" frames "-loss-rate", "aeron.debug." side "." frames ".loss.rate", RATE,  \
        debug_loss[path].rate, "The share dropped of " what "."),                                  \
        ROW("debug-" side "-" frames "-loss-seed", "aeron.debug." side "." frames ".loss.seed",    \
            NUMBER, debug_loss[path].seed, "Its seed.")

static const struct lgn_setting loss[] = {
    ROW("loss-rate", "longeron.loss.rate", RATE, incoming_loss.rate,
        "Drops this share of incoming datagrams, data and control alike."),
    ROW("loss-seed", "longeron.loss.seed", NUMBER, incoming_loss.seed, "Its seed."),
    ROW("interceptors", "aeron.udp.channel.incoming.interceptors", TEXT, interceptors.names,
        "Any of loss, fixed-loss and multi-gap-loss, apart by commas."),
    ROW("loss-args", "aeron.udp.channel.transport.bindings.loss.args", TEXT, interceptors.loss,
        "For loss: rate, seed and recv-msg-mask."),
    ROW("fixed-loss-args", "aeron.udp.channel.transport.bindings.fixed.loss.args", TEXT,
        interceptors.fixed, "For fixed-loss: term-id, term-offset and length."),
    ROW("multi-gap-loss-args", "aeron.udp.channel.transport.bindings.multi.gap.loss.args", TEXT,
        interceptors.multi_gap,
        "For multi-gap-loss: term-id, gap-radix, gap-length and total-gaps."),
    ROW("debug-receive", "aeron.ReceiveChannelEndpoint.supplier", BOOL, debug_receive,
        "Applies the debug-receive rates.", .choices = receive_endpoints),
    DEBUG_LOSS("receive", "data", LGN_LOSS_RECEIVE_DATA, "data that subscriptions receive"),
    DEBUG_LOSS("receive", "control", LGN_LOSS_RECEIVE_CONTROL, "what subscriptions send"),
    ROW("debug-send", "aeron.SendChannelEndpoint.supplier", BOOL, debug_send,
        "Applies the debug-send rates.", .choices = send_endpoints),
    DEBUG_LOSS("send", "data", LGN_LOSS_SEND_DATA, "data that publications send"),
    DEBUG_LOSS("send", "control", LGN_LOSS_SEND_CONTROL, "what publications receive"),
};

const struct lgn_setting_group lgn_testing_setting_groups[] = {GROUP("Loss injection", loss), {0}};
