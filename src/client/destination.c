/* Where a channel's packets go and come from: destinations, and the addresses really bound. */
#include "client/call.h"
#include "client/publication.h"
#include "client/subscription.h"
#include "shm/counter_types.h"

static void deliver_id(const struct lgn_call *call)
{
    if (call->result)
        *(int64_t *)call->result = call->command.correlation_id;
}

int lgn_publication_add_destination_async(struct lgn_publication *publication, const char *channel,
                                          int64_t *destination_id, struct lgn_request **request)
{
    static const struct lgn_call_kind kind = {.deliver = deliver_id};
    const struct lgn_call call = {
        .kind = &kind,
        .command = {.type = LGN_ADD_DESTINATION,
                    .registration_id = publication->info.stream_registration_id,
                    .text = lgn_span_of(channel)},
        .result = destination_id};
    return lgn_call_start(publication->client, &call, request);
}

int lgn_publication_remove_destination_async(struct lgn_publication *publication,
                                             const char *channel, int64_t destination_id,
                                             struct lgn_request **request)
{
    const struct lgn_call call = {
        .command = {.type = channel ? LGN_REMOVE_DESTINATION : LGN_REMOVE_DESTINATION_BY_ID,
                    .registration_id = publication->info.stream_registration_id,
                    .destination_id = destination_id,
                    .text = lgn_span_of(channel)}};
    return lgn_call_start(publication->client, &call, request);
}

static int change_source(struct lgn_subscription *subscription, enum lgn_command_type type,
                         const char *channel, struct lgn_request **request)
{
    const struct lgn_call call = {.command = {.type = (int32_t)type,
                                              .registration_id = subscription->id,
                                              .text = lgn_span_of(channel)}};
    return lgn_call_start(subscription->client, &call, request);
}

int lgn_subscription_add_destination_async(struct lgn_subscription *subscription,
                                           const char *channel, struct lgn_request **request)
{
    return change_source(subscription, LGN_ADD_RCV_DESTINATION, channel, request);
}

int lgn_subscription_remove_destination_async(struct lgn_subscription *subscription,
                                              const char *channel, struct lgn_request **request)
{
    return change_source(subscription, LGN_REMOVE_RCV_DESTINATION, channel, request);
}

static bool read_socket(const struct lgn_counters *counters, int32_t id, struct lgn_socket_key *key)
{
    struct lgn_counter_snapshot counter;
    if (lgn_counters_read(counters, id, &counter) < 0 || counter.value != LGN_CHANNEL_ACTIVE)
        return false;
    memcpy(key, counter.key, sizeof *key);
    return key->address_length > 0 && key->address_length <= (int32_t)sizeof key->address;
}

int lgn_client_socket_address(const struct lgn_client *client, int32_t status_id, char *address,
                              size_t capacity)
{
    if (status_id < 0)
        return lgn_fail(-ENOTSOCK, "IPC and spy channels have no socket, and so no address");

    const struct lgn_counters *counters = &client->cnc.counters;
    for (int32_t id = -1;
         (id = lgn_counters_next(counters, LGN_TYPE_SOCKET_ADDRESS, id + 1)) >= 0;) {
        struct lgn_socket_key key;
        if (!read_socket(counters, id, &key) || key.status_id != status_id)
            continue;
        if (lgn_span_copy((struct lgn_span){key.address, (size_t)key.address_length}, address,
                          capacity))
            return 0;
        return lgn_fail(-ERANGE, "the address needs %d bytes; pass a larger buffer",
                        key.address_length + 1);
    }
    return lgn_fail(-EAGAIN, "the channel has no bound socket yet; try again");
}
