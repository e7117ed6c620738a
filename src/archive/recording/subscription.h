/* A recording subscription: each image that it sees becomes a recording, through a session.
 *
 * Invariant: the subscription stays open while the recorder may read one of its images, since the
 * publisher could otherwise overwrite what is being copied. Its key is free as soon as it is
 * stopped.
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/events.h"

struct lgn_recording_subscriptions {
    struct lgn_recording_sessions sessions;
    struct lgn_recording_events events;
    struct lgn_list list; /* struct lgn_recording_subscription, oldest first. */
    int64_t next_serial;
    bool images_may_wait; /* The driver's responses have been read since images were looked for. */
    /* Of the last recording that failed, or could not start, through no fault of its client. */
    int64_t failure_until_ns, next_id_at_failure;
    int close_error; /* Of the writes that failed while the archive was closing. */
};

struct lgn_recording_subscription {
    struct lgn_archive_context *archive;
    struct lgn_recording_subscriptions *subscriptions;
    struct lgn_recording_params params;
    int64_t serial;
    int32_t stream_id;
    bool auto_stop;
    char *key, *subscribed_channel;

    struct lgn_request *adding;      /* The subscription, and then a round trip to the driver. */
    struct lgn_subscription *handle; /* NULL while it is being added, and once closed. */

    bool keyed;                 /* It holds its key, so it can be listed and stopped. */
    bool has_place;             /* Under the limit, until its first recording takes it over. */
    bool stopped;               /* It takes no more images. */
    bool failed;                /* The requester has been sent an error. */
    struct lgn_outcome refusal; /* Why the driver did not add it. */
    bool held; /* By a replication or a standing recording, which reads these fields. */
    struct lgn_list recordings;
    struct lgn_list unwanted; /* Images that nobody wants recorded. */
    struct lgn_list queued;   /* Images that are to extend a recording which has yet to stop. */
    int64_t stop_position;    /* Of the latest recording to end, or -1. */
    bool broke_off;           /* Its stream had no orderly end. */
    struct lgn_task task;
};

/* For a standing recording: no image is queued after those that have been announced by now. */
void lgn_recording_subscription_take_no_more(struct lgn_recording_subscription *subscription);

/* Frees its key, and ends its recordings once they have what has been offered so far. */
void lgn_recording_subscription_finish(struct lgn_recording_subscription *subscription);

/* Frees its key, and ends its recordings where they stand. */
void lgn_recording_subscription_stop(struct lgn_recording_subscription *subscription);

/* The client's or replication's that holds a key, or NULL. */
struct lgn_recording_subscription *
lgn_recording_subscription_find(const struct lgn_recording_subscriptions *subscriptions,
                                const char *key);

/* Call it after a change that may let it close or free itself. */
void lgn_recording_subscription_review(struct lgn_recording_subscription *subscription);

/* The first one with this serial or a later one that clients can see, or NULL. */
const struct lgn_recording_subscription *
lgn_recording_subscription_listed_from(const struct lgn_recording_subscriptions *subscriptions,
                                       int64_t serial);

/* For shutting down: each recording takes what has been published, and then stops. */
void lgn_recording_subscriptions_drain(struct lgn_recording_subscriptions *subscriptions);

/* ---- For its subscriber and its sessions' supervisor ---- */

/* An offer succeeds only after the driver has announced its image, which may be since this pass
 * began. */
void lgn_recording_subscription_take_latest(struct lgn_recording_subscription *subscription);

void lgn_recording_subscription_give_up_place(struct lgn_recording_subscription *subscription);

/* Frees its key, and gives each of its recordings to `end`. */
void lgn_recording_subscription_end_with(struct lgn_recording_subscription *subscription,
                                         void (*end)(struct lgn_recording_session *));

/* Sends lgn_errmsg() to the requester. */
void lgn_recording_subscription_fail(struct lgn_recording_subscription *subscription,
                                     enum lgn_archive_error error);

/* The subscription stays open for other images, and would hold this one's publisher back. */
void lgn_recording_subscription_keep_unwanted(struct lgn_recording_subscription *subscription,
                                              struct lgn_image *image);
