/**
 * The Longeron server inside a program: a media driver, an archive or both, on threads of its own.
 *
 * Link with liblongeron-server, which holds the client too. Results and options work as in
 * longeron.h. The server installs no signal handler, and its threads take no signals. It logs to
 * standard error; the settings "log-level" and "log-format" change that for the whole process.
 *
 *     struct lgn_server *server;
 *     lgn_server_start(&server, LGN_SERVER_OPTIONS(.settings = LGN_SETTINGS("sync=always")));
 *     lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = lgn_server_dir(server)));
 */
#ifndef LONGERON_SERVER_H
#define LONGERON_SERVER_H

#include <longeron/longeron.h>

#ifdef __cplusplus
extern "C" {
#endif

struct lgn_server;

enum lgn_server_flags {
    /** Also read AERON_* and LONGERON_* variables. They beat `config_file`, and not `settings`. */
    LGN_SERVER_ENVIRONMENT = 1,
};

struct lgn_server_options {
    size_t size;
    /**
     * Strings of the form "name=value", then NULL. A name is a flag of `longeron serve` without its
     * dashes, or a property: "term-length=1m" and "aeron.term.buffer.length=1m" mean the same.
     * "only=driver" and "only=archive" start one half.
     */
    const char *const *settings;
    const char *config_file; /**< A .properties file. */
    uint64_t flags;          /**< enum lgn_server_flags. */
};
#define LGN_SERVER_OPTIONS(...) LGN_OPTIONS(lgn_server_options, __VA_ARGS__)
#define LGN_SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/**
 * Starts the server, and returns once clients can connect. The options are copied.
 *
 * @return 0, or:
 *   -EINVAL  A name in `settings` is unknown, or a value is wrong. lgn_errmsg() says which.
 *   -EBUSY   Another server is alive in the driver's directory or the archive's.
 *   -EACCES  A directory cannot be written.
 */
LGN_API int lgn_server_start(struct lgn_server **server, const struct lgn_server_options *options);

/**
 * Records what has been published, syncs it, stops the threads and frees the server. Disconnect the
 * program's own clients first. NULL is fine.
 *
 * @return 0, or the failure of the last writes. The server is freed either way.
 */
LGN_API int lgn_server_stop(struct lgn_server *server);

/**
 * Any thread may ask whether the server should go on. After either failure, stop it.
 *
 * @return 0, or:
 *   -ESHUTDOWN   A client called lgn_terminate_driver(), and "allow-terminate" is set.
 *   -ECONNRESET  The archive has lost its driver.
 */
LGN_API int lgn_server_status(const struct lgn_server *server);

/** The driver's directory, for lgn_connect(). The text lives as long as the server. */
LGN_API const char *lgn_server_dir(const struct lgn_server *server);

/* ---- Backups ---- */

struct lgn_archive; /* longeron/archive.h */

enum lgn_backup_flags {
    LGN_BACKUP_PRUNE = 1, /**< Delete from the backup what the archive has dropped. */
};

/** What one run has done so far. */
struct lgn_backup_progress {
    int64_t epoch_ms;   /**< The moment that the backup is of; 0 until that is known. */
    int64_t recordings; /**< In the backup. */
    int64_t copied_bytes, wanted_bytes;
    /** New gaps in the backup: what the archive had deleted since the last run, or lost to damage.
     */
    int64_t missed_bytes;
    /** What the archive has cut off or replaced, and is now under longeron/set-aside/. */
    int64_t set_aside_bytes;
    int64_t deleted_recordings;
    int64_t changed_recordings; /**< The archive deleted parts of these before they were copied. */
};

/** Give one of the first two. */
struct lgn_backup_options {
    size_t size;
    struct lgn_archive *archive; /**< A session with a Longeron archive. The role read is enough. */
    const char *archive_dir;     /**< Any archive's files, served or not; or a tier's URL. */
    uint64_t flags;              /**< enum lgn_backup_flags. */
    /** Called ten times a second, and last with the totals. Any result but 0 cuts the backup off.
     */
    int (*on_progress)(void *context, const struct lgn_backup_progress *progress);
    void *context;
};
#define LGN_BACKUP_OPTIONS(...) LGN_OPTIONS(lgn_backup_options, __VA_ARGS__)

/**
 * Copies a whole archive, as of one moment, to `dir`, and returns once that is durable. If `dir` is
 * a backup of it already, only what has changed is copied. After any failure, `dir` has all that it
 * had before, but for what is pruned.
 *
 * @return 0, or:
 *   -EEXIST     A server has run on `dir`. Use an empty directory.
 *   -EXDEV      It is a backup of another archive.
 *   -ESTALE     It is of a server that has taken over from this one.
 *   -EBUSY      A server or another backup is using it.
 *   -ENOTSUP    The session is with a stock archive. Give `archive_dir`.
 *   -ECANCELED  `on_progress` has cut it off.
 */
LGN_API int lgn_backup(const char *dir, const struct lgn_backup_options *options);

/* ---- Compression and the cold tier. The AWS_* variables say how to reach a bucket. ---- */

enum lgn_thaw_flags {
    LGN_THAW_ONE = 1, /**< Only the segments of `recording_id`. */
};

struct lgn_thaw_progress {
    int64_t thawed_segments, failed_segments, wanted_segments;
    const char *tier; /**< The URL that the archive had, or "". It lasts for the call. */
    /** 1 in the last call if stock Aeron can now open the directory, which then has no tier. */
    int64_t is_all_plain;
};

struct lgn_thaw_options {
    size_t size;
    uint64_t flags; /**< enum lgn_thaw_flags. */
    int64_t recording_id;
    /** Called after each segment, and last with the totals. Any result but 0 cuts the thaw off. */
    int (*on_progress)(void *context, const struct lgn_thaw_progress *progress);
    /** Gets each segment that is damaged or out of reach, by its first position. Once the tier has
     * failed for three in a row, its others are only counted. */
    void (*on_failure)(void *context, int64_t recording_id, int64_t position, const char *text);
    void *context;
};
#define LGN_THAW_OPTIONS(...) LGN_OPTIONS(lgn_thaw_options, __VA_ARGS__)

/**
 * Makes the compressed and remote segments of the archive in `dir` plain, local and durable. It
 * never writes to the bucket. After any failure nothing is lost, and another call goes on.
 *
 * @return 0, or:
 *   -EBUSY      A server is using `dir`. Stop it.
 *   -ENOENT     There is no such archive, or no such recording.
 *   -ENOSPC     There is too little room.
 *   -ENODATA    Some segments are damaged or out of reach. The rest have been thawed.
 *   -ECANCELED  `on_progress` has cut it off.
 */
LGN_API int lgn_thaw(const char *dir, const struct lgn_thaw_options *options);

struct lgn_restore_progress {
    int64_t epoch_ms; /**< When the bucket's catalog was written; 0 until the last call. */
    int64_t recordings;
    int64_t segments, wanted_segments; /**< Whose indexes have been fetched. */
};

struct lgn_restore_options {
    size_t size;
    /** Called as it goes, and last with the totals. Any result but 0 cuts the restore off. */
    int (*on_progress)(void *context, const struct lgn_restore_progress *progress);
    void *context;
};
#define LGN_RESTORE_OPTIONS(...) LGN_OPTIONS(lgn_restore_options, __VA_ARGS__)

/**
 * Makes `dir` the archive that the tier at `url` holds, and returns once that is durable. The
 * segments stay in the bucket, to which a server on `dir` writes only once "tier-take-over" is set.
 * After any failure `dir` is no archive, and another call begins again.
 *
 * @return 0, or:
 *   -EEXIST     `dir` holds an archive. Use an empty directory.
 *   -ENOENT     `url` holds none.
 *   -EBUSY      Another restore is using `dir`.
 *   -ECANCELED  `on_progress` has cut it off.
 */
LGN_API int lgn_restore(const char *url, const char *dir,
                        const struct lgn_restore_options *options);

#ifdef __cplusplus
}
#endif

#endif
