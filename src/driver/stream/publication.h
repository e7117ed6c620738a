/* A publication, as the driver sees it: an IPC one, or a network one with its spies.
 *
 * publication_open.c admits it, publication_limit.c paces its publishers, publication_faults.c
 * contains what they get wrong, publication_hold.c keeps it for its recorders, and publications.c
 * sees it to its end.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "driver/send/network_publication.h"
#include "driver/stream/stream.h"

enum lgn_pub_state { LGN_PUB_CREATING, LGN_PUB_ACTIVE, LGN_PUB_DRAINING, LGN_PUB_LINGERING };

enum { LGN_HOLES_KEPT = 16 };

/* A reservation that the driver padded over. Its writer may only be paused. */
struct lgn_hole {
    int64_t position;
    int32_t length;
};

struct lgn_pub {
    struct lgn_stream stream;
    struct lgn_pub_params params;
    enum lgn_pub_state state;
    int64_t state_ns, closed_ns;
    int64_t client_id;
    int handles, stock_handles;
    bool is_response, connected, revoked, damaged;
    struct lgn_driver_counter limit_counter, position_counter;

    int64_t limit, wanted_limit, highest_limit, clean_target;
    int64_t produced; /* The last producer position that was believable. */
    int64_t raised_ns, next_raise_ns;
    int64_t rung_position, end_position;
    int64_t stuck_position, stuck_ns, faulty_ns;
    struct lgn_hole holes[LGN_HOLES_KEPT]; /* The latest. */
    unsigned hole_count;
    int64_t rejected_until_ns;

    /* Only a network publication has an endpoint, and uses the rest. */
    struct lgn_send_endpoint *endpoint;
    struct lgn_flow_config flow;
    struct lgn_driver_counter recorded_counter; /* Only if it has a resuming recorder. */
    int64_t ticked_position;
    struct lgn_network_pub tx;
};
static_assert(offsetof(struct lgn_pub, stream) == 0, "freed as its stream");

static inline struct lgn_pub *lgn_pub_of(const struct lgn_stream *stream)
{
    return LGN_CONTAINER_OF(stream, struct lgn_pub, stream);
}

static inline int64_t lgn_pub_sent_position(const struct lgn_pub *pub)
{
    return lgn_acquire(&pub->tx.sent_position);
}

/* By original registration id. */
static inline struct lgn_pub *lgn_pub_find(const struct lgn_streams *streams, int64_t id)
{
    const struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, &streams->pubs)
        if (stream->spec.correlation_id == id && lgn_pub_of(stream)->state != LGN_PUB_CREATING)
            return lgn_pub_of(stream);
    return NULL;
}
