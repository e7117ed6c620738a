#include "base/scheduler.h"

#include "support/test.h"

enum { MEMBERS = 1000 };

static struct lgn_scheduler scheduler;
static struct lgn_scheduled members[MEMBERS];
static int visits[MEMBERS];
static int64_t now_ns;
static enum { WORK, IDLE, PROMOTE, LEAVE } each_step_does;

static int count_visit(struct lgn_scheduled *member, struct lgn_time now)
{
    visits[member - members]++;
    if (each_step_does == PROMOTE)
        lgn_scheduler_promote(&scheduler, member, now.ns);
    if (each_step_does == LEAVE) {
        lgn_scheduler_remove(&scheduler, member);
        memset(member, 0xff, sizeof *member);
    }
    return each_step_does != IDLE;
}

static void watch_nothing(struct lgn_scheduled *member, struct lgn_sleeper *sleeper)
{
}

static int run_after(int64_t wait_ns)
{
    return lgn_scheduler_run(&scheduler, (struct lgn_time){.ns = now_ns += wait_ns});
}

static int set_up_quiet(void **state)
{
    lgn_scheduler_init(&scheduler, (struct lgn_scheduler_policy){.quiet_after_ns = 50 * LGN_MS,
                                                                 .quiet_turn_ns = 2 * LGN_US,
                                                                 .quiet_turns_min = 4});
    each_step_does = WORK;
    now_ns = 0;
    for (int i = 0; i < MEMBERS; i++) {
        members[i] = (struct lgn_scheduled){.step = count_visit, .watch = watch_nothing};
        lgn_scheduler_add(&scheduler, &members[i], now_ns);
    }
    run_after(LGN_SECOND);
    memset(visits, 0, sizeof visits);
    return 0;
}

static void a_busy_member_gets_every_pass_and_the_quiet_ones_take_turns(void **state)
{
    lgn_scheduler_promote(&scheduler, &members[500], now_ns);
    for (int pass = 0; pass < 250; pass++)
        assert_int_equal(run_after(LGN_US), 5);
    assert_int_equal(visits[500], 250);
    for (int i = 0; i < MEMBERS; i++)
        assert_true(visits[i] > 0);
}

static void the_pass_before_a_sleep_misses_nobody(void **state)
{
    lgn_scheduler_remove(&scheduler, &members[3]);
    lgn_scheduler_remove(&scheduler, &members[3]);
    lgn_scheduler_promote(&scheduler, &members[3], now_ns);
    lgn_scheduler_watch(&scheduler, NULL);
    each_step_does = PROMOTE;
    run_after(0);
    for (int i = 0; i < MEMBERS; i++)
        assert_int_equal(visits[i], i != 3);
}

static void a_policy_can_have_every_idle_pass_step_everybody(void **state)
{
    scheduler.policy.steps_all_when_idle = true;
    lgn_scheduler_promote(&scheduler, &members[500], now_ns);
    each_step_does = IDLE;
    assert_int_equal(run_after(0), 0);
    for (int i = 0; i < MEMBERS; i++)
        assert_int_equal(visits[i], 1);
    each_step_does = WORK;
    assert_int_equal(run_after(0), 5);
}

static void a_step_may_remove_and_free_its_member(void **state)
{
    for (int i = 0; i < MEMBERS; i += 2)
        lgn_scheduler_promote(&scheduler, &members[i], now_ns);
    each_step_does = LEAVE;
    assert_int_equal(run_after(10 * LGN_MS), MEMBERS);
    assert_int_equal(run_after(10 * LGN_MS), 0);
}

static void the_timers_of_many_members_stay_spread_as_members_come_and_go(void **state)
{
    for (int i = 0; i < MEMBERS; i += 2) {
        lgn_scheduler_remove(&scheduler, &members[i]);
        lgn_scheduler_add(&scheduler, &members[i], now_ns);
    }
    int due[100] = {0};
    for (int i = 0; i < MEMBERS; i++) {
        const int64_t wait_ns = lgn_scheduled_next_due(&members[i], now_ns, 100 * LGN_MS) - now_ns;
        assert_in_range(wait_ns, 1, 100 * LGN_MS);
        assert_true(++due[wait_ns / LGN_MS % 100] <= 32);
    }
}

static int64_t crowd_visits;

static int count_crowd(struct lgn_scheduled *member, struct lgn_time now)
{
    crowd_visits++;
    return 0;
}

static int64_t crowd_visits_after(int64_t wait_ns)
{
    crowd_visits = 0;
    run_after(wait_ns);
    return crowd_visits;
}

static void a_crowd_rests_between_sweeps_and_no_sleep_outlasts_that(void **state)
{
    enum { CROWD = 3024 };
    static struct lgn_scheduled crowd[CROWD];
    lgn_scheduler_init(&scheduler, (struct lgn_scheduler_policy){.quiet_after_ns = 50 * LGN_MS,
                                                                 .quiet_turn_ns = LGN_SECOND,
                                                                 .rest_ns = LGN_US});
    for (int i = 0; i < CROWD; i++) {
        crowd[i] = (struct lgn_scheduled){.step = count_crowd, .watch = watch_nothing};
        lgn_scheduler_add(&scheduler, &crowd[i], now_ns);
    }
    assert_int_equal(crowd_visits_after(0), CROWD);
    assert_int_equal(crowd_visits_after(LGN_MS), 0);
    assert_int_equal(lgn_scheduler_watch(&scheduler, NULL), now_ns + LGN_MS);
    assert_int_equal(crowd_visits_after(LGN_MS), CROWD);

    lgn_scheduler_cut_rest(&scheduler, now_ns + LGN_US);
    lgn_scheduler_cut_rest(&scheduler, now_ns + LGN_SECOND);
    assert_int_equal(crowd_visits_after(LGN_US), CROWD);

    /* Once they are quiet, only a wish to sleep sweeps them, and a busy one never rests. */
    run_after(100 * LGN_MS);
    run_after(10 * LGN_MS);
    run_after(10 * LGN_MS);
    assert_int_equal(lgn_scheduler_watch(&scheduler, NULL), now_ns + 2 * LGN_MS);
    run_after(2 * LGN_MS);
    lgn_scheduler_promote(&scheduler, &crowd[0], now_ns);
    assert_int_equal(crowd_visits_after(0), 1);
    assert_int_equal(lgn_scheduler_watch(&scheduler, NULL), INT64_MAX);
    assert_int_equal(crowd_visits_after(0), CROWD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_busy_member_gets_every_pass_and_the_quiet_ones_take_turns,
                               set_up_quiet),
        cmocka_unit_test_setup(the_pass_before_a_sleep_misses_nobody, set_up_quiet),
        cmocka_unit_test_setup(a_policy_can_have_every_idle_pass_step_everybody, set_up_quiet),
        cmocka_unit_test_setup(a_step_may_remove_and_free_its_member, set_up_quiet),
        cmocka_unit_test_setup(the_timers_of_many_members_stay_spread_as_members_come_and_go,
                               set_up_quiet),
        cmocka_unit_test(a_crowd_rests_between_sweeps_and_no_sleep_outlasts_that),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
