#include "sim/network/world.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "client/client.h"
#include "shm/sleeper.h"

enum { DEFAULT_SEEDS = 3 };

static const int64_t START_NS = 1000 * LGN_SECOND;
static const int64_t EPOCH_OFFSET_NS = 1700000000 * LGN_SECOND;
static const int64_t LONGEST_TURN_NS = 4 * LGN_US;
static const int64_t LONGEST_SLEEP_NS = 250 * LGN_MS;

const struct fabric_faults HARSH_NETWORK = {.loss = 0.1,
                                            .duplication = 0.05,
                                            .reordering = 0.05,
                                            .short_sends = 0.02,
                                            .delay_ns = 100 * LGN_US,
                                            .jitter_ns = 2 * LGN_MS};

static struct world *running; /* Left set by a failure, for world_tear_down(). */

static struct lgn_time time_of(const struct world *world)
{
    return (struct lgn_time){world_now(world), world_now(world) + world->epoch_offset_ns};
}

static void connect_client(struct node *node)
{
    assert_ok(lgn_connect(&node->client,
                          LGN_CLIENT_OPTIONS(.dir = node->dir, .timeout_ns = TEST_TIMEOUT_NS,
                                             .flags = LGN_CLIENT_MANUAL)));
}

struct node *world_add_node(struct world *world)
{
    static const char *root;
    if (!root)
        root = test_memory_directory();

    assert_true(world->node_count + 1 < FABRIC_HOSTS_MAX);
    struct node *node = &world->nodes[world->node_count++];
    *node = (struct node){.world = world, .host = &world->fabric.hosts[world->node_count]};
    lgn_format(node->dir, sizeof node->dir, "%s/%d", root, node->host->number);

    struct lgn_driver_config config = world->config;
    config.dir = node->dir;
    config.network = &node->host->network;
    config.seed = (int64_t)(lgn_random_next(&world->random) | 1);
    assert_ok(lgn_driver_open(&node->driver, &config, time_of(world)));
    connect_client(node);
    return node;
}

void node_restart_client(struct node *node)
{
    lgn_disconnect(node->client);
    connect_client(node);
}

void world_add_actor(struct world *world, struct actor *actor)
{
    assert_ok(lgn_list_push(&world->actors, actor));
}

static const struct lgn_counters *counters_of(const struct node *node)
{
    return &lgn_driver_cnc(node->driver)->counters;
}

int64_t node_count(const struct node *node, enum lgn_system_counter counter)
{
    return *lgn_counters_value(counters_of(node), counter);
}

static _Atomic int64_t *find_counter(const struct node *node, enum lgn_counter_type type)
{
    const int32_t id = lgn_counters_next(counters_of(node), type, 0);
    return id == LGN_NO_COUNTER ? NULL : lgn_counters_value(counters_of(node), id);
}

int64_t node_gauge(const struct node *node, enum lgn_counter_type type)
{
    const _Atomic int64_t *value = find_counter(node, type);
    return value ? *value : -1;
}

/* The client beats by the real clock, so its heartbeat is replaced before the driver can look. */
static int step_client(struct node *node)
{
    const int work = lgn_client_poll(node->client);
    assert_ok(work);
    const int32_t id = node->client->heartbeat_id;
    if (id != LGN_NO_COUNTER)
        *lgn_counters_value(counters_of(node), id) = lgn_epoch_ms(time_of(node->world));
    return work;
}

/* With `fitful`, some agents miss their turn, as threads do. */
static int step_all(struct world *world, bool fitful)
{
    int work = 0;
    for (struct node *node = world->nodes; node < world->nodes + world->node_count; node++) {
        work += step_client(node);
        for (int role = 0; role < LGN_DRIVER_ROLES && !node->paused; role++) {
            const struct lgn_agent *agent = lgn_driver_agent(node->driver, role);
            if (!fitful || lgn_random_below(&world->random, 4) > 0)
                work += agent->work(agent->state, time_of(world));
        }
    }
    struct actor *actor = NULL;
    LGN_LIST_EACH (actor, &world->actors)
        work += actor->step(actor);
    return work;
}

static int64_t node_wake_ns(const struct node *node)
{
    const struct lgn_time now = time_of(node->world);
    struct lgn_sleeper sleeper;
    lgn_sleeper_init(&sleeper, lgn_driver_doorbell(node->driver));
    sleeper.watch_ns = now.ns;
    sleeper.longest_poll_ns = LONGEST_SLEEP_NS; /* Only a fuzzer's clients ring no bell. */
    sleeper.wake_at_ns = now.ns + LONGEST_SLEEP_NS;
    for (int role = 0; role < LGN_DRIVER_ROLES && !node->paused; role++) {
        const struct lgn_agent *agent = lgn_driver_agent(node->driver, role);
        agent->watch(agent->state, &sleeper, now);
    }
    return sleeper.wake_at_ns;
}

