#include "archive/standby/upstream.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/standby/address.h"
#include "archive/standing/file.h"
#include "base/log.h"
#include "base/login.h"
#include "base/text.h"

#define RETRY_NS (250 * LGN_MS)
#define GREETING_INTERVAL_NS (2 * LGN_SECOND)
#define REFUSED_RETRY_NS (5 * LGN_SECOND)

enum { MESSAGES_PER_POLL = 4096 };

static struct lgn_archive_catalog *catalog_of(const struct lgn_upstream *upstream)
{
    return upstream->member->catalog;
}

static struct lgn_archive_context *archive_of(const struct lgn_upstream *upstream)
{
    return catalog_of(upstream)->archive;
}

/* ---- What the follower needs, so that readers can follow the copies ---- */

static struct lgn_upstream *upstream_of(struct lgn_follower *follower)
{
    return LGN_CONTAINER_OF(follower, struct lgn_upstream, follower);
}

static int submit(struct lgn_follower *follower, struct lgn_job *job)
{
    return lgn_submit_search(catalog_of(upstream_of(follower)), job);
}

static void wake_intake(struct lgn_follower *follower)
{
    lgn_session_worker_ring(&upstream_of(follower)->recorder->worker);
}

static bool is_read(struct lgn_follower *follower, int64_t id, int64_t position, bool stops)
{
    const struct lgn_open_recording *open =
        lgn_open_recording_find(catalog_of(upstream_of(follower)), id);
    bool is_found = false;
    struct lgn_replay_session *replay = NULL;
    for (size_t i = 0; open && (replay = lgn_list_at(&open->replays, i)); i++) {
        if (lgn_replay_session_position(replay) >= position)
            continue;
        is_found = true;
        if (!stops || lgn_replay_session_is_stopping(replay))
            continue;
        lgn_set_errmsg("the rest of recording %" PRId64 "'s replay is not on the primary, so this "
                       "standby has dropped it too; list the recording to see what it has now",
                       id);
        lgn_reply_error(&replay->requester, LGN_ARC_ERROR_GENERIC);
        lgn_replay_session_stop(replay);
    }
    return is_found;
}

static int show(struct lgn_follower *follower, struct lgn_incoming *incoming, int64_t position)
{
    struct lgn_upstream *upstream = upstream_of(follower);
    struct lgn_open_recording *open =
        lgn_open_recording_obtain(catalog_of(upstream), incoming->entry.id);
    if (!open)
        return lgn_fail_no_memory();
    open->is_copied = true;
    atomic_store(&open->written, position);
    atomic_store(&open->recorded, position);
    incoming->shown_written = &open->written;
    incoming->shown_recorded = &open->recorded;
    lgn_replays_resume_bounded(upstream->confirmation->replays, open);
    return 0;
}

static void hide(struct lgn_follower *follower, int64_t id)
{
    struct lgn_upstream *upstream = upstream_of(follower);
    struct lgn_open_recording *open = lgn_open_recording_find(catalog_of(upstream), id);
    lgn_replays_set_stop(upstream->confirmation->replays, open, atomic_load(&open->recorded));
    open->is_copied = false;
    lgn_open_recording_release(catalog_of(upstream), open);
}

static void show_replicated(struct lgn_follower *follower, int64_t id)
{
    lgn_confirmation_show(upstream_of(follower)->confirmation, id);
}

/* A reader checks its place when it connects, so each is made to. */
static void end_sessions(struct lgn_follower *follower)
{
    lgn_control_sessions_end_all(upstream_of(follower)->sessions);
}

static const struct lgn_follower_ops OPS = {.submit = submit,
                                            .wake_intake = wake_intake,
                                            .is_read = is_read,
                                            .show = show,
                                            .hide = hide,
                                            .replicated = show_replicated,
                                            .cut = end_sessions};

/* ---- The standing recordings ---- */

static void write_texts(struct lgn_job *job)
{
    struct lgn_upstream *upstream = LGN_CONTAINER_OF(job, struct lgn_upstream, job);
    const struct lgn_archive_config *config = &archive_of(upstream)->config;
    upstream->outcome.error = 0;
    lgn_outcome_note(&upstream->outcome,
                     lgn_standing_files_take(lgn_store_disk(catalog_of(upstream)->store),
                                             lgn_copy_queue_bytes(&upstream->writing),
                                             config->declared, config->declared_count));
}

