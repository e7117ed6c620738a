#include "store/segments/frame_tables.h"

#include "store/format/checksum.h"

enum { UNIT = LGN_FRAME_HEADER, TAGS = 256, PREFIX = 4 };
enum { TABLE_ROWS_MIN = 32, CHECKSUM_SAMPLES = 5, TEXT_SAMPLE = 128 };

/* What comes next in the chunk. Stored: the values never change. */
enum tag {
    TAG_BYTES = 0,  /* 32 bytes that are kept as they are. */
    TAG_HEADER = 1, /* A frame whose header alone is in a table. */
    TAG_TABLE = 2,  /* From here on, a whole frame in one of the other tables. */
};

/* Each table has a length and two more rows. Each frame has a tag, and perhaps a length. */
static_assert(PREFIX + 2 * TAGS + 2 * UNIT + 2 * LGN_TABLED_LENGTH / TABLE_ROWS_MIN +
                      3 * LGN_ROWS_MAX + LGN_TABLED_LENGTH <=
                  LGN_COLUMNS_MAX,
              "any chunk fits");

/* The tables of one chunk, by tag. */
struct tables {
    int32_t tag_end;
    int32_t lengths[TAGS], counts[TAGS];
    uint32_t *next[TAGS]; /* Where the offset of each one's next row goes. */
};

static void share_rows(struct tables *tables, uint32_t *rows)
{
    for (int32_t tag = TAG_HEADER; tag < tables->tag_end; tag++) {
        tables->next[tag] = rows;
        rows += tables->counts[tag];
    }
}

/* Once all of them are noted. */
static struct lgn_rows rows_of(const struct tables *tables, int32_t tag)
{
    return (struct lgn_rows){tables->next[tag] - tables->counts[tag], tables->counts[tag],
                             tag == TAG_HEADER ? UNIT : lgn_frame_extent(tables->lengths[tag])};
}

static int32_t get_u16(const uint8_t *bytes, int32_t stride)
{
    return bytes[0] | bytes[stride] << 8;
}

static void put_u16(uint8_t *bytes, int32_t stride, int32_t value)
{
    bytes[0] = (uint8_t)value;
    bytes[stride] = (uint8_t)(value >> 8);
}

static inline void toggle(uint8_t *field, int32_t value)
{
    lgn_put_i32(field, lgn_get_i32(field) ^ value);
}

static inline int32_t checksum_of(enum lgn_checksum kind, const uint8_t *frame, int32_t length)
{
    const size_t covered = (size_t)lgn_frame_extent(length) - UNIT;
    return (int32_t)(kind == LGN_CHECKSUM_CRC32C ? lgn_crc32c_aligned(frame + UNIT, covered)
                                                 : lgn_checksum_of(kind, frame + UNIT, covered));
}

/* Takes out what can be recomputed, or puts it back. */
static inline void toggle_header(uint8_t *chunk, struct lgn_chunk_span span, enum lgn_checksum kind,
                                 uint32_t offset, int32_t length)
{
    uint8_t *frame = chunk + offset;
    const int64_t position = span.position + offset;
    toggle(frame + offsetof(struct lgn_frame, length), length);
    toggle(frame + offsetof(struct lgn_frame, term_offset), lgn_term_offset(span.terms, position));
    toggle(frame + offsetof(struct lgn_frame, term_id), lgn_term_id(span.terms, position));
    if (kind != LGN_CHECKSUM_NONE)
        toggle(frame + offsetof(struct lgn_frame, session_id), checksum_of(kind, frame, length));
}

/* The kind that most of a few frames have. An extension can change it within a chunk. */
static enum lgn_checksum infer_checksum(const struct lgn_found_frames *found, const uint8_t *plain)
{
    int votes[LGN_CHECKSUM_NONE + 1] = {0};
    for (int32_t sample = 0; sample < CHECKSUM_SAMPLES; sample++) {
        const int32_t i = (2 * sample + 1) * found->count / (2 * CHECKSUM_SAMPLES);
        const uint8_t *frame = plain + found->offsets[i];
        const int32_t stored = lgn_get_i32(frame + offsetof(struct lgn_frame, session_id));
        const bool is_crc32c = stored == checksum_of(LGN_CHECKSUM_CRC32C, frame, found->lengths[i]);
        const bool is_crc32 = stored == checksum_of(LGN_CHECKSUM_CRC32, frame, found->lengths[i]);
        votes[LGN_CHECKSUM_CRC32C] += is_crc32c;
        votes[LGN_CHECKSUM_CRC32] += is_crc32;
        votes[LGN_CHECKSUM_NONE] += !is_crc32c && !is_crc32;
    }
    const enum lgn_checksum best = votes[LGN_CHECKSUM_CRC32] > votes[LGN_CHECKSUM_CRC32C]
                                       ? LGN_CHECKSUM_CRC32
                                       : LGN_CHECKSUM_CRC32C;
    return votes[LGN_CHECKSUM_NONE] > votes[best] ? LGN_CHECKSUM_NONE : best;
}

