#include <inttypes.h>

#include "base/text.h"
#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/terminal.h"
#include "monitor/role.h"
#include "monitor/tier.h"
#include "monitor/watch.h"

static json_t *counter_to_json(const void *item)
{
    const struct lgn_seen_counter *counter = item;
    return json_pack("{si si sI so sI sI}", "id", counter->id, "type_id", counter->is.type_id,
                     "value", LGN_JSON_INT(counter->is.value), "label",
                     lgn_cli_json_text(counter->is.label), "registration_id",
                     LGN_JSON_INT(counter->is.registration_id), "owner_id",
                     LGN_JSON_INT(counter->is.owner_id));
}

static json_t *client_to_json(const void *item)
{
    const struct lgn_seen_client *client = item;
    return json_pack("{sI so so so}", "id", LGN_JSON_INT(client->id), "pid",
                     client->pid > 0 ? json_integer(client->pid) : json_null(), "name",
                     lgn_cli_json_text(client->name), "heartbeat_time",
                     lgn_cli_json_time(client->heartbeat_epoch_ms));
}

static json_t *subscriber_to_json(const void *item)
{
    const struct lgn_seen_subscriber *subscriber = item;
    return json_pack("{sI so sI}", "subscription_id", LGN_JSON_INT(subscriber->subscription_id),
                     "client_id",
                     lgn_cli_json_position(subscriber->client ? subscriber->client->id : -1),
                     "position", LGN_JSON_INT(subscriber->position));
}

static const char *kind_of(const struct lgn_seen_stream *stream)
{
    return stream->is_image ? "image" : "publication";
}

static json_t *stream_to_json(const void *item)
{
    const struct lgn_seen_stream *stream = item;
    return json_pack(
        "{ss sI si si so sI so so so so sI so}", "kind", kind_of(stream), "registration_id",
        LGN_JSON_INT(stream->registration_id), "session_id", stream->session_id, "stream_id",
        stream->stream_id, "channel", lgn_cli_json_text(stream->channel), "position",
        LGN_JSON_INT(stream->position), "limit", lgn_cli_json_position(stream->limit),
        "sent_position", lgn_cli_json_position(stream->sent), "send_limit",
        lgn_cli_json_position(stream->send_limit), "high_water_mark",
        lgn_cli_json_position(stream->high_water_mark), "naks", LGN_JSON_INT(stream->naks),
        "subscribers", lgn_cli_json_array(&stream->subscribers, subscriber_to_json));
}

static json_t *recording_to_json(const void *item)
{
    const struct lgn_seen_recording *recording = item;
    return json_pack("{sI sI si si so sI so}", "id", LGN_JSON_INT(recording->id), "archive_id",
                     LGN_JSON_INT(recording->archive_id), "session_id", recording->session_id,
                     "stream_id", recording->stream_id, "channel",
                     lgn_cli_json_text(recording->channel), "recorded_position",
                     LGN_JSON_INT(recording->recorded), "durable_position",
                     lgn_cli_json_position(recording->durable));
}

static json_t *loss_to_json(const void *item)
{
    const struct lgn_seen_loss *loss = item;
    return json_pack("{si si so so sI sI so so}", "session_id", loss->session_id, "stream_id",
                     loss->stream_id, "channel", lgn_cli_json_text(loss->channel), "source",
                     lgn_cli_json_text(loss->source), "gaps", LGN_JSON_INT(loss->gaps), "bytes",
                     LGN_JSON_INT(loss->bytes), "first_time",
                     lgn_cli_json_time(loss->first_epoch_ms), "last_time",
                     lgn_cli_json_time(loss->last_epoch_ms));
}

static json_t *text_or_null(const char *text)
{
    return *text ? lgn_cli_json_text(text) : json_null();
}

static json_t *role_to_json(const struct lgn_seen_role *role)
{
    return json_pack(
        "{sI ss sI sb sb sb so so so so sb sb sb so sb sI}", "archive_id",
        LGN_JSON_INT(role->key.archive_id), "role", lgn_seen_role_name(role), "epoch",
        LGN_JSON_INT(role->epoch), "paired", role->is_paired, "connected", role->is_connected,
        "caught_up", role->is_caught_up, "peer", text_or_null(role->peer), "peer_heard_time",
        lgn_cli_json_time(role->peer_heard_ms), "lag_bytes", lgn_cli_json_position(role->lag_bytes),
        "lag_ns", lgn_cli_json_position(role->lag_ns), "uses_etcd", role->uses_etcd, "has_lease",
        role->has_lease, "can_fail_over", role->can_fail_over, "problem",
        text_or_null(role->problem), "retention_waits", role->retention_waits, "not_copied_bytes",
        LGN_JSON_INT(role->overtaken_bytes));
}

