#include "support/test.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "base/text.h"

/* 2026-07-01T02:00:00Z, which is still the 30th of June in the zone below. */
#define NOW_MS INT64_C(1782871200000)

static int live_in_new_york(void **state)
{
    return setenv("TZ", "EST5EDT,M3.2.0,M11.1.0", 1);
}

static void assert_means(const char *text, const char *expected)
{
    int64_t epoch_ms;
    assert_ok(lgn_parse_time(text, NOW_MS, &epoch_ms));
    if (strcmp(lgn_time_text(epoch_ms).text, expected) != 0)
        fail_msg("\"%s\" gave %s, not %s", text, lgn_time_text(epoch_ms).text, expected);
}

static void assert_refused(const char *text, const char *reason)
{
    int64_t epoch_ms;
    if (lgn_parse_time(text, NOW_MS, &epoch_ms) != -EINVAL)
        fail_msg("\"%s\" was taken", text);
    assert_mentions(lgn_errmsg(), reason);
}

static void iso_8601_in_its_many_forms(void **state)
{
    const char *forms[] = {
        "2026-01-31T09:30:00Z",       "2026-01-31 09:30z",         " 2026-01-31t09:30 UTC ",
        "2026-01-31T11:30+02:00",     "2026-01-31 11:30:00 +0200", "2026-01-31T06:00-03:30",
        "2026-01-31T11:30:00.000+02", "20260131T093000Z",          "2026/1/31 9:30 am GMT",
        "2026-01-31 04:30",           "2026-01-31 11:30 UTC+2",    "2026-01-31T15+05:30",
    };
    for (size_t i = 0; i < LGN_COUNT_OF(forms); i++)
        assert_means(forms[i], "2026-01-31T09:30:00.000Z");
    assert_means("2026-01-31T09:30:15.5Z", "2026-01-31T09:30:15.500Z");
    assert_means("2026-01-31T09:30:15,029999999999Z", "2026-01-31T09:30:15.029Z");
    assert_means("2028-02-29Z", "2028-02-29T00:00:00.000Z");
}

static void no_zone_means_local_time_with_that_day_s_offset(void **state)
{
    assert_means("2026-01-31", "2026-01-31T05:00:00.000Z");
    assert_means("2026-07-31", "2026-07-31T04:00:00.000Z");
    assert_means("2026-03-08 03:00", "2026-03-08T07:00:00.000Z");
    assert_refused("2026-03-08 02:30", "never came");
    assert_refused("2026-11-01 01:30", "came twice");
}

static void a_bare_time_is_today_s(void **state)
{
    assert_means("9:30", "2026-06-30T13:30:00.000Z");
    assert_means("21:30:15.25", "2026-07-01T01:30:15.250Z");
    assert_means("9PM", "2026-07-01T01:00:00.000Z");
    assert_means("12:05 am", "2026-06-30T04:05:00.000Z");
    assert_means("01:30Z", "2026-07-01T01:30:00.000Z");
    assert_means("today", "2026-06-30T04:00:00.000Z");
    assert_means("Yesterday 9:30Z", "2026-06-30T09:30:00.000Z");
}

static void assert_ends(const char *start, const char *text, const char *expected)
{
    int64_t epoch_ms;
    assert_ok(lgn_parse_end_time(text, start, NOW_MS, &epoch_ms));
    assert_string_equal(lgn_time_text(epoch_ms).text, expected);
}

static void a_bare_time_ends_a_range_on_the_day_that_it_began(void **state)
{
    assert_ends("yesterday 09:30", "16:00", "2026-06-29T20:00:00.000Z");
    assert_ends(" 2026-01-31", " 4pm", "2026-01-31T21:00:00.000Z");
    assert_ends("2026-03-08 01:00", "16:00", "2026-03-08T20:00:00.000Z"); /* The clocks change. */
    assert_ends("2026-01-31T02:00Z", "16:00", "2026-01-31T21:00:00.000Z");
    assert_ends("2026-01-31 09:30", "16:00Z", "2026-01-31T16:00:00.000Z");
    assert_ends("2d ago", "23:00", "2026-06-29T03:00:00.000Z");
    assert_ends("2d ago", "23:00Z", "2026-06-29T23:00:00.000Z");

    assert_ends(NULL, "16:00", "2026-06-30T20:00:00.000Z");
    assert_ends("yesterday 09:30", "today 16:00", "2026-06-30T20:00:00.000Z");
    assert_ends("yesterday 09:30", "10m", "2026-07-01T01:50:00.000Z");

    int64_t epoch_ms;
    assert_fails(lgn_parse_end_time("02:00", "yesterday 22:00", NOW_MS, &epoch_ms), -EINVAL,
                 "\"today 02:00\"");
    assert_fails(lgn_parse_end_time("01:30", "2026-11-01", NOW_MS, &epoch_ms), -EINVAL,
                 "came twice");
}

static void an_age_counts_back_from_now(void **state)
{
    assert_means("now", "2026-07-01T02:00:00.000Z");
    assert_means("10m", "2026-07-01T01:50:00.000Z");
    assert_means("2h ago", "2026-07-01T00:00:00.000Z");
    assert_means("1h30m", "2026-07-01T00:30:00.000Z");
    assert_means("1.5 Hours AGO", "2026-07-01T00:30:00.000Z");
    assert_means("1 week 1 day 250ms ago", "2026-06-23T01:59:59.750Z");
}

static void what_is_doubtful_is_refused_with_the_reason(void **state)
{
    const char *ambiguous[] = {"03/04/2026", "3.4.2026 09:30", "03-04-26", "3/4"};
    for (size_t i = 0; i < LGN_COUNT_OF(ambiguous); i++)
        assert_refused(ambiguous[i], "either the day or the month");
    assert_refused("6M", "minutes as m");
    const char *impossible[] = {"2026-02-29", "2026-13-01", "25:00", "09:60", "2026-01-00"};
    for (size_t i = 0; i < LGN_COUNT_OF(impossible); i++)
        assert_refused(impossible[i], "not on the calendar");
    const char *unreadable[] = {"",       "10",     "1782871200", "ago",         "10 months",
                                "9:3",    "13pm",   "09:30 EST",  "2026-01-31T", "1h30",
                                "09:30:", "09:30+", "09:30+25",   "now 5"};
    for (size_t i = 0; i < LGN_COUNT_OF(unreadable); i++)
        assert_refused(unreadable[i], "is not a time");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(iso_8601_in_its_many_forms),
        cmocka_unit_test(no_zone_means_local_time_with_that_day_s_offset),
        cmocka_unit_test(a_bare_time_is_today_s),
        cmocka_unit_test(a_bare_time_ends_a_range_on_the_day_that_it_began),
        cmocka_unit_test(an_age_counts_back_from_now),
        cmocka_unit_test(what_is_doubtful_is_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, live_in_new_york, NULL);
}
