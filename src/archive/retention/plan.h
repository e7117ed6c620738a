/* Works out what retention rules would delete from some recordings. It deletes nothing.
 *
 * Invariant: segments are chosen in the order in which they were last written, each recording's
 * from its start, and only while some rule still asks for more. Nothing goes in the place of a
 * segment that waits for the standby, and nothing that is held goes at all.
 * Thread: any. Deciding blocks, since it reads the segments' times.
 */
#pragma once

#include "archive/retention/rules.h"
#include "store/clock/hold.h"
#include "store/membership.h"
#include "store/store.h"

/* The floor of a stopped recording that nobody is using, which may therefore go whole. */
#define LGN_RETENTION_NO_FLOOR INT64_MAX

struct lgn_retention_item {
    struct lgn_catalog_entry entry; /* Without its strings. */
    struct lgn_retention_terms terms;
    int64_t end;        /* How far it reaches. */
    int64_t floor;      /* The segment that holds this position stays, and so do all later ones. */
    int64_t replicated; /* It matters only if the scope has `spare` room. */

    /* The verdict. `reason` is the flag of the last rule that took something, or NULL. */
    const char *reason;
    int64_t new_start; /* `end` if it goes whole. */
    bool whole;
    bool has_detached; /* It would have gone whole, but for its detached segments. */
    bool waits;        /* A rule wants the segment at `new_start`, which the standby lacks. */
    bool needs_room;   /* The disk was too full to wait for it. */
    /* If above 0, a rule wants that segment, and the hold keeps it for so much longer. */
    int64_t held_ms;

    /* When the segment at `new_start` was last written, in steady time; no later than that, until
     * it is `dated`. */
    int64_t written_ms;
    bool dated;
};

/* Zero is an empty plan. */
struct lgn_retention_plan {
    struct lgn_retention_item *items;
    size_t count, capacity;
};

/* Takes the item's terms, end, floor, `replicated` and `written_ms` as they are. */
int lgn_retention_plan_add(struct lgn_retention_plan *plan, const struct lgn_catalog_entry *entry,
                           const struct lgn_retention_item *item);

/* What a decision needs to know of the whole archive. */
struct lgn_retention_plan_scope {
    struct lgn_disk *disk; /* The store's own. */
    struct lgn_clock_history history;
    struct lgn_hold hold;
    int64_t shortfall; /* How many more bytes must be free on the disk. */
    int64_t pool_bytes[LGN_RETENTION_POOLS];
    /* A recording that is not in the plan may be this old, so nothing younger goes for room. */
    int64_t horizon_ms;

    /* What a standby lacks has these added to its limits, while `spare` is above 0. */
    struct lgn_retention_limits extra;
    int64_t
        spare; /* As lgn_retention_spare_room(). With no standby it is LGN_RETENTION_NO_SPARE. */
};

#define LGN_RETENTION_NO_SPARE INT64_MIN

/* How much of the disk's `free` space a wait for the standby may still use. It may be negative. */
int64_t lgn_retention_spare_room(const struct lgn_archive_config *config, int64_t free);

/* Whether the item's next segment may go but for the standby, for which its rules would wait. */
bool lgn_retention_must_wait(const struct lgn_retention_plan_scope *scope,
                             const struct lgn_retention_item *item);

/* Returns 1 if the directory has a tier, and 0 if not. With one, --min-free takes local copies, and
 * is no rule: deleting what only the bucket has would free nothing. */
int lgn_retention_suit_tier(struct lgn_retention_rules *rules, struct lgn_disk *disk);

/* Lowers a recording's floor to what its tier has. */
int64_t lgn_retention_floor_with_tier(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                                      int64_t floor);

/* Gives each item its verdict. After a failure, those that were given still hold. */
int lgn_retention_plan_decide(struct lgn_retention_plan *plan,
                              struct lgn_retention_plan_scope *scope);

void lgn_retention_plan_free(struct lgn_retention_plan *plan);

/* For a dry run: makes the plan for the settings' directory, as a primary would if nothing were
 * being replayed. The items are by rising id. Free them whatever the result. */
int lgn_retention_plan_directory(struct lgn_retention_plan *plan,
                                 const struct lgn_retention_rules *rules,
                                 const struct lgn_archive_config *config,
                                 struct lgn_membership *membership);
