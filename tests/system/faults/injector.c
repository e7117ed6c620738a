#include "system/faults/injector.h"

#include <dirent.h>
#include <execinfo.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/test.h"

enum { STACK_DEPTH = 7, STACKS_MAX = 16384, HANG_SECONDS = 100 };

struct strike {
    const char *_Atomic function;
    void *stack[STACK_DEPTH];
    int depth;
};

/* Shared with the children, whose code lies at the same addresses. */
static struct attempts {
    _Atomic uint64_t tried[STACKS_MAX];
    struct strike strikes[INJECTOR_LANES];
} * attempts;

static struct strike *own_strike;
static _Atomic bool is_armed;
static atomic_flag is_choosing = ATOMIC_FLAG_INIT;

void injector_arm(bool armed)
{
    is_armed = armed;
}

bool injector_has_struck(void)
{
    return own_strike->function != NULL;
}

/* True for the first caller, in any process, with this stack. */
static bool claim(void *const *stack, int depth)
{
    uint64_t key = 1;
    for (int i = 0; i < depth; i++)
        key = (key ^ (uintptr_t)stack[i]) * UINT64_C(0x9E3779B97F4A7C15);
    for (uint64_t slot = key >> 32;; slot++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&attempts->tried[slot % STACKS_MAX], &found, key))
            return true;
        if (found == key)
            return false;
    }
}

bool injector_strikes(const char *function)
{
    if (!is_armed || injector_has_struck())
        return false;
    struct strike strike = {0};
    strike.depth = backtrace(strike.stack, STACK_DEPTH);

    while (atomic_flag_test_and_set(&is_choosing))
        sched_yield();
    const bool strikes = !injector_has_struck() && claim(strike.stack, strike.depth);
    if (strikes) {
        memcpy(own_strike->stack, strike.stack, sizeof strike.stack);
        own_strike->depth = strike.depth;
        own_strike->function = function;
    }
    atomic_flag_clear(&is_choosing);
    return strikes;
}

static int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;
    while (directory && readdir(directory))
        count++;
    if (directory)
        closedir(directory);
    return count;
}

/* Those that are shared, which only the product makes. */
static int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[PATH_MAX];
    int count = 0;
    while (maps && fgets(line, sizeof line, maps))
        count += strstr(line, "-s ") != NULL;
    if (maps)
        (void)fclose(maps);
    return count;
}

/* Memory is left to LeakSanitizer, which looks at the exit. */
static _Noreturn void run_child(void (*scenario)(int lane), int lane)
{
    const int descriptors = count_entries("/proc/self/fd");
    const int mappings = count_mappings();
    own_strike = &attempts->strikes[lane];
    alarm(HANG_SECONDS);
    scenario(lane);
    is_armed = false;

    const int leaked_descriptors = count_entries("/proc/self/fd") - descriptors;
    const int leaked_mappings = count_mappings() - mappings;
    if (leaked_descriptors || leaked_mappings)
        print_error("leaked %d descriptors and %d mappings\n", leaked_descriptors, leaked_mappings);
    exit(leaked_descriptors || leaked_mappings);
}

static pid_t start_child(void (*scenario)(int lane), int lane)
{
    memset(&attempts->strikes[lane], 0, sizeof attempts->strikes[lane]);
    (void)fflush(NULL);
    const pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        /* cmocka's handlers would carry on with the next test, in the child. */
        const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
        for (size_t i = 0; i < LGN_COUNT_OF(crashes); i++)
            (void)signal(crashes[i], SIG_DFL);
        run_child(scenario, lane);
    }
    return child;
}

static void report(const struct strike *strike, int status)
{
    const char *function = strike->function;
    print_error("Wait status %#x after %s failed here (addr2line -fipe names the lines):\n",
                (unsigned)status, function ? function : "nothing");
    backtrace_symbols_fd(strike->stack, strike->depth, STDERR_FILENO);
}

int injector_run(void (*scenario)(int lane))
{
    attempts =
        mmap(NULL, sizeof *attempts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(attempts != MAP_FAILED);
    void *first_use[1];
    backtrace(first_use, 1); /* It loads a library, which must not count as a leak. */

    pid_t children[INJECTOR_LANES];
    for (int lane = 0; lane < INJECTOR_LANES; lane++)
        children[lane] = start_child(scenario, lane);

    int turns = 0;
    int failures = 0;
    for (int running = INJECTOR_LANES; running > 0;) {
        int status = 0;
        const pid_t ended = wait(&status);
        int lane = 0;
        while (lane < INJECTOR_LANES - 1 && children[lane] != ended)
            lane++;
        if (status != 0)
            report(&attempts->strikes[lane], status);
        failures += status != 0;
        turns += attempts->strikes[lane].function != NULL;
        if (attempts->strikes[lane].function)
            children[lane] = start_child(scenario, lane);
        else
            running--;
    }
    munmap(attempts, sizeof *attempts);
    assert_int_equal(failures, 0);
    return turns;
}
