#include <stdlib.h>

#include "sim/system/clients/clients.h"
#include "sim/system/tier.h"
#include "wire/frame.h"

/* One publication, and its recording. */
struct writing {
    struct sim_session *session;
    struct sim_recording *recording;
    struct lgn_publication *publication;
    struct lgn_recording *handle; /* NULL where a subscription to the channel records it. */
    struct sim_subscriber *subscriber;
    int32_t initial_term_id;
    int64_t subscription_id; /* 0 if it was there before. */
    struct lgn_publication *silent[2];
};

static bool may_have_failed(const struct writing *writing)
{
    return writing->recording->damaged || writing->recording->site->is_harmed;
}

/* ---- Beginning ---- */

static void start_subscriber(struct writing *writing)
{
    const struct sim_stream *stream = writing->recording->stream;
    if (stream->archive->is_off || !sim_one_in(3))
        return;
    struct sim_subscriber *subscriber = writing->subscriber = calloc(1, sizeof *subscriber);
    subscriber->recording = writing->recording;
    subscriber->before = writing->recording->offered;
    const struct sim_process *process =
        sim_spawn(stream->archive->host, "subscriber", sim_subscribe, subscriber);
    while (!subscriber->is_subscribed && !process->has_ended)
        sim_wait(subscriber, sim.now_ns + 100 * LGN_MS);
}

static bool add_publication(struct writing *writing, int64_t position)
{
    const struct sim_stream *stream = writing->recording->stream;
    char channel[256];
    lgn_format(channel, sizeof channel,
               "%s%cmtu=%d|term-length=%d|init-term-id=%d|term-id=%d|term-offset=%" PRId64 "%s",
               stream->channel, stream->path == SIM_IPC ? '?' : '|', stream->mtu, SIM_TERM_LENGTH,
               writing->initial_term_id,
               lgn_term_id_add(writing->initial_term_id, position / SIM_TERM_LENGTH),
               position % SIM_TERM_LENGTH, stream->path == SIM_SPY ? "|ssc=true" : "");
    if (!sim_succeeds(writing->session,
                      lgn_add_exclusive_publication(writing->session->client, channel, stream->id,
                                                    &writing->publication),
                      false))
        return false;
    writing->recording->session_id = lgn_publication_info(writing->publication)->session_id;
    if (writing->subscriber) {
        writing->subscriber->session_id = writing->recording->session_id;
        writing->subscriber->has_session = true;
    }
    return true;
}

/* Publications that send nothing make several images appear at once. */
static bool record_channel(struct writing *writing)
{
    struct sim_session *session = writing->session;
    const struct sim_stream *stream = writing->recording->stream;
    char channel[160];
    lgn_format(channel, sizeof channel, "%s%s", stream->channel,
               stream->path == SIM_SPY ? "|ssc=true" : "");
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < LGN_COUNT_OF(writing->silent) && sim_one_in(3); i++)
        rc = lgn_add_exclusive_publication(session->client, channel, stream->id,
                                           &writing->silent[i]);
    if (rc >= 0)
        rc = lgn_archive_start_recording(session->archive, stream->channel, stream->id, NULL,
                                         &writing->subscription_id);
    return sim_succeeds(session, rc == -EEXIST ? 0 : rc, false);
}

static bool begin(struct writing *writing, int64_t position, bool extends)
{
    struct sim_session *session = writing->session;
    struct sim_recording *recording = writing->recording;
    const struct sim_stream *stream = recording->stream;
    start_subscriber(writing);
    sim_step("%s stream %d from %" PRId64, extends ? "extends" : "records", stream->id, position);
    if (stream->is_by_channel && sim_one_in(2))
        return record_channel(writing) && add_publication(writing, position);
    if (!add_publication(writing, position))
        return false;
    if (stream->is_by_channel)
        return record_channel(writing);
    const int rc =
        lgn_archive_record(session->archive, writing->publication,
                           LGN_RECORD_OPTIONS(.flags = extends ? LGN_RECORD_EXTEND : 0,
                                              .recording_id = extends ? recording->id : 0),
                           &writing->handle);
    if (!sim_succeeds(session, rc,
                      extends && (sim_has_retention(recording->site) || may_have_failed(writing))))
        return false;
    sim_name(recording, lgn_recording_id(writing->handle));
    return true;
}

