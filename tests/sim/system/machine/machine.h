/* Simulated hosts, with processes and threads that run Longeron's real code inside one real thread.
 *
 * The linker sends that code's calls for time, threads, descriptors, the network and the disk here.
 * A thread runs until it makes such a call. The seed then says how long the call takes, and so who
 * runs next.
 *
 * Invariant: a run's whole course depends only on its seed.
 */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "sim/disk/fake_disk.h"
#include "sim/network/fabric.h"

enum { SIM_HOSTS_MAX = 3, SIM_PATH_MAX = 96 };

/* Declares the stand-in for a function, which the build finds by this word at a line's start. */
#define REPLACE(name) __typeof__(name) INSTEAD_OF(name), REAL(name)
#define INSTEAD_OF(name) __wrap_##name
#define REAL(name) __real_##name

struct sim_host {
    int number;
    char address[16];
    char dir[SIM_PATH_MAX], archive_dir[SIM_PATH_MAX];
    int cores;
    int64_t booted_ns, epoch_offset_ns; /* Its clocks, against the simulation's. */
    bool is_clock_synchronised;

    struct fake_disk *disk;
    int64_t journal_length;
    bool lists_slowly;
    int64_t disk_slowness;               /* 1 for a healthy disk. */
    int64_t stalled_until_ns;            /* No operation ends before. */
    const struct sim_process *disk_lock; /* Who holds the archive's directory. */
};

struct sim_process {
    struct sim_host *host; /* NULL for the simulation's own, which no fault touches. */
    char name[32];
    int id;
    bool has_ended, was_killed;
    bool has_sockets;
    int64_t paused_until_ns;
};

struct sim_machine {
    int64_t now_ns;
    struct lgn_random random;
    uint64_t digest; /* Of who ran when. */
    struct fabric fabric;
    struct sim_host hosts[SIM_HOSTS_MAX];
    struct lgn_list processes;
    int64_t preempt_one_in, longest_preemption_ns;
    void (*on_log)(const char *text); /* Gets what is logged above the debug level; or NULL. */
    bool is_log_muted;
};

extern struct sim_machine sim;

/* ---- Chance ---- */

static inline int64_t sim_below(int64_t bound)
{
    return lgn_random_below(&sim.random, bound);
}

static inline bool sim_one_in(int64_t count)
{
    return sim_below(count) == 0;
}

/* From `least` to `most`, with each power of two as likely as any other. */
int64_t sim_between(int64_t least, int64_t most);

#define SIM_ONE_OF(type, ...)                                                                      \
    ((type[]){__VA_ARGS__}[sim_below(sizeof((type[]){__VA_ARGS__}) / sizeof(type))])

/* ---- Processes and threads ---- */

/* Starts the first process, which must end the real one. Until then the replaced calls are real. */
_Noreturn void sim_boot(void (*run)(void *));
bool sim_is_running(void);

struct sim_process *sim_self(void);
int sim_thread_id(void);
const char *sim_thread_name(void);
int64_t sim_thread_cpu_ns(void);

static inline struct sim_host *sim_here(void)
{
    return sim_self()->host;
}

/* The process ends, with all its threads, when `run` returns. */
struct sim_process *sim_spawn(struct sim_host *host, const char *name, void (*run)(void *),
                              void *argument);
void sim_kill(struct sim_process *process);
void sim_await_end(struct sim_process *process);

struct sim_thread *sim_start_thread(const char *name, void *(*run)(void *), void *argument);
void sim_join(struct sim_thread *thread);

/* Until someone wakes `event`, which is true, or until the deadline. */
bool sim_wait(const void *event, int64_t deadline_ns);
void sim_wake_all(const void *event);
void sim_wake_one(const void *event);
void sim_sleep(int64_t duration_ns);

/* A point at which a moment passes, and now and then a long one, as if the thread lost its core. */
void sim_preempt(void);

/* No other thread runs between these, so that the model learns of a step as it is taken. */
void sim_hold(void);
void sim_release(void);
bool sim_is_held(void);

/* ---- What the kernel does for a process that has ended ---- */

void sim_close_descriptors(const struct sim_process *process);
void sim_close_disks(const struct sim_process *process);

/* Wakes the threads that wait for a socket at which something has arrived. */
void sim_notice_arrivals(void);

/* ---- The trace ---- */

enum { SIM_TRACE_MAX = 4 << 20 };

/* It is shared with the process that forked the run, which can then print it after any end. */
struct sim_trace {
    bool has_debug_log;
    uint64_t digest;
    char verdict[2 * LGN_ERROR_TEXT_MAX];
    size_t length;
    char text[SIM_TRACE_MAX];
};

/* `root` is left out of each line, since it differs from run to run. */
void sim_trace_to(struct sim_trace *trace, const char *root);
void sim_trace(const char *format, ...) LGN_PRINTF(1, 2);
_Noreturn void sim_pass(void);
_Noreturn void sim_fail(const char *format, ...) LGN_PRINTF(1, 2);

#define sim_require(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))
