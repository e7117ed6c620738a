#include "driver/core/takeover.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "shm/cnc.h"
#include "shm/counter_types.h"
#include "shm/kept_log.h"

/* For the offers that were admitted just before their publishers were shut out. */
#define OFFER_GRACE_NS (20 * LGN_MS)

/* With less room than this, the driver would shorten its buffers on account of the kept logs. */
#define AMPLE_SPACE (1024 * LGN_MIB)

#define KEPT_AT_LEAST_NS (3600 * LGN_SECOND)
#define KEPT_AT_MOST_NS (KEPT_AT_LEAST_NS * 24 * 7)

/* ---- Keeping ---- */

/* Stock publishers go on offering until the dead driver's heartbeat is stale, and ours a moment. */
static void take_room_away(const struct lgn_counters *counters)
{
    for (int32_t id = lgn_counters_next(counters, LGN_TYPE_PUB_LIMIT, 0); id != LGN_NO_COUNTER;
         id = lgn_counters_next(counters, LGN_TYPE_PUB_LIMIT, id + 1))
        atomic_store(lgn_counters_value(counters, id),
                     -1); /* Below 0, it also fails open claims. */
}

/* The counters are about to go, so the mark takes over what they say. */
static int close_mark(struct lgn_kept_log *log, struct lgn_log_mark *mark,
                      const struct lgn_counters *counters)
{
    if (mark->version != LGN_LOG_MARK_VERSION)
        return 0;
    const int32_t id = mark->counter_id;
    if (counters->meta && lgn_counters_is_allocated(counters, id) &&
        counters->meta[id].type_id == LGN_TYPE_SUB_POSITION &&
        lgn_acquire(&counters->values[id].reference_id) == log->meta.correlation_id)
        mark->read_position = lgn_acquire(lgn_counters_value(counters, id));
    /* A recorder that left earlier did not see the end of the stream, unless it was told of it. */
    if (id != LGN_NO_COUNTER)
        mark->flags |= LGN_LOG_MARK_CLOSED;
    return lgn_kept_log_store(log, mark, sizeof *mark);
}

/* Returns 1 if it was marked. */
static int keep(const char *dir, const char *path, const struct lgn_counters *counters,
                int64_t epoch_ns, int number)
{
    struct lgn_kept_log log;
    int rc = lgn_kept_log_open(&log, path);
    if (rc < 0)
        return rc == -EBADMSG ? 0 : rc;
    log.meta.is_connected = 0;
    (void)lgn_kept_log_store(&log, (const void *)&log.meta.is_connected, sizeof(int32_t));
    const bool is_marked = lgn_kept_log_is_marked(&log);
    for (int slot = 0; rc == 0 && slot < LGN_LOG_MARKS; slot++)
        rc = close_mark(&log, lgn_log_mark_at(&log.meta, slot), counters);
    lgn_kept_log_close(&log);
    char kept[PATH_MAX];
    if (rc < 0 || !is_marked ||
        (rc = lgn_kept_log_path(kept, dir, epoch_ns, log.meta.correlation_id, number)) < 0)
        return rc;
    return rename(path, kept) == 0 ? 1 : lgn_fail(lgn_errno(), "%s", strerror(errno));
}

static int keep_folder(const char *dir, const char *name, const struct lgn_counters *counters,
                       int64_t epoch_ns, int *count)
{
    char folder[PATH_MAX], path[PATH_MAX];
    int rc = lgn_path_join(folder, dir, name);
    DIR *listing = rc < 0 ? NULL : opendir(folder);
    if (!listing)
        return rc < 0 || errno == ENOENT || errno == ENOTDIR
                   ? rc
                   : lgn_fail(lgn_errno(), "cannot list %s: %s", folder, strerror(errno));
    for (const struct dirent *entry; rc >= 0 && (entry = readdir(listing));) {
        if (fnmatch("*.logbuffer", entry->d_name, 0) != 0 ||
            (rc = lgn_path_join(path, folder, entry->d_name)) < 0)
            continue;
        rc = keep(dir, path, counters, epoch_ns, *count);
        if (rc < 0)
            lgn_set_errmsg("cannot keep %s, which may hold unrecorded messages: %s; put that "
                           "right, or delete the file",
                           path, lgn_errmsg());
        *count += rc > 0;
    }
    closedir(listing);
    return (int)lgn_min(rc, 0);
}

