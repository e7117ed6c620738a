#include "monitor/http/http.h"

#include <dlfcn.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/fork.h"
#include "monitor/diagnosis/checks.h"
#include "monitor/http/metrics.h"
#include "monitor/http/state.h"
#include "monitor/role.h"

#define DRIVER_TIMEOUT_NS (10 * LGN_SECOND)
/* Rates over less than this would be noise, and many viewers should cost no more than one. */
#define LOOK_INTERVAL_NS (500 * LGN_MS)
enum { CONNECTIONS_MAX = 256, DESCRIPTORS_PER_CONNECTION = 8, SILENCE_TIMEOUT_S = 10 };

/* libmicrohttpd, loaded only when HTTP is asked for: it brings a TLS library with it, which would
 * cost every command time to start, and every server memory. */

struct mhd {
    __typeof__(MHD_start_daemon) *start_daemon;
    __typeof__(MHD_stop_daemon) *stop_daemon;
    __typeof__(MHD_create_response_from_buffer) *create_response_from_buffer;
    __typeof__(MHD_add_response_header) *add_response_header;
    __typeof__(MHD_queue_response) *queue_response;
    __typeof__(MHD_destroy_response) *destroy_response;
};

#define LOAD(name) load(library, "MHD_" #name, &mhd->name)

static bool load(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

/* The library stays loaded for the life of the process. */
static int load_library(struct mhd *mhd)
{
    void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW | RTLD_LOCAL);
    if (library && LOAD(start_daemon) && LOAD(stop_daemon) && LOAD(create_response_from_buffer) &&
        LOAD(add_response_header) && LOAD(queue_response) && LOAD(destroy_response))
        return 0;
    return lgn_fail(-ELIBACC, "--http needs libmicrohttpd: %s; install libmicrohttpd12", dlerror());
}

struct lgn_http {
    struct mhd mhd;
    struct MHD_Daemon *daemon;
    int listener, port;
    int (*check_health)(const void *context);
    const void *context;
    struct lgn_watch watch;
    struct lgn_newest_recordings newest;
};

static int look(struct lgn_http *http)
{
    const bool is_fresh =
        http->watch.flows && lgn_monotonic_ns() - http->watch.looked_ns < LOOK_INTERVAL_NS;
    return is_fresh ? 0 : lgn_watch_look(&http->watch);
}

/* The status page: page.html, built in. */

extern const char lgn_page_html[];
__asm__(".pushsection .rodata\n"
        ".global lgn_page_html\n"
        ".hidden lgn_page_html\n"
        "lgn_page_html:\n"
        ".incbin \"monitor/http/page.html\"\n"
        ".byte 0\n"
        ".popsection\n");

static int write_page(struct lgn_http *http, FILE *body)
{
    (void)http;
    (void)fputs(lgn_page_html, body);
    return 0;
}

static int write_state(struct lgn_http *http, FILE *body)
{
    const int rc = look(http);
    if (rc < 0)
        return rc;
    lgn_newest_recordings_refresh(&http->newest, http->watch.archive_dir, http->watch.looked_ns);
    return lgn_state_write(&http->watch, &http->newest, body);
}

static int write_metrics(struct lgn_http *http, FILE *body)
{
    const int rc = look(http);
    if (rc == 0)
        lgn_metrics_write(&http->watch, body);
    return rc;
}

static int look_closely(struct lgn_http *http)
{
    int rc = http->check_health(http->context);
    if (rc == 0)
        rc = look(http);
    return rc < 0 ? rc : lgn_watch_settle(&http->watch, false);
}

static int write_health(struct lgn_http *http, FILE *body)
{
    int rc = look_closely(http);
    if (rc < 0)
        return rc;
    struct lgn_diagnosis diagnosis = {.watch = &http->watch};
    lgn_diagnose_outages(&diagnosis);
    const struct lgn_finding *first = lgn_list_at(&diagnosis.findings, 0);
    if (first)
        rc = lgn_fail(-EIO, "%s: %s %s\n", first->kind, first->problem, first->remedy);
    else if (diagnosis.is_incomplete)
        rc = lgn_fail_no_memory();
    else
        (void)fputs("ok\n", body);
    lgn_list_free_all(&diagnosis.findings);
    return rc;
}

