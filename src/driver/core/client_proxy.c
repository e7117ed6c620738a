#include "driver/core/client_proxy.h"

/* Far more ids than clients can take between two ticks. */
#define ID_LEAP (INT64_C(1) << 30)

static void complain(struct lgn_conductor_context *conductor, const char *what)
{
    lgn_agent_error(&conductor->agent,
                    "a client overwrote %s in " LGN_CNC_FILE
                    ", which the driver has put back; fix that client",
                    what);
}

void lgn_cnc_repair_start(struct lgn_conductor_context *conductor)
{
    memcpy(&conductor->cnc_copy.header, conductor->cnc->header, sizeof conductor->cnc_copy.header);
    conductor->cnc_copy.header.version = LGN_CNC_VERSION;
    conductor->cnc_copy.next_id = lgn_acquire(&conductor->cnc->commands.trailer->next_id);
}

void lgn_cnc_repair_commands(struct lgn_conductor_context *conductor)
{
    if (lgn_ring_restore(&conductor->cnc->commands, conductor->cnc_copy.command_head))
        complain(conductor, "the command ring's head or tail");
}

static void repair_responses(struct lgn_conductor_context *conductor)
{
    struct lgn_broadcast_trailer *trailer = conductor->cnc->responses.trailer;
    const int64_t tail = conductor->cnc_copy.response_tail;
    if (lgn_acquire(&trailer->tail) == tail && lgn_acquire(&trailer->tail_intent) == tail)
        return;
    lgn_release(&trailer->tail_intent, tail);
    lgn_release(&trailer->tail, tail);
    complain(conductor, "the tail of the responses");
}

static void check_next_id(struct lgn_conductor_context *conductor)
{
    _Atomic int64_t *shared = &conductor->cnc->commands.trailer->next_id;
    int64_t *known = &conductor->cnc_copy.next_id;
    const int64_t id = lgn_acquire(shared);
    if (id >= *known && id - *known < ID_LEAP) {
        *known = id;
        return;
    }
    *known += ID_LEAP;
    lgn_release(shared, *known);
    complain(conductor, "the next id");
}

void lgn_cnc_repair_tick(struct lgn_conductor_context *conductor)
{
    const size_t length = offsetof(struct lgn_cnc_header, page_size) + sizeof(int32_t);
    if (memcmp(conductor->cnc->mapping.bytes, &conductor->cnc_copy.header, length) != 0) {
        memcpy(conductor->cnc->mapping.bytes, &conductor->cnc_copy.header, length);
        complain(conductor, "the header");
    }
    check_next_id(conductor);
    repair_responses(conductor);
}

void lgn_respond(struct lgn_conductor_context *conductor, const struct lgn_response *response)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    if (conductor->closing)
        return;
    _Alignas(int64_t) uint8_t bytes[LGN_DRIVER_MESSAGE_MAX];
    repair_responses(conductor);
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
