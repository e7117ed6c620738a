/* The archive's control protocol (SBE schema 101), in both directions.
 *
 * Invariant: decoding reads only inside the message, whatever its sender's version, and yields
 * only enum values that exist.
 */
#pragma once

#include <sys/types.h>

#include "base/span.h"
#include <longeron/archive.h>

enum {
    LGN_ARCHIVE_SCHEMA_ID = 101,
    LGN_ARCHIVE_SCHEMA_VERSION = 13,
    LGN_ARCHIVE_PROTOCOL = 0x010C00,         /* 1.12.0, for every `version` field. */
    LGN_ARCHIVE_PROTOCOL_WITH_ID = 0x010B00, /* From here on, archives answer LGN_ARC_ARCHIVE_ID. */
    LGN_ARCHIVE_HEADER = 8,
};

/* A client whose `client_info` holds this text is sent LGN_ARC_HELLO. */
#define LGN_ARCHIVE_CLIENT_MARK "library=longeron"
/* One whose `client_info` ends with this sees only what is replicated. */
#define LGN_ARCHIVE_REPLICATED_MARK " view=replicated"

/* Template ids. Each message has `control_session_id`, `correlation_id` and the fields named. */
enum lgn_archive_template {
    /* These two have no control_session_id. Their stream_id and channel are for responses. */
    LGN_ARC_OLD_CONNECT = 2,         /* stream_id, version, channel */
    LGN_ARC_CONNECT = 58,            /* the same, credentials, client_info */
    LGN_ARC_CHALLENGE_RESPONSE = 60, /* credentials */
    LGN_ARC_KEEP_ALIVE = 61,
    LGN_ARC_CLOSE_SESSION = 3, /* No correlation_id. */
    LGN_ARC_ARCHIVE_ID = 68,

    LGN_ARC_OLD_START_RECORDING = 4,   /* stream_id, remote, channel */
    LGN_ARC_START_RECORDING = 63,      /* the same, auto_stop */
    LGN_ARC_OLD_EXTEND_RECORDING = 11, /* recording_id, stream_id, remote, channel */
    LGN_ARC_EXTEND_RECORDING = 64,     /* the same, auto_stop */
    LGN_ARC_STOP_CHANNEL = 5,          /* stream_id, channel */
    LGN_ARC_STOP_SUBSCRIPTION = 14,    /* subscription_id */
    LGN_ARC_STOP_RECORDING = 65,       /* recording_id */

    LGN_ARC_LIST_RECORDINGS = 8,     /* recording_id (the first), count */
    LGN_ARC_LIST_MATCHING = 9,       /* the same, stream_id, channel */
    LGN_ARC_LIST_RECORDING = 10,     /* recording_id */
    LGN_ARC_FIND_LAST = 16,          /* recording_id (the least), session_id, stream_id, channel */
    LGN_ARC_LIST_SUBSCRIPTIONS = 17, /* index, count, match_stream, stream_id, channel */
    LGN_ARC_START_POSITION = 52,     /* recording_id */
    LGN_ARC_RECORDING_POSITION = 12, /* recording_id */
    LGN_ARC_STOP_POSITION = 15,      /* recording_id */
    LGN_ARC_MAX_RECORDED_POSITION = 67, /* recording_id */

    /* recording_id, position, length, stream_id, file_io_max_length, replay_token, channel */
    LGN_ARC_REPLAY = 6,
    LGN_ARC_BOUNDED_REPLAY = 18,   /* the same, limit_counter_id */
    LGN_ARC_STOP_REPLAY = 7,       /* replay_id */
    LGN_ARC_STOP_ALL_REPLAYS = 19, /* recording_id */
    LGN_ARC_REPLAY_TOKEN = 105,    /* recording_id */

    LGN_ARC_TRUNCATE = 13,         /* recording_id, position */
    LGN_ARC_PURGE_RECORDING = 104, /* recording_id */
    LGN_ARC_DETACH_SEGMENTS = 53,  /* recording_id, position (the new start) */
    LGN_ARC_DELETE_DETACHED = 54,  /* recording_id */
    LGN_ARC_PURGE_SEGMENTS = 55,   /* recording_id, position (the new start) */
    LGN_ARC_ATTACH_SEGMENTS = 56,  /* recording_id */
    LGN_ARC_MIGRATE_SEGMENTS = 57, /* recording_id (the source), destination_id */
    LGN_ARC_UPDATE_CHANNEL = 107,  /* recording_id, channel */

