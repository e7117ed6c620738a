/* Decides which recordings a catch-up subscription has open, and starts the reading of each. All
 * that asks the archive a question, and waits for the answer, is done from here.
 *
 * Invariant: everything of a recording from where we began up to its position has been queued or
 * read ahead once, and a recording is passed only once it has been queued to its stop. A replay and
 * the live stream each resume from that position, so changing between them neither skips nor
 * repeats.
 */
#pragma once

#include "archive_client/catch_up/conductor_state.h"

/* The connection has its options. It needs freeing whatever the result. */
int lgn_catch_up_conductor_init(struct lgn_catch_up_conductor *conductor,
                                struct lgn_catch_up_connection *connection,
                                struct lgn_message_queue *queue);
void lgn_catch_up_conductor_free(struct lgn_catch_up_conductor *conductor);

/* Reads until a failure, which it returns, holding nothing of the connection's any more. It can be
 * run again with a new one. */
int lgn_catch_up_conductor_run(struct lgn_catch_up_conductor *conductor);
