#include "store/catalog/walk.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "store/format/names.h"

#define UNKNOWN_CHANNEL "aeron:ipc?alias=channel-lost"

enum {
    INDEXES_ALWAYS_READ = 4096,
    STOCK_CATALOG_LENGTH = 1024 * 1024, /* Unless told otherwise, it lengthens one to this. */
};

struct walk_state {
    struct lgn_catalog_walk *walk;
    struct lgn_entry_validator validator;
    struct lgn_outcome refusal;
    size_t next_item; /* The first of the inventory that has not been passed. */
};

static void note(struct walk_state *state, enum lgn_catalog_fault fault, int64_t id,
                 const char *reason)
{
    struct lgn_catalog_walk *walk = state->walk;
    walk->faults[fault]++;
    if (walk->found)
        walk->found(walk->found_context, fault, id, reason);
    if (fault != LGN_CATALOG_DAMAGED || walk->depth == LGN_WALK_AS_A_REPAIR)
        return;
    char recording[48] = "";
    if (id >= 0)
        lgn_format(recording, sizeof recording, "recording %" PRId64 ": ", id);
    lgn_outcome_note(&state->refusal,
                     lgn_fail(-EBADMSG,
                              "%s/" LGN_CATALOG_NAME " is damaged: %s%s; rebuild it with longeron "
                              "verify --repair",
                              walk->disk->path, recording, reason));
}

static void note_damage(void *state, int64_t id, const char *reason)
{
    note(state, LGN_CATALOG_DAMAGED, id, reason);
}

static int visit(struct walk_state *state, const struct lgn_catalog_slot *slot, bool is_live)
{
    struct lgn_catalog_walk *walk = state->walk;
    const int rc = lgn_outcome_raise(&state->refusal);
    walk->next_id = lgn_max(walk->next_id, slot->entry.id + 1);
    return rc < 0 || !walk->visit ? rc : walk->visit(walk->visit_context, slot, is_live);
}

/* ---- Files that no entry accounts for ---- */

static int restore(struct walk_state *state, struct lgn_catalog_entry entry, const char *reason)
{
    const struct lgn_catalog_cursor *cursor = &state->walk->cursor;
    if (entry.stripped_channel.length + entry.original_channel.length == 0)
        entry.stripped_channel = entry.original_channel = lgn_span_of(UNKNOWN_CHANNEL);
    note(state, LGN_CATALOG_BEHIND, entry.id, reason);
    const struct lgn_catalog_slot slot = {.entry = entry,
                                          .is_mended = true,
                                          .has_crc32 = cursor->usual_checksum == LGN_CHECKSUM_CRC32,
                                          .size = lgn_entry_size(&entry, cursor->header.alignment)};
    return visit(state, &slot, true);
}

static int restore_from_copy(struct walk_state *state, struct lgn_catalog_entry *copy)
{
    const int rc = lgn_entry_is_active(copy)
                       ? 0
                       : lgn_segment_has_frame(state->walk->disk, copy, copy->stop_position);
    if (rc > 0) /* It has been extended since, so recovery must find its end. */
        copy->stop_position = copy->stop_timestamp = LGN_STILL_ACTIVE;
    return rc < 0 ? rc : restore(state, *copy, "its entry is missing; the index has a copy");
}

/* Stock deletes segments when it purges, and entries when it compacts, but never an index. */
static bool is_left_by_stock(const struct walk_state *state, const struct lgn_catalog_entry *copy,
                             bool is_beyond_last)
{
    const struct lgn_catalog_walk *walk = state->walk;
    const bool is_empty = copy->stop_position == copy->start_position;
    if (walk->faults[LGN_CATALOG_DAMAGED] > 0)
        return !is_empty && !state->validator.archive.is_undisturbed;
    return !is_beyond_last || (copy->id < walk->cursor.header.next_id && !is_empty &&
                               !state->validator.archive.is_undisturbed);
}

static int take_orphan(struct walk_state *state, int64_t id, int files, bool is_beyond_last)
{
    struct lgn_catalog_walk *walk = state->walk;
    struct lgn_catalog_entry entry;
    int rc = lgn_entry_read_copy(&state->validator, id, &entry);
    if (rc < 0)
        return rc;
    if (rc > 0 && (files & LGN_HAS_SEGMENTS || !is_left_by_stock(state, &entry, is_beyond_last)))
        return restore_from_copy(state, &entry);
    if (!(files & LGN_HAS_SEGMENTS)) {
        if (!is_beyond_last)
            lgn_inventory_note_leftover(&walk->inventory, id);
        return 0;
    }
    walk->next_id = lgn_max(walk->next_id, id + 1);
    if (!is_beyond_last && walk->depth != LGN_WALK_AS_A_REPAIR) {
        note(state, LGN_CATALOG_HIDES, id, "it has segments, but no entry");
        return 0;
    }
    rc = lgn_infer_entry(&state->validator.archive, id, &entry);
    return rc <= 0 ? rc
                   : restore(state, entry,
                             "its entry is missing; the segments give all but its channel and its "
                             "times");
}

