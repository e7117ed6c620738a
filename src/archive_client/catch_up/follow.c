#include "archive_client/catch_up/follow.h"

#include <stdlib.h>

#include "archive_client/catch_up/fingerprint.h"
#include "archive_client/replay/replay.h"
#include "archive_client/session/rec_counter.h"

#define REJOIN_MIN_NS (50 * LGN_MS)
#define REJOIN_MAX_NS (2 * LGN_SECOND)
/* How long the replay has to reach the place where we joined, once the stream presses on. */
#define JOIN_GRACE_NS (20 * LGN_MS)
/* A window can be smaller than we take it to be, so no wait for the reader is longer than this. */
#define HOLD_MAX_NS (100 * LGN_MS)
#define QUERY_INTERVAL_NS (100 * LGN_MS)

enum { BATCH = 256, NETWORK_WINDOW = 128 * 1024 };

struct following {
    struct lgn_catch_up_connection *connection;
    struct lgn_current_recording *current;
    struct lgn_stream_listing *listing;
    struct lgn_message_queue *queue;
    struct lgn_rejoin_timer *rejoin;
    struct lgn_sleeper sleeper;
    int64_t now_ns;
    int64_t staged_position, staged_fingerprint;
    struct lgn_archive_runs runs;
    size_t next_run;
    int64_t run_end; /* Up to here, messages are by `author`. */
    uint32_t author;
    int failure;               /* Of a handler. */
    struct lgn_replay *replay; /* NULL while live. */
    int64_t split_at;          /* The replay began in the middle of a message there; or -1. */

    struct lgn_rec_counter counter;
    bool has_counter, has_stopped;
    int64_t recorded; /* -1 until known. */
    int64_t answer, query_at_ns;
    struct lgn_request *query;

    bool can_join;
    char live_channel[LGN_URI_MAX + 1];
    struct lgn_request *joining;
    struct lgn_subscription *subscription;
    int64_t live_since_ns;
    int64_t held_since_ns; /* Since when the image has had data that we cannot take, or 0. */
};

/* Whether any number of subscribers can take the stream without taking it from another. */
static bool is_open_to_all(const struct lgn_uri *uri)
{
    const char *endpoint = lgn_uri_get(uri, "endpoint");
    if (lgn_uri_get(uri, "control"))
        return !lgn_uri_has_value(uri, "control-mode", "manual");
    if (!endpoint)
        return false;
    char *end = NULL;
    const long first_byte = strtol(endpoint, &end, 10);
    return (*end == '.' && first_byte >= 224 && first_byte <= 239) ||
           strncasecmp(endpoint, "[ff", 3) == 0;
}

/* Works out the channel on which the session is live. False if it cannot be joined from here. */
static bool find_live_channel(struct following *following)
{
    struct lgn_catch_up_connection *connection = following->connection;
    struct lgn_current_recording *current = following->current;
    const bool is_near = lgn_archive_shares_driver(connection->archive);
    struct lgn_uri uri = current->recorded_channel;
    if (connection->options->flags & LGN_CATCH_UP_REPLAY_ONLY ||
        (!is_near && uri.media == LGN_MEDIA_IPC))
        return false;
    if (is_near) { /* Read what the recorder reads. */
        uri.spy = current->was_recorded_locally && uri.media == LGN_MEDIA_UDP;
    } else if (connection->options->channel) {
        uri = following->listing->channel;
    } else if (!is_open_to_all(&uri)) {
        return false;
    } else if (lgn_uri_get(&uri, "control")) {
        lgn_uri_remove(&uri, "endpoint");
    }
    lgn_uri_remove(&uri, "tags");     /* A spy that matches by tag ignores the session id. */
    lgn_uri_remove(&uri, "reliable"); /* Gaps must be repaired, never padded over. */
    return lgn_uri_set_integer(&uri, "session-id", current->now.session_id) >= 0 &&
           lgn_uri_set(&uri, "tether", "false") >= 0 &&
           lgn_uri_format(&uri, following->live_channel) >= 0;
}

static bool find_author(struct following *following, int64_t position)
{
    while (following->run_end < position && following->next_run < following->runs.count) {
        const struct lgn_archive_run *run = &following->runs.items[following->next_run++];
        following->run_end = run->end;
        following->author = lgn_author_of(run->id, following->current->now.session_id);
    }
    return following->run_end >= position;
}

