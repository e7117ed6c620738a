#include "store/segments/columns.h"

#include <assert.h>

#include "base/assert.h"

enum {
    STRIP = LGN_COLUMNS_STRIP,
    SAMPLE_RUNS = 4,
    SAMPLE_RUN = 48,
    DELTAS_MAX = 72, /* Distinct ones in a sample: about 6 bits' worth. */
    DELTA_GAIN = 5,  /* zstd finds the runs in plain values too, so deltas must be far better. */
};
static_assert(SAMPLE_RUNS * SAMPLE_RUN <= UINT8_MAX, "a sample is counted in bytes");

/* Stored: the values never change. */
enum mode { MODE_CONSTANT = 0, MODE_PLAIN = 1, MODE_DELTA = 2 };

/* SSE2 on x86-64 and NEON on AArch64, which every such processor has. */
typedef uint8_t vector __attribute__((vector_size(STRIP)));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vector){__VA_ARGS__})
#endif
#define UNROLLED _Pragma("GCC unroll 16")

static inline vector load(const uint8_t *bytes)
{
    vector value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline void store(uint8_t *bytes, vector value)
{
    memcpy(bytes, &value, sizeof value);
}

static inline bool is_zero(vector value)
{
    return (lgn_get_i64(&value) | lgn_get_i64((const uint8_t *)&value + 8)) == 0;
}

static inline void interleave(vector to[STRIP], const vector from[STRIP])
{
    UNROLLED
    for (int i = 0; i < STRIP / 2; i++) {
        const vector a = from[i], b = from[i + STRIP / 2];
        to[2 * i] = SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        to[2 * i + 1] = SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
}

/* Each interleaving rotates the 8 bits of a byte's index by one, so four swap row and column. */
static inline __attribute__((always_inline)) void transpose(vector square[STRIP])
{
    vector other[STRIP];
    interleave(other, square);
    interleave(square, other);
    interleave(other, square);
    interleave(square, other);
}

uint8_t *lgn_columns_append(struct lgn_columns_writer *writer, int32_t length)
{
    LGN_CHECK(length <= LGN_COLUMNS_MAX - writer->length);
    writer->length += length;
    return writer->bytes + writer->length - length;
}

void lgn_columns_end_block(struct lgn_columns_writer *writer)
{
    const int32_t begin = writer->block_count ? writer->block_ends[writer->block_count - 1] : 0;
    if (writer->length - begin >= LGN_COLUMNS_BLOCK_MIN)
        writer->block_ends[writer->block_count++] = writer->length;
}

/* Nonzero in each of a strip's columns that is not constant. */
static vector find_changes(const uint8_t *base, struct lgn_rows rows)
{
    const vector first = load(base + rows.offsets[0]);
    vector changes = {0};
    for (int32_t row = 1; row < rows.count; row++)
        changes |= load(base + rows.offsets[row]) ^ first;
    return changes;
}

static void gather_strip(uint8_t *columns, int32_t stride, const uint8_t *base,
                         struct lgn_rows rows)
{
    for (int32_t row = 0; row < rows.count; row += STRIP) {
        vector square[STRIP];
        UNROLLED
        for (int i = 0; i < STRIP; i++)
            square[i] = load(base + rows.offsets[lgn_min(row + i, rows.count - 1)]);
        transpose(square);
        UNROLLED
        for (int i = 0; i < STRIP; i++)
            store(columns + i * stride + row, square[i]);
    }
}

/* Pairs of equal bytes in a sample stand in for entropy: more of them compress better. */
static enum mode choose_mode(const uint8_t *column, int32_t count)
{
    uint8_t values[256] = {0}, deltas[256] = {0};
    int32_t equal_values = 0, equal_deltas = 0;
    const int32_t step = count / SAMPLE_RUNS, run = (int32_t)lgn_min(step, SAMPLE_RUN);
    for (int32_t i = 0; i < SAMPLE_RUNS; i++) {
        for (const uint8_t *at = column + i * step, *end = at + run; at < end; at++) {
            equal_values += values[at[0]]++;
            equal_deltas += deltas[(uint8_t)(at[0] - at[-1])]++;
        }
    }
    /* Deltas that are nearly noise save a few bytes, but take zstd seven times as long to read. */
    int32_t distinct_deltas = 0;
    for (int i = 0; i < 256; i++)
        distinct_deltas += deltas[i] != 0;
    if (distinct_deltas > DELTAS_MAX)
        return MODE_PLAIN;
    return equal_deltas > DELTA_GAIN * equal_values ? MODE_DELTA : MODE_PLAIN;
}

/* The byte before the column is spare. */
static enum mode write_column(struct lgn_columns_writer *writer, uint8_t *column, int32_t count)
{
    column[-1] = column[0];
    const enum mode mode = choose_mode(column, count);
    uint8_t *to = lgn_columns_append(writer, count);
    if (mode == MODE_PLAIN)
        memcpy(to, column, (size_t)count);
    else
        for (int32_t row = 0; row < count; row += STRIP)
            store(to + row, load(column + row) - load(column + row - 1));
    lgn_columns_end_block(writer);
    return mode;
}

void lgn_columns_write(struct lgn_columns_writer *writer, const uint8_t *base, struct lgn_rows rows)
{
    LGN_ASSERT(rows.count <= LGN_ROWS_MAX && rows.width % STRIP == 0);
    if (rows.count == 0)
        return;
    uint8_t *modes = lgn_columns_append(writer, rows.width);
    memset(modes, MODE_CONSTANT, (size_t)rows.width);
    memcpy(lgn_columns_append(writer, rows.width), base + rows.offsets[0], (size_t)rows.width);

    uint8_t *columns = writer->strip + STRIP;
    const int32_t stride = (int32_t)lgn_align_up(rows.count, STRIP) + STRIP;
    for (int32_t left = 0; left < rows.width; left += STRIP) {
        const vector changes = find_changes(base + left, rows);
        if (is_zero(changes))
            continue;
        gather_strip(columns, stride, base + left, rows);
        for (int i = 0; i < STRIP; i++)
            if (changes[i])
                modes[left + i] = (uint8_t)write_column(writer, columns + i * stride, rows.count);
    }
}

/* A row is its stored bytes, plus those of the row before in the columns that `carried` masks. */
static void scatter_strip(uint8_t *base, struct lgn_rows rows, const uint8_t *columns[STRIP],
                          vector before, vector carried)
{
    for (int32_t row = 0; row < rows.count; row += STRIP) {
        vector square[STRIP];
        UNROLLED
        for (int i = 0; i < STRIP; i++)
            square[i] = load(columns[i] + row);
        transpose(square);
        UNROLLED
        for (int i = 0; i < STRIP; i++) {
            if (row + i == rows.count)
                return;
            before = (before & carried) + square[i];
            store(base + rows.offsets[row + i], before);
        }
    }
}

static bool read_strip(struct lgn_columns_reader *reader, uint8_t *base, struct lgn_rows rows,
                       vector modes, vector first)
{
    if (is_zero(modes)) {
        for (int32_t row = 0; row < rows.count; row++)
            store(base + rows.offsets[row], first);
        return true;
    }
    static const uint8_t no_deltas[LGN_ROWS_MAX];
    const uint8_t *columns[STRIP];
    for (int i = 0; i < STRIP; i++) {
        columns[i] = modes[i] == MODE_CONSTANT ? no_deltas : lgn_columns_take(reader, rows.count);
        if (!columns[i] || modes[i] > MODE_DELTA)
            return false;
    }
    scatter_strip(base, rows, columns, first, (vector)(modes != MODE_PLAIN));
    return true;
}

bool lgn_columns_read(struct lgn_columns_reader *reader, uint8_t *base, struct lgn_rows rows)
{
    LGN_ASSERT(rows.count <= LGN_ROWS_MAX && rows.width % STRIP == 0);
    if (rows.count == 0)
        return true;
    const uint8_t *modes = lgn_columns_take(reader, 2 * rows.width);
    if (!modes)
        return false;
    const uint8_t *first = modes + rows.width;
    for (int32_t left = 0; left < rows.width; left += STRIP)
        if (!read_strip(reader, base + left, rows, load(modes + left), load(first + left)))
            return false;
    return true;
}
