/* What a starting driver does with the logs that its dead predecessor's archives were recording.
 *
 * Invariant: each step can be cut short and done again, and a marked log always has a name.
 * Thread: whichever opens the driver.
 */
#pragma once

#include "base/clock.h"

/* Shuts out the dead driver's publishers, and renames the marked logs in `folders` to be kept. Call
 * it before that driver's files are removed, and leave them if it fails. */
int lgn_takeover_keep_logs(const char *dir, const char *const *folders, size_t folder_count,
                           struct lgn_time now);

/* Bounds the memory of the kept logs. Call it once the dead driver's files have gone. */
void lgn_takeover_tidy(const char *dir, struct lgn_time now);
