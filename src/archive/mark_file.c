/* Keeps the mark file. It is written, never mapped: on a disk that is full, failing or gone, a
 * store through a mapping kills the process. Stock maps it, and sees the same pages. */
#include "archive/mark_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/text.h"
#include "store/directory.h"
#include "store/disk/file.h"

enum { BLOCK_LENGTH = 128, SCHEMA_VERSION = 2, STOPPED = -1, RECORD_MAX = 2 * LGN_ERROR_TEXT_MAX };

static const char *directory_of(const struct lgn_archive_config *config)
{
    return lgn_is_set(config->mark_file_dir) ? config->mark_file_dir : config->dir;
}

/* ---- Writing ---- */

static int write_at(const struct lgn_mark_file *mark, const void *bytes, size_t length,
                    size_t offset)
{
    for (size_t done = 0; done < length;) {
        const ssize_t count = pwrite(mark->descriptor, (const char *)bytes + done, length - done,
                                     (off_t)(offset + done));
        if (count <= 0)
            return count < 0 ? lgn_errno() : -EIO;
        done += (size_t)count;
    }
    return 0;
}

static int write_activity(const struct lgn_mark_file *mark, int64_t epoch_ms)
{
    return write_at(mark, &epoch_ms, sizeof epoch_ms,
                    offsetof(struct lgn_mark_header, activity_ms));
}

static int64_t file_length(const struct lgn_mark_file *mark)
{
    return LGN_MARK_HEADER_LENGTH + lgn_align_up(mark->header.error_buffer_length, 4096);
}

/* Stock's tools wait for the heartbeat and the version, so those go last. That also keeps a crash
 * from leaving our heartbeat without its signature. */
static int write_header(struct lgn_mark_file *mark)
{
    const int32_t version = LGN_MARK_VERSION;
    struct lgn_mark_header header = mark->header;
    const off_t length = lseek(mark->descriptor, 0, SEEK_END);
    header.version = length > 0 ? version : 0;
    lgn_keep_in_place(mark->descriptor);
    int rc = write_at(mark, &header, sizeof header, 0);
    if (rc == 0 && length < file_length(mark) && ftruncate(mark->descriptor, file_length(mark)) < 0)
        rc = lgn_errno();
    if (rc == 0 && (rc = write_activity(mark, lgn_epoch_ns() / LGN_MS)) == 0)
        rc = write_at(mark, &version, sizeof version, offsetof(struct lgn_mark_header, version));
    if (rc == 0) /* So that errors can be kept on a disk that fills later. */
        (void)fallocate(mark->descriptor, 0, 0, file_length(mark));
    mark->has_header = rc == 0;
    mark->written_length = 0;
    mark->has_new_errors = true;
    return rc;
}

static size_t used_length(const struct lgn_error_log *log)
{
    struct lgn_error_entry entry;
    size_t length = 0;
    while (lgn_error_log_next(log, &length, &entry))
        continue;
    return length;
}

/* A reader sees the new records once the first one's length is there. Zeros follow the last, since
 * an earlier run's may lie beyond it. */
static int write_errors(struct lgn_mark_file *mark)
{
    enum { WORD = sizeof(int32_t) };
    struct lgn_error_log *log = &mark->errors;
    const size_t used = used_length(log), known = mark->written_length;
    const size_t length = (size_t)lgn_min((int64_t)used + WORD, (int64_t)log->length);
    uint8_t *copy = malloc(length + WORD);
    if (!copy)
        return -ENOMEM;
    pthread_mutex_lock(&log->writing);
    memcpy(copy, log->bytes, used);
    pthread_mutex_unlock(&log->writing);
    lgn_put_i32(copy + used, 0);
    const int32_t first = lgn_get_i32(copy + known);
    lgn_put_i32(copy + known, 0);
    int rc = write_at(mark, copy, length, LGN_MARK_HEADER_LENGTH);
    if (rc == 0 && used > known)
        rc = write_at(mark, &first, sizeof first, LGN_MARK_HEADER_LENGTH + known);
    free(copy);
    if (rc == 0)
        mark->written_length = used;
    mark->is_full = used + RECORD_MAX > log->length;
    return rc;
}

