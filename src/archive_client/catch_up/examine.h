/* Finds where reading goes on in the current recording. */
#pragma once

#include "archive_client/catch_up/current.h"

/* Moves to where reading goes on. Returns 1 if there is more to read, 0 if not, or a failure. */
int lgn_current_examine(struct lgn_current_recording *current, int64_t resumed_start_ms);
