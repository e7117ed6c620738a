#include "reader/replicator.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "archive_client/digest.h"
#include "archive_client/replay/replay.h"
#include "archive_client/session/session.h"
#include "base/error.h"
#include "base/text.h"
#include "reader/catalog_view.h"
#include "store/reader.h"

#define PROGRESS_INTERVAL_NS (100 * LGN_MS)

static void on_signal(void *context, const struct lgn_signal *signal)
{
    struct lgn_replicator *replicator = context;
    if (signal->type == LGN_SIGNAL_REPLICATE)
        replicator->copy_id = signal->recording_id;
    if (signal->type == LGN_SIGNAL_REPLICATE_END)
        replicator->has_ended = true;
}

static void on_error(void *context, int64_t request_id, int code, const char *text)
{
    (void)request_id;
    struct lgn_replicator *replicator = context;
    if (replicator->failure == 0)
        lgn_format(replicator->cause, sizeof replicator->cause, "%s", text);
    /* No retry gets past damage. */
    replicator->failure = strstr(replicator->cause, LGN_DAMAGE_WORDS) ? -EILSEQ : code;
}

static int at_source(int rc)
{
    return rc < 0 ? lgn_fail(rc, "at the source: %s", lgn_errmsg()) : rc;
}

void lgn_replicator_attach(struct lgn_replicator *replicator, struct lgn_archive *source,
                           struct lgn_archive *destination)
{
    replicator->source = source;
    replicator->destination = destination;
    memset(replicator->checked, 0, sizeof replicator->checked);
    destination->options.context = replicator;
    destination->options.on_signal = on_signal;
    destination->options.on_error = on_error;
}

/* A copy takes these from its source, and no two streams share them: the term id is random. */
static bool is_copy(const struct lgn_recording_info *a, const struct lgn_recording_info *b)
{
    return a->start_epoch_ms == b->start_epoch_ms && a->initial_term_id == b->initial_term_id &&
           a->stream_id == b->stream_id && a->term_length == b->term_length && a->mtu == b->mtu &&
           strcmp(a->source, b->source) == 0;
}

struct search {
    const struct lgn_recording_info *original;
    int64_t *copy_id;
};

static void consider(void *context, const struct lgn_recording_info *candidate)
{
    const struct search *search = context;
    if (is_copy(candidate, search->original))
        *search->copy_id = candidate->recording_id;
}

static int find_copy(struct lgn_replicator *replicator, const struct lgn_recording_info *original)
{
    int64_t copy_id = -1;
    const int rc = lgn_archive_list(replicator->destination,
                                    LGN_LIST_OPTIONS(.stream_id = original->stream_id), consider,
                                    &(struct search){original, &copy_id});
    if (rc >= 0)
        replicator->copy_id = copy_id;
    return rc < 0 ? rc : 0;
}

static struct lgn_recording_ending ending_of(const struct lgn_recording_info *info)
{
    return (struct lgn_recording_ending){info->stop_position, info->stop_epoch_ms,
                                         info->session_id};
}

/* Notes how far the copy has got. Returns 1 if it is active. */
static int look_at_copy(struct lgn_replicator *replicator,
                        const struct lgn_recording_info *original)
{
    struct lgn_listed_recording *copy;
    int rc = lgn_catalog_view_find(&(struct lgn_catalog_view){.archive = replicator->destination},
                                   replicator->copy_id, &copy);
    if (rc < 0)
        return rc;
    replicator->copy_end = copy->end;
    replicator->copy_ending = ending_of(&copy->info);
    rc = copy->info.stop_position < 0;
    if (!is_copy(&copy->info, original))
        rc = lgn_fail(-EILSEQ,
                      "recording %" PRId64 " at the source is no longer the one that was "
                      "copied; start again to copy the new one",
                      replicator->id);
    free(copy);
    return rc;
}

static int check(const struct lgn_replicator *replicator)
{
    if (atomic_load(replicator->is_cancelled))
        return -ECANCELED;
    const int rc = lgn_client_status(replicator->destination->client);
    return rc < 0 ? rc : (int)lgn_min(lgn_archive_poll(replicator->destination), 0);
}

/* Returns once the replication has ended and the copy has stopped, which come in either order. */
static int await_end(struct lgn_replicator *replicator, const struct lgn_listed_recording *original,
                     int64_t replication_id)
{
    struct lgn_archive *archive = replicator->destination;
    /* A stop position of 0 means none, so an empty recording's replication is stopped by hand. */
    bool must_stop = !replicator->follows && original->end == 0;
    for (;;) {
        int rc = check(replicator);
        const bool had_ended = replicator->has_ended;
        if (rc == 0 && replicator->copy_id >= 0)
            rc = look_at_copy(replicator, &original->info);
        if (rc == -ECANCELED || (must_stop && replicator->copy_id >= 0)) {
            lgn_archive_stop_replication(archive, replication_id);
            must_stop = false;
        }
        if (rc < 0)
            return rc;
        if (had_ended && rc == 0)
            return replicator->failure ? lgn_fail(replicator->failure, "%s", replicator->cause) : 0;
        if (replicator->on_progress)
            replicator->on_progress(replicator, original);
        lgn_archive_poll(replicator->source);
        if (!replicator->has_ended || had_ended)
            lgn_archive_wait(archive, PROGRESS_INTERVAL_NS);
    }
}

