/* Reads a compressed segment, from its file or from its object, which have the same bytes.
 * docs/storage.md has the layout.
 *
 * Invariant: no byte is given from a part that fails its checksum. Damage ends a read as the end of
 * a file would, and the parts after it can still be read.
 * Thread: one at a time.
 */
#pragma once

#include "store/segments/codec.h"
#include "store/segments/registry.h"

#define LGN_COMPRESSED_MAGIC "LGNCSEGM"

enum {
    LGN_COMPRESSED_VERSION = 1,
    LGN_BLOCKS_PER_PART = LGN_CHUNK_LENGTH / sizeof(struct lgn_block),
};

struct lgn_compressed_head {
    uint32_t crc;
    int32_t version;
    char magic[8];
    int64_t base;
    int32_t segment_length, term_length, initial_term_id;
    uint32_t table_crc;
    int64_t data_end; /* There are only zeros from this offset on. */
    uint64_t digest;  /* CRC-64 of the chunks that begin before that. */
    int64_t modified_ms;
    int64_t first_slot, block_count; /* Of its blocks in the index. */
    int64_t file_length;
    int64_t unused;
};
static_assert(sizeof(struct lgn_compressed_head) == 96, "compressed segment layout");

/* The table has the chunks, then the index's blocks, and last the catalog entry. */
struct lgn_compressed_part {
    int64_t offset;
    int32_t length; /* 0 for a chunk of zeros. */
    uint32_t crc;
};

static inline int64_t lgn_compressed_chunks(const struct lgn_compressed_head *head)
{
    return lgn_align_up(head->data_end, LGN_CHUNK_LENGTH) / LGN_CHUNK_LENGTH;
}

static inline int64_t lgn_compressed_parts(const struct lgn_compressed_head *head)
{
    return lgn_compressed_chunks(head) +
           lgn_align_up(head->block_count, LGN_BLOCKS_PER_PART) / LGN_BLOCKS_PER_PART + 1;
}

static inline int32_t lgn_compressed_chunk_length(const struct lgn_compressed_head *head)
{
    return (int32_t)lgn_min(LGN_CHUNK_LENGTH, head->segment_length);
}

static inline struct lgn_chunk_place lgn_compressed_place(const struct lgn_compressed_head *head,
                                                          int64_t chunk)
{
    return (struct lgn_chunk_place){head->base + chunk * LGN_CHUNK_LENGTH, head->term_length,
                                    head->initial_term_id};
}

struct lgn_compressed;

/* Neither reads anything yet. The first fails with -ENOENT if the file is missing. */
int lgn_compressed_open(struct lgn_compressed **compressed, struct lgn_disk *disk, const char *name,
                        int64_t base);
int lgn_compressed_open_object(struct lgn_compressed **compressed, struct lgn_disk *disk,
                               const struct lgn_extent *extent, int64_t base);

/* NULL is fine. */
void lgn_compressed_close(struct lgn_compressed *compressed);

bool lgn_compressed_is_remote(const struct lgn_compressed *compressed);

/* As lgn_segment_is_replaced(). */
bool lgn_compressed_is_replaced(const struct lgn_compressed *compressed);

/* What the last read that was short has met, or NULL. */
const char *lgn_compressed_damage(const struct lgn_compressed *compressed);

/* As lgn_segment_read_frames(), but a failure has a message. `first_word` may be NULL. */
int64_t lgn_compressed_read(struct lgn_compressed *compressed, void *bytes, int32_t *first_word,
                            int64_t length, int64_t offset, bool may_wait);

/* As lgn_segment_data_end(). What is damaged counts as zeros. */
int64_t lgn_compressed_data_end(struct lgn_compressed *compressed, int64_t from, int64_t to);

/* ---- For each of these, damage is the failure -EBADMSG. ---- */

/* The head lasts until it is closed. */
int lgn_compressed_head(struct lgn_compressed *compressed, const struct lgn_compressed_head **head);

/* Returns 1 and the whole chunk, which lasts until the next call; or 0 if it is all zeros. */
int lgn_compressed_chunk(struct lgn_compressed *compressed, int64_t chunk, const uint8_t **bytes);

/* Gives blocks from the segment's `from`th on, as that does. Returns how many, at least one. */
int lgn_compressed_blocks(struct lgn_compressed *compressed, int64_t from,
                          const struct lgn_block **blocks);

/* Tests every part's checksum. */
int lgn_compressed_check(struct lgn_compressed *compressed);

/* Exactly those bytes of the file itself. */
int lgn_compressed_read_stored(struct lgn_compressed *compressed, void *bytes, int64_t length,
                               int64_t offset);
