#include "driver/net/lossy.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/map.h"
#include "base/random.h"
#include "base/span.h"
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
    struct lossy_network *network;
    struct dice incoming, outgoing;
    struct lgn_map sessions;
};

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
        return base->inner->ops->send(base->inner, to, datagrams, count, run_bytes);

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
        kept_count ? base->inner->ops->send(base->inner, to, kept, kept_count, run_bytes) : 0;
    if (sent < 0)
        return sent;
    const int gone = sent < kept_count ? origins[sent] : count;
    count_dropped(socket, gone - sent);
    return gone;
}

static int connect_socket(struct lgn_socket *socket, const struct lgn_address *peer)
{
    return socket->inner->ops->connect(socket->inner, peer);
}

static void coalesce(struct lgn_socket *socket, bool is_wanted)
{
    socket->inner->ops->coalesce(socket->inner, is_wanted);
}

static int64_t count_drops(struct lgn_socket *socket)
{
    return socket->inner->ops->drops(socket->inner);
}

static void close_socket(struct lgn_socket *base)
{
    struct lossy_socket *socket = (struct lossy_socket *)base;
    base->inner->ops->close(base->inner);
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
    inner_spec.shares = spec->shares ? spec->shares->inner : NULL;
    struct lgn_socket *inner = NULL;
    const int rc = network->inner->ops->open_socket(network->inner, &inner_spec, &inner);
    if (rc < 0) {
        free(socket);
        return rc;
    }

    socket->base = *inner;
    socket->base.ops = &ops;
    socket->base.inner = inner;
    inner->on_packets = on_packets;
    inner->context = socket;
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

static int open_poller(struct lgn_network *network, struct lgn_poller **opened)
{
    struct lgn_network *inner = ((struct lossy_network *)network)->inner;
    return inner->ops->open_poller(inner, opened);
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

int64_t lgn_lossy_network_dropped(const struct lgn_network *network)
{
    const struct lossy_network *lossy = (const struct lossy_network *)network;
    return atomic_load_explicit(&lossy->dropped, memory_order_relaxed);
}

/* Reads loss settings as the stock drivers spell them. */

enum { SETTING_TEXT_MAX = 256 };

/* The keys of all three interceptors. */
struct arguments {
    double rate;
    int64_t seed, mask;
    int64_t term_id, term_offset, length;
    int64_t gap_radix, gap_length, total_gaps;
};

struct integer_key {
    const char *name;
    size_t offset;
    int base;
    int64_t least, most;
};

static const struct integer_key integer_keys[] = {
    {"seed", offsetof(struct arguments, seed), 10, INT64_MIN, INT64_MAX},
    {"recv-msg-mask", offsetof(struct arguments, mask), 16, 0, INT64_MAX},
    {"term-id", offsetof(struct arguments, term_id), 10, INT32_MIN, INT32_MAX},
    {"term-offset", offsetof(struct arguments, term_offset), 10, 0, INT32_MAX},
    {"length", offsetof(struct arguments, length), 10, 0, INT32_MAX},
    {"gap-radix", offsetof(struct arguments, gap_radix), 10, 1, INT32_MAX},
    {"gap-length", offsetof(struct arguments, gap_length), 10, 0, INT32_MAX},
    {"total-gaps", offsetof(struct arguments, total_gaps), 10, 0, INT32_MAX},
};

bool lgn_loss_is_enabled(const struct lgn_loss_config *config)
{
    for (int path = 0; path < LGN_LOSS_PATH_COUNT; path++)
        if (config->random[path].rate > 0)
            return true;
    return config->fixed.count > 0 || config->multi_gap.count > 0;
}

int lgn_loss_parse_rate(const char *text, double *rate)
{
    char *end = NULL;
    const double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value <= 1))
        return lgn_fail(-EINVAL, "\"%s\" is not a loss rate; write 0 to 1, such as 0.05", text);
    *rate = value;
    return 0;
}

