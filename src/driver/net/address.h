/* An IPv4 or IPv6 address with its port. Zero is "no address". */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

enum { LGN_ADDRESS_TEXT_MAX = 64, LGN_HOST_MAX = 256 };

struct lgn_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

/* `host:port`, `[ipv6]:port` or `[ipv6%scope]:port`, before any lookup. */
struct lgn_host_port {
    char host[LGN_HOST_MAX];
    uint16_t port;
};

/* Fails with -EINVAL and a message that shows the right form. */
int lgn_host_port_parse(struct lgn_host_port *name, const char *text);

/* True if the host is a numeric address, which needs no lookup. */
bool lgn_address_from_literal(struct lgn_address *address, const struct lgn_host_port *name);

static inline bool lgn_is_address(const struct lgn_address *address)
{
    return address->any.sa_family != AF_UNSPEC;
}

struct lgn_address lgn_address_wildcard(sa_family_t family, uint16_t port);
uint16_t lgn_address_port(const struct lgn_address *address);
void lgn_address_set_port(struct lgn_address *address, uint16_t port);
bool lgn_address_equals(const struct lgn_address *a, const struct lgn_address *b);
bool lgn_address_is_wildcard(const struct lgn_address *address);
bool lgn_address_is_multicast(const struct lgn_address *address);

/* The control group of a multicast data group. Fails if the data group's last byte is even. */
int lgn_address_control_group(struct lgn_address *control, const struct lgn_address *data);

/* Writes `a.b.c.d:port` or `[v6]:port`, and returns `text`. */
const char *lgn_address_format(const struct lgn_address *address, char text[LGN_ADDRESS_TEXT_MAX]);
