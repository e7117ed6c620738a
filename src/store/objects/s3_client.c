#include "store/objects/s3_client.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz0123456789-"
#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

enum {
    ANSWER_MAX = 4 * 1024 * 1024, /* A page of the longest keys, encoded. */
    ATTEMPTS_MAX = 5,
    CONTINUE_BYTES = 64 * 1024,
    SKEW_MS = 4 * 60 * 1000, /* S3 allows 15 minutes, and some others 5. */
    KEY_BYTES_MAX = 1024,
};

static bool is_prefix(const char *prefix)
{
    for (const char *at = prefix; *at; at++)
        if ((uint8_t)*at < ' ' || *at == '\x7F')
            return false;
    for (const char *part = prefix; *part; part = strchr(part, '/') + 1)
        if (part[0] == '/' || strncmp(part, "./", 2) == 0 || strncmp(part, "../", 3) == 0)
            return false;
    return lgn_is_utf8(lgn_span_of(prefix));
}

/* Its messages do not show the URL, which may hold a password. */
static int parse_location(struct lgn_s3_client *client, const char *location)
{
    const size_t bucket_length = strspn(location, LOWER_CASE "._ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    size_t length = strlen(location);
    while (length > bucket_length && location[length - 1] == '/')
        length--;
    if (bucket_length < 3 || (length > bucket_length && location[bucket_length] != '/') ||
        !lgn_span_copy((struct lgn_span){location, bucket_length}, client->bucket,
                       sizeof client->bucket))
        return lgn_fail(-EINVAL,
                        "s3:// must be followed by a bucket's name, as in s3://BUCKET/PREFIX; "
                        "the endpoint and the credentials go in AWS_* variables");
    if (length - bucket_length > KEY_BYTES_MAX - LGN_OBJECT_KEY_MAX ||
        !lgn_format(client->url, sizeof client->url, "s3://%.*s", (int)length, location))
        return lgn_fail(-EINVAL, "the s3:// URL is too long; keep it under %d bytes",
                        KEY_BYTES_MAX - LGN_OBJECT_KEY_MAX);
    if (length > bucket_length)
        lgn_format(client->prefix, sizeof client->prefix, "%.*s/",
                   (int)(length - bucket_length - 1), location + bucket_length + 1);
    if (!is_prefix(client->prefix))
        return lgn_fail(-EINVAL, "the prefix of the s3:// URL has an empty part, a . or .., or "
                                 "something that is not text; choose a plain one");
    return 0;
}

int lgn_s3_client_init(struct lgn_s3_client *client, const char *location,
                       const struct lgn_objects_options *options)
{
    memset(client, 0, sizeof *client);
    pthread_mutex_init(&client->mutex, NULL);
    lgn_http_pool_init(&client->pool, ANSWER_MAX);
    int rc = lgn_aws_session_init(&client->session, options, &client->pool);
    if (rc == 0 && sodium_init() < 0)
        rc = lgn_fail(-EIO, "cannot start libsodium; install it again");
    return rc < 0 ? rc : parse_location(client, location);
}

void lgn_s3_client_close(struct lgn_s3_client *client)
{
    lgn_aws_session_close(&client->session);
    lgn_http_pool_close(&client->pool);
    pthread_mutex_destroy(&client->mutex);
}

int64_t lgn_s3_now_ms(struct lgn_s3_client *client)
{
    pthread_mutex_lock(&client->mutex);
    const int64_t offset_ms = client->clock_offset_ms;
    pthread_mutex_unlock(&client->mutex);
    return offset_ms ? lgn_monotonic_ns() / LGN_MS + offset_ms : lgn_epoch_ns() / LGN_MS;
}

void lgn_s3_address_of(struct lgn_s3_address *address, const struct lgn_s3_client *client,
                       const struct lgn_aws_profile *profile, const char *key)
{
    const struct lgn_aws_endpoint *endpoint = &profile->endpoint;
    const bool is_aws = !endpoint->scheme[0];
    /* AWS's certificate does not cover a name with dots. */
    const size_t plain = strspn(client->bucket, LOWER_CASE);
    const bool is_in_host = is_aws && !client->bucket[plain] && plain < 64;
    address->scheme = is_aws ? "https" : endpoint->scheme;
    if (is_aws)
        lgn_format(address->host, sizeof address->host, "%s%ss3.%s.amazonaws.com%s",
                   is_in_host ? client->bucket : "", is_in_host ? "." : "", profile->region,
                   strncmp(profile->region, "cn-", 3) == 0 ? ".cn" : "");
    else
        lgn_format(address->host, sizeof address->host, "%s", endpoint->host);
    lgn_format(address->path, sizeof address->path, "%s/%s%s", endpoint->path,
               is_in_host ? "" : client->bucket, key && !is_in_host ? "/" : "");
    if (key) {
        lgn_aws_encode(address->path, sizeof address->path, client->prefix, "/");
        lgn_aws_encode(address->path, sizeof address->path, key, "/");
    }
}

/* One attempt, as it is sent. */
struct message {
    struct lgn_s3_address address;
    char url[24 * 1024], host[408], time[32], payload[96], range[64];
    char token[LGN_AWS_TOKEN_MAX + 32], authorization[LGN_AWS_AUTHORIZATION_MAX];
    const char *headers[LGN_AWS_HEADERS_MAX + 1];
    int64_t signed_ms;
};

static void compose(struct message *message, const struct lgn_s3_call *call,
                    const struct lgn_s3_request *request)
{
    const struct lgn_s3_address *address = &message->address;
    const char *query = request->query ? request->query : "";
    const char *token = call->profile.credentials.token;
    lgn_s3_address_of(&message->address, call->client, &call->profile, request->key);
    lgn_format(message->url, sizeof message->url, "%s://%s%s%s%s", address->scheme, address->host,
               address->path, query[0] ? "?" : "", query);

    message->signed_ms = lgn_s3_now_ms(call->client);
    const time_t seconds = message->signed_ms / 1000;
    struct tm calendar = {0};
    gmtime_r(&seconds, &calendar);
    (void)strftime(message->time, sizeof message->time, "x-amz-date:%Y%m%dT%H%M%SZ", &calendar);
    /* An upload's checksums are signed, which costs far less than its SHA-256. */
    const char *payload_hash = request->body ? "UNSIGNED-PAYLOAD" : EMPTY_SHA256;
    lgn_format(message->payload, sizeof message->payload, "x-amz-content-sha256:%s", payload_hash);
    lgn_format(message->host, sizeof message->host, "host:%s", address->host);
    lgn_format(message->token, sizeof message->token, "x-amz-security-token:%s", token);
    lgn_format(message->range, sizeof message->range, "range:bytes=%" PRId64 "-%" PRId64,
               request->offset, lgn_add_saturating(request->offset, request->length - 1));

    const char **headers = message->headers;
    size_t count = 0;
    headers[count++] = message->host;
    headers[count++] = message->time;
    headers[count++] = message->payload;
    if (token[0])
        headers[count++] = message->token;
    if (request->into)
        headers[count++] = message->range;
    for (size_t i = 0; i < LGN_COUNT_OF(request->headers); i++)
        if (request->headers[i])
            headers[count++] = request->headers[i];
    const struct lgn_aws_request to_sign = {request->method,
                                            address->path,
                                            query,
                                            headers,
                                            count,
                                            message->time + strlen("x-amz-date:"),
                                            call->profile.region,
                                            payload_hash};
    lgn_aws_sign(&to_sign, &call->profile.credentials, message->authorization);
    headers[count++] = message->authorization;
    /* So that a refusal comes before a long body, and is not lost with the connection. */
    const bool is_long = request->body && request->body->length > CONTINUE_BYTES;
    headers[count++] = is_long ? "expect:100-continue" : "expect:";
    headers[count] = NULL;
}

/* A request and its attempts. */
struct exchange {
    struct lgn_s3_call *call;
    const struct lgn_s3_request *request;
    struct message message;
    int read_failure;
    bool has_renewed, has_moved, has_set_clock;
};

static bool holds_data(const struct lgn_s3_request *request,
                       const struct lgn_http_response *response)
{
    return request->into && response->status / 100 == 2 &&
           (response->status == 206 || lgn_http_header(response->headers, "etag").length > 0);
}

/* Returns 0 if any answer came. */
static int transfer(struct exchange *exchange, const struct lgn_s3_request *request)
{
    struct lgn_s3_call *call = exchange->call;
    struct lgn_s3_client *client = call->client;
    pthread_mutex_lock(&client->mutex);
    if (client->region[0])
        memcpy(call->profile.region, client->region, sizeof client->region);
    pthread_mutex_unlock(&client->mutex);
    compose(&exchange->message, call, request);

    const struct lgn_object_upload *body =
        request->body ? request->body : &(struct lgn_object_upload){0};
    const struct lgn_http_transfer wanted = {
        .method = request->method,
        .url = exchange->message.url,
        .headers = exchange->message.headers,
        .ca = call->profile.ca[0] ? call->profile.ca : NULL,
        .stall_ns = client->session.options.timeout_ns,
        .length = body->length,
        .read = body->read,
        .context = body->context,
        .into = request->into,
        .capacity = (size_t)request->length,
    };
    struct lgn_http_client *http = NULL;
    struct lgn_http_response response;
    call->answer.status = 0;
    int rc = lgn_http_pool_take(&client->pool, &http);
    if (rc < 0)
        return rc;
    rc = lgn_http_client_transfer(http, &wanted, &response);
    exchange->read_failure = response.read_failure;
    if (rc == 0) {
        lgn_s3_answer_parse(&call->answer, response.status, response.headers,
                            holds_data(request, &response) ? (struct lgn_span){0} : response.body);
        call->answer.body_length = (int64_t)response.body.length;
    }
    lgn_http_pool_give(&client->pool, http);
    return rc;
}

/* A refused HEAD has no body to say why, so a GET asks. */
static int attempt(struct exchange *exchange)
{
    const struct lgn_s3_request *request = exchange->request;
    struct lgn_s3_answer *answer = &exchange->call->answer;
    int rc = transfer(exchange, request);
    const int status = answer->status;
    if (strcmp(request->method, "HEAD") != 0 || (status != 400 && status != 403))
        return rc;
    char byte = 0;
    rc = transfer(exchange, &(struct lgn_s3_request){
                                .method = "GET", .key = request->key, .into = &byte, .length = 1});
    if (rc == 0 && answer->status != status)
        lgn_s3_answer_parse(answer, status, (struct lgn_span){0}, (struct lgn_span){0});
    return rc;
}

static bool is_the_range(const struct lgn_s3_request *request, const struct lgn_s3_answer *answer)
{
    if (answer->status != 206) /* The whole object. */
        return answer->status == 200 && answer->has_etag &&
               (request->offset == 0 || answer->body_length == 0) &&
               answer->body_length == answer->content_length;
    return answer->range_first == request->offset &&
           answer->range_last - answer->range_first + 1 == answer->body_length &&
           (answer->body_length == request->length ||
            answer->range_last + 1 == answer->range_total);
}

static bool is_success(const struct lgn_s3_request *request, const struct lgn_s3_answer *answer)
{
    if (answer->status / 100 != 2 || answer->document != request->document)
        return false;
    if (request->into)
        return is_the_range(request, answer);
    return request->document != LGN_S3_NO_DOCUMENT || answer->body_length == 0;
}

static bool is_transient(const struct lgn_s3_request *request, const struct lgn_s3_answer *answer)
{
    const int status = answer->status;
    if (lgn_is_one_of(answer->code, "BadDigest XAmzContentChecksumMismatch"))
        return !request->has_wrong_checksum;
    return status / 100 == 2 || (status >= 500 && status != 501) || status == 408 ||
           status == 429 ||
           lgn_is_one_of(answer->code, "RequestTimeout IncompleteBody SlowDown OperationAborted "
                                       "ConditionalRequestConflict");
}

static bool refuses_credentials(const struct lgn_s3_answer *answer)
{
    return lgn_is_one_of(answer->code,
                         "ExpiredToken TokenRefreshRequired InvalidToken InvalidTokenId "
                         "InvalidAccessKeyId SignatureDoesNotMatch InvalidSecurity");
}

static bool is_denial(const struct lgn_s3_answer *answer)
{
    return answer->status == 401 || answer->status == 403 || refuses_credentials(answer);
}

static bool names_another_region(const struct lgn_s3_call *call)
{
    const struct lgn_s3_answer *answer = &call->answer;
    return (answer->status / 100 == 3 || answer->status == 400) &&
           lgn_aws_is_region(answer->region) && strcmp(answer->region, call->profile.region) != 0;
}

/* Each mends one cause of a refusal, once. Returns 1 if the request can be sent again. */
static int mend(struct exchange *exchange)
{
    struct lgn_s3_call *call = exchange->call;
    struct lgn_s3_client *client = call->client;
    const struct lgn_s3_answer *answer = &call->answer;
    if (!exchange->has_moved && names_another_region(call)) {
        pthread_mutex_lock(&client->mutex);
        memcpy(client->region, answer->region, sizeof client->region);
        pthread_mutex_unlock(&client->mutex);
        return exchange->has_moved = true;
    }
    if (!is_denial(answer))
        return 0;
    if (!exchange->has_set_clock && answer->date_ms >= 0 &&
        llabs(answer->date_ms - exchange->message.signed_ms) > SKEW_MS) {
        pthread_mutex_lock(&client->mutex);
        client->clock_offset_ms = answer->date_ms - lgn_monotonic_ns() / LGN_MS;
        pthread_mutex_unlock(&client->mutex);
        return exchange->has_set_clock = true;
    }
    if (exchange->has_renewed)
        return 0;
    exchange->has_renewed = true;
    struct lgn_aws_profile fresh;
    const int rc = lgn_aws_session_profile(&client->session, true, &fresh);
    if (rc < 0)
        return refuses_credentials(answer) || rc == -EINTR ? rc : 0;
    if (memcmp(&fresh.credentials, &call->profile.credentials, sizeof fresh.credentials) == 0)
        return 0;
    call->profile = fresh;
    return 1;
}

bool lgn_s3_was_told(const struct lgn_s3_call *call, const char *words)
{
    return call->answer.status >= 400 && strcasestr(call->answer.message, words);
}

/* The text may have been cut, so the start of a secret is enough. */
static bool shows(const char *text, const char *secret)
{
    return secret[0] && memmem(text, strlen(text), secret, strnlen(secret, 8));
}

/* The store's own words, unless they echo the credentials. */
static const char *quote(const struct lgn_s3_call *call, char *text, size_t capacity)
{
    const struct lgn_s3_answer *answer = &call->answer;
    const struct lgn_aws_credentials *credentials = &call->profile.credentials;
    const char *const parts[] = {answer->code, answer->message};
    char raw[640];
    lgn_format(raw, sizeof raw, "%d", answer->status);
    for (size_t i = 0; i < LGN_COUNT_OF(parts); i++)
        if (parts[i][0] && !shows(parts[i], credentials->key_id) &&
            !shows(parts[i], credentials->secret) && !shows(parts[i], credentials->token))
            lgn_format(raw + strlen(raw), sizeof raw - strlen(raw), "%s%s", i ? ": " : " ",
                       parts[i]);
    return lgn_escape(lgn_span_of(raw), text, capacity);
}

static int explain_denial(const struct exchange *exchange, const char *said)
{
    const struct lgn_s3_call *call = exchange->call;
    if (strcmp(call->answer.code, "RequestTimeTooSkewed") == 0)
        return lgn_fail(-EACCES, "this machine's clock is out (%s); set it right", said);
    if (refuses_credentials(&call->answer))
        return lgn_fail(-EACCES,
                        "the credentials from %s are wrong or have expired (%s); renew them",
                        call->profile.origin, said);
    return lgn_fail(-EACCES, "access is denied (%s); allow %s for the credentials from %s", said,
                    exchange->request->permission, call->profile.origin);
}

static int explain_answer(const struct exchange *exchange)
{
    const struct lgn_s3_call *call = exchange->call;
    const struct lgn_s3_answer *answer = &call->answer;
    const char *host = exchange->message.address.host;
    char said[240];
    quote(call, said, sizeof said);
    /* Any web server can say 404, so only S3's own word is taken for a missing key. */
    if (answer->status == 404 && (lgn_is_one_of(answer->code, "NoSuchKey NoSuchVersion") ||
                                  strcmp(exchange->request->method, "HEAD") == 0))
        return lgn_fail(-ENOENT, "there is no such object; it was deleted, or never uploaded");
    if (answer->status == 404)
        return lgn_fail(-EHOSTUNREACH,
                        "%s has no such bucket (%s); create it, or check the URL and the endpoint",
                        host, said);
    if (strcmp(answer->code, "InvalidObjectState") == 0)
        return lgn_fail(-ENOMEDIUM,
                        "the object is archived (%s); restore it, as with `aws s3api "
                        "restore-object`, and try again once that is done",
                        said);
    if (strcmp(exchange->request->method, "DELETE") == 0 &&
        (lgn_s3_was_told(call, "object lock") || lgn_s3_was_told(call, "WORM") ||
         strcmp(answer->code, "ObjectLocked") == 0))
        return lgn_fail(-EPERM, "the object is locked (%s); wait until its lock ends", said);
    if (is_denial(answer))
        return explain_denial(exchange, said);
    if (answer->status / 100 == 3 || strcmp(answer->code, "AuthorizationHeaderMalformed") == 0)
        return lgn_fail(-EHOSTUNREACH,
                        "the bucket is not at %s in %s (%s); check AWS_REGION and the endpoint",
                        host, call->profile.region, said);
    if (answer->status / 100 == 2 && answer->document != LGN_S3_ERROR)
        return lgn_fail(
            -EIO,
            "%s gives an answer (%s) that is not what was asked for; check that it is an S3 server",
            host, said);
    return lgn_fail(-EIO, "%s answers %s; check the store", host, said);
}

static int explain_silence(const struct exchange *exchange, int rc)
{
    const char *host = exchange->message.address.host;
    switch (rc) {
    case -ETIMEDOUT:
        return lgn_fail(rc, "%s made no progress for %g s; check the store and the network", host,
                        (double)exchange->call->client->session.options.timeout_ns / 1e9);
    case -EHOSTUNREACH:
        return lgn_fail(
            rc, "no whole answer from %s: %s; check the store, the endpoint and the network", host,
            lgn_errmsg());
    case -EPROTO:
        return lgn_fail(-EHOSTUNREACH,
                        "TLS with %s failed: %s; check the endpoint and AWS_CA_BUNDLE", host,
                        lgn_errmsg());
    default:
        return rc == -EINTR ? rc : -EIO;
    }
}

/* Returns whether there is time for another attempt, after the pause that it needs. */
static bool back_off(struct lgn_s3_call *call, int failures)
{
    const int64_t timeout_ns = call->client->session.options.timeout_ns;
    const int64_t half_ns = (lgn_min(timeout_ns / 200, 50 * LGN_MS) + 1) << (failures - 1);
    struct lgn_random random = {lgn_random_seed()};
    const int64_t pause_ns = half_ns + lgn_random_below(&random, half_ns);
    call->wasted_ns += pause_ns;
    if (failures == ATTEMPTS_MAX || call->wasted_ns / 2 >= timeout_ns)
        return false;
    lgn_http_pool_pause(&call->client->pool, pause_ns);
    return true;
}

static int persist(struct exchange *exchange)
{
    struct lgn_s3_call *call = exchange->call;
    for (int failures = 0;;) {
        const int64_t began_ns = lgn_monotonic_ns();
        const int rc = attempt(exchange);
        if (rc == 0 && is_success(exchange->request, &call->answer))
            return 0;
        const int is_mended = rc == 0 ? mend(exchange) : 0;
        if (is_mended < 0)
            return is_mended;
        call->wasted_ns +=
            lgn_min(lgn_monotonic_ns() - began_ns, call->client->session.options.timeout_ns);
        if (is_mended)
            continue;
        const bool may_pass = rc == 0 ? is_transient(exchange->request, &call->answer)
                                      : rc == -ETIMEDOUT || rc == -EHOSTUNREACH;
        if (!may_pass || !back_off(call, ++failures))
            return rc == 0 ? explain_answer(exchange) : explain_silence(exchange, rc);
    }
}

int lgn_s3_send(struct lgn_s3_call *call, const struct lgn_s3_request *request)
{
    struct exchange *exchange = calloc(1, sizeof *exchange);
    call->answer.status = 0;
    int rc = lgn_aws_session_profile(&call->client->session, false, &call->profile);
    if (rc == 0 && exchange) {
        exchange->call = call;
        exchange->request = request;
        rc = persist(exchange);
    } else if (rc == 0) {
        rc = lgn_fail_no_memory();
    }
    const int read_failure = exchange ? exchange->read_failure : 0;
    free(exchange);
    if (rc == 0 || read_failure < 0)
        return read_failure;
    if (rc == -ENOMEM || rc == -ELIBACC)
        rc = -EIO;
    return lgn_fail(rc == -EINTR ? -ECANCELED : rc, "cannot %s %s%s%s: %s", request->action,
                    call->client->url, request->key ? "/" : "", request->key ? request->key : "",
                    lgn_errmsg());
}
