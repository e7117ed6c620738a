/* Fetches a recording's arrival times, which only Longeron keeps.
 *
 * Thread: the one that holds the archive handle.
 */
#pragma once

#include "archive_client/internal.h"
#include "wire/arrival.h"

/* Lists them as LGN_ARC_ARRIVALS describes, into room for LGN_ARRIVALS_MAX. The result is how many,
 * or -ENOTSUP at once from a stock archive. */
int lgn_archive_list_arrivals_async(struct lgn_archive *archive, int64_t recording_id,
                                    int64_t position, struct lgn_arrival *arrivals,
                                    int64_t *next_position, struct lgn_request **request);
