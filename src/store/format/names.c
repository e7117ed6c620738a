#include "store/format/names.h"

#include "store/format/block.h"

int64_t lgn_name_number(const char **text)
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