int lgn_takeover_keep_logs(const char *dir, const char *const *folders, size_t folder_count,
                           struct lgn_time now)
{
    struct lgn_cnc old;
    const bool has_cnc = lgn_cnc_open(&old, dir, 0) == 0;
    const struct lgn_counters counters = has_cnc ? old.counters : (struct lgn_counters){0};
    take_room_away(&counters);
    int rc = 0, count = 0;
    for (size_t i = 0; rc == 0 && i < folder_count; i++)
        rc = keep_folder(dir, folders[i], &counters, now.epoch_ns, &count);
    if (has_cnc)
        lgn_cnc_close(&old);
    if (count > 0)
        lgn_sleep_ns(OFFER_GRACE_NS);
    return rc;
}

/* ---- Tidying ---- */

static int64_t memory_of(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_blocks * 512 : 0;
}

/* Most of a log is zeros. If there is no room for a copy without them, it stays as it is. */
static void shrink(struct lgn_kept_log *log, const char *dir, const char *path)
{
    if (lgn_kept_log_check(log) == 0)
        (void)lgn_kept_log_copy(log, INT64_MAX, dir, path);
}

/* On a disk, a log outlasts its boot, but its pages need not have been written. */
static bool is_of_earlier_boot(struct lgn_kept_log *log)
{
    for (int slot = 0; slot < LGN_LOG_MARKS; slot++) {
        const struct lgn_log_mark *mark = lgn_log_mark_at(&log->meta, slot);
        if (mark->version == LGN_LOG_MARK_VERSION)
            return mark->boot_id != (uint32_t)lgn_boot_id();
    }
    return false;
}

/* Returns the memory that it still takes. */
static int64_t tidy(const char *dir, const char *path, bool is_short)
{
    struct lgn_kept_log log;
    if (lgn_kept_log_open(&log, path) == 0) {
        const bool is_stale = is_of_earlier_boot(&log);
        if (is_stale)
            lgn_log(LGN_LOG_WARNING,
                    "driver: deletion of %s, which is from before the host's restart and so cannot "
                    "be trusted",
                    path);
        if (is_stale || !lgn_kept_log_is_marked(&log))
            unlink(path);
        else if (is_short)
            shrink(&log, dir, path);
        lgn_kept_log_close(&log);
    }
    return memory_of(path);
}

void lgn_takeover_tidy(const char *dir, struct lgn_time now)
{
    struct lgn_list paths = {0};
    (void)lgn_kept_logs_list(&paths, dir); /* What it misses stays until the next start. */
    const char *path = NULL;
    int64_t memory = 0, count = 0;
    LGN_LIST_EACH (path, &paths)
        memory += tidy(dir, path, lgn_free_space(dir) < AMPLE_SPACE);

    LGN_LIST_EACH (path, &paths) {
        const int64_t age_ns = now.epoch_ns - lgn_kept_log_epoch_ns(path), size = memory_of(path);
        const bool is_due =
            age_ns > KEPT_AT_MOST_NS || (age_ns > KEPT_AT_LEAST_NS && memory > lgn_free_space(dir));
        if (!is_due || unlink(path) != 0) {
            count += size > 0;
            continue;
        }
        memory -= size;
        lgn_log(LGN_LOG_WARNING,
                "driver: deletion of %s, which no archive has rescued in %" PRId64
                " hours%s; the unrecorded messages in it are lost",
                path, age_ns / KEPT_AT_LEAST_NS,
                age_ns > KEPT_AT_MOST_NS ? "" : ", since memory is short");
    }
    if (count > 0)
        lgn_log(LGN_LOG_INFO,
                "driver: %" PRId64 " log%s that an archive was recording %s kept in %s (%" PRId64
                " bytes), for that archive to rescue when it starts",
                count, count == 1 ? "" : "s", count == 1 ? "is" : "are", dir, memory);
    lgn_list_free_all(&paths);
}
