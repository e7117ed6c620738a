/* Listings of recordings and of recording subscriptions.
 *
 * Invariant: a listing's place is an id, not an index, and it pauses while its session has
 * anything unsent. So each descriptor goes once and in order, whatever changes meanwhile.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/call.h"

int lgn_on_list(struct lgn_call *call);
int lgn_on_list_recording(struct lgn_call *call);

/* Refuses the call with ACTIVE_LISTING if its session has one under way. */
int lgn_listing_check_slot(struct lgn_call *call);

/* Sends some more of the session's listing, and frees it at its end. Returns the work done. */
int lgn_listing_step(struct lgn_control_session *session);
