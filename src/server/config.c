#include "server/config.h"

#include "archive/config_check.h"
#include "base/error.h"
#include "driver/net/address.h"

void lgn_server_config_init(struct lgn_server_config *config)
{
    const struct lgn_thread_config anywhere = {.cpu = -1};
    *config = (struct lgn_server_config){
        .log_level = "info",
        .log_format = "plain",
        .conductor = anywhere,
        .sender = anywhere,
        .receiver = anywhere,
        .network = anywhere,
        .shared = anywhere,
        .archive_conductor = anywhere,
        .recorder = anywhere,
        .replayer = anywhere,
        .io_uring = true,
        .udp_offload = true,
    };
    lgn_driver_config_init(&config->driver);
    lgn_archive_config_init(&config->archive);
}

bool lgn_server_has_driver(const struct lgn_server_config *config)
{
    return !config->only || strcmp(config->only, "driver") == 0;
}

bool lgn_server_has_archive(const struct lgn_server_config *config)
{
    return !config->only || strcmp(config->only, "archive") == 0;
}

int lgn_server_config_loss(const struct lgn_server_config *config, struct lgn_loss_config *loss)
{
    *loss = (struct lgn_loss_config){0};
    for (int path = 0; path < LGN_LOSS_PATH_COUNT; path++) {
        const bool receives = path == LGN_LOSS_RECEIVE_DATA || path == LGN_LOSS_RECEIVE_CONTROL;
        if (receives ? config->debug_receive : config->debug_send)
            loss->random[path] = config->debug_loss[path];
    }
    if (config->incoming_loss.rate > 0) {
        loss->random[LGN_LOSS_RECEIVE_DATA] = config->incoming_loss;
        loss->random[LGN_LOSS_SEND_CONTROL] = config->incoming_loss;
    }
    return lgn_loss_parse_interceptors(loss, &config->interceptors);
}

int lgn_server_config_check(const struct lgn_server_config *config)
{
    struct lgn_host_port http;
    if (config->http && lgn_host_port_parse(&http, config->http) < 0)
        return lgn_fail(-EINVAL, "--http: %s", lgn_errmsg());
    struct lgn_loss_config loss;
    if (lgn_server_has_driver(config) &&
        (lgn_driver_config_check(&config->driver) < 0 || lgn_server_config_loss(config, &loss) < 0))
        return -EINVAL;
    return lgn_server_has_archive(config) ? lgn_archive_config_check(&config->archive) : 0;
}
