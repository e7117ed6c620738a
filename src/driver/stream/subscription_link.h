/* A subscription, as the driver sees it. An IPC or spy destination of a multi-destination
 * subscription is one too, with its parent's id.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "driver/stream/stream.h"

enum lgn_sub_kind { LGN_SUB_IPC, LGN_SUB_SPY, LGN_SUB_NETWORK };

/* Why a subscription stops reading a stream. */
enum lgn_unlink_reason {
    LGN_UNLINK_ASKED,     /* Its client knows, and has stopped. */
    LGN_UNLINK_TOLD,      /* The driver says so now. */
    LGN_UNLINK_TIMED_OUT, /* Its client may only be paused. */
};

struct lgn_sub {
    struct lgn_streams *streams;
    enum lgn_sub_kind kind;
    int64_t id, client_id;
    int32_t stream_id;
    char *channel;
    struct lgn_sub_params params;
    struct lgn_list readers, destinations;
    struct lgn_driver_counter presence; /* Shows it to monitors, even while it has no image. */
    bool is_stock;                      /* Its client is. */
    bool lacks_image;                   /* For want of memory or of a counter. */

    /* Of a recorder's. What it leaves unread is kept if either flag is set. */
    struct lgn_file_identity archive;
    bool is_stopping;  /* Its archive is. */
    bool is_abandoned; /* Its client has gone without closing it. */

    int64_t spied_tag;
    char *spied_canonical;
    char spied_numeric[LGN_NUMERIC_MAX];

    struct lgn_receive_endpoint *endpoint;
    struct lgn_interest *interest; /* A response subscription has none until it has a session. */
};

static inline bool lgn_sub_wants_session(const struct lgn_sub *sub, int32_t session_id)
{
    return sub->params.has_session ? sub->params.session_id == session_id
                                   : !sub->params.is_response;
}
