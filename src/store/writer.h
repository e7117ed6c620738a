/* Appends a live log's frames to one recording.
 *
 * Invariant: durable <= recorded <= accepted, and neither of the first two moves after a failure.
 * Thread: a BEGIN or EXTEND change yields a writer to the conductor, which hands it to the
 * recorder. Once it is finished the recorder hands it back, for the STOP change.
 */
#pragma once

#include "store/io.h"
#include "store/timestamper.h"

struct lgn_writer;

struct lgn_writer_progress {
    int64_t accepted; /* Taken from the log. */
    int64_t written;  /* In the files and the index, though perhaps only in the page cache. */
    int64_t recorded; /* Survives a crash of the server. Under LGN_SYNC_ALWAYS, equals durable. */
    int64_t durable;  /* Survives a power cut. Under LGN_SYNC_NEVER it never moves. */
    int error;        /* 0, -ENOSPC, or another failure that lgn_writer_error() describes. */
    bool ready;       /* The first segment has been opened. */
    bool finished;    /* The io has let go of the writer. */
};

/* For one that will not run on the recorder's io, since the first io to use the journal keeps it.
 */
void lgn_writer_forgo_journal(struct lgn_writer *writer);

/* Opens the first segment, in the background. */
void lgn_writer_start(struct lgn_writer *writer, struct lgn_store_io *io);

/* Gives the position below which the live log may have been zeroed, since its driver does not wait
 * for a reader that it has dropped. What is copied from there is not taken. */
void lgn_writer_watch_cleaning(struct lgn_writer *writer, const _Atomic int64_t *position);

/* Takes committed frames from a live log, which it does not change. `frames` is at the accepted
 * position and `limit` is the bytes left in that term. They count as one pass, made at
 * `now`, unless the timestamper knows better. Returns the bytes taken, for the caller to consume;
 * that is 0 if there is no frame, if the writer has failed, or until something in flight completes.
 */
int32_t lgn_writer_append(struct lgn_writer *writer, const struct lgn_frame *frames, int32_t limit,
                          struct lgn_time now);

/* The pointer lasts as long as the writer. Appends and lgn_store_io_poll() change what it shows. */
const struct lgn_writer_progress *lgn_writer_progress(const struct lgn_writer *writer);
struct lgn_timestamper *lgn_writer_timestamper(struct lgn_writer *writer);
const char *lgn_writer_error(const struct lgn_writer *writer);

/* Writes and syncs what was accepted; `finished` follows. Call it after a failure too, and as often
 * as is convenient. The stop position will be `recorded`, even if a sync failed: whatever that
 * has cost stays in the recording, as damage. */
void lgn_writer_finish(struct lgn_writer *writer);
