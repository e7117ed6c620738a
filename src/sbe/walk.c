#include "sbe/walk.h"

#include <inttypes.h>

#include "base/text.h"

#define CHECK_SCHEMA "check that the schema is the sender's"

struct walk {
    const struct lgn_schema *schema;
    const uint8_t *at, *end;
    int32_t version;
    uint64_t room; /* For what it decodes to. */
};

/* How many groups and data fields a block has, where its header says. */
struct counts {
    uint64_t groups, data;
};

int lgn_sbe_blame(int failure, const struct lgn_recorded_message *message, const char *type)
{
    if (failure != -EPROTO)
        return failure;
    char raw[2 * LGN_ERROR_TEXT_MAX], text[LGN_ERROR_TEXT_MAX];
    lgn_format(raw, sizeof raw,
               "the %s%smessage that ends at position %" PRId64 " of recording %" PRId64
               " does not fit the schema: %s",
               type ? type : "", type ? " " : "", message->position, message->recording_id,
               lgn_errmsg());
    return lgn_fail(failure, "%s", lgn_escape(lgn_span_of(raw), text, sizeof text));
}

/* ---- The message's header ---- */

static inline uint64_t version_of(const struct lgn_schema *schema, const uint8_t *bytes)
{
    return schema->header->version ? lgn_sbe_read(schema->header->version, bytes)
                                   : (uint64_t)schema->version;
}

static inline uint64_t schema_id_of(const struct lgn_schema *schema, const uint8_t *bytes)
{
    return schema->header->schema_id ? lgn_sbe_read(schema->header->schema_id, bytes) : schema->id;
}

/* `*type` is NULL for one that a later version has added. */
static inline int identify(const struct lgn_schema *schema, const uint8_t *bytes, size_t length,
                           const struct lgn_sbe_type **type)
{
    if (LGN_UNLIKELY(length < schema->header->size || length > INT32_MAX))
        return lgn_fail(-EPROTO,
                        "it has %zu bytes, and the header takes %u; choose only streams of "
                        "SBE messages",
                        length, schema->header->size);
    if (LGN_UNLIKELY(schema_id_of(schema, bytes) != schema->id))
        return lgn_fail(-EPROTO, "its schema id is %" PRIu64 ", not %" PRIu64 "; " CHECK_SCHEMA,
                        schema_id_of(schema, bytes), schema->id);
    const uint64_t id = lgn_sbe_read(schema->header->template_id, bytes);
    *type = lgn_sbe_map_get(&schema->by_template_id, id);
    if (LGN_UNLIKELY(!*type) && version_of(schema, bytes) <= (uint64_t)schema->version)
        return lgn_fail(-EPROTO,
                        "no message has its template id, %" PRIu64 ", and its version, "
                        "%" PRIu64 ", is no newer; " CHECK_SCHEMA,
                        id, version_of(schema, bytes));
    return 0;
}

int lgn_schema_identify(const struct lgn_schema *schema, const struct lgn_recorded_message *message,
                        struct lgn_schema_header *header)
{
    const struct lgn_sbe_type *type = NULL;
    if (identify(schema, message->data, message->length, &type) < 0)
        return lgn_sbe_blame(-EPROTO, message, NULL);
    *header = (struct lgn_schema_header){
        .template_id = (int64_t)lgn_sbe_read(schema->header->template_id, message->data),
        .version = (int64_t)version_of(schema, message->data),
        .type = type ? type->index : LGN_UNKNOWN_TYPE};
    return 0;
}

/* ---- Its body ---- */

// NOLINTBEGIN(misc-no-recursion): no deeper than LGN_SBE_DEPTH_MAX.

static inline int take(struct walk *walk, uint64_t length, const char *part, const char *name,
                       const uint8_t **bytes)
{
    if (LGN_UNLIKELY(length > (size_t)(walk->end - walk->at)))
        return lgn_fail(-EPROTO,
                        "the %s of %s takes %" PRIu64 " bytes, and %td are left; " CHECK_SCHEMA,
                        part, name, length, walk->end - walk->at);
    *bytes = walk->at;
    walk->at += length;
    return 0;
}

static inline int spend(struct walk *walk, uint64_t count, uint64_t weight, const char *name)
{
    uint64_t total;
    if (LGN_UNLIKELY(__builtin_mul_overflow(count, weight, &total) || total > walk->room ||
                     count > UINT32_MAX))
        return lgn_fail(-EPROTO,
                        "%" PRIu64 " of %s would decode to far more than the message "
                        "holds; " CHECK_SCHEMA,
                        count, name);
    walk->room -= total;
    return 0;
}

