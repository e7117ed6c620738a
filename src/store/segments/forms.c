#include "store/segments/forms.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/segments/name.h"

int lgn_segment_open_compressed_file(struct lgn_compressed **compressed, struct lgn_disk *disk,
                                     int64_t id, int64_t base)
{
    return lgn_compressed_open(compressed, disk, lgn_compressed_name(id, base).text, base);
}

int lgn_segment_open_compressed(struct lgn_compressed **compressed, struct lgn_disk *disk,
                                int64_t id, int64_t base)
{
    struct lgn_extent extent;
    int rc = lgn_segment_open_compressed_file(compressed, disk, id, base);
    if (rc != -ENOENT || (rc = lgn_registry_find(disk, id, base, &extent)) < 0)
        return rc;
    return rc ? lgn_compressed_open_object(compressed, disk, &extent, base) : -ENOENT;
}

int lgn_segment_has_other_form(struct lgn_disk *disk, int64_t id, int64_t base)
{
    if (lgn_registry_is_all_plain(disk))
        return 0;
    struct lgn_extent extent;
    const int rc = lgn_disk_has(disk, lgn_compressed_name(id, base).text);
    return rc != 0 ? rc : lgn_registry_find(disk, id, base, &extent);
}

/* ---- The table ---- */

struct range {
    int64_t id, from, to, new_id;
};

static int cut_uploaded(struct lgn_tier_table *table, struct lgn_extents *garbage, void *context)
{
    const struct range *range = context;
    table->rewrites++;
    return lgn_extents_cut(&table->uploaded, range->id, range->from, range->to, garbage);
}

static int cut_all(struct lgn_tier_table *table, struct lgn_extents *garbage, void *context)
{
    const struct range *range = context;
    const int rc = lgn_extents_cut(&table->uploaded, range->id, range->from, range->to, garbage);
    return rc < 0 ? rc
                  : lgn_extents_cut(&table->set_aside, range->id, range->from, range->to, garbage);
}

static int cut_end(struct lgn_tier_table *table, struct lgn_extents *garbage, void *context)
{
    table->rewrites++;
    return cut_all(table, garbage, context);
}

static int cut_extended(struct lgn_tier_table *table, struct lgn_extents *garbage, void *context)
{
    const struct range *range = context;
    table->rewrites++;
    return lgn_extents_cut_extended(&table->set_aside, range->id, range->from, range->to, garbage);
}

/* The range is from the segment's base to where it is extended. */
static int set_aside_extended(struct lgn_tier_table *table, struct lgn_extents *garbage,
                              void *context)
{
    (void)garbage;
    const struct range *range = context;
    struct lgn_extents taken = {0};
    int rc = cut_uploaded(table, &taken, context);
    if (rc == 0 && taken.count > 0) {
        taken.items[0].extended_at = (int32_t)(range->to - range->from);
        rc = lgn_extents_add(&table->set_aside, &taken.items[0]);
    }
    lgn_extents_free(&taken);
    return rc;
}

static int move(struct lgn_tier_table *table, struct lgn_extents *garbage, void *context)
{
    const struct range *range = context;
    struct lgn_extents moved = {0};
    int rc = cut_extended(table, garbage, context);
    if (rc == 0)
        rc = cut_uploaded(table, &moved, context);
    for (struct lgn_extent *each = moved.items; rc == 0 && moved.count > 0; each++, moved.count--) {
        each->id = range->new_id;
        if ((rc = lgn_extents_cut(&table->uploaded, each->id, each->from, each->to, garbage)) == 0)
            rc = lgn_extents_add(&table->uploaded, each);
    }
    lgn_extents_free(&moved);
    return rc;
}

int lgn_segment_forget_object(struct lgn_disk *disk, int64_t id, int64_t base)
{
    struct lgn_extent extent;
    const int rc = lgn_registry_find(disk, id, base, &extent);
    return rc <= 0 ? rc
                   : lgn_registry_edit(disk, cut_uploaded, &(struct range){id, base, base + 1, 0});
}

/* What has become of the files comes first, or a crash could leave one to pass for the segment. */
static int edit_range(struct lgn_disk *disk, lgn_table_edit *edit, struct range range)
{
    int rc = lgn_registry_has_any(disk, range.id, range.from, range.to);
    if (rc <= 0 || (rc = lgn_disk_sync_directory(disk, ".", LGN_FOR_OTHER_FORM)) < 0)
        return rc;
    return lgn_registry_edit(disk, edit, &range);
}

