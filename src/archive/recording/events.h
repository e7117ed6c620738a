/* The optional broadcast of recordings' starts, progress and stops.
 *
 * Invariant: it never holds anything up. An event that finds no room is dropped, but progress is
 * told again later.
 * Thread: the conductor.
 */
#pragma once

#include "archive/archive.h"
#include "archive/runtime/task.h"
#include "client/internal.h"

struct lgn_recording_session;

struct lgn_events {
    struct lgn_publication *publication; /* NULL if disabled. It is freed with the client. */
    int64_t progress_due_ns;
    struct lgn_task task;
};

/* Starts adding the publication. */
int lgn_events_add(struct lgn_archive_server *server, struct lgn_request **request);

void lgn_events_started(struct lgn_archive_server *server,
                        const struct lgn_recording_session *recording);
void lgn_events_stopped(struct lgn_archive_server *server, struct lgn_recording_session *recording);
