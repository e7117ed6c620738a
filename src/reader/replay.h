/* Opens a replay of a recording in either kind of catalog, and is the source for one in files. */
#pragma once

#include "archive_client/replay/replay.h"
#include "reader/catalog_view.h"

/* As lgn_archive_replay(), but the messages carry the recording's own ids, so that a server and its
 * files give the same. `recording` is the one that the catalog found last. Close the replay before
 * the catalog. Files take no bound by a counter, and a poll of them waits for the disk; it fails
 * with -ERANGE if a server purges or truncates what it has yet to read. */
int lgn_catalog_view_replay(struct lgn_catalog_view *catalog,
                            const struct lgn_listed_recording *recording,
                            const struct lgn_replay_options *options, struct lgn_replay **replay);

/* Gives the bounds of any number of recordings, one for each id, without reading their messages. It
 * takes one walk of the catalog, or a round trip for every LGN_ORDER_BOUNDS_MAX. A stock server's
 * have no times. Those of a released Longeron are looser, and take a few round trips each. */
int lgn_catalog_view_order_bounds(const struct lgn_catalog_view *catalog,
                                  const struct lgn_order_question *question,
                                  struct lgn_order_bounds *bounds);
