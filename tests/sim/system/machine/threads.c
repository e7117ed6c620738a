/* Threads as coroutines. The one that is due first runs, and time jumps to meet it. */
#include <link.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "sim/system/machine/machine.h"

enum { STACK_LENGTH = 512 * 1024, GUARD_LENGTH = 64 * 1024, THREADS_MAX = 512, LOCALS_MAX = 2048 };

struct sim_thread {
    struct sim_process *process;
    int id;
    char name[32]; /* Empty for a process's first. */
    int64_t due_ns, cpu_ns;
    const void *event;
    bool was_woken, has_ended;

    void *(*run)(void *);
    void *argument;
    ucontext_t context;
    uint8_t *stack;
    uint8_t locals[LOCALS_MAX]; /* Its thread-local variables, while another runs. */
};

struct program {
    struct sim_process process;
    void (*run)(void *);
    void *argument;
};

struct sim_machine sim;

static struct sim_thread *threads[THREADS_MAX], *current;
static int thread_count, last_id, holds;
static struct lgn_list spare_stacks;
static uint8_t *locals;
static size_t locals_length;

int64_t sim_between(int64_t least, int64_t most)
{
    const int doublings = __builtin_clzll(least) - __builtin_clzll(most);
    const int64_t low = least << sim_below(doublings + 1);
    return lgn_min(low + sim_below(low), most);
}

bool sim_is_running(void)
{
    return current != NULL;
}

struct sim_process *sim_self(void)
{
    return current->process;
}

int sim_thread_id(void)
{
    return current->id;
}

const char *sim_thread_name(void)
{
    return current->name;
}

int64_t sim_thread_cpu_ns(void)
{
    return current->cpu_ns;
}

/* ---- Switching ---- */

static int64_t due_ns_of(const struct sim_thread *thread)
{
    return lgn_max(thread->due_ns, thread->process->paused_until_ns);
}

static struct sim_thread *take_next(void)
{
    for (;;) {
        struct sim_thread *next = threads[0];
        for (int i = 1; i < thread_count; i++)
            if (due_ns_of(threads[i]) < due_ns_of(next))
                next = threads[i];
        const int64_t arrival_ns = fabric_next_arrival_ns(&sim.fabric);
        sim.now_ns = lgn_max(sim.now_ns, lgn_min(due_ns_of(next), arrival_ns));
        fabric_advance(&sim.fabric, sim.now_ns);
        if (arrival_ns > sim.now_ns)
            return next;
        sim_notice_arrivals();
    }
}

#ifdef __SANITIZE_ADDRESS__
#define LEAVE_STACK(saved, next) __sanitizer_start_switch_fiber(saved, (next)->stack, STACK_LENGTH)
#define ENTER_STACK(saved) __sanitizer_finish_switch_fiber(saved, NULL, NULL)
#else
#define LEAVE_STACK(saved, next) (void)(saved)
#define ENTER_STACK(saved) (void)(saved)
#endif

static void run_next(void)
{
    struct sim_thread *const self = current, *const next = take_next();
    if (next == self)
        return;
    sim.digest = (sim.digest ^ (uint64_t)sim.now_ns) * 31 + next->id;
    const int saved_errno = errno;
    memcpy(self->locals, locals, locals_length);
    memcpy(locals, next->locals, locals_length);
    current = next;
    void *saved = NULL;
    LEAVE_STACK(&saved, next);
    swapcontext(&self->context, &next->context);
    ENTER_STACK(saved);
    errno = saved_errno;
}

static int64_t take_preemption_ns(void)
{
    return sim_one_in(sim.preempt_one_in) ? sim_between(4 * LGN_US, sim.longest_preemption_ns) : 0;
}

bool sim_wait(const void *event, int64_t deadline_ns)
{
    sim_require(holds == 0, "a call that must not block has blocked");
    current->event = event;
    current->was_woken = false;
    current->due_ns = lgn_add_saturating(lgn_max(deadline_ns, sim.now_ns), take_preemption_ns());
    run_next();
    current->event = NULL;
    return current->was_woken;
}

static void wake(struct sim_thread *thread)
{
    const int64_t delay_ns = sim_between(LGN_US, 30 * LGN_US);
    thread->event = NULL;
    thread->was_woken = true;
    thread->due_ns = sim.now_ns + delay_ns + take_preemption_ns();
}

void sim_wake_all(const void *event)
{
    for (int i = 0; i < thread_count; i++)
        if (threads[i]->event == event)
            wake(threads[i]);
}

void sim_wake_one(const void *event)
{
    for (int i = 0; i < thread_count; i++)
        if (threads[i]->event == event) {
            wake(threads[i]);
            return;
        }
}

void sim_sleep(int64_t duration_ns)
{
    sim_wait(NULL, lgn_add_saturating(sim.now_ns, duration_ns));
}

