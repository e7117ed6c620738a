#include "archive/election/etcd.h"

#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "archive/election/endpoints.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/login.h"
#include "base/text.h"
#include "store/http/client.h"

enum { ANSWER_MAX = 64 * 1024, LOGIN_MAX = 2048, TOKEN_MAX = 4096, REASON_MAX = 140 };

struct lgn_etcd {
    struct lgn_etcd_endpoints endpoints;
    int current; /* The member that is asked first. */
    struct lgn_http_client *http;
    int64_t timeout_ns, deadline_ns;

    char *login_file;
    bool is_logged_in;             /* Also where etcd has said that it wants no login. */
    char authorization[TOKEN_MAX]; /* The header, or empty. */
};

/* The file is read for each login, so the secret can be changed under a running server. */
static int read_login(const char *path, json_t **login)
{
    char text[LOGIN_MAX];
    int rc = lgn_login_file_read(path, text, sizeof text);
    if (rc < 0) {
        rc = lgn_fail(-EACCES, "--etcd-login-file: %s", lgn_errmsg());
    } else {
        const struct lgn_span line = lgn_login_line(text);
        const char *colon = memchr(line.bytes, ':', line.length);
        const size_t name = colon ? (size_t)(colon - line.bytes) : 0;
        *login = name == 0 ? NULL
                           : json_pack("{s:s%, s:s%}", "name", line.bytes, name, "password",
                                       colon + 1, line.length - name - 1);
        if (!*login)
            rc = lgn_fail(-EACCES, "the first line of %s is not user:secret; write that, in UTF-8",
                          path);
    }
    sodium_memzero(text, sizeof text);
    return rc;
}

static const char *file_or_null(const char *setting)
{
    return lgn_is_set(setting) ? setting : NULL;
}

static int check_tls(const struct lgn_tls_files *tls, const struct lgn_etcd_endpoints *endpoints)
{
    const struct {
        const char *flag, *path;
    } files[] = {{"ca", tls->ca}, {"cert", tls->cert}, {"key", tls->key}};
    for (size_t i = 0; i < LGN_COUNT_OF(files); i++) {
        if (files[i].path && endpoints->has_plain_http)
            return lgn_fail(-EINVAL, "--etcd-%s is for TLS, but --etcd has http://; use https://",
                            files[i].flag);
        if (files[i].path && access(files[i].path, R_OK) < 0)
            return lgn_fail(lgn_errno(), "cannot read %s: %s; check --etcd-%s", files[i].path,
                            strerror(errno), files[i].flag);
    }
    if (tls->key && !tls->cert)
        return lgn_fail(-EINVAL, "--etcd-key has no certificate; give --etcd-cert too");
    return 0;
}

static int set_up(struct lgn_etcd *etcd, const struct lgn_archive_config *config)
{
    const struct lgn_tls_files tls = {file_or_null(config->etcd_ca),
                                      file_or_null(config->etcd_cert),
                                      file_or_null(config->etcd_key)};
    int rc;
    if ((rc = lgn_etcd_endpoints_parse(&etcd->endpoints, config->etcd)) < 0 ||
        (rc = check_tls(&tls, &etcd->endpoints)) < 0)
        return rc;
    if (lgn_is_set(config->etcd_login_file)) {
        json_t *login = NULL;
        if ((rc = read_login(config->etcd_login_file, &login)) < 0)
            return rc;
        json_decref(login);
        if (!(etcd->login_file = strdup(config->etcd_login_file)))
            return lgn_fail_no_memory();
    }
    rc = lgn_http_client_open(&etcd->http, &tls, ANSWER_MAX);
    return rc < 0 ? lgn_fail(rc, "--etcd: %s", lgn_errmsg()) : 0;
}

int lgn_etcd_open(struct lgn_etcd **opened, const struct lgn_archive_config *config)
{
    struct lgn_etcd *etcd = calloc(1, sizeof *etcd);
    if (!etcd)
        return lgn_fail_no_memory();
    etcd->deadline_ns = INT64_MAX;
    const int rc = set_up(etcd, config);
    if (rc < 0)
        lgn_etcd_close(etcd);
    else
        *opened = etcd;
    return rc;
}

const char *lgn_etcd_prefix(const struct lgn_etcd *etcd)
{
    return etcd->endpoints.prefix;
}

void lgn_etcd_set_timeout(struct lgn_etcd *etcd, int64_t timeout_ns)
{
    etcd->timeout_ns = timeout_ns;
}

void lgn_etcd_set_deadline(struct lgn_etcd *etcd, int64_t deadline_ns)
{
    etcd->deadline_ns = deadline_ns;
}

/* By their words, since etcd gives one code to many causes, and its releases differ in the codes.
 */
static const struct {
    const char *words;
    int code;
    const char *remedy;
} refusals[] = {
    {"lease not found", -ENOENT, "another will be asked for"},
    {"authentication is not enabled", -EALREADY, "leave --etcd-login-file out"},
    {"authentication failed", -EACCES, "check the user and secret in --etcd-login-file"},
    {"permission denied", -EACCES, "let the user read and write the keys under the URL's path"},
    {"user name is empty", -EACCES, "give --etcd-login-file"},
    {"invalid auth token", -EACCES, "check --etcd-login-file"},
    {"revision of auth store is old", -EACCES, "check --etcd-login-file"},
    {"revision in header is old", -EACCES, "check --etcd-login-file"},
    {"CommonName", -EACCES, "give an --etcd-cert that has no common name"},
    {"HTTPS server", -EACCES, "use https:// in --etcd"},
    {"space exceeded", -ENOSPC, "compact and defragment etcd, and disarm its alarm"},
    {"Not Found", -EPROTO, "give the client URL of etcd 3.4 or later, with its gRPC gateway on"},
    {"not found", -EPROTO, "give the client URL of etcd 3.4 or later, with its gRPC gateway on"},
    {"", -EIO, "check that it is etcd, and that most of its members are up"},
};

