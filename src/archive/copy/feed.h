/* The source's side of one copy: it lists the recordings and each change to them, answers the
 * follower's questions, and hands what that wants to the outlet.
 *
 * Invariant: an answer follows the entry that it goes by, and the follower is taken to have only
 * what this archive has too.
 * Thread: the store's. Probes run on a worker.
 */
#pragma once

#include "archive/copy/outlet.h"
#include "base/worker.h"

struct lgn_feed;

/* What only the feed's owner knows, or can do. */
struct lgn_feed_ops {
    /* How far an active recording is written; -1 if that is not known just now. */
    int64_t (*reach)(struct lgn_feed *feed, const struct lgn_catalog_entry *entry);
    int (*submit)(struct lgn_feed *feed, struct lgn_job *job);

    /* The rest may be NULL. The first gives where `reach` can be followed, until the second. */
    const _Atomic int64_t *(*follow)(struct lgn_feed *feed, int64_t id);
    void (*unfollow)(struct lgn_feed *feed, int64_t id);
    void (*wake_outlet)(struct lgn_feed *feed);
    /* The follower has that much durably. */
    void (*acknowledged)(struct lgn_feed *feed, int64_t id, int64_t position);
};

struct lgn_feed {
    const struct lgn_feed_ops *ops;
    const struct lgn_store *store;
    bool is_for_backup;
    struct lgn_copy_queue outbox;
    struct lgn_outlet outlet;

    struct lgn_map changed; /* The ids that are yet to be listed again. */
    int64_t listings;
    uint64_t clock_digest, hold_digest, outages_digest,
        standing_digest;      /* Of what was last sent. */
    struct lgn_map questions; /* By id: the latest of each. */
    struct lgn_list delayed;  /* Those that wait for a change. */
    int64_t held;             /* All that are not yet freed. */
};

/* Set the first three fields, and zero the rest. Close it whatever the result. */
int lgn_feed_open(struct lgn_feed *feed, const struct lgn_greeting *greeting);

/* Each is sent if it is not as it was the last time. */
void lgn_feed_send_clock(struct lgn_feed *feed, const struct lgn_clock_history *history);
void lgn_feed_send_hold(struct lgn_feed *feed, const struct lgn_hold *hold);
void lgn_feed_send_outages(struct lgn_feed *feed);
void lgn_feed_send_standing(struct lgn_feed *feed, struct lgn_span texts);

/* Lists all recordings the first time, and later those that have changed, if any have. */
void lgn_feed_list(struct lgn_feed *feed, int64_t now_ms);

/* For the store's watcher. */
void lgn_feed_note_change(struct lgn_feed *feed, int64_t id);

/* Acts on a message about a recording, and ignores the others. */
int lgn_feed_take(struct lgn_feed *feed, const struct lgn_copy_message *message);

/* Returns the work done. */
int lgn_feed_poll(struct lgn_feed *feed, int64_t now_ms);

/* Drops every question. It is idle once the outlet and the workers have given theirs back. */
void lgn_feed_stop(struct lgn_feed *feed);

static inline bool lgn_feed_is_idle(const struct lgn_feed *feed)
{
    return feed->held == 0;
}

void lgn_feed_close(struct lgn_feed *feed);
