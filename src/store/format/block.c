#include "store/format/block.h"

#include "base/assert.h"
#include "base/clock.h"

/* ---- Passes ---- */

enum { LENGTH_BITS = 10, LENGTH_MASK = (1 << LENGTH_BITS) - 1, GAP_BITS = 32 - LENGTH_BITS };
enum { ENTRIES = LGN_BLOCK_PASSES_MAX - 1 };
static_assert(LGN_BLOCK_TARGET <= LGN_FRAME_HEADER << LENGTH_BITS, "an open block's length fits");

static inline int32_t length_in(uint32_t entry)
{
    return (int32_t)(entry & LENGTH_MASK) * LGN_FRAME_HEADER;
}

static inline int64_t gap_in(uint32_t entry)
{
    return (int64_t)(entry >> LENGTH_BITS) << (entry & LENGTH_MASK ? 0 : GAP_BITS);
}

struct totals {
    int count;
    int32_t length;
    int64_t gap_ns;
};

static struct totals totals_of(const struct lgn_earlier_passes *earlier)
{
    struct totals totals = {0};
    for (; totals.count < ENTRIES && earlier->entries[totals.count]; totals.count++) {
        totals.length += length_in(earlier->entries[totals.count]);
        totals.gap_ns += gap_in(earlier->entries[totals.count]);
    }
    return totals;
}

bool lgn_earlier_passes_add(struct lgn_earlier_passes *earlier, int32_t length, int64_t gap_ns)
{
    struct totals totals = totals_of(earlier);
    const int64_t high = gap_ns >> GAP_BITS;
    if (gap_ns < 0 || high >> GAP_BITS || totals.count + (high > 0) >= ENTRIES ||
        length <= totals.length || length >= LGN_BLOCK_TARGET)
        return false;
    if (high > 0)
        earlier->entries[totals.count++] = (uint32_t)high << LENGTH_BITS;
    earlier->entries[totals.count] =
        (uint32_t)gap_ns << LENGTH_BITS | (uint32_t)(length - totals.length) / LGN_FRAME_HEADER;
    return true;
}

int64_t lgn_block_first_ns(const struct lgn_block *block)
{
    return block->time.time_ns - totals_of(&block->earlier).gap_ns;
}

int64_t lgn_block_earliest_ns(const struct lgn_block *block)
{
    return block->time.wait_us == UINT32_MAX
               ? 0
               : lgn_max(lgn_block_first_ns(block) - block->time.wait_us * LGN_US, 0);
}

int lgn_block_passes(const struct lgn_block *block, struct lgn_arrival passes[LGN_BLOCK_PASSES_MAX])
{
    struct lgn_arrival next = {block->position, lgn_block_first_ns(block), block->time.shift_ns,
                               .is_untimed = !!(block->flags & LGN_BLOCK_UNTIMED)};
    passes[0] = next;
    passes[0].wait_us = block->time.wait_us;
    int count = 1;
    for (int i = 0; i < ENTRIES && block->earlier.entries[i]; i++) {
        const uint32_t entry = block->earlier.entries[i];
        next.position += length_in(entry);
        next.time_ns += gap_in(entry);
        if (length_in(entry) > 0)
            passes[count++] = next;
    }
    return count;
}

void lgn_block_cut_passes(struct lgn_block *block, int64_t position)
{
    LGN_ASSERT(position > block->position);
    struct lgn_arrival passes[LGN_BLOCK_PASSES_MAX];
    const int count = lgn_block_passes(block, passes);
    block->earlier = (struct lgn_earlier_passes){0};
    block->time.time_ns = passes[0].time_ns;
    for (int i = 1;
         i < count && passes[i].position < position &&
         lgn_earlier_passes_add(&block->earlier, (int32_t)(passes[i].position - block->position),
                                passes[i].time_ns - block->time.time_ns);
         i++)
        block->time.time_ns = passes[i].time_ns;
}

/* ---- Records ---- */

static bool has_sound_passes(const struct lgn_block *block)
{
    const struct totals totals = totals_of(&block->earlier);
    return totals.count == 0 ||
           (totals.length < block->length && totals.gap_ns < block->time.time_ns);
}

