/* Where a backup comes from: a running archive, or a directory's files. Embed it. */
#pragma once

#include "archive/copy/follower.h"
#include <longeron/archive.h>

struct lgn_origin {
    struct lgn_copy_queue *inbox; /* What it has said. */
    /* Each returns the work done, or a failure. The first takes what it can of `outbox`. */
    int (*exchange)(struct lgn_origin *origin, struct lgn_copy_queue *outbox, struct lgn_time now);
    int (*deliver)(struct lgn_origin *origin, struct lgn_intake *intake, struct lgn_store_io *io,
                   struct lgn_time now);
    /* Fails with -EAGAIN if the recording is no longer as it was listed. It may be NULL. */
    int (*check)(struct lgn_origin *origin, const struct lgn_catalog_entry *entry);
    void (*close)(struct lgn_origin *origin);
};

/* Close either whatever the result, unless it is NULL. */
int lgn_origin_open_archive(struct lgn_origin **origin, struct lgn_archive *archive,
                            const struct lgn_greeting *own);
int lgn_origin_open_directory(struct lgn_origin **origin, const char *path,
                              struct lgn_worker *worker);
