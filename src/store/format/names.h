/* Names in an archive directory. Those of segments are known only in store/segments/. */
#pragma once

#include "store/disk/file.h"
#include "store/format/block.h"

#define LGN_CATALOG_NAME "archive.catalog"
#define LGN_RESTORING_NAME LGN_CATALOG_NAME ".restoring"
#define LGN_OWN_DIRECTORY "longeron"
#define LGN_STANDING_DIRECTORY LGN_OWN_DIRECTORY "/standing"
#define LGN_SET_ASIDE_DIRECTORY LGN_OWN_DIRECTORY "/set-aside"

/* Parses the unpadded decimal number that `*text` starts with, and moves past it. Else -1. */
static inline int64_t lgn_name_number(const char **text)
{
    const char *start = *text;
    int64_t value = 0;
    for (; **text >= '0' && **text <= '9'; ++*text) {
        if (value > LGN_STORED_MAX / 10)
            return -1;
        value = value * 10 + (**text - '0');
    }
    const bool is_padded = start[0] == '0' && *text - start > 1;
    return *text == start || is_padded || value > LGN_STORED_MAX ? -1 : value;
}
