/* Runs seeds of the whole system, each in a process of its own.
 *
 * LONGERON_SIM_SEED gives the first seed and LONGERON_SIM_SYSTEM_SEEDS how many. Those of the pair
 * have LONGERON_SIM_PAIR_SEED and LONGERON_SIM_PAIR_SEEDS, and a scenario is skipped if only the
 * other's are set. LONGERON_SIM_JOBS runs several at once. LONGERON_SIM_TRACE=1 prints the trace of
 * a run that passes too, and 2 adds the servers' debug log to it.
 */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/system/scenario.h"
#include "support/test.h"

#if defined(LONGERON_EMULATED)
enum { DEFAULT_SEEDS = 12 };
#elif defined(__SANITIZE_ADDRESS__)
enum { DEFAULT_SEEDS = 60 };
#else
enum { DEFAULT_SEEDS = 400 };
#endif

enum { JOBS_MAX = 256, FAILURES_MAX = 200, LONGEST_RUN_SECONDS = 120 };

struct suite {
    sim_scenario *scenario;
    const char *seed_name, *count_name;
    int64_t default_count;
};

static struct suite lone = {sim_lone_scenario, "LONGERON_SIM_SEED", "LONGERON_SIM_SYSTEM_SEEDS",
                            DEFAULT_SEEDS};
static struct suite pair = {sim_pair_scenario, "LONGERON_SIM_PAIR_SEED", "LONGERON_SIM_PAIR_SEEDS",
                            DEFAULT_SEEDS / 6};
static const struct suite *suite; /* That is running. */

struct job {
    int64_t seed;
    pid_t pid; /* 0 while it is idle. */
    struct sim_trace *trace;
    const char *root;
};

static bool is_asked_for(const struct suite *which)
{
    return getenv(which->seed_name) || getenv(which->count_name);
}

static void take_suite(void **state)
{
    suite = *state;
    if (!is_asked_for(suite) && (is_asked_for(&lone) || is_asked_for(&pair)))
        skip();
}

static void start(struct job *job, int64_t seed)
{
    if (!job->trace) {
        job->trace = mmap(NULL, sizeof *job->trace, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        assert_true(job->trace != MAP_FAILED);
        job->root = test_memory_directory();
    }
    job->seed = seed;
    job->trace->has_debug_log = test_setting("LONGERON_SIM_TRACE", 0) > 1;
    job->trace->length = 0;
    job->trace->verdict[0] = '\0';
    assert_ok(lgn_remove_tree(job->root));
    assert_ok(lgn_make_directories(job->root));
    (void)fflush(NULL);
    assert_true((job->pid = fork()) >= 0);
    if (job->pid > 0)
        return;
    for (int number = SIGILL; number <= SIGSYS; number++) /* cmocka would go on with the tests. */
        (void)signal(number, SIG_DFL);
    alarm(LONGEST_RUN_SECONDS);
    sim_run(suite->scenario, seed, job->root, job->trace);
}

/* Returns whether it passed. */
static bool finish(struct job *job, int status, bool prints_failure)
{
    const struct sim_trace *trace = job->trace;
    job->pid = 0;
    if ((status != 0 && prints_failure) || test_setting("LONGERON_SIM_TRACE", 0))
        (void)fwrite(trace->text, 1, trace->length, stderr);
    if (status != 0)
        (void)fprintf(stderr, "%s=%" PRId64 " fails: %s\n", suite->seed_name, job->seed,
                      WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : trace->verdict);
    return status == 0;
}

static void every_promise_is_kept(void **state)
{
    static struct job jobs[JOBS_MAX];
    take_suite(state);
    const int64_t first = test_setting(suite->seed_name, 1);
    const int64_t count =
        test_setting(suite->count_name, getenv(suite->seed_name) ? 1 : suite->default_count);
    const int64_t job_count = test_setting("LONGERON_SIM_JOBS", 1);
    assert_in_range(count, 1, INT32_MAX);
    assert_in_range(job_count, 1, JOBS_MAX);

    int64_t started = 0, finished = 0, failures = 0;
    do {
        for (struct job *job = jobs; job < jobs + job_count; job++)
            if (job->pid == 0 && started < count && failures < FAILURES_MAX)
                start(job, first + started++);
        int status;
        const pid_t pid = wait(&status);
        assert_true(pid > 0);
        struct job *job = jobs;
        while (job->pid != pid)
            job++;
        failures += !finish(job, status, failures == 0);
        finished++;
    } while (finished < started || (started < count && failures < FAILURES_MAX));
    print_message("%" PRId64 " of %" PRId64 " seeds failed\n", failures, finished);
    assert_int_equal(failures, 0);
}

static void run_to_end(struct job *job, int64_t seed)
{
    start(job, seed);
    int status;
    assert_int_equal(waitpid(job->pid, &status, 0), job->pid);
    assert_true(finish(job, status, true));
}

/* The second run has another directory, other addresses, and other bytes in new memory. */
static void two_runs_of_one_seed_give_the_same_trace(void **state)
{
    static struct job first, second;
    take_suite(state);
    if (getenv(suite->seed_name))
        skip();
    const int64_t count =
        lgn_min(test_setting(suite->count_name, suite->default_count) / 10 + 1, 200);
    for (int64_t seed = 1, last_digest = 0; seed <= count; seed++) {
        run_to_end(&first, seed);
        void *volatile displacement = malloc(seed * 4096);
        mallopt(M_PERTURB, 0xA5);
        run_to_end(&second, seed);
        mallopt(M_PERTURB, 0);
        free(displacement);
        assert_int_equal(first.trace->length, second.trace->length);
        assert_memory_equal(first.trace->text, second.trace->text, first.trace->length);
        assert_int_equal(first.trace->digest, second.trace->digest);
        assert_int_not_equal(first.trace->digest, last_digest);
        last_digest = first.trace->digest;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(every_promise_is_kept, &lone),
        cmocka_unit_test_prestate(two_runs_of_one_seed_give_the_same_trace, &lone),
        {"a_pair_keeps_every_promise", every_promise_is_kept, .initial_state = &pair},
        {"two_runs_of_a_pair_give_the_same_trace", two_runs_of_one_seed_give_the_same_trace,
         .initial_state = &pair},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
