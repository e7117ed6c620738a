/* Keeps a catch-up subscription to its share of the archive's replays. Recordings take turns at
 * them, and one that gives its replay up reads ahead first.
 *
 * Invariant: it takes more than one only where that leaves others as many, as far as it can tell.
 */
#pragma once

#include "archive_client/catch_up/merge.h"

struct lgn_replay_share {
    struct lgn_catch_up_merge *merge;
    int64_t refused_at; /* How many it held when the archive last refused one, or 0. */
};

/* Returns 1 if one more may be opened now. */
int lgn_replay_share_has_spare(struct lgn_replay_share *share);

/* Waits until one more may be. */
int lgn_replay_share_make_room(struct lgn_replay_share *share);

/* The archive has refused one. Returns 1 having given one back, or 0 if it holds none. */
int lgn_replay_share_shrink(struct lgn_replay_share *share);