static json_t *roles_to_json(const struct lgn_snapshot *snapshot)
{
    json_t *roles = json_array();
    const struct lgn_seen_counter *counter;
    struct lgn_seen_role role;
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (lgn_seen_role_read(snapshot, counter, &role) &&
            json_array_append_new(roles, role_to_json(&role)) < 0) {
            json_decref(roles);
            return NULL;
        }
    return roles;
}

static json_t *tier_to_json(const struct lgn_seen_tier *tier)
{
    const int64_t *values = tier->values;
    return json_pack(
        "{sI so sI sI sI sI sI sI sb so so so}", "archive_id", LGN_JSON_INT(tier->key.archive_id),
        "url", text_or_null(tier->url), "plain_segments", LGN_JSON_INT(values[LGN_TIER_PLAIN]),
        "compressed_segments", LGN_JSON_INT(values[LGN_TIER_COMPRESSED]), "remote_segments",
        LGN_JSON_INT(values[LGN_TIER_REMOTE]), "damaged_segments",
        LGN_JSON_INT(values[LGN_TIER_DAMAGED]), "backlog_segments",
        LGN_JSON_INT(values[LGN_TIER_BACKLOG]), "backlog_still_seconds",
        LGN_JSON_INT(values[LGN_TIER_STILL_SECONDS]), "held_up", lgn_seen_tier_is_held_up(tier),
        "compression_problem", text_or_null(tier->problems[0].text), "upload_problem",
        text_or_null(tier->problems[1].text), "deletion_problem",
        text_or_null(tier->problems[2].text));
}

static json_t *tiers_to_json(const struct lgn_snapshot *snapshot)
{
    json_t *tiers = json_array();
    const struct lgn_seen_counter *counter;
    struct lgn_seen_tier tier;
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (lgn_seen_tier_read(snapshot, counter, &tier) &&
            json_array_append_new(tiers, tier_to_json(&tier)) < 0) {
            json_decref(tiers);
            return NULL;
        }
    return tiers;
}

static json_t *to_json(const struct lgn_snapshot *snapshot)
{
    return json_pack(
        "{so ss sb sI so so sI so so so so so so so}", "dir", lgn_cli_json_text(snapshot->dir),
        "driver", snapshot->is_longeron ? "longeron" : "aeron", "running", snapshot->is_running,
        "pid", LGN_JSON_INT(snapshot->pid), "start_time",
        lgn_cli_json_time(snapshot->start_epoch_ms), "time",
        lgn_cli_json_time(snapshot->taken_epoch_ms), "free_bytes",
        LGN_JSON_INT(snapshot->free_bytes), "archives", roles_to_json(snapshot), "tiers",
        tiers_to_json(snapshot), "clients", lgn_cli_json_array(&snapshot->clients, client_to_json),
        "streams", lgn_cli_json_array(&snapshot->streams, stream_to_json), "recordings",
        lgn_cli_json_array(&snapshot->recordings, recording_to_json), "losses",
        lgn_cli_json_array(&snapshot->losses, loss_to_json), "counters",
        lgn_cli_json_array(&snapshot->counters, counter_to_json));
}

static void add_reader(struct lgn_cli_table *table, const struct lgn_seen_stream *stream,
                       const char *kind, int64_t position, const char *who)
{
    LGN_CLI_ROW(table, kind, "", "", lgn_cli_integer(position).text,
                lgn_bytes_text(stream->position - lgn_max(position, 0)).text, who);
}

