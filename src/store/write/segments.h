/* The file that a writer is writing, and the space ahead of it. */
#pragma once

#include "store/disk/file.h"
#include "store/write/slot.h"

struct lgn_writer_segments {
    struct lgn_file current, next;
    int64_t base, next_base;
    int64_t allocated; /* A position. */
    struct lgn_writer_op open, allocate;
    struct lgn_outcome opened;
};
