#include "wire/uri.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"

#define SPY_PREFIX "aeron-spy:"
static const char *const schemes[] = {[LGN_MEDIA_UDP] = "aeron:udp", [LGN_MEDIA_IPC] = "aeron:ipc"};

static bool skip(struct lgn_span *rest, const char *prefix)
{
    const size_t length = strlen(prefix);
    if (rest->length < length || memcmp(rest->bytes, prefix, length) != 0)
        return false;
    *rest = (struct lgn_span){rest->bytes + length, rest->length - length};
    return true;
}

/* Takes what precedes the first `separator`, or everything, and leaves the separator. */
static struct lgn_span take_until(struct lgn_span *rest, char separator)
{
    const char *end = memchr(rest->bytes, separator, rest->length);
    const struct lgn_span taken = {rest->bytes, end ? (size_t)(end - rest->bytes) : rest->length};
    *rest = (struct lgn_span){rest->bytes + taken.length, rest->length - taken.length};
    return taken;
}

static size_t index_of(const struct lgn_uri *uri, struct lgn_span key)
{
    size_t index = 0;
    while (index < uri->count && !lgn_span_is(key, lgn_uri_key(uri, index)))
        index++;
    return index;
}

static uint16_t store_text(struct lgn_uri *uri, struct lgn_span text)
{
    const size_t offset = uri->used;
    lgn_span_copy(text, uri->text + offset, text.length + 1);
    uri->used += text.length + 1;
    return (uint16_t)offset;
}

static bool put(struct lgn_uri *uri, struct lgn_span key, struct lgn_span value)
{
    const size_t index = index_of(uri, key);
    if (index == LGN_URI_PARAMS_MAX || uri->used + key.length + value.length + 2 > sizeof uri->text)
        return false;
    uri->params[index].key = store_text(uri, key);
    uri->params[index].value = store_text(uri, value);
    uri->count += index == uri->count;
    return true;
}

/* Returns what is wrong, or NULL. */
static const char *parse_params(struct lgn_uri *uri, struct lgn_span rest)
{
    do {
        struct lgn_span value = take_until(&rest, '|');
        const struct lgn_span key = take_until(&value, '=');
        const bool is_needed =
            lgn_span_is(key, "ats") || (uri->media == LGN_MEDIA_UDP && uri->count == 0);
        if (value.length == 0 && rest.length == 0 && !is_needed)
            break;
        if (key.length == 0 || !skip(&value, "="))
            return "each parameter must be key=value, with | between them";
        if (!put(uri, key, value))
            return "it has more than 64 parameters; remove some";
    } while (skip(&rest, "|"));
    return NULL;
}

static const char *parse(struct lgn_uri *uri, struct lgn_span rest)
{
    if (rest.length > LGN_URI_MAX)
        return "it is longer than 4095 characters; shorten it";
    if (rest.length > 0 && memchr(rest.bytes, '\0', rest.length))
        return "it holds a NUL byte; remove that";

    uri->spy = skip(&rest, SPY_PREFIX);
    if (skip(&rest, schemes[LGN_MEDIA_UDP]))
        uri->media = LGN_MEDIA_UDP;
    else if (skip(&rest, schemes[LGN_MEDIA_IPC]))
        uri->media = LGN_MEDIA_IPC;
    else
        return "write aeron:ipc or aeron:udp?endpoint=HOST:PORT";

    if (uri->spy && uri->media == LGN_MEDIA_IPC)
        return "only UDP channels have spies; subscribe to aeron:ipc directly";
    if (rest.length == 0)
        return NULL;
    return skip(&rest, "?") ? parse_params(uri, rest)
                            : "put ? between udp or ipc and the parameters";
}

/* Here, since channels are often rebuilt from a few of their parameters before a driver sees them.
 */
static const char *check_encryption(const struct lgn_uri *uri)
{
    const char *text = lgn_uri_get(uri, "ats");
    bool is_wanted = false;
    if (uri->media == LGN_MEDIA_UDP && text && (lgn_parse_bool(text, &is_wanted) < 0 || is_wanted))
        return "ats asks for encryption, and Longeron would send plain text; remove it, and "
               "protect the network instead";
    return NULL;
}

int lgn_uri_parse(struct lgn_uri *uri, struct lgn_span channel)
{
    uri->media = LGN_MEDIA_UDP;
    uri->spy = false;
    uri->count = uri->used = 0;
    const char *problem = parse(uri, channel);
    if (!problem)
        problem = check_encryption(uri);
    if (!problem)
        return 0;
    char shown[256];
    return lgn_fail(-EINVAL, "invalid channel URI \"%s\": %s",
                    lgn_escape(channel, shown, sizeof shown), problem);
}

const char *lgn_uri_key(const struct lgn_uri *uri, size_t index)
{
    return uri->text + uri->params[index].key;
}

const char *lgn_uri_value(const struct lgn_uri *uri, size_t index)
{
    return uri->text + uri->params[index].value;
}

