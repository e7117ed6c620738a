/* A standing recording: it stays subscribed to its stream, and records every image of it.
 *
 * Invariant: it is on record whenever one is not listening although a publisher could be sending.
 * Thread: the conductor.
 */
#pragma once

#include "archive/standing/attachment.h"
#include "archive/standing/status.h"

struct lgn_standing {
    struct lgn_recording_subscriptions *subscriptions;
    struct lgn_control_sessions *sessions;
    struct lgn_standing_definition definition;
    const char *name; /* Of the setting that declares it, or NULL. */
    bool is_asked;    /* A request has made it, so it has a file. */
    int64_t serial;

    struct lgn_recording_subscription *subscription; /* NULL between tries. */
    bool is_subscribed, has_tried;
    struct lgn_outcome refusal; /* Of the last try. */
    int64_t retry_ns, retry_interval_ns;

    struct lgn_list images;      /* struct lgn_standing_image. */
    struct lgn_list attachments; /* struct lgn_attachment. */
    int64_t seen_bytes;          /* The sum of the images' positions at the last look. */
    struct lgn_standing_status status;
    bool is_leaving, is_for_good;
    bool is_retired; /* It has been stopped, but goes on for the requests that share it. */
    struct lgn_task task;
    struct lgn_task *owner; /* Woken when a try has ended, and when it has left. */
};

/* Takes over the definition, and begins to subscribe. */
void lgn_standing_init(struct lgn_standing *standing,
                       struct lgn_recording_subscriptions *subscriptions,
                       struct lgn_control_sessions *sessions,
                       const struct lgn_standing_definition *definition, struct lgn_task *owner);

/* Brings `status` up to date. Call it about once a second. */
void lgn_standing_look(struct lgn_standing *standing);

/* It records what has been offered so far, and ends: for good, or until the archive's next start.
 */
void lgn_standing_leave(struct lgn_standing *standing, bool is_for_good);

/* Leaves for good once no request shares it. Until then, the second takes that back. */
void lgn_standing_retire(struct lgn_standing *standing);
void lgn_standing_recall(struct lgn_standing *standing);

static inline bool lgn_standing_has_left(const struct lgn_standing *standing)
{
    return standing->is_leaving && !standing->subscription;
}

/* Once it has left. */
void lgn_standing_close(struct lgn_standing *standing);

/* Puts on record that a stream is no longer to be listened to. */
void lgn_standing_note_removal(const struct lgn_archive_catalog *catalog,
                               const struct lgn_standing_definition *definition);
