#include "store/catalog/validate.h"

#include <stdlib.h>

#define HAS_CHANGED "its entry has changed since it was written"
#define IS_OLDER "its entry is older than its index and its segments"

/* More stale entries with no files than this are another program's doing, and not worth trying. */
enum { IDLE_CORRECTIONS_MAX = 1024 };

static int find_fault(struct lgn_entry_verdict *verdict, enum lgn_catalog_fault fault,
                      const char *reason)
{
    if (!verdict->reason || fault < verdict->fault) {
        verdict->fault = fault;
        verdict->reason = reason;
    }
    return 1;
}

static int give_up(struct lgn_entry_verdict *verdict, const char *reason)
{
    verdict->standing = LGN_IS_UNUSABLE;
    return find_fault(verdict, LGN_CATALOG_DAMAGED, reason);
}

static int files_of(const struct lgn_entry_validator *validator, int64_t id)
{
    return lgn_inventory_find(validator->inventory, id);
}

int lgn_entry_read_copy(struct lgn_entry_validator *validator, int64_t id,
                        struct lgn_catalog_entry *copy)
{
    const int rc = files_of(validator, id) & LGN_HAS_INDEX
                       ? lgn_index_read_entry(validator->archive.disk, id, copy, validator->copy)
                       : 0;
    /* An index that cannot be read proves nothing, and is reported when it is needed. */
    return rc >= 0 || rc == -ENOMEM || rc == -EMFILE || rc == -ENFILE ? rc : 0;
}

/* ---- By its checksum ---- */

/* Returns 1 with what the entry was, if its checksum points at one bit, or one byte. */
static int correct(struct lgn_entry_validator *validator, const struct lgn_stored_entry *stored,
                   int flags, struct lgn_catalog_entry *before)
{
    if (stored->integrity != LGN_CHECKSUM_STALE ||
        (!files_of(validator, stored->entry.id) &&
         validator->idle_corrections == IDLE_CORRECTIONS_MAX))
        return 0;
    validator->idle_corrections += !files_of(validator, stored->entry.id);
    free(validator->corrected);
    if (!(validator->corrected = malloc((size_t)stored->size)))
        return lgn_fail_no_memory();
    uint8_t *image = memcpy(validator->corrected, stored->image, (size_t)stored->size);
    flags |= validator->archive.is_undisturbed ? LGN_CORRECT_BYTE : 0;
    return lgn_entry_correct(image, flags) &&
           lgn_entry_decode_body(before, image, stored->size - LGN_ENTRY_HEADER) >= 0 &&
           (before->id == stored->entry.id ||
            (before->id > validator->highest_id && before->id < stored->following_id));
}

/* Returns 1 if that settles it. */
static int check_by_checksum(struct lgn_entry_validator *validator,
                             const struct lgn_stored_entry *stored,
                             struct lgn_entry_verdict *verdict)
{
    struct lgn_catalog_entry before;
    int rc = correct(validator, stored, 0, &before);
    if (rc <= 0 || !files_of(validator, before.id))
        return (int)lgn_min(rc, 0);
    if (lgn_entry_distance(&before, &stored->entry) == 0)
        return find_fault(verdict, LGN_CATALOG_BEHIND, "its entry's checksum is damaged");
    if ((rc = lgn_could_be_stocks_change(&validator->archive, &stored->entry, &before)) != 0)
        return (int)lgn_min(rc, 0);
    verdict->entry = before;
    return find_fault(verdict, LGN_CATALOG_DAMAGED, HAS_CHANGED);
}

/* ---- By its index ---- */

/* Only a start or a channel differs. Either may be later, unless stock never changed one. */
static int check_start_and_channels(struct lgn_entry_validator *validator,
                                    const struct lgn_catalog_entry *copy,
                                    struct lgn_entry_verdict *verdict)
{
    const struct lgn_catalog_entry *entry = &verdict->entry;
    const int64_t start = entry->start_position;
    verdict->has_old_copy = !validator->trusts_copies;
    if (!validator->trusts_copies)
        return 0;
    int rc = 1;
    if (copy->start_position < start)
        rc = lgn_has_segments(&validator->archive, copy, copy->start_position, start);
    else if (copy->start_position > start &&
             (rc = lgn_has_segments(&validator->archive, entry, start, start + 1)) >= 0)
        rc = !rc;
    if (rc <= 0)
        return rc;
    verdict->entry = *copy;
    return find_fault(verdict, LGN_CATALOG_BEHIND, IS_OLDER);
}