/* The lock only helps: where there are none, the lease and the heartbeat do without. */
static int open_file(struct lgn_mark_file *mark, int flags)
{
    const int descriptor =
        LGN_CLOSE_ON_FORK(openat(mark->directory, LGN_MARK_FILE, O_RDWR | O_CLOEXEC | flags, 0666));
    if (descriptor < 0)
        return lgn_errno();
    if (fcntl(descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0 &&
        (errno == EAGAIN || errno == EACCES)) {
        lgn_close_marked(descriptor);
        return -EBUSY;
    }
    mark->has_header = false;
    if (mark->descriptor < 0) {
        mark->descriptor = descriptor;
        return 0;
    }
    dup3(descriptor, mark->descriptor, O_CLOEXEC); /* is_ours() may be reading that number. */
    lgn_close_marked(descriptor);
    return 0;
}

/* Stock refuses a file that has no version, so one that cannot be filled in does not stay. */
static int create_file(struct lgn_mark_file *mark)
{
    int rc = open_file(mark, O_CREAT | O_EXCL);
    if (rc == 0 && (rc = write_header(mark)) < 0)
        unlinkat(mark->directory, LGN_MARK_FILE, 0);
    return rc;
}

/* Stock takes no lock, and takes the file over if we have been paused for ten seconds. */
static bool is_ours(void *context)
{
    const struct lgn_mark_file *mark = context;
    struct lgn_mark_header found;
    return !mark->has_header || pread(mark->descriptor, &found, sizeof found, 0) != sizeof found ||
           (found.activity_ms != INT64_MAX &&
            (lgn_mark_is_signed(&found) || found.activity_ms == 0));
}

/* Makes the file again if it has gone, but not at once, which would hinder an rm -r. */
static int keep_file(struct lgn_mark_file *mark)
{
    struct stat named, open;
    const bool was_missing = mark->is_missing;
    const bool is_there = fstatat(mark->directory, LGN_MARK_FILE, &named, 0) == 0;
    if ((mark->is_missing = !is_there && errno == ENOENT))
        return was_missing ? create_file(mark) : -ENOENT;
    if (is_there && (fstat(mark->descriptor, &open) < 0 || open.st_ino != named.st_ino)) {
        const int rc = open_file(mark, 0);
        if (rc < 0)
            return rc;
    }
    return mark->has_header && !(is_there && named.st_size < file_length(mark))
               ? 0
               : write_header(mark);
}

static void note_result(struct lgn_mark_file *mark, int rc)
{
    if (rc < 0 && !mark->is_failing)
        lgn_log(LGN_LOG_WARNING,
                "cannot write %s: %s. Until that passes, Aeron's tools do not see this archive's "
                "heartbeat or errors",
                mark->path, strerror(-rc));
    mark->is_failing = rc < 0;
}

static bool may_write(struct lgn_mark_file *mark)
{
    return is_ours(mark) && (!mark->disk || lgn_disk_check(mark->disk) != -ENOLCK);
}

static int update(struct lgn_mark_file *mark, int64_t activity_ms)
{
    int rc = write_activity(mark, activity_ms);
    if (rc == 0 && atomic_exchange(&mark->has_new_errors, false) && (rc = write_errors(mark)) < 0)
        mark->has_new_errors = true;
    if (rc == 0 && mark->is_shared &&
        fdatasync(mark->descriptor) < 0) /* Or no other host sees it. */
        rc = lgn_errno();
    return rc;
}

static void beat(void *context)
{
    struct lgn_mark_file *mark = context;
    if (!may_write(mark))
        return;
    const int rc = keep_file(mark);
    note_result(mark, rc < 0 ? rc : update(mark, lgn_epoch_ns() / LGN_MS));
}

bool lgn_mark_file_record(struct lgn_mark_file *mark, const char *text, int64_t now_ms)
{
    const bool is_new = lgn_error_log_record(&mark->errors, text, now_ms);
    mark->has_new_errors = true;
    if (is_new && !mark->is_full)
        lgn_ticker_wake(mark->ticker);
    return is_new;
}

/* ---- Claiming ---- */

static int write_link(const struct lgn_archive_config *config)
{
    char path[PATH_MAX], here[PATH_MAX], there[PATH_MAX];
    const int rc = lgn_path_join(path, config->dir, LGN_MARK_LINK);
    if (rc < 0)
        return rc;
    if (!realpath(config->dir, here) || !realpath(directory_of(config), there))
        return lgn_fail(lgn_errno(), "cannot resolve %s or %s: %s", config->dir,
                        directory_of(config), strerror(errno));
    if (strcmp(here, there) == 0) {
        unlink(path);
        return 0;
    }
    /* Overwriting before cutting needs no new block, so it works on a full disk. */
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    const ssize_t length = (ssize_t)strlen(there);
    const bool written = descriptor >= 0 && write(descriptor, there, (size_t)length) == length &&
                         ftruncate(descriptor, length) == 0;
    const int code = lgn_errno();
    if (descriptor >= 0)
        close(descriptor);
    return written ? 0 : lgn_fail(code, "cannot write %s: %s", path, strerror(-code));
}

static void save_old_errors(struct lgn_mark_file *mark, const char *directory, int64_t now_ms)
{
    struct lgn_error_log *log = &mark->errors;
    int32_t first = 0;
    if (pread(mark->descriptor, &first, sizeof first, LGN_MARK_HEADER_LENGTH) <= 0 || first == 0 ||
        pread(mark->descriptor, log->bytes, log->length, LGN_MARK_HEADER_LENGTH) <= 0)
        return;
    const time_t seconds = now_ms / 1000;
    struct tm utc;
    char date[32], name[80], path[PATH_MAX];
    (void)strftime(date, sizeof date, "%Y-%m-%d-%H-%M-%S", gmtime_r(&seconds, &utc));
    lgn_format(name, sizeof name, "archive-%s-%03d+0000-error.log", date, (int)(now_ms % 1000));
    if (lgn_path_join(path, directory, name) < 0 || lgn_error_log_save(log, path) < 0)
        lgn_log(LGN_LOG_WARNING, "the archive's last errors were not kept: %s", lgn_errmsg());
    else
        lgn_log(LGN_LOG_INFO, "the archive's errors from its last run are in %s", path);
    const size_t used = used_length(log);
    memset(log->bytes, 0, log->length);
    write_at(mark, log->bytes, used, LGN_MARK_HEADER_LENGTH);
}

/* The strings are only for people, so one that does not fit is cut. */
static void write_strings(struct lgn_mark_header *header, const char *const strings[4])
{
    const size_t room = sizeof header->strings / 4 - sizeof(int32_t);
    char *at = header->strings;
    for (int i = 0; i < 4; i++) {
        const size_t length = strings[i] ? strnlen(strings[i], room) : 0;
        lgn_put_i32(at, (int32_t)length);
        at += sizeof(int32_t);
        if (length > 0)
            memcpy(at, strings[i], length);
        at += length;
    }
}

static void describe(struct lgn_mark_header *header, const struct lgn_archive_config *config,
                     const char *aeron_dir, int64_t archive_id, int64_t now_ms)
{
    *header = (struct lgn_mark_header){.block_length = BLOCK_LENGTH,
                                       .template_id = LGN_MARK_TEMPLATE_ID,
                                       .schema_id = LGN_MARK_SCHEMA_ID,
                                       .schema_version = SCHEMA_VERSION,
                                       .start_ms = now_ms,
                                       .pid = getpid(),
                                       .control_stream_id = (int32_t)config->control_stream_id,
                                       .local_control_stream_id =
                                           (int32_t)config->local_control_stream_id,
                                       .events_stream_id = (int32_t)config->events_stream_id,
                                       .header_length = LGN_MARK_HEADER_LENGTH,
                                       .error_buffer_length = (int32_t)config->error_buffer_length,
                                       .archive_id = archive_id,
                                       .signature = {LGN_MARK_MAGIC, now_ms, getpid()}};
    write_strings(header,
                  (const char *[]){lgn_archive_udp_channel(config), config->local_control_channel,
                                   config->events_channel, aeron_dir});
}

/* A disk with no room does not stop the start, since only a running server can purge. */
static int take_file(struct lgn_mark_file *mark, const char *directory, int64_t now_ms)
{
    mark->directory = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int rc = mark->directory < 0 ? lgn_errno() : open_file(mark, 0);
    if (rc == -ENOENT) {
        rc = create_file(mark);
    } else if (rc == 0) {
        save_old_errors(mark, directory, now_ms);
        rc = write_header(mark);
    }
    if (rc == -EBUSY)
        return lgn_fail(rc, "%s is in use by another archive; give each its own directory",
                        mark->path);
    if (rc < 0 && rc != -ENOSPC && rc != -EDQUOT)
        return lgn_fail(rc, "cannot write %s: %s; check the directory's permissions and ulimit",
                        mark->path, strerror(-rc));
    note_result(mark, rc);
    return 0;
}

void lgn_mark_file_follow(struct lgn_mark_file *mark, struct lgn_store *store)
{
    mark->disk = lgn_store_share_disk(store, is_ours, mark);
}

int lgn_mark_file_claim(struct lgn_mark_file *mark, const struct lgn_archive_config *config,
                        const char *aeron_dir, int64_t archive_id, int64_t now_ms)
{
    const char *directory = directory_of(config);
    int rc = lgn_make_directories(directory);
    if (rc < 0 || (rc = lgn_path_join(mark->path, directory, LGN_MARK_FILE)) < 0 ||
        (rc = write_link(config)) < 0)
        return rc;
    void *errors = calloc(1, (size_t)config->error_buffer_length);
    if (!errors)
        return lgn_fail_no_memory();
    lgn_error_log_init(&mark->errors, errors, (size_t)config->error_buffer_length);
    describe(&mark->header, config, aeron_dir, archive_id, now_ms);
    mark->descriptor = -1;
    mark->is_shared = !lgn_is_local_file_system(directory);
    rc = take_file(mark, directory, now_ms);
    return rc < 0 ? rc : lgn_ticker_start(&mark->ticker, "archive-mark", LGN_SECOND, beat, mark);
}

void lgn_mark_file_close(struct lgn_mark_file *mark)
{
    lgn_ticker_stop(mark->ticker);
    if (mark->has_header && may_write(mark))
        update(mark, STOPPED);
    if (mark->errors.bytes && mark->descriptor >= 0) /* For whoever starts next, at once. */
        fcntl(mark->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    lgn_real_disk_close(mark->disk);
    if (!mark->errors.bytes)
        return;
    lgn_close_marked(mark->descriptor);
    if (mark->directory >= 0)
        close(mark->directory);
    free(mark->errors.bytes);
}
