/* What a channel URI asks of a publication, a subscription or a socket, over the driver's defaults.
 * Parameters of other roles are ignored, since programs pass one URI to both ends.
 *
 * Thread: any.
 */
#pragma once

#include "driver/channel/channel.h"
#include "driver/core/reservation.h"
#include "driver/flow/congestion.h"
#include "driver/flow/flow_control.h"

#define LGN_NO_RESPONSE INT64_C(-1)
#define LGN_RESPONSE_PROTOTYPE INT64_C(-2)

struct lgn_tether_timeouts {
    int64_t window_limit_ns, linger_ns, resting_ns;
};

struct lgn_pub_params {
    bool has_term_length, has_mtu, has_session, has_start, has_session_tag;
    int32_t term_length, mtu, session_id;
    int32_t initial_term_id, term_id, term_offset;
    int64_t session_tag, entity_tag, response_id;
    int64_t window; /* 0 until lgn_pub_params_finish(), unless it is stated. */
    int64_t linger_ns;
    int32_t max_resend;
    enum lgn_sparse sparse;
    bool signal_eos, spies_connect;
    struct lgn_tether_timeouts tether;
};

/* `term_length` is the default. */
int lgn_pub_params_parse(struct lgn_pub_params *params, const struct lgn_driver_config *config,
                         const struct lgn_channel *channel, int32_t term_length);

/* Checks what depends on the term length and the MTU, once they are settled. An MTU that the URI
 * does not state is lowered to suit the term. */
int lgn_pub_params_finish(struct lgn_pub_params *params, const struct lgn_driver_config *config,
                          bool ipc);

/* `text` is the URI's `fc`, or NULL. Only a group heeds it. */
int lgn_flow_params_parse(struct lgn_flow_config *flow, const struct lgn_driver_config *config,
                          const char *text, bool group);

enum lgn_group_choice { LGN_GROUP_INFER, LGN_GROUP_YES, LGN_GROUP_NO };

struct lgn_sub_params {
    bool has_session;
    int32_t session_id;
    bool reliable, rejoin, tether, is_response;
    bool is_recorder, is_standing; /* See wire/recorder_channel.h. */
    enum lgn_sparse sparse;
    enum lgn_group_choice group;
};

int lgn_sub_params_parse(struct lgn_sub_params *params, const struct lgn_driver_config *config,
                         const struct lgn_channel *channel);

/* These belong to an endpoint, and come from the URI that created it. */
struct lgn_endpoint_params {
    int64_t sndbuf, rcvbuf, window; /* 0: the driver's choice. */
    bool states_sndbuf, states_rcvbuf;
    int32_t ttl;
    int32_t send_stamp, receive_stamp, media_stamp;
    int64_t group_tag, nak_delay_ns;
    enum lgn_congestion_kind congestion;
    struct lgn_tether_timeouts tether;
};

int lgn_endpoint_params_parse(struct lgn_endpoint_params *params,
                              const struct lgn_driver_config *config,
                              const struct lgn_channel *channel, bool receives);

/* Refuses the parameters that only a whole endpoint can have. */
int lgn_destination_params_check(const struct lgn_channel *channel);

/* Fails for a subscription's channel that is wrong in itself, whatever the host and the driver. */
int lgn_sub_channel_check(const char *text);
