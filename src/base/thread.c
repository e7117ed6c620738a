#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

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

static int64_t cgroup_cores(void)
{
    char group[PATH_MAX], quota[PATH_MAX], period[PATH_MAX];
    if (read_line("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "", quota) &&
        read_line("/sys/fs/cgroup/cpu", "cpu.cfs_period_us", "", period))
        return cores_within(quota, period);
    if (!read_line("/proc/self", "cgroup", "0::", group))
        return INT_MAX;

    /* Every ancestor's quota binds too. */
    int64_t cores = INT_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char directory[PATH_MAX];
        *end = '\0';
        if (lgn_format(directory, sizeof directory, "/sys/fs/cgroup%s", group) &&
            read_line(directory, "cpu.max", "", quota))
            cores = lgn_min(cores, cores_within(quota, quota + strcspn(quota, " ")));
    }
    return cores;
}

int lgn_available_cores(void)
{
    cpu_set_t allowed;
    /* The call fails only on a machine with more processors than the set holds. */
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    return (int)lgn_min(known ? CPU_COUNT(&allowed) : CPU_SETSIZE, cgroup_cores());
}
