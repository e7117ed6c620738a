#include "archive/rescue/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "archive/rescue/target.h"
#include "base/log.h"
#include "store/directory.h"
#include "store/writer.h"

/* For the index and the catalog. */
#define SPARE_BYTES (256 * LGN_KIB)

static struct lgn_store *store_of(const struct lgn_rescue_session *session)
{
    return session->context->catalog->store;
}

static void note(const struct lgn_rescue_session *session, struct lgn_gap_event event)
{
    event.epoch_ms = lgn_epoch_ms(session->context->archive->now);
    event.recording_id = session->recording_id;
    lgn_store_note(store_of(session), &event);
}

static void give_up(struct lgn_rescue_session *session, int rc)
{
    lgn_outcome_note(&session->outcome, rc);
    session->state = LGN_RESCUE_DONE;
}

/* ---- Ending ---- */

/* Another archive may be clearing its own mark, so the file is read again. */
static int remove_mark(struct lgn_rescue_session *session)
{
    session->mark->version = 0;
    int rc =
        lgn_kept_log_store(&session->log, (const void *)&session->mark->version, sizeof(int32_t));
    lgn_kept_log_close(&session->log);
    if (rc == 0 && lgn_kept_log_open(&session->log, session->path) == 0 &&
        !lgn_kept_log_is_marked(&session->log))
        unlink(session->path); /* If it stays, the next driver removes it. */
    return rc;
}

/* What is sound after damage becomes a recording of its own, as if a recorder had joined there. */
static void finish(struct lgn_rescue_session *session)
{
    const struct lgn_rescue_scan *scan = &session->scan;
    struct lgn_log_mark *mark = session->mark;
    int rc = 0;
    session->state = LGN_RESCUE_DONE;
    if (!session->is_ours)
        return;
    if (scan->lost_to > scan->end && session->log.meta.type != LGN_LOG_TYPE_IMAGE)
        lgn_log(LGN_LOG_WARNING,
                "archive: %s cannot be read from position %" PRId64 " to %" PRId64
                ", so that part of stream %d, session %d is lost",
                session->path, scan->end, scan->lost_to, session->log.meta.default_header.stream_id,
                session->log.meta.default_header.session_id);
    if (scan->resume_position > scan->end) {
        mark->join_position = mark->read_position = scan->resume_position;
        rc = lgn_kept_log_store(&session->log, mark, sizeof *mark);
        session->state = LGN_RESCUE_PLANNING;
    } else {
        rc = remove_mark(session);
    }
    if (rc < 0)
        give_up(session, rc);
}

static void note_ending(const struct lgn_rescue_session *session)
{
    const struct lgn_rescue_scan *scan = &session->scan;
    note(session,
         (struct lgn_gap_event){.kind = LGN_EVENT_ENDED,
                                .ending = scan->is_whole ? LGN_ENDED_WHOLE : session->ending,
                                .position = scan->end,
                                .other = scan->lost_to});
}

static void on_stopped(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_rescue_session *session = context;
    if (result < 0 || session->outcome.error) {
        give_up(session, (int)lgn_min(result, 0));
        return;
    }
    lgn_log(LGN_LOG_INFO,
            "archive: recording %" PRId64 ": rescued %" PRId64 " bytes that were published but not "
            "recorded, from position %" PRId64 " to %" PRId64,
            change->id, change->position - session->scan.from, session->scan.from,
            change->position);
    finish(session);
}

static void stop(struct lgn_rescue_session *session)
{
    const struct lgn_writer_progress *progress = lgn_writer_progress(session->writer);
    const struct lgn_rescue_scan_padding *padding = NULL;
    LGN_LIST_EACH (padding, &session->scan.paddings)
        if (padding->is_loss && padding->to <= progress->recorded)
            note(session, (struct lgn_gap_event){.kind = LGN_EVENT_PADDED,
                                                 .position = padding->from,
                                                 .other = padding->to});
    if (progress->error < 0)
        lgn_outcome_note(&session->outcome,
                         lgn_fail(progress->error, "%s", lgn_writer_error(session->writer)));
    if (session->outcome.error)
        note(session,
             (struct lgn_gap_event){.kind = LGN_EVENT_ENDED,
                                    .ending = progress->error ? LGN_ENDED_DISK : session->ending,
                                    .position = progress->recorded,
                                    .other = progress->recorded});
    else
        note_ending(session);
    const bool is_unsynced = progress->error < 0 && progress->durable < progress->recorded;
    lgn_note_unsynced(session->context->catalog, session->recording_id,
                      is_unsynced ? progress->durable : -1);
    session->state = LGN_RESCUE_STOPPING;
    (void)lgn_store_submit(
        store_of(session),
        &(struct lgn_change){.kind = LGN_CHANGE_STOP,
                             .writer = session->writer,
                             .timestamp = lgn_epoch_ms(session->context->archive->now),
                             .done = on_stopped,
                             .context = session});
}

