#include "archive_client/catch_up/follow.h"

#include <stdlib.h>

#include "archive_client/catch_up/fingerprint.h"
#include "archive_client/catch_up/role.h"
#include "archive_client/replay/replay.h"
#include "archive_client/replay/request.h"

#define REJOIN_MIN_NS (50 * LGN_MS)
#define REJOIN_MAX_NS (2 * LGN_SECOND)
/* How long the replay has to reach the place where we joined, once the stream presses on. */
#define JOIN_GRACE_NS (20 * LGN_MS)
/* A window can be smaller than we take it to be, so no wait for the reader is longer than this. */
#define HOLD_MAX_NS (100 * LGN_MS)
#define QUERY_INTERVAL_NS (100 * LGN_MS)

enum { BATCH = 256, NETWORK_WINDOW = 128 * 1024 };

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
static bool find_live_channel(const struct lgn_current_recording *current,
                              const struct lgn_uri *channel, char live_channel[LGN_URI_MAX + 1])
{
    const struct lgn_catch_up_connection *connection = current->connection;
    const uint64_t flags = connection->options->flags;
    const bool is_near = lgn_archive_shares_driver(connection->archive);
    struct lgn_uri uri = current->recorded_channel;
    /* Only a replay brings times. */
    if (current->now.stop_position >= 0 || flags & LGN_CATCH_UP_REPLAY_ONLY ||
        lgn_archive_is_replicated_only(connection->archive) ||
        lgn_catch_up_is_on_standby(connection) ||
        (flags & LGN_CATCH_UP_TIMES && connection->archive->is_longeron) ||
        (!is_near && uri.media == LGN_MEDIA_IPC))
        return false;
    if (is_near) { /* Read what the recorder reads. */
        uri.spy = current->was_recorded_locally && uri.media == LGN_MEDIA_UDP;
    } else if (connection->options->channel && *connection->options->channel) {
        uri = *channel;
    } else if (!is_open_to_all(&uri)) {
        return false;
    } else if (lgn_uri_get(&uri, "control")) {
        lgn_uri_remove(&uri, "endpoint");
    }
    lgn_uri_remove(&uri, "tags");     /* A spy that matches by tag ignores the session id. */
    lgn_uri_remove(&uri, "reliable"); /* Gaps must be repaired, never padded over. */
    return lgn_uri_set_integer(&uri, "session-id", current->now.session_id) >= 0 &&
           lgn_uri_set(&uri, "tether", "false") >= 0 && lgn_uri_format(&uri, live_channel) >= 0;
}

bool lgn_following_can_join(const struct lgn_current_recording *current,
                            const struct lgn_uri *channel)
{
    char live_channel[LGN_URI_MAX + 1];
    return find_live_channel(current, channel, live_channel);
}

/* ---- Taking messages ---- */

static bool find_author(struct lgn_following *following, int64_t position)
{
    while (following->run_end < position && following->next_run < following->runs.count) {
        const struct lgn_archive_run *run = &following->runs.items[following->next_run++];
        following->run_end = run->end;
        following->author = lgn_author_of(run->id, following->current->now.session_id);
    }
    return following->run_end >= position;
}

/* Returns 0, with a failure set, if it is not known who wrote the message. */
static inline __attribute__((always_inline)) int64_t
fingerprint_of(struct lgn_following *following, const struct lgn_message *message)
{
    if (LGN_LIKELY(find_author(following, message->position)))
        return lgn_fingerprint_of(following->current->recording.start_epoch_ms, following->author,
                                  message);
    following->failure = -ENODATA; /* The next runs have to be asked for. */
    return 0;
}

static inline enum lgn_action note_staged(struct lgn_following *following, int64_t position,
                                          int64_t fingerprint)
{
    if (following->failure < 0)
        return LGN_ABORT;
    following->staged_position = position;
    following->staged_fingerprint = fingerprint;
    return LGN_CONTINUE;
}

