/* Decides how much a network publication's log keeps behind the sender, and follows the recorders
 * that it is kept for.
 *
 * Invariant: the conductor cleans nothing within `kept` of a position that the sender has reached,
 * so what the sender finds within that distance is not being zeroed while it is sent.
 * Thread: the sender's.
 */
#pragma once

#include "driver/send/network_publication.h"

/* For the conductor, before the start. Until a receiver is heard, the log keeps all that it can. */
void lgn_keeping_init(struct lgn_network_pub *tx);

/* A receiver that is no recorder has been heard. */
void lgn_keeping_on_subscriber(struct lgn_network_pub *tx);

void lgn_keeping_on_recorder_elicit(struct lgn_network_pub *tx);
void lgn_keeping_on_recorder_status(struct lgn_network_pub *tx, int64_t receiver_id,
                                    const struct lgn_address *from,
                                    struct lgn_recorder_progress progress);

/* Tells recorders, and nobody else, what the log holds. `refused` may be LGN_NO_POSITION. */
void lgn_keeping_tell(struct lgn_network_pub *tx, int64_t refused);
