/* Splits a chunk into tables of frames, without the fields that can be recomputed, and joins it
 * again. docs/storage.md has the layout.
 *
 * Invariant: a field is left out by XOR with its expected value, so a wrong guess loses nothing.
 * Thread: any.
 */
#pragma once

#include "store/segments/columns.h"
#include "wire/frame.h"

enum {
    LGN_TABLED_LENGTH = LGN_ROWS_MAX * LGN_FRAME_HEADER, /* The longest chunk. */
    LGN_TABLE_WIDTH_MAX = 8192,                          /* Only the encoder's choice. */
};

struct lgn_chunk_span {
    struct lgn_terms terms;
    int64_t position;
    int32_t length; /* A multiple of 32. */
};

/* The data frames that lie wholly in a chunk. */
struct lgn_found_frames {
    struct lgn_chunk_span span;
    const uint8_t *plain;
    int32_t count;
    uint8_t checksum; /* An enum lgn_checksum. */
    uint32_t offsets[LGN_ROWS_MAX];
    uint16_t lengths[LGN_ROWS_MAX];
    uint8_t masked[LGN_TABLED_LENGTH]; /* The chunk, with zeros for what can be recomputed. */

    /* Working memory of a split. */
    uint8_t tags[LGN_ROWS_MAX], tag_of_length[LGN_TABLE_WIDTH_MAX + 1];
    uint16_t count_of_length[LGN_TABLE_WIDTH_MAX + 1];
    uint32_t rows[LGN_ROWS_MAX];
};

/* False if there are none. `plain` must last until the split. */
bool lgn_frames_find(struct lgn_found_frames *found, struct lgn_chunk_span span,
                     const uint8_t *plain);

/* Replaces what `writer` holds. Without `transposing`, payloads stay whole and in order. Returns
 * whether any were transposed. */
bool lgn_frames_split(struct lgn_found_frames *found, bool transposing,
                      struct lgn_columns_writer *writer);

/* False unless `reader` holds exactly such a chunk. `rows` is working memory. */
bool lgn_frames_join(struct lgn_columns_reader reader, struct lgn_chunk_span span, uint8_t *plain,
                     uint32_t rows[LGN_ROWS_MAX]);
