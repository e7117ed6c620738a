/* Asks an archive to replay. For a response channel that takes a token, and a second publication
 * whose image tells the archive where the subscription is.
 *
 * Thread: the one that holds the archive handle.
 */
#pragma once

#include "archive_client/session/session.h"

/* A flag for the library's own replays. It has read up to the position, so a frame began there. */
#define LGN_REPLAY_AT_FRAME (UINT64_C(1) << 47)

struct lgn_replay_request {
    struct lgn_archive *archive;
    struct lgn_archive_message message;
    char channel[LGN_URI_MAX + 1];
    const struct lgn_subscription *responses; /* Only for a response channel. */
    struct lgn_request *adding;
    struct lgn_publication *second;
    int64_t deadline_ns;
    struct lgn_archive_call
        call; /* In the end its value is the replay's id, and it hears any failure. */
};

/* It is zeroed, and must be ended whatever the result. */
int lgn_replay_request_begin(struct lgn_replay_request *asked, struct lgn_archive *archive,
                             int64_t recording_id, const struct lgn_replay_options *options);

/* Returns -EINPROGRESS, a failure, or 0 once the archive has agreed. */
int lgn_replay_request_step(struct lgn_replay_request *asked);
void lgn_replay_request_end(struct lgn_replay_request *asked);

/* Copies and checks a caller's options. */
int lgn_replay_options_take(struct lgn_replay_options *taken,
                            const struct lgn_replay_options *options);
