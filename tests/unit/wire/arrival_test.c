#include "support/test.h"

#include "base/clock.h"
#include "wire/arrival.h"

#define TODAY_NS (1700000000 * LGN_SECOND)

static struct lgn_arrival_page page;
static char bytes[LGN_ARRIVAL_BYTES_MAX];

static int decode(size_t length, int64_t next_position)
{
    page.next_position = next_position;
    return lgn_arrivals_decode(&page, LGN_ARRIVALS_PACKED, (struct lgn_span){bytes, length});
}

static void arrivals_come_back_as_they_were_packed_but_not_if_cut_short(void **state)
{
    const struct lgn_arrival arrivals[] = {
        {.time_ns = TODAY_NS},
        {32, TODAY_NS - 3600 * LGN_SECOND, .shift_ns = -3600 * LGN_SECOND},
        {INT64_C(1) << 60, INT64_MAX, INT64_MIN, UINT32_MAX, true}};
    size_t length = 0;
    assert_int_equal(lgn_arrivals_pack(arrivals, 3, bytes, &length), 3);
    assert_ok(decode(length, INT64_MAX));
    assert_int_equal(page.count, 3);
    assert_memory_equal(page.arrivals, arrivals, sizeof arrivals);

    assert_fails(decode(length - 1, INT64_MAX), -EBADMSG, "malformed arrival times");
    assert_fails(decode(length, arrivals[2].position), -EBADMSG, "malformed arrival times");
}

static void a_page_holds_two_thousand_passes_of_a_busy_stream(void **state)
{
    static struct lgn_arrival arrivals[LGN_ARRIVALS_MAX];
    size_t length = 0;
    for (int i = 0; i < LGN_ARRIVALS_MAX; i++)
        arrivals[i] = (struct lgn_arrival){i * 96, .time_ns = TODAY_NS + i * 10 * LGN_US};
    assert_int_equal(lgn_arrivals_pack(arrivals, LGN_ARRIVALS_MAX, bytes, &length),
                     LGN_ARRIVALS_MAX);

    for (int i = 0; i < LGN_ARRIVALS_MAX; i++)
        arrivals[i].shift_ns = -i;
    const int packed = lgn_arrivals_pack(arrivals, LGN_ARRIVALS_MAX, bytes, &length);
    assert_in_range(packed, 100, LGN_ARRIVALS_MAX - 1);
    assert_ok(decode(length, arrivals[packed].position));
    assert_int_equal(page.count, packed);
}

static void a_released_archive_gives_milliseconds(void **state)
{
    const struct lgn_plain_arrival plain[] = {{64, TODAY_NS / LGN_MS}, {128, INT64_MAX}};
    page.next_position = 256;
    assert_ok(lgn_arrivals_decode(&page, LGN_ARRIVALS_PLAIN,
                                  (struct lgn_span){(const char *)plain, sizeof *plain}));
    assert_int_equal(page.count, 1);
    assert_int_equal(page.arrivals[0].time_ns, TODAY_NS);
    assert_fails(lgn_arrivals_decode(&page, LGN_ARRIVALS_PLAIN,
                                     (struct lgn_span){(const char *)plain, sizeof plain}),
                 -EBADMSG, "malformed arrival times");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrivals_come_back_as_they_were_packed_but_not_if_cut_short),
        cmocka_unit_test(a_page_holds_two_thousand_passes_of_a_busy_stream),
        cmocka_unit_test(a_released_archive_gives_milliseconds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
