/* Keeps the history of the wall clock, logs its steps, and saves it. It runs with or without a
 * retention rule, since one may be set at the next start.
 *
 * Thread: the conductor. Saving happens on a worker.
 */
#pragma once

#include "archive/archive.h"
#include "store/clock/history.h"
#include "store/timestamper.h"

struct lgn_clock_watch;

int lgn_clock_watch_open(struct lgn_clock_watch **watch, struct lgn_archive_server *server);

/* Saves the history once more. NULL is fine. */
void lgn_clock_watch_close(struct lgn_clock_watch *watch);

/* The history, up to this moment. */
const struct lgn_clock_history *lgn_clock_watch_history(struct lgn_clock_watch *watch);

/* A monotonic time before which nothing came that the conductor has only now found. */
int64_t lgn_clock_watch_last_look(const struct lgn_clock_watch *watch);

/* Tells the timestamper of a new run how far the clock has stepped since the run before it. */
void lgn_clock_watch_begin_run(struct lgn_clock_watch *watch, struct lgn_timestamper *timestamper);
