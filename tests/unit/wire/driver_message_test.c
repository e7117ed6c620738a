#include "support/test.h"

#include "wire/driver_message.h"

static uint8_t bytes[LGN_DRIVER_MESSAGE_MAX];

static void a_second_text_starts_on_a_multiple_of_four(void **state)
{
    const struct lgn_command command = {.type = LGN_ADD_COUNTER,
                                        .client_id = 1,
                                        .correlation_id = 2,
                                        .type_id = 1001,
                                        .key = lgn_span_of("abcde"),
                                        .text = lgn_span_of("label")};
    assert_int_equal(lgn_command_encode(&command, bytes, sizeof bytes), 41);
    assert_memory_equal(bytes + 16, "\xe9\3\0\0\5\0\0\0abcde\0\0\0\5\0\0\0label", 25);

    struct lgn_command decoded;
    assert_ok(lgn_command_decode(&decoded, LGN_ADD_COUNTER, bytes, 41 + 4));
    assert_true(lgn_span_is(decoded.key, "abcde") && lgn_span_is(decoded.text, "label"));
}

static void a_publication_error_has_stock_s_offsets_and_shortest_length(void **state)
{
    const struct lgn_response response = {
        .type = LGN_ON_PUBLICATION_ERROR, .group_tag = -1, .address = {127, 0, 0, 1}, .code = 13};
    assert_int_equal(lgn_response_encode(&response, bytes, sizeof bytes), 72);
    assert_int_equal(lgn_get_i64(bytes + 32), -1);
    assert_int_equal(bytes[44], 127);
    assert_int_equal(lgn_get_i32(bytes + 60), 13);
}

static void a_removal_from_an_older_client_has_no_flags(void **state)
{
    struct lgn_command command = {.type = LGN_REMOVE_PUBLICATION, .registration_id = 5, .flags = 1};
    assert_int_equal(lgn_command_encode(&command, bytes, sizeof bytes), 32);
    assert_ok(lgn_command_decode(&command, LGN_REMOVE_PUBLICATION, bytes, 24));
    assert_true(command.registration_id == 5 && command.flags == 0);
}

static void a_message_cut_anywhere_is_refused(void **state)
{
    struct lgn_response response = {.type = LGN_ON_AVAILABLE_IMAGE,
                                    .text = lgn_span_of("/a/log"),
                                    .source = lgn_span_of("aeron:ipc")};
    const int length = lgn_response_encode(&response, bytes, sizeof bytes);
    assert_fails(lgn_response_encode(&response, bytes, length - 1), -EMSGSIZE, "shorten");
    assert_ok(lgn_response_encode(&response, bytes, length));
    for (int cut = 0; cut < length; cut++)
        assert_int_equal(lgn_response_decode(&response, LGN_ON_AVAILABLE_IMAGE, bytes, cut),
                         -EBADMSG);

    lgn_put_i32(bytes + 28, -1);
    assert_int_equal(lgn_response_decode(&response, LGN_ON_AVAILABLE_IMAGE, bytes, length),
                     -EBADMSG);
}

static void an_unknown_command_still_says_whom_to_answer(void **state)
{
    struct lgn_command command;
    lgn_put_i64(bytes + 8, 77);
    assert_int_equal(lgn_command_decode(&command, 0x40, bytes, 16), -ENOTSUP);
    assert_int_equal(command.correlation_id, 77);
    assert_int_equal(lgn_command_decode(&command, INT32_MIN, bytes, 16), -ENOTSUP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_text_starts_on_a_multiple_of_four),
        cmocka_unit_test(a_publication_error_has_stock_s_offsets_and_shortest_length),
        cmocka_unit_test(a_removal_from_an_older_client_has_no_flags),
        cmocka_unit_test(a_message_cut_anywhere_is_refused),
        cmocka_unit_test(an_unknown_command_still_says_whom_to_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
