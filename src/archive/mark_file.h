/* archive-mark.dat: tells stock archives and tools that this directory is in use, and holds the
 * archive's error log.
 *
 * Invariant: a fresh heartbeat is ignored only if a signature shows that Longeron wrote it, and no
 * process holds the file's kernel lock. So a crash of ours never delays the next start.
 * Thread: the one that opens and closes the archive, and the scribe in between.
 */
#pragma once

#include "archive/config.h"
#include "base/file.h"
#include "shm/error_log.h"

#define LGN_MARK_FILE "archive-mark.dat"
#define LGN_MARK_LINK "archive-mark.lnk"

struct lgn_mark_file {
    struct lgn_mapping mapping; /* Zeroed while the file is not ours. */
    int descriptor;
    struct lgn_error_log errors;
};

/* Fails with -EBUSY if another archive is alive in the directory. It changes nothing. */
int lgn_mark_file_check(const struct lgn_archive_config *config, int64_t now_ms);

/* For tools: whether any archive, Longeron or stock, is running in a directory. */
bool lgn_mark_file_is_alive(const char *archive_dir, int64_t now_ms);

/* Makes the file ours, creating it if need be, and saves the last run's errors beside it. The
 * caller has checked it, and holds the archive directory's lock. */
int lgn_mark_file_claim(struct lgn_mark_file *mark, const struct lgn_archive_config *config,
                        const char *aeron_dir, int64_t archive_id, int64_t now_ms);

/* Call it about once a second. */
void lgn_mark_file_beat(struct lgn_mark_file *mark, int64_t now_ms);

/* Marks a clean stop. A file that was never claimed is fine. */
void lgn_mark_file_close(struct lgn_mark_file *mark);
