/* What the command line uses of the server, beyond its public API. */
#pragma once

#include "server/config.h"
#include <longeron/server.h>

/* Copies `config`, whose text must outlive the server. */
int lgn_server_open(struct lgn_server **server, const struct lgn_server_config *config);

/* Logs the one line that says where the server listens and stores. */
void lgn_server_announce(const struct lgn_server *server);
