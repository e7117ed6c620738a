/* The kernel's network, put together from its parts. It has no state of its own. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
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

static int open_poller(struct lgn_network *network, struct lgn_poller **poller)
{
    (void)network;
    return lgn_kernel_open_poller(poller);
}

/* Stock prefers IPv4 too, so both ends take `localhost` for the same address. */
static int resolve(struct lgn_network *network, const struct lgn_host_port *name,
                   struct lgn_address *address)
{
    (void)network;
    return lgn_kernel_resolve(name, AF_INET, address);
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

static const struct lgn_network_ops network_ops = {open_socket, open_poller, resolve,
                                                   find_interface};

int32_t lgn_kernel_buffer_setting(const char *name)
{
    char path[64], text[32] = "";
    lgn_format(path, sizeof path, "/proc/sys/net/core/%s", name);
    FILE *file = fopen(path, "re");
    const bool is_read = file && fgets(text, sizeof text, file);
    if (file)
        (void)fclose(file);
    return is_read ? (int32_t)strtol(text, NULL, 10) : 0;
}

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
