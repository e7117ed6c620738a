/* The kernel's network, put together from its parts. It has no state of its own. */
#include <net/if.h>
#include <netdb.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"
#include "driver/net/kernel.h"

struct kernel_network {
    struct lgn_network base;
    bool offload;
};

static int open_socket(struct lgn_network *network, const struct lgn_socket_spec *spec,
                       struct lgn_socket **socket)
{
    return lgn_kernel_open_socket(spec, ((struct kernel_network *)network)->offload, socket);
}

/* Chooses the local interface that a URI's `interface` parameter describes.
 *
 * Thread: a worker's, since a host name may need a lookup.
 */

enum { QUERY_TEXT_MAX = LGN_HOST_MAX + 16 };

/* An interface by name, or else any with an address in a subnet. */
struct query {
    char name[IF_NAMESIZE];
    struct lgn_address subnet; /* Also holds the family and the port. */
    int prefix_bits;
};

/* Takes an address of the `preferred` family if the name has one. */
static int look_up(const struct lgn_host_port *name, sa_family_t preferred,
                   struct lgn_address *address)
{
    if (lgn_address_from_literal(address, name))
        return 0;

    const struct addrinfo hints = {.ai_socktype = SOCK_DGRAM};
    struct addrinfo *found = NULL;
    const int rc = getaddrinfo(name->host, NULL, &hints, &found);
    if (rc != 0)
        return lgn_fail(-EHOSTUNREACH, "cannot resolve host \"%s\": %s; check its spelling",
                        name->host, rc == EAI_SYSTEM ? strerror(errno) : gai_strerror(rc));

    const struct addrinfo *chosen = found;
    for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next)
        if (chosen->ai_family != preferred && each->ai_family == preferred)
            chosen = each;
    *address = lgn_address_wildcard(AF_UNSPEC, 0);
    memcpy(address, chosen->ai_addr, chosen->ai_addrlen);
    lgn_address_set_port(address, name->port);
    freeaddrinfo(found);
    return 0;
}

static int address_bits(sa_family_t family)
{
    return family == AF_INET6 ? 128 : 32;
}

static int bit_of(const struct sockaddr *address, sa_family_t family, int index)
{
    const uint8_t *bytes = family == AF_INET6
                               ? ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr
                               : (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
    return bytes[index / 8] >> (7 - index % 8) & 1;
}

static int malformed(const char *text)
{
    return lgn_fail(-EINVAL,
                    "interface=%s is malformed; write host[:port][/prefix], "
                    "[ipv6][:port][/prefix] or {name}[:port]",
                    text);
}

/* Parses `text` as a host and port, where the port may be left out. */
static bool parse_host(struct lgn_host_port *name, struct lgn_span text)
{
    char whole[QUERY_TEXT_MAX];
    if (!lgn_span_copy(text, whole, sizeof whole))
        return false;
    return lgn_host_port_parse(name, whole) == 0 ||
           (lgn_format(whole, sizeof whole, "%.*s:0", LGN_SPAN_ARGS(text)) &&
            lgn_host_port_parse(name, whole) == 0);
}

static int parse_name_query(struct query *query, const char *text)
{
    const struct lgn_span name = {text + 1, strcspn(text + 1, "}")};
    const char *rest = name.bytes + name.length;
    int64_t port = 0;
    if (*rest++ != '}' || name.length == 0 || !lgn_span_copy(name, query->name, sizeof query->name))
        return malformed(text);
    if (*rest && (*rest != ':' || lgn_parse_integer(rest + 1, &port) < 0))
        return malformed(text);
    if (port < 0 || port > UINT16_MAX)
        return malformed(text);
    lgn_address_set_port(&query->subnet, (uint16_t)port);
    return 0;
}

static int parse_subnet_query(struct query *query, const char *text)
{
    const size_t length = strcspn(text, "/");
    struct lgn_host_port name;
    if (!parse_host(&name, (struct lgn_span){text, length}))
        return malformed(text);
    const int rc = look_up(&name, query->subnet.any.sa_family, &query->subnet);
    if (rc < 0)
        return rc;

    const int all_bits = address_bits(query->subnet.any.sa_family);
    int64_t bits = lgn_address_is_wildcard(&query->subnet) ? 0 : all_bits;
    if (text[length] && lgn_parse_integer(text + length + 1, &bits) < 0)
        return malformed(text);
    if (bits < 0 || bits > all_bits)
        return malformed(text);
    query->prefix_bits = (int)bits;
    return 0;
}

static bool matches(const struct query *query, const struct ifaddrs *candidate)
{
    const sa_family_t family = query->subnet.any.sa_family;
    if (!candidate->ifa_addr || candidate->ifa_addr->sa_family != family ||
        !(candidate->ifa_flags & IFF_UP))
        return false;
    if (query->name[0])
        return strcmp(query->name, candidate->ifa_name) == 0;
    for (int i = 0; i < query->prefix_bits; i++)
        if (bit_of(candidate->ifa_addr, family, i) != bit_of(&query->subnet.any, family, i))
            return false;
    return true;
}

/* Multicast beats loopback, which beats neither. Then a routable address wins, and then the
 * longest netmask. */
static int rank(const struct ifaddrs *candidate)
{
    const sa_family_t family = candidate->ifa_addr->sa_family;
    int kind = candidate->ifa_flags & IFF_MULTICAST ? 2 : 0;
    if (candidate->ifa_flags & IFF_LOOPBACK)
        kind = 1;
    const bool link_local =
        family == AF_INET6 &&
        IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)candidate->ifa_addr)->sin6_addr);
    int mask_bits = 0;
    for (int i = 0; candidate->ifa_netmask && i < address_bits(family); i++)
        mask_bits += bit_of(candidate->ifa_netmask, family, i);
    return (kind * 2 + !link_local) * 256 + mask_bits;
}

