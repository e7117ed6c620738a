/* longeron/membership, which says whose directory this is, and what part it has. docs/storage.md
 * has the layout.
 *
 * Invariant: a save leaves the one before it intact, and needs no room after the first.
 * Thread: any, blocking.
 */
#pragma once

#include "store/disk/file.h"

/* These are stored: the values never change. */
enum lgn_part { LGN_PART_PRIMARY = 1, LGN_PART_STANDBY = 2, LGN_PART_BACKUP = 3 };
enum lgn_membership_flags {
    LGN_MEMBER_HAS_STANDBY = 1,  /* A primary that has had one, and has not been told to drop it. */
    LGN_MEMBER_IS_PROMOTED = 2,  /* A primary that took over from `peer`. */
    LGN_MEMBER_IS_COMPLETE = 4,  /* A copy that has had all of its source, at some time. */
    LGN_MEMBER_HAS_OWN_TAIL = 8, /* A standby that may have recorded what its primary lacks. */
    LGN_MEMBER_HAS_HANDED_OVER = 16, /* A standby whose successor may have taken the next epoch. */
};

/* Each new primary has a higher number. The tag tells apart two that came by one independently. */
struct lgn_epoch {
    int64_t number;
    uint64_t tag;
};

enum { LGN_PEER_MAX = 272 };

struct lgn_membership {
    uint64_t
        archive_id;     /* Random, and the same in every copy. 0 in a copy that has yet to begin. */
    uint64_t member_id; /* Random, and this directory's alone. */
    struct lgn_epoch epoch;
    uint32_t part, flags;
    int64_t heard_ms;        /* When the peer was last heard, or the moment of a backup; or 0. */
    char peer[LGN_PEER_MAX]; /* The other server's address, or empty. */
};

/* Returns the number of the last save; or 0, with zeros, if there has been none. A directory that
 * other programs have copied gets a new member id. Fails with -EBADMSG if nothing is intact. */
int64_t lgn_membership_load(struct lgn_membership *membership, struct lgn_disk *disk);

/* `number` is one more than the last save's. */
int lgn_membership_save(const struct lgn_membership *membership, struct lgn_disk *disk,
                        int64_t number);

/* Never 0. */
uint64_t lgn_membership_new_id(void);
