/* Puts on record where recordings are cut short, for the archive's copies and its files' readers.
 *
 * Thread: the store's.
 */
#pragma once

#include "store/change.h"
#include "store/gaps/keeper.h"

/* The first of the recording's missed ranges that ends beyond `position`, or NULL. */
const struct lgn_missed *lgn_gap_missed_after(const struct lgn_gap_history *history, int64_t id,
                                              int64_t position);

/* Says that nothing beyond `position` is replicated, or missed, any more. */
void lgn_gap_note_cut(struct lgn_gap_keeper *keeper, int64_t id, int64_t position);

/* For a change that has just been submitted. */
void lgn_gap_note_change(struct lgn_gap_keeper *keeper, const struct lgn_catalog *catalog,
                         const struct lgn_change *change);

/* Says whether the recording has a stop that the catalog's file lacks. */
void lgn_gap_note_pending_stop(struct lgn_gap_keeper *keeper, const struct lgn_catalog *catalog,
                               int64_t id);
