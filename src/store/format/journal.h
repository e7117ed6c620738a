/* The journal's layout. docs/storage.md has the design.
 *
 * Invariant: an entry says what a run wrote at a position, and a run never writes there twice. So
 * entries need no order, and an old one is harmless.
 */
#pragma once

#include "store/format/names.h"

#define LGN_JOURNAL_NAME LGN_OWN_DIRECTORY "/journal"
#define LGN_JOURNAL_MAGIC "LGNJOURN"
enum { LGN_JOURNAL_VERSION = 1 };

/* A commit starts on a page. Its CRC covers all `length` bytes of it. */
struct lgn_journal_commit {
    uint32_t crc;
    int32_t version;
    char magic[8];
    int64_t length, unused;
};

/* The stored bytes follow it. */
struct lgn_journal_entry {
    uint64_t run_id;
    int64_t position, length, unused;
};
static_assert(sizeof(struct lgn_journal_commit) == 32 && sizeof(struct lgn_journal_entry) == 32,
              "journal layout");