static int parse_integer(struct arguments *arguments, const struct integer_key *key,
                         const char *text)
{
    char *end = NULL;
    errno = 0;
    const int64_t value = strtoll(text, &end, key->base);
    if (end == text || *end || errno || value < key->least || value > key->most)
        return lgn_fail(-EINVAL, "%s=%s: write a %s number from %lld to %lld", key->name, text,
                        key->base == 16 ? "hexadecimal" : "whole", (long long)key->least,
                        (long long)key->most);
    lgn_put_i64((char *)arguments + key->offset, value);
    return 0;
}

static int parse_pair(struct arguments *arguments, char *value)
{
    const char *name = strsep(&value, "=");
    if (!value)
        return lgn_fail(-EINVAL, "\"%s\" has no value; write key=value|key=value", name);
    if (strcmp(name, "rate") == 0)
        return lgn_loss_parse_rate(value, &arguments->rate);
    for (size_t i = 0; i < LGN_COUNT_OF(integer_keys); i++)
        if (strcmp(name, integer_keys[i].name) == 0)
            return parse_integer(arguments, &integer_keys[i], value);
    return lgn_fail(-EINVAL, "unknown key \"%s\"; check its spelling", name);
}

static int parse_arguments(struct arguments *arguments, const char *text)
{
    *arguments = (struct arguments){.mask = UINT32_MAX, .gap_radix = 1};
    char copy[SETTING_TEXT_MAX];
    if (!lgn_span_copy(lgn_span_of(text), copy, sizeof copy))
        return lgn_fail(-EINVAL, "its arguments exceed %d characters", SETTING_TEXT_MAX - 1);

    int rc = 0;
    for (char *rest = copy; rc == 0 && rest && *rest;)
        rc = parse_pair(arguments, strsep(&rest, "|"));
    return rc;
}

static int64_t next_power_of_two(int64_t value)
{
    int64_t power = 1;
    while (power < value)
        power *= 2;
    return power;
}

static int add_interceptor(struct lgn_loss_config *config, const char *name,
                           const struct lgn_loss_interceptors *interceptors)
{
    struct arguments given;
    int rc = 0;
    if (strcmp(name, "loss") == 0) {
        rc = parse_arguments(&given, interceptors->loss);
        config->random[LGN_LOSS_RECEIVE_DATA] = config->random[LGN_LOSS_SEND_CONTROL] =
            (struct lgn_random_loss){given.rate, (uint64_t)given.seed, ~(uint32_t)given.mask};
    } else if (strcmp(name, "fixed-loss") == 0) {
        rc = parse_arguments(&given, interceptors->fixed);
        /* Stock drops everything before the range too. */
        config->fixed = (struct lgn_placed_loss){.term_id = (int32_t)given.term_id,
                                                 .length = given.term_offset + given.length,
                                                 .stride = 1,
                                                 .count = 1};
    } else if (strcmp(name, "multi-gap-loss") == 0) {
        rc = parse_arguments(&given, interceptors->multi_gap);
        const int64_t stride = next_power_of_two(given.gap_radix);
        config->multi_gap = (struct lgn_placed_loss){(int32_t)given.term_id, stride,
                                                     given.gap_length, stride, given.total_gaps};
    } else {
        rc = lgn_fail(-EINVAL, "it is unknown; use loss, fixed-loss or multi-gap-loss");
    }
    return rc < 0 ? lgn_fail(rc, "interceptor \"%s\": %s", name, lgn_errmsg()) : 0;
}

int lgn_loss_parse_interceptors(struct lgn_loss_config *config,
                                const struct lgn_loss_interceptors *interceptors)
{
    char names[SETTING_TEXT_MAX];
    if (!lgn_span_copy(lgn_span_of(interceptors->names), names, sizeof names))
        return lgn_fail(-EINVAL, "the interceptor list exceeds %d characters",
                        SETTING_TEXT_MAX - 1);

    int rc = 0;
    for (char *rest = names; rc == 0 && rest && *rest;)
        rc = add_interceptor(config, strsep(&rest, ","), interceptors);
    return rc;
}
