/* Group commit. Under LGN_SYNC_ALWAYS, the small writes of all recordings become durable together,
 * by one overwrite of one file, while their segments are synced at leisure.
 *
 * Invariant: a half of the journal is not written again until all that it holds is synced in the
 * segments. Whatever the journal cannot take is synced there at once, so it is never needed.
 * Thread: the store makes and frees it; in between it belongs to the first io that asks for it.
 */
#pragma once

#include "store/write/state.h"

/* Returns NULL if the disk has no room for it, or cannot write it. */
struct lgn_journal *lgn_journal_new(struct lgn_disk *disk, int64_t length);
void lgn_journal_free(struct lgn_journal *journal);

/* Lets it be written, once nothing that a crash left in it is needed. Any thread. NULL is fine. */
void lgn_journal_enable(struct lgn_journal *journal);

/* Returns the journal if writers on this io may use it, else NULL. NULL is fine. */
struct lgn_journal *lgn_journal_join(struct lgn_journal *journal, struct lgn_store_io *io);

/* Offers the bytes that a writer has just written, which moved it from `position` to `end`. */
void lgn_journal_add(struct lgn_writer *writer, const void *bytes, int64_t length, int64_t position,
                     int64_t end);

/* Whether the writer's segments must be synced now: they have what the journal has not, or the
 * journal needs its room back. */
bool lgn_journal_awaits_sync(const struct lgn_writer *writer);

/* Gives back the room of what the writer has synced. */
void lgn_journal_release(struct lgn_writer *writer);
