/* One table describes every message; one loop decodes and one encodes. Fields are packed, so their
 * order gives their offsets. */
#include "wire/archive_message.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/text.h"

enum { FIELDS_MAX = 16, NONE = 0xFF };

struct field {
    uint16_t member; /* Offset in struct lgn_archive_message. Zero ends the list. */
    uint8_t size;    /* 4, 8, or 0 for variable-length data, which comes last. */
    uint8_t since;   /* The schema version that added it. */
    uint8_t values;  /* How many an enum has; NONE for any other number. */
    const char *name;
};

struct layout {
    enum lgn_archive_template type;
    bool is_request;
    const char *name;
    struct field fields[FIELDS_MAX + 1];
};

/* clang-format off */
#define MEMBER(name) offsetof(struct lgn_archive_message, name)
#define SIZE(name) sizeof(((struct lgn_archive_message *)NULL)->name)
#define NUMBER_SINCE(name, since) {MEMBER(name), SIZE(name), since, NONE, #name}
#define NUMBER(name) NUMBER_SINCE(name, 0)
#define ENUM(name, values) {MEMBER(name), SIZE(name), 0, values, #name}
#define BOOL(name) ENUM(name, 2)
#define DATA_SINCE(name, since) {MEMBER(name), 0, since, NONE, #name}
#define DATA(name) DATA_SINCE(name, 0)
#define IDS NUMBER(control_session_id), NUMBER(correlation_id)
#define RECORDING IDS, NUMBER(recording_id)
#define DESCRIPTION \
    RECORDING, NUMBER(start_epoch_ms), NUMBER(stop_epoch_ms), NUMBER(start_position), \
    NUMBER(stop_position), NUMBER(initial_term_id), NUMBER(segment_length), NUMBER(term_length), \
    NUMBER(mtu), NUMBER(session_id), NUMBER(stream_id), \
    DATA(stripped_channel), DATA(channel), DATA(source)
#define REQUEST(type, name, ...) {LGN_ARC_##type, true, name, {__VA_ARGS__}}
#define ANSWER(type, name, ...) {LGN_ARC_##type, false, name, {__VA_ARGS__}}