static int check_by_copy(struct lgn_entry_validator *validator,
                         const struct lgn_stored_entry *stored, struct lgn_catalog_entry *copy,
                         struct lgn_entry_verdict *verdict)
{
    const struct lgn_catalog_entry *entry = &stored->entry;
    const bool is_stale = stored->integrity == LGN_CHECKSUM_STALE;
    const bool has_strings = copy->stripped_channel.length + copy->original_channel.length > 0;
    if (!has_strings) { /* They were too long to keep. */
        copy->stripped_channel = entry->stripped_channel;
        copy->original_channel = entry->original_channel;
        copy->source_identity = entry->source_identity;
    }
    const int64_t distance = lgn_entry_distance(entry, copy);
    if (distance == 0)
        return is_stale && !has_strings && validator->archive.is_undisturbed
                   ? give_up(verdict, HAS_CHANGED)
                   : 0;
    int rc = 1;
    if (is_stale || (stored->integrity == LGN_CHECKSUM_UNSET && distance == 1))
        rc = lgn_could_be_stocks_change(&validator->archive, entry, copy);
    if (rc <= 0)
        return rc < 0 ? rc : give_up(verdict, HAS_CHANGED);
    if ((rc = lgn_is_copy_later(&validator->archive, entry, copy)) != 0) {
        verdict->entry = *copy;
        return rc < 0 ? rc : find_fault(verdict, LGN_CATALOG_BEHIND, IS_OLDER);
    }
    if (!lgn_entry_has_same_end(entry, copy))
        return 0;
    verdict->has_old_copy = true;
    return verdict->is_unsealed ? 0 : check_start_and_channels(validator, copy, verdict);
}

/* With no copy, all that can be tested is that the recording begins where the entry says. */
static int check_by_segments(struct lgn_entry_validator *validator,
                             const struct lgn_stored_entry *stored,
                             struct lgn_entry_verdict *verdict)
{
    const struct lgn_catalog_entry *entry = &stored->entry;
    if (stored->integrity != LGN_CHECKSUM_STALE || !validator->archive.is_undisturbed ||
        entry->stop_position <= entry->start_position)
        return 0;
    const int rc = lgn_segment_has_frame(validator->archive.disk, entry, entry->start_position);
    return rc == 0 ? give_up(verdict, HAS_CHANGED) : rc;
}

static int check_body(struct lgn_entry_validator *validator, const struct lgn_stored_entry *stored,
                      struct lgn_entry_verdict *verdict)
{
    const int files = files_of(validator, stored->entry.id);
    verdict->is_unsealed = files && stored->integrity != LGN_CHECKSUM_HOLDS;
    int rc = check_by_checksum(validator, stored, verdict);
    if (rc != 0 || !files || !(verdict->is_unsealed || validator->compares_all))
        return rc;
    struct lgn_catalog_entry copy;
    if ((rc = lgn_entry_read_copy(validator, stored->entry.id, &copy)) != 0)
        return rc < 0 ? rc : check_by_copy(validator, stored, &copy, verdict);
    return files & LGN_HAS_SEGMENTS ? check_by_segments(validator, stored, verdict) : 0;
}

/* ---- Its state, which Aeron's checksum leaves out ---- */

/* Stock's tools mark an entry invalid for any fault, and so does one flipped bit. Old releases did
 * it to purge. What Longeron recorded has every frame checked, so that is served regardless. */
static int check_invalid(struct lgn_entry_validator *validator, struct lgn_entry_verdict *verdict)
{
    const bool has_segments = files_of(validator, verdict->entry.id) & LGN_HAS_SEGMENTS;
    struct lgn_catalog_entry copy;
    const int rc = lgn_entry_read_copy(validator, verdict->entry.id, &copy);
    if (rc > 0 && (has_segments || copy.stop_position == copy.start_position))
        return find_fault(verdict, LGN_CATALOG_BEHIND, "its entry is marked invalid");
    verdict->standing = has_segments ? LGN_IS_HIDDEN : LGN_IS_PURGED;
    if (has_segments)
        find_fault(verdict, LGN_CATALOG_HIDES, "its entry is marked invalid, so it is not listed");
    return rc;
}