static enum lgn_action stage_message(void *context, const struct lgn_message *message)
{
    struct lgn_following *following = context;
    struct lgn_outlet *outlet = following->outlet;
    if (message->position <= following->staged_position)
        return LGN_CONTINUE; /* The replay has delivered it. */
    if (!lgn_message_queue_has_room(outlet->queue))
        return LGN_ABORT;
    const struct lgn_known_recording *recording = &following->current->recording;
    const int64_t fingerprint = fingerprint_of(following, message);
    if (LGN_LIKELY(fingerprint))
        following->failure = lgn_message_queue_stage(
            outlet->queue, message, recording->id,
            lgn_places_mark(&outlet->places, recording, fingerprint),
            following->has_times ? lgn_replay_time(following->replay) : LGN_NO_TIME);
    return note_staged(following, message->position, fingerprint);
}

static enum lgn_action hold_message(void *context, const struct lgn_message *message)
{
    struct lgn_following *following = context;
    struct lgn_followed *followed = following->followed;
    const bool has_times = following->has_times;
    const struct lgn_held_message held = {
        .message = *message,
        .fingerprint = fingerprint_of(following, message),
        .time_ns = has_times ? lgn_replay_time(following->replay) : LGN_NO_TIME,
        .order_ns = has_times ? lgn_replay_order(following->replay) : LGN_NO_TIME};
    if (LGN_LIKELY(held.fingerprint))
        following->failure = lgn_read_ahead_stage(&followed->ahead, &held);
    followed->read_order_ns = held.order_ns;
    followed->is_untimed = held.order_ns == LGN_NO_TIME;
    const enum lgn_action action = note_staged(following, message->position, held.fingerprint);
    return action == LGN_CONTINUE && followed->ahead.staged >= following->outlet->read_ahead_limit
               ? LGN_BREAK
               : action;
}

static void queue_gap(struct lgn_outlet *outlet, const struct lgn_known_recording *recording,
                      const struct lgn_gap *gap)
{
    const int64_t mark = lgn_places_mark(&outlet->places, recording, recording->start_epoch_ms);
    lgn_message_queue_stage_gap(outlet->queue,
                                (struct lgn_cursor){recording->id, gap->to_position, mark}, gap);
}

/* The replay tells of one gap in a poll, and of nothing else. */
static void stage_gap(void *context, const struct lgn_gap *gap)
{
    struct lgn_following *following = context;
    const struct lgn_held_message held = {
        .message = {.data = gap, .length = sizeof *gap, .position = gap->to_position},
        .order_ns = following->followed->read_order_ns,
        .is_gap = true};
    if (following->way == LGN_FOLLOW_ALONE)
        queue_gap(following->outlet, &following->current->recording, gap);
    else
        following->failure = lgn_read_ahead_stage(&following->followed->ahead, &held);
    note_staged(following, gap->to_position, 0);
}

static void note_queued(struct lgn_current_recording *current, struct lgn_outlet *outlet,
                        int64_t position, int64_t fingerprint)
{
    struct lgn_catch_up_connection *connection = current->connection;
    struct lgn_known_recording *recording = &current->recording;
    lgn_places_move(&outlet->places, recording, position,
                    fingerprint ? fingerprint : recording->start_epoch_ms);
    connection->has_read_any = true;
    lgn_catch_up_note_progress(connection, recording->id);
}

int lgn_followed_release(struct lgn_followed *followed, struct lgn_outlet *outlet)
{
    const struct lgn_known_recording *recording = &followed->current.recording;
    struct lgn_held_message *held = lgn_read_ahead_peek(&followed->ahead);
    held->message.data = held + 1;
    int rc = 0;
    if (LGN_UNLIKELY(held->is_gap))
        queue_gap(outlet, recording, held->message.data);
    else
        rc = lgn_message_queue_stage(outlet->queue, &held->message, recording->id,
                                     lgn_places_mark(&outlet->places, recording, held->fingerprint),
                                     held->time_ns);
    if (rc < 0)
        return rc;
    note_queued(&followed->current, outlet, held->message.position, held->fingerprint);
    lgn_read_ahead_take(&followed->ahead);
    return 0;
}

/* If this process was frozen, the driver may have reused a log while we copied from it. It says so
 * first, so what we copied is sound if all its news is good. `image` is NULL for the replay. */
