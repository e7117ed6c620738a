/* Datagrams for every kind of socket of a real driver, on a simulated network. Another stream of
 * the same driver must carry on unharmed.
 *
 * The input is a series of records: a byte that picks the socket and the pause that follows, a
 * byte of length, and the datagram.
 */
#include "fuzz/fuzz.h"

#include "base/log.h"
#include "sim/network/peer.h"
#include "sim/network/traffic.h"
#include "wire/udp.h"

#define SAME_STREAM "|session-id=5|init-term-id=0|term-id=0|term-offset=0|mtu=256"
#define BYSTANDER "aeron:udp?endpoint=192.0.2.1:5000"

enum { SESSION = 5, FIRST_PORT = 4000, RECORDS_MAX = 64, SEED_MAX = 1024 };

/* The socket of each is at FIRST_PORT plus its index. */
static const char *const channels[] = {
    "aeron:udp?endpoint=192.0.2.1:4000",
    "aeron:udp?endpoint=192.0.2.1:4001|reliable=false|channel-rcv-ts-offset=0",
    "aeron:udp?endpoint=192.0.2.1:4002|cc=cubic|control=192.0.2.7:4000|gtag=9",
    "aeron:udp?endpoint=192.0.2.1:4003|longeron-resume=5:0:0",
    "aeron:udp?endpoint=192.0.2.1:4004|longeron-resume=none",
    "aeron:udp?control=192.0.2.1:4005|endpoint=192.0.2.7:4000" SAME_STREAM,
    "aeron:udp?control=192.0.2.1:4006|control-mode=dynamic|fc=tagged,g:9" SAME_STREAM,
};
enum { SUBSCRIPTIONS = 5, SOCKETS = LGN_COUNT_OF(channels) };

static const int64_t pauses_ns[] = {0, LGN_MS, 200 * LGN_MS, 3 * LGN_SECOND};

static struct lgn_span script;

static void play(struct world *world, struct peer *peer)
{
    const uint8_t *next = (const uint8_t *)script.bytes;
    const uint8_t *end = next + script.length;
    for (int i = 0; i < RECORDS_MAX && end - next >= 2 && end - next >= 2 + next[1]; i++) {
        peer->other = fabric_address(1, AF_INET, FIRST_PORT + next[0] % SOCKETS);
        peer_say(peer, next + 2, next[1]);
        world_run_for(world, pauses_ns[next[0] / SOCKETS % LGN_COUNT_OF(pauses_ns)]);
        next += 2 + next[1];
    }
    world_run_for(world, LGN_MS);
}

static void scenario(struct world *world)
{
    lgn_log_configure(LGN_LOG_OFF, NULL, NULL);
    world->expects_errors = true;
    world->config.cubic_measure_rtt = true;
    world->config.max_image_bytes = 16 * LGN_MIB;
    world->config.image_liveness_ns = world->config.connection_timeout_ns = 2 * LGN_SECOND;
    struct node *node = world_add_node(world);
    struct writer *writer = add_writer(node, BYSTANDER);
    struct reader *reader = add_reader(node, BYSTANDER);
    deliver(writer, 1, reader);

    for (int i = 0; i < SOCKETS; i++) {
        if (i < SUBSCRIPTIONS)
            add_reader(node, channels[i])->checks_nothing = true;
        else
            add_writer(node, channels[i])->goal = 20;
    }
    play(world, add_peer(world));
    deliver(writer, 5, reader);
}

void fuzz_one(struct lgn_span input)
{
    script = input;
    world_run(scenario, 1);
}

static size_t add_record(uint8_t *record, int socket, const int32_t *words, size_t length)
{
    record[0] = socket + SOCKETS; /* With the short pause. */
    record[1] = length;
    memcpy(record + 2, words, length);
    return 2 + length;
}

#define ADD(...)                                                                                   \
    (length += add_record(seed + length, socket, (int32_t[]){__VA_ARGS__},                         \
                          sizeof((int32_t[]){__VA_ARGS__})))
