#include "archive/runtime/meters.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/text.h"
#include "shm/counter_types.h"
#include "wire/driver_message.h"

static const struct {
    enum lgn_counter_type type;
    const char *label;
} plain_meters[LGN_METER_MAX_CYCLE_NS] = {
    [LGN_METER_ERRORS] = {LGN_TYPE_ARCHIVE_ERRORS, "Archive Errors"},
    [LGN_METER_SESSIONS] = {LGN_TYPE_ARCHIVE_CONTROL_SESSIONS, "Archive Control Sessions"},
    [LGN_METER_RECORDINGS] = {LGN_TYPE_ARCHIVE_RECORDINGS, "Archive Recording Sessions"},
    [LGN_METER_REPLAYS] = {LGN_TYPE_ARCHIVE_REPLAYS, "Archive Replay Sessions"},
    [LGN_METER_MAX_WRITE_NS] = {LGN_TYPE_RECORDER_MAX_WRITE,
                                "archive-recorder max write time in ns"},
    [LGN_METER_WRITE_BYTES] = {LGN_TYPE_RECORDER_BYTES, "archive-recorder total write bytes"},
    [LGN_METER_WRITE_NS] = {LGN_TYPE_RECORDER_TIME, "archive-recorder total write time in ns"},
    [LGN_METER_MAX_READ_NS] = {LGN_TYPE_REPLAYER_MAX_READ, "archive-replayer max read time in ns"},
    [LGN_METER_READ_BYTES] = {LGN_TYPE_REPLAYER_BYTES, "archive-replayer total read bytes"},
    [LGN_METER_READ_NS] = {LGN_TYPE_REPLAYER_TIME, "archive-replayer total read time in ns"},
    [LGN_METER_DELETED_FILES] = {LGN_TYPE_RETENTION_FILES, "archive-retention files deleted"},
    [LGN_METER_DELETED_BYTES] = {LGN_TYPE_RETENTION_BYTES, "archive-retention bytes deleted"},
    [LGN_METER_HEALTH] = {LGN_TYPE_ARCHIVE_HEALTH, "archive-health flags"},
};

static const char *const agent_names[LGN_ARCHIVE_AGENTS] = {"conductor", "recorder", "replayer"};

static int close_client(struct lgn_client *client, int64_t client_id)
{
    const struct lgn_command command = {
        .type = LGN_CLIENT_CLOSE, .client_id = client_id, .correlation_id = lgn_next_id(client)};
    uint8_t bytes[64];
    const int length = lgn_command_encode(&command, bytes, sizeof bytes);
    if (length < 0 ||
        lgn_ring_write(&lgn_client_cnc(client)->commands, command.type, bytes, (size_t)length) < 0)
        return lgn_fail(-EAGAIN, "the driver is taking no commands; check that it is running");
    return 0;
}

int lgn_meters_dismiss_predecessors(struct lgn_client *client, const struct lgn_meters_key *key)
{
    const struct lgn_counters *counters = &lgn_client_cnc(client)->counters;
    int rc = 0;
    for (int32_t id = lgn_counters_next(counters, LGN_TYPE_RECORDER_MAX_WRITE, 0);
         id != LGN_NO_COUNTER && rc == 0;
         id = lgn_counters_next(counters, LGN_TYPE_RECORDER_MAX_WRITE, id + 1)) {
        struct lgn_counter_snapshot counter;
        struct lgn_meters_key other;
        if (lgn_counters_read(counters, id, &counter) < 0)
            continue;
        memcpy(&other, counter.key, sizeof other);
        if (other.device == key->device && other.inode == key->inode)
            rc = close_client(client, counter.owner_id);
        else if (other.archive_id == key->archive_id)
            rc = lgn_fail(-EBUSY,
                          "this driver already has an archive with id %" PRId64 "; choose another "
                          "aeron.archive.id, or wait for the driver to time out one that died",
                          key->archive_id);
    }
    return rc;
}

