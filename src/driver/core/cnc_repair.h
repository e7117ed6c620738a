/* Every client can write to all of cnc.dat. The driver keeps its own copy of the words that all of
 * them depend on, and puts those back, so that one stray store does not outlast its client.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "driver/core/conductor_context.h"

/* Just before cnc.dat is published. */
void lgn_cnc_repair_start(struct lgn_conductor_context *conductor);

/* Before the driver reads commands, and before it writes a response. */
void lgn_cnc_repair_commands(struct lgn_conductor_context *conductor);
void lgn_cnc_repair_responses(struct lgn_conductor_context *conductor);

void lgn_cnc_repair_tick(struct lgn_conductor_context *conductor);
