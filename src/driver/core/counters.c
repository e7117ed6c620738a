#include "driver/core/counters.h"

#include <inttypes.h>

#include "base/text.h"

enum { LABEL_CAPACITY = LGN_COUNTER_LABEL_MAX + 1, JOIN_POSITION_LABEL_LIMIT = 360 };

int lgn_driver_counter_add(struct lgn_conductor_context *conductor,
                           struct lgn_driver_counter *counter, const struct lgn_counter_spec *spec)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    const int32_t id = lgn_counter_allocate(&conductor->allocator, spec, conductor->agent.now);
    if (id < 0)
        return id;
    *counter = (struct lgn_driver_counter){
        id, false, lgn_counters_value(&conductor->cnc->counters, id), conductor};
    return 0;
}

void lgn_driver_counter_free(struct lgn_driver_counter *counter)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    struct lgn_conductor_context *conductor = counter->conductor;
    if (conductor)
        lgn_counter_reclaim(&conductor->allocator, counter->id, conductor->agent.now,
                            counter->may_be_in_use);
    *counter = (struct lgn_driver_counter){0};
}

/* Copies as much as fits, with no terminator, and returns how much that was. */
static int32_t put_text(char *field, size_t capacity, const char *text)
{
    const size_t length = strnlen(text, capacity);
    memcpy(field, text, length);
    return (int32_t)length;
}

static int add_owned(struct lgn_driver_counter *counter, const struct lgn_counter_owner *owner,
                     struct lgn_counter_spec spec, const void *key, size_t key_length,
                     const char *label)
{
    spec.registration_id = owner->registration_id;
    spec.owner_id = owner->client_id;
    spec.key = (struct lgn_span){key, key_length};
    spec.label = lgn_span_of(label);
    return lgn_driver_counter_add(owner->conductor, counter, &spec);
}

static int add_of_stream(const struct lgn_counter_owner *owner, const struct lgn_counter_row *row)
{
    struct lgn_stream_key key = {.registration_id = owner->registration_id,
                                 .session_id = owner->session_id,
                                 .stream_id = owner->stream_id};
    key.channel_length = put_text(key.channel, sizeof key.channel, owner->channel);
    char label[LABEL_CAPACITY];
    lgn_format(label, sizeof label, "%s: %" PRId64 " %d %d %s", row->name, owner->registration_id,
               owner->session_id, owner->stream_id, owner->channel);
    const size_t used = strlen(label);
    if (row->type_id == LGN_TYPE_SUB_POSITION && used < JOIN_POSITION_LABEL_LIMIT)
        lgn_format(label + used, sizeof label - used, " @%" PRId64, row->value);
    const struct lgn_counter_spec spec = {row->type_id, row->value,
                                          .reference_id = owner->image_id};
    return add_owned(row->counter, owner, spec, &key, sizeof key, label);
}

int lgn_stream_counters_add(const struct lgn_counter_owner *owner,
                            const struct lgn_counter_row *rows, size_t count)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++)
        rc = rows[i].counter ? add_of_stream(owner, &rows[i]) : 0;
    return rc;
}

int lgn_channel_counter_add(struct lgn_driver_counter *counter, int32_t type_id, const char *name,
                            const struct lgn_counter_owner *owner, const struct lgn_address *bound,
                            int64_t value)
{
    struct lgn_channel_key key = {0};
    key.channel_length = put_text(key.channel, sizeof key.channel, owner->channel);
    char address[LGN_ADDRESS_TEXT_MAX], label[LABEL_CAPACITY];
    lgn_format(label, sizeof label, "%s: %s %s", name, owner->channel,
               bound ? lgn_address_format(bound, address) : "");
    const struct lgn_counter_spec spec = {.type_id = type_id, .value = value};
    return add_owned(counter, owner, spec, &key, sizeof key, label);
}

int lgn_socket_counter_add(struct lgn_driver_counter *counter, const char *name,
                           const struct lgn_counter_owner *owner, int32_t status_id,
                           const struct lgn_address *bound)
{
    char address[LGN_ADDRESS_TEXT_MAX], label[LABEL_CAPACITY];
    struct lgn_socket_key key = {.status_id = status_id};
    key.address_length =
        put_text(key.address, sizeof key.address, lgn_address_format(bound, address));
    lgn_format(label, sizeof label, "%s: %d %s", name, status_id, address);
    const struct lgn_counter_spec spec = {LGN_TYPE_SOCKET_ADDRESS, .value = LGN_CHANNEL_ACTIVE};
    return add_owned(counter, owner, spec, &key, sizeof key, label);
}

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
