/* Takes commands from the ring and sees each through to its one reply. A command that has to wait,
 * for a name or a file, holds up only the commands of its own client.
 *
 * Invariant: each client's commands take effect in the order sent.
 * Thread: the conductor's.
 */
#pragma once

#include "driver/control/commands.h"

struct lgn_command_queue {
    struct lgn_conductor_context *conductor;
    struct lgn_streams *streams;
    struct lgn_clients *clients;
    const struct lgn_name_resolver *resolver;
    struct lgn_list waiting;
    int queued;
    int64_t ring_head, ring_stuck_ns;
};

/* Each returns how many commands it took, or finished. */
int lgn_command_queue_read(struct lgn_command_queue *queue);
int lgn_command_queue_resume(struct lgn_command_queue *queue);

bool lgn_command_queue_has_client(const struct lgn_command_queue *queue, int64_t client_id);

/* Clears the ring of a command that a dead client left half written. */
void lgn_command_queue_tick(struct lgn_command_queue *queue, int64_t elapsed_ns);