static void on_texts_written(struct lgn_job *job)
{
    struct lgn_upstream *upstream = LGN_CONTAINER_OF(job, struct lgn_upstream, job);
    upstream->is_writing = false;
    lgn_copy_queue_free(&upstream->writing);
    lgn_outcome_note(&upstream->follower.failure, lgn_outcome_raise(&upstream->outcome));
}

static void keep_texts(struct lgn_upstream *upstream)
{
    if (!upstream->has_texts || upstream->is_writing)
        return;
    upstream->writing = upstream->texts;
    upstream->texts = (struct lgn_copy_queue){0};
    upstream->has_texts = false;
    upstream->is_writing = true;
    upstream->job = (struct lgn_job){.run = write_texts, .done = on_texts_written};
    lgn_worker_submit(upstream->worker, &upstream->job);
}

/* ---- Ending ---- */

static int disconnect(struct lgn_upstream *upstream)
{
    lgn_lookup_end(&upstream->lookup);
    lgn_request_cancel(upstream->connecting);
    lgn_copy_source_close(&upstream->source);
    lgn_archive_close(upstream->session);
    free(upstream->channels);
    archive_of(upstream)->control_publications--;
    upstream->connecting = NULL;
    upstream->session = NULL;
    upstream->channels = NULL;
    upstream->is_final = false;
    upstream->state = LGN_UPSTREAM_IDLE;
    upstream->tries++;
    return 1;
}

static int end(struct lgn_upstream *upstream)
{
    if (upstream->state == LGN_UPSTREAM_IDLE || upstream->state == LGN_UPSTREAM_ENDING)
        return 0;
    if (upstream->state != LGN_UPSTREAM_RUNNING)
        return disconnect(upstream);
    lgn_follower_stop(&upstream->follower);
    upstream->state = LGN_UPSTREAM_ENDING;
    return 1;
}

static int when_ending(struct lgn_upstream *upstream)
{
    struct lgn_follower *follower = &upstream->follower;
    const int work = lgn_follower_poll(follower, archive_of(upstream)->now.ns);
    keep_texts(upstream);
    if (!lgn_follower_is_settled(follower) || upstream->is_writing)
        return work;
    if (!atomic_exchange(&upstream->receiver.must_end, true))
        wake_intake(follower);
    if (upstream->receiver.is_away)
        return work;
    /* From here on, it is not known whether the primary has been listening. */
    lgn_store_end_listening(follower->store, upstream->heard_ms);
    upstream->member->membership.heard_ms = upstream->heard_ms;
    lgn_follower_close(follower);
    return disconnect(upstream);
}

static int fail(struct lgn_upstream *upstream, int code)
{
    const bool is_refused = code == -EACCES || code == -EPERM || code == -ENOTRECOVERABLE;
    const struct lgn_outcome last = upstream->problem;
    upstream->problem.error = 0;
    lgn_outcome_note(&upstream->problem,
                     lgn_fail(code, "cannot %s %s: %s%s",
                              upstream->only_greets ? "compare epochs with" : "follow",
                              upstream->target, lgn_errmsg(),
                              code == -EACCES ? "; give this server --login-file" : ""));
    const bool is_news = !last.error || strcmp(last.message, upstream->problem.message) != 0;
    if (is_news && !upstream->is_released && (!upstream->only_greets || is_refused))
        lgn_log(LGN_LOG_WARNING, "archive: %s", upstream->problem.message);
    upstream->retry_ns =
        lgn_archive_deadline(archive_of(upstream), is_refused              ? REFUSED_RETRY_NS
                                                   : upstream->only_greets ? GREETING_INTERVAL_NS
                                                                           : RETRY_NS);
    return end(upstream);
}

/* ---- Following ---- */

static int take_clock(struct lgn_upstream *upstream, struct lgn_span body)
{
    struct lgn_clock_history history;
    const int rc = lgn_copy_clock_decode(&history, body);
    if (rc == 0)
        lgn_wall_clock_adopt(catalog_of(upstream)->clock, &history);
    return rc;
}

static int take_hold(struct lgn_upstream *upstream, struct lgn_span body)
{
    struct lgn_hold hold;
    const int rc = lgn_copy_hold_decode(&hold, body);
    if (rc == 0)
        lgn_hold_keeper_follow(&catalog_of(upstream)->hold, &hold);
    return rc;
}

