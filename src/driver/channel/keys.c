#include "driver/channel/keys.h"

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"

static const char *const known_keys[] = {
    "alias",
    "ats",
    "cc",
    "channel-rcv-ts-offset",
    "channel-snd-ts-offset",
    "control",
    "control-mode",
    "endpoint",
    "eos",
    "fc",
    "group",
    "gtag",
    "init-term-id",
    "interface",
    "linger",
    "max-resend",
    "media-rcv-ts-offset",
    "mtu",
    "nak-delay",
    "pub-wnd",
    "rcv-wnd",
    "rejoin",
    "reliable",
    "response-correlation-id",
    "response-endpoint",
    "session-id",
    "so-rcvbuf",
    "so-sndbuf",
    "sparse",
    "ssc",
    "stream-id",
    "tags",
    "term-id",
    "term-length",
    "term-offset",
    "tether",
    "ttl",
    "untethered-linger-timeout",
    "untethered-resting-timeout",
    "untethered-window-limit-timeout",
};

static int check_key(const char *key)
{
    for (size_t i = 0; i < LGN_COUNT_OF(known_keys); i++)
        if (strcmp(key, known_keys[i]) == 0)
            return 0;
    const char *nearest = known_keys[0];
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < LGN_COUNT_OF(known_keys); i++) {
        const size_t distance = lgn_edit_distance(key, known_keys[i]);
        if (distance < least) {
            least = distance;
            nearest = known_keys[i];
        }
    }
    return lgn_fail(-ENOENT,
                    "the channel parameter \"%s\" is unknown and ignored; the nearest known one "
                    "is \"%s\"",
                    key, nearest);
}

static const char *const switches[] = {"eos", "rejoin", "reliable", "sparse", "ssc", "tether"};

static const struct {
    const char *key, *words[4], *otherwise;
} choices[] = {
    {"cc", {"static", "cubic"}, "the driver's setting"},
    {"control-mode", {"manual", "dynamic", "response"}, "absent"},
    {"group", {"true", "false", "infer"}, "false"},
};

static int check_switch(const struct lgn_uri *uri, const char *key, const char *word)
{
    bool value = false;
    if (lgn_parse_bool(word, &value) == 0)
        return 0;
    return lgn_fail(-ENOENT, "the channel parameter %s=%s is taken as %s; write true or false", key,
                    word, lgn_uri_get_switch(uri, key, false) ? "true" : "false");
}

static int check_word(const struct lgn_uri *uri, const char *key, const char *word)
{
    for (size_t i = 0; i < LGN_COUNT_OF(switches); i++)
        if (strcmp(key, switches[i]) == 0)
            return check_switch(uri, key, word);
    for (size_t i = 0; i < LGN_COUNT_OF(choices); i++) {
        const char *const *known = choices[i].words;
        while (*known && strcmp(*known, word) != 0)
            known++;
        if (!*known && strcmp(key, choices[i].key) == 0)
            return lgn_fail(-ENOENT,
                            "the channel parameter %s=%s is unknown, and taken as %s; write a word "
                            "such as %s or %s",
                            key, word, choices[i].otherwise, choices[i].words[0],
                            choices[i].words[1]);
    }
    return 0;
}

int lgn_channel_check_parameter(const struct lgn_uri *uri, size_t index)
{
    const char *key = lgn_uri_key(uri, index);
    const int rc = check_key(key);
    return rc < 0 ? rc : check_word(uri, key, lgn_uri_value(uri, index));
}
