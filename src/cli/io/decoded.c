/* The fields are written here, since Jansson holds no uint64 and gives every double 17 digits. */
#include "cli/io/decoded.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/io/terminal.h"
#include "sbe/decoder.h"

struct lgn_cli_decoding {
    struct lgn_schema *schema;
    struct lgn_map decoders; /* By type, each made when it is first needed. */
    bool has_told_of_unknown;
    int failure;
    char cause[LGN_ERROR_TEXT_MAX];
};

int lgn_cli_decoding_open(struct lgn_cli_decoding **decoding, const char *schema_path)
{
    *decoding = calloc(1, sizeof **decoding);
    return *decoding ? lgn_schema_open(&(*decoding)->schema, schema_path) : lgn_fail_no_memory();
}

void lgn_cli_decoding_close(struct lgn_cli_decoding *decoding)
{
    if (!decoding)
        return;
    struct lgn_decoder *decoder;
    LGN_MAP_EACH (decoder, &decoding->decoders)
        lgn_decoder_close(decoder);
    lgn_map_free(&decoding->decoders);
    lgn_schema_close(decoding->schema);
    free(decoding);
}

static void put(struct lgn_cli_output *output, const char *text)
{
    lgn_cli_output_bytes(output, lgn_span_of(text));
}

static void put_string(struct lgn_cli_output *output, struct lgn_span text)
{
    for (size_t i = 0; i < text.length; i++) {
        const char letter = text.bytes[i];
        if (letter < ' ' || letter > '~' || letter == '"' || letter == '\\') {
            lgn_cli_output_json(output, json_stringn_nocheck(text.bytes, text.length), 0);
            return;
        }
    }
    put(output, "\"");
    lgn_cli_output_bytes(output, text);
    put(output, "\"");
}

static void put_integer(struct lgn_cli_output *output, uint64_t magnitude, bool is_negative)
{
    char text[24], *const end = text + sizeof text, *at = end;
    do
        *--at = (char)('0' + magnitude % 10);
    while ((magnitude /= 10) > 0);
    if (is_negative)
        *--at = '-';
    lgn_cli_output_bytes(output, (struct lgn_span){at, (size_t)(end - at)});
}

/* With no more digits than it takes to be read back as the same number. */
static void put_real(struct lgn_cli_output *output, double value, bool is_float)
{
    if (isnan(value) || isinf(value)) {
        const char *infinity = value < 0 ? "\"-Infinity\"" : "\"Infinity\"";
        put(output, isnan(value) ? "\"NaN\"" : infinity);
        return;
    }
    char text[32];
    for (int digits = is_float ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        lgn_format(text, sizeof text, "%.*g", digits, value);
        if ((is_float ? strtof(text, NULL) : strtod(text, NULL)) == value)
            break;
    }
    put(output, text);
    if (!strpbrk(text, ".e"))
        put(output, ".0"); /* Or a reader would take it for an integer, and -0.0 for 0. */
}

static void put_number(struct lgn_cli_output *output, const struct lgn_sbe_primitive *primitive,
                       const uint8_t *at)
{
    const uint64_t bits = lgn_sbe_load(at, primitive->width, false);
    const uint64_t sign = UINT64_C(1) << (8 * primitive->width - 1);
    if (primitive->kind == LGN_SBE_REAL && primitive->width == sizeof(float))
        put_real(output, *(const float *)at, true);
    else if (primitive->kind == LGN_SBE_REAL)
        put_real(output, *(const double *)at, false);
    else if (primitive->kind == LGN_SBE_SIGNED && (bits & sign))
        put_integer(output, 2 * sign - bits, true);
    else
        put_integer(output, bits, false);
}

// NOLINTBEGIN(misc-no-recursion): no deeper than LGN_SBE_DEPTH_MAX.

static void put_value(struct lgn_cli_output *output, const struct lgn_sbe_column *column,
                      size_t index);

static void put_object(struct lgn_cli_output *output, const struct lgn_sbe_column *column,
                       size_t index)
{
    put(output, "{");
    for (size_t i = 0; i < column->field->children.count; i++) {
        if (i > 0)
            put(output, ",");
        put_string(output, lgn_span_of(column->children[i].field->name));
        put(output, ":");
        put_value(output, &column->children[i], index);
    }
    put(output, "}");
}

