/* A driver's note, in a log's metadata, that an archive is recording the log. It holds what a
 * rescue needs even if the archive has yet to make a catalog entry. docs/storage.md has the layout.
 *
 * Invariant: the version is stored last, and before the publisher gets room. 0 is a free slot.
 */
#pragma once

#include "shm/log_buffer.h"

enum { LGN_LOG_MARK_VERSION = 1, LGN_LOG_MARKS = 6, LGN_LOG_MARKS_OFFSET = 1056 };

enum lgn_log_mark_flag {
    LGN_LOG_MARK_CLOSED = 1, /* Publishers have been shut out, so the log holds all they offered. */
    LGN_LOG_MARK_CHANNEL_CUT = 2, /* The channel's last parameters did not fit. */
    LGN_LOG_MARK_STANDING = 4,    /* Where one recording stops, the next is to take over. */
};

struct lgn_log_mark {
    _Atomic int32_t version;
    int32_t flags;
    struct lgn_file_identity archive; /* Of its directory. */
    int64_t join_position;
    int64_t read_position; /* While the recorder reads, its counter has this instead. */
    int64_t since_ns;      /* Monotonic. What the recorder has not read came after it. */
    int32_t counter_id;
    uint32_t boot_id; /* As the doorbell has it. */
    char source[64];
    char channel[376]; /* The subscription's. */
};
static_assert(sizeof(struct lgn_log_mark) == 496, "log mark layout");
static_assert(LGN_LOG_MARKS_OFFSET + LGN_LOG_MARKS * sizeof(struct lgn_log_mark) ==
                  offsetof(struct lgn_log_meta, cleaning_position),
              "log mark layout");

static inline struct lgn_log_mark *lgn_log_mark_at(struct lgn_log_meta *meta, int slot)
{
    return (struct lgn_log_mark *)(void *)((uint8_t *)meta + LGN_LOG_MARKS_OFFSET) + slot;
}
