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
