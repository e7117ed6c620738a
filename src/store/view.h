/* A directory's recordings for a program that only reads it, in memory that does not grow with the
 * catalog. It takes no lock, and a server may be at work there. All of it blocks.
 */
#pragma once

#include "store/store.h"

/* What the mark file says. */
struct lgn_view_options {
    const char *directory;
    bool was_longerons; /* As for lgn_store_note_last_server(). */
    bool is_served;     /* By Longeron, which has compared the catalog with the indexes. */
};

/* Opens a store that holds no entries yet. The calls in store/scan.h work on it. */
int lgn_store_open_view(struct lgn_store **store, const struct lgn_view_options *options);

/* Gets each recording in order of id. The entry lasts for the call, and its strings are not
 * terminated. A failure ends the walk. */
typedef int lgn_entry_visitor(void *context, const struct lgn_catalog_entry *entry);

/* Fails with -EBADMSG where the catalog is damaged. With no visitor, that is all it finds out. */
int lgn_store_walk(const struct lgn_store *store, lgn_entry_visitor *visit, void *context);

/* The same, but `visit_purged`, unless it is NULL, gets those that have been purged. */
int lgn_store_walk_with_purged(const struct lgn_store *store, lgn_entry_visitor *visit,
                               lgn_entry_visitor *visit_purged, void *context);

/* In a visitor: an offset for lgn_store_look_up_at(). It is 0 unless the file has it as given. */
int64_t lgn_store_visited_offset(const struct lgn_catalog_entry *entry);

/* Makes this recording, if there is one, the only one that lgn_store_find() knows. The first call
 * checks the whole catalog. Another for the same id is quick, and gives the entry as it is now. */
int lgn_store_look_up(struct lgn_store *store, int64_t id);

/* The same, and as quick for one of several that are looked up in turn. `*offset` is the caller's
 * note of where in the catalog it was last found, or 0. */
int lgn_store_look_up_at(struct lgn_store *store, int64_t id, int64_t *offset);

/* A migration changes the catalog before the files. Call this after a look-up, to wait for any into
 * that recording. Fails with -EBUSY if its segments are not in place and no server puts them there.
 */
int lgn_store_await_migration(const struct lgn_store *store, int64_t id);

/* That offset, for a recording that lgn_store_find() knows; else 0. */
int64_t lgn_store_offset_of(const struct lgn_store *store, int64_t id);

/* Makes the `count` highest the ones that it knows, unchecked. Returns the total count. */
int64_t lgn_store_look_at_newest(struct lgn_store *store, size_t count);
