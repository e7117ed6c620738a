#include "server/logging.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/log_writer.h"
#include "base/text.h"
#include "monitor/calendar.h"

static const char *const level_names[] = {[LGN_LOG_DEBUG] = "debug",
                                          [LGN_LOG_INFO] = "info",
                                          [LGN_LOG_WARNING] = "warning",
                                          [LGN_LOG_ERROR] = "error",
                                          [LGN_LOG_OFF] = "off"};
static bool is_json;

static void write_json(void *context, enum lgn_log_level level, const char *text)
{
    (void)context;
    char time[LGN_TIME_TEXT_MAX], escaped[4096];
    json_t *event = json_pack("{ss ss ss}", "time", lgn_format_time(lgn_epoch_ns() / LGN_MS, time),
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
