#include "store/http/client.h"

#include "base/error.h"

#ifndef LONGERON_NO_HTTP
#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"

struct libcurl {
    __typeof__(curl_global_init) *global_init;
    __typeof__(curl_easy_init) *easy_init;
    __typeof__(curl_easy_setopt) *easy_setopt;
    __typeof__(curl_easy_getinfo) *easy_getinfo;
    __typeof__(curl_easy_strerror) *easy_strerror;
    __typeof__(curl_easy_cleanup) *easy_cleanup;
    __typeof__(curl_multi_init) *multi_init;
    __typeof__(curl_multi_add_handle) *multi_add_handle;
    __typeof__(curl_multi_perform) *multi_perform;
    __typeof__(curl_multi_poll) *multi_poll;
    __typeof__(curl_multi_wakeup) *multi_wakeup;
    __typeof__(curl_multi_info_read) *multi_info_read;
    __typeof__(curl_multi_remove_handle) *multi_remove_handle;
    __typeof__(curl_multi_cleanup) *multi_cleanup;
    __typeof__(curl_slist_append) *slist_append;
    __typeof__(curl_slist_free_all) *slist_free_all;
};

#define LOAD(name) load(library, "curl_" #name, &curl->name)

static bool load(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

/* The library stays loaded for the life of the process. */
static int load_library(struct libcurl *curl)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (!(library && LOAD(global_init) && LOAD(easy_init) && LOAD(easy_setopt) &&
          LOAD(easy_getinfo) && LOAD(easy_strerror) && LOAD(easy_cleanup) && LOAD(multi_init) &&
          LOAD(multi_add_handle) && LOAD(multi_perform) && LOAD(multi_poll) && LOAD(multi_wakeup) &&
          LOAD(multi_info_read) && LOAD(multi_remove_handle) && LOAD(multi_cleanup) &&
          LOAD(slist_append) && LOAD(slist_free_all)))
        return lgn_fail(-ELIBACC, "cannot load libcurl: %s; install libcurl4", dlerror());
    const CURLcode code = curl->global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK)
        return lgn_fail(-ELIBACC, "cannot start libcurl: %s; install libcurl4 again",
                        curl->easy_strerror(code));
    return 0;
}

struct lgn_http_client {
    struct libcurl curl;
    CURL *easy;
    CURLM *multi; /* It keeps the connections, and can be woken. */
    atomic_bool is_interrupted;
    char error[CURL_ERROR_SIZE];
    size_t length, capacity;
    char body[];
};

