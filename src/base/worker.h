/* Threads for slow work (name lookups, creating files), so that agents never wait for it.
 *
 * Thread: one agent submits jobs and collects them; `run` alone happens elsewhere.
 */
#pragma once

#include "base/mailbox.h"

struct lgn_worker;

/* Embed it in the job's own state, which must live until `done`. */
struct lgn_job {
    void (*run)(struct lgn_job *job);  /* On a worker thread. */
    void (*done)(struct lgn_job *job); /* In lgn_worker_collect(). */
    struct lgn_mailbox_node node;
};

/* With no threads, jobs run inside lgn_worker_collect(), which keeps a simulation deterministic.
 * One thread runs jobs in order. `wake`, if given, is called from it after each job. */
int lgn_worker_start(struct lgn_worker **worker, const char *name, int threads,
                     void (*wake)(void *context), void *context);

/* Before the first job. It may then start up to `count` more threads, under a name that must last,
 * to stand in for those that wait for another machine. */
int lgn_worker_allow_spares(struct lgn_worker *worker, int count);

/* Around such a wait, on any thread. */
void lgn_worker_begin_wait(void);
void lgn_worker_end_wait(void);

void lgn_worker_submit(struct lgn_worker *worker, struct lgn_job *job);

/* Calls `done` for each finished job, and returns how many there were. */
int lgn_worker_collect(struct lgn_worker *worker);

/* Finishes and collects every job, then frees the worker. NULL is fine. */
void lgn_worker_stop(struct lgn_worker *worker);
