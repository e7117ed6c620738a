#include "monitor/diagnosis/latency.h"

#include <glob.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statfs.h>

#include "base/text.h"
#include "base/thread.h"

enum { TEXT_MAX = 4096, SLOW_WAKING_US = 20 };

static bool read_text(const char *path, char text[TEXT_MAX])
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const size_t length = fread(text, 1, TEXT_MAX - 1, file);
    (void)fclose(file);
    text[length] = '\0';
    return length > 0;
}

static bool begins(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A file of the kernel's, and what it says. */
struct setting {
    const char *path, *text;
};

static bool neighbour_begins(struct setting setting, const char *name, const char *start)
{
    char path[PATH_MAX], text[TEXT_MAX];
    const int folder = (int)(strrchr(setting.path, '/') - setting.path);
    return lgn_format(path, sizeof path, "%.*s/%s", folder, setting.path, name) &&
           read_text(path, text) && begins(text, start);
}

static bool is_not_performance(struct setting setting)
{
    return !begins(setting.text, "performance");
}

static bool is_deep_and_enabled(struct setting setting)
{
    return strtoll(setting.text, NULL, 10) > SLOW_WAKING_US &&
           neighbour_begins(setting, "disable", "0");
}

static bool is_unused_haltpoll(struct setting setting)
{
    return begins(setting.text, "haltpoll") &&
           neighbour_begins(setting, "../../../../module/haltpoll/parameters/guest_halt_poll_ns",
                            "0");
}

static bool is_slow_clock(struct setting setting)
{
    return begins(setting.text, "hpet") || begins(setting.text, "acpi_pm");
}

static bool compacts_at_faults(struct setting setting)
{
    return strstr(setting.text, "[always]") && neighbour_begins(setting, "enabled", "[always]");
}

static bool is_not_zero(struct setting setting)
{
    return strtoll(setting.text, NULL, 10) != 0;
}

static bool is_on(struct setting setting)
{
    return begins(setting.text, "on") || begins(setting.text, "Y");
}

/* The first line is a heading. */
static bool lists_any(struct setting setting)
{
    const char *end = strchr(setting.text, '\n');
    return end && end[1];
}

static bool asks_for_no_preemption(struct setting setting)
{
    return strstr(setting.text, "preempt=none");
}

/* A digit for each of virtio's feature bits. */
static bool reports_free_pages(struct setting setting)
{
    enum { VIRTIO_BALLOON_F_REPORTING = 5 };
    return strlen(setting.text) > VIRTIO_BALLOON_F_REPORTING &&
           setting.text[VIRTIO_BALLOON_F_REPORTING] == '1';
}

static bool lacks_short_slices(struct setting setting)
{
    return strverscmp(setting.text, "6.12") < 0;
}

#define CPUS "/sys/devices/system/cpu"
#define DAMON_PROBLEM "DAMON scans memory in a kernel thread, which takes a core for milliseconds"
#define DAMON_REMEDY "Turn it off in that file."

static const struct check {
    const char *kind, *pattern;
    bool (*spoils)(struct setting setting);
    const char *problem, *remedy;
} checks[] = {
    {"cpu-governor", CPUS "/cpu[0-9]*/cpufreq/scaling_governor", is_not_performance,
     "Cores slow down when they have little to do",
     "Run `cpupower frequency-set -g performance` as root."},
    {"deep-idle", CPUS "/cpu[0-9]*/cpuidle/state*/latency", is_deep_and_enabled,
     "Idle cores sleep so deeply that waking takes over 20 us",
     "Run `cpupower idle-set -D 20` as root."},
    {"halt-polling", CPUS "/cpuidle/current_driver", is_unused_haltpoll,
     "An idle core goes back to the host at once, and takes tens of microseconds to wake",
     "Write 200000 to /sys/module/haltpoll/parameters/guest_halt_poll_ns."},
    {"clock-source", "/sys/devices/system/clocksource/clocksource0/current_clocksource",
     is_slow_clock, "Reading the clock takes a system call and a visit to a device",
     "Write tsc to that file, if the kernel offers it."},
    {"huge-page-defrag", "/sys/kernel/mm/transparent_hugepage/defrag", compacts_at_faults,
     "A page fault can wait while memory is compacted", "Write defer to that file."},
    {"numa-balancing", "/proc/sys/kernel/numa_balancing", is_not_zero,
     "The kernel makes pages fault to learn where they are used",
     "Run `sysctl -w kernel.numa_balancing=0` as root."},
    {"swap", "/proc/swaps", lists_any, "The log buffer of a quiet stream can be swapped out",
     "Run `swapoff -a` as root, or mount the driver's tmpfs with noswap."},
    {"memory-scanning", "/sys/kernel/mm/damon/admin/kdamonds/*/state", is_on, DAMON_PROBLEM,
     DAMON_REMEDY},
    {"memory-scanning", "/sys/module/damon_*/parameters/enabled", is_on, DAMON_PROBLEM,
     DAMON_REMEDY},
    {"free-page-reporting", "/sys/bus/virtio/drivers/virtio_balloon/virtio*/features",
     reports_free_pages,
     "Free memory goes back to the host, so a recording's new pages come slowly",
     "Have the host turn off free page reporting for this machine."},
    {"no-preemption", "/proc/cmdline", asks_for_no_preemption,
     "The kernel's own work cannot be interrupted for a message", "Boot with preempt=full."},
    {"old-kernel", "/proc/sys/kernel/osrelease", lacks_short_slices,
     "The kernel gives the driver no short time slices, so it waits longer for a shared core",
     "Use Linux 6.12 or later, or give the driver a core of its own."},
};

static void run_check(struct lgn_diagnosis *diagnosis, const struct check *check, const char *root)
{
    char pattern[PATH_MAX], text[TEXT_MAX];
    glob_t found = {0};
    lgn_format(pattern, sizeof pattern, "%s%s", root, check->pattern);
    diagnosis->is_incomplete |= glob(pattern, 0, NULL, &found) == GLOB_NOSPACE;
    for (size_t i = 0; i < found.gl_pathc && !lgn_diagnosis_has(diagnosis, check->kind); i++) {
        const char *path = found.gl_pathv[i];
        if (read_text(path, text) && check->spoils((struct setting){path, text}))
            lgn_diagnosis_add(diagnosis, check->kind, check->remedy, "%s (%s).", check->problem,
                              path + strlen(root));
    }
    globfree(&found);
}

static void check_server(struct lgn_diagnosis *diagnosis, const char *root)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    char membership[PATH_MAX], groups[PATH_MAX];
    lgn_format(membership, sizeof membership, "%s/proc/%" PRId64 "/cgroup", root, snapshot->pid);
    lgn_format(groups, sizeof groups, "%s/sys/fs/cgroup", root);
    if (lgn_cgroup_cores(membership, groups) < INT_MAX)
        lgn_diagnosis_add(diagnosis, "cpu-quota",
                          "Remove the quota (for a container, --cpus), and limit it to a set of "
                          "cores instead (--cpuset-cpus).",
                          "The server's cgroup has a CPU quota, which stops it for the rest of "
                          "each period once it is spent.");

    struct statfs status;
    if (statfs(snapshot->dir, &status) == 0 && (uint32_t)status.f_type != TMPFS_MAGIC &&
        (uint32_t)status.f_type != RAMFS_MAGIC && (uint32_t)status.f_type != HUGETLBFS_MAGIC)
        lgn_diagnosis_add(diagnosis, "logs-on-disk", "Give --dir a directory in /dev/shm.",
                          "The log buffers in %s are written to a disk, and a publisher can wait "
                          "for that.",
                          snapshot->dir);
}

void lgn_diagnose_latency(struct lgn_diagnosis *diagnosis, const char *root)
{
    for (size_t i = 0; i < LGN_COUNT_OF(checks); i++)
        run_check(diagnosis, &checks[i], root);
    if (diagnosis->watch->now.is_running)
        check_server(diagnosis, root);
}