int lgn_segments_forget_objects(struct lgn_disk *disk, struct lgn_segment_range range,
                                enum lgn_deletion why)
{
    static lgn_table_edit *const edits[] = {[LGN_DELETION_OF_LEFTOVERS] = cut_uploaded,
                                            [LGN_DELETION_OF_END] = cut_end,
                                            [LGN_DELETION_FOR_GOOD] = cut_all};
    return edit_range(disk, edits[why], (struct range){range.id, range.from, range.to, 0});
}

int lgn_segments_forget_extended(struct lgn_disk *disk, int64_t id, int64_t position)
{
    const int rc = lgn_registry_has_extended(disk, id, position);
    return rc <= 0
               ? rc
               : lgn_registry_edit(disk, cut_extended, &(struct range){id, position, INT64_MAX, 0});
}

int lgn_segments_move_objects(struct lgn_disk *disk, int64_t id, int64_t from, int64_t to,
                              int64_t new_id)
{
    return edit_range(disk, move, (struct range){id, from, to, new_id});
}

/* ---- Making another form ---- */

/* What is damaged from the position `needed_end` on may be left out. */
typedef int form_writer(struct lgn_compressed *source, const struct lgn_compressed_head *head,
                        const struct lgn_file *file, int64_t needed_end);

/* The hold and retention may date a segment by its file. A failure makes it younger, which is safe.
 */
static void set_modified(const struct lgn_file *file, int64_t epoch_ms)
{
    char path[PATH_MAX];
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {epoch_ms / 1000, epoch_ms % 1000 * LGN_MS}};
    if (epoch_ms > 0 && lgn_path_join(path, file->disk->path, file->name.text) == 0)
        (void)utimensat(AT_FDCWD, path, times, 0);
}

static int write_plain(struct lgn_compressed *source, const struct lgn_compressed_head *head,
                       const struct lgn_file *file, int64_t needed_end)
{
    int rc = lgn_file_resize(file, head->segment_length);
    for (int64_t i = 0; rc >= 0 && i < lgn_compressed_chunks(head); i++) {
        const uint8_t *bytes = NULL;
        const int64_t offset = i * LGN_CHUNK_LENGTH;
        if ((rc = lgn_compressed_chunk(source, i, &bytes)) > 0)
            rc = lgn_file_write(file, bytes, lgn_min(LGN_CHUNK_LENGTH, head->data_end - offset),
                                offset);
        else if (rc == -EBADMSG && head->base + offset >= needed_end)
            rc = 0;
    }
    if (rc >= 0)
        set_modified(file, head->modified_ms);
    return rc;
}

static int write_compressed(struct lgn_compressed *source, const struct lgn_compressed_head *head,
                            const struct lgn_file *file, int64_t needed_end)
{
    (void)needed_end;
    uint8_t *bytes = malloc(LGN_CHUNK_LENGTH);
    int rc = bytes ? 0 : lgn_fail_no_memory();
    for (int64_t at = 0; rc >= 0 && at < head->file_length; at += LGN_CHUNK_LENGTH) {
        const int64_t length = lgn_min(LGN_CHUNK_LENGTH, head->file_length - at);
        if ((rc = lgn_compressed_read_stored(source, bytes, length, at)) >= 0)
            rc = lgn_file_write(file, bytes, length, at);
    }
    free(bytes);
    struct lgn_compressed *copy = NULL;
    if (rc >= 0 && (rc = lgn_compressed_open(&copy, file->disk, file->name.text, head->base)) >= 0)
        rc = lgn_compressed_check(copy);
    lgn_compressed_close(copy);
    return rc;
}

