/* Decides whether another recording may start: by the limit, the recording to extend and the disk.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/subscriber.h"

/* Checks, and then does as lgn_recording_subscription_open(). */
int lgn_start_recording(struct lgn_recording_subscriptions *subscriptions,
                        struct lgn_recording_subscription **subscription,
                        const struct lgn_recording_subscription_spec *spec,
                        enum lgn_archive_error *error);

/* The limit and the disk's space alone. */
int lgn_check_room_to_record(const struct lgn_recording_subscriptions *subscriptions,
                             enum lgn_archive_error *error);

int lgn_fail_at_recording_limit(const struct lgn_archive_config *config,
                                enum lgn_archive_error *error);