static const struct layout layouts[] = {
    ANSWER(RESPONSE, "ControlResponse",
           IDS, NUMBER(relevant_id), ENUM(code, LGN_RESPONSE_SUBSCRIPTION_UNKNOWN + 1),
           NUMBER_SINCE(version, 4), DATA(text)),
    ANSWER(DESCRIPTOR, "RecordingDescriptor", DESCRIPTION),
    ANSWER(PURGED_DESCRIPTOR, "PurgedRecordingDescriptor", DESCRIPTION),
    ANSWER(SUBSCRIPTION_DESCRIPTOR, "RecordingSubscriptionDescriptor",
           IDS, NUMBER(subscription_id), NUMBER(stream_id), DATA(channel)),
    ANSWER(STANDING_DESCRIPTOR, "StandingRecordingDescriptor",
           IDS, NUMBER(epoch_ms), NUMBER(stream_id), BOOL(remote),
           ENUM(code, LGN_STANDING_FAILING + 1), NUMBER(count),
           DATA(channel), DATA(source), DATA(text)),
    ANSWER(SIGNAL, "RecordingSignalEvent",
           RECORDING, NUMBER(subscription_id), NUMBER(position),
           ENUM(signal, LGN_SIGNAL_REPLICATE_END + 1)),
    ANSWER(CHALLENGE, "Challenge", IDS, NUMBER(version), DATA(credentials)),
    ANSWER(PING, "Ping", NUMBER(control_session_id)),
    ANSWER(HELLO, "Hello", NUMBER(control_session_id), NUMBER(version)),
    ANSWER(ARRIVALS, "Arrivals",
           IDS, NUMBER(position), NUMBER_SINCE(form, 1), NUMBER_SINCE(stop_position, 1),
           NUMBER_SINCE(shift_ns, 1), DATA(arrivals)),
    ANSWER(ORDER_BOUNDS, "OrderBounds", IDS, DATA(arrivals)),
    ANSWER(RUNS, "Runs", IDS, NUMBER(position), DATA(runs)),
    ANSWER(FROM_SOURCE, "FromSource", IDS, DATA(copy)),
    ANSWER(ROLE, "Role",
           IDS, NUMBER(relevant_id), NUMBER(length), NUMBER(shift_ns), NUMBER(epoch_ms),
           ENUM(code, LGN_ARCHIVE_STANDBY + 1), NUMBER(count), DATA(source), DATA(text)),
    ANSWER(GAP, "Gap",
           RECORDING, NUMBER(destination_id), NUMBER(start_position), NUMBER(stop_position),
           NUMBER(start_epoch_ms), NUMBER(stop_epoch_ms), NUMBER(stream_id), NUMBER(session_id),
           NUMBER(cause), BOOL(is_known), DATA(stripped_channel)),

    ANSWER(EVENT_STARTED, "RecordingStarted",
           NUMBER(recording_id), NUMBER(start_position), NUMBER(session_id), NUMBER(stream_id),
           DATA(channel), DATA(source)),
    ANSWER(EVENT_PROGRESS, "RecordingProgress",
           NUMBER(recording_id), NUMBER(start_position), NUMBER(position)),
    ANSWER(EVENT_STOPPED, "RecordingStopped",
           NUMBER(recording_id), NUMBER(start_position), NUMBER(position)),

    REQUEST(OLD_CONNECT, "ConnectRequest",
            NUMBER(correlation_id), NUMBER(stream_id), NUMBER_SINCE(version, 2), DATA(channel)),
    REQUEST(CONNECT, "AuthConnectRequest",
            NUMBER(correlation_id), NUMBER(stream_id), NUMBER(version),
            DATA(channel), DATA(credentials), DATA_SINCE(client_info, 12)),
    REQUEST(CHALLENGE_RESPONSE, "ChallengeResponse", IDS, DATA(credentials)),
    REQUEST(KEEP_ALIVE, "KeepAliveRequest", IDS),
    REQUEST(CLOSE_SESSION, "CloseSessionRequest", NUMBER(control_session_id)),
    REQUEST(ARCHIVE_ID, "ArchiveIdRequest", IDS),

    REQUEST(OLD_START_RECORDING, "StartRecordingRequest",
            IDS, NUMBER(stream_id), BOOL(remote), DATA(channel)),
    REQUEST(START_RECORDING, "StartRecordingRequest2",
            IDS, NUMBER(stream_id), BOOL(remote), BOOL(auto_stop), DATA(channel)),
    REQUEST(OLD_EXTEND_RECORDING, "ExtendRecordingRequest",
            RECORDING, NUMBER(stream_id), BOOL(remote), DATA(channel)),
    REQUEST(EXTEND_RECORDING, "ExtendRecordingRequest2",
            RECORDING, NUMBER(stream_id), BOOL(remote), BOOL(auto_stop), DATA(channel)),
    REQUEST(STOP_CHANNEL, "StopRecordingRequest", IDS, NUMBER(stream_id), DATA(channel)),
    REQUEST(STOP_SUBSCRIPTION, "StopRecordingSubscriptionRequest", IDS, NUMBER(subscription_id)),
    REQUEST(STOP_RECORDING, "StopRecordingByIdentityRequest", RECORDING),
    REQUEST(START_STANDING, "StartStandingRecordingRequest",
            IDS, NUMBER(stream_id), BOOL(remote), DATA(channel)),
    REQUEST(STOP_STANDING, "StopStandingRecordingRequest", IDS, NUMBER(stream_id), DATA(channel)),
    REQUEST(LIST_STANDING, "ListStandingRecordingsRequest", IDS),

    REQUEST(LIST_RECORDINGS, "ListRecordingsRequest", RECORDING, NUMBER(count)),
    REQUEST(LIST_MATCHING, "ListRecordingsForUriRequest",
            RECORDING, NUMBER(count), NUMBER(stream_id), DATA(channel)),
    REQUEST(LIST_RECORDING, "ListRecordingRequest", RECORDING),
    REQUEST(FIND_LAST, "FindLastMatchingRecordingRequest",
            RECORDING, NUMBER(session_id), NUMBER(stream_id), DATA(channel)),
    REQUEST(LIST_SUBSCRIPTIONS, "ListRecordingSubscriptionsRequest",
            IDS, NUMBER(index), NUMBER(count), BOOL(match_stream), NUMBER(stream_id),
            DATA(channel)),
    REQUEST(START_POSITION, "StartPositionRequest", RECORDING),
    REQUEST(RECORDING_POSITION, "RecordingPositionRequest", RECORDING),
    REQUEST(STOP_POSITION, "StopPositionRequest", RECORDING),
    REQUEST(MAX_RECORDED_POSITION, "MaxRecordedPositionRequest", RECORDING),
    REQUEST(DURABLE_POSITION, "DurablePositionRequest", RECORDING),
    REQUEST(SEEK_SINCE, "SeekSinceRequest",
            RECORDING, NUMBER(epoch_ms), NUMBER_SINCE(other_epoch_ms, 1)),
    REQUEST(SEEK_UNTIL, "SeekUntilRequest",
            RECORDING, NUMBER(epoch_ms), NUMBER_SINCE(other_epoch_ms, 1)),
    REQUEST(SEEK_LAST, "SeekLastRequest", RECORDING, NUMBER(position), NUMBER(length)),
    REQUEST(SEEK_INTACT, "SeekIntactRequest", RECORDING, NUMBER(position)),
    REQUEST(LIST_ARRIVALS, "ListArrivalsRequest",
            RECORDING, NUMBER(position), NUMBER(count), NUMBER_SINCE(form, 1)),
    REQUEST(LIST_ORDER_BOUNDS, "ListOrderBoundsRequest",
            IDS, NUMBER(epoch_ms), NUMBER(other_epoch_ms), DATA(arrivals)),
    REQUEST(LIST_WITH_PURGED, "ListWithPurgedRequest",
            RECORDING, NUMBER(count), BOOL(match_stream), NUMBER(stream_id)),
    REQUEST(LIST_GAPS, "ListGapsRequest",
            IDS, NUMBER(epoch_ms), NUMBER(other_epoch_ms), NUMBER(stream_id)),
    REQUEST(IS_TRIMMED, "IsTrimmedRequest", RECORDING),
    REQUEST(LIST_RUNS, "ListRunsRequest", RECORDING, NUMBER(position), NUMBER(run_id)),
    REQUEST(SPARE_REPLAYS, "SpareReplaysRequest", IDS),
    REQUEST(LAST_FORGOTTEN, "LastForgottenRequest", IDS, NUMBER(stream_id)),

    REQUEST(REPLAY, "ReplayRequest",
            RECORDING, NUMBER(position), NUMBER(length), NUMBER(stream_id),
            NUMBER_SINCE(file_io_max_length, 7), NUMBER_SINCE(replay_token, 10), DATA(channel)),
    REQUEST(BOUNDED_REPLAY, "BoundedReplayRequest",
            RECORDING, NUMBER(position), NUMBER(length), NUMBER(limit_counter_id),
            NUMBER(stream_id), NUMBER_SINCE(file_io_max_length, 7), NUMBER_SINCE(replay_token, 10),
            DATA(channel)),
    REQUEST(STOP_REPLAY, "StopReplayRequest", IDS, NUMBER(replay_id)),
    REQUEST(STOP_ALL_REPLAYS, "StopAllReplaysRequest", RECORDING),
    REQUEST(REPLAY_TOKEN, "ReplayTokenRequest", RECORDING),

    REQUEST(TRUNCATE, "TruncateRecordingRequest", RECORDING, NUMBER(position)),
    REQUEST(PURGE_RECORDING, "PurgeRecordingRequest", RECORDING),
    REQUEST(DETACH_SEGMENTS, "DetachSegmentsRequest", RECORDING, NUMBER(position)),
    REQUEST(DELETE_DETACHED, "DeleteDetachedSegmentsRequest", RECORDING),
    REQUEST(PURGE_SEGMENTS, "PurgeSegmentsRequest", RECORDING, NUMBER(position)),
    REQUEST(ATTACH_SEGMENTS, "AttachSegmentsRequest", RECORDING),
    REQUEST(MIGRATE_SEGMENTS, "MigrateSegmentsRequest", RECORDING, NUMBER(destination_id)),
    REQUEST(UPDATE_CHANNEL, "UpdateChannelRequest", RECORDING, DATA(channel)),

    REQUEST(OLD_REPLICATE, "ReplicateRequest",
            RECORDING, NUMBER(destination_id), NUMBER(stream_id),
            DATA(channel), DATA(live_destination)),
    REQUEST(TAGGED_REPLICATE, "TaggedReplicateRequest",
            RECORDING, NUMBER(destination_id), NUMBER(channel_tag), NUMBER(subscription_tag),
            NUMBER(stream_id), DATA(channel), DATA(live_destination)),
    REQUEST(REPLICATE, "ReplicateRequest2",
            RECORDING, NUMBER(destination_id), NUMBER(stop_position), NUMBER(channel_tag),
            NUMBER(subscription_tag), NUMBER(stream_id), NUMBER_SINCE(file_io_max_length, 7),
            NUMBER_SINCE(session_id, 8), DATA(channel), DATA(live_destination),
            DATA(replication_channel), DATA_SINCE(credentials, 8),
            DATA_SINCE(response_channel, 10)),
    REQUEST(STOP_REPLICATION, "StopReplicationRequest", IDS, NUMBER(replication_id)),

    REQUEST(FOLLOW, "FollowRequest", IDS, DATA(channel), DATA(copy)),
    REQUEST(TO_SOURCE, "ToSource", IDS, DATA(copy)),
    REQUEST(REPLICATED_POSITION, "ReplicatedPositionRequest", RECORDING, NUMBER(position), NUMBER(length)),
    REQUEST(GET_ROLE, "RoleRequest", IDS),
    REQUEST(PROMOTE, "PromoteRequest", IDS, NUMBER(count)),
    REQUEST(DROP_STANDBY, "DropStandbyRequest", IDS),
};
/* clang-format on */

