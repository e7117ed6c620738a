/* The settings table. A row gives a flag, a property, an environment variable, a line of --help and
 * a line of the manual. Defaults are not in it: they come from lgn_server_config_init(). */
#pragma once

#include "base/bits.h"
#include "server/config.h"

enum { LGN_SETTING_NAME_MAX = 128, LGN_SETTING_VALUE_MAX = 4096 };

enum lgn_setting_kind {
    LGN_SETTING_TEXT,     /* const char * */
    LGN_SETTING_BOOL,     /* bool */
    LGN_SETTING_NUMBER,   /* int64_t, like the next two */
    LGN_SETTING_SIZE,     /* In bytes. */
    LGN_SETTING_DURATION, /* In nanoseconds. */
    LGN_SETTING_RATE,     /* double, from 0 to 1 */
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

extern const struct lgn_setting_group lgn_server_setting_groups[], lgn_driver_setting_groups[],
    lgn_archive_setting_groups[], lgn_thread_setting_groups[], lgn_testing_setting_groups[];

/* Each counts from 0, and gives NULL past the end. */
const struct lgn_setting_group *lgn_setting_group_at(size_t index);
const struct lgn_setting *lgn_setting_at(size_t index);

const struct lgn_setting *lgn_setting_by_flag(const char *flag);

/* Takes a property or an environment variable. */
const struct lgn_setting *lgn_setting_by_name(const char *name);

/* Whether two names are the same but for letter case, and dots for underscores. */
bool lgn_setting_names_match(const char *a, const char *b, size_t length);

const char *lgn_setting_variable(const struct lgn_setting *row, char name[LGN_SETTING_NAME_MAX]);

/* SIZE, DIR or interval|always|never. */
const char *lgn_setting_placeholder(const struct lgn_setting *row, char text[LGN_SETTING_NAME_MAX]);

/* Stores a value. Text is borrowed. A failure's message does not name the setting. */
int lgn_setting_parse(const struct lgn_setting *row, const char *text,
                      struct lgn_server_config *config);

/* The field's value, as a user would write it. Unset text is "". */
const char *lgn_setting_format(const struct lgn_setting *row,
                               const struct lgn_server_config *config,
                               char text[LGN_SETTING_VALUE_MAX]);

/* Whether `word` is among `words`, which spaces part, in any letter case. */
bool lgn_is_one_of(const char *word, const char *words);
