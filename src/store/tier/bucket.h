/* What a server knows of its bucket, whether it may write there, and the writing of its snapshots.
 *
 * Invariant: it writes a snapshot only over one of its own directory's, or over one that it has
 * inherited, which loses no object: what this archive cannot account for is set aside.
 * Thread: the uploader's. It blocks.
 */
#pragma once

#include "store/segments/registry.h"
#include "store/tier/snapshot.h"

/* Set the first three, and zero the rest. */
struct lgn_bucket {
    struct lgn_disk *disk;
    struct lgn_objects *objects;
    bool takes_over; /* From whoever has it, once. */

    /* The newest snapshot, as last seen. Its sequence is 0 if there is none. */
    struct lgn_snapshot_head head;
    struct lgn_tier_table table;

    bool is_prepared;
    int64_t changes; /* The registry's, and the description's digest, at this process's last one. */
    uint64_t digest;
};

void lgn_bucket_free(struct lgn_bucket *bucket);

/* Finds the newest snapshot. Fails with -EBUSY if that is of another archive. */
int lgn_bucket_look(struct lgn_bucket *bucket, const struct lgn_membership *own);

/* For a primary: looks, and makes the bucket its own if it may. Returns 1, or 0 while the archive
 * has had no recording. Fails with -EBUSY if the bucket is another's. */
int lgn_bucket_own(struct lgn_bucket *bucket, const struct lgn_membership *own);

/* Whether the table has changed since this process last wrote a snapshot. */
bool lgn_bucket_is_behind(const struct lgn_bucket *bucket);

/* For its owner. Writes a snapshot, unless nothing has changed. */
int lgn_bucket_publish(struct lgn_bucket *bucket, const struct lgn_membership *own);
