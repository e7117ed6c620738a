/* Serves /metrics, the health checks and the status page.
 *
 * Invariant: it reads only what an outside monitor could, and shares no lock with the agents, so no
 * HTTP client can delay a message. Thread: its own, but for starting and stopping.
 */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

struct lgn_http;

struct lgn_http_config {
    const struct sockaddr *address;
    const char *address_text; /* For messages. */
    const char *dir;          /* The driver's. It must outlive the HTTP server. */
    const char *archive_dir;  /* NULL if no archive runs here. */
    /* Fails, with a text, if the server can no longer do its job. */
    int (*check_health)(const void *context);
    const void *context;
};

#ifndef LONGERON_NO_HTTP
int lgn_http_start(struct lgn_http **http, const struct lgn_http_config *config);
int lgn_http_port(const struct lgn_http *http);

/* NULL is fine. */
void lgn_http_stop(struct lgn_http *http);
#else
/* The Python package embeds only a driver, so it is built without libmicrohttpd. */
#define lgn_http_start(http, config) ((void)(config), lgn_fail(-ENOTSUP, "this build has no HTTP"))
#define lgn_http_port(http) 0
#define lgn_http_stop(http) ((void)(http))
#endif