bool lgn_block_is_valid(const struct lgn_block *block, const struct lgn_catalog_entry *entry)
{
    return lgn_record_is_intact(block, sizeof *block) && block->position >= 0 &&
           block->position <= LGN_STORED_MAX && block->time.time_ns >= 0 && block->length > 0 &&
           (block->position | block->length) % LGN_FRAME_HEADER == 0 &&
           block->length <= lgn_frame_place_of(entry, block->position).term_remaining &&
           block->checksum <= LGN_CHECKSUM_NONE && has_sound_passes(block);
}

struct lgn_block lgn_block_seal(const struct lgn_block_sums *sums, int64_t position,
                                const struct lgn_block *like)
{
    struct lgn_block block = *like;
    block.length = sums->length;
    block.position = position;
    block.weighted_sum = sums->weighted_sum;
    block.sum = (uint32_t)sums->sum;
    block.messages = (uint16_t)sums->messages;
    block.flags = (uint8_t)((like->flags & ~LGN_BLOCK_FRAGMENTS) | sums->fragments);
    lgn_record_stamp(&block, sizeof block);
    return block;
}

static const struct lgn_frame *frame_at(const struct lgn_stored_frames *frames, int32_t offset)
{
    return (const struct lgn_frame *)(const void *)(frames->bytes + offset);
}

static inline const struct lgn_frame *header_at(const struct lgn_stored_frames *frames,
                                                int32_t offset)
{
    return offset ? frame_at(frames, offset) : &frames->first;
}

/* Checks that a header fits, and that its frame is all there. */
static inline enum lgn_flaw check_header(const struct lgn_stored_frames *frames, int32_t offset)
{
    if (offset > frames->count - LGN_FRAME_HEADER)
        return LGN_FLAW_CUT_SHORT;
    const struct lgn_frame *header = header_at(frames, offset);
    if (LGN_UNLIKELY(!lgn_frame_fits(header, &frames->place, offset)))
        return header->length == 0 ? LGN_FLAW_NO_FRAME : LGN_FLAW_HEADER;
    const bool is_whole =
        header->type == LGN_FRAME_PAD || lgn_frame_extent(header->length) <= frames->count - offset;
    return is_whole ? LGN_FLAW_NONE : LGN_FLAW_CUT_SHORT;
}

/* ---- Sealed blocks ---- */

struct walk {
    struct lgn_block_sums sums;
    int32_t count, previous;   /* Headers added to the sums, and the offset of the last. */
    enum lgn_flaw broken;      /* Why the walk ended before the block did. */
    int32_t first_bad_payload; /* From `from` on; the block's length if there is none. */
    bool met_from;
};

static struct walk walk_block(const struct lgn_block *block, const struct lgn_stored_frames *frames,
                              int32_t from)
{
    struct walk walk = {.first_bad_payload = block->length};
    const enum lgn_checksum kind = block->checksum;
    for (int32_t offset = 0; offset < block->length; offset = walk.sums.length) {
        const struct lgn_frame *header = header_at(frames, offset);
        walk.met_from |= offset == from;
        if ((walk.broken = check_header(frames, offset)))
            break;
        const int32_t extent = lgn_frame_extent(header->length);
        const bool is_padding = header->type == LGN_FRAME_PAD;
        if (is_padding ? extent != block->length - offset : extent > block->length - offset) {
            walk.broken = LGN_FLAW_HEADER;
            break;
        }
        if (!is_padding && kind != LGN_CHECKSUM_NONE && offset >= from &&
            LGN_UNLIKELY(lgn_frame_checksum(kind, frame_at(frames, offset), extent) !=
                         header->session_id))
            walk.first_bad_payload = (int32_t)lgn_min(walk.first_bad_payload, offset);
        lgn_block_add(&walk.sums, header, extent);
        walk.previous = offset;
        walk.count++;
    }
    return walk;
}

/* If one header's CRC has changed by d, and it is the n-th from the end, then the sum has changed
 * by d and the weighted sum by n * d. Returns that header's offset, or -1. */
static int32_t locate_changed_header(const struct lgn_block *block,
                                     const struct lgn_stored_frames *frames,
                                     const struct walk *walk)
{
    const int64_t weighted_change = (int64_t)(walk->sums.weighted_sum - block->weighted_sum);
    const int64_t change = (int64_t)((uint32_t)walk->sums.sum - block->sum) -
                           (weighted_change < 0 ? INT64_C(1) << 32 : 0);
    if (change == 0 || weighted_change == INT64_MIN || weighted_change % change != 0)
        return -1;
    const int64_t from_end = weighted_change / change;
    if (from_end < 1 || from_end > walk->count)
        return -1;
    int32_t offset = 0;
    for (int64_t before = walk->count - from_end; before > 0; before--)
        offset += lgn_frame_extent(header_at(frames, offset)->length);
    return offset;
}