/* ---- Publishing ---- */

static bool offer(struct writing *writing, int64_t length)
{
    const int64_t deadline_ns = sim.now_ns + SIM_TIMEOUT_NS;
    int64_t rc;
    while (((rc = sim_offer(writing->recording, writing->publication, length)) == -EAGAIN ||
            rc == -ENOTCONN) &&
           sim.now_ns < deadline_ns)
        lgn_publication_wait(writing->publication, deadline_ns - sim.now_ns);
    if (rc == -EAGAIN || rc == -ENOTCONN)
        lgn_set_errmsg("the stream does not move");
    return sim_succeeds(writing->session, rc, may_have_failed(writing));
}

static bool await(struct writing *writing, enum lgn_promise promise)
{
    struct sim_recording *recording = writing->recording;
    struct sim_message *message = recording->offered;
    if (!writing->handle || (promise == LGN_DURABLE && strcmp(recording->site->sync, "never") == 0))
        return true;
    const int rc = lgn_recording_await(writing->handle, message->end, promise, SIM_TIMEOUT_NS);
    if (!sim_succeeds(writing->session, rc, may_have_failed(writing)))
        return false;
    sim_trace("is told that %" PRId64 " is %s", message->end,
              promise == LGN_DURABLE ? "durable" : "recorded");
    if (promise == LGN_DURABLE || sim_session_is_current(writing->session))
        sim_confirm(recording, message, promise);
    return true;
}

static bool publish_burst(struct writing *writing)
{
    const int64_t longest = SIM_ONE_OF(int64_t, 64, 1024, SIM_MESSAGE_MAX);
    const int64_t least = sim_one_in(2) ? SIM_MESSAGE_MIN : longest / 2;
    const int64_t count = sim_between(1, 16);
    sim_step("offers %" PRId64 " messages", count);
    for (int64_t i = 0; i < count; i++) {
        if (!offer(writing, sim_between(least, longest)))
            return false;
        if (sim_one_in(4))
            sim_sleep(sim_between(LGN_US, 2 * LGN_MS));
    }
    return sim_one_in(3) || await(writing, sim_one_in(3) ? LGN_DURABLE : LGN_RECORDED);
}

static bool publish(struct writing *writing)
{
    for (int64_t bursts = sim_between(1, 5); bursts > 0; bursts--) {
        if (!publish_burst(writing))
            return false;
        if (writing->handle && sim_one_in(8))
            sim_maintain(writing->session, writing->recording);
        if (bursts > 1 && sim_one_in(2))
            sim_sleep(sim_between(100 * LGN_US, 200 * LGN_MS));
    }
    /* It stays active for longer than a reader may keep the other writers' messages waiting. */
    const bool idles = writing->recording->stream->is_shared && sim_one_in(8);
    for (int i = 0; idles && i < 8 && !writing->session->is_broken; i++) {
        sim_sleep(LGN_SECOND);
        sim_describe(writing->session, writing->recording, &(struct lgn_recording_info){0});
    }
    return !writing->session->is_broken;
}

/* A recording can only be migrated where it ends with its segment. */
static bool fill_term(struct writing *writing)
{
    const int64_t mtu = writing->recording->stream->mtu;
    for (int64_t left;
         (left = -lgn_publication_position(writing->publication) & (SIM_TERM_LENGTH - 1)) > 0;)
        if (!offer(writing, lgn_max(lgn_min(left, mtu) - LGN_FRAME_HEADER, SIM_MESSAGE_MIN)))
            return false;
    return true;
}

