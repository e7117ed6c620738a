#include "sim/system/clients/clients.h"

struct subscribing {
    struct sim_subscriber *subscriber;
    struct sim_message *first, *last;
    bool has_ended;
};

static bool is_wanted(const struct subscribing *subscribing, int32_t session_id)
{
    const struct sim_subscriber *subscriber = subscribing->subscriber;
    return subscriber->has_session && subscriber->session_id == session_id &&
           !subscribing->has_ended;
}

static void take(void *context, const struct lgn_message *delivered)
{
    struct subscribing *subscribing = context;
    struct sim_message *message = sim_identify(delivered);
    if (!is_wanted(subscribing, delivered->session_id))
        return;
    sim_require(!subscribing->last || message->previous == subscribing->last,
                "the live stream went from %" PRId64 " to %" PRId64, subscribing->last->end,
                message->end);
    if (!subscribing->first)
        subscribing->first = message;
    subscribing->last = message;
}

static void end_image(void *context, struct lgn_image *image)
{
    struct subscribing *subscribing = context;
    if (!is_wanted(subscribing, lgn_image_info(image)->session_id))
        return;
    const char *loss = lgn_image_loss(image);
    sim_trace("loses its image at %" PRId64 ": %s", lgn_image_position(image),
              loss ? loss : "no loss is known");
    subscribing->has_ended = true;
    const struct sim_message *final = subscribing->subscriber->final;
    sim_require(!lgn_image_is_at_end(image) || loss ||
                    lgn_image_position(image) >= sim_end_of(final),
                "the image is called complete, short of %" PRId64, final->end);
}

static bool has_all(const struct subscribing *subscribing)
{
    const struct sim_subscriber *subscriber = subscribing->subscriber;
    return subscriber->is_over && (!subscriber->final || subscriber->final == subscriber->before ||
                                   subscriber->final == subscribing->last);
}

static void read_all(struct subscribing *subscribing, struct lgn_subscription *subscription)
{
    const int64_t deadline_ns = sim.now_ns + 4 * SIM_TIMEOUT_NS;
    int count = 0;
    while (!has_all(subscribing) && !subscribing->has_ended && sim.now_ns < deadline_ns &&
           (count = lgn_poll(subscription, take, subscribing, sim_between(1, 32))) >= 0)
        if (count == 0)
            lgn_subscription_wait(subscription, 250 * LGN_MS);
}

void sim_subscribe(void *argument)
{
    struct sim_subscriber *subscriber = argument;
    struct subscribing subscribing = {.subscriber = subscriber};
    const struct sim_stream *stream = subscriber->recording->stream;
    struct sim_session session = {.began_ns = sim.now_ns};
    const struct lgn_client_options client_options = sim_client_options();
    const struct lgn_subscription_options *options =
        LGN_SUBSCRIPTION_OPTIONS(.context = &subscribing, .on_image_unavailable = end_image);
    char channel[160];
    lgn_format(channel, sizeof channel, "%s%s", stream->path == SIM_SPY ? "aeron-spy:" : "",
               stream->channel);
    struct lgn_subscription *subscription;
    if (sim_succeeds(&session, lgn_connect(&session.client, &client_options), false) &&
        sim_succeeds(
            &session,
            lgn_add_subscription(session.client, channel, stream->id, options, &subscription),
            false)) {
        subscriber->is_subscribed = true;
        sim_wake_all(subscriber);
        read_all(&subscribing, subscription);
        if (sim_session_is_calm(&session) && subscriber->final) {
            sim_require(has_all(&subscribing), "the live stream stopped at %" PRId64,
                        sim_end_of(subscribing.last));
            sim_require(!subscribing.first || subscribing.first->previous == subscriber->before,
                        "it subscribed in time, and missed the stream's start");
        }
    }
    lgn_disconnect(session.client);
}
