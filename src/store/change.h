/* A change to the catalog and the files, for lgn_store_submit(). */
#pragma once

#include "store/entry.h"

struct lgn_dated_hold; /* store/clock/held.h */
struct lgn_writer;     /* store/writer.h */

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

    /* The rest make one archive a copy of another, and keep its ids. */
    /* id (the next or a higher), entry -> an empty recording; or with `is_purged`, the entry of a
     * purged one. The latter purges any recording that has the id. */
    LGN_CHANGE_ADOPT,
    /* id (below the next, and unknown or purged), entry -> an empty recording. */
    LGN_CHANGE_INSERT,
    /* id, from which on all recordings are purged. They are forgotten, and it is the next id. */
    LGN_CHANGE_REWIND,
    /* id of a stopped recording, and entry's strings, stop_timestamp, session_id and first two. */
    LGN_CHANGE_RELABEL,
    /* id of a stopped recording, position (below its start) -> a writer from there, to detached
     * segments. It is to be finished at the recording's start, and given to lgn_store_drop_writer.
     */
    LGN_CHANGE_WRITE_EARLIER,
    /* id, position (the same) makes what that writer has written part of the recording. */
    LGN_CHANGE_ATTACH_EARLIER,
};

/* Whether the change needs a recording with its id. */
static inline bool lgn_change_is_to_entry(enum lgn_change_kind kind)
{
    return kind != LGN_CHANGE_BEGIN && kind != LGN_CHANGE_CREATE && kind != LGN_CHANGE_ADOPT &&
           kind != LGN_CHANGE_INSERT && kind != LGN_CHANGE_REWIND;
}

struct lgn_change {
    enum lgn_change_kind kind;
    int64_t id, destination_id;
    int64_t position, recorded, timestamp;
    struct lgn_catalog_entry entry;
    struct lgn_writer *writer;
    uint64_t run_id;  /* For the EXTEND of a copy: its source's run, which its blocks bear; or 0. */
    bool only_checks; /* For a TRUNCATE: fails as it would, and otherwise does nothing. */
    bool sets_aside;  /* For a TRUNCATE or PURGE_SEGMENTS: it goes to longeron/set-aside/. */
    bool is_purged;   /* For an ADOPT. */
    /* It repeats another archive's. So `run_id` counts even if it is 0, and the gap log is left to
     * the caller. */
    bool is_repeated;
    /* If set, the change may not delete or detach what this holds. It must last until `done`. */
    const struct lgn_dated_hold *hold;
    /* If set, a disk thread stores the result here once no crash can undo the change. Its files may
     * take much longer to go. */
    _Atomic int64_t *decided;

    /* Called from lgn_store_poll(), with the catalog already changed. `result` is the count of
     * files (or 0), or a failure with lgn_errmsg() set:
     *   -ENOENT  The recording is unknown.
     *   -EBUSY   It is active.
     *   -ERANGE  The position is not one that this change can take.
     *   -EINVAL  The entry is not valid, or does not match the recording.
     *   -ETIME   The hold forbids it. This is LGN_HELD.
     *   -ENOSPC  The disk is full.
     *   -EIO     Any other failure of the disk or of a file. */
    void (*done)(void *context, const struct lgn_change *change, int64_t result);
    void *context;

    int64_t deleted; /* Files that the change removed. */
};

/* Who hears of finished changes. See lgn_store_watch(). */
enum lgn_store_watcher { LGN_WATCHER_RETENTION, LGN_WATCHER_COPIES, LGN_STORE_WATCHERS };
