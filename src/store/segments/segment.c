#include "store/segments/segment.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/format/block.h"
#include "store/format/set_aside.h"
#include "store/segments/forms.h"
#include "store/segments/name.h"

struct lgn_disk_name lgn_segment_label(int64_t id, int64_t base)
{
    return lgn_segment_name(id, base);
}

static int open_plain(struct lgn_segment *segment, struct lgn_disk *disk, int64_t id, int flags)
{
    return lgn_file_open(&segment->plain_file, disk, lgn_segment_name(id, segment->base).text,
                         flags);
}

/* Its form may change meanwhile, in either direction. */
static int open_to_read(struct lgn_segment *segment, struct lgn_disk *disk, int64_t id)
{
    int rc = open_plain(segment, disk, id, 0);
    for (int tries = 0; rc == -ENOENT && tries < 2 && !lgn_registry_is_all_plain(disk); tries++)
        if ((rc = lgn_segment_open_compressed(&segment->compressed, disk, id, segment->base)) ==
            -ENOENT)
            rc = open_plain(segment, disk, id, 0);
    return rc;
}

static int open_to_write(struct lgn_segment *segment, struct lgn_disk *disk, int64_t id, int flags,
                         bool clears)
{
    const int64_t base = segment->base;
    if (lgn_registry_is_all_plain(disk))
        return open_plain(segment, disk, id, flags);
    struct lgn_segment_claim claim;
    lgn_segments_claim(disk, &claim, id, base, base + 1);
    int rc = clears ? lgn_segment_has_other_form(disk, id, base)
                    : lgn_segment_make_plain(disk, id, base, LGN_THAW_WHOLE);
    if (rc > 0 && clears)
        rc = lgn_segment_drop_other_forms(disk, id, base);
    if (rc >= 0)
        rc = open_plain(segment, disk, id, flags);
    lgn_claim_release(disk, &claim);
    return rc;
}

int lgn_segment_open(struct lgn_segment *segment, struct lgn_disk *disk, int64_t id, int64_t base,
                     enum lgn_segment_access access)
{
    *segment = (struct lgn_segment){.base = base};
    return access == LGN_SEGMENT_READ ? open_to_read(segment, disk, id)
                                      : open_to_write(segment, disk, id, (int)access, false);
}

int lgn_segment_open_to_clear(struct lgn_segment *segment, struct lgn_disk *disk, int64_t id,
                              int64_t base)
{
    *segment = (struct lgn_segment){.base = base};
    return open_to_write(segment, disk, id, LGN_DISK_CREATE, true);
}

void lgn_segment_close(struct lgn_segment *segment)
{
    lgn_file_close(&segment->plain_file);
    lgn_compressed_close(segment->compressed);
    segment->compressed = NULL;
}

bool lgn_segment_is_remote(const struct lgn_segment *segment)
{
    return segment->compressed && lgn_compressed_is_remote(segment->compressed);
}

int lgn_segment_is_only_remote(struct lgn_disk *disk, int64_t id, int64_t base)
{
    struct lgn_extent extent;
    int rc = lgn_registry_is_all_plain(disk) ? 0 : lgn_registry_find(disk, id, base, &extent);
    if (rc <= 0)
        return rc;
    if ((rc = lgn_disk_has(disk, lgn_compressed_name(id, base).text)) == 0)
        rc = lgn_disk_has(disk, lgn_segment_name(id, base).text);
    return rc < 0 ? rc : !rc;
}

const char *lgn_segment_damage(const struct lgn_segment *segment)
{
    return segment->compressed ? lgn_compressed_damage(segment->compressed) : NULL;
}

bool lgn_segment_is_replaced(const struct lgn_segment *segment)
{
    return segment->compressed && lgn_compressed_is_replaced(segment->compressed);
}

int64_t lgn_segment_length(const struct lgn_segment *segment)
{
    if (!segment->compressed)
        return lgn_file_length(&segment->plain_file);
    const struct lgn_compressed_head *head = NULL;
    const int rc = lgn_compressed_head(segment->compressed, &head);
    return rc == -EBADMSG ? 0 : rc < 0 ? rc : head->segment_length;
}

