#include "store/objects/aws_profile.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "store/objects/aws_file.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define VARIABLE(name) [LGN_AWS_##name] = "AWS_" #name
#define INSTEAD                                                                                    \
    "which Longeron does not support; give it keys, such as those that `aws configure "            \
    "export-credentials` prints, in a profile of their own"

enum { FILE_MAX = 4 * 1024 * 1024 };

static const char *const variables[LGN_AWS_VARIABLE_COUNT] = {
    VARIABLE(ACCESS_KEY_ID),
    VARIABLE(SECRET_ACCESS_KEY),
    VARIABLE(SESSION_TOKEN),
    VARIABLE(REGION),
    VARIABLE(DEFAULT_REGION),
    VARIABLE(ENDPOINT_URL_S3),
    VARIABLE(ENDPOINT_URL),
    VARIABLE(CA_BUNDLE),
    VARIABLE(PROFILE),
    VARIABLE(DEFAULT_PROFILE),
    VARIABLE(SHARED_CREDENTIALS_FILE),
    VARIABLE(CONFIG_FILE),
    VARIABLE(WEB_IDENTITY_TOKEN_FILE),
    VARIABLE(CONTAINER_CREDENTIALS_FULL_URI),
    VARIABLE(CONTAINER_CREDENTIALS_RELATIVE_URI),
    VARIABLE(CONTAINER_AUTHORIZATION_TOKEN),
    VARIABLE(CONTAINER_AUTHORIZATION_TOKEN_FILE),
    VARIABLE(EC2_METADATA_SERVICE_ENDPOINT),
    VARIABLE(EC2_METADATA_DISABLED),
};

static struct lgn_span value_of(const struct lgn_aws_environment *environment,
                                enum lgn_aws_variable variable)
{
    return lgn_span_of(environment->values[variable]);
}

static struct lgn_span either(struct lgn_span first, struct lgn_span second)
{
    return first.length > 0 ? first : second;
}

static void expand_home(char path[PATH_MAX], const char *home, struct lgn_span given)
{
    if (given.length >= 2 && memcmp(given.bytes, "~/", 2) == 0)
        lgn_format(path, PATH_MAX, "%s%.*s", home, (int)given.length - 1, given.bytes + 1);
    else
        lgn_span_copy(given, path, PATH_MAX);
}

int lgn_aws_environment_read(struct lgn_aws_environment *environment)
{
    memset(environment, 0, sizeof *environment);
    for (size_t i = 0; i < LGN_AWS_VARIABLE_COUNT; i++) {
        environment->values[i] = lgn_span_dup(lgn_span_trim(lgn_span_of(getenv(variables[i]))));
        if (!environment->values[i])
            return lgn_fail_no_memory();
    }

    const char *home = getenv("HOME");
    struct passwd entry, *user = NULL;
    char strings[4096];
    if (!home && getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user) == 0 && user)
        home = user->pw_dir;
    lgn_span_copy(lgn_span_of(home), environment->home, sizeof environment->home);
    expand_home(environment->credentials_path, environment->home,
                either(value_of(environment, LGN_AWS_SHARED_CREDENTIALS_FILE),
                       lgn_span_of("~/.aws/credentials")));
    expand_home(environment->config_path, environment->home,
                either(value_of(environment, LGN_AWS_CONFIG_FILE), lgn_span_of("~/.aws/config")));
    return 0;
}

void lgn_aws_environment_free(struct lgn_aws_environment *environment)
{
    for (size_t i = 0; i < LGN_AWS_VARIABLE_COUNT; i++)
        free(environment->values[i]);
}

