/* A recording's segments. Callers name one by its recording id and base position, and bytes in it
 * by their offset. Only this folder knows how and where a segment is kept.
 *
 * Thread: any. Calls block, but for those that return an operation.
 */
#pragma once

#include "base/assert.h"
#include "store/disk/sync_set.h"
#include "store/entry.h"
#include "store/segments/local.h"

/* Zero is a closed one. */
struct lgn_segment {
    int64_t base;
    /* One of these, which are for this folder alone. */
    struct lgn_file plain_file;
    struct lgn_compressed *compressed;
};

enum lgn_segment_access {
    LGN_SEGMENT_READ = 0,
    LGN_SEGMENT_WRITE = LGN_DISK_WRITABLE,
    LGN_SEGMENT_CREATE = LGN_DISK_CREATE, /* Empty, if it is missing. */
};

/* What messages call it. */
struct lgn_disk_name lgn_segment_label(int64_t id, int64_t base);

/* Fails with -ENOENT if it is missing. It may be closed whatever the result. To write to one thaws
 * it first. */
int lgn_segment_open(struct lgn_segment *segment, struct lgn_disk *disk, int64_t id, int64_t base,
                     enum lgn_segment_access access);
void lgn_segment_close(struct lgn_segment *segment);

static inline bool lgn_segment_is_open(const struct lgn_segment *segment)
{
    return lgn_file_is_open(&segment->plain_file) || segment->compressed;
}

/* Whether reading this one, or that one once it is open, may wait for the object store. */
bool lgn_segment_is_remote(const struct lgn_segment *segment);
int lgn_segment_is_only_remote(struct lgn_disk *disk, int64_t id, int64_t base);

/* ---- Reading. A count is short only at the end, or at a damaged part of a compressed one. ---- */

/* What is wrong with that part, if the last read has met one; or NULL. */
const char *lgn_segment_damage(const struct lgn_segment *segment);

/* Whether that is only because its object has given way to another form, as after an extension. It
 * is then to be opened again. */
bool lgn_segment_is_replaced(const struct lgn_segment *segment);

int64_t lgn_segment_length(const struct lgn_segment *segment);
int64_t lgn_segment_read(const struct lgn_segment *segment, void *bytes, int64_t length,
                         int64_t offset);

/* Puts the first four bytes in `*first_word`, not in `bytes`. Unless it may wait, it gives only
 * what is at hand: a short count, or -EAGAIN with no message. */
int64_t lgn_segment_read_frames(const struct lgn_segment *segment, void *bytes, int32_t *first_word,
                                int64_t length, int64_t offset, bool may_wait);

/* The end of the last byte in [from, to) that is not zero; `from` if there is none. */
int64_t lgn_segment_data_end(const struct lgn_segment *segment, int64_t from, int64_t to);

/* Reads the header at `position`. Returns 1 if a frame of this recording begins there, else 0. */
int lgn_segment_has_frame(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                          int64_t position);

/* The first position in [from, to), within one segment, at which a frame begins; else `to`. */
int64_t lgn_segment_find_frame(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                               int64_t from, int64_t to);

/* When it was last written, in epoch milliseconds; 0 if that is unknown. */
int64_t lgn_segment_modified_ms(struct lgn_disk *disk, int64_t id, int64_t base);

/* ---- Appending. The caller starts each operation. ---- */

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

/* To LGN_DISK_SYNC it, or to LGN_DISK_CHECK that it is there. It must not move meanwhile. */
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

/* ---- Recovery and repair ---- */

/* Opens it for writing, created if need be, and at its full length. */
int lgn_segment_create(struct lgn_segment *segment, struct lgn_disk *disk,
                       const struct lgn_catalog_entry *entry, int64_t base);

/* Opens it for writing, created if need be, when all of it is to be cut. That needs no thaw. */
int lgn_segment_open_to_clear(struct lgn_segment *segment, struct lgn_disk *disk, int64_t id,
                              int64_t base);

/* Fails with -EBADMSG if any part of its compressed file fails its checksum. */
int lgn_segment_check_compressed(struct lgn_disk *disk, int64_t id, int64_t base);

int lgn_segment_write(const struct lgn_segment *segment, const void *bytes, int64_t length,
                      int64_t offset);

/* Writes [from, to) again as it is, since a failed sync can leave pages looking clean. */
int lgn_segment_rewrite(const struct lgn_segment *segment, int64_t from, int64_t to);

/* Makes it `length` long, and zero from `offset` on. */
int lgn_segment_cut(const struct lgn_segment *segment, int64_t offset, int64_t length);

int lgn_segment_sync(const struct lgn_segment *segment, enum lgn_sync_purpose purpose);

/* As lgn_sync_set_add(). */
void lgn_segment_sync_in(struct lgn_segment *segment, struct lgn_sync_set *set,
                         enum lgn_sync_purpose purpose, struct lgn_outcome *outcome);

/* As lgn_set_aside_copy(). */
int64_t lgn_segment_set_aside(struct lgn_disk *disk, int64_t id, int64_t base, int64_t offset,
                              bool syncs);

/* Returns 1 if there is such a segment, and 0 if not. */
int lgn_segment_exists(struct lgn_disk *disk, int64_t id, int64_t base);
