#include "driver/core/gauges.h"

#include <inttypes.h>

#include "base/text.h"

/* The release of Aeron whose behaviour the driver matches: 1.49.3. */
enum { AERON_VERSION = 0x013103 };
enum { LABEL_CAPACITY = LGN_COUNTER_LABEL_MAX + 1, JOIN_POSITION_LABEL_LIMIT = 360 };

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

int lgn_gauge_add(struct lgn_driver *driver, struct lgn_gauge *gauge,
                  const struct lgn_counter_spec *spec)
{
    const int32_t id = lgn_counter_allocate(&driver->allocator, spec, driver->conductor.now);
    if (id < 0)
        return lgn_fail(id, "all %d counters are in use; raise aeron.counters.buffer.length",
                        driver->cnc.counters.capacity);
    *gauge = (struct lgn_gauge){id, lgn_counters_value(&driver->cnc.counters, id)};
    return 0;
}

void lgn_gauge_free(struct lgn_driver *driver, struct lgn_gauge *gauge)
{
    if (gauge->value)
        lgn_counter_reclaim(&driver->allocator, gauge->id, driver->conductor.now);
    *gauge = (struct lgn_gauge){0};
}

void lgn_gauge_revoke(struct lgn_driver *driver, struct lgn_gauge *gauge)
{
    if (gauge->value)
        lgn_counter_revoke(&driver->allocator, gauge->id, driver->conductor.now);
    *gauge = (struct lgn_gauge){0};
}

static void meter_cycles(struct lgn_driver *driver, struct lgn_station *station,
                         enum lgn_system_counter longest, enum lgn_system_counter slow,
                         int64_t threshold_ns)
{
    station->meter = (struct lgn_cycle_meter){lgn_system_value(driver, longest),
                                              lgn_system_value(driver, slow), threshold_ns};
    const char *mode = driver->config.threading_mode ? driver->config.threading_mode : "";
    char text[LABEL_CAPACITY];
    lgn_format(text, sizeof text, ": %s", mode);
    lgn_counters_append_label(&driver->cnc.counters, (int32_t)longest, text);
    lgn_format(text, sizeof text, ": threshold=%" PRId64 "ns %s", threshold_ns, mode);
    lgn_counters_append_label(&driver->cnc.counters, (int32_t)slow, text);
}

int lgn_gauges_add_system(struct lgn_driver *driver)
{
    for (int32_t id = 0; id < LGN_SYS_COUNT; id++) {
        const struct lgn_counter_spec spec = {.type_id = LGN_TYPE_SYSTEM,
                                              .registration_id = id,
                                              .owner_id = -1,
                                              .key = {(const char *)&id, sizeof id},
                                              .label = lgn_span_of(system_labels[id])};
        struct lgn_gauge gauge;
        const int rc = lgn_gauge_add(driver, &gauge, &spec);
        if (rc < 0)
            return rc;
    }
    lgn_tally(driver, LGN_SYS_SOFTWARE_VERSION, AERON_VERSION);
    lgn_tally(driver, LGN_SYS_CONTROL_PROTOCOL, LGN_CONTROL_PROTOCOL_1_0);
    lgn_tally(driver, LGN_SYS_BYTES_MAPPED,
              (int64_t)(driver->cnc.mapping.length + driver->loss_file.length));

    const struct lgn_driver_config *config = &driver->config;
    if (config->resolver_name) {
        lgn_counters_append_label(&driver->cnc.counters, LGN_SYS_RESOLUTION_CHANGES,
                                  ": driverName=");
        lgn_counters_append_label(&driver->cnc.counters, LGN_SYS_RESOLUTION_CHANGES,
                                  config->resolver_name);
    }
    meter_cycles(driver, &driver->conductor, LGN_SYS_CONDUCTOR_MAX_CYCLE,
                 LGN_SYS_CONDUCTOR_SLOW_CYCLES, config->conductor_cycle_threshold_ns);
    meter_cycles(driver, &driver->sender, LGN_SYS_SENDER_MAX_CYCLE, LGN_SYS_SENDER_SLOW_CYCLES,
                 config->sender_cycle_threshold_ns);
    meter_cycles(driver, &driver->receiver, LGN_SYS_RECEIVER_MAX_CYCLE,
                 LGN_SYS_RECEIVER_SLOW_CYCLES, config->receiver_cycle_threshold_ns);
    return 0;
}

