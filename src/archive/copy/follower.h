/* The follower's side of one copy: it takes the source's listings, and makes a store like them.
 *
 * Invariant: the source is told that something is here only once that is durable.
 * Thread: the store's. Nothing else may change the store meanwhile.
 */
#pragma once

#include "archive/copy/follower_state.h"

/* Set the fields that are its owner's, and zero the rest. */
void lgn_follower_open(struct lgn_follower *follower);

/* Acts on a message about recordings or gaps, and ignores the others. */
int lgn_follower_take(struct lgn_follower *follower, const struct lgn_copy_message *message,
                      struct lgn_span body);

/* Returns the work done. Afterwards `failure` may be set. */
int lgn_follower_poll(struct lgn_follower *follower, int64_t now_ns);

/* When a poll is due even if nothing comes, or INT64_MAX. */
int64_t lgn_follower_due_ns(const struct lgn_follower *follower);

/* Whether the store has all that has been listed. After a stop, whether it may be closed. */
bool lgn_follower_is_settled(const struct lgn_follower *follower);

/* Keeps what has come. It must be polled, and the intake too, until it is settled. */
void lgn_follower_stop(struct lgn_follower *follower);

void lgn_follower_close(struct lgn_follower *follower);
