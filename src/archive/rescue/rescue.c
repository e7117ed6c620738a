#include "archive/rescue/rescue.h"

#include "base/log.h"
#include "store/directory.h"

#define WAIT_NS (100 * LGN_US)
#define RETRY_DELAY_MAX_NS (30 * LGN_SECOND)

/* Together they share the syncs of the catalog. */
enum { SESSIONS_MAX = 32 };

/* Takes lgn_errmsg(). */
static void note_failure(struct lgn_rescue *rescue, const char *path, int64_t needed_bytes)
{
    if (rescue->failures++ == 0 && !rescue->is_waiting)
        lgn_log(LGN_LOG_WARNING,
                "archive: cannot rescue the unrecorded messages in %s yet: %s; they are kept "
                "there while the host stays up, and are rescued once that is put right",
                path, lgn_errmsg());
    rescue->needed_bytes = lgn_min(rescue->needed_bytes, needed_bytes);
}

static void note_unreadable(struct lgn_rescue *rescue, const char *path, int rc)
{
    if (rc != -EBADMSG && rc != -ENOENT)
        note_failure(rescue, path, 0);
    else if (rc == -EBADMSG && !rescue->is_waiting)
        lgn_log(LGN_LOG_WARNING, "archive: nothing can be rescued from %s: %s; delete it", path,
                lgn_errmsg());
}

/* ---- A round ---- */

/* The next slot with a mark of the version that we know, or LGN_LOG_MARKS. */
static int find_mark(struct lgn_rescue *rescue, const char *path)
{
    struct lgn_kept_log log;
    const int rc = lgn_kept_log_open(&log, path);
    if (rc < 0) {
        note_unreadable(rescue, path, rc);
        return LGN_LOG_MARKS;
    }
    int slot = rescue->next_slot;
    while (slot < LGN_LOG_MARKS &&
           lgn_log_mark_at(&log.meta, slot)->version != LGN_LOG_MARK_VERSION)
        slot++;
    lgn_kept_log_close(&log);
    return slot;
}

static void open_next(struct lgn_rescue *rescue)
{
    const char *path = NULL;
    while (!rescue->held && (path = lgn_list_at(&rescue->paths, rescue->next_path))) {
        const int slot = find_mark(rescue, path);
        const bool has_mark = slot < LGN_LOG_MARKS;
        rescue->next_slot = has_mark ? slot + 1 : 0;
        rescue->next_path += !has_mark;
        const int rc =
            has_mark ? lgn_rescue_session_open(&rescue->held, &rescue->context, path, slot) : 0;
        if (rc < 0)
            note_unreadable(rescue, path, rc);
    }
}

static bool must_wait(const struct lgn_rescue *rescue, const struct lgn_rescue_session *next)
{
    const struct lgn_frame *header = &next->log.meta.default_header;
    const struct lgn_rescue_session *other = NULL;
    LGN_LIST_EACH (other, &rescue->sessions)
        if (other->log.meta.default_header.session_id == header->session_id &&
            other->log.meta.default_header.stream_id == header->stream_id)
            return true;
    return rescue->sessions.count == SESSIONS_MAX;
}

static void end_round(struct lgn_rescue *rescue)
{
    struct lgn_archive_context *archive = rescue->context.archive;
    if (rescue->held)
        lgn_rescue_session_close(rescue->held);
    lgn_store_io_close(rescue->context.io);
    rescue->held = NULL;
    rescue->context.io = NULL;
    rescue->context.discards = false;
    lgn_list_free(&rescue->sessions);
    lgn_list_free_all(&rescue->paths);
    lgn_task_rest(&archive->tasks, &rescue->task);
    rescue->is_running = false;
    rescue->is_waiting = rescue->failures > 0;
    archive->is_rescue_pending = rescue->is_waiting && rescue->needed_bytes > 0;
    /* A want of room costs nothing to look for, and other failures each leave a trace. */
    rescue->retry_delay_ns =
        rescue->needed_bytes > 0
            ? 0
            : lgn_min(2 * rescue->retry_delay_ns + LGN_SECOND, RETRY_DELAY_MAX_NS);
    rescue->retry_ns = lgn_archive_deadline(archive, rescue->retry_delay_ns);
}

static int poll_io(const struct lgn_rescue_context *context)
{
    LGN_RUN_AS(LGN_RECORDER_THREAD);
    return context->io ? lgn_store_io_poll(context->io, context->archive->now) : 0;
}

static int step(struct lgn_task *task)
{
    struct lgn_rescue *rescue = LGN_CONTAINER_OF(task, struct lgn_rescue, task);
    const bool is_closing = rescue->context.archive->closing;
    if (!is_closing)
        open_next(rescue);
    if (!is_closing && rescue->held && !must_wait(rescue, rescue->held)) {
        (void)lgn_list_push(&rescue->sessions, rescue->held);
        rescue->held = NULL;
    } else if (rescue->sessions.count == 0) {
        end_round(rescue);
        return 1;
    }

    int work = 0;
    for (size_t i = 0; i < rescue->sessions.count; i++) {
        struct lgn_rescue_session *session = lgn_list_at(&rescue->sessions, i);
        work += lgn_rescue_session_step(session);
        if (session->state != LGN_RESCUE_DONE)
            continue;
        if (lgn_outcome_raise(&session->outcome) < 0)
            note_failure(rescue, session->path, session->needed_bytes);
        lgn_list_remove_at(&rescue->sessions, i--);
        lgn_rescue_session_close(session);
        work++;
    }
    return work + poll_io(&rescue->context);
}

static void begin_round(struct lgn_rescue *rescue)
{
    struct lgn_archive_context *archive = rescue->context.archive;
    const char *dir = lgn_client_dir(archive->client);
    rescue->is_running = true;
    rescue->next_path = 0;
    rescue->next_slot = rescue->failures = 0;
    rescue->needed_bytes = INT64_MAX;
    if (lgn_list_reserve(&rescue->sessions, SESSIONS_MAX) < 0 ||
        lgn_kept_logs_list(&rescue->paths, dir) < 0) {
        note_failure(rescue, dir, 0);
        end_round(rescue);
        return;
    }
    rescue->task.step = step;
    lgn_task_wake(&archive->tasks, &rescue->task);
}

/* ---- When ---- */

int lgn_rescue_open(struct lgn_rescue *rescue)
{
    struct lgn_rescue_context *context = &rescue->context;
    const int rc = lgn_file_identify(&context->directory, context->archive->config.dir);
    if (rc < 0)
        return rc;
    context->discards = context->archive->config.delete_dir_on_start;
    struct lgn_clock *clock = lgn_system_clock();
    begin_round(rescue);
    while (rescue->is_running) {
        context->archive->now = clock->now(clock);
        if (step(&rescue->task) == 0 && lgn_store_poll(context->catalog->store) == 0)
            lgn_sleep_ns(WAIT_NS);
    }
    return 0;
}

void lgn_rescue_tick(struct lgn_rescue *rescue)
{
    const struct lgn_rescue_context *context = &rescue->context;
    if (!rescue->is_waiting || rescue->is_running || lgn_archive_is_leaving(context->archive) ||
        context->archive->now.ns < rescue->retry_ns)
        return;
    const int64_t space = lgn_store_free_space(context->catalog->store);
    if (space < 0 || space >= rescue->needed_bytes)
        begin_round(rescue);
}
