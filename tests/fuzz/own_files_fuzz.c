/* Our own files: indexes, the intent and the journal. The first byte picks a part of one. The
 * records' CRCs are put right, so that the input reaches the code behind them. */
#include "fuzz/archive_image.h"
#include "store/index/index.h"

enum { INPUT_MAX = 4096 };

static const struct part {
    const char *name;
    int64_t offset;
    size_t record;    /* Its size, or 0 if it holds its own length... */
    size_t length_at; /* ...at this offset. */
    bool is_whole;
} parts[] = {
    {"longeron/0.index", 0, 152, 0, false},
    {"longeron/2.index", 0, 152, 0, false},
    {"longeron/2.index", LGN_INDEX_CHECKPOINT_OFFSET, sizeof(struct lgn_index_checkpoint), 0,
     false},
    {"longeron/0.index", LGN_INDEX_BLOCKS_OFFSET, sizeof(struct lgn_block), 0, true},
    {"longeron/2.index", LGN_INDEX_BLOCKS_OFFSET, sizeof(struct lgn_block), 0, true},
    {"longeron/0.earlier", 0, sizeof(struct lgn_block), 0, true},
    {"longeron/0.index", LGN_INDEX_ENTRY_OFFSET, 200, 0, false},
    {"longeron/intent-0", 0, 0, 24, false},
    {"longeron/intent-1", 0, 0, 24, false},
    {"longeron/journal", 0, 0, 16, false},
};

void fuzz_one(struct lgn_span input)
{
    if (input.length == 0 || input.length > INPUT_MAX)
        return;
    const struct part *part = &parts[(uint8_t)input.bytes[0] % LGN_COUNT_OF(parts)];
    uint8_t bytes[INPUT_MAX] = {0};
    const size_t length = input.length - 1;
    memcpy(bytes, input.bytes + 1, length);
    const size_t record =
        part->record ? part->record : (size_t)lgn_get_i64(bytes + part->length_at);
    for (size_t at = 0; record > 4 && record <= length - at; at += record)
        lgn_record_stamp(bytes + at, record);

    struct fake_disk *fake = archive_image();
    archive_image_write(fake, part->name, part->offset, (struct lgn_span){(char *)bytes, length},
                        part->is_whole);
    if (strcmp(part->name, "longeron/journal") == 0)
        lgn_disk_remove(&fake->disk, "2-131072.rec");
    if (part->offset == LGN_INDEX_ENTRY_OFFSET)
        lgn_disk_remove(&fake->disk, "archive.catalog");
    else if (part->record)
        archive_image_check_frames(fake); /* No index can make a wrong frame of a right one. */
    archive_image_exercise(fake);
}

void fuzz_seeds(void)
{
    for (size_t i = 0; i < LGN_COUNT_OF(parts); i++) {
        uint8_t *bytes = NULL;
        uint8_t seed[INPUT_MAX] = {i};
        const int64_t held = (int64_t)archive_image_read(parts[i].name, &bytes) - parts[i].offset;
        const int64_t length = lgn_min(lgn_max(held, 0), parts[i].record && !parts[i].is_whole
                                                             ? (int64_t)parts[i].record
                                                             : INPUT_MAX - 256);
        memcpy(seed + 1, bytes + (length ? parts[i].offset : 0), length);
        fuzz_seed(seed, 1 + length + 128);
        free(bytes);
    }
}
