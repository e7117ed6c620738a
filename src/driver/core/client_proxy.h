/* Sends responses to clients, through the broadcast buffer in cnc.dat.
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
