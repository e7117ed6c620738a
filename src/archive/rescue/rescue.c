#include "archive/rescue/rescue.h"

#include <stdlib.h>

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

struct found_mark {
    const char *path;
    int slot;
    int64_t since_ns;
};

static int find_marks(struct lgn_rescue *rescue, const char *path)
{
    struct lgn_kept_log log;
    int rc = lgn_kept_log_open(&log, path);
    if (rc < 0) {
        note_unreadable(rescue, path, rc);
        return 0;
    }
    for (int slot = 0; rc >= 0 && slot < LGN_LOG_MARKS; slot++) {
        const struct lgn_log_mark *mark = lgn_log_mark_at(&log.meta, slot);
        if (mark->version != LGN_LOG_MARK_VERSION)
            continue;
        struct found_mark *found = lgn_list_push_new(&rescue->marks, sizeof *found);
        if (found)
            *found = (struct found_mark){path, slot, mark->since_ns};
        else
            rc = -ENOMEM;
    }
    lgn_kept_log_close(&log);
    return rc;
}

static int compare_marks(const void *left, const void *right)
{
    const struct found_mark *a = *(void *const *)left, *b = *(void *const *)right;
    if (a->since_ns != b->since_ns)
        return a->since_ns < b->since_ns ? -1 : 1;
    return a->path == b->path ? a->slot - b->slot : strcmp(a->path, b->path);
}

/* By when their messages came. A driver keeps the logs in whatever order their recorders leave. */
static int list_marks(struct lgn_rescue *rescue, const char *dir)
{
    int rc = lgn_kept_logs_list(&rescue->paths, dir);
    const char *path = NULL;
    LGN_LIST_EACH (path, &rescue->paths)
        if (rc >= 0)
            rc = find_marks(rescue, path);
    if (rescue->marks.count > 1)
        qsort((void *)rescue->marks.items, rescue->marks.count, sizeof(void *), compare_marks);
    return rc;
}

static void open_next(struct lgn_rescue *rescue)
{
    while (!rescue->held && rescue->next_mark < rescue->marks.count) {
        const struct found_mark *mark = rescue->marks.items[rescue->next_mark++];
        const int rc =
            lgn_rescue_session_open(&rescue->held, &rescue->context, mark->path, mark->slot);
        if (rc < 0)
            note_unreadable(rescue, mark->path, rc);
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
    lgn_list_free_all(&rescue->marks);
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
    rescue->next_mark = 0;
    rescue->failures = 0;
    rescue->needed_bytes = INT64_MAX;
    if (lgn_list_reserve(&rescue->sessions, SESSIONS_MAX) < 0 || list_marks(rescue, dir) < 0) {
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
