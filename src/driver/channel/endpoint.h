/* What send and receive endpoints have in common: which URIs share one, and how it gets a socket.
 *
 * Thread: the conductor's. The pointers, `params` and `mode` never change, so any agent may read
 * them.
 */
#pragma once

#include "driver/channel/name_resolver.h"
#include "driver/channel/params.h"
#include "driver/core/counters.h"
#include "wire/udp.h"

struct lgn_join;
struct lgn_transport;

/* All that the sender and the receiver ask of the conductor's streams, which stand above them. */
struct lgn_conductor_proxy {
    /* The receiver calls it for a new session. The answer comes as sessions.h says. */
    int (*request_image)(struct lgn_conductor_proxy *proxy, struct lgn_transport *transport,
                         const struct lgn_setup_frame *setup, const struct lgn_join *join,
                         const struct lgn_address *from);
    /* Runs on the conductor: a server has answered a request with this session. */
    void (*on_response_setup)(struct lgn_conductor_proxy *proxy, int64_t subscription_id,
                              int32_t session_id);
};

struct lgn_port_range {
    uint16_t low, high, next; /* All 0 leaves the choice to the system. */
};

/* The sender's endpoints, or the receiver's. */
struct lgn_endpoints {
    struct lgn_conductor_context *conductor;
    struct lgn_agent_context *agent;
    struct lgn_conductor_proxy *proxy;
    struct lgn_name_resolver *resolver;
    struct lgn_list list;
    struct lgn_port_range ports;
    uint32_t next_receiver_number;
};

struct lgn_endpoint {
    struct lgn_endpoints *table;
    struct lgn_conductor_context *conductor;
    struct lgn_agent_context *agent; /* The one that polls its sockets. */
    char *text;                      /* The URI that created it. */
    char canonical[LGN_CANONICAL_MAX], numeric[LGN_NUMERIC_MAX];
    bool anonymous; /* Only its tag reaches it. */
    int64_t tag;
    enum lgn_control_mode mode;
    struct lgn_uri_address endpoint, control; /* Their addresses follow their names. */
    struct lgn_endpoint_params params;
    int granted_sndbuf, granted_rcvbuf;
    struct lgn_driver_counter status;
    int users;
};

int lgn_endpoint_init(struct lgn_endpoint *endpoint, struct lgn_endpoints *table,
                      const struct lgn_channel *channel, const struct lgn_endpoint_params *params);
void lgn_endpoint_free(struct lgn_endpoint *endpoint);

/* Reads the channel's parameters, and adds a user to the endpoint that it names, or sets `*shared`
 * to NULL. Fails if the two disagree. */
int lgn_endpoint_share(const struct lgn_endpoints *table, const struct lgn_channel *channel,
                       struct lgn_endpoint_params *params, struct lgn_endpoint **shared);

/* Returns whether that was the last user. If so, it is counted among the closing sockets. */
bool lgn_endpoint_leave(struct lgn_endpoint *endpoint);

/* Adds the endpoint's buffer sizes to `spec`, and takes port 0 from `ports`, which may be NULL.
 * Returns LGN_NOT_YET if the port is taken while some socket of this driver is still closing. */
int lgn_endpoint_open_socket(struct lgn_endpoint *endpoint, struct lgn_socket_spec *spec,
                             struct lgn_port_range *ports, struct lgn_socket **socket);

/* `text` is "low high", or NULL. */
int lgn_port_range_parse(struct lgn_port_range *range, const char *name, const char *text);
