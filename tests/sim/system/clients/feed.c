#include "sim/system/clients/feed.h"

#include <stdlib.h>

#include "sim/system/servers.h"

struct feeding {
    struct sim_feed *feed;
    struct sim_session session;
    struct sim_feed_session *published;
    struct lgn_publication *publication;
    struct lgn_subscription *spy; /* It keeps the publication going while no receiver is live. */
    struct lgn_recording *shared; /* A request of its own, which the standing recording serves. */
};

struct sim_feed *sim_feed_new(void)
{
    struct sim_feed *feed = calloc(1, sizeof *feed);
    struct sim_stream *stream = &feed->stream;
    stream->id = SIM_FEED_STREAM;
    stream->publisher = sim_any_site();
    stream->archive = sim_one_in(3) ? stream->publisher : sim_any_site();
    stream->mtu = SIM_ONE_OF(int, 1408, 1408, 256, 4096);
    stream->path =
        stream->archive != stream->publisher ? SIM_REMOTE : SIM_ONE_OF(int, SIM_IPC, SIM_SPY);
    feed->can_outrun = stream->path == SIM_REMOTE && sim_one_in(2);
    if (stream->path == SIM_IPC)
        lgn_format(stream->channel, sizeof stream->channel, "aeron:ipc");
    else
        lgn_format(stream->channel, sizeof stream->channel, "aeron:udp?%s=%s:9100",
                   stream->path == SIM_SPY ? "control-mode=dynamic|control" : "endpoint",
                   stream->archive->host->address);
    if ((stream->archive->drops_when_full = sim_one_in(6)))
        sim_site_set(stream->archive, "when-disk-full=drop");
    if ((feed->is_standing = sim_one_in(2))) {
        char setting[200];
        lgn_format(setting, sizeof setting, "record=%s %d%s", stream->channel, stream->id,
                   stream->path == SIM_REMOTE ? " remote" : "");
        sim_site_set(stream->archive, setting);
    }
    sim_trace("the feed goes from host %d to %d on %s%s%s", stream->publisher->host->number,
              stream->archive->host->number, stream->channel,
              feed->can_outrun ? ", with a spy" : "", feed->is_standing ? ", declared" : "");
    return feed;
}

static bool ask(struct feeding *feeding)
{
    const struct sim_stream *stream = &feeding->feed->stream;
    const uint64_t flags = stream->path == SIM_REMOTE ? LGN_RECORD_REMOTE : 0;
    sim_step("asks for a standing recording");
    const int rc = lgn_archive_start_standing(feeding->session.archive, stream->channel, stream->id,
                                              LGN_RECORD_OPTIONS(.flags = flags), NULL);
    feeding->feed->is_standing |= rc >= 0;
    return sim_succeeds(&feeding->session, rc, stream->archive->is_harmed);
}

static void ignore(void *context, const struct lgn_message *message)
{
}

static bool offer(struct feeding *feeding, int64_t length)
{
    const int64_t deadline_ns = sim.now_ns + 2 * SIM_TIMEOUT_NS;
    int64_t rc;
    do {
        rc = sim_offer(&feeding->published->recording, feeding->publication, length);
        if (feeding->spy)
            lgn_poll(feeding->spy, ignore, NULL, 64);
        if (rc == -EAGAIN || rc == -ENOTCONN)
            lgn_publication_wait(feeding->publication, feeding->spy ? 5 * LGN_MS : 200 * LGN_MS);
    } while ((rc == -EAGAIN || rc == -ENOTCONN) && sim.now_ns < deadline_ns);
    if (rc == -EAGAIN || rc == -ENOTCONN)
        lgn_set_errmsg("the feed does not move");
    return sim_succeeds(&feeding->session, rc, feeding->feed->stream.archive->is_harmed);
}

