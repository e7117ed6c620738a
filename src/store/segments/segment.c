#include "store/segments/segment.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/format/block.h"
#include "store/format/set_aside.h"
#include "store/segments/name.h"

struct lgn_disk_name lgn_segment_label(int64_t id, int64_t base)
{
    return lgn_segment_name(id, base);
}

int lgn_segment_open(struct lgn_segment *segment, struct lgn_disk *disk, int64_t id, int64_t base,
                     enum lgn_segment_access access)
{
    segment->base = base;
    return lgn_file_open(&segment->plain_file, disk, lgn_segment_name(id, base).text, (int)access);
}

void lgn_segment_close(struct lgn_segment *segment)
{
    lgn_file_close(&segment->plain_file);
}

int64_t lgn_segment_length(const struct lgn_segment *segment)
{
    return lgn_file_length(&segment->plain_file);
}

int64_t lgn_segment_read(const struct lgn_segment *segment, void *bytes, int64_t length,
                         int64_t offset)
{
    return lgn_file_read(&segment->plain_file, bytes, length, offset);
}

int64_t lgn_segment_read_frames(const struct lgn_segment *segment, void *bytes, int32_t *first_word,
                                int64_t length, int64_t offset, bool may_wait)
{
    const struct lgn_disk_op op = {.verb = LGN_DISK_READ,
                                   .handle = segment->plain_file.handle,
                                   .flags = may_wait ? 0 : LGN_DISK_NO_WAIT,
                                   .bytes = bytes,
                                   .first_word = first_word,
                                   .offset = offset,
                                   .length = length};
    return segment->plain_file.disk->execute(segment->plain_file.disk, &op);
}

int64_t lgn_segment_data_end(const struct lgn_segment *segment, int64_t from, int64_t to)
{
    return lgn_file_data_end(&segment->plain_file, from, to);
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
        if (count < LGN_FRAME_HEADER)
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

int64_t lgn_segment_modified_ms(const struct lgn_disk *disk, int64_t id, int64_t base)
{
    char path[PATH_MAX];
    struct stat status;
    if (lgn_path_join(path, disk->path, lgn_segment_name(id, base).text) < 0)
        return 0;
    if (stat(path, &status) < 0)
        return lgn_errno();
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
    lgn_sync_set_add(set, &segment->plain_file, purpose, outcome);
}

int64_t lgn_segment_set_aside(struct lgn_disk *disk, int64_t id, int64_t base, int64_t offset,
                              bool syncs)
{
    return lgn_set_aside_copy(disk, lgn_segment_name(id, base).text, offset, syncs);
}

int lgn_segment_exists(struct lgn_disk *disk, int64_t id, int64_t base)
{
    return lgn_disk_has(disk, lgn_segment_name(id, base).text);
}

int lgn_segment_delete(struct lgn_disk *disk, int64_t id, int64_t base)
{
    return lgn_disk_remove(disk, lgn_segment_name(id, base).text);
}

int lgn_segment_move(struct lgn_disk *disk, int64_t id, int64_t base, int64_t new_id)
{
    return lgn_disk_rename(disk, lgn_segment_name(id, base).text,
                           lgn_segment_name(new_id, base).text);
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
        sealed->base, {disk, sealed->handle, lgn_segment_name(id, sealed->base), sealed->pin}};
}
