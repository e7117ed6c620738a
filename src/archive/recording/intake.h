/* An intake is a subscription made for recording: each image that it sees becomes a recording.
 *
 * Invariant: the subscription stays open while the recorder may read one of its images, since the
 * publisher could otherwise overwrite what is being copied. Its key is free as soon as it is
 * stopped.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/call.h"
#include "archive/runtime/task.h"
#include "base/list.h"

struct lgn_intake_spec {
    struct lgn_requester requester; /* Gets the OK, the signals and the errors. */
    struct lgn_span channel;
    int32_t stream_id;
    bool remote, auto_stop;
    int64_t extended_id; /* The recording to extend, or -1. */
};

struct lgn_intake {
    struct lgn_requester requester;
    int64_t serial;
    int32_t stream_id;
    bool auto_stop;
    int64_t extended_id;
    char *key, *original_channel, *subscribed_channel;
    const char *stripped_channel;

    struct lgn_request *adding; /* The subscription, and then a round trip to the driver. */
    struct lgn_subscription *subscription; /* NULL while it is being added, and once closed. */
    int64_t subscription_id;

    bool keyed;                    /* It holds its key, so it can be listed and stopped. */
    bool has_place;                /* Under the limit, until its first recording takes it over. */
    bool stopped;                  /* It takes no more images. */
    bool failed;                   /* The requester has been sent an error. */
    bool held;                     /* By a replication, which reads these fields. */
    struct lgn_timeline *timeline; /* If a replication has given it one. */
    uint64_t run_id;               /* Likewise: that of its source. */
    struct lgn_list recordings;
    struct lgn_list strays; /* Images that nobody wants recorded. */
    struct lgn_list queued; /* Images that are to extend a recording which has yet to stop. */
    int64_t stop_position;  /* Of the latest recording to end, or -1. */
    bool broke_off;         /* Its stream had no orderly end. */
    struct lgn_task task;
};

int lgn_on_start_recording(struct lgn_call *call);
int lgn_on_extend_recording(struct lgn_call *call);
int lgn_on_stop_channel(struct lgn_call *call);
int lgn_on_stop_subscription(struct lgn_call *call);
int lgn_on_stop_recording(struct lgn_call *call);

/* Checks the limits and begins to subscribe. A refusal sets `*error`. */
int lgn_intake_open(struct lgn_intake **intake, const struct lgn_intake_spec *spec,
                    enum lgn_archive_error *error);

/* Frees its key, and ends its recordings once they have what has been offered so far. */
void lgn_intake_finish(struct lgn_intake *intake);

/* Frees its key, and ends its recordings where they stand. */
void lgn_intake_stop(struct lgn_intake *intake);

void lgn_intake_give_up_place(struct lgn_intake *intake);

/* Sends lgn_errmsg() to the requester. */
void lgn_intake_fail(struct lgn_intake *intake, enum lgn_archive_error error);

/* Takes back an image that a recording had retained. */
void lgn_intake_take_back(struct lgn_intake *intake, struct lgn_image *image);

/* Call it after a change that may let the intake close its subscription or free itself. */
void lgn_intake_review(struct lgn_intake *intake);

/* The first intake with this serial or a later one that clients can see, or NULL. */
const struct lgn_intake *lgn_intake_listed_from(const struct lgn_archive_server *server,
                                                int64_t serial);

/* Starts a recording for each image that has appeared. */
void lgn_intakes_take_images(struct lgn_archive_server *server);

/* For shutting down: each recording takes what has been published, and then stops. */
void lgn_intakes_drain(struct lgn_archive_server *server);
