/* After a failover, the last recordings that a reader knows of may be ones that the new primary
 * never had. It gives their ids to others.
 *
 * Invariant: nothing that the reader knows of one recording is applied to another with its id, and
 * it is told if it has had messages of one that is gone.
 */
#pragma once

#include "archive_client/catch_up/conductor_state.h"

/* For a new session, before anything is read. It drops those recordings, and has their ids listed
 * again. Returns 1 if it dropped any. */
int lgn_fork_drop_lost(struct lgn_catch_up_conductor *conductor);

/* Before a listing. Fails with -EAGAIN if the last recording that was listed is now another, as
 * when an old primary follows the new one. */
int lgn_fork_check_listing(struct lgn_stream_listing *listing);
