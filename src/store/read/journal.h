/* Reads the journal after a crash. Blocking; any thread. */
#pragma once

#include "base/list.h"
#include "store/entry.h"
#include "store/format/journal.h"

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