static int take(struct lgn_upstream *upstream, const struct lgn_copy_message *message,
                struct lgn_span body)
{
    switch (message->type) {
    case LGN_COPY_CLOCK:
        return take_clock(upstream, body);
    case LGN_COPY_HOLD:
        return take_hold(upstream, body);
    case LGN_COPY_STANDING:
        lgn_copy_queue_free(&upstream->texts);
        upstream->has_texts = lgn_copy_queue_append(&upstream->texts, body.bytes, body.length) == 0;
        return upstream->has_texts ? 0 : -ENOMEM;
    case LGN_COPY_BEAT:
        upstream->lag_bytes = message->position;
        upstream->lag_ns = message->end;
        return 0;
    case LGN_COPY_FINAL:
        upstream->is_final = true;
        return 0;
    case LGN_COPY_RELEASED:
        upstream->is_released = true;
        return 0;
    default:
        return lgn_follower_take(&upstream->follower, message, body);
    }
}

static int take_messages(struct lgn_upstream *upstream)
{
    struct lgn_copy_message message;
    struct lgn_span body;
    int count = 0;
    for (int rc = 0; count < MESSAGES_PER_POLL; count++) {
        if ((rc = lgn_copy_queue_take(&upstream->source.inbox, &message, &body)) <= 0)
            return rc < 0 ? rc : count;
        upstream->follower.heard_ms = upstream->heard_ms = lgn_epoch_ms(archive_of(upstream)->now);
        if ((rc = take(upstream, &message, body)) < 0)
            return rc;
    }
    return count;
}

static void note_completeness(struct lgn_upstream *upstream)
{
    struct lgn_follower *follower = &upstream->follower;
    struct lgn_membership *own = &upstream->member->membership;
    if (follower->is_complete)
        own->flags = LGN_MEMBER_IS_COMPLETE;
    else if (follower->lacks_confirmed)
        own->flags &= ~(uint32_t)LGN_MEMBER_IS_COMPLETE;
    if (follower->is_complete && !upstream->has_caught_up) {
        lgn_log(LGN_LOG_INFO, "archive: it has caught up with the primary at %s, having copied %s",
                upstream->target, lgn_bytes_text(atomic_load(&follower->intake.bytes)).text);
        upstream->has_caught_up = true;
        follower->has_own_tail = false;
    }
}

static int when_running(struct lgn_upstream *upstream)
{
    struct lgn_follower *follower = &upstream->follower;
    const int64_t now_ns = archive_of(upstream)->now.ns;
    const int work = lgn_follower_poll(follower, now_ns);
    struct lgn_outcome link = {0};
    const int polled = lgn_copy_source_poll(&upstream->source, &follower->outbox, now_ns);
    lgn_outcome_note(&link, polled);
    const int taken = take_messages(upstream); /* What came before a failure still counts. */
    if (taken < 0 || link.error || follower->failure.error)
        return taken < 0 ? taken : lgn_outcome_raise(link.error ? &link : &follower->failure);
    if (upstream->source.image &&
        !atomic_exchange(&upstream->receiver.image, upstream->source.image))
        wake_intake(follower);
    keep_texts(upstream);
    note_completeness(upstream);
    return work + polled + taken;
}

static int when_saving(struct lgn_upstream *upstream)
{
    struct lgn_member *member = upstream->member;
    struct lgn_archive_context *archive = archive_of(upstream);
    struct lgn_copy_queue beats = {0};
    int rc = lgn_copy_source_poll(&upstream->source, &beats, archive->now.ns);
    lgn_copy_queue_free(&beats);
    if (rc >= 0 && member->failure.error && !lgn_member_is_saved(member))
        rc = lgn_outcome_raise(&member->failure);
    /* What a crash has left must be durable before the primary is told that it is here. */
    if (rc < 0 || !lgn_member_is_saved(member) || !lgn_store_is_idle(catalog_of(upstream)->store))
        return rc;
    upstream->heard_ms = lgn_epoch_ms(archive->now);
    upstream->follower =
        (struct lgn_follower){.ops = &OPS,
                              .store = catalog_of(upstream)->store,
                              .log_prefix = "archive: ",
                              .prunes = true,
                              .has_own_tail = member->membership.flags & LGN_MEMBER_HAS_OWN_TAIL,
                              .heard_ms = upstream->heard_ms};
    lgn_follower_open(&upstream->follower);
    lgn_parcel_receiver_start(&upstream->receiver, &upstream->recorder->worker,
                              &upstream->confirmation->replays->replayer->worker,
                              &upstream->follower.intake);
    if (upstream->follower.has_own_tail)
        end_sessions(&upstream->follower);
    lgn_log(LGN_LOG_INFO, "archive: it is the standby of %s, at epoch %" PRId64, upstream->target,
            member->membership.epoch.number);
    upstream->state = LGN_UPSTREAM_RUNNING;
    upstream->problem.error = 0;
    upstream->has_caught_up = false;
    return 1;
}

