#include "driver/channel/endpoint.h"

#include <inttypes.h>
#include <stdlib.h>

#define USUAL_SOCKET_BUFFER (4 * LGN_MIB)

int lgn_endpoint_init(struct lgn_endpoint *endpoint, struct lgn_endpoints *table,
                      const struct lgn_channel *channel, const struct lgn_endpoint_params *params)
{
    *endpoint = (struct lgn_endpoint){.table = table,
                                      .conductor = table->conductor,
                                      .agent = table->agent,
                                      .text = strdup(channel->text),
                                      .anonymous = lgn_channel_is_anonymous(channel),
                                      .tag = channel->tag,
                                      .mode = channel->mode,
                                      .endpoint = channel->endpoint,
                                      .control = channel->control,
                                      .params = *params,
                                      .users = 1};
    memcpy(endpoint->canonical, channel->canonical, sizeof endpoint->canonical);
    memcpy(endpoint->numeric, channel->numeric, sizeof endpoint->numeric);
    return endpoint->text ? 0 : lgn_fail_no_memory();
}

void lgn_endpoint_free(struct lgn_endpoint *endpoint)
{
    lgn_driver_counter_free(&endpoint->status);
    free(endpoint->text);
}

static int check_tagged(const struct lgn_endpoint *endpoint, const struct lgn_channel *channel)
{
    const bool has_address = channel->endpoint.given || channel->control.given;
    if ((has_address && (!lgn_uri_address_is_same(&channel->endpoint, &endpoint->endpoint) ||
                         !lgn_uri_address_is_same(&channel->control, &endpoint->control))) ||
        (channel->mode != LGN_CONTROL_NONE && channel->mode != endpoint->mode))
        return lgn_fail(LGN_REFUSED,
                        "the channel tag %" PRId64 " belongs to %s; give the same addresses and "
                        "control-mode, or none",
                        channel->tag, endpoint->text);
    return 0;
}

/* A buffer that the driver chose suits anyone who asks for no more. */
static bool suits(int64_t asked, int64_t asked_before, int granted)
{
    return asked_before != 0 ? asked == asked_before
                             : asked <= lgn_max(granted, USUAL_SOCKET_BUFFER);
}

static int check_shared(const struct lgn_endpoint *endpoint,
                        const struct lgn_endpoint_params *asked, bool receives)
{
    const struct lgn_endpoint_params *own = &endpoint->params;
    const char *key = NULL;
    if (asked->states_sndbuf && !suits(asked->sndbuf, own->sndbuf, endpoint->granted_sndbuf))
        key = "so-sndbuf";
    else if (asked->states_rcvbuf && !suits(asked->rcvbuf, own->rcvbuf, endpoint->granted_rcvbuf))
        key = "so-rcvbuf";
    else if (!receives && asked->send_stamp != own->send_stamp)
        key = "channel-snd-ts-offset";
    else if (receives &&
             (asked->receive_stamp != own->receive_stamp || asked->media_stamp != own->media_stamp))
        key = "channel-rcv-ts-offset or media-rcv-ts-offset";
    if (key)
        return lgn_fail(-EINVAL,
                        "%s differs from that of %s, which has the same socket; make them "
                        "agree",
                        key, endpoint->text);
    return 0;
}

static bool has_same_address(const struct lgn_endpoint *endpoint, const struct lgn_channel *channel)
{
    const bool both_tagged = endpoint->tag != LGN_NO_TAG && channel->tag != LGN_NO_TAG;
    return !endpoint->anonymous && !both_tagged &&
           strcmp(endpoint->canonical, channel->canonical) == 0;
}

