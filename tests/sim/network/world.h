/* Real drivers and clients on simulated hosts, stepped by hand on simulated time.
 *
 * When nobody has work, time jumps to the next arrival or to the timer that an agent asked to be
 * woken for, so a timer that an agent forgets to name shows as a delay.
 *
 * Invariant: a scenario's whole course depends only on its seed.
 */
#pragma once

#include "driver/driver.h"
#include "shm/counter_types.h"
#include "sim/network/fabric.h"
#include "support/test.h"
#include "wire/frame.h"

/* A host with a driver and a client. */
struct node {
    struct world *world;
    struct fabric_host *host;
    struct lgn_driver *driver;
    struct lgn_client *client;
    bool paused; /* The driver only. */
    char dir[PATH_MAX];
};

/* Anything else that takes turns. Embed it first in an allocation that the world may free. */
struct actor {
    int (*step)(struct actor *actor); /* Returns the work done. */
    void (*finish)(struct actor *actor);
    int64_t wake_ns; /* If it is in the future, time does not jump past it. */
};

struct world {
    struct fabric fabric;
    struct lgn_driver_config config; /* For the nodes added from now on. */
    struct lgn_random random;
    uint64_t seed;
    int64_t epoch_offset_ns; /* The wall clock, less the monotonic one. */
    int64_t turns;
    bool expects_errors; /* Otherwise an error or an invalid packet fails the scenario. */

    int node_count;
    struct node nodes[FABRIC_HOSTS_MAX];
    struct lgn_list actors;
};

/* 10% loss, with duplication, reordering and short sends, on a path of 100 µs each way. */
extern const struct fabric_faults HARSH_NETWORK;

/* Nodes get hosts 1, 2 and so on. */
struct node *world_add_node(struct world *world);

/* Its publications and subscriptions go without being closed, as a stopped archive's do. */
void node_restart_client(struct node *node);
void world_add_actor(struct world *world, struct actor *actor);

static inline int64_t world_now(const struct world *world)
{
    return world->fabric.now_ns;
}

/* Gives everyone a turn and moves time on, but not past `limit_ns`. */
void world_turn(struct world *world, int64_t limit_ns);
void world_run_for(struct world *world, int64_t duration_ns);

#define run_until_within(world, duration_ns, condition)                                            \
    do {                                                                                           \
        const int64_t give_up_ns = world_now(world) + (duration_ns);                               \
        while (!(condition)) {                                                                     \
            if (world_now(world) >= give_up_ns)                                                    \
                fail_msg("%s did not come about within %s", #condition, #duration_ns);             \
            world_turn(world, give_up_ns);                                                         \
        }                                                                                          \
    } while (0)

#define run_until(world, condition) run_until_within(world, 60 * LGN_SECOND, condition)

/* Runs the world until a request ends, which must be a success. */
void world_await(struct world *world, struct lgn_request *request);

int64_t node_count(const struct node *node, enum lgn_system_counter counter);

/* The value of the node's first counter of a type, or -1. */
int64_t node_gauge(const struct node *node, enum lgn_counter_type type);

typedef void world_scenario(struct world *world);

/* Runs a scenario in a new world, and returns the digest of its traffic. */
uint64_t world_run(world_scenario *scenario, uint64_t seed);

/* A test that runs a scenario with each seed. LONGERON_SIM_SEED gives the first, and
 * LONGERON_SIM_SEEDS how many. */
#define SCENARIO(name)                                                                             \
    {                                                                                              \
#name, world_test, NULL, world_tear_down, &(world_scenario *)                              \
        {                                                                                          \
            name                                                                                   \
        }                                                                                          \
    }
void world_test(void **state);
int world_tear_down(void **state);
