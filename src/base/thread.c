#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

int lgn_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    /* Faults stay unblocked: they go to the thread that caused them, or kill with no report. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < LGN_COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);

    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const int rc = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (rc != 0)
        return lgn_fail(-rc, "cannot start thread %s: %s; check the limits on threads and memory",
                        name, strerror(rc));

    char short_name[16]; /* The kernel's limit. */
    lgn_format(short_name, sizeof short_name, "%s", name);
    pthread_setname_np(*thread, short_name);
    return 0;
}

bool lgn_thread_pin(pthread_t thread, int64_t cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    if (cpu < CPU_SETSIZE)
        CPU_SET((size_t)cpu, &set);
    return pthread_setaffinity_np(thread, sizeof set, &set) == 0;
}

/* The kernel's struct sched_attr. Its header clashes with <sched.h> before glibc 2.41. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
};

/* A policy or a nice value that the operator has given is kept. */
void lgn_thread_ask_for_slice(int64_t slice_ns)
{
    struct scheduling scheduling = {0};
    if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) != 0 ||
        scheduling.policy != SCHED_OTHER)
        return;
    scheduling.runtime_ns = (uint64_t)slice_ns;
    syscall(SYS_sched_setattr, 0, &scheduling, 0);
}

/* Reads the first line that starts with `prefix`, without the prefix or the newline. */
static bool read_line(const char *directory, const char *name, const char *prefix,
                      char rest[PATH_MAX])
{
    char line[PATH_MAX];
    FILE *file = lgn_format(line, sizeof line, "%s/%s", directory, name) ? fopen(line, "re") : NULL;
    if (!file)
        return false;
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    (void)fclose(file);
    if (found) {
        line[strcspn(line, "\n")] = '\0';
        lgn_format(rest, PATH_MAX, "%s", line + strlen(prefix));
    }
    return found;
}

/* No quota is spelled "max" in cgroup v2, and -1 in v1. */
static int64_t cores_within(const char *quota, const char *period)
{
    const int64_t quota_us = strtoll(quota, NULL, 10), period_us = strtoll(period, NULL, 10);
    return quota_us > 0 && period_us > 0 ? (quota_us + period_us - 1) / period_us : INT_MAX;
}

static int64_t cores_in_v1(const char *directory)
{
    char quota[PATH_MAX], period[PATH_MAX];
    return read_line(directory, "cpu.cfs_quota_us", "", quota) &&
                   read_line(directory, "cpu.cfs_period_us", "", period)
               ? cores_within(quota, period)
               : INT_MAX;
}

static int64_t cores_in_v2(const char *directory)
{
    char quota[PATH_MAX];
    return read_line(directory, "cpu.max", "", quota)
               ? cores_within(quota, quota + strcspn(quota, " "))
               : INT_MAX;
}

/* Every ancestor's quota binds too. In a container the mount may itself be one of them, or the
 * group, and the longer paths then lead nowhere. */
static int64_t least_along(const char *root, const char *mount, char *group,
                           int64_t (*cores_in)(const char *directory))
{
    int64_t cores = INT_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char directory[PATH_MAX];
        *end = '\0';
        if (lgn_format(directory, sizeof directory, "%s/%s%s", root, mount, group))
            cores = lgn_min(cores, cores_in(directory));
    }
    return cores;
}

static bool has_cpu_controller(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

int lgn_cgroup_cores(const char *membership, const char *root)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT_MAX;
    int64_t cores = INT_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) { /* ID:CONTROLLERS:PATH */
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        (void)strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (group && !*controllers)
            cores = lgn_min(cores, least_along(root, ".", group, cores_in_v2));
        else if (group && has_cpu_controller(controllers))
            cores = lgn_min(cores, least_along(root, "cpu", group, cores_in_v1));
    }
    (void)fclose(file);
    return (int)cores;
}

int64_t lgn_allowed_cpu(int64_t index)
{
    cpu_set_t allowed;
    if (index < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return index;
    size_t cpu = 0;
    while (cpu < CPU_SETSIZE && (!CPU_ISSET(cpu, &allowed) || index-- > 0))
        cpu++;
    return (int64_t)cpu;
}

int lgn_available_cores(void)
{
    cpu_set_t allowed;
    /* The call fails only on a machine with more processors than the set holds. */
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    return (int)lgn_min(known ? CPU_COUNT(&allowed) : CPU_SETSIZE,
                        lgn_cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}
