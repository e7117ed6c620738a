/* The follower's way in for frames: it gives each parcel to its recording's writer, with the times
 * that it has at the source.
 *
 * Invariant: a writer gets only what follows on what it has, and `durable` is the writer's word.
 * Thread: the recorder's. The conductor sends and collects runs, and touches their atomics.
 */
#pragma once

#include "archive/copy/protocol.h"
#include "base/linked_list.h"
#include "base/mailbox.h"
#include "store/writer.h"

/* One run of a recording, on its way in. */
struct lgn_incoming {
    /* Set by the conductor beforehand. */
    struct lgn_catalog_entry entry; /* Without strings. */
    struct lgn_writer *writer;
    int64_t token;
    uint64_t run_id;
    int64_t padding_end; /* If above 0, no parcels come, and it gets padding up to here. */
    _Atomic int64_t *shown_recorded, *shown_written; /* For readers. Both may be NULL. */
    bool is_earlier; /* It spans any number of runs, which the blocks tell. */

    _Atomic bool must_end;
    _Atomic int64_t recorded, durable;

    /* For the conductor, once it has departed. */
    bool has_had_last; /* The source has ended it. */
    int64_t reach, listing;

    struct lgn_mailbox_node node, news_node;
    struct lgn_link busy;
    _Atomic bool has_news;
    bool is_ending;
};

struct lgn_intake {
    /* Take the departures before the news, and then deal with the news first. */
    struct lgn_mailbox arrivals, news, departures;
    _Atomic int64_t orders; /* Raise it after setting any `must_end`. */
    _Atomic bool has_failed;
    struct lgn_outcome failure;
    _Atomic int64_t bytes; /* Taken so far. */

    /* Its owner clears these, and wakes the conductor or the readers. */
    bool has_posted, has_shown;

    int64_t orders_seen;
    struct lgn_map by_token;
    struct lgn_link busy; /* Those whose writers have yet to catch up. */

    /* In the parcel that is being taken. */
    struct lgn_copied_times times;
    const struct lgn_parcel *parcel;
    const struct lgn_incoming *taker;
    bool has_begun_parcel;
    int block, pass, pass_count;
    struct lgn_arrival passes[LGN_BLOCK_PASSES_MAX];
};

void lgn_intake_init(struct lgn_intake *intake);

/* It has no runs left. */
void lgn_intake_close(struct lgn_intake *intake);

/* Returns false if the parcel is to be offered again, once the io has done something. */
bool lgn_intake_take(struct lgn_intake *intake, const void *bytes, size_t length,
                     struct lgn_store_io *io, struct lgn_time now);

/* Call it before the io's poll, after any parcels. Returns the work done. */
int lgn_intake_poll(struct lgn_intake *intake, struct lgn_store_io *io, struct lgn_time now);

/* Tells the conductor, with lgn_errmsg(), that no more parcels can be trusted. */
void lgn_intake_fail(struct lgn_intake *intake, int code);

static inline bool lgn_intake_is_empty(const struct lgn_intake *intake)
{
    return intake->by_token.count == 0 && lgn_link_is_empty(&intake->busy) &&
           lgn_mailbox_is_empty(&intake->arrivals);
}