static int print_streams(const struct lgn_snapshot *snapshot)
{
    struct lgn_cli_table table = {.alignment = "lrrrrl"};
    LGN_CLI_ROW(&table, "KIND", "STREAM", "SESSION", "POSITION", "BEHIND", "CHANNEL OR CLIENT");
    const struct lgn_seen_stream *stream;
    LGN_LIST_EACH (stream, &snapshot->streams) {
        LGN_CLI_ROW(&table, kind_of(stream), lgn_cli_integer(stream->stream_id).text,
                    lgn_cli_integer(stream->session_id).text,
                    lgn_cli_integer(stream->position).text, "", stream->channel);
        if (stream->sent != LGN_SEEN_NONE)
            add_reader(&table, stream, "  sender", stream->sent, "the driver");
        const struct lgn_seen_subscriber *subscriber;
        LGN_LIST_EACH (subscriber, &stream->subscribers) {
            char who[256];
            lgn_seen_client_text(subscriber->client, who, sizeof who);
            add_reader(&table, stream, "  subscriber", subscriber->position, who);
        }
    }
    return lgn_cli_table_print(&table, "Streams");
}

static int print_recordings(const struct lgn_snapshot *snapshot)
{
    struct lgn_cli_table table = {.alignment = "rrrrrl"};
    LGN_CLI_ROW(&table, "ID", "STREAM", "SESSION", "RECORDED", "DURABLE", "CHANNEL");
    const struct lgn_seen_recording *recording;
    LGN_LIST_EACH (recording, &snapshot->recordings)
        LGN_CLI_ROW(
            &table, lgn_cli_integer(recording->id).text, lgn_cli_integer(recording->stream_id).text,
            lgn_cli_integer(recording->session_id).text, lgn_cli_position(recording->recorded).text,
            lgn_cli_position(recording->durable).text, recording->channel);
    return lgn_cli_table_print(&table, "Active recordings");
}

static int print_losses(const struct lgn_snapshot *snapshot)
{
    struct lgn_cli_table table = {.alignment = "rrrrlll"};
    LGN_CLI_ROW(&table, "STREAM", "SESSION", "GAPS", "MISSED", "LATEST", "SOURCE", "CHANNEL");
    const struct lgn_seen_loss *loss;
    LGN_LIST_EACH (loss, &snapshot->losses)
        LGN_CLI_ROW(&table, lgn_cli_integer(loss->stream_id).text,
                    lgn_cli_integer(loss->session_id).text, lgn_cli_count(loss->gaps).text,
                    lgn_bytes_text(loss->bytes).text, lgn_time_text(loss->last_epoch_ms).text,
                    loss->source, loss->channel);
    return lgn_cli_table_print(&table, "Gaps seen, whether or not they were filled later");
}

static bool is_total(const struct lgn_seen_counter *counter)
{
    return counter->is.type_id == LGN_TYPE_SYSTEM && counter->is.value != 0 &&
           counter->id != LGN_SYS_SOFTWARE_VERSION && counter->id != LGN_SYS_CONTROL_PROTOCOL;
}

static int print_totals(const struct lgn_snapshot *snapshot)
{
    struct lgn_cli_table table = {.alignment = "rl"};
    LGN_CLI_ROW(&table, "VALUE", "COUNTER");
    const struct lgn_seen_counter *counter;
    char name[128];
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (is_total(counter))
            LGN_CLI_ROW(&table, lgn_cli_count(counter->is.value).text,
                        lgn_seen_counter_name(counter, name, sizeof name));
    return lgn_cli_table_print(&table, "Totals that are not zero");
}

static int print_counters(const struct lgn_snapshot *snapshot)
{
    struct lgn_cli_table table = {.alignment = "rrl"};
    LGN_CLI_ROW(&table, "ID", "VALUE", "LABEL");
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &snapshot->counters)
        LGN_CLI_ROW(&table, lgn_cli_integer(counter->id).text,
                    lgn_cli_count(counter->is.value).text, counter->is.label);
    return lgn_cli_table_print(&table, NULL);
}

static void print_roles(const struct lgn_snapshot *snapshot)
{
    const struct lgn_seen_counter *counter;
    struct lgn_seen_role role;
    char text[LGN_ROLE_TEXT_MAX];
    LGN_LIST_EACH (counter, &snapshot->counters) {
        if (!lgn_seen_role_read(snapshot, counter, &role) || !lgn_seen_role_is_shown(&role))
            continue;
        lgn_cli_print("%s", lgn_seen_role_text(&role, text));
        if (*role.problem)
            lgn_cli_print("Problem: %s", role.problem);
        if (role.retention_waits)
            lgn_cli_print("Retention waits for the standby");
        if (role.overtaken_bytes > 0)
            lgn_cli_print(
                "Retention has deleted %s that the standby never got (see `longeron gaps`)",
                lgn_bytes_text(role.overtaken_bytes).text);
    }
}

