/* A follower's connection to its source, inside a control session.
 *
 * Invariant: a source that falls silent, or whose frames stop short, is a failure within the
 * timeout. Thread: the session's. Another may poll the image.
 */
#pragma once

#include "archive/copy/intake.h"
#include "archive_client/session/channels.h"

#define LGN_COPY_BEAT_NS (250 * LGN_MS)
#define LGN_STANDBY_TIMEOUT_NS (3 * LGN_SECOND)
#define LGN_BACKUP_TIMEOUT_NS (60 * LGN_SECOND)

/* Of the parcels' stream. One may take an eighth of it, and half may be in flight. */
#define LGN_COPY_TERM_LENGTH "8m"

/* Of the bytes in one control message. */
enum { LGN_COPY_CHUNK = 4000 };

struct lgn_copy_source {
    struct lgn_archive *session;
    struct lgn_greeting greeting; /* The follower's. */
    int64_t timeout_ns, heard_ns, beat_ns, begun_ns;
    bool has_heard;
    struct lgn_pending_subscription subscribing;
    struct lgn_archive_call call;
    struct lgn_copy_queue inbox;
    struct lgn_image *image; /* Of the parcels; NULL until it has come. */
};

/* Frames are to come to `channel`. With none, only greetings are exchanged. Close it whatever the
 * result. */
int lgn_copy_source_open(struct lgn_copy_source *source, struct lgn_archive *session,
                         const char *channel, const struct lgn_greeting *greeting, int64_t now_ns);

/* Fills the inbox, and sends what it can of `outbox`. Returns the work done, or a failure. */
int lgn_copy_source_poll(struct lgn_copy_source *source, struct lgn_copy_queue *outbox,
                         int64_t now_ns);
void lgn_copy_source_watch(const struct lgn_copy_source *source,
                           const struct lgn_copy_queue *outbox, struct lgn_sleeper *sleeper);

/* For a session that is to last: tells the source to end the copy, if there is room to. */
void lgn_copy_source_leave(struct lgn_copy_source *source);

/* It leaves the session open. A zeroed one is fine. */
void lgn_copy_source_close(struct lgn_copy_source *source);

/* On the intake's thread: gives it the parcels that have come. Returns the work done. */
int lgn_parcels_poll(struct lgn_image *image, struct lgn_intake *intake, struct lgn_store_io *io,
                     struct lgn_time now);
