/* A seeded disk in memory that promises no more than POSIX does.
 *
 * Until a file is synced, a power cut keeps or loses each 512-byte sector and its new length on
 * their own. Until a directory is synced, it keeps or loses each change of name there. A failed
 * sync may drop the dirty sectors for good, as Linux does. Queued operations run and finish in any
 * order.
 */
#pragma once

#include "base/list.h"
#include "base/random.h"
#include "store/disk/file.h"

enum { FAKE_FILES = 320, FAKE_HANDLES = 128, FAKE_PAGES = 40, FAKE_NAME_CHANGES = 96 };

struct fake_page;

struct fake_inode {
    int64_t length, stable_length;
    int64_t modified_epoch_ns; /* For a user of the fake that has a clock. */
    struct fake_page *pages[FAKE_PAGES], *stable[FAKE_PAGES]; /* NULL is zeros. */
    uint8_t dirty[FAKE_PAGES];                                /* A bit for each sector. */
    bool allocated[FAKE_PAGES];
};

struct fake_name {
    char text[64];
    int inode; /* -1 for a directory. */
};

struct fake_names {
    struct fake_name names[FAKE_FILES];
    int count;
};

/* A rename does both. */
struct fake_name_change {
    struct fake_name removed, added;
};

struct fake_disk {
    struct lgn_disk disk;
    struct lgn_random random;
    struct lgn_list inodes;
    struct fake_names names, stable_names;
    struct fake_name_change changes[FAKE_NAME_CHANGES];
    int change_count;
    int handles[FAKE_HANDLES]; /* An inode, or -1 - the directory's index. */
    bool is_open[FAKE_HANDLES];
    bool has_error[FAKE_HANDLES]; /* Another handle's sync of its file has failed. */

    /* Called after each operation that changes anything, and in the midst of writes. */
    void (*at_io_point)(void *context);
    void *context;

    int max_files;       /* Any more find the disk full. */
    int fail_one_in;     /* Operations that fail with EIO; 0 for none. */
    bool is_full;        /* No page can be allocated. */
    bool is_stalled;     /* Nothing that is queued runs. */
    int omitted_sync;    /* An lgn_sync_purpose that silently does nothing, or -1. */
    int64_t shortage_ns; /* No descriptor is to be had until the disk has paused for this long. */
    int64_t operations, failures;
};

struct fake_disk *fake_disk_new(uint64_t seed);
void fake_disk_free(struct fake_disk *fake);

/* Each returns the disk that the next process would find. The original is untouched. */
struct fake_disk *fake_disk_after_kill(const struct fake_disk *fake, uint64_t seed);
struct fake_disk *fake_disk_after_power_cut(const struct fake_disk *fake, uint64_t seed);

/* The host stays up, but files whose names hold `suffix` fare as in a power cut. */
struct fake_disk *fake_disk_after_losing_pages(const struct fake_disk *fake, uint64_t seed,
                                               const char *suffix);

/* Another directory, with the files of the first moment, each as it was at any one of them. */
struct fake_disk *fake_disk_copied(struct fake_disk *const *moments, int count, uint64_t seed);

/* NULL if there is no such file. */
struct fake_inode *fake_disk_inode(struct fake_disk *fake, const char *name);

/* What happens behind the store's back, and is on the disk at once. A missing file is fine. */
void fake_disk_remove(struct fake_disk *fake, const char *name);
void fake_disk_flip(struct fake_disk *fake, const char *name, int64_t offset);

int fake_disk_open_handles(const struct fake_disk *fake);

/* For the other parts of the fake. */
int fake_queue_open(struct lgn_disk *disk, int threads, struct lgn_disk_queue **queue);
void fake_inode_write(struct fake_inode *inode, int64_t offset, const uint8_t *bytes,
                      int64_t length);
void fake_inode_read(const struct fake_inode *inode, int64_t offset, uint8_t *bytes,
                     int64_t length);
void fake_inode_write_back(struct fake_inode *inode, int page, uint8_t sectors);
struct fake_inode *fake_inode_copy(const struct fake_inode *inode);
void fake_inode_forget_cache(struct fake_inode *inode);
void fake_inode_free(struct fake_inode *inode);
