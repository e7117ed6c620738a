#include "archive/replication/compare.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "store/runs.h"
#include "store/scan.h"

/* A shared run that lies further back than this only means that more is compared. */
enum { RUNS_TRIED = 4 };
enum { BATCH = 256 * 1024, BATCH_CAPACITY = BATCH + LGN_MTU_MAX, SCAN_DONE = 1 };

struct lgn_comparison {
    struct lgn_replication_session *replication;
    const struct lgn_store *store;
    lgn_replication_stage *next;
    struct lgn_catalog_entry entry; /* The copy's, without its strings. */
    struct lgn_job job;
    int (*work)(struct lgn_comparison *comparison);

    struct lgn_archive_run runs[RUNS_TRIED]; /* The copy's, latest first. */
    int run_count, tried;

    int64_t from, to; /* What is to be compared. */
    bool is_partial;  /* What lies below `from` is taken on trust. */
    int64_t position; /* The two agree from `from` up to here. */
    bool differs;     /* At `position`. */
    struct lgn_replay *replay;

    /* The source's data frames from `position` to `batch_end`. */
    uint8_t *batch;
    int32_t filled, checked;
    int64_t batch_end;
};

/* ---- On the worker ---- */

static int list_own_runs(struct lgn_comparison *comparison)
{
    int64_t end = comparison->entry.stop_position;
    while (end > comparison->entry.start_position && comparison->run_count < RUNS_TRIED) {
        uint64_t id = 0;
        const int64_t start = lgn_store_run_start(comparison->store, &comparison->entry, end, &id);
        if (start < 0)
            return (int)start;
        if (id != 0)
            comparison->runs[comparison->run_count++] = (struct lgn_archive_run){id, end};
        end = start;
    }
    return 0;
}

static int scan(struct lgn_comparison *comparison, int64_t from, lgn_scan_handler *handler)
{
    return lgn_store_scan(comparison->store, &comparison->entry, &from,
                          comparison->entry.stop_position, handler, comparison);
}

static int note_frame(void *context, const struct lgn_frame *frame, int64_t position)
{
    (void)frame;
    struct lgn_comparison *comparison = context;
    if (position > comparison->from)
        return SCAN_DONE;
    comparison->position = position;
    return 0;
}

/* Moves `from` down to where a frame begins. */
static int find_first_frame(struct lgn_comparison *comparison)
{
    const struct lgn_catalog_entry *entry = &comparison->entry;
    comparison->position =
        lgn_max(lgn_align_down(comparison->from, entry->term_length), entry->start_position);
    const int rc = scan(comparison, comparison->position, note_frame);
    comparison->from =
        lgn_max(comparison->position, comparison->replication->described.start_position);
    return rc;
}

static const struct lgn_frame *next_of_source(const struct lgn_comparison *comparison,
                                              int64_t *position)
{
    *position = comparison->batch_end;
    if (comparison->checked == comparison->filled)
        return NULL;
    const struct lgn_frame *frame = (const void *)(comparison->batch + comparison->checked);
    *position =
        lgn_position(lgn_entry_terms(&comparison->entry), frame->term_id, frame->term_offset);
    return frame;
}

static int compare_frame(void *context, const struct lgn_frame *ours, int64_t position)
{
    struct lgn_comparison *comparison = context;
    if (position >= comparison->batch_end)
        return SCAN_DONE;
    int64_t their_position = 0;
    const struct lgn_frame *theirs = next_of_source(comparison, &their_position);
    if (!theirs || their_position != position || theirs->length != ours->length ||
        (theirs->flags ^ ours->flags) & LGN_FRAME_WHOLE ||
        theirs->reserved_value != ours->reserved_value ||
        memcmp(theirs + 1, ours + 1, (size_t)ours->length - LGN_FRAME_HEADER) != 0) {
        comparison->differs = true;
        comparison->position = lgn_min(position, their_position);
        return SCAN_DONE;
    }
    comparison->checked += lgn_frame_extent(ours->length);
    return 0;
}

static int compare_batch(struct lgn_comparison *comparison)
{
    const int rc = scan(comparison, comparison->position, compare_frame);
    if (rc == -ERANGE) { /* A frame of the source begins inside one of the copy. */
        comparison->differs = comparison->is_partial = true;
        return 0;
    }
    if (rc >= 0 && !comparison->differs)
        comparison->differs = next_of_source(comparison, &comparison->position) != NULL;
    comparison->filled = comparison->checked = 0;
    return rc;
}

