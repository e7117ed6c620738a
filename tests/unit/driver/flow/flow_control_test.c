#include "support/test.h"

#include "driver/flow/flow_control.h"

enum { WINDOW = 1000, TAG = 7, RECEIVER_TIMEOUT = 200, CONNECTION_TIMEOUT = 500 };

static const struct lgn_flow_config defaults = {.group_tag = -1,
                                                .retransmit_multiple = 4,
                                                .receiver_timeout_ns = RECEIVER_TIMEOUT,
                                                .connection_timeout_ns = CONNECTION_TIMEOUT};
static struct lgn_flow flow;

static void start(const char *fc)
{
    struct lgn_flow_config config = defaults;
    if (fc)
        assert_ok(lgn_flow_config_parse(&config, fc));
    lgn_flow_free(&flow);
    lgn_flow_init(&flow, &config, 0);
}

#define REPORT(id, at, ...)                                                                        \
    (&(struct lgn_flow_report){                                                                    \
        .receiver_id = (id), .position = (at), .window = WINDOW, __VA_ARGS__})
#define TAGGED(id, at, tag) REPORT(id, at, .has_group_tag = true, .group_tag = (tag))

static void fc_options_override_the_defaults(void **state)
{
    start("tagged,g:1001/3,t:2s,rrwm:9,later:option,bare");
    assert_int_equal(flow.config.strategy, LGN_FLOW_TAGGED);
    assert_int_equal(flow.config.group_tag, 1001);
    assert_int_equal(flow.config.group_min_size, 3);
    assert_int_equal(flow.config.receiver_timeout_ns, 2 * LGN_SECOND);
    assert_int_equal(flow.config.retransmit_multiple, 9);

    start("min,g:/2");
    assert_int_equal(flow.config.group_tag, -1);
    assert_int_equal(flow.config.group_min_size, 2);
}

static void a_bad_fc_names_its_fault_and_changes_nothing(void **state)
{
    const char *const cases[][2] = {
        {"", "max, min or tagged"}, {"minimum", "max, min or tagged"}, {"min,t:soon", "t:soon"},
        {"tagged,g:", "g:TAG"},     {"tagged,g:x/1", "g:TAG"},         {"min,g:/-1", "group size"},
        {"min,g:1/", "group size"}, {"max,rrwm:0", "rrwm must"},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(cases); i++) {
        struct lgn_flow_config config = defaults;
        assert_fails(lgn_flow_config_parse(&config, cases[i][0]), -EINVAL, cases[i][1]);
        assert_int_equal(config.strategy, defaults.strategy);
    }
}

static void unicast_and_max_follow_the_highest_edge(void **state)
{
    const char *const strategies[] = {NULL, "max"};
    for (size_t i = 0; i < LGN_COUNT_OF(strategies); i++) {
        start(strategies[i]);
        assert_false(lgn_flow_is_connected(&flow));
        lgn_flow_on_status(&flow, REPORT(1, 500), 0);
        lgn_flow_on_status(&flow, REPORT(2, 100), 0);
        assert_int_equal(flow.limit, 500 + WINDOW);
        assert_true(lgn_flow_is_connected(&flow));
        assert_int_equal(flow.tracked_count, 0);
    }
}

static void a_receiver_is_live_until_it_is_silent_or_leaves(void **state)
{
    start("max");
    lgn_flow_on_status(&flow, REPORT(1, 0), 0);
    lgn_flow_on_status(&flow, REPORT(2, 0), 100);
    lgn_flow_expire(&flow, CONNECTION_TIMEOUT - 1);
    assert_int_equal(flow.live_count, 2);
    lgn_flow_expire(&flow, CONNECTION_TIMEOUT);
    assert_int_equal(flow.live_count, 1);
    assert_int_equal(flow.next_expiry_ns, 100 + CONNECTION_TIMEOUT);

    assert_true(lgn_flow_on_leave(&flow, REPORT(2, 0), CONNECTION_TIMEOUT));
    assert_false(lgn_flow_on_leave(&flow, REPORT(2, 0), CONNECTION_TIMEOUT));
    assert_false(lgn_flow_is_connected(&flow));
    assert_int_equal(flow.next_expiry_ns, INT64_MAX);
}

static void a_straggler_does_not_revive_a_receiver_that_left_but_a_request_does(void **state)
{
    start("min");
    lgn_flow_on_status(&flow, REPORT(1, 0), 0);
    lgn_flow_on_leave(&flow, REPORT(1, 0), 1);
    lgn_flow_on_status(&flow, REPORT(1, 0), 2);
    assert_int_equal(flow.live_count + flow.tracked_count, 0);

    lgn_flow_on_elicit(&flow, REPORT(1, 0), 3);
    lgn_flow_on_status(&flow, REPORT(1, 0), 4);
    assert_true(lgn_flow_is_connected(&flow));
}

static void min_waits_for_the_slowest_until_it_times_out(void **state)
{
    start("min");
    lgn_flow_on_status(&flow, REPORT(1, 0), 0);
    lgn_flow_on_status(&flow, REPORT(2, 800), 50);
    assert_int_equal(flow.limit, WINDOW);

    lgn_flow_expire(&flow, RECEIVER_TIMEOUT);
    assert_int_equal(flow.limit, 800 + WINDOW);
    assert_int_equal(flow.tracked_count, 1);
    assert_int_equal(flow.live_count, 2);
}