static int join(struct lgn_upstream *upstream)
{
    struct lgn_membership *own = &upstream->member->membership;
    const struct lgn_greeting *peer = &upstream->peer;
    if (peer->member_id == own->member_id)
        return lgn_fail(-EINVAL, "that is this server; name the other one");
    const int rc = lgn_greeting_check(peer, own, lgn_store_is_blank(catalog_of(upstream)->store));
    if (rc < 0)
        return rc;
    if (own->part == LGN_PART_PRIMARY || own->archive_id != peer->archive_id)
        own->flags = own->archive_id == peer->archive_id ? LGN_MEMBER_HAS_OWN_TAIL : 0;
    if (own->part == LGN_PART_BACKUP)
        own->flags = 0;
    own->part = LGN_PART_STANDBY;
    own->archive_id = peer->archive_id;
    own->epoch = peer->epoch;
    lgn_format(own->peer, sizeof own->peer, "%s", upstream->target);
    lgn_member_save(upstream->member);
    upstream->state = LGN_UPSTREAM_SAVING;
    return 1;
}

static int when_greeting(struct lgn_upstream *upstream)
{
    struct lgn_copy_queue beats = {0};
    struct lgn_copy_message message;
    struct lgn_span body;
    const int work = lgn_copy_source_poll(&upstream->source, &beats, archive_of(upstream)->now.ns);
    lgn_copy_queue_free(&beats);
    int rc = work < 0 ? work : lgn_copy_queue_take(&upstream->source.inbox, &message, &body);
    if (rc <= 0)
        return rc < 0 ? rc : work;
    if ((rc = lgn_greeting_decode(&upstream->peer, body)) < 0)
        return rc;
    if (!upstream->only_greets)
        return join(upstream);
    upstream->has_greeting = true;
    upstream->problem.error = 0;
    upstream->retry_ns = lgn_archive_deadline(archive_of(upstream), GREETING_INTERVAL_NS);
    return disconnect(upstream);
}

/* ---- Connecting ---- */

static int when_connecting(struct lgn_upstream *upstream)
{
    int rc = lgn_pending_poll(&upstream->connecting);
    if (rc < 0)
        return rc == -EINPROGRESS ? 0 : rc;
    char channel[LGN_URI_MAX + 1];
    struct lgn_greeting greeting = lgn_member_greeting(
        upstream->member, upstream->only_greets ? LGN_PART_PRIMARY : LGN_PART_STANDBY);
    greeting.is_blank = lgn_store_is_blank(catalog_of(upstream)->store);
    if ((rc = lgn_uri_format(&upstream->channels->replay, channel)) < 0 ||
        (rc = lgn_copy_source_open(&upstream->source, upstream->session,
                                   upstream->only_greets ? NULL : channel, &greeting,
                                   archive_of(upstream)->now.ns)) < 0)
        return rc;
    upstream->state = LGN_UPSTREAM_GREETING;
    return 1;
}

struct question {
    struct lgn_replication_channels channels;
    char login_file[PATH_MAX], login[LGN_PEER_LOGIN_MAX];
};

/* The login is read for each connection, so it can be changed without a restart. */
static int look_up(void *context)
{
    struct question *question = context;
    const int rc =
        *question->login_file
            ? lgn_login_file_read(question->login_file, question->login, sizeof question->login)
            : 0;
    return rc < 0 || lgn_replication_channels_is_complete(&question->channels)
               ? rc
               : lgn_replication_channels_complete(&question->channels);
}

static int connect_to_peer(struct lgn_upstream *upstream, const struct question *question)
{
    const struct lgn_archive_context *archive = archive_of(upstream);
    const struct lgn_span login = lgn_login_line(question->login);
    if (!(upstream->channels = malloc(sizeof *upstream->channels)))
        return lgn_fail_no_memory();
    *upstream->channels = question->channels;
    upstream->state = LGN_UPSTREAM_CONNECTING;
    return lgn_archive_connect_async(
        archive->client,
        LGN_ARCHIVE_OPTIONS(.control_channel = question->channels.control,
                            .control_stream_id = (int32_t)archive->config.control_stream_id,
                            .response_channel = question->channels.response,
                            .response_stream_id =
                                (int32_t)archive->config.control_response_stream_id,
                            .timeout_ns = LGN_STANDBY_TIMEOUT_NS, .name = "standby",
                            .credentials = {login.bytes, login.length}),
        &upstream->session, &upstream->connecting);
}