/* An archive that has stopped shows the role that it last had. */
static int find_role(struct lgn_http *http, struct lgn_seen_role *role)
{
    const struct lgn_watch *watch = &http->watch;
    const int rc = look_closely(http);
    if (rc < 0)
        return rc;
    return watch->now.is_running && !lgn_liveness_is_stuck(&watch->driver) &&
                   !lgn_liveness_is_stuck(&watch->archive) &&
                   lgn_seen_role_find(&watch->now, watch->archive_dir, role)
               ? 0
               : lgn_fail(-EIO, "No archive answers here; see /healthz.\n");
}

static int write_primary(struct lgn_http *http, FILE *body)
{
    struct lgn_seen_role role;
    const int rc = find_role(http, &role);
    if (rc < 0)
        return rc;
    const char *doubt = lgn_seen_role_doubt(&role);
    if (doubt)
        return lgn_fail(-EROFS, "%s\n", doubt);
    (void)fputs("primary\n", body);
    return 0;
}

static int write_standby(struct lgn_http *http, FILE *body)
{
    struct lgn_seen_role role;
    const int rc = find_role(http, &role);
    if (rc < 0)
        return rc;
    if (role.is_primary)
        return lgn_fail(-EINVAL, "This archive is a primary.\n");
    if (!role.is_caught_up)
        return lgn_fail(-EAGAIN, "This standby is %s.\n",
                        role.is_connected ? "still catching up" : "not following its primary");
    (void)fputs("standby\n", body);
    return 0;
}

static const char plain[] = "text/plain; charset=utf-8";

static const struct route {
    const char *path, *type;
    int (*write)(struct lgn_http *http, FILE *body);
} routes[] = {
    {"/", "text/html; charset=utf-8", write_page},
    {"/state.json", "application/json", write_state},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", write_metrics},
    {"/healthz", plain, write_health},
    {"/primary", plain, write_primary},
    {"/standby", plain, write_standby},
};

struct reply {
    const struct mhd *mhd;
    struct MHD_Connection *connection;
};

static enum MHD_Result send_body(struct reply to, unsigned status, const char *type,
                                 const char *body, size_t length)
{
    const char *const headers[][2] = {
        {"Content-Type", type},
        {"Allow", "GET, HEAD"},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", "default-src 'none'; script-src 'unsafe-inline'; "
                                    "style-src 'unsafe-inline'; connect-src 'self'; img-src data:"},
    };
    struct MHD_Response *response =
        to.mhd->create_response_from_buffer(length, (void *)body, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    enum MHD_Result result = MHD_YES;
    for (size_t i = 0; result == MHD_YES && i < LGN_COUNT_OF(headers); i++)
        result = to.mhd->add_response_header(response, headers[i][0], headers[i][1]);
    if (result == MHD_YES)
        result = to.mhd->queue_response(to.connection, status, response);
    to.mhd->destroy_response(response);
    return result;
}

static enum MHD_Result send_text(struct reply to, unsigned status, const char *text)
{
    return send_body(to, status, plain, text, strlen(text));
}

static enum MHD_Result serve(struct lgn_http *http, struct reply to, const struct route *route)
{
    char *body = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&body, &length);
    if (!stream)
        return MHD_NO;
    int rc = route->write(http, stream);
    const bool is_whole = !ferror(stream);
    if (fclose(stream) != 0 || !is_whole)
        rc = lgn_fail_no_memory();
    const enum MHD_Result result = rc < 0
                                       ? send_text(to, MHD_HTTP_SERVICE_UNAVAILABLE, lgn_errmsg())
                                       : send_body(to, MHD_HTTP_OK, route->type, body, length);
    free(body);
    return result;
}

