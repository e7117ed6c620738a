#include "sbe/encoding.h"

#include <iconv.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/text.h"
#include "sbe/value.h"

/* Composites that refer to each other twice over make very many from a small file. */
enum { FIELDS_MAX = 250000 };

int lgn_sbe_add_field(struct lgn_schema *schema, struct lgn_sbe_field *parent,
                      const struct lgn_xml_element *element, struct lgn_sbe_field **field)
{
    if (schema->fields.count == FIELDS_MAX)
        return lgn_xml_fail(element,
                            "takes the schema past %d fields, with composites written "
                            "out; leave out unused messages",
                            FIELDS_MAX);
    *field = lgn_list_push_new(&schema->fields, sizeof **field);
    if (!*field)
        return -ENOMEM;
    **field = (struct lgn_sbe_field){.name = lgn_xml_attribute(element, "name"),
                                     .element = element,
                                     .is_big_endian = schema->is_big_endian,
                                     .weight = LGN_SBE_OVERHEAD};
    return parent ? lgn_list_push(&parent->children, *field) : 0;
}

static int refuse_type(const struct lgn_xml_element *user, const char *name, const char *kind)
{
    return name ? lgn_xml_fail(user,
                               "needs the %s \"%.255s\", which the schema lacks; define it in "
                               "<types>, or include the file that does",
                               kind, name)
                : lgn_xml_fail(user, "names no %s; give it one", kind);
}

static int read_primitive(const struct lgn_xml_element *type,
                          const struct lgn_sbe_primitive **primitive)
{
    *primitive = lgn_sbe_primitive(lgn_xml_attribute(type, "primitiveType"));
    return *primitive ? 0
                      : lgn_xml_fail(type, "needs a primitiveType: char, int8 to int64, uint8 to "
                                           "uint64, float or double");
}

/* ---- Enums and sets ---- */

/* `*simple` is the <type> that it goes through, or NULL. */
static int read_encoding_type(const struct lgn_schema *schema, const struct lgn_xml_element *type,
                              const struct lgn_xml_element **simple,
                              const struct lgn_sbe_primitive **primitive)
{
    const char *name = lgn_xml_attribute(type, "encodingType");
    *primitive = lgn_sbe_primitive(name);
    *simple = *primitive ? NULL : lgn_sbe_find_by_name(&schema->encodings, name);
    if (!*simple && !*primitive)
        return refuse_type(type, name, "encodingType");
    int32_t length = 1;
    if (*simple) {
        *primitive = lgn_sbe_primitive(lgn_xml_attribute(*simple, "primitiveType"));
        if (lgn_sbe_parse_count(*simple, "length", &length) < 0)
            return -EINVAL;
    }
    return *primitive && (*primitive)->kind != LGN_SBE_REAL && length == 1
               ? 0
               : lgn_xml_fail(type, "needs an encodingType that is one char or one integer");
}

static int add_name(struct lgn_sbe_names *names, const struct lgn_xml_element *type,
                    const struct lgn_sbe_primitive *primitive, size_t index)
{
    const struct lgn_xml_element *element = type->children.items[index];
    const bool is_set = lgn_xml_is(type, "set");
    uint64_t value = 0;
    if (lgn_sbe_parse_value(element, is_set ? lgn_sbe_primitive("uint8") : primitive,
                            element->text.bytes, &value) < 0)
        return -EINVAL;
    if (is_set && value >= 8 * primitive->width)
        return lgn_xml_fail(element, "is a bit that a %s lacks; count from 0, or widen the set",
                            primitive->name);
    if (lgn_sbe_map_get(&names->by_value, value))
        return 0; /* Of two names for a value, the first counts. */
    names->spans[index] = lgn_span_of(lgn_xml_attribute(element, "name"));
    if (names->spans[index].length > names->longest)
        names->longest = names->spans[index].length;
    return lgn_sbe_map_put(&names->by_value, value, &names->spans[index]);
}

/* They are read once, however many fields use them. */
static int read_names(struct lgn_schema *schema, struct lgn_xml_element *type,
                      const struct lgn_sbe_primitive *primitive)
{
    if (type->compiled)
        return 0;
    struct lgn_sbe_names *names = lgn_list_push_new(
        &schema->names, sizeof *names + type->children.count * sizeof names->spans[0]);
    if (!names)
        return -ENOMEM;
    type->compiled = names;
    names->longest = sizeof "unknown(18446744073709551615)";
    const char *tag = lgn_xml_is(type, "set") ? "choice" : "validValue";
    struct lgn_xml_element *element;
    LGN_LIST_EACH (element, &type->children) {
        if (!lgn_xml_is(element, tag))
            return lgn_xml_fail(element, "does not belong in <%s>; use <%s>", type->tag, tag);
        if (lgn_list_push(&names->elements, element) < 0)
            return -ENOMEM;
    }
    int rc = lgn_sbe_sort_by_name(&names->elements);
    for (size_t i = 0; rc == 0 && i < type->children.count; i++)
        rc = add_name(names, type, primitive, i);
    return rc;
}

