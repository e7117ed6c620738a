#include "archive/runtime/counters.h"

#include "base/assert.h"
#include "base/clock.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/text.h"
#include "shm/counter_types.h"
#include "wire/driver_message.h"

static const struct {
    enum lgn_counter_type type;
    const char *label;
} plain_counters[LGN_ARC_COUNTER_MAX_CYCLE_NS] = {
    [LGN_ARC_COUNTER_ERRORS] = {LGN_TYPE_ARCHIVE_ERRORS, "Archive Errors"},
    [LGN_ARC_COUNTER_SESSIONS] = {LGN_TYPE_ARCHIVE_CONTROL_SESSIONS, "Archive Control Sessions"},
    [LGN_ARC_COUNTER_RECORDINGS] = {LGN_TYPE_ARCHIVE_RECORDINGS, "Archive Recording Sessions"},
    [LGN_ARC_COUNTER_REPLAYS] = {LGN_TYPE_ARCHIVE_REPLAYS, "Archive Replay Sessions"},
    [LGN_ARC_COUNTER_MAX_WRITE_NS] = {LGN_TYPE_RECORDER_MAX_WRITE,
                                      "archive-recorder max write time in ns"},
    [LGN_ARC_COUNTER_WRITE_BYTES] = {LGN_TYPE_RECORDER_BYTES, "archive-recorder total write bytes"},
    [LGN_ARC_COUNTER_WRITE_NS] = {LGN_TYPE_RECORDER_TIME,
                                  "archive-recorder total write time in ns"},
    [LGN_ARC_COUNTER_MAX_READ_NS] = {LGN_TYPE_REPLAYER_MAX_READ,
                                     "archive-replayer max read time in ns"},
    [LGN_ARC_COUNTER_READ_BYTES] = {LGN_TYPE_REPLAYER_BYTES, "archive-replayer total read bytes"},
    [LGN_ARC_COUNTER_READ_NS] = {LGN_TYPE_REPLAYER_TIME, "archive-replayer total read time in ns"},
    [LGN_ARC_COUNTER_DELETED_FILES] = {LGN_TYPE_RETENTION_FILES, "archive-retention files deleted"},
    [LGN_ARC_COUNTER_DELETED_BYTES] = {LGN_TYPE_RETENTION_BYTES, "archive-retention bytes deleted"},
    [LGN_ARC_COUNTER_KNOWN_GAPS] = {LGN_TYPE_KNOWN_GAPS, "archive-gaps known"},
    [LGN_ARC_COUNTER_POSSIBLE_GAPS] = {LGN_TYPE_POSSIBLE_GAPS, "archive-gaps possible"},
    [LGN_ARC_COUNTER_RECENT_GAPS] = {LGN_TYPE_RECENT_GAPS, "archive-gaps recent"},
    [LGN_ARC_COUNTER_HEALTH] = {LGN_TYPE_ARCHIVE_HEALTH, "archive-health flags"},
    [LGN_ARC_COUNTER_ROLE] = {LGN_TYPE_ROLE, "archive-pair role and flags"},
    [LGN_ARC_COUNTER_EPOCH] = {LGN_TYPE_EPOCH, "archive-pair epoch"},
    [LGN_ARC_COUNTER_LAG_BYTES] = {LGN_TYPE_LAG_BYTES, "archive-pair lag in bytes"},
    [LGN_ARC_COUNTER_LAG_NS] = {LGN_TYPE_LAG_NS, "archive-pair lag in ns"},
    [LGN_ARC_COUNTER_PEER] = {LGN_TYPE_PEER, "archive-pair peer last heard"},
    [LGN_ARC_COUNTER_PAIR_PROBLEM] = {LGN_TYPE_PAIR_PROBLEM, "archive-pair problem"},
    [LGN_ARC_COUNTER_STANDBY_WAIT] = {LGN_TYPE_STANDBY_WAIT, "archive-retention standby flags"},
    [LGN_ARC_COUNTER_OVERTAKEN_BYTES] = {LGN_TYPE_OVERTAKEN_BYTES,
                                         "archive-retention bytes not copied"},
    [LGN_ARC_COUNTER_HOLD] = {LGN_TYPE_HOLD_SECONDS, "archive-hold in seconds"},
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

int lgn_archive_counters_dismiss_predecessors(struct lgn_client *client,
                                              const struct lgn_archive_counters_key *key)
{
    const struct lgn_counters *all = &lgn_client_cnc(client)->counters;
    int rc = 0;
    for (int32_t id = lgn_counters_next(all, LGN_TYPE_RECORDER_MAX_WRITE, 0);
         id != LGN_NO_COUNTER && rc == 0;
         id = lgn_counters_next(all, LGN_TYPE_RECORDER_MAX_WRITE, id + 1)) {
        struct lgn_counter_snapshot counter;
        struct lgn_archive_counters_key other;
        if (lgn_counters_read(all, id, &counter) < 0)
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
static enum lgn_counter_type describe(const struct lgn_archive_counters *counters,
                                      enum lgn_archive_counter which, const char *mode, char *label,
                                      size_t capacity)
{
    if (which < LGN_ARC_COUNTER_MAX_CYCLE_NS) {
        lgn_format(label, capacity, "%s", plain_counters[which].label);
        return plain_counters[which].type;
    }
    if (which < LGN_ARC_COUNTER_SLOW_CYCLES) {
        lgn_format(label, capacity, "archive-%s max cycle time in ns: %s",
                   agent_names[which - LGN_ARC_COUNTER_MAX_CYCLE_NS], mode);
        return LGN_TYPE_ARCHIVE_MAX_CYCLE;
    }
    const unsigned agent = which - LGN_ARC_COUNTER_SLOW_CYCLES;
    lgn_format(label, capacity,
               "archive-%s work cycle time exceeded count: threshold=%" PRId64 "ns %s",
               agent_names[agent], counters->slow_cycle_ns[agent], mode);
    return LGN_TYPE_ARCHIVE_SLOW_CYCLES;
}

int lgn_archive_counters_add(struct lgn_archive_counters *counters, enum lgn_archive_counter which,
                             struct lgn_client *client, const struct lgn_archive_counters_key *key,
                             const struct lgn_archive_config *config, struct lgn_request **request)
{
    counters->key = *key;
    counters->slow_cycle_ns[LGN_ARCHIVE_CONDUCTOR] = config->conductor_cycle_threshold_ns;
    counters->slow_cycle_ns[LGN_ARCHIVE_RECORDER] = config->recorder_cycle_threshold_ns;
    counters->slow_cycle_ns[LGN_ARCHIVE_REPLAYER] = config->replayer_cycle_threshold_ns;

    char subject[200], label[LGN_COUNTER_LABEL_MAX];
    const char *mode = lgn_archive_threading_mode(config);
    const enum lgn_counter_type type = describe(counters, which, mode, subject, sizeof subject);
    lgn_format(label, sizeof label, "%s - archiveId=%" PRId64 "%s", subject, key->archive_id,
               which == LGN_ARC_COUNTER_ERRORS ? " version=" LGN_VERSION " commit=longeron" : "");
    return lgn_add_counter_async(
        client,
        LGN_COUNTER_OPTIONS(.type_id = type, .label = label, .key = key, .key_length = sizeof *key),
        &counters->items[which], request);
}

void lgn_archive_counters_change(struct lgn_archive_counters *counters,
                                 enum lgn_archive_counter which, int64_t amount)
{
    struct lgn_counter *counter = counters->items[which];
    lgn_counter_set(counter, lgn_counter_get(counter) + amount);
}

void lgn_archive_counters_set_text(struct lgn_archive_counters *counters,
                                   enum lgn_archive_counter which, struct lgn_client *client,
                                   const char *text)
{
    lgn_archive_counter_set_text(counters->items[which], client, text);
}

void lgn_archive_counter_set_text(struct lgn_counter *counter, struct lgn_client *client,
                                  const char *text)
{
    const struct lgn_counters *all = &lgn_client_cnc(client)->counters;
    const int32_t id = lgn_counter_id(counter);
    struct lgn_counter_snapshot now;
    /* A driver that has timed the archive out may have given the counter to another. */
    if (lgn_counters_read(all, id, &now) < 0 || now.owner_id != lgn_client_id(client))
        return;
    char label[sizeof now.label];
    lgn_format(label, sizeof label, "%.*s%s%s", (int)strcspn(now.label, ":"), now.label,
               *text ? ": " : "", text);
    if (strcmp(label, now.label) != 0)
        lgn_counters_set_label(all, id, label);
}

void lgn_archive_counters_raise_health(struct lgn_archive_counters *counters, int64_t flags)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    struct lgn_counter *counter = counters->items[LGN_ARC_COUNTER_HEALTH];
    lgn_counter_set(counter, lgn_counter_get(counter) | flags);
}

static void raise_to(struct lgn_archive_counters *counters, enum lgn_archive_counter which,
                     int64_t value)
{
    if (value > lgn_counter_get(counters->items[which]))
        lgn_counter_set(counters->items[which], value);
}

void lgn_archive_counters_end_pass(struct lgn_archive_counters *counters,
                                   enum lgn_archive_agent agent, int64_t began_ns, int64_t bytes)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD << agent);
    const int64_t elapsed_ns = lgn_monotonic_ns() - began_ns;
    raise_to(counters, LGN_ARC_COUNTER_MAX_CYCLE_NS + agent, elapsed_ns);
    if (elapsed_ns > counters->slow_cycle_ns[agent])
        lgn_archive_counters_change(counters, LGN_ARC_COUNTER_SLOW_CYCLES + agent, 1);
    if (bytes == 0)
        return;
    const bool wrote = agent == LGN_ARCHIVE_RECORDER;
    raise_to(counters, wrote ? LGN_ARC_COUNTER_MAX_WRITE_NS : LGN_ARC_COUNTER_MAX_READ_NS,
             elapsed_ns);
    lgn_archive_counters_change(
        counters, wrote ? LGN_ARC_COUNTER_WRITE_BYTES : LGN_ARC_COUNTER_READ_BYTES, bytes);
    lgn_archive_counters_change(
        counters, wrote ? LGN_ARC_COUNTER_WRITE_NS : LGN_ARC_COUNTER_READ_NS, elapsed_ns);
}