/* ---- Writing ---- */

/* The frames came between the mark's time and now, and nobody knows more. */
static int64_t earliest_ns(const struct lgn_rescue_session *session)
{
    const int64_t since_ns = session->mark->since_ns;
    return since_ns > 0 && since_ns <= session->context->archive->now.ns ? since_ns : 1;
}

static int append(struct lgn_rescue_session *session)
{
    LGN_RUN_AS(LGN_RECORDER_THREAD);
    const struct lgn_writer_progress *progress = lgn_writer_progress(session->writer);
    const struct lgn_frame *frames = NULL;
    int32_t limit = 0;
    if (!progress->error && !session->outcome.error && progress->accepted < session->scan.end)
        limit = lgn_rescue_scan_frames(&session->scan, progress->accepted, &frames);
    if (limit <= 0) {
        lgn_outcome_note(&session->outcome, limit);
        lgn_writer_finish(session->writer);
        return 0;
    }
    lgn_timestamper_note_abandoned(lgn_writer_timestamper(session->writer), earliest_ns(session));
    return lgn_writer_append(session->writer, frames, limit, session->context->archive->now) > 0;
}

static void start_writer(struct lgn_rescue_session *session)
{
    LGN_RUN_AS(LGN_RECORDER_THREAD);
    lgn_writer_forgo_journal(session->writer);
    lgn_writer_start(session->writer, session->context->io);
}

static void on_catalogued(void *context, const struct lgn_change *change, int64_t result)
{
    struct lgn_rescue_session *session = context;
    if (result < 0) {
        give_up(session, (int)result);
        return;
    }
    const struct lgn_log_meta *meta = &session->log.meta;
    const int64_t position = session->scan.from, origin = meta->origin;
    const bool knows_origin = meta->has_origin && origin >= 0 && origin <= position;
    session->recording_id = change->id;
    session->writer = change->writer;
    note(session,
         (struct lgn_gap_event){.kind = change->kind == LGN_CHANGE_BEGIN ? LGN_EVENT_BEGAN
                                                                         : LGN_EVENT_CONTINUED,
                                .position = position,
                                .other = knows_origin ? origin : -1});
    lgn_wall_clock_begin_run(session->context->clock, lgn_writer_timestamper(change->writer));
    start_writer(session);
    session->state = LGN_RESCUE_WRITING;
}

/* ---- Planning ---- */

static int catalogue(struct lgn_rescue_session *session, const struct lgn_catalog_entry *extended)
{
    const struct lgn_archive_context *archive = session->context->archive;
    const struct lgn_log_meta *meta = &session->log.meta;
    const struct lgn_span channel = lgn_span_of(lgn_mark_channel(session->mark));
    const int64_t waited_ms = (archive->now.ns - earliest_ns(session)) / LGN_MS;
    const struct lgn_change change = {
        .kind = extended ? LGN_CHANGE_EXTEND : LGN_CHANGE_BEGIN,
        .id = extended ? extended->id : -1,
        .position = session->scan.from,
        .entry = {.control_session_id = extended ? extended->control_session_id : 0,
                  .correlation_id = extended ? extended->correlation_id : 0,
                  .start_timestamp = lgn_max(lgn_epoch_ms(archive->now) - waited_ms - 1, 0),
                  .start_position = session->scan.from,
                  .initial_term_id = meta->initial_term_id,
                  .segment_length = (int32_t)archive->config.segment_length,
                  .term_length = meta->term_length,
                  .mtu = meta->mtu,
                  .session_id = meta->default_header.session_id,
                  .stream_id = meta->default_header.stream_id,
                  .stripped_channel = channel,
                  .original_channel = channel,
                  .source_identity = lgn_span_of(session->mark->source)},
        .done = on_catalogued,
        .context = session,
    };
    session->state = LGN_RESCUE_CATALOGUING;
    return lgn_store_submit(store_of(session), &change);
}

