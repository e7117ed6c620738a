#include "archive/standby/feeds.h"

#include <stdlib.h>

#include "archive/standing/file.h"
#include "base/log.h"
#include "base/text.h"
#include "wire/archive_channel.h"

/* The standby's own readers see what is replicated this much later. */
#define MARKS_INTERVAL_NS (10 * LGN_MS)

enum { BACKUPS_MAX = 8, CHUNKS_PER_POLL = 64, OUTBOX_MAX = 1 << 30, INBOX_MAX = 1 << 20 };

static struct lgn_feed_session *session_of(struct lgn_feed *feed)
{
    return LGN_CONTAINER_OF(feed, struct lgn_feed_session, feed);
}

static struct lgn_archive_context *archive_of(const struct lgn_feed_session *session)
{
    return session->feeds->catalog->archive;
}

static bool is_standbys(const struct lgn_feed_session *session)
{
    return session->follower.part == LGN_PART_STANDBY;
}

static void send_message(struct lgn_feed_session *session, struct lgn_copy_message message)
{
    lgn_copy_queue_add(&session->feed.outbox, message, (struct lgn_span){0});
}

/* ---- What a feed needs ---- */

static int64_t reach(struct lgn_feed *feed, const struct lgn_catalog_entry *entry)
{
    const struct lgn_open_recording *open =
        lgn_open_recording_find(session_of(feed)->feeds->catalog, entry->id);
    return open && (open->recording || open->is_copied) ? atomic_load(&open->written) : -1;
}

static int submit(struct lgn_feed *feed, struct lgn_job *job)
{
    return lgn_submit_search(session_of(feed)->feeds->catalog, job);
}

static const _Atomic int64_t *follow(struct lgn_feed *feed, int64_t id)
{
    struct lgn_open_recording *open =
        lgn_open_recording_obtain(session_of(feed)->feeds->catalog, id);
    if (open)
        atomic_fetch_add(&open->feeds, 1);
    return open ? &open->written : NULL;
}

static void unfollow(struct lgn_feed *feed, int64_t id)
{
    struct lgn_archive_catalog *catalog = session_of(feed)->feeds->catalog;
    struct lgn_open_recording *open = lgn_open_recording_find(catalog, id);
    atomic_fetch_sub(&open->feeds, 1);
    lgn_open_recording_release(catalog, open);
}

static void wake_outlet(struct lgn_feed *feed)
{
    lgn_session_worker_ring(&session_of(feed)->feeds->replays->replayer->worker);
}

static void acknowledged(struct lgn_feed *feed, int64_t id, int64_t position)
{
    struct lgn_feed_session *session = session_of(feed);
    if (session == session->feeds->standby)
        lgn_confirmation_acknowledge(session->feeds->confirmation, id, position);
}

static const struct lgn_feed_ops OPS = {reach, submit, follow, unfollow, wake_outlet, acknowledged};

/* ---- The standing recordings ---- */

static void read_texts(struct lgn_job *job)
{
    struct lgn_feeds *feeds = LGN_CONTAINER_OF(job, struct lgn_feeds, job);
    feeds->result = lgn_standing_files_give(lgn_store_disk(feeds->catalog->store),
                                            lgn_copy_queue_append, &feeds->reading);
}

static void on_texts_read(struct lgn_job *job)
{
    struct lgn_feeds *feeds = LGN_CONTAINER_OF(job, struct lgn_feeds, job);
    feeds->is_reading = false;
    lgn_copy_queue_free(&feeds->texts);
    feeds->texts = feeds->reading;
    feeds->reading = (struct lgn_copy_queue){0};
    feeds->texts_version = feeds->reading_version;
    struct lgn_feed_session *session = NULL;
    LGN_LIST_EACH (session, &feeds->sessions) {
        if (feeds->result < 0) {
            lgn_set_errmsg("the source cannot read its standing recordings: %s",
                           strerror(-feeds->result));
            lgn_feed_session_end(session);
        } else if (session->feed.listings > 0 && is_standbys(session)) {
            lgn_feed_send_standing(&session->feed, lgn_copy_queue_bytes(&feeds->texts));
        }
    }
}

static void keep_texts(struct lgn_feeds *feeds)
{
    feeds->wanted_version += feeds->file_changes != feeds->standings->file_changes;
    feeds->file_changes = feeds->standings->file_changes;
    if (feeds->is_reading || feeds->texts_version == feeds->wanted_version)
        return;
    feeds->is_reading = true;
    feeds->reading_version = feeds->wanted_version;
    feeds->job = (struct lgn_job){.run = read_texts, .done = on_texts_read};
    lgn_worker_submit(feeds->worker, &feeds->job);
}

/* ---- Ending ---- */

