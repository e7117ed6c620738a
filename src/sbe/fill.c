#include "sbe/fill.h"

#include <inttypes.h>

#include "base/assert.h"
#include "base/text.h"

// NOLINTBEGIN(misc-no-recursion): no deeper than LGN_SBE_DEPTH_MAX.

static inline bool has(const struct lgn_sbe_field *field, struct lgn_sbe_row row)
{
    return row.version >= field->since_version && row.length >= field->end;
}

static inline bool is_nan(uint64_t bits, unsigned width)
{
    return width == sizeof(float) ? (bits & INT32_MAX) > 0x7F800000
                                  : (bits & INT64_MAX) > 0x7FF0000000000000;
}

/* There are many NaNs, and where one means null, all do. */
static inline bool has_nan_for_null(const struct lgn_sbe_field *field)
{
    return field->primitive->kind == LGN_SBE_REAL && is_nan(field->null, field->primitive->width);
}

static bool holds_only_nulls(const struct lgn_sbe_field *field, const uint8_t *at)
{
    const unsigned width = field->primitive->width;
    if (field->kind == LGN_SBE_TEXT && !field->encoding && field->size > 0 && *at == 0)
        return true; /* What follows the end of a string means nothing. */
    for (uint32_t offset = 0; offset < field->size; offset += width) {
        const uint64_t bits = lgn_sbe_load(at + offset, width, field->is_big_endian);
        if (has_nan_for_null(field) ? !is_nan(bits, width) : bits != field->null)
            return false;
    }
    return true;
}

/* Every encoder can write an enum's null value, optional or not, unless it has a name. */
static inline bool is_null_of_enum(const struct lgn_sbe_field *field, uint64_t bits)
{
    return bits == field->null || (bits == 0 && field->primitive->kind == LGN_SBE_CHAR);
}

static bool holds_null(const struct lgn_sbe_field *field, struct lgn_sbe_row row);

static inline bool is_null(const struct lgn_sbe_field *field, struct lgn_sbe_row row)
{
    if (!has(field, row))
        return true;
    /* Most are a price's mantissa. */
    if (field->may_be_null && field->kind == LGN_SBE_NUMBER && !has_nan_for_null(field))
        return lgn_sbe_read(field, row.bytes) == field->null;
    return field->may_be_null && holds_null(field, row);
}

static bool holds_null(const struct lgn_sbe_field *field, struct lgn_sbe_row row)
{
    if (field->kind == LGN_SBE_ENUM) {
        const uint64_t bits = lgn_sbe_read(field, row.bytes);
        return is_null_of_enum(field, bits) && !lgn_sbe_map_get(&field->names->by_value, bits);
    }
    if (field->kind != LGN_SBE_COMPOSITE)
        return holds_only_nulls(field, row.bytes + field->offset);
    const struct lgn_sbe_field *member;
    LGN_LIST_EACH (member, &field->children) {
        if (member->end == 0)
            continue;
        if (!is_null(member, row))
            return false;
        if (field->is_optional)
            break;
    }
    return field->end > 0;
}

/* ---- Numbers ---- */

__attribute__((always_inline)) static inline int fill_width(struct lgn_sbe_column *column,
                                                            const struct lgn_sbe_row *rows,
                                                            size_t count, unsigned width,
                                                            bool is_plain)
{
    /* A copy, which the stores below are known to leave alone. */
    const struct lgn_sbe_field field = *column->field;
    const bool nan_is_null = has_nan_for_null(&field);
    uint8_t *out = column->values.bytes + column->values.length;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        bool is_valid = has(&field, rows[i]);
        if (is_plain && LGN_LIKELY(is_valid)) {
            bits = lgn_sbe_load(rows[i].bytes + field.offset, width, false);
        } else if (is_valid) {
            bits = lgn_sbe_load(lgn_sbe_locate(&field, rows[i].bytes), width, field.is_big_endian);
            is_valid =
                !field.is_optional || (nan_is_null ? !is_nan(bits, width) : bits != field.null);
        }
        memcpy(out + i * width, &bits, width);
        if (LGN_UNLIKELY(!is_valid) && lgn_sbe_set_null(column, column->length + i) < 0)
            return -ENOMEM;
    }
    column->values.length += count * width;
    return 0;
}

