/* What a standby or a backup needs of the store, and of its source's: the record of gaps as bytes,
 * how far each recording is replicated, and a way to compare two recordings.
 *
 * Thread: the store's, unless a comment says otherwise.
 */
#pragma once

#include "store/gaps/log.h"
#include "store/store.h"

/* As lgn_store_open_read_only(), with the record of gaps. `was_longerons` is the mark file's word.
 */
int lgn_store_open_source(struct lgn_store **store, const char *directory, bool was_longerons);

/* Frees the writer of an LGN_CHANGE_WRITE_EARLIER, which is finished or never started. */
void lgn_store_drop_writer(struct lgn_writer *writer);

/* Waits until every change and every event is durable. It blocks. */
int lgn_store_settle(struct lgn_store *store);

/* ---- The record of gaps. The bytes that are taken have passed lgn_gap_records_each(). ---- */

/* Each adds events to `records`: those of one recording, but for what it has missed before `from`;
 * and those of none. */
void lgn_store_give_events(const struct lgn_store *store, int64_t id, int64_t from,
                           struct lgn_gap_records *records);
void lgn_store_give_outages(const struct lgn_store *store, struct lgn_gap_records *records);

/* Says that a copy ends at `end`, and that its source has got to `reach`, and may go further. */
void lgn_store_note_unfinished(struct lgn_store *store, int64_t id, int64_t end, int64_t reach,
                               int64_t epoch_ms);

/* For a copy that takes its source's place: says that any stream may lack what came meanwhile. */
void lgn_store_note_takeover(struct lgn_store *store, int64_t heard_ms, int64_t now_ms);

/* Puts a source's events in place of the recording's own. What this copy has itself missed stays on
 * record from `keep_from` on. */
void lgn_store_take_events(struct lgn_store *store, int64_t id, struct lgn_span events,
                           int64_t keep_from);

/* Likewise. With `keeps_older`, outages stay that the source has dropped along with old data. */
int lgn_store_take_outages(struct lgn_store *store, struct lgn_span events, bool keeps_older);

/* Whether it begins with frames that it may have got by a migration. */
bool lgn_store_may_be_prefixed(const struct lgn_store *store,
                               const struct lgn_catalog_entry *entry);

/* Whether these events tell of a truncation that is news here, and that explains a cut. */
bool lgn_store_explains_cut(const struct lgn_store *store, int64_t id, struct lgn_span events,
                            int64_t position);

/* The first of the recording's missed ranges that ends beyond `position`, or NULL. */
const struct lgn_missed *lgn_store_missed_after(const struct lgn_store *store, int64_t id,
                                                int64_t position);

/* Says that nothing beyond `position` is replicated, or missed, any more. */
void lgn_store_note_cut(struct lgn_store *store, int64_t id, int64_t position);

/* ---- What is replicated ---- */

/* How far both servers of a pair are known to have had it durably; at least its start. */
int64_t lgn_store_replicated(const struct lgn_store *store, const struct lgn_catalog_entry *entry);

/* The same, but below its start if a part has been deleted that was not known to be; or 0. */
int64_t lgn_store_confirmed(const struct lgn_store *store, int64_t id);

/* Raises that, in memory. The second has the log take it in time, so a restart may lower it. */
void lgn_store_raise_replicated(struct lgn_store *store, int64_t id, int64_t position);
void lgn_store_keep_replicated(struct lgn_store *store, int64_t id);

/* ---- Comparing. It blocks, as the calls in store/scan.h do. ---- */

/* What two recordings that agree up to a position have in common there. */
struct lgn_probe {
    uint64_t run_id; /* That wrote the byte before it, or 0. */
    int64_t from;    /* If they differ, they can agree at most up to the higher of these. */
    int64_t digest;  /* Of the frames since the term began; -1 if not asked for, or unreadable. */
};

/* `position` is above the start. A digest is made if it is wanted, or if the run is unknown. */
int lgn_store_probe(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                    int64_t position, bool wants_digest, struct lgn_probe *probe);
