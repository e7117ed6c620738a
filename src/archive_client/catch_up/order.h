/* Chooses which upcoming recording is reached next.
 *
 * Invariant: no message of an upcoming recording has an order below its `first_order_ns`, unless
 * the recording was empty when it was ranked, or has been put off. A session has one recording open
 * at a time.
 */
#pragma once

#include "archive_client/catch_up/connection.h"
#include "archive_client/catch_up/passed.h"

/* Where a message stands in the merged order. */
struct lgn_order {
    int64_t order_ns, recording_id;
};

#define LGN_ORDER_LAST ((struct lgn_order){INT64_MAX, INT64_MAX})

static inline bool lgn_order_precedes(struct lgn_order a, struct lgn_order b)
{
    return a.order_ns != b.order_ns ? a.order_ns < b.order_ns : a.recording_id < b.recording_id;
}

/* In each, `unfinished` holds a struct lgn_known_recording for each that is open, and then for each
 * that is upcoming. */

/* Finds the first and last order of those that lack them. */
int lgn_order_rank(struct lgn_catch_up_connection *connection, const struct lgn_list *unfinished);

/* Gives the next one and where it is reached, or NULL and LGN_ORDER_LAST. */
struct lgn_known_recording *lgn_order_choose(const struct lgn_catch_up_options *options,
                                             const struct lgn_list *unfinished,
                                             struct lgn_order *order);

/* Call it once recordings have been added to the upcoming, or ranked. */
void lgn_order_sum_up(const struct lgn_list *upcoming);

/* Adds to the open recordings, in room that has been reserved, the first of the upcoming: as many
 * as bear on the next choice or on the reader's places, so that a long history takes linear time.
 * `opened_id` is the highest that has been opened. */
void lgn_order_add_nearest(const struct lgn_catch_up_options *options, struct lgn_list *unfinished,
                           const struct lgn_list *upcoming, int64_t opened_id);
