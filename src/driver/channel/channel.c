#include "driver/channel/channel.h"

#include "base/parse.h"
#include "base/text.h"
#include "driver/channel/keys.h"

/* Applications pass their own keys through URIs, so an unknown one cannot be refused. */
static void warn_if_unknown(struct lgn_driver *driver, const char *key)
{
    if (lgn_channel_check_key(key) < 0)
        lgn_driver_warn_once(driver, "%s", lgn_errmsg());
}

static int parse_mode(struct lgn_channel *channel)
{
    static const char *const words[] = {[LGN_CONTROL_MANUAL] = "manual",
                                        [LGN_CONTROL_DYNAMIC] = "dynamic",
                                        [LGN_CONTROL_RESPONSE] = "response"};
    const char *word = lgn_uri_get(&channel->uri, "control-mode");
    if (!word)
        return 0;
    for (size_t mode = LGN_CONTROL_MANUAL; mode < LGN_COUNT_OF(words); mode++)
        if (strcmp(word, words[mode]) == 0) {
            channel->mode = (enum lgn_control_mode)mode;
            return 0;
        }
    return lgn_fail(-EINVAL, "control-mode=%s is unknown; use manual, dynamic or response", word);
}

int lgn_channel_get_tag(const struct lgn_channel *channel, int index, int64_t *tag)
{
    const char *text = lgn_uri_get(&channel->uri, "tags");
    for (; text && index > 0; index--) {
        text = strchr(text, ',');
        text = text ? text + 1 : NULL;
    }
    const struct lgn_span value = {text, text ? strcspn(text, ",") : 0};
    if (value.length == 0)
        return 0;
    char digits[32];
    if (!lgn_span_copy(value, digits, sizeof digits) || lgn_parse_integer(digits, tag) < 0)
        return lgn_fail(-EINVAL, "\"%.*s\" in tags is no number; use tags=CHANNEL[,ENTITY]",
                        LGN_SPAN_ARGS(value));
    return 1;
}

static int parse_place(const struct lgn_channel *channel, const char *key, struct lgn_place *place)
{
    const char *text = lgn_uri_get(&channel->uri, key);
    if (!text)
        return 0;
    if (lgn_host_port_parse(&place->name, text) < 0)
        return lgn_fail(-EINVAL, "%s: %s", key, lgn_errmsg());
    place->given = true;
    place->is_name = !lgn_address_from_literal(&place->address, &place->name);
    return 0;
}

static int parse_udp(struct lgn_channel *channel)
{
    if (parse_place(channel, "endpoint", &channel->endpoint) < 0 ||
        parse_place(channel, "control", &channel->control) < 0 ||
        lgn_channel_get_tag(channel, 0, &channel->tag) < 0)
        return -EINVAL;
    if (channel->mode == LGN_CONTROL_DYNAMIC && !channel->control.given)
        return lgn_fail(-EINVAL, "control-mode=dynamic needs control=HOST:PORT");
    if (!channel->endpoint.given && !channel->control.given && channel->tag == LGN_NO_TAG &&
        channel->mode == LGN_CONTROL_NONE)
        return lgn_fail(-EINVAL, "a UDP channel needs an address; add endpoint=HOST:PORT, or one "
                                 "of control, tags and control-mode");
    return 0;
}

int lgn_channel_parse(struct lgn_driver *driver, struct lgn_channel *channel, struct lgn_span text)
{
    *channel = (struct lgn_channel){.tag = LGN_NO_TAG};
    if (lgn_uri_parse(&channel->uri, text) < 0)
        return -EINVAL;
    lgn_span_copy(text, channel->text, sizeof channel->text);
    for (size_t i = 0; i < channel->uri.count; i++)
        warn_if_unknown(driver, lgn_uri_key(&channel->uri, i));

    int rc = parse_mode(channel);
    if (rc == 0 && !lgn_channel_is_ipc(channel))
        rc = parse_udp(channel);
    else if (rc == 0 && channel->uri.spy)
        rc = lgn_fail(-EINVAL, "only UDP channels have spies; drop the aeron-spy: prefix");
    return rc < 0 ? lgn_fail_channel(rc, channel) : 0;
}

bool lgn_channel_needs_lookup(const struct lgn_channel *channel)
{
    return !lgn_channel_is_ipc(channel) && (channel->endpoint.is_name || channel->control.is_name ||
                                            lgn_uri_get(&channel->uri, "interface") ||
                                            lgn_address_is_multicast(&channel->endpoint.address));
}