/* NOLINTBEGIN(readability-non-const-parameter): the library fixes the signature. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_length, void **request)
{
    (void)version, (void)upload, (void)upload_length, (void)request;
    struct lgn_http *http = context;
    const struct reply to = {&http->mhd, connection};
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return send_text(to, MHD_HTTP_METHOD_NOT_ALLOWED, "This server is read-only; use GET.\n");
    for (size_t i = 0; i < LGN_COUNT_OF(routes); i++)
        if (strcmp(path, routes[i].path) == 0)
            return serve(http, to, &routes[i]);
    return send_text(to, MHD_HTTP_NOT_FOUND,
                     "No such page; try /, /metrics, /healthz, /primary or /standby.\n");
}
/* NOLINTEND(readability-non-const-parameter) */

/* Returns the socket. The library could open it, but would not say why that failed. */
static int listen_on(const struct lgn_http_config *config, int *port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {.v6 = {0}};
    const bool is_v6 = config->address->sa_family == AF_INET6;
    socklen_t length = is_v6 ? sizeof bound.v6 : sizeof bound.v4;
    const int yes = 1;
    const int listener = LGN_CLOSE_ON_FORK(
        socket(config->address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (listener >= 0 && setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
        bind(listener, config->address, length) == 0 && listen(listener, SOMAXCONN) == 0 &&
        getsockname(listener, &bound.any, &length) == 0) {
        *port = ntohs(is_v6 ? bound.v6.sin6_port : bound.v4.sin_port);
        return listener;
    }
    const int rc = lgn_fail(lgn_errno(), "cannot serve HTTP on %s: %s; change --http",
                            config->address_text, strerror(errno));
    lgn_close_marked(listener);
    return rc;
}

/* Visitors beyond this wait in the kernel, so they cannot take the recorder's descriptors. */
static unsigned connection_limit(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    const rlim_t share = files.rlim_cur / DESCRIPTORS_PER_CONNECTION;
    return share > CONNECTIONS_MAX ? CONNECTIONS_MAX : (unsigned)share + 1;
}

static int start_daemon(struct lgn_http *http, const struct lgn_http_config *config)
{
    const int listener = http->listener = listen_on(config, &http->port);
    if (listener < 0)
        return listener;
    /* The library's thread inherits this mask, which leaves signals to the program's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    http->daemon = http->mhd.start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, http,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, connection_limit(),
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_TIMEOUT_S, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    /* Whether a failed start has closed the socket is not defined, so it is left alone. */
    if (!http->daemon)
        lgn_fork_unmark(listener);
    return http->daemon ? 0
                        : lgn_fail(-EAGAIN, "cannot start the HTTP thread; check the limits on "
                                            "threads, open files and memory");
}

int lgn_http_start(struct lgn_http **http, const struct lgn_http_config *config)
{
    struct lgn_http *made = calloc(1, sizeof *made);
    if (!made)
        return lgn_fail_no_memory();
    made->check_health = config->check_health;
    made->context = config->context;
    made->watch.dir = config->dir;
    made->watch.driver_timeout_ns = DRIVER_TIMEOUT_NS;
    int rc =
        config->archive_dir ? lgn_path_absolute(made->watch.archive_dir, config->archive_dir) : 0;
    if (rc == 0)
        rc = load_library(&made->mhd);
    if (rc == 0)
        rc = start_daemon(made, config);
    if (rc == 0)
        *http = made;
    else
        free(made);
    return rc;
}

int lgn_http_port(const struct lgn_http *http)
{
    return http->port;
}

void lgn_http_stop(struct lgn_http *http)
{
    if (!http)
        return;
    lgn_fork_unmark(http->listener); /* The library closes it. */
    http->mhd.stop_daemon(http->daemon);
    lgn_watch_free(&http->watch);
    json_decref(http->newest.entries);
    free(http);
}