struct header {
    uint16_t block_length, template_id, schema_id, version;
};

static const struct layout *find_layout(int template_id)
{
    for (size_t i = 0; i < LGN_COUNT_OF(layouts); i++)
        if ((int)layouts[i].type == template_id)
            return &layouts[i];
    return NULL;
}

static void clear(struct lgn_archive_message *message)
{
    *message = (struct lgn_archive_message){0};
    memset((char *)message + MEMBER(control_session_id), 0xFF,
           MEMBER(version) - MEMBER(control_session_id));
}

static bool decode_block(struct lgn_archive_message *message, const struct field **fields,
                         struct lgn_span block, int version)
{
    size_t offset = 0;
    for (; (*fields)->size > 0; offset += (*fields)++->size) {
        const struct field *field = *fields;
        if (field->since > version || offset + field->size > block.length) {
            if (field->since == 0)
                return false;
            continue;
        }
        if (field->values != NONE && (uint32_t)lgn_get_i32(block.bytes + offset) >= field->values)
            return false;
        memcpy((char *)message + field->member, block.bytes + offset, field->size);
    }
    return true;
}

static bool decode_data(struct lgn_archive_message *message, const struct field *field,
                        struct lgn_span rest, int version)
{
    /* Some clients end a message early whatever its version, and stock reads zeros beyond. */
    for (; field->member && field->since <= version && rest.length > 0; field++) {
        if (rest.length < sizeof(uint32_t))
            return false;
        const struct lgn_span data = {rest.bytes + sizeof(uint32_t),
                                      (uint32_t)lgn_get_i32(rest.bytes)};
        const size_t room = rest.length - sizeof(uint32_t);
        if (data.length > room)
            return false;
        memcpy((char *)message + field->member, &data, sizeof data);
        rest = (struct lgn_span){data.bytes + data.length, room - data.length};
    }
    return true;
}

