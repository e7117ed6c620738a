/* Transposes rows of equal width into columns of bytes, which compress better, and back.
 *
 * Invariant: reading gives back the rows that were written, and refuses or decodes any other bytes
 * without leaving its buffers.
 * Thread: any.
 */
#pragma once

#include "base/bits.h"

enum {
    LGN_COLUMNS_STRIP = 16, /* Columns that are transposed together. */
    LGN_ROWS_MAX = 8192,
    LGN_COLUMNS_MAX = 320 * 1024, /* Bytes of one zstd frame's content. Part of the format. */
    LGN_COLUMNS_BLOCK_MIN = 4096, /* Each zstd block's entropy tables take microseconds to read. */
};

struct lgn_rows {
    const uint32_t *offsets; /* Where each row begins. */
    int32_t count;           /* At most LGN_ROWS_MAX. A table of no rows takes no bytes. */
    int32_t width;           /* A multiple of LGN_COLUMNS_STRIP. */
};

/* What is to be compressed, and where its statistics change, so that a zstd block should end. */
struct lgn_columns_writer {
    int32_t length, block_count;
    int32_t block_ends[LGN_COLUMNS_MAX / LGN_COLUMNS_BLOCK_MIN];
    uint8_t bytes[LGN_COLUMNS_MAX + LGN_COLUMNS_STRIP];
    uint8_t strip[LGN_COLUMNS_STRIP * (LGN_ROWS_MAX + 2 * LGN_COLUMNS_STRIP)];
};

/* What is left of decompressed content. LGN_COLUMNS_STRIP bytes past its end must be readable. */
struct lgn_columns_reader {
    const uint8_t *at, *end;
};

static inline void lgn_columns_clear(struct lgn_columns_writer *writer)
{
    writer->length = writer->block_count = 0;
}

/* Returns where to put the next `length` bytes, for which there must be room. */
uint8_t *lgn_columns_append(struct lgn_columns_writer *writer, int32_t length);

/* Ends the block, unless it is still too short. */
void lgn_columns_end_block(struct lgn_columns_writer *writer);

/* Appends a table, of at most (count + 2) * width bytes. */
void lgn_columns_write(struct lgn_columns_writer *writer, const uint8_t *base,
                       struct lgn_rows rows);

/* The next `length` bytes, or NULL if there are fewer. */
static inline const uint8_t *lgn_columns_take(struct lgn_columns_reader *reader, int32_t length)
{
    if (reader->end - reader->at < length)
        return NULL;
    reader->at += length;
    return reader->at - length;
}

/* False if what comes next is not a table of that shape. */
bool lgn_columns_read(struct lgn_columns_reader *reader, uint8_t *base, struct lgn_rows rows);
