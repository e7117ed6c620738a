/* A schema once it is read: each message is a tree of fields, with every type written out.
 *
 * Invariant: nothing changes once lgn_schema_open() has returned.
 */
#pragma once

#include "base/map.h"
#include "sbe/xml.h"

struct lgn_sbe_primitive {
    const char *name, *arrow_format;
    enum { LGN_SBE_CHAR, LGN_SBE_SIGNED, LGN_SBE_UNSIGNED, LGN_SBE_REAL } kind;
    unsigned width;
    uint64_t null;
};

enum lgn_sbe_kind {
    LGN_SBE_NUMBER,
    LGN_SBE_TEXT,
    LGN_SBE_BYTES,
    LGN_SBE_ENUM,
    LGN_SBE_COMPOSITE,
    LGN_SBE_BLOCK, /* A message, or an entry of a group. */
    LGN_SBE_ARRAY, /* These three are lists, and have one child: a number, text and a block. */
    LGN_SBE_SET,
    LGN_SBE_GROUP,
};

/* A map whose small keys, which most are, need no hashing. */
struct lgn_sbe_map {
    void *small[128];
    struct lgn_map others;
};

static inline void *lgn_sbe_map_get(const struct lgn_sbe_map *map, uint64_t key)
{
    return key < LGN_COUNT_OF(map->small) ? map->small[key]
                                          : lgn_map_get(&map->others, (int64_t)key);
}

static inline int lgn_sbe_map_put(struct lgn_sbe_map *map, uint64_t key, void *value)
{
    if (key >= LGN_COUNT_OF(map->small))
        return lgn_map_put(&map->others, (int64_t)key, value);
    map->small[key] = value;
    return 0;
}

/* Of an enum's values, or a set's bits. */
struct lgn_sbe_names {
    struct lgn_sbe_map by_value; /* To a struct lgn_span in `spans`. */
    struct lgn_list elements;    /* In order of name. */
    size_t longest;
    struct lgn_span spans[];
};

/* What precedes a message, a group's entries or variable data. A part that it lacks is NULL. */
struct lgn_sbe_header {
    const struct lgn_xml_element *type;
    uint32_t size;
    const struct lgn_sbe_field *length, *count; /* Of a block or the data; of entries. */
    const struct lgn_sbe_field *group_count, *data_count;
    const struct lgn_sbe_field *template_id, *schema_id, *version;
};

struct lgn_sbe_field {
    const char *name;
    const struct lgn_xml_element *element;
    enum lgn_sbe_kind kind;
    const struct lgn_sbe_primitive *primitive;
    bool is_big_endian;

    uint32_t offset, size; /* In its block. */
    uint32_t end;          /* A shorter block lacks it. Of a composite, that of its first member. */
    int32_t since_version;
    const uint8_t *constant; /* `size` bytes, which take no room in the block. */
    uint8_t constant_number[8];

    bool is_optional; /* A composite then is null if its first member is. */
    bool may_be_null; /* Though its message has it. */
    uint64_t null;

    const char *encoding; /* Of text that is not UTF-8. */
    const struct lgn_sbe_names *names;
    const struct lgn_sbe_header *header; /* Only groups and variable data have one. */
    struct lgn_list children;
    size_t fixed_count, group_count; /* A block's children are fields, then groups, then data. */
    uint64_t weight; /* About the most bytes that a value decodes to, less entries and data. */
};

struct lgn_sbe_type {
    int index;
    struct lgn_sbe_field *block;
};

struct lgn_schema {
    struct lgn_xml_document document;
    uint64_t id;
    int32_t version;
    bool is_big_endian;
    const struct lgn_sbe_header *header;
    struct lgn_list types; /* Of struct lgn_sbe_type. */
    struct lgn_sbe_map by_template_id;
    /* Of all its groups and all its data, if they agree: what a later version's will have too. */
    const struct lgn_sbe_header *group_header, *data_header;

    struct lgn_list encodings;              /* The elements that name types, in order of name. */
    struct lgn_list fields, names, headers; /* All that it owns. */
};

static inline bool lgn_sbe_is_list(const struct lgn_sbe_field *field)
{
    return field->kind >= LGN_SBE_ARRAY;
}

static inline bool lgn_sbe_is_struct(const struct lgn_sbe_field *field)
{
    return field->kind == LGN_SBE_COMPOSITE || field->kind == LGN_SBE_BLOCK;
}

/* A value's bits, extended with zeros. */
static inline uint64_t lgn_sbe_load(const uint8_t *at, unsigned width, bool is_big_endian)
{
    uint16_t two;
    switch (width) {
    case 1:
        return *at;
    case 2:
        memcpy(&two, at, sizeof two);
        return is_big_endian ? __builtin_bswap16(two) : two;
    case 4:
        return is_big_endian ? __builtin_bswap32((uint32_t)lgn_get_i32(at))
                             : (uint32_t)lgn_get_i32(at);
    default:
        return is_big_endian ? __builtin_bswap64((uint64_t)lgn_get_i64(at))
                             : (uint64_t)lgn_get_i64(at);
    }
}

static inline const uint8_t *lgn_sbe_locate(const struct lgn_sbe_field *field, const uint8_t *block)
{
    return field->constant ? field->constant : block + field->offset;
}

static inline uint64_t lgn_sbe_read(const struct lgn_sbe_field *field, const uint8_t *block)
{
    return lgn_sbe_load(lgn_sbe_locate(field, block), field->primitive->width,
                        field->is_big_endian);
}
