#include "archive_client/replay/overlap.h"

#include "archive_client/digest.h"
#include "base/clock.h"
#include "base/error.h"

static int digest_frames(const struct lgn_overlap *overlap, int64_t recording_id, uint64_t *digest)
{
    struct lgn_replay *replay = NULL;
    int rc = overlap->open(overlap->context, recording_id, overlap->from,
                           lgn_min(overlap->to - overlap->from, LGN_COMPARED_TAIL), &replay);
    while (rc >= 0) {
        const struct lgn_frame *frame = NULL;
        if (overlap->is_cancelled && atomic_load(overlap->is_cancelled))
            rc = -ECANCELED;
        else if ((rc = lgn_replay_next_frame(replay, &frame)) == 0)
            lgn_replay_wait(replay, LGN_CANCEL_CHECK_NS);
        else if (rc > 0)
            *digest = lgn_digest_of(frame + 1, (size_t)frame->length - LGN_FRAME_HEADER,
                                    lgn_digest_step(*digest, (uint64_t)frame->term_offset));
    }
    lgn_replay_close(replay);
    return rc == -ENODATA ? 0 : rc;
}

int lgn_overlap_agrees(const struct lgn_overlap *overlap)
{
    uint64_t earlier = 0, later = 0;
    int rc = digest_frames(overlap, overlap->earlier_id, &earlier);
    if (rc == 0)
        rc = digest_frames(overlap, overlap->later_id, &later);
    /* It is purged or damaged. A publisher that starts again does so where it did before. */
    if (rc == -ENOENT || rc == -ERANGE || rc == -EBADMSG || rc == -EREMOTEIO)
        return overlap->starts_further;
    return rc < 0 ? rc : earlier == later;
}
