#include "driver/net/lossy.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/map.h"
#include "base/random.h"
#include "wire/frame.h"

enum { SESSIONS_MAX = 4096 }; /* Placed loss spares any more, since peers choose how many. */

struct lossy_network {
    struct lgn_network base;
    struct lgn_network *inner;
    struct lgn_loss_config config;
    _Atomic int64_t dropped;
    _Atomic uint64_t sockets_opened;
};

struct dice {
    const struct lgn_random_loss *loss;
    struct lgn_random random;
};

/* For each kind of placed loss, the end of the furthest datagram dropped from one session. */
struct session {
    int64_t fixed_end, multi_gap_end;
};

struct lossy_socket {
    struct lgn_socket base;
    struct lgn_socket *inner;
    struct lossy_network *network;
    struct dice incoming, outgoing;
    struct lgn_map sessions;
};

struct lossy_poller {
    struct lgn_poller base;
    struct lgn_poller *inner;
};

static struct lgn_network *inner_network(struct lgn_network *network)
{
    return ((struct lossy_network *)network)->inner;
}

static struct lgn_socket *inner_socket(struct lgn_socket *socket)
{
    return ((struct lossy_socket *)socket)->inner;
}

static struct lgn_poller *inner_poller(struct lgn_poller *poller)
{
    return ((struct lossy_poller *)poller)->inner;
}

/* As much of the first frame's header as the datagram holds. */
static struct lgn_frame first_frame(const void *bytes, size_t length)
{
    struct lgn_frame frame = {0};
    memcpy(&frame, bytes, length < sizeof frame ? length : sizeof frame);
    return frame;
}

static bool roll(struct dice *dice, const struct lgn_frame *frame)
{
    const bool spared = frame->type < 32 && (dice->loss->spared_types >> frame->type & 1);
    return !spared && lgn_random_fraction(&dice->random) < dice->loss->rate;
}

static bool touches(const struct lgn_placed_loss *loss, const struct lgn_frame *frame,
                    size_t length)
{
    const int64_t last_byte = frame->term_offset + (int64_t)length - 1;
    if (loss->count == 0 || loss->length == 0 || frame->term_id != loss->term_id ||
        last_byte < loss->offset)
        return false;
    const int64_t nearest = lgn_min((last_byte - loss->offset) / loss->stride, loss->count - 1);
    return frame->term_offset < loss->offset + nearest * loss->stride + loss->length;
}

static struct session *session_of(struct lossy_socket *socket, const struct lgn_frame *frame)
{
    const int64_t key = lgn_map_key(frame->stream_id, frame->session_id);
    struct session *session = lgn_map_get(&socket->sessions, key);
    if (session || socket->sessions.count == SESSIONS_MAX)
        return session;
    session = calloc(1, sizeof *session);
    if (session && lgn_map_put(&socket->sessions, key, session) < 0) {
        free(session);
        return NULL;
    }
    return session;
}

/* What starts below the furthest drop is a retransmission, and passes. */
static bool drop_once(int64_t *dropped_end, const struct lgn_frame *frame, size_t length)
{
    if (frame->term_offset < *dropped_end)
        return false;
    *dropped_end = frame->term_offset + (int64_t)length;
    return true;
}

static bool is_placed_to_drop(struct lossy_socket *socket, const struct lgn_frame *frame,
                              size_t length)
{
    if (frame->type != LGN_FRAME_DATA || frame->length <= 0 || length < sizeof *frame)
        return false;
    const bool fixed = touches(&socket->network->config.fixed, frame, length);
    const bool multi_gap = touches(&socket->network->config.multi_gap, frame, length);
    struct session *session = fixed || multi_gap ? session_of(socket, frame) : NULL;
    return session && ((fixed && drop_once(&session->fixed_end, frame, length)) ||
                       (multi_gap && drop_once(&session->multi_gap_end, frame, length)));
}

static void count_dropped(struct lossy_socket *socket, int count)
{
    if (count > 0)
        atomic_fetch_add_explicit(&socket->network->dropped, count, memory_order_relaxed);
}

static void on_packets(struct lgn_socket *inner, struct lgn_packet *packets, int count)
{
    struct lossy_socket *socket = inner->context;
    int kept = 0;
    for (int i = 0; i < count; i++) {
        const struct lgn_frame frame = first_frame(packets[i].bytes, packets[i].length);
        if (!roll(&socket->incoming, &frame) &&
            !is_placed_to_drop(socket, &frame, packets[i].length))
            packets[kept++] = packets[i];
    }
    count_dropped(socket, count - kept);
    if (kept > 0)
        socket->base.on_packets(&socket->base, packets, kept);
}

static int send_datagrams(struct lgn_socket *base, const struct lgn_address *to,
                          const struct lgn_datagram *datagrams, int count, int32_t run_bytes)
{
    struct lossy_socket *socket = (struct lossy_socket *)base;
    if (socket->outgoing.loss->rate == 0)
        return socket->inner->ops->send(socket->inner, to, datagrams, count, run_bytes);

    struct lgn_datagram kept[LGN_SEND_BATCH_MAX];
    int origins[LGN_SEND_BATCH_MAX];
    int kept_count = 0;
    count = (int)lgn_min(count, LGN_SEND_BATCH_MAX);
    for (int i = 0; i < count; i++) {
        const struct lgn_frame frame = first_frame(datagrams[i].bytes, datagrams[i].length);
        if (!roll(&socket->outgoing, &frame)) {
            origins[kept_count] = i;
            kept[kept_count++] = datagrams[i];
        }
    }

    const int sent =
        kept_count ? socket->inner->ops->send(socket->inner, to, kept, kept_count, run_bytes) : 0;
    if (sent < 0)
        return sent;
    const int gone = sent < kept_count ? origins[sent] : count;
    count_dropped(socket, gone - sent);
    return gone;
}

