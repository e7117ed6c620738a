/* Shows a standing recording to monitors, as a counter of LGN_TYPE_STANDING.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/runtime/context.h"
#include "archive/standing/definition.h"
#include "store/disk/file.h"
#include <longeron/archive.h>

/* Zero is new. */
struct lgn_standing_status {
    enum lgn_standing_state state;
    int64_t data_epoch_ms; /* When it last had data, or 0. */
    int32_t recordings;
    struct lgn_outcome problem;

    struct lgn_counter *counter, *next_counter; /* A label cannot change, so a problem makes one. */
    struct lgn_request *adding;
    int labelled_error;
};

/* Returns whether it waits for the driver, and so is to be called again soon. */
bool lgn_standing_status_show(struct lgn_standing_status *status,
                              const struct lgn_archive_context *archive,
                              const struct lgn_standing_definition *definition);

void lgn_standing_status_close(struct lgn_standing_status *status);
