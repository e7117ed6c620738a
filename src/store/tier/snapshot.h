/* The catalog in the bucket. Each change is a new object, a snapshot, and the newest counts. It
 * holds the files that an archive directory has beside its segments and indexes. docs/storage.md
 * has the layout.
 *
 * Invariant: a snapshot's key follows from its sequence, and the store never replaces an object. So
 * of two servers that go on from one snapshot, only one succeeds.
 * Thread: any, blocking.
 */
#pragma once

#include "store/disk/memory.h"
#include "store/membership.h"
#include "store/segments/extent.h"

#define LGN_SNAPSHOT_KEYS "catalog/"

struct lgn_snapshot_head {
    uint32_t crc; /* Of the rest of the object. */
    int32_t version;
    char magic[8];
    int64_t sequence; /* From 1. */
    uint64_t archive_id, member_id;
    struct lgn_epoch epoch;
    int64_t moment_ms;
    int64_t files_length; /* Before compression. */
};
static_assert(sizeof(struct lgn_snapshot_head) == 72, "snapshot layout");

/* The newest sorts first. */
struct lgn_object_key lgn_snapshot_key(int64_t sequence);

/* 0 if it is no snapshot's. */
int64_t lgn_snapshot_sequence_of(const char *key);

/* Returns the newest's sequence, or 0 if there is none. `length` may be NULL. */
int64_t lgn_snapshot_find_newest(struct lgn_objects *objects, int64_t *length);

/* Adds the newest's files to an empty disk. Returns 1, or 0 if there is none. */
int lgn_snapshot_get_newest(struct lgn_objects *objects, struct lgn_snapshot_head *head,
                            struct lgn_memory_disk *files);

/* The same, for the bytes of one. Fails with -EBADMSG or -EPROTONOSUPPORT. */
int lgn_snapshot_decode(struct lgn_span bytes, struct lgn_snapshot_head *head,
                        struct lgn_memory_disk *files);

/* Takes the head's fields from `sequence` to `moment_ms`. Fails with -EEXIST if another has come.
 */
int lgn_snapshot_put(struct lgn_objects *objects, struct lgn_snapshot_head head,
                     const struct lgn_memory_disk *files);