/* ---- Ending ---- */

static void close_publication(struct writing *writing, bool is_in_order)
{
    if (writing->subscriber && !writing->subscriber->is_over) {
        writing->subscriber->is_over = true;
        writing->subscriber->final = is_in_order ? writing->recording->offered : NULL;
    }
    writing->recording->was_revoked |= writing->publication && !is_in_order;
    if (writing->publication)
        (is_in_order ? lgn_publication_close : lgn_publication_revoke)(writing->publication);
    writing->publication = NULL;
}

static int find_id(struct writing *writing)
{
    struct sim_recording *recording = writing->recording;
    int64_t id = recording->id;
    const int rc = id >= 0 ? 0
                           : lgn_archive_find(writing->session->archive, 0, "",
                                              recording->stream->id, recording->session_id, &id);
    if (rc == 0)
        sim_name(recording, id);
    return rc;
}

/* However it ends, a recording on the publisher's driver keeps all that was offered to it. Returns
 * whether it is known to have stopped. */
static bool stop(struct writing *writing)
{
    struct sim_session *session = writing->session;
    struct sim_recording *recording = writing->recording;
    const struct sim_stream *stream = recording->stream;
    const int way = sim_below(4);
    int rc = 0;
    sim_step("stops in way %d, at %" PRId64, way, sim_end_of(recording->offered));
    if (way == 0 || (way == 1 && !writing->handle))
        close_publication(writing, true);
    else if (writing->subscription_id && way == 2)
        rc = lgn_archive_stop_subscription(session->archive, writing->subscription_id);
    else if (!writing->handle)
        rc = lgn_archive_stop_channel(session->archive, stream->channel, stream->id);
    else if (way == 1)
        rc = lgn_archive_stop_recording(session->archive, recording->id);
    else
        rc = lgn_recording_stop(writing->handle, NULL);

    struct lgn_recording_info entry;
    if (!sim_succeeds(session, rc, may_have_failed(writing)) ||
        !sim_succeeds(session, find_id(writing), sim_has_retention(recording->site)) ||
        !sim_describe(session, recording, &entry))
        return false;
    if (sim_session_is_calm(session) && stream->path != SIM_REMOTE && !may_have_failed(writing))
        sim_require(entry.stop_position >= sim_end_of(recording->offered),
                    "the stop lost what was offered before it, up to %" PRId64,
                    sim_end_of(recording->offered));
    const bool is_synced = strcmp(recording->site->sync, "never") != 0 &&
                           !may_have_failed(writing) && !recording->site->was_full;
    if (is_synced || sim_session_is_current(session))
        sim_confirm(recording, sim_message_up_to(recording->offered, entry.stop_position),
                    is_synced ? LGN_DURABLE : LGN_RECORDED);
    return entry.stop_position >= 0;
}

static bool write_from(struct writing *writing, int64_t position, bool extends)
{
    struct sim_recording *recording = writing->recording;
    recording->is_in_doubt = extends;
    const bool has_begun = begin(writing, position, extends);
    bool is_in_order = false;
    if (has_begun) {
        recording->is_in_doubt = false;
        recording->is_stopping = true;
        recording->active_since_ns = writing->session->began_ns;
        is_in_order = publish(writing) && (!recording->stream->is_migrated || fill_term(writing)) &&
                      !sim_one_in(12);
        recording->active_since_ns = 0;
    }
    if (is_in_order)
        recording->is_stopping = !stop(writing);
    lgn_recording_close(writing->handle);
    close_publication(writing, is_in_order);
    for (size_t i = 0; i < LGN_COUNT_OF(writing->silent); i++)
        lgn_publication_close(writing->silent[i]);
    return has_begun;
}

