/* Finds who holds each stream up, and where packets are being lost. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/text.h"
#include "monitor/diagnosis/checks.h"
#include "monitor/processes.h"
#include "wire/uri.h"

enum { RECENT_LOSS_MS = 10 * 1000, SUSPECTS_MAX = 16, WHO_MAX = 400 };

static bool is_known_process(const struct lgn_snapshot *snapshot, int64_t pid)
{
    const struct lgn_seen_client *client;
    LGN_LIST_EACH (client, &snapshot->clients)
        if (client->pid == pid)
            return true;
    return pid == snapshot->pid;
}

/* A stock client does not tell its process, but that must be one that maps the stream's log. */
static void add_suspects(const struct lgn_snapshot *snapshot, const struct lgn_seen_stream *stream,
                         char who[WHO_MAX])
{
    char path[PATH_MAX];
    int64_t pids[SUSPECTS_MAX];
    const size_t count = lgn_seen_log_path(snapshot, stream, path)
                             ? lgn_processes_mapping(path, pids, SUSPECTS_MAX)
                             : 0;
    const char *joiner = ", in process ";
    for (size_t i = 0; i < count; i++)
        if (!is_known_process(snapshot, pids[i])) {
            const size_t used = strlen(who);
            lgn_format(who + used, WHO_MAX - used, "%s%" PRId64, joiner, pids[i]);
            joiner = " or ";
        }
}

static void blame_subscriber(struct lgn_diagnosis *diagnosis, const struct lgn_flow *flow)
{
    LGN_ASSERT(flow->slowest && flow->held_ns >= diagnosis->patience_ns);
    const struct lgn_seen_stream *stream = flow->stream;
    const struct lgn_seen_client *client = flow->slowest->client;
    const bool is_recorder = lgn_seen_is_recorder(&diagnosis->watch->now, stream, flow->slowest);
    char who[WHO_MAX], pace[64] = "is not reading";
    lgn_seen_client_text(client, who, sizeof who);
    if (client && client->pid <= 0 && !is_recorder && diagnosis->searches_processes)
        add_suspects(&diagnosis->watch->now, stream, who);
    if (flow->slowest_rate > 0)
        lgn_format(pace, sizeof pace, "reads only %s a second",
                   lgn_bytes_text(flow->slowest_rate).text);
    lgn_diagnosis_add(
        diagnosis, is_recorder ? "slow-recorder" : "slow-subscriber",
        is_recorder ? "The disk is the usual cause: check its load, or use a faster one. "
                      "--sync interval needs less of it than --sync always."
                    : "Publishers wait for it. Make it poll faster, or stop it. If it may miss "
                      "messages, let it subscribe with tether=false.",
        "Stream %d on %s has a slow %s. It is %s behind and %s: %s.", stream->stream_id,
        stream->channel, is_recorder ? "recorder" : "subscriber",
        lgn_bytes_text(stream->position - flow->slowest->position).text, pace, who);
}

/* Looks for a subscription that differs from a lonely publication in one thing only. */

/* The subscription that the publication was most likely meant for, or NULL. */
struct near_miss {
    const struct lgn_seen_subscription *subscription;
    const char *difference; /* "stream id", "endpoint" or "session id". */
};

/* Hosts are compared as they are spelled, but for the commonest alias. */
static const char *address_of(const struct lgn_uri *uri, char *text, size_t capacity)
{
    static const char alias[] = "localhost:";
    const char *address = lgn_uri_get(uri, "control");
    if (!address)
        address = lgn_uri_get(uri, "endpoint");
    if (!address || strncmp(address, alias, strlen(alias)) != 0)
        return address ? address : "";
    lgn_format(text, capacity, "127.0.0.1:%s", address + strlen(alias));
    return text;
}

static bool same_address(const struct lgn_uri *a, const struct lgn_uri *b)
{
    char first[64], second[64];
    return a->media == b->media &&
           strcmp(address_of(a, first, sizeof first), address_of(b, second, sizeof second)) == 0;
}

static const char *difference(const struct lgn_seen_stream *publication, const struct lgn_uri *sent,
                              const struct lgn_seen_subscription *subscription)
{
    struct lgn_uri wanted;
    if (lgn_uri_parse(&wanted, lgn_span_of(subscription->channel)) < 0)
        return NULL;
    const bool same_stream = subscription->stream_id == publication->stream_id;
    if (!subscription->has_stream_id)
        return same_address(sent, &wanted) ? "stream id" : NULL;
    if (!same_address(sent, &wanted))
        return same_stream ? "endpoint" : NULL;
    if (!same_stream)
        return "stream id";
    int64_t session_id;
    const bool is_picky =
        lgn_uri_get_integer(&wanted, "session-id", INT32_MIN, INT32_MAX, &session_id) > 0;
    return is_picky && session_id != publication->session_id ? "session id" : NULL;
}

