#include "archive/config_check.h"

#include <inttypes.h>
#include <strings.h>

#include "archive/retention/rules.h"
#include "base/error.h"
#include "base/parse.h"
#include "store/clock/hold.h"
#include "store/objects/objects.h"
#include "wire/uri.h"

/* It may be 0. Gives -1 if it is not set. */
static int read_age(const char *property, const char *text, int64_t *age_ms)
{
    *age_ms = lgn_is_set(text) ? 0 : -1;
    return *age_ms == 0 && strcmp(text, "0") != 0 && lgn_parse_age(text, age_ms) < 0
               ? lgn_fail(-EINVAL, "%s: %s", property, lgn_errmsg())
               : 0;
}

int lgn_archive_config_tier(const struct lgn_archive_config *config, struct lgn_tier_config *tier)
{
    struct lgn_retention_rules rules;
    enum lgn_sync_mode sync;
    int rc = lgn_retention_rules_parse(&rules, config);
    if (rc < 0 || (rc = lgn_archive_config_sync(config, &sync)) < 0)
        return rc;
    *tier = (struct lgn_tier_config){.url = lgn_is_set(config->tier) ? config->tier : NULL,
                                     .min_free = rules.min_free,
                                     .delete_delay_ns = config->tier_delete_delay_ns,
                                     .takes_over = config->tier_take_over,
                                     .uses_metadata = config->tier_uses_metadata,
                                     .syncs = sync != LGN_SYNC_NEVER};
    struct lgn_objects *objects = NULL;
    if (tier->url && lgn_objects_open(&objects, tier->url, &(struct lgn_objects_options){0}) < 0)
        return lgn_fail(-EINVAL, "longeron.tier: %s", lgn_errmsg());
    if (objects)
        objects->close(objects);
    rc = read_age("longeron.compress.after", config->compress_after, &tier->compress_after_ms);
    return rc < 0 ? rc : read_age("longeron.tier.after", config->tier_after, &tier->tier_after_ms);
}

int lgn_archive_config_hold(const struct lgn_archive_config *config, int64_t *age_ms)
{
    if (read_age("longeron.hold", config->hold, age_ms) < 0)
        return -EINVAL;
    if (*age_ms > LGN_HOLD_AGE_MAX_MS)
        return lgn_fail(-EINVAL, "longeron.hold: %s is too long; give at most 100y", config->hold);
    return 0;
}

int lgn_archive_config_checksum(const struct lgn_archive_config *config,
                                enum lgn_checksum *checksum)
{
    static const struct {
        const char *name;
        enum lgn_checksum checksum;
    } names[] = {
        {"CRC-32C", LGN_CHECKSUM_CRC32C},
        {"crc32c", LGN_CHECKSUM_CRC32C},
        {"io.aeron.archive.checksum.Crc32c", LGN_CHECKSUM_CRC32C},
        {"org.agrona.checksum.Crc32c", LGN_CHECKSUM_CRC32C},
        {"CRC-32", LGN_CHECKSUM_CRC32},
        {"crc32", LGN_CHECKSUM_CRC32},
        {"io.aeron.archive.checksum.Crc32", LGN_CHECKSUM_CRC32},
        {"org.agrona.checksum.Crc32", LGN_CHECKSUM_CRC32},
        {"none", LGN_CHECKSUM_NONE},
    };
    const char *name = lgn_is_set(config->checksum) ? config->checksum : names[0].name;
    for (size_t i = 0; i < LGN_COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i].name) == 0) {
            *checksum = names[i].checksum;
            return 0;
        }
    }
    return lgn_fail(-EINVAL, "aeron.archive.record.checksum is \"%s\"; use CRC-32C, CRC-32 or none",
                    name);
}

int lgn_archive_config_sync(const struct lgn_archive_config *config, enum lgn_sync_mode *sync)
{
    if (!lgn_is_set(config->sync))
        *sync = config->file_sync_level > 0 ? LGN_SYNC_ALWAYS : LGN_SYNC_INTERVAL;
    else if (strcasecmp(config->sync, "interval") == 0)
        *sync = LGN_SYNC_INTERVAL;
    else if (strcasecmp(config->sync, "always") == 0)
        *sync = LGN_SYNC_ALWAYS;
    else if (strcasecmp(config->sync, "never") == 0)
        *sync = LGN_SYNC_NEVER;
    else
        return lgn_fail(-EINVAL, "longeron.sync is \"%s\"; use interval, always or never",
                        config->sync);
    return 0;
}