/* Writes the label up to its suffix, and returns the type. */
static enum lgn_counter_type describe(const struct lgn_meters *meters, enum lgn_meter meter,
                                      const char *mode, char *label, size_t capacity)
{
    if (meter < LGN_METER_MAX_CYCLE_NS) {
        lgn_format(label, capacity, "%s", plain_meters[meter].label);
        return plain_meters[meter].type;
    }
    if (meter < LGN_METER_SLOW_CYCLES) {
        lgn_format(label, capacity, "archive-%s max cycle time in ns: %s",
                   agent_names[meter - LGN_METER_MAX_CYCLE_NS], mode);
        return LGN_TYPE_ARCHIVE_MAX_CYCLE;
    }
    const unsigned agent = meter - LGN_METER_SLOW_CYCLES;
    lgn_format(label, capacity,
               "archive-%s work cycle time exceeded count: threshold=%" PRId64 "ns %s",
               agent_names[agent], meters->slow_cycle_ns[agent], mode);
    return LGN_TYPE_ARCHIVE_SLOW_CYCLES;
}

int lgn_meters_add(struct lgn_meters *meters, enum lgn_meter meter, struct lgn_client *client,
                   const struct lgn_meters_key *key, const struct lgn_archive_config *config,
                   struct lgn_request **request)
{
    meters->slow_cycle_ns[LGN_ARCHIVE_CONDUCTOR] = config->conductor_cycle_threshold_ns;
    meters->slow_cycle_ns[LGN_ARCHIVE_RECORDER] = config->recorder_cycle_threshold_ns;
    meters->slow_cycle_ns[LGN_ARCHIVE_REPLAYER] = config->replayer_cycle_threshold_ns;

    char subject[200], label[LGN_COUNTER_LABEL_MAX];
    const char *mode = lgn_is_set(config->threading_mode) ? config->threading_mode : "DEDICATED";
    const enum lgn_counter_type type = describe(meters, meter, mode, subject, sizeof subject);
    lgn_format(label, sizeof label, "%s - archiveId=%" PRId64 "%s", subject, key->archive_id,
               meter == LGN_METER_ERRORS ? " version=" LGN_VERSION " commit=longeron" : "");
    return lgn_add_counter_async(
        client,
        LGN_COUNTER_OPTIONS(.type_id = type, .label = label, .key = key, .key_length = sizeof *key),
        &meters->counters[meter], request);
}

void lgn_meters_change(struct lgn_meters *meters, enum lgn_meter meter, int64_t amount)
{
    struct lgn_counter *counter = meters->counters[meter];
    lgn_counter_set(counter, lgn_counter_get(counter) + amount);
}

static void raise_to(struct lgn_meters *meters, enum lgn_meter meter, int64_t value)
{
    if (value > lgn_counter_get(meters->counters[meter]))
        lgn_counter_set(meters->counters[meter], value);
}

void lgn_meters_end_pass(struct lgn_meters *meters, enum lgn_archive_agent agent, int64_t began_ns,
                         int64_t bytes)
{
    const int64_t elapsed_ns = lgn_monotonic_ns() - began_ns;
    raise_to(meters, LGN_METER_MAX_CYCLE_NS + agent, elapsed_ns);
    if (elapsed_ns > meters->slow_cycle_ns[agent])
        lgn_meters_change(meters, LGN_METER_SLOW_CYCLES + agent, 1);
    if (bytes == 0)
        return;
    const bool wrote = agent == LGN_ARCHIVE_RECORDER;
    raise_to(meters, wrote ? LGN_METER_MAX_WRITE_NS : LGN_METER_MAX_READ_NS, elapsed_ns);
    lgn_meters_change(meters, wrote ? LGN_METER_WRITE_BYTES : LGN_METER_READ_BYTES, bytes);
    lgn_meters_change(meters, wrote ? LGN_METER_WRITE_NS : LGN_METER_READ_NS, elapsed_ns);
}
