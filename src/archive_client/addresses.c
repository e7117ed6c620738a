#include "archive_client/addresses.h"

#include "base/error.h"
#include "base/text.h"

/* A host may be called aeron. */
static bool is_channel(const char *text)
{
    const size_t length = strlen("aeron:");
    return strncmp(text, "aeron:", length) == 0 && (text[length] < '0' || text[length] > '9');
}

/* Up to the next comma. */
static bool is_host_and_port(const char *text)
{
    const size_t length = strcspn(text, ",");
    const char *colon = memrchr(text, ':', length);
    if (!colon || colon == text || strcspn(text, "=|?/") < length)
        return false;
    const char *end = colon + 1 + strspn(colon + 1, "0123456789");
    return end > colon + 1 && end + strspn(end, " ") == text + length;
}

static bool is_in_alias(const char *text, const char *at)
{
    while (at > text && at[-1] != '|' && at[-1] != '?')
        at--;
    return strncmp(at, "alias=", strlen("alias=")) == 0;
}

static const char *end_of_first(const char *text)
{
    const char *end = strchrnul(text, ',');
    for (; *end && is_channel(text); end = strchrnul(end + 1, ',')) {
        const char *next = end + 1 + strspn(end + 1, " ");
        if (is_channel(next) || (is_host_and_port(next) && !is_in_alias(text, end)))
            break;
    }
    return end;
}

static int add(struct lgn_addresses *addresses, const char *text, const char *end)
{
    if (addresses->count == LGN_ADDRESSES_MAX)
        return lgn_fail(-EINVAL, "there are over %d addresses; give those of a pair's two servers",
                        LGN_ADDRESSES_MAX);
    while (end > text && end[-1] == ' ')
        end--;
    const int length = (int)lgn_min(end - text, LGN_URI_MAX + 1);
    const bool is_bare = !is_channel(text) && is_host_and_port(text);
    if (!is_bare && strncmp(text, "aeron", strlen("aeron")) != 0)
        return lgn_fail(-EINVAL,
                        "\"%.*s\" is no address; give HOST:PORT, or a channel such as "
                        "aeron:udp?endpoint=HOST:PORT",
                        (int)lgn_min(length, 100), text);
    char *channel = addresses->channels[addresses->count++];
    if (!lgn_format(channel, LGN_URI_MAX + 1, "%s%.*s", is_bare ? "aeron:udp?endpoint=" : "",
                    length, text))
        return lgn_fail(-EINVAL, "a channel has at most %d bytes; shorten it", LGN_URI_MAX);
    struct lgn_uri uri;
    return (int)lgn_min(lgn_uri_parse(&uri, lgn_span_of(channel)), 0);
}

int lgn_addresses_parse(struct lgn_addresses *addresses, const char *text)
{
    addresses->count = 0;
    if (!text || !*text)
        return 0;
    for (;;) {
        text += strspn(text, " ");
        const char *end = end_of_first(text);
        const int rc = add(addresses, text, end);
        if (rc < 0 || !*end)
            return rc;
        text = end + 1;
    }
}
