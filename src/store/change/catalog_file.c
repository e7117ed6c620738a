#include "store/change/catalog_file.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/log.h"
#include "store/change/rewrite.h"
#include "store/format/names.h"
#include "store/format/set_aside.h"

enum { FAULTS_LOGGED = 20, BATCHES_BETWEEN_TRIES = 64 };
#define DEAD_BYTES_MIN LGN_MIB
#define NEARLY_FULL (INT32_MAX - 64 * LGN_MIB)
#define ROOM_FOR_RECORDING (64 * LGN_MIB)

/* ---- Reading ---- */

static int keep(void *catalog, const struct lgn_catalog_slot *found, bool is_live)
{
    struct lgn_catalog_slot *slot = lgn_catalog_slot_copy(found);
    return slot && !is_live ? lgn_catalog_put_purged(catalog, slot)
                            : lgn_catalog_append(catalog, slot);
}

int lgn_catalog_file_read(struct lgn_catalog_file *file, struct lgn_catalog_walk *walk)
{
    struct lgn_changer *changer = file->changer;
    lgn_catalog_free(changer->catalog);
    lgn_list_free_all(&changer->unfinished);
    walk->disk = changer->config.disk;
    walk->was_longerons = file->was_longerons;
    walk->visit = keep;
    walk->visit_context = changer->catalog;
    int rc = lgn_catalog_walk(walk);
    if (rc >= 0)
        rc = lgn_catalog_cursor_take_steps(&walk->cursor, &changer->unfinished);
    changer->intent.sequence = walk->cursor.intent.sequence;
    changer->intent.may_hold_steps = walk->cursor.intent.may_hold_steps;
    changer->catalog_end = walk->cursor.offset;
    changer->next_id = changer->catalog->next_id = walk->next_id;
    changer->catalog->alignment = walk->cursor.header.alignment;
    changer->catalog->is_compressed = walk->cursor.header.version != LGN_CATALOG_VERSION;
    file->is_behind = walk->faults[LGN_CATALOG_BEHIND] > 0;
    file->unsealed = walk->unsealed;
    file->seal_flags = walk->has_old_copies ? LGN_SEAL_HAS_OLD_COPIES : 0;
    return rc;
}

/* ---- Starting ---- */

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

static int read_at_start(struct lgn_catalog_file *file)
{
    struct start start = {.directory = file->changer->config.directory};
    struct lgn_catalog_walk walk = {.is_locked = true, .found = log_fault, .found_context = &start};
    const int rc = lgn_catalog_file_read(file, &walk);
    const int64_t deleted =
        rc < 0 ? 0 : lgn_inventory_delete_leftovers(&walk.inventory, file->changer->config.disk);
    lgn_catalog_walk_free(&walk);
    if (start.faults > FAULTS_LOGGED)
        lgn_log(LGN_LOG_WARNING, "%s/" LGN_CATALOG_NAME ": and so for %" PRId64 " more recordings",
                start.directory, start.faults - FAULTS_LOGGED);
    if (deleted > 0)
        lgn_log(LGN_LOG_INFO, "deleted the indexes of %" PRId64 " recordings that had been purged",
                deleted);
    return rc;
}

int lgn_catalog_file_load(struct lgn_catalog_file *file, const struct lgn_segment_list *segments)
{
    int rc = read_at_start(file);
    if (rc != -ENOENT || segments->count > 0)
        return rc;
    rc = lgn_catalog_replace(file->changer);
    return rc < 0 ? rc : read_at_start(file);
}

int lgn_catalog_file_mark(struct lgn_catalog_file *file, bool is_compressed)
{
    struct lgn_changer *changer = file->changer;
    struct lgn_disk *disk = changer->config.disk;
    if (changer->catalog->is_compressed == is_compressed)
        return 0;
    const int32_t version = lgn_catalog_header_of(0, 0, is_compressed).version;
    struct lgn_file catalog;
    int rc = lgn_file_open(&catalog, disk, LGN_CATALOG_NAME, LGN_DISK_WRITABLE);
    if (rc >= 0 && (rc = lgn_file_write(&catalog, &version, sizeof version, 0)) >= 0)
        rc = lgn_file_sync(&catalog, LGN_FOR_OTHER_FORM);
    lgn_file_close(&catalog);
    changer->catalog->is_compressed = is_compressed;
    lgn_guard_remember(&changer->guard, disk);
    return rc;
}

