/* Requests that search a recording's index or data: by time, from its end, or for arrival times.
 *
 * Invariant: a search works on its own copy of the entry, and only a bounded number wait at once.
 * Thread: the conductor. The searching itself blocks, so it happens on a worker.
 */
#pragma once

#include "archive/control/call.h"

int lgn_on_seek(struct lgn_call *call);
