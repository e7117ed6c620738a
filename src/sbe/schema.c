/* Reads a schema: its header, its messages, and their groups and variable data. */
#include <longeron/schema.h>
#include <stdlib.h>

#include "sbe/encoding.h"
#include "sbe/value.h"

static const struct lgn_sbe_field *member_of(const struct lgn_sbe_field *composite,
                                             const char *name)
{
    const struct lgn_sbe_field *member;
    LGN_LIST_EACH (member, &composite->children)
        if (strcmp(member->name, name) == 0)
            return member;
    return NULL;
}

static int find_integer(const struct lgn_sbe_field *composite, const char *name, bool is_needed,
                        const struct lgn_sbe_field **found)
{
    const struct lgn_sbe_field *member = *found = member_of(composite, name);
    if (!member && !is_needed)
        return 0;
    if (member && (member->kind == LGN_SBE_NUMBER || member->kind == LGN_SBE_ENUM) &&
        member->primitive->kind != LGN_SBE_REAL)
        return 0;
    return lgn_xml_fail(composite->element, "needs an integer member named %s; give it one", name);
}

/* Reads what the headers of messages, groups and data have in common. */
static int add_header(struct lgn_schema *schema, const struct lgn_xml_element *user,
                      const char *name, struct lgn_sbe_header **made,
                      struct lgn_sbe_field **composite)
{
    const int rc = lgn_sbe_add_composite(schema, user, name, composite);
    if (rc < 0)
        return rc;
    struct lgn_sbe_header *header = *made = lgn_list_push_new(&schema->headers, sizeof *header);
    if (!header)
        return -ENOMEM;
    header->type = (*composite)->element;
    header->size = (*composite)->size;
    const char *length = lgn_xml_is(user, "data") ? "length" : "blockLength";
    return find_integer(*composite, length, true, &header->length) < 0 ||
                   find_integer(*composite, "numGroups", false, &header->group_count) < 0 ||
                   find_integer(*composite, "numVarDataFields", false, &header->data_count) < 0
               ? -EINVAL
               : 0;
}

static int read_message_header(struct lgn_schema *schema)
{
    const char *name = lgn_xml_attribute(schema->document.root, "headerType");
    struct lgn_sbe_header *header = NULL;
    struct lgn_sbe_field *composite = NULL;
    const int rc = add_header(schema, schema->document.root, name ? name : "messageHeader", &header,
                              &composite);
    if (rc < 0)
        return rc;
    schema->header = header;
    return find_integer(composite, "templateId", true, &header->template_id) < 0 ||
                   find_integer(composite, "schemaId", false, &header->schema_id) < 0 ||
                   find_integer(composite, "version", false, &header->version) < 0
               ? -EINVAL
               : 0;
}

static int read_data(struct lgn_schema *schema, struct lgn_sbe_field *data)
{
    struct lgn_sbe_header *header = NULL;
    struct lgn_sbe_field *composite = NULL;
    int rc = add_header(schema, data->element, lgn_xml_attribute(data->element, "type"), &header,
                        &composite);
    if (rc < 0)
        return rc;
    const struct lgn_sbe_field *bytes = member_of(composite, "varData");
    if (!bytes || !bytes->primitive || header->length->end == 0 ||
        bytes->offset < header->length->end)
        return lgn_xml_fail(composite->element,
                            "needs a length and then a member named varData; give it both");
    /* The length counts bytes, and they start where varData does, whatever length that claims. */
    *header = (struct lgn_sbe_header){
        .type = header->type, .size = bytes->offset, .length = header->length};
    data->header = header;
    data->primitive = lgn_sbe_primitive(bytes->primitive->kind == LGN_SBE_CHAR ? "char" : "uint8");
    data->kind = LGN_SBE_BYTES;
    const struct lgn_xml_element *type =
        lgn_xml_is(bytes->element, "ref")
            ? lgn_sbe_find_by_name(&schema->encodings, lgn_xml_attribute(bytes->element, "type"))
            : NULL;
    rc = lgn_sbe_choose_text(data, type ? type : bytes->element);
    return rc < 0 ? rc : 0;
}

static int read_block(struct lgn_schema *schema, struct lgn_sbe_field *block, int depth);

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the XML.
static int read_group(struct lgn_schema *schema, struct lgn_sbe_field *group, int depth)
{
    const char *name = lgn_xml_attribute(group->element, "dimensionType");
    struct lgn_sbe_header *header = NULL;
    struct lgn_sbe_field *composite = NULL, *entry = NULL;
    int rc =
        add_header(schema, group->element, name ? name : "groupSizeEncoding", &header, &composite);
    if (rc < 0 || (rc = find_integer(composite, "numInGroup", true, &header->count)) < 0 ||
        (rc = lgn_sbe_add_field(schema, group, group->element, &entry)) < 0)
        return rc;
    group->kind = LGN_SBE_GROUP;
    group->header = header;
    return read_block(schema, entry, depth + 1);
}

