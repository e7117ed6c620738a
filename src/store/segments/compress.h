/* Puts a compressed segment in the place of a plain one.
 *
 * Invariant: the plain one goes only after the other is durable, has been read back, and has given
 * the same bytes.
 * Thread: any, blocking.
 */
#pragma once

#include "store/segments/registry.h"

struct lgn_compression {
    const struct lgn_catalog_entry *entry;
    struct lgn_segment_claim *claim; /* On the segment. */

    /* Its blocks in the index. `read_blocks` gives exactly `count`, or fails. */
    int64_t first_slot, block_count;
    int (*read_blocks)(void *context, int64_t slot, struct lgn_block *blocks, int count);
    void *context;
    void (*between_chunks)(void *context); /* May be NULL. */
    void *between_context;

    int64_t plain_bytes, compressed_bytes; /* Results. */
};

/* Fails with -ECANCELED if the claim is spoiled, and -EBADMSG if the file has the wrong length. */
int lgn_segment_compress(struct lgn_disk *disk, struct lgn_compression *compression);
