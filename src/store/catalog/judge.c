/* Decides what one stored entry stands for. */
#include <stdlib.h>

#include "store/catalog/walker.h"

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

static int files_of(const struct lgn_walker *walker, int64_t id)
{
    return lgn_inventory_find(&walker->walk->inventory, id);
}

int lgn_walker_read_copy(struct lgn_walker *walker, int64_t id, struct lgn_catalog_entry *copy)
{
    const int rc = files_of(walker, id) & LGN_HAS_INDEX
                       ? lgn_index_read_entry(walker->evidence.disk, id, copy, walker->copy)
                       : 0;
    /* An index that cannot be read proves nothing, and is reported when it is needed. */
    return rc >= 0 || rc == -ENOMEM || rc == -EMFILE || rc == -ENFILE ? rc : 0;
}

/* ---- By its checksum ---- */

/* Returns 1 with what the entry was, if its checksum points at one bit, or one byte. */
static int correct(struct lgn_walker *walker, const struct lgn_stored_entry *stored, int flags,
                   struct lgn_catalog_entry *before)
{
    if (stored->integrity != LGN_CHECKSUM_STALE ||
        (!files_of(walker, stored->entry.id) && walker->idle_corrections == IDLE_CORRECTIONS_MAX))
        return 0;
    walker->idle_corrections += !files_of(walker, stored->entry.id);
    free(walker->corrected);
    if (!(walker->corrected = malloc((size_t)stored->size)))
        return lgn_fail_no_memory();
    uint8_t *image = memcpy(walker->corrected, stored->image, (size_t)stored->size);
    flags |= walker->evidence.is_undisturbed ? LGN_CORRECT_BYTE : 0;
    return lgn_entry_correct(image, flags) &&
           lgn_entry_decode_body(before, image, stored->size - LGN_ENTRY_HEADER) >= 0 &&
           (before->id == stored->entry.id ||
            (before->id > walker->highest_id && before->id < stored->following_id));
}

/* Returns 1 if that settles it. */
static int judge_by_checksum(struct lgn_walker *walker, const struct lgn_stored_entry *stored,
                             struct lgn_entry_verdict *verdict)
{
    struct lgn_catalog_entry before;
    int rc = correct(walker, stored, 0, &before);
    if (rc <= 0 || !files_of(walker, before.id))
        return (int)lgn_min(rc, 0);
    if (lgn_entry_distance(&before, &stored->entry) == 0)
        return find_fault(verdict, LGN_CATALOG_BEHIND, "its entry's checksum is damaged");
    if ((rc = lgn_could_be_stocks_change(&walker->evidence, &stored->entry, &before)) != 0)
        return (int)lgn_min(rc, 0);
    verdict->entry = before;
    return find_fault(verdict, LGN_CATALOG_DAMAGED, HAS_CHANGED);
}

/* ---- By its index ---- */

/* Only a start or a channel differs. Either can be the later, unless stock has never changed one.
 */
static int judge_start_and_channels(struct lgn_walker *walker, const struct lgn_catalog_entry *copy,
                                    struct lgn_entry_verdict *verdict)
{
    const struct lgn_catalog_entry *entry = &verdict->entry;
    const int64_t start = entry->start_position;
    verdict->has_old_copy = !walker->trusts_copies;
    if (!walker->trusts_copies)
        return 0;
    int rc = 1;
    if (copy->start_position < start)
        rc = lgn_has_segments(&walker->evidence, copy, copy->start_position, start);
    else if (copy->start_position > start &&
             (rc = lgn_has_segments(&walker->evidence, entry, start, start + 1)) >= 0)
        rc = !rc;
    if (rc <= 0)
        return rc;
    verdict->entry = *copy;
    return find_fault(verdict, LGN_CATALOG_BEHIND, IS_OLDER);
}

static int judge_by_copy(struct lgn_walker *walker, const struct lgn_stored_entry *stored,
                         struct lgn_catalog_entry *copy, struct lgn_entry_verdict *verdict)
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
        return is_stale && !has_strings && walker->evidence.is_undisturbed
                   ? give_up(verdict, HAS_CHANGED)
                   : 0;
    int rc = 1;
    if (is_stale || (stored->integrity == LGN_CHECKSUM_UNSET && distance == 1))
        rc = lgn_could_be_stocks_change(&walker->evidence, entry, copy);
    if (rc <= 0)
        return rc < 0 ? rc : give_up(verdict, HAS_CHANGED);
    if ((rc = lgn_is_copy_later(&walker->evidence, entry, copy)) != 0) {
        verdict->entry = *copy;
        return rc < 0 ? rc : find_fault(verdict, LGN_CATALOG_BEHIND, IS_OLDER);
    }
    if (!lgn_entry_has_same_end(entry, copy))
        return 0;
    verdict->has_old_copy = true;
    return verdict->is_unsealed ? 0 : judge_start_and_channels(walker, copy, verdict);
}

/* With no copy, all that can be tested is that the recording begins where the entry says. */
static int judge_by_segments(struct lgn_walker *walker, const struct lgn_stored_entry *stored,
                             struct lgn_entry_verdict *verdict)
{
    const struct lgn_catalog_entry *entry = &stored->entry;
    if (stored->integrity != LGN_CHECKSUM_STALE || !walker->evidence.is_undisturbed ||
        entry->stop_position <= entry->start_position)
        return 0;
    const int rc = lgn_segment_has_frame(walker->evidence.disk, entry, entry->start_position);
    return rc == 0 ? give_up(verdict, HAS_CHANGED) : rc;
}

