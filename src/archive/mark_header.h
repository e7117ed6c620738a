/* The first 8 KiB of archive-mark.dat. The error log follows. */
#pragma once

#include <assert.h>

#include "base/bits.h"

enum {
    LGN_MARK_HEADER_LENGTH = 8192,
    LGN_MARK_VERSION = 0x030100,
    LGN_MARK_TEMPLATE_ID = 200,
    LGN_MARK_SCHEMA_ID = 100,
};
#define LGN_MARK_MAGIC INT64_C(0x314B52414D4E474C) /* "LGNMARK1" */

/* Stock rewrites the pid and start time when it takes the file over, which voids the signature. */
struct lgn_mark_signature {
    int64_t magic, start_ms, pid;
};

struct lgn_mark_header {
    uint16_t block_length, template_id, schema_id, schema_version;
    int32_t version;
    int64_t activity_ms, start_ms, pid;
    int32_t control_stream_id, local_control_stream_id, events_stream_id;
    int32_t header_length, error_buffer_length;
    int64_t archive_id;
    uint8_t unused_72[64];
    char strings[LGN_MARK_HEADER_LENGTH - 136 - sizeof(struct lgn_mark_signature)];
    struct lgn_mark_signature signature;
};
static_assert(offsetof(struct lgn_mark_header, activity_ms) == 16, "mark file layout");
static_assert(offsetof(struct lgn_mark_header, archive_id) == 64, "mark file layout");
static_assert(offsetof(struct lgn_mark_header, strings) == 136, "mark file layout");
static_assert(sizeof(struct lgn_mark_header) == LGN_MARK_HEADER_LENGTH, "mark file layout");

static inline bool lgn_mark_is_signed(const struct lgn_mark_header *header)
{
    return header->signature.magic == LGN_MARK_MAGIC && header->signature.pid == header->pid &&
           header->signature.start_ms == header->start_ms;
}
