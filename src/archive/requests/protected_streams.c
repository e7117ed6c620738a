#include "archive/requests/protected_streams.h"

#include <stdlib.h>

#include "archive/copy/protocol.h"
#include "archive/replay/publications.h"
#include "archive/replay/restriction.h"
#include "archive_client/session/session.h"
#include "base/text.h"
#include "client/subscription.h"
#include "shm/counter_types.h"

/* The least time between two looks at all of the driver's streams. */
#define SWEEP_NS (50 * LGN_MS)

static const char CONTROL[] = "is one of the archive's control streams";
static const char RECORDED[] = "is being recorded";
static const char PUBLISHED[] = "has another publisher";

struct walk {
    const struct lgn_protected_streams *streams;
    const struct lgn_counters *counters;
    const struct lgn_replay_spec *asked; /* The replay to admit, or NULL for those that run. */
    const char *use;                     /* Of the first stream that it would run into. */
};

/* Spares the search for the channels of streams that are of no interest. */
static bool wants(const struct walk *walk, int64_t stream_id)
{
    if (walk->asked)
        return !walk->use && walk->asked->stream_id == stream_id;
    const struct lgn_replay_session *replay;
    LGN_LIST_EACH (replay, &walk->streams->replays->restricted)
        if (replay->stream_id == stream_id)
            return true;
    return false;
}

/* A stream may come several times, with each spelling of its channel. NULL is an unknown one. */
static void visit(struct walk *walk, int64_t stream_id, const char *channel, const char *use)
{
    if (!walk->asked)
        lgn_restricted_replays_stop(walk->streams->replays, (int32_t)stream_id,
                                    lgn_span_of(channel), use);
    else if (wants(walk, stream_id) &&
             lgn_replay_runs_into(walk->asked->channel, lgn_span_of(channel)))
        walk->use = use;
}

static bool read_next(const struct walk *walk, int32_t type_id, int32_t *id,
                      struct lgn_counter_snapshot *counter)
{
    while ((*id = lgn_counters_next(walk->counters, type_id, *id + 1)) != LGN_NO_COUNTER)
        if (lgn_counters_read(walk->counters, *id, counter) == 0)
            return true;
    return false;
}

/* NULL if the label was too short for all of it. */
static char *channel_in(struct lgn_counter_snapshot *counter)
{
    return strlen(counter->label) < LGN_COUNTER_LABEL_MAX ? strstr(counter->label, "aeron:") : NULL;
}

/* Its sockets show the ports that the driver chose, and the destinations that were added. */
static void visit_sockets(struct walk *walk, const struct lgn_subscription *subscription,
                          int64_t stream_id, const char *use)
{
    if (!subscription || subscription->status_id < 0 || !wants(walk, stream_id))
        return;
    struct lgn_counter_snapshot counter;
    for (int32_t id = LGN_NO_COUNTER; read_next(walk, LGN_TYPE_SOCKET_ADDRESS, &id, &counter);) {
        struct lgn_socket_key key;
        char channel[sizeof key.address + 32];
        memcpy(&key, counter.key, sizeof key);
        if (key.status_id != subscription->status_id)
            continue;
        lgn_format(channel, sizeof channel, "aeron:udp?endpoint=%.*s",
                   (int)lgn_min((uint32_t)key.address_length, sizeof key.address), key.address);
        visit(walk, stream_id, channel, use);
    }
}

static bool read_tag(const char *channel, int64_t *tag)
{
    struct lgn_uri uri;
    const char *tags =
        channel && strstr(channel, "tags=") && lgn_uri_parse(&uri, lgn_span_of(channel)) == 0
            ? lgn_uri_get(&uri, "tags")
            : NULL;
    if (tags)
        *tag = strtoll(tags, NULL, 10);
    return tags != NULL;
}

/* A tagged channel may leave its addresses to the one that first had the tag. */
static void visit_channel(struct walk *walk, int32_t stream_id, const char *channel,
                          const char *use)
{
    visit(walk, stream_id, channel, use);
    int64_t tag, other_tag;
    if (!read_tag(channel, &tag))
        return;
    struct lgn_counter_snapshot counter;
    for (int32_t id = LGN_NO_COUNTER; read_next(walk, LGN_TYPE_SND_CHANNEL, &id, &counter);) {
        char *other = channel_in(&counter);
        if (other)
            other[strcspn(other, " ")] = '\0'; /* The socket's address follows it. */
        if (read_tag(other, &other_tag) && other_tag == tag)
            visit(walk, stream_id, other, use);
    }
}

static void visit_own(struct walk *walk, const struct lgn_publication *publication)
{
    if (!publication)
        return;
    const struct lgn_publication_info *info = lgn_publication_info(publication);
    visit(walk, info->stream_id, info->channel, CONTROL);
}