/* Takes the files below `id` for orphans, and steps over those of `id`. */
static int pass_files_to(struct walk_state *state, int64_t id)
{
    const struct lgn_inventory *inventory = &state->walk->inventory;
    int rc = 0;
    for (; rc >= 0 && state->next_item < inventory->count; state->next_item++) {
        const int64_t next = lgn_inventory_id(inventory, state->next_item);
        if (next > id)
            break;
        if (next < id)
            rc = take_orphan(state, next, lgn_inventory_flags(inventory, state->next_item),
                             id == INT64_MAX && next > state->validator.highest_id);
    }
    return rc;
}

/* ---- Entries ---- */

/* The copy that validated it is kept apart from those that orphans read. */
static int pass_on(struct walk_state *state, const struct lgn_stored_entry *stored,
                   const struct lgn_entry_verdict *verdict)
{
    struct lgn_catalog_walk *walk = state->walk;
    const int64_t id = verdict->entry.id;
    const int files = lgn_inventory_find(&walk->inventory, id);
    const bool is_hidden = verdict->standing == LGN_IS_HIDDEN;
    const bool is_live =
        verdict->standing == LGN_IS_LIVE || (is_hidden && walk->depth == LGN_WALK_AS_A_REPAIR);
    struct lgn_catalog_slot *own =
        verdict->reason ? lgn_catalog_slot_new(&verdict->entry, 0, 0) : NULL;
    if (verdict->reason && !own)
        return lgn_fail_no_memory();
    const struct lgn_catalog_slot slot = {
        .entry = own ? own->entry : verdict->entry,
        .has_crc32 = stored->checksum == LGN_CHECKSUM_CRC32,
        .is_mended = verdict->reason != NULL,
        .has_segments = !is_live && files & LGN_HAS_SEGMENTS,
        .is_hidden = !is_live && is_hidden,
        .hidden_state = (uint8_t)stored->state,
        .offset = stored->offset,
        .size = (int32_t)lgn_max(stored->size,
                                 lgn_entry_size(&verdict->entry, walk->cursor.header.alignment))};
    int rc = 0;
    if (is_live || files) {
        rc = pass_files_to(state, id);
        state->validator.last_id = id;
    }
    if (!is_live && !stored->is_changing)
        lgn_inventory_note_leftover(&walk->inventory, id);
    state->validator.highest_id = lgn_max(state->validator.highest_id, id);
    walk->unsealed += verdict->is_unsealed;
    walk->has_old_copies |= verdict->has_old_copy;
    if (rc >= 0)
        rc = visit(state, &slot, is_live);
    free(own);
    return rc;
}

/* A server writes an entry before it changes the other files, so a fault that a change under way
 * has caused is gone, with the entry that showed it, by the time that it has been found. Returns 1
 * after passing on the entry as it is now, or 0 if the fault stands. */
static int pass_on_if_changed(struct walk_state *state, const struct lgn_stored_entry *stored)
{
    struct lgn_catalog_cursor cursor = {.disk = state->walk->disk};
    struct lgn_stored_entry now;
    int rc = lgn_catalog_cursor_open(&cursor);
    if (rc >= 0)
        rc = lgn_catalog_cursor_find(&cursor, stored->entry.id, stored->offset, &now);
    const bool has_moved = rc >= 0 && cursor.intent.sequence != state->walk->cursor.intent.sequence;
    if (rc == 0 && has_moved && stored->integrity == LGN_CHECKSUM_HOLDS) {
        rc = pass_files_to(state, stored->entry.id); /* Purged, and compacted away. */
        rc = rc < 0 ? rc : 1;
    } else if (rc > 0 && now.entry.id > state->validator.last_id &&
               (now.is_changing || now.state != stored->state ||
                lgn_entry_distance(&now.entry, &stored->entry) > 0 ||
                now.integrity != stored->integrity) &&
               (has_moved || now.offset == stored->offset)) {
        const struct lgn_entry_verdict verdict = {
            .entry = now.entry,
            .standing = now.state == LGN_ENTRY_VALID ? LGN_IS_LIVE : LGN_IS_PURGED};
        rc = pass_on(state, &now, &verdict);
        rc = rc < 0 ? rc : 1;
    } else {
        rc = (int)lgn_min(rc, 0);
    }
    lgn_catalog_cursor_close(&cursor);
    return rc;
}

static int take_entry(struct walk_state *state, const struct lgn_stored_entry *stored)
{
    struct lgn_entry_verdict verdict;
    int rc = lgn_entry_validate(&state->validator, stored, &verdict);
    if (rc >= 0 && verdict.reason && !state->walk->is_locked)
        rc = pass_on_if_changed(state, stored);
    if (rc != 0)
        return rc;
    if (verdict.reason)
        note(state, verdict.fault, verdict.entry.id, verdict.reason);
    if (verdict.standing != LGN_IS_UNUSABLE)
        return pass_on(state, stored, &verdict);
    if (!verdict.reason && stored->has_body) /* Stock wants the next id above even this one's. */
        state->walk->next_id = lgn_max(state->walk->next_id, stored->entry.id + 1);
    return lgn_outcome_raise(&state->refusal);
}

