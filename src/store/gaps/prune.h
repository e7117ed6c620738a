/* Keeps the history of gaps in proportion to what the archive still holds. Pure: no I/O. */
#pragma once

#include "store/catalog/slots.h"
#include "store/gaps/history.h"

/* Drops what concerns only recordings, or parts of them, that have been deleted. */
void lgn_gap_history_prune_recordings(struct lgn_gap_history *history,
                                      const struct lgn_catalog *catalog);

/* Drops the outages, and the missed ranges, that came before all that is left. */
void lgn_gap_history_prune_outages(struct lgn_gap_history *history,
                                   const struct lgn_catalog *catalog);
