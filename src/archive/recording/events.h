/* The optional broadcast of recordings' starts, progress and stops.
 *
 * Invariant: it never holds anything up. An event that finds no room is dropped, but progress is
 * told again later.
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/session.h"

struct lgn_recording_events {
    struct lgn_archive_context *archive;
    const struct lgn_archive_catalog *catalog;
    struct lgn_publication *publication; /* NULL if disabled. It is freed with the client. */
    int64_t progress_due_ns;
    struct lgn_task task;
};

/* Starts adding the publication. */
int lgn_recording_events_add(struct lgn_recording_events *events, struct lgn_request **request);

void lgn_recording_events_started(struct lgn_recording_events *events,
                                  const struct lgn_recording_session *recording);
void lgn_recording_events_stopped(struct lgn_recording_events *events,
                                  struct lgn_recording_session *recording);