static enum lgn_action stage_message(void *context, const struct lgn_message *message)
{
    struct following *following = context;
    if (message->position <= following->staged_position)
        return LGN_CONTINUE; /* The replay has delivered it. */
    if (!lgn_message_queue_has_room(following->queue))
        return LGN_ABORT;
    if (LGN_UNLIKELY(!find_author(following, message->position))) {
        following->failure = -ENODATA; /* The next runs have to be asked for. */
        return LGN_ABORT;
    }
    const struct lgn_cursor after = {
        following->current->recording.id, message->position,
        lgn_fingerprint_of(following->current->recording.start_epoch_ms, following->author,
                           message)};
    following->failure = lgn_message_queue_stage(following->queue, after, message);
    if (following->failure < 0)
        return LGN_ABORT;
    following->staged_position = message->position;
    following->staged_fingerprint = after.start_epoch_ms;
    return LGN_CONTINUE;
}

/* The replay tells of one gap in a poll, and of nothing else. */
static void stage_gap(void *context, const struct lgn_gap *gap)
{
    struct following *following = context;
    const struct lgn_known_recording *recording = &following->current->recording;
    lgn_message_queue_stage_gap(
        following->queue,
        (struct lgn_cursor){recording->id, gap->to_position, recording->start_epoch_ms}, gap);
    following->staged_position = gap->to_position;
    following->staged_fingerprint = 0;
}

/* If this process was frozen, the driver may have reused a log while we copied from it. It says so
 * first, so what we copied is sound if all its news is good. `image` is NULL for the replay. */
static int settle(struct following *following, const struct lgn_image *image)
{
    struct lgn_current_recording *current = following->current;
    int rc = 1;
    while (rc > 0)
        rc = lgn_client_poll(following->connection->client);
    if (rc < 0 || (image && lgn_image_is_closed(image))) {
        lgn_message_queue_discard(following->queue);
        following->staged_position = current->position;
    } else if (following->staged_position > current->position) {
        LGN_ASSERT(!image || !following->has_counter || current->position < following->recorded);
        lgn_message_queue_publish(following->queue);
        current->position = following->staged_position;
        current->fingerprint = following->staged_fingerprint;
        current->is_end_new = current->has_read_any = current->recording.was_read = true;
        current->recording.read_session_id = current->now.session_id;
        following->connection->failures = 0;
    }
    return rc < 0 ? rc : following->failure;
}

static int track_recorder(struct following *following)
{
    int64_t recorded = 0;
    if (following->has_counter) {
        recorded = lgn_rec_counter_read(&following->counter);
    } else if (following->query) {
        const int rc = lgn_request_poll_in_place(&following->query);
        if (rc < 0)
            return rc == -EINPROGRESS ? 0 : rc;
        recorded = following->answer;
        following->query_at_ns =
            following->now_ns + (following->held_since_ns ? LGN_MS : QUERY_INTERVAL_NS);
    } else if (following->can_join && following->now_ns >= following->query_at_ns) {
        return lgn_archive_position_async(following->connection->archive,
                                          following->current->recording.id, LGN_POSITION_ACTIVE,
                                          &following->answer, &following->query);
    } else {
        return 0;
    }
    following->has_stopped = following->has_stopped || recorded < 0;
    following->recorded = lgn_max(following->recorded, recorded);
    return 0;
}

static void leave_live(struct following *following)
{
    lgn_request_cancel(following->joining);
    lgn_subscription_close(following->subscription);
    following->joining = NULL;
    following->subscription = NULL;
    following->held_since_ns = 0;
    /* Each try can hold the publisher for a moment, so a reader that keeps failing tries less. */
    const bool lasted =
        !following->replay && following->now_ns - following->live_since_ns > REJOIN_MAX_NS;
    following->rejoin->delay_ns =
        lasted ? REJOIN_MIN_NS
               : lgn_min(lgn_max(2 * following->rejoin->delay_ns, REJOIN_MIN_NS), REJOIN_MAX_NS);
    following->rejoin->due_ns = following->now_ns + following->rejoin->delay_ns;
}

