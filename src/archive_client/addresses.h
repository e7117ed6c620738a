/* An archive's address, or a pair's two, as users write them. Pure: no I/O. */
#pragma once

#include "wire/uri.h"

enum { LGN_ADDRESSES_MAX = 4, LGN_ADDRESSES_TEXT_MAX = LGN_ADDRESSES_MAX * (LGN_URI_MAX + 1) };

struct lgn_addresses {
    size_t count;
    char channels[LGN_ADDRESSES_MAX][LGN_URI_MAX + 1];
};

/* Reads channels or HOST:PORTs, with commas between them. NULL and "" are none. A comma that
 * belongs to a channel, as in tags=1,2, stays in it. */
int lgn_addresses_parse(struct lgn_addresses *addresses, const char *text);
