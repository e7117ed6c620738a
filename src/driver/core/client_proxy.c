#include "driver/core/client_proxy.h"

#include "driver/core/cnc_repair.h"

void lgn_respond(struct lgn_conductor_context *conductor, const struct lgn_response *response)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    if (conductor->closing)
        return;
    _Alignas(int64_t) uint8_t bytes[LGN_DRIVER_MESSAGE_MAX];
    lgn_cnc_repair_responses(conductor);
    const int length = lgn_response_encode(response, bytes, sizeof bytes);
    if (length < 0 || lgn_broadcast_write(&conductor->cnc->responses, response->type, bytes,
                                          (size_t)length) < 0) {
        lgn_agent_error(&conductor->agent,
                        "a response of type 0x%X is too long; raise aeron.clients.buffer.length",
                        (unsigned)response->type);
        return;
    }
    conductor->cnc_copy.response_tail = lgn_acquire(&conductor->cnc->responses.trailer->tail);
    lgn_doorbell_ring(conductor->agent.doorbell,
                      lgn_named_topic(conductor->agent.doorbell, LGN_TOPIC_RESPONSES));
}

void lgn_respond_rejection(struct lgn_conductor_context *conductor,
                           const struct lgn_response *response)
{
    lgn_set_errmsg("a subscriber rejected its image of stream %d, session %d, with error code "
                   "%d and this reason: %.*s",
                   response->stream_id, response->session_id, response->code,
                   LGN_SPAN_ARGS(response->text));
    lgn_agent_report_warning(&conductor->agent);
    lgn_respond(conductor, response);
}

void lgn_respond_success(struct lgn_conductor_context *conductor, const struct lgn_command *command)
{
    lgn_respond(conductor, &(struct lgn_response){.type = LGN_ON_OPERATION_SUCCESS,
                                                  .correlation_id = command->correlation_id});
}
