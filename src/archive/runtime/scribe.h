/* Makes the conductor's entries in the error log and the server's log, on a thread of its own.
 *
 * Invariant: its backlog is bounded. A text that does not fit is not written.
 * Thread: the conductor.
 */
#pragma once

#include "archive/mark_file.h"
#include "base/worker.h"

struct lgn_scribe {
    struct lgn_worker *worker; /* NULL until it is started, and nothing is written until then. */
    struct lgn_mark_file *mark;
    int backlog;
};

int lgn_scribe_start(struct lgn_scribe *scribe, struct lgn_mark_file *mark);

/* Finishes the backlog. */
void lgn_scribe_stop(struct lgn_scribe *scribe);

/* Logs something that is no error. */
void lgn_scribe_news(struct lgn_scribe *scribe, const char *text);

/* Keeps an error in the mark file, and logs it the first time that it is seen. */
void lgn_scribe_error(struct lgn_scribe *scribe, const char *text, int64_t now_ms);