static int64_t distance(const struct lgn_seen_stream *publication,
                        const struct lgn_seen_subscription *subscription)
{
    return llabs((int64_t)publication->stream_id - subscription->stream_id);
}

static struct near_miss find_near_miss(const struct lgn_snapshot *snapshot,
                                       const struct lgn_seen_stream *publication)
{
    struct near_miss best = {0};
    struct lgn_uri sent;
    if (lgn_uri_parse(&sent, lgn_span_of(publication->channel)) < 0)
        return best;
    const struct lgn_seen_subscription *subscription;
    LGN_LIST_EACH (subscription, &snapshot->idle_subscriptions) {
        /* An archive's control subscriptions are idle most of the time. */
        if (lgn_seen_is_archive(subscription->client))
            continue;
        const char *differs = difference(publication, &sent, subscription);
        if (differs && (!best.subscription || distance(publication, subscription) <
                                                  distance(publication, best.subscription)))
            best = (struct near_miss){subscription, differs};
    }
    return best;
}

/* For a network publication that has no subscriber. */
static void blame_silence(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream)
{
    /* These send nothing until a subscriber has spoken. */
    struct lgn_uri uri;
    if (lgn_uri_parse(&uri, lgn_span_of(stream->channel)) == 0 &&
        (lgn_uri_has_value(&uri, "control-mode", "dynamic") ||
         lgn_uri_has_value(&uri, "control-mode", "response")))
        return;
    lgn_diagnosis_add(
        diagnosis, "no-answer",
        "Run `longeron doctor` on the receiving host. If it finds no way back, open "
        "that. Otherwise the frames do not reach a subscriber: check that one listens "
        "on this address and stream id, and that routes and firewalls let UDP to its "
        "port.",
        "Stream %d on %s sends SETUP frames or heartbeats, and nothing answers them.",
        stream->stream_id, stream->channel);
}

/* Names what goes wrong between two drivers. */
static void blame_wire(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream)
{
    if (stream->faults & LGN_FAULT_NO_WAY_BACK)
        lgn_diagnosis_add(
            diagnosis, "no-way-back",
            "Let UDP through from this host to the sender's source port, which "
            "interface=HOST:PORT on the publication fixes. On a host with several "
            "addresses, subscribe on the one that the sender names, not on 0.0.0.0. For "
            "multicast, route the control group too, and check ttl.",
            "Stream %d on %s arrives here, but this driver's status messages do not get "
            "back to its sender, which therefore stops.",
            stream->stream_id, stream->channel);
    if (stream->faults & LGN_FAULT_REPAIRS_LOST)
        lgn_diagnosis_add(
            diagnosis, "large-datagrams-lost",
            "Lower mtu on the publication to the path's MTU less 28 bytes (48 for IPv6), "
            "which `tracepath` shows. Or let large packets and IP fragments through the "
            "tunnels and firewalls on the way.",
            "Stream %d on %s loses only its large datagrams: small frames pass both ways, "
            "but data that is sent again and again does not arrive.",
            stream->stream_id, stream->channel);
    if (stream->faults & LGN_FAULT_SOCKET_FULL)
        lgn_diagnosis_add(
            diagnosis, "socket-drops",
            "Raise net.core.rmem_max and so-rcvbuf, and open the channel again. Or lower "
            "rcv-wnd, so that the windows of all the port's streams fit the buffer, or give "
            "the receiver a core of its own.",
            "Stream %d on %s loses packets on this host: the kernel drops them at the "
            "socket's receive buffer of %s, which is full.",
            stream->stream_id, stream->channel, lgn_bytes_text(stream->socket_buffer).text);
}