static int copy(struct lgn_replicator *replicator, const struct lgn_listed_recording *original)
{
    const bool resumes = replicator->copy_id >= 0;
    const bool is_bounded = !replicator->follows && original->info.stop_position < 0;
    const bool has_more = original->info.stop_position < 0 || replicator->copy_end < original->end;
    if (replicator->on_start && has_more)
        replicator->on_start(replicator,
                             resumes ? replicator->copy_end : original->info.start_position);
    const int64_t end = lgn_max(original->end, replicator->copy_end);
    replicator->has_ended = false;
    replicator->failure = 0;
    int64_t replication_id;
    const int rc = lgn_archive_replicate(
        replicator->destination, replicator->source_channel, replicator->id,
        LGN_REPLICATE_OPTIONS(.flags = resumes ? LGN_REPLICATE_EXTEND : 0,
                              .destination_id = resumes ? replicator->copy_id : 0,
                              .stop_position = is_bounded ? end : 0,
                              .credentials = replicator->source_credentials,
                              .control_stream_id = replicator->source_stream_id),
        &replication_id);
    return rc < 0 ? rc : await_end(replicator, original, replication_id);
}

/* Checks a copy against its source, for a destination that does not do so itself. */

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

/* Compares the last LGN_COMPARED_TAIL or more that both hold. Fails with -EILSEQ if they differ. */
static int compare_copy(struct lgn_archive *source, const struct lgn_listed_recording *original,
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
    if (rc == 0) {
        lgn_replay_ignore_loss(theirs.replay);
        lgn_replay_ignore_loss(ours.replay);
    }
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

static int compare_here(struct lgn_replicator *replicator,
                        const struct lgn_listed_recording *original)
{
    struct lgn_archive *destination = replicator->destination;
    struct lgn_listed_recording *copy = NULL;
    int rc = lgn_catalog_view_find(&(struct lgn_catalog_view){.archive = destination},
                                   replicator->copy_id, &copy);
    if (rc == 0)
        rc =
            compare_copy(replicator->source, original, destination, copy, replicator->is_cancelled);
    free(copy);
    return rc;
}

/* Ending where its source ends does not make a copy complete: they must also agree. */
static int resume(struct lgn_replicator *replicator, const struct lgn_listed_recording *original)
{
    const bool has_stopped = original->info.stop_position >= 0;
    const bool has_all =
        replicator->copy_end >= original->end && (has_stopped || !replicator->follows);
    const struct lgn_recording_ending endings[] = {ending_of(&original->info),
                                                   replicator->copy_ending};
    if (has_all && (replicator->copy_end == original->info.start_position ||
                    memcmp(endings, replicator->checked, sizeof endings) == 0))
        return 0;
    const bool archive_compares = lgn_archive_knows_runs(replicator->destination);
    int rc = archive_compares ? 0 : compare_here(replicator, original);
    if (rc == 0 && (archive_compares || !has_all))
        rc = copy(replicator, original);
    if (rc == 0 && has_all)
        memcpy(replicator->checked, endings, sizeof endings);
    return rc;
}

static int bring_up_to(struct lgn_replicator *replicator,
                       const struct lgn_listed_recording *original)
{
    int rc = replicator->copy_id < 0 ? find_copy(replicator, &original->info) : 0;
    if (rc < 0 || replicator->copy_id < 0)
        return rc < 0 ? rc : copy(replicator, original);

    rc = look_at_copy(replicator, &original->info);
    if (rc == 1 && !replicator->follows)
        return lgn_fail(-EBUSY,
                        "recording %" PRId64 " here is that recording or a copy of it, and "
                        "is being written already",
                        replicator->copy_id);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    /* Asked after the look at the copy, which an active source may have fed meanwhile. */
    int64_t source_end = 0;
    rc = lgn_archive_position(replicator->source, replicator->id, LGN_POSITION_RECORDED,
                              &source_end);
    if (rc < 0)
        return at_source(rc);
    if (replicator->copy_end < original->info.start_position)
        return lgn_fail(-EILSEQ,
                        "the source has purged positions %" PRId64 " to %" PRId64 ", which the "
                        "copy, recording %" PRId64
                        ", lacks, so it cannot go on; save what you need "
                        "of the copy with `longeron replay`, then purge it and replicate again",
                        replicator->copy_end, original->info.start_position, replicator->copy_id);
    if (replicator->copy_end > source_end)
        return lgn_fail(
            -EILSEQ,
            "the copy, recording %" PRId64 ", ends at %" PRId64 ", but the source holds "
            "%" PRId64 " to %" PRId64 "; truncate or purge the copy",
            replicator->copy_id, replicator->copy_end, original->info.start_position, source_end);
    return resume(replicator, original);
}

int lgn_replicator_update(struct lgn_replicator *replicator)
{
    struct lgn_listed_recording *original = NULL;
    int rc = at_source(lgn_catalog_view_find(
        &(struct lgn_catalog_view){.archive = replicator->source}, replicator->id, &original));
    if (rc == 0)
        rc = bring_up_to(replicator, original);
    if (rc == 0 && !replicator->follows && replicator->copy_end < original->end)
        rc = lgn_fail(-EPIPE,
                      "the copy broke off at position %" PRId64 " of %" PRId64
                      "; run the command again to go on",
                      replicator->copy_end, original->end);
    free(original);
    return rc;
}

bool lgn_replicator_is_final(int failure)
{
    return failure == -ENOENT || failure == -EACCES || failure == -EPERM || failure == -EILSEQ ||
           failure == -EINVAL;
}
