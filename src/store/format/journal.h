/* The journal's layout, and reading it after a crash. docs/storage.md has the design.
 *
 * Invariant: an entry says what a run wrote at a position, and a run never writes there twice. So
 * entries need no order, and an old one is harmless.
 * Thread: any, blocking.
 */
#pragma once

#include "base/list.h"
#include "store/format/segment.h"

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

/* Zero is a journal that has not been read. */
struct lgn_journal_contents {
    uint8_t *bytes;
    struct lgn_list entries; /* By run, then position. */
    bool is_read;
};

/* Writes back to an active recording's segments whatever the journal holds of its run. It does not
 * sync them. `contents` is read if it is needed, and may be shared between calls. */
int lgn_journal_restore(struct lgn_journal_contents *contents, struct lgn_disk *disk,
                        const struct lgn_catalog_entry *entry);

/* The position up to which the journal shows a run to have been durable, or 0. */
int64_t lgn_journal_reach(struct lgn_journal_contents *contents, struct lgn_disk *disk,
                          uint64_t run_id);
void lgn_journal_contents_free(struct lgn_journal_contents *contents);
