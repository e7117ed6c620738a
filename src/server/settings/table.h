/* The settings table. A row gives a flag, a property, an environment variable, a line of --help and
 * a line of the manual. Defaults are not in it: they come from lgn_server_config_init(). */
#pragma once

#include <stddef.h>

#include "server/settings/row.h"

enum { LGN_SETTING_NAME_MAX = 128, LGN_SETTING_VALUE_MAX = 4096 };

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

enum lgn_foreign_treatment {
    LGN_FOREIGN_SKIPPED, /* Another program's: a client's, a cluster's or the JVM's. */
    LGN_FOREIGN_IGNORED, /* With a warning. */
    LGN_FOREIGN_REFUSED, /* Going on without it would be less safe than the user asked for. */
};

/* A name that real Aeron configurations hold, and that is no setting of Longeron's. */
struct lgn_foreign_setting {
    const char *property; /* A final dot matches every name that begins so. */
    enum lgn_foreign_treatment treatment;
    const char *reason;
    const char *honoured; /* Values, apart by spaces, that ask for what Longeron does anyway. */
};

/* Takes a property or an environment variable. */
const struct lgn_foreign_setting *lgn_foreign_setting_by_name(const char *name);
