#include "monitor/http/state.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "monitor/diagnosis/diagnosis.h"
#include "monitor/role.h"
#include "monitor/snapshot.h"
#include "monitor/tier.h"
#include "store/view.h"

#define NEWEST_LIFE_NS (3 * LGN_SECOND)
#define PATIENCE_NS (2 * LGN_SECOND)
#define NUMBER(value) ((json_int_t)(value))
enum { NEWEST_COUNT = 20, NEWEST_LIFE_PER_COST = 100 };

static json_t *text_of(const char *raw)
{
    char text[4096];
    return json_string(lgn_escape(lgn_span_of(raw), text, sizeof text));
}

/* Short of memory, it leaves items out. */
static json_t *array_of(const struct lgn_list *items, json_t *(*convert)(const void *item))
{
    json_t *array = json_array();
    const void *item;
    LGN_LIST_EACH (item, items)
        (void)json_array_append_new(array, convert(item));
    return array;
}

static json_t *entry_json(const struct lgn_catalog_entry *entry)
{
    return json_pack("{sI si so sI sI sI}", "id", NUMBER(entry->id), "stream", entry->stream_id,
                     "channel", text_of(entry->original_channel.bytes), "started",
                     NUMBER(entry->start_timestamp), "start", NUMBER(entry->start_position), "stop",
                     NUMBER(entry->stop_position));
}

void lgn_newest_recordings_refresh(struct lgn_newest_recordings *newest, const char *archive_dir,
                                   int64_t now_ns)
{
    struct lgn_store *store;
    if (!*archive_dir || now_ns < newest->due_ns ||
        lgn_store_open_view(&store, &(struct lgn_view_options){.directory = archive_dir}) < 0)
        return;
    const int64_t began_ns = lgn_monotonic_ns();
    const int64_t count = lgn_store_look_at_newest(store, NEWEST_COUNT);
    const int64_t life_ns = (lgn_monotonic_ns() - began_ns) * NEWEST_LIFE_PER_COST;
    if (count >= 0) {
        json_decref(newest->entries);
        *newest = (struct lgn_newest_recordings){json_array(), count,
                                                 now_ns + lgn_max(life_ns, NEWEST_LIFE_NS)};
        for (int64_t index = lgn_store_count(store) - 1; index >= 0; index--)
            (void)json_array_append_new(newest->entries, entry_json(lgn_store_at(store, index)));
    }
    lgn_store_close(store);
}

static json_t *stage_json(const char *role, const char *who, int64_t lag, bool is_bottleneck)
{
    return json_pack("{ss so sI sb}", "role", role, "who", text_of(who), "lag", NUMBER(lag),
                     "bottleneck", is_bottleneck);
}

static json_t *readers_json(const struct lgn_snapshot *now, const struct lgn_flow *flow)
{
    const struct lgn_seen_stream *stream = flow->stream;
    json_t *readers = json_array();
    if (stream->sent != LGN_SEEN_NONE)
        (void)json_array_append_new(readers, stage_json("sender", "to the network",
                                                        stream->position - stream->sent,
                                                        flow->hold == LGN_HOLD_RECEIVER));
    const struct lgn_seen_subscriber *subscriber;
    LGN_LIST_EACH (subscriber, &stream->subscribers) {
        char who[256];
        (void)json_array_append_new(
            readers,
            stage_json(lgn_seen_is_recorder(now, stream, subscriber) ? "recorder" : "subscriber",
                       lgn_seen_client_text(subscriber->client, who, sizeof who),
                       stream->position - subscriber->position,
                       flow->hold == LGN_HOLD_SUBSCRIBER && subscriber == flow->slowest));
    }
    return readers;
}

static json_t *flows_json(const struct lgn_watch *watch)
{
    json_t *flows = json_array();
    const struct lgn_flow *flow;
    LGN_FLOW_EACH (flow, watch) {
        const struct lgn_seen_stream *stream = flow->stream;
        char who[256] = "from the network";
        if (!stream->is_image)
            lgn_seen_client_text(stream->publisher, who, sizeof who);
        (void)json_array_append_new(
            flows,
            json_pack("{sI si si so ss so sI sI sI sI sb sb so}", "id",
                      NUMBER(stream->registration_id), "stream", stream->stream_id, "session",
                      stream->session_id, "channel", text_of(stream->channel), "role",
                      stream->is_image ? "receiver" : "publisher", "who", text_of(who), "position",
                      NUMBER(stream->position), "rate", NUMBER(flow->rate), "lag",
                      NUMBER(flow->lag), "naks", NUMBER(stream->naks), "unheard",
                      flow->hold == LGN_HOLD_NO_SUBSCRIBER, "control", flow->is_control, "readers",
                      readers_json(&watch->now, flow)));
    }
    return flows;
}

