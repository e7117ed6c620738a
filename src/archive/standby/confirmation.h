/* Says how far each recording is replicated, and answers those who wait for that.
 *
 * Invariant: on a primary that position rises only to where both servers have the recording
 * durably, and only before `until_ns`.
 * Thread: the conductor.
 */
#pragma once

#include "archive/recording/session.h"

struct lgn_confirmation {
    struct lgn_archive_catalog *catalog;
    struct lgn_replays *replays;
    int64_t until_ns; /* Its owner sets this. 0 confirms nothing. */

    struct lgn_map acknowledged; /* By id: what the standby has, while that is not confirmed. */
    struct lgn_list unconfirmed; /* The same. */
    struct lgn_map raised;       /* The ids whose position has risen. Its owner empties it. */
    struct lgn_list waiters;
    int64_t keep_ns;
};

/* The standby has that much durably. */
void lgn_confirmation_acknowledge(struct lgn_confirmation *confirmation, int64_t id,
                                  int64_t position);

/* Forgets what a standby that has gone had said. */
void lgn_confirmation_forget(struct lgn_confirmation *confirmation);

/* For the store's watcher; and after the store's position has been raised by other means. */
void lgn_confirmation_note_change(struct lgn_confirmation *confirmation, int64_t id);
void lgn_confirmation_show(struct lgn_confirmation *confirmation, int64_t id);

/* Handles LGN_ARC_REPLICATED_POSITION. */
int lgn_confirmation_await(struct lgn_confirmation *confirmation,
                           struct lgn_control_request *request);

int lgn_confirmation_poll(struct lgn_confirmation *confirmation);
void lgn_confirmation_watch(const struct lgn_confirmation *confirmation,
                            struct lgn_sleeper *sleeper);
void lgn_confirmation_close(struct lgn_confirmation *confirmation);
