/* Names that real Aeron configurations hold, and that are no setting of Longeron's. */
#pragma once

#include <stddef.h>

enum lgn_foreign_treatment {
    LGN_FOREIGN_SKIPPED, /* Another program's: a client's, a cluster's or the JVM's. */
    LGN_FOREIGN_IGNORED, /* With a warning. */
    LGN_FOREIGN_REFUSED, /* Going on without it would be less safe than the user asked for. */
};

struct lgn_foreign_setting {
    const char *property; /* A final dot matches every name that begins so. */
    enum lgn_foreign_treatment treatment;
    const char *reason;
    const char *honoured; /* Values, apart by spaces, that ask for what Longeron does anyway. */
};

/* Takes a property or an environment variable. */
const struct lgn_foreign_setting *lgn_foreign_setting_by_name(const char *name);
