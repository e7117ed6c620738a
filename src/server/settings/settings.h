/* What a user has said, from flags, the environment and files, and the config that follows from it.
 *
 * Invariant: each name keeps the value from its strongest source, the latest among equals, in
 * whatever order the sources are read. Only those values are judged.
 */
#pragma once

#include "base/list.h"
#include "server/settings/table.h"

enum lgn_setting_source { LGN_FROM_FILE, LGN_FROM_ENVIRONMENT, LGN_FROM_FLAG };

struct lgn_given_setting {
    const struct lgn_setting *row; /* NULL for a name that is no setting of ours. */
    enum lgn_setting_source source;
    char *name;   /* As it was written. */
    char *value;  /* Empty means the default. */
    char *origin; /* "command line", "environment" or "FILE:LINE". */
};

/* Zero is empty. */
struct lgn_settings {
    struct lgn_list given;
    struct lgn_declared_recording *declared; /* What a resolved config borrows. */
    /* As stock's driver: a file beats -D, which beats the environment, and a malformed value of
     * Aeron's leaves the default. Set it before adding any. */
    bool is_aeronmd;
};

void lgn_settings_free(struct lgn_settings *settings);

/* `name` is a property, or a flag with its dashes. Blanks around the value are dropped. */
int lgn_settings_add(struct lgn_settings *settings, const char *name, const char *value,
                     enum lgn_setting_source source, const char *origin);
int lgn_settings_add_file(struct lgn_settings *settings, const char *path);
int lgn_settings_add_environment(struct lgn_settings *settings);

/* NULL if the row is at its default. */
const struct lgn_given_setting *lgn_settings_find(const struct lgn_settings *settings,
                                                  const struct lgn_setting *row);

/* Fills and checks `config`, which borrows text from `settings`. Sets the log level, and warns of
 * each name that has no effect. Fails with -EINVAL on a wrong value or a misspelt longeron.* name,
 * saying where it came from. */
int lgn_settings_resolve(struct lgn_settings *settings, struct lgn_server_config *config);

/* The known name that is most like `name`, in the same style: flag, property or variable. */
const char *lgn_settings_nearest(const char *name, char nearest[LGN_SETTING_NAME_MAX]);