int lgn_archive_decode(struct lgn_archive_message *message, const void *bytes, size_t length)
{
    clear(message);
    struct header header;
    if (length < sizeof header)
        return lgn_fail(-EBADMSG, "%zu bytes are too few for an archive message", length);
    memcpy(&header, bytes, sizeof header);
    if (header.schema_id != LGN_ARCHIVE_SCHEMA_ID)
        return lgn_fail(-EPROTO,
                        "a message has schema %u, not the archive's %d; keep other traffic off "
                        "the archive's streams",
                        header.schema_id, LGN_ARCHIVE_SCHEMA_ID);

    message->type = header.template_id;
    const struct layout *layout = find_layout(header.template_id);
    if (!layout)
        return lgn_fail(-ENOMSG, "archive message type %u is unknown", header.template_id);

    const char *body = (const char *)bytes + sizeof header;
    const size_t body_length = length - sizeof header;
    const struct lgn_span block = {body,
                                   (size_t)lgn_min(header.block_length, (int64_t)body_length)};
    const struct lgn_span rest = {body + block.length, body_length - block.length};
    const struct field *field = layout->fields;
    if (!decode_block(message, &field, block, header.version) ||
        block.length < header.block_length || !decode_data(message, field, rest, header.version))
        return lgn_fail(-EBADMSG, "a %s of %zu bytes is cut short or holds an unknown value",
                        layout->name, length);
    return 0;
}