/* Whether the walk broke at a sound header that reaches beyond the block or ends it early. */
static bool has_other_bounds(const struct lgn_block *block, const struct lgn_stored_frames *frames,
                             int32_t offset)
{
    if (offset > frames->count - LGN_FRAME_HEADER)
        return false;
    const struct lgn_frame *header = header_at(frames, offset);
    return lgn_frame_fits(header, &frames->place, offset) &&
           (header->type == LGN_FRAME_PAD || header->length > block->length - offset);
}

/* Whether the sums hold for every header but the one at which the walk broke. */
static bool only_break_has_changed(const struct lgn_block *block,
                                   const struct lgn_stored_frames *frames, const struct walk *walk)
{
    struct lgn_block_sums sums = walk->sums;
    const int32_t end = (int32_t)lgn_min(block->length, frames->count - LGN_FRAME_HEADER + 1);
    uint64_t weight = 1;
    sums.weighted_sum += sums.sum;
    for (int32_t offset = sums.length + LGN_FRAME_HEADER; offset < end;) {
        const struct lgn_frame *header = frame_at(frames, offset);
        const bool fits = lgn_frame_fits(header, &frames->place, offset);
        if (fits)
            lgn_block_add(&sums, header, 0);
        weight += fits;
        offset += fits ? lgn_frame_extent(header->length) : LGN_FRAME_HEADER;
    }
    const uint32_t missing = block->sum - (uint32_t)sums.sum;
    return sums.weighted_sum + weight * missing == block->weighted_sum;
}

static struct lgn_verdict earlier(const struct walk *walk, int32_t offset, enum lgn_flaw flaw)
{
    if (walk->first_bad_payload < offset)
        return (struct lgn_verdict){walk->first_bad_payload, LGN_FLAW_PAYLOAD};
    return (struct lgn_verdict){offset, flaw};
}

/* Beyond a break in the chain of lengths the sums are of no use, but each frame's checksum is. */
static struct lgn_verdict check_beyond_break(const struct lgn_block *block,
                                             const struct lgn_stored_frames *frames, int32_t from)
{
    struct lgn_stored_frames rest = *frames;
    rest.count = (int32_t)lgn_min(rest.count, block->length);
    rest.place.term_remaining = block->length;
    struct lgn_inference known = {.is_certain = true, .checksum = block->checksum};
    return lgn_unsealed_check(&rest, from, &known);
}

struct lgn_verdict lgn_block_check(const struct lgn_block *block,
                                   const struct lgn_stored_frames *frames, int32_t from,
                                   bool may_be_torn)
{
    if (block->flags & LGN_BLOCK_DAMAGED)
        return (struct lgn_verdict){from, LGN_FLAW_BLOCK};
    const struct walk walk = walk_block(block, frames, from);
    if (walk.broken) {
        /* Another run's frames are each intact, as in a file from before a truncation. */
        if (has_other_bounds(block, frames, walk.sums.length) &&
            !only_break_has_changed(block, frames, &walk))
            return (struct lgn_verdict){from, LGN_FLAW_BLOCK};
        if (!walk.met_from)
            return check_beyond_break(block, frames, from);
        /* With no checksum, the fault may as well be the length of the frame before. */
        if (block->checksum == LGN_CHECKSUM_NONE && !may_be_torn && walk.sums.length > from)
            return (struct lgn_verdict){walk.previous, LGN_FLAW_HEADER};
        return earlier(&walk, walk.sums.length, walk.broken);
    }
    if ((uint32_t)walk.sums.sum == block->sum && walk.sums.weighted_sum == block->weighted_sum) {
        if (!walk.met_from)
            return (struct lgn_verdict){from, LGN_FLAW_NOT_A_FRAME};
        return earlier(&walk, block->length, LGN_FLAW_NONE);
    }
    if (!walk.met_from)
        return check_beyond_break(block, frames, from);
    const int32_t changed = locate_changed_header(block, frames, &walk);
    if (changed >= from)
        return earlier(&walk, changed, LGN_FLAW_HEADER);
    if (changed >= 0)
        return earlier(&walk, block->length, LGN_FLAW_NONE);
    /* A length that has grown to swallow whole frames fails its own payload's checksum. */
    if (walk.first_bad_payload < block->length)
        return earlier(&walk, block->length, LGN_FLAW_NONE);
    return (struct lgn_verdict){from, LGN_FLAW_BLOCK};
}