int64_t lgn_segment_read(const struct lgn_segment *segment, void *bytes, int64_t length,
                         int64_t offset)
{
    return segment->compressed
               ? lgn_compressed_read(segment->compressed, bytes, NULL, length, offset, true)
               : lgn_file_read(&segment->plain_file, bytes, length, offset);
}

int64_t lgn_segment_read_frames(const struct lgn_segment *segment, void *bytes, int32_t *first_word,
                                int64_t length, int64_t offset, bool may_wait)
{
    if (segment->compressed)
        return lgn_compressed_read(segment->compressed, bytes, first_word, length, offset,
                                   may_wait);
    const struct lgn_file *file = &segment->plain_file;
    const struct lgn_disk_op op = {.verb = LGN_DISK_READ,
                                   .handle = file->handle,
                                   .flags = may_wait ? 0 : LGN_DISK_NO_WAIT,
                                   .bytes = bytes,
                                   .first_word = first_word,
                                   .offset = offset,
                                   .length = length};
    const int64_t count = file->disk->execute(file->disk, &op);
    return count >= 0 || count == -EAGAIN
               ? count
               : lgn_disk_fail(file->disk, count, "read", file->name.text);
}

int64_t lgn_segment_data_end(const struct lgn_segment *segment, int64_t from, int64_t to)
{
    return segment->compressed ? lgn_compressed_data_end(segment->compressed, from, to)
                               : lgn_file_data_end(&segment->plain_file, from, to);
}

int lgn_segment_check_compressed(struct lgn_disk *disk, int64_t id, int64_t base)
{
    struct lgn_compressed *compressed = NULL;
    int rc = lgn_segment_open_compressed_file(&compressed, disk, id, base);
    if (rc >= 0)
        rc = lgn_compressed_check(compressed);
    lgn_compressed_close(compressed);
    return rc;
}

int64_t lgn_segment_find_frame(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                               int64_t from, int64_t to)
{
    const int64_t base = lgn_segment_base(entry, from);
    struct lgn_segment segment;
    int64_t count = lgn_segment_open(&segment, disk, entry->id, base, LGN_SEGMENT_READ);
    if (count < 0)
        return count == -ENOENT ? to : count;

    struct lgn_frame slots[512];
    for (bool found = false; !found && from < to;) {
        count = lgn_segment_read(&segment, slots, lgn_min(sizeof slots, to - from), from - base);
        if (count == 0 && lgn_segment_damage(&segment))
            from = lgn_min(base + lgn_align_up(from - base + 1, LGN_CHUNK_LENGTH), to);
        else if (count < LGN_FRAME_HEADER)
            from = to;
        for (int64_t i = 0; !found && i < count / LGN_FRAME_HEADER; i++) {
            const struct lgn_frame_place place = lgn_frame_place_of(entry, from);
            found = lgn_frame_fits(&slots[i], &place, 0);
            from += found ? 0 : LGN_FRAME_HEADER;
        }
    }
    lgn_segment_close(&segment);
    return count < 0 ? count : from;
}

int lgn_segment_has_frame(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                          int64_t position)
{
    const int64_t found =
        lgn_segment_find_frame(disk, entry, position, position + LGN_FRAME_HEADER);
    return found < 0 ? (int)found : found == position;
}

static int64_t compressed_modified_ms(struct lgn_disk *disk, int64_t id, int64_t base)
{
    struct lgn_compressed *compressed = NULL;
    const struct lgn_compressed_head *head = NULL;
    int64_t rc = lgn_segment_open_compressed(&compressed, disk, id, base);
    if (rc >= 0 && (rc = lgn_compressed_head(compressed, &head)) >= 0)
        rc = lgn_max(head->modified_ms, 0);
    lgn_compressed_close(compressed);
    return rc == -EBADMSG ? -ENOENT : rc;
}

int64_t lgn_segment_modified_ms(struct lgn_disk *disk, int64_t id, int64_t base)
{
    char path[PATH_MAX];
    struct stat status;
    if (lgn_is_object_url(disk->path))
        return compressed_modified_ms(disk, id, base);
    if (lgn_path_join(path, disk->path, lgn_segment_name(id, base).text) < 0)
        return 0;
    if (stat(path, &status) < 0)
        return errno == ENOENT
                   ? compressed_modified_ms(disk, id, base)
                   : lgn_disk_fail(disk, lgn_errno(), "examine", lgn_segment_name(id, base).text);
    const struct timespec time = status.st_mtim;
    const bool is_usable = time.tv_sec > 0 && time.tv_sec < INT64_MAX / LGN_SECOND;
    return is_usable ? time.tv_sec * 1000 + time.tv_nsec / LGN_MS : 0;
}