static struct lgn_span data_of(const struct lgn_archive_message *message, const struct field *field)
{
    struct lgn_span data;
    memcpy(&data, (const char *)message + field->member, sizeof data);
    return data;
}

size_t lgn_archive_encoded_length(const struct lgn_archive_message *message)
{
    const struct layout *layout = find_layout((int)message->type);
    size_t length = sizeof(struct header);
    for (const struct field *field = layout ? layout->fields : NULL; field && field->member;
         field++)
        length += field->size ? field->size : sizeof(uint32_t) + data_of(message, field).length;
    return length;
}

ssize_t lgn_archive_encode(const struct lgn_archive_message *message, void *bytes, size_t capacity)
{
    const struct layout *layout = find_layout((int)message->type);
    if (!layout)
        return lgn_fail(-ENOMSG, "archive message type %d is unknown", (int)message->type);
    const size_t length = lgn_archive_encoded_length(message);
    if (length > capacity)
        return lgn_fail(-EMSGSIZE, "a %s of %zu bytes exceeds the limit of %zu; shorten its text",
                        layout->name, length, capacity);

    struct header header = {0, (uint16_t)layout->type, LGN_ARCHIVE_SCHEMA_ID,
                            LGN_ARCHIVE_SCHEMA_VERSION};
    char *next = (char *)bytes + sizeof header;
    const struct field *field = layout->fields;
    for (; field->size > 0; field++) {
        memcpy(next, (const char *)message + field->member, field->size);
        next += field->size;
        header.block_length += field->size;
    }
    for (; field->member; field++) {
        const struct lgn_span data = data_of(message, field);
        lgn_put_i32(next, (int32_t)data.length);
        if (data.length > 0)
            memcpy(next + sizeof(uint32_t), data.bytes, data.length);
        next += sizeof(uint32_t) + data.length;
    }
    memcpy(bytes, &header, sizeof header);
    return (ssize_t)length;
}

const char *lgn_archive_template_name(int template_id)
{
    const struct layout *layout = find_layout(template_id);
    return layout ? layout->name : "unknown message";
}

static bool is_shown(const struct field *field)
{
    return field->member != MEMBER(credentials) && field->member != MEMBER(replay_token) &&
           field->member != MEMBER(arrivals) && field->member != MEMBER(runs);
}

const char *lgn_archive_describe_message(const struct lgn_archive_message *message, char *text,
                                         size_t capacity)
{
    const struct layout *layout = find_layout((int)message->type);
    lgn_format(text, capacity, "%s", lgn_archive_template_name((int)message->type));
    for (const struct field *field = layout ? layout->fields : NULL; field && field->member;
         field++) {
        const size_t used = strlen(text);
        const char *value = (const char *)message + field->member;
        if (!is_shown(field))
            continue;
        if (field->size > 0)
            lgn_format(text + used, capacity - used, " %s=%" PRId64, field->name,
                       field->size == sizeof(int64_t) ? lgn_get_i64(value) : lgn_get_i32(value));
        else if (data_of(message, field).length > 0)
            lgn_format(text + used, capacity - used, " %s=%.*s", field->name,
                       LGN_SPAN_ARGS(data_of(message, field)));
    }
    return text;
}

bool lgn_archive_is_request(int template_id)
{
    const struct layout *layout = find_layout(template_id);
    return layout && layout->is_request;
}
