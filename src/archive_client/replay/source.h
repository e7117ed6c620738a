/* Where a replay gets one recording's frames: an archive that sends them, or the files.
 *
 * A source only answers questions. The range, the pace and the joining of fragments are the
 * replay's. An operation that returns -EINPROGRESS is called again with the same arguments.
 */
#pragma once

#include "archive_client/internal.h"

#define LGN_MALFORMED_REPLAY "the replay holds a malformed frame; verify the recording"

struct lgn_replay_extent {
    int64_t start, recorded;
    bool is_active;
};

struct lgn_seek {
    enum lgn_seek_kind kind;
    int64_t since_epoch_ms, until_epoch_ms; /* Both bear on either end. 0 is no bound. */
    int64_t count, before;                  /* Of the last messages, and where they end. */
};

struct lgn_replay_range {
    int64_t start, end; /* The end is INT64_MAX while it follows. */
    bool may_end_early; /* The recording, or the bound, can stop short of `end`. */
};

static inline bool lgn_replay_needs_times(const struct lgn_replay_options *options)
{
    return options->flags & LGN_REPLAY_TIMES || options->speed > 0;
}

/* Embed it in the source's own state. */
struct lgn_replay_source {
    const struct lgn_replay_source_ops *ops;
    int64_t recording_id;
    struct lgn_client *client;                  /* Whose doorbell `watch` uses. Files have none. */
    int32_t session_id, stream_id, term_length; /* Known once it has started. */
};

struct lgn_replay_source_ops {
    int (*find_extent)(struct lgn_replay_source *source, struct lgn_replay_extent *extent);
    /* Returns the position. */
    int64_t (*seek)(struct lgn_replay_source *source, const struct lgn_seek *seek);
    /* Called once, unless the range is empty, and again after each `pass_damage`. */
    int (*start)(struct lgn_replay_source *source, struct lgn_replay_range range);
    /* Gives the next whole frames, which last until the next read, and returns their extent; of
     * padding there may be only the header. Returns 0 if there are none yet, -ENODATA if the
     * range holds no more, or a failure. */
    int32_t (*read)(struct lgn_replay_source *source, const struct lgn_frame **frames);
    /* Fills the page, which is always the same one, for a frame that has been read. Returns 0. If
     * `next_position` is not beyond that frame, its time is not known yet. */
    int (*list_arrivals)(struct lgn_replay_source *source, int64_t position,
                         struct lgn_arrival_page *page);
    void (*close)(struct lgn_replay_source *source);

    /* Only with a client. The first is called at each poll, and fails once the client has. */
    int (*keep_alive)(struct lgn_replay_source *source);
    void (*watch)(struct lgn_replay_source *source, struct lgn_sleeper *sleeper);
    /* For `list_arrivals`, when a frame waits for its time. */
    void (*watch_arrivals)(struct lgn_replay_source *source, struct lgn_sleeper *sleeper);

    /* After damage at `position`: gives up what was started, and returns where sound frames begin
     * again. That is `position` itself if the source cannot tell. */
    int64_t (*pass_damage)(struct lgn_replay_source *source, int64_t position);
};
