/* Finds where an active recording's intact frames end. It blocks, and changes nothing. */
#pragma once

#include "store/format/segment.h"

struct lgn_tail {
    int64_t end;
    int64_t synced_position; /* What lies before it is known to be durable. */
    const char *damage;      /* If what follows the end is more than zeros: what is wrong there. */
};

/* `segments` is made if it is needed, and may be shared between calls. */
int lgn_tail_find(struct lgn_tail *tail, struct lgn_disk *disk,
                  const struct lgn_catalog_entry *entry, struct lgn_segment_list *segments);

struct lgn_index;

/* The slot at which a growing index ends: its first hole or break since the checkpoint. */
int64_t lgn_tail_slot(const struct lgn_index *index);
