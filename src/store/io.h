/* One thread's way to the disk: its queue of operations, its pool of buffers, and the timers of its
 * writers. Any number of writers and readers share it, and hold no buffers of their own.
 *
 * Thread: the recorder has one and the replayer another. It may be opened and closed elsewhere.
 */
#pragma once

#include "base/clock.h"
#include "store/entry.h"

struct lgn_disk; /* store/disk/disk.h */
struct lgn_store_io;

enum lgn_store_io_mode {
    /* Writes go straight into the page cache. That is fastest, but a stalled disk can hold the
     * thread, so it is for a thread that does nothing but record or replay. */
    LGN_IO_DEDICATED,
    /* Writes are handed off too. For a thread that also answers requests. */
    LGN_IO_SHARED,
    /* Every call waits for the disk. For tools. */
    LGN_IO_BLOCKING,
};

int lgn_store_io_open(struct lgn_store_io **io, struct lgn_disk *disk, enum lgn_store_io_mode mode);

/* Waits for what is in flight. Writers must be finished and readers closed. NULL is fine. */
void lgn_store_io_close(struct lgn_store_io *io);

/* Takes completions and starts the syncs that are due. Call it once a duty cycle, after the appends
 * so that they share a commit, and before looking at progress. Returns the amount of work done. */
int lgn_store_io_poll(struct lgn_store_io *io, struct lgn_time now);

/* As lgn_store_arm(). */
int lgn_store_io_arm(struct lgn_store_io *io);

/* When the next poll is needed even if nothing completes, or INT64_MAX. */
int64_t lgn_store_io_due_ns(const struct lgn_store_io *io);