int lgn_resolve_name(struct lgn_driver *driver, const struct lgn_host_port *name,
                     struct lgn_address *address)
{
    struct lgn_network *network = driver->config.network;
    const int64_t began_ns = lgn_monotonic_ns();
    const int rc = network->ops->resolve(network, name, address);
    const int64_t took_ns = lgn_monotonic_ns() - began_ns;

    _Atomic int64_t *longest = lgn_system_value(driver, LGN_SYS_RESOLVER_MAX_TIME);
    int64_t longest_ns = lgn_acquire(longest);
    while (took_ns > longest_ns && !atomic_compare_exchange_weak(longest, &longest_ns, took_ns))
        continue;
    if (took_ns > driver->config.resolver_threshold_ns)
        lgn_tally(driver, LGN_SYS_RESOLVER_SLOW_LOOKUPS, 1);
    return rc;
}

static int resolve_place(struct lgn_driver *driver, struct lgn_place *place)
{
    return place->is_name ? lgn_resolve_name(driver, &place->name, &place->address) : 0;
}

static sa_family_t family_of(const struct lgn_channel *channel)
{
    if (channel->endpoint.given)
        return channel->endpoint.address.any.sa_family;
    return channel->control.given ? channel->control.address.any.sa_family : AF_INET;
}

static int find_interface(struct lgn_driver *driver, struct lgn_channel *channel)
{
    const char *text = lgn_uri_get(&channel->uri, "interface");
    if (!text && !channel->multicast) {
        channel->interface.address = lgn_address_wildcard(family_of(channel), 0);
        return 0;
    }
    struct lgn_network *network = driver->config.network;
    const int rc =
        network->ops->find_interface(network, text, family_of(channel), &channel->interface);
    return rc < 0 ? -EINVAL : 0;
}

/* Unicast addresses count as written, not as resolved, as they do in stock drivers. */
static void write_canonical(struct lgn_channel *channel)
{
    char interface[LGN_ADDRESS_TEXT_MAX];
    char group[LGN_ADDRESS_TEXT_MAX];
    const char *local = lgn_address_format(&channel->interface.address, interface);
    const char *remote = lgn_uri_get(&channel->uri, "endpoint");
    if (channel->multicast)
        remote = lgn_address_format(&channel->endpoint.address, group);
    else if (channel->control.given)
        local = lgn_uri_get(&channel->uri, "control");
    lgn_format(channel->canonical, sizeof channel->canonical, "UDP-%s-%s", local,
               remote ? remote : "0.0.0.0:0");
}

static void write_numeric(struct lgn_channel *channel)
{
    char local[LGN_ADDRESS_TEXT_MAX], remote[LGN_ADDRESS_TEXT_MAX] = "";
    const bool has_control = channel->control.given && !channel->multicast;
    lgn_address_format(has_control ? &channel->control.address : &channel->interface.address,
                       local);
    if (channel->endpoint.given)
        lgn_address_format(&channel->endpoint.address, remote);
    lgn_format(channel->numeric, sizeof channel->numeric, "%s-%s", local, remote);
}

int lgn_channel_resolve(struct lgn_driver *driver, struct lgn_channel *channel)
{
    if (lgn_channel_is_ipc(channel))
        return 0;
    if (resolve_place(driver, &channel->endpoint) < 0 ||
        resolve_place(driver, &channel->control) < 0)
        return lgn_fail_channel(-EHOSTUNREACH, channel);

    const struct lgn_address *endpoint = &channel->endpoint.address;
    channel->multicast = lgn_address_is_multicast(endpoint);
    if ((channel->multicast && lgn_address_control_group(&channel->control_group, endpoint) < 0) ||
        find_interface(driver, channel) < 0)
        return lgn_fail_channel(-EINVAL, channel);
    write_canonical(channel);
    write_numeric(channel);
    return 0;
}

bool lgn_channel_is_anonymous(const struct lgn_channel *channel)
{
    const struct lgn_place *endpoint = &channel->endpoint;
    const struct lgn_place *control = &channel->control;
    return !channel->multicast && ((!endpoint->given && !control->given) ||
                                   (endpoint->given && endpoint->name.port == 0) ||
                                   (control->given && control->name.port == 0));
}
