#include "driver/stream/response.h"

#include <inttypes.h>

#include "driver/receive/sessions.h"
#include "driver/stream/pub.h"
#include "driver/stream/remote_image.h"
#include "driver/stream/sub.h"

static bool is_request(const struct lgn_driver *driver, int64_t image_id, bool ipc)
{
    if (ipc) {
        const struct lgn_pub *request = lgn_pub_find(driver, image_id);
        return request && !request->endpoint && request->params.response_id >= 0;
    }
    const struct lgn_remote_image *image = lgn_remote_image_find(driver, image_id);
    return image && (image->reception.setup.header.flags & LGN_SETUP_WANTS_RESPONSE);
}

int lgn_response_check(const struct lgn_driver *driver, int64_t response_id, bool is_response,
                       bool ipc)
{
    if (response_id == LGN_RESPONSE_PROTOTYPE)
        return 0;
    if (response_id == LGN_NO_RESPONSE)
        return is_response
                   ? lgn_fail(LGN_REFUSED, "control-mode=response needs "
                                           "response-correlation-id; give the request image's id")
                   : 0;
    if (is_response && !is_request(driver, response_id, ipc))
        return lgn_fail(LGN_REFUSED,
                        "response-correlation-id=%" PRId64 " is no image that asked "
                        "for a response; give the request image's correlation id",
                        response_id);
    if (!is_response && !ipc && !lgn_sub_find(driver, response_id))
        return lgn_fail(LGN_REFUSED,
                        "response-correlation-id=%" PRId64 " is no subscription; "
                        "give the response subscription's registration id",
                        response_id);
    return 0;
}

void lgn_response_offer(const struct lgn_pub *pub)
{
    struct lgn_driver *driver = pub->stream.driver;
    if (!pub->endpoint) {
        const struct lgn_pub *request = lgn_pub_find(driver, pub->params.response_id);
        if (request)
            lgn_response_on_setup(driver, request->params.response_id, pub->params.session_id);
        return;
    }
    struct lgn_remote_image *image = lgn_remote_image_find(driver, pub->params.response_id);
    if (!image)
        return;
    lgn_release(&image->reception.response_session, pub->params.session_id);
    lgn_station_ring(&driver->receiver);
}

void lgn_response_settle(const struct lgn_pub *pub)
{
    struct lgn_remote_image *image =
        lgn_remote_image_find(pub->stream.driver, pub->params.response_id);
    if (image && lgn_acquire(&image->reception.response_session) == pub->params.session_id)
        lgn_release(&image->reception.response_session, LGN_NO_RESPONSE_SESSION);
}

void lgn_response_on_setup(struct lgn_driver *driver, int64_t subscription_id, int32_t session_id)
{
    struct lgn_sub *sub = lgn_sub_find(driver, subscription_id);
    if (!sub)
        return;
    if (sub->params.has_session && sub->params.session_id != session_id) {
        lgn_driver_complain(driver, &driver->conductor,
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
    if (sub->endpoint &&
        lgn_interest_add(&sub->interest, sub->endpoint, sub->stream_id, true, session_id) < 0) {
        lgn_driver_report(driver, &driver->conductor);
        return;
    }
    sub->params.has_session = true;
    sub->params.session_id = session_id;
    lgn_sub_link(sub);
}
