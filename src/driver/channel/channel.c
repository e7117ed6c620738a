#include "driver/channel/channel.h"

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"
#include "wire/recorder_channel.h"

static const char *const known_keys[] = {
    "alias",
    "ats",
    "cc",
    "channel-rcv-ts-offset",
    "channel-snd-ts-offset",
    "control",
    "control-mode",
    "endpoint",
    "eos",
    "fc",
    "group",
    "gtag",
    "init-term-id",
    "interface",
    "linger",
    "max-resend",
    "media-rcv-ts-offset",
    "mtu",
    "nak-delay",
    "pub-wnd",
    "rcv-wnd",
    "rejoin",
    "reliable",
    "response-correlation-id",
    "response-endpoint",
    "session-id",
    "so-rcvbuf",
    "so-sndbuf",
    "sparse",
    "ssc",
    "stream-id",
    "tags",
    "term-id",
    "term-length",
    "term-offset",
    "tether",
    "ttl",
    "untethered-linger-timeout",
    "untethered-resting-timeout",
    "untethered-window-limit-timeout",
};

static int check_key(const char *key)
{
    /* The archive's own are never the one that a user meant. */
    if (strcmp(key, LGN_PARAM_RECORD) == 0 || strcmp(key, LGN_PARAM_RESUME) == 0)
        return 0;
    for (size_t i = 0; i < LGN_COUNT_OF(known_keys); i++)
        if (strcmp(key, known_keys[i]) == 0)
            return 0;
    const char *nearest = known_keys[0];
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < LGN_COUNT_OF(known_keys); i++) {
        const size_t distance = lgn_edit_distance(key, known_keys[i]);
        if (distance < least) {
            least = distance;
            nearest = known_keys[i];
        }
    }
    return lgn_fail(-ENOENT,
                    "the channel parameter \"%s\" is unknown and ignored; the nearest known one "
                    "is \"%s\"",
                    key, nearest);
}

static const char *const switches[] = {"eos", "rejoin", "reliable", "sparse", "ssc", "tether"};

static const struct {
    const char *key, *words[4], *otherwise;
} choices[] = {
    {"cc", {"static", "cubic"}, "the driver's setting"},
    {"control-mode", {"manual", "dynamic", "response"}, "absent"},
    {"group", {"true", "false", "infer"}, "false"},
};

static int check_switch(const struct lgn_uri *uri, const char *key, const char *word)
{
    bool value = false;
    if (lgn_parse_bool(word, &value) == 0)
        return 0;
    return lgn_fail(-ENOENT, "the channel parameter %s=%s is taken as %s; write true or false", key,
                    word, lgn_uri_get_switch(uri, key, false) ? "true" : "false");
}

static int check_word(const struct lgn_uri *uri, const char *key, const char *word)
{
    for (size_t i = 0; i < LGN_COUNT_OF(switches); i++)
        if (strcmp(key, switches[i]) == 0)
            return check_switch(uri, key, word);
    for (size_t i = 0; i < LGN_COUNT_OF(choices); i++) {
        const char *const *known = choices[i].words;
        while (*known && strcmp(*known, word) != 0)
            known++;
        if (!*known && strcmp(key, choices[i].key) == 0)
            return lgn_fail(-ENOENT,
                            "the channel parameter %s=%s is unknown, and taken as %s; write a word "
                            "such as %s or %s",
                            key, word, choices[i].otherwise, choices[i].words[0],
                            choices[i].words[1]);
    }
    return 0;
}

int lgn_channel_check_parameter(const struct lgn_uri *uri, size_t index)
{
    const char *key = lgn_uri_key(uri, index);
    const int rc = check_key(key);
    return rc < 0 ? rc : check_word(uri, key, lgn_uri_value(uri, index));
}

static enum lgn_control_mode mode_of(const struct lgn_uri *uri)
{
    if (lgn_uri_has_value(uri, "control-mode", "manual"))
        return LGN_CONTROL_MANUAL;
    if (lgn_uri_has_value(uri, "control-mode", "dynamic"))
        return LGN_CONTROL_DYNAMIC;
    return lgn_uri_has_value(uri, "control-mode", "response") ? LGN_CONTROL_RESPONSE
                                                              : LGN_CONTROL_NONE;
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
    if (!lgn_span_copy(value, digits, sizeof digits) || lgn_uri_parse_integer(digits, tag) < 0)
        return lgn_fail(-EINVAL, "\"%.*s\" in tags is no number; use tags=CHANNEL[,ENTITY]",
                        LGN_SPAN_ARGS(value));
    return 1;
}