bool lgn_frames_find(struct lgn_found_frames *found, struct lgn_chunk_span span,
                     const uint8_t *plain)
{
    int32_t count = 0;
    for (int32_t at = 0; at < span.length;) {
        struct lgn_frame frame;
        memcpy(&frame, plain + at, sizeof frame);
        if (frame.term_offset != lgn_term_offset(span.terms, span.position + at) ||
            frame.type != LGN_FRAME_DATA || frame.length < UNIT ||
            frame.length > lgn_min(LGN_MTU_MAX, span.length - at)) {
            at += UNIT;
            continue;
        }
        found->offsets[count] = (uint32_t)at;
        found->lengths[count++] = (uint16_t)frame.length;
        at += lgn_frame_extent(frame.length);
    }
    found->span = span;
    found->plain = plain;
    found->count = count;
    if (count == 0)
        return false;

    const enum lgn_checksum kind = infer_checksum(found, plain);
    found->checksum = (uint8_t)kind;
    memcpy(found->masked, plain, (size_t)span.length);
    for (int32_t i = 0; i < count; i++)
        toggle_header(found->masked, span, kind, found->offsets[i], found->lengths[i]);
    return true;
}

/* The fields of text move about, so its columns have little in common. FIX parts them with 1. */
static bool is_text(const uint8_t *frame, int32_t length)
{
    const int32_t sampled = (int32_t)lgn_min(length - UNIT, TEXT_SAMPLE);
    int32_t printable = 0;
    for (const uint8_t *at = frame + UNIT; at < frame + UNIT + sampled; at++)
        printable += (*at >= ' ' && *at <= '~') || *at == 1 || *at == '\n' || *at == '\t';
    return printable * 4 > sampled * 3;
}

static bool has_zero_alignment(const uint8_t *frame, int32_t length)
{
    static const uint8_t zeros[UNIT];
    return memcmp(frame + length, zeros, (size_t)(lgn_frame_extent(length) - length)) == 0;
}

/* Gives a table to each common length, unless a message of that length is text. */
static void choose_tables(struct lgn_found_frames *found, struct tables *tables)
{
    uint16_t *counts = found->count_of_length;
    memset(counts, 0, sizeof found->count_of_length);
    for (int32_t i = 0; i < found->count; i++) {
        const int32_t length = found->lengths[i];
        if (length <= LGN_TABLE_WIDTH_MAX && ++counts[length] == TABLE_ROWS_MIN &&
            tables->tag_end < TAGS && !is_text(found->masked + found->offsets[i], length)) {
            found->tag_of_length[length] = (uint8_t)tables->tag_end;
            tables->lengths[tables->tag_end++] = length;
        }
    }
}

/* Returns how many tags the chunk takes. */
static int32_t choose_tags(struct lgn_found_frames *found, struct tables *tables)
{
    int32_t untagged = found->span.length, count = 0;
    for (int32_t i = 0; i < found->count; i++) {
        const int32_t length = found->lengths[i];
        uint8_t tag = length <= LGN_TABLE_WIDTH_MAX ? found->tag_of_length[length] : TAG_BYTES;
        if (tag == TAG_BYTES && has_zero_alignment(found->masked + found->offsets[i], length))
            tag = TAG_HEADER;
        found->tags[i] = tag;
        if (tag == TAG_BYTES)
            continue;
        tables->counts[tag]++;
        untagged -= lgn_frame_extent(length);
        count++;
    }
    return count + untagged / UNIT;
}

/* Returns how many tags that took. */
static int32_t write_bytes(struct lgn_columns_writer *writer, uint8_t *tags, const uint8_t *bytes,
                           int32_t length)
{
    if (length > 0) {
        memset(tags, TAG_BYTES, (size_t)length / UNIT);
        memcpy(lgn_columns_append(writer, length), bytes, (size_t)length);
    }
    return length / UNIT;
}

/* Writes all that comes before the tables, and notes their rows. */
static void write_order(struct lgn_found_frames *found, struct tables *tables, int32_t tag_count,
                        struct lgn_columns_writer *writer)
{
    const int32_t header_count = tables->counts[TAG_HEADER];
    uint8_t *tags = lgn_columns_append(writer, tag_count);
    lgn_columns_end_block(writer);
    uint8_t *lengths = lgn_columns_append(writer, 2 * header_count);
    lgn_columns_end_block(writer);

    int32_t done = 0;
    for (int32_t i = 0; i < found->count; i++) {
        const int32_t at = (int32_t)found->offsets[i], length = found->lengths[i];
        const uint8_t tag = found->tags[i];
        if (tag == TAG_BYTES)
            continue;
        tags += write_bytes(writer, tags, found->plain + done, at - done);
        *tags++ = tag;
        *tables->next[tag]++ = (uint32_t)at;
        if (tag == TAG_HEADER) {
            put_u16(lengths++, header_count, length);
            memcpy(lgn_columns_append(writer, length - UNIT), found->plain + at + UNIT,
                   (size_t)length - UNIT);
        }
        done = at + lgn_frame_extent(length);
    }
    write_bytes(writer, tags, found->plain + done, found->span.length - done);
    lgn_columns_end_block(writer);
}