int lgn_segment_create(struct lgn_segment *segment, struct lgn_disk *disk,
                       const struct lgn_catalog_entry *entry, int64_t base)
{
    LGN_CHECK(base == lgn_segment_base(entry, base));
    int rc = lgn_segment_open(segment, disk, entry->id, base, LGN_SEGMENT_CREATE);
    if (rc >= 0 && (rc = lgn_file_resize(&segment->plain_file, entry->segment_length)) < 0)
        lgn_segment_close(segment);
    return rc;
}

int lgn_segment_write(const struct lgn_segment *segment, const void *bytes, int64_t length,
                      int64_t offset)
{
    return lgn_file_write(&segment->plain_file, bytes, length, offset);
}

int lgn_segment_rewrite(const struct lgn_segment *segment, int64_t from, int64_t to)
{
    return lgn_file_copy(&segment->plain_file, from, to, &segment->plain_file, from);
}

int lgn_segment_cut(const struct lgn_segment *segment, int64_t offset, int64_t length)
{
    LGN_CHECK(offset >= 0 && offset <= length);
    const struct lgn_file *file = &segment->plain_file;
    const int rc =
        lgn_file_punch(file, offset, length - offset) ? 0 : lgn_file_resize(file, offset);
    return rc < 0 ? rc : lgn_file_resize(file, length);
}

int lgn_segment_sync(const struct lgn_segment *segment, enum lgn_sync_purpose purpose)
{
    return lgn_file_sync(&segment->plain_file, purpose);
}

void lgn_segment_sync_in(struct lgn_segment *segment, struct lgn_sync_set *set,
                         enum lgn_sync_purpose purpose, struct lgn_outcome *outcome)
{
    if (segment->compressed) /* That is synced before it has its name. */
        lgn_segment_close(segment);
    else
        lgn_sync_set_add(set, &segment->plain_file, purpose, outcome);
}

int64_t lgn_segment_set_aside(struct lgn_disk *disk, int64_t id, int64_t base, int64_t offset,
                              bool syncs)
{
    /* If it were compressed meanwhile, there would seem to be nothing to save. */
    struct lgn_segment_claim claim;
    lgn_segments_claim(disk, &claim, id, base, base + 1);
    int64_t rc = lgn_segment_make_plain(disk, id, base, LGN_THAW_WHOLE);
    if (rc >= 0)
        rc = lgn_set_aside_copy(disk, lgn_segment_name(id, base).text, offset, syncs);
    lgn_claim_release(disk, &claim);
    return rc;
}

int lgn_segment_exists(struct lgn_disk *disk, int64_t id, int64_t base)
{
    const int rc = lgn_disk_has(disk, lgn_segment_name(id, base).text);
    return rc != 0 ? rc : lgn_segment_has_other_form(disk, id, base);
}

int lgn_segment_begin(struct lgn_segment *segment, struct lgn_disk *disk,
                      const struct lgn_catalog_entry *entry, int64_t base)
{
    int rc = lgn_segment_create(segment, disk, entry, base);
    if (rc >= 0 && (rc = lgn_file_pin(&segment->plain_file, entry->segment_length)) < 0)
        lgn_segment_close(segment);
    return rc;
}

struct lgn_sealed_segment lgn_segment_seal(struct lgn_segment *segment)
{
    struct lgn_file *file = &segment->plain_file;
    file->disk = NULL;
    return (struct lgn_sealed_segment){segment->base, file->handle, file->pin};
}

struct lgn_segment lgn_segment_of_sealed(const struct lgn_sealed_segment *sealed,
                                         struct lgn_disk *disk, int64_t id)
{
    return (struct lgn_segment){
        .base = sealed->base,
        .plain_file = {disk, sealed->handle, lgn_segment_name(id, sealed->base), sealed->pin}};
}
