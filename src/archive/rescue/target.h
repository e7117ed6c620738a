/* Decides which recording a mark in a kept log belongs to.
 *
 * Invariant: a recording that was stopped, cut or purged on request never grows, or comes back.
 */
#pragma once

#include "shm/kept_log.h"
#include "store/store.h"

enum lgn_target_kind {
    LGN_TARGET_NONE,   /* Nothing of the log is wanted. */
    LGN_TARGET_EXTEND, /* At `position`, its stop. */
    LGN_TARGET_BEGIN,  /* At `position`. */
    LGN_TARGET_ACTIVE, /* A recorder has taken the recording up again. */
};

struct lgn_rescue_target {
    enum lgn_target_kind kind;
    const struct lgn_catalog_entry *entry; /* NULL if there is none. */
    int64_t position;
};

/* Fails with -EBADMSG unless the mark, of a checked log, can be used as it stands. */
int lgn_mark_check(const struct lgn_log_mark *mark, const struct lgn_kept_log *log);

/* Without the spy's prefix. */
const char *lgn_mark_channel(const struct lgn_log_mark *mark);

/* A mark that is not `ours` may be of this directory before it was moved, or of its original. So it
 * can extend the very recording that it was made for, and begin none. */
struct lgn_rescue_target lgn_rescue_target_of(const struct lgn_store *store,
                                              const struct lgn_kept_log *log,
                                              const struct lgn_log_mark *mark, bool is_ours);