static void join_if_near(struct following *following)
{
    struct lgn_current_recording *current = following->current;
    int rc = 0;
    if (following->joining)
        rc = lgn_request_poll_in_place(&following->joining);
    else if (following->can_join && !following->has_stopped &&
             following->now_ns >= following->rejoin->due_ns && following->recorded >= 0 &&
             following->recorded - current->position <= current->now.term_length / 2 &&
             lgn_message_queue_has_room(following->queue))
        rc = lgn_add_subscription_async(following->connection->client, following->live_channel,
                                        current->now.stream_id, NULL, &following->subscription,
                                        &following->joining);
    if (rc < 0 && rc != -EINPROGRESS)
        leave_live(following); /* The replay does as well, where a port is taken, say. */
}

static bool is_our_stream(const struct following *following, const struct lgn_image *image)
{
    const struct lgn_image_info *info = lgn_image_info(image);
    const struct lgn_recording_info *recording = &following->current->now;
    return info->session_id == recording->session_id &&
           info->initial_term_id == recording->initial_term_id &&
           info->term_length == recording->term_length;
}

static bool holds_publisher(struct following *following, const struct lgn_image *image,
                            bool is_stuck)
{
    int32_t remaining = 0;
    const struct lgn_frame *next = lgn_image_peek(image, &remaining);
    if (!is_stuck || !next || lgn_frame_length(next) <= 0) {
        following->held_since_ns = 0;
        return false;
    }
    if (following->held_since_ns == 0)
        following->held_since_ns = following->query_at_ns = following->now_ns;
    const struct lgn_image_info *info = lgn_image_info(image);
    const bool is_local = strcmp(info->source, "aeron:ipc") == 0;
    const int64_t window = lgn_min(info->term_length / 2, is_local ? INT64_MAX : NETWORK_WINDOW);
    const int64_t held_ns = following->now_ns - following->held_since_ns;
    const bool lags = following->recorded - lgn_image_position(image) >= window / 4;
    return held_ns >= HOLD_MAX_NS || (lags && (!following->replay || held_ns >= JOIN_GRACE_NS));
}

/* Returns the work done, having left the live stream if it had to. */
static int read_live(struct following *following)
{
    struct lgn_image *image = lgn_next_image(following->subscription, NULL);
    if (following->has_stopped || (image ? !is_our_stream(following, image) : !following->replay)) {
        leave_live(following);
        return 1;
    }
    if (!image)
        return 0;
    /* Once we are past where it joined, our next message is whole in the image. */
    if (following->replay && following->current->position >= lgn_image_position(image) &&
        following->current->position > following->split_at) {
        lgn_replay_close(following->replay);
        following->replay = NULL;
        following->live_since_ns = following->now_ns;
        atomic_store(&following->connection->state, LGN_CATCH_UP_LIVE);
    }
    /* The replay shows whether the recording lacks it too. */
    if (lgn_image_stop_at_loss(image) && !following->replay) {
        leave_live(following);
        return 1;
    }
    const int64_t limit = following->has_counter ? following->recorded : INT64_MAX;
    const int count = following->replay ? 0
                                        : lgn_image_poll_controlled(image, stage_message, following,
                                                                    BATCH, limit);
    const int rc = settle(following, image);
    const bool is_stuck = following->replay || !lgn_message_queue_has_room(following->queue);
    if (lgn_image_is_closed(image) || holds_publisher(following, image, is_stuck && count == 0))
        leave_live(following);
    return rc < 0 ? rc : count;
}

static int read_replay(struct following *following)
{
    if (!lgn_message_queue_has_room(following->queue))
        return 0;
    const int count =
        lgn_replay_poll_controlled(following->replay, stage_message, following, BATCH);
    if (count == -ENODATA)
        following->current->finished_at = lgn_replay_position(following->replay);
    const int rc = count < 0 ? 0 : settle(following, NULL);
    return rc < 0 ? rc : count;
}

/* Returns the work done. */
static int work(struct following *following)
{
    int rc = lgn_archive_drain(following->connection->archive);
    if (rc >= 0)
        rc = lgn_stream_listing_poll(following->listing, following->now_ns);
    if (rc >= 0)
        rc = track_recorder(following);
    if (rc >= 0 && following->replay)
        rc = read_replay(following);
    if (rc < 0)
        return rc;
    if (!following->subscription)
        join_if_near(following);
    const int live = following->subscription ? read_live(following) : 0;
    return live < 0 ? live : rc + live;
}

