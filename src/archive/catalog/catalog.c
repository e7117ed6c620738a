#include "archive/catalog/catalog.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shm/counter_types.h"
#include "store/copying.h"

/* With a second thread, one long search does not hold up all the others. Nor do those that wait for
 * the object store, since each of them has a spare thread stand in. */
enum { SEARCH_THREADS = 2, SPARE_SEARCH_THREADS = 256 };

const struct lgn_catalog_entry *lgn_require_entry(const struct lgn_archive_catalog *catalog,
                                                  int64_t recording_id,
                                                  enum lgn_archive_error *error)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(catalog->store, recording_id);
    if (!entry) { /* Older C programs know this error by stock's words. */
        *error = LGN_ARC_ERROR_UNKNOWN_RECORDING;
        lgn_set_errmsg("unknown recording id: %" PRId64 "; list its recordings to see their ids",
                       recording_id);
    }
    return entry;
}

static int start_searcher(struct lgn_archive_catalog *catalog)
{
    const int rc = lgn_worker_start(&catalog->searcher, "archive-seek", SEARCH_THREADS,
                                    lgn_archive_wake, catalog->archive);
    return rc < 0 ? rc : lgn_worker_allow_spares(catalog->searcher, SPARE_SEARCH_THREADS);
}

int lgn_submit_search(struct lgn_archive_catalog *catalog, struct lgn_job *job)
{
    const int rc = catalog->searcher ? 0 : start_searcher(catalog);
    if (rc == 0)
        lgn_worker_submit(catalog->searcher, job);
    return rc;
}

/* ---- Open recordings ---- */

struct lgn_open_recording *lgn_open_recording_find(const struct lgn_archive_catalog *catalog,
                                                   int64_t recording_id)
{
    return lgn_map_get(&catalog->open, recording_id);
}

struct lgn_open_recording *lgn_open_recording_obtain(struct lgn_archive_catalog *catalog,
                                                     int64_t recording_id)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    struct lgn_open_recording *open = lgn_open_recording_find(catalog, recording_id);
    if (open)
        return open;
    open = calloc(1, sizeof *open);
    if (!open || lgn_map_put(&catalog->open, recording_id, open) < 0) {
        free(open);
        return NULL;
    }
    const struct lgn_catalog_entry *entry = lgn_store_find(catalog->store, recording_id);
    open->recording_id = recording_id;
    open->replicated = entry ? lgn_store_replicated(catalog->store, entry) : 0;
    return open;
}

void lgn_open_recording_release(struct lgn_archive_catalog *catalog,
                                struct lgn_open_recording *open)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    if (open->recording || open->replays.count > 0 || open->is_copied || open->feeds > 0)
        return;
    lgn_map_remove(&catalog->open, open->recording_id);
    lgn_list_free(&open->replays);
    free(open);
}

struct lgn_recording_session *lgn_writing_session(const struct lgn_archive_catalog *catalog,
                                                  int64_t recording_id)
{
    const struct lgn_open_recording *open = lgn_open_recording_find(catalog, recording_id);
    return open ? open->recording : NULL;
}

int64_t lgn_recording_reach(const struct lgn_archive_catalog *catalog,
                            const struct lgn_catalog_entry *entry)
{
    if (!lgn_entry_is_active(entry))
        return entry->stop_position;
    const struct lgn_open_recording *open = lgn_open_recording_find(catalog, entry->id);
    return open && (open->recording || open->is_copied) ? lgn_acquire(&open->recorded)
                                                        : entry->start_position;
}

/* ---- Faults ---- */

struct fault {
    int64_t recording_id, position;
};

/* For want of memory it is forgotten. */
static void note_fault(struct lgn_map *faults, int64_t recording_id, int64_t position)
{
    struct fault *fault = lgn_map_get(faults, recording_id);
    if (fault || ((fault = malloc(sizeof *fault)) && lgn_map_put(faults, recording_id, fault) == 0))
        *fault = (struct fault){recording_id, position};
    else
        free(fault);
}

static void free_faults(struct lgn_map *faults)
{
    struct fault *fault;
    LGN_MAP_EACH (fault, faults)
        free(fault);
    lgn_map_free(faults);
}

void lgn_note_unsynced(struct lgn_archive_catalog *catalog, int64_t recording_id, int64_t durable)
{
    if (durable < 0)
        free(lgn_map_remove(&catalog->unsynced, recording_id));
    else
        note_fault(&catalog->unsynced, recording_id, durable);
}

int64_t lgn_durable_stop_position(const struct lgn_archive_catalog *catalog,
                                  const struct lgn_catalog_entry *entry)
{
    const struct fault *unsynced = lgn_map_get(&catalog->unsynced, entry->id);
    return unsynced ? lgn_min(unsynced->position, entry->stop_position) : entry->stop_position;
}

void lgn_note_damage(struct lgn_archive_catalog *catalog, int64_t recording_id, int64_t position)
{
    if (!lgn_map_get(&catalog->damage, recording_id)) {
        catalog->new_damage_until_ns = lgn_archive_deadline(catalog->archive, LGN_HEALTH_NEWS_NS);
        lgn_archive_counters_raise_health(&catalog->archive->counters,
                                          LGN_HEALTH_DAMAGE | LGN_HEALTH_NEW_DAMAGE);
    }
    note_fault(&catalog->damage, recording_id, position);
    lgn_store_note_damage(catalog->store, recording_id, position);
}

int64_t lgn_damage_flags(const struct lgn_archive_catalog *catalog)
{
    const struct fault *damage;
    LGN_MAP_EACH (damage, &catalog->damage) {
        const struct lgn_catalog_entry *entry =
            lgn_store_find(catalog->store, damage->recording_id);
        if (entry && damage->position >= entry->start_position &&
            (lgn_entry_is_active(entry) || damage->position < entry->stop_position))
            return LGN_HEALTH_DAMAGE |
                   (catalog->archive->now.ns < catalog->new_damage_until_ns ? LGN_HEALTH_NEW_DAMAGE
                                                                            : 0);
    }
    return 0;
}

void lgn_archive_catalog_close(struct lgn_archive_catalog *catalog)
{
    lgn_worker_stop(catalog->searcher);
    LGN_ASSERT(catalog->open.count == 0 && catalog->searches == 0 && catalog->early_answers == 0);
    lgn_map_free(&catalog->open);
    free_faults(&catalog->unsynced);
    free_faults(&catalog->damage);
}
