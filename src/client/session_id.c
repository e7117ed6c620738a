/* Finds a session id that no publication of a stream uses. */
#include "base/random.h"
#include "client/call.h"
#include "shm/counter_types.h"

static void deliver(const struct lgn_call *call)
{
    *(int32_t *)call->result = call->session_id;
}

static bool driver_can_tell(const struct lgn_client *client)
{
    struct lgn_counter_snapshot protocol;
    return lgn_counters_read(&client->cnc.counters, LGN_SYS_CONTROL_PROTOCOL, &protocol) == 0 &&
           protocol.type_id == LGN_TYPE_SYSTEM &&
           protocol.registration_id == LGN_SYS_CONTROL_PROTOCOL &&
           protocol.value >= LGN_CONTROL_PROTOCOL_1_0;
}

int lgn_next_session_id_async(struct lgn_client *client, int32_t stream_id, int32_t *session_id,
                              struct lgn_request **request)
{
    static const struct lgn_call_kind kind = {.deliver = deliver};
    struct lgn_call call = {.kind = &kind,
                            .command = {.type = LGN_NEXT_SESSION_ID, .stream_id = stream_id},
                            .result = session_id};
    if (!driver_can_tell(client)) {
        call.state = LGN_CALL_ANSWERED;
        call.session_id = (int32_t)lgn_random_seed();
    }
    return lgn_call_start(client, &call, request);
}