/* ---- Sealing and compacting ---- */

static void write_seal(struct lgn_catalog_file *file, bool syncs)
{
    struct lgn_changer *changer = file->changer;
    const struct lgn_catalog_seal seal = {
        .next_id = changer->next_id, .digest = changer->catalog->digest, .flags = file->seal_flags};
    (void)lgn_catalog_seal_write(changer->config.disk, &seal, syncs && changer->intent.syncs);
}

/* A stop that only memory has is not counted as it happens. */
static void count_digest(struct lgn_catalog *catalog)
{
    const struct lgn_catalog_slot *slot = NULL;
    catalog->digest = 0;
    LGN_LIST_EACH (slot, &catalog->slots)
        catalog->digest += lgn_entry_digest(&slot->entry);
}

static int rewrite(struct lgn_catalog_file *file)
{
    const int rc = lgn_catalog_rewrite(file->changer);
    if (rc >= 0)
        file->unsealed = 0;
    return rc;
}

/* At half dead, copying the rest costs no more than writing the dead did. */
static void compact_if_worthwhile(struct lgn_catalog_file *file)
{
    struct lgn_changer *changer = file->changer;
    const int64_t length = changer->catalog_end, dead = changer->catalog->dead_bytes;
    const bool is_urgent = length > NEARLY_FULL && dead > 0;
    if (!is_urgent && (dead < lgn_max(length / 2, DEAD_BYTES_MIN) || file->batches_to_wait-- > 0))
        return;
    file->batches_to_wait = BATCHES_BETWEEN_TRIES;
    const int64_t room =
        file->is_on_real_disk ? lgn_free_space(changer->config.directory) : INT64_MAX;
    if (!is_urgent && room >= 0 && room < length - dead + ROOM_FOR_RECORDING)
        return;
    lgn_guard_inspect(&changer->guard, &changer->intent);
    if (changer->guard.place.error || changer->guard.catalog.error)
        return;
    if (rewrite(file) < 0) {
        lgn_log(LGN_LOG_WARNING, "the catalog could not be compacted: %s", lgn_errmsg());
        return;
    }
    file->batches_to_wait = 0;
    lgn_log(LGN_LOG_INFO, "compacted the catalog from %" PRId64 " to %" PRId64 " bytes", length,
            changer->catalog_end);
}

void lgn_catalog_file_maintain(struct lgn_catalog_file *file)
{
    const struct lgn_guard *guard = &file->changer->guard;
    if (guard->place.error || guard->catalog.error)
        return;
    write_seal(file, false);
    compact_if_worthwhile(file);
}

int lgn_catalog_file_mend(struct lgn_catalog_file *file)
{
    struct lgn_changer *changer = file->changer;
    int64_t rc = 0;
    if (file->is_behind && ((rc = lgn_set_aside_copy(changer->config.disk, LGN_CATALOG_NAME, 0,
                                                     changer->intent.syncs)) < 0 ||
                            (rc = rewrite(file)) < 0))
        return lgn_fail((int)rc, "the catalog must be rewritten, but: %s", lgn_errmsg());
    (void)lgn_disk_remove(changer->config.disk, LGN_NEW_CATALOG_NAME);
    compact_if_worthwhile(file);
    if (file->unsealed > 0 && rewrite(file) < 0)
        lgn_log(LGN_LOG_WARNING,
                "%" PRId64 " catalog entries have no checksum until the next start: %s",
                file->unsealed, lgn_errmsg());
    file->seal_flags |= file->unsealed == 0 ? LGN_SEAL_UNBROKEN : 0;
    count_digest(changer->catalog);
    write_seal(file, file->seal_flags & LGN_SEAL_HAS_OLD_COPIES);
    return 0;
}

void lgn_catalog_file_close(struct lgn_catalog_file *file)
{
    count_digest(file->changer->catalog);
    write_seal(file, false);
}