static int fill_numbers(struct lgn_sbe_column *column, const struct lgn_sbe_row *rows, size_t count)
{
    const struct lgn_sbe_field *field = column->field;
    if (lgn_sbe_reserve(&column->values, count * field->primitive->width) < 0)
        return -ENOMEM;
    const bool is_plain = !field->is_optional && !field->is_big_endian && !field->constant;
#define FILL(width)                                                                                \
    (is_plain ? fill_width(column, rows, count, width, true)                                       \
              : fill_width(column, rows, count, width, false))
    switch (field->primitive->width) {
    case 1:
        return FILL(1);
    case 2:
        return FILL(2);
    case 4:
        return FILL(4);
    default:
        return FILL(8);
    }
#undef FILL
}

/* ---- Text, bytes and names ---- */

/* Returns where the ends of so many more values go, or NULL. */
static int64_t *add_offsets(struct lgn_sbe_column *column, size_t count)
{
    struct lgn_sbe_buffer *offsets = &column->offsets;
    if (lgn_sbe_reserve(offsets, (count + 1) * sizeof(int64_t)) < 0)
        return NULL;
    LGN_ASSERT(offsets->length == 0 || offsets->length == (column->length + 1) * sizeof(int64_t));
    lgn_put_i64(offsets->bytes, 0);
    offsets->length = (column->length + 1 + count) * sizeof(int64_t);
    return (int64_t *)offsets->bytes + column->length + 1;
}

static inline int put(struct lgn_sbe_buffer *values, struct lgn_span span)
{
    if (lgn_sbe_reserve(values, span.length) < 0)
        return -ENOMEM;
    memcpy(values->bytes + values->length, span.bytes, span.length);
    values->length += span.length;
    return 0;
}

static int refuse_text(const struct lgn_sbe_field *field)
{
    return lgn_fail(-EPROTO,
                    "%s is not valid %s; correct its type's characterEncoding, or for bytes remove "
                    "that and give the type semanticType=\"data\"",
                    field->name, field->encoding ? field->encoding : "ASCII or UTF-8");
}

static int put_converted(struct lgn_sbe_column *column, struct lgn_span text)
{
    enum { MOST_GROWTH = 12 }; /* Some Indic encodings have four letters in a byte. */
    struct lgn_sbe_buffer *values = &column->values;
    size_t room = MOST_GROWTH * text.length;
    if (lgn_sbe_reserve(values, room) < 0)
        return -ENOMEM;
    char *const start = (char *)values->bytes + values->length, *end = start;
    bool is_valid =
        iconv(column->converter, (char **)&text.bytes, &text.length, &end, &room) != (size_t)-1;
    iconv(column->converter, NULL, NULL, &end, &room); /* The next starts afresh. */
    /* Only now can the end of a fixed string be told from half of a wide character. */
    char *terminator = column->field->header ? NULL : memchr(start, 0, (size_t)(end - start));
    if (!is_valid && !terminator)
        return refuse_text(column->field);
    values->length += (size_t)((terminator ? terminator : end) - start);
    return 0;
}

static bool is_ascii(const uint8_t *bytes, size_t length)
{
    uint64_t bits = 0;
    size_t i = 0;
    for (; i + sizeof bits <= length; i += sizeof bits)
        bits |= (uint64_t)lgn_get_i64(bytes + i);
    for (; i < length; i++)
        bits |= bytes[i];
    return (bits & 0x8080808080808080) == 0;
}

