#include "support/test.h"

#include "wire/archive_channel.h"
#include "wire/archive_counter.h"

static const char *strip(const char *channel)
{
    static char stripped[LGN_URI_MAX + 1];
    assert_ok(lgn_channel_strip(stripped, lgn_span_of(channel)));
    return stripped;
}

static bool clash(const char *a, int32_t a_stream, const char *b, int32_t b_stream)
{
    struct lgn_uri uri;
    char keys[2][LGN_SUBSCRIPTION_KEY_MAX];
    assert_ok(lgn_uri_parse(&uri, lgn_span_of(a)));
    lgn_recording_subscription_key(keys[0], &uri, a_stream);
    assert_ok(lgn_uri_parse(&uri, lgn_span_of(b)));
    lgn_recording_subscription_key(keys[1], &uri, b_stream);
    return strcmp(keys[0], keys[1]) == 0;
}

static void stripping_keeps_some_parameters_in_a_fixed_order(void **state)
{
    assert_string_equal(strip("aeron:udp?alias=a|term-length=64k|endpoint=h:1"),
                        "aeron:udp?endpoint=h:1|alias=a");
    assert_string_equal(strip("aeron-spy:aeron:udp?rcv-wnd=64k|session-id=-5|tags=1,2|ssc=true"),
                        "aeron:udp?tags=1,2|session-id=-5|rcv-wnd=65536");
    assert_string_equal(strip("aeron:ipc?mtu=8k"), "aeron:ipc");
    char stripped[LGN_URI_MAX + 1];
    assert_fails(lgn_channel_strip(stripped, lgn_span_of("aeron:udp?so-rcvbuf=big")), -EINVAL,
                 "so-rcvbuf");
}

static void subscriptions_clash_by_address_session_and_stream_alone(void **state)
{
    assert_true(clash("aeron:udp?endpoint=h:1|tags=3", 1,
                      "aeron-spy:aeron:udp?tags=3|alias=x|endpoint=h:1", 1));
    assert_false(clash("aeron:ipc", 1, "aeron:ipc", 2));
    assert_false(clash("aeron:ipc?tags=1", 1, "aeron:udp?tags=1", 1));
    assert_false(clash("aeron:ipc", 1, "aeron:ipc?session-id=4", 1));
    assert_false(clash("aeron:udp?endpoint=h:1", 1, "aeron:udp?control=h:1", 1));
}

static void a_counter_key_has_the_archive_id_directly_after_the_source(void **state)
{
    uint8_t bytes[LGN_RECORDING_KEY_MAX];
    struct lgn_recording_key key = {
        .recording_id = 3, .archive_id = 77, .session_id = -9, .source = lgn_span_of("aeron:ipc")};
    assert_int_equal(lgn_recording_key_encode(&key, bytes), 33);
    assert_int_equal(lgn_get_i32(bytes + 8), -9);
    assert_int_equal(lgn_get_i64(bytes + 25), 77);

    const char long_source[200] = {0};
    key.source = (struct lgn_span){long_source, sizeof long_source};
    assert_int_equal(lgn_recording_key_encode(&key, bytes), LGN_RECORDING_KEY_MAX);
    key = (struct lgn_recording_key){0};
    assert_true(lgn_recording_key_decode(&key, bytes));
    assert_true(key.recording_id == 3 && key.archive_id == 77 && key.source.length == 88);
    lgn_put_i32(bytes + 12, 89);
    assert_false(lgn_recording_key_decode(&key, bytes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stripping_keeps_some_parameters_in_a_fixed_order),
        cmocka_unit_test(subscriptions_clash_by_address_session_and_stream_alone),
        cmocka_unit_test(a_counter_key_has_the_archive_id_directly_after_the_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
