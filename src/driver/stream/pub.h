/* A publication, as the driver sees it: an IPC one, or a network one with its spies.
 *
 * pub_open.c admits it, pub_limit.c paces its publishers, pub_faults.c contains what they get
 * wrong, and pub.c sees it to its end.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "driver/send/transmitter.h"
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
    int64_t state_ns;
    int64_t client_id;
    int handles, stock_handles;
    bool is_response, connected, revoked, damaged;
    bool has_dropped_handle; /* Its client may wake, and look at the limit. */
    struct lgn_gauge limit_gauge, position_gauge;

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
    struct lgn_transmitter transmitter;
};

static inline struct lgn_pub *lgn_pub_of(const struct lgn_stream *stream)
{
    return LGN_CONTAINER_OF(stream, struct lgn_pub, stream);
}

/* Finds the publication to share, or makes one. `*pub` starts as NULL and keeps the progress while
 * the result is LGN_NOT_YET. After 0, the caller must add a handle. */
int lgn_pub_open(struct lgn_driver *driver, const struct lgn_channel *channel,
                 const struct lgn_command *command, struct lgn_pub **pub);

/* Replies to the command, and then gives a new publication its subscribers. */
void lgn_pub_add_handle(struct lgn_pub *pub, const struct lgn_command *command, bool is_stock);
void lgn_pub_remove_handle(struct lgn_pub *pub, bool is_stock, bool revoke);

/* By original registration id. */
struct lgn_pub *lgn_pub_find(const struct lgn_driver *driver, int64_t id);

/* The next session id that no publication of the stream has. */
int32_t lgn_pub_draw_session_id(struct lgn_driver *driver, int32_t stream_id);

/* Takes an IPC publication from its subscribers for a while, and tells its publishers why. */
void lgn_pub_reject(struct lgn_pub *pub, struct lgn_span reason);

/* `elapsed_ns` leaves out any time for which the driver was paused. */
void lgn_pubs_tick(struct lgn_driver *driver, int64_t elapsed_ns);

/* ---- Between the four files ---- */

extern const struct lgn_stream_ops lgn_pub_ops;

/* Frees a publication that never became active, or whose transmitter has stopped. */
void lgn_pub_discard(struct lgn_pub *pub);

/* Lets a publication that is over go early, since a new one wants its session id. Returns whether
 * the id is free. It may remove the publication from the driver's list. */
bool lgn_pub_make_way(struct lgn_pub *pub);

void lgn_pub_enter(struct lgn_pub *pub, enum lgn_pub_state state);

/* Joins the conductor's scheduler. */
void lgn_pub_start_pacing(struct lgn_pub *pub);

/* Brings the connected flag and the limit up to date, however small the change. */
void lgn_pub_refresh(struct lgn_pub *pub);

/* The same for the flag alone. */
void lgn_pub_refresh_connected(struct lgn_pub *pub);

void lgn_pub_set_limit(struct lgn_pub *pub, int64_t limit);

/* The producer position, or the last believable one. */
int64_t lgn_pub_produced(struct lgn_pub *pub);

/* Before `limit` is given: zeroes what late writers may have left in a term that it opens. */
void lgn_pub_clean_holes(struct lgn_pub *pub, int64_t limit);

/* Where the stream of an active publication ends, now. It may find the log damaged. */
int64_t lgn_pub_find_end(struct lgn_pub *pub);

/* Each tick of an active or draining publication: repairs what can be, and sets `damaged`
 * otherwise. A draining one may get an earlier end. */
void lgn_pub_check(struct lgn_pub *pub, int64_t elapsed_ns);

static inline int64_t lgn_pub_sent_position(const struct lgn_pub *pub)
{
    return lgn_acquire(&pub->transmitter.sent_position);
}