static void run(struct lgn_job *job)
{
    struct lgn_comparison *comparison = LGN_CONTAINER_OF(job, struct lgn_comparison, job);
    const int rc = comparison->work(comparison);
    if (rc < 0)
        lgn_replication_fail_later(comparison->replication,
                                   lgn_fail(rc, "its copy cannot be checked: %s", lgn_errmsg()),
                                   lgn_errmsg());
}

/* ---- On the conductor. The stages follow from last to first. ---- */

static void on_done(struct lgn_job *job)
{
    LGN_CONTAINER_OF(job, struct lgn_comparison, job)->replication->awaits_job = false;
}

static int submit(struct lgn_replication_session *replication, int (*work)(struct lgn_comparison *),
                  lgn_replication_stage *next)
{
    LGN_ASSERT(!replication->awaits_job);
    replication->comparison->work = work;
    const int rc =
        lgn_submit_search(replication->replications->catalog, &replication->comparison->job);
    replication->awaits_job = rc == 0;
    return lgn_replication_wait_for(replication, rc, next);
}

void lgn_compare_end(struct lgn_replication_session *replication)
{
    if (!replication->comparison)
        return;
    lgn_replay_close(replication->comparison->replay);
    free(replication->comparison->batch);
    free(replication->comparison);
    replication->comparison = NULL;
}

static int fail_different(struct lgn_replication_session *replication)
{
    const struct lgn_comparison *comparison = replication->comparison;
    replication->error = LGN_ARC_ERROR_INVALID_EXTENSION;
    return lgn_fail_diverged(replication->destination_id, comparison->position,
                             comparison->is_partial && comparison->position == comparison->from);
}

static int conclude(struct lgn_replication_session *replication)
{
    const struct lgn_comparison *comparison = replication->comparison;
    const struct lgn_catalog_entry *now =
        lgn_store_find(comparison->store, replication->destination_id);
    if (!now || now->stop_position != comparison->entry.stop_position ||
        now->stop_timestamp != comparison->entry.stop_timestamp)
        return lgn_fail(-EBUSY, "its copy was changed while it was checked; replicate again");
    if (comparison->is_partial)
        replication->run_id = 0; /* The source's run would vouch for what was not compared. */
    lgn_replication_stage *next = comparison->next;
    lgn_compare_end(replication);
    return lgn_replication_enter(replication, next, false);
}

static int when_receiving(struct lgn_replication_session *replication);

static int when_batch_is_compared(struct lgn_replication_session *replication)
{
    const struct lgn_comparison *comparison = replication->comparison;
    if (comparison->differs)
        return fail_different(replication);
    return comparison->position >= comparison->to
               ? conclude(replication)
               : lgn_replication_enter(replication, when_receiving, true);
}

/* Frames, not messages, since a copy can end in the middle of one. */
static int take_frames(struct lgn_comparison *comparison)
{
    const int64_t before = lgn_replay_position(comparison->replay);
    const struct lgn_frame *frame = NULL;
    while (comparison->filled < BATCH && lgn_replay_next_frame(comparison->replay, &frame) > 0) {
        memcpy(comparison->batch + comparison->filled, frame, (size_t)frame->length);
        comparison->filled += lgn_frame_extent(frame->length);
    }
    comparison->batch_end = lgn_replay_position(comparison->replay);
    return comparison->batch_end > before;
}

static int when_receiving(struct lgn_replication_session *replication)
{
    struct lgn_comparison *comparison = replication->comparison;
    const int taken = take_frames(comparison);
    if (comparison->filled >= BATCH || comparison->batch_end >= comparison->to)
        return submit(replication, compare_batch, when_batch_is_compared);
    if (taken > 0)
        return lgn_replication_enter(replication, when_receiving, true);
    const int rc = lgn_replay_poll(comparison->replay, NULL, NULL, 0);
    return rc == -ENODATA ? lgn_fail(-EPIPE, "it was cut short while its copy was checked; "
                                             "replicate again")
                          : rc;
}

static int when_opening_replay(struct lgn_replication_session *replication)
{
    const int rc = lgn_replication_await(replication);
    if (rc == -ERANGE && replication->comparison->is_partial &&
        replication->comparison->from > replication->described.start_position)
        return fail_different(
            replication); /* A frame of the copy begins inside one of the source. */
    return rc <= 0 ? rc : lgn_replication_enter(replication, when_receiving, true);
}

