/* The object store interface: every byte of the cold tier passes through it, so that a simulator
 * can stand in for the real one. Keys are relative to the URL's prefix, and have only letters,
 * digits and / - . _
 *
 * Invariant: no call waits for ever. One that makes no progress for the timeout fails.
 * Thread: any, several at once. Calls block.
 *
 * Each failure has a message that names the store, the cause and the remedy, and no secret:
 *   -ENOENT        The bucket is there, and has no such key.
 *   -EEXIST        The key has other bytes.
 *   -EPERM         The object is locked.
 *   -ENOMEDIUM     The object is archived, and needs a restore before it can be read.
 *   -EACCES        Credentials are missing, wrong, expired or lack the right; or the clock is out.
 *   -ETIMEDOUT     It made no progress. A write may have happened all the same.
 *   -EHOSTUNREACH  It, or the bucket, is not there. As above.
 *   -ECANCELED     It was interrupted. As above.
 *   -EIO           Anything else. As above.
 */
#pragma once

#include "base/span.h"

enum { LGN_OBJECT_KEY_MAX = 112, LGN_OBJECT_URL_MAX = 1024 };

struct lgn_object_upload {
    const char *key;
    int64_t length;
    /* Gives exactly those bytes, or fails. It may be asked for them more than once. */
    int (*read)(void *context, void *bytes, int64_t length, int64_t offset);
    void *context;
    int64_t retain_until_ms; /* If above 0, and the bucket has Object Lock, it is locked so long. */
};

/* A failure ends the listing. */
typedef int lgn_object_visitor(void *context, const char *key, int64_t length);

struct lgn_objects {
    /* One request, unless that fails and is tried again. The count is short only at the end. */
    int64_t (*get)(struct lgn_objects *objects, const char *key, void *bytes, int64_t length,
                   int64_t offset);

    /* Never replaces an object. Returns 0 only once the store has confirmed, by checksum, that the
     * key has these very bytes durably: from this call, or from an earlier one. */
    int (*put)(struct lgn_objects *objects, const struct lgn_object_upload *upload);

    /* Frees its bytes, in a bucket with versions too. That it is missing is no failure. */
    int (*remove)(struct lgn_objects *objects, const char *key);

    /* Gives up to `limit` keys that begin with `prefix` and sort after `after`, which may be empty,
     * in the order of their bytes. Returns how many, which is fewer only at the end. */
    int (*list)(struct lgn_objects *objects, const char *prefix, const char *after, int limit,
                lgn_object_visitor *visit, void *context);

    /* For the one that writes, before it does. Fails with -ENOTSUP if a `put` could replace an
     * object. It also clears away what writes that were cut off have left, other than objects. */
    int (*prepare)(struct lgn_objects *objects);

    /* Makes every call, under way or to come, fail at once. */
    void (*interrupt)(struct lgn_objects *objects);
    void (*close)(struct lgn_objects *objects);

    const char *url; /* With no slash at its end. For file://, the path is absolute. */
};

struct lgn_objects_options {
    int64_t timeout_ns; /* 0: 10 s. */
    /* Whether credentials may be asked of the instance's or the container's metadata address. */
    bool uses_metadata;
};

/* Whether it begins with s3:// or file:// */
bool lgn_is_object_url(const char *text);

/* For s3://BUCKET/PREFIX or file://PATH. It checks the URL, and contacts nothing. */
int lgn_objects_open(struct lgn_objects **objects, const char *url,
                     const struct lgn_objects_options *options);
