#include "driver/core/rota.h"

#include "support/test.h"

enum { MEMBERS = 1000 };

static struct lgn_rota rota;
static struct lgn_turn turns[MEMBERS];
static int visits[MEMBERS];
static int64_t now_ns;
static bool all_have_traffic;

static int count_visit(struct lgn_turn *turn)
{
    visits[turn - turns]++;
    if (all_have_traffic)
        lgn_rota_promote(&rota, turn, now_ns);
    return 1;
}

static void watch_nothing(struct lgn_turn *turn, struct lgn_sleeper *sleeper)
{
}

static int set_up_quiet(void **state)
{
    rota = (struct lgn_rota){.quiet_turn_ns = 2 * LGN_US};
    all_have_traffic = false;
    for (int i = 0; i < MEMBERS; i++) {
        turns[i] = (struct lgn_turn){.step = count_visit, .watch = watch_nothing};
        assert_ok(lgn_rota_add(&rota, &turns[i], 0));
    }
    now_ns = LGN_SECOND;
    lgn_rota_run(&rota, now_ns);
    memset(visits, 0, sizeof visits);
    return 0;
}

static int tear_down(void **state)
{
    lgn_list_free(&rota.members);
    return 0;
}

static void a_busy_member_gets_every_pass_and_the_quiet_ones_take_turns(void **state)
{
    lgn_rota_promote(&rota, &turns[500], now_ns);
    for (int pass = 0; pass < 250; pass++)
        assert_int_equal(lgn_rota_run(&rota, now_ns += LGN_US), 5);
    assert_int_equal(visits[500], 250);
    for (int i = 0; i < MEMBERS; i++)
        assert_true(visits[i] > 0);
}

static void the_pass_before_a_sleep_misses_nobody(void **state)
{
    lgn_rota_remove(&rota, &turns[3]);
    lgn_rota_remove(&rota, &turns[3]);
    lgn_rota_watch(&rota, NULL);
    all_have_traffic = true;
    lgn_rota_run(&rota, now_ns);
    for (int i = 0; i < MEMBERS; i++)
        assert_int_equal(visits[i], i != 3);
}

static void the_timers_of_many_members_are_spread_over_their_period(void **state)
{
    int due[100] = {0};
    for (int i = 0; i < MEMBERS; i++) {
        const int64_t wait_ns = lgn_turn_next_beat(&turns[i], now_ns, 100 * LGN_MS) - now_ns;
        assert_in_range(wait_ns, 1, 100 * LGN_MS);
        assert_true(++due[wait_ns / LGN_MS % 100] <= 32);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_busy_member_gets_every_pass_and_the_quiet_ones_take_turns,
                                        set_up_quiet, tear_down),
        cmocka_unit_test_setup_teardown(the_timers_of_many_members_are_spread_over_their_period,
                                        set_up_quiet, tear_down),
        cmocka_unit_test_setup_teardown(the_pass_before_a_sleep_misses_nobody, set_up_quiet,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