static int settle(struct lgn_following *following, const struct lgn_image *image)
{
    struct lgn_current_recording *current = following->current;
    struct lgn_read_ahead *ahead = &following->followed->ahead;
    if (following->staged_position == current->position)
        return following->failure;
    int rc = 1;
    while (rc > 0)
        rc = lgn_client_poll(following->connection->client);
    if (rc < 0 || (image && lgn_image_is_closed(image))) {
        lgn_message_queue_discard(following->outlet->queue);
        ahead->staged = ahead->kept;
        following->staged_position = current->position;
        return rc < 0 ? rc : following->failure;
    }
    LGN_ASSERT(!image || !following->has_counter || current->position < following->recorded);
    current->position = following->staged_position;
    current->fingerprint = following->staged_fingerprint;
    current->is_end_new = current->recording.was_read = true;
    current->recording.read_session_id = current->now.session_id;
    if (ahead->staged > ahead->kept) {
        ahead->kept = ahead->staged;
    } else {
        lgn_message_queue_publish(following->outlet->queue);
        note_queued(current, following->outlet, current->position, current->fingerprint);
    }
    return following->failure;
}

static int track_recorder(struct lgn_following *following)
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
    } else if ((following->can_join || following->way != LGN_FOLLOW_ALONE) &&
               !following->has_stopped && following->now_ns >= following->query_at_ns) {
        return lgn_archive_position_async(following->connection->archive,
                                          following->current->recording.id, LGN_POSITION_ACTIVE,
                                          &following->answer, &following->query);
    } else {
        return 0;
    }
    /* It falls only if the recording was cut back and extended between two answers. */
    following->has_stopped = following->has_stopped || recorded < 0 ||
                             (!following->has_counter && recorded < following->recorded);
    following->recorded = lgn_max(following->recorded, recorded);
    return 0;
}

/* ---- The live stream ---- */

static void leave_live(struct lgn_following *following)
{
    struct lgn_followed *followed = following->followed;
    lgn_request_cancel(following->joining);
    lgn_subscription_close(following->subscription);
    following->joining = NULL;
    following->subscription = NULL;
    following->held_since_ns = 0;
    /* Each try can hold the publisher for a moment, so a reader that keeps failing tries less. */
    const bool lasted =
        following->is_live && following->now_ns - following->live_since_ns > REJOIN_MAX_NS;
    followed->rejoin_delay_ns =
        lasted ? REJOIN_MIN_NS
               : lgn_min(lgn_max(2 * followed->rejoin_delay_ns, REJOIN_MIN_NS), REJOIN_MAX_NS);
    followed->rejoin_due_ns = following->now_ns + followed->rejoin_delay_ns;
}

static void join_if_near(struct lgn_following *following)
{
    struct lgn_current_recording *current = following->current;
    int rc = 0;
    if (following->joining)
        rc = lgn_request_poll_in_place(&following->joining);
    else if (following->can_join && !following->has_stopped &&
             following->now_ns >= following->followed->rejoin_due_ns &&
             following->outlet->may_join &&
             following->recorded - current->position <= current->now.term_length / 2 &&
             lgn_outlet_is_open(following->outlet))
        rc = lgn_add_subscription_async(following->connection->client, following->live_channel,
                                        current->now.stream_id, NULL, &following->subscription,
                                        &following->joining);
    if (rc < 0 && rc != -EINPROGRESS)
        leave_live(following); /* The replay does as well, where a port is taken, say. */
}

static bool is_our_stream(const struct lgn_following *following, const struct lgn_image *image)
{
    const struct lgn_image_info *info = lgn_image_info(image);
    const struct lgn_recording_info *recording = &following->current->now;
    return info->session_id == recording->session_id &&
           info->initial_term_id == recording->initial_term_id &&
           info->term_length == recording->term_length;
}

static bool holds_publisher(struct lgn_following *following, const struct lgn_image *image,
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
    return held_ns >= HOLD_MAX_NS || (lags && (following->is_live || held_ns >= JOIN_GRACE_NS));
}

static void close_replay(struct lgn_following *following)
{
    lgn_replay_close(following->replay);
    following->replay = NULL;
    following->has_times = false;
}

