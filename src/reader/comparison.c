#include "reader/comparison.h"

#include "archive_client/digest.h"
#include "archive_client/internal.h"
#include "archive_client/session/wait.h"
#include "base/error.h"

/* One recording's replay, and its next message. */
struct side {
    struct lgn_replay *replay;
    int64_t position; /* Just past that message, or INT64_MAX if there is none. */
    uint64_t digest;
};

static void take_message(void *context, const struct lgn_message *message)
{
    struct side *side = context;
    side->position = message->position;
    side->digest = lgn_message_digest(message);
}

static int advance(struct side *side, const atomic_bool *is_cancelled)
{
    for (const int64_t before = side->position; side->position == before;) {
        const int rc = lgn_replay_poll(side->replay, take_message, side, 1);
        if (rc == -ENODATA)
            side->position = INT64_MAX;
        else if (rc < 0)
            return rc;
        else if (atomic_load(is_cancelled))
            return -ECANCELED;
        else if (rc == 0)
            lgn_replay_wait(side->replay, LGN_CANCEL_CHECK_NS);
    }
    return 0;
}

int lgn_compare_copy(struct lgn_archive *source, const struct lgn_listed_recording *original,
                     struct lgn_archive *destination, const struct lgn_listed_recording *copy,
                     const atomic_bool *is_cancelled)
{
    const int64_t first = lgn_max(original->info.start_position, copy->info.start_position);
    const int64_t to = lgn_min(original->end, copy->end);
    /* A term's base is the one place where a frame is sure to begin. */
    const int64_t from =
        lgn_max(first, lgn_align_down(lgn_max(to - LGN_COMPARED_TAIL, 0), copy->info.term_length));
    if (from >= to)
        return 0;
    const struct lgn_replay_options *range =
        LGN_REPLAY_OPTIONS(.position = from, .length = to - from);
    struct side theirs = {0}, ours = {0};
    int rc = lgn_archive_replay(source, original->info.recording_id, range, &theirs.replay);
    if (rc == 0)
        rc = lgn_archive_replay(destination, copy->info.recording_id, range, &ours.replay);
    for (int64_t agreed = from; rc == 0 && agreed != INT64_MAX; agreed = ours.position) {
        if ((rc = advance(&theirs, is_cancelled)) == 0 &&
            (rc = advance(&ours, is_cancelled)) == 0 &&
            (theirs.position != ours.position || theirs.digest != ours.digest))
            rc = lgn_fail_diverged(copy->info.recording_id, agreed, agreed == from && from > first);
    }
    lgn_replay_close(theirs.replay);
    lgn_replay_close(ours.replay);
    return rc;
}
