/* What the conductor's modules work with, beyond what every agent has: cnc.dat, and the threads for
 * slow work. It knows of no stream, endpoint or client.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "base/lookups.h"
#include "base/random.h"
#include "base/worker.h"
#include "driver/core/agent_context.h"
#include "shm/counter_allocator.h"

/* The words of cnc.dat that client_proxy.c puts back. */
struct lgn_cnc_copy {
    struct lgn_cnc_header header;
    int64_t command_head, response_tail, next_id;
};

struct lgn_conductor_context {
    struct lgn_agent_context agent;
    const struct lgn_driver_config *config;
    struct lgn_cnc *cnc;
    struct lgn_cnc_copy cnc_copy;
    struct lgn_counter_allocator allocator;
    struct lgn_worker *worker;
    struct lgn_lookups *lookups;
    struct lgn_random random;
    int file_tasks, closing_sockets;
    int64_t tick_ns, next_tick_ns;
    bool closing;
    /* The owner's. Behind the gate, only archives may add publications and subscriptions. */
    atomic_bool is_gated, is_stopping;
    void (*on_terminate)(void *context); /* May be NULL. */
    void *terminate_context;
};
