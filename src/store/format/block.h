/* Blocks, and the checks that tell stored frames from damage. Pure: no I/O.
 *
 * A block is a run of frames within one term, from a few of the recorder's passes. Its two sums
 * cover the headers, which Aeron's checksum does not, and together they point at a single damaged
 * one.
 */
#pragma once

#include "store/format/checksum.h"
#include "wire/arrival.h"

/* No id, position or slot is greater, so that sums of them cannot overflow. */
#define LGN_STORED_MAX (INT64_C(1) << 61)

enum {
    LGN_STORED_FRAME_MAX = 64 * 1024, /* Of a data frame. */
    LGN_BLOCK_TARGET = 32 * 1024,     /* A block ends once it is this long, or with padding. */
    LGN_BLOCK_STORED_MAX = LGN_BLOCK_TARGET + LGN_STORED_FRAME_MAX, /* Without padding's body. */
};

enum lgn_block_flags {
    LGN_BLOCK_UNTIMED = 1,      /* It bears the time of the block before, and arrived later. */
    LGN_BLOCK_DAMAGED = 2,      /* It was already damaged when it was sealed. */
    LGN_BLOCK_UNCHECKED = 4,    /* Its headers were summed as they were found on disk. */
    LGN_BLOCK_MILLISECONDS = 8, /* Its time was rounded down to one. */
    /* These tell where a message may be cut short, so that counting can skip the other blocks. */
    LGN_BLOCK_CONTINUES = 16, /* Its first frame is a later fragment of a message. */
    LGN_BLOCK_OPEN = 32,      /* Its last frame is a fragment that does not end its message. */
    LGN_BLOCK_CUTS = 64,      /* Padding or another message follows such a fragment in it. */
    LGN_BLOCK_FRAGMENTS = LGN_BLOCK_CONTINUES | LGN_BLOCK_OPEN | LGN_BLOCK_CUTS,
};

/* When a pass took its frames. Zero is no time at all. */
struct lgn_block_time {
    int64_t time_ns;  /* Since the epoch, as the clock read. */
    int64_t shift_ns; /* The sum of the clock's steps so far. */
    /* How many there have been. It never falls over the slots, and while it stays the same the time
     * does not either. Blocks that were migrated in front may count from below zero. */
    int32_t steps;
    uint32_t wait_us; /* After a stall, how much earlier they may have come. It saturates. */
};

/* A block's passes before its last, oldest first, up to the first zero. The low 10 bits of each are
 * its length in units of 32 bytes, and the other 22 the nanoseconds to the next pass. Where those
 * are too few, an entry with no length comes first, with 22 more. */
struct lgn_earlier_passes {
    uint32_t entries[16];
};
enum { LGN_BLOCK_PASSES_MAX = 17 };

struct lgn_block {
    uint32_t crc;
    int32_t length;
    int64_t position;
    uint64_t weighted_sum; /* Each header's CRC-32C, times the count of headers from it on. */
    uint32_t sum;          /* Of the same, modulo 2^32. */
    uint16_t messages;     /* Data frames that begin one. */
    uint8_t checksum;      /* enum lgn_checksum. */
    uint8_t flags;
    uint64_t run_id;            /* Of the run that wrote its frames; 0 if unknown. */
    struct lgn_block_time time; /* Of its last pass, but for the wait, which is its first's. */
    struct lgn_earlier_passes earlier;
};
static_assert(sizeof(struct lgn_block) == 128, "index block layout: none straddles a sector");

/* Whether the times of two blocks allow the second to follow the first in an index. */
static inline bool lgn_block_times_are_ordered(const struct lgn_block_time *first,
                                               const struct lgn_block_time *second)
{
    return first->steps != second->steps ? first->steps < second->steps
                                         : first->time_ns <= second->time_ns;
}

static inline int64_t lgn_block_end(const struct lgn_block *block)
{
    return block->position + block->length;
}

/* Whether a record read from the index is whole, and makes sense for this recording. */
bool lgn_block_is_valid(const struct lgn_block *block, const struct lgn_catalog_entry *entry);

/* Ends the last pass of a block that is `length` long so far, since another follows after `gap_ns`.
 * Returns false if there is no room for that. */
bool lgn_earlier_passes_add(struct lgn_earlier_passes *earlier, int32_t length, int64_t gap_ns);

/* Gives a valid block's passes in order, and returns how many. */
int lgn_block_passes(const struct lgn_block *block,
                     struct lgn_arrival passes[LGN_BLOCK_PASSES_MAX]);

/* The time of a valid block's first pass, and the first moment at which that can have arrived. */
int64_t lgn_block_first_ns(const struct lgn_block *block);
int64_t lgn_block_earliest_ns(const struct lgn_block *block);

static inline struct lgn_block_time lgn_block_last_time(const struct lgn_block *block)
{
    struct lgn_block_time time = block->time;
    time.wait_us = block->earlier.entries[0] ? 0 : time.wait_us;
    return time;
}

/* Forgets the passes that begin at `position` or later, which is inside the block. */
void lgn_block_cut_passes(struct lgn_block *block, int64_t position);

/* A block in the making. Zero is an empty one. */
struct lgn_block_sums {
    uint64_t sum, weighted_sum;
    int32_t length, messages, headers;
    int32_t fragments; /* Of LGN_BLOCK_FRAGMENTS. */
};

/* The flags of a block once it has grown by frames that have the flags `more`. */
static inline int32_t lgn_block_join_fragments(const struct lgn_block_sums *sums, int32_t more)
{
    if (sums->headers == 0)
        return more;
    const bool cuts = sums->fragments & LGN_BLOCK_OPEN && !(more & LGN_BLOCK_CONTINUES);
    return (sums->fragments & ~LGN_BLOCK_OPEN) | (more & ~LGN_BLOCK_CONTINUES) |
           (cuts ? LGN_BLOCK_CUTS : 0);
}

