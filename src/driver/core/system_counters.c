#include "driver/core/system_counters.h"

#include <inttypes.h>

#include "base/text.h"
#include "driver/core/counters.h"

/* The release of Aeron whose behaviour the driver matches: 1.49.3. */
enum { AERON_VERSION = 0x013103 };

#define VERSION_LABEL "version=" LGN_VERSION " commit=longeron"

static const char *const system_labels[LGN_SYS_COUNT] = {
    [LGN_SYS_BYTES_SENT] = "Bytes sent",
    [LGN_SYS_BYTES_RECEIVED] = "Bytes received",
    [LGN_SYS_RECEIVER_QUEUE_FULL] = "Failed offers to ReceiverProxy",
    [LGN_SYS_SENDER_QUEUE_FULL] = "Failed offers to SenderProxy",
    [LGN_SYS_CONDUCTOR_QUEUE_FULL] = "Failed offers to DriverConductorProxy",
    [LGN_SYS_NAKS_SENT] = "NAKs sent",
    [LGN_SYS_NAKS_RECEIVED] = "NAKs received",
    [LGN_SYS_STATUS_SENT] = "Status Messages sent",
    [LGN_SYS_STATUS_RECEIVED] = "Status Messages received",
    [LGN_SYS_HEARTBEATS_SENT] = "Heartbeats sent",
    [LGN_SYS_HEARTBEATS_RECEIVED] = "Heartbeats received",
    [LGN_SYS_RETRANSMITS] = "Retransmits sent",
    [LGN_SYS_UNDER_RUNS] = "Flow control under runs",
    [LGN_SYS_OVER_RUNS] = "Flow control over runs",
    [LGN_SYS_INVALID_PACKETS] = "Invalid packets",
    [LGN_SYS_ERRORS] = ("Errors: " VERSION_LABEL),
    [LGN_SYS_SHORT_SENDS] = "Short sends",
    [LGN_SYS_FREE_FAILURES] = "Failed attempts to free log buffers",
    [LGN_SYS_SENDER_LIMITS] = "Sender flow control limits, i.e. back-pressure events",
    [LGN_SYS_UNBLOCKED_PUBLICATIONS] = "Unblocked Publications",
    [LGN_SYS_UNBLOCKED_COMMANDS] = "Unblocked Control Commands",
    [LGN_SYS_TTL_ASYMMETRY] = "Possible TTL Asymmetry",
    [LGN_SYS_IDLE_STRATEGY] = "ControllableIdleStrategy status",
    [LGN_SYS_GAP_FILLS] = "Loss gap fills",
    [LGN_SYS_CLIENT_TIMEOUTS] = "Client liveness timeouts",
    [LGN_SYS_RESOLUTION_CHANGES] = "Resolution changes",
    [LGN_SYS_CONDUCTOR_MAX_CYCLE] = "Conductor max cycle time doing its work in ns",
    [LGN_SYS_CONDUCTOR_SLOW_CYCLES] = "Conductor work cycle exceeded threshold count",
    [LGN_SYS_SENDER_MAX_CYCLE] = "Sender max cycle time doing its work in ns",
    [LGN_SYS_SENDER_SLOW_CYCLES] = "Sender work cycle exceeded threshold count",
    [LGN_SYS_RECEIVER_MAX_CYCLE] = "Receiver max cycle time doing its work in ns",
    [LGN_SYS_RECEIVER_SLOW_CYCLES] = "Receiver work cycle exceeded threshold count",
    [LGN_SYS_RESOLVER_MAX_TIME] = "NameResolver max time in ns",
    [LGN_SYS_RESOLVER_SLOW_LOOKUPS] = "NameResolver exceeded threshold count",
    [LGN_SYS_SOFTWARE_VERSION] = ("Aeron software: " VERSION_LABEL),
    [LGN_SYS_BYTES_MAPPED] = "Bytes currently mapped",
    [LGN_SYS_RETRANSMITTED_BYTES] = "Retransmitted bytes",
    [LGN_SYS_RETRANSMIT_OVERFLOWS] = "Retransmit Pool Overflow count",
    [LGN_SYS_ERROR_FRAMES_RECEIVED] = "Error Frames received",
    [LGN_SYS_ERROR_FRAMES_SENT] = "Error Frames sent",
    [LGN_SYS_PUBLICATIONS_REVOKED] = "Publications Revoked",
    [LGN_SYS_IMAGES_REVOKED] = "Publication Images Revoked",
    [LGN_SYS_IMAGES_REJECTED] = "Images rejected",
    [LGN_SYS_CONTROL_PROTOCOL] = "Control protocol version",
    [LGN_SYS_STATUS_REJECTED] = "Status Messages rejected",
    [LGN_SYS_WORKER_QUEUE_FULL] = "Failed offers to NativeResourceAgentProxy",
};