static void print_holds(const struct lgn_snapshot *snapshot)
{
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &snapshot->counters) {
        const char *words = strstr(counter->is.label, ": ");
        if (counter->is.type_id == LGN_TYPE_HOLD_SECONDS && words)
            lgn_cli_print("Minimum hold%s", words);
    }
}

static void print_tier(const struct lgn_seen_tier *tier)
{
    const int64_t *values = tier->values;
    char text[LGN_TIER_TEXT_MAX], damaged[64] = "", ratio[64] = "";
    if (values[LGN_TIER_DAMAGED] > 0)
        lgn_format(damaged, sizeof damaged, "; %" PRId64 " damaged", values[LGN_TIER_DAMAGED]);
    if (values[LGN_TIER_BYTES_OUT] > 0)
        lgn_format(ratio, sizeof ratio, "; compression has given %.1f to 1",
                   (double)values[LGN_TIER_BYTES_IN] / (double)values[LGN_TIER_BYTES_OUT]);
    lgn_cli_print("Segments: %s%s%s", lgn_seen_forms_text(tier, text), damaged, ratio);
    if (*tier->url)
        lgn_cli_print("Tier: %s, %s%s", tier->url,
                      lgn_seen_tier_is_held_up(tier) ? "HELD UP; " : "",
                      lgn_seen_backlog_text(tier, text));
    for (int i = 0; i < LGN_SEEN_TIER_JOBS; i++)
        if (tier->problems[i].error)
            lgn_cli_print("Problem: %s", tier->problems[i].text);
}

static void print_tiers(const struct lgn_snapshot *snapshot)
{
    const struct lgn_seen_counter *counter;
    struct lgn_seen_tier tier;
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (lgn_seen_tier_read(snapshot, counter, &tier))
            print_tier(&tier);
}

static int print_summary(const struct lgn_snapshot *snapshot)
{
    const int64_t clients = (int64_t)snapshot->clients.count;
    const int64_t errors = (int64_t)snapshot->errors.count;
    lgn_cli_print("%s driver in %s: process %" PRId64 ", %s %s",
                  snapshot->is_longeron ? "Longeron" : "Aeron", snapshot->dir, snapshot->pid,
                  snapshot->is_running ? "running since" : "NOT RUNNING, started",
                  lgn_time_text(snapshot->start_epoch_ms).text);
    lgn_cli_print("%" PRId64 " client%s, %s of shared memory free, %" PRId64 " distinct error%s%s",
                  clients, lgn_cli_plural(clients), lgn_bytes_text(snapshot->free_bytes).text,
                  errors, lgn_cli_plural(errors), errors ? " (see `longeron errors`)" : "");
    print_roles(snapshot);
    print_holds(snapshot);
    print_tiers(snapshot);
    if (print_streams(snapshot) < 0 || print_recordings(snapshot) < 0 || print_losses(snapshot) < 0)
        return -ENOMEM;
    return print_totals(snapshot);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct lgn_snapshot snapshot;
    int rc = lgn_snapshot_take(&snapshot, lgn_cli_option(arguments, "dir"), LGN_CLI_TIMEOUT_NS);
    if (rc == 0 && lgn_cli_option(arguments, "json"))
        rc = lgn_cli_print_json(to_json(&snapshot));
    else if (rc == 0)
        rc = lgn_cli_option(arguments, "counters") ? print_counters(&snapshot)
                                                   : print_summary(&snapshot);
    if (rc == 0 && !snapshot.is_running)
        rc = -ECONNREFUSED;
    lgn_snapshot_free(&snapshot);
    return rc;
}

const struct lgn_cli_command lgn_stat_command = {
    .name = "stat",
    .operands = "",
    .summary = "Show a driver's streams, recordings, loss and counters.",
    .details = "It only reads the driver's directory, which may be stock Aeron's. For a driver "
               "that has stopped or died it shows the last state, and exits with 1.",
    .example = "longeron stat --json",
    .options =
        {
            {"counters", NULL, "List every counter instead."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_DIR_OPTION,
        },
    .run = run,
};