static void blame_absence(struct lgn_diagnosis *diagnosis, const struct lgn_seen_stream *stream)
{
    char publisher[WHO_MAX], subscriber[WHO_MAX], remedy[LGN_FINDING_TEXT_MAX];
    const struct near_miss miss = find_near_miss(&diagnosis->watch->now, stream);
    const struct lgn_seen_subscription *near = miss.subscription;
    if (near && near->has_stream_id)
        lgn_format(remedy, sizeof remedy,
                   "Correct the %s on one side: %s subscribes to stream %d on %s.", miss.difference,
                   lgn_seen_client_text(near->client, subscriber, sizeof subscriber),
                   near->stream_id, near->channel);
    else if (near)
        lgn_format(remedy, sizeof remedy, "Check the %s on both sides: something listens on %s.",
                   miss.difference, near->channel);
    else if (stream->sent == LGN_SEEN_NONE)
        lgn_format(remedy, sizeof remedy, "Start a subscriber with this driver and stream id.");
    else
        lgn_format(remedy, sizeof remedy,
                   "Start a subscriber, and check that UDP passes both ways between the hosts. If "
                   "only spies or a local recording read the stream, add ssc=true to its channel.");
    lgn_diagnosis_add(diagnosis, "no-subscriber", remedy,
                      "Stream %d on %s has no subscriber, so %s cannot publish.", stream->stream_id,
                      stream->channel,
                      lgn_seen_client_text(stream->publisher, publisher, sizeof publisher));
    if (!near && stream->sent != LGN_SEEN_NONE)
        blame_silence(diagnosis, stream);
}

/* The other end of a stream that this driver both sends and receives. */
static const struct lgn_flow *far_end(const struct lgn_watch *watch,
                                      const struct lgn_seen_stream *stream)
{
    const struct lgn_flow *flow;
    LGN_FLOW_EACH (flow, watch)
        if (flow->stream->is_image && flow->stream->session_id == stream->session_id &&
            flow->stream->stream_id == stream->stream_id)
            return flow;
    return NULL;
}

static void blame_receiver(struct lgn_diagnosis *diagnosis, const struct lgn_flow *flow)
{
    const struct lgn_seen_stream *stream = flow->stream;
    const struct lgn_flow *image = far_end(diagnosis->watch, stream);
    if ((image && image->hold == LGN_HOLD_SUBSCRIBER) || stream->faults != 0)
        return;
    lgn_diagnosis_add(diagnosis, "slow-receiver",
                      "Run `longeron doctor` on the receiving host. If it finds nothing, the "
                      "network is the limit, or the receiver's rcv-wnd is too small for it.",
                      "Stream %d on %s is held up on the network: %s wait to be sent.",
                      stream->stream_id, stream->channel,
                      lgn_bytes_text(stream->position - stream->sent).text);
}

static void check_flow(struct lgn_diagnosis *diagnosis, const struct lgn_flow *flow)
{
    const struct lgn_seen_stream *stream = flow->stream;
    const enum lgn_hold_up hold =
        flow->held_ns >= diagnosis->patience_ns ? flow->hold : LGN_HOLD_NONE;
    blame_wire(diagnosis, stream);
    if (stream->faults & LGN_FAULT_NO_MEMORY)
        lgn_diagnosis_add(
            diagnosis, "memory-full",
            "It goes on once there is room. Enlarge the shared memory (for a container, "
            "--shm-size), or lower term-length. `longeron errors` has the cause.",
            "Stream %d on %s waits, because its log buffer cannot get more memory.",
            stream->stream_id, stream->channel);
    if (hold == LGN_HOLD_SUBSCRIBER)
        blame_subscriber(diagnosis, flow);
    if (hold == LGN_HOLD_NO_SUBSCRIBER)
        blame_absence(diagnosis, stream);
    if (hold == LGN_HOLD_RECEIVER)
        blame_receiver(diagnosis, flow);
    if (!stream->is_image && flow->naks > 0 && !far_end(diagnosis->watch, stream))
        lgn_diagnosis_add(diagnosis, "loss", "Run `longeron doctor` on the receiving host.",
                          "Stream %d on %s is losing packets: receivers have just asked for data "
                          "again %" PRId64 " times.",
                          stream->stream_id, stream->channel, flow->naks);
}

void lgn_diagnose_streams(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_flow *flow;
    LGN_FLOW_EACH (flow, diagnosis->watch)
        check_flow(diagnosis, flow);

    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    const struct lgn_seen_loss *loss;
    LGN_LIST_EACH (loss, &snapshot->losses)
        if (loss->last_epoch_ms > snapshot->taken_epoch_ms - RECENT_LOSS_MS)
            lgn_diagnosis_add(
                diagnosis, "loss",
                "Lost data is sent again, which costs time. If `nstat -az UdpRcvbufErrors` rises, "
                "raise net.core.rmem_max and so-rcvbuf, or lower rcv-wnd. Otherwise the network "
                "between the hosts drops them.",
                "Stream %d on %s is losing packets from %s: %" PRId64 " gaps so far, %s in all.",
                loss->stream_id, loss->channel, loss->source, loss->gaps,
                lgn_bytes_text(loss->bytes).text);
}
