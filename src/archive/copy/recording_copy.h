/* One recording that a follower has yet to make like its source's, and the means for its steps.
 *
 * Invariant: it has at most one change under way, and is stepped again once that is done.
 * Thread: the store's.
 */
#pragma once

#include "archive/copy/follower_state.h"

enum lgn_attempt_state {
    LGN_ATTEMPT_ASKING,
    LGN_ATTEMPT_ANSWERED,
    LGN_ATTEMPT_PROBING, /* A worker has it. */
    LGN_ATTEMPT_PROBED,
    LGN_ATTEMPT_RECEIVING, /* The intake has it. */
    LGN_ATTEMPT_RECEIVED,
};

/* One question to the source, and what follows from the answer. */
struct lgn_copy_attempt {
    struct lgn_copy *copy;
    enum lgn_attempt_state state;
    int64_t version; /* The copy's, when it began. */
    bool has_place;
    struct lgn_copy_message answer;
    struct lgn_probe probe;
    struct lgn_job job;
    struct lgn_outcome outcome;
    int64_t from; /* Where the frames begin that it takes. */
    struct lgn_incoming incoming;
};

struct lgn_copy {
    struct lgn_follower *follower;
    int64_t id;
    struct lgn_link link;

    /* As it was last listed. The entry and the events lie in `body`. */
    struct lgn_catalog_entry wanted;
    struct lgn_span events;
    char *body;
    uint32_t flags;
    int64_t end, replicated, version;

    int64_t first_end; /* In the first listing, while that is yet to be reached; else -1. */
    int64_t ack_limit; /* What lies beyond follows on frames that this copy lacks. */
    int64_t unsynced;  /* From here on a sync has failed; or -1. */
    int64_t due_ns, waiting_ns;
    int failures, earlier_failures;
    bool is_changing;
    bool awaits_migration; /* It keeps frames until another copy has them. */
    bool has_parted;       /* The comparison under way has found a difference. */
    bool has_stopped;      /* It has had its one try since the follower began to stop. */
    struct lgn_copy_attempt *attempt;
};

/* Each says when it is next stepped: soon, or after a while. */
void lgn_copy_wake(struct lgn_copy *copy);
void lgn_copy_pause(struct lgn_copy *copy, int64_t delay_ns);

/* Pauses it and returns true, until it has been waiting for that long. */
bool lgn_copy_waits(struct lgn_copy *copy, int64_t patience_ns);

/* With lgn_errmsg(). A snapshot ends, and a standby tries again. */
void lgn_copy_fail(struct lgn_copy *copy, int code);

/* Fills in the id. `done` gets the copy, and may be NULL. */
typedef void lgn_copy_handler(void *copy, const struct lgn_change *change, int64_t result);
void lgn_copy_submit(struct lgn_copy *copy, struct lgn_change change, lgn_copy_handler *done);

/* Each `done` begins with this. Returns whether the change has been made. */
bool lgn_copy_end_change(struct lgn_copy *copy, int64_t result);

/* Fills in the id and the attempt's token. */
void lgn_copy_send(struct lgn_copy *copy, struct lgn_copy_message message);

/* NULL if it has to wait for a place, or for memory. It is stepped again then. */
struct lgn_copy_attempt *lgn_copy_begin_attempt(struct lgn_copy *copy);
void lgn_copy_end_attempt(struct lgn_copy *copy);
bool lgn_follower_has_place(const struct lgn_follower *follower);

/* Says that it is the source's, durably, up to there. */
void lgn_copy_note_held(struct lgn_copy *copy, int64_t position);

/* Deletes the segments that the source has dropped, or takes its channel. Returns true if it has
 * begun either, or waits to. */
bool lgn_copy_tidy(struct lgn_copy *copy, const struct lgn_catalog_entry *local, int64_t recorded);

void lgn_copy_free(struct lgn_copy *copy);

static inline bool lgn_copy_is_gone(const struct lgn_copy *copy)
{
    return copy->flags & (LGN_COPY_PURGED | LGN_COPY_UNKNOWN);
}

/* Whether the source's recording may go on beyond `end`. */
static inline bool lgn_copy_is_open(const struct lgn_copy *copy)
{
    return copy->wanted.stop_position != copy->end;
}

/* The replicated position says nothing of what a migration has put in front of a recording. */
static inline bool lgn_copy_may_have_own_head(const struct lgn_copy *copy,
                                              const struct lgn_catalog_entry *local)
{
    return copy->follower->has_own_tail && lgn_store_may_be_prefixed(copy->follower->store, local);
}

static inline bool lgn_copy_is_live(const struct lgn_copy *copy)
{
    return !copy->follower->is_snapshot && !lgn_copy_is_gone(copy) && lgn_copy_is_open(copy);
}

#define LGN_COPY_TICK_NS (100 * LGN_MS)
#define LGN_COPY_REPLAY_PATIENCE_NS (60 * LGN_SECOND)

/* Whether the copy deletes what its source has dropped, and may do so from there to its stop. */
bool lgn_copy_may_prune(const struct lgn_copy *copy, const struct lgn_catalog_entry *local,
                        int64_t from);
