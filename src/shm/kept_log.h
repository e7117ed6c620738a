/* A marked log that a driver has kept, in its directory, for the archive that was recording it.
 *
 * It is read and never mapped: a hole in a full file system would kill whoever touched it.
 * Invariant: its bytes come from outside. Publishers may still map the file, and change them.
 */
#pragma once

#include "base/list.h"
#include "shm/log_mark.h"

#define LGN_KEPT_PREFIX "longeron-kept-"
#define LGN_KEPT_PARTIAL "longeron-keeping.tmp"

enum { LGN_KEPT_READ_MAX = 256 * 1024 };

struct lgn_kept_log {
    int fd;
    int64_t length;
    struct lgn_log_meta meta; /* A copy. */
    /* The rest is set by lgn_kept_log_check(). */
    struct lgn_terms terms;
    int64_t cleaned;
    int64_t tail; /* The end of what publishers have reserved, or -1 if that is not known. */
};

/* Names sort by when their logs were kept. `slot` tells the copies of one log apart. */
int lgn_kept_log_path(char path[PATH_MAX], const char *dir, int64_t epoch_ns,
                      int64_t correlation_id, int slot);
int64_t lgn_kept_log_epoch_ns(const char *path);

/* Pushes their paths, oldest first. Free them with lgn_list_free_all(), even after a failure. */
int lgn_kept_logs_list(struct lgn_list *paths, const char *dir);

/* Reads the metadata of any log. Fails with -EBADMSG if it is not a file that could have some. */
int lgn_kept_log_open(struct lgn_kept_log *log, const char *path);
void lgn_kept_log_close(struct lgn_kept_log *log);

/* Fails with -EBADMSG unless the metadata describes a log of this length. */
int lgn_kept_log_check(struct lgn_kept_log *log);

/* Whether any archive has yet to deal with it. */
bool lgn_kept_log_is_marked(struct lgn_kept_log *log);

/* Writes part of `meta` back to the file. */
int lgn_kept_log_store(const struct lgn_kept_log *log, const void *field, size_t size);

/* Reads from within one term, as it was at one moment. `scratch` is as long as `bytes`. Fails with
 * -ESTALE if a driver has cleaned that part. */
int lgn_kept_log_read(const struct lgn_kept_log *log, int64_t position, void *bytes, void *scratch,
                      size_t length);

/* Makes `path`, in `dir`, a log with this `meta` that takes memory only for what lies between the
 * cleaned position and `end`. It appears whole or not at all. One thread at a time for each `dir`.
 */
int lgn_kept_log_copy(const struct lgn_kept_log *log, int64_t end, const char *dir,
                      const char *path);