static const struct ifaddrs *best_match(const struct query *query, const struct ifaddrs *candidates)
{
    const struct ifaddrs *best = NULL;
    for (const struct ifaddrs *each = candidates; each; each = each->ifa_next)
        if (matches(query, each) && (!best || rank(each) > rank(best)))
            best = each;
    return best;
}

int lgn_interface_choose(const struct ifaddrs *candidates, const char *text, sa_family_t family,
                         struct lgn_interface *interface)
{
    struct query query = {.subnet = lgn_address_wildcard(family ? family : AF_INET, 0)};
    if (text) {
        const int rc =
            text[0] == '{' ? parse_name_query(&query, text) : parse_subnet_query(&query, text);
        if (rc < 0)
            return rc;
    }
    const struct ifaddrs *best = best_match(&query, candidates);
    if (!best)
        return lgn_fail(
            -ENODEV, "no %s interface that is up matches interface=%s; see `ip address`",
            query.subnet.any.sa_family == AF_INET6 ? "IPv6" : "IPv4", text ? text : "(any)");

    *interface = (struct lgn_interface){query.subnet, if_nametoindex(best->ifa_name)};
    /* A wildcard that the user wrote stays one, so that a unicast socket follows the routes. */
    if (!text || query.name[0] || !lgn_address_is_wildcard(&query.subnet)) {
        memcpy(&interface->address, best->ifa_addr, lgn_address_length(&query.subnet));
        lgn_address_set_port(&interface->address, lgn_address_port(&query.subnet));
    }
    return 0;
}

/* Stock prefers IPv4 too, so both ends take `localhost` for the same address. */
static int resolve(struct lgn_network *network, const struct lgn_host_port *name,
                   struct lgn_address *address)
{
    (void)network;
    return look_up(name, AF_INET, address);
}

static int find_interface(struct lgn_network *network, const char *text, sa_family_t family,
                          struct lgn_interface *interface)
{
    (void)network;
    struct ifaddrs *candidates = NULL;
    if (getifaddrs(&candidates) < 0)
        return lgn_fail(lgn_errno(), "cannot list network interfaces: %s", strerror(errno));
    const int rc = lgn_interface_choose(candidates, text, family, interface);
    freeifaddrs(candidates);
    return rc;
}

static const struct lgn_network_ops network_ops = {open_socket, lgn_kernel_open_poller, resolve,
                                                   find_interface};

struct lgn_network *lgn_system_network(void)
{
    static struct kernel_network network = {{&network_ops, &network.base}, .offload = true};
    return &network.base;
}

struct lgn_network *lgn_system_network_without_offload(void)
{
    static struct kernel_network network = {{&network_ops, &network.base}, .offload = false};
    return &network.base;
}
