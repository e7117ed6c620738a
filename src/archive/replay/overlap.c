#include "archive/replay/overlap.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static long port_of(const char *endpoint)
{
    const char *colon = endpoint ? strrchr(endpoint, ':') : NULL;
    return colon ? strtol(colon + 1, NULL, 10) : 0;
}

/* False for a name. The port is left 0, and a mapped IPv4 address becomes a plain one. */
static bool parse_host(union address *address, const char *endpoint)
{
    const char *begin = endpoint + (endpoint[0] == '[');
    const size_t length = strcspn(begin, endpoint[0] == '[' ? "]" : ":");
    char host[INET6_ADDRSTRLEN + 32];
    if (!lgn_span_copy((struct lgn_span){begin, length}, host, sizeof host))
        return false;
    struct addrinfo *found;
    if (getaddrinfo(strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, NULL,
                    &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) != 0)
        return false;
    memset(address, 0, sizeof *address);
    memcpy(address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    if (address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr)) {
        const uint32_t v4 = address->v6.sin6_addr.s6_addr32[3];
        memset(address, 0, sizeof *address);
        address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = v4};
    }
    return true;
}

static bool is_same(const union address *a, const union address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    return a->any.sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
                                       : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

static bool is_multicast(const union address *address)
{
    return address->any.sa_family == AF_INET ? IN_MULTICAST(ntohl(address->v4.sin_addr.s_addr))
                                             : IN6_IS_ADDR_MULTICAST(&address->v6.sin6_addr);
}

/* Only an address that reaches this host can be bound. */
static bool is_local(const union address *address)
{
    const int probe = socket(address->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return true;
    const bool local = bind(probe, &address->any, sizeof *address) == 0 || errno != EADDRNOTAVAIL;
    close(probe);
    return local;
}

static bool endpoints_may_overlap(const char *first, const char *second)
{
    if (port_of(first) == 0 || port_of(first) != port_of(second))
        return false;
    union address a, b;
    if (!parse_host(&a, first) || !parse_host(&b, second) || is_same(&a, &b))
        return true;
    /* A socket that is bound to the wildcard address gets what is sent to any of this host's. */
    return !(is_multicast(&a) && is_multicast(&b)) && is_local(&a) && is_local(&b);
}

bool lgn_channels_may_overlap(const struct lgn_uri *published, const struct lgn_uri *other)
{
    if (published->media != other->media)
        return false;
    /* A tag can stand for any channel of the driver. */
    if (published->media == LGN_MEDIA_IPC || lgn_uri_get(published, "tags"))
        return true;
    static const char *const keys[] = {"endpoint", "control"};
    for (size_t i = 0; i < LGN_COUNT_OF(keys); i++)
        for (size_t j = 0; j < LGN_COUNT_OF(keys); j++)
            if (endpoints_may_overlap(lgn_uri_get(published, keys[i]), lgn_uri_get(other, keys[j])))
                return true;
    return false;
}