static int check_deleted(struct lgn_entry_validator *validator,
                         const struct lgn_stored_entry *stored, struct lgn_entry_verdict *verdict)
{
    const struct lgn_catalog_entry *entry = &stored->entry;
    struct lgn_catalog_entry before;
    int rc = correct(validator, stored, LGN_CORRECT_INVERTED, &before);
    verdict->standing = stored->has_body || rc > 0 ? LGN_IS_PURGED : LGN_IS_UNUSABLE;
    if (rc > 0) {
        verdict->entry = before;
        return find_fault(verdict, LGN_CATALOG_BEHIND, HAS_CHANGED);
    }
    if (rc < 0 || !stored->has_body || entry->stop_position == entry->start_position ||
        !(files_of(validator, entry->id) & LGN_HAS_SEGMENTS))
        return rc;
    rc = lgn_has_segments(&validator->archive, entry, entry->start_position,
                          lgn_max(entry->stop_position, entry->start_position + 1));
    if (rc <= 0)
        return rc;
    verdict->standing = LGN_IS_HIDDEN;
    return find_fault(verdict, LGN_CATALOG_HIDES,
                      "its entry is marked deleted, but all its segments are there");
}

/* Longeron purged it. It is live again only if someone has restored and marked it so. */
static int check_inverted(const struct lgn_entry_validator *validator,
                          const struct lgn_stored_entry *stored, struct lgn_entry_verdict *verdict)
{
    verdict->is_unsealed = stored->state == LGN_ENTRY_VALID &&
                           files_of(validator, stored->entry.id) & LGN_HAS_SEGMENTS;
    if (verdict->is_unsealed)
        return 0;
    verdict->standing = stored->has_body ? LGN_IS_PURGED : LGN_IS_UNUSABLE;
    return stored->state == LGN_ENTRY_DELETED
               ? 0
               : find_fault(verdict, LGN_CATALOG_BEHIND, "it was purged, but is not marked so");
}

static void check_order(const struct lgn_entry_validator *validator,
                        const struct lgn_stored_entry *stored, struct lgn_entry_verdict *verdict)
{
    const int64_t id = verdict->entry.id;
    const bool overtakes = stored->integrity >= LGN_CHECKSUM_UNSET && id >= stored->following_id &&
                           stored->following_id > validator->highest_id &&
                           stored->following_id - validator->highest_id > 1;
    if (verdict->standing == LGN_IS_UNUSABLE || (id > validator->last_id && !overtakes))
        return;
    if (stored->state == LGN_ENTRY_VALID)
        give_up(verdict, "its entry is out of order");
    verdict->standing = LGN_IS_UNUSABLE;
}

int lgn_entry_validate(struct lgn_entry_validator *validator, const struct lgn_stored_entry *stored,
                       struct lgn_entry_verdict *verdict)
{
    *verdict = (struct lgn_entry_verdict){.entry = stored->entry, .standing = LGN_IS_LIVE};
    int rc = 0;
    if (stored->is_changing)
        verdict->standing = stored->state == LGN_ENTRY_VALID ? LGN_IS_LIVE : LGN_IS_PURGED;
    else if (stored->integrity == LGN_CHECKSUM_INVERTED)
        rc = check_inverted(validator, stored, verdict);
    else if (stored->state == LGN_ENTRY_DELETED)
        rc = check_deleted(validator, stored, verdict);
    else if (!stored->has_body)
        verdict->standing = LGN_IS_UNUSABLE;
    else if (stored->state == LGN_ENTRY_INVALID)
        rc = check_invalid(validator, verdict);
    if (rc >= 0 && verdict->standing == LGN_IS_LIVE && !stored->is_changing)
        rc = check_body(validator, stored, verdict);
    check_order(validator, stored, verdict);
    return (int)lgn_min(rc, 0);
}
