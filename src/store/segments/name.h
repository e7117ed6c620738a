/* The names of segment files. Only this folder uses them. */
#pragma once

#include <inttypes.h>

#include "store/format/names.h"

#define LGN_SEGMENT_SUFFIX ".rec"
#define LGN_LEFTOVER_SUFFIX LGN_SEGMENT_SUFFIX ".del"

static inline struct lgn_disk_name lgn_segment_name(int64_t id, int64_t base)
{
    return lgn_disk_name("%" PRId64 "-%" PRId64 LGN_SEGMENT_SUFFIX, id, base);
}
