/* Copies of the distinct errors that a driver or an archive has logged. */
#pragma once

#include "base/list.h"
#include "shm/error_log.h"

struct lgn_seen_error {
    const char *origin; /* "driver" or "archive". */
    int64_t count, first_epoch_ms, last_epoch_ms;
    char text[];
};

/* Each appends entries that are the caller's to free(). */
int lgn_errors_copy(struct lgn_list *errors, const struct lgn_error_log *log, const char *origin);
int lgn_errors_of_archive(struct lgn_list *errors, const char *archive_dir);
