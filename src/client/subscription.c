#include "client/subscription.h"

#include <stdlib.h>

#include "base/options.h"
#include "client/call.h"
#include "client/image.h"

/* Registration ids and log ids come from one sequence, so no log has this topic for its own. */
static struct lgn_topic *news_topic(const struct lgn_subscription *subscription)
{
    return lgn_log_topic(&subscription->client->doorbell, subscription->id);
}

static void announce(struct lgn_subscription *subscription, struct lgn_image_event *event)
{
    lgn_mailbox_post(&subscription->news, &event->node);
    lgn_doorbell_ring(&subscription->client->doorbell, news_topic(subscription));
}

static int join(struct lgn_client *client, const struct lgn_response *announcement)
{
    struct lgn_subscription *subscription =
        lgn_map_get(&client->subscriptions, announcement->registration_id);
    if (!subscription)
        return 0;

    struct lgn_image *image = NULL;
    int rc = lgn_list_reserve(&subscription->open_images, subscription->open_images.count + 1);
    if (rc == 0)
        rc = lgn_image_open(&image, client, announcement,
                            subscription->options.flags & LGN_SUBSCRIPTION_FRAGMENTS);
    if (rc < 0)
        return rc;
    lgn_list_push(&subscription->open_images, image);
    announce(subscription, &image->arrival);
    return 0;
}

/* The driver holds the stream for this reader meanwhile, so a passing shortage loses nothing. */
static void join_later(struct lgn_client *client, const struct lgn_response *announcement)
{
    const struct lgn_span path = announcement->text, source = announcement->source;
    struct lgn_response *copy =
        lgn_list_push_new(&client->unjoined, sizeof *copy + path.length + source.length);
    if (!copy)
        return;
    char *texts = (char *)(copy + 1);
    *copy = *announcement;
    copy->text.bytes = memcpy(texts, path.bytes, path.length);
    copy->source.bytes = memcpy(texts + path.length, source.bytes, source.length);
}

void lgn_subscription_on_available_image(struct lgn_client *client,
                                         const struct lgn_response *response)
{
    const int rc = join(client, response);
    if (rc == 0)
        return;
    lgn_set_errmsg("cannot join session %d of stream %d: %s", response->session_id,
                   response->stream_id, lgn_errmsg());
    lgn_client_report(client, rc);
    join_later(client, response);
}

static void forget_join(struct lgn_client *client, struct lgn_response *announcement)
{
    lgn_list_remove(&client->unjoined, announcement);
    free(announcement);
}

int lgn_subscriptions_retry_joins(struct lgn_client *client)
{
    int joined = 0;
    struct lgn_response *announcement = NULL;
    for (size_t i = 0; (announcement = lgn_list_at(&client->unjoined, i));) {
        if (join(client, announcement) < 0) {
            i++;
        } else {
            forget_join(client, announcement);
            joined++;
        }
    }
    return joined;
}

/* The image may be gone as soon as its departure is posted. */
static void withdraw_image(struct lgn_subscription *subscription, struct lgn_image *image)
{
    LGN_ASSERT_LOCKED(subscription->client);
    lgn_list_remove(&subscription->open_images, image);
    lgn_image_close(image);
    announce(subscription, &image->departure);
}

void lgn_subscription_on_unavailable_image(struct lgn_client *client,
                                           const struct lgn_response *response)
{
    struct lgn_response *unjoined = NULL;
    LGN_LIST_EACH_REVERSE (unjoined, &client->unjoined)
        if (unjoined->registration_id == response->registration_id &&
            unjoined->correlation_id == response->correlation_id)
            forget_join(client, unjoined);

    struct lgn_subscription *subscription =
        lgn_map_get(&client->subscriptions, response->registration_id);
    if (!subscription)
        return;
    struct lgn_image *image = NULL;
    LGN_LIST_EACH_REVERSE (image, &subscription->open_images)
        if (image->info.correlation_id == response->correlation_id)
            withdraw_image(subscription, image);
}

void lgn_subscription_end(struct lgn_subscription *subscription)
{
    struct lgn_image *image = NULL;
    LGN_LIST_EACH_REVERSE (image, &subscription->open_images)
        withdraw_image(subscription, image);
    lgn_doorbell_wake(&subscription->client->doorbell, news_topic(subscription));
}

/* The link that points at `image`, or the list's end for NULL. */
static struct lgn_image **link_to(struct lgn_subscription *subscription,
                                  const struct lgn_image *image)
{
    struct lgn_image **link = &subscription->first;
    while (*link != image)
        link = &(*link)->next;
    return link;
}

static void note_break(struct lgn_subscription *subscription, const struct lgn_image *image)
{
    if (!lgn_image_is_at_end(image))
        subscription->breaks[subscription->break_count++ % LGN_BREAKS_KEPT] = (struct lgn_break){
            true, image->info.session_id, image->info.initial_term_id, lgn_image_position(image)};
}

static void note_rejoin(struct lgn_subscription *subscription, struct lgn_image_info *info)
{
    for (size_t i = 0; i < LGN_BREAKS_KEPT; i++) {
        struct lgn_break *last = &subscription->breaks[i];
        if (last->is_open && last->session_id == info->session_id &&
            last->initial_term_id == info->initial_term_id) {
            info->missed_length = lgn_max(info->join_position - last->position, 0);
            last->is_open = false;
        }
    }
}

static void take_in(struct lgn_subscription *subscription, struct lgn_image *image)
{
    note_rejoin(subscription, &image->info);
    *link_to(subscription, NULL) = image;
    if (subscription->options.on_image_available)
        subscription->options.on_image_available(subscription->options.context, image);
}

