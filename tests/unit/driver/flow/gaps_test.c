#include "support/test.h"

#include "driver/flow/gaps.h"

enum { TERM = 65536, DELAY = LGN_US, RETRY = 100 * LGN_US };

static struct lgn_gaps gaps;
static struct lgn_missing missing[LGN_GAPS_MAX];

static void start_unicast(void)
{
    lgn_gaps_init(&gaps, &(struct lgn_nak_config){.delay_ns = DELAY, .retry_ns = RETRY}, TERM, 0);
}

static int take(int64_t now_ns)
{
    return lgn_gaps_take_due(&gaps, now_ns, missing, LGN_GAPS_MAX);
}

static void assert_missing(int index, int64_t position, int32_t length)
{
    assert_int_equal(missing[index].position, position);
    assert_int_equal(missing[index].length, length);
}

static void every_gap_is_asked_for_in_one_round(void **state)
{
    start_unicast();
    lgn_gaps_admit(&gaps, 64, 128, 0);
    lgn_gaps_admit(&gaps, 256, 320, 0);
    lgn_gaps_on_heartbeat(&gaps, 352, 0);
    assert_int_equal(take(DELAY - 1), 0);

    assert_int_equal(take(DELAY), 3);
    assert_missing(0, 0, 64);
    assert_missing(1, 128, 128);
    assert_missing(2, 320, 32);
    assert_true(missing[0].is_new);

    assert_int_equal(take(DELAY + RETRY - 1), 0);
    assert_int_equal(take(DELAY + RETRY), 3);
    assert_false(missing[0].is_new);
}

static void a_gap_never_spans_terms(void **state)
{
    start_unicast();
    lgn_gaps_admit(&gaps, 0, TERM - 64, 0);
    lgn_gaps_admit(&gaps, TERM + 32, TERM + 64, 0);
    assert_int_equal(take(DELAY), 2);
    assert_missing(0, TERM - 64, 64);
    assert_missing(1, TERM, 32);
}

static void a_hole_in_an_answer_is_asked_for_at_once_but_its_tail_is_awaited(void **state)
{
    start_unicast();
    lgn_gaps_on_heartbeat(&gaps, 320, 0);
    take(DELAY);
    lgn_gaps_admit(&gaps, 64, 128, 10 * LGN_US);
    assert_int_equal(take(10 * LGN_US + DELAY), 1);
    assert_missing(0, 0, 64);
}

static void a_full_table_refuses_new_gaps_but_still_drains(void **state)
{
    start_unicast();
    for (int64_t i = 0; i < LGN_GAPS_MAX; i++)
        assert_int_equal(lgn_gaps_admit(&gaps, i * 128 + 96, i * 128 + 128, 0), LGN_ARRIVAL_FRESH);
    const int64_t end = gaps.highest;
    assert_int_equal(lgn_gaps_admit(&gaps, end + 32, end + 64, 0), LGN_ARRIVAL_REFUSED);
    assert_int_equal(lgn_gaps_admit(&gaps, 32, 64, 0), LGN_ARRIVAL_REFUSED);
    assert_int_equal(gaps.highest, end);

    assert_int_equal(lgn_gaps_admit(&gaps, 0, end, 0), LGN_ARRIVAL_PARTIAL);
    assert_int_equal(lgn_gaps_contiguous(&gaps), end);
    assert_int_equal(gaps.next_due_ns, INT64_MAX);
}

/* Loses one datagram, answers after `rtt_ns`, and returns how many NAKs that took. */
static int naks_for_one_loss(int64_t *now_ns, int64_t rtt_ns)
{
    const int64_t start = gaps.highest;
    lgn_gaps_admit(&gaps, start + 32, start + 64, *now_ns);
    *now_ns = gaps.next_due_ns + rtt_ns;
    int naks = 0;
    while (gaps.next_due_ns < *now_ns)
        naks += take(gaps.next_due_ns);
    lgn_gaps_admit(&gaps, start, start + 32, *now_ns);
    return naks;
}

