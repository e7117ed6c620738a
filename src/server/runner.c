#include "server/runner.h"

#include <inttypes.h>
#include <sched.h>

#include "base/error.h"
#include "base/thread.h"

static void *run(void *argument)
{
    struct lgn_runner *runner = argument;
    const struct lgn_agent *const end = runner->agents + runner->agent_count;
    struct lgn_clock *clock = lgn_system_clock();

    while (!atomic_load_explicit(&runner->stopping, memory_order_relaxed)) {
        const struct lgn_time now = clock->now(clock);
        int work = 0;
        for (const struct lgn_agent *agent = runner->agents; agent < end; agent++)
            work |= agent->work(agent->state, now) > 0;

        if (runner->idler.kind != LGN_IDLE_DOORBELL)
            lgn_idler_idle(&runner->idler, work);
        else if (lgn_sleeper_idle(&runner->sleeper, work, now.ns))
            for (const struct lgn_agent *agent = runner->agents; agent < end; agent++)
                agent->watch(agent->state, &runner->sleeper, now);
    }
    return NULL;
}

static int pin(pthread_t thread, const struct lgn_thread_plan *plan)
{
    const int64_t cpu = plan->config.cpu;
    if (cpu < 0)
        return 0;
    cpu_set_t set;
    CPU_ZERO(&set);
    if (cpu < CPU_SETSIZE)
        CPU_SET((size_t)cpu, &set);
    if (pthread_setaffinity_np(thread, sizeof set, &set) != 0)
        return lgn_fail(-EINVAL,
                        "cannot pin the %s thread to CPU %" PRId64
                        "; choose one that this process may use",
                        plan->name, cpu);
    return 0;
}

int lgn_runners_start(struct lgn_runners *runners, const struct lgn_layout *layout,
                      const struct lgn_agent agents[LGN_RUNNER_AGENTS],
                      struct lgn_doorbell *doorbell, const _Atomic int64_t *idle_control)
{
    for (int i = 0; i < layout->count; i++) {
        const struct lgn_thread_plan *plan = &layout->threads[i];
        struct lgn_runner *runner = &runners->each[i];
        for (int agent = 0; agent < LGN_RUNNER_AGENTS; agent++)
            if (plan->agents & 1U << agent)
                runner->agents[runner->agent_count++] = agents[agent];

        int rc = lgn_idler_init(&runner->idler, &plan->config, idle_control);
        if (rc == 0)
            rc = lgn_sleeper_open(&runner->sleeper, doorbell);
        if (rc == 0)
            rc = lgn_thread_start(&runner->thread, plan->name, run, runner);
        if (rc < 0) {
            lgn_sleeper_close(&runner->sleeper);
            return rc;
        }
        runners->count++;
        rc = pin(runner->thread, plan);
        if (rc < 0)
            return rc;
    }
    return 0;
}

void lgn_runners_stop(struct lgn_runners *runners)
{
    for (int i = 0; i < runners->count; i++) {
        atomic_store(&runners->each[i].stopping, true);
        lgn_sleeper_interrupt(&runners->each[i].sleeper);
    }
    for (int i = 0; i < runners->count; i++) {
        pthread_join(runners->each[i].thread, NULL);
        lgn_sleeper_close(&runners->each[i].sleeper);
    }
    runners->count = 0;
}
