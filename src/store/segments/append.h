/* The segment that a recording is growing into. The caller starts the operations, and the segment
 * must stay where it is until one that syncs or checks it is done.
 */
#pragma once

#include "base/assert.h"
#include "store/segments/segment.h"

/* As lgn_segment_create(). A sync or check then fails with -ESTALE if it has gone or been cut. */
int lgn_segment_begin(struct lgn_segment *segment, struct lgn_disk *disk,
                      const struct lgn_catalog_entry *entry, int64_t base);

/* To LGN_DISK_WRITE `bytes`, or to LGN_DISK_ALLOCATE their room. */
static inline struct lgn_disk_op lgn_segment_append_op(const struct lgn_segment *segment,
                                                       enum lgn_disk_verb verb, void *bytes,
                                                       int64_t length, int64_t offset)
{
    const struct lgn_file *file = &segment->plain_file;
    LGN_CHECK(lgn_file_is_open(file) && offset >= 0 && offset + length <= file->pin.least_length);
    return (struct lgn_disk_op){
        .verb = verb, .handle = file->handle, .bytes = bytes, .offset = offset, .length = length};
}

/* To LGN_DISK_SYNC it, or to LGN_DISK_CHECK that it is still there. */
static inline struct lgn_disk_op lgn_segment_op(const struct lgn_segment *segment,
                                                enum lgn_disk_verb verb)
{
    return lgn_file_op(&segment->plain_file, verb);
}

/* A full segment that is still open, to be synced. It is small, since a writer keeps many. */
struct lgn_sealed_segment {
    int64_t base;
    int handle;
    struct lgn_disk_pin pin;
};

/* Ends the appends. What is returned takes the place of `segment`, which then counts as closed. */
struct lgn_sealed_segment lgn_segment_seal(struct lgn_segment *segment);

/* The same open segment, to sync or to close. */
struct lgn_segment lgn_segment_of_sealed(const struct lgn_sealed_segment *sealed,
                                         struct lgn_disk *disk, int64_t id);
