/* Takes frames into a copy, one run at a time, from opening its writer to its stop.
 *
 * Invariant: a copy that stops short of its source's end is on record as one, before it stops.
 * Thread: the store's.
 */
#pragma once

#include "archive/copy/recording_copy.h"

/* Each goes on from an attempt's answer: with what follows the copy's end, or with what leads up to
 * its start. */
void lgn_copy_receive(struct lgn_copy *copy, const struct lgn_catalog_entry *local);
void lgn_copy_receive_earlier(struct lgn_copy *copy, const struct lgn_catalog_entry *local);

/* In an attempt: stands padding, and a gap, for what cannot be had from its end up to `position`.
 */
void lgn_copy_pad(struct lgn_copy *copy, const struct lgn_catalog_entry *local, int64_t position);

/* The steps of an attempt that is RECEIVING, and RECEIVED. */
void lgn_copy_keep_receiving(struct lgn_copy *copy);
void lgn_copy_end_receiving(struct lgn_copy *copy);

/* Takes in what the intake has done. Returns the work. */
int lgn_copies_collect(struct lgn_follower *follower);

/* Gives a copy that ends at `end` its source's record of gaps, and says so if it is short. */
void lgn_copy_take_events(struct lgn_copy *copy, int64_t end);

/* Only the first. */
void lgn_copy_take_listed_events(struct lgn_copy *copy);

/* Whether it is worth fetching what the source has before the copy's start. */
bool lgn_copy_lacks_earlier(const struct lgn_copy *copy, const struct lgn_catalog_entry *local);
