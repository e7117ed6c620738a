#include "monitor/http/metrics.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "monitor/role.h"
#include "monitor/standing.h"
#include "monitor/tier.h"

/* Prometheus names every counter, and nothing else, with this ending. */
static void begin_family(FILE *out, const char *name, const char *help)
{
    const char *ending = strrchr(name, '_');
    const bool is_counter = ending && strcmp(ending, "_total") == 0;
    (void)fprintf(out, "# HELP longeron_%s %s\n# TYPE longeron_%s %s\n", name, help, name,
                  is_counter ? "counter" : "gauge");
}

static void write_value(FILE *out, const char *name, const char *help, int64_t value)
{
    begin_family(out, name, help);
    (void)fprintf(out, "longeron_%s %" PRId64 "\n", name, value);
}

static void write_text_label(FILE *out, const char *name, const char *raw)
{
    char text[2048];
    (void)fprintf(out, ",%s=\"", name);
    for (const char *at = lgn_escape(lgn_span_of(raw), text, sizeof text); *at; at++) {
        if (*at == '"' || *at == '\\')
            (void)putc('\\', out);
        (void)putc(*at, out);
    }
    (void)putc('"', out);
}

struct total {
    int32_t id; /* Of a system counter, or of a type. */
    const char *name, *help;
};

static const struct total system_totals[] = {
    {LGN_SYS_BYTES_SENT, "sent_bytes_total", "Bytes sent over UDP."},
    {LGN_SYS_BYTES_RECEIVED, "received_bytes_total", "Bytes received over UDP."},
    {LGN_SYS_NAKS_SENT, "naks_sent_total", "Requests for lost data that this driver made."},
    {LGN_SYS_NAKS_RECEIVED, "naks_received_total", "Requests for lost data that it got."},
    {LGN_SYS_RETRANSMITTED_BYTES, "retransmitted_bytes_total", "Bytes sent again."},
    {LGN_SYS_GAP_FILLS, "gap_fills_total", "Gaps given up on, in unreliable streams."},
    {LGN_SYS_INVALID_PACKETS, "invalid_packets_total", "Datagrams dropped as malformed."},
    {LGN_SYS_SHORT_SENDS, "short_sends_total", "Sends that found the socket buffer full."},
    {LGN_SYS_SENDER_LIMITS, "sender_limits_total", "Times that flow control stopped the sender."},
    {LGN_SYS_CLIENT_TIMEOUTS, "client_timeouts_total", "Clients released for their silence."},
    {LGN_SYS_UNBLOCKED_PUBLICATIONS, "unblocked_publications_total",
     "Holes padded after a publisher died in the middle of a message."},
    {LGN_SYS_ERRORS, "driver_errors_total", "Errors in the driver, refused commands included."},
    {LGN_SYS_BYTES_MAPPED, "mapped_bytes", "Size of the driver's files in shared memory."},
};

static const struct total archive_totals[] = {
    {LGN_TYPE_ARCHIVE_ERRORS, "archive_errors_total", "Errors in the archive."},
    {LGN_TYPE_ARCHIVE_CONTROL_SESSIONS, "archive_control_sessions", "Open control sessions."},
    {LGN_TYPE_ARCHIVE_RECORDINGS, "archive_recordings", "Active recordings."},
    {LGN_TYPE_ARCHIVE_REPLAYS, "archive_replays", "Active replays."},
    {LGN_TYPE_RECORDER_BYTES, "archive_written_bytes_total", "Bytes recorded."},
    {LGN_TYPE_REPLAYER_BYTES, "archive_read_bytes_total", "Bytes read for replays."},
    {LGN_TYPE_KNOWN_GAPS, "archive_known_gaps", "Places where recordings certainly lack data."},
    {LGN_TYPE_POSSIBLE_GAPS, "archive_possible_gaps", "Places and times where they may."},
    {LGN_TYPE_RECENT_GAPS, "archive_recent_gaps", "Gaps of either kind in the last ten minutes."},
    {LGN_TYPE_HOLD_SECONDS, "archive_hold_seconds", "The minimum hold, or -1 if it is unknown."},
    {LGN_TYPE_RETENTION_FILES, "retention_files_total", "Files that retention rules deleted."},
    {LGN_TYPE_RETENTION_BYTES, "retention_bytes_total", "Bytes that retention rules deleted."},
    {LGN_TYPE_OVERTAKEN_BYTES, "retention_not_copied_bytes_total",
     "Those of them that the standby never got."},
};