static json_t *recording_json(const void *item)
{
    const struct lgn_seen_recording *recording = item;
    return json_pack("{sI si so sI sI}", "id", NUMBER(recording->id), "stream",
                     recording->stream_id, "channel", text_of(recording->channel), "recorded",
                     NUMBER(recording->recorded), "durable", NUMBER(recording->durable));
}

static json_t *finding_json(const void *item)
{
    const struct lgn_finding *finding = item;
    return json_pack("{so so}", "problem", text_of(finding->problem), "remedy",
                     text_of(finding->remedy));
}

static json_t *error_json(const void *item)
{
    const struct lgn_seen_error *error = item;
    return json_pack("{ss sI sI so}", "origin", error->origin, "count", NUMBER(error->count),
                     "last", NUMBER(error->last_epoch_ms), "text", text_of(error->text));
}

static json_t *errors_json(const struct lgn_watch *watch)
{
    json_t *errors = array_of(&watch->now.errors, error_json);
    struct lgn_list of_archive = {0};
    if (*watch->archive_dir)
        (void)lgn_errors_of_archive(&of_archive, watch->archive_dir); /* The rest still shows. */
    struct lgn_seen_error *error;
    LGN_LIST_EACH (error, &of_archive)
        (void)json_array_append_new(errors, error_json(error));
    lgn_list_free_all(&of_archive);
    return errors;
}

static json_t *space_json(const char *dir, struct lgn_space space)
{
    return json_pack("{so sI sI}", "dir", text_of(dir), "free", NUMBER(space.free), "total",
                     NUMBER(space.total));
}

static json_t *pair_json(const struct lgn_watch *watch)
{
    struct lgn_seen_role role;
    char link[LGN_ROLE_TEXT_MAX];
    if (!lgn_seen_role_find(&watch->now, watch->archive_dir, &role) ||
        !lgn_seen_role_is_shown(&role))
        return json_null();
    return json_pack("{sb sI sb sb so ss ss}", "primary", role.is_primary, "epoch",
                     NUMBER(role.epoch), "paired", role.is_paired, "well",
                     role.is_caught_up && role.lag_ns < LGN_BEHIND_SECONDS * LGN_SECOND, "peer",
                     text_of(role.peer), "link", lgn_seen_link_text(&role, link), "failover",
                     lgn_seen_failover_text(&role));
}

static json_t *tier_json(const struct lgn_watch *watch)
{
    struct lgn_seen_tier tier;
    char forms[LGN_TIER_TEXT_MAX], backlog[LGN_TIER_TEXT_MAX];
    if (!lgn_seen_tier_find(&watch->now, watch->archive_dir, &tier))
        return json_null();
    return json_pack(
        "{so ss ss sI sb}", "url", text_of(tier.url), "forms", lgn_seen_forms_text(&tier, forms),
        "backlog", lgn_seen_backlog_text(&tier, backlog), "waiting",
        NUMBER(tier.values[LGN_TIER_BACKLOG]), "heldUp", lgn_seen_tier_is_held_up(&tier));
}

int lgn_state_write(const struct lgn_watch *watch, const struct lgn_newest_recordings *newest,
                    FILE *out)
{
    struct lgn_diagnosis diagnosis = {.watch = watch, .patience_ns = PATIENCE_NS};
    int rc = lgn_diagnose(&diagnosis);
    const struct lgn_snapshot *now = &watch->now;
    json_t *state = json_pack(
        "{ss sI sI sI sI so so so so so sO? sI so s{sI sI sI} so so}", "version", LGN_VERSION,
        "started", NUMBER(now->start_epoch_ms), "time", NUMBER(now->taken_epoch_ms), "clients",
        NUMBER(now->clients.count), "recordingRate", NUMBER(watch->recording_rate), "memory",
        space_json(now->dir, watch->memory), "disk", space_json(watch->archive_dir, watch->disk),
        "findings", array_of(&diagnosis.findings, finding_json), "streams", flows_json(watch),
        "active", array_of(&now->recordings, recording_json), "newest", newest->entries,
        "catalogued", NUMBER(newest->count), "errors", errors_json(watch), "gaps", "known",
        NUMBER(lgn_snapshot_total(now, LGN_TYPE_KNOWN_GAPS)), "possible",
        NUMBER(lgn_snapshot_total(now, LGN_TYPE_POSSIBLE_GAPS)), "recent",
        NUMBER(lgn_snapshot_total(now, LGN_TYPE_RECENT_GAPS)), "pair", pair_json(watch), "tier",
        tier_json(watch));
    if (json_dumpf(state, out, JSON_COMPACT) < 0)
        rc = lgn_fail_no_memory();
    json_decref(state);
    lgn_list_free_all(&diagnosis.findings);
    return rc;
}