static int connect_socket(struct lgn_socket *socket, const struct lgn_address *peer)
{
    return inner_socket(socket)->ops->connect(inner_socket(socket), peer);
}

static void coalesce(struct lgn_socket *socket, bool is_wanted)
{
    inner_socket(socket)->ops->coalesce(inner_socket(socket), is_wanted);
}

static int64_t count_drops(struct lgn_socket *socket)
{
    return inner_socket(socket)->ops->drops(inner_socket(socket));
}

static void close_socket(struct lgn_socket *base)
{
    struct lossy_socket *socket = (struct lossy_socket *)base;
    socket->inner->ops->close(socket->inner);
    struct session *session = NULL;
    LGN_MAP_EACH (session, &socket->sessions)
        free(session);
    lgn_map_free(&socket->sessions);
    free(socket);
}

/* Sockets and directions that share a seed still lose different datagrams. */
static struct dice dice_for(const struct lossy_network *network, enum lgn_loss_path path,
                            uint64_t socket_number)
{
    const struct lgn_random_loss *loss = &network->config.random[path];
    struct lgn_random salt = {socket_number * LGN_LOSS_PATH_COUNT + path};
    return (struct dice){loss, {loss->seed ^ lgn_random_next(&salt)}};
}

static int open_socket(struct lgn_network *base, const struct lgn_socket_spec *spec,
                       struct lgn_socket **opened)
{
    static const struct lgn_socket_ops ops = {send_datagrams, connect_socket, coalesce, count_drops,
                                              close_socket};
    struct lossy_network *network = (struct lossy_network *)base;
    struct lossy_socket *socket = calloc(1, sizeof *socket);
    if (!socket)
        return lgn_fail_no_memory();
    struct lgn_socket_spec inner_spec = *spec;
    inner_spec.shares = spec->shares ? inner_socket(spec->shares) : NULL;
    const int rc = network->inner->ops->open_socket(network->inner, &inner_spec, &socket->inner);
    if (rc < 0) {
        free(socket);
        return rc;
    }

    socket->base = *socket->inner;
    socket->base.ops = &ops;
    socket->inner->on_packets = on_packets;
    socket->inner->context = socket;
    socket->network = network;
    const uint64_t number = atomic_fetch_add(&network->sockets_opened, 1);
    const bool receives = spec->receives_data;
    socket->incoming =
        dice_for(network, receives ? LGN_LOSS_RECEIVE_DATA : LGN_LOSS_SEND_CONTROL, number);
    socket->outgoing =
        dice_for(network, receives ? LGN_LOSS_RECEIVE_CONTROL : LGN_LOSS_SEND_DATA, number);
    *opened = &socket->base;
    return 0;
}

static int add_socket(struct lgn_poller *poller, struct lgn_socket *socket)
{
    return inner_poller(poller)->ops->add(inner_poller(poller), inner_socket(socket));
}

static void remove_socket(struct lgn_poller *poller, struct lgn_socket *socket)
{
    inner_poller(poller)->ops->remove(inner_poller(poller), inner_socket(socket));
}

static int poll_sockets(struct lgn_poller *poller)
{
    return inner_poller(poller)->ops->poll(inner_poller(poller));
}

static int descriptor(struct lgn_poller *poller)
{
    return inner_poller(poller)->ops->descriptor(inner_poller(poller));
}

static void close_poller(struct lgn_poller *poller)
{
    inner_poller(poller)->ops->close(inner_poller(poller));
    free(poller);
}

static int open_poller(struct lgn_network *network, struct lgn_poller **opened)
{
    static const struct lgn_poller_ops ops = {add_socket, remove_socket, poll_sockets, descriptor,
                                              close_poller};
    struct lossy_poller *poller = malloc(sizeof *poller);
    if (!poller)
        return lgn_fail_no_memory();
    const int rc = inner_network(network)->ops->open_poller(inner_network(network), &poller->inner);
    if (rc < 0) {
        free(poller);
        return rc;
    }
    poller->base.ops = &ops;
    *opened = &poller->base;
    return 0;
}

int lgn_lossy_network_open(struct lgn_network **network, struct lgn_network *inner,
                           const struct lgn_loss_config *config)
{
    static const struct lgn_network_ops ops = {.open_socket = open_socket,
                                               .open_poller = open_poller};
    struct lossy_network *lossy = malloc(sizeof *lossy);
    if (!lossy)
        return lgn_fail_no_memory();
    *lossy =
        (struct lossy_network){.base = {&ops, inner->resolver}, .inner = inner, .config = *config};
    *network = &lossy->base;
    return 0;
}

void lgn_lossy_network_close(struct lgn_network *network)
{
    free(network);
}

int64_t lgn_lossy_network_dropped(const struct lgn_network *network)
{
    const struct lossy_network *lossy = (const struct lossy_network *)network;
    return atomic_load_explicit(&lossy->dropped, memory_order_relaxed);
}
