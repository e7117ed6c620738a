#include "fuzz/sbe_sample.h"

#include "base/file.h"
#include "base/text.h"
#include "fuzz/fuzz.h"
#include "sbe/arrow.h"

#define BYTE(name) "<type name='" name "' primitiveType='uint8'/>"
#define COUNTS BYTE("numGroups") BYTE("numVarDataFields")
#define DATA(name, more)                                                                           \
    "<composite name='" name                                                                       \
    "'>" BYTE("length") "<type name='varData' primitiveType='uint8' length='0' " more              \
                        "/></composite>"

/* clang-format off */
const char sbe_sample_schema[] =
    "<messageSchema id='1' version='1' byteOrder='bigEndian'><types>"
    "<composite name='messageHeader'>"
        BYTE("blockLength") BYTE("templateId") BYTE("schemaId") BYTE("version") COUNTS "</composite>"
    "<composite name='groupSizeEncoding'>"
        BYTE("blockLength") "<type name='numInGroup' primitiveType='uint32'/>" COUNTS "</composite>"
    DATA("b", "") DATA("u", "characterEncoding='UTF-8'") DATA("w", "characterEncoding='UTF-16'")
    "<enum name='e' encodingType='char'><validValue name='a'>A</validValue></enum>"
    "<set name='s' encodingType='uint8'><choice name='a'>1</choice></set>"
    "<type name='t' primitiveType='char' length='2' presence='optional'/>"
    "<type name='l' primitiveType='char' length='2' characterEncoding='Shift_JIS'/>"
    "<type name='a' primitiveType='int16' length='2' presence='optional' nullValue='-1'/>"
    "<composite name='c'><type name='m' primitiveType='float' presence='optional'/>"
        "<type name='k' primitiveType='int8' presence='constant'>-2</type>"
        "<ref name='e' type='e' offset='5' sinceVersion='1'/></composite>"
    "</types><message name='M' id='1'>"
    "<field name='t' type='t'/><field name='l' type='l'/><field name='s' type='s'/>"
    "<field name='k' type='e' presence='constant' valueRef='e.a'/><field name='c' type='c'/>"
    "<group name='g'><field name='a' type='a' sinceVersion='1'/><group name='h'/>"
        "<data name='u' type='u'/></group>"
    "<group name='i' sinceVersion='1'><field name='c' type='c' presence='optional'/></group>"
    "<data name='b' type='b'/><data name='w' type='w' sinceVersion='1'/>"
    "</message></messageSchema>";

static const char message[] =
    "\x0b\1\1\1\2\2" "ab\x88\xa0\3\x3f\x80\0\0\0A"
    "\4\0\0\0\1\1\1" "\0\1\xff\xff" "\0\0\0\0\2\0\0" "\2\xc3\xa9"
    "\6\0\0\0\1\0\0" "\x7f\xc0\0\0\0B"
    "\1\xff" "\4\xfe\xff\0a";
/* clang-format on */
const struct lgn_span sbe_sample_message = {message, sizeof message - 1};

int sbe_sample_open(struct lgn_schema **schema, struct lgn_span xml)
{
    char path[PATH_MAX];
    fuzz_check(lgn_path_join(path, fuzz_directory(), "s") == 0);
    FILE *file = fopen(path, "wb");
    fuzz_check(file && fwrite(xml.bytes, 1, xml.length, file) == xml.length && fclose(file) == 0);
    return lgn_schema_open(schema, path);
}

static void check_offsets(char format, const struct ArrowArray *array)
{
    const int64_t *offsets = array->buffers[1];
    fuzz_check(offsets[0] == 0);
    for (int64_t i = 0; i < array->length; i++) {
        fuzz_check(offsets[i] <= offsets[i + 1]);
        fuzz_check(format != 'U' ||
                   lgn_is_utf8((struct lgn_span){(const char *)array->buffers[2] + offsets[i],
                                                 (size_t)(offsets[i + 1] - offsets[i])}));
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static void check(const struct ArrowSchema *type, const struct ArrowArray *array, int64_t length)
{
    fuzz_check(array->length == length && array->n_children == type->n_children);
    if (*type->format == 'n')
        return;
    const uint8_t *validity = array->buffers[0];
    int64_t nulls = 0;
    for (int64_t i = 0; validity && i < length; i++)
        nulls += !(validity[i / 8] >> i % 8 & 1);
    fuzz_check(nulls == array->null_count);
    const bool is_list = strcmp(type->format, "+L") == 0;
    if (is_list || strchr("UZ", *type->format))
        check_offsets(*type->format, array);
    for (int64_t i = 0; i < array->n_children; i++)
        check(type->children[i], array->children[i],
              is_list ? ((const int64_t *)array->buffers[1])[length] : length);
}

void sbe_sample_decode(const struct lgn_schema *schema, struct lgn_span bytes)
{
    const struct lgn_recorded_message whole = {.data = bytes.bytes, .length = bytes.length};
    struct lgn_schema_header header;
    if (lgn_schema_identify(schema, &whole, &header) < 0 || header.type == LGN_UNKNOWN_TYPE)
        return;
    /* It ends where its allocation does, so that a sanitizer sees any read past it. */
    char *half = malloc(bytes.length / 2 + 1);
    fuzz_check(half);
    memcpy(half + 1, bytes.bytes, bytes.length / 2);
    const struct lgn_recorded_message messages[] = {
        whole, {.data = half + 1, .length = bytes.length / 2}, whole};
    struct lgn_decoder *decoder = NULL;
    fuzz_check(lgn_decoder_open(&decoder, schema, header.type, NULL, 0) == 0);
    int rows = 0;
    for (int next = 0; next < 3;) {
        const int rc = lgn_decoder_add(decoder, messages + next, 3 - next);
        fuzz_check(rc > 0 || (rc == -EPROTO && strstr(lgn_errmsg(), "position")));
        rows += rc > 0 ? rc : 0;
        next += rc > 0 ? rc : 1;
    }
    struct ArrowSchema type;
    struct ArrowArray array;
    fuzz_check(lgn_decoder_describe(decoder, &type) == 0 && lgn_decoder_take(decoder, &array) == 0);
    lgn_decoder_close(decoder);
    free(half);
    check(&type, &array, rows);
    type.release(&type);
    array.release(&array);
}
