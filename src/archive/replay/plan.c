#include "archive/replay/plan.h"

#include <inttypes.h>

#include "wire/archive_channel.h"

enum { FROM_THE_START = -1, FOLLOW = -1, UP_TO_NOW = -2 };

static int check_position(struct lgn_call *call, const struct lgn_catalog_entry *entry)
{
    const int64_t position = call->request->position;
    if (position % LGN_FRAME_HEADER != 0)
        return lgn_fail(-EINVAL,
                        "replay position %" PRId64 " is not a multiple of 32; use a position "
                        "where a message begins",
                        position);
    if (position < entry->start_position)
        return lgn_refuse(call, LGN_ARC_ERROR_INVALID_POSITION,
                          "replay position %" PRId64 " is before recording %" PRId64
                          ", which starts at %" PRId64,
                          position, entry->id, entry->start_position);
    if (!lgn_entry_is_active(entry) && position >= entry->stop_position)
        return lgn_refuse(call, LGN_ARC_ERROR_INVALID_POSITION,
                          "replay position %" PRId64 " is not inside recording %" PRId64
                          ", which stops at %" PRId64,
                          position, entry->id, entry->stop_position);
    return 0;
}

int lgn_plan_range(struct lgn_call *call, const struct lgn_catalog_entry *entry, int64_t limit,
                   bool limit_moves, struct lgn_replay_range *range)
{
    const struct lgn_archive_message *request = call->request;
    const bool from_start = request->position == FROM_THE_START;
    const int64_t position = from_start ? entry->start_position : request->position;
    const int rc = from_start ? 0 : check_position(call, entry);
    if (rc < 0)
        return rc;
    if (request->file_io_max_length > 0 && request->file_io_max_length < entry->mtu)
        return lgn_fail(-EINVAL,
                        "reads of %" PRId32 " bytes cannot hold recording %" PRId64
                        "'s frames; allow at least its MTU, %" PRId32,
                        request->file_io_max_length, entry->id, entry->mtu);
    if (limit_moves && position > limit)
        return lgn_refuse(call, LGN_ARC_ERROR_INVALID_POSITION,
                          "replay position %" PRId64 " is ahead of recording %" PRId64
                          ", which can be replayed up to %" PRId64 " so far",
                          position, entry->id, limit);
    if (request->length == UP_TO_NOW && position == limit)
        return lgn_refuse(call, LGN_ARC_ERROR_EMPTY_RECORDING,
                          "recording %" PRId64 " has nothing to replay from position %" PRId64,
                          entry->id, position);
    if (request->length < UP_TO_NOW)
        return lgn_fail(-EINVAL,
                        "replay length %" PRId64 " is not valid; use -1 to follow the recording, "
                        "or -2 to end where it stands",
                        request->length);

    range->position = position;
    if (request->length == FOLLOW)
        range->end = INT64_MAX;
    else if (request->length == UP_TO_NOW)
        range->end = limit;
    else
        range->end = lgn_add_saturating(position, request->length);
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

int lgn_plan_channel(const struct lgn_call *call, const struct lgn_catalog_entry *entry,
                     int64_t position, int64_t linger_ns, char channel[LGN_URI_MAX + 1])
{
    struct lgn_uri given, uri;
    int rc = lgn_uri_parse(&given, call->request->channel);
    if (rc < 0 || (rc = lgn_uri_strip(&uri, &given)) < 0 ||
        (rc = set_position(&uri, entry, position)) < 0 ||
        (rc = copy_flag(&uri, &given, "eos")) < 0 || (rc = copy_flag(&uri, &given, "sparse")) < 0 ||
        (rc = lgn_uri_get_duration(&given, "linger", &linger_ns)) < 0)
        return rc;
    if (linger_ns >= 0 && (rc = lgn_uri_set_integer(&uri, "linger", linger_ns)) < 0)
        return rc;
    if (call->request->replay_token != -1 && lgn_uri_has_value(&uri, "control-mode", "response") &&
        (rc = lgn_uri_set_integer(&uri, "response-correlation-id", call->image_id)) < 0)
        return rc;
    return lgn_uri_format(&uri, channel);
}
