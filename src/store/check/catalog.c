/* Checks the catalog, and rebuilds it from what survives: its own intact entries first, then the
 * indexes' copies, then what the segments themselves show. */
#include <stdlib.h>

#include "base/map.h"
#include "store/change/files.h"
#include "store/check/checker.h"

#define UNKNOWN_CHANNEL "aeron:ipc?alias=channel-lost"

/* What the rebuilt catalog is to say of one id. */
struct item {
    struct lgn_catalog_slot *slot;
    enum lgn_entry_state state;
    enum lgn_checksum checksum;
};

struct rebuild {
    struct lgn_checker *checker;
    struct lgn_map items;
    int64_t next_id;
    int32_t alignment;
    bool is_damaged;
    enum lgn_checksum usual_checksum;
    uint8_t copy[LGN_INDEX_BLOCKS_OFFSET];
};

static void note(struct rebuild *rebuild, int64_t id, const char *reason)
{
    rebuild->is_damaged = true;
    lgn_checker_note(rebuild->checker, LGN_FINDING_CATALOG, id, LGN_CATALOG_NAME, reason);
}

static int keep(struct rebuild *rebuild, const struct lgn_catalog_entry *entry,
                enum lgn_entry_state state, enum lgn_checksum checksum)
{
    struct item *item = malloc(sizeof *item);
    struct lgn_catalog_slot *slot =
        lgn_catalog_slot_new(entry, 0, lgn_entry_size(entry, rebuild->alignment));
    if (!item || !slot || lgn_map_put(&rebuild->items, entry->id, item) < 0) {
        free(item);
        free(slot);
        return lgn_fail_no_memory();
    }
    *item = (struct item){slot, state, checksum};
    rebuild->next_id = lgn_max(rebuild->next_id, entry->id + 1);
    return 0;
}

static int take_entry(struct rebuild *rebuild, const struct lgn_catalog_entry *entry,
                      enum lgn_entry_state state, const uint8_t *image)
{
    const int kind = lgn_entry_checksum_kind(image);
    const int rc = kind < 0 && state != LGN_ENTRY_DELETED
                       ? lgn_entry_is_disproved(rebuild->checker, entry)
                       : 0;
    if (rc < 0)
        return rc;
    if (rc > 0 || lgn_map_get(&rebuild->items, entry->id)) {
        note(rebuild, entry->id, "an entry has changed since it was written");
        return 0;
    }
    if (kind >= 0)
        rebuild->usual_checksum = (enum lgn_checksum)kind;
    /* Stock's verify marks an entry so for any fault, and so does one flipped bit. */
    const struct lgn_segment_file *files = NULL;
    if (state == LGN_ENTRY_INVALID &&
        lgn_segment_list_find(&rebuild->checker->segments, entry->id, &files) > 0) {
        note(rebuild, entry->id, "its entry is marked invalid, so it is not listed");
        state = LGN_ENTRY_VALID;
    }
    return keep(rebuild, entry, state, rebuild->usual_checksum);
}

static int salvage(struct rebuild *rebuild, const uint8_t *bytes, int64_t length)
{
    int rc = 0;
    for (int64_t offset = sizeof(struct lgn_catalog_header); rc >= 0 && offset < length;) {
        struct lgn_catalog_entry entry;
        enum lgn_entry_state state = LGN_ENTRY_INVALID;
        const int32_t size =
            lgn_entry_decode(&entry, &state, bytes + offset, length - offset, rebuild->alignment);
        const bool is_entry = size > 0 && lgn_entry_check(&entry) >= 0;
        if (is_entry)
            rc = take_entry(rebuild, &entry, state, bytes + offset);
        offset += is_entry && !rebuild->is_damaged ? size : rebuild->alignment;
    }
    return rc;
}

static int read_damaged_or_not(struct rebuild *rebuild)
{
    struct lgn_checker *checker = rebuild->checker;
    uint8_t *bytes = NULL;
    int64_t length = lgn_store_read_catalog_bytes(checker->store, &bytes);
    if (length == -ENOENT && checker->segments.count == 0)
        return lgn_fail(-ENOENT, "%s is not an archive directory; check --archive-dir",
                        checker->disk->path);
    if (length < 0 && length != -ENOENT)
        return (int)length;
    struct lgn_catalog parsed = {0};
    int64_t rc = length < 0 ? lgn_fail(-EBADMSG, "the file is missing")
                            : lgn_catalog_parse(&parsed, bytes, length);
    lgn_catalog_free(&parsed);
    rebuild->next_id = parsed.next_id;
    rebuild->alignment = parsed.alignment ? parsed.alignment : LGN_CATALOG_ALIGNMENT;
    if (rc == -EBADMSG) {
        struct lgn_outcome why = {0};
        lgn_outcome_note(&why, rc);
        note(rebuild, -1, why.message);
    }
    if (rc >= 0 || rc == -EBADMSG)
        rc = salvage(rebuild, bytes, length);
    free(bytes);
    return (int)rc;
}

