/* A replay with its own subscription, which knows where it must end.
 *
 * Invariant: the normal end is reported only when all that was asked for has been delivered, and a
 * failure only after all that came before it has.
 * Thread: the one that holds the archive handle.
 */
#pragma once

#include "archive_client/replay/order.h"
#include "archive_client/replay/pace.h"

struct lgn_replay {
    struct lgn_archive *archive;
    int64_t recording_id, start_position;
    int64_t end_position; /* INT64_MAX while it follows. */
    bool may_end_early;   /* The recording, or the bound, can stop short of `end_position`. */

    struct lgn_replay_order order;
    struct lgn_subscription *subscription;
    struct lgn_image *image;         /* Retained. NULL if there was nothing to replay. */
    struct lgn_pace *pace;           /* NULL: flat out. */
    struct lgn_archive_call inquiry; /* Into why the stream ended. */
    int outcome;                     /* Negative once it is over. */
    char outcome_text[LGN_ERROR_TEXT_MAX];
};