const char *lgn_uri_get(const struct lgn_uri *uri, const char *key)
{
    const size_t index = index_of(uri, lgn_span_of(key));
    return index < uri->count ? lgn_uri_value(uri, index) : NULL;
}

bool lgn_uri_has_value(const struct lgn_uri *uri, const char *key, const char *value)
{
    const char *found = lgn_uri_get(uri, key);
    return found && strcmp(found, value) == 0;
}

static int get_number(const struct lgn_uri *uri, const char *key,
                      int (*parse_number)(const char *, int64_t *), int64_t min, int64_t max,
                      int64_t *value)
{
    const char *text = lgn_uri_get(uri, key);
    int64_t number = 0;
    if (!text || !*text)
        return 0;
    if (parse_number(text, &number) < 0)
        return lgn_fail(-EINVAL, "channel parameter %s: %s", key, lgn_errmsg());
    if (number < min || number > max)
        return lgn_fail(-EINVAL,
                        "channel parameter %s=%s is out of range; give %" PRId64 " to %" PRId64,
                        key, text, min, max);
    *value = number;
    return 1;
}

int lgn_uri_parse_integer(const char *text, int64_t *value)
{
    if (strncasecmp(text, "0x", 2) != 0)
        return lgn_parse_integer(text, value);
    char *end = NULL;
    errno = 0;
    const long long number = strtoll(text, &end, 16);
    if (errno != 0 || *end != '\0')
        return lgn_parse_integer(text, value); /* For its complaint. */
    *value = number;
    return 0;
}

int lgn_uri_get_integer(const struct lgn_uri *uri, const char *key, int64_t min, int64_t max,
                        int64_t *value)
{
    return get_number(uri, key, lgn_uri_parse_integer, min, max, value);
}

int lgn_uri_get_size(const struct lgn_uri *uri, const char *key, int64_t min, int64_t max,
                     int64_t *bytes)
{
    return get_number(uri, key, lgn_parse_size, min, max, bytes);
}

int lgn_uri_get_duration(const struct lgn_uri *uri, const char *key, int64_t *ns)
{
    if (lgn_uri_has_value(uri, key, "-1"))
        return 0; /* Aeron's word for "not set". */
    return get_number(uri, key, lgn_parse_duration, 0, INT64_MAX, ns);
}

bool lgn_uri_get_switch(const struct lgn_uri *uri, const char *key, bool otherwise)
{
    const char *text = lgn_uri_get(uri, key);
    bool value = otherwise;
    if (text && lgn_parse_bool(text, &value) < 0)
        return strcmp(key, "reliable") == 0 || strcmp(key, "tether") == 0;
    return value;
}

static int fail_too_long(void)
{
    return lgn_fail(-EINVAL,
                    "the channel URI would exceed %d characters or %d parameters; shorten it",
                    LGN_URI_MAX, LGN_URI_PARAMS_MAX);
}

int lgn_uri_set(struct lgn_uri *uri, const char *key, const char *value)
{
    if (strchr(value, '|'))
        return lgn_fail(-EINVAL, "channel parameter %s cannot hold \"|\"; remove it", key);

    /* A fresh copy drops the text of old values, and lets `value` point into the URI itself. */
    struct lgn_uri changed = {.media = uri->media, .spy = uri->spy};
    const size_t replaced = index_of(uri, lgn_span_of(key));
    for (size_t i = 0; i < uri->count || i == replaced; i++) {
        const char *kept_key = i == replaced ? key : lgn_uri_key(uri, i);
        const char *kept_value = i == replaced ? value : lgn_uri_value(uri, i);
        if (!put(&changed, lgn_span_of(kept_key), lgn_span_of(kept_value)))
            return fail_too_long();
    }
    *uri = changed;
    return 0;
}

int lgn_uri_set_integer(struct lgn_uri *uri, const char *key, int64_t value)
{
    char text[24];
    lgn_format(text, sizeof text, "%" PRId64, value);
    return lgn_uri_set(uri, key, text);
}

void lgn_uri_remove(struct lgn_uri *uri, const char *key)
{
    const size_t index = index_of(uri, lgn_span_of(key));
    if (index == uri->count)
        return;
    uri->count--;
    memmove(&uri->params[index], &uri->params[index + 1],
            (uri->count - index) * sizeof uri->params[0]);
}

int lgn_uri_format(const struct lgn_uri *uri, char channel[LGN_URI_MAX + 1])
{
    lgn_format(channel, LGN_URI_MAX + 1, "%s%s", uri->spy ? SPY_PREFIX : "", schemes[uri->media]);
    for (size_t i = 0; i < uri->count; i++) {
        const size_t used = strlen(channel);
        if (!lgn_format(channel + used, LGN_URI_MAX + 1 - used, "%c%s=%s", i == 0 ? '?' : '|',
                        lgn_uri_key(uri, i), lgn_uri_value(uri, i)))
            return fail_too_long();
    }
    return 0;
}