static int parse_place(const struct lgn_channel *channel, const char *key,
                       struct lgn_uri_address *place)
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

int lgn_channel_parse(struct lgn_agent_context *conductor, struct lgn_channel *channel,
                      struct lgn_span text)
{
    *channel = (struct lgn_channel){
        .resolver = conductor ? conductor->config->network->resolver : NULL, .tag = LGN_NO_TAG};
    if (lgn_uri_parse(&channel->uri, text) < 0)
        return -EINVAL;
    lgn_span_copy(text, channel->text, sizeof channel->text);
    char *added = strstr(channel->text, LGN_PARAM_RECORD "=");
    if (added && (added[-1] == '?' || added[-1] == '|'))
        added[-1] = '\0';
    for (size_t i = channel->uri.count; i-- > 0;)
        if (*lgn_uri_value(&channel->uri, i) == '\0')
            lgn_uri_remove(&channel->uri, lgn_uri_key(&channel->uri, i));
    /* Applications pass their own keys through URIs, and stock takes any word. */
    for (size_t i = 0; conductor && i < channel->uri.count; i++)
        if (lgn_channel_check_parameter(&channel->uri, i) < 0)
            lgn_agent_warn_once(conductor, "%s", lgn_errmsg());

    channel->mode = mode_of(&channel->uri);
    const int rc = lgn_channel_is_ipc(channel) ? 0 : parse_udp(channel);
    return rc < 0 ? lgn_fail_channel(rc, channel) : 0;
}

static bool lacks_address(const struct lgn_uri_address *place)
{
    return place->is_name && !lgn_is_address(&place->address);
}

bool lgn_channel_needs_lookup(const struct lgn_channel *channel)
{
    return !lgn_channel_is_ipc(channel) &&
           (lacks_address(&channel->endpoint) || lacks_address(&channel->control) ||
            lgn_uri_get(&channel->uri, "interface") ||
            lgn_address_is_multicast(&channel->endpoint.address));
}

static int resolve_place(struct lgn_network *resolver, struct lgn_uri_address *place)
{
    return lacks_address(place) ? resolver->ops->resolve(resolver, &place->name, &place->address)
                                : 0;
}

static sa_family_t family_of(const struct lgn_channel *channel)
{
    if (channel->endpoint.given)
        return channel->endpoint.address.any.sa_family;
    return channel->control.given ? channel->control.address.any.sa_family : AF_INET;
}

static int find_interface(struct lgn_network *resolver, struct lgn_channel *channel)
{
    const char *text = lgn_uri_get(&channel->uri, "interface");
    if (!text && !channel->multicast) {
        channel->interface.address = lgn_address_wildcard(family_of(channel), 0);
        return 0;
    }
    const int rc =
        resolver->ops->find_interface(resolver, text, family_of(channel), &channel->interface);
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

int lgn_channel_resolve(struct lgn_channel *channel)
{
    struct lgn_network *resolver = channel->resolver;
    if (lgn_channel_is_ipc(channel))
        return 0;
    if (resolve_place(resolver, &channel->endpoint) < 0 ||
        resolve_place(resolver, &channel->control) < 0) {
        write_canonical(channel);
        return lgn_fail_channel(-EHOSTUNREACH, channel);
    }

    const struct lgn_address *endpoint = &channel->endpoint.address;
    channel->multicast = lgn_address_is_multicast(endpoint);
    if ((channel->multicast && lgn_address_control_group(&channel->control_group, endpoint) < 0) ||
        find_interface(resolver, channel) < 0)
        return lgn_fail_channel(-EINVAL, channel);
    write_canonical(channel);
    write_numeric(channel);
    return 0;
}

bool lgn_channel_is_anonymous(const struct lgn_channel *channel)
{
    const struct lgn_uri_address *endpoint = &channel->endpoint;
    const struct lgn_uri_address *control = &channel->control;
    return !channel->multicast && ((!endpoint->given && !control->given) ||
                                   (endpoint->given && endpoint->name.port == 0) ||
                                   (control->given && control->name.port == 0));
}
