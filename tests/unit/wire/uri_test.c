#include "support/test.h"

#include "wire/uri.h"

static struct lgn_uri uri;

static int parse(const char *channel)
{
    return lgn_uri_parse(&uri, lgn_span_of(channel));
}

static const char *formatted(void)
{
    static char channel[LGN_URI_MAX + 1];
    assert_ok(lgn_uri_format(&uri, channel));
    return channel;
}

static void a_value_may_hold_separators_and_the_last_of_a_key_wins(void **state)
{
    assert_ok(parse("aeron-spy:aeron:udp?alias=a=b?c:d|mtu=1k|empty=|mtu=2k"));
    assert_true(uri.spy && uri.media == LGN_MEDIA_UDP);
    assert_string_equal(lgn_uri_get(&uri, "alias"), "a=b?c:d");
    assert_string_equal(lgn_uri_get(&uri, "empty"), "");
    assert_null(lgn_uri_get(&uri, "Alias"));
    assert_string_equal(formatted(), "aeron-spy:aeron:udp?alias=a=b?c:d|mtu=2k|empty=");
}

static void bad_grammar_is_refused_with_the_channel_and_a_remedy(void **state)
{
    assert_fails(parse(NULL), -EINVAL, "aeron:udp?endpoint=HOST:PORT");
    assert_fails(parse("aeron:tcp?endpoint=h:1"), -EINVAL, "\"aeron:tcp?endpoint=h:1\"");
    assert_fails(parse("aeron:udp://h:1"), -EINVAL, "put ?");
    assert_fails(parse("aeron:ipc?a|b=1"), -EINVAL, "key=value");
    assert_fails(parse("aeron:ipc?a=1||b=1"), -EINVAL, "key=value");
    assert_fails(parse("aeron:udp?a=1|ats"), -EINVAL, "key=value");
    assert_fails(parse("aeron:ipc?=1"), -EINVAL, "key=value");
    assert_fails(parse("aeron-spy:aeron:ipc"), -EINVAL, "spies");
    assert_fails(lgn_uri_parse(&uri, (struct lgn_span){"aeron:ipc?a=\0b", 14}), -EINVAL, "NUL");
}

static void the_longest_uri_parses_and_cannot_grow(void **state)
{
    char channel[LGN_URI_MAX + 2] = "aeron:ipc?alias=";
    memset(channel + strlen(channel), 'x', LGN_URI_MAX - strlen(channel));
    assert_ok(parse(channel));
    assert_string_equal(formatted(), channel);
    assert_fails(lgn_uri_set(&uri, "term-length", "65536"), -EINVAL, "4095");

    channel[LGN_URI_MAX] = 'x';
    assert_fails(parse(channel), -EINVAL, "4095");
}

static void typed_values_name_their_key_when_they_are_wrong(void **state)
{
    int64_t value = 0;
    assert_ok(parse("aeron:udp?mtu=8k|ttl=300|linger=soon|ssc=true"));
    assert_int_equal(lgn_uri_get_size(&uri, "mtu", 64, 65504, &value), 1);
    assert_int_equal(lgn_uri_get_size(&uri, "rcv-wnd", 0, 1, &value), 0);
    assert_int_equal(value, 8192);
    assert_true(lgn_uri_get_switch(&uri, "ssc", false));
    assert_fails(lgn_uri_get_integer(&uri, "ttl", 0, 255, &value), -EINVAL, "ttl=300");
    assert_fails(lgn_uri_get_duration(&uri, "linger", &value), -EINVAL, "linger");
}

static void edits_keep_the_order_and_never_run_out_of_room(void **state)
{
    assert_ok(parse("aeron:udp?a=1|b=2|c=3"));
    for (int i = 0; i <= 5000; i++)
        assert_ok(lgn_uri_set_integer(&uri, "b", i));
    assert_ok(lgn_uri_set(&uri, "d", lgn_uri_get(&uri, "a")));
    lgn_uri_remove(&uri, "a");
    assert_string_equal(formatted(), "aeron:udp?b=5000|c=3|d=1");
    assert_fails(lgn_uri_set(&uri, "alias", "x|ssc=true"), -EINVAL, "alias");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_may_hold_separators_and_the_last_of_a_key_wins),
        cmocka_unit_test(bad_grammar_is_refused_with_the_channel_and_a_remedy),
        cmocka_unit_test(the_longest_uri_parses_and_cannot_grow),
        cmocka_unit_test(typed_values_name_their_key_when_they_are_wrong),
        cmocka_unit_test(edits_keep_the_order_and_never_run_out_of_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