int lgn_endpoint_share(const struct lgn_endpoints *table, const struct lgn_channel *channel,
                       struct lgn_endpoint_params *params, struct lgn_endpoint **shared)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    const bool receives = table->agent->role == LGN_RECEIVER_THREAD;
    int rc = lgn_endpoint_params_parse(params, table->conductor->config, channel, receives);
    struct lgn_endpoint *tagged = NULL, *found = NULL;
    LGN_LIST_EACH (tagged, &table->list) {
        if (channel->tag != LGN_NO_TAG && tagged->tag == channel->tag)
            break;
        if (!found && has_same_address(tagged, channel))
            found = tagged;
    }
    found = tagged ? tagged : found;
    if (rc == 0 && tagged)
        rc = check_tagged(tagged, channel);
    if (rc == 0 && found)
        rc = check_shared(found, params, receives);
    *shared = rc == 0 ? found : NULL;
    if (*shared)
        found->users++;
    return rc;
}

bool lgn_endpoint_leave(struct lgn_endpoint *endpoint)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    LGN_ASSERT(endpoint->users > 0);
    if (--endpoint->users > 0)
        return false;
    lgn_list_remove(&endpoint->table->list, endpoint);
    lgn_release(endpoint->status.value, LGN_CHANNEL_CLOSING);
    endpoint->conductor->closing_sockets++;
    return true;
}

static int open_in_range(struct lgn_network *network, struct lgn_socket_spec *spec,
                         struct lgn_port_range *ports, struct lgn_socket **socket)
{
    for (int left = ports->high - ports->low + 1; left > 0; left--) {
        lgn_address_set_port(&spec->bind, ports->next);
        ports->next = ports->next == ports->high ? ports->low : (uint16_t)(ports->next + 1);
        const int rc = network->ops->open_socket(network, spec, socket);
        if (rc != -EADDRINUSE)
            return rc;
    }
    return lgn_fail(-EADDRINUSE, "ports %u to %u are all taken; widen the wildcard port range",
                    ports->low, ports->high);
}

int lgn_endpoint_open_socket(struct lgn_endpoint *endpoint, struct lgn_socket_spec *spec,
                             struct lgn_port_range *ports, struct lgn_socket **socket)
{
    struct lgn_conductor_context *conductor = endpoint->conductor;
    struct lgn_network *network = conductor->config->network;
    const struct lgn_endpoint_params *params = &endpoint->params;
    spec->send_buffer = (int)(params->sndbuf ? params->sndbuf : USUAL_SOCKET_BUFFER);
    spec->receive_buffer =
        (int)(params->rcvbuf ? params->rcvbuf : lgn_max(USUAL_SOCKET_BUFFER, params->window));

    const int rc = ports && ports->low != 0 && lgn_address_port(&spec->bind) == 0
                       ? open_in_range(network, spec, ports, socket)
                       : network->ops->open_socket(network, spec, socket);
    if (rc < 0)
        return rc == -EADDRINUSE && conductor->closing_sockets > 0 ? LGN_NOT_YET : LGN_REFUSED;
    if (spec->receives_data && (*socket)->receive_buffer < lgn_max(params->rcvbuf, params->window))
        lgn_agent_warn_once(&conductor->agent,
                            "the kernel grants receive buffers of only %d bytes, less "
                            "than so-rcvbuf or rcv-wnd asks for; raise net.core.rmem_max",
                            (*socket)->receive_buffer);
    return 0;
}

int lgn_port_range_parse(struct lgn_port_range *range, const char *name, const char *text)
{
    *range = (struct lgn_port_range){0};
    if (!text || !*text)
        return 0;
    char *middle = NULL;
    char *end = NULL;
    const long low = strtol(text, &middle, 10);
    const long high = strtol(middle, &end, 10);
    if (end == middle || end[strspn(end, " ")] != '\0' || low < 0 || low > high ||
        high > UINT16_MAX || (low == 0 && high != 0))
        return lgn_fail(-EINVAL, "%s is \"%s\"; use two ports, such as \"20000 20100\"", name,
                        text);
    *range = (struct lgn_port_range){(uint16_t)low, (uint16_t)high, (uint16_t)low};
    return 0;
}