// NOLINTNEXTLINE(misc-no-recursion)
static int add_variable(struct lgn_schema *schema, struct lgn_sbe_field *block,
                        const struct lgn_xml_element *element, int depth)
{
    struct lgn_sbe_field *field = NULL;
    const int rc = lgn_sbe_add_field(schema, block, element, &field);
    if (rc < 0 || lgn_sbe_parse_count(element, "sinceVersion", &field->since_version) < 0)
        return rc < 0 ? rc : -EINVAL;
    block->weight += field->weight;
    return lgn_xml_is(element, "group") ? read_group(schema, field, depth)
                                        : read_data(schema, field);
}

static int add_fixed(struct lgn_schema *schema, struct lgn_sbe_field *block,
                     struct lgn_xml_element *element, int depth)
{
    const int rc = lgn_sbe_add_fixed(schema, block, element, depth);
    if (rc < 0)
        return rc;
    const struct lgn_sbe_field *field = block->children.items[block->fixed_count++];
    const struct lgn_sbe_field *bytes =
        field->kind == LGN_SBE_COMPOSITE ? member_of(field, "varData") : NULL;
    return bytes && bytes->size == 0
               ? lgn_xml_fail(element, "has a type of variable length; make it a <data>")
               : 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int read_block(struct lgn_schema *schema, struct lgn_sbe_field *block, int depth)
{
    block->kind = LGN_SBE_BLOCK;
    int rc = lgn_sbe_check_names(&block->element->children);
    for (size_t i = 0; rc == 0 && i < block->element->children.count; i++) {
        struct lgn_xml_element *element = block->element->children.items[i];
        if (lgn_xml_is(element, "field") && i == block->fixed_count) {
            rc = add_fixed(schema, block, element, depth + 1);
        } else if (lgn_xml_is(element, "group") && i == block->fixed_count + block->group_count) {
            block->group_count++;
            rc = add_variable(schema, block, element, depth + 1);
        } else if (lgn_xml_is(element, "data")) {
            rc = add_variable(schema, block, element, depth + 1);
        } else {
            rc = lgn_xml_fail(element, "does not belong there; give each <field>, then each "
                                       "<group>, then each <data>");
        }
    }
    int32_t length = (int32_t)block->size;
    if (rc < 0 || lgn_sbe_parse_count(block->element, "blockLength", &length) < 0)
        return rc < 0 ? rc : -EINVAL;
    /* Some schemas write 0 for "as long as the fields". */
    return length > 0 && (uint32_t)length < block->size
               ? lgn_xml_fail(block->element,
                              "has blockLength %d, and its fields take %u bytes; "
                              "raise it",
                              length, block->size)
               : 0;
}

static int read_message(struct lgn_schema *schema, const struct lgn_xml_element *element)
{
    uint64_t id = 0;
    if (!lgn_xml_attribute(element, "id"))
        return lgn_xml_fail(element, "has no id; give it its template id");
    if (lgn_sbe_parse_value(element, schema->header->template_id->primitive,
                            lgn_xml_attribute(element, "id"), &id) < 0)
        return -EINVAL;
    const struct lgn_sbe_type *other = lgn_sbe_map_get(&schema->by_template_id, id);
    if (other)
        return lgn_xml_fail(element, "has the id of %s; give each its own", other->block->name);
    struct lgn_sbe_type *type = lgn_list_push_new(&schema->types, sizeof *type);
    if (!type || lgn_sbe_map_put(&schema->by_template_id, id, type) < 0)
        return -ENOMEM;
    type->index = (int)schema->types.count - 1;
    const int rc = lgn_sbe_add_field(schema, NULL, element, &type->block);
    return rc < 0 ? rc : read_block(schema, type->block, 0);
}

/* An included file may wrap its types or its messages, in what is itself such a wrapper. */
// NOLINTNEXTLINE(misc-no-recursion)
static int gather(struct lgn_schema *schema, const struct lgn_xml_element *parent,
                  struct lgn_list *messages)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < parent->children.count; i++) {
        struct lgn_xml_element *element = parent->children.items[i];
        if (lgn_xml_is(element, "types") || lgn_xml_is(element, "messages"))
            rc = gather(schema, element, messages);
        else if (lgn_xml_is(element, "message"))
            rc = lgn_list_push(messages, element);
        else if (lgn_sbe_is_type(element))
            rc = lgn_list_push(&schema->encodings, element);
        else
            rc =
                lgn_xml_fail(element, "does not belong in <%s>; correct or remove it", parent->tag);
    }
    return rc;
}

