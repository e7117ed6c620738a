#include "support/test.h"

#include "driver/flow/congestion.h"

enum { MTU = 1000, MOST = 100 * MTU, RTT = 100 * LGN_US };

static struct lgn_congestion started(struct lgn_congestion_config config)
{
    struct lgn_congestion congestion;
    config.initial_rtt_ns = RTT;
    lgn_congestion_init(&congestion, &config, MTU, MOST, 0);
    return congestion;
}

#define CUBIC(...)                                                                                 \
    started((struct lgn_congestion_config){.kind = LGN_CONGESTION_CUBIC, __VA_ARGS__})

static int32_t window_at(struct lgn_congestion *congestion, int64_t now_ns)
{
    lgn_congestion_update(congestion, now_ns);
    return congestion->window;
}

static void only_static_and_cubic_are_known(void **state)
{
    enum lgn_congestion_kind kind = LGN_CONGESTION_STATIC;
    assert_ok(lgn_congestion_parse(&kind, "cubic"));
    assert_int_equal(kind, LGN_CONGESTION_CUBIC);
    assert_fails(lgn_congestion_parse(&kind, "bbr"), -EINVAL, "static or cubic");
}

static void a_static_window_ignores_loss_and_never_probes(void **state)
{
    struct lgn_congestion congestion = started((struct lgn_congestion_config){.measure_rtt = true});
    lgn_congestion_on_loss(&congestion, 1);
    assert_int_equal(window_at(&congestion, LGN_SECOND), MOST);
    assert_false(lgn_congestion_take_probe(&congestion, LGN_SECOND));
}

static void cubic_starts_small_and_grows_to_the_maximum(void **state)
{
    struct lgn_congestion congestion = CUBIC();
    assert_int_equal(window_at(&congestion, RTT - 1), 10 * MTU);
    assert_int_equal(window_at(&congestion, RTT), 80 * MTU);
    assert_int_equal(window_at(&congestion, 4 * LGN_SECOND), MOST);
    assert_int_equal(window_at(&congestion, 1000000000 * LGN_SECOND), MOST);
}

static void losses_within_a_round_trip_cut_the_window_once(void **state)
{
    struct lgn_congestion congestion = CUBIC();
    const int64_t loss_ns = 10 * LGN_SECOND;
    lgn_congestion_update(&congestion, loss_ns);
    lgn_congestion_on_loss(&congestion, loss_ns);
    lgn_congestion_on_loss(&congestion, loss_ns + RTT - 1);
    assert_int_equal(congestion.window, 80 * MTU);

    /* 100 + 0.4 (1 - cbrt(50))^3 is 92.3. */
    assert_int_equal(window_at(&congestion, loss_ns + LGN_SECOND), 92 * MTU);
}

static void the_window_never_falls_below_one_datagram(void **state)
{
    struct lgn_congestion congestion = CUBIC();
    for (int64_t i = 0; i < 50; i++)
        lgn_congestion_on_loss(&congestion, i * RTT);
    assert_int_equal(window_at(&congestion, 50 * RTT), MTU);
}

static void the_tcp_floor_recovers_sooner_on_a_fast_path(void **state)
{
    struct lgn_congestion plain = CUBIC();
    struct lgn_congestion friendly = CUBIC(.tcp_friendly = true);
    assert_int_equal(window_at(&plain, 100 * RTT), 80 * MTU);
    assert_int_equal(window_at(&friendly, 100 * RTT), MOST);
}

static void probes_go_out_every_four_measured_round_trips(void **state)
{
    struct lgn_congestion congestion = CUBIC(.measure_rtt = true);
    lgn_congestion_on_rtt(&congestion, LGN_MS);
    lgn_congestion_on_rtt(&congestion, -5);
    lgn_congestion_on_rtt(&congestion, INT64_MAX);
    assert_true(lgn_congestion_take_probe(&congestion, 0));
    assert_false(lgn_congestion_take_probe(&congestion, 4 * LGN_MS - 1));
    assert_true(lgn_congestion_take_probe(&congestion, 4 * LGN_MS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_static_and_cubic_are_known),
        cmocka_unit_test(a_static_window_ignores_loss_and_never_probes),
        cmocka_unit_test(cubic_starts_small_and_grows_to_the_maximum),
        cmocka_unit_test(losses_within_a_round_trip_cut_the_window_once),
        cmocka_unit_test(the_window_never_falls_below_one_datagram),
        cmocka_unit_test(the_tcp_floor_recovers_sooner_on_a_fast_path),
        cmocka_unit_test(probes_go_out_every_four_measured_round_trips),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
