/* Where a channel's packets go and come from: its destinations. */
#include "client/call.h"
#include "client/publication.h"
#include "client/subscription.h"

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