static void an_overtaken_status_message_does_not_lower_the_limit(void **state)
{
    start("min");
    lgn_flow_on_status(&flow, REPORT(1, 500), 0);
    lgn_flow_on_status(&flow, REPORT(1, 250), 1);
    assert_int_equal(flow.limit, 500 + WINDOW);
}

static void min_admits_a_newcomer_only_within_a_window_of_the_rest(void **state)
{
    start("min");
    lgn_flow_on_status(&flow, REPORT(1, 5000), 0);
    lgn_flow_on_status(&flow, REPORT(2, 5000 - WINDOW - 1), 0);
    assert_int_equal(flow.limit, 5000 + WINDOW);
    lgn_flow_on_status(&flow, REPORT(2, 5000 - WINDOW), 0);
    assert_int_equal(flow.limit, 5000);
}

static void a_group_below_its_minimum_size_is_frozen_and_unconnected(void **state)
{
    start("min,g:/2");
    lgn_flow_on_status(&flow, REPORT(1, 0), 0);
    assert_int_equal(flow.limit, 0);
    assert_false(lgn_flow_is_connected(&flow));

    lgn_flow_on_status(&flow, REPORT(2, 0), 0);
    assert_int_equal(flow.limit, WINDOW);
    assert_true(lgn_flow_is_connected(&flow));

    lgn_flow_on_leave(&flow, REPORT(2, 0), 0);
    lgn_flow_on_status(&flow, REPORT(1, 900), 0);
    assert_int_equal(flow.limit, WINDOW);
    assert_false(lgn_flow_is_connected(&flow));
}

static void tagged_acts_as_max_until_a_receiver_has_the_tag(void **state)
{
    start("tagged,g:7");
    lgn_flow_on_status(&flow, REPORT(1, 300), 0);
    lgn_flow_on_status(&flow, TAGGED(2, 100, TAG + 1), 0);
    assert_int_equal(flow.limit, 300 + WINDOW);

    lgn_flow_on_status(&flow, TAGGED(3, 400, TAG), 0);
    lgn_flow_on_status(&flow, REPORT(1, 900), 0);
    assert_int_equal(flow.limit, 400 + WINDOW);
    assert_int_equal(flow.tracked_count, 1);
}

static void the_limit_is_held_while_a_newcomer_joins(void **state)
{
    start("min");
    lgn_flow_on_status(&flow, REPORT(1, 0), 0);
    lgn_flow_on_elicit(&flow, REPORT(2, 0), 0);
    lgn_flow_on_status(&flow, REPORT(1, 900), 1);
    assert_int_equal(flow.limit, WINDOW);

    lgn_flow_on_status(&flow, REPORT(2, 1000), 2);
    assert_int_equal(flow.limit, 900 + WINDOW);
}

static void a_newcomer_that_never_joins_holds_the_limit_for_one_timeout(void **state)
{
    start("min");
    lgn_flow_on_status(&flow, REPORT(1, 0), 0);
    lgn_flow_on_elicit(&flow, REPORT(2, 0), 0);
    lgn_flow_on_elicit(&flow, REPORT(2, 0), 100);
    lgn_flow_on_status(&flow, REPORT(1, 900), 100);
    lgn_flow_expire(&flow, RECEIVER_TIMEOUT);
    assert_int_equal(flow.limit, 900 + WINDOW);
}

static void a_late_copy_of_a_members_request_holds_nothing(void **state)
{
    start("min");
    lgn_flow_on_status(&flow, REPORT(1, 0), 0);
    lgn_flow_on_elicit(&flow, REPORT(1, 0), 0);
    lgn_flow_on_status(&flow, REPORT(1, 900), 1);
    assert_int_equal(flow.limit, 900 + WINDOW);
}

static void receivers_beyond_the_bound_are_ignored(void **state)
{
    start("max");
    for (int id = 0; id <= LGN_FLOW_RECEIVERS_MAX; id++)
        lgn_flow_on_status(&flow, REPORT(id, id), 0);
    assert_int_equal(flow.live_count, LGN_FLOW_RECEIVERS_MAX);
    assert_int_equal(flow.limit, LGN_FLOW_RECEIVERS_MAX - 1 + WINDOW);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fc_options_override_the_defaults),
        cmocka_unit_test(a_bad_fc_names_its_fault_and_changes_nothing),
        cmocka_unit_test(unicast_and_max_follow_the_highest_edge),
        cmocka_unit_test(a_receiver_is_live_until_it_is_silent_or_leaves),
        cmocka_unit_test(a_straggler_does_not_revive_a_receiver_that_left_but_a_request_does),
        cmocka_unit_test(min_waits_for_the_slowest_until_it_times_out),
        cmocka_unit_test(an_overtaken_status_message_does_not_lower_the_limit),
        cmocka_unit_test(min_admits_a_newcomer_only_within_a_window_of_the_rest),
        cmocka_unit_test(a_group_below_its_minimum_size_is_frozen_and_unconnected),
        cmocka_unit_test(tagged_acts_as_max_until_a_receiver_has_the_tag),
        cmocka_unit_test(the_limit_is_held_while_a_newcomer_joins),
        cmocka_unit_test(a_newcomer_that_never_joins_holds_the_limit_for_one_timeout),
        cmocka_unit_test(a_late_copy_of_a_members_request_holds_nothing),
        cmocka_unit_test(receivers_beyond_the_bound_are_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