static bool has_only(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

bool lgn_aws_is_region(const char *text)
{
    return text[0] && has_only(text, ALPHANUMERIC "-_");
}

bool lgn_aws_endpoint_parse(struct lgn_aws_endpoint *endpoint, struct lgn_span url)
{
    char text[sizeof *endpoint];
    while (url.length > 0 && url.bytes[url.length - 1] == '/')
        url.length--;
    if (!lgn_span_copy(url, text, sizeof text))
        return false;
    const bool has_tls = strncasecmp(text, "https://", 8) == 0;
    if (!has_tls && strncasecmp(text, "http://", 7) != 0)
        return false;
    const char *host = strchr(text, '/') + 2, *path = strchrnul(host, '/');
    return path > host &&
           lgn_format(endpoint->scheme, sizeof endpoint->scheme, has_tls ? "https" : "http") &&
           lgn_format(endpoint->host, sizeof endpoint->host, "%.*s", (int)(path - host), host) &&
           lgn_format(endpoint->path, sizeof endpoint->path, "%s", path) &&
           has_only(endpoint->host, ALPHANUMERIC "-._:[]") &&
           has_only(endpoint->path, ALPHANUMERIC "-._~/");
}

/* The credentials file's section comes first, and then the config file's. */
struct sources {
    const struct lgn_aws_environment *environment;
    struct lgn_aws_section sections[3];
    char name[128], shown_name[128];
};

static struct lgn_span setting(const struct sources *sources, const char *parent, const char *key)
{
    struct lgn_span value = {0};
    for (size_t i = 0; i < LGN_COUNT_OF(sources->sections); i++)
        value = either(value, lgn_aws_section_value(&sources->sections[i], parent, key));
    return value;
}

static int take_endpoint(struct lgn_aws_profile *profile, const struct sources *sources)
{
    char name[128];
    lgn_span_copy(setting(sources, NULL, "services"), name, sizeof name);
    const struct lgn_aws_section services = {sources->sections[1].file, "services", name};
    struct lgn_span url = either(value_of(sources->environment, LGN_AWS_ENDPOINT_URL_S3),
                                 value_of(sources->environment, LGN_AWS_ENDPOINT_URL));
    if (url.length == 0 && name[0] && !lgn_aws_section_exists(&services))
        return lgn_fail(-EHOSTUNREACH,
                        "the profile %s names a services section that %.200s lacks; add it",
                        sources->shown_name, sources->environment->config_path);
    url = either(url, lgn_aws_section_value(&services, "s3", "endpoint_url"));
    url = either(url, setting(sources, "s3", "endpoint_url"));
    url = either(url, setting(sources, NULL, "endpoint_url"));
    /* It is not shown, since it may hold a password. */
    if (url.length > 0 && !lgn_aws_endpoint_parse(&profile->endpoint, url))
        return lgn_fail(-EHOSTUNREACH, "the endpoint is no plain URL; set AWS_ENDPOINT_URL, or the "
                                       "profile's endpoint_url, as https://HOST:PORT");
    return 0;
}

static int take_region(struct lgn_aws_profile *profile, const struct sources *sources)
{
    struct lgn_span region = either(value_of(sources->environment, LGN_AWS_REGION),
                                    value_of(sources->environment, LGN_AWS_DEFAULT_REGION));
    region = either(region, either(setting(sources, NULL, "region"), lgn_span_of("us-east-1")));
    if (lgn_span_copy(region, profile->region, sizeof profile->region) &&
        lgn_aws_is_region(profile->region))
        return 0;
    return lgn_fail(-EHOSTUNREACH, "the region has a malformed name; set AWS_REGION, or the "
                                   "profile's region, to one such as eu-west-2");
}

/* Returns 1 if there were any. */
static int take_keys(struct lgn_aws_profile *profile, struct lgn_span key_id,
                     struct lgn_span secret, struct lgn_span token)
{
    if (key_id.length == 0 && secret.length == 0)
        return 0;
    if (lgn_aws_credentials_set(&profile->credentials, key_id, secret, token))
        return 1;
    return lgn_fail(-EACCES,
                    "the credentials from %s are incomplete or malformed; give both "
                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, each on one line",
                    profile->origin);
}

static int refuse_settings(const struct sources *sources, const char *const *keys)
{
    for (; *keys; keys++)
        if (setting(sources, NULL, *keys).length > 0)
            return lgn_fail(-EACCES, "the profile %s uses %s, " INSTEAD, sources->shown_name,
                            *keys);
    return 0;
}

static int take_credentials(struct lgn_aws_profile *profile, const struct sources *sources)
{
    const struct lgn_aws_environment *environment = sources->environment;
    lgn_format(profile->origin, sizeof profile->origin, "the environment");
    int rc = take_keys(profile, value_of(environment, LGN_AWS_ACCESS_KEY_ID),
                       value_of(environment, LGN_AWS_SECRET_ACCESS_KEY),
                       value_of(environment, LGN_AWS_SESSION_TOKEN));
    /* Keys beside a role are only the means to assume it, and are somebody else's. */
    if (rc == 0)
        rc = refuse_settings(sources, (const char *const[]){"role_arn", NULL});
    for (size_t i = 0; rc == 0 && i < LGN_COUNT_OF(sources->sections); i++) {
        const struct lgn_aws_section *section = &sources->sections[i];
        lgn_format(profile->origin, sizeof profile->origin, "the profile %s in %s",
                   sources->shown_name,
                   i == 0 ? environment->credentials_path : environment->config_path);
        rc = take_keys(profile, lgn_aws_section_value(section, NULL, "aws_access_key_id"),
                       lgn_aws_section_value(section, NULL, "aws_secret_access_key"),
                       lgn_aws_section_value(section, NULL, "aws_session_token"));
    }
    if (rc == 0)
        rc = refuse_settings(sources, (const char *const[]){"sso_session", "sso_start_url",
                                                            "login_session", "credential_process",
                                                            "web_identity_token_file", NULL});
    if (rc == 0 && value_of(environment, LGN_AWS_WEB_IDENTITY_TOKEN_FILE).length > 0)
        rc = lgn_fail(-EACCES, "the environment uses AWS_WEB_IDENTITY_TOKEN_FILE, " INSTEAD);
    return rc < 0 ? rc : 0;
}

int lgn_aws_profile_parse(struct lgn_aws_profile *profile,
                          const struct lgn_aws_environment *environment,
                          struct lgn_span credentials_file, struct lgn_span config_file)
{
    struct sources sources = {.environment = environment};
    const struct lgn_span chosen = either(value_of(environment, LGN_AWS_PROFILE),
                                          value_of(environment, LGN_AWS_DEFAULT_PROFILE));
    const struct lgn_span name = either(chosen, lgn_span_of("default"));
    lgn_span_copy(name, sources.name, sizeof sources.name);
    lgn_escape(name, sources.shown_name, sizeof sources.shown_name);
    sources.sections[0] = (struct lgn_aws_section){credentials_file, "", sources.name};
    sources.sections[1] = (struct lgn_aws_section){config_file, "profile", sources.name};
    sources.sections[2] = (struct lgn_aws_section){config_file, "", sources.name};

    bool exists = lgn_span_is(name, "default");
    for (size_t i = 0; i < LGN_COUNT_OF(sources.sections); i++)
        exists |= lgn_aws_section_exists(&sources.sections[i]);
    if (!exists)
        return lgn_fail(-EACCES, "neither %.200s nor %.200s has the profile %s; check AWS_PROFILE",
                        environment->credentials_path, environment->config_path,
                        sources.shown_name);

    memset(profile, 0, sizeof *profile);
    expand_home(
        profile->ca, environment->home,
        either(value_of(environment, LGN_AWS_CA_BUNDLE), setting(&sources, NULL, "ca_bundle")));
    int rc = take_endpoint(profile, &sources);
    if (rc == 0)
        rc = take_region(profile, &sources);
    return rc < 0 ? rc : take_credentials(profile, &sources);
}

int lgn_aws_read_file(const char *path, char **bytes, struct lgn_span *text)
{
    *text = (struct lgn_span){0};
    *bytes = NULL;
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0)
        *bytes = malloc(FILE_MAX);
    size_t length = 0;
    ssize_t count = *bytes ? 1 : -1;
    while (count > 0 && (count = read(fd, *bytes + length, FILE_MAX - length)) > 0)
        length += (size_t)count;
    const int error = length == FILE_MAX ? EFBIG : errno;
    if (fd >= 0)
        close(fd);
    if (count < 0 || length == FILE_MAX)
        return lgn_fail(error == ENOENT || error == ENOTDIR ? -ENOENT : -EACCES,
                        "cannot read %.200s: %s; check that file", path, strerror(error));
    *text = lgn_aws_file_decode(*bytes, length);
    return 0;
}

/* A service may be shut out of its home directory, and need nothing from it. */
static int read_shared_file(const char *path, struct lgn_span variable, char **bytes,
                            struct lgn_span *text)
{
    const int rc = lgn_aws_read_file(path, bytes, text);
    const bool is_hidden = rc < 0 && variable.length == 0 && access(path, F_OK) != 0;
    return rc == -ENOENT || is_hidden ? 0 : rc;
}

int lgn_aws_profile_read(struct lgn_aws_profile *profile,
                         const struct lgn_aws_environment *environment)
{
    char *bytes[2] = {0};
    struct lgn_span credentials, config;
    int rc = read_shared_file(environment->credentials_path,
                              value_of(environment, LGN_AWS_SHARED_CREDENTIALS_FILE), &bytes[0],
                              &credentials);
    if (rc == 0)
        rc = read_shared_file(environment->config_path, value_of(environment, LGN_AWS_CONFIG_FILE),
                              &bytes[1], &config);
    if (rc == 0)
        rc = lgn_aws_profile_parse(profile, environment, credentials, config);
    free(bytes[0]);
    free(bytes[1]);
    return rc;
}
