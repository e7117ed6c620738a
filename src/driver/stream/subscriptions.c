#include "driver/stream/subscriptions.h"

#include <stdlib.h>

#include "driver/receive/receiver.h"
#include "driver/receive/sessions.h"
#include "driver/stream/subscribers.h"
#include "wire/recorder_channel.h"

static void destroy(struct lgn_sub *sub, enum lgn_unlink_reason reason)
{
    lgn_list_remove(&sub->streams->subs, sub);
    lgn_subscribers_unlink(sub, reason);
    if (sub->interest)
        lgn_interest_remove(sub->interest, reason == LGN_UNLINK_ASKED && !sub->is_stopping &&
                                               !sub->is_abandoned &&
                                               !sub->streams->conductor->closing);
    if (sub->endpoint)
        lgn_receive_endpoint_release(sub->endpoint);
    lgn_driver_counter_free(&sub->presence);
    lgn_list_free(&sub->destinations);
    free(sub->spied_canonical);
    free(sub->channel);
    free(sub);
}

void lgn_sub_close(struct lgn_sub *sub, enum lgn_unlink_reason reason)
{
    struct lgn_sub *destination = NULL;
    LGN_LIST_EACH (destination, &sub->destinations)
        destroy(destination, reason);
    destroy(sub, reason);
}

/* Subscriptions that share an image must want the same of it. */
static const char *find_clash(const struct lgn_sub *a, const struct lgn_sub *b)
{
    if (a->endpoint != b->endpoint || a->stream_id != b->stream_id ||
        a->params.has_session != b->params.has_session ||
        a->params.session_id != b->params.session_id)
        return NULL;
    if (a->params.reliable != b->params.reliable)
        return "reliable";
    if (a->params.rejoin != b->params.rejoin)
        return "rejoin";
    return a->params.is_response != b->params.is_response ? "control-mode" : NULL;
}

static int listen_on_network(struct lgn_sub *sub, const struct lgn_channel *channel)
{
    const struct lgn_counter_owner owner = {sub->streams->conductor, sub->id, sub->client_id,
                                            .channel = sub->channel};
    const int rc = lgn_receive_endpoint_acquire(&sub->streams->receive_endpoints, channel, &owner,
                                                &sub->endpoint);
    if (rc != 0)
        return rc;
    const struct lgn_sub *other = NULL;
    LGN_LIST_EACH (other, &sub->streams->subs) {
        const char *key = find_clash(sub, other);
        if (key)
            return lgn_fail(-EINVAL,
                            "%s differs from that of %s, which subscribes to the same "
                            "stream; make them agree",
                            key, other->channel);
    }
    if (sub->params.is_response && !sub->params.has_session)
        return 0;
    return lgn_interest_add(&sub->interest, sub->endpoint, sub->stream_id, sub->params.has_session,
                            sub->params.session_id, lgn_uri_get(&channel->uri, LGN_PARAM_RESUME));
}

static int set_up(struct lgn_sub *sub, const struct lgn_channel *channel)
{
    sub->channel = strdup(channel->text);
    if (!sub->channel)
        return lgn_fail_no_memory();
    const int rc = lgn_sub_params_parse(&sub->params, sub->streams->conductor->config, channel);
    if (rc < 0 || lgn_channel_is_ipc(channel))
        return rc;
    if (!channel->uri.spy) {
        sub->kind = LGN_SUB_NETWORK;
        return listen_on_network(sub, channel);
    }
    sub->kind = LGN_SUB_SPY;
    sub->params.is_response = false;
    sub->spied_tag = channel->tag;
    memcpy(sub->spied_numeric, channel->numeric, sizeof sub->spied_numeric);
    sub->spied_canonical = strdup(channel->canonical);
    return sub->spied_canonical ? 0 : lgn_fail_no_memory();
}

static int create(const struct lgn_sub *model, const struct lgn_channel *channel,
                  struct lgn_sub **created)
{
    struct lgn_sub *sub = malloc(sizeof *sub);
    if (!sub)
        return lgn_fail_no_memory();
    *sub = (struct lgn_sub){.streams = model->streams,
                            .kind = LGN_SUB_IPC,
                            .id = model->id,
                            .client_id = model->client_id,
                            .stream_id = model->stream_id};
    int rc = set_up(sub, channel);
    if (rc == 0)
        rc = lgn_list_push(&sub->streams->subs, sub);
    if (rc == 0)
        *created = sub;
    else
        destroy(sub, LGN_UNLINK_ASKED);
    return rc;
}