/* ---- Presence ---- */

/* Takes what one of the elements that describe a field says. The field's own comes last. */
static int read_presence(struct lgn_sbe_field *field, const struct lgn_xml_element *element)
{
    const char *presence = lgn_xml_attribute(element, "presence");
    const char *null = lgn_xml_attribute(element, "nullValue");
    if (presence && strcmp(presence, "optional") == 0)
        field->is_optional = true;
    else if (presence && strcmp(presence, "required") != 0 && strcmp(presence, "constant") != 0)
        return lgn_xml_fail(element, "has presence=\"%.64s\"; use required, optional or constant",
                            presence);
    return null && field->primitive
               ? lgn_sbe_parse_value(element, field->primitive, null, &field->null)
               : 0;
}

/* Finds the <validValue> that valueRef="Enum.name" means. */
static int follow_reference(struct lgn_schema *schema, const struct lgn_xml_element *element,
                            const char *reference, const struct lgn_xml_element **value)
{
    char name[256];
    const char *dot = memchr(reference, '.', strnlen(reference, sizeof name));
    lgn_span_copy((struct lgn_span){reference, dot ? (size_t)(dot - reference) : 0}, name,
                  sizeof name);
    struct lgn_xml_element *type = lgn_sbe_find_by_name(&schema->encodings, name);
    *value = NULL;
    if (dot && type && lgn_xml_is(type, "enum")) {
        const struct lgn_xml_element *simple = NULL;
        const struct lgn_sbe_primitive *primitive = NULL;
        int rc = read_encoding_type(schema, type, &simple, &primitive);
        if (rc < 0 || (rc = read_names(schema, type, primitive)) < 0)
            return rc;
        *value = lgn_sbe_find_by_name(&((struct lgn_sbe_names *)type->compiled)->elements, dot + 1);
    }
    return *value ? 0
                  : lgn_xml_fail(element,
                                 "has valueRef=\"%.255s\"; name an enum and one of its "
                                 "values, as in Side.Buy",
                                 reference);
}

static int read_constant(struct lgn_schema *schema, struct lgn_sbe_field *field,
                         const struct lgn_xml_element *type)
{
    const struct lgn_xml_element *source = field->element;
    if (!lgn_xml_attribute(source, "valueRef") && !source->text.bytes)
        source = type;
    const char *reference = lgn_xml_attribute(source, "valueRef");
    const int rc = reference ? follow_reference(schema, source, reference, &source) : 0;
    if (rc < 0)
        return rc;
    if (!source->text.bytes || field->kind == LGN_SBE_ARRAY)
        return lgn_xml_fail(field->element, "is constant, so it needs one value; give it a "
                                            "valueRef, or put the value inside its <type>");
    field->is_optional = false;
    if (field->kind == LGN_SBE_TEXT || field->kind == LGN_SBE_BYTES) {
        field->constant = (const uint8_t *)source->text.bytes;
        field->size = (uint32_t)source->text.length;
        field->encoding = NULL;
        return 0;
    }
    uint64_t bits = 0;
    if (lgn_sbe_parse_value(source, field->primitive, source->text.bytes, &bits) < 0)
        return -EINVAL;
    memcpy(field->constant_number, &bits, sizeof bits);
    field->constant = field->constant_number;
    field->is_big_endian = false;
    return 0;
}

/* ---- Types ---- */

static bool is_raw_data(const struct lgn_xml_element *element)
{
    const char *semantic_type = lgn_xml_attribute(element, "semanticType");
    return semantic_type && lgn_is_one_of(semantic_type, "data");
}

int lgn_sbe_choose_text(struct lgn_sbe_field *field, const struct lgn_xml_element *type)
{
    const char *encoding = lgn_xml_attribute(type, "characterEncoding");
    if (field->primitive->width > 1)
        return 0;
    if (!encoding || !*encoding) {
        const bool is_raw = is_raw_data(field->element) || is_raw_data(type) ||
                            (type->parent && is_raw_data(type->parent));
        if (!is_raw && field->primitive->kind != LGN_SBE_CHAR)
            return 0;
        field->kind = is_raw ? LGN_SBE_BYTES : LGN_SBE_TEXT;
        return 1;
    }
    field->kind = LGN_SBE_TEXT;
    if (lgn_is_one_of(encoding, "UTF-8 UTF8 US-ASCII ASCII"))
        return 1;
    field->encoding = encoding;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return lgn_xml_fail(type,
                            "has characterEncoding=\"%.64s\", which this system lacks; use a "
                            "name that `iconv -l` lists",
                            encoding);
    iconv_close(converter);
    return 1;
}

