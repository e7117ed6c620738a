/* A few files in memory, behind the disk interface, so that the code which writes and reads the
 * directory's files can do the same for a catalog in the object store. It has no queues.
 *
 * Thread: one at a time while it is written to, and any once it no longer is.
 */
#pragma once

#include "base/list.h"
#include "store/disk/file.h"

struct lgn_memory_file {
    struct lgn_disk_name name; /* Empty once it has been removed. */
    uint8_t *bytes;
    int64_t length, capacity;
};

/* A file's handle is its place in the list. */
struct lgn_memory_disk {
    struct lgn_disk disk;
    struct lgn_list files;
};

/* `path` is for messages, and must outlast it. */
void lgn_memory_disk_init(struct lgn_memory_disk *memory, const char *path);
void lgn_memory_disk_free(struct lgn_memory_disk *memory);

/* Makes a file with those bytes. */
int lgn_memory_disk_put(struct lgn_memory_disk *memory, const char *name, const void *bytes,
                        int64_t length);
