/* An HTTP client, over libcurl. That is loaded by the first client to open, since it brings a TLS
 * library with it, which would cost every command time to start, and every server memory.
 *
 * It uses no proxy and follows no redirect, so requests go only where they were addressed.
 * Thread: one at a time, but for lgn_http_client_interrupt().
 */
#pragma once

#include "base/span.h"

struct lgn_http_client;

/* PEM files, or NULL. Each new connection reads them. With no `ca`, the system's are trusted. */
struct lgn_tls_files {
    const char *ca, *cert, *key;
};

struct lgn_http_request {
    const char *url;
    const char *const *headers; /* Ends with NULL. */
    struct lgn_span body;
    int64_t timeout_ns;
};

/* A request that may take any time, so long as it moves. */
struct lgn_http_transfer {
    const char *method; /* GET, HEAD, PUT or DELETE. */
    const char *url;
    const char *const *headers; /* Ends with NULL. */
    const char *ca;             /* If set, it replaces the client's from now on. */
    int64_t stall_ns;           /* The longest that a kibibyte may take, either way. */

    /* The body of a PUT. `read` gives exactly those bytes, or fails. */
    int64_t length;
    int (*read)(void *context, void *bytes, int64_t length, int64_t offset);
    void *context;

    void *into; /* If set, where the body of a 2xx goes. */
    size_t capacity;
};

struct lgn_http_response {
    int status;
    struct lgn_span body, headers; /* They last until the next request. */
    int read_failure;              /* What a transfer's `read` returned, if it failed. */
};

/* A response's body may have up to `body_max` bytes. */
int lgn_http_client_open(struct lgn_http_client **client, const struct lgn_tls_files *tls,
                         size_t body_max);

/* Returns 0 whatever the status, or else -ETIMEDOUT, -EINTR, -EPROTO if TLS failed, or
 * -EHOSTUNREACH. The text gives only the cause, and is the same each time for the same cause. */
int lgn_http_client_post(struct lgn_http_client *client, const struct lgn_http_request *request,
                         struct lgn_http_response *response);

/* As that, or -ENODATA if `read` failed. */
int lgn_http_client_transfer(struct lgn_http_client *client,
                             const struct lgn_http_transfer *transfer,
                             struct lgn_http_response *response);

/* The value of one of a response's headers. It is empty if there is none. */
struct lgn_span lgn_http_header(struct lgn_span headers, const char *name);

/* Makes the request in progress fail with -EINTR, or else the next one. */
void lgn_http_client_interrupt(struct lgn_http_client *client);

/* NULL is fine. */
void lgn_http_client_close(struct lgn_http_client *client);
