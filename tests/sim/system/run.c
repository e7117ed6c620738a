/* What is the same for a run of any scenario: its chances, its time limit and its verdict. */
#include "sim/system/scenario.h"

#define LONGEST_RUN_NS (400 * LGN_SECOND)

struct sim_world sim_world;

static sim_scenario *chosen;
static const char *directory;
static struct sim_trace *shared_trace;

static void watch_time(void *unused)
{
    sim_sleep(LONGEST_RUN_NS);
    const struct sim_process *process = NULL;
    LGN_LIST_EACH (process, &sim.processes)
        if (process->host)
            sim_trace("%s is still running on host %d", process->name, process->host->number);
    sim_fail("the run never ends");
}

static void run(void *unused)
{
    sim_spawn(NULL, "watch", watch_time, NULL);
    chosen(directory);
    sim_trace("every promise was kept");
    shared_trace->digest = sim.digest ^ sim.fabric.digest;
    sim_pass();
}

void sim_run(sim_scenario *scenario, uint64_t seed, const char *root, struct sim_trace *trace)
{
    chosen = scenario;
    directory = root;
    shared_trace = trace;
    sim_trace_to(trace, root);
    sim.random.state = seed * UINT64_C(0xD1342543DE82EF95);
    sim.preempt_one_in = SIM_ONE_OF(int64_t, 16, 64, 256, 4096);
    sim.longest_preemption_ns = sim_between(4, 32) * sim.preempt_one_in * LGN_US;
    sim.longest_preemption_ns = lgn_min(sim.longest_preemption_ns, 30 * LGN_MS);
    fabric_init(&sim.fabric, lgn_random_next(&sim.random), 0);
    const double share = SIM_ONE_OF(double, 0, 0, 0.01, 0.03);
    sim.fabric.faults = (struct fabric_faults){.loss = share,
                                               .duplication = share,
                                               .reordering = share,
                                               .short_sends = share,
                                               .delay_ns = sim_between(10 * LGN_US, LGN_MS),
                                               .jitter_ns = 2 * LGN_MS};
    sim_boot(run);
}
