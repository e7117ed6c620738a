/* The CPU quota, read from made-up trees of cgroups. */
#include "support/test.h"

#include "base/thread.h"

static const char *root;

static int cores_of(const char *membership)
{
    char path[PATH_MAX];
    test_put_text(root, "membership", membership);
    assert_ok(lgn_path_join(path, root, "membership"));
    return lgn_cgroup_cores(path, root);
}

static void version_1_takes_the_quota_of_the_own_group(void **state)
{
    root = test_memory_directory();
    test_put_text(root, "cpu/cpu.cfs_quota_us", "-1\n");
    test_put_text(root, "cpu/cpu.cfs_period_us", "100000\n");
    test_put_text(root, "cpu/slice/own/cpu.cfs_quota_us", "150000\n");
    test_put_text(root, "cpu/slice/own/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cores_of("5:cpuset:/\n4:cpu,cpuacct:/slice/own\n"), 2);
    assert_int_equal(cores_of("5:cpuset:/slice/own\n4:cpu,cpuacct:/slice/other\n"), INT_MAX);
}

static void a_container_sees_its_own_group_as_the_root(void **state)
{
    root = test_memory_directory();
    test_put_text(root, "cpu/cpu.cfs_quota_us", "100000\n");
    test_put_text(root, "cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(cores_of("4:cpu:/docker/0123\n"), 1);
}

static void version_2_takes_the_least_along_the_path(void **state)
{
    root = test_memory_directory();
    test_put_text(root, "slice/cpu.max", "300000 100000\n");
    test_put_text(root, "slice/own/cpu.max", "max 100000\n");
    assert_int_equal(cores_of("0::/slice/own\n"), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_takes_the_quota_of_the_own_group),
        cmocka_unit_test(a_container_sees_its_own_group_as_the_root),
        cmocka_unit_test(version_2_takes_the_least_along_the_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
