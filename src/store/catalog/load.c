/* Reads the catalog into a store, and keeps its file in step and in proportion. It blocks. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"
#include "store/format/set_aside.h"
#include "store/store_internal.h"

enum { NEW_CATALOG_LENGTH = 4096, FAULTS_LOGGED = 20, BATCHES_BETWEEN_TRIES = 64 };
#define DEAD_BYTES_MIN LGN_MIB
#define NEARLY_FULL (INT32_MAX - 64 * LGN_MIB)
#define ROOM_FOR_RECORDING (64 * LGN_MIB)

static void drop_unfinished(struct lgn_changer *changer)
{
    struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, &changer->unfinished)
        free(step);
    lgn_list_free(&changer->unfinished);
}

/* ---- Reading ---- */

struct loading {
    struct lgn_catalog *catalog;
    void (*found)(void *context, enum lgn_catalog_fault fault, int64_t id, const char *reason);
    void *context;
};

static int keep(void *context, const struct lgn_catalog_slot *found, bool is_live)
{
    struct lgn_catalog *catalog = ((struct loading *)context)->catalog;
    struct lgn_catalog_slot *slot = lgn_catalog_slot_copy(found);
    if (slot && !is_live)
        return lgn_catalog_put_purged(catalog, slot);
    if (!slot || lgn_list_push(&catalog->slots, slot) < 0) {
        free(slot);
        return lgn_fail_no_memory();
    }
    return 0;
}

static void pass_on_fault(void *context, enum lgn_catalog_fault fault, int64_t id,
                          const char *reason)
{
    const struct loading *loading = context;
    if (loading->found)
        loading->found(loading->context, fault, id, reason);
}

int lgn_store_read_catalog_by(struct lgn_store *store, struct lgn_catalog_walk *walk)
{
    struct lgn_changer *changer = &store->changer;
    struct loading loading = {&store->catalog, walk->found, walk->context};
    lgn_catalog_free(&store->catalog);
    drop_unfinished(changer);
    walk->disk = store->config.disk;
    walk->was_longerons = store->was_longerons;
    walk->visit = keep;
    walk->found = pass_on_fault;
    walk->context = &loading;
    int rc = lgn_catalog_walk(walk);
    walk->context = NULL;
    if (rc >= 0)
        rc = lgn_catalog_cursor_take_steps(&walk->cursor, &changer->unfinished);
    changer->intent.sequence = walk->cursor.intent.sequence;
    changer->intent.may_hold_steps = walk->cursor.intent.may_hold_steps;
    changer->catalog_end = walk->cursor.offset;
    changer->next_id = store->catalog.next_id = walk->next_id;
    store->catalog.alignment = walk->cursor.header.alignment;
    store->upkeep = (struct lgn_catalog_upkeep){
        .is_behind = walk->faults[LGN_CATALOG_BEHIND] > 0,
        .unsealed = walk->unsealed,
        .seal_flags = walk->has_old_copies ? LGN_SEAL_HAS_OLD_COPIES : 0};
    return rc;
}

int lgn_store_read_catalog(struct lgn_store *store)
{
    struct lgn_catalog_walk walk = {0};
    const int rc = lgn_store_read_catalog_by(store, &walk);
    lgn_catalog_walk_free(&walk);
    return rc;
}

int lgn_store_open_read_only(struct lgn_store **store, const char *directory)
{
    int rc = lgn_store_new(store, &(struct lgn_store_config){.directory = directory}, 0);
    if (rc >= 0 && (rc = lgn_store_read_catalog(*store)) < 0) {
        lgn_store_close(*store);
        *store = NULL;
    }
    return rc;
}

/* ---- Starting ---- */

int lgn_store_note_last_server(struct lgn_store *store, bool was_longeron)
{
    store->was_longerons = was_longeron;
    return was_longeron ? 0 : lgn_catalog_seal_break(store->config.disk);
}

struct start {
    const char *directory;
    int64_t faults;
};

static void log_fault(void *context, enum lgn_catalog_fault fault, int64_t id, const char *reason)
{
    struct start *start = context;
    const char *outcome = fault == LGN_CATALOG_BEHIND
                              ? "that is put right"
                              : "to list it, stop the server and run longeron verify --repair";
    if (fault == LGN_CATALOG_DAMAGED || ++start->faults > FAULTS_LOGGED)
        return;
    if (id < 0)
        lgn_log(LGN_LOG_WARNING, "%s/" LGN_CATALOG_NAME ": %s; %s", start->directory, reason,
                outcome);
    else
        lgn_log(LGN_LOG_WARNING, "%s/" LGN_CATALOG_NAME ", recording %" PRId64 ": %s; %s",
                start->directory, id, reason, outcome);
}