/* Returns the work done, having left the live stream if it had to. */
static int read_live(struct lgn_following *following)
{
    struct lgn_image *image = lgn_next_image(following->subscription, NULL);
    if (following->has_stopped || (image ? !is_our_stream(following, image) : following->is_live)) {
        leave_live(following);
        return 1;
    }
    if (!image)
        return 0;
    /* Once we are past where it joined, our next message is whole in the image. */
    if (!following->is_live && following->current->position >= lgn_image_position(image) &&
        following->current->position > following->split_at) {
        close_replay(following);
        following->is_live = true;
        following->live_since_ns = following->now_ns;
    }
    /* The replay shows whether the recording lacks it too. */
    if (lgn_image_stop_at_loss(image) && following->is_live) {
        leave_live(following);
        return 1;
    }
    const int64_t limit = following->has_counter ? following->recorded : INT64_MAX;
    const bool may_read = following->is_live && !following->outlet->is_held &&
                          !lgn_read_ahead_peek(&following->followed->ahead);
    const int count =
        may_read ? lgn_image_poll_controlled(image, stage_message, following, BATCH, limit) : 0;
    const int rc = settle(following, image);
    const bool is_stuck = !may_read || !lgn_outlet_is_open(following->outlet);
    if (lgn_image_is_closed(image) || holds_publisher(following, image, is_stuck && count == 0))
        leave_live(following);
    return rc < 0 ? rc : count;
}

/* ---- The replay ---- */

/* It reads further than one batch ahead only to be rid of the replay. */
static bool wants_replayed(const struct lgn_following *following)
{
    const struct lgn_read_ahead *ahead = &following->followed->ahead;
    if (following->way == LGN_FOLLOW_ALONE)
        return lgn_outlet_is_open(following->outlet);
    return ahead->kept == 0 || ((following->yields_by_ns || following->subscription) &&
                                ahead->kept < following->outlet->read_ahead_limit);
}

static int read_replay(struct lgn_following *following)
{
    if (!wants_replayed(following))
        return 0;
    const int count = lgn_replay_poll_controlled(
        following->replay, following->way == LGN_FOLLOW_ALONE ? stage_message : hold_message,
        following, BATCH);
    following->scanned = lgn_replay_position(following->replay);
    const int rc = count < 0 ? 0 : settle(following, NULL);
    if (rc < 0)
        return rc;
    /* The replay need not end at the stop: it goes on into an extension that comes soon enough. */
    const bool is_at_stop = count >= 0 && following->has_stopped &&
                            following->scanned >= following->recorded &&
                            !lgn_replay_is_passing_gap(following->replay);
    if (count == -ENODATA ||
        (is_at_stop && following->scanned == following->current->now.stop_position))
        following->current->finished_at = following->scanned;
    return is_at_stop ? -ENODATA : count;
}

/* One that is about to join the live stream is given a moment, after which it needs no replay. */
static bool has_yielded(const struct lgn_following *following)
{
    const bool is_joining = following->joining || following->subscription;
    return following->yields_by_ns &&
           (!wants_replayed(following) ||
            (following->scanned >= following->recorded && !following->has_stopped &&
             (!is_joining || following->now_ns >= following->yields_by_ns)));
}

int lgn_following_work(struct lgn_following *following, int64_t now_ns)
{
    following->now_ns = now_ns;
    int rc = track_recorder(following);
    if (rc >= 0 && following->replay)
        rc = read_replay(following);
    if (rc < 0)
        return rc;
    if (!following->subscription)
        join_if_near(following);
    const int live = following->subscription ? read_live(following) : 0;
    if (live < 0)
        return live;
    if (following->replay && has_yielded(following))
        close_replay(following);
    const bool is_over = following->is_live
                             ? !following->subscription
                             : !following->replay && lgn_following_is_behind(following);
    return is_over ? -ENODATA : rc + live;
}

void lgn_following_watch(const struct lgn_following *following, struct lgn_sleeper *sleeper)
{
    if (following->held_since_ns || (following->replay && following->yields_by_ns))
        lgn_sleeper_wake_by(sleeper, following->now_ns + LGN_MS);
    if (following->replay && wants_replayed(following))
        lgn_replay_watch(following->replay, sleeper);
    if (following->subscription)
        lgn_subscription_watch(following->subscription, sleeper);
    if ((following->subscription || !following->replay) && following->has_counter)
        lgn_rec_counter_watch(&following->counter, sleeper);
}