static int begin_writing(struct lgn_rescue_session *session, const struct lgn_catalog_entry *entry)
{
    struct lgn_rescue_context *context = session->context;
    const int64_t needed = session->scan.end - session->scan.from + SPARE_BYTES;
    const int64_t space = lgn_store_free_space(store_of(session));
    if (space >= 0 && space < needed) {
        session->needed_bytes = needed;
        return lgn_fail(-ENOSPC, "%s has %" PRId64 " bytes free, and %" PRId64 " are needed",
                        context->archive->config.dir, space, needed);
    }
    const int rc = context->io ? 0
                               : lgn_store_io_open(&context->io, lgn_store_disk(store_of(session)),
                                                   LGN_IO_SHARED);
    return rc < 0 ? rc : catalogue(session, entry);
}

/* With nothing to add, the log may still show how the recording ended. */
static void settle(struct lgn_rescue_session *session, const struct lgn_rescue_target *target)
{
    const struct lgn_rescue_scan *scan = &session->scan;
    const bool is_news = scan->is_whole || scan->lost_to > scan->end;
    if (target->kind == LGN_TARGET_EXTEND && is_news &&
        lgn_store_ending(store_of(session), session->recording_id) != LGN_ENDED_WHOLE)
        note_ending(session);
    if (target->kind == LGN_TARGET_ACTIVE)
        lgn_rescue_scan_close(&session->scan);
    finish(session);
}

static int plan(struct lgn_rescue_session *session)
{
    const struct lgn_store *store = store_of(session);
    lgn_rescue_scan_close(&session->scan);
    struct lgn_rescue_target target =
        lgn_rescue_target_of(store, &session->log, session->mark, session->is_ours);
    if (target.kind == LGN_TARGET_ACTIVE)
        target.position =
            lgn_max(lgn_recording_reach(session->context->catalog, target.entry), target.position);
    if (target.kind != LGN_TARGET_NONE && target.position < session->log.cleaned) {
        lgn_log(LGN_LOG_WARNING,
                "archive: %s no longer holds position %" PRId64 ", so nothing is rescued from it",
                session->path, target.position);
        target.kind = LGN_TARGET_NONE;
    }
    if (target.kind == LGN_TARGET_NONE || session->context->discards) {
        finish(session);
        return 0;
    }
    session->recording_id = target.entry ? target.entry->id : -1;
    const bool was_shut_down =
        target.entry && lgn_store_ending(store, target.entry->id) == LGN_ENDED_SHUTDOWN;
    session->ending = was_shut_down ? LGN_ENDED_SHUTDOWN : LGN_ENDED_CRASH;
    const int rc = lgn_rescue_scan_make(&session->scan, &session->log, target.position,
                                        session->mark->flags & LGN_LOG_MARK_CLOSED);
    if (rc < 0)
        return rc;
    if (session->scan.end == target.position) {
        settle(session, &target);
        return 0;
    }
    if (target.kind == LGN_TARGET_ACTIVE)
        return lgn_fail(-EBUSY, "recording %" PRId64 " is active", session->recording_id);
    return begin_writing(session, target.entry);
}

int lgn_rescue_session_step(struct lgn_rescue_session *session)
{
    if (session->state == LGN_RESCUE_PLANNING) {
        const int rc = plan(session);
        if (rc < 0)
            give_up(session, rc);
        return 1;
    }
    if (session->state != LGN_RESCUE_WRITING)
        return 0;
    if (!lgn_writer_progress(session->writer)->finished)
        return append(session);
    stop(session);
    return 1;
}

int lgn_rescue_session_open(struct lgn_rescue_session **opened, struct lgn_rescue_context *context,
                            const char *path, int slot)
{
    struct lgn_rescue_session *session = calloc(1, sizeof *session);
    if (!session)
        return lgn_fail_no_memory();
    session->context = context;
    session->path = path;
    session->mark = lgn_log_mark_at(&session->log.meta, slot);
    int rc = lgn_kept_log_open(&session->log, path);
    if (rc < 0 || (rc = lgn_kept_log_check(&session->log)) < 0 ||
        (rc = lgn_mark_check(session->mark, &session->log)) < 0) {
        lgn_rescue_session_close(session);
        return rc;
    }
    session->is_ours = session->mark->archive.device == context->directory.device &&
                       session->mark->archive.inode == context->directory.inode;
    *opened = session;
    return 0;
}

void lgn_rescue_session_close(struct lgn_rescue_session *session)
{
    LGN_ASSERT(session->state == LGN_RESCUE_PLANNING || session->state == LGN_RESCUE_DONE);
    lgn_rescue_scan_close(&session->scan);
    lgn_kept_log_close(&session->log);
    free(session);
}
