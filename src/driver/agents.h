/* The duty cycles of the conductor, the sender and the receiver. They only dispatch and run timers.
 *
 * Thread: each agent's own.
 */
#pragma once

#include "driver/core/core.h"

int lgn_agents_open(struct lgn_driver *driver, struct lgn_time now);

/* Runs all three on this thread until every resource has been given back. Fine after a failure to
 * open them. */
void lgn_agents_close(struct lgn_driver *driver);
