/* The driver's conductor. It owns the tables of streams, clients and commands, hands each what it
 * uses, and then only dispatches and runs timers.
 *
 * Thread: its own.
 */
#pragma once

#include "driver/control/command_queue.h"

struct lgn_driver_conductor {
    struct lgn_conductor_context context;
    struct lgn_name_resolver resolver;
    struct lgn_streams streams;
    struct lgn_clients clients;
    struct lgn_command_queue queue;
    int64_t ticked_ns, next_stand_in_ns;
};

/* The caller has prepared the context's agent, as for lgn_agent_context_open(), and the endpoints'
 * ports. */
int lgn_driver_conductor_open(struct lgn_driver_conductor *conductor,
                              struct lgn_directory *directory, struct lgn_space *space,
                              struct lgn_agent_context *sender, struct lgn_agent_context *receiver);

/* Runs all three agents on this thread until every resource has been given back. Fine after a
 * failure to open it. */
void lgn_driver_conductor_close(struct lgn_driver_conductor *conductor);
