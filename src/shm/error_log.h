/* The list of distinct errors in cnc.dat and in the archive's mark file.
 *
 * Invariant: records are only appended, and a record's length is stored after its text.
 * Thread: any thread of the owning process records; any process reads.
 */
#pragma once

#include <pthread.h>

#include "base/span.h"

struct lgn_error_log {
    uint8_t *bytes;
    size_t length;
    pthread_mutex_t writing;
};

struct lgn_error_entry {
    int32_t count;
    int64_t first_epoch_ms, last_epoch_ms;
    struct lgn_span text;
};

void lgn_error_log_init(struct lgn_error_log *log, void *bytes, size_t length);

/* Counts one observation. Returns true if the text is new to the log, or there is no room for it.
 */
bool lgn_error_log_record(struct lgn_error_log *log, const char *text, int64_t epoch_ms);

/* What tools take as the mark of an entry that they may disregard. */
#define LGN_WARNING_MARK "WARN - "

/* Reads the entry at `*offset`, which starts at 0, and moves past it. False at the end. */
bool lgn_error_log_next(const struct lgn_error_log *log, size_t *offset,
                        struct lgn_error_entry *entry);

/* Writes the entries as text to a new file, if there are any. Returns how many there were. */
int lgn_error_log_save(const struct lgn_error_log *log, const char *path);