void lgn_feed_session_end(struct lgn_feed_session *session)
{
    struct lgn_feeds *feeds = session->feeds;
    if (session->is_ending)
        return;
    session->is_ending = true;
    if (session == feeds->standby && archive_of(session)->is_primary)
        lgn_log(LGN_LOG_WARNING, "archive: %s no longer follows: %s", session->name, lgn_errmsg());
    if (!session->has_left)
        lgn_reply_error(&session->requester, LGN_ARC_ERROR_GENERIC);
    if (session == feeds->standby) {
        feeds->standby = NULL;
        lgn_confirmation_forget(feeds->confirmation);
    }
    lgn_feed_stop(&session->feed);
    atomic_store(&session->sender.must_end, true);
    wake_outlet(&session->feed);
}

static void destroy(struct lgn_feed_session *session)
{
    lgn_request_cancel(session->adding);
    if (session->publication)
        lgn_publication_revoke(session->publication);
    archive_of(session)->control_publications--;
    lgn_feed_close(&session->feed);
    lgn_copy_queue_free(&session->inbox);
    lgn_list_remove(&session->feeds->sessions, session);
    free(session);
}

static int when_ending(struct lgn_feed_session *session)
{
    if (session->sender.is_away)
        return 0;
    {
        LGN_RUN_AS(LGN_REPLAYER_THREAD); /* What came after it had left has no readers. */
        if (session->feed.outlet.buffer)
            lgn_outlet_abandon(&session->feed.outlet);
    }
    const int work = lgn_feed_poll(&session->feed, 0);
    if (!lgn_feed_is_idle(&session->feed))
        return work;
    destroy(session);
    return 1;
}

void lgn_feeds_end(struct lgn_feeds *feeds)
{
    struct lgn_feed_session *session = NULL;
    LGN_LIST_EACH (session, &feeds->sessions)
        lgn_feed_session_end(session);
}

void lgn_feeds_close(struct lgn_feeds *feeds)
{
    LGN_ASSERT(feeds->sessions.count == 0);
    lgn_list_free(&feeds->sessions);
    lgn_copy_queue_free(&feeds->texts);
}

/* ---- Running ---- */

static void send_marks(struct lgn_feed_session *session)
{
    struct lgn_map *raised = &session->feeds->confirmation->raised;
    const struct lgn_store *store = session->feed.store;
    session->marks_ns = lgn_archive_deadline(archive_of(session), MARKS_INTERVAL_NS);
    for (size_t i = 0; i < raised->capacity; i++) {
        const struct lgn_catalog_entry *entry =
            raised->slots[i].value ? lgn_store_find(store, raised->slots[i].key) : NULL;
        if (entry)
            send_message(session,
                         (struct lgn_copy_message){.type = LGN_COPY_REPLICATED,
                                                   .id = entry->id,
                                                   .position = lgn_store_replicated(store, entry)});
    }
    lgn_map_free(raised);
}

static void send_outages(struct lgn_feed_session *session)
{
    session->outages_ns = lgn_archive_deadline(archive_of(session), LGN_SECOND);
    lgn_feed_send_clock(&session->feed, lgn_wall_clock_history(session->feeds->catalog->clock));
    lgn_feed_send_hold(&session->feed, &session->feeds->catalog->hold.hold);
    lgn_feed_send_outages(&session->feed);
}

static void send_news(struct lgn_feed_session *session)
{
    const struct lgn_archive_context *archive = archive_of(session);
    struct lgn_feeds *feeds = session->feeds;
    if (archive->now.ns >= session->beat_ns) {
        session->beat_ns = lgn_archive_deadline(archive, LGN_COPY_BEAT_NS);
        send_message(session, (struct lgn_copy_message){.type = LGN_COPY_BEAT,
                                                        .position = archive->role.lag_bytes,
                                                        .end = archive->role.lag_ns});
    }
    const bool is_first = session->feed.listings == 0;
    if (is_first && (feeds->texts_version < session->standing_version || archive->is_rescuing))
        return;
    if (is_first)
        lgn_feed_send_standing(&session->feed, lgn_copy_queue_bytes(&feeds->texts));
    if (is_first || (is_standbys(session) && archive->now.ns >= session->outages_ns))
        send_outages(session);
    lgn_feed_list(&session->feed, lgn_epoch_ms(archive->now));
    if (is_standbys(session) && feeds->confirmation->raised.count > 0 &&
        archive->now.ns >= session->marks_ns)
        send_marks(session);
}

