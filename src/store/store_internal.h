/* The store itself, for the files beside this one. Those in the subfolders never see it. */
#pragma once

#include "store/change/catalog_file.h"
#include "store/gaps/keeper.h"

/* See lgn_store_check_directory(). */
struct lgn_directory_check {
    struct lgn_outcome found;
    struct lgn_outcome access;     /* The look's own, while it runs. */
    int64_t free_space;            /* INT64_MAX until it is known. */
    int looks_left, looks_between; /* Until, and after, the next try. */
};

struct lgn_store {
    struct lgn_store_config config; /* With every default filled in, and a disk. */
    struct lgn_disk *own_disk;
    struct lgn_catalog catalog;
    struct lgn_changer changer;
    struct lgn_catalog_file catalog_file;
    struct lgn_directory_check directory_check;
    bool has_changed; /* Since the catalog's file was last maintained. */
    bool is_served;   /* See store/view.h. */

    struct lgn_gap_keeper gaps;
    int64_t last_alive_ms; /* Of the server before this one. */
    int64_t first_own_id;  /* The next id when this one opened the directory. */
    bool has_recovered;
    bool is_syncing_events; /* The last batch was. */
    int64_t gaps_version;   /* See store/gap_search.h, as for the next. */
    const struct lgn_gap_finder *watched_gaps;

    struct lgn_disk_queue *queue; /* Once it is loaded, unless it is read-only. */
    struct lgn_disk_op batch;
    bool is_running;
    struct lgn_change_request *running, *waiting, **waiting_end;

    struct {
        void (*changed)(void *context, int64_t id);
        void *context;
    } watchers[LGN_STORE_WATCHERS];
};

/* Makes a store on `config`'s disk or directory, with lgn_real_disk_flags, and reads nothing. */
int lgn_store_new(struct lgn_store **store, const struct lgn_store_config *config, int flags);

int lgn_store_lock(struct lgn_store *store);

/* Blocks until the store is idle. */
void lgn_store_drain(struct lgn_store *store);

/* As lgn_store_walk_with_purged(), but with each entry's slot. */
int lgn_store_walk_slots(const struct lgn_store *store,
                         int (*visit)(void *context, const struct lgn_catalog_slot *slot,
                                      bool is_live),
                         void *context);

/* ---- Gaps ---- */

struct lgn_recording_summary lgn_store_summarize(const struct lgn_store *store,
                                                 const struct lgn_catalog_entry *entry,
                                                 bool is_purged);

/* Raises the version of the gaps, if this recording bears on them. */
void lgn_store_note_changed(struct lgn_store *store, int64_t id);

/* Reads the gap log, and ends the listening that a crash has left on record. */
int lgn_store_open_gaps(struct lgn_store *store, int64_t now_ms);

/* For LGN_EVENT_OPENED and LGN_EVENT_CLOSED. */
void lgn_store_note_next_id(struct lgn_store *store, enum lgn_gap_event_kind kind, int64_t now_ms);
