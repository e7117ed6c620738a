/* A cursor over one recording's verified frames: the heart of every reader, scan and check.
 *
 * Thread: one at a time. It waits for the disk only when it is told that it may.
 */
#pragma once

#include "store/index/index.h"
#include "store/reader.h"
#include "store/segments/segment.h"

enum { LGN_SCANNER_BLOCKS = LGN_READ_BLOCKS_MAX };

struct lgn_scanner {
    struct lgn_disk *disk;
    struct lgn_catalog_entry entry; /* Without strings. */
    int64_t position;
    bool is_on_frame;   /* A frame is known to begin at `position`. */
    bool as_stored;     /* Leave session and stream ids as they are. */
    bool skips_padding; /* A walk's visitor gets data frames only. */
    bool may_be_torn;   /* As in lgn_block_check(). */

    struct lgn_index index;
    bool has_index, has_slot; /* Whether each has been looked for. */
    int64_t next_slot;
    struct lgn_block blocks[LGN_SCANNER_BLOCKS]; /* Valid ones only. */
    int block_at, block_count;
    struct lgn_inference inference;

    struct lgn_segment segment;

    /* After -EBADMSG: what is wrong at `position`, and the least that it spoils. */
    const char *damage;
    int64_t damage_end;
};

void lgn_scanner_init(struct lgn_scanner *scanner, struct lgn_disk *disk,
                      const struct lgn_catalog_entry *entry, int64_t position);
void lgn_scanner_close(struct lgn_scanner *scanner);

/* Opens the index now, instead of at the first read. */
int lgn_scanner_open_index(struct lgn_scanner *scanner);

/* Goes to where a frame is known to begin. */
void lgn_scanner_move(struct lgn_scanner *scanner, int64_t position);

/* As lgn_store_reader_read(), but a failure does not stick, and it returns -EAGAIN if it would have
 * had to wait. `scratch` has LGN_BLOCK_STORED_MAX bytes, and is needed only during the call. */
int32_t lgn_scanner_read(struct lgn_scanner *scanner, struct lgn_read *read, uint8_t *scratch,
                         bool may_wait);

/* Waits until the next read below `limit` is unlikely to. */
int lgn_scanner_prepare(struct lgn_scanner *scanner, int64_t limit);

/* Returns 1 if that may wait for the object store, and else 0. */
int lgn_scanner_is_remote(const struct lgn_scanner *scanner);

/* After a read that failed, the block that holds the position, or NULL. */
const struct lgn_block *lgn_scanner_block(const struct lgn_scanner *scanner);

/* Gives the arrivals of what the last read gave, from `position` on, as far as the blocks that it
 * was checked by have them. Returns false if they have none there. */
bool lgn_scanner_arrivals(const struct lgn_scanner *scanner, int64_t position,
                          struct lgn_arrival_page *page);

/* The run whose very bytes the last read, which began at `from`, is proved to have given; or 0. */
uint64_t lgn_scanner_proved_run(const struct lgn_scanner *scanner, int64_t from);

/* ---- Blocking ---- */

/* Gets each frame, padding included (its header only). Any result but 0 ends the walk. */
typedef int lgn_frame_visitor(void *context, const struct lgn_frame *frame, int64_t position);

/* Reads up to `limit`. `visit` may be NULL. Returns 0, its result, or a failure. */
int lgn_scanner_walk(struct lgn_scanner *scanner, int64_t limit, lgn_frame_visitor *visit,
                     void *context);

/* After -EBADMSG, moves to the next place below `limit` where a frame may begin, else to it. */
int lgn_scanner_skip_damage(struct lgn_scanner *scanner, int64_t limit);
