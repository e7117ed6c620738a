/* Whether the current recording is a copy that ends short of what its reader has had. */
#pragma once

#include "archive_client/catch_up/current.h"

/* Reports that the reader has had messages which only the old primary had. It stays where it is, so
 * that it skips them if their session turns up again. Returns 1 if it is too early to tell. */
int lgn_current_check_stopped_short(struct lgn_current_recording *current);

/* Returns 1 if the recording has stopped only because its standby is cut off from the primary. */
int lgn_current_awaits_copy(struct lgn_current_recording *current);

/* A cursor of version 1 has only the recording's start time. After a failover, nothing shows which
 * server's extension it has read. One that was left at the end of a gap has no more either. */
int lgn_current_check_unproved_cursor(struct lgn_current_recording *current);