static int check_text(const struct lgn_sbe_column *column, const int64_t *ends, size_t count)
{
    const uint8_t *bytes = column->values.bytes;
    if (!bytes || is_ascii(bytes + ends[-1], column->values.length - (size_t)ends[-1]))
        return 0;
    for (const int64_t *end = ends; end < ends + count; end++)
        if (!lgn_is_utf8(
                (struct lgn_span){(const char *)bytes + end[-1], (size_t)(*end - end[-1])}))
            return refuse_text(column->field);
    return 0;
}

static int fill_strings(struct lgn_sbe_column *column, const struct lgn_sbe_row *rows, size_t count)
{
    const struct lgn_sbe_field *field = column->field;
    const bool ends_at_nul = field->kind == LGN_SBE_TEXT && !field->header && !field->encoding;
    int64_t *ends = add_offsets(column, count);
    int rc = ends ? 0 : -ENOMEM;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        if (is_null(field, rows[i])) {
            rc = lgn_sbe_set_null(column, column->length + i);
        } else {
            struct lgn_span span = {(const char *)lgn_sbe_locate(field, rows[i].bytes),
                                    field->header ? rows[i].length : field->size};
            if (ends_at_nul)
                span.length = strnlen(span.bytes, span.length);
            rc = field->encoding ? put_converted(column, span) : put(&column->values, span);
        }
        ends[i] = (int64_t)column->values.length;
    }
    return rc == 0 && field->kind == LGN_SBE_TEXT ? check_text(column, ends, count) : rc;
}

/* No name has brackets, so this is never mistaken for one. */
static int put_unknown(struct lgn_sbe_buffer *values, const struct lgn_sbe_field *field,
                       uint64_t bits)
{
    char text[32];
    const unsigned shift = 64 - 8 * field->primitive->width;
    const bool is_enum = field->kind == LGN_SBE_ENUM;
    if (is_enum && field->primitive->kind == LGN_SBE_CHAR && bits >= ' ' && bits <= '~')
        lgn_format(text, sizeof text, "unknown('%c')", (char)bits);
    else if (is_enum && field->primitive->kind == LGN_SBE_SIGNED)
        lgn_format(text, sizeof text, "unknown(%" PRId64 ")", (int64_t)(bits << shift) >> shift);
    else
        lgn_format(text, sizeof text, "unknown(%" PRIu64 ")", bits);
    return put(values, lgn_span_of(text));
}

static int fill_enums(struct lgn_sbe_column *column, const struct lgn_sbe_row *rows, size_t count)
{
    const struct lgn_sbe_field *field = column->field;
    int64_t *ends = add_offsets(column, count);
    int rc = ends ? 0 : -ENOMEM;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        const bool is_there = has(field, rows[i]);
        const uint64_t bits = is_there ? lgn_sbe_read(field, rows[i].bytes) : 0;
        const struct lgn_span *name = lgn_sbe_map_get(&field->names->by_value, bits);
        if (is_there && name)
            rc = put(&column->values, *name);
        else if (is_there && !is_null_of_enum(field, bits))
            rc = put_unknown(&column->values, field, bits);
        else
            rc = lgn_sbe_set_null(column, column->length + i);
        ends[i] = (int64_t)column->values.length;
    }
    return rc;
}

/* ---- Lists and structs ---- */

static int add_choices(struct lgn_sbe_column *items, const struct lgn_sbe_field *set, uint64_t bits)
{
    int64_t *end = add_offsets(items, (size_t)__builtin_popcountll(bits));
    int rc = end ? 0 : -ENOMEM;
    for (; rc == 0 && bits != 0; bits &= bits - 1) {
        const uint64_t bit = (uint64_t)__builtin_ctzll(bits);
        const struct lgn_span *name = lgn_sbe_map_get(&set->names->by_value, bit);
        rc = name ? put(&items->values, *name) : put_unknown(&items->values, set, bit);
        *end++ = (int64_t)items->values.length;
        items->length++;
    }
    return rc;
}

