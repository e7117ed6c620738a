/* archive-mark.dat: tells stock archives and tools that this directory is in use, and holds the
 * archive's error log.
 *
 * Invariant: a fresh heartbeat is ignored only if a signature shows that Longeron wrote it, and no
 * process holds the file's kernel lock. So a crash of ours never delays the next start; the store's
 * lease keeps Longerons apart.
 * Thread: the one that opens and closes the archive. In between, one of its own does the writing.
 */
#pragma once

#include "archive/config.h"
#include "archive/mark_header.h"
#include "base/file.h"
#include "base/ticker.h"
#include "shm/error_log.h"
#include "store/store.h"

#define LGN_MARK_FILE "archive-mark.dat"
#define LGN_MARK_LINK "archive-mark.lnk"

struct lgn_mark_file {
    struct lgn_disk *disk;
    struct lgn_ticker *ticker;
    struct lgn_mark_header header;
    struct lgn_error_log errors; /* In memory, and zeroed until the file is claimed. */
    atomic_bool has_header, has_new_errors, is_full;

    char path[PATH_MAX];
    int directory, descriptor;
    size_t written_length; /* Of the errors. */
    bool is_shared, is_missing, is_failing;
};

/* Fails with -EBUSY if another archive is alive in the directory. It changes nothing. */
int lgn_mark_file_check(const struct lgn_archive_config *config, int64_t now_ms);

/* For tools: whether any archive, Longeron or stock, is running in a directory. */
bool lgn_mark_file_is_alive(const char *archive_dir, int64_t now_ms);

/* Whether the last archive to run in a directory was Longeron, alive or not. */
bool lgn_mark_file_is_longerons(const char *archive_dir);

/* Its last heartbeat, or -1. */
int64_t lgn_mark_file_last_alive_ms(const char *archive_dir);

/* Before claiming: the file is written only while the store owns its directory, and the store gives
 * that up if stock takes the file over. The directory stays locked until both are closed. */
void lgn_mark_file_follow(struct lgn_mark_file *mark, struct lgn_store *store);

/* Makes the file ours, creating it if need be, and saves the last run's errors beside it. The
 * caller has checked it, and holds the archive directory's lock. */
int lgn_mark_file_claim(struct lgn_mark_file *mark, const struct lgn_archive_config *config,
                        const char *aeron_dir, int64_t archive_id, int64_t now_ms);

/* As lgn_error_log_record(). Any thread; it never waits for the disk. */
bool lgn_mark_file_record(struct lgn_mark_file *mark, const char *text, int64_t now_ms);

/* Marks a clean stop. A file that was never claimed is fine. */
void lgn_mark_file_close(struct lgn_mark_file *mark);
