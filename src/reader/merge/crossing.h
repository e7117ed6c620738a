/* The gaps that a merge meets between recordings, and the outages in which it has none.
 *
 * Invariant: each is told once, or fails the read, and only between two batches.
 */
#pragma once

#include "archive_client/replay/gaps.h"
#include "reader/merge/parts.h"

/* Zero, with `parts` set, knows of no gap. */
struct lgn_crossings {
    const struct lgn_parts *parts;
    struct lgn_gap_list listed;
    struct lgn_map by_session; /* Lists of those. */
    struct lgn_list outages;   /* Of those too, oldest first. */
    size_t next_outage;
    struct lgn_map told_outages;
    /* An outage that a follower has just seen end may yet heal, if it began after `settled_ms`. */
    int64_t settled_ms, settling_ms, settle_ns;
    int64_t stale_ns;
    bool has_listed;

    struct lgn_list unleft;     /* Parts that a follower has read, but for the gaps after them. */
    struct lgn_map first_parts; /* By stream: the one in which its read began. */
    struct lgn_gap *failed_at;
};

/* Lists them again. It blocks. */
int lgn_crossings_update(struct lgn_crossings *crossings);

/* Whether it is time for that, though the recordings have not changed. */
bool lgn_crossings_are_stale(const struct lgn_crossings *crossings);
void lgn_crossings_free(struct lgn_crossings *crossings);

/* Tells the reader of it, or fails with -ENOLINK if it is known and gaps are not skipped. So do the
 * calls below, for those that they come to. */
int lgn_crossings_meet(struct lgn_crossings *crossings, const struct lgn_gap *gap);

/* Fails at it, whatever the flags. */
int lgn_crossings_fail_at(struct lgn_crossings *crossings, const struct lgn_gap *gap);

/* Before a part's messages. It does nothing the second time. */
int lgn_crossings_enter(struct lgn_crossings *crossings, struct lgn_part *part);

/* When some of its messages are about to be delivered. */
int lgn_crossings_deliver_from(struct lgn_crossings *crossings, struct lgn_part *part);

/* After its last. A follower meets the gaps there only once its stream has later messages, since
 * they may yet be filled. */
int lgn_crossings_leave(struct lgn_crossings *crossings, struct lgn_part *part);

/* When the next outage that has settled began, or INT64_MAX. */
int64_t lgn_crossings_next_outage_ms(const struct lgn_crossings *crossings);

/* For those that had begun by then: the first for any, before a recording that began later; the
 * second for those that have settled. The third says nothing of them. */
int lgn_crossings_meet_any_outages(struct lgn_crossings *crossings, int64_t epoch_ms);
int lgn_crossings_meet_outages(struct lgn_crossings *crossings, int64_t epoch_ms);
int lgn_crossings_pass_outages(struct lgn_crossings *crossings, int64_t epoch_ms);