static void write_server(const struct lgn_watch *watch, FILE *out)
{
    const struct lgn_snapshot *now = &watch->now;
    begin_family(out, "build_info", "The version, as a label.");
    (void)fputs("longeron_build_info{version=\"" LGN_VERSION "\"} 1\n", out);
    write_value(out, "start_time_seconds", "When the driver started.", now->start_epoch_ms / 1000);
    write_value(out, "clients", "Clients of the driver.", (int64_t)now->clients.count);
    write_value(out, "memory_free_bytes", "Free shared memory.", watch->memory.free);
    write_value(out, "memory_size_bytes", "Size of the shared memory.", watch->memory.total);
    for (size_t i = 0; i < LGN_COUNT_OF(system_totals); i++) {
        const struct total *row = &system_totals[i];
        const struct lgn_seen_counter *counter = lgn_list_at(&now->counters, (size_t)row->id);
        if (counter && counter->is.type_id == LGN_TYPE_SYSTEM)
            write_value(out, row->name, row->help, counter->is.value);
    }
    if (!*watch->archive_dir)
        return;
    write_value(out, "disk_free_bytes", "Free space for the archive.", watch->disk.free);
    write_value(out, "disk_size_bytes", "Size of the archive's file system.", watch->disk.total);
    for (size_t i = 0; i < LGN_COUNT_OF(archive_totals); i++)
        write_value(out, archive_totals[i].name, archive_totals[i].help,
                    lgn_snapshot_total(now, archive_totals[i].id));
}

/* Leaves the braces open. The registration id keeps apart streams that are otherwise alike. */
static void begin_stream_sample(FILE *out, const char *name, const struct lgn_seen_stream *stream)
{
    (void)fprintf(out,
                  "longeron_%s{kind=\"%s\",registration_id=\"%" PRId64
                  "\",stream_id=\"%d\",session_id=\"%d\"",
                  name, stream->is_image ? "image" : "publication", stream->registration_id,
                  stream->stream_id, stream->session_id);
    write_text_label(out, "channel", stream->channel);
}

static void end_sample(FILE *out, int64_t value)
{
    (void)fprintf(out, "} %" PRId64 "\n", value);
}

enum stream_metric { POSITION, LAG, NAKS, UNSUBSCRIBED, HELD_UP };

static const struct {
    const char *name, *help;
} stream_families[] = {
    [POSITION] = {"stream_position_bytes_total", "Position published, or received without a gap."},
    [LAG] = {"stream_lag_bytes", "How far the slowest subscriber, or the sender, is behind."},
    [NAKS] = {"stream_naks_total", "Requests for lost data, received or sent."},
    [UNSUBSCRIBED] = {"stream_unsubscribed", "1 if a publication has no subscriber."},
    [HELD_UP] = {"stream_held_up", "1 if a subscriber or the network is half a window behind."},
};

static void write_streams(const struct lgn_watch *watch, FILE *out)
{
    const struct lgn_flow *flow;
    for (size_t i = 0; i < LGN_COUNT_OF(stream_families); i++) {
        begin_family(out, stream_families[i].name, stream_families[i].help);
        LGN_FLOW_EACH (flow, watch) {
            const int64_t values[] = {[POSITION] = flow->stream->position,
                                      [LAG] = flow->lag,
                                      [NAKS] = flow->stream->naks,
                                      [UNSUBSCRIBED] = flow->hold == LGN_HOLD_NO_SUBSCRIBER,
                                      [HELD_UP] = flow->hold == LGN_HOLD_SUBSCRIBER ||
                                                  flow->hold == LGN_HOLD_RECEIVER};
            begin_stream_sample(out, stream_families[i].name, flow->stream);
            end_sample(out, values[i]);
        }
    }
    begin_family(out, "subscriber_lag_bytes", "How far a subscriber is behind its stream.");
    const struct lgn_seen_subscriber *subscriber;
    LGN_FLOW_EACH (flow, watch)
        LGN_LIST_EACH (subscriber, &flow->stream->subscribers) {
            begin_stream_sample(out, "subscriber_lag_bytes", flow->stream);
            (void)fprintf(out, ",subscription_id=\"%" PRId64 "\"", subscriber->subscription_id);
            write_text_label(out, "client", subscriber->client ? subscriber->client->name : "");
            end_sample(out, flow->stream->position - subscriber->position);
        }
}

