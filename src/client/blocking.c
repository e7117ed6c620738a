/* The blocking calls: each starts its `_async` twin and waits for it. */
#include "client/internal.h"

int lgn_add_publication(struct lgn_client *client, const char *channel, int32_t stream_id,
                        struct lgn_publication **publication)
{
    struct lgn_request *request = NULL;
    return lgn_request_finish(
        lgn_add_publication_async(client, channel, stream_id, publication, &request), &request);
}

int lgn_add_exclusive_publication(struct lgn_client *client, const char *channel, int32_t stream_id,
                                  struct lgn_publication **publication)
{
    struct lgn_request *request = NULL;
    return lgn_request_finish(
        lgn_add_exclusive_publication_async(client, channel, stream_id, publication, &request),
        &request);
}

int lgn_add_subscription(struct lgn_client *client, const char *channel, int32_t stream_id,
                         const struct lgn_subscription_options *options,
                         struct lgn_subscription **subscription)
{
    struct lgn_request *request = NULL;
    return lgn_request_finish(
        lgn_add_subscription_async(client, channel, stream_id, options, subscription, &request),
        &request);
}

int lgn_add_counter(struct lgn_client *client, const struct lgn_counter_options *options,
                    struct lgn_counter **counter)
{
    struct lgn_request *request = NULL;
    return lgn_request_finish(lgn_add_counter_async(client, options, counter, &request), &request);
}

int lgn_image_reject(struct lgn_image *image, const char *reason)
{
    struct lgn_request *request = NULL;
    return lgn_request_finish(lgn_image_reject_async(image, reason, &request), &request);
}

int lgn_publication_add_destination(struct lgn_publication *publication, const char *channel,
                                    int64_t *destination_id)
{
    struct lgn_request *request = NULL;
    return lgn_request_finish(
        lgn_publication_add_destination_async(publication, channel, destination_id, &request),
        &request);
}

int lgn_publication_remove_destination(struct lgn_publication *publication, const char *channel,
                                       int64_t destination_id)
{
    struct lgn_request *request = NULL;
    return lgn_request_finish(
        lgn_publication_remove_destination_async(publication, channel, destination_id, &request),
        &request);
}

int lgn_subscription_add_destination(struct lgn_subscription *subscription, const char *channel)
{
    struct lgn_request *request = NULL;
    return lgn_request_finish(
        lgn_subscription_add_destination_async(subscription, channel, &request), &request);
}

int lgn_subscription_remove_destination(struct lgn_subscription *subscription, const char *channel)
{
    struct lgn_request *request = NULL;
    return lgn_request_finish(
        lgn_subscription_remove_destination_async(subscription, channel, &request), &request);
}
