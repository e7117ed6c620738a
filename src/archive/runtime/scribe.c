#include "archive/runtime/scribe.h"

#include <stdlib.h>

#include "base/log.h"
#include "shm/error_log.h"

/* A flood of errors leaves room for news of deletions. */
enum { ERROR_BACKLOG_MAX = 1024, NEWS_BACKLOG_MAX = 65536 };

struct note {
    struct lgn_job job;
    struct lgn_scribe *scribe;
    int64_t epoch_ms;
    char text[];
};

static void write_error(struct lgn_job *job)
{
    const struct note *note = LGN_CONTAINER_OF(job, struct note, job);
    const size_t mark = strlen(LGN_WARNING_MARK);
    if (lgn_mark_file_record(note->scribe->mark, note->text, note->epoch_ms))
        lgn_log(LGN_LOG_WARNING, "archive: %s",
                note->text + (strncmp(note->text, LGN_WARNING_MARK, mark) == 0 ? mark : 0));
}

static void write_news(struct lgn_job *job)
{
    lgn_log(LGN_LOG_INFO, "archive: %s", LGN_CONTAINER_OF(job, struct note, job)->text);
}

static void on_written(struct lgn_job *job)
{
    struct note *note = LGN_CONTAINER_OF(job, struct note, job);
    note->scribe->backlog--;
    free(note);
}

static void submit(struct lgn_scribe *scribe, void (*write)(struct lgn_job *job), int backlog_max,
                   const char *text, int64_t now_ms)
{
    if (!scribe->worker)
        return;
    lgn_worker_collect(scribe->worker);
    const size_t size = strlen(text) + 1;
    struct note *note = scribe->backlog < backlog_max ? malloc(sizeof *note + size) : NULL;
    if (!note)
        return;
    *note = (struct note){{.run = write, .done = on_written}, scribe, now_ms};
    memcpy(note->text, text, size);
    scribe->backlog++;
    lgn_worker_submit(scribe->worker, &note->job);
}

int lgn_scribe_start(struct lgn_scribe *scribe, struct lgn_mark_file *mark)
{
    scribe->mark = mark;
    return lgn_worker_start(&scribe->worker, "archive-scribe", 1, NULL, NULL);
}

void lgn_scribe_stop(struct lgn_scribe *scribe)
{
    lgn_worker_stop(scribe->worker);
    scribe->worker = NULL;
}

void lgn_scribe_news(struct lgn_scribe *scribe, const char *text)
{
    submit(scribe, write_news, NEWS_BACKLOG_MAX, text, 0);
}

void lgn_scribe_error(struct lgn_scribe *scribe, const char *text, int64_t now_ms)
{
    submit(scribe, write_error, ERROR_BACKLOG_MAX, text, now_ms);
}
