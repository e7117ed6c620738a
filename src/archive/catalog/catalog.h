/* The recordings as the conductor sees them: the store's entries, and what only a running archive
 * knows of each.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/runtime/context.h"
#include "archive/runtime/hold_keeper.h"
#include "archive/runtime/wall_clock.h"
#include "base/list.h"
#include "base/map.h"
#include "base/worker.h"
#include "wire/archive_message.h"

/* A recording that is being written or replayed.
 *
 * Invariant: it exists exactly as long as it has a user, so each may keep a pointer to it.
 */
struct lgn_open_recording {
    int64_t recording_id;
    struct lgn_recording_session *recording; /* From before it is active until it has stopped. */
    struct lgn_list replays;                 /* struct lgn_replay_session. */

    /* The rec-pos counter's value and id, which the replayer can follow without minding its
     * freeing. The recorder stores the first. */
    _Atomic int64_t recorded;
    _Atomic int32_t counter_id;

    bool is_copied; /* It is being written by a standby, which has no session or counter for it. */
    _Atomic int feeds;          /* Copies that follow `written`. The recorder rings for them. */
    _Atomic int64_t written;    /* In the files, though perhaps not yet recorded. */
    _Atomic int64_t replicated; /* As lgn_store_replicated(). */
};

struct lgn_archive_catalog {
    struct lgn_archive_context *archive;
    struct lgn_store *store;
    struct lgn_wall_clock *clock;
    struct lgn_hold_keeper hold;
    enum lgn_sync_mode sync;

    /* By recording id. */
    struct lgn_map open;     /* struct lgn_open_recording. */
    struct lgn_map unsynced; /* How far one is durable whose sync failed. */
    struct lgn_map damage;   /* Where a replay met some. */
    int64_t new_damage_until_ns;

    struct lgn_worker *searcher; /* It is started when first needed. */
    int searches;                /* Those that clients are waiting for. */
    int early_answers; /* Changes that have been answered, but that the store has yet to show. */
};

/* Stops the searches. The store stays open. */
void lgn_archive_catalog_close(struct lgn_archive_catalog *catalog);

/* The entry, or NULL after failing with UNKNOWN_RECORDING. */
const struct lgn_catalog_entry *lgn_require_entry(const struct lgn_archive_catalog *catalog,
                                                  int64_t recording_id,
                                                  enum lgn_archive_error *error);

/* Gives a job to the threads that search recordings. */
int lgn_submit_search(struct lgn_archive_catalog *catalog, struct lgn_job *job);

/* NULL if nobody is using the recording. */
struct lgn_open_recording *lgn_open_recording_find(const struct lgn_archive_catalog *catalog,
                                                   int64_t recording_id);

/* Finds or makes one, for a user who is about to join it. NULL for want of memory. */
struct lgn_open_recording *lgn_open_recording_obtain(struct lgn_archive_catalog *catalog,
                                                     int64_t recording_id);

/* Call it after leaving one. */
void lgn_open_recording_release(struct lgn_archive_catalog *catalog,
                                struct lgn_open_recording *open);

/* The session that is writing the recording, or NULL. */
struct lgn_recording_session *lgn_writing_session(const struct lgn_archive_catalog *catalog,
                                                  int64_t recording_id);

/* How far a recording reaches, whether it is active or not. */
int64_t lgn_recording_reach(const struct lgn_archive_catalog *catalog,
                            const struct lgn_catalog_entry *entry);

/* For a recording that stops: how far it is durable if its sync failed, or else -1. */
void lgn_note_unsynced(struct lgn_archive_catalog *catalog, int64_t recording_id, int64_t durable);
int64_t lgn_durable_stop_position(const struct lgn_archive_catalog *catalog,
                                  const struct lgn_catalog_entry *entry);

/* Damage shows in the health flags until a purge or a truncation has taken it out. */
void lgn_note_damage(struct lgn_archive_catalog *catalog, int64_t recording_id, int64_t position);
int64_t lgn_damage_flags(const struct lgn_archive_catalog *catalog);
