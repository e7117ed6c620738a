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
    struct lgn_replication_session *session;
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
    comparison->from = lgn_max(comparison->position, comparison->session->described.start_position);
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
        lgn_replication_fail_later(comparison->session,
                                   lgn_fail(rc, "its copy cannot be checked: %s", lgn_errmsg()),
                                   lgn_errmsg());
}

/* ---- On the conductor. The stages follow from last to first. ---- */

static void on_done(struct lgn_job *job)
{
    LGN_CONTAINER_OF(job, struct lgn_comparison, job)->session->awaits_job = false;
}

static int submit(struct lgn_replication_session *session, int (*work)(struct lgn_comparison *),
                  lgn_replication_stage *next)
{
    LGN_ASSERT(!session->awaits_job);
    session->comparison->work = work;
    const int rc = lgn_submit_search(session->replications->catalog, &session->comparison->job);
    session->awaits_job = rc == 0;
    return rc < 0 ? rc : lgn_replication_enter(session, next, false);
}

void lgn_compare_end(struct lgn_replication_session *session)
{
    if (!session->comparison)
        return;
    lgn_replay_close(session->comparison->replay);
    free(session->comparison->batch);
    free(session->comparison);
    session->comparison = NULL;
}

static int fail_different(struct lgn_replication_session *session)
{
    const struct lgn_comparison *comparison = session->comparison;
    session->error = LGN_ARC_ERROR_INVALID_EXTENSION;
    return lgn_fail_diverged(session->destination_id, comparison->position,
                             comparison->is_partial && comparison->position == comparison->from);
}

static int conclude(struct lgn_replication_session *session)
{
    const struct lgn_comparison *comparison = session->comparison;
    const struct lgn_catalog_entry *now =
        lgn_store_find(comparison->store, session->destination_id);
    if (!now || now->stop_position != comparison->entry.stop_position ||
        now->stop_timestamp != comparison->entry.stop_timestamp)
        return lgn_fail(-EBUSY, "its copy was changed while it was checked; replicate again");
    if (comparison->is_partial)
        session->run_id = 0; /* The source's run would vouch for what was not compared. */
    lgn_replication_stage *next = comparison->next;
    lgn_compare_end(session);
    return lgn_replication_enter(session, next, false);
}

static int when_receiving(struct lgn_replication_session *session);