static void repeats_adapt_to_a_slow_path_and_back(void **state)
{
    start_unicast();
    int64_t now_ns = 0;
    assert_in_range(naks_for_one_loss(&now_ns, 20 * LGN_MS), 2, 10);
    for (int i = 0; i < 100; i++)
        naks_for_one_loss(&now_ns, 20 * LGN_MS);
    assert_int_equal(naks_for_one_loss(&now_ns, 20 * LGN_MS), 1);

    for (int i = 0; i < 100; i++)
        naks_for_one_loss(&now_ns, 10 * LGN_US);
    assert_int_equal(naks_for_one_loss(&now_ns, RETRY + 1), 2);
}

static void a_partition_slows_repeats_but_never_stops_them(void **state)
{
    start_unicast();
    int64_t now_ns = 0;
    assert_in_range(naks_for_one_loss(&now_ns, 10 * LGN_SECOND), 200, 220);
}

static void a_group_backs_off_at_random_and_mostly_late(void **state)
{
    int early = 0;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        const struct lgn_nak_config config = {
            .group = true, .max_backoff_ns = 10 * LGN_MS, .group_size = 10, .seed = seed};
        lgn_gaps_init(&gaps, &config, TERM, 0);
        lgn_gaps_on_heartbeat(&gaps, 32, 0);
        assert_in_range(gaps.next_due_ns, 0, 10 * LGN_MS);
        early += gaps.next_due_ns < 5 * LGN_MS;
    }
    assert_in_range(early, 120, 200); /* The distribution puts 16% in the first half. */
}

enum { SLOTS = 3 * TERM / 32 };

static void admit_and_compare(bool *held, int first, int count, int64_t now_ns)
{
    int fresh = 0;
    for (int i = first; i < first + count; i++)
        fresh += !held[i];
    const enum lgn_arrival arrival =
        lgn_gaps_admit(&gaps, first * 32, (first + count) * 32, now_ns);
    if (arrival == LGN_ARRIVAL_REFUSED) {
        assert_true(gaps.count >= LGN_GAPS_MAX - 2);
        return;
    }
    assert_int_equal(arrival, fresh == 0       ? LGN_ARRIVAL_DUPLICATE
                              : fresh == count ? LGN_ARRIVAL_FRESH
                                               : LGN_ARRIVAL_PARTIAL);
    memset(held + first, true, count);
}

static void assert_gaps_are_the_holes(const bool *held, int64_t now_ns)
{
    bool asked[SLOTS] = {false};
    for (int i = take(now_ns) - 1; i >= 0; i--)
        memset(asked + missing[i].position / 32, true, missing[i].length / 32);
    int contiguous = 0;
    for (int i = 0; i < SLOTS; i++) {
        assert_int_equal(asked[i], !held[i] && i * 32 < gaps.highest);
        contiguous += held[i] && contiguous == i;
    }
    assert_int_equal(lgn_gaps_contiguous(&gaps), contiguous * 32);
}

static void any_order_of_overlapping_arrivals_agrees_with_a_bitmap(void **state)
{
    for (uint64_t seed = 1; seed <= 10; seed++) {
        struct lgn_random random = {seed};
        bool held[SLOTS] = {false};
        start_unicast();
        for (int step = 1; step <= 3000; step++) {
            const int count = 1 + lgn_random_below(&random, seed * 2);
            const int first = lgn_random_below(&random, lgn_min(step * 4, SLOTS - count + 1));
            admit_and_compare(held, first, count, step * LGN_SECOND);
            if (step % 100 == 0)
                assert_gaps_are_the_holes(held, step * LGN_SECOND + 900 * LGN_MS);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_gap_is_asked_for_in_one_round),
        cmocka_unit_test(a_gap_never_spans_terms),
        cmocka_unit_test(a_hole_in_an_answer_is_asked_for_at_once_but_its_tail_is_awaited),
        cmocka_unit_test(a_full_table_refuses_new_gaps_but_still_drains),
        cmocka_unit_test(repeats_adapt_to_a_slow_path_and_back),
        cmocka_unit_test(a_partition_slows_repeats_but_never_stops_them),
        cmocka_unit_test(a_group_backs_off_at_random_and_mostly_late),
        cmocka_unit_test(any_order_of_overlapping_arrivals_agrees_with_a_bitmap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
