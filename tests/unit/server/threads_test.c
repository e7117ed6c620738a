#include "support/test.h"

#include "base/text.h"
#include "server/layout.h"
#include "server/runner.h"

static struct lgn_server_config config;

static int reset(void **state)
{
    lgn_server_config_init(&config);
    return 0;
}

/* Also checks that each of the three agents is on exactly one thread. */
static const char *names(struct lgn_layout layout)
{
    static char text[64];
    unsigned agents = 0;
    text[0] = '\0';
    for (int i = 0; i < layout.count; i++) {
        assert_int_equal(agents & layout.threads[i].agents, 0);
        agents |= layout.threads[i].agents;
        const size_t used = strlen(text);
        lgn_format(text + used, sizeof text - used, "%s%s", i ? " " : "", layout.threads[i].name);
    }
    assert_int_equal(agents, 7);
    return text;
}

static void threads_follow_the_cores_and_the_recorder_always_has_its_own(void **state)
{
    assert_string_equal(names(lgn_driver_layout(&config, 2)), "driver");
    assert_string_equal(names(lgn_driver_layout(&config, 4)), "conductor network");
    assert_string_equal(names(lgn_driver_layout(&config, 8)), "conductor sender receiver");
    assert_string_equal(names(lgn_archive_layout(&config, 1)), "archive recorder");
    assert_string_equal(names(lgn_archive_layout(&config, 4)), "archive recorder replayer");
}

static void a_given_mode_beats_the_cores_and_the_tuning(void **state)
{
    config.driver_threading = config.archive_threading = "SHARED";
    config.sender.idle = "spin";
    config.conductor.cpu = 3;
    assert_string_equal(names(lgn_driver_layout(&config, 64)), "driver");
    assert_int_equal(lgn_driver_layout(&config, 64).threads[0].config.cpu, 3);
    assert_string_equal(names(lgn_archive_layout(&config, 64)), "archive");
    config.archive_threading = "DEDICATED";
    assert_string_equal(names(lgn_archive_layout(&config, 1)), "archive recorder replayer");
}

static void a_tuned_thread_exists(void **state)
{
    config.shared.idle = "yield";
    assert_string_equal(names(lgn_driver_layout(&config, 64)), "driver");
    config.conductor.idle = "spin";
    assert_string_equal(names(lgn_driver_layout(&config, 2)), "conductor network");
    config.receiver.cpu = 1;
    assert_string_equal(names(lgn_driver_layout(&config, 2)), "conductor sender receiver");
    config.archive_conductor.idle = "noop";
    assert_string_equal(lgn_archive_layout(&config, 2).threads[1].config.idle, "noop");
}

static void backoff_spins_and_yields_then_doubles_its_sleep_until_there_is_work(void **state)
{
    struct lgn_idler idler;
    assert_ok(
        lgn_idler_init(&idler, &(struct lgn_thread_config){"backoff", "2-1-1us-3us", -1}, NULL));
    const int64_t sleeps_ns[] = {0, 0, 0, 1000, 2000, 3000, 3000};
    for (size_t i = 0; i < LGN_COUNT_OF(sleeps_ns); i++) {
        lgn_idler_idle(&idler, 0);
        assert_int_equal(idler.sleep_ns, sleeps_ns[i]);
    }
    lgn_idler_idle(&idler, 1);
    lgn_idler_idle(&idler, 0);
    assert_int_equal(idler.sleep_ns, 0);
    assert_fails(lgn_idler_init(&idler, &(struct lgn_thread_config){"backoff", "2-1", -1}, NULL),
                 -EINVAL, "10-20-1us-1ms");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(threads_follow_the_cores_and_the_recorder_always_has_its_own, reset),
        cmocka_unit_test_setup(a_given_mode_beats_the_cores_and_the_tuning, reset),
        cmocka_unit_test_setup(a_tuned_thread_exists, reset),
        cmocka_unit_test(backoff_spins_and_yields_then_doubles_its_sleep_until_there_is_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