static void track_cycles(struct lgn_agent_context *agent, enum lgn_system_counter longest,
                         enum lgn_system_counter slow, int64_t threshold_ns)
{
    agent->tracker = (struct lgn_cycle_tracker){lgn_system_value(agent, longest),
                                                lgn_system_value(agent, slow), threshold_ns};
    const char *mode = agent->config->threading_mode ? agent->config->threading_mode : "";
    char text[LGN_COUNTER_LABEL_MAX + 1];
    lgn_format(text, sizeof text, ": %s", mode);
    lgn_counters_append_label(&agent->counters, (int32_t)longest, text);
    lgn_format(text, sizeof text, ": threshold=%" PRId64 "ns %s", threshold_ns, mode);
    lgn_counters_append_label(&agent->counters, (int32_t)slow, text);
}

int lgn_system_counters_add(struct lgn_conductor_context *conductor,
                            struct lgn_agent_context *sender, struct lgn_agent_context *receiver,
                            int64_t bytes_mapped)
{
    for (int32_t id = 0; id < LGN_SYS_COUNT; id++) {
        const struct lgn_counter_spec spec = {.type_id = LGN_TYPE_SYSTEM,
                                              .registration_id = id,
                                              .owner_id = -1,
                                              .key = {(const char *)&id, sizeof id},
                                              .label = lgn_span_of(system_labels[id])};
        struct lgn_driver_counter counter;
        const int rc = lgn_driver_counter_add(conductor, &counter, &spec);
        if (rc < 0)
            return rc;
    }
    lgn_system_add(&conductor->agent, LGN_SYS_SOFTWARE_VERSION, AERON_VERSION);
    lgn_system_add(&conductor->agent, LGN_SYS_CONTROL_PROTOCOL, LGN_CONTROL_PROTOCOL_1_0);
    lgn_system_add(&conductor->agent, LGN_SYS_BYTES_MAPPED, bytes_mapped);

    const struct lgn_driver_config *config = conductor->config;
    if (config->resolver_name) {
        lgn_counters_append_label(&conductor->cnc->counters, LGN_SYS_RESOLUTION_CHANGES,
                                  ": driverName=");
        lgn_counters_append_label(&conductor->cnc->counters, LGN_SYS_RESOLUTION_CHANGES,
                                  config->resolver_name);
    }
    track_cycles(&conductor->agent, LGN_SYS_CONDUCTOR_MAX_CYCLE, LGN_SYS_CONDUCTOR_SLOW_CYCLES,
                 config->conductor_cycle_threshold_ns);
    track_cycles(sender, LGN_SYS_SENDER_MAX_CYCLE, LGN_SYS_SENDER_SLOW_CYCLES,
                 config->sender_cycle_threshold_ns);
    track_cycles(receiver, LGN_SYS_RECEIVER_MAX_CYCLE, LGN_SYS_RECEIVER_SLOW_CYCLES,
                 config->receiver_cycle_threshold_ns);
    return 0;
}