    /* recording_id (the source's), destination_id, stream_id and channel (the source's control),
     * live_destination */
    LGN_ARC_OLD_REPLICATE = 50,
    LGN_ARC_TAGGED_REPLICATE = 62, /* the same, channel_tag, subscription_tag */
    /* the same, stop_position, file_io_max_length, session_id, replication_channel, credentials,
     * response_channel */
    LGN_ARC_REPLICATE = 66,
    LGN_ARC_STOP_REPLICATION = 51, /* replication_id */

    /* From the archive. */
    LGN_ARC_RESPONSE = 1,   /* relevant_id, code, version, text */
    LGN_ARC_CHALLENGE = 59, /* version, credentials (the challenge) */
    /* recording_id, start_epoch_ms, stop_epoch_ms, start_position, stop_position, initial_term_id,
     * segment_length, term_length, mtu, session_id, stream_id, stripped_channel, channel, source */
    LGN_ARC_DESCRIPTOR = 22,
    LGN_ARC_SUBSCRIPTION_DESCRIPTOR = 23, /* subscription_id, stream_id, channel */
    LGN_ARC_SIGNAL = 24,                  /* recording_id, subscription_id, position, signal */
    LGN_ARC_PING = 106,                   /* No correlation_id. */

    /* Recording events have neither id, but recording_id and start_position. */
    LGN_ARC_EVENT_STARTED = 101,  /* session_id, stream_id, channel, source */
    LGN_ARC_EVENT_PROGRESS = 102, /* position */
    LGN_ARC_EVENT_STOPPED = 103,  /* position */

    /* Longeron's own, from "L" << 8. Stock peers are never sent them. */
    /* version (of these extensions). It goes just before the answer to LGN_ARC_ARCHIVE_ID, and has
     * no correlation_id. */
    LGN_ARC_HELLO = 0x4C01,
    /* recording_id. OK(the durable position), or OK(-1) from an archive that never syncs. */
    LGN_ARC_DURABLE_POSITION = 0x4C02,
    /* recording_id, epoch_ms, other_epoch_ms (the range's other end, if above 0). OK(position), or
     * OK(-1) if the recording has no arrival times. */
    LGN_ARC_SEEK_SINCE = 0x4C03,
    LGN_ARC_SEEK_UNTIL = 0x4C04,
    /* recording_id, position (-1: the end), length. OK(where the last `length` whole messages
     * before `position` begin, or the recording's start if it has fewer). */
    LGN_ARC_SEEK_LAST = 0x4C05,
    /* recording_id, position, count, form. Answered by the next. */
    LGN_ARC_LIST_ARRIVALS = 0x4C06,
    /* As struct lgn_arrival_page: at most `count` `arrivals`, in that `form`;
     * position (the next); stop_position (how far the recording has got); shift_ns. */
    LGN_ARC_ARRIVALS = 0x4C07,
    /* recording_id (the first), count, match_stream, stream_id. As LGN_ARC_LIST_RECORDINGS, with an
     * LGN_ARC_PURGED_DESCRIPTOR in the place of each purged recording that is remembered. */
    LGN_ARC_LIST_WITH_PURGED = 0x4C08,
    LGN_ARC_PURGED_DESCRIPTOR = 0x4C09, /* As LGN_ARC_DESCRIPTOR. */
    /* recording_id. OK(enum lgn_trimming): whether its first segments are purged or detached. */
    LGN_ARC_IS_TRIMMED = 0x4C0A,

    /* From LGN_ARCHIVE_EXTENSIONS_WITH_RUNS on. */
    /* recording_id, position, run_id (one to look for, or 0). Answered by one LGN_ARC_RUNS. */
    LGN_ARC_LIST_RUNS = 0x4C0B,
    LGN_ARC_RUNS = 0x4C0C, /* position (`reach`) and runs (`items`) of struct lgn_archive_runs. */
    /* stream_id. OK(the highest id of a purged recording that it may have had and that is no longer
     * remembered), or OK(-1). */
    LGN_ARC_LAST_FORGOTTEN = 0x4C0D,

    /* From LGN_ARCHIVE_EXTENSIONS_WITH_GAPS on. */
    /* recording_id, position (where a frame should begin). OK(the first position from there on that
     * can be replayed, or the recording's end). */
    LGN_ARC_SEEK_INTACT = 0x4C0E,
    /* stream_id, epoch_ms (since), other_epoch_ms (until), each 0 for any. Answered by an
     * LGN_ARC_GAP for each, and then OK. */
    LGN_ARC_LIST_GAPS = 0x4C10,
    /* cause, is_known, stream_id, session_id, recording_id, destination_id (the next recording),
     * start_position, stop_position, start_epoch_ms, stop_epoch_ms, stripped_channel */
    LGN_ARC_GAP = 0x4C11,

