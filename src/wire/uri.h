/* Channel URIs as text: [aeron-spy:]aeron:udp|ipc[?key=value|...]. Meanings are their users'. */
#pragma once

#include "base/span.h"

enum { LGN_URI_MAX = 4095, LGN_URI_PARAMS_MAX = 64 };

enum lgn_media { LGN_MEDIA_UDP, LGN_MEDIA_IPC };

/* Holds its own text and no pointers, so it can be copied, and needs no freeing. */
struct lgn_uri {
    enum lgn_media media;
    bool spy;
    size_t count;
    struct {
        uint16_t key, value; /* Offsets in `text`. */
    } params[LGN_URI_PARAMS_MAX];
    size_t used;
    char text[LGN_URI_MAX + 1];
};

/* Fails with -EINVAL and a message that quotes the channel. A repeated key takes its last value.
 * A UDP channel that asks for encryption, with ats=true, is refused. */
int lgn_uri_parse(struct lgn_uri *uri, struct lgn_span channel);

/* The key and value of parameter `index`, which is below `count`. */
const char *lgn_uri_key(const struct lgn_uri *uri, size_t index);
const char *lgn_uri_value(const struct lgn_uri *uri, size_t index);

/* NULL if absent. Valid until the URI is next changed. */
const char *lgn_uri_get(const struct lgn_uri *uri, const char *key);
bool lgn_uri_has_value(const struct lgn_uri *uri, const char *key, const char *value);

/* Each returns 1 and sets `*value` if the key is there, 0 if it is not, or fails naming the key. */
int lgn_uri_get_integer(const struct lgn_uri *uri, const char *key, int64_t min, int64_t max,
                        int64_t *value);
int lgn_uri_get_size(const struct lgn_uri *uri, const char *key, int64_t min, int64_t max,
                     int64_t *bytes);
int lgn_uri_get_duration(const struct lgn_uri *uri, const char *key, int64_t *ns);
int lgn_uri_get_bool(const struct lgn_uri *uri, const char *key, bool *value);

/* Replaces the value, or appends the parameter. Fails if the URI would grow too long. */
int lgn_uri_set(struct lgn_uri *uri, const char *key, const char *value);
int lgn_uri_set_integer(struct lgn_uri *uri, const char *key, int64_t value);
void lgn_uri_remove(struct lgn_uri *uri, const char *key);

/* Writes the URI out, and fails if it would be longer than LGN_URI_MAX. */
int lgn_uri_format(const struct lgn_uri *uri, char channel[LGN_URI_MAX + 1]);
