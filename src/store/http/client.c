#include "store/http/client.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"

enum { BUFFER_BYTES = 256 * 1024, PROGRESS_BYTES = 1024 };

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
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER; /* It has none before 7.84. */
    pthread_mutex_lock(&starting);
    const CURLcode code = curl->global_init(CURL_GLOBAL_DEFAULT);
    pthread_mutex_unlock(&starting);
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
    const struct lgn_http_transfer *transfer; /* NULL in a post. */
    int64_t sent;
    int read_failure;
    char *into;
    size_t length, room, capacity, headers_length;
    char headers[16 * 1024];
    char body[];
};

#define SET(option, value)                                                                         \
    (client->curl.easy_setopt(client->easy, CURLOPT_##option, value) == CURLE_OK)

static int status_of(const struct lgn_http_client *client)
{
    long status = 0;
    client->curl.easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static size_t take_body(const char *bytes, size_t size, size_t count, void *context)
{
    struct lgn_http_client *client = context;
    const size_t length = size * count;
    if (client->length == 0 && client->transfer && client->transfer->into &&
        status_of(client) / 100 == 2) {
        client->into = client->transfer->into;
        client->room = client->transfer->capacity;
    }
    if (length > client->room - client->length)
        return 0;
    memcpy(client->into + client->length, bytes, length);
    client->length += length;
    return length;
}

static size_t take_header(const char *bytes, size_t size, size_t count, void *context)
{
    struct lgn_http_client *client = context;
    const size_t length = size * count;
    if (length > 5 && memcmp(bytes, "HTTP/", 5) == 0)
        client->headers_length = 0; /* Those so far came with a 100 Continue. */
    if (length > sizeof client->headers - client->headers_length)
        return 0;
    memcpy(client->headers + client->headers_length, bytes, length);
    client->headers_length += length;
    return length;
}

static size_t give_body(char *bytes, size_t size, size_t count, void *context)
{
    struct lgn_http_client *client = context;
    const struct lgn_http_transfer *transfer = client->transfer;
    const int64_t length = lgn_min((int64_t)(size * count), transfer->length - client->sent);
    const int rc = length > 0 ? transfer->read(transfer->context, bytes, length, client->sent) : 0;
    if (rc < 0) {
        client->read_failure = rc;
        return CURL_READFUNC_ABORT;
    }
    client->sent += length;
    return (size_t)length;
}

/* libcurl starts again by itself if a connection that it kept turns out to be closed. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    (void)origin; /* Always SEEK_SET. */
    ((struct lgn_http_client *)context)->sent = offset;
    return CURL_SEEKFUNC_OK;
}

static int set_up_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context;
    (void)purpose;
    /* Or megabytes wait in the kernel, and a slow upload looks like one that has stalled. */
    const int unsent_max = BUFFER_BYTES;
    (void)setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent_max, sizeof unsent_max);
    return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static bool trust(struct lgn_http_client *client, const char *ca)
{
    /* Or the system's authorities are trusted too. Some TLS libraries have no such option. */
    if (ca)
        (void)SET(CAPATH, (char *)NULL);
    return !ca || SET(CAINFO, ca);
}

static bool set_options(struct lgn_http_client *client, const struct lgn_tls_files *tls)
{
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    (void)SET(QUICK_EXIT, 1L); /* Or a request that has timed out still waits for its lookup. */
#endif
    /* The empty pass phrase keeps OpenSSL from asking for one on the terminal. */
    return SET(NOSIGNAL, 1L) && SET(PROXY, "") && SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           SET(ERRORBUFFER, client->error) && SET(WRITEFUNCTION, take_body) &&
           SET(WRITEDATA, client) && SET(SOCKOPTFUNCTION, set_up_socket) &&
           SET(HEADERFUNCTION, take_header) && SET(HEADERDATA, client) && trust(client, tls->ca) &&
           SET(SSLCERT, tls->cert) && SET(SSLKEY, tls->key) && SET(KEYPASSWD, "");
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
    case CURLE_ABORTED_BY_CALLBACK:
        return -ENODATA; /* The message is the callback's. */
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

static int run(struct lgn_http_client *client, int64_t stall_ns)
{
    const struct libcurl *curl = &client->curl;
    int64_t moved = 0, moved_ns = lgn_monotonic_ns();
    for (;;) {
        int count = 0;
        if (atomic_exchange(&client->is_interrupted, false))
            return lgn_fail(-EINTR, "the request was interrupted");
        if (curl->multi_perform(client->multi, &count) != CURLM_OK)
            return lgn_fail_no_memory();
        const CURLMsg *done = curl->multi_info_read(client->multi, &count);
        if (done)
            return done->data.result == CURLE_OK ? 0 : fail(client, done->data.result);

        const int64_t now_ns = lgn_monotonic_ns();
        if (llabs(client->sent + (int64_t)client->length - moved) >= PROGRESS_BYTES) {
            moved = client->sent + (int64_t)client->length;
            moved_ns = now_ns;
        }
        const int64_t left_ns = stall_ns - (now_ns - moved_ns);
        if (left_ns <= 0)
            return fail(client, CURLE_OPERATION_TIMEDOUT);
        /* It returns sooner for the request's own timeout. */
        const int wait_ms = (int)lgn_min(left_ns / LGN_MS + 1, 1000);
        if (curl->multi_poll(client->multi, NULL, 0, wait_ms, NULL) != CURLM_OK)
            return lgn_fail_no_memory();
    }
}

static int exchange(struct lgn_http_client *client, const char *url, const char *const *lines,
                    struct lgn_http_response *response)
{
    const struct libcurl *curl = &client->curl;
    struct curl_slist *headers = NULL;
    bool is_ready = true;
    for (const char *const *line = lines; *line && is_ready; line++) {
        struct curl_slist *longer = curl->slist_append(headers, *line);
        is_ready = longer != NULL;
        headers = longer ? longer : headers;
    }
    client->into = client->body;
    client->room = client->capacity;
    client->length = client->headers_length = 0;
    client->sent = client->read_failure = 0;
    is_ready = is_ready && SET(URL, url) && SET(HTTPHEADER, headers) &&
               curl->multi_add_handle(client->multi, client->easy) == CURLM_OK;
    const int64_t stall_ns = client->transfer ? client->transfer->stall_ns : INT64_MAX;
    const int rc = is_ready ? run(client, stall_ns) : lgn_fail_no_memory();

    *response = (struct lgn_http_response){.status = status_of(client),
                                           .body = {client->into, client->length},
                                           .headers = {client->headers, client->headers_length},
                                           .read_failure = client->read_failure};
    curl->multi_remove_handle(client->multi, client->easy);
    curl->slist_free_all(headers);
    return rc;
}

int lgn_http_client_post(struct lgn_http_client *client, const struct lgn_http_request *request,
                         struct lgn_http_response *response)
{
    *response = (struct lgn_http_response){0};
    client->transfer = NULL;
    if (!SET(CUSTOMREQUEST, (char *)NULL) || !SET(HTTPGET, 1L) ||
        !SET(POSTFIELDSIZE, (long)request->body.length) || !SET(POSTFIELDS, request->body.bytes) ||
        !SET(TIMEOUT_MS, (long)lgn_max(request->timeout_ns / LGN_MS, 1)))
        return lgn_fail_no_memory();
    return exchange(client, request->url, request->headers, response);
}

int lgn_http_client_transfer(struct lgn_http_client *client,
                             const struct lgn_http_transfer *transfer,
                             struct lgn_http_response *response)
{
    *response = (struct lgn_http_response){0};
    client->transfer = transfer;
    const bool is_put = strcmp(transfer->method, "PUT") == 0;
    const bool is_head = strcmp(transfer->method, "HEAD") == 0;
    if (!SET(HTTPGET, 1L) || (is_put && !SET(UPLOAD, 1L)) || (is_head && !SET(NOBODY, 1L)) ||
        !SET(CUSTOMREQUEST, transfer->method) || !SET(TIMEOUT_MS, 0L) ||
        !SET(INFILESIZE_LARGE, (curl_off_t)transfer->length) || !SET(READFUNCTION, give_body) ||
        !SET(READDATA, client) || !SET(SEEKFUNCTION, rewind_body) || !SET(SEEKDATA, client) ||
        !SET(BUFFERSIZE, (long)BUFFER_BYTES) || !SET(UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES) ||
        !trust(client, transfer->ca))
        return lgn_fail_no_memory();
    return exchange(client, transfer->url, transfer->headers, response);
}

struct lgn_span lgn_http_header(struct lgn_span headers, const char *name)
{
    const size_t length = strlen(name);
    while (headers.length > 0) {
        const struct lgn_span line = lgn_span_take_line(&headers);
        if (line.length > length && line.bytes[length] == ':' &&
            strncasecmp(line.bytes, name, length) == 0)
            return lgn_span_trim(
                (struct lgn_span){line.bytes + length + 1, line.length - length - 1});
    }
    return (struct lgn_span){0};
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
