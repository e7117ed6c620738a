/* An archive directory: its lock, its catalog, and every change to them.
 *
 * Invariant: a change is in the catalog that callers see only once it is on disk, and after a crash
 * it has happened wholly or not at all.
 * Thread: one, the archive's conductor. Only opening, loading and closing block.
 */
#pragma once

#include "base/clock.h"
#include "store/entry.h"

struct lgn_disk;   /* store/disk/disk.h */
struct lgn_writer; /* store/writer.h */
struct lgn_store;

enum lgn_sync_mode { LGN_SYNC_INTERVAL, LGN_SYNC_ALWAYS, LGN_SYNC_NEVER };

/* Zero is the default for all but the directory. */
struct lgn_store_config {
    const char *directory;
    enum lgn_sync_mode sync;
    int64_t sync_interval_ns; /* 100 ms. */
    enum lgn_checksum checksum;
    int64_t journal_length; /* 16 MiB. A power of two, at least 32 KiB. */
    struct lgn_disk *disk;  /* A simulator's, in place of `directory`. It stays the caller's. */
};

/* Makes the directory if need be and takes its lock, or fails with -EBUSY. It reads and changes
 * nothing in it, so the caller can still refuse a directory where stock Aeron is alive. */
int lgn_store_open(struct lgn_store **store, const struct lgn_store_config *config);

/* Says whether the last server in the directory was Longeron, by its mark file. Call it before that
 * is overwritten: stock changes entries in ways that are damage if it has not been there. */
int lgn_store_note_last_server(struct lgn_store *store, bool was_longeron);

/* Reads or creates the catalog, brings it up to the other files if it is older, ends the recordings
 * that a crash left active, and logs what it repaired. The stops reach the disk in the background,
 * as changes do. Fails with -EBADMSG if the catalog is damaged. */
int lgn_store_load(struct lgn_store *store, struct lgn_time now);

/* Opens and loads a directory without locking or changing it, whether or not a server runs there.
 * Active recordings stay active: lgn_store_find_end() in store/scan.h tells how far they reach.
 * It holds every entry in memory; store/view.h does not. */
int lgn_store_open_read_only(struct lgn_store **store, const char *directory);

/* Finishes every submitted change, calling its `done`, and unlocks. Close each lgn_store_io first.
 * NULL is fine. */
void lgn_store_close(struct lgn_store *store);

/* ---- The catalog. An entry is valid until the next lgn_store_poll(). ---- */

/* NULL if the recording is unknown or purged. */
const struct lgn_catalog_entry *lgn_store_find(const struct lgn_store *store, int64_t id);

/* The entry with the lowest id >= `id`, or with the highest id <= `id`; else NULL. */
const struct lgn_catalog_entry *lgn_store_at_or_after(const struct lgn_store *store, int64_t id);
const struct lgn_catalog_entry *lgn_store_at_or_before(const struct lgn_store *store, int64_t id);

/* The last entry of the purged recording with the lowest id >= `id`, of those that it remembers. */
const struct lgn_catalog_entry *lgn_store_purged_from(const struct lgn_store *store, int64_t id);

/* Whether that one still has its segments, and is only marked in a way that hides it. */
bool lgn_store_is_hidden(const struct lgn_store *store, int64_t id);

/* The highest id of a purged recording of this stream that it no longer remembers, or -1. */
int64_t lgn_store_last_forgotten(const struct lgn_store *store, int32_t stream_id);

/* The entry with `index` others below it, or NULL. */
const struct lgn_catalog_entry *lgn_store_at(const struct lgn_store *store, int64_t index);

int64_t lgn_store_count(const struct lgn_store *store);
int64_t lgn_store_next_id(const struct lgn_store *store);

/* ---- Changes ---- */

