/* Commits planned changes: writes the intent, applies it, and keeps the steps that failed.
 *
 * Thread: whichever runs the batch. It blocks.
 */
#pragma once

#include "base/map.h"
#include "store/catalog/slots.h"
#include "store/change.h"
#include "store/change/guard.h"
#include "store/config.h"
#include "store/segments/registry.h"

enum { LGN_BATCH_MAX = 128 };

struct lgn_change_request;
struct lgn_planning;

/* It may wait for the object store. Of the planning, it has only the disk, the listing and syncs.
 */
typedef int lgn_slow_work(struct lgn_planning *planning, struct lgn_change_request *request,
                          const struct lgn_catalog_entry *entry);

/* A change, from submission to `done`. */
struct lgn_change_request {
    struct lgn_change change;
    struct lgn_change_request *next;
    struct lgn_catalog_slot *strings; /* Owns those of `change.entry`. */
    int64_t id;                       /* As submitted: the batch gives a new recording its own. */
    struct lgn_pending_stop pending_stop; /* For a STOP. */

    /* Planned: at most two steps, and what the catalog then holds. A NULL slot drops the entry. */
    struct lgn_step *steps[2];
    struct lgn_catalog_slot *slots[2];
    int step_count;
    int64_t result;

    bool is_decided;   /* The steps are in the intent, so they happen even if this attempt fails. */
    bool is_rewritten; /* It has no steps: a new catalog file has it. */
    struct lgn_outcome outcome;
    struct lgn_outcome partial; /* A failure that does not stop the steps. */

    /* What it waits for outside the batch: see lgn_plan_check() and lgn_plan_thaw(). */
    struct {
        lgn_slow_work *work;            /* Or NULL. */
        struct lgn_catalog_entry entry; /* Without its strings. */
        int64_t position;
        bool is_checked;
        struct lgn_segment_claim reservation;
        struct lgn_disk_op op;
    } slow;
};

/* Frees its steps and their slots. */
void lgn_change_request_unplan(struct lgn_change_request *request);
void lgn_change_request_free(struct lgn_change_request *request);

/* What outlives a batch. */
struct lgn_changer {
    struct lgn_store_config config;
    struct lgn_catalog *catalog;
    int64_t next_id, catalog_end;
    uint64_t next_run_id;
    struct lgn_journal *journal; /* NULL unless every write is to be synced. */
    struct lgn_intent intent;
    struct lgn_list unfinished;            /* Steps that were decided, but failed. */
    bool has_new_names, has_new_own_names; /* Not yet synced, in each of the two directories. */
    int64_t pending_from_id;               /* Where pending stops may remain, or -1. */
    bool has_failed_stops;                 /* Some remain below that too. */
    bool has_met_full_disk;                /* In this batch. */
    struct lgn_map kept_from;              /* For each writer, by id, as in write/state.h. */
    struct lgn_guard guard;
    struct lgn_catalog_slot *inserted; /* What a rewrite is to add to the catalog, or NULL. */
};

/* As lgn_intent_reserve(). */
int lgn_changer_reserve_intent(struct lgn_changer *changer);

/* Commits the unfinished steps, and those of each request that has not failed, after which the
 * catalog ends at `catalog_end`. A step that then fails is unfinished, and has that outcome. */
int lgn_changer_commit(struct lgn_changer *changer, const struct lgn_change_request *requests,
                       int64_t catalog_end, bool has_intent);

/* Tries the unfinished steps again, and clears the intent if none is left. */
int lgn_changer_retry(struct lgn_changer *changer);

/* Frees what batches have gathered. No writer may be left. */
void lgn_changer_close(struct lgn_changer *changer);