static int check_numbers(const struct lgn_archive_config *c)
{
    const struct {
        const char *property;
        int64_t value, min, max;
        int64_t power_of_two;
    } ranges[] = {
        {"aeron.driver.timeout", c->driver_timeout_ns, 1, INT64_MAX, 0},
        {"aeron.archive.error.buffer.length", c->error_buffer_length, LGN_MIB, LGN_GIB, 0},
        {"aeron.archive.segment.file.length", c->segment_length, 64 * LGN_KIB, LGN_GIB, 1},
        {"aeron.archive.file.io.max.length", c->file_io_max_length, 64 * LGN_KIB, LGN_GIB, 1},
        {"aeron.archive.low.storage.space.threshold", c->low_space_threshold, 0, INT64_MAX, 0},
        {"aeron.archive.file.sync.level", c->file_sync_level, 0, 2, 0},
        {"longeron.sync.interval", c->sync_interval_ns, 1, INT64_MAX, 0},
        {"aeron.archive.control.stream.id", c->control_stream_id, INT32_MIN, INT32_MAX, 0},
        {"aeron.archive.local.control.stream.id", c->local_control_stream_id, INT32_MIN, INT32_MAX,
         0},
        {"aeron.archive.control.response.stream.id", c->control_response_stream_id, INT32_MIN,
         INT32_MAX, 0},
        {"aeron.archive.recording.events.stream.id", c->events_stream_id, INT32_MIN, INT32_MAX, 0},
        {"aeron.archive.control.term.buffer.length", c->control_term_length, LGN_TERM_LENGTH_MIN,
         LGN_TERM_LENGTH_MAX, 1},
        {"aeron.archive.control.mtu.length", c->control_mtu, LGN_MTU_MIN, LGN_MTU_MAX, 0},
        {"aeron.archive.connect.timeout", c->connect_timeout_ns, 1, INT64_MAX, 0},
        {"aeron.archive.session.liveness.check.interval", c->ping_interval_ns, 1, INT64_MAX, 0},
        {"aeron.archive.replay.linger.timeout", c->replay_linger_ns, -1, INT64_MAX, 0},
        {"aeron.archive.message.timeout", c->message_timeout_ns, 1, INT64_MAX, 0},
        {"aeron.archive.max.concurrent.recordings", c->max_recordings, -1, INT32_MAX, 0},
        {"aeron.archive.max.concurrent.replays", c->max_replays, 0, INT32_MAX, 0},
        {"longeron.max.control.sessions", c->max_sessions, 1, INT32_MAX, 0},
        {"longeron.max.queued.responses", c->max_queued_bytes, 1, INT64_MAX, 0},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(ranges); i++) {
        const int64_t value = ranges[i].value;
        if (value < ranges[i].min || value > ranges[i].max ||
            (ranges[i].power_of_two && !lgn_is_power_of_two(value)))
            return lgn_fail(-EINVAL, "%s is %" PRId64 "; use a %s from %" PRId64 " to %" PRId64,
                            ranges[i].property, value,
                            ranges[i].power_of_two ? "power of two" : "value", ranges[i].min,
                            ranges[i].max);
    }
    if (!lgn_is_mtu(c->control_mtu))
        return lgn_fail(-EINVAL, "aeron.archive.control.mtu.length must be a multiple of 32");
    return 0;
}

static int check_channels(const struct lgn_archive_config *c)
{
    const struct {
        const char *property, *channel;
        const char *prefix; /* That it must have. */
        bool required;
    } channels[] = {
        {"control.channel", lgn_archive_udp_channel(c), "aeron:udp", false},
        {"local.control.channel", c->local_control_channel, "aeron:ipc", true},
        {"recording.events.channel", c->events_channel, "aeron:", c->events_enabled},
        {"replication.channel", c->replication_channel, "aeron:", false},
        {"control.response.channel", c->control_response_channel, "aeron:", false},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(channels); i++) {
        const char *channel = channels[i].channel, *prefix = channels[i].prefix;
        struct lgn_uri uri;
        if (!lgn_is_set(channel) && !channels[i].required)
            continue;
        if (!lgn_is_set(channel) || strncmp(channel, prefix, strlen(prefix)) != 0)
            return lgn_fail(-EINVAL, "aeron.archive.%s must be a channel that begins \"%s\"",
                            channels[i].property, prefix);
        if (lgn_uri_parse(&uri, lgn_span_of(channel)) < 0)
            return lgn_fail(-EINVAL, "aeron.archive.%s: %s", channels[i].property, lgn_errmsg());
    }
    return 0;
}

int lgn_archive_config_check(const struct lgn_archive_config *config)
{
    enum lgn_checksum checksum;
    enum lgn_sync_mode sync;
    struct lgn_retention_rules rules;
    struct lgn_tier_config tier;
    int64_t hold_ms;
    int rc;
    if (lgn_is_set(config->dir) && lgn_is_object_url(config->dir))
        return lgn_fail(-EINVAL,
                        "a server needs a directory, and aeron.archive.dir is a URL; give "
                        "that to --tier, or make a directory of it with `longeron restore`");
    if (!lgn_is_set(config->dir))
        return lgn_fail(-EINVAL, "aeron.archive.dir is empty; name a directory");
    if ((rc = check_numbers(config)) < 0 || (rc = check_channels(config)) < 0 ||
        (rc = lgn_archive_config_checksum(config, &checksum)) < 0 ||
        (rc = lgn_archive_config_hold(config, &hold_ms)) < 0 ||
        (rc = lgn_retention_rules_parse(&rules, config)) < 0 ||
        (rc = lgn_archive_config_tier(config, &tier)) < 0)
        return rc;
    return lgn_archive_config_sync(config, &sync);
}
