/* What the catalog says of a standing recording's past.
 *
 * Thread: the conductor.
 */
#pragma once

#include "archive/standing/definition.h"
#include "store/store.h"
#include "wire/recorder_channel.h"

enum { LGN_RESUME_TEXT_MAX = LGN_RESUME_POINTS_MAX * 48 };

/* Where its latest sessions' recordings stop, as the value of LGN_PARAM_RESUME. Those that were
 * interrupted come first. */
const char *lgn_standing_resume_points(const struct lgn_store *store,
                                       const struct lgn_standing_definition *definition,
                                       char text[LGN_RESUME_TEXT_MAX]);

/* When the last message arrived, or 0. It blocks. */
int64_t lgn_standing_last_arrival(const struct lgn_store *store,
                                  const struct lgn_standing_definition *definition);
