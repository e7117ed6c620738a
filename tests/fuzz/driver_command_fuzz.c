/* Commands in the ring of a real driver, on a simulated network. Afterwards it must still serve
 * another client.
 *
 * The input is a series of records: a byte of type, a byte of length, and the command. A record of
 * type 0 lets time pass.
 */
#include "fuzz/fuzz.h"

#include <signal.h>
#include <sys/resource.h>

#include "base/log.h"
#include "sim/network/traffic.h"
#include "wire/driver_message.h"

#define UNICAST "aeron:udp?endpoint=192.0.2.1:4000"

enum { RECORDS_MAX = 24, SEED_MAX = 2048, OWN_IDS = 0x1000000, IMAGE_ID = 3 };

static struct lgn_span script;

/* Keeps a client or correlation id apart from those of the client that checks the driver. */
static void confine_id(uint8_t *id)
{
    lgn_put_i64(id, OWN_IDS | id[0]);
}

static void play(struct node *node)
{
    const uint8_t *next = (const uint8_t *)script.bytes;
    const uint8_t *end = next + script.length;
    for (int i = 0; i < RECORDS_MAX && end - next >= 2 && end - next >= 2 + next[1]; i++) {
        const int32_t type = next[0] % 32;
        uint8_t command[UINT8_MAX] = {0};
        memcpy(command, next + 2, next[1]);
        confine_id(command);
        confine_id(command + sizeof(int64_t));
        if (type != 0)
            lgn_ring_write(&lgn_driver_cnc(node->driver)->commands, type, command, next[1]);
        if (next[0] < 128) /* Otherwise the next command comes before this one is done. */
            world_run_for(node->world, type == 0 ? 3 * LGN_SECOND : LGN_MS);
        next += 2 + next[1];
    }
    world_run_for(node->world, LGN_MS);
}

/* A command may ask for gigabytes, which would starve the rest of the machine. */
static void limit_file_lengths(void)
{
    const struct rlimit limit = {32 * LGN_MIB, 32 * LGN_MIB};
    fuzz_check(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

static void scenario(struct world *world)
{
    lgn_log_configure(LGN_LOG_OFF, NULL, NULL);
    world->expects_errors = true;
    world->fabric.named_host = 1;
    world->config.ipc_term_length = LGN_TERM_LENGTH_MIN;
    struct node *node = world_add_node(world);
    struct reader *reader = add_reader(node, "aeron:ipc");
    play(node);
    deliver(add_writer(node, "aeron:ipc"), 5, reader);
}

void fuzz_one(struct lgn_span input)
{
    limit_file_lengths();
    script = input;
    world_run(scenario, 1);
}

/* The nth command gets the registration id OWN_IDS + n, from 1. */
static void seed_with(const struct lgn_command *commands, size_t count)
{
    uint8_t seed[SEED_MAX];
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        struct lgn_command command = commands[i];
        command.correlation_id = (int64_t)i + 1;
        const int encoded = lgn_command_encode(&command, seed + length + 2, UINT8_MAX);
        fuzz_check(encoded > 0);
        seed[length] = command.type;
        seed[length + 1] = encoded;
        length += 2 + encoded;
    }
    seed[length++] = 0;
    seed[length++] = 0;
    fuzz_seed(seed, length);
}

#define SEED(...)                                                                                  \
    seed_with((struct lgn_command[]){__VA_ARGS__},                                                 \
              LGN_COUNT_OF(((struct lgn_command[]){__VA_ARGS__})))

static struct lgn_command command(enum lgn_command_type type, int nth, const char *text)
{
    return (struct lgn_command){.type = type,
                                .registration_id = OWN_IDS + nth,
                                .destination_id = OWN_IDS + nth + 1,
                                .stream_id = 1,
                                .type_id = 1000,
                                .key = lgn_span_of("key"),
                                .text = lgn_span_of(text)};
}

static void seed_with_stream(const char *publication, const char *subscription)
{
    SEED(command(LGN_ADD_PUBLICATION, 0, publication),
         command(LGN_ADD_SUBSCRIPTION, 0, subscription),
         command(LGN_ADD_EXCLUSIVE_PUBLICATION, 0, publication),
         (struct lgn_command){.type = LGN_REJECT_IMAGE, .registration_id = IMAGE_ID},
         command(LGN_REJECT_IMAGE, 1, "reason"), command(LGN_REMOVE_PUBLICATION, 1, NULL),
         command(LGN_REMOVE_SUBSCRIPTION, 2, NULL));
}

void fuzz_seeds(void)
{
    seed_with_stream("aeron:ipc?tags=1,2|term-length=128k", "aeron:ipc?tether=false|session-id=1");
    seed_with_stream(UNICAST "|linger=0|mtu=4k|eos=false", UNICAST "|cc=cubic|rejoin=false");
    seed_with_stream(UNICAST "|ssc=true|init-term-id=1|term-id=2|term-offset=32",
                     "aeron-spy:" UNICAST);
    seed_with_stream("aeron:udp?endpoint=239.1.1.1:1|fc=min,g:/2|ttl=1",
                     "aeron:udp?endpoint=239.1.1.1:1");
    seed_with_stream("aeron:udp?control=" FABRIC_NAME ":1|control-mode=dynamic|tags=3",
                     "aeron:udp?control=" FABRIC_NAME ":1|endpoint=0.0.0.0:0|gtag=1");
    SEED(command(LGN_ADD_SUBSCRIPTION, 0, "aeron:udp?control-mode=response|control=192.0.2.1:1"),
         command(LGN_ADD_PUBLICATION, 0, UNICAST "|response-correlation-id=16777217"),
         command(LGN_ADD_SUBSCRIPTION, 0, UNICAST),
         command(LGN_ADD_PUBLICATION, 0,
                 "aeron:udp?control-mode=response|control=192.0.2.1:1|response-correlation-id=3"));
    SEED(command(LGN_ADD_PUBLICATION, 0, "aeron:udp?control-mode=manual|tags=4,5"),
         command(LGN_ADD_DESTINATION, 1, UNICAST), command(LGN_REMOVE_DESTINATION_BY_ID, 1, NULL),
         command(LGN_ADD_DESTINATION, 1, UNICAST),
         command(LGN_ADD_SUBSCRIPTION, 0, "aeron:udp?control-mode=manual"),
         command(LGN_ADD_RCV_DESTINATION, 5, UNICAST),
         command(LGN_ADD_RCV_DESTINATION, 5, "aeron:ipc"),
         command(LGN_ADD_EXCLUSIVE_PUBLICATION, 0, "aeron:udp?tags=4|session-id=tag:5"),
         command(LGN_REMOVE_RCV_DESTINATION, 5, UNICAST),
         command(LGN_REMOVE_DESTINATION, 1, UNICAST));
    SEED(command(LGN_ADD_COUNTER, 0, "label"), command(LGN_ADD_STATIC_COUNTER, 0, "label"),
         command(LGN_REMOVE_COUNTER, 1, NULL), command(LGN_NEXT_SESSION_ID, 0, NULL),
         command(LGN_CLIENT_KEEPALIVE, 0, NULL), command(LGN_TERMINATE_DRIVER, 0, NULL),
         command(LGN_CLIENT_CLOSE, 0, NULL));
}
