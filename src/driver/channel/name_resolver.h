/* Host names that are looked up again when the peer behind them goes quiet.
 *
 * Invariant: `on_moved` is never called once the name is unwatched.
 * Thread: the conductor's, but for lgn_name_heard(), which the agent that hears the peer calls.
 */
#pragma once

#include "driver/channel/channel.h"
#include "driver/core/async_tasks.h"
#include "driver/gossip/gossip.h"

struct lgn_name_resolver {
    struct lgn_conductor_context *conductor;
    struct lgn_gossip *gossip; /* NULL unless it is on. */
    struct lgn_list watched;
    int64_t next_check_ns;
};

/* Zero is a name that is not watched. */
struct lgn_watched_name {
    struct lgn_uri_address *place; /* Its address is kept current. */
    struct lgn_agent_context *agent;
    /* Runs on `agent`, in order with the commands that the conductor posts there. */
    void (*on_moved)(struct lgn_watched_name *name, const struct lgn_address *address);
    _Atomic int64_t heard_ns;
    int64_t looked_up_ns;
    struct lgn_lookup *lookup;
};

/* Does nothing for a numeric address. */
int lgn_name_watch(struct lgn_name_resolver *resolver, struct lgn_watched_name *name,
                   struct lgn_uri_address *place, struct lgn_agent_context *agent,
                   void (*on_moved)(struct lgn_watched_name *, const struct lgn_address *));
void lgn_name_unwatch(struct lgn_name_resolver *resolver, struct lgn_watched_name *name);

/* Only the name's own peer counts, not others that reach the same socket. */
static inline void lgn_name_heard(struct lgn_watched_name *name, int64_t now_ns)
{
    lgn_release(&name->heard_ns, now_ns);
}

void lgn_name_resolver_tick(struct lgn_name_resolver *resolver);
