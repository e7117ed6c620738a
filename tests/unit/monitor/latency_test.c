/* The settings that spoil latency, read from made-up trees of /proc and /sys. */
#include "monitor/diagnosis/latency.h"

#include "base/span.h"
#include "support/test.h"

#define CPUS "sys/devices/system/cpu/"
#define SWAP_HEADING "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"

static const struct {
    const char *kind, *name, *good, *bad;
} settings[] = {
    {"cpu-governor", CPUS "cpu0/cpufreq/scaling_governor", "performance\n", "powersave\n"},
    {"cpu-governor", CPUS "cpu17/cpufreq/scaling_governor", "performance\n", "schedutil\n"},
    {"deep-idle", CPUS "cpu0/cpuidle/state1/latency", "2\n", "170\n"},
    {NULL, CPUS "cpu0/cpuidle/state1/disable", "0\n", "1\n"},
    {NULL, CPUS "cpu0/cpuidle/state2/latency", "290\n", "10\n"},
    {"deep-idle", CPUS "cpu0/cpuidle/state2/disable", "1\n", "0\n"},
    {NULL, CPUS "cpuidle/current_driver", "haltpoll\n", "intel_idle\n"},
    {"halt-polling", "sys/module/haltpoll/parameters/guest_halt_poll_ns", "200000\n", "0\n"},
    {"clock-source", "sys/devices/system/clocksource/clocksource0/current_clocksource", "tsc\n",
     "hpet\n"},
    {NULL, "sys/kernel/mm/transparent_hugepage/enabled", "[always] madvise never\n",
     "always madvise [never]\n"},
    {"huge-page-defrag", "sys/kernel/mm/transparent_hugepage/defrag",
     "always defer defer+madvise [madvise] never\n",
     "[always] defer defer+madvise madvise never\n"},
    {"numa-balancing", "proc/sys/kernel/numa_balancing", "0\n", "1\n"},
    {"swap", "proc/swaps", SWAP_HEADING, SWAP_HEADING "/swapfile file 2097148 0 -2\n"},
    {"memory-scanning", "sys/kernel/mm/damon/admin/kdamonds/0/state", "off\n", "on\n"},
    {"memory-scanning", "sys/module/damon_reclaim/parameters/enabled", "N\n", "Y\n"},
    {"free-page-reporting", "sys/bus/virtio/drivers/virtio_balloon/virtio0/features", "11100000\n",
     "01000100\n"},
    {"no-preemption", "proc/cmdline", "quiet preempt=full\n", "quiet preempt=none ro\n"},
    {"old-kernel", "proc/sys/kernel/osrelease", "6.12.0-1-amd64\n", "6.8.0-45-generic\n"},
    {NULL, "proc/77/cgroup", "0::/longeron\n", "0::/\n"},
    {"cpu-quota", "sys/fs/cgroup/longeron/cpu.max", "max 100000\n", "200000 100000\n"},
};

/* Checks that there is just that finding, or none. */
static void assert_finds(const char *root, const char *dir, const char *kind)
{
    static struct lgn_watch watch = {.now = {.is_running = true, .pid = 77}};
    struct lgn_diagnosis diagnosis = {.watch = &watch};
    lgn_span_copy(lgn_span_of(dir), watch.now.dir, sizeof watch.now.dir);
    lgn_diagnose_latency(&diagnosis, root);
    const struct lgn_finding *first = diagnosis.findings.count ? diagnosis.findings.items[0] : NULL;
    assert_string_equal(first ? first->kind : "none", kind ? kind : "none");
    assert_int_equal(diagnosis.findings.count, kind != NULL);
    lgn_list_free_all(&diagnosis.findings);
}

static void each_setting_is_named_when_it_is_bad_and_only_then(void **state)
{
    const char *root = test_memory_directory();
    assert_finds(root, root, NULL);
    for (size_t i = 0; i < LGN_COUNT_OF(settings); i++)
        test_put_text(root, settings[i].name, settings[i].good);
    assert_finds(root, root, NULL);
    assert_finds(root, "/proc", "logs-on-disk");
    for (size_t i = 0; i < LGN_COUNT_OF(settings); i++) {
        test_put_text(root, settings[i].name, settings[i].bad);
        assert_finds(root, root, settings[i].kind);
        test_put_text(root, settings[i].name, settings[i].good);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_setting_is_named_when_it_is_bad_and_only_then),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
