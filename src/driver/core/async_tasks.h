/* What is too slow for the conductor's thread: work on files, and questions for the name server.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "driver/core/conductor_context.h"

static_assert(LGN_LOOKUP_PENDING == LGN_NOT_YET, "a command passes a lookup's result on");

/* Slow work on files, which can fail. Embed it in state that lives until it is no longer `pending`.
 */
struct lgn_file_task {
    struct lgn_job job;
    struct lgn_conductor_context *conductor;
    int (*run)(struct lgn_file_task *task);   /* On a worker. */
    void (*done)(struct lgn_file_task *task); /* On the conductor; may be NULL. */
    bool pending;
    int result;
    char error[LGN_ERROR_TEXT_MAX];
};

void lgn_file_task_start(struct lgn_file_task *task, struct lgn_conductor_context *conductor,
                         int (*run)(struct lgn_file_task *task),
                         void (*done)(struct lgn_file_task *task));

/* LGN_NOT_YET, or what `run` returned, with its text. */
int lgn_file_task_result(const struct lgn_file_task *task);

struct lgn_name_question {
    struct lgn_network *resolver;
    struct lgn_host_port name;
    struct lgn_address address;
};

int lgn_driver_look_up_name(struct lgn_conductor_context *conductor, struct lgn_lookup **lookup,
                            const struct lgn_host_port *name);

/* As lgn_lookup_finish(), and counts its time. */
int lgn_driver_finish_lookup(struct lgn_conductor_context *conductor, struct lgn_lookup **lookup,
                             void *question);
