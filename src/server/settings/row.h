/* One row of the settings table. */
#pragma once

#include "base/bits.h"
#include "server/config.h"

enum lgn_setting_kind {
    LGN_SETTING_TEXT,     /* const char * */
    LGN_SETTING_BOOL,     /* bool */
    LGN_SETTING_NUMBER,   /* int64_t, like the next two */
    LGN_SETTING_SIZE,     /* In bytes. */
    LGN_SETTING_DURATION, /* In nanoseconds. */
    LGN_SETTING_RATE,     /* double, from 0 to 1 */
    /* The flag may be repeated, and the property ends in NAME, which stands for any word. There is
     * one such row, and lgn_settings_resolve() fills in its fields. */
    LGN_SETTING_LIST,
};

struct lgn_choice {
    const char *value;     /* NULL ends the list; "" leaves the field as it is. */
    const char *spellings; /* Others for it, apart by spaces: stock's class and symbol names. */
};

struct lgn_setting {
    const char *flag, *property;
    const char *variable; /* Only where stock breaks its own rule for the name. */
    size_t offset;        /* In struct lgn_server_config. */
    const char *help;
    const char *placeholder;          /* For the value in --help, if its kind says too little. */
    const char *automatic;            /* What the default means, if it is worked out at start-up. */
    const struct lgn_choice *choices; /* If set, the only values. */
    enum lgn_setting_kind kind;
    bool common; /* Shown by the short --help. */
};

struct lgn_setting_group {
    const char *title;
    const struct lgn_setting *rows;
    size_t count;
};
