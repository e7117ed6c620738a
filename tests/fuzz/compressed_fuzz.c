/* A compressed segment, whose checksums are put right. */
#include "fuzz/tier_input.h"
#include "store/segments/compressed.h"

enum { PARTS_TRIED = 4, READ_LENGTH = 4096 };

static bool is_sound_or_damaged(int64_t rc)
{
    return rc >= 0 || rc == -EBADMSG;
}

/* A read gives the chunk's bytes, and none of one that is damaged. */
static void try_chunk(struct lgn_compressed *compressed, const struct lgn_compressed_head *head,
                      int64_t index)
{
    static const uint8_t zeros[READ_LENGTH];
    uint8_t bytes[READ_LENGTH];
    const uint8_t *chunk = NULL;
    const int64_t offset = index * LGN_CHUNK_LENGTH;
    const int64_t count = lgn_compressed_read(compressed, bytes, NULL, sizeof bytes, offset, true);
    const int rc = lgn_compressed_chunk(compressed, index, &chunk);
    fuzz_check(is_sound_or_damaged(rc) && count == (rc < 0 ? 0 : READ_LENGTH));
    fuzz_check(rc < 0 || memcmp(bytes, rc ? chunk : zeros, sizeof bytes) == 0);
    const int64_t to = offset + lgn_compressed_chunk_length(head);
    const int64_t end = lgn_compressed_data_end(compressed, offset, to);
    fuzz_check(end >= offset && end <= to);
}

void fuzz_one(struct lgn_span input)
{
    if (input.length < sizeof(struct lgn_compressed_head))
        return;
    struct lgn_memory_disk memory;
    lgn_memory_disk_init(&memory, "fuzz");
    fuzz_check(lgn_memory_disk_put(&memory, "segment", input.bytes, input.length) >= 0);
    tier_input_stamp_compressed(((struct lgn_memory_file *)memory.files.items[0])->bytes,
                                input.length);
    const int64_t base = lgn_get_i64(input.bytes + offsetof(struct lgn_compressed_head, base));
    struct lgn_compressed *compressed = NULL;
    const struct lgn_compressed_head *head = NULL;
    fuzz_check(lgn_compressed_open(&compressed, &memory.disk, "segment", base & 0xFFFFFFFFFF) == 0);
    const int rc = lgn_compressed_head(compressed, &head);
    fuzz_check(is_sound_or_damaged(rc) || rc == -EPROTONOSUPPORT);
    for (int64_t i = 0; rc == 0 && i < PARTS_TRIED; i++) {
        const struct lgn_block *blocks = NULL;
        const int count = lgn_compressed_blocks(compressed, i * head->block_count / 3, &blocks);
        fuzz_check(count != 0 && is_sound_or_damaged(count));
        fuzz_check(count < 0 || count <= head->block_count);
        if (i * LGN_CHUNK_LENGTH < head->segment_length)
            try_chunk(compressed, head, i);
    }
    fuzz_check(rc < 0 || is_sound_or_damaged(lgn_compressed_check(compressed)));
    lgn_compressed_close(compressed);
    lgn_memory_disk_free(&memory);
}

static void seed(const char *path, struct lgn_span bytes)
{
    fuzz_seed(bytes.bytes, bytes.length);
}

void fuzz_seeds(void)
{
    tier_input_each_released("bucket/segments/*/*", seed);
}
