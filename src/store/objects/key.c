#include "store/objects/key.h"

#include "base/error.h"
#include "base/text.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._"

static bool is_name(const char *text, size_t length)
{
    return length > 2 || strspn(text, ".") < length;
}

/* What follows the last slash, or NULL if no key begins so. */
static const char *last_part(const char *text)
{
    if (strlen(text) >= LGN_OBJECT_KEY_MAX)
        return NULL;
    for (;;) {
        const size_t length = strspn(text, NAME_CHARACTERS);
        if (text[length] == '\0')
            return text;
        if (text[length] != '/' || !is_name(text, length))
            return NULL;
        text += length + 1;
    }
}

bool lgn_is_object_key_prefix(const char *text)
{
    return last_part(text) != NULL;
}

bool lgn_is_object_key(const char *text)
{
    const char *last = last_part(text);
    return last && is_name(last, strlen(last));
}

int lgn_object_key_check(const struct lgn_objects *objects, const char *key)
{
    if (lgn_is_object_key(key))
        return 0;
    char shown[2 * LGN_OBJECT_KEY_MAX];
    return lgn_fail(-EIO, "%s: \"%s\" is no key; use up to %d letters, digits and / - . _",
                    objects->url, lgn_escape(lgn_span_of(key), shown, sizeof shown),
                    LGN_OBJECT_KEY_MAX - 1);
}
