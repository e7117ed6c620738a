/* The counters that the driver keeps in cnc.dat, with the keys and labels that stock tools expect.
 *
 * Thread: the conductor adds and frees them. Each value has one writer, which may be another agent.
 */
#pragma once

#include "driver/core/conductor_context.h"
#include "driver/net/address.h"

/* Zero is no counter. */
struct lgn_driver_counter {
    int32_t id;
    bool may_be_in_use; /* By a client that did not give it up; see lgn_counter_reclaim(). */
    _Atomic int64_t *value;
    struct lgn_conductor_context *conductor;
};

/* Whose counter it is. Channel counters ignore the session and the stream. */
struct lgn_counter_owner {
    struct lgn_conductor_context *conductor;
    int64_t registration_id, client_id;
    int32_t session_id, stream_id;
    const char *channel;
    int64_t image_id; /* Of a subscriber's position. */
};

int lgn_driver_counter_add(struct lgn_conductor_context *conductor,
                           struct lgn_driver_counter *counter, const struct lgn_counter_spec *spec);

struct lgn_counter_row {
    struct lgn_driver_counter *counter; /* NULL skips the row. */
    int32_t type_id;
    const char *name;
    int64_t value;
};

/* After a failure, the caller still frees those that were added. */
int lgn_stream_counters_add(const struct lgn_counter_owner *owner,
                            const struct lgn_counter_row *rows, size_t count);

/* `bound` may be NULL. */
int lgn_channel_counter_add(struct lgn_driver_counter *counter, int32_t type_id, const char *name,
                            const struct lgn_counter_owner *owner, const struct lgn_address *bound,
                            int64_t value);

/* How clients learn the port that was chosen for port 0. */
int lgn_socket_counter_add(struct lgn_driver_counter *counter, const char *name,
                           const struct lgn_counter_owner *owner, int32_t status_id,
                           const struct lgn_address *bound);

void lgn_driver_counter_free(struct lgn_driver_counter *counter);

/* The first counters in cnc.dat, with stock's ids and labels. Also has the three agents track the
 * time of their cycles. */
int lgn_system_counters_add(struct lgn_conductor_context *conductor,
                            struct lgn_agent_context *sender, struct lgn_agent_context *receiver,
                            int64_t bytes_mapped);