static void let_go(struct lgn_subscription *subscription, struct lgn_image *image)
{
    note_break(subscription, image);
    *link_to(subscription, image) = image->next;
    if (subscription->turn == image)
        subscription->turn = image->next;
    if (subscription->options.on_image_unavailable)
        subscription->options.on_image_unavailable(subscription->options.context, image);
    lgn_image_release(image);
}

static void read_news(struct lgn_subscription *subscription)
{
    for (struct lgn_mailbox_node *node = lgn_mailbox_take(&subscription->news); node;) {
        struct lgn_image_event *event = LGN_CONTAINER_OF(node, struct lgn_image_event, node);
        node = node->next;
        if (event == &event->image->arrival)
            take_in(subscription, event->image);
        else
            let_go(subscription, event->image);
    }
}

static int on_ready(struct lgn_call *call, const struct lgn_response *reply)
{
    struct lgn_client *client = call->request.client;
    struct lgn_subscription *subscription = malloc(sizeof *subscription);
    if (!subscription ||
        lgn_map_put(&client->subscriptions, reply->correlation_id, subscription) < 0) {
        free(subscription);
        return lgn_fail_no_memory();
    }
    *subscription = (struct lgn_subscription){.client = client,
                                              .options = call->subscription,
                                              .id = reply->correlation_id,
                                              .status_id = reply->status_id};
    call->handle = subscription;
    return 0;
}

void lgn_subscription_free(struct lgn_subscription *subscription)
{
    lgn_list_free(&subscription->open_images);
    free(subscription);
}

static void discard(void *handle)
{
    struct lgn_subscription *subscription = handle;
    struct lgn_client *client = subscription->client;
    subscription->options = (struct lgn_subscription_options){0};
    lgn_subscription_end(subscription);
    read_news(subscription);
    lgn_map_remove(&client->subscriptions, subscription->id);
    lgn_client_send_removal(client, LGN_REMOVE_SUBSCRIPTION, subscription->id, 0);
    lgn_subscription_free(subscription);
}

int lgn_add_subscription_async(struct lgn_client *client, const char *channel, int32_t stream_id,
                               const struct lgn_subscription_options *options,
                               struct lgn_subscription **subscription, struct lgn_request **request)
{
    static const struct lgn_call_kind kind = {on_ready, NULL, discard, LGN_REMOVE_SUBSCRIPTION};
    struct lgn_call call = {.kind = &kind,
                            .command = {.type = LGN_ADD_SUBSCRIPTION,
                                        .stream_id = stream_id,
                                        .text = lgn_span_of(channel)},
                            .result = subscription};
    int rc = lgn_options_copy(&call.subscription, sizeof call.subscription, options);
    if (rc == 0)
        rc = lgn_options_check_flags(call.subscription.flags, LGN_SUBSCRIPTION_FRAGMENTS);
    return rc < 0 ? rc : lgn_call_start(client, &call, request);
}

void lgn_subscription_close(struct lgn_subscription *subscription)
{
    if (!subscription)
        return;
    struct lgn_client *client = subscription->client;
    pthread_mutex_lock(&client->mutex);
    discard(subscription);
    pthread_mutex_unlock(&client->mutex);
}

/* Gives the image to poll first. Taking turns keeps a busy image from starving the others. */
static inline struct lgn_image *start_round(struct lgn_subscription *subscription)
{
    subscription->is_walking = true;
    if (LGN_UNLIKELY(!lgn_mailbox_is_empty(&subscription->news)))
        read_news(subscription);
    struct lgn_image *start = subscription->turn ? subscription->turn : subscription->first;
    subscription->turn = start ? start->next : NULL;
    return start;
}

static inline struct lgn_image *next_in_round(const struct lgn_subscription *subscription,
                                              const struct lgn_image *image,
                                              const struct lgn_image *start)
{
    struct lgn_image *next = image->next ? image->next : subscription->first;
    return next == start ? NULL : next;
}

int lgn_poll(struct lgn_subscription *subscription, lgn_handler *handler, void *context, int limit)
{
    int count = 0;
    struct lgn_image *start = start_round(subscription);
    for (struct lgn_image *image = start; image && count < limit;
         image = next_in_round(subscription, image, start))
        count += lgn_image_poll(image, handler, context, limit - count);
    subscription->is_walking = false;
    return start ? count : lgn_client_status(subscription->client);
}

int lgn_poll_controlled(struct lgn_subscription *subscription, lgn_controlled_handler *handler,
                        void *context, int limit)
{
    int count = 0;
    bool stopped = false;
    struct lgn_image *start = start_round(subscription);
    for (struct lgn_image *image = start; image && count < limit && !stopped;
         image = next_in_round(subscription, image, start))
        count += lgn_image_poll_steered(image, handler, context, limit - count, &stopped);
    subscription->is_walking = false;
    return start ? count : lgn_client_status(subscription->client);
}

struct lgn_image *lgn_next_image(struct lgn_subscription *subscription,
                                 const struct lgn_image *previous)
{
    if (previous)
        return previous->next;
    if (!subscription->is_walking) {
        subscription->is_walking = true;
        read_news(subscription);
        subscription->is_walking = false;
    }
    return subscription->first;
}

void lgn_subscription_watch(const struct lgn_subscription *subscription,
                            struct lgn_sleeper *sleeper)
{
    lgn_sleeper_watch(sleeper, news_topic(subscription));
    for (const struct lgn_image *image = subscription->first; image; image = image->next)
        lgn_image_watch(image, sleeper);
}

int64_t lgn_subscription_id(const struct lgn_subscription *subscription)
{
    return subscription->id;
}

int lgn_subscription_address(const struct lgn_subscription *subscription, char *address,
                             size_t capacity)
{
    return lgn_client_socket_address(subscription->client, subscription->status_id, address,
                                     capacity);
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
