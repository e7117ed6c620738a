/* Moves a publication's limit on behind its consumers, and cleans the terms that it will come to.
 *
 * Invariant: the limit stays two terms short of the first unclean one, since a publisher admitted
 * just below it can fill its term, and readers then look at the start of the next.
 */
#pragma once

#include "driver/stream/publication.h"

/* Joins the conductor's scheduler. */
void lgn_pub_start_pacing(struct lgn_pub *pub);

/* Brings the connected flag and the limit up to date, however small the change. */
void lgn_pub_refresh(struct lgn_pub *pub);

/* The same for the flag alone. */
void lgn_pub_refresh_connected(struct lgn_stream *stream);

void lgn_pub_set_limit(struct lgn_pub *pub, int64_t limit);
