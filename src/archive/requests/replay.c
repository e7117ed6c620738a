/* Requests to start and stop replays. */
#include "archive/requests/handlers.h"

#include <inttypes.h>

#include "archive/catalog/view.h"
#include "wire/archive_channel.h"

enum { FROM_THE_START = -1, FOLLOW = -1, UP_TO_NOW = -2 };

static int check_position(struct lgn_control_request *request,
                          const struct lgn_catalog_entry *entry)
{
    const int64_t position = request->message->position;
    if (position % LGN_FRAME_HEADER != 0)
        return lgn_fail(-EINVAL,
                        "replay position %" PRId64 " is not a multiple of 32; use a position "
                        "where a message begins",
                        position);
    if (position < entry->start_position)
        return lgn_refuse(request, LGN_ARC_ERROR_INVALID_POSITION,
                          "replay position %" PRId64 " is before recording %" PRId64
                          ", which starts at %" PRId64,
                          position, entry->id, entry->start_position);
    if (!lgn_entry_is_active(entry) && position >= entry->stop_position)
        return lgn_refuse(request, LGN_ARC_ERROR_INVALID_POSITION,
                          "replay position %" PRId64 " is not inside recording %" PRId64
                          ", which stops at %" PRId64,
                          position, entry->id, entry->stop_position);
    return 0;
}

/* `limit` is how far the replay could go now, and `limit_moves` whether that may rise. */
static int choose_range(struct lgn_control_request *request, int64_t limit, bool limit_moves,
                        struct lgn_replay_spec *spec)
{
    const struct lgn_catalog_entry *entry = spec->entry;
    const struct lgn_archive_message *message = request->message;
    const bool from_start = message->position == FROM_THE_START;
    const int64_t position = from_start ? entry->start_position : message->position;
    const int rc = from_start ? 0 : check_position(request, entry);
    if (rc < 0)
        return rc;
    if (message->file_io_max_length > 0 && message->file_io_max_length < entry->mtu)
        return lgn_fail(-EINVAL,
                        "reads of %" PRId32 " bytes cannot hold recording %" PRId64
                        "'s frames; allow at least its MTU, %" PRId32,
                        message->file_io_max_length, entry->id, entry->mtu);
    if (limit_moves && position > limit)
        return lgn_refuse(request, LGN_ARC_ERROR_INVALID_POSITION,
                          "replay position %" PRId64 " is ahead of recording %" PRId64
                          ", which can be replayed up to %" PRId64 " so far",
                          position, entry->id, limit);
    if (message->length == UP_TO_NOW && position == limit)
        return lgn_refuse(request, LGN_ARC_ERROR_EMPTY_RECORDING,
                          "recording %" PRId64 " has nothing to replay from position %" PRId64,
                          entry->id, position);
    if (message->length < UP_TO_NOW)
        return lgn_fail(-EINVAL,
                        "replay length %" PRId64 " is not valid; use -1 to follow the recording, "
                        "or -2 to end where it stands",
                        message->length);

    spec->position = position;
    if (message->length == FOLLOW)
        spec->end = INT64_MAX;
    else if (message->length == UP_TO_NOW)
        spec->end = limit;
    else
        spec->end = lgn_add_saturating(position, message->length);
    return 0;
}

static int set_position(struct lgn_uri *uri, const struct lgn_catalog_entry *entry,
                        int64_t position)
{
    const struct lgn_terms terms = lgn_entry_terms(entry);
    const struct {
        const char *key;
        int32_t value;
    } params[] = {
        {"mtu", entry->mtu},
        {"term-length", entry->term_length},
        {"init-term-id", entry->initial_term_id},
        {"term-id", lgn_term_id(terms, position)},
        {"term-offset", lgn_term_offset(terms, position)},
    };
    int rc = 0;
    for (size_t i = 0; i < LGN_COUNT_OF(params) && rc == 0; i++)
        rc = lgn_uri_set_integer(uri, params[i].key, params[i].value);
    return rc;
}

static int copy_flag(struct lgn_uri *uri, const struct lgn_uri *given, const char *key)
{
    if (!lgn_uri_get(given, key))
        return 0;
    return lgn_uri_set(uri, key, lgn_uri_get_switch(given, key, false) ? "true" : "false");
}

/* The channel of a publication whose positions equal the recording's, from `position` on.
 * `linger_ns` applies if the request names none; -1 leaves it to the driver. */