/* ---- The whole ---- */

static int has_digest(struct lgn_disk *disk, uint64_t digest)
{
    struct lgn_catalog_cursor cursor = {.disk = disk};
    struct lgn_stored_entry stored;
    int rc = lgn_catalog_cursor_open(&cursor);
    while (rc >= 0 && (rc = lgn_catalog_cursor_next(&cursor, &stored)) > 0)
        digest -= stored.state == LGN_ENTRY_VALID ? lgn_entry_digest(&stored.entry) : 0;
    lgn_catalog_cursor_close(&cursor);
    return rc < 0 ? rc : digest == 0;
}

static int choose_checks(struct walk_state *state, const struct lgn_catalog_seal *seal,
                         bool has_seal)
{
    struct lgn_catalog_walk *walk = state->walk;
    int rc = walk->depth == LGN_WALK_BESIDE_SERVER;
    if (walk->depth == LGN_WALK_AS_A_START && walk->inventory.indexes > INDEXES_ALWAYS_READ &&
        has_seal && (rc = has_digest(walk->disk, seal->digest)) < 0)
        return rc;
    state->validator.compares_all = rc == 0;
    state->validator.archive.is_undisturbed =
        walk->was_longerons &&
        (has_seal ? seal->flags & LGN_SEAL_UNBROKEN : walk->cursor.length < STOCK_CATALOG_LENGTH);
    const bool had_old_copies = seal->flags & LGN_SEAL_HAS_OLD_COPIES;
    state->validator.trusts_copies =
        state->validator.archive.is_undisturbed && has_seal && !had_old_copies;
    walk->has_old_copies = had_old_copies && !state->validator.compares_all;
    return 0;
}

/* Stock refuses a next id that an entry has, and would give out one that a purged recording had. */
static int check_next_id(struct walk_state *state, int64_t sealed_next_id)
{
    struct lgn_catalog_walk *walk = state->walk;
    const int64_t least = lgn_max(state->validator.highest_id + 1, sealed_next_id);
    const int64_t stored = walk->cursor.header.next_id;
    walk->next_id = lgn_max(walk->next_id, lgn_max(least, stored));
    if ((stored == 0 ? state->validator.highest_id + 1 : stored) >= least ||
        walk->faults[LGN_CATALOG_DAMAGED] > 0)
        return 0;
    struct lgn_catalog_cursor now = {.disk = walk->disk};
    const int rc = lgn_catalog_cursor_open(&now);
    if (rc >= 0 && now.header.next_id < least && now.steps.count == 0)
        note(state, LGN_CATALOG_BEHIND, -1, "its next id has been given out already");
    lgn_catalog_cursor_close(&now);
    return rc;
}

static int go_through(struct walk_state *state)
{
    struct lgn_catalog_walk *walk = state->walk;
    struct lgn_catalog_seal seal;
    /* These come first, so that a server's new recordings cannot look like lost ones. */
    int rc = lgn_inventory_make(&walk->inventory, walk->disk);
    const int has_seal = rc < 0 ? rc : lgn_catalog_seal_read(walk->disk, &seal);
    if (has_seal < 0)
        return has_seal;
    rc = lgn_catalog_cursor_open(&walk->cursor);
    const bool is_missing = rc == -ENOENT && walk->depth == LGN_WALK_AS_A_REPAIR;
    if (is_missing && walk->inventory.count == 0)
        return lgn_fail(-ENOENT, "%s is not an archive directory; check --archive-dir",
                        walk->disk->path);
    if (is_missing)
        note_damage(state, -1, "the file is missing");
    if ((rc < 0 && !is_missing) || (rc = choose_checks(state, &seal, has_seal)) < 0)
        return rc;

    struct lgn_stored_entry stored;
    while (rc >= 0 && !is_missing && (rc = lgn_catalog_cursor_next(&walk->cursor, &stored)) > 0)
        rc = take_entry(state, &stored);
    if (rc >= 0 && (rc = lgn_outcome_raise(&state->refusal)) >= 0)
        rc = pass_files_to(state, INT64_MAX);
    return rc < 0 ? rc : check_next_id(state, seal.next_id);
}

int lgn_catalog_walk(struct lgn_catalog_walk *walk)
{
    struct walk_state state = {.walk = walk,
                               .validator = {.inventory = &walk->inventory,
                                             .archive = {.disk = walk->disk},
                                             .last_id = -1,
                                             .highest_id = -1}};
    walk->cursor =
        (struct lgn_catalog_cursor){.disk = walk->disk, .damaged = note_damage, .context = &state};
    const int rc = go_through(&state);
    walk->cursor.damaged = NULL;
    walk->cursor.context = NULL;
    lgn_segment_list_free(&state.validator.archive.segments);
    free(state.validator.corrected);
    return rc;
}

void lgn_catalog_walk_free(struct lgn_catalog_walk *walk)
{
    lgn_catalog_cursor_close(&walk->cursor);
    lgn_inventory_free(&walk->inventory);
}