    /* From LGN_ARCHIVE_EXTENSIONS_WITH_STANDING on. */
    LGN_ARC_START_STANDING = 0x4C18, /* stream_id, remote, channel. OK(subscription_id, or -1). */
    LGN_ARC_STOP_STANDING = 0x4C19,  /* stream_id, channel */
    /* Answered by descriptors, and then by LGN_RESPONSE_SUBSCRIPTION_UNKNOWN. */
    LGN_ARC_LIST_STANDING = 0x4C1A,
    /* As struct lgn_standing_info: epoch_ms, stream_id, remote, code (the state), count, channel,
     * source (the setting), text. */
    LGN_ARC_STANDING_DESCRIPTOR = 0x4C1B,

    /* From LGN_ARCHIVE_EXTENSIONS_WITH_ORDER on. */
    /* epoch_ms (since), other_epoch_ms (until), each 0 for any; arrivals (recording ids, as i64).
     */
    LGN_ARC_LIST_ORDER_BOUNDS = 0x4C20,
    LGN_ARC_ORDER_BOUNDS = 0x4C21,  /* arrivals (a struct lgn_order_bounds for each) */
    LGN_ARC_SPARE_REPLAYS = 0x4C2F, /* OK(how many more replays the limit allows just now). */

    /* From LGN_ARCHIVE_EXTENSIONS_WITH_PAIRS on. */
    /* channel (for frames), copy (a greeting). What follows is in archive/copy/protocol.h. */
    LGN_ARC_FOLLOW = 0x4C30,
    LGN_ARC_TO_SOURCE = 0x4C31,   /* copy: its next bytes, or none to end it. It has no answer. */
    LGN_ARC_FROM_SOURCE = 0x4C32, /* The same, under the correlation_id of the first. */
    /* recording_id, position. OK(how far it is replicated): once that is `position` or more, or the
     * recording has stopped short of that, or after LGN_REPLICATED_PATIENCE_MS. With a length, it
     * fails if any of that much before `position` went uncopied, and the answer ends at such. */
    LGN_ARC_REPLICATED_POSITION = 0x4C33,
    LGN_ARC_GET_ROLE = 0x4C34, /* Answered by the next. */
    /* As struct lgn_archive_role: code (the role), relevant_id (the epoch), count (flags), length
     * (lag_bytes), shift_ns (lag_ns), epoch_ms (peer_heard_epoch_ms), source (peer), text. */
    LGN_ARC_ROLE = 0x4C35,
    /* count (enum lgn_promote_flags). LGN_ARC_ROLE comes at intervals, and at last OK(the epoch).
     */
    LGN_ARC_PROMOTE = 0x4C36,
    LGN_ARC_DROP_STANDBY = 0x4C37,
};

/* Only the index that was written along with a recording can tell. */
enum lgn_trimming { LGN_NOT_TRIMMED, LGN_TRIMMED, LGN_MAYBE_TRIMMED };

enum { LGN_ARCHIVE_EXTENSIONS = 3, LGN_ARCHIVE_EXTENSIONS_WITH_RUNS = 2 };
enum { LGN_ARCHIVE_EXTENSIONS_WITH_STANDING = 3, LGN_ARCHIVE_EXTENSIONS_WITH_ORDER = 3 };
enum { LGN_ARCHIVE_EXTENSIONS_WITH_PAIRS = 3, LGN_REPLICATED_PATIENCE_MS = 200 };
enum { LGN_COPY_STREAM = 0x4C470002 }; /* Of the frames for a standby or a backup. */
enum { LGN_ARCHIVE_RUNS_MAX = 16, LGN_SHORT_RUN_BITS = 19 };

/* A run lasts from a recording's start or extension to its stop. Two recordings, or one at two
 * times, that have the same run at a position have the same messages up to there. */
struct lgn_archive_run {
    uint64_t id; /* 0 if it is not known. */
    int64_t end; /* INT64_MAX while it lasts. */
};

/* The first run of a recording that has any messages need not be the one that began it. */
static inline bool lgn_run_is_extension(uint64_t id)
{
    return id & 1;
}

struct lgn_archive_runs {
    int64_t reach; /* The end of the run that was looked for, or -1 if the recording lacks it. */
    /* From the run that wrote the byte before the position asked for, or the nearest to that. */
    size_t count;
    struct lgn_archive_run items[LGN_ARCHIVE_RUNS_MAX];
};

/* What stands for a known run's id where there is no room for all of it. It is not 0. */
static inline uint64_t lgn_run_short_id(uint64_t id)
{
    return id % ((1U << LGN_SHORT_RUN_BITS) - 1) + 1;
}

