/* How a store keeps its recordings. */
#pragma once

#include "store/entry.h"

struct lgn_disk; /* store/disk/disk.h */

enum lgn_sync_mode { LGN_SYNC_INTERVAL, LGN_SYNC_ALWAYS, LGN_SYNC_NEVER };

/* Zero is the default for all but the directory. */
struct lgn_store_config {
    const char *directory;
    enum lgn_sync_mode sync;
    int64_t sync_interval_ns; /* 100 ms. */
    enum lgn_checksum checksum;
    int64_t journal_length;  /* 16 MiB. A power of two, at least 32 KiB. */
    int64_t write_alignment; /* 256 KiB, which is the most. A power of two, at least 128. */
    struct lgn_disk *disk;   /* A simulator's, in place of `directory`. It stays the caller's. */
    bool compresses;         /* Segments may come to be compressed. */
    bool uses_metadata;      /* As in store/objects/objects.h. */
};