#define SET(option, value)                                                                         \
    (client->curl.easy_setopt(client->easy, CURLOPT_##option, value) == CURLE_OK)

static size_t take_body(const char *bytes, size_t size, size_t count, void *context)
{
    struct lgn_http_client *client = context;
    const size_t length = size * count;
    if (length > client->capacity - client->length)
        return 0;
    memcpy(client->body + client->length, bytes, length);
    client->length += length;
    return length;
}

static int close_on_exec(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context;
    (void)purpose;
    return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static bool set_options(struct lgn_http_client *client, const struct lgn_tls_files *tls)
{
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    (void)SET(QUICK_EXIT, 1L); /* Or a request that has timed out still waits for its lookup. */
#endif
    /* Or the system's authorities are trusted too. Some TLS libraries have no such option. */
    if (tls->ca)
        (void)SET(CAPATH, (char *)NULL);
    /* The empty pass phrase keeps OpenSSL from asking for one on the terminal. */
    return SET(NOSIGNAL, 1L) && SET(PROXY, "") && SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           SET(ERRORBUFFER, client->error) && SET(WRITEFUNCTION, take_body) &&
           SET(WRITEDATA, client) && SET(SOCKOPTFUNCTION, close_on_exec) &&
           (!tls->ca || SET(CAINFO, tls->ca)) && SET(SSLCERT, tls->cert) && SET(SSLKEY, tls->key) &&
           SET(KEYPASSWD, "");
}

int lgn_http_client_open(struct lgn_http_client **opened, const struct lgn_tls_files *tls,
                         size_t body_max)
{
    struct lgn_http_client *client = calloc(1, sizeof *client + body_max);
    if (!client)
        return lgn_fail_no_memory();
    client->capacity = body_max;
    int rc = load_library(&client->curl);
    if (rc == 0) {
        client->easy = client->curl.easy_init();
        client->multi = client->curl.multi_init();
        if (!client->easy || !client->multi || !set_options(client, tls))
            rc = lgn_fail(-ELIBACC, "cannot set libcurl up; install one that has TLS, as libcurl4");
    }
    if (rc < 0)
        lgn_http_client_close(client);
    else
        *opened = client;
    return rc;
}

static int fail(const struct lgn_http_client *client, CURLcode code)
{
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        return lgn_fail(-ETIMEDOUT, "no answer in time");
    case CURLE_WRITE_ERROR:
        return lgn_fail(-EHOSTUNREACH, "the answer is too long");
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_BAD_FUNCTION_ARGUMENT: /* A key that cannot be read. */
        return lgn_fail(-EPROTO, "%s", client->error);
    default:
        /* In TLS 1.3 a client learns only by an alert, on reading, that its certificate is bad. */
        if (strstr(client->error, " alert "))
            return lgn_fail(-EPROTO, "%s", client->error);
        return lgn_fail(-EHOSTUNREACH, "%s", client->curl.easy_strerror(code));
    }
}

static int transfer(struct lgn_http_client *client)
{
    const struct libcurl *curl = &client->curl;
    for (;;) {
        int count = 0;
        if (atomic_exchange(&client->is_interrupted, false))
            return lgn_fail(-EINTR, "the request was interrupted");
        if (curl->multi_perform(client->multi, &count) != CURLM_OK)
            return lgn_fail_no_memory();
        const CURLMsg *done = curl->multi_info_read(client->multi, &count);
        if (done)
            return done->data.result == CURLE_OK ? 0 : fail(client, done->data.result);
        /* It returns sooner for the request's own timeout. */
        if (curl->multi_poll(client->multi, NULL, 0, 1000, NULL) != CURLM_OK)
            return lgn_fail_no_memory();
    }
}

int lgn_http_client_post(struct lgn_http_client *client, const struct lgn_http_request *request,
                         struct lgn_http_response *response)
{
    const struct libcurl *curl = &client->curl;
    struct curl_slist *headers = NULL;
    bool is_ready = true;
    for (const char *const *header = request->headers; *header && is_ready; header++) {
        struct curl_slist *longer = curl->slist_append(headers, *header);
        is_ready = longer != NULL;
        headers = longer ? longer : headers;
    }
    client->length = 0;
    is_ready = is_ready && SET(URL, request->url) && SET(HTTPHEADER, headers) &&
               SET(POSTFIELDSIZE, (long)request->body.length) &&
               SET(POSTFIELDS, request->body.bytes) &&
               SET(TIMEOUT_MS, (long)lgn_max(request->timeout_ns / LGN_MS, 1)) &&
               curl->multi_add_handle(client->multi, client->easy) == CURLM_OK;
    const int rc = is_ready ? transfer(client) : lgn_fail_no_memory();

    long status = 0;
    curl->easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
    *response = (struct lgn_http_response){(int)status, {client->body, client->length}};
    curl->multi_remove_handle(client->multi, client->easy);
    curl->slist_free_all(headers);
    return rc;
}

void lgn_http_client_interrupt(struct lgn_http_client *client)
{
    atomic_store(&client->is_interrupted, true);
    client->curl.multi_wakeup(client->multi);
}

void lgn_http_client_close(struct lgn_http_client *client)
{
    if (client && client->easy)
        client->curl.easy_cleanup(client->easy);
    if (client && client->multi)
        client->curl.multi_cleanup(client->multi);
    free(client);
}

#else /* The Python package embeds only a driver, so it is built without libcurl. */

int lgn_http_client_open(struct lgn_http_client **client, const struct lgn_tls_files *tls,
                         size_t body_max)
{
    (void)client, (void)tls, (void)body_max;
    return lgn_fail(-ENOTSUP, "this build has no HTTP; use the longeron command");
}

int lgn_http_client_post(struct lgn_http_client *client, const struct lgn_http_request *request,
                         struct lgn_http_response *response)
{
    (void)client, (void)request, (void)response;
    return -ENOTSUP;
}

void lgn_http_client_interrupt(struct lgn_http_client *client)
{
    (void)client;
}

void lgn_http_client_close(struct lgn_http_client *client)
{
    (void)client;
}
#endif
