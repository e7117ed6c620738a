#include "store/read/reseal.h"

#include "store/read/scanner.h"

struct resealing {
    struct lgn_index *index;
    int64_t *count;
    struct lgn_block like;

    struct lgn_block_sums sums;
    int64_t position; /* Of the open block. */
    struct lgn_block blocks[LGN_SCANNER_BLOCKS];
    int held;
};

static int flush(struct resealing *resealing)
{
    const int held = resealing->held;
    const int rc =
        held ? lgn_index_put(resealing->index, *resealing->count, resealing->blocks, held) : 0;
    *resealing->count += rc < 0 ? 0 : held;
    resealing->held = 0;
    return rc;
}

static int seal(struct resealing *resealing)
{
    if (resealing->sums.length == 0)
        return 0;
    resealing->blocks[resealing->held++] =
        lgn_block_seal(&resealing->sums, resealing->position, &resealing->like);
    resealing->sums = (struct lgn_block_sums){0};
    return resealing->held == LGN_SCANNER_BLOCKS ? flush(resealing) : 0;
}

static int add_frame(void *context, const struct lgn_frame *frame, int64_t position)
{
    struct resealing *resealing = context;
    const int32_t extent = lgn_frame_extent(frame->length);
    const bool is_padding = frame->type == LGN_FRAME_PAD;
    const enum lgn_checksum checksum =
        is_padding ? resealing->like.checksum
                   : lgn_frame_checksum_kind(frame, extent, resealing->like.checksum);
    const int rc = checksum != resealing->like.checksum ? seal(resealing) : 0;
    if (rc < 0)
        return rc;
    if (resealing->sums.length == 0)
        resealing->position = position;
    resealing->like.checksum = (uint8_t)checksum;
    lgn_block_add(&resealing->sums, frame, extent);
    const bool ends_term = (position + extent) % resealing->index->entry.term_length == 0;
    return is_padding || ends_term || resealing->sums.length >= LGN_BLOCK_TARGET ? seal(resealing)
                                                                                 : 0;
}

static void open_as_stored(struct lgn_scanner *scanner, const struct lgn_index *index,
                           int64_t position)
{
    lgn_scanner_init(scanner, index->file.disk, &index->entry, position);
    scanner->is_on_frame = true;
    scanner->as_stored = true;
    scanner->may_be_torn = lgn_entry_is_active(&index->entry);
}

int lgn_reseal_range(struct lgn_index *index, int64_t *count, int64_t from, int64_t to,
                     const struct lgn_block *before)
{
    struct resealing resealing = {.index = index,
                                  .count = count,
                                  .like = {.flags = LGN_BLOCK_UNTIMED | LGN_BLOCK_UNCHECKED |
                                                    (before->flags & LGN_BLOCK_MILLISECONDS),
                                           .run_id = before->run_id,
                                           .time = lgn_block_last_time(before)}};
    struct lgn_scanner scanner;
    open_as_stored(&scanner, index, from);
    int rc = 0;
    for (bool is_damaged = true; rc >= 0 && is_damaged;) {
        rc = lgn_scanner_walk(&scanner, to, add_frame, &resealing);
        if ((is_damaged = rc == -EBADMSG))
            rc = lgn_scanner_skip_damage(&scanner, to);
        if (rc >= 0)
            rc = seal(&resealing);
    }
    lgn_scanner_close(&scanner);
    return rc < 0 ? rc : flush(&resealing);
}

static int add_to_sums(void *sums, const struct lgn_frame *frame, int64_t position)
{
    (void)position;
    lgn_block_add(sums, frame, lgn_frame_extent(frame->length));
    return 0;
}

int lgn_reseal_prefix(const struct lgn_index *index, const struct lgn_block *block,
                      int64_t position, struct lgn_block *prefix)
{
    struct lgn_block_sums sums = {0};
    struct lgn_scanner scanner;
    open_as_stored(&scanner, index, block->position);
    const int rc = lgn_scanner_walk(&scanner, position, add_to_sums, &sums);
    /* The sums vouch for the prefix only together with the rest. */
    const int rest = rc < 0 ? rc : lgn_scanner_walk(&scanner, lgn_block_end(block), NULL, NULL);
    lgn_scanner_close(&scanner);
    if (rc < 0 && rc != -EBADMSG)
        return rc;
    const int32_t length = (int32_t)(position - block->position);
    struct lgn_block like = *block;
    lgn_block_cut_passes(&like, position);
    if (sums.length == length)
        like.flags &= (uint8_t)~LGN_BLOCK_DAMAGED;
    else
        like.flags |= LGN_BLOCK_DAMAGED;
    like.flags |= rest < 0 ? LGN_BLOCK_UNCHECKED : 0;
    sums.length = length;
    *prefix = lgn_block_seal(&sums, block->position, &like);
    return 0;
}
