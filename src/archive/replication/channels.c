#include "archive/replication/channels.h"

#include <inttypes.h>

#include "archive_client/internal.h"
#include "base/error.h"
#include "base/text.h"

static int take_channel(char channel[LGN_URI_MAX + 1], struct lgn_span given)
{
    struct lgn_uri uri;
    const int rc = lgn_uri_parse(&uri, given);
    if (rc == 0)
        lgn_span_copy(given, channel, LGN_URI_MAX + 1);
    return rc;
}

/* Clients pass on their own control channels, with what belongs to their own session. */
static int drop_session(char channel[LGN_URI_MAX + 1])
{
    struct lgn_uri uri;
    if (!channel[0] || lgn_uri_parse(&uri, lgn_span_of(channel)) < 0)
        return 0;
    lgn_uri_remove(&uri, "session-id");
    lgn_uri_remove(&uri, "response-correlation-id");
    return lgn_uri_format(&uri, channel);
}

/* Leaves the channel empty if neither names one. */
static int choose(char channel[LGN_URI_MAX + 1], struct lgn_span requested, const char *configured)
{
    const struct lgn_span chosen = requested.length > 0 ? requested : lgn_span_of(configured);
    channel[0] = '\0';
    return chosen.length > 0 ? take_channel(channel, chosen) : 0;
}

static int take_replay_channel(struct lgn_replication_channels *channels, const char *channel)
{
    const int rc = lgn_uri_parse(&channels->replay, lgn_span_of(channel));
    if (rc < 0)
        return rc;
    channels->has_replay = true;
    channels->is_response = lgn_uri_has_value(&channels->replay, "control-mode", "response");
    /* Such replays share the source's socket, so two with one session id would clash there. */
    if (channels->is_response)
        lgn_uri_remove(&channels->replay, "session-id");
    if (channels->has_destinations &&
        (channels->is_response || !lgn_uri_get(&channels->replay, "endpoint")))
        return lgn_fail(-EINVAL, "a replication with a live destination or a tag needs a "
                                 "replication channel with an endpoint, not a response channel");
    return 0;
}

static void take_own_host(struct lgn_replication_channels *channels, const char *control_channel)
{
    struct lgn_uri uri;
    const char *endpoint = control_channel && lgn_uri_parse(&uri, lgn_span_of(control_channel)) == 0
                               ? lgn_uri_get(&uri, "endpoint")
                               : NULL;
    const char *port = endpoint ? strrchr(endpoint, ':') : NULL;
    if (port && strspn(endpoint, "0.[:]") < (size_t)(port - endpoint)) /* Not a wildcard. */
        lgn_format(channels->own_host, sizeof channels->own_host, "%.*s", (int)(port - endpoint),
                   endpoint);
}

int lgn_replication_channels_init(struct lgn_replication_channels *channels,
                                  const struct lgn_archive_message *request,
                                  const struct lgn_archive_config *config, int64_t replication_id)
{
    const bool merges = request->live_destination.length > 0;
    channels->has_destinations =
        merges || request->channel_tag != -1 || request->subscription_tag != -1;
    channels->channel_tag = request->channel_tag != -1 ? request->channel_tag : replication_id;
    channels->subscription_tag =
        request->subscription_tag != -1 ? request->subscription_tag : replication_id;

    take_own_host(channels, lgn_archive_udp_channel(config));

    char replay[LGN_URI_MAX + 1];
    int rc;
    if ((rc = take_channel(channels->control, request->channel)) < 0 ||
        (rc = drop_session(channels->control)) < 0 ||
        (rc = choose(channels->live, request->live_destination, NULL)) < 0 ||
        (rc = choose(channels->response, request->response_channel,
                     config->control_response_channel)) < 0 ||
        (rc = drop_session(channels->response)) < 0 ||
        (rc = choose(replay, request->replication_channel, config->replication_channel)) < 0)
        return rc;
    return replay[0] ? take_replay_channel(channels, replay) : 0;
}

bool lgn_replication_channels_is_complete(const struct lgn_replication_channels *channels)
{
    return channels->response[0] && channels->has_replay;
}

