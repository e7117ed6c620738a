/* Contains what a faulty or dead client leaves in a publication's log.
 *
 * Invariant: nothing that a client can write keeps a publication from ending once its publishers
 * have gone. Holes are padded, and metadata is put back. Where the stream cannot go on, it ends at
 * its last sound frame, and is marked so that no reader takes that for an orderly end.
 */
#pragma once

#include "driver/stream/publication.h"

/* The producer position, or the last believable one. */
int64_t lgn_pub_produced(struct lgn_pub *pub);

/* Before `limit` is given: zeroes what late writers may have left in a term that it opens. */
void lgn_pub_clean_holes(struct lgn_pub *pub, int64_t limit);

/* Where the stream of an active publication ends, now. It may find the log damaged. */
int64_t lgn_pub_find_end(struct lgn_pub *pub);

/* Each tick of an active or draining publication: repairs what can be, and sets `damaged`
 * otherwise. A draining one may get an earlier end. */
void lgn_pub_check(struct lgn_pub *pub, int64_t elapsed_ns);
