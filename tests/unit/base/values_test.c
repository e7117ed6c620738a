#include "support/test.h"

#include "base/options.h"
#include "base/parse.h"
#include "base/text.h"

static void sizes_and_durations_take_suffixes_in_either_case(void **state)
{
    int64_t value = 0;
    assert_ok(lgn_parse_size("64K", &value));
    assert_int_equal(value, 65536);
    assert_ok(lgn_parse_size("1g", &value));
    assert_int_equal(value, 1 << 30);
    assert_ok(lgn_parse_duration("5", &value));
    assert_int_equal(value, 5);
    assert_ok(lgn_parse_duration("100MS", &value));
    assert_int_equal(value, 100000000);
    assert_ok(lgn_parse_integer("-17", &value));
    assert_int_equal(value, -17);
}

static void a_malformed_value_is_refused_with_the_right_form(void **state)
{
    int64_t value = 7;
    bool flag = false;
    assert_fails(lgn_parse_size("", &value), -EINVAL, "64k");
    assert_fails(lgn_parse_size("16mb", &value), -EINVAL, "\"16mb\"");
    assert_fails(lgn_parse_size("-1", &value), -EINVAL, "negative");
    assert_fails(lgn_parse_size(" 1", &value), -EINVAL, "size");
    assert_fails(lgn_parse_duration("1.5s", &value), -EINVAL, "100ms");
    assert_fails(lgn_parse_size("9000000000g", &value), -ERANGE, "64 bits");
    assert_fails(lgn_parse_integer("99999999999999999999", &value), -ERANGE, "64 bits");
    assert_fails(lgn_parse_bool("maybe", &flag), -EINVAL, "true or false");
    assert_int_equal(value, 7);
}

static void escaping_keeps_text_and_disarms_the_rest(void **state)
{
    char text[64];
    assert_string_equal(lgn_escape(lgn_span_of("caf\xc3\xa9"), text, sizeof text), "caf\xc3\xa9");
    assert_string_equal(lgn_escape(lgn_span_of("\x1b[2J\n"), text, sizeof text), "\\x1b[2J\\x0a");
    assert_string_equal(lgn_escape(lgn_span_of("\xc2\x9b"), text, sizeof text), "\\xc2\\x9b");
    assert_string_equal(lgn_escape(lgn_span_of("\xff\xc0\xaf"), text, sizeof text),
                        "\\xff\\xc0\\xaf");
    assert_string_equal(lgn_escape(lgn_span_of("ab\xc3\xa9"), text, 4), "ab");
}

static void edit_distance_counts_edits_and_ignores_case(void **state)
{
    assert_int_equal(lgn_edit_distance("kitten", "sitting"), 3);
    assert_int_equal(lgn_edit_distance("Serve", "serve"), 0);
    assert_int_equal(lgn_edit_distance("", "abc"), 3);
}

static void options_of_an_older_or_newer_program_are_understood(void **state)
{
    struct {
        size_t size;
        int64_t first;
    } older = {sizeof older, 1};
    struct {
        size_t size;
        int64_t first, second;
    } ours = {.second = 9};
    struct {
        size_t size;
        int64_t first, second, third;
    } newer = {sizeof newer, 1, 2, 0};

    assert_ok(lgn_options_copy(&ours, sizeof ours, &older));
    assert_true(ours.first == 1 && ours.second == 0);
    assert_ok(lgn_options_copy(&ours, sizeof ours, &newer));
    assert_int_equal(ours.second, 2);

    newer.third = 3;
    assert_fails(lgn_options_copy(&ours, sizeof ours, &newer), -E2BIG, "upgrade");
    older.size = 0;
    assert_fails(lgn_options_copy(&ours, sizeof ours, &older), -EINVAL, "macro");
}

static void a_message_can_wrap_the_previous_one(void **state)
{
    lgn_set_errmsg("inner");
    assert_int_equal(lgn_fail(-EIO, "outer: %s", lgn_errmsg()), -EIO);
    assert_string_equal(lgn_errmsg(), "outer: inner");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_durations_take_suffixes_in_either_case),
        cmocka_unit_test(a_malformed_value_is_refused_with_the_right_form),
        cmocka_unit_test(escaping_keeps_text_and_disarms_the_rest),
        cmocka_unit_test(edit_distance_counts_edits_and_ignores_case),
        cmocka_unit_test(options_of_an_older_or_newer_program_are_understood),
        cmocka_unit_test(a_message_can_wrap_the_previous_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
