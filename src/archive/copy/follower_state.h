/* What the parts of a follower share. archive/copy/follower.h has its calls. */
#pragma once

#include "archive/copy/intake.h"
#include "base/worker.h"

struct lgn_follower;

/* What only the follower's owner knows, or can do. */
struct lgn_follower_ops {
    int (*submit)(struct lgn_follower *follower, struct lgn_job *job);

    /* The rest may be NULL. */
    void (*wake_intake)(struct lgn_follower *follower);
    /* Whether a replay has yet to read anything below `position`. If it `stops`, it ends them. */
    bool (*is_read)(struct lgn_follower *follower, int64_t id, int64_t position, bool stops);
    /* Around the time in which a recording is active. The first sets where its progress shows. */
    int (*show)(struct lgn_follower *follower, struct lgn_incoming *incoming, int64_t position);
    void (*hide)(struct lgn_follower *follower, int64_t id);
    void (*replicated)(struct lgn_follower *follower, int64_t id); /* That position has risen. */
    void (*cut)(struct lgn_follower *follower); /* Readers may have had what is gone now. */
    /* Fails if what looks like damage at the source may be a change that was not listed. */
    int (*confirm_damage)(struct lgn_follower *follower, const struct lgn_catalog_entry *entry);
    /* As lgn_held_from(), but it does not fail. A standby has none: its primary has judged. */
    int64_t (*held_from)(struct lgn_follower *follower, const struct lgn_catalog_entry *entry,
                         int64_t from, int64_t to);
};

struct lgn_follower {
    /* Its owner sets these. */
    const struct lgn_follower_ops *ops;
    struct lgn_store *store;
    const char *log_prefix;
    bool is_snapshot;  /* It copies the first listing, and nothing later. */
    bool prunes;       /* It deletes what the source has dropped. */
    bool has_own_tail; /* This directory may have recorded what the source never had. */
    int64_t heard_ms;  /* When the source was last heard. */

    struct lgn_copy_queue outbox;
    struct lgn_intake intake;
    struct lgn_outcome failure; /* That ends it. */
    struct lgn_outcome problem; /* That holds up a recording, which is tried again. */
    int64_t problem_id;

    bool lacks_confirmed;   /* The first listing showed more as replicated than is here. */
    bool is_complete;       /* It has all of the first listing. */
    int64_t wanted_bytes;   /* Of that. */
    int64_t overtaken;      /* Recordings that changed before a snapshot had them. */
    bool may_lack_migrated; /* One was cut short, so its frames may be in another by now. */
    int64_t missed_bytes, set_aside_bytes, deleted_recordings;

    struct lgn_map copies; /* By id: struct lgn_copy, for those that are not yet as listed. */
    struct lgn_link ready, paused, queued; /* The last wait for a place. */
    int64_t listings, first_left;
    bool is_listing, is_stopping;
    int64_t rewind_id; /* The source's next id, while this store's is higher; else -1. */
    int64_t adopted_id, next_token;
    int changes, places;
    int64_t now_ns, tick_ns;
};
