/* What the conductor is in the middle of. A resource is a task only while it waits for something,
 * so those that are up and running cost the conductor nothing.
 *
 * Thread: the conductor.
 */
#pragma once

#include "base/agent.h"
#include "base/linked_list.h"

/* Embed it in the resource. */
struct lgn_task {
    /* Advances without blocking and returns the work done. It may wake, rest and free any task. */
    int (*step)(struct lgn_task *task);
    /* Says what could let `step` advance, beyond the driver's responses and the conductor's own
     * bell. With NULL, the conductor keeps polling. */
    void (*watch)(struct lgn_task *task, struct lgn_sleeper *sleeper);
    struct lgn_link link;
};

struct lgn_tasks {
    struct lgn_link awake;
    struct lgn_link *next; /* Where the current pass goes on. */
};

void lgn_tasks_init(struct lgn_tasks *tasks);
int lgn_tasks_step(struct lgn_tasks *tasks);
void lgn_tasks_watch(struct lgn_tasks *tasks, struct lgn_sleeper *sleeper);

/* A task is stepped on every pass from waking until resting. Either may be repeated. A task must
 * rest before it is freed. */
void lgn_task_wake(struct lgn_tasks *tasks, struct lgn_task *task);
void lgn_task_rest(struct lgn_tasks *tasks, struct lgn_task *task);
