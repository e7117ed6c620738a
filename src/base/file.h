/* Paths, directories and mapped files. Every failure sets a message that names the path. */
#pragma once

#include <limits.h>

#include "base/bits.h"

int lgn_path_join(char path[PATH_MAX], const char *directory, const char *name);

/* Prefixes the current directory if need be. The path does not have to exist. */
int lgn_path_absolute(char absolute[PATH_MAX], const char *path);

/* Like mkdir -p. */
int lgn_make_directories(const char *path);

/* Like rm -rf. It follows no links and stays on one file system. */
int lgn_remove_tree(const char *path);

/* Takes the kernel's exclusive lock on a directory, which lasts until the returned descriptor is
 * given to lgn_close_marked() or the process dies. Returns -EBUSY if another holds it. */
int lgn_lock_directory(const char *path);

/* Bytes that an ordinary user may still store on the file system of `path`, or a failure. */
int64_t lgn_free_space(const char *path);

/* Tells a file from one that has taken its name. It must be held open, or its number is reused. */
struct lgn_file_identity {
    uint64_t device, inode;
};

int lgn_file_identify(struct lgn_file_identity *identity, const char *path);

/* True only if `path` is known to lead to nothing, or to another file. */
bool lgn_file_has_gone(const struct lgn_file_identity *identity, const char *path);

struct lgn_mapping {
    uint8_t *bytes;
    size_t length;
};

enum lgn_mapping_flags {
    LGN_MAPPING_READ_ONLY = 1,
    LGN_MAPPING_SPARSE =
        2, /* Reserve nothing: a page that lgn_file_reserve() has not covered may raise SIGBUS. */
    LGN_MAPPING_PRE_TOUCH = 4, /* Fault in every page now. */
};

/* Creates a zeroed file that must not exist yet. A failure leaves nothing behind. */
int lgn_mapping_create(struct lgn_mapping *mapping, const char *path, size_t length, int flags);

/* Gives part of a sparse file its blocks, and leaves its contents alone. */
int lgn_file_reserve(const char *path, int64_t offset, int64_t length);

/* Maps a whole file. Returns -ENODATA if it is empty. */
int lgn_mapping_open(struct lgn_mapping *mapping, const char *path, int flags);

/* A zeroed mapping is fine. */
void lgn_mapping_close(struct lgn_mapping *mapping);

/* One of net.core's rmem_default, rmem_max, wmem_default and wmem_max, or 0 if it is hidden. */
int32_t lgn_kernel_buffer_setting(const char *name);
