#include "driver/driver.h"

#include <stdlib.h>

#include "driver/conductor.h"
#include "driver/receive/receiver.h"
#include "driver/send/sender.h"

struct lgn_driver {
    struct lgn_driver_config config;
    struct lgn_directory directory;
    struct lgn_agent_context sender, receiver;
    struct lgn_driver_conductor conductor;
    struct lgn_space space;
    struct lgn_agent_command opening_gate;
};

static int adopt_config(struct lgn_driver *driver, const struct lgn_driver_config *given)
{
    struct lgn_driver_config *config = &driver->config;
    *config = *given;
    if (!config->network)
        config->network = lgn_system_network();
    struct lgn_streams *streams = &driver->conductor.streams;
    struct lgn_flow_config flow;
    if (lgn_driver_config_check(config) < 0 ||
        lgn_flow_params_parse(&flow, config, NULL, true) < 0 ||
        lgn_port_range_parse(&streams->send_endpoints.ports, "aeron.sender.wildcard.port.range",
                             config->sender_port_range) < 0 ||
        lgn_port_range_parse(&streams->receive_endpoints.ports,
                             "aeron.receiver.wildcard.port.range", config->receiver_port_range) < 0)
        return -EINVAL;
    return 0;
}

static int open_directory(struct lgn_driver *driver, struct lgn_time now)
{
    struct lgn_directory *directory = &driver->directory;
    int rc = lgn_directory_take(directory, now);
    driver->config.dir = directory->path;
    if (rc == 0)
        rc = lgn_space_plan(&driver->space, directory, &driver->config);
    if (rc == 0)
        rc = lgn_directory_create_files(directory, now);
    if (rc == 0)
        lgn_space_reserve(directory->path);
    return rc;
}

static int open_agents(struct lgn_driver *driver, struct lgn_time now)
{
    struct lgn_directory *directory = &driver->directory;
    struct lgn_agent_context *conductor = &driver->conductor.context.agent;
    *conductor = (struct lgn_agent_context){.config = &driver->config,
                                            .cnc = &directory->cnc,
                                            .counters = directory->cnc.counters,
                                            .conductor = conductor,
                                            .doorbell = &directory->doorbell,
                                            .now = now};
    driver->sender = driver->receiver = *conductor;
    int rc = lgn_sender_open(&driver->sender);
    if (rc == 0)
        rc = lgn_receiver_open(&driver->receiver);
    if (rc == 0)
        rc = lgn_driver_conductor_open(&driver->conductor, directory, &driver->space,
                                       &driver->sender, &driver->receiver);
    return rc;
}

int lgn_driver_open(struct lgn_driver **opened, const struct lgn_driver_config *config,
                    struct lgn_time now)
{
    struct lgn_driver *driver = calloc(1, sizeof *driver);
    if (!driver)
        return lgn_fail_no_memory();
    driver->directory = (struct lgn_directory){.config = &driver->config, .lock = -1};
    int rc = adopt_config(driver, config);
    if (rc == 0)
        rc = open_directory(driver, now);
    if (rc == 0)
        rc = open_agents(driver, now);
    if (rc < 0) {
        lgn_driver_close(driver);
        return rc;
    }
    lgn_cnc_publish(&driver->directory.cnc);
    *opened = driver;
    return 0;
}

void lgn_driver_close(struct lgn_driver *driver)
{
    if (!driver)
        return;
    lgn_driver_conductor_close(&driver->conductor);
    lgn_agent_context_close(&driver->sender);
    lgn_agent_context_close(&driver->receiver);
    lgn_directory_leave(&driver->directory);
    free(driver);
}

const struct lgn_agent *lgn_driver_agent(struct lgn_driver *driver, enum lgn_driver_role role)
{
    if (role == LGN_CONDUCTOR)
        return &driver->conductor.context.agent.duty_cycle;
    return role == LGN_SENDER ? &driver->sender.duty_cycle : &driver->receiver.duty_cycle;
}

struct lgn_doorbell *lgn_driver_doorbell(struct lgn_driver *driver)
{
    return &driver->directory.doorbell;
}

struct lgn_cnc *lgn_driver_cnc(struct lgn_driver *driver)
{
    return &driver->directory.cnc;
}

const struct lgn_driver_config *lgn_driver_settings(const struct lgn_driver *driver)
{
    return &driver->config;
}

int64_t lgn_driver_first_start(const struct lgn_driver *driver)
{
    return driver->directory.first_start_ns;
}

bool lgn_driver_is_short_of_space(const struct lgn_driver *driver)
{
    return driver->space.is_short;
}

int lgn_driver_check_directory(const struct lgn_driver *driver)
{
    return lgn_directory_check(&driver->directory);
}

void lgn_driver_close_gate(struct lgn_driver *driver)
{
    atomic_store(&driver->conductor.context.is_gated, true);
}

/* As a command, since the conductor goes back to the waiting clients after any. */
static void open_gate(struct lgn_agent_command *command)
{
    struct lgn_conductor_context *context =
        &LGN_CONTAINER_OF(command, struct lgn_driver, opening_gate)->conductor.context;
    atomic_store(&context->is_gated, atomic_load(&context->is_stopping));
}

void lgn_driver_open_gate(struct lgn_driver *driver)
{
    lgn_agent_post(&driver->conductor.context.agent, &driver->opening_gate, open_gate);
}

void lgn_driver_begin_stopping(struct lgn_driver *driver)
{
    atomic_store(&driver->conductor.context.is_stopping, true);
    lgn_driver_close_gate(driver);
}

void lgn_driver_on_terminate(struct lgn_driver *driver, void (*handler)(void *context),
                             void *context)
{
    driver->conductor.context.on_terminate = handler;
    driver->conductor.context.terminate_context = context;
}