/* Each item becomes a block of its own, with the number at its start. */
static int add_items(struct lgn_sbe_column *items, const struct lgn_sbe_field *array,
                     const uint8_t *block)
{
    const unsigned width = array->primitive->width;
    int rc = 0;
    for (uint32_t offset = 0; rc == 0 && offset < array->size; offset += width)
        rc =
            lgn_sbe_push_row(items, (struct lgn_sbe_row){block + array->offset + offset, width, 0});
    return rc;
}

static int fill_own_rows(struct lgn_sbe_column *column);

static int fill_lists(struct lgn_sbe_column *column, const struct lgn_sbe_row *rows, size_t count)
{
    const struct lgn_sbe_field *field = column->field;
    struct lgn_sbe_column *items = column->children;
    int64_t *ends = add_offsets(column, count);
    int rc = ends ? 0 : -ENOMEM;
    size_t end = items->length;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        if (is_null(field, rows[i])) {
            rc = lgn_sbe_set_null(column, column->length + i);
        } else if (field->kind == LGN_SBE_GROUP) {
            end += rows[i].length;
        } else if (field->kind == LGN_SBE_ARRAY) {
            rc = add_items(items, field, rows[i].bytes);
            end += field->size / field->primitive->width;
        } else {
            rc = add_choices(items, field, lgn_sbe_read(field, rows[i].bytes));
            end = items->length;
        }
        ends[i] = (int64_t)end;
    }
    if (rc == 0 && field->kind != LGN_SBE_SET)
        rc = fill_own_rows(items);
    LGN_ASSERT(rc < 0 || items->length == end);
    return rc;
}

static int fill_structs(struct lgn_sbe_column *column, const struct lgn_sbe_row *rows, size_t count)
{
    const struct lgn_sbe_field *field = column->field;
    const struct lgn_sbe_row *inner = rows;
    /* The members of a null composite are null too, whatever their bytes are. */
    for (size_t i = 0; field->kind == LGN_SBE_COMPOSITE && i < count; i++) {
        if (!is_null(field, rows[i]))
            continue;
        if (inner == rows) {
            if (lgn_sbe_reserve(&column->rows, count * sizeof *rows) < 0)
                return -ENOMEM;
            inner = memcpy(column->rows.bytes, rows, count * sizeof *rows);
        }
        ((struct lgn_sbe_row *)column->rows.bytes)[i] = LGN_SBE_ABSENT;
        if (lgn_sbe_set_null(column, column->length + i) < 0)
            return -ENOMEM;
    }
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < field->children.count; i++)
        rc = lgn_sbe_fill(&column->children[i], inner, count);
    return rc;
}

static int fill(struct lgn_sbe_column *column, const struct lgn_sbe_row *rows, size_t count)
{
    const struct lgn_sbe_field *field = column->field;
    int rc;
    if (count == 0)
        return 0;
    if (field->kind == LGN_SBE_NUMBER)
        rc = fill_numbers(column, rows, count);
    else if (field->kind == LGN_SBE_ENUM)
        rc = fill_enums(column, rows, count);
    else if (lgn_sbe_is_struct(field))
        rc = fill_structs(column, rows, count);
    else if (lgn_sbe_is_list(field))
        rc = fill_lists(column, rows, count);
    else
        rc = fill_strings(column, rows, count);
    if (rc == 0)
        column->length += count;
    return rc;
}

static int fill_own_rows(struct lgn_sbe_column *column)
{
    const size_t count = column->rows.length / sizeof(struct lgn_sbe_row);
    column->rows.length = 0;
    return fill(column, (const struct lgn_sbe_row *)column->rows.bytes, count);
}

int lgn_sbe_fill(struct lgn_sbe_column *column, const struct lgn_sbe_row *rows, size_t count)
{
    LGN_ASSERT(!column->field->header || column->rows.length == count * sizeof *rows);
    return column->field->header ? fill_own_rows(column) : fill(column, rows, count);
}

// NOLINTEND(misc-no-recursion)