static int when_batch_is_compared(struct lgn_replication_session *session)
{
    const struct lgn_comparison *comparison = session->comparison;
    if (comparison->differs)
        return fail_different(session);
    return comparison->position >= comparison->to
               ? conclude(session)
               : lgn_replication_enter(session, when_receiving, true);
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

static int when_receiving(struct lgn_replication_session *session)
{
    struct lgn_comparison *comparison = session->comparison;
    const int taken = take_frames(comparison);
    if (comparison->filled >= BATCH || comparison->batch_end >= comparison->to)
        return submit(session, compare_batch, when_batch_is_compared);
    if (taken > 0)
        return lgn_replication_enter(session, when_receiving, true);
    const int rc = lgn_replay_poll(comparison->replay, NULL, NULL, 0);
    return rc == -ENODATA ? lgn_fail(-EPIPE, "it was cut short while its copy was checked; "
                                             "replicate again")
                          : rc;
}

static int when_opening_replay(struct lgn_replication_session *session)
{
    const int rc = lgn_replication_await(session);
    if (rc == -ERANGE && session->comparison->is_partial &&
        session->comparison->from > session->described.start_position)
        return fail_different(session); /* A frame of the copy begins inside one of the source. */
    return rc <= 0 ? rc : lgn_replication_enter(session, when_receiving, true);
}

static int open_replay(struct lgn_replication_session *session)
{
    struct lgn_comparison *comparison = session->comparison;
    comparison->position = comparison->from;
    if (comparison->from >= comparison->to)
        return conclude(session);
    if (!(comparison->batch = malloc(BATCH_CAPACITY)))
        return lgn_fail_no_memory();
    char channel[LGN_URI_MAX + 1];
    int rc = lgn_replication_comparison_channel(&session->channels, channel);
    if (rc == 0)
        rc = lgn_archive_replay_async(
            session->source, session->source_id,
            LGN_REPLAY_OPTIONS(.position = comparison->from, .channel = channel,
                               .length = comparison->to - comparison->from),
            &comparison->replay, &session->request);
    return rc < 0 ? rc : lgn_replication_enter(session, when_opening_replay, false);
}

static int choose_range(struct lgn_replication_session *session)
{
    struct lgn_comparison *comparison = session->comparison;
    if (comparison->to < 0)
        return lgn_fail(-EPIPE, "it stopped while its copy was checked; replicate again");
    session->source_position = comparison->to;
    comparison->to = lgn_min(comparison->to, comparison->entry.stop_position);
    /* Without runs, nothing would spare the next resumption from comparing it all again. A request
     * with a session id of its own is Aeron Cluster's, which gives up after 10 s of no progress. */
    comparison->is_partial = (session->run_id == 0 || session->session_id != -1) &&
                             comparison->to - comparison->from > LGN_COMPARED_TAIL;
    if (!comparison->is_partial)
        return open_replay(session);
    comparison->from = comparison->to - LGN_COMPARED_TAIL;
    return submit(session, find_first_frame, open_replay);
}

static int ask_end(struct lgn_replication_session *session)
{
    struct lgn_comparison *comparison = session->comparison;
    comparison->to = session->described.stop_position;
    const int rc =
        lgn_entry_is_active(&session->described)
            ? lgn_archive_position_async(session->source, session->source_id, LGN_POSITION_RECORDED,
                                         &comparison->to, &session->request)
            : 0;
    return lgn_replication_wait_for(session, rc, choose_range);
}

/* Aeron Cluster, which gives a session id, has its own record of what follows what. */
static bool has_nothing_to_compare(const struct lgn_replication_session *session)
{
    return session->described.start_position == session->position && session->session_id == -1;
}

static int fail_unchecked(struct lgn_replication_session *session)
{
    session->error = LGN_ARC_ERROR_INVALID_EXTENSION;
    return lgn_fail(-EILSEQ, "it has lost all that the copy holds, and another run wrote what is "
                             "left, which may not follow on; replicate into a new recording");
}

static int look_for_next_run(struct lgn_replication_session *session);

static int take_shared_run(struct lgn_replication_session *session)
{
    struct lgn_comparison *comparison = session->comparison;
    const int64_t shared = lgn_min(session->runs.reach, comparison->runs[comparison->tried++].end);
    comparison->from = lgn_max(comparison->from, shared);
    return shared < 0 ? look_for_next_run(session) : ask_end(session);
}

static int look_for_next_run(struct lgn_replication_session *session)
{
    const struct lgn_comparison *comparison = session->comparison;
    if (comparison->tried == comparison->run_count)
        return has_nothing_to_compare(session) ? fail_unchecked(session) : ask_end(session);
    const int rc = lgn_archive_runs_async(session->source, session->source_id, INT64_MAX,
                                          comparison->runs[comparison->tried].id, &session->runs,
                                          &session->request);
    return lgn_replication_wait_for(session, rc, take_shared_run);
}

int lgn_compare_begin(struct lgn_replication_session *session,
                      const struct lgn_catalog_entry *existing, lgn_replication_stage *next)
{
    const struct lgn_catalog_entry *source = &session->described;
    if (existing->initial_term_id != source->initial_term_id ||
        existing->term_length != source->term_length || existing->stream_id != source->stream_id) {
        session->error = LGN_ARC_ERROR_INVALID_EXTENSION;
        return lgn_fail(-EILSEQ,
                        "recording %" PRId64 " here is no copy of it, as their stream ids, initial "
                        "term ids or term lengths differ; replicate into a new recording",
                        existing->id);
    }
    if (!(session->comparison = malloc(sizeof *session->comparison)))
        return lgn_fail_no_memory();
    *session->comparison = (struct lgn_comparison){
        .session = session,
        .store = session->replications->catalog->store,
        .next = next,
        .job = {.run = run, .done = on_done},
        .from = lgn_max(existing->start_position, source->start_position),
    };
    memcpy(&session->comparison->entry, existing, LGN_ENTRY_FIXED);
    return session->run_id == 0 ? ask_end(session)
                                : submit(session, list_own_runs, look_for_next_run);
}
