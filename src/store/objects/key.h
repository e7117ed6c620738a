/* What may name an object. */
#pragma once

#include "store/objects/objects.h"

/* Whether some key begins with this, or is this. The empty text does. */
bool lgn_is_object_key_prefix(const char *text);

/* It has fewer than LGN_OBJECT_KEY_MAX bytes, and no part between slashes is empty, . or .. */
bool lgn_is_object_key(const char *text);

/* What each call with a key checks first. Fails with -EIO. */
int lgn_object_key_check(const struct lgn_objects *objects, const char *key);
