#include "server/config.h"

#include <jansson.h>
#include <stdlib.h>

#include "archive/config_check.h"
#include "archive/standing/definition.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/log_writer.h"
#include "base/text.h"
#include "driver/channel/params.h"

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

int lgn_server_check_recording(const char *text)
{
    struct lgn_standing_definition definition;
    int rc = lgn_standing_definition_parse(&definition, lgn_span_of(text));
    if (rc < 0)
        return rc;
    rc = lgn_sub_channel_check(definition.stripped_channel);
    lgn_standing_definition_free(&definition);
    return rc;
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

static const char *const level_names[] = {[LGN_LOG_DEBUG] = "debug",
                                          [LGN_LOG_INFO] = "info",
                                          [LGN_LOG_WARNING] = "warning",
                                          [LGN_LOG_ERROR] = "error",
                                          [LGN_LOG_OFF] = "off"};
static bool is_json;

static void write_json(void *context, enum lgn_log_level level, const char *text)
{
    (void)context;
    char escaped[4096];
    json_t *event = json_pack("{ss ss ss}", "time", lgn_time_text(lgn_epoch_ns() / LGN_MS).text,
                              "level", level_names[level], "message",
                              lgn_escape(lgn_span_of(text), escaped, sizeof escaped));
    char *line = json_dumps(event, JSON_COMPACT);
    if (line)
        lgn_log_write_line(line, level == LGN_LOG_ERROR);
    free(line);
    json_decref(event);
}

void lgn_logging_apply(const struct lgn_server_config *config)
{
    is_json = strcmp(config->log_format, "json") == 0;
    for (size_t level = 0; level < LGN_COUNT_OF(level_names); level++)
        if (strcmp(config->log_level, level_names[level]) == 0)
            lgn_log_configure((enum lgn_log_level)level, is_json ? write_json : NULL, NULL);
}

bool lgn_logging_is_json(void)
{
    return is_json;
}