static int fail_as_refused(const char *url, const struct lgn_http_response *response,
                           const json_t *answer)
{
    /* A stream, such as that of renewals, has its error one level down. */
    const json_t *error = json_object_get(answer, "error");
    const char *message =
        json_string_value(json_object_get(json_is_object(error) ? error : answer, "message"));
    struct lgn_span said = message ? lgn_span_of(message) : response->body;
    const char *newline = memchr(said.bytes, '\n', said.length);
    if (newline)
        said.length = (size_t)(newline - said.bytes);
    char reason[REASON_MAX];
    lgn_escape(said, reason, sizeof reason);

    size_t i = 0;
    while (!strstr(reason, refusals[i].words))
        i++;
    return lgn_fail(refusals[i].code, "etcd at %s answers \"%s\" (HTTP %d); %s", url, reason,
                    response->status, refusals[i].remedy);
}

static int post(struct lgn_etcd *etcd, const char *method, const json_t *request, json_t **answer)
{
    const char *base = etcd->endpoints.urls[etcd->current];
    const int64_t timeout_ns = lgn_min(etcd->timeout_ns, etcd->deadline_ns - lgn_monotonic_ns());
    char url[LGN_ETCD_URL_MAX + 32];
    lgn_format(url, sizeof url, "%s/v3/%s", base, method);
    char *body = json_dumps(request, JSON_COMPACT);
    if (!body)
        return lgn_fail_no_memory();
    /* With "hasleader", a member that is cut off from the others refuses at once. */
    const char *headers[] = {"Content-Type: application/json", "Grpc-Metadata-hasleader: true",
                             "Expect:", *etcd->authorization ? etcd->authorization : NULL, NULL};
    struct lgn_http_response response;
    int rc = lgn_http_client_post(
        etcd->http, &(struct lgn_http_request){url, headers, lgn_span_of(body), timeout_ns},
        &response);
    free(body);
    if (rc == -EPROTO)
        return lgn_fail(rc,
                        "TLS with etcd at %s fails: %.*s; check that it serves TLS, and "
                        "--etcd-ca, --etcd-cert and --etcd-key",
                        base, REASON_MAX, lgn_errmsg());
    if (rc < 0)
        return lgn_fail(rc,
                        "cannot reach etcd at %s: %s; check that it runs, and the "
                        "scheme, host and port in --etcd",
                        base, lgn_errmsg());

    json_t *whole = json_loadb(response.body.bytes, response.body.length, 0, NULL);
    json_t *streamed = json_object_get(whole, "result");
    json_t *result = streamed ? streamed : whole;
    if (response.status == 200 && json_object_get(result, "header"))
        *answer = json_incref(result);
    else
        rc = fail_as_refused(base, &response, whole);
    json_decref(whole);
    return rc;
}

static int log_in(struct lgn_etcd *etcd)
{
    json_t *login = NULL, *answer = NULL;
    *etcd->authorization = '\0';
    int rc = read_login(etcd->login_file, &login);
    if (rc == 0)
        rc = post(etcd, "auth/authenticate", login, &answer);
    const char *token = json_string_value(json_object_get(answer, "token"));
    if (token && !strpbrk(token, "\r\n"))
        lgn_format(etcd->authorization, sizeof etcd->authorization, "Authorization: %s", token);
    json_decref(login);
    json_decref(answer);
    etcd->is_logged_in = rc == 0 || rc == -EALREADY;
    return etcd->is_logged_in ? 0 : rc;
}

static int call_member(struct lgn_etcd *etcd, const char *method, const json_t *request,
                       json_t **answer)
{
    if (!etcd->login_file || etcd->is_logged_in) {
        const int rc = post(etcd, method, request, answer);
        if (rc != -EACCES || !etcd->login_file)
            return rc;
    }
    /* A token ends with time, when etcd restarts, and when any user or role is changed. */
    const int rc = log_in(etcd);
    return rc < 0 ? rc : post(etcd, method, request, answer);
}

int lgn_etcd_call(struct lgn_etcd *etcd, const char *method, json_t *request, json_t **answer)
{
    char reason[LGN_ERROR_TEXT_MAX] = "";
    int failure = 0;
    *answer = NULL;
    for (int tries = 0; tries < etcd->endpoints.count; tries++) {
        const int rc = call_member(etcd, method, request, answer);
        if (rc == 0 || rc == -ENOENT || rc == -EINTR) {
            json_decref(request);
            return rc;
        }
        /* What a member said tells more than another's silence. */
        if (failure == 0 || failure == -EHOSTUNREACH ||
            (failure == -ETIMEDOUT && rc != -EHOSTUNREACH)) {
            failure = rc;
            lgn_format(reason, sizeof reason, "%s", lgn_errmsg());
        }
        etcd->current = (etcd->current + 1) % etcd->endpoints.count;
    }
    json_decref(request);
    /* An etcd that was restored from a snapshot keeps a token from its future waiting for ever. */
    if (failure == -ETIMEDOUT)
        etcd->is_logged_in = false;
    return lgn_fail(failure, "%s", reason);
}

void lgn_etcd_interrupt(struct lgn_etcd *etcd)
{
    lgn_http_client_interrupt(etcd->http);
}

void lgn_etcd_close(struct lgn_etcd *etcd)
{
    if (!etcd)
        return;
    lgn_http_client_close(etcd->http);
    free(etcd->login_file);
    free(etcd);
}
