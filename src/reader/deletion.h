/* Works out what a truncation or a purge of one recording would delete, and carries it out. */
#pragma once

#include "reader/catalog_view.h"

enum lgn_deleted_part { LGN_DELETE_ALL, LGN_DELETE_START, LGN_DELETE_END };

struct lgn_planned_deletion {
    const struct lgn_listed_recording *recording;
    enum lgn_deleted_part part;
    int64_t from, to;
};

/* The end goes from `position` on. Of the start only whole segments can go, so everything from
 * `position` on is kept, and perhaps more. */
int lgn_deletion_plan(struct lgn_planned_deletion *deletion,
                      const struct lgn_listed_recording *recording, enum lgn_deleted_part part,
                      int64_t position);

/* Fails with -EBUSY if it would now take more than was planned. */
int lgn_deletion_check(const struct lgn_planned_deletion *deletion, struct lgn_archive *archive);

/* Returns how many segment files went. */
int lgn_deletion_apply(const struct lgn_planned_deletion *deletion, struct lgn_archive *archive);
