/* The real store on a fake disk, crashed over and over.
 *
 * LONGERON_SIM_SEED=N replays one seed. LONGERON_SIM_CRASHES=N cuts the power at every I/O point of
 * as many seeds as it takes to reach N crashes, from LONGERON_SIM_FIRST_SEED on.
 * LONGERON_SIM_LOG=1 shows the log. An argument is a pattern for the tests to run.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "sim/disk/world.h"
#include "support/test.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(LONGERON_EMULATED)
enum { SEEDS = 150, EVERY_POINT_CRASHES = 1500 };
#else
enum { SEEDS = 2000, EVERY_POINT_CRASHES = 8000 };
#endif

static int64_t setting(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

static int64_t run(uint64_t seed, int crash_one_in)
{
    struct simulation simulation = {.seed = seed, .crash_one_in = crash_one_in, .omitted_sync = -1};
    if (!simulate(&simulation))
        fail_msg("%s. Replay it with LONGERON_SIM_SEED=%" PRIu64, simulation.failure, seed);
    return simulation.crashes;
}

static void promises_hold_after_a_crash_at_every_io_point(void **state)
{
    const int64_t only = setting("LONGERON_SIM_SEED", -1);
    const int64_t goal = only < 0 ? setting("LONGERON_SIM_CRASHES", EVERY_POINT_CRASHES) : 1;
    int64_t crashes = 0;
    int64_t seeds = 0;
    for (; crashes < goal; seeds++)
        crashes += run(only < 0 ? setting("LONGERON_SIM_FIRST_SEED", 0) + seeds : only, 1);
    print_message("%" PRId64 " crashes in %" PRId64 " seeds\n", crashes, seeds);
}

static void promises_hold_over_many_histories(void **state)
{
    const int64_t only = setting("LONGERON_SIM_SEED", -1);
    const int64_t count = only < 0 ? lgn_max(setting("LONGERON_SIM_CRASHES", 0) / 100, SEEDS) : 1;
    int64_t crashes = 0;
    for (int64_t seed = 0; seed < count; seed++)
        crashes += run(only < 0 ? setting("LONGERON_SIM_FIRST_SEED", 0) + seed : only, 50);
    print_message("%" PRId64 " crashes in %" PRId64 " seeds\n", crashes, count);
}

static void each_confirmed_frame_is_delivered_or_its_loss_is_reported(void **state)
{
    const int64_t only = setting("LONGERON_SIM_SEED", -1);
    const int64_t count =
        only < 0 ? lgn_max(setting("LONGERON_SIM_CRASHES", 0) / 100, SEEDS / 4) : 1;
    int64_t mishaps = 0, losses = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t seed = only < 0 ? setting("LONGERON_SIM_FIRST_SEED", 0) + i : only;
        struct simulation simulation = {
            .seed = seed, .crash_one_in = 10, .omitted_sync = -1, .has_mishaps = true};
        if (!simulate(&simulation))
            fail_msg("%s. Replay it with LONGERON_SIM_SEED=%" PRIu64, simulation.failure, seed);
        mishaps += simulation.mishaps;
        losses += simulation.reported_losses;
    }
    print_message("%" PRId64 " mishaps in %" PRId64 " seeds cost %" PRId64
                  " losses, all reported\n",
                  mishaps, count, losses);
    assert_true(only >= 0 || losses > 0);
}

static void leaving_out_any_one_sync_breaks_a_promise(void **state)
{
    for (int purpose = 0; purpose < LGN_SYNC_PURPOSES; purpose++) {
        struct simulation simulation = {.crash_one_in = 8, .omitted_sync = purpose};
        while (simulate(&simulation))
            if (++simulation.seed == 2000)
                fail_msg("nothing broke without sync %d", purpose);
        print_message("without sync %d, %.120s\n", purpose, simulation.failure);
    }
}

int main(int count, char **arguments)
{
    lgn_log_configure(getenv("LONGERON_SIM_LOG") ? LGN_LOG_INFO : LGN_LOG_OFF, NULL, NULL);
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(promises_hold_after_a_crash_at_every_io_point),
        cmocka_unit_test(promises_hold_over_many_histories),
        cmocka_unit_test(each_confirmed_frame_is_delivered_or_its_loss_is_reported),
        cmocka_unit_test(leaving_out_any_one_sync_breaks_a_promise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
