/* Reads one recording's frames, verified, into memory that the caller names.
 *
 * Invariant: no frame is delivered unless it passed every check that its format allows, and every
 * frame before a damaged one is delivered before the failure is.
 * Thread: that of its io.
 */
#pragma once

#include "store/io.h"
#include "wire/damage.h"

struct lgn_store_reader;

/* Copies what it needs of `entry` (not the strings, which may dangle), and does not block. */
int lgn_store_reader_open(struct lgn_store_reader **reader, struct lgn_store_io *io,
                          const struct lgn_catalog_entry *entry, int64_t position);

/* Does not block. NULL is fine. */
void lgn_store_reader_close(struct lgn_store_reader *reader);

/* Optional: checks the starting position before any frame is asked for. `limit` is how far the
 * recording is known to reach. Returns 1 if it is good, 0 until the disk has answered, -ERANGE if
 * no frame begins there, or a failure as lgn_store_reader_read() does. */
int lgn_store_reader_check_start(struct lgn_store_reader *reader, int64_t limit);

enum { LGN_READ_CAPACITY = 256 * 1024 };

struct lgn_read {
    /* Room for the rest of the term at the reader's position, or for LGN_READ_CAPACITY bytes if
     * that is less. Its first length word is never written; nothing but zeros is left beyond what
     * is delivered. */
    struct lgn_frame *destination;
    int32_t max_length; /* A wish, which is rounded up to whole blocks. 0: as much as is fast. */
    int64_t limit;      /* No frame that ends beyond this. At most the recorded position. */
    int64_t end;        /* No frame that starts at or beyond this. */
    int32_t session_id, stream_id; /* Put into every frame. */

    int32_t first_length; /* Result: the length word that the caller stores last. */
    bool at_limit;        /* Result: nothing more can come until `limit` or `end` rises. */
};

/* Returns the bytes by which the position moved, all in one term. If the last frame is padding,
 * only its header is sure to be written. Returns 0 at the limit, or until the disk has answered.
 * Fails, and then keeps failing, with a message that names recording, position and file:
 *   -EBADMSG  The bytes there are damaged or missing.
 *   -ERANGE   No frame begins at the starting position.
 *   -EIO      Or another failure of the disk. */
int32_t lgn_store_reader_read(struct lgn_store_reader *reader, struct lgn_read *read);

enum { LGN_READ_BLOCKS_MAX = 64 };
struct lgn_block; /* store/format/block.h */

/* The blocks that cover what the last read gave, if any do. They last until the next read. */
int lgn_store_reader_blocks(const struct lgn_store_reader *reader, const struct lgn_block **blocks);
