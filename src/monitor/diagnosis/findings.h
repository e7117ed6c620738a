/* What a diagnosis has found so far. Findings hold users' text unescaped. */
#pragma once

#include "base/bits.h"
#include "monitor/watch.h"

enum { LGN_FINDING_TEXT_MAX = 1536 };

struct lgn_finding {
    const char *kind; /* A stable name, for scripts. */
    char problem[LGN_FINDING_TEXT_MAX], remedy[LGN_FINDING_TEXT_MAX];
};

/* Zero it, and set the first three. */
struct lgn_diagnosis {
    const struct lgn_watch *watch;
    int64_t patience_ns;     /* How long a hold must have lasted. */
    bool searches_processes; /* For clients that do not tell their process; see processes.h. */

    struct lgn_list findings; /* The owner's to free, with its items. */
    bool is_incomplete;
};

void lgn_diagnosis_add(struct lgn_diagnosis *diagnosis, const char *kind, const char *remedy,
                       const char *format, ...) LGN_PRINTF(4, 5);

bool lgn_diagnosis_has(const struct lgn_diagnosis *diagnosis, const char *kind);

/* The flags of all the driver's archives: each trouble that any has, and whether all are open. */
int64_t lgn_diagnosis_health(const struct lgn_diagnosis *diagnosis);
