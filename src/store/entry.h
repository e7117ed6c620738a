/* What the catalog says of a recording, and where its bytes lie. */
#pragma once

#include "base/span.h"
#include "wire/frame.h"

/* The stop position and stop timestamp of a recording that has not stopped. */
#define LGN_STILL_ACTIVE INT64_C(-1)

/* Stored in the index: the values never change. */
enum lgn_checksum { LGN_CHECKSUM_CRC32C = 0, LGN_CHECKSUM_CRC32 = 1, LGN_CHECKSUM_NONE = 2 };

/* Up to the strings, this is the layout of a catalog entry's body. */
struct lgn_catalog_entry {
    int64_t control_session_id, correlation_id; /* Of the latest extension, or 0. */
    int64_t id;
    int64_t start_timestamp, stop_timestamp; /* Epoch milliseconds. */
    int64_t start_position, stop_position;
    int32_t initial_term_id, segment_length, term_length, mtu, session_id, stream_id;
    /* The store's own copies are also terminated. */
    struct lgn_span stripped_channel, original_channel, source_identity;
};

enum { LGN_ENTRY_FIXED = 80 };
static_assert(offsetof(struct lgn_catalog_entry, stripped_channel) == LGN_ENTRY_FIXED,
              "catalog entry layout");

static inline bool lgn_entry_is_active(const struct lgn_catalog_entry *entry)
{
    return entry->stop_position == LGN_STILL_ACTIVE;
}

static inline struct lgn_terms lgn_entry_terms(const struct lgn_catalog_entry *entry)
{
    return lgn_terms_of(entry->initial_term_id, entry->term_length);
}

/* The position that names the segment holding `position`, which may be below the start. Segments
 * are counted from the term that holds the start, not from zero. */
static inline int64_t lgn_segment_base(const struct lgn_catalog_entry *entry, int64_t position)
{
    const int64_t origin = lgn_align_down(entry->start_position, entry->term_length);
    return origin + lgn_align_down(position - origin, entry->segment_length);
}
