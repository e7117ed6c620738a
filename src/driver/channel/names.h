/* Host names that are looked up again when the peer behind them goes quiet.
 *
 * Invariant: `on_moved` is never called once the name is unwatched.
 * Thread: the conductor's, but for lgn_name_heard(), which the agent that hears the peer calls.
 */
#pragma once

#include "driver/channel/channel.h"
#include "driver/core/lookups.h"

/* Zero is a name that is not watched. */
struct lgn_watched_name {
    struct lgn_place *place; /* Its address is kept current. */
    struct lgn_station *station;
    /* Runs on `station`, in order with the errands that the conductor posts there. */
    void (*on_moved)(struct lgn_watched_name *name, const struct lgn_address *address);
    _Atomic int64_t heard_ns;
    int64_t looked_up_ns;
    struct lgn_lookup *lookup;
};

/* Does nothing for a numeric address. */
int lgn_name_watch(struct lgn_driver *driver, struct lgn_watched_name *name,
                   struct lgn_place *place, struct lgn_station *station,
                   void (*on_moved)(struct lgn_watched_name *, const struct lgn_address *));
void lgn_name_unwatch(struct lgn_driver *driver, struct lgn_watched_name *name);

/* Only the name's own peer counts, not others that reach the same socket. */
static inline void lgn_name_heard(struct lgn_watched_name *name, int64_t now_ns)
{
    lgn_release(&name->heard_ns, now_ns);
}

void lgn_names_tick(struct lgn_driver *driver);
