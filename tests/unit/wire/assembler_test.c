#include "support/test.h"

#include "wire/assembler.h"

/* Adds a 64-byte frame whose payload is 32 copies of `fill`. */
static bool add(struct lgn_assembler *assembler, int32_t term_offset, uint8_t flags, char fill)
{
    struct lgn_frame frame[2] = {{.flags = flags, .term_offset = term_offset}};
    memset(&frame[1], fill, sizeof frame[1]);
    return lgn_assembler_add(assembler, frame, sizeof frame);
}

static void only_adjacent_fragments_from_begin_to_end_make_a_message(void **state)
{
    struct lgn_assembler assembler;
    assert_ok(lgn_assembler_init(&assembler, 96));
    assert_false(add(&assembler, 0, LGN_FRAME_END, 'a'));

    assert_false(add(&assembler, 64, LGN_FRAME_BEGIN, 'b'));
    assert_false(add(&assembler, 192, LGN_FRAME_END, 'c'));

    assert_false(add(&assembler, 256, LGN_FRAME_BEGIN, 'd'));
    assert_false(add(&assembler, 320, LGN_FRAME_BEGIN, 'e'));
    assert_false(add(&assembler, 384, 0, 'f'));
    assert_true(add(&assembler, 448, LGN_FRAME_END, 'g'));
    assert_int_equal(assembler.length, 96);
    assert_true(assembler.bytes[0] == 'e' && assembler.bytes[32] == 'f' &&
                assembler.bytes[95] == 'g');
    lgn_assembler_free(&assembler);
}

static void a_message_over_the_limit_is_dropped(void **state)
{
    struct lgn_assembler assembler;
    assert_ok(lgn_assembler_init(&assembler, 64));
    assert_false(add(&assembler, 0, LGN_FRAME_BEGIN, 'a'));
    assert_false(add(&assembler, 64, 0, 'b'));
    assert_false(add(&assembler, 128, LGN_FRAME_END, 'c'));
    lgn_assembler_free(&assembler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_adjacent_fragments_from_begin_to_end_make_a_message),
        cmocka_unit_test(a_message_over_the_limit_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
