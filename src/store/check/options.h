/* What lgn_store_verify() is asked, and what it reports. */
#pragma once

#include "store/config.h"

enum lgn_finding_kind {
    LGN_FINDING_DATA,    /* Frames from `position` to `end` cannot be replayed. */
    LGN_FINDING_SEGMENT, /* A file has the wrong length, or bytes where there should be none. */
    LGN_FINDING_CATALOG,
    LGN_FINDING_INDEX,
    LGN_FINDING_GAPS, /* In the gap log. */
};

struct lgn_finding {
    enum lgn_finding_kind kind;
    int64_t id;            /* -1 if it concerns no one recording. */
    int64_t position, end; /* Both -1 if it concerns no range. */
    const char *file;      /* Within the directory. */
    const char *reason;
    bool repaired;
};

struct lgn_verify_totals {
    int64_t recordings;
    int64_t bytes, total_bytes; /* Checked so far, and to check. */
    int64_t unchecked_bytes;    /* Whose headers were not summed as they were recorded. */
    int64_t findings, repaired; /* The directory is sound if these are equal. */
};

struct lgn_verify_options {
    const char *directory;
    int64_t id; /* -1: every recording. */
    /* Takes the lock, or fails with -EBUSY, and also ends recordings that a crash left active. The
     * caller first makes sure that stock Aeron is not alive there. */
    bool repair;
    bool was_longerons; /* As for lgn_store_note_last_server(). */
    /* Optional: whether a server is alive there, so that a change it has begun is waited for. */
    bool (*is_served)(const char *directory);
    /* Both are optional. Their arguments last for the call. */
    void (*found)(void *context, const struct lgn_finding *finding);
    void (*progress)(void *context, const struct lgn_verify_totals *totals);
    void *context;
    struct lgn_disk *disk; /* As in lgn_store_config. */
};