/* An older sender's block may end before a field, with or without a sinceVersion to say so. */
static int check_short_block(const struct walk *walk, const struct lgn_sbe_field *parent,
                             uint64_t length)
{
    const struct lgn_sbe_field *field;
    LGN_LIST_EACH (field, &parent->children) {
        if (field->header || field->end == 0 || field->since_version > walk->version ||
            (field->offset >= length && walk->version < walk->schema->version))
            continue;
        if (field->kind == LGN_SBE_COMPOSITE && check_short_block(walk, field, length) < 0)
            return -EPROTO;
        if (field->end > length)
            return lgn_fail(-EPROTO,
                            "a block of %" PRIu64 " bytes is too short for %s, which "
                            "version %d has; " CHECK_SCHEMA,
                            length, field->name, walk->version);
    }
    return 0;
}

static inline int check_block(const struct walk *walk, struct lgn_sbe_column *block,
                              uint64_t length)
{
    if (LGN_LIKELY(length >= block->field->size) ||
        (length == block->accepted.length && walk->version == block->accepted.version))
        return 0;
    if (check_short_block(walk, block->field, length) < 0)
        return -EPROTO;
    block->accepted = (struct lgn_sbe_row){.length = (uint32_t)length, .version = walk->version};
    return 0;
}

/* Some encoders leave these unwritten, so they count only where they can tell something new. */
static inline struct counts read_counts(const struct walk *walk,
                                        const struct lgn_sbe_header *header, const uint8_t *bytes)
{
    if (walk->version <= walk->schema->version)
        return (struct counts){0};
    return (struct counts){header->group_count ? lgn_sbe_read(header->group_count, bytes) : 0,
                           header->data_count ? lgn_sbe_read(header->data_count, bytes) : 0};
}

/* Goes past groups, and then data, that a later version has added. */
static int skip(struct walk *walk, struct counts added, int depth)
{
    static const char name[] = "what a later version added";
    const struct lgn_sbe_header *group = walk->schema->group_header;
    const struct lgn_sbe_header *data = walk->schema->data_header;
    if ((added.groups > 0 && !group) || (added.data > 0 && !data) || depth > LGN_SBE_DEPTH_MAX)
        return lgn_fail(-EPROTO,
                        "its version, %d, added groups or data whose length this schema "
                        "cannot tell; use the sender's schema",
                        walk->version);
    const uint8_t *bytes = NULL;
    int rc = spend(walk, added.groups, 1, name);
    for (uint64_t i = 0; rc == 0 && i < added.groups; i++) {
        if (take(walk, group->size, "header", name, &bytes) < 0)
            return -EPROTO;
        const uint64_t length = lgn_sbe_read(group->length, bytes);
        const uint64_t count = lgn_sbe_read(group->count, bytes);
        const struct counts inner = read_counts(walk, group, bytes);
        rc = spend(walk, count, sizeof(struct lgn_sbe_row), name);
        for (uint64_t j = 0; rc == 0 && j < count; j++)
            rc = take(walk, length, "block", name, &bytes) < 0 ? -EPROTO
                                                               : skip(walk, inner, depth + 1);
    }
    for (uint64_t i = 0; rc == 0 && i < added.data; i++)
        rc = take(walk, data->size, "length", name, &bytes) < 0
                 ? -EPROTO
                 : take(walk, lgn_sbe_read(data->length, bytes), "data", name, &bytes);
    return rc;
}

static int walk_variable_parts(struct walk *walk, struct lgn_sbe_column *block,
                               struct counts counts, bool is_last);

static inline int walk_block(struct walk *walk, struct lgn_sbe_column *block, uint64_t length,
                             struct counts counts, bool is_last)
{
    const struct lgn_sbe_field *field = block->field;
    const uint8_t *bytes = NULL;
    if (take(walk, length, "block", field->name, &bytes) < 0)
        return -EPROTO;
    if (lgn_sbe_push_row(block, (struct lgn_sbe_row){bytes, (uint32_t)length, walk->version}) < 0)
        return -ENOMEM;
    return field->fixed_count < field->children.count || counts.groups > 0 || counts.data > 0
               ? walk_variable_parts(walk, block, counts, is_last)
               : 0;
}

static int walk_group(struct walk *walk, struct lgn_sbe_column *group, bool is_last)
{
    const struct lgn_sbe_field *field = group->field;
    const uint8_t *bytes = NULL;
    if (take(walk, field->header->size, "header", field->name, &bytes) < 0)
        return -EPROTO;
    const uint64_t length = lgn_sbe_read(field->header->length, bytes);
    const uint64_t count = lgn_sbe_read(field->header->count, bytes);
    const struct counts counts = read_counts(walk, field->header, bytes);
    struct lgn_sbe_column *entry = group->children;
    uint64_t total;
    if (__builtin_mul_overflow(count, length, &total) || total > (size_t)(walk->end - walk->at))
        return lgn_fail(-EPROTO,
                        "%s has %" PRIu64 " entries of %" PRIu64 " bytes, and %td are "
                        "left; " CHECK_SCHEMA,
                        field->name, count, length, walk->end - walk->at);
    if (spend(walk, count, entry->field->weight, field->name) < 0 ||
        (count > 0 && check_block(walk, entry, length) < 0))
        return -EPROTO;
    int rc = lgn_sbe_push_row(group, (struct lgn_sbe_row){bytes, (uint32_t)count, walk->version});
    for (uint64_t i = 0; rc == 0 && i < count; i++)
        rc = walk_block(walk, entry, length, counts, is_last && i + 1 == count);
    return rc;
}