static void put_array(struct lgn_cli_output *output, const struct lgn_sbe_column *items,
                      size_t start, size_t end)
{
    put(output, "[");
    for (size_t i = start; i < end; i++) {
        if (i > start)
            put(output, ",");
        put_value(output, items, i);
    }
    put(output, "]");
}

static void put_value(struct lgn_cli_output *output, const struct lgn_sbe_column *column,
                      size_t index)
{
    const struct lgn_sbe_field *field = column->field;
    if (!lgn_sbe_is_valid(column, index) ||
        (lgn_sbe_is_struct(field) && field->children.count == 0)) {
        put(output, "null");
    } else if (field->kind == LGN_SBE_NUMBER) {
        put_number(output, field->primitive,
                   column->values.bytes + index * field->primitive->width);
    } else if (lgn_sbe_is_struct(field)) {
        put_object(output, column, index);
    } else {
        const size_t start = lgn_sbe_offset(column, index), end = lgn_sbe_offset(column, index + 1);
        if (lgn_sbe_is_list(field)) {
            put_array(output, column->children, start, end);
            return;
        }
        const struct lgn_span span = {(const char *)column->values.bytes + start, end - start};
        if (field->kind == LGN_SBE_BYTES)
            lgn_cli_output_json(output, lgn_cli_json_base64(span), 0);
        else
            put_string(output, span);
    }
}

// NOLINTEND(misc-no-recursion)

static int decode(struct lgn_cli_decoding *decoding, int type,
                  const struct lgn_recorded_message *message, struct lgn_decoder **decoder)
{
    *decoder = lgn_map_get(&decoding->decoders, type);
    if (!*decoder) {
        const int rc = lgn_decoder_open(decoder, decoding->schema, type, NULL, 0);
        if (rc < 0)
            return rc;
        if (lgn_map_put(&decoding->decoders, type, *decoder) < 0) {
            lgn_decoder_close(*decoder);
            return -ENOMEM;
        }
    }
    lgn_sbe_column_truncate(&(*decoder)->block, 0);
    return lgn_decoder_add(*decoder, message, 1);
}

static void tell_of_unknown(struct lgn_cli_output *output, struct lgn_cli_decoding *decoding,
                            const struct lgn_schema_header *header)
{
    if (decoding->has_told_of_unknown)
        return;
    decoding->has_told_of_unknown = true;
    lgn_cli_output_flush(output);
    lgn_cli_say("The schema lacks template %" PRId64 " of version %" PRId64
                ", so such messages are "
                "printed undecoded. Use the sender's schema to decode them.",
                header->template_id, header->version);
}

static int print(struct lgn_cli_output *output, struct lgn_cli_decoding *decoding,
                 const struct lgn_recorded_message *message)
{
    struct lgn_schema_header header;
    struct lgn_decoder *decoder = NULL;
    int rc = lgn_schema_identify(decoding->schema, message, &header);
    if (rc == 0 && header.type != LGN_UNKNOWN_TYPE)
        rc = decode(decoding, header.type, message, &decoder);
    if (rc < 0)
        return rc;
    if (!decoder)
        tell_of_unknown(output, decoding, &header);

    output->count++;
    put(output, "{");
    lgn_cli_output_json(output, lgn_cli_json_envelope(message), JSON_EMBED);
    put(output, ",\"template_id\":");
    put_integer(output, (uint64_t)header.template_id, false);
    put(output, ",\"version\":");
    put_integer(output, (uint64_t)header.version, false);
    if (decoder) {
        put(output, ",\"message\":");
        put_string(output, lgn_span_of(decoder->block.field->name));
        put(output, ",\"fields\":");
        put_object(output, &decoder->block, 0);
    } else {
        put(output, ",\"message\":null,\"fields\":null,\"base64\":");
        lgn_cli_output_json(
            output, lgn_cli_json_base64((struct lgn_span){message->data, message->length}), 0);
    }
    put(output, "}\n");
    return 0;
}

void lgn_cli_output_decoded(struct lgn_cli_output *output, struct lgn_cli_decoding *decoding,
                            const struct lgn_recorded_message *message)
{
    if (decoding->failure < 0 || output->failure < 0)
        return;
    decoding->failure = print(output, decoding, message);
    if (decoding->failure < 0)
        lgn_format(decoding->cause, sizeof decoding->cause, "%s", lgn_errmsg());
}

int lgn_cli_decoding_check(const struct lgn_cli_decoding *decoding, int result)
{
    return decoding && decoding->failure < 0 ? lgn_fail(decoding->failure, "%s", decoding->cause)
                                             : result;
}