/* For a primitive that a field names itself, `type` is the field. */
static int write_out_simple(struct lgn_schema *schema, struct lgn_sbe_field *field,
                            const struct lgn_xml_element *type)
{
    int32_t length = 1;
    if (lgn_xml_is(type, "type") && (read_primitive(type, &field->primitive) < 0 ||
                                     lgn_sbe_parse_count(type, "length", &length) < 0))
        return -EINVAL;
    LGN_ASSERT(field->primitive);
    const int64_t size = (int64_t)length * field->primitive->width;
    if (size > INT32_MAX)
        return lgn_xml_fail(type, "is longer than any message; lower its length");
    field->size = (uint32_t)size;
    field->null = field->primitive->null;
    const bool is_number = length == 1 && field->primitive->kind != LGN_SBE_CHAR;
    const int rc = is_number ? 0 : lgn_sbe_choose_text(field, type);
    if (is_number || rc != 0)
        return rc < 0 ? rc : 0;
    field->kind = LGN_SBE_ARRAY;
    struct lgn_sbe_field *item = NULL;
    return lgn_sbe_add_field(schema, field, field->element, &item);
}

static int write_out_named(struct lgn_schema *schema, struct lgn_sbe_field *field,
                           struct lgn_xml_element *type)
{
    const struct lgn_xml_element *simple = NULL;
    int rc = read_encoding_type(schema, type, &simple, &field->primitive);
    if (rc < 0 || (rc = read_names(schema, type, field->primitive)) < 0)
        return rc;
    field->names = type->compiled;
    field->size = field->primitive->width;
    field->null = field->primitive->null;
    field->kind = lgn_xml_is(type, "enum") ? LGN_SBE_ENUM : LGN_SBE_SET;
    if (field->kind == LGN_SBE_ENUM)
        return simple ? read_presence(field, simple) : 0;
    struct lgn_sbe_field *item = NULL;
    rc = lgn_sbe_add_field(schema, field, field->element, &item);
    if (rc == 0)
        item->kind = LGN_SBE_TEXT;
    return rc;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than LGN_SBE_DEPTH_MAX.
static int write_out_composite(struct lgn_schema *schema, struct lgn_sbe_field *field,
                               const struct lgn_xml_element *type, int depth)
{
    field->kind = LGN_SBE_COMPOSITE;
    int rc = lgn_sbe_check_names(&type->children);
    for (size_t i = 0; rc == 0 && i < type->children.count; i++) {
        struct lgn_xml_element *member = type->children.items[i];
        rc =
            lgn_sbe_is_type(member) || lgn_xml_is(member, "ref")
                ? lgn_sbe_add_fixed(schema, field, member, depth + 1)
                : lgn_xml_fail(member, "does not belong in <composite>; use <type>, <enum>, <set>, "
                                       "<composite> or <ref>");
    }
    return rc;
}

/* Works out what follows from a field's type, place and presence. */
static void complete(struct lgn_sbe_field *field)
{
    if (field->kind == LGN_SBE_COMPOSITE)
        return;
    field->end = field->constant || field->size == 0 ? 0 : field->offset + field->size;
    field->is_optional &= field->kind != LGN_SBE_SET; /* It has no null value. */
    field->may_be_null = field->is_optional || (field->kind == LGN_SBE_ENUM && !field->constant);
    if (field->names) {
        const uint64_t count = field->kind == LGN_SBE_SET ? 8 * field->size : 1;
        field->weight += count * (field->names->longest + sizeof(int64_t));
    } else if (field->kind == LGN_SBE_ARRAY) {
        struct lgn_sbe_field *item = field->children.items[0];
        item->primitive = field->primitive;
        item->is_optional = item->may_be_null = field->is_optional;
        item->null = field->null;
        field->weight += (uint64_t)field->size * LGN_SBE_OVERHEAD / field->primitive->width;
    } else if (field->kind != LGN_SBE_NUMBER) {
        field->weight += field->size;
    }
}

/* The first member that is sent tells whether an optional composite is null. */
static void make_optional(struct lgn_sbe_field *field)
{
    while (field && field->kind != LGN_SBE_SET) {
        field->is_optional = field->may_be_null = true;
        const struct lgn_sbe_field *parent = field;
        LGN_LIST_EACH (field, &parent->children)
            if (field->end > 0 || parent->kind == LGN_SBE_ARRAY)
                break;
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static int write_out(struct lgn_schema *schema, struct lgn_sbe_field *field,
                     struct lgn_xml_element *type, int depth)
{
    int rc;
    if (lgn_xml_is(type, "composite"))
        rc = write_out_composite(schema, field, type, depth);
    else if (lgn_xml_is(type, "enum") || lgn_xml_is(type, "set"))
        rc = write_out_named(schema, field, type);
    else
        rc = write_out_simple(schema, field, type);
    if (rc < 0 || read_presence(field, type) < 0 || read_presence(field, field->element) < 0)
        return rc < 0 ? rc : -EINVAL;

    if (field->kind == LGN_SBE_COMPOSITE && field->is_optional)
        make_optional(field);
    /* A composite's members say for themselves whether they are constant. */
    if (field->kind != LGN_SBE_COMPOSITE &&
        (lgn_xml_attribute_is(type, "presence", "constant") ||
         lgn_xml_attribute_is(field->element, "presence", "constant")))
        rc = read_constant(schema, field, type);
    complete(field);
    return rc;
}

static int grow_to_hold(struct lgn_sbe_field *parent, const struct lgn_sbe_field *field)
{
    parent->weight += field->weight;
    if (field->constant)
        return 0;
    if ((int64_t)field->offset + field->size > INT32_MAX)
        return lgn_xml_fail(field->element, "ends past the end of any message; lower its offset");
    parent->size = field->offset + field->size - parent->offset;
    if (parent->kind == LGN_SBE_COMPOSITE && field->end > 0) {
        /* Of those members that are sent, all must be null for the composite to be. */
        parent->may_be_null = field->may_be_null && (parent->end == 0 || parent->may_be_null);
        parent->end = parent->end > 0 ? parent->end : field->end;
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
int lgn_sbe_add_fixed(struct lgn_schema *schema, struct lgn_sbe_field *parent,
                      struct lgn_xml_element *element, int depth)
{
    if (depth > LGN_SBE_DEPTH_MAX)
        return lgn_xml_fail(element,
                            "lies over %d levels deep; nest less, and let no composite "
                            "refer to itself",
                            LGN_SBE_DEPTH_MAX);
    struct lgn_sbe_field *field = NULL;
    int rc = lgn_sbe_add_field(schema, parent, element, &field);
    if (rc < 0)
        return rc;
    struct lgn_xml_element *type = element;
    if (lgn_xml_is(element, "field") || lgn_xml_is(element, "ref")) {
        const char *name = lgn_xml_attribute(element, "type");
        type = lgn_sbe_find_by_name(&schema->encodings, name);
        field->primitive = type ? NULL : lgn_sbe_primitive(name);
        if (!type && !field->primitive)
            return refuse_type(element, name, "type");
        type = type ? type : element;
    }

    int32_t offset = (int32_t)parent->size, since = 0, type_since = 0;
    if (lgn_sbe_parse_count(element, "offset", &offset) < 0 ||
        lgn_sbe_parse_count(element, "sinceVersion", &since) < 0 ||
        lgn_sbe_parse_count(type, "sinceVersion", &type_since) < 0)
        return -EINVAL;
    if ((int64_t)parent->offset + offset > INT32_MAX)
        return lgn_xml_fail(element, "starts past the end of any message; lower its offset");
    field->offset = parent->offset + (uint32_t)offset;
    field->since_version = (int32_t)lgn_max(parent->since_version, lgn_max(since, type_since));
    if ((rc = write_out(schema, field, type, depth)) < 0)
        return rc;
    if (field->end > 0 && (uint32_t)offset < parent->size)
        return lgn_xml_fail(element, "has offset %d, inside what precedes it; give %u or more",
                            offset, parent->size);
    if ((uint32_t)offset < parent->size)
        field->offset = parent->offset + parent->size; /* It takes no room, so it moves nothing. */
    return grow_to_hold(parent, field);
}

int lgn_sbe_add_composite(struct lgn_schema *schema, const struct lgn_xml_element *user,
                          const char *name, struct lgn_sbe_field **composite)
{
    const struct lgn_xml_element *type = lgn_sbe_find_by_name(&schema->encodings, name);
    if (!type || !lgn_xml_is(type, "composite"))
        return refuse_type(user, name, "composite");
    const int rc = lgn_sbe_add_field(schema, NULL, type, composite);
    return rc < 0 ? rc : write_out_composite(schema, *composite, type, 0);
}
