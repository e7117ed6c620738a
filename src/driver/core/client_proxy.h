/* The driver's end of cnc.dat, through which it answers clients.
 *
 * Every client can write to all of that file. The driver keeps its own copy of the words that all
 * of them depend on, and puts those back, so that one stray store does not outlast its client.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "driver/core/conductor_context.h"

void lgn_respond(struct lgn_conductor_context *conductor, const struct lgn_response *response);

/* Tells a publication's clients, and the error log, that a subscriber has rejected its image. */
void lgn_respond_rejection(struct lgn_conductor_context *conductor,
                           const struct lgn_response *response);

/* Tells the client that its command worked. */
void lgn_respond_success(struct lgn_conductor_context *conductor,
                         const struct lgn_command *command);

/* Just before cnc.dat is published. */
void lgn_cnc_repair_start(struct lgn_conductor_context *conductor);

/* Before the driver reads commands. */
void lgn_cnc_repair_commands(struct lgn_conductor_context *conductor);

void lgn_cnc_repair_tick(struct lgn_conductor_context *conductor);
