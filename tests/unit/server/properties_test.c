#include "support/test.h"

#include "base/text.h"
#include "server/settings/properties.h"

static char seen[1024];

static int note(void *context, const char *name, const char *value, int line)
{
    const size_t used = strlen(seen);
    lgn_format(seen + used, sizeof seen - used, "%d[%s][%s]", line, name, value);
    return 0;
}

static int parse(const char *bytes, size_t length)
{
    seen[0] = '\0';
    return lgn_properties_parse((struct lgn_span){bytes, length}, "file", note, NULL);
}

#define PARSE(literal) parse(literal, sizeof(literal) - 1)
#define assert_parses(literal, expected)                                                           \
    do {                                                                                           \
        assert_ok(PARSE(literal));                                                                 \
        assert_string_equal(seen, expected);                                                       \
    } while (0)

static void a_name_ends_at_an_equals_sign_a_colon_or_a_blank(void **state)
{
    assert_parses("a=1\n b : 2\n\tc  3\nd\ne==x:y|z=1 # kept\nf\\=g\\ h=4",
                  "1[a][1]2[b][2]3[c][3]4[d][]5[e][=x:y|z=1 # kept]6[f=g h][4]");
}

static void comments_and_blank_lines_are_skipped_and_never_continued(void **state)
{
    assert_parses("# one \\\na=1\n  ! two\n \f\n\nb=2\n#", "2[a][1]6[b][2]");
    assert_parses("", "");
}

static void every_kind_of_line_ending_counts_once(void **state)
{
    assert_parses("a=1\r\nb=2\rc=3\n\r\nd=4", "1[a][1]2[b][2]3[c][3]5[d][4]");
}

static void a_final_backslash_continues_a_line_unless_it_is_escaped(void **state)
{
    assert_parses("a=1\\\r\n   #2\\\n\nb=x\\\\\nc\\\n d=3\\", "1[a][1#2]4[b][x\\]5[cd][3]");
}

static void escapes_become_utf8(void **state)
{
    assert_parses("a=\\t\\n\\r\\f\\:\\q\\u00e9\\u20AC\\ud83d\\ude00", "1[a][\t\n\r\f:qé€😀]");
    assert_fails(PARSE("\na=C:\\users"), -EINVAL, "file:2: \\u needs");
    assert_fails(PARSE("a=\\u00"), -EINVAL, "file:1");
    assert_fails(PARSE("a=\\ud83d"), -EINVAL, "file:1: cannot read \\uD83D");
    assert_fails(PARSE("a=\\ude00"), -EINVAL, "file:1: cannot read \\uDE00");
    assert_fails(PARSE("a=\\u0000"), -EINVAL, "file:1");
}

static void each_encoding_gives_the_same_text(void **state)
{
    assert_parses("k=\xC3\xA9", "1[k][é]");
    assert_parses("\xEF\xBB\xBFk=\xC3\xA9", "1[k][é]");
    assert_parses("k=\xE9", "1[k][é]");
    assert_parses("\xFF\xFEk\0=\0\xE9\0", "1[k][é]");
    assert_parses("\xFE\xFF\0k\0=\0\xE9", "1[k][é]");
    assert_parses("\xFF\xFEk\0=\0\x3D\xD8\0\xDE", "1[k][😀]");
    assert_parses("# \xE9\nk=\xC3\xA9\nl=\xE9", "2[k][é]3[l][é]");
    assert_fails(PARSE("\xFF\xFEk\0=\0x"), -EINVAL, "file: it is not valid UTF-16");
    assert_fails(PARSE("k\0=\0"), -EINVAL, "save it as UTF-8");
}

static void a_directory_and_an_endless_file_are_refused(void **state)
{
    assert_fails(lgn_properties_read(test_disk_directory(), note, NULL), -EISDIR, "directory");
    assert_fails(lgn_properties_read("/dev/zero", note, NULL), -EFBIG, "over 1 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_ends_at_an_equals_sign_a_colon_or_a_blank),
        cmocka_unit_test(comments_and_blank_lines_are_skipped_and_never_continued),
        cmocka_unit_test(every_kind_of_line_ending_counts_once),
        cmocka_unit_test(a_final_backslash_continues_a_line_unless_it_is_escaped),
        cmocka_unit_test(escapes_become_utf8),
        cmocka_unit_test(each_encoding_gives_the_same_text),
        cmocka_unit_test(a_directory_and_an_endless_file_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