/* Copies as much as fits, with no terminator, and returns how much that was. */
static int32_t put_text(char *field, size_t capacity, const char *text)
{
    const size_t length = strnlen(text, capacity);
    memcpy(field, text, length);
    return (int32_t)length;
}

static struct lgn_counter_spec owned_spec(int32_t type_id, const struct lgn_gauge_owner *owner,
                                          struct lgn_span key, const char *label, int64_t value)
{
    return (struct lgn_counter_spec){.type_id = type_id,
                                     .value = value,
                                     .registration_id = owner->registration_id,
                                     .owner_id = owner->client_id,
                                     .key = key,
                                     .label = lgn_span_of(label)};
}

static struct lgn_span describe_stream(const char *name, const struct lgn_gauge_owner *owner,
                                       struct lgn_stream_key *key, char label[LABEL_CAPACITY])
{
    *key = (struct lgn_stream_key){.registration_id = owner->registration_id,
                                   .session_id = owner->session_id,
                                   .stream_id = owner->stream_id};
    key->channel_length = put_text(key->channel, sizeof key->channel, owner->channel);
    lgn_format(label, LABEL_CAPACITY, "%s: %" PRId64 " %d %d %s", name, owner->registration_id,
               owner->session_id, owner->stream_id, owner->channel);
    return (struct lgn_span){(const char *)key, sizeof *key};
}

int lgn_gauges_add_stream(struct lgn_driver *driver, const struct lgn_gauge_owner *owner,
                          const struct lgn_gauge_row *rows, size_t count)
{
    int rc = 0;
    for (const struct lgn_gauge_row *row = rows; rc == 0 && row < rows + count; row++) {
        if (!row->gauge)
            continue;
        struct lgn_stream_key key;
        char label[LABEL_CAPACITY];
        const struct lgn_span key_bytes = describe_stream(row->name, owner, &key, label);
        const struct lgn_counter_spec spec =
            owned_spec(row->type_id, owner, key_bytes, label, row->value);
        rc = lgn_gauge_add(driver, row->gauge, &spec);
    }
    return rc;
}

int lgn_gauge_add_reader(struct lgn_driver *driver, struct lgn_gauge *gauge,
                         const struct lgn_gauge_owner *owner, int64_t image_id, int64_t position)
{
    struct lgn_stream_key key;
    char label[LABEL_CAPACITY];
    const struct lgn_span key_bytes = describe_stream("sub-pos", owner, &key, label);
    const size_t used = strlen(label);
    if (used < JOIN_POSITION_LABEL_LIMIT)
        lgn_format(label + used, sizeof label - used, " @%" PRId64, position);
    struct lgn_counter_spec spec =
        owned_spec(LGN_TYPE_SUB_POSITION, owner, key_bytes, label, position);
    spec.reference_id = image_id;
    return lgn_gauge_add(driver, gauge, &spec);
}

int lgn_gauge_add_channel(struct lgn_driver *driver, struct lgn_gauge *gauge, int32_t type_id,
                          const char *name, const struct lgn_gauge_owner *owner,
                          const struct lgn_address *bound, int64_t value)
{
    struct lgn_channel_key key = {0};
    key.channel_length = put_text(key.channel, sizeof key.channel, owner->channel);
    char address[LGN_ADDRESS_TEXT_MAX];
    char label[LABEL_CAPACITY];
    lgn_format(label, sizeof label, "%s: %s %s", name, owner->channel,
               bound ? lgn_address_format(bound, address) : "");
    const struct lgn_counter_spec spec =
        owned_spec(type_id, owner, (struct lgn_span){(const char *)&key, sizeof key}, label, value);
    return lgn_gauge_add(driver, gauge, &spec);
}

int lgn_gauge_add_socket(struct lgn_driver *driver, struct lgn_gauge *gauge, const char *name,
                         const struct lgn_gauge_owner *owner, int32_t status_id,
                         const struct lgn_address *bound)
{
    char address[LGN_ADDRESS_TEXT_MAX];
    struct lgn_socket_key key = {.status_id = status_id};
    key.address_length =
        put_text(key.address, sizeof key.address, lgn_address_format(bound, address));
    char label[LABEL_CAPACITY];
    lgn_format(label, sizeof label, "%s: %d %s", name, status_id, address);
    const struct lgn_counter_spec spec =
        owned_spec(LGN_TYPE_SOCKET_ADDRESS, owner,
                   (struct lgn_span){(const char *)&key, sizeof key}, label, LGN_CHANNEL_ACTIVE);
    return lgn_gauge_add(driver, gauge, &spec);
}