static int walk_data(struct walk *walk, struct lgn_sbe_column *data)
{
    const struct lgn_sbe_field *field = data->field;
    const uint8_t *bytes = NULL;
    if (take(walk, field->header->size, "length", field->name, &bytes) < 0)
        return -EPROTO;
    const uint64_t length = lgn_sbe_read(field->header->length, bytes);
    if (take(walk, length, "data", field->name, &bytes) < 0 ||
        spend(walk, length, 1, field->name) < 0)
        return -EPROTO;
    return lgn_sbe_push_row(data, (struct lgn_sbe_row){bytes, (uint32_t)length, walk->version});
}

/* `is_last`: nothing that the schema knows follows the block, so additions need no skipping. */
static int walk_variable_parts(struct walk *walk, struct lgn_sbe_column *block,
                               struct counts counts, bool is_last)
{
    const struct lgn_sbe_field *field = block->field;
    const size_t first_data = field->fixed_count + field->group_count, end = field->children.count;
    struct counts added = {counts.groups > field->group_count ? counts.groups - field->group_count
                                                              : 0,
                           counts.data > end - first_data ? counts.data - (end - first_data) : 0};
    int rc = 0;
    for (size_t i = field->fixed_count; rc == 0 && i < end; i++) {
        struct lgn_sbe_column *child = &block->children[i];
        if (i == first_data && added.groups > 0) {
            if (skip(walk, (struct counts){.groups = added.groups}, 0) < 0)
                return -EPROTO;
            added.groups = 0;
        }
        if (walk->version < child->field->since_version)
            rc = lgn_sbe_push_row(child, LGN_SBE_ABSENT);
        else if (i < first_data)
            rc = walk_group(walk, child, is_last && i + 1 == end);
        else
            rc = walk_data(walk, child);
    }
    return rc == 0 && !is_last && (added.groups > 0 || added.data > 0) ? skip(walk, added, 0) : rc;
}

// NOLINTEND(misc-no-recursion)

/* Padding may follow a message, and so may a later version's additions. A second message would be
 * lost without a word. */
static int check_rest(const struct walk *walk, const uint8_t *first)
{
    const struct lgn_schema *schema = walk->schema;
    if (LGN_LIKELY((size_t)(walk->end - walk->at) < schema->header->size) ||
        schema_id_of(schema, walk->at) != schema->id ||
        version_of(schema, walk->at) != version_of(schema, first))
        return 0;
    const struct lgn_sbe_type *type = lgn_sbe_map_get(
        &schema->by_template_id, lgn_sbe_read(schema->header->template_id, walk->at));
    const uint64_t length = lgn_sbe_read(schema->header->length, walk->at);
    if (!type || length == 0 || length > (size_t)(walk->end - walk->at) - schema->header->size)
        return 0;
    return lgn_fail(-EPROTO,
                    "a second message (%s) follows it in the same payload; read the "
                    "payloads without a schema, and split them",
                    type->block->name);
}

int64_t lgn_sbe_walk(const struct lgn_schema *schema, struct lgn_sbe_column *block,
                     const struct lgn_recorded_message *message)
{
    const uint8_t *bytes = message->data;
    const struct lgn_sbe_type *type = NULL;
    if (identify(schema, bytes, message->length, &type) < 0)
        return -EPROTO;
    if (LGN_UNLIKELY(!type || type->block != block->field))
        return lgn_fail(-EPROTO, "it is of another type; pick them by lgn_schema_identify()");
    const uint64_t version = version_of(schema, bytes);
    const uint64_t room = LGN_SBE_WEIGHT_MAX + 1000 * message->length;
    struct walk walk = {.schema = schema,
                        .at = bytes + schema->header->size,
                        .end = bytes + message->length,
                        .version = version > INT32_MAX ? INT32_MAX : (int32_t)version,
                        .room = room};
    const uint64_t length = lgn_sbe_read(schema->header->length, bytes);
    int rc = walk_block(&walk, block, length, read_counts(&walk, schema->header, bytes), true);
    if (rc < 0 || (rc = check_block(&walk, block, length)) < 0 ||
        (rc = check_rest(&walk, bytes)) < 0)
        return rc;
    return (int64_t)(room - walk.room + block->field->weight);
}
