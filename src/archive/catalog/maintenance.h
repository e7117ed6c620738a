/* Requests that change a recording's range, files or channel. The store makes the changes.
 *
 * Invariant: no change is submitted that could take bytes from under a replay.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/call.h"

/* Truncate, purge, and detach, delete, purge, attach or migrate segments. */
int lgn_on_maintenance(struct lgn_call *call);

int lgn_on_update_channel(struct lgn_call *call);