#define KIND(type, flags) (LGN_FRAME_##type << 16 | (flags) << 8)
#define IDS SESSION, TRAFFIC_STREAM

static void seed_as_sender(int socket)
{
    uint8_t seed[SEED_MAX];
    size_t length = 0;
    ADD(40, KIND(SETUP, 0), 0, IDS, 0, 0, LGN_TERM_LENGTH_MIN, 1408, 0);
    ADD(32, KIND(DATA, 0xC0), 0, IDS, 0, 0, 0, 32, KIND(DATA, 0x80), 32, IDS, 0, 0, 0);
    ADD(128, KIND(PAD, 0xC0), 128, IDS, 0, 0, 0);
    ADD(40, KIND(DATA, 0x40), 64, IDS, 0, 0, 0, 1, 2, 0, 0, 0, 0, 0, 0);
    ADD(40, KIND(RTTM, 0x80), IDS, 1, 0, 0, 0, 0, 0);
    ADD(0, KIND(DATA, 0xE0), 256, IDS, 0, 0, 0);
    fuzz_seed(seed, length);
}

static void seed_as_receiver(int socket)
{
    uint8_t seed[SEED_MAX];
    size_t length = 0;
    ADD(36, KIND(STATUS, 0x80), IDS, 0, 0, 0, 1, 0);
    ADD(44, KIND(STATUS, 0), IDS, 0, 0, 4096, 1, 0, 9, 0);
    ADD(28, KIND(NAK, 0), IDS, 0, 0, 1024);
    ADD(40, KIND(RTTM, 0x80), IDS, 1, 0, 0, 0, 1, 0);
    ADD(20, KIND(RESPONSE_SETUP, 0), IDS, 6);
    ADD(44, KIND(ERROR, 0x08), IDS, 1, 0, 9, 0, 13, 4, 0x2e2e6f6e);
    ADD(36, KIND(STATUS, 0x40), IDS, 0, 0, 4096, 1, 0);
    fuzz_seed(seed, length);
}

#define WIDE(value) (int32_t)(value), (int32_t)((int64_t)(value) >> 32)
#define BACKLOG(oldest, refused) WIDE(LGN_BACKLOG_MAGIC), 0, 0, oldest, 0, oldest, 0, WIDE(refused)

static void seed_with_backlog(int socket)
{
    uint8_t seed[SEED_MAX];
    size_t length = 0;
    ADD(40, KIND(SETUP, 0), 64, IDS, 0, 1, LGN_TERM_LENGTH_MIN, 1408, 0, BACKLOG(0, -1));
    ADD(32, KIND(DATA, 0xC0), 0, IDS, 0, 0, 0);
    ADD(0, KIND(DATA, 0xE0), 256, IDS, 1, 0, 0);
    ADD(40, -(1 << 16), 256, IDS, 0, 1, LGN_TERM_LENGTH_MIN, 1408, 0, BACKLOG(4096, 32));
    fuzz_seed(seed, length);
}

static void seed_as_recorder(int socket)
{
    uint8_t seed[SEED_MAX];
    size_t length = 0;
    ADD(36, KIND(STATUS, 0x80), IDS, 0, 0, 0, 1, 0, LGN_MARK_RECORDER);
    ADD(44, KIND(STATUS, 0), IDS, 0, 0, 4096, 1, 0, 9, 0, LGN_MARK_RECORDER);
    ADD(28, KIND(NAK, 0), IDS, 0, 0, 1024, LGN_MARK_RECORDER);
    ADD(28, KIND(NAK, 0), IDS, 0, 32, 1024, LGN_MARK_RECORDER);
    ADD(36, KIND(STATUS, 0x40), IDS, 0, 0, 4096, 2, 0, LGN_MARK_FINISHED);
    fuzz_seed(seed, length);
}

void fuzz_seeds(void)
{
    for (int socket = 0; socket < SOCKETS; socket++) {
        (socket < SUBSCRIPTIONS ? seed_as_sender : seed_as_receiver)(socket);
        (socket < SUBSCRIPTIONS ? seed_with_backlog : seed_as_recorder)(socket);
    }
}