static int when_looking_up(struct lgn_upstream *upstream)
{
    struct question question;
    int64_t took_ns = 0;
    (void)lgn_lookups_collect(upstream->lookups);
    int rc = lgn_lookup_finish(&upstream->lookup, &question, &took_ns);
    if (rc == LGN_LOOKUP_PENDING)
        return 0;
    if (rc == 0)
        rc = connect_to_peer(upstream, &question);
    explicit_bzero(question.login, sizeof question.login);
    return rc < 0 ? rc : 1;
}

static int when_idle(struct lgn_upstream *upstream)
{
    struct lgn_archive_context *archive = archive_of(upstream);
    if (!*upstream->target || archive->now.ns < upstream->retry_ns || archive->is_rescuing)
        return 0;
    upstream->state = LGN_UPSTREAM_LOOKING_UP;
    upstream->is_released = false;
    archive->control_publications++;
    struct question question = {0};
    char channel[LGN_URI_MAX + 1];
    lgn_format(question.login_file, sizeof question.login_file, "%s",
               lgn_is_set(archive->config.login_file) ? archive->config.login_file : "");
    int rc = lgn_peer_channel(channel, upstream->target);
    if (rc == 0)
        rc = lgn_replication_channels_init(
            &question.channels,
            &(struct lgn_archive_message){
                .channel = lgn_span_of(channel), .channel_tag = -1, .subscription_tag = -1},
            &archive->config, 0);
    if (rc == 0 && !upstream->lookups)
        rc = lgn_lookups_open(&upstream->lookups, true, lgn_archive_wake, archive);
    if (rc == 0)
        rc = lgn_lookup_start(&upstream->lookup, upstream->lookups, look_up, &question,
                              sizeof question);
    return rc < 0 ? rc : 1;
}

/* ---- The whole ---- */

void lgn_upstream_aim(struct lgn_upstream *upstream, const char *target, bool only_greets)
{
    if (strcmp(upstream->target, target) == 0 && upstream->only_greets == only_greets)
        return;
    end(upstream);
    lgn_format(upstream->target, sizeof upstream->target, "%s", target);
    upstream->only_greets = only_greets;
    upstream->retry_ns = 0;
    upstream->problem.error = 0;
}

void lgn_upstream_send(struct lgn_upstream *upstream, enum lgn_copy_type type)
{
    LGN_ASSERT(upstream->state == LGN_UPSTREAM_RUNNING);
    lgn_copy_queue_add(&upstream->follower.outbox, (struct lgn_copy_message){.type = type},
                       (struct lgn_span){0});
}

bool lgn_upstream_is_settled(const struct lgn_upstream *upstream)
{
    return upstream->state == LGN_UPSTREAM_RUNNING && !upstream->has_texts &&
           !upstream->is_writing && lgn_follower_is_settled(&upstream->follower) &&
           lgn_store_is_idle(upstream->follower.store);
}

int lgn_upstream_poll(struct lgn_upstream *upstream)
{
    static int (*const steps[])(struct lgn_upstream *) = {
        [LGN_UPSTREAM_IDLE] = when_idle,
        [LGN_UPSTREAM_LOOKING_UP] = when_looking_up,
        [LGN_UPSTREAM_CONNECTING] = when_connecting,
        [LGN_UPSTREAM_GREETING] = when_greeting,
        [LGN_UPSTREAM_SAVING] = when_saving,
        [LGN_UPSTREAM_RUNNING] = when_running,
        [LGN_UPSTREAM_ENDING] = when_ending,
    };
    const int rc = steps[upstream->state](upstream);
    return rc < 0 ? fail(upstream, rc) : rc;
}

void lgn_upstream_watch(const struct lgn_upstream *upstream, struct lgn_sleeper *sleeper)
{
    if (upstream->state == LGN_UPSTREAM_RUNNING) {
        lgn_copy_source_watch(&upstream->source, &upstream->follower.outbox, sleeper);
        lgn_sleeper_wake_by(sleeper, lgn_follower_due_ns(&upstream->follower));
    } else if (upstream->state != LGN_UPSTREAM_IDLE) {
        lgn_sleeper_keep_polling(sleeper);
    } else if (*upstream->target) {
        lgn_sleeper_wake_by(sleeper, upstream->retry_ns);
    }
}

void lgn_upstream_close(struct lgn_upstream *upstream)
{
    LGN_ASSERT(upstream->state == LGN_UPSTREAM_IDLE);
    lgn_lookups_close(upstream->lookups);
    lgn_copy_queue_free(&upstream->texts);
}
