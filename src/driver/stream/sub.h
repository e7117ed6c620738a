/* A subscription, as the driver sees it. An IPC or spy destination of a multi-destination
 * subscription is one too, with its parent's id.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "driver/channel/params.h"
#include "driver/core/gauges.h"

enum lgn_sub_kind { LGN_SUB_IPC, LGN_SUB_SPY, LGN_SUB_NETWORK };

/* Why a subscription stops reading a stream. */
enum lgn_parting {
    LGN_PARTING_ASKED,     /* Its client knows, and has stopped. */
    LGN_PARTING_TOLD,      /* The driver says so now. */
    LGN_PARTING_TIMED_OUT, /* Its client may only be paused. */
};

struct lgn_sub {
    struct lgn_driver *driver;
    enum lgn_sub_kind kind;
    int64_t id, client_id;
    int32_t stream_id;
    char *channel;
    struct lgn_sub_params params;
    struct lgn_list readers, destinations;
    struct lgn_gauge presence; /* Shows it to monitors, even while it has no image. */
    bool is_stock;             /* Its client is. */
    bool lacks_image;          /* For want of memory or of a counter. */

    int64_t spied_tag;
    char *spied_canonical;
    char spied_numeric[LGN_NUMERIC_MAX];

    struct lgn_receive_endpoint *endpoint;
    struct lgn_interest *interest; /* A response subscription has none until it has a session. */
};

/* May return LGN_NOT_YET. It has no images until lgn_sub_link(), which follows the reply. */
int lgn_sub_open(struct lgn_driver *driver, const struct lgn_channel *channel,
                 const struct lgn_command *command, struct lgn_sub **sub);
void lgn_sub_link(struct lgn_sub *sub);
void lgn_sub_close(struct lgn_sub *sub, enum lgn_parting parting);

/* Offers again the images that subscriptions could not be given. */
void lgn_subs_tick(struct lgn_driver *driver);

struct lgn_sub *lgn_sub_find(const struct lgn_driver *driver, int64_t id);

/* The channel status counter's id, or LGN_NO_COUNTER. */
int32_t lgn_sub_status_id(const struct lgn_sub *sub);

static inline bool lgn_sub_wants_session(const struct lgn_sub *sub, int32_t session_id)
{
    return sub->params.has_session ? sub->params.session_id == session_id
                                   : !sub->params.is_response;
}

/* Each confirms the command itself, because images come or go after that. Adding may return
 * LGN_NOT_YET. */
int lgn_sub_add_destination(struct lgn_sub *sub, const struct lgn_channel *channel,
                            const struct lgn_command *command);
int lgn_sub_remove_destination(struct lgn_sub *sub, const struct lgn_channel *channel,
                               const struct lgn_command *command);
