#include "archive/standby/address.h"

#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

int lgn_peer_channel(char channel[LGN_URI_MAX + 1], const char *peer)
{
    const bool is_channel = strncmp(peer, "aeron:", strlen("aeron:")) == 0;
    const char *port = strrchr(peer, ':');
    bool is_sound = strlen(peer) < LGN_PEER_MAX &&
                    (is_channel || (port && port > peer && port[1] && !strpbrk(peer, "|,/") &&
                                    !port[1 + strspn(port + 1, "0123456789")]));
    for (const char *at = peer; is_sound && *at; at++)
        is_sound = *at > ' ' && *at < 0x7F;
    if (!is_sound)
        return lgn_fail(-EINVAL, "\"%s\" is not one server's address; use HOST:PORT", peer);
    struct lgn_uri uri;
    lgn_format(channel, LGN_URI_MAX + 1, "%s%s", is_channel ? "" : "aeron:udp?endpoint=", peer);
    return lgn_uri_parse(&uri, lgn_span_of(channel));
}

void lgn_own_address(char address[LGN_PEER_MAX], const struct lgn_archive_config *config,
                     const struct lgn_subscription *control)
{
    struct lgn_uri uri;
    const char *endpoint = control && lgn_uri_parse(&uri, lgn_span_of(config->control_channel)) == 0
                               ? lgn_uri_get(&uri, "endpoint")
                               : NULL;
    const char *port = endpoint ? strrchr(endpoint, ':') : NULL;
    lgn_format(address, LGN_PEER_MAX, "%s", lgn_is_set(config->advertise) ? config->advertise : "");
    if (*address || !port)
        return;
    char host[HOST_NAME_MAX + 1] = "", bound[128];
    struct lgn_span name = {endpoint, (size_t)(port - endpoint)};
    if (strspn(endpoint, "0.[:]") >= name.length && gethostname(host, sizeof host - 1) == 0)
        name = lgn_span_of(host);
    if (strcmp(port, ":0") == 0 && lgn_subscription_address(control, bound, sizeof bound) >= 0)
        port = strrchr(bound, ':');
    char channel[LGN_URI_MAX + 1];
    lgn_format(address, LGN_PEER_MAX, "%.*s%s", LGN_SPAN_ARGS(name), port ? port : "");
    if (lgn_peer_channel(channel, address) < 0)
        *address = '\0';
}
