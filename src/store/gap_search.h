/* Works out the gaps of a directory: from its catalog, its gap log and its notes of damage. */
#pragma once

#include "store/store.h"
#include "wire/gap_finder.h"

/* ---- In a loaded store, on its thread, in steps between which the catalog may change ---- */

/* Zero is one that has not begun. */
struct lgn_gap_search {
    struct lgn_gap_finder finder;
    bool is_taking; /* It has noticed all. */
    int64_t next_id;
};

/* Looks at `count` more recordings. Returns true once the finder is ready to be concluded. */
bool lgn_store_search_gaps(const struct lgn_store *store, struct lgn_gap_search *search, int count);

/* It rises with whatever could alter the gaps in the finder that is watched, or any if none is. */
int64_t lgn_store_gaps_version(const struct lgn_store *store);
void lgn_store_watch_gaps(struct lgn_store *store, const struct lgn_gap_finder *finder);

/* ---- In a view (store/view.h). It blocks. ---- */

/* `has_server` says whether any archive is running there. As lgn_archive_list_gaps(). */
int lgn_store_list_gaps(struct lgn_store *store, bool has_server,
                        const struct lgn_gap_options *options, lgn_gap_handler *handler,
                        void *context);
