#include "store/segments/removal.h"

#include "store/segments/name.h"

static int delete_files(struct lgn_disk *disk, int64_t id, int64_t base)
{
    const int rc = lgn_registry_is_all_plain(disk)
                       ? 0
                       : lgn_disk_remove(disk, lgn_compressed_name(id, base).text);
    const int plain = rc < 0 ? rc : lgn_disk_remove(disk, lgn_segment_name(id, base).text);
    return plain != 0 ? plain : rc;
}

static int delete_forms(struct lgn_disk *disk, int64_t id, int64_t base)
{
    struct lgn_extent extent;
    const int had_files = delete_files(disk, id, base);
    int rc = had_files < 0 ? had_files : lgn_registry_find(disk, id, base, &extent);
    if (rc <= 0)
        return rc < 0 ? rc : had_files;
    rc = lgn_segments_forget_objects(disk, (struct lgn_segment_range){id, base, base + 1},
                                     LGN_DELETION_OF_LEFTOVERS);
    return rc < 0 ? rc : 1;
}

int lgn_segment_delete(struct lgn_disk *disk, int64_t id, int64_t base)
{
    struct lgn_segment_claim claim;
    lgn_segments_claim(disk, &claim, id, base, base + 1);
    const int rc = delete_forms(disk, id, base);
    lgn_claim_release(disk, &claim);
    return rc;
}

/* Each may have changed its form since the listing. */
int64_t lgn_segments_delete(struct lgn_disk *disk, const struct lgn_segment_list *list,
                            struct lgn_segment_range range, enum lgn_deletion why,
                            struct lgn_outcome *outcome)
{
    struct lgn_segment_claim claim;
    lgn_segments_claim(disk, &claim, range.id, range.from, range.to);
    int64_t deleted = 0, base = 0;
    LGN_SEGMENTS_EACH (listed, list, range.id) {
        LGN_LISTED_BASES_EACH (base, listed, range.from, range.to) {
            const int rc =
                listed->is_leftover
                    ? lgn_disk_remove(
                          disk, lgn_segment_file_name(range.id, base, LGN_LEFTOVER_SUFFIX).text)
                    : delete_files(disk, range.id, base);
            lgn_outcome_note(outcome, rc);
            deleted += rc > 0 || listed->form == LGN_FORM_REMOTE;
        }
    }
    lgn_outcome_note(outcome, lgn_segments_forget_objects(disk, range, why));
    lgn_claim_release(disk, &claim);
    return deleted;
}

/* A renaming replaces a plain file with another. Any other form would be left to hide the new one.
 */
static int make_way(struct lgn_disk *disk, int64_t id, int64_t base, int64_t new_id)
{
    int rc = lgn_segment_has_other_form(disk, id, base);
    if (rc == 0 && (rc = lgn_segment_has_other_form(disk, new_id, base)) > 0)
        rc = lgn_disk_has(disk, lgn_segment_name(id, base).text);
    if (rc <= 0 || (rc = delete_forms(disk, new_id, base)) < 0)
        return rc;
    return lgn_disk_sync_directory(disk, ".", LGN_FOR_OTHER_FORM);
}

static int move_files(struct lgn_disk *disk, int64_t id, int64_t base, int64_t new_id)
{
    const int rc =
        lgn_disk_rename(disk, lgn_segment_name(id, base).text, lgn_segment_name(new_id, base).text);
    return rc < 0 || lgn_registry_is_all_plain(disk)
               ? rc
               : lgn_disk_rename(disk, lgn_compressed_name(id, base).text,
                                 lgn_compressed_name(new_id, base).text);
}

int lgn_segments_move(struct lgn_disk *disk, const struct lgn_segment_list *list,
                      struct lgn_segment_range range, int64_t new_id)
{
    struct lgn_segment_claim from, to;
    lgn_segments_claim(disk, &from, range.id, range.from, range.to);
    lgn_segments_claim(disk, &to, new_id, range.from, range.to);
    int rc = range.from < range.to ? make_way(disk, range.id, range.from, new_id) : 0;
    int64_t base = 0;
    LGN_SEGMENTS_EACH (listed, list, range.id)
        LGN_LISTED_BASES_EACH (base, listed, range.from, range.to)
            rc = rc < 0 ? rc : move_files(disk, range.id, base, new_id);
    if (rc >= 0)
        rc = lgn_segments_move_objects(disk, range.id, range.from, range.to, new_id);
    lgn_claim_release(disk, &to);
    lgn_claim_release(disk, &from);
    return rc;
}
