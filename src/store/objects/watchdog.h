/* Gives timeouts and interruption to a store whose system calls can hang, as on a dead NFS mount.
 *
 * Each call runs on a thread of its own, which the caller abandons if it makes no progress.
 * Invariant: callbacks run on the caller's thread, and an abandoned call touches nothing of its.
 */
#pragma once

#include "store/objects/objects.h"

/* It owns `inner` from now on, even if this fails. It never calls its `interrupt`. */
int lgn_watchdog_open(struct lgn_objects **objects, struct lgn_objects *inner, int64_t timeout_ns);

/* For the inner store to call as it works. Fails with -ECANCELED if the call has been abandoned. */
int lgn_watchdog_progress(void);