static void visit_control(struct walk *walk)
{
    const struct lgn_protected_streams *streams = walk->streams;
    const struct lgn_archive_config *config = &streams->archive->config;
    visit(walk, config->local_control_stream_id, "aeron:ipc", CONTROL);
    visit(walk, config->control_response_stream_id, "aeron:ipc", CONTROL);
    visit(walk, LGN_COPY_STREAM, NULL, CONTROL);
    if (lgn_archive_udp_channel(config))
        visit(walk, config->control_stream_id, config->control_channel, CONTROL);
    visit_sockets(walk, streams->network_control, config->control_stream_id, CONTROL);
    visit_own(walk, streams->subscriptions->events.publication);

    /* Someone who cannot log in must not end replays by asking for answers on their streams. */
    const struct lgn_control_session *session;
    LGN_MAP_EACH (session, &streams->sessions->by_id)
        if (session->state >= LGN_SESSION_ACCEPTED)
            visit_own(walk, session->publication);
    const struct lgn_replication_session *replication;
    LGN_MAP_EACH (replication, &streams->replications->by_id) {
        if (!replication->source)
            continue;
        visit_own(walk, replication->source->requests);
        visit_sockets(walk, replication->source->responses, config->control_response_stream_id,
                      CONTROL);
    }
}

static void visit_recorded(struct walk *walk)
{
    const struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &walk->streams->subscriptions->list) {
        if (subscription->stopped || !wants(walk, subscription->stream_id))
            continue;
        visit_channel(walk, subscription->stream_id, subscription->params.stripped_channel,
                      RECORDED);
        visit_sockets(walk, subscription->handle, subscription->stream_id, RECORDED);
    }
}

/* Archives that share a driver replay on the same streams. */
static bool is_an_archive(const struct walk *walk, int64_t client_id)
{
    struct lgn_counter_snapshot counter;
    for (int32_t id = LGN_NO_COUNTER;
         read_next(walk, LGN_TYPE_ARCHIVE_CONTROL_SESSIONS, &id, &counter);)
        if (counter.owner_id == client_id)
            return true;
    return false;
}

/* A publisher's channel does not name the destinations that were added to it, or that joined. */
static void visit_images_of(struct walk *walk, const struct lgn_driver_publication *source)
{
    struct lgn_counter_snapshot counter;
    for (int32_t id = LGN_NO_COUNTER; read_next(walk, LGN_TYPE_RCV_HWM, &id, &counter);) {
        struct lgn_stream_key key;
        memcpy(&key, counter.key, sizeof key);
        if (key.session_id == source->session_id && key.stream_id == source->stream_id)
            visit(walk, key.stream_id, channel_in(&counter), PUBLISHED);
    }
}

static void visit_published(struct walk *walk)
{
    struct lgn_driver_publication found = {.counter_id = LGN_NO_COUNTER};
    struct lgn_counter_snapshot counter;
    while (lgn_driver_publication_next(walk->streams->archive->client, &found))
        if (!found.is_archives && wants(walk, found.stream_id) &&
            lgn_counters_read(walk->counters, found.counter_id, &counter) == 0 &&
            !is_an_archive(walk, counter.owner_id)) {
            visit_channel(walk, found.stream_id, channel_in(&counter), PUBLISHED);
            visit_images_of(walk, &found);
        }
}

static const char *visit_all(const struct lgn_protected_streams *streams,
                             const struct lgn_replay_spec *asked)
{
    struct walk walk = {streams, &lgn_client_cnc(streams->archive->client)->counters, asked, NULL};
    visit_control(&walk);
    visit_recorded(&walk);
    visit_published(&walk);
    return walk.use;
}

int lgn_protected_streams_admit(const struct lgn_protected_streams *streams,
                                const struct lgn_replay_spec *spec)
{
    const char *use = visit_all(streams, spec);
    return use ? lgn_fail_stream_in_use(spec->entry->id, spec->stream_id, use) : 0;
}

/* The driver announces each new publication and subscription, so while it is silent none comes. */
static bool needs_sweep(const struct lgn_protected_streams *streams, int64_t responses)
{
    const struct lgn_replays *replays = streams->replays;
    return (replays->restricted.count > 0 || replays->restricted_publications.count > 0) &&
           streams->responses_seen != responses;
}

int lgn_protected_streams_sweep(struct lgn_protected_streams *streams, int64_t responses)
{
    if (!needs_sweep(streams, responses) || streams->archive->now.ns < streams->due_ns)
        return 0;
    streams->responses_seen = responses;
    streams->due_ns = lgn_archive_deadline(streams->archive, SWEEP_NS);
    visit_all(streams, NULL);
    lgn_restricted_replays_prune(streams->replays);
    return 1;
}

void lgn_protected_streams_watch(const struct lgn_protected_streams *streams, int64_t responses,
                                 struct lgn_sleeper *sleeper)
{
    if (needs_sweep(streams, responses))
        lgn_sleeper_wake_by(sleeper, streams->due_ns);
}
