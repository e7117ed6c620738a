/* The disk interface: every byte that the store reads or writes passes through it, so that a
 * simulator can stand in for the real one.
 *
 * Thread: any thread may execute an operation. A queue belongs to one thread at a time.
 */
#pragma once

#include <errno.h>

#include "base/worker.h"

#include "base/bits.h"

enum lgn_disk_verb {
    LGN_DISK_LOCK,      /* Until the disk is closed. -EBUSY, with a message, if another has it. */
    LGN_DISK_MAKE_DIR,  /* name. It may exist. */
    LGN_DISK_LIST,      /* name, visit, context. */
    LGN_DISK_RENAME,    /* name, new_name. It replaces. */
    LGN_DISK_REMOVE,    /* name. */
    LGN_DISK_OPEN,      /* name, flags -> handle. */
    LGN_DISK_CLOSE,     /* All from here on take a handle. */
    LGN_DISK_IDENTIFY,  /* -> a positive number that no other open file has. */
    LGN_DISK_CHECK,     /* pin. Does nothing but check that. */
    LGN_DISK_LENGTH,    /* -> length. */
    LGN_DISK_RESIZE,    /* length. */
    LGN_DISK_READ,      /* bytes, offset, length, flags, first_word -> count, short at the end. */
    LGN_DISK_WRITE,     /* bytes, offset, length, flags. All of it, or a failure. */
    LGN_DISK_ALLOCATE,  /* offset, length. Where that is not supported, it does nothing. */
    LGN_DISK_PUNCH,     /* offset, length: zeroes and frees them, or -EOPNOTSUPP. */
    LGN_DISK_FIND_DATA, /* offset -> the next that is not in a hole, or -ENXIO. */
    LGN_DISK_SYNC,      /* flags, purpose. A length says where the news is, if nobody waits. */
    LGN_DISK_CALL,      /* For queues only: `run`, which may execute any of the others. */
};

enum lgn_disk_flags {
    LGN_DISK_WRITABLE = 1,
    LGN_DISK_CREATE = 2 | LGN_DISK_WRITABLE,
    LGN_DISK_DIRECTORY = 4, /* To open and to sync one. */
    LGN_DISK_DIRECT = 8,    /* Open past the page cache, if possible. I/O must be page-aligned. */
    LGN_DISK_NO_WAIT = 16,  /* Read only what is cached: a short count or -EAGAIN otherwise. */
    LGN_DISK_SYNCED = 32,   /* A write that is durable once done; a call that waits for syncs. */
    LGN_DISK_IN_PLACE = 64, /* A new file is not to be copied on write, if that can be asked. */
    /* A direct, synced write that may be polled for. A disk has one at a time. */
    LGN_DISK_AWAITED = 128,
    LGN_DISK_REMOTE = 256, /* A call that may wait for the object store. */
};

/* The archive directory's own handle, for SYNC and CHECK. It is always open, and always pinned. */
enum { LGN_DISK_ROOT = -1 };

/* A WRITE, SYNC or CHECK with a pin is done, and then fails with -ESTALE unless the operation's
 * name still leads to this file, and the file is at least this long. */
struct lgn_disk_pin {
    int64_t identity; /* 0 for no pin. */
    int64_t least_length;
};

/* Why a sync is needed. The simulator leaves out each in turn, to show that it is. */
enum lgn_sync_purpose {
    LGN_FOR_SEGMENT,
    LGN_FOR_FULL_SEGMENT,
    LGN_FOR_SEGMENT_NAME,
    LGN_FOR_CHECKPOINT,
    LGN_FOR_NEW_CATALOG,
    LGN_FOR_FOUND_DATA,
    LGN_FOR_SEALED_BLOCKS,
    LGN_FOR_SET_ASIDE,
    LGN_FOR_SET_ASIDE_NAME,
    LGN_FOR_NAMES_BEFORE,
    LGN_FOR_OWN_NAMES_BEFORE,
    LGN_FOR_INTENT,
    LGN_FOR_CATALOG,
    LGN_FOR_CUT,
    LGN_FOR_INDEX_SUMMARY,
    LGN_FOR_NAMES_AFTER,
    LGN_FOR_INTENT_DONE,
    LGN_FOR_JOURNAL,
    LGN_SYNC_PURPOSES,
    LGN_FOR_OTHER_FORM, /* Of a segment. Only the simulation of the whole system has those. */
};