static void write_recording(FILE *out, const char *name, const struct lgn_seen_recording *recording,
                            int64_t value)
{
    (void)fprintf(
        out, "longeron_%s{archive_id=\"%" PRId64 "\",recording_id=\"%" PRId64 "\",stream_id=\"%d\"",
        name, recording->archive_id, recording->id, recording->stream_id);
    write_text_label(out, "channel", recording->channel);
    end_sample(out, value);
}

static void write_recordings(const struct lgn_snapshot *now, FILE *out)
{
    static const char recorded[] = "recording_position_bytes_total";
    static const char durable[] = "recording_durable_bytes_total";
    const struct lgn_seen_recording *recording;
    begin_family(out, recorded, "Position that would survive a crash of the server.");
    LGN_LIST_EACH (recording, &now->recordings)
        write_recording(out, recorded, recording, recording->recorded);
    begin_family(out, durable, "Position that would survive a power cut.");
    LGN_LIST_EACH (recording, &now->recordings)
        if (recording->durable != LGN_SEEN_NONE)
            write_recording(out, durable, recording, recording->durable);
}

/* Leaves the braces open. */
static void begin_standing_sample(FILE *out, const char *name,
                                  const struct lgn_seen_standing *standing)
{
    (void)fprintf(out, "longeron_%s{stream_id=\"%d\"", name, standing->stream_id);
    write_text_label(out, "channel", standing->channel);
}

static void write_standing(const struct lgn_snapshot *now, FILE *out)
{
    static const char state[] = "standing_state";
    static const char data[] = "standing_last_data_timestamp_seconds";
    const struct lgn_seen_counter *counter;
    struct lgn_seen_standing standing;
    begin_family(out, state, "1 for the state that a standing recording is in.");
    LGN_LIST_EACH (counter, &now->counters)
        for (enum lgn_standing_state each = LGN_STANDING_WAITING;
             each <= LGN_STANDING_FAILING && lgn_seen_standing_read(counter, &standing); each++) {
            begin_standing_sample(out, state, &standing);
            write_text_label(out, "state", lgn_standing_state_name(each));
            end_sample(out, each == standing.state);
        }
    begin_family(out, data, "When a standing recording last had data, or 0.");
    LGN_LIST_EACH (counter, &now->counters)
        if (lgn_seen_standing_read(counter, &standing)) {
            begin_standing_sample(out, data, &standing);
            end_sample(out, standing.data_epoch_ms / 1000);
        }
}