static int choose_channel(const struct lgn_control_request *request,
                          const struct lgn_catalog_entry *entry, int64_t position,
                          int64_t linger_ns, char channel[LGN_URI_MAX + 1])
{
    struct lgn_uri given, uri;
    int rc = lgn_uri_parse(&given, request->message->channel);
    if (rc < 0 || (rc = lgn_uri_strip(&uri, &given)) < 0 ||
        (rc = set_position(&uri, entry, position)) < 0 ||
        (rc = copy_flag(&uri, &given, "eos")) < 0 || (rc = copy_flag(&uri, &given, "sparse")) < 0 ||
        (rc = lgn_uri_get_duration(&given, "linger", &linger_ns)) < 0)
        return rc;
    if (linger_ns >= 0 && (rc = lgn_uri_set_integer(&uri, "linger", linger_ns)) < 0)
        return rc;
    if (request->message->replay_token != -1 &&
        lgn_uri_has_value(&uri, "control-mode", "response") &&
        (rc = lgn_uri_set_integer(&uri, "response-correlation-id", request->image_id)) < 0)
        return rc;
    return lgn_uri_format(&uri, channel);
}

static int begin(struct lgn_protected_streams *streams, struct lgn_control_request *request,
                 struct lgn_replay_spec spec)
{
    const struct lgn_archive_config *config = &streams->archive->config;
    char channel[LGN_URI_MAX + 1];
    int rc = choose_channel(request, spec.entry, spec.position, config->replay_linger_ns, channel);
    if (rc < 0)
        return rc;
    const int64_t asked = request->message->file_io_max_length;
    spec.channel = channel;
    spec.max_read_length =
        (int32_t)lgn_min(asked > 0 ? asked : INT32_MAX, config->file_io_max_length);
    spec.is_restricted = lgn_login_role(request->session->identity.login) < LGN_ROLE_RECORD;
    if (spec.is_restricted && (rc = lgn_protected_streams_admit(streams, &spec)) < 0) {
        request->error = LGN_ARC_ERROR_UNAUTHORISED_ACTION;
        return rc;
    }
    return lgn_replay_session_begin(streams->replays, &spec);
}

int lgn_on_replay(struct lgn_protected_streams *streams, struct lgn_control_request *request)
{
    const struct lgn_archive_context *archive = streams->archive;
    const struct lgn_archive_catalog *catalog = streams->replays->catalog;
    const struct lgn_archive_message *message = request->message;
    if (lgn_store_is_changing(catalog->store, message->recording_id))
        return LGN_REQUEST_LATER;

    struct lgn_replay_spec spec = {
        .requester = request->requester, .stream_id = message->stream_id, .bound.value = INT64_MAX};
    const bool bounded = message->type == LGN_ARC_BOUNDED_REPLAY;
    int rc = bounded ? lgn_bound_init(&spec.bound, &lgn_client_cnc(archive->client)->counters,
                                      message->limit_counter_id)
                     : 0;
    if (rc < 0)
        return rc;
    if (lgn_replays_are_full(
            streams->replays)) /* Older C programs know this error by stock's words. */
        return lgn_refuse(request, LGN_ARC_ERROR_MAX_REPLAYS,
                          "max concurrent replays reached %" PRId64 "; stop some, or raise "
                          "aeron.archive.max.concurrent.replays",
                          archive->config.max_replays);
    if (!(spec.entry = lgn_require_entry(catalog, message->recording_id, &request->error)))
        return -ENOENT;

    spec.replicated_only = request->session->replicated_only;
    const int64_t limit =
        lgn_min(spec.bound.value, lgn_seen_reach(catalog, spec.entry, spec.replicated_only));
    const bool grows = lgn_seen_stop(catalog->store, spec.entry, spec.replicated_only) < 0;
    rc = choose_range(request, limit, bounded || grows, &spec);
    return rc < 0 ? rc : begin(streams, request, spec);
}

int lgn_on_stop_replay(struct lgn_replays *replays, struct lgn_control_request *request)
{
    const int64_t id = request->message->replay_id;
    struct lgn_replay_session *replay = lgn_map_get(&replays->by_serial, id >> 32);
    if (replay && replay->id == id)
        lgn_replay_session_stop(replay);
    return lgn_reply_ok(&request->requester, 0);
}

int lgn_on_spare_replays(struct lgn_replays *replays, struct lgn_control_request *request)
{
    return lgn_reply_ok(&request->requester, lgn_replays_spare(replays));
}

int lgn_on_stop_all_replays(struct lgn_replays *replays, struct lgn_control_request *request)
{
    lgn_replays_stop(replays, request->message->recording_id);
    return lgn_reply_ok(&request->requester, 0);
}
