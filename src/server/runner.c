#include "server/runner.h"

#include <inttypes.h>
#include <sched.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/span.h"
#include "base/thread.h"

static const struct {
    const char *name;
    enum lgn_idle_kind kind;
    int64_t shortest_ns;
} strategies[] = {
    {"noop", LGN_IDLE_NOOP, 0},
    {"spin", LGN_IDLE_SPIN, 0},
    {"yield", LGN_IDLE_YIELD, 0},
    {"sleep-ns", LGN_IDLE_SLEEP, LGN_US},
    {"sleep-ms", LGN_IDLE_SLEEP, LGN_MS},
    {"backoff", LGN_IDLE_BACKOFF, LGN_US},
    {"controllable", LGN_IDLE_CONTROLLABLE, LGN_US},
};

static int tune_backoff(struct lgn_idler *idler, const char *args)
{
    char copy[128];
    lgn_span_copy(lgn_span_of(args), copy, sizeof copy);
    char *rest = copy;
    const char *parts[4];
    for (size_t i = 0; i < LGN_COUNT_OF(parts); i++)
        parts[i] = strsep(&rest, "-");
    if (!parts[3] || rest || lgn_parse_integer(parts[0], &idler->spins) < 0 ||
        lgn_parse_integer(parts[1], &idler->yields) < 0 ||
        lgn_parse_duration(parts[2], &idler->shortest_ns) < 0 ||
        lgn_parse_duration(parts[3], &idler->longest_ns) < 0)
        return lgn_fail(-EINVAL,
                        "\"%s\" does not tune backoff; write spins-yields-shortest-longest, such "
                        "as 10-20-1us-1ms",
                        args);
    return 0;
}

int lgn_idler_init(struct lgn_idler *idler, const struct lgn_thread_config *config,
                   const _Atomic int64_t *control)
{
    *idler =
        (struct lgn_idler){.spins = 10, .yields = 20, .longest_ns = LGN_MS, .control = control};
    for (size_t i = 0; config->idle && i < LGN_COUNT_OF(strategies); i++) {
        if (strcmp(config->idle, strategies[i].name) == 0) {
            idler->kind = strategies[i].kind;
            idler->shortest_ns = strategies[i].shortest_ns;
        }
    }
    if (config->idle_args && !config->idle)
        lgn_log(LGN_LOG_WARNING,
                "the idle arguments \"%s\" are ignored; name the strategy that they tune",
                config->idle_args);
    if (config->idle_args && idler->kind == LGN_IDLE_BACKOFF)
        return tune_backoff(idler, config->idle_args);
    if (config->idle_args && idler->kind == LGN_IDLE_SLEEP &&
        lgn_parse_duration(config->idle_args, &idler->shortest_ns) < 0)
        return lgn_fail(-EINVAL, "cannot tune %s: %s", config->idle, lgn_errmsg());
    return 0;
}

static enum lgn_idle_kind backoff_step(struct lgn_idler *idler)
{
    const int64_t passes = idler->empty_passes++;
    if (passes < idler->spins)
        return LGN_IDLE_SPIN;
    if (passes - idler->spins < idler->yields)
        return LGN_IDLE_YIELD;
    const int64_t doubled_ns = lgn_add_saturating(idler->sleep_ns, idler->sleep_ns);
    idler->sleep_ns = lgn_min(doubled_ns, idler->longest_ns);
    return LGN_IDLE_SLEEP;
}

/* The counter's values are Aeron's. */
static enum lgn_idle_kind controlled_step(const struct lgn_idler *idler)
{
    static const enum lgn_idle_kind kinds[] = {LGN_IDLE_SLEEP, LGN_IDLE_NOOP, LGN_IDLE_SPIN,
                                               LGN_IDLE_YIELD};
    const int64_t value =
        idler->control ? atomic_load_explicit(idler->control, memory_order_relaxed) : 0;
    return (uint64_t)value < LGN_COUNT_OF(kinds) ? kinds[value] : LGN_IDLE_SLEEP;
}

void lgn_idler_idle(struct lgn_idler *idler, int work_count)
{
    if (work_count > 0) {
        idler->empty_passes = 0;
        idler->sleep_ns = 0;
        return;
    }
    enum lgn_idle_kind step = idler->kind;
    if (step == LGN_IDLE_BACKOFF)
        step = backoff_step(idler);
    else if (step == LGN_IDLE_CONTROLLABLE)
        step = controlled_step(idler);

    if (step == LGN_IDLE_SPIN) {
        lgn_cpu_pause();
    } else if (step == LGN_IDLE_YIELD) {
        sched_yield();
    } else if (step == LGN_IDLE_SLEEP) {
        idler->sleep_ns = lgn_max(idler->sleep_ns, idler->shortest_ns);
        lgn_sleep_ns(idler->sleep_ns);
    }
}

static void *run(void *argument)
{
    struct lgn_runner *runner = argument;
    const struct lgn_agent *const end = runner->agents + runner->agent_count;
    struct lgn_clock *clock = lgn_system_clock();
    if (runner->slice_ns > 0)
        lgn_thread_ask_for_slice(runner->slice_ns);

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
    if (cpu >= 0 && !lgn_thread_pin(thread, cpu))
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

        runner->slice_ns = layout->slice_ns;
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
