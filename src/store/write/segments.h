/* The files that a writer has open, and the space ahead of it. */
#pragma once

#include "store/segments/append.h"
#include "store/write/slot.h"

/* With this many full segments unsynced, the writer waits. */
enum { LGN_FULL_SEGMENTS_MAX = 32 };

struct lgn_writer_segments {
    struct lgn_segment current, next;
    int64_t next_base;
    int64_t allocated; /* A position: where the last allocation ends. */
    struct lgn_writer_op open, allocate;
    struct lgn_outcome opened;
    int short_opens; /* In a row. */

    struct lgn_sealed_segment full[LGN_FULL_SEGMENTS_MAX]; /* Oldest first. */
    int full_count;
    /* The changer's, or NULL. Segments below it have been detached, and may rightly be gone. */
    const _Atomic int64_t *kept_from;
};

/* Nothing may be in flight. */
void lgn_writer_close_segments(struct lgn_writer *writer);
