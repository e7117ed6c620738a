/* Replays all the recordings of a stream, one after another, from a server or from its files.
 *
 * Invariant: each message comes once, and a session's in order. A known gap is told, or fails the
 * replay, after all that precedes it.
 * Thread: the catalog's. A poll blocks while it opens a recording or looks for new ones.
 */
#pragma once

#include "reader/catalog_view.h"

struct lgn_stream_replay;

/* Takes the options of lgn_archive_replay(), but for positions and a bound. `last` is
 * here, since it can be 0; -1 is all. `on_missing` also hears of possible gaps, and of a late join
 * before the first message. Fails with -ENOENT if there is no recording, unless it follows. */
int lgn_stream_replay_open(struct lgn_stream_replay **replay, struct lgn_catalog_view *catalog,
                           int32_t stream_id, const struct lgn_replay_options *options,
                           int64_t last);

/* Do it before the catalog is closed. NULL is fine. */
void lgn_stream_replay_close(struct lgn_stream_replay *replay);

/* As lgn_replay_poll() and lgn_replay_wait(). One that follows has no normal end. */
int lgn_stream_replay_poll(struct lgn_stream_replay *replay, lgn_handler *handler, void *context,
                           int limit);
void lgn_stream_replay_wait(struct lgn_stream_replay *replay, int64_t timeout_ns);

struct lgn_replay *lgn_stream_replay_current(const struct lgn_stream_replay *replay, int64_t *id);

/* The longest of the recordings' so far, or 0. */
int32_t lgn_stream_replay_term_length(const struct lgn_stream_replay *replay);

/* The bytes of the recordings that have yet to be read or passed over. */
int64_t lgn_stream_replay_remaining(const struct lgn_stream_replay *replay);