static void idle(struct following *following, int work_count)
{
    struct lgn_sleeper *sleeper = &following->sleeper;
    if (work_count == 0 && !lgn_message_queue_has_room(following->queue)) {
        const bool may_hold = following->subscription || following->joining;
        lgn_message_queue_await_room(following->queue, may_hold ? LGN_MS : LGN_CANCEL_CHECK_NS);
        work_count = 1;
    }
    if (!lgn_sleeper_idle(sleeper, work_count, following->now_ns))
        return;
    lgn_client_watch(following->connection->client, sleeper);
    lgn_archive_watch(following->connection->archive, sleeper);
    lgn_sleeper_wake_by(sleeper, following->now_ns +
                                     (following->held_since_ns ? LGN_MS : LGN_CANCEL_CHECK_NS));
    if (following->replay)
        lgn_replay_watch(following->replay, sleeper);
    if (following->subscription)
        lgn_subscription_watch(following->subscription, sleeper);
    if (following->subscription && following->has_counter)
        lgn_rec_counter_watch(&following->counter, sleeper);
}

static uint64_t last_run_of(const struct lgn_archive_runs *runs)
{
    return runs->count > 0 ? runs->items[runs->count - 1].id : 0;
}

/* Returns 0 with a replay, or without one if the recording has changed and needs another look. */
static int open_replay(struct following *following)
{
    struct lgn_catch_up_connection *connection = following->connection;
    struct lgn_current_recording *current = following->current;
    const bool skips = connection->options->flags & LGN_CATCH_UP_SKIP_GAPS;
    const struct lgn_replay_options *options =
        LGN_REPLAY_OPTIONS(.position = current->position,
                           .flags = LGN_REPLAY_FOLLOW | (skips ? LGN_REPLAY_SKIP_GAPS : 0),
                           .channel = connection->options->replay_channel, .on_missing = stage_gap,
                           .context = following);
    LGN_ASSERT(!following->subscription && !following->joining);
    atomic_store(&connection->state, LGN_CATCH_UP_REPLAYING);
    struct lgn_archive_runs before = {0};
    struct lgn_assembler fragments = {0};
    int rc = lgn_current_read_split(current, &following->listing->passed, &fragments);
    following->split_at = fragments.bytes ? current->position : -1;
    if (rc == 0)
        rc = lgn_current_ask_runs(current, &before);
    if (rc == 0)
        rc = LGN_CATCH_UP_ASK(connection, lgn_archive_replay_async, current->recording.id, options,
                              &following->replay);
    if (rc == 0) {
        lgn_replay_set_ids(following->replay, current->now.session_id, current->now.stream_id);
        lgn_replay_give_fragments(following->replay, &fragments);
    }
    lgn_assembler_free(&fragments);
    /* A run that began meanwhile may or may not have written what the replay brings. */
    if (rc == 0)
        rc = lgn_current_ask_runs(current, &following->runs);
    const bool is_cut = (current->is_proved_by_run && following->runs.reach < current->position) ||
                        last_run_of(&before) != last_run_of(&following->runs);
    /* Position 0 means the start, which may have just moved. */
    if (rc == 0 && (is_cut || lgn_replay_position(following->replay) != current->position)) {
        lgn_replay_close(following->replay);
        following->replay = NULL;
    }
    return rc;
}

int lgn_catch_up_follow(struct lgn_current_recording *current, struct lgn_stream_listing *listing,
                        struct lgn_message_queue *queue, struct lgn_rejoin_timer *rejoin)
{
    struct lgn_catch_up_connection *connection = current->connection;
    struct following following = {
        .connection = connection,
        .current = current,
        .listing = listing,
        .queue = queue,
        .rejoin = rejoin,
        .staged_position = current->position,
        .counter =
            lgn_rec_counter_find(connection->archive, LGN_TYPE_REC_POSITION, current->recording.id),
        .has_stopped = current->now.stop_position >= 0,
        .recorded = -1,
    };
    following.has_counter = following.counter.archive != NULL;
    following.can_join = !following.has_stopped && find_live_channel(&following);
    lgn_sleeper_init(&following.sleeper, lgn_client_doorbell(connection->client));
    int rc = open_replay(&following);
    while (rc >= 0 && (following.replay || following.subscription)) {
        following.now_ns = lgn_monotonic_ns();
        rc = atomic_load(&connection->stopping) ? -ECANCELED : work(&following);
        if (rc >= 0)
            idle(&following, rc);
    }
    lgn_request_cancel(following.joining);
    lgn_subscription_close(following.subscription);
    lgn_request_cancel(following.query);
    lgn_replay_close(following.replay);
    return rc == -ENODATA || rc > 0 ? 0 : rc;
}
