/* The names of segment files. Only this folder uses them. */
#pragma once

#include <inttypes.h>

#include "store/format/names.h"

#define LGN_SEGMENT_SUFFIX ".rec"
#define LGN_LEFTOVER_SUFFIX LGN_SEGMENT_SUFFIX ".del"
#define LGN_COMPRESSED_SUFFIX ".recz"
#define LGN_PARTIAL_SUFFIX ".partial"

static inline struct lgn_disk_name lgn_segment_file_name(int64_t id, int64_t base,
                                                         const char *suffix)
{
    return lgn_disk_name("%" PRId64 "-%" PRId64 "%s", id, base, suffix);
}

static inline struct lgn_disk_name lgn_segment_name(int64_t id, int64_t base)
{
    return lgn_segment_file_name(id, base, LGN_SEGMENT_SUFFIX);
}

static inline struct lgn_disk_name lgn_compressed_name(int64_t id, int64_t base)
{
    return lgn_segment_file_name(id, base, LGN_COMPRESSED_SUFFIX);
}

/* Where another form is written, until it is whole. A thaw may meet a compression that it spoils.
 */
static inline struct lgn_disk_name lgn_partial_name(int64_t id, int64_t base, bool is_compressed)
{
    return lgn_segment_file_name(id, base,
                                 is_compressed ? LGN_COMPRESSED_SUFFIX LGN_PARTIAL_SUFFIX
                                               : LGN_SEGMENT_SUFFIX LGN_PARTIAL_SUFFIX);
}
