#include "store/format/segment.h"

#include <inttypes.h>
#include <stdlib.h>

#include "store/format/block.h"

struct lgn_disk_name lgn_segment_name(int64_t id, int64_t base)
{
    return lgn_disk_name("%" PRId64 "-%" PRId64 ".rec", id, base);
}

int lgn_segment_create(struct lgn_file *file, struct lgn_disk *disk,
                       const struct lgn_catalog_entry *entry, int64_t base)
{
    int rc = lgn_file_open(file, disk, lgn_segment_name(entry->id, base).text, LGN_DISK_CREATE);
    if (rc >= 0 && (rc = lgn_file_resize(file, entry->segment_length)) < 0)
        lgn_file_close(file);
    return rc;
}

int64_t lgn_segment_find_frame(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                               int64_t from, int64_t to)
{
    const int64_t base = lgn_segment_base(entry, from);
    struct lgn_file file;
    int64_t count = lgn_file_open(&file, disk, lgn_segment_name(entry->id, base).text, 0);
    if (count < 0)
        return count == -ENOENT ? to : count;

    struct lgn_frame slots[512];
    for (bool found = false; !found && from < to;) {
        count = lgn_file_read(&file, slots, lgn_min(sizeof slots, to - from), from - base);
        if (count < LGN_FRAME_HEADER)
            from = to;
        for (int64_t i = 0; !found && i < count / LGN_FRAME_HEADER; i++) {
            const struct lgn_frame_place place = lgn_frame_place_of(entry, from);
            found = lgn_frame_fits(&slots[i], &place, 0);
            from += found ? 0 : LGN_FRAME_HEADER;
        }
    }
    lgn_file_close(&file);
    return count < 0 ? count : from;
}

int lgn_segment_has_frame(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                          int64_t position)
{
    const int64_t found =
        lgn_segment_find_frame(disk, entry, position, position + LGN_FRAME_HEADER);
    return found < 0 ? (int)found : found == position;
}

int64_t lgn_name_number(const char **text)
{
    const char *start = *text;
    int64_t value = 0;
    for (; **text >= '0' && **text <= '9'; ++*text) {
        if (value > LGN_STORED_MAX / 10)
            return -1;
        value = value * 10 + (**text - '0');
    }
    const bool is_padded = start[0] == '0' && *text - start > 1;
    return *text == start || is_padded || value > LGN_STORED_MAX ? -1 : value;
}

static int add_if_segment(void *context, const char *name)
{
    struct lgn_segment_list *list = context;
    struct lgn_segment_file file = {.id = lgn_name_number(&name)};
    if (file.id < 0 || *name++ != '-' || (file.base = lgn_name_number(&name)) < 0)
        return 0;
    file.is_leftover = strcmp(name, ".rec.del") == 0;
    if (!file.is_leftover && strcmp(name, ".rec") != 0)
        return 0;
    if (list->count == list->capacity) {
        const size_t capacity = list->capacity * 2 + 64;
        struct lgn_segment_file *files = realloc(list->files, capacity * sizeof *files);
        if (!files)
            return -ENOMEM;
        list->files = files;
        list->capacity = capacity;
    }
    list->files[list->count++] = file;
    return 0;
}

static int compare_files(const void *left, const void *right)
{
    const struct lgn_segment_file *a = left;
    const struct lgn_segment_file *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->base > b->base) - (a->base < b->base);
}

int lgn_segment_list_make(struct lgn_segment_list *list, struct lgn_disk *disk)
{
    if (list->is_made)
        return 0;
    const int rc = lgn_disk_list(disk, ".", add_if_segment, list);
    if (rc < 0) {
        lgn_segment_list_free(list);
        return rc;
    }
    if (list->count > 1)
        qsort(list->files, list->count, sizeof *list->files, compare_files);
    list->is_made = true;
    return 0;
}

void lgn_segment_list_free(struct lgn_segment_list *list)
{
    free(list->files);
    *list = (struct lgn_segment_list){0};
}

size_t lgn_segment_list_find(const struct lgn_segment_list *list, int64_t id,
                             const struct lgn_segment_file **first)
{
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (list->files[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    size_t end = low;
    while (end < list->count && list->files[end].id == id)
        end++;
    if (end <= low)
        return 0;
    *first = &list->files[low];
    return end - low;
}