/* A family whose figure does not apply has no sample. */
static void write_pair(const struct lgn_watch *watch, FILE *out)
{
    struct lgn_seen_role role = {0};
    const bool is_shown =
        lgn_seen_role_find(&watch->now, watch->archive_dir, &role) && lgn_seen_role_is_shown(&role);
    const bool has_lag = role.lag_bytes != LGN_SEEN_NONE;
    const struct {
        const char *name, *help;
        bool applies;
        int64_t value;
    } rows[] = {
        {"pair_primary", "1 on the primary of a pair, and 0 on its standby.", true,
         role.is_primary},
        {"pair_epoch", "It rises with each new primary.", true, role.epoch},
        {"pair_connected", "1 while the standby follows the primary.", role.is_paired,
         role.is_connected},
        {"pair_caught_up", "1 while it does, and has had all history.", role.is_paired,
         role.is_caught_up},
        {"pair_peer_last_heard_timestamp_seconds", "When the other server was last heard.",
         role.peer_heard_ms != LGN_SEEN_NONE, role.peer_heard_ms / 1000},
        {"pair_lag_bytes", "What is recorded and not yet replicated.", has_lag, role.lag_bytes},
        {"pair_lease_held", "1 while this server holds etcd's lease.", role.uses_etcd,
         role.has_lease},
        {"pair_can_fail_over", "1 if etcd would let the standby take over.", role.uses_etcd,
         role.can_fail_over},
        {"retention_waiting", "1 while retention keeps data for the standby.", true,
         role.retention_waits},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(rows); i++)
        if (is_shown && rows[i].applies)
            write_value(out, rows[i].name, rows[i].help, rows[i].value);
        else
            begin_family(out, rows[i].name, rows[i].help);

    begin_family(out, "pair_lag_seconds", "How old the oldest of that is, at least.");
    if (is_shown && has_lag)
        (void)fprintf(out, "longeron_pair_lag_seconds %" PRId64 ".%03" PRId64 "\n",
                      role.lag_ns / LGN_SECOND, role.lag_ns % LGN_SECOND / LGN_MS);
    begin_family(out, "pair_info", "The role and the other server's address, as labels.");
    if (is_shown) {
        (void)fprintf(out, "longeron_pair_info{role=\"%s\"", lgn_seen_role_name(&role));
        write_text_label(out, "peer", role.peer);
        end_sample(out, 1);
    }
    begin_family(out, "pair_problem", "What is wrong, as labels, while anything is.");
    if (is_shown && role.problem_kind != LGN_PROBLEM_NONE) {
        (void)fprintf(out, "longeron_pair_problem{kind=\"%s\"",
                      lgn_pair_problem_name(role.problem_kind));
        write_text_label(out, "text", role.problem);
        end_sample(out, 1);
    }
}

static const struct total compression_totals[] = {
    {LGN_TIER_PLAIN, "segments_plain", "Segments in stock Aeron's form."},
    {LGN_TIER_COMPRESSED, "segments_compressed", "Segments that are compressed, and local."},
    {LGN_TIER_REMOTE, "segments_remote", "Segments that only the tier has."},
    {LGN_TIER_DAMAGED, "segments_damaged", "Segments that damage keeps as they are."},
    {LGN_TIER_BYTES_IN, "compression_input_bytes_total", "Bytes that have been compressed."},
    {LGN_TIER_BYTES_OUT, "compression_output_bytes_total", "What they came to."},
};

static const struct total tier_totals[] = {
    {LGN_TIER_BACKLOG, "tier_backlog_segments", "Segments that wait for upload."},
    {LGN_TIER_STILL_SECONDS, "tier_backlog_still_seconds", "For how long none has been sent."},
    {LGN_TIER_UPLOADED_BYTES, "tier_uploaded_bytes_total", "Bytes of segments uploaded."},
    {LGN_TIER_DELETED_OBJECTS, "tier_deleted_objects_total", "Objects deleted."},
};

static void write_tier(const struct lgn_watch *watch, FILE *out)
{
    struct lgn_seen_tier tier;
    if (!lgn_seen_tier_find(&watch->now, watch->archive_dir, &tier))
        return;
    for (size_t i = 0; i < LGN_COUNT_OF(compression_totals); i++)
        write_value(out, compression_totals[i].name, compression_totals[i].help,
                    tier.values[compression_totals[i].id]);
    for (size_t i = 0; *tier.url && i < LGN_COUNT_OF(tier_totals); i++)
        write_value(out, tier_totals[i].name, tier_totals[i].help, tier.values[tier_totals[i].id]);
    if (*tier.url)
        write_value(out, "tier_held_up", "1 while uploads fail, or a request goes unanswered.",
                    lgn_seen_tier_is_held_up(&tier));
    begin_family(out, "tier_problem", "What fails, as labels, while anything does.");
    for (int i = 0; i < LGN_SEEN_TIER_JOBS; i++) {
        if (!tier.problems[i].error)
            continue;
        (void)fprintf(out, "longeron_tier_problem{kind=\"%s\"", tier.problems[i].job);
        write_text_label(out, "text", tier.problems[i].text);
        end_sample(out, 1);
    }
}

void lgn_metrics_write(const struct lgn_watch *watch, FILE *out)
{
    write_server(watch, out);
    write_streams(watch, out);
    write_recordings(&watch->now, out);
    write_standing(&watch->now, out);
    write_pair(watch, out);
    write_tier(watch, out);
}
