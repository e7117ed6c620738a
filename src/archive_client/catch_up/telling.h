/* Queues the gaps and places that the reader has yet to be told of.
 *
 * Invariant: no message overtakes them, even while the queue is full.
 */
#pragma once

#include "archive_client/catch_up/crossing.h"
#include "archive_client/catch_up/merge.h"

struct lgn_telling {
    struct lgn_crossing *crossing;
    struct lgn_catch_up_merge *merge;
    size_t told_count;         /* Of the passed recordings' untold places. */
    struct lgn_cursor entered; /* The reader's after the gaps that it is entering, or zero. */
    bool may_have_outages;     /* It has connected or waited since it last looked for them. */
};

/* Call it straight after whatever adds to them, with no pass of the merge between. */
int lgn_tell_untold(struct lgn_telling *telling);

/* Tells of the times when nothing listened. */
int lgn_tell_outages(struct lgn_telling *telling);