/* Each comment names the fields that the change reads, and then what it yields. */
enum lgn_change_kind {
    /* entry, but for its id and its stop -> id, writer. The segment length is raised to a term. */
    LGN_CHANGE_BEGIN,
    /* id, position (which must be the stop position), and entry's session_id, initial_term_id,
     * term_length, mtu, stream_id, control_session_id and correlation_id -> writer. */
    LGN_CHANGE_EXTEND,
    /* writer (finished, or never started), timestamp -> id, position. Frees the writer. Even if
     * this fails, the catalog shows the recording as stopped at `position`. */
    LGN_CHANGE_STOP,
    /* entry, but for its id and stop position -> id of an empty recording with no files. */
    LGN_CHANGE_CREATE,
    /* id of an empty recording, entry as for CREATE. */
    LGN_CHANGE_REPLACE,
    /* id, entry's stripped_channel and original_channel. */
    LGN_CHANGE_UPDATE_CHANNEL,
    /* id, position -> files deleted. */
    LGN_CHANGE_TRUNCATE,
    /* id -> files deleted. */
    LGN_CHANGE_PURGE,
    /* id, position (the new start), and `recorded` if the recording is active. */
    LGN_CHANGE_DETACH,
    /* As DETACH -> files deleted. */
    LGN_CHANGE_PURGE_SEGMENTS,
    /* id -> files deleted. */
    LGN_CHANGE_DELETE_DETACHED,
    /* id -> files attached. */
    LGN_CHANGE_ATTACH,
    /* id (the source), destination_id -> files renamed, and `deleted`. */
    LGN_CHANGE_MIGRATE,
};

struct lgn_change {
    enum lgn_change_kind kind;
    int64_t id, destination_id;
    int64_t position, recorded, timestamp;
    struct lgn_catalog_entry entry;
    struct lgn_writer *writer;
    uint64_t run_id;  /* For the EXTEND of a copy: its source's run, which its blocks bear; or 0. */
    bool only_checks; /* For a TRUNCATE: fails as it would, and otherwise does nothing. */
    /* If set, a disk thread stores the result here once no crash can undo the change. Its files may
     * take much longer to go. */
    _Atomic int64_t *decided;

    /* Called from lgn_store_poll(), with the catalog already changed. `result` is the count of
     * files (or 0), or a failure with lgn_errmsg() set:
     *   -ENOENT  The recording is unknown.
     *   -EBUSY   It is active.
     *   -ERANGE  The position is not one that this change can take.
     *   -EINVAL  The entry is not valid, or does not match the recording.
     *   -ENOSPC  The disk is full.
     *   -EIO     Any other failure of the disk or of a file. */
    void (*done)(void *context, const struct lgn_change *change, int64_t result);
    void *context;

    int64_t deleted; /* Files that the change removed. */
};

/* Copies the change and its strings. Changes to one recording are checked and made in the order of
 * submission, so none is refused because another is under way. The store knows nothing of replays:
 * the caller keeps a change from taking bytes that one may read. Fails only for want of memory, and
 * then `done` is not called; a STOP never fails here. */
int lgn_store_submit(struct lgn_store *store, const struct lgn_change *change);

/* Whether a submitted change to this recording has yet to finish. A replay that starts meanwhile
 * could lose its files, so it should wait. */
bool lgn_store_is_changing(const struct lgn_store *store, int64_t id);

/* Has lgn_store_poll() name each recording that a finished change concerned, whatever its result,
 * once the catalog shows it and before the change's `done`. There is one watcher; NULL is none. */
void lgn_store_watch(struct lgn_store *store, void (*changed)(void *context, int64_t id),
                     void *context);

/* Starts and finishes changes. Returns the amount of work done. */
int lgn_store_poll(struct lgn_store *store);

/* Call before each sleep, and poll once more after it. Returns a descriptor, always the same one,
 * that becomes readable when there is something to poll for. */
int lgn_store_arm(struct lgn_store *store);

/* Whether nothing is waiting or under way, the repairs after a crash included. */
bool lgn_store_is_idle(const struct lgn_store *store);