int lgn_replication_channels_complete(struct lgn_replication_channels *channels)
{
    struct lgn_uri source;
    char channel[LGN_URI_MAX + 1] = "aeron:ipc";
    int rc = lgn_uri_parse(&source, lgn_span_of(channels->control));
    if (rc == 0 && source.media == LGN_MEDIA_UDP)
        rc = lgn_channel_facing(channel, &source);
    if (rc < 0 && !channels->own_host[0])
        return rc;
    if (rc < 0) /* The driver may know the source's name, by gossip. */
        lgn_format(channel, sizeof channel, "aeron:udp?endpoint=%s:0", channels->own_host);
    if (!channels->response[0])
        memcpy(channels->response, channel, sizeof channel);
    return channels->has_replay ? 0 : take_replay_channel(channels, channel);
}

int lgn_replication_recorded_channel(const struct lgn_replication_channels *channels,
                                     int32_t session_id, char channel[LGN_URI_MAX + 1])
{
    struct lgn_uri uri = channels->replay;
    int rc = lgn_uri_set(&uri, "rejoin", "false");
    if (rc == 0 && !channels->is_response)
        rc = lgn_uri_set_integer(&uri, "session-id", session_id);
    if (rc == 0 && channels->has_destinations) {
        char tags[48];
        lgn_format(tags, sizeof tags, "%" PRId64 ",%" PRId64, channels->channel_tag,
                   channels->subscription_tag);
        lgn_uri_remove(&uri, "endpoint");
        if ((rc = lgn_uri_set(&uri, "control-mode", "manual")) == 0)
            rc = lgn_uri_set(&uri, "tags", tags);
    }
    return rc < 0 ? rc : lgn_uri_format(&uri, channel);
}

int lgn_replication_destination(const struct lgn_replication_channels *channels,
                                char channel[LGN_URI_MAX + 1])
{
    struct lgn_uri uri = {.media = LGN_MEDIA_UDP};
    const char *interface = lgn_uri_get(&channels->replay, "interface");
    int rc = lgn_uri_set(&uri, "endpoint", lgn_uri_get(&channels->replay, "endpoint"));
    if (rc == 0 && interface)
        rc = lgn_uri_set(&uri, "interface", interface);
    return rc < 0 ? rc : lgn_uri_format(&uri, channel);
}

int lgn_replication_comparison_channel(const struct lgn_replication_channels *channels,
                                       char channel[LGN_URI_MAX + 1])
{
    struct lgn_uri uri = channels->replay;
    lgn_uri_remove(&uri, "session-id");
    lgn_uri_remove(&uri, "tags");
    return lgn_uri_format(&uri, channel);
}

/* The host stays as it was given, since that is the name by which the source knows it. */
static int resolve_port(struct lgn_uri *uri, const struct lgn_subscription *subscription)
{
    const char *endpoint = lgn_uri_get(uri, "endpoint");
    const char *port = endpoint ? strrchr(endpoint, ':') : NULL;
    if (!port || strcmp(port, ":0") != 0)
        return 0;
    char bound[128], resolved[LGN_URI_MAX + 1];
    const int rc = lgn_subscription_address(subscription, bound, sizeof bound);
    const char *bound_port = rc < 0 ? NULL : strrchr(bound, ':');
    if (!bound_port)
        return rc < 0 ? rc : -EAGAIN;
    lgn_format(resolved, sizeof resolved, "%.*s%s", (int)(port - endpoint), endpoint, bound_port);
    return lgn_uri_set(uri, "endpoint", resolved);
}

int lgn_replication_replay_channel(const struct lgn_replication_channels *channels,
                                   const struct lgn_subscription *subscription, int32_t session_id,
                                   char channel[LGN_URI_MAX + 1])
{
    struct lgn_uri uri = channels->replay;
    int rc = resolve_port(&uri, subscription);
    if (rc == 0 && !channels->is_response)
        rc = lgn_uri_set_integer(&uri, "session-id", session_id);
    /* The replay's end must not end the image, which the live stream goes on feeding. */
    if (rc == 0 && channels->live[0] && (rc = lgn_uri_set(&uri, "linger", "0")) == 0)
        rc = lgn_uri_set(&uri, "eos", "false");
    return rc < 0 ? rc : lgn_uri_format(&uri, channel);
}
