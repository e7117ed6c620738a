#include "driver/net/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"

static const char DIGITS[] = "0123456789";

static bool is_number(const char *text, size_t most_digits)
{
    const size_t digits = strspn(text, DIGITS);
    return digits > 0 && digits <= most_digits && text[digits] == '\0';
}

/* Finds the host in `text`, and returns what follows it, or NULL. */
static const char *split_host(const char *text, struct lgn_span *host)
{
    const bool bracketed = text[0] == '[';
    *host = (struct lgn_span){text + bracketed, strcspn(text + bracketed, bracketed ? "]" : ":")};
    const char *rest = host->bytes + host->length;
    if (host->length == 0 || (bracketed && *rest != ']'))
        return NULL;
    if (bracketed && !memchr(host->bytes, ':', host->length))
        return NULL;
    return rest + bracketed;
}

int lgn_host_port_parse(struct lgn_host_port *name, const char *text)
{
    *name = (struct lgn_host_port){0};
    struct lgn_span host;
    const char *rest = split_host(text, &host);
    const long port =
        rest && *rest == ':' && is_number(rest + 1, 5) ? strtol(rest + 1, NULL, 10) : -1;
    if (port < 0 || port > UINT16_MAX || !lgn_span_copy(host, name->host, sizeof name->host))
        return lgn_fail(-EINVAL,
                        "\"%s\" is not an address; write host:port or [ipv6]:port, with a port "
                        "from 0 to 65535",
                        text);
    name->port = (uint16_t)port;
    return 0;
}

static bool from_ipv6_literal(struct sockaddr_in6 *address, const char *host)
{
    char bare[INET6_ADDRSTRLEN];
    const size_t length = strcspn(host, "%");
    if (!lgn_span_copy((struct lgn_span){host, length}, bare, sizeof bare) ||
        inet_pton(AF_INET6, bare, &address->sin6_addr) != 1)
        return false;
    if (host[length] == '%') { /* An unknown scope is dropped, as stock drops every scope. */
        const char *scope = host + length + 1;
        address->sin6_scope_id =
            is_number(scope, 9) ? (uint32_t)strtoul(scope, NULL, 10) : if_nametoindex(scope);
    }
    return true;
}

bool lgn_address_from_literal(struct lgn_address *address, const struct lgn_host_port *name)
{
    const bool is_ipv6 = strchr(name->host, ':') != NULL;
    struct lgn_address parsed = lgn_address_wildcard(is_ipv6 ? AF_INET6 : AF_INET, name->port);
    if (is_ipv6 ? !from_ipv6_literal(&parsed.v6, name->host)
                : inet_pton(AF_INET, name->host, &parsed.v4.sin_addr) != 1)
        return false;
    *address = parsed;
    return true;
}

struct lgn_address lgn_address_wildcard(sa_family_t family, uint16_t port)
{
    struct lgn_address address;
    memset(&address, 0, sizeof address);
    address.any.sa_family = family;
    lgn_address_set_port(&address, port);
    return address;
}

uint16_t lgn_address_port(const struct lgn_address *address)
{
    return ntohs(address->any.sa_family == AF_INET6 ? address->v6.sin6_port : address->v4.sin_port);
}

void lgn_address_set_port(struct lgn_address *address, uint16_t port)
{
    if (address->any.sa_family == AF_INET6)
        address->v6.sin6_port = htons(port);
    else
        address->v4.sin_port = htons(port);
}

bool lgn_address_equals(const struct lgn_address *a, const struct lgn_address *b)
{
    if (a->any.sa_family != b->any.sa_family || lgn_address_port(a) != lgn_address_port(b))
        return false;
    if (a->any.sa_family != AF_INET6)
        return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
    /* The kernel names the scope of a source, where a URI often does not. */
    const bool same_scope = a->v6.sin6_scope_id == b->v6.sin6_scope_id ||
                            a->v6.sin6_scope_id == 0 || b->v6.sin6_scope_id == 0;
    return same_scope && IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

bool lgn_address_is_wildcard(const struct lgn_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
    return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
}

bool lgn_address_is_multicast(const struct lgn_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_MULTICAST(&address->v6.sin6_addr);
    return IN_MULTICAST(ntohl(address->v4.sin_addr.s_addr));
}

int lgn_address_control_group(struct lgn_address *control, const struct lgn_address *data)
{
    struct lgn_address group = *data;
    uint8_t *last = group.any.sa_family == AF_INET6 ? &group.v6.sin6_addr.s6_addr[15]
                                                    : (uint8_t *)&group.v4.sin_addr + 3;
    if (*last % 2 == 0) {
        char text[LGN_ADDRESS_TEXT_MAX];
        return lgn_fail(-EINVAL,
                        "multicast address %s must end in an odd number; the next one up carries "
                        "its control frames",
                        lgn_address_format(data, text));
    }
    ++*last;
    *control = group;
    return 0;
}

const char *lgn_address_format(const struct lgn_address *address, char text[LGN_ADDRESS_TEXT_MAX])
{
    char host[INET6_ADDRSTRLEN];
    const unsigned port = lgn_address_port(address);
    if (address->any.sa_family == AF_INET6)
        lgn_format(text, LGN_ADDRESS_TEXT_MAX, "[%s]:%u",
                   inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host), port);
    else
        lgn_format(text, LGN_ADDRESS_TEXT_MAX, "%s:%u",
                   inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host), port);
    return text;
}