static int64_t next_event_ns(const struct world *world)
{
    int64_t next_ns = fabric_next_arrival_ns(&world->fabric);
    for (int i = 0; i < world->node_count; i++)
        next_ns = lgn_min(next_ns, node_wake_ns(&world->nodes[i]));
    const struct actor *actor = NULL;
    LGN_LIST_EACH (actor, &world->actors)
        if (actor->wake_ns > world_now(world))
            next_ns = lgn_min(next_ns, actor->wake_ns);
    return next_ns;
}

void world_turn(struct world *world, int64_t limit_ns)
{
    int64_t next_ns = world_now(world) + 1 + lgn_random_below(&world->random, LONGEST_TURN_NS);
    world->turns++;
    if (step_all(world, true) == 0 && step_all(world, false) == 0) {
        const int64_t event_ns = lgn_min(next_event_ns(world), limit_ns);
        if (step_all(world, false) == 0) /* As after any watch, there is one more look. */
            next_ns = lgn_max(next_ns, event_ns);
    }
    fabric_advance(&world->fabric, next_ns);
}

void world_run_for(struct world *world, int64_t duration_ns)
{
    for (const int64_t end_ns = world_now(world) + duration_ns; world_now(world) < end_ns;)
        world_turn(world, end_ns);
}

void world_await(struct world *world, struct lgn_request *request)
{
    /* Short steps, so that time does not leap just before the answer is noticed. */
    int rc = 0;
    while ((rc = lgn_request_poll(request)) == -EINPROGRESS)
        world_turn(world, world_now(world) + LGN_US);
    assert_ok(rc);
}

static void configure(struct lgn_driver_config *config)
{
    lgn_driver_config_init(config);
    config->worker_threads = 0;
    config->sparse = true;
    config->term_length = LGN_TERM_LENGTH_MIN;
    config->counter_values_length = 64 * LGN_KIB;
    config->error_log_length = config->loss_report_length = 64 * LGN_KIB;
    config->command_ring_length = 64 * LGN_KIB + sizeof(struct lgn_ring_trailer);
    config->broadcast_length = 64 * LGN_KIB + sizeof(struct lgn_broadcast_trailer);
}

static void close_world(struct world *world)
{
    world->fabric.lookups_stall = false;
    struct actor *actor = NULL;
    LGN_LIST_EACH (actor, &world->actors) {
        if (actor->finish)
            actor->finish(actor);
        free(actor);
    }
    lgn_list_free(&world->actors);
    for (struct node *node = world->nodes; node < world->nodes + world->node_count; node++) {
        lgn_disconnect(node->client);
        lgn_driver_close(node->driver);
        lgn_remove_tree(node->dir);
    }
    fabric_free(&world->fabric);
    free(world);
    running = NULL;
}

uint64_t world_run(world_scenario *scenario, uint64_t seed)
{
    lgn_log_configure(LGN_LOG_WARNING, NULL, NULL);
    struct world *world = running = calloc(1, sizeof *world);
    assert_non_null(world);
    world->seed = world->random.state = seed;
    world->epoch_offset_ns = EPOCH_OFFSET_NS;
    fabric_init(&world->fabric, lgn_random_next(&world->random), START_NS);
    world->fabric.faults.delay_ns = HARSH_NETWORK.delay_ns;
    configure(&world->config);

    scenario(world);

    for (int i = 0; i < world->node_count && !world->expects_errors; i++) {
        assert_int_equal(node_count(&world->nodes[i], LGN_SYS_ERRORS), 0);
        assert_int_equal(node_count(&world->nodes[i], LGN_SYS_INVALID_PACKETS), 0);
    }
    const uint64_t digest = world->fabric.digest;
    close_world(world);
    return digest;
}

void world_test(void **state)
{
    const int64_t first = test_setting("LONGERON_SIM_SEED", 1);
    const int64_t count =
        test_setting("LONGERON_SIM_SEEDS", getenv("LONGERON_SIM_SEED") ? 1 : DEFAULT_SEEDS);
    assert_true(count > 0);
    for (int64_t i = 0; i < count; i++)
        world_run(*(world_scenario **)*state, (uint64_t)first + (uint64_t)i);
}

static void print_counters(const struct node *node)
{
    struct lgn_counter_snapshot counter;
    for (int32_t id = 0; id < counters_of(node)->capacity; id++)
        if (lgn_counters_read(counters_of(node), id, &counter) == 0 && counter.value != 0)
            print_error("host %d: %10" PRId64 " %s\n", node->host->number, counter.value,
                        counter.label);
}

int world_tear_down(void **state)
{
    if (!running)
        return 0;
    for (int i = 0; i < running->node_count; i++)
        if (running->nodes[i].driver)
            print_counters(&running->nodes[i]);
    print_error("Failed %.6f simulated seconds in. Replay it with LONGERON_SIM_SEED=%" PRIu64 "\n",
                (double)(world_now(running) - START_NS) / LGN_SECOND, running->seed);
    close_world(running);
    return 0;
}