static const struct lgn_sbe_header *common_header(const struct lgn_schema *schema, bool of_groups)
{
    const struct lgn_sbe_header *common = NULL;
    const struct lgn_sbe_field *field;
    LGN_LIST_EACH (field, &schema->fields) {
        const struct lgn_sbe_header *header = field->header;
        if (!header || (field->kind == LGN_SBE_GROUP) != of_groups)
            continue;
        /* Text and bytes have a type each, and most often the same length before them. */
        if (common && common->type != header->type &&
            (of_groups || common->size != header->size ||
             common->length->offset != header->length->offset ||
             common->length->size != header->length->size))
            return NULL;
        common = header;
    }
    return common;
}

static int read_schema(struct lgn_schema *schema, struct lgn_list *messages)
{
    const struct lgn_xml_element *root = schema->document.root;
    if (!lgn_xml_is(root, "messageSchema"))
        return lgn_xml_fail(root, "is not <messageSchema>; name the SBE schema's main file");
    const char *order = lgn_xml_attribute(root, "byteOrder");
    schema->is_big_endian = order && strcmp(order, "bigEndian") == 0;
    if (order && !schema->is_big_endian && strcmp(order, "littleEndian") != 0)
        return lgn_xml_fail(root, "has byteOrder=\"%.64s\"; use littleEndian or bigEndian", order);
    const char *id = lgn_xml_attribute(root, "id");
    if (lgn_sbe_parse_count(root, "version", &schema->version) < 0 ||
        (id && lgn_sbe_parse_value(root, lgn_sbe_primitive("uint32"), id, &schema->id) < 0))
        return -EINVAL;

    int rc = gather(schema, root, messages);
    if (rc < 0 || (rc = lgn_sbe_sort_by_name(&schema->encodings)) < 0 ||
        (rc = lgn_sbe_check_names(messages)) < 0)
        return rc;
    if (messages->count == 0)
        return lgn_xml_fail(root, "has no <message>; name the SBE schema's main file");
    rc = read_message_header(schema);
    for (size_t i = 0; rc == 0 && i < messages->count; i++)
        rc = read_message(schema, messages->items[i]);
    schema->group_header = common_header(schema, true);
    schema->data_header = common_header(schema, false);
    return rc;
}

int lgn_schema_open(struct lgn_schema **opened, const char *path)
{
    *opened = NULL;
    struct lgn_schema *schema = calloc(1, sizeof *schema);
    if (!schema)
        return lgn_fail_no_memory();
    struct lgn_list messages = {0};
    int rc = lgn_xml_read(&schema->document, path);
    if (rc == 0)
        rc = read_schema(schema, &messages);
    lgn_list_free(&messages);
    if (rc < 0)
        lgn_schema_close(schema);
    else
        *opened = schema;
    return rc;
}

void lgn_schema_close(struct lgn_schema *schema)
{
    if (!schema)
        return;
    struct lgn_sbe_field *field;
    LGN_LIST_EACH (field, &schema->fields)
        lgn_list_free(&field->children);
    struct lgn_sbe_names *names;
    LGN_LIST_EACH (names, &schema->names) {
        lgn_map_free(&names->by_value.others);
        lgn_list_free(&names->elements);
    }
    lgn_list_free_all(&schema->fields);
    lgn_list_free_all(&schema->names);
    lgn_list_free_all(&schema->headers);
    lgn_list_free_all(&schema->types);
    lgn_list_free(&schema->encodings);
    lgn_map_free(&schema->by_template_id.others);
    lgn_xml_free(&schema->document);
    free(schema);
}

const char *lgn_schema_type_name(const struct lgn_schema *schema, int type)
{
    const struct lgn_sbe_type *found = lgn_list_at(&schema->types, (size_t)type);
    return found ? found->block->name : NULL;
}

const char *lgn_schema_field_name(const struct lgn_schema *schema, int type, int field)
{
    const struct lgn_sbe_type *found = lgn_list_at(&schema->types, (size_t)type);
    const struct lgn_sbe_field *child =
        found ? lgn_list_at(&found->block->children, (size_t)field) : NULL;
    return child ? child->name : NULL;
}
