/* Finds where an active recording ends. It blocks, and changes nothing.
 *
 * The segments say what is there; the checkpoint, the index and the journal say what once was.
 * Only bytes that look unwritten, where they need not have been written, end a recording. Any other
 * flaw is damage, and stays within it.
 */
#pragma once

#include "store/index/index.h"
#include "store/read/journal.h"
#include "store/segments/list.h"

/* Why frames that were recorded lie beyond the stop. */
enum lgn_tail_loss {
    LGN_LOSS_NONE,
    LGN_LOSS_POWER_CUT, /* They were not yet durable, so no promise is broken. */
    LGN_LOSS_UNSYNCED,  /* The file system dropped them while the host stayed up. */
    LGN_LOSS_NOT_COPIED,
};

struct lgn_tail {
    int64_t end;      /* Of the last intact frame. */
    int64_t stop;     /* The same, unless the recording ends in damage. */
    int64_t recorded; /* How far the index shows it to have reached; at least `stop`. */
    enum lgn_tail_loss loss;
    int64_t synced_position;  /* What lies before it is known to be durable. */
    int64_t damage_position;  /* The first that was met below the stop, or -1. */
    int64_t covered_position; /* From here on, our own run's headers have no sums. */
};

/* `segments` and `journal` are read if they are needed, and may be shared between calls. The second
 * may be NULL. */
int lgn_tail_find(struct lgn_tail *tail, struct lgn_disk *disk,
                  const struct lgn_catalog_entry *entry, struct lgn_segment_list *segments,
                  struct lgn_journal_contents *journal);

/* The stop position; for an active recording, what a crash at this moment would make it. */
int64_t lgn_tail_stop(struct lgn_disk *disk, const struct lgn_catalog_entry *entry);

/* The slot at which a growing index ends, given that its recording does at `stop`. */
int64_t lgn_tail_slot(const struct lgn_index *index, int64_t stop);