/* ---- Unsealed ranges ---- */

enum lgn_checksum lgn_frame_checksum_kind(const struct lgn_frame *frame, int32_t extent,
                                          enum lgn_checksum likely)
{
    const enum lgn_checksum first = likely == LGN_CHECKSUM_NONE ? LGN_CHECKSUM_CRC32C : likely;
    const enum lgn_checksum second =
        first == LGN_CHECKSUM_CRC32C ? LGN_CHECKSUM_CRC32 : LGN_CHECKSUM_CRC32C;
    if (lgn_frame_checksum(first, frame, extent) == frame->session_id)
        return first;
    return lgn_frame_checksum(second, frame, extent) == frame->session_id ? second
                                                                          : LGN_CHECKSUM_NONE;
}

/* A frame that bears out no checksum is either damaged or the first of a session that was recorded
 * without them. The frame after it tells which. */
static enum lgn_flaw check_by_next(const struct lgn_stored_frames *frames, int32_t offset,
                                   int32_t extent, bool is_first,
                                   const struct lgn_inference *so_far)
{
    if (so_far->is_known && so_far->checksum == LGN_CHECKSUM_NONE)
        return LGN_FLAW_NONE;
    const struct lgn_frame *next = frame_at(frames, offset + extent);
    const enum lgn_flaw flaw = check_header(frames, offset + extent);
    if (flaw == LGN_FLAW_CUT_SHORT && !is_first)
        return LGN_FLAW_CUT_SHORT; /* The next read starts here, and so sees more. */
    if (!flaw && next->type != LGN_FRAME_PAD) {
        if (lgn_frame_checksum_kind(next, lgn_frame_extent(next->length), so_far->checksum) !=
            LGN_CHECKSUM_NONE)
            return LGN_FLAW_PAYLOAD;
        if (next->session_id == frame_at(frames, offset)->session_id)
            return LGN_FLAW_NONE;
    }
    const bool is_broken_off = flaw && flaw != LGN_FLAW_CUT_SHORT && !so_far->may_be_torn;
    return so_far->is_known || is_broken_off ? LGN_FLAW_PAYLOAD : LGN_FLAW_NONE;
}

static enum lgn_flaw check_payload(const struct lgn_stored_frames *frames, int32_t offset,
                                   int32_t extent, bool is_first, struct lgn_inference *inference)
{
    const struct lgn_frame *frame = frame_at(frames, offset);
    const bool expects_none = inference->checksum == LGN_CHECKSUM_NONE;
    if (inference->is_certain)
        return expects_none ||
                       lgn_frame_checksum(inference->checksum, frame, extent) == frame->session_id
                   ? LGN_FLAW_NONE
                   : LGN_FLAW_PAYLOAD;
    inference->is_guess = !inference->is_known && frame->session_id != inference->entry_session_id;
    if (inference->is_known && expects_none && frame->session_id == inference->run_session_id)
        return LGN_FLAW_NONE;

    const enum lgn_checksum kind = lgn_frame_checksum_kind(frame, extent, inference->checksum);
    if (kind == LGN_CHECKSUM_NONE && frame->session_id != inference->entry_session_id) {
        const enum lgn_flaw flaw = check_by_next(frames, offset, extent, is_first, inference);
        if (flaw)
            return flaw;
    }
    inference->is_known = true;
    inference->checksum = kind;
    inference->run_session_id = frame->session_id;
    return LGN_FLAW_NONE;
}

struct lgn_verdict lgn_unsealed_check(const struct lgn_stored_frames *frames, int32_t from,
                                      struct lgn_inference *inference)
{
    int32_t offset = from;
    do {
        const struct lgn_frame *header = header_at(frames, offset);
        enum lgn_flaw flaw = check_header(frames, offset);
        if (flaw)
            return (struct lgn_verdict){offset, flaw};
        const int32_t extent = lgn_frame_extent(header->length);
        if (header->type == LGN_FRAME_PAD)
            return (struct lgn_verdict){offset + extent, LGN_FLAW_NONE};
        if ((flaw = check_payload(frames, offset, extent, offset == from, inference)))
            return (struct lgn_verdict){offset, flaw};
        offset += extent;
    } while (offset < frames->count);
    return (struct lgn_verdict){offset, LGN_FLAW_NONE};
}
