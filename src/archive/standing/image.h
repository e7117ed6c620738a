/* One image of a standing recording, which it takes through as many recording sessions as it needs:
 * it continues the session's earlier recording, waits out a full disk, and takes over at a stop.
 *
 * Invariant: the image's position passes only frames that a recording has, unless the settings
 * prefer a gap. So its publisher waits, and the log keeps the rest.
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/subscription.h"
#include "archive/standing/definition.h"

struct lgn_standing_image {
    struct lgn_image *image;
    struct lgn_recording_subscription *subscription;
    const struct lgn_standing_definition *definition;
    struct lgn_recording_attempt attempt;
    bool is_attempting, has_attempted;

    /* The recording that has the latest of its frames, or -1; and how that ended, if it is known.
     */
    int64_t recording_id;
    enum lgn_ending ending;
    bool may_overlap;  /* That recording may have frames beyond the image's position. */
    bool is_following; /* It is another subscription's, and is active. */
    bool has_dropped;  /* Frames have been passed over since it stopped. */
    bool is_last;      /* No attempt follows the present one. */

    bool awaits_rescue; /* One that the disk has put off may yet make a recording of its session. */
    bool is_behind;     /* An earlier image awaits room. Its owner sets this. */
    bool is_passing;    /* Nobody wants it any more, but the subscription goes on. */
    int64_t lost_from;  /* Where a loss with no recording beside it is on record from, or -1. */

    struct lgn_outcome failure; /* Why it is paused. */
    int64_t retry_ns, retry_interval_ns;

    /* For standing/attachment.h. */
    struct lgn_list listeners;
    int64_t announced_id;
    bool is_awaited;
};

/* Takes over the caller's reference to the image. */
void lgn_standing_image_init(struct lgn_standing_image *standing,
                             struct lgn_recording_subscription *subscription,
                             const struct lgn_standing_definition *definition,
                             struct lgn_image *image);

enum { LGN_STANDING_IMAGE_OVER = -1 };

/* Returns the work done, or LGN_STANDING_IMAGE_OVER once it has released the image. If it
 * `is_leaving`, it records what has been offered so far and no more. It does the same unless it
 * `is_wanted`, but then passes over the rest, so as to hold no publisher back. */
int lgn_standing_image_step(struct lgn_standing_image *standing, bool is_leaving, bool is_wanted);

/* For its first recording. */
bool lgn_standing_image_awaits_room(const struct lgn_standing_image *standing);

/* Whether it needs steps with no word from its session. */
static inline bool lgn_standing_image_is_waiting(const struct lgn_standing_image *standing)
{
    return !standing->is_attempting;
}

void lgn_standing_image_watch(const struct lgn_standing_image *standing,
                              struct lgn_sleeper *sleeper);

/* How far it has been recorded. This also ends a pause, once a session has shown that it works. */
int64_t lgn_standing_image_look(struct lgn_standing_image *standing);