static int read_at_start(struct lgn_store *store)
{
    struct start start = {.directory = store->config.directory};
    struct lgn_catalog_walk walk = {.is_locked = true, .found = log_fault, .context = &start};
    const int rc = lgn_store_read_catalog_by(store, &walk);
    const int64_t deleted =
        rc < 0 ? 0 : lgn_inventory_delete_leftovers(&walk.inventory, store->config.disk);
    lgn_catalog_walk_free(&walk);
    if (start.faults > FAULTS_LOGGED)
        lgn_log(LGN_LOG_WARNING, "%s/" LGN_CATALOG_NAME ": and so for %" PRId64 " more recordings",
                start.directory, start.faults - FAULTS_LOGGED);
    if (deleted > 0)
        lgn_log(LGN_LOG_INFO, "deleted the indexes of %" PRId64 " recordings that had been purged",
                deleted);
    return rc;
}

int lgn_store_load_catalog(struct lgn_store *store, const struct lgn_segment_list *segments)
{
    struct lgn_disk *disk = store->config.disk;
    int rc = read_at_start(store);
    if (rc != -ENOENT || segments->count > 0)
        return rc;
    uint8_t bytes[NEW_CATALOG_LENGTH] = {0};
    const struct lgn_catalog_header header = lgn_catalog_header_of(0, LGN_CATALOG_ALIGNMENT);
    memcpy(bytes, &header, sizeof header);
    rc = lgn_catalog_replace(disk, bytes, sizeof bytes, store->changer.intent.syncs);
    return rc < 0 ? rc : read_at_start(store);
}

/* ---- Upkeep ---- */

static void write_seal(struct lgn_store *store, bool syncs)
{
    const struct lgn_catalog_seal seal = {.next_id = store->changer.next_id,
                                          .digest = store->catalog.digest,
                                          .flags = store->upkeep.seal_flags};
    (void)lgn_catalog_seal_write(store->config.disk, &seal, syncs && store->changer.intent.syncs);
}

/* A stop that only memory has is not counted as it happens. */
static void count_digest(struct lgn_catalog *catalog)
{
    const struct lgn_catalog_slot *slot = NULL;
    catalog->digest = 0;
    LGN_LIST_EACH (slot, &catalog->slots)
        catalog->digest += lgn_entry_digest(&slot->entry);
}

/* At half dead, copying the rest costs no more than writing the dead did. */
static void compact_if_worthwhile(struct lgn_store *store)
{
    const int64_t length = store->changer.catalog_end, dead = store->catalog.dead_bytes;
    const bool is_urgent = length > NEARLY_FULL && dead > 0;
    if (!is_urgent &&
        (dead < lgn_max(length / 2, DEAD_BYTES_MIN) || store->upkeep.batches_to_wait-- > 0))
        return;
    store->upkeep.batches_to_wait = BATCHES_BETWEEN_TRIES;
    const int64_t room = store->own_disk ? lgn_free_space(store->config.directory) : INT64_MAX;
    if (!is_urgent && room >= 0 && room < length - dead + ROOM_FOR_RECORDING)
        return;
    lgn_guard_inspect(&store->changer);
    if (store->changer.guard.place.error || store->changer.guard.catalog.error)
        return;
    if (lgn_store_rewrite_catalog(store) < 0) {
        lgn_log(LGN_LOG_WARNING, "the catalog could not be compacted: %s", lgn_errmsg());
        return;
    }
    store->upkeep.batches_to_wait = 0;
    lgn_log(LGN_LOG_INFO, "compacted the catalog from %" PRId64 " to %" PRId64 " bytes", length,
            store->changer.catalog_end);
}

void lgn_store_keep_up_catalog(struct lgn_store *store)
{
    const struct lgn_guard *guard = &store->changer.guard;
    if (guard->place.error || guard->catalog.error)
        return;
    write_seal(store, false);
    compact_if_worthwhile(store);
}

static int catch_up(struct lgn_store *store)
{
    int64_t rc =
        lgn_set_aside_copy(store->config.disk, LGN_CATALOG_NAME, 0, store->changer.intent.syncs);
    if (rc >= 0)
        rc = lgn_store_rewrite_catalog(store);
    return rc >= 0 ? 0 : lgn_fail((int)rc, "the catalog must be rewritten, but: %s", lgn_errmsg());
}

int lgn_store_mend_catalog(struct lgn_store *store)
{
    struct lgn_catalog_upkeep *upkeep = &store->upkeep;
    const int rc = upkeep->is_behind ? catch_up(store) : 0;
    if (rc < 0)
        return rc;
    (void)lgn_disk_remove(store->config.disk, LGN_NEW_CATALOG_NAME);
    compact_if_worthwhile(store);
    if (upkeep->unsealed > 0 && lgn_store_rewrite_catalog(store) < 0)
        lgn_log(LGN_LOG_WARNING,
                "%" PRId64 " catalog entries have no checksum until the next start: %s",
                upkeep->unsealed, lgn_errmsg());
    upkeep->seal_flags |= upkeep->unsealed == 0 ? LGN_SEAL_UNBROKEN : 0;
    count_digest(&store->catalog);
    write_seal(store, upkeep->seal_flags & LGN_SEAL_HAS_OLD_COPIES);
    return 0;
}

void lgn_store_close_catalog(struct lgn_store *store)
{
    if (store->queue) {
        count_digest(&store->catalog);
        write_seal(store, false);
    }
    drop_unfinished(&store->changer);
    lgn_catalog_free(&store->catalog);
}