/* Only into an empty queue, so that a slow follower does not lose its session. */
static int flush(struct lgn_feed_session *session, const struct lgn_control_session *control)
{
    int chunks = 0;
    for (struct lgn_span rest; chunks < CHUNKS_PER_POLL && control->state == LGN_SESSION_ACTIVE &&
                               lgn_response_queue_length(&control->responses) == 0 &&
                               (rest = lgn_copy_queue_bytes(&session->feed.outbox)).length > 0;
         chunks++) {
        rest.length = (size_t)lgn_min((int64_t)rest.length, LGN_COPY_CHUNK);
        lgn_reply(&session->requester,
                  &(struct lgn_archive_message){.type = LGN_ARC_FROM_SOURCE, .copy = rest});
        lgn_copy_queue_consume(&session->feed.outbox, rest.length);
    }
    return chunks;
}

static int64_t timeout_ns(const struct lgn_feed_session *session)
{
    return is_standbys(session) ? LGN_STANDBY_TIMEOUT_NS : LGN_BACKUP_TIMEOUT_NS;
}

static int run(struct lgn_feed_session *session)
{
    const struct lgn_archive_context *archive = archive_of(session);
    const struct lgn_control_session *control =
        lgn_session_find(session->requester.sessions, session->requester.session_id);
    if (!control)
        return lgn_fail(-ECONNRESET, "its session has ended");
    if (archive->now.ns - session->heard_ns > timeout_ns(session))
        return lgn_fail(-ETIMEDOUT, "nothing has come from it for %d s",
                        (int)(timeout_ns(session) / LGN_SECOND));
    if (session->adding) {
        const int rc = lgn_pending_poll(&session->adding);
        if (rc < 0)
            return rc == -EINPROGRESS ? 0 : rc;
        lgn_parcel_sender_start(&session->sender, &session->feeds->replays->replayer->worker,
                                &session->feed.outlet, session->publication);
        lgn_reply_ok(&session->requester, 0);
    }
    if (!session->sender.is_away)
        return lgn_fail(-EPIPE, "the stream of its frames has failed");
    send_news(session);
    const int work =
        session->feed.listings > 0 ? lgn_feed_poll(&session->feed, lgn_epoch_ms(archive->now)) : 0;
    if (session->feed.outbox.has_failed ||
        lgn_copy_queue_bytes(&session->feed.outbox).length > OUTBOX_MAX)
        return lgn_fail_no_memory();
    return work + flush(session, control);
}

int lgn_feeds_poll(struct lgn_feeds *feeds)
{
    if (feeds->sessions.count == 0)
        return 0;
    keep_texts(feeds);
    int work = 0;
    struct lgn_feed_session *session = NULL;
    LGN_LIST_EACH_REVERSE (session, &feeds->sessions) {
        const int rc = session->is_ending ? when_ending(session) : run(session);
        if (rc < 0)
            lgn_feed_session_end(session);
        work += rc != 0;
    }
    return work;
}

void lgn_feeds_watch(const struct lgn_feeds *feeds, struct lgn_sleeper *sleeper)
{
    const struct lgn_feed_session *session = NULL;
    LGN_LIST_EACH (session, &feeds->sessions)
        if (session->adding || session->is_ending || session->feed.delayed.count > 0)
            lgn_sleeper_keep_polling(sleeper);
        else
            lgn_sleeper_wake_by(sleeper, session->beat_ns);
    if (feeds->standby && feeds->confirmation->raised.count > 0)
        lgn_sleeper_wake_by(sleeper, feeds->standby->marks_ns);
}

void lgn_feeds_note_change(struct lgn_feeds *feeds, int64_t id)
{
    struct lgn_feed_session *session = NULL;
    LGN_LIST_EACH (session, &feeds->sessions)
        if (!session->is_ending)
            lgn_feed_note_change(&session->feed, id);
}

bool lgn_feeds_tell_standby(struct lgn_feeds *feeds, enum lgn_copy_type type)
{
    struct lgn_feed_session *session = feeds->standby;
    keep_texts(feeds);
    if (feeds->texts_version != feeds->wanted_version || session->feed.listings == 0)
        return false;
    send_outages(session);
    lgn_feed_list(&session->feed, lgn_epoch_ms(archive_of(session)->now));
    send_marks(session);
    send_message(session, (struct lgn_copy_message){.type = type});
    return true;
}

/* ---- Requests ---- */

static int take_messages(struct lgn_feed_session *session)
{
    struct lgn_copy_message message;
    struct lgn_span body;
    int rc = 0;
    while ((rc = lgn_copy_queue_take(&session->inbox, &message, &body)) > 0) {
        session->is_complete |= message.type == LGN_COPY_COMPLETE;
        session->wants_handover |= message.type == LGN_COPY_HAND_OVER;
        session->is_ready |= message.type == LGN_COPY_READY;
        if ((rc = lgn_feed_take(&session->feed, &message)) < 0)
            return rc;
    }
    return rc == 0 && lgn_copy_queue_bytes(&session->inbox).length > INBOX_MAX
               ? lgn_fail(-EMSGSIZE, "it has sent a message that is too long")
               : rc;
}

