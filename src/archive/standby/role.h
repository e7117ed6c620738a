/* Whether this server is the primary or the standby, and its ways from one to the other.
 *
 * Invariant: it takes changes only as the primary of an epoch that is durable here, and follows
 * only once it has no recording left.
 * Thread: the conductor.
 */
#pragma once

#include "archive/standby/pair.h"

/* Checks the settings, and loads what etcd needs. It changes nothing. `control` is the subscription
 * for requests over UDP, or NULL. */
int lgn_pair_prepare(struct lgn_pair *pair, const struct lgn_subscription *control);

/* Takes up the part that the directory and the settings give it. It blocks, but does not use the
 * client. */
int lgn_pair_open(struct lgn_pair *pair, struct lgn_worker *worker);

/* Whether it is between two roles, so that a request does better to wait. */
static inline bool lgn_pair_is_changing(const struct lgn_pair *pair)
{
    return pair->state == LGN_PAIR_UNDECIDED || pair->state == LGN_PAIR_PROMOTING;
}

/* Takes in the greeting of a server that holds itself to be the primary. */
void lgn_pair_meet_primary(struct lgn_pair *pair, const struct lgn_greeting *other);

/* For a standby that has been let in, and for one that is given up. */
void lgn_pair_meet_standby(struct lgn_pair *pair, const struct lgn_greeting *standby);
void lgn_pair_drop_standby(struct lgn_pair *pair);

/* For a standby: begins to make it the primary. */
void lgn_pair_promote(struct lgn_pair *pair);

int lgn_pair_poll(struct lgn_pair *pair);
void lgn_pair_watch(const struct lgn_pair *pair, struct lgn_sleeper *sleeper);

/* While the archive is closing, a standby is given a moment to take what it lacks. */
bool lgn_pair_is_idle(const struct lgn_pair *pair);

/* After the worker has stopped. One that never opened is fine. */
void lgn_pair_close(struct lgn_pair *pair);
