#include "support/test.h"

#include "driver/flow/retransmits.h"

enum { TERM = LGN_MIB, SENT = TERM + 4096, LOST = TERM - 8192, LINGER = 10 * LGN_MS };

static struct lgn_retransmits retransmits;
static struct lgn_resend resend;

static void start(bool group, int64_t delay_ns)
{
    const struct lgn_retransmit_config config = {
        group, delay_ns, LINGER, .max_resend = 2, .multiple = 2, .term_length = TERM};
    lgn_retransmits_free(&retransmits);
    assert_ok(lgn_retransmits_init(&retransmits, &config));
}

static bool take(int64_t now_ns)
{
    return lgn_retransmits_take_due(&retransmits, SENT, now_ns, &resend);
}

static enum lgn_nak_verdict nak(int64_t position, int32_t length, int64_t now_ns)
{
    const enum lgn_nak_verdict verdict =
        lgn_retransmits_on_nak(&retransmits, position, length, SENT, now_ns);
    if (retransmits.config.delay_ns == 0)
        assert_int_equal(take(now_ns), verdict == LGN_NAK_ACCEPTED);
    return verdict;
}

static void a_range_is_cut_to_the_term_the_sender_and_the_multiple(void **state)
{
    start(false, 0);
    nak(TERM - 64, INT32_MAX, 0);
    assert_int_equal(resend.length, 64);
    nak(TERM, INT32_MAX, 0);
    assert_int_equal(resend.length, SENT - TERM);
    nak(TERM / 2, INT32_MAX, 0);
    assert_int_equal(resend.position, TERM / 2);
    assert_int_equal(resend.length, 2 * 128 * LGN_KIB);
}

static void only_what_was_sent_and_is_still_in_the_log_is_served(void **state)
{
    const int64_t oldest = SENT - TERM;
    start(false, 0);
    assert_int_equal(nak(SENT, 32, 0), LGN_NAK_OUT_OF_RANGE);
    assert_int_equal(nak(oldest - 32, 64, 0), LGN_NAK_OUT_OF_RANGE);
    assert_int_equal(nak(LOST, 0, 0), LGN_NAK_OUT_OF_RANGE);
    assert_int_equal(nak(oldest, 32, 0), LGN_NAK_ACCEPTED);
}

static void a_delay_gathers_naks_and_drops_what_has_left_the_log(void **state)
{
    start(true, 1000);
    assert_int_equal(nak(LOST, 64, 0), LGN_NAK_ACCEPTED);
    assert_int_equal(nak(LOST + 32, 32, 500), LGN_NAK_REPEATED);
    assert_int_equal(nak(LOST + 64, 32, 500), LGN_NAK_ACCEPTED);
    assert_false(take(999));
    assert_true(take(1000));
    assert_int_equal(retransmits.next_due_ns, 1500);
    assert_false(lgn_retransmits_take_due(&retransmits, SENT + TERM, 1500, &resend));
    assert_int_equal(retransmits.next_due_ns, INT64_MAX);
}

static void a_group_remembers_max_resend_ranges_for_the_whole_linger(void **state)
{
    start(true, 0);
    nak(LOST, 32, 0);
    nak(LOST + 32, 32, 0);
    assert_int_equal(nak(LOST, 32, LINGER - 1), LGN_NAK_REPEATED);
    assert_int_equal(nak(LOST + 64, 32, LINGER - 1), LGN_NAK_OVERFLOW);
    assert_int_equal(nak(LOST, 32, LINGER), LGN_NAK_ACCEPTED);
}

static void unicast_serves_any_number_of_gaps_at_once(void **state)
{
    start(false, 0);
    for (int i = 0; i < 200; i++)
        assert_int_equal(nak(LOST + i * 32, 32, 0), LGN_NAK_ACCEPTED);
}

static void a_lost_unicast_retransmission_is_sent_again_at_the_first_repeat(void **state)
{
    start(false, 0);
    nak(LOST, 32, 0);
    assert_int_equal(nak(LOST, 32, 10 * LGN_US), LGN_NAK_REPEATED);
    assert_int_equal(nak(LOST, 32, 100 * LGN_US), LGN_NAK_ACCEPTED);
}

static void a_stock_receiver_far_away_soon_gets_few_needless_copies(void **state)
{
    start(false, 0);
    int copies[20] = {0};
    for (int loss = 0; loss < 20; loss++)
        for (int64_t waited_ns = 0; waited_ns < 5 * LGN_MS; waited_ns += 100 * LGN_US)
            copies[loss] +=
                nak(LOST + loss * 32, 32, loss * LGN_SECOND + waited_ns) == LGN_NAK_ACCEPTED;
    assert_in_range(copies[0], 2, 8);
    assert_int_equal(copies[19], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_is_cut_to_the_term_the_sender_and_the_multiple),
        cmocka_unit_test(only_what_was_sent_and_is_still_in_the_log_is_served),
        cmocka_unit_test(a_delay_gathers_naks_and_drops_what_has_left_the_log),
        cmocka_unit_test(a_group_remembers_max_resend_ranges_for_the_whole_linger),
        cmocka_unit_test(unicast_serves_any_number_of_gaps_at_once),
        cmocka_unit_test(a_lost_unicast_retransmission_is_sent_again_at_the_first_repeat),
        cmocka_unit_test(a_stock_receiver_far_away_soon_gets_few_needless_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