int lgn_sub_open(struct lgn_streams *streams, const struct lgn_channel *channel,
                 const struct lgn_command *command, struct lgn_sub **sub)
{
    const struct lgn_sub model = {.streams = streams,
                                  .id = command->correlation_id,
                                  .client_id = command->client_id,
                                  .stream_id = command->stream_id};
    const int rc = create(&model, channel, sub);
    if (rc != 0)
        return rc;
    const struct lgn_counter_owner owner = {streams->conductor, model.id, model.client_id,
                                            .stream_id = model.stream_id,
                                            .channel = (*sub)->channel};
    const struct lgn_counter_row row = {&(*sub)->presence, LGN_TYPE_SUBSCRIPTION, "subscription",
                                        0};
    (void)lgn_stream_counters_add(&owner, &row, 1); /* It works without. */
    return 0;
}

void lgn_sub_link(struct lgn_sub *sub)
{
    struct lgn_streams *streams = sub->streams;
    struct lgn_stream *stream = NULL;
    LGN_LIST_EACH (stream, sub->kind == LGN_SUB_NETWORK ? &streams->images : &streams->pubs)
        lgn_subscribers_link(stream, sub);
}

void lgn_subs_tick(struct lgn_streams *streams)
{
    if (!streams->subs_lack_images)
        return;
    streams->subs_lack_images = false;
    struct lgn_sub *sub = NULL;
    LGN_LIST_EACH (sub, &streams->subs)
        if (sub->lacks_image) {
            sub->lacks_image = false;
            lgn_sub_link(sub);
        }
}

/* A parent comes before its destinations in the list. */
struct lgn_sub *lgn_sub_find(const struct lgn_streams *streams, int64_t id)
{
    struct lgn_sub *sub = NULL;
    LGN_LIST_EACH (sub, &streams->subs)
        if (sub->id == id)
            break;
    return sub;
}

/* ---- Destinations ---- */

static int check_manual(const struct lgn_sub *sub, int code)
{
    if (sub->endpoint && sub->endpoint->base.mode == LGN_CONTROL_MANUAL)
        return 0;
    return lgn_fail(code, "%s takes no destinations; subscribe with aeron:udp?control-mode=manual",
                    sub->channel);
}

static bool is_local(const struct lgn_channel *channel)
{
    return lgn_channel_is_ipc(channel) || channel->uri.spy;
}

static int add_local_destination(struct lgn_sub *sub, const struct lgn_channel *channel,
                                 const struct lgn_command *command)
{
    struct lgn_sub *destination = NULL;
    int rc = lgn_list_reserve(&sub->destinations, sub->destinations.count + 1);
    if (rc == 0)
        rc = create(sub, channel, &destination);
    if (rc != 0)
        return rc;
    (void)lgn_list_push(&sub->destinations, destination);
    lgn_respond_success(sub->streams->conductor, command);
    lgn_sub_link(destination);
    return 0;
}

int lgn_sub_add_destination(struct lgn_sub *sub, const struct lgn_channel *channel,
                            const struct lgn_command *command)
{
    int rc = check_manual(sub, -ESRCH);
    if (rc < 0)
        return rc;
    if (is_local(channel))
        return add_local_destination(sub, channel, command);

    const struct lgn_counter_owner owner = {sub->streams->conductor, sub->id, sub->client_id,
                                            .channel = channel->text};
    rc = lgn_destination_params_check(channel);
    if (rc == 0)
        rc = lgn_transport_add(sub->endpoint, channel, &owner);
    if (rc == 0)
        lgn_respond_success(sub->streams->conductor, command);
    return rc;
}

int lgn_sub_remove_destination(struct lgn_sub *sub, const struct lgn_channel *channel,
                               const struct lgn_command *command)
{
    const int rc = check_manual(sub, -EINVAL);
    if (rc < 0)
        return rc;
    if (!is_local(channel)) {
        lgn_transport_remove(sub->endpoint, channel);
        lgn_respond_success(sub->streams->conductor, command);
        return 0;
    }
    struct lgn_sub *destination = NULL;
    LGN_LIST_EACH (destination, &sub->destinations)
        if (strcmp(destination->channel, channel->text) == 0)
            break;
    if (!destination)
        return lgn_fail(-ESRCH,
                        "the subscription has no such destination; spell it as it was added");
    lgn_list_remove(&sub->destinations, destination);
    lgn_respond_success(sub->streams->conductor, command);
    destroy(destination, LGN_UNLINK_TOLD);
    return 0;
}