static void extend_wrongly(struct writing *writing, int64_t position)
{
    struct sim_recording *recording = writing->recording;
    sim_step("extends recording %" PRId64 " from the wrong position", recording->id);
    if (!add_publication(writing, position))
        return;
    recording->is_in_doubt = true;
    const int rc = lgn_archive_record(
        writing->session->archive, writing->publication,
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = recording->id),
        &writing->handle);
    sim_require(!sim_succeeds(writing->session, rc, true), "an extension left a hole");
    recording->is_in_doubt = rc != -EILSEQ;
    lgn_publication_close(writing->publication);
}

struct sim_recording *sim_record(struct sim_session *session, struct sim_stream *stream,
                                 struct sim_recording *extended)
{
    struct writing writing = {.session = session, .recording = extended};
    if (!extended) {
        /* Near a term's end, a few messages reach the next segment. */
        const int64_t position =
            sim_one_in(3) ? 0 : sim_between(1, 4) * SIM_TERM_LENGTH - 32 * sim_between(1, 1024);
        writing.initial_term_id = SIM_ONE_OF(int32_t, 0, -77777, INT32_MAX - 1);
        writing.recording = sim_recording_new(stream->archive, stream, position);
        return write_from(&writing, position, false) ? writing.recording : NULL;
    }
    struct lgn_recording_info entry;
    if (!sim_describe(session, extended, &entry) || entry.stop_position < 0)
        return NULL;
    writing.initial_term_id = entry.initial_term_id;
    if (sim_one_in(8)) {
        extend_wrongly(&writing, entry.stop_position + 32);
        return NULL;
    }
    extended->extensions++;
    extended->offered = sim_message_up_to(extended->offered, entry.stop_position);
    return write_from(&writing, entry.stop_position, true) ? extended : NULL;
}

/* Records a stream in two parts, and joins them. */
static void record_and_migrate(struct sim_session *session, struct sim_stream *stream)
{
    struct sim_recording *earlier = sim_record(session, stream, NULL);
    struct lgn_recording_info entry;
    if (!earlier || !sim_describe(session, earlier, &entry) || !earlier->offered ||
        entry.stop_position != earlier->offered->end)
        return;
    struct sim_recording *later = sim_recording_new(stream->archive, stream, entry.stop_position);
    later->origin = earlier->origin;
    later->offered = earlier->offered;
    struct writing writing = {session, later, .initial_term_id = entry.initial_term_id};
    if (write_from(&writing, entry.stop_position, false) && !later->is_stopping) {
        sim_tier_linger(stream->archive);
        sim_migrate(session, earlier, later);
    }
}

/* Puts other messages where readers and copies have seen some. */
static void rewrite(struct sim_session *session, struct sim_recording *recording)
{
    struct lgn_recording_info entry;
    if (!sim_describe(session, recording, &entry) || entry.stop_position < 0)
        return;
    sim_truncate(session, recording, &entry);
    if (!recording->is_in_doubt && !session->is_broken)
        sim_record(session, recording->stream, recording);
}

static bool is_own(const struct sim_recording *recording, const void *stream)
{
    return recording->stream == stream && !recording->is_copy && !recording->is_purged;
}

void sim_write(void *argument)
{
    struct sim_stream *stream = argument;
    struct sim_session session;
    const bool is_open = sim_session_open(&session, stream->archive);
    for (int64_t tasks = sim_between(1, 4); is_open && !session.is_broken && tasks > 0; tasks--) {
        sim_tier_linger(stream->archive);
        struct sim_recording *own = sim_recording_pick(is_own, stream);
        if (stream->is_migrated)
            record_and_migrate(&session, stream);
        else if (own && sim_one_in(3))
            sim_maintain(&session, own);
        else if (own && !stream->is_by_channel && stream->is_read && sim_one_in(3))
            rewrite(&session, own);
        else if (own && !stream->is_by_channel && !own->is_in_doubt && !sim_one_in(3))
            sim_record(&session, stream, own);
        else
            sim_record(&session, stream, NULL);
    }
    sim_session_close(&session);
}
