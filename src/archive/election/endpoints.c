#include "archive/election/endpoints.h"

#include <strings.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

static const char separators[] = ", \t";

static bool is_host_and_port(const char *text)
{
    const bool is_ipv6 = *text == '[';
    const size_t length =
        is_ipv6 ? strspn(++text, NAME_CHARACTERS ":%") : strspn(text, NAME_CHARACTERS);
    text += length;
    if (length == 0 || (is_ipv6 && *text++ != ']'))
        return false;
    int64_t port = 0;
    return !*text ||
           (*text == ':' && lgn_parse_integer(text + 1, &port) == 0 && port > 0 && port <= 65535);
}

static int take_prefix(struct lgn_etcd_endpoints *endpoints, struct lgn_span path)
{
    while (path.length > 0 && path.bytes[path.length - 1] == '/')
        path.length--;
    if (path.length == 0)
        return 0;
    if (*endpoints->prefix && !lgn_span_is(path, endpoints->prefix))
        return lgn_fail(-EINVAL, "the URLs of --etcd have different paths; the path is the prefix "
                                 "of the pair's keys, so give one");
    if (strspn(path.bytes, NAME_CHARACTERS "/") < path.length ||
        !lgn_span_copy(path, endpoints->prefix, sizeof endpoints->prefix))
        return lgn_fail(-EINVAL,
                        "the path in --etcd is the prefix of the pair's keys; use up to %d "
                        "letters, digits and / - . _",
                        LGN_ETCD_PREFIX_MAX - 1);
    return 0;
}

static int take_url(struct lgn_etcd_endpoints *endpoints, struct lgn_span url)
{
    if (endpoints->count == LGN_ETCD_ENDPOINTS_MAX)
        return lgn_fail(-EINVAL, "--etcd has too many URLs; give at most %d",
                        LGN_ETCD_ENDPOINTS_MAX);
    char *base = endpoints->urls[endpoints->count++];
    const bool is_plain = strncasecmp(url.bytes, "http://", 7) == 0;
    const size_t scheme = is_plain ? 7 : strncasecmp(url.bytes, "https://", 8) == 0 ? 8 : 0;
    const size_t length = scheme + strcspn(url.bytes + scheme, "/, \t");
    if (scheme == 0 ||
        !lgn_span_copy((struct lgn_span){url.bytes, length}, base, LGN_ETCD_URL_MAX) ||
        !is_host_and_port(base + scheme))
        return lgn_fail(-EINVAL, "--etcd has \"%.*s\"; write http://HOST:PORT or https://HOST:PORT",
                        LGN_SPAN_ARGS(url));
    endpoints->has_plain_http |= is_plain;
    return take_prefix(endpoints, (struct lgn_span){url.bytes + length, url.length - length});
}

int lgn_etcd_endpoints_parse(struct lgn_etcd_endpoints *endpoints, const char *text)
{
    *endpoints = (struct lgn_etcd_endpoints){0};
    /* First, since other messages repeat the URL. */
    if (strchr(text, '@'))
        return lgn_fail(-EINVAL, "--etcd has a user in a URL, where others can see it; put "
                                 "user:secret in a file, and give --etcd-login-file");
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        const struct lgn_span url = {text, strcspn(text, separators)};
        const int rc = take_url(endpoints, url);
        if (rc < 0)
            return rc;
        text += url.length;
    }
    if (endpoints->count == 0)
        return lgn_fail(-EINVAL, "--etcd has no URL; write http://HOST:PORT or https://HOST:PORT");
    if (!*endpoints->prefix)
        lgn_format(endpoints->prefix, sizeof endpoints->prefix, "/longeron");
    return 0;
}