static int judge_body(struct lgn_walker *walker, const struct lgn_stored_entry *stored,
                      struct lgn_entry_verdict *verdict)
{
    const int files = files_of(walker, stored->entry.id);
    verdict->is_unsealed = files && stored->integrity != LGN_CHECKSUM_HOLDS;
    int rc = judge_by_checksum(walker, stored, verdict);
    if (rc != 0 || !files || !(verdict->is_unsealed || walker->compares_all))
        return rc;
    struct lgn_catalog_entry copy;
    if ((rc = lgn_walker_read_copy(walker, stored->entry.id, &copy)) != 0)
        return rc < 0 ? rc : judge_by_copy(walker, stored, &copy, verdict);
    return files & LGN_HAS_SEGMENTS ? judge_by_segments(walker, stored, verdict) : 0;
}

/* ---- Its state, which Aeron's checksum leaves out ---- */

/* Stock's tools mark an entry invalid for any fault, and so does one flipped bit. Old releases did
 * it to purge. What Longeron recorded has every frame checked, so that is served regardless. */
static int judge_invalid(struct lgn_walker *walker, struct lgn_entry_verdict *verdict)
{
    const bool has_segments = files_of(walker, verdict->entry.id) & LGN_HAS_SEGMENTS;
    struct lgn_catalog_entry copy;
    const int rc = lgn_walker_read_copy(walker, verdict->entry.id, &copy);
    if (rc > 0 && (has_segments || copy.stop_position == copy.start_position))
        return find_fault(verdict, LGN_CATALOG_BEHIND, "its entry is marked invalid");
    verdict->standing = has_segments ? LGN_IS_HIDDEN : LGN_IS_PURGED;
    if (has_segments)
        find_fault(verdict, LGN_CATALOG_HIDES, "its entry is marked invalid, so it is not listed");
    return rc;
}

static int judge_deleted(struct lgn_walker *walker, const struct lgn_stored_entry *stored,
                         struct lgn_entry_verdict *verdict)
{
    const struct lgn_catalog_entry *entry = &stored->entry;
    struct lgn_catalog_entry before;
    int rc = correct(walker, stored, LGN_CORRECT_INVERTED, &before);
    verdict->standing = stored->has_body || rc > 0 ? LGN_IS_PURGED : LGN_IS_UNUSABLE;
    if (rc > 0) {
        verdict->entry = before;
        return find_fault(verdict, LGN_CATALOG_BEHIND, HAS_CHANGED);
    }
    if (rc < 0 || !stored->has_body || entry->stop_position == entry->start_position ||
        !(files_of(walker, entry->id) & LGN_HAS_SEGMENTS))
        return rc;
    rc = lgn_has_segments(&walker->evidence, entry, entry->start_position,
                          lgn_max(entry->stop_position, entry->start_position + 1));
    if (rc <= 0)
        return rc;
    verdict->standing = LGN_IS_HIDDEN;
    return find_fault(verdict, LGN_CATALOG_HIDES,
                      "its entry is marked deleted, but all its segments are there");
}

/* Longeron purged it. It is live again only if someone has restored and marked it so. */
static int judge_inverted(const struct lgn_walker *walker, const struct lgn_stored_entry *stored,
                          struct lgn_entry_verdict *verdict)
{
    verdict->is_unsealed =
        stored->state == LGN_ENTRY_VALID && files_of(walker, stored->entry.id) & LGN_HAS_SEGMENTS;
    if (verdict->is_unsealed)
        return 0;
    verdict->standing = stored->has_body ? LGN_IS_PURGED : LGN_IS_UNUSABLE;
    return stored->state == LGN_ENTRY_DELETED
               ? 0
               : find_fault(verdict, LGN_CATALOG_BEHIND, "it was purged, but is not marked so");
}

static void judge_order(const struct lgn_walker *walker, const struct lgn_stored_entry *stored,
                        struct lgn_entry_verdict *verdict)
{
    const int64_t id = verdict->entry.id;
    const bool overtakes = stored->integrity >= LGN_CHECKSUM_UNSET && id >= stored->following_id &&
                           stored->following_id > walker->highest_id &&
                           stored->following_id - walker->highest_id > 1;
    if (verdict->standing == LGN_IS_UNUSABLE || (id > walker->last_id && !overtakes))
        return;
    if (stored->state == LGN_ENTRY_VALID)
        give_up(verdict, "its entry is out of order");
    verdict->standing = LGN_IS_UNUSABLE;
}

int lgn_judge_entry(struct lgn_walker *walker, const struct lgn_stored_entry *stored,
                    struct lgn_entry_verdict *verdict)
{
    *verdict = (struct lgn_entry_verdict){.entry = stored->entry, .standing = LGN_IS_LIVE};
    int rc = 0;
    if (stored->is_changing)
        verdict->standing = stored->state == LGN_ENTRY_VALID ? LGN_IS_LIVE : LGN_IS_PURGED;
    else if (stored->integrity == LGN_CHECKSUM_INVERTED)
        rc = judge_inverted(walker, stored, verdict);
    else if (stored->state == LGN_ENTRY_DELETED)
        rc = judge_deleted(walker, stored, verdict);
    else if (!stored->has_body)
        verdict->standing = LGN_IS_UNUSABLE;
    else if (stored->state == LGN_ENTRY_INVALID)
        rc = judge_invalid(walker, verdict);
    if (rc >= 0 && verdict->standing == LGN_IS_LIVE && !stored->is_changing)
        rc = judge_body(walker, stored, verdict);
    judge_order(walker, stored, verdict);
    return (int)lgn_min(rc, 0);
}