/* Its stop ends one recording, and the standing one must go on in the next. */
static void use_own_request(struct feeding *feeding)
{
    struct sim_session *session = &feeding->session;
    const bool may_fail = session->site->is_harmed || feeding->feed->can_outrun;
    if (!feeding->shared) {
        session->shares_standing = true;
        sim_step("asks for the feed to be recorded, which it is");
        sim_succeeds(
            session,
            lgn_archive_record(session->archive, feeding->publication, NULL, &feeding->shared),
            may_fail);
        return;
    }
    sim_step("awaits the feed, and stops its own request");
    const int rc = lgn_recording_await(feeding->shared, feeding->published->recording.offered->end,
                                       LGN_RECORDED, SIM_TIMEOUT_NS);
    feeding->published->stopped_at = feeding->published->recording.offered->end;
    if (sim_succeeds(session, rc, may_fail || rc == -ERANGE))
        sim_succeeds(session, lgn_recording_stop(feeding->shared, NULL), may_fail);
    lgn_recording_close(feeding->shared);
    feeding->shared = NULL;
}

static void publish(struct feeding *feeding)
{
    for (int64_t bursts = sim_between(2, 24); bursts > 0; bursts--) {
        const int64_t longest = SIM_ONE_OF(int64_t, 64, 1024, SIM_MESSAGE_MAX);
        const int64_t count = sim_between(1, 16);
        sim_step("feeds %" PRId64 " messages after %" PRId64, count,
                 sim_end_of(feeding->published->recording.offered));
        for (int64_t i = 0; i < count; i++)
            if (!offer(feeding, sim_between(SIM_MESSAGE_MIN, longest)))
                return;
        if (feeding->session.archive && !feeding->session.is_broken && sim_one_in(8))
            use_own_request(feeding);
        sim_sleep(sim_between(100 * LGN_US, 500 * LGN_MS));
    }
}

static bool add_publication(struct feeding *feeding)
{
    struct sim_feed *feed = feeding->feed;
    struct sim_stream *stream = &feed->stream;
    struct sim_session *session = &feeding->session;
    const int64_t position = sim_one_in(2) ? 0 : sim_between(1, 2 * SIM_TERM_LENGTH / 32) * 32;
    char channel[256];
    lgn_format(channel, sizeof channel, "aeron-spy:%s", stream->channel);
    if (feed->can_outrun &&
        !sim_succeeds(
            session,
            lgn_add_subscription(session->client, channel, stream->id, NULL, &feeding->spy), false))
        return false;
    lgn_format(channel, sizeof channel,
               "%s%cmtu=%d|term-length=%d|init-term-id=7|term-id=%" PRId64 "|term-offset=%" PRId64
               "%s",
               stream->channel, stream->path == SIM_IPC ? '?' : '|', stream->mtu, SIM_TERM_LENGTH,
               7 + position / SIM_TERM_LENGTH, position % SIM_TERM_LENGTH,
               stream->path == SIM_SPY || feed->can_outrun ? "|ssc=true" : "");
    struct sim_feed_session *published = feeding->published = malloc(sizeof *published);
    *published = (struct sim_feed_session){
        .recording = {stream->archive, stream, &published->recording, -1, .begin = position},
        .driver = stream->publisher->driver,
        .archive = stream->archive->archive,
        .memory_losses = stream->archive->memory_losses};
    if (!sim_succeeds(session,
                      lgn_add_exclusive_publication(session->client, channel, stream->id,
                                                    &feeding->publication),
                      false))
        return false;
    published->recording.session_id = lgn_publication_info(feeding->publication)->session_id;
    lgn_list_push(&feed->sessions, published);
    sim_trace("feeds session %d from %" PRId64, published->recording.session_id, position);
    return true;
}

/* Mostly it needs no word with the archive, and so begins while that is away. */
static bool connect_feed(struct feeding *feeding)
{
    struct sim_site *archive = feeding->feed->stream.archive;
    if (!feeding->feed->is_standing || sim_one_in(3))
        return sim_session_open(&feeding->session, archive) && ask(feeding);
    const struct lgn_client_options options = sim_client_options();
    (void)sim_archive_options(&feeding->session, archive);
    return sim_succeeds(&feeding->session, lgn_connect(&feeding->session.client, &options), false);
}

void sim_publish_feed(void *feed)
{
    struct feeding feeding = {.feed = feed};
    if (connect_feed(&feeding) && add_publication(&feeding)) {
        publish(&feeding);
        sim_step("closes the feed at %" PRId64, sim_end_of(feeding.published->recording.offered));
        lgn_publication_close(feeding.publication);
    }
    sim_session_close(&feeding.session);
}
