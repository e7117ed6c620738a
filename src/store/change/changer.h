/* Commits planned changes: writes the intent, applies it, and keeps the steps that failed.
 *
 * Thread: whichever runs the batch. It blocks.
 */
#pragma once

#include "base/map.h"
#include "store/catalog/intent.h"
#include "store/catalog/slots.h"
#include "store/change/guard.h"
#include "store/change/request.h"
#include "store/config.h"

enum { LGN_BATCH_MAX = 128 };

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
};

/* As lgn_intent_reserve(). */
int lgn_changer_reserve_intent(struct lgn_changer *changer);

/* Commits the unfinished steps, and those of each request that has not failed, after which the
 * catalog ends at `catalog_end`. A step that then fails is unfinished, and has that outcome. */
int lgn_changer_commit(struct lgn_changer *changer, const struct lgn_change_request *requests,
                       int64_t catalog_end, bool has_intent);

/* Tries the unfinished steps again, and clears the intent if none is left. */
int lgn_changer_retry(struct lgn_changer *changer);

/* Call before a valid change takes effect, so that a writer does not miss the segments it detaches.
 */
void lgn_changer_warn_writer(const struct lgn_changer *changer, const struct lgn_change *change);

/* Frees what batches have gathered. No writer may be left. */
void lgn_changer_close(struct lgn_changer *changer);
