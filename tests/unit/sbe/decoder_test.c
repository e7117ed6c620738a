#include "support/test.h"

#include <longeron/schema.h>
#include <stdio.h>

#include "sbe/arrow.h"

#define BYTE(name) "<type name='" name "' primitiveType='uint8'/>"

/* clang-format off */
static const char xml[] =
    "<messageSchema><types>"
    "<composite name='messageHeader'>" BYTE("blockLength") BYTE("templateId") "</composite>"
    "<composite name='groupSizeEncoding'>"
        BYTE("blockLength") "<type name='numInGroup' primitiveType='uint32'/></composite>"
    "<composite name='text'>"
        BYTE("length") "<type name='varData' primitiveType='char' length='0'/></composite>"
    "</types>"
    "<message name='Note' id='1'><field name='n' type='uint8' presence='optional'/>"
        "<data name='a' type='text'/><data name='b' type='text'/></message>"
    "<message name='Tally' id='2'><group name='marks'/></message>"
    "</messageSchema>";
/* clang-format on */

enum { NOTE, TALLY };

#define MESSAGE(bytes) ((struct lgn_recorded_message){.data = (bytes), .length = sizeof(bytes) - 1})

static struct lgn_schema *schema;

static int open_schema(void **state)
{
    char path[PATH_MAX];
    assert_ok(lgn_path_join(path, test_memory_directory(), "schema.xml"));
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(xml, file) >= 0 && fclose(file) == 0);
    assert_ok(lgn_schema_open(&schema, path));
    return 0;
}

static int close_schema(void **state)
{
    lgn_schema_close(schema);
    return 0;
}

static int64_t end_of(const struct ArrowArray *array)
{
    return ((const int64_t *)array->buffers[1])[array->length];
}

static void a_misfit_keeps_the_rows_before_it_and_leaves_nothing_behind(void **state)
{
    enum { COUNT = 600, BAD = 301 };
    struct lgn_recorded_message messages[COUNT];
    for (int i = 0; i < COUNT; i++)
        messages[i] = i % 3 ? MESSAGE("\1\1\7\2ab\1c") : MESSAGE("\1\1\xff\2ab\1c");
    /* Its first two columns are made before the third is found to be invalid. */
    messages[BAD] = MESSAGE("\1\1\xff\3xyz\1\x80");
    messages[BAD].recording_id = 4;
    messages[BAD].position = 9664;
    struct lgn_decoder *decoder;
    assert_ok(lgn_decoder_open(&decoder, schema, NOTE, NULL, 0));

    assert_int_equal(lgn_decoder_add(decoder, messages, COUNT), BAD);
    assert_fails(lgn_decoder_add(decoder, messages + BAD, COUNT - BAD), -EPROTO,
                 "Note message that ends at position 9664 of recording 4");
    assert_int_equal(lgn_decoder_add(decoder, messages + BAD + 1, COUNT - BAD - 1),
                     COUNT - BAD - 1);

    struct ArrowArray array;
    assert_ok(lgn_decoder_take(decoder, &array));
    lgn_decoder_close(decoder);
    assert_int_equal(array.length, COUNT - 1);
    assert_int_equal(array.children[0]->null_count, COUNT / 3);
    assert_int_equal(end_of(array.children[1]), 2 * (COUNT - 1));
    assert_null(memchr(array.children[1]->buffers[2], 'x', 2 * (COUNT - 1)));
    array.release(&array);
}

static void only_the_fields_chosen_are_decoded_in_the_order_chosen(void **state)
{
    struct lgn_decoder *decoder;
    assert_fails(lgn_decoder_open(&decoder, schema, 2, NULL, 0), -EINVAL, "no type 2");
    assert_fails(lgn_decoder_open(&decoder, schema, NOTE, (int[]){3}, 1), -EINVAL, "3 fields");
    assert_fails(lgn_decoder_open(&decoder, schema, NOTE, (int[]){1, 1}, 2), -EINVAL, "once");
    assert_ok(lgn_decoder_open(&decoder, schema, NOTE, (int[]){2, 0}, 2));

    assert_int_equal(lgn_decoder_add(decoder, &MESSAGE("\1\1\7\1\x80\1c"), 1), 1);
    assert_fails(lgn_decoder_add(decoder, &MESSAGE("\0\2\0\0\0\0\0"), 1), -EPROTO, "another type");

    struct ArrowSchema type;
    struct ArrowArray array;
    assert_ok(lgn_decoder_describe(decoder, &type));
    assert_ok(lgn_decoder_take(decoder, &array));
    assert_int_equal(lgn_decoder_size(decoder), 0);
    lgn_decoder_close(decoder);
    assert_int_equal(type.n_children, 2);
    assert_string_equal(type.children[0]->name, "b");
    assert_string_equal(type.children[1]->format, "C");
    struct ArrowArray moved = *array.children[0];
    array.children[0]->release = NULL;
    array.release(&array);
    assert_memory_equal(moved.buffers[2], "c", 1);
    moved.release(&moved);
    type.release(&type);
}

static void one_call_adds_a_bounded_amount(void **state)
{
    const struct lgn_recorded_message many = MESSAGE("\0\2\0\0\0\x09\0"); /* 589,824 entries. */
    struct lgn_decoder *decoder;
    assert_ok(lgn_decoder_open(&decoder, schema, TALLY, NULL, 0));

    assert_int_equal(lgn_decoder_add(decoder, (struct lgn_recorded_message[]){many, many, many}, 3),
                     2);
    assert_fails(lgn_decoder_add(decoder, &MESSAGE("\0\2\0\xff\xff\xff\xff"), 1), -EPROTO,
                 "4294967295 of marks");

    lgn_decoder_close(decoder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_misfit_keeps_the_rows_before_it_and_leaves_nothing_behind),
        cmocka_unit_test(only_the_fields_chosen_are_decoded_in_the_order_chosen),
        cmocka_unit_test(one_call_adds_a_bounded_amount),
    };
    return cmocka_run_group_tests(tests, open_schema, close_schema);
}
