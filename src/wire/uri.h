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

/* Fails with -EINVAL and a message that quotes the channel. A repeated key takes its last value,
 * and a last parameter with no `=` is dropped, as by stock's C driver.
 * A UDP channel that asks for encryption, with ats=true, is refused. */
int lgn_uri_parse(struct lgn_uri *uri, struct lgn_span channel);

/* The key and value of parameter `index`, which is below `count`. */
const char *lgn_uri_key(const struct lgn_uri *uri, size_t index);
const char *lgn_uri_value(const struct lgn_uri *uri, size_t index);

/* NULL if absent. Valid until the URI is next changed. */
const char *lgn_uri_get(const struct lgn_uri *uri, const char *key);
bool lgn_uri_has_value(const struct lgn_uri *uri, const char *key, const char *value);

/* In decimal, or in hexadecimal after "0x". */
int lgn_uri_parse_integer(const char *text, int64_t *value);

/* Each returns 1 and sets `*value` if the key has one, 0 if it has not, or fails naming the key. */
int lgn_uri_get_integer(const struct lgn_uri *uri, const char *key, int64_t min, int64_t max,
                        int64_t *value);
int lgn_uri_get_size(const struct lgn_uri *uri, const char *key, int64_t min, int64_t max,
                     int64_t *bytes);
int lgn_uri_get_duration(const struct lgn_uri *uri, const char *key, int64_t *ns);

/* A word that is neither true nor false is false, as to stock's Java driver. But for `reliable` and
 * `tether` it is true, since a slip of the pen must not lose messages. */
bool lgn_uri_get_switch(const struct lgn_uri *uri, const char *key, bool otherwise);

/* Replaces the value, or appends the parameter. Fails if the URI would grow too long. */
int lgn_uri_set(struct lgn_uri *uri, const char *key, const char *value);
int lgn_uri_set_integer(struct lgn_uri *uri, const char *key, int64_t value);
void lgn_uri_remove(struct lgn_uri *uri, const char *key);

/* Writes the URI out, and fails if it would be longer than LGN_URI_MAX. */
int lgn_uri_format(const struct lgn_uri *uri, char channel[LGN_URI_MAX + 1]);
