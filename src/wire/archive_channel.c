#include "wire/archive_channel.h"

#include "base/text.h"

static const struct {
    const char *key;
    bool is_size;
} kept[] = {
    {"tags", false},
    {"endpoint", false},
    {"interface", false},
    {"control", false},
    {"control-mode", false},
    {"session-id", false},
    {"ttl", false},
    {"alias", false},
    {"cc", false},
    {"fc", false},
    {"gtag", false},
    {"tether", false},
    {"group", false},
    {"rejoin", false},
    {"so-sndbuf", true},
    {"so-rcvbuf", true},
    {"rcv-wnd", true},
    {"media-rcv-ts-offset", false},
    {"channel-rcv-ts-offset", false},
    {"channel-snd-ts-offset", false},
    {"response-endpoint", false},
    {"response-correlation-id", false},
    {"stream-id", false},
};

static int copy_size(struct lgn_uri *stripped, const struct lgn_uri *uri, const char *key)
{
    int64_t bytes = 0;
    const int rc = lgn_uri_get_size(uri, key, 0, INT32_MAX, &bytes);
    return rc < 0 ? rc : lgn_uri_set_integer(stripped, key, bytes);
}

int lgn_uri_strip(struct lgn_uri *stripped, const struct lgn_uri *uri)
{
    int rc = lgn_uri_parse(stripped,
                           lgn_span_of(uri->media == LGN_MEDIA_IPC ? "aeron:ipc" : "aeron:udp"));
    for (size_t i = 0; rc >= 0 && i < LGN_COUNT_OF(kept); i++) {
        const char *value = lgn_uri_get(uri, kept[i].key);
        if (value)
            rc = kept[i].is_size ? copy_size(stripped, uri, kept[i].key)
                                 : lgn_uri_set(stripped, kept[i].key, value);
    }
    return rc < 0 ? rc : 0;
}

int lgn_channel_strip(char stripped[LGN_URI_MAX + 1], struct lgn_span channel)
{
    struct lgn_uri uri;
    struct lgn_uri reduced;
    int rc = lgn_uri_parse(&uri, channel);
    if (rc >= 0)
        rc = lgn_uri_strip(&reduced, &uri);
    return rc < 0 ? rc : lgn_uri_format(&reduced, stripped);
}

static const char *value_or_empty(const struct lgn_uri *uri, const char *key)
{
    const char *value = lgn_uri_get(uri, key);
    return value ? value : "";
}

void lgn_recording_subscription_key(char key[LGN_SUBSCRIPTION_KEY_MAX], const struct lgn_uri *uri,
                                    int32_t stream_id)
{
    /* No value holds a bar, so the parts cannot run together. */
    lgn_format(key, LGN_SUBSCRIPTION_KEY_MAX, "%d|%s|%s|%s|%s|%s|%s", stream_id,
               uri->media == LGN_MEDIA_IPC ? "ipc" : "udp", value_or_empty(uri, "endpoint"),
               value_or_empty(uri, "interface"), value_or_empty(uri, "control"),
               value_or_empty(uri, "session-id"), value_or_empty(uri, "tags"));
}

bool lgn_uri_is_same_place(const struct lgn_uri *wanted, const struct lgn_uri *recorded)
{
    /* A multi-destination stream is named by its control address; each receiver has an endpoint. */
    const char *key = lgn_uri_get(wanted, "control") ? "control" : "endpoint";
    return recorded->media == wanted->media &&
           (wanted->media == LGN_MEDIA_IPC ||
            strcmp(value_or_empty(wanted, key), value_or_empty(recorded, key)) == 0);
}

bool lgn_uri_admits_session(const struct lgn_uri *wanted, int32_t session_id)
{
    int64_t named = session_id;
    return lgn_uri_get_integer(wanted, "session-id", INT32_MIN, INT32_MAX, &named) >= 0 &&
           named == session_id;
}