/* Leaves it whole and synced, under its partial name. */
static int write_form(struct lgn_disk *disk, int64_t id, int64_t base, const char *partial,
                      form_writer *write, int64_t needed_end)
{
    struct lgn_compressed *source = NULL;
    const struct lgn_compressed_head *head = NULL;
    struct lgn_file file = {0};
    int rc = lgn_segment_open_compressed(&source, disk, id, base);
    if (rc >= 0 && (rc = lgn_compressed_head(source, &head)) >= 0 &&
        (rc = lgn_file_open(&file, disk, partial, LGN_DISK_CREATE)) >= 0 &&
        (rc = lgn_file_resize(&file, 0)) >= 0 && (rc = write(source, head, &file, needed_end)) >= 0)
        rc = lgn_file_sync(&file, LGN_FOR_OTHER_FORM);
    if (rc < 0 && lgn_file_is_open(&file))
        lgn_disk_discard(disk, partial);
    lgn_file_close(&file);
    lgn_compressed_close(source);
    return rc;
}

static int put_in_place(struct lgn_disk *disk, const char *partial, const char *name)
{
    const int rc = lgn_disk_rename(disk, partial, name);
    if (rc < 0)
        lgn_disk_discard(disk, partial);
    return rc == 0 ? lgn_disk_fail(disk, -ESTALE, "rename", partial) : rc;
}

int lgn_segment_drop_other_forms(struct lgn_disk *disk, int64_t id, int64_t base)
{
    /* The first sync is for a plain file, which a crash may have left with its name unsynced. */
    int rc = lgn_disk_sync_directory(disk, ".", LGN_FOR_OTHER_FORM);
    if (rc < 0 || (rc = lgn_segment_forget_object(disk, id, base)) < 0 ||
        (rc = lgn_disk_remove(disk, lgn_compressed_name(id, base).text)) < 0)
        return rc;
    return lgn_disk_sync_directory(disk, ".", LGN_FOR_OTHER_FORM);
}

int lgn_segment_make_plain(struct lgn_disk *disk, int64_t id, int64_t base,
                           struct lgn_thawing thawing)
{
    const struct lgn_disk_name name = lgn_segment_name(id, base);
    const struct lgn_disk_name partial = lgn_partial_name(id, base, false);
    int rc = lgn_segment_has_other_form(disk, id, base);
    if (rc <= 0 || (rc = lgn_disk_has(disk, name.text)) < 0)
        return rc;
    const bool is_made = rc == 0;
    if (is_made &&
        ((rc = write_form(disk, id, base, partial.text, write_plain, thawing.needed_end)) < 0 ||
         (rc = put_in_place(disk, partial.text, name.text)) < 0))
        return rc;
    lgn_registry_await_listings(disk);
    rc = thawing.extends
             ? edit_range(disk, set_aside_extended, (struct range){id, base, thawing.needed_end, 0})
             : 0;
    if (rc >= 0)
        rc = lgn_segment_drop_other_forms(disk, id, base);
    return rc < 0 ? rc : is_made;
}

int lgn_segment_thaw(struct lgn_disk *disk, int64_t id, int64_t base, struct lgn_thawing thawing)
{
    struct lgn_segment_claim claim;
    lgn_segments_claim(disk, &claim, id, base, base + 1);
    const int rc = lgn_segment_make_plain(disk, id, base, thawing);
    lgn_claim_release(disk, &claim);
    return rc;
}

int lgn_segment_download(struct lgn_disk *disk, struct lgn_segment_claim *claim)
{
    const int64_t id = claim->id, base = claim->from;
    const struct lgn_disk_name name = lgn_compressed_name(id, base);
    const struct lgn_disk_name partial = lgn_partial_name(id, base, true);
    int rc = lgn_disk_has(disk, name.text);
    const bool is_made = rc == 0;
    if (rc < 0 || (is_made && (rc = write_form(disk, id, base, partial.text, write_compressed,
                                               INT64_MAX)) < 0))
        return rc;
    if (!lgn_claim_commit(disk, claim)) {
        lgn_disk_discard(disk, partial.text);
        return 0;
    }
    if ((is_made && (rc = put_in_place(disk, partial.text, name.text)) < 0) ||
        (rc = lgn_disk_sync_directory(disk, ".", LGN_FOR_OTHER_FORM)) < 0)
        return rc;
    lgn_registry_await_listings(disk);
    return lgn_segment_forget_object(disk, id, base);
}

int lgn_segment_evict(struct lgn_disk *disk, struct lgn_segment_claim *claim)
{
    return lgn_claim_commit(disk, claim)
               ? lgn_disk_remove(disk, lgn_compressed_name(claim->id, claim->from).text)
               : 0;
}
