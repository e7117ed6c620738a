#include "store/objects/aws_metadata.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "base/error.h"
#include "base/text.h"

#define ECS_HOST "169.254.170.2"
#define ROLES "/latest/meta-data/iam/security-credentials/"

struct fetch {
    const struct lgn_aws_environment *environment;
    struct lgn_http_client *client;
    int64_t timeout_ns;
    char url[2048], header[LGN_AWS_TOKEN_MAX];
    struct lgn_span body;
};

static struct lgn_span text_of(const json_t *object, const char *name)
{
    return lgn_span_of(json_string_value(json_object_get(object, name)));
}

bool lgn_aws_metadata_parse(struct lgn_aws_metadata *metadata, struct lgn_span json)
{
    json_t *object = json_loadb(json.bytes, json.length, 0, NULL);
    const struct lgn_span expiration = text_of(object, "Expiration");
    metadata->expires_ms = INT64_MAX;
    const bool is_good =
        lgn_aws_credentials_set(&metadata->credentials, text_of(object, "AccessKeyId"),
                                text_of(object, "SecretAccessKey"), text_of(object, "Token")) &&
        (expiration.length == 0 || lgn_parse_time(expiration.bytes, 0, &metadata->expires_ms) == 0);
    json_decref(object);
    return is_good;
}

static int ask(struct fetch *fetch, const char *method)
{
    const char *const headers[] = {fetch->header[0] ? fetch->header : NULL, NULL};
    const struct lgn_http_transfer transfer = {
        .method = method, .url = fetch->url, .headers = headers, .stall_ns = fetch->timeout_ns};
    struct lgn_http_response response;
    const int rc = lgn_http_client_transfer(fetch->client, &transfer, &response);
    fetch->body = lgn_span_trim(response.body);
    if (rc == 0 && response.status != 200)
        return lgn_fail(-EACCES, "it answers with status %d", response.status);
    return rc;
}

static int set_header(struct fetch *fetch, const char *name, struct lgn_span value)
{
    fetch->header[0] = '\0';
    if (value.length == 0 ||
        (lgn_format(fetch->header, sizeof fetch->header, "%s:%.*s", name, LGN_SPAN_ARGS(value)) &&
         !strpbrk(fetch->header, "\r\n")))
        return 0;
    return lgn_fail(-EACCES, "its token is malformed");
}

/* Without TLS, the token may go only to this host, or to the agent of ECS or EKS. */
static bool is_private(const char *url)
{
    struct lgn_aws_endpoint endpoint;
    const char *host = strstr(url, "://");
    const size_t length = host ? (size_t)(host + 3 - url) + strcspn(host + 3, "/?") : 0;
    if (!lgn_aws_endpoint_parse(&endpoint, (struct lgn_span){url, length}))
        return false;
    char *port = strrchr(endpoint.host, ':');
    if (port && !strchr(port, ']'))
        *port = '\0';
    struct in_addr address;
    return strcmp(endpoint.scheme, "https") == 0 ||
           lgn_is_one_of(endpoint.host,
                         "localhost [::1] " ECS_HOST " 169.254.170.23 [fd00:ec2::23]") ||
           (inet_pton(AF_INET, endpoint.host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

static int ask_container(struct fetch *fetch)
{
    char *const *values = fetch->environment->values;
    if (values[LGN_AWS_CONTAINER_CREDENTIALS_FULL_URI][0])
        lgn_format(fetch->url, sizeof fetch->url, "%s",
                   values[LGN_AWS_CONTAINER_CREDENTIALS_FULL_URI]);
    else
        lgn_format(fetch->url, sizeof fetch->url, "http://" ECS_HOST "%s",
                   values[LGN_AWS_CONTAINER_CREDENTIALS_RELATIVE_URI]);
    if (!is_private(fetch->url))
        return lgn_fail(-EACCES, "its URI must be https, or lead to this host");

    char *bytes = NULL;
    struct lgn_span token = lgn_span_of(values[LGN_AWS_CONTAINER_AUTHORIZATION_TOKEN]);
    const char *path = values[LGN_AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE];
    int rc = path[0] ? lgn_aws_read_file(path, &bytes, &token) : 0;
    if (rc == 0)
        rc = set_header(fetch, "authorization", lgn_span_trim(token));
    free(bytes);
    return rc < 0 ? rc : ask(fetch, "GET");
}

static int ask_instance(struct fetch *fetch)
{
    char *const *values = fetch->environment->values;
    struct lgn_aws_endpoint at = {"http", "169.254.169.254", ""};
    const struct lgn_span url = lgn_span_of(values[LGN_AWS_EC2_METADATA_SERVICE_ENDPOINT]);
    if (strcasecmp(values[LGN_AWS_EC2_METADATA_DISABLED], "true") == 0)
        return lgn_fail(-EACCES, "AWS_EC2_METADATA_DISABLED forbids it");
    if (url.length > 0 && !lgn_aws_endpoint_parse(&at, url))
        return lgn_fail(-EACCES, "AWS_EC2_METADATA_SERVICE_ENDPOINT is no plain URL");

    lgn_format(fetch->url, sizeof fetch->url, "%s://%s%s/latest/api/token", at.scheme, at.host,
               at.path);
    set_header(fetch, "x-aws-ec2-metadata-token-ttl-seconds", lgn_span_of("300"));
    int rc = ask(fetch, "PUT");
    if (rc == 0)
        rc = set_header(fetch, "x-aws-ec2-metadata-token", fetch->body);
    lgn_format(fetch->url, sizeof fetch->url, "%s://%s%s" ROLES, at.scheme, at.host, at.path);
    if (rc == 0)
        rc = ask(fetch, "GET");
    if (rc < 0)
        return rc;
    char role[256];
    lgn_span_copy(lgn_span_trim(lgn_span_take_line(&fetch->body)), role, sizeof role);
    lgn_aws_encode(fetch->url, sizeof fetch->url, role, "+=,@");
    return ask(fetch, "GET");
}

int lgn_aws_metadata_fetch(struct lgn_aws_metadata *metadata,
                           const struct lgn_aws_environment *environment,
                           struct lgn_http_pool *pool, int64_t timeout_ns)
{
    const bool is_container = environment->values[LGN_AWS_CONTAINER_CREDENTIALS_FULL_URI][0] ||
                              environment->values[LGN_AWS_CONTAINER_CREDENTIALS_RELATIVE_URI][0];
    struct fetch fetch = {.environment = environment, .timeout_ns = timeout_ns};
    int rc = lgn_http_pool_take(pool, &fetch.client);
    if (rc < 0)
        return rc;
    rc = is_container ? ask_container(&fetch) : ask_instance(&fetch);
    if (rc == 0 && !lgn_aws_metadata_parse(metadata, fetch.body))
        rc = lgn_fail(-EACCES, "its answer has none");
    lgn_http_pool_give(pool, fetch.client);
    if (rc == 0 || rc == -EINTR)
        return rc;
    const char *owner = is_container ? "container" : "instance";
    return lgn_fail(
        -EACCES, "the %s's metadata address gives no credentials: %s; check that the %s has a role",
        owner, lgn_errmsg(), owner);
}
