#include "driver/channel/keys.h"

#include "base/error.h"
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

int lgn_channel_check_key(const char *key)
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
