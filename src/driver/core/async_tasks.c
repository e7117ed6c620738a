#include "driver/core/async_tasks.h"

#include "base/text.h"

static void run_task(struct lgn_job *job)
{
    struct lgn_file_task *task = LGN_CONTAINER_OF(job, struct lgn_file_task, job);
    task->result = task->run(task);
    if (task->result < 0)
        lgn_format(task->error, sizeof task->error, "%s", lgn_errmsg());
}

static void finish_task(struct lgn_job *job)
{
    struct lgn_file_task *task = LGN_CONTAINER_OF(job, struct lgn_file_task, job);
    task->pending = false;
    task->conductor->file_tasks--;
    if (task->done)
        task->done(task);
}

void lgn_file_task_start(struct lgn_file_task *task, struct lgn_conductor_context *conductor,
                         int (*run)(struct lgn_file_task *task),
                         void (*done)(struct lgn_file_task *task))
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    LGN_ASSERT(!task->pending);
    task->job = (struct lgn_job){.run = run_task, .done = finish_task};
    task->conductor = conductor;
    task->run = run;
    task->done = done;
    task->pending = true;
    conductor->file_tasks++;
    lgn_worker_submit(conductor->worker, &task->job);
}

int lgn_file_task_result(const struct lgn_file_task *task)
{
    if (task->pending)
        return LGN_NOT_YET;
    return task->result < 0 ? lgn_fail(task->result, "%s", task->error) : 0;
}

static int resolve_name(void *asked)
{
    struct lgn_name_question *question = asked;
    return question->resolver->ops->resolve(question->resolver, &question->name,
                                            &question->address);
}

int lgn_driver_look_up_name(struct lgn_conductor_context *conductor, struct lgn_lookup **lookup,
                            const struct lgn_host_port *name)
{
    const struct lgn_name_question question = {conductor->config->network->resolver, .name = *name};
    return lgn_lookup_start(lookup, conductor->lookups, resolve_name, &question, sizeof question);
}

int lgn_driver_finish_lookup(struct lgn_conductor_context *conductor, struct lgn_lookup **lookup,
                             void *question)
{
    int64_t took_ns = 0;
    const int rc = lgn_lookup_finish(lookup, question, &took_ns);
    _Atomic int64_t *longest = lgn_system_value(&conductor->agent, LGN_SYS_RESOLVER_MAX_TIME);
    if (took_ns > lgn_acquire(longest))
        lgn_release(longest, took_ns);
    if (took_ns > conductor->config->resolver_threshold_ns)
        lgn_system_add(&conductor->agent, LGN_SYS_RESOLVER_SLOW_LOOKUPS, 1);
    return rc;
}