/* `header` is as it is stored. */
static inline void lgn_block_add(struct lgn_block_sums *sums, const struct lgn_frame *header,
                                 int32_t extent)
{
    const int lacks = header->type == LGN_FRAME_PAD ? 0 : ~header->flags & LGN_FRAME_WHOLE;
    if (LGN_UNLIKELY(lacks | sums->fragments))
        sums->fragments =
            lgn_block_join_fragments(sums, (lacks & LGN_FRAME_BEGIN ? LGN_BLOCK_CONTINUES : 0) |
                                               (lacks & LGN_FRAME_END ? LGN_BLOCK_OPEN : 0));
    sums->sum += lgn_crc32c_aligned(header, LGN_FRAME_HEADER);
    sums->weighted_sum += sums->sum;
    sums->length += extent;
    sums->headers++;
    sums->messages += header->type != LGN_FRAME_PAD && header->flags & LGN_FRAME_BEGIN;
}

/* As if each of the headers in `more` had been added. */
static inline void lgn_block_add_all(struct lgn_block_sums *sums, const struct lgn_block_sums *more)
{
    if (more->headers > 0)
        sums->fragments = lgn_block_join_fragments(sums, more->fragments);
    sums->weighted_sum += sums->sum * (uint64_t)more->headers + more->weighted_sum;
    sums->sum += more->sum;
    sums->length += more->length;
    sums->messages += more->messages;
    sums->headers += more->headers;
}

/* The checksum kind, run, times and the flags that frames do not tell are those of `like`. */
struct lgn_block lgn_block_seal(const struct lgn_block_sums *sums, int64_t position,
                                const struct lgn_block *like);

/* What the headers from some position to the end of its term must say. */
struct lgn_frame_place {
    int32_t term_offset, term_remaining, term_id, stream_id;
};

static inline struct lgn_frame_place lgn_frame_place_of(const struct lgn_catalog_entry *entry,
                                                        int64_t position)
{
    const struct lgn_terms terms = lgn_entry_terms(entry);
    const int32_t offset = lgn_term_offset(terms, position);
    return (struct lgn_frame_place){offset, terms.length - offset, lgn_term_id(terms, position),
                                    entry->stream_id};
}

/* Whether `header` can be that of the frame at `offset` bytes from the place. */
static inline bool lgn_frame_fits(const struct lgn_frame *header,
                                  const struct lgn_frame_place *place, int32_t offset)
{
    return header->length >= LGN_FRAME_HEADER && header->length <= place->term_remaining - offset &&
           (header->length <= LGN_STORED_FRAME_MAX || header->type == LGN_FRAME_PAD) &&
           header->term_offset == place->term_offset + offset &&
           header->term_id == place->term_id && header->stream_id == place->stream_id;
}

/* Bytes read from a segment. They may lack the first length word, so that header is held apart. */
struct lgn_stored_frames {
    uint8_t *bytes;
    int32_t count;
    struct lgn_frame first;
    struct lgn_frame_place place;
};

static inline struct lgn_stored_frames lgn_stored_frames_of(uint8_t *bytes, int32_t count,
                                                            int32_t first_length,
                                                            struct lgn_frame_place place)
{
    struct lgn_stored_frames frames = {.bytes = bytes, .count = count, .place = place};
    if (count >= LGN_FRAME_HEADER)
        memcpy((char *)&frames.first + sizeof first_length, bytes + sizeof first_length,
               LGN_FRAME_HEADER - sizeof first_length);
    frames.first.length = first_length;
    return frames;
}

enum lgn_flaw {
    LGN_FLAW_NONE,
    LGN_FLAW_NOT_A_FRAME, /* The offset asked for lies inside an intact frame. */
    LGN_FLAW_CUT_SHORT,   /* The frame runs past the bytes given. */
    LGN_FLAW_NO_FRAME,
    LGN_FLAW_HEADER,
    LGN_FLAW_PAYLOAD,
    LGN_FLAW_BLOCK, /* Some headers of the block have changed; there is no telling which. */
};

/* Frames are good up to `offset`, and the flaw is that of the frame there. */
struct lgn_verdict {
    int32_t offset;
    enum lgn_flaw flaw;
};

/* Checks the frames from offset `from` on of a block that `frames` starts with. `may_be_torn` is
 * for the tail after a crash, where a lost frame casts no doubt on the one before it. */
struct lgn_verdict lgn_block_check(const struct lgn_block *block,
                                   const struct lgn_stored_frames *frames, int32_t from,
                                   bool may_be_torn);

/* What is known of the checksums in a range that no block covers. */
struct lgn_inference {
    bool is_certain;  /* The index says so. */
    bool is_known;    /* The frames so far suggest it. */
    bool is_guess;    /* Only that the one frame so far bears out no checksum. */
    bool may_be_torn; /* As in lgn_block_check(). */
    enum lgn_checksum checksum;
    int32_t run_session_id, entry_session_id;
};

/* Checks frames from offset `from` on, by their own checksums and term fields alone. */
struct lgn_verdict lgn_unsealed_check(const struct lgn_stored_frames *frames, int32_t from,
                                      struct lgn_inference *inference);

/* The checksum that a data frame bears out, trying `likely` first; else LGN_CHECKSUM_NONE. */
enum lgn_checksum lgn_frame_checksum_kind(const struct lgn_frame *frame, int32_t extent,
                                          enum lgn_checksum likely);