static int restore(struct rebuild *rebuild, int64_t id)
{
    struct lgn_catalog_entry entry;
    const char *reason = "its entry is missing; the index has a copy";
    int rc = lgn_index_read_entry(rebuild->checker->disk, id, &entry, rebuild->copy);
    if (rc == 0) {
        reason = "its entry is missing; the segments give all but its channel and its times";
        rc = lgn_infer_entry(rebuild->checker, id, &entry);
    }
    if (rc <= 0)
        return rc;
    if (entry.stripped_channel.length == 0)
        entry.stripped_channel = entry.original_channel = lgn_span_of(UNKNOWN_CHANNEL);
    note(rebuild, id, reason);
    return keep(rebuild, &entry, LGN_ENTRY_VALID, rebuild->usual_checksum);
}

/* An index with no segments is an empty recording's, or a leftover: of a purge by stock, or of a
 * start that failed. It is taken for the first only if the catalog has lost something. */
static int restore_if_empty(void *context, const char *name)
{
    struct rebuild *rebuild = context;
    const int64_t id = lgn_name_number(&name);
    if (id < 0 || strcmp(name, ".index") != 0 || lgn_map_get(&rebuild->items, id))
        return 0;
    struct lgn_catalog_entry entry;
    const int rc = lgn_index_read_entry(rebuild->checker->disk, id, &entry, rebuild->copy);
    return rc > 0 && entry.stop_position == entry.start_position ? restore(rebuild, id) : rc;
}

static int restore_missing(struct rebuild *rebuild)
{
    const struct lgn_segment_list *segments = &rebuild->checker->segments;
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < segments->count; i++) {
        const int64_t id = segments->files[i].id;
        if ((i == 0 || id != segments->files[i - 1].id) && !lgn_map_get(&rebuild->items, id))
            rc = restore(rebuild, id);
    }
    if (rc < 0 || !rebuild->is_damaged)
        return rc;
    rc = lgn_disk_list(rebuild->checker->disk, LGN_OWN_DIRECTORY, restore_if_empty, rebuild);
    return rc == -ENOENT ? 0 : rc;
}

static int by_id(const void *left, const void *right)
{
    const int64_t a = (*(struct item *const *)left)->slot->entry.id;
    const int64_t b = (*(struct item *const *)right)->slot->entry.id;
    return (a > b) - (a < b);
}

/* Returns the length, and bytes to free(). */
static int64_t encode(const struct rebuild *rebuild, uint8_t **bytes)
{
    struct lgn_list sorted = {0};
    const struct lgn_catalog_header header =
        lgn_catalog_header_of(rebuild->next_id, rebuild->alignment);
    int64_t length = lgn_list_reserve(&sorted, rebuild->items.count + 1);
    if (length < 0)
        return length;
    length = sizeof header;
    struct item *item = NULL;
    LGN_MAP_EACH (item, &rebuild->items) {
        lgn_list_push(&sorted, item);
        length += item->slot->size;
    }
    qsort((void *)sorted.items, sorted.count, sizeof *sorted.items, by_id);
    if ((*bytes = malloc((size_t)length))) {
        uint8_t *at = mempcpy(*bytes, &header, sizeof header);
        LGN_LIST_EACH (item, &sorted) {
            lgn_entry_encode(&item->slot->entry, item->state, item->checksum, at, item->slot->size);
            at += item->slot->size;
        }
    }
    lgn_list_free(&sorted);
    return *bytes ? length : lgn_fail_no_memory();
}

/* The intent names offsets in the old file, so it is finished, or failing that dropped, first. */
static int install(struct lgn_checker *checker, const uint8_t *bytes, int64_t length)
{
    struct lgn_changer *changer = &checker->store->changer;
    int64_t rc = lgn_set_aside_copy(checker->disk, LGN_CATALOG_NAME, 0, true);
    if (rc >= 0 && changer->intent.may_hold_steps) {
        changer->next_id = checker->store->catalog.next_id;
        if (lgn_batch_retry(changer) < 0)
            rc = lgn_intent_write(&changer->intent, &(struct lgn_list){0});
    }
    if (rc >= 0)
        rc = lgn_catalog_replace(checker->disk, bytes, length, true);
    return rc < 0 ? (int)rc : lgn_disk_sync_directory(checker->disk, ".", LGN_FOR_NAMES_BEFORE);
}

static int adopt(struct rebuild *rebuild)
{
    struct lgn_checker *checker = rebuild->checker;
    uint8_t *bytes = NULL;
    const int64_t length = encode(rebuild, &bytes);
    int64_t rc = length < 0 ? length : lgn_catalog_parse(&checker->store->catalog, bytes, length);
    if (rc >= 0 && rebuild->is_damaged && checker->options->repair)
        rc = install(checker, bytes, length);
    free(bytes);
    return (int)lgn_min(rc, 0);
}

int lgn_check_catalog(struct lgn_checker *checker)
{
    struct rebuild rebuild = {.checker = checker, .usual_checksum = LGN_CHECKSUM_CRC32C};
    /* Listed first, so that a running server's new recordings cannot look like lost ones. */
    int rc = lgn_segment_list_make(&checker->segments, checker->disk);
    if (rc >= 0)
        rc = read_damaged_or_not(&rebuild);
    if (rc >= 0)
        rc = restore_missing(&rebuild);
    if (rc >= 0)
        rc = adopt(&rebuild);
    struct item *item = NULL;
    LGN_MAP_EACH (item, &rebuild.items) {
        free(item->slot);
        free(item);
    }
    lgn_map_free(&rebuild.items);
    return rc;
}
