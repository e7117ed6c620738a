/* Replay straight from an archive's files. */
#pragma once

#include "cli/client/catalog.h"
#include "cli/replay/sink.h"

/* Honours the position, times, count, speed and LGN_REPLAY_FOLLOW of `options` as an archive would.
 * Fails with -ERANGE if a server purges or truncates what it has yet to read. */
int lgn_cli_replay_files(struct lgn_cli_catalog *catalog, const struct lgn_cli_recording *recording,
                         const struct lgn_replay_options *options, struct lgn_cli_sink *sink);
