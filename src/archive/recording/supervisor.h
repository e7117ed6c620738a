/* Takes each of a subscription's sessions from its image to its stop, and tells the subscription
 * how it went.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/subscription.h"

/* Begins a session for the image. The requester hears of a failure. */
void lgn_recording_subscription_begin(struct lgn_recording_subscription *subscription,
                                      struct lgn_image *image);

/* For a standing recording: begins a session. The attempt must last until that is over. */
void lgn_recording_subscription_attempt(struct lgn_recording_subscription *subscription,
                                        struct lgn_image *image,
                                        struct lgn_recording_attempt *attempt);

/* Stops one recording, and frees its subscription's key, unless that is a standing recording's.
 * Returns whether it freed one. */
bool lgn_stop_recording(struct lgn_recording_session *recording);

/* Ends the sessions that the recorder has finished with. Returns how many. */
int lgn_recording_subscriptions_collect(struct lgn_recording_subscriptions *subscriptions);