bool lgn_frames_split(struct lgn_found_frames *found, bool transposing,
                      struct lgn_columns_writer *writer)
{
    struct tables tables = {.tag_end = TAG_TABLE};
    memset(found->tag_of_length, TAG_BYTES, sizeof found->tag_of_length);
    if (transposing)
        choose_tables(found, &tables);
    const int32_t tag_count = choose_tags(found, &tables);
    share_rows(&tables, found->rows);

    lgn_columns_clear(writer);
    uint8_t *prefix = lgn_columns_append(writer, PREFIX);
    prefix[0] = found->checksum;
    prefix[1] = (uint8_t)(tables.tag_end - TAG_TABLE);
    put_u16(prefix + 2, 1, tag_count);
    for (int32_t tag = TAG_TABLE; tag < tables.tag_end; tag++)
        put_u16(lgn_columns_append(writer, 2), 1, tables.lengths[tag]);
    write_order(found, &tables, tag_count, writer);
    for (int32_t tag = TAG_HEADER; tag < tables.tag_end; tag++)
        lgn_columns_write(writer, found->masked, rows_of(&tables, tag));
    return tables.tag_end > TAG_TABLE;
}

/* What comes before a chunk's bytes and tables. */
struct order {
    enum lgn_checksum checksum;
    int32_t tag_count;
    const uint8_t *tags, *lengths;
};

static bool read_order(struct lgn_columns_reader *reader, struct order *order,
                       struct tables *tables)
{
    const uint8_t *prefix = lgn_columns_take(reader, PREFIX);
    if (!prefix || prefix[0] > LGN_CHECKSUM_NONE || prefix[1] > TAGS - TAG_TABLE)
        return false;
    order->checksum = prefix[0];
    order->tag_count = get_u16(prefix + 2, 1);
    tables->tag_end = TAG_TABLE + prefix[1];
    for (int32_t tag = TAG_TABLE; tag < tables->tag_end; tag++) {
        const uint8_t *length = lgn_columns_take(reader, 2);
        if (!length || get_u16(length, 1) < UNIT)
            return false;
        tables->lengths[tag] = get_u16(length, 1);
    }
    order->tags = lgn_columns_take(reader, order->tag_count);
    if (!order->tags || order->tag_count > LGN_ROWS_MAX)
        return false;
    for (int32_t i = 0; i < order->tag_count; i++) {
        if (order->tags[i] >= tables->tag_end)
            return false;
        tables->counts[order->tags[i]]++;
    }
    order->lengths = lgn_columns_take(reader, 2 * tables->counts[TAG_HEADER]);
    return order->lengths != NULL;
}

/* Fills the bytes from `skipped` on of a frame or a unit, which must end within `room`. */
static bool read_bytes(struct lgn_columns_reader *reader, uint8_t *to, int32_t room,
                       int32_t skipped, int32_t length)
{
    if (length < UNIT || length > room)
        return false;
    const uint8_t *bytes = lgn_columns_take(reader, length - skipped);
    if (!bytes)
        return false;
    memset(to + lgn_frame_extent(length) - UNIT, 0, UNIT);
    memcpy(to + skipped, bytes, (size_t)(length - skipped));
    return true;
}

/* Copies what is in no table to its place, and notes where the tables' rows go. */
static bool follow_order(struct lgn_columns_reader *reader, struct order order,
                         struct tables *tables, uint8_t *plain, int32_t plain_length)
{
    int32_t at = 0;
    for (int32_t i = 0; i < order.tag_count; i++) {
        const uint8_t tag = order.tags[i];
        const int32_t room = plain_length - at;
        int32_t length = tables->lengths[tag];
        bool fits = length <= room;
        if (tag == TAG_BYTES) {
            length = UNIT;
            fits = read_bytes(reader, plain + at, room, 0, length);
        } else if (tag == TAG_HEADER) {
            length = get_u16(order.lengths++, tables->counts[TAG_HEADER]);
            fits = read_bytes(reader, plain + at, room, UNIT, length);
        }
        if (!fits)
            return false;
        if (tag != TAG_BYTES)
            *tables->next[tag]++ = (uint32_t)at;
        at += lgn_frame_extent(length);
    }
    return at == plain_length;
}

bool lgn_frames_join(struct lgn_columns_reader reader, struct lgn_chunk_span span, uint8_t *plain,
                     uint32_t rows[LGN_ROWS_MAX])
{
    struct tables tables = {0};
    struct order order;
    if (!read_order(&reader, &order, &tables))
        return false;
    share_rows(&tables, rows);
    if (!follow_order(&reader, order, &tables, plain, span.length))
        return false;
    for (int32_t tag = TAG_HEADER; tag < tables.tag_end; tag++) {
        const struct lgn_rows table = rows_of(&tables, tag);
        if (!lgn_columns_read(&reader, plain, table))
            return false;
        for (int32_t row = 0; row < table.count; row++)
            toggle_header(plain, span, order.checksum, table.offsets[row],
                          tag == TAG_HEADER ? get_u16(order.lengths + row, table.count)
                                            : tables.lengths[tag]);
    }
    return reader.at == reader.end;
}
