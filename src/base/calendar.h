/* Moments as people type them. */
#pragma once

#include <stdint.h>

/* Takes ISO 8601, a time of day, or an age such as "2h ago". No zone means local time. Fails with
 * -EINVAL and the reason, rather than guess. */
int lgn_parse_time(const char *text, int64_t now_epoch_ms, int64_t *epoch_ms);

/* As that, for the end of a range that begins at `start`, which may be NULL. A bare time of day is
 * on the day of `start`, and is refused if it is then the earlier of the two. */
int lgn_parse_end_time(const char *text, const char *start, int64_t now_epoch_ms,
                       int64_t *epoch_ms);

/* Gives what either made of `text` all its digits. It stops at 0 and at INT64_MAX. */
int64_t lgn_time_in_ns(const char *text, int64_t now_epoch_ns, int64_t epoch_ms);
