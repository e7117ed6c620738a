/* Keeps the history of the wall clock, logs its steps, and saves it. It runs with or without a
 * retention rule, since one may be set at the next start.
 *
 * Thread: the conductor. Saving happens on a worker.
 */
#pragma once

#include "archive/runtime/context.h"
#include "base/worker.h"
#include "store/clock/history.h"
#include "store/disk/file.h"
#include "store/timestamper.h"

struct lgn_wall_clock {
    struct lgn_archive_context *archive;
    struct lgn_disk *disk;
    struct lgn_clock_history history;
    struct lgn_time read_at;
    int64_t save_due_ns;

    struct lgn_worker *worker;
    struct lgn_job job;
    bool is_saving;
    /* The worker's, meanwhile. */
    struct lgn_clock_history saved;
    int64_t saves;
    struct lgn_outcome outcome;
};

int lgn_wall_clock_open(struct lgn_wall_clock *clock, struct lgn_archive_context *archive,
                        struct lgn_disk *disk, struct lgn_worker *worker);

/* Saves the history once more, after the worker has stopped. One that never opened is fine. */
void lgn_wall_clock_close(struct lgn_wall_clock *clock);

/* For each pass. It never asks to be woken: the conductor makes several a second anyway. */
void lgn_wall_clock_poll(struct lgn_wall_clock *clock);

/* The history, up to this moment. */
const struct lgn_clock_history *lgn_wall_clock_history(struct lgn_wall_clock *clock);

/* For a standby, whose recordings bear its primary's times: goes on from that one's history. */
void lgn_wall_clock_adopt(struct lgn_wall_clock *clock, const struct lgn_clock_history *history);

/* A monotonic time before which nothing came that the conductor has only now found. */
int64_t lgn_wall_clock_last_look(const struct lgn_wall_clock *clock);

/* The sum of the clock's steps, up to this moment. */
int64_t lgn_wall_clock_shift_ns(struct lgn_wall_clock *clock);

/* Sets the own clock of a new run's timestamper by the history. */
void lgn_wall_clock_begin_run(struct lgn_wall_clock *clock, struct lgn_timestamper *timestamper);
