#include "driver/stream/response_channel.h"

#include <inttypes.h>

#include "driver/receive/sessions.h"
#include "driver/stream/images.h"
#include "driver/stream/subscriptions.h"

static bool is_request(const struct lgn_streams *streams, int64_t image_id, bool ipc)
{
    if (ipc) {
        const struct lgn_pub *request = lgn_pub_find(streams, image_id);
        return request && !request->endpoint && request->params.response_id >= 0;
    }
    const struct lgn_driver_image *image = lgn_driver_image_find(streams, image_id);
    return image && (image->rx.setup.header.flags & LGN_SETUP_WANTS_RESPONSE);
}

int lgn_response_check(const struct lgn_streams *streams, int64_t response_id, bool is_response,
                       bool ipc)
{
    if (response_id == LGN_RESPONSE_PROTOTYPE)
        return 0;
    if (response_id == LGN_NO_RESPONSE)
        return is_response
                   ? lgn_fail(LGN_REFUSED, "control-mode=response needs "
                                           "response-correlation-id; give the request image's id")
                   : 0;
    if (is_response && !is_request(streams, response_id, ipc))
        return lgn_fail(LGN_REFUSED,
                        "response-correlation-id=%" PRId64 " is no image that asked "
                        "for a response; give the request image's correlation id",
                        response_id);
    if (!is_response && !ipc && !lgn_sub_find(streams, response_id))
        return lgn_fail(LGN_REFUSED,
                        "response-correlation-id=%" PRId64 " is no subscription; "
                        "give the response subscription's registration id",
                        response_id);
    return 0;
}

void lgn_response_offer(const struct lgn_pub *pub)
{
    struct lgn_streams *streams = pub->stream.streams;
    if (!pub->endpoint) {
        const struct lgn_pub *request = lgn_pub_find(streams, pub->params.response_id);
        if (request)
            lgn_response_on_setup(&streams->proxy, request->params.response_id,
                                  pub->params.session_id);
        return;
    }
    struct lgn_driver_image *image = lgn_driver_image_find(streams, pub->params.response_id);
    if (!image)
        return;
    lgn_release(&image->rx.response_session, pub->params.session_id);
    lgn_agent_wake(image->rx.receiver);
}

void lgn_response_settle(const struct lgn_pub *pub)
{
    struct lgn_driver_image *image =
        lgn_driver_image_find(pub->stream.streams, pub->params.response_id);
    if (image && lgn_acquire(&image->rx.response_session) == pub->params.session_id)
        lgn_release(&image->rx.response_session, LGN_NO_RESPONSE_SESSION);
}

void lgn_response_on_setup(struct lgn_conductor_proxy *proxy, int64_t subscription_id,
                           int32_t session_id)
{
    struct lgn_streams *streams = LGN_CONTAINER_OF(proxy, struct lgn_streams, proxy);
    struct lgn_sub *sub = lgn_sub_find(streams, subscription_id);
    if (!sub)
        return;
    if (sub->params.has_session && sub->params.session_id != session_id) {
        lgn_agent_error(&streams->conductor->agent,
                        "%s is tied to session %d, so it ignores a response from another; give "
                        "each request publication its own response subscription",
                        sub->channel, sub->params.session_id);
        return;
    }
    if (sub->params.has_session && sub->interest) {
        lgn_interest_ask_again(sub->interest);
        return;
    }
    if (!sub->params.is_response)
        return;
    if (sub->endpoint && lgn_interest_add(&sub->interest, sub->endpoint, sub->stream_id, true,
                                          session_id, NULL) < 0) {
        lgn_agent_report(&streams->conductor->agent);
        return;
    }
    sub->params.has_session = true;
    sub->params.session_id = session_id;
    lgn_sub_link(sub);
}
