/* A recording subscription's dealings with the driver: subscribing, taking images, and closing.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/subscription.h"

struct lgn_recording_subscription_spec {
    struct lgn_requester requester; /* Gets the OK, the signals and the errors. */
    struct lgn_span channel;
    int32_t stream_id;
    bool remote, auto_stop;
    bool extends;
    int64_t extended_id; /* -1 unless it extends. */
    bool is_copy;
    /* A standing recording's task, which takes the images from `queued`; and if it is remote, the
     * value of LGN_PARAM_RESUME. */
    struct lgn_task *standing;
    const char *resume_points;
};

/* Begins to subscribe, once recording/admission.h allows it. A refusal sets `*error`. */
int lgn_recording_subscription_open(struct lgn_recording_subscriptions *subscriptions,
                                    struct lgn_recording_subscription **subscription,
                                    const struct lgn_recording_subscription_spec *spec,
                                    enum lgn_archive_error *error);

/* Starts a recording for each image that has appeared. */
void lgn_recording_subscriptions_take_images(struct lgn_recording_subscriptions *subscriptions);
