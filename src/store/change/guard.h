/* Notices what others have done to the directory under a running server, before a change builds
 * on it.
 *
 * Thread: that of the batch.
 */
#pragma once

#include "store/catalog/intent.h"

/* How the catalog's file looked when we last left it. A copy that looks the same will do. */
struct lgn_catalog_stamp {
    int64_t length; /* 0 if it is not known. */
    struct lgn_catalog_header header;
};

struct lgn_guard {
    struct lgn_catalog_stamp stamp;
    struct lgn_outcome place;   /* While this has failed, only stops are written. */
    struct lgn_outcome catalog; /* While this has, nothing is. */
};

/* Sets both outcomes anew, and has intent files that have gone made again. */
void lgn_guard_inspect(struct lgn_guard *guard, struct lgn_intent *intent);

/* Call after writing or replacing the catalog. */
void lgn_guard_remember(struct lgn_guard *guard, struct lgn_disk *disk);