static struct lgn_feed_session *find(const struct lgn_feeds *feeds,
                                     const struct lgn_requester *requester)
{
    struct lgn_feed_session *session = NULL;
    LGN_LIST_EACH (session, &feeds->sessions)
        if (session->requester.session_id == requester->session_id && !session->is_ending)
            break;
    return session;
}

int lgn_feeds_take(struct lgn_feeds *feeds, const struct lgn_control_request *request)
{
    struct lgn_feed_session *session = find(feeds, &request->requester);
    const struct lgn_span bytes = request->message->copy;
    if (!session || session->requester.correlation_id != request->requester.correlation_id)
        return 0;
    session->heard_ns = archive_of(session)->now.ns;
    session->has_left = bytes.length == 0;
    if (session->has_left)
        lgn_set_errmsg("it has left");
    if (session->has_left ||
        lgn_copy_queue_append(&session->inbox, bytes.bytes, bytes.length) < 0 ||
        take_messages(session) < 0)
        lgn_feed_session_end(session);
    return 0;
}

static int publish(struct lgn_feed_session *session, struct lgn_span requested)
{
    struct lgn_uri given, uri;
    char channel[LGN_URI_MAX + 1];
    int rc = lgn_uri_parse(&given, requested);
    if (rc < 0 || (rc = lgn_uri_strip(&uri, &given)) < 0 ||
        (rc = lgn_uri_set(&uri, "term-length", LGN_COPY_TERM_LENGTH)) < 0 ||
        (rc = lgn_uri_set(&uri, "linger", "0")) < 0 ||
        (lgn_uri_get(&given, "mtu") &&
         (rc = lgn_uri_set(&uri, "mtu", lgn_uri_get(&given, "mtu"))) < 0) ||
        (rc = lgn_uri_format(&uri, channel)) < 0)
        return rc;
    return lgn_add_exclusive_publication_async(archive_of(session)->client, channel,
                                               LGN_COPY_STREAM, &session->publication,
                                               &session->adding);
}

static int make_room(struct lgn_feeds *feeds, const struct lgn_control_request *request,
                     const struct lgn_greeting *follower)
{
    struct lgn_feed_session *earlier = find(feeds, &request->requester), *standby = feeds->standby;
    lgn_set_errmsg("it has connected again");
    if (earlier)
        lgn_feed_session_end(earlier);
    if (follower->part != LGN_PART_STANDBY)
        return feeds->sessions.count - (standby != NULL) < BACKUPS_MAX
                   ? 0
                   : lgn_fail(-EMFILE,
                              "%d backups of this archive are under way; let one end first",
                              BACKUPS_MAX);
    if (standby && standby->follower.member_id != follower->member_id)
        return lgn_fail(-EEXIST,
                        "an archive has one standby, and %s follows this one; stop that first",
                        standby->name);
    if (standby)
        lgn_feed_session_end(standby);
    return 0;
}

int lgn_feeds_add(struct lgn_feeds *feeds, struct lgn_control_request *request,
                  const struct lgn_greeting *follower, const struct lgn_greeting *own)
{
    struct lgn_archive_context *archive = feeds->catalog->archive;
    int rc = make_room(feeds, request, follower);
    struct lgn_feed_session *session =
        rc < 0 ? NULL : lgn_list_push_new(&feeds->sessions, sizeof *session);
    if (!session)
        return rc < 0 ? rc : -ENOMEM;
    *session =
        (struct lgn_feed_session){.feed = {.ops = &OPS,
                                           .store = feeds->catalog->store,
                                           .is_for_backup = follower->part != LGN_PART_STANDBY},
                                  .feeds = feeds,
                                  .requester = request->requester,
                                  .follower = *follower,
                                  .heard_ns = archive->now.ns,
                                  .standing_version = ++feeds->wanted_version};
    archive->control_publications++;
    if ((rc = lgn_feed_open(&session->feed, own)) < 0 ||
        (rc = publish(session, request->message->channel)) < 0) {
        destroy(session);
        return rc;
    }
    char who[LGN_WHO_MAX];
    lgn_audit_who(&request->session->identity, who);
    lgn_format(session->name, sizeof session->name, "the standby%s%s",
               *follower->address ? " at " : "", follower->address);
    if (is_standbys(session))
        feeds->standby = session;
    lgn_log(LGN_LOG_INFO, "archive: %s has begun to copy it, asked by %s",
            is_standbys(session) ? session->name : "a backup", who);
    return 0;
}