struct lgn_disk_op {
    enum lgn_disk_verb verb;
    int flags, handle;
    enum lgn_sync_purpose purpose;
    const char *name, *new_name; /* Relative to the archive directory. */
    struct lgn_disk_pin pin;
    void *bytes;
    int32_t *first_word; /* If set, it gets the first four bytes read, in place of `bytes`. */
    int64_t offset, length;
    int (*visit)(void *context, const char *name); /* A failure ends the listing. */
    void *context;

    /* For a queue. The operation must stay where it is until `done`. */
    int64_t (*run)(struct lgn_disk_op *op);
    void (*done)(struct lgn_disk_op *op);
    int64_t result;
    struct lgn_disk_queue *queue;
    struct lgn_job job;
};

struct lgn_disk_queue {
    /* Cannot fail, and never calls `done` itself. Operations finish in any order. */
    void (*submit)(struct lgn_disk_queue *queue, struct lgn_disk_op *op);
    /* Calls `done` for what has finished, and returns how many. */
    int (*complete)(struct lgn_disk_queue *queue);
    /* Returns a descriptor that is readable once something finishes after this call. */
    int (*arm)(struct lgn_disk_queue *queue);
    /* As `complete`, but first waits for there to be something. */
    int (*wait)(struct lgn_disk_queue *queue, int64_t timeout_ns);
    /* Nothing may be in flight. */
    void (*close)(struct lgn_disk_queue *queue);
};

struct lgn_disk {
    /* Blocks. Returns a negated errno value on failure, and sets no message. Once the directory
     * has passed to another owner, all but CLOSE fail with -ENOLCK. */
    int64_t (*execute)(struct lgn_disk *disk, const struct lgn_disk_op *op);
    int (*open_queue)(struct lgn_disk *disk, int threads, struct lgn_disk_queue **queue);
    /* Waits between tries. NULL if a shortage is not to be waited out. */
    void (*pause)(struct lgn_disk *disk, int64_t duration_ns);
    /* Whether so few handles are left beside this one that only the recorder should take any. */
    bool (*is_scarce)(struct lgn_disk *disk, int handle);

    const char *path; /* For messages. */
    /* While this stays the same, what was written can be read, synced or not. 0 if unknown. */
    uint64_t boot_id;
    uint32_t
        directory_id; /* Never 0. It outlasts a reboot, but a copy of the directory has another. */
    bool is_local;    /* No other host can have mounted it, and looking up a name rarely waits. */
    bool explains_failures;                /* It does set a message, but for -ENOENT. */
    struct lgn_segment_registry *registry; /* store/segments/registry.h. The store sets it. */
};

/* Whether a failure says only that descriptors, memory or threads are short just now. It proves
 * nothing about any file: it is no damage, no absence and no lost write. */
static inline bool lgn_is_shortage(int64_t result)
{
    return result == -EMFILE || result == -ENFILE || result == -ENOMEM || result == -EAGAIN ||
           result == -ENOBUFS || result == -EINTR;
}

/* Executes an operation, and waits out a shortage for five seconds. A read that may not wait gives
 * -EAGAIN instead. A sync is never repeated, since the kernel may have dropped the pages. */
int64_t lgn_disk_execute(struct lgn_disk *disk, const struct lgn_disk_op *op);

/* Whether a path is on a file system that only this kernel can have mounted. */
bool lgn_is_local_file_system(const char *path);

/* Asks that an empty file never be copied on write, so it can be overwritten on a full disk. */
void lgn_keep_in_place(int descriptor);

enum lgn_real_disk_flags { LGN_REAL_DISK_CREATE = 1 };

int lgn_real_disk_open(struct lgn_disk **disk, const char *directory, int flags);

/* Makes a locked disk need one more close, and give up its directory once `is_ours` says no. That
 * is asked, on any thread, at each beat of the lease and after a pause. */
void lgn_real_disk_share(struct lgn_disk *disk, bool (*is_ours)(void *context), void *context);

/* NULL is fine. */
void lgn_real_disk_close(struct lgn_disk *disk);