static inline bool lgn_run_is(uint64_t id, uint64_t whole_or_short)
{
    return id != 0 && (id == whole_or_short || lgn_run_short_id(id) == whole_or_short);
}

enum { LGN_ARCHIVE_EXTENSIONS_WITH_GAPS = 3 };

enum lgn_response_code {
    LGN_RESPONSE_OK,
    LGN_RESPONSE_ERROR,
    LGN_RESPONSE_RECORDING_UNKNOWN,
    LGN_RESPONSE_SUBSCRIPTION_UNKNOWN,
};

/* The `relevant_id` of an LGN_RESPONSE_ERROR. */
enum lgn_archive_error {
    LGN_ARC_ERROR_GENERIC,
    LGN_ARC_ERROR_ACTIVE_LISTING,
    LGN_ARC_ERROR_ACTIVE_RECORDING,
    LGN_ARC_ERROR_ACTIVE_SUBSCRIPTION,
    LGN_ARC_ERROR_UNKNOWN_SUBSCRIPTION,
    LGN_ARC_ERROR_UNKNOWN_RECORDING,
    LGN_ARC_ERROR_UNKNOWN_REPLAY,
    LGN_ARC_ERROR_MAX_REPLAYS,
    LGN_ARC_ERROR_MAX_RECORDINGS,
    LGN_ARC_ERROR_INVALID_EXTENSION,
    LGN_ARC_ERROR_AUTHENTICATION_REJECTED,
    LGN_ARC_ERROR_STORAGE_SPACE,
    LGN_ARC_ERROR_UNKNOWN_REPLICATION,
    LGN_ARC_ERROR_UNAUTHORISED_ACTION,
    LGN_ARC_ERROR_REPLICATION_CONNECTION,
    LGN_ARC_ERROR_EMPTY_RECORDING,
    LGN_ARC_ERROR_INVALID_POSITION,

    /* Longeron's own. A stock client is sent LGN_ARC_ERROR_GENERIC in their place. */
    LGN_ARC_ERROR_NOT_PRIMARY = 0x4C00,
    LGN_ARC_ERROR_NO_STANDBY,
    LGN_ARC_ERROR_NO_HANDOVER,
    LGN_ARC_ERROR_INCOMPLETE,
};

/* Any message. After decoding, a number that it lacks is -1, but those from `version` on are 0,
 * and a span is empty: so an old request reads exactly like the one that replaced it. */
struct lgn_archive_message {
    enum lgn_archive_template type;

    int64_t control_session_id, correlation_id, relevant_id;
    int64_t recording_id, destination_id, subscription_id, replay_id, replication_id;
    int64_t position, length, start_position, stop_position, start_epoch_ms, stop_epoch_ms;
    int64_t replay_token, channel_tag, subscription_tag, epoch_ms, other_epoch_ms, run_id;
    int64_t shift_ns;

    int32_t stream_id, session_id, initial_term_id, segment_length, term_length, mtu;
    int32_t index, count, limit_counter_id, file_io_max_length;
    int32_t code;   /* enum lgn_response_code. */
    int32_t signal; /* enum lgn_signal_type. */
    int32_t cause;  /* enum lgn_gap_cause, or a later release's. */
    int32_t is_known;

    int32_t version;
    int32_t form;                            /* enum lgn_arrival_form. */
    int32_t remote, auto_stop, match_stream; /* 0 or 1. */

    /* These point into the decoded bytes, and may hold any byte, NUL included. */
    struct lgn_span channel, stripped_channel, source, text, credentials, client_info;
    struct lgn_span live_destination, replication_channel, response_channel, arrivals, runs, copy;
};

/* Returns 0, or, with a text:
 *   -ENOMSG   The template is unknown, and `type` holds it. Ignore the message.
 *   -EPROTO   It is of another schema.
 *   -EBADMSG  It is malformed. Its type and two ids are set if they were there (else -1), so that
 *             the sender can be told. */
int lgn_archive_decode(struct lgn_archive_message *message, const void *bytes, size_t length);

size_t lgn_archive_encoded_length(const struct lgn_archive_message *message);

/* Writes the fields that `type` has. Returns the length, or fails with -EMSGSIZE. */
ssize_t lgn_archive_encode(const struct lgn_archive_message *message, void *bytes, size_t capacity);

/* The protocol's name for a template, such as "ReplayRequest". Never NULL. */
const char *lgn_archive_template_name(int template_id);

/* Its name and fields on one line, but for credentials and tokens. Returns `text`, unescaped. */
const char *lgn_archive_describe_message(const struct lgn_archive_message *message, char *text,
                                         size_t capacity);

/* Whether clients send this template. */
bool lgn_archive_is_request(int template_id);
