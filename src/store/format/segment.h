/* Names in an archive directory, and the segment files among them. Blocking; any thread. */
#pragma once

#include "store/disk/file.h"
#include "store/entry.h"

#define LGN_CATALOG_NAME "archive.catalog"
#define LGN_OWN_DIRECTORY "longeron"
#define LGN_SET_ASIDE_DIRECTORY LGN_OWN_DIRECTORY "/set-aside"

struct lgn_disk_name lgn_segment_name(int64_t id, int64_t base);

/* Opens the segment at `base` for writing, created if need be, and at its full length. */
int lgn_segment_create(struct lgn_file *file, struct lgn_disk *disk,
                       const struct lgn_catalog_entry *entry, int64_t base);

/* Reads the header at `position`. Returns 1 if a frame of this recording begins there, else 0. */
int lgn_segment_has_frame(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                          int64_t position);

/* The first position in [from, to), within one segment, at which a frame begins; else `to`. */
int64_t lgn_segment_find_frame(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                               int64_t from, int64_t to);

struct lgn_segment_file {
    int64_t id, base;
    bool is_leftover; /* Named .rec.del by an old stock release that meant to delete it. */
};

/* Every segment file, by id and then base. Zero is a listing that has not been made. */
struct lgn_segment_list {
    struct lgn_segment_file *files;
    size_t count, capacity;
    bool is_made;
};

/* Does nothing if the listing is already made. */
int lgn_segment_list_make(struct lgn_segment_list *list, struct lgn_disk *disk);
void lgn_segment_list_free(struct lgn_segment_list *list);

/* Returns how many files a recording has, and gives the first if it has any. */
size_t lgn_segment_list_find(const struct lgn_segment_list *list, int64_t id,
                             const struct lgn_segment_file **first);

/* Parses the unpadded decimal number that `*text` starts with, and moves past it. Else -1. */
int64_t lgn_name_number(const char **text);