/* Most points only move the clock, since a switch costs far more than the work between two. */
void sim_preempt(void)
{
    if (!current || holds > 0)
        return;
    const int64_t preemption_ns = take_preemption_ns();
    sim.now_ns += 250;
    current->cpu_ns += 250;
    if (preemption_ns == 0 && !sim_one_in(32))
        return;
    current->due_ns = sim.now_ns + preemption_ns;
    run_next();
}

void sim_hold(void)
{
    holds++;
}

void sim_release(void)
{
    holds--;
}

bool sim_is_held(void)
{
    return holds > 0;
}

/* ---- Threads ---- */

/* The caller may still stand on the stack: nothing takes it before the next switch. */
static void retire(int index)
{
    struct sim_thread *thread = threads[index];
    threads[index] = threads[--thread_count];
    lgn_list_push(&spare_stacks, thread->stack);
    thread->has_ended = true;
}

static void enter(void)
{
    ENTER_STACK(NULL);
    current->run(current->argument);
    for (int i = 0; i < thread_count; i++)
        if (threads[i] == current)
            retire(i);
    sim_wake_all(current);
    run_next();
}

static uint8_t *take_stack(void)
{
    if (spare_stacks.count > 0) {
        uint8_t *stack = spare_stacks.items[--spare_stacks.count];
        ASAN_UNPOISON_MEMORY_REGION(stack, STACK_LENGTH);
        return stack;
    }
    uint8_t *guard = mmap(NULL, GUARD_LENGTH + STACK_LENGTH, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    sim_require(guard != MAP_FAILED && mprotect(guard, GUARD_LENGTH, PROT_NONE) == 0,
                "no room for another stack");
    return guard + GUARD_LENGTH;
}

static struct sim_thread *add_thread(struct sim_process *process, void *(*run)(void *),
                                     void *argument)
{
    struct sim_thread *thread = calloc(1, sizeof *thread);
    sim_require(thread && thread_count < THREADS_MAX, "no room for another thread");
    thread->process = process;
    thread->id = ++last_id;
    thread->run = run;
    thread->argument = argument;
    thread->stack = take_stack();
    getcontext(&thread->context);
    thread->context.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = STACK_LENGTH};
    makecontext(&thread->context, enter, 0);
    wake(thread);
    return threads[thread_count++] = thread;
}

struct sim_thread *sim_start_thread(const char *name, void *(*run)(void *), void *argument)
{
    struct sim_thread *thread = add_thread(current->process, run, argument);
    lgn_format(thread->name, sizeof thread->name, "%s", name);
    return thread;
}

void sim_join(struct sim_thread *thread)
{
    while (!thread->has_ended)
        sim_wait(thread, INT64_MAX);
    free(thread);
}

/* ---- Processes ---- */

static void end_process(struct sim_process *process)
{
    for (int i = thread_count; i-- > 0;)
        if (threads[i]->process == process)
            retire(i);
    process->has_ended = true;
    sim_close_descriptors(process);
    sim_close_disks(process);
    lgn_list_remove(&sim.processes, process);
    sim_wake_all(process);
}

static void *run_program(void *argument)
{
    struct program *program = argument;
    program->run(program->argument);
    end_process(&program->process);
    return NULL;
}

struct sim_process *sim_spawn(struct sim_host *host, const char *name, void (*run)(void *),
                              void *argument)
{
    struct program *program = malloc(sizeof *program);
    *program = (struct program){{.host = host, .id = 100 + ++last_id}, run, argument};
    lgn_format(program->process.name, sizeof program->process.name, "%s", name);
    lgn_list_push(&sim.processes, &program->process);
    add_thread(&program->process, run_program, program);
    return &program->process;
}

void sim_kill(struct sim_process *process)
{
    process->was_killed = true;
    end_process(process);
}

void sim_await_end(struct sim_process *process)
{
    while (!process->has_ended)
        sim_wait(process, INT64_MAX);
}

/* The program comes first, and holds all of Longeron. Each of its thread-locals begins as zero. */
static int find_locals(struct dl_phdr_info *program, size_t size, void *context)
{
    locals = program->dlpi_tls_data;
    for (int i = 0; i < program->dlpi_phnum; i++)
        if (program->dlpi_phdr[i].p_type == PT_TLS)
            locals_length = program->dlpi_phdr[i].p_memsz;
    return 1;
}

void sim_boot(void (*run)(void *))
{
    dl_iterate_phdr(find_locals, NULL);
    sim_require(locals && locals_length <= LOCALS_MAX, "the thread-local variables do not fit");
    static struct sim_thread real_thread;
    sim_spawn(NULL, "world", run, NULL);
    current = &real_thread;
    run_next();
    abort();
}
