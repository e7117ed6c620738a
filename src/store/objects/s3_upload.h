/* Writes objects to a bucket, as struct lgn_objects does, and learns what the bucket can do.
 *
 * An upload carries a CRC-32C, which the store checks and gives back, and a BLAKE2b, by which a
 * later attempt knows the object for its own. Where the store vouches for neither, it is read back.
 * Invariant: no object is locked for less long, or less strictly, than the bucket's default.
 * Thread: any.
 */
#pragma once

#include "store/objects/s3_client.h"

enum lgn_s3_locking {
    LGN_S3_LOCKING_UNKNOWN, /* Its configuration may not be read. */
    LGN_S3_LOCKING_NONE,
    LGN_S3_LOCKING_ENABLED,
    LGN_S3_LOCKING_HIDDEN_DEFAULT, /* It locks new objects, but we may not see how. */
};

struct lgn_s3_lock {
    enum lgn_s3_locking locking;
    bool is_compliance;
    int64_t default_ms;
};

/* Zero at first, and then guarded by the client's mutex. */
struct lgn_s3_abilities {
    bool ignores_checksums;
    struct lgn_s3_lock lock, probed_lock; /* The second stands in if the first may not be read. */
    int64_t lock_due_ns;                  /* When to read it again. */
};

int lgn_s3_put(struct lgn_s3_call *call, struct lgn_s3_abilities *abilities,
               const struct lgn_object_upload *upload);

int lgn_s3_prepare(struct lgn_s3_call *call, struct lgn_s3_abilities *abilities);
