/* Takes commands from the ring and sees each through to its one reply. A command that has to wait,
 * for a name or a file, holds up only the commands of its own client.
 *
 * Invariant: each client's commands take effect in the order sent.
 * Thread: the conductor's.
 */
#pragma once

#include "driver/core/core.h"

/* Each returns how many commands it took, or finished. */
int lgn_tasks_read(struct lgn_driver *driver);
int lgn_tasks_resume(struct lgn_driver *driver);

bool lgn_tasks_are_waiting(const struct lgn_driver *driver, int64_t client_id);

/* Clears the ring of a command that a dead client left half written. */
void lgn_tasks_tick(struct lgn_driver *driver, int64_t elapsed_ns);
