/* The requests that take one answer.
 *
 * Thread: the one that holds the archive handle.
 */
#pragma once

#include "archive_client/session/session.h"

/* Copies and checks a caller's options. */
int lgn_record_options_take(struct lgn_record_options *taken,
                            const struct lgn_record_options *options);

/* The request to start or extend a recording. It borrows `channel`. */
struct lgn_archive_message lgn_archive_record_message(const char *channel, int32_t stream_id,
                                                      const struct lgn_record_options *options);

/* Fails with -ENOTSUP unless the archive has standing recordings. */
int lgn_archive_check_standing(const struct lgn_archive *archive);