/* ---- Starting ---- */

static uint64_t last_run_of(const struct lgn_archive_runs *runs)
{
    return runs->count > 0 ? runs->items[runs->count - 1].id : 0;
}

static int open_replay(struct lgn_following *following, struct lgn_archive_runs *before)
{
    struct lgn_catch_up_connection *connection = following->connection;
    struct lgn_current_recording *current = following->current;
    const uint64_t flags = connection->options->flags;
    following->has_times =
        (flags & LGN_CATCH_UP_TIMES && connection->archive->is_longeron) ||
        (following->way == LGN_FOLLOW_MERGED && lgn_archive_knows_order(connection->archive));
    const struct lgn_replay_options *options =
        LGN_REPLAY_OPTIONS(.position = current->position,
                           .flags = LGN_REPLAY_FOLLOW |
                                    (current->fingerprint ? LGN_REPLAY_AT_FRAME : 0) |
                                    (following->has_times ? LGN_REPLAY_TIMES : 0) |
                                    (flags & LGN_CATCH_UP_SKIP_GAPS ? LGN_REPLAY_SKIP_GAPS : 0),
                           .channel = connection->options->replay_channel, .on_missing = stage_gap,
                           .context = following);
    struct lgn_assembler fragments = {0};
    int rc = lgn_current_read_split(current, following->outlet->places.passed, &fragments);
    following->split_at = fragments.bytes ? current->position : -1;
    if (rc == 0)
        rc = lgn_current_ask_runs(current, before);
    if (rc == 0)
        rc = LGN_CATCH_UP_ASK(connection, lgn_archive_replay_async, current->recording.id, options,
                              &following->replay);
    if (rc == 0) {
        lgn_replay_set_ids(following->replay, current->now.session_id, current->now.stream_id);
        lgn_replay_give_fragments(following->replay, &fragments);
    }
    lgn_assembler_free(&fragments);
    return rc;
}

int lgn_following_start(struct lgn_following *following, struct lgn_followed *followed,
                        struct lgn_outlet *outlet, enum lgn_follow_way way,
                        const struct lgn_uri *channel)
{
    struct lgn_current_recording *current = &followed->current;
    struct lgn_catch_up_connection *connection = current->connection;
    LGN_ASSERT(!following->followed && !lgn_read_ahead_peek(&followed->ahead));
    *following = (struct lgn_following){
        .followed = followed,
        .current = current,
        .connection = connection,
        .outlet = outlet,
        .way = way,
        .started_ns = lgn_monotonic_ns(),
        .staged_position = current->position,
        .scanned = current->position,
        .split_at = current->recording.is_split ? current->recording.start_position : -1,
        .counter = lgn_archive_is_replicated_only(connection->archive)
                       ? (struct lgn_rec_counter){0}
                       : lgn_rec_counter_find(connection->archive, LGN_TYPE_REC_POSITION,
                                              current->recording.id),
        .has_stopped = current->now.stop_position >= 0,
        .recorded = current->end,
    };
    following->has_counter = following->counter.archive != NULL;
    following->can_join = find_live_channel(current, channel, following->live_channel);
    struct lgn_archive_runs before = {0};
    int rc = way == LGN_FOLLOW_IDLE ? 0 : open_replay(following, &before);
    /* A run that began meanwhile may or may not have written what the replay brings. */
    if (rc == 0)
        rc = lgn_current_ask_runs(current, &following->runs);
    const bool is_cut =
        current->is_proved_by_run
            ? following->runs.reach < current->position
            : current->checked_run && following->runs.items[0].id != current->checked_run;
    /* Position 0 means the start, which may have just moved. */
    const bool has_changed =
        following->replay && (last_run_of(&before) != last_run_of(&following->runs) ||
                              lgn_replay_position(following->replay) != current->position);
    if (rc == 0 && !is_cut && !has_changed)
        return 1;
    lgn_following_stop(following);
    return rc;
}

void lgn_following_stop(struct lgn_following *following)
{
    lgn_request_cancel(following->joining);
    lgn_subscription_close(following->subscription);
    lgn_request_cancel(following->query);
    lgn_replay_close(following->replay);
    *following = (struct lgn_following){0};
}
