/* Tells the election what this server is, and takes in what etcd says.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/standby/pair.h"

/* For each pass, and after any change of state. Without etcd it does nothing. */
void lgn_lease_update(struct lgn_pair *pair);

/* Whether etcd has elected this server, and nobody else can have been elected since. */
bool lgn_lease_is_held(const struct lgn_pair *pair);

/* Whether etcd shows that another server has taken over. */
bool lgn_lease_is_anothers(const struct lgn_pair *pair);

/* Until when the present standby's acknowledgements may be confirmed; 0 if they may not. */
int64_t lgn_lease_confirms_until_ns(const struct lgn_pair *pair);

/* Whether its directory has no recording, and has never been part of an archive that etcd knows. */
bool lgn_lease_is_newcomer(const struct lgn_pair *pair);
