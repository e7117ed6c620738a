/* Sets up the process's log as the settings ask. Call it before any thread logs. */
#pragma once

#include "server/config.h"

void lgn_logging_apply(const struct lgn_server_config *config);
bool lgn_logging_is_json(void);
