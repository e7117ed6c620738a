/* Works out where a recording's stream can be joined live. */
#include <stdlib.h>

#include "archive_client/catch_up/catch_up.h"

/* Whether any number of subscribers can take the stream without taking it from another. */
static bool is_open_to_all(const struct lgn_uri *uri)
{
    const char *endpoint = lgn_uri_get(uri, "endpoint");
    if (lgn_uri_get(uri, "control"))
        return !lgn_uri_has_value(uri, "control-mode", "manual");
    if (!endpoint)
        return false;
    char *end = NULL;
    const long first_byte = strtol(endpoint, &end, 10);
    return (*end == '.' && first_byte >= 224 && first_byte <= 239) ||
           strncasecmp(endpoint, "[ff", 3) == 0;
}

bool lgn_catch_up_live_channel(const struct lgn_catch_up *catch_up, char channel[LGN_URI_MAX + 1])
{
    const bool is_near = lgn_archive_shares_driver(catch_up->archive);
    struct lgn_uri uri = catch_up->recorded_channel;
    if (catch_up->options.flags & LGN_CATCH_UP_REPLAY_ONLY ||
        (!is_near && uri.media == LGN_MEDIA_IPC))
        return false;
    if (is_near) { /* Read what the recorder reads. */
        uri.spy = catch_up->was_recorded_locally && uri.media == LGN_MEDIA_UDP;
    } else if (catch_up->options.channel) {
        uri = catch_up->channel;
    } else if (!is_open_to_all(&uri)) {
        return false;
    } else if (lgn_uri_get(&uri, "control")) {
        lgn_uri_remove(&uri, "endpoint");
    }
    lgn_uri_remove(&uri, "tags");     /* A spy that matches by tag ignores the session id. */
    lgn_uri_remove(&uri, "reliable"); /* Gaps must be repaired, never padded over. */
    return lgn_uri_set_integer(&uri, "session-id", catch_up->now.session_id) >= 0 &&
           lgn_uri_set(&uri, "tether", "false") >= 0 && lgn_uri_format(&uri, channel) >= 0;
}
