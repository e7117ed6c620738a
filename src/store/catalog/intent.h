/* The intent: the steps that are being applied, written down first so that a crash cannot leave
 * them half done. Two files take turns, so that writing one never endangers the other.
 *
 * Thread: whichever runs the batch. It blocks.
 */
#pragma once

#include "store/catalog/step.h"

struct lgn_intent {
    struct lgn_disk *disk;
    bool syncs;
    int64_t sequence; /* Of the newest that is known to be on disk. */
    bool has_files;
    bool may_hold_steps;
};

/* Appends the newest intent's steps, if any, to `steps`. A damaged file counts as none. */
int lgn_intent_read(struct lgn_intent *intent, struct lgn_list *steps);

/* Creates the files, with room to spare, so that a full disk does not stop a purge. Returns 1 if
 * they may be new, and so their names not durable. */
int lgn_intent_reserve(struct lgn_intent *intent);

/* Makes `steps`, which may be none, the intent. */
int lgn_intent_write(struct lgn_intent *intent, const struct lgn_list *steps);