static int open_replay(struct lgn_replication_session *replication)
{
    struct lgn_comparison *comparison = replication->comparison;
    comparison->position = comparison->from;
    if (comparison->from >= comparison->to)
        return conclude(replication);
    if (!(comparison->batch = malloc(BATCH_CAPACITY)))
        return lgn_fail_no_memory();
    char channel[LGN_URI_MAX + 1];
    int rc = lgn_replication_channels_comparison(&replication->channels, channel);
    if (rc == 0)
        rc = lgn_archive_replay_async(
            replication->source, replication->source_id,
            LGN_REPLAY_OPTIONS(.position = comparison->from, .channel = channel,
                               .length = comparison->to - comparison->from),
            &comparison->replay, &replication->request);
    return lgn_replication_wait_for(replication, rc, when_opening_replay);
}

static int when_asking_end(struct lgn_replication_session *replication)
{
    struct lgn_comparison *comparison = replication->comparison;
    const int rc = lgn_replication_await(replication);
    if (rc <= 0)
        return rc;
    if (comparison->to < 0)
        return lgn_fail(-EPIPE, "it stopped while its copy was checked; replicate again");
    comparison->to = lgn_min(comparison->to, comparison->entry.stop_position);
    /* Without runs, nothing would spare the next resumption from comparing it all again. A request
     * with a session id of its own is Aeron Cluster's, which gives up after 10 s of no progress. */
    comparison->is_partial = (replication->run_id == 0 || replication->session_id != -1) &&
                             comparison->to - comparison->from > LGN_COMPARED_TAIL;
    if (!comparison->is_partial)
        return open_replay(replication);
    comparison->from = comparison->to - LGN_COMPARED_TAIL;
    return submit(replication, find_first_frame, open_replay);
}

static int ask_end(struct lgn_replication_session *replication)
{
    struct lgn_comparison *comparison = replication->comparison;
    comparison->to = replication->described.stop_position;
    const int rc = lgn_entry_is_active(&replication->described)
                       ? lgn_archive_position_async(replication->source, replication->source_id,
                                                    LGN_POSITION_RECORDED, &comparison->to,
                                                    &replication->request)
                       : 0;
    return lgn_replication_wait_for(replication, rc, when_asking_end);
}

static int look_for_next_run(struct lgn_replication_session *replication);

static int when_looking_for_run(struct lgn_replication_session *replication)
{
    struct lgn_comparison *comparison = replication->comparison;
    const int rc = lgn_replication_await(replication);
    if (rc <= 0)
        return rc;
    const int64_t shared =
        lgn_min(replication->runs.reach, comparison->runs[comparison->tried++].end);
    comparison->from = lgn_max(comparison->from, shared);
    return shared < 0 ? look_for_next_run(replication) : ask_end(replication);
}

static int look_for_next_run(struct lgn_replication_session *replication)
{
    const struct lgn_comparison *comparison = replication->comparison;
    if (comparison->tried == comparison->run_count)
        return ask_end(replication);
    const int rc = lgn_archive_runs_async(replication->source, replication->source_id, INT64_MAX,
                                          comparison->runs[comparison->tried].id,
                                          &replication->runs, &replication->request);
    return lgn_replication_wait_for(replication, rc, when_looking_for_run);
}

int lgn_compare_begin(struct lgn_replication_session *replication,
                      const struct lgn_catalog_entry *existing, lgn_replication_stage *next)
{
    const struct lgn_catalog_entry *source = &replication->described;
    if (existing->initial_term_id != source->initial_term_id ||
        existing->term_length != source->term_length || existing->stream_id != source->stream_id) {
        replication->error = LGN_ARC_ERROR_INVALID_EXTENSION;
        return lgn_fail(-EILSEQ,
                        "recording %" PRId64 " here is no copy of it, as their stream ids, initial "
                        "term ids or term lengths differ; replicate into a new recording",
                        existing->id);
    }
    if (!(replication->comparison = malloc(sizeof *replication->comparison)))
        return lgn_fail_no_memory();
    *replication->comparison = (struct lgn_comparison){
        .replication = replication,
        .store = replication->replications->catalog->store,
        .next = next,
        .job = {.run = run, .done = on_done},
        .from = lgn_max(existing->start_position, source->start_position),
    };
    memcpy(&replication->comparison->entry, existing, LGN_ENTRY_FIXED);
    return replication->run_id == 0 ? ask_end(replication)
                                    : submit(replication, list_own_runs, look_for_next_run);
}
