#include "archive_client/session/channels.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"

bool lgn_uri_is_response_mode(const struct lgn_uri *uri)
{
    return lgn_uri_has_value(uri, "control-mode", "response");
}

static int subscribe(struct lgn_pending_subscription *pending)
{
    char channel[LGN_URI_MAX + 1];
    const int rc = lgn_uri_format(&pending->uri, channel);
    if (rc < 0)
        return rc;
    LGN_ASSERT(lgn_uri_is_response_mode(&pending->uri) || lgn_uri_get(&pending->uri, "session-id"));
    pending->is_subscribing = true;
    return lgn_add_subscription_async(pending->client, channel, pending->stream_id,
                                      &pending->options, &pending->subscription, &pending->request);
}

int lgn_pending_subscription_open(struct lgn_pending_subscription *pending,
                                  struct lgn_client *client, const char *channel, int32_t stream_id,
                                  const struct lgn_subscription_options *options)
{
    *pending = (struct lgn_pending_subscription){
        .client = client, .stream_id = stream_id, .options = *options};
    const int rc = lgn_uri_parse(&pending->uri, lgn_span_of(channel));
    if (rc < 0)
        return rc;
    /* In response mode, the driver picks the session. */
    if (lgn_uri_is_response_mode(&pending->uri) || lgn_uri_get(&pending->uri, "session-id"))
        return subscribe(pending);
    return lgn_next_session_id_async(client, stream_id, &pending->session_id, &pending->request);
}

/* Keeps the host as it was given, since the socket may be bound to every address. */
static int resolve_port(struct lgn_pending_subscription *pending)
{
    const char *endpoint = lgn_uri_get(&pending->uri, "endpoint");
    const char *port = endpoint ? strrchr(endpoint, ':') : NULL;
    if (pending->uri.media != LGN_MEDIA_UDP || !port || strcmp(port, ":0") != 0 ||
        lgn_uri_is_response_mode(&pending->uri))
        return 0;

    char bound[128];
    const int rc = lgn_subscription_address(pending->subscription, bound, sizeof bound);
    if (rc < 0)
        return rc == -EAGAIN ? -EINPROGRESS : rc;
    char resolved[LGN_URI_MAX + 1];
    const char *bound_port = strrchr(bound, ':');
    lgn_format(resolved, sizeof resolved, "%.*s%s", (int)(port - endpoint), endpoint,
               bound_port ? bound_port : port);
    return lgn_uri_set(&pending->uri, "endpoint", resolved);
}

int lgn_pending_subscription_step(struct lgn_pending_subscription *pending,
                                  char channel[LGN_URI_MAX + 1])
{
    int rc = pending->request ? lgn_request_poll_in_place(&pending->request) : 0;
    if (rc >= 0 && !pending->is_subscribing) {
        rc = lgn_uri_set_integer(&pending->uri, "session-id", pending->session_id);
        if (rc >= 0)
            rc = subscribe(pending);
        return rc < 0 ? rc : -EINPROGRESS;
    }
    if (rc >= 0)
        rc = resolve_port(pending);
    return rc < 0 ? rc : lgn_uri_format(&pending->uri, channel);
}

void lgn_pending_subscription_close(struct lgn_pending_subscription *pending)
{
    lgn_request_cancel(pending->request);
    lgn_subscription_close(pending->subscription);
    pending->request = NULL;
    pending->subscription = NULL;
}

/* Connecting a datagram socket sends nothing, but makes the kernel pick the route. */
static int local_host_facing(char host[NI_MAXHOST], const struct addrinfo *peer)
{
    const int fd = socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return lgn_errno();
    struct sockaddr_storage local;
    socklen_t length = sizeof local;
    int rc = 0;
    if (connect(fd, peer->ai_addr, peer->ai_addrlen) < 0 ||
        getsockname(fd, (struct sockaddr *)&local, &length) < 0)
        rc = lgn_errno();
    else if (getnameinfo((struct sockaddr *)&local, length, host, NI_MAXHOST, NULL, 0,
                         NI_NUMERICHOST) != 0)
        rc = -EAFNOSUPPORT;
    close(fd);
    return rc;
}

static int look_up(const char *endpoint, struct addrinfo **found)
{
    const char *colon = endpoint ? strrchr(endpoint, ':') : NULL;
    if (!colon)
        return lgn_fail(-EINVAL, "the archive's control channel needs endpoint=HOST:PORT");
    struct lgn_span name = {endpoint, (size_t)(colon - endpoint)};
    if (name.length >= 2 && name.bytes[0] == '[')
        name = (struct lgn_span){name.bytes + 1, name.length - 2};
    char host[NI_MAXHOST];
    lgn_span_copy(name, host, sizeof host);

    /* Like the driver, prefer IPv4 for a name that has both. */
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM};
    int rc = getaddrinfo(host, colon + 1, &hints, found);
    hints.ai_family = AF_INET6;
    if (rc != 0 && getaddrinfo(host, colon + 1, &hints, found) != 0)
        return lgn_fail(-EINVAL, "cannot resolve the archive's address %s: %s; check HOST:PORT",
                        endpoint, gai_strerror(rc));
    return 0;
}

int lgn_channel_facing(char channel[LGN_URI_MAX + 1], const struct lgn_uri *peer)
{
    const char *endpoint = lgn_uri_get(peer, "endpoint");
    struct addrinfo *found = NULL;
    int rc = look_up(endpoint, &found);
    if (rc < 0)
        return rc;
    char host[NI_MAXHOST];
    rc = local_host_facing(host, found);
    const bool is_ipv6 = found->ai_family == AF_INET6;
    freeaddrinfo(found);
    if (rc < 0)
        return lgn_fail(rc, "there is no route to the archive at %s: %s; check the address",
                        endpoint, strerror(-rc));
    lgn_format(channel, LGN_URI_MAX + 1, "aeron:udp?endpoint=%s%s%s:0", is_ipv6 ? "[" : "", host,
               is_ipv6 ? "]" : "");
    return 0;
}

int lgn_archive_add_request_publication(struct lgn_archive *archive,
                                        const struct lgn_subscription *responses,
                                        struct lgn_publication **publication,
                                        struct lgn_request **request)
{
    struct lgn_uri uri;
    int rc = lgn_uri_parse(&uri, lgn_span_of(archive->control_channel));
    if (rc >= 0 && !lgn_uri_get(&uri, "term-length"))
        rc = lgn_uri_set(&uri, "term-length", "65536");
    if (rc >= 0 && responses) {
        lgn_uri_remove(&uri, "session-id"); /* A session may have several such publications. */
        rc = lgn_uri_set_integer(&uri, "response-correlation-id", lgn_subscription_id(responses));
    }
    char channel[LGN_URI_MAX + 1];
    if (rc >= 0)
        rc = lgn_uri_format(&uri, channel);
    if (rc < 0)
        return rc;
    return lgn_add_exclusive_publication_async(
        archive->client, channel, archive->options.control_stream_id, publication, request);
}
