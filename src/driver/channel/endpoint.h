/* What send and receive endpoints have in common: which URIs share one, and how it gets a socket.
 *
 * Thread: the conductor's. `params`, `mode` and `text` never change, so any agent may read them.
 */
#pragma once

#include "driver/channel/params.h"
#include "driver/core/gauges.h"

struct lgn_endpoint {
    struct lgn_driver *driver;
    char *text; /* The URI that created it. */
    char canonical[LGN_CANONICAL_MAX], numeric[LGN_NUMERIC_MAX];
    bool anonymous; /* Only its tag reaches it. */
    int64_t tag;
    enum lgn_control_mode mode;
    struct lgn_place endpoint, control; /* Their addresses follow their names. */
    struct lgn_endpoint_params params;
    int granted_sndbuf, granted_rcvbuf;
    struct lgn_gauge status;
    int users;
};

int lgn_endpoint_init(struct lgn_endpoint *endpoint, struct lgn_driver *driver,
                      const struct lgn_channel *channel, const struct lgn_endpoint_params *params);
void lgn_endpoint_free(struct lgn_endpoint *endpoint);

/* Sets `*found` to the endpoint that a channel names, or to NULL. Fails if the two disagree. */
int lgn_endpoint_find(const struct lgn_list *endpoints, const struct lgn_channel *channel,
                      const struct lgn_endpoint_params *params, struct lgn_endpoint **found);

/* Adds the endpoint's buffer sizes to `spec`, and takes port 0 from `ports`, which may be NULL.
 * Returns LGN_NOT_YET if the port is taken while some socket of this driver is still closing. */
int lgn_endpoint_open_socket(struct lgn_endpoint *endpoint, struct lgn_socket_spec *spec,
                             struct lgn_port_range *ports, struct lgn_socket **socket);

/* `text` is "low high", or NULL. */
int lgn_port_range_parse(struct lgn_port_range *range, const char *name, const char *text);
