#include "driver/driver.h"

#include <stdlib.h>

#include "driver/agents.h"
#include "driver/channel/endpoint.h"
#include "driver/core/directory.h"
#include "driver/gossip/gossip.h"

static int adopt_config(struct lgn_driver *driver, const struct lgn_driver_config *given)
{
    struct lgn_driver_config *config = &driver->config;
    *config = *given;
    if (!config->network)
        config->network = lgn_system_network();
    driver->random.state = config->seed != 0 ? (uint64_t)config->seed : lgn_random_seed();
    driver->next_session_id = (int32_t)lgn_random_next(&driver->random);
    driver->next_receiver_number = (uint32_t)lgn_random_next(&driver->random);

    driver->os_default_sndbuf = lgn_kernel_buffer_setting("wmem_default");
    driver->os_max_sndbuf = lgn_kernel_buffer_setting("wmem_max");
    driver->os_default_rcvbuf = lgn_kernel_buffer_setting("rmem_default");
    driver->os_max_rcvbuf = lgn_kernel_buffer_setting("rmem_max");

    struct lgn_flow_config flow;
    if (lgn_driver_config_check(config) < 0 ||
        lgn_flow_params_parse(&flow, config, NULL, true) < 0 ||
        lgn_port_range_parse(&driver->sender_ports, "aeron.sender.wildcard.port.range",
                             config->sender_port_range) < 0 ||
        lgn_port_range_parse(&driver->receiver_ports, "aeron.receiver.wildcard.port.range",
                             config->receiver_port_range) < 0)
        return -EINVAL;
    return 0;
}

static int set_up(struct lgn_driver *driver, const struct lgn_driver_config *config,
                  struct lgn_time now)
{
    int rc = adopt_config(driver, config);
    if (rc == 0)
        rc = lgn_directory_take(driver, now);
    if (rc == 0)
        rc = lgn_counter_allocator_init(&driver->allocator, &driver->cnc.counters,
                                        config->counter_rest_ns);
    if (rc == 0)
        rc = lgn_agents_open(driver, now);
    if (rc == 0)
        rc = lgn_gauges_add_system(driver);
    if (rc == 0 && config->resolver_interface)
        rc = lgn_gossip_open(&driver->gossip, driver);
    if (rc < 0)
        return rc;
    lgn_cnc_faults_start(driver);
    lgn_cnc_publish(&driver->cnc);
    return 0;
}

int lgn_driver_open(struct lgn_driver **opened, const struct lgn_driver_config *config,
                    struct lgn_time now)
{
    struct lgn_driver *driver = calloc(1, sizeof *driver);
    if (!driver)
        return lgn_fail_no_memory();
    driver->dir_lock = -1;
    const int rc = set_up(driver, config, now);
    if (rc < 0) {
        lgn_driver_close(driver);
        return rc;
    }
    *opened = driver;
    return 0;
}

void lgn_driver_close(struct lgn_driver *driver)
{
    if (!driver)
        return;
    lgn_agents_close(driver);
    struct lgn_list *const lists[] = {&driver->clients,        &driver->subs,
                                      &driver->pubs,           &driver->images,
                                      &driver->send_endpoints, &driver->receive_endpoints,
                                      &driver->watched_names,  &driver->lanes};
    for (size_t i = 0; i < LGN_COUNT_OF(lists); i++)
        lgn_list_free(lists[i]);
    lgn_map_free(&driver->warned);
    lgn_counter_allocator_free(&driver->allocator);
    lgn_directory_leave(driver);
    free(driver->space_watch);
    free(driver);
}

const struct lgn_agent *lgn_driver_agent(struct lgn_driver *driver, enum lgn_driver_role role)
{
    if (role == LGN_CONDUCTOR)
        return &driver->conductor.agent;
    return role == LGN_SENDER ? &driver->sender.agent : &driver->receiver.agent;
}

struct lgn_doorbell *lgn_driver_doorbell(struct lgn_driver *driver)
{
    return &driver->doorbell;
}

struct lgn_cnc *lgn_driver_cnc(struct lgn_driver *driver)
{
    return &driver->cnc;
}

const struct lgn_driver_config *lgn_driver_settings(const struct lgn_driver *driver)
{
    return &driver->config;
}

bool lgn_driver_is_short_of_space(const struct lgn_driver *driver)
{
    return driver->short_of_space;
}

void lgn_driver_on_terminate(struct lgn_driver *driver, void (*handler)(void *context),
                             void *context)
{
    driver->on_terminate = handler;
    driver->terminate_context = context;
}
