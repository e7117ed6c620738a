#include "shm/kept_log.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

/* Writers fill each byte once, so what is read soon stops changing. */
enum { READ_TRIES = 100 };

static int fail_to(const char *action)
{
    const int code = lgn_errno();
    return lgn_fail(code, "cannot %s a log buffer: %s", action, strerror(-code));
}

/* ---- Names ---- */

int lgn_kept_log_path(char path[PATH_MAX], const char *dir, int64_t epoch_ns,
                      int64_t correlation_id, int slot)
{
    char name[96];
    lgn_format(name, sizeof name, LGN_KEPT_PREFIX "%019" PRId64 "-%012" PRId64 "-%d.logbuffer",
               epoch_ns, correlation_id, slot);
    return lgn_path_join(path, dir, name);
}

int64_t lgn_kept_log_epoch_ns(const char *path)
{
    return lgn_max(strtoll(strrchr(path, '/') + sizeof LGN_KEPT_PREFIX, NULL, 10), 0);
}

static int is_kept(const struct dirent *entry)
{
    return strncmp(entry->d_name, LGN_KEPT_PREFIX, strlen(LGN_KEPT_PREFIX)) == 0;
}

int lgn_kept_logs_list(struct lgn_list *paths, const char *dir)
{
    struct dirent **entries = NULL;
    const int count = scandir(dir, &entries, is_kept, alphasort);
    if (count < 0)
        return lgn_fail(lgn_errno(), "cannot list %s: %s", dir, strerror(errno));
    int rc = 0;
    for (int i = 0; i < count; i++) {
        const size_t size = strlen(dir) + strlen(entries[i]->d_name) + 2;
        char *path = lgn_list_push_new(paths, size);
        if (path)
            lgn_format(path, size, "%s/%s", dir, entries[i]->d_name);
        else
            rc = -ENOMEM;
        free(entries[i]);
    }
    free((void *)entries);
    return rc;
}

/* ---- The file ---- */

static int read_at(int fd, void *bytes, size_t length, int64_t offset)
{
    const ssize_t count = pread(fd, bytes, length, offset);
    if (count < 0)
        return fail_to("read");
    return (size_t)count == length ? 0 : lgn_fail(-EBADMSG, "the log buffer has been cut short");
}

static int write_at(int fd, const void *bytes, size_t length, int64_t offset)
{
    errno = ENOSPC; /* What a short write means. */
    return pwrite(fd, bytes, length, offset) == (ssize_t)length ? 0 : fail_to("write");
}

static int64_t meta_offset(const struct lgn_kept_log *log)
{
    return log->length - LGN_LOG_META_LENGTH;
}

int lgn_kept_log_open(struct lgn_kept_log *log, const char *path)
{
    struct stat status;
    log->fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int rc = 0;
    if (log->fd < 0 && (errno == ELOOP || errno == EISDIR))
        return lgn_fail(-EBADMSG, "it is not a plain file");
    if (log->fd < 0 || fstat(log->fd, &status) != 0) {
        rc = fail_to("open");
    } else if (!S_ISREG(status.st_mode) || status.st_size < LGN_LOG_META_LENGTH) {
        rc = lgn_fail(-EBADMSG, "it is too short for a log buffer");
    } else {
        log->length = status.st_size;
        rc = read_at(log->fd, &log->meta, sizeof log->meta, meta_offset(log));
    }
    if (rc < 0)
        lgn_kept_log_close(log);
    return rc;
}

void lgn_kept_log_close(struct lgn_kept_log *log)
{
    if (log->fd >= 0)
        close(log->fd);
    log->fd = -1;
}

int lgn_kept_log_check(struct lgn_kept_log *log)
{
    struct lgn_log_meta *meta = &log->meta;
    if (!lgn_is_term_length(meta->term_length) || !lgn_is_mtu(meta->mtu) ||
        meta->type > LGN_LOG_TYPE_IMAGE || meta->page_size < LGN_PAGE_SIZE_MIN ||
        !lgn_is_power_of_two(meta->page_size) ||
        log->length != lgn_log_file_length(meta->term_length, meta->page_size))
        return lgn_fail(-EBADMSG, "its metadata is damaged");
    log->terms = lgn_terms_of(meta->initial_term_id, meta->term_length);
    log->cleaned = meta->cleaning_position;
    if (log->cleaned < 0 || log->cleaned > lgn_max_position(log->terms) ||
        log->cleaned % LGN_FRAME_HEADER != 0)
        return lgn_fail(-EBADMSG, "its metadata is damaged");

    const int64_t tail = lgn_log_checked_producer_position(
        &(struct lgn_log_buffer){.meta = meta, .terms = log->terms});
    const bool is_sound = meta->type != LGN_LOG_TYPE_IMAGE && tail >= log->cleaned &&
                          tail - log->cleaned <= LGN_PARTITIONS * (int64_t)meta->term_length;
    log->tail = is_sound ? tail : -1;
    return 0;
}

bool lgn_kept_log_is_marked(struct lgn_kept_log *log)
{
    for (int slot = 0; slot < LGN_LOG_MARKS; slot++)
        if (lgn_log_mark_at(&log->meta, slot)->version != 0)
            return true;
    return false;
}

int lgn_kept_log_store(const struct lgn_kept_log *log, const void *field, size_t size)
{
    return write_at(log->fd, field, size,
                    meta_offset(log) + ((const char *)field - (const char *)&log->meta));
}

/* ---- Its terms ---- */

static int64_t offset_of(const struct lgn_kept_log *log, int64_t position)
{
    return position % (LGN_PARTITIONS * (int64_t)log->terms.length);
}

/* The kernel copies in any order, so one read could have a frame's length and not its payload. */
int lgn_kept_log_read(const struct lgn_kept_log *log, int64_t position, void *bytes, void *scratch,
                      size_t length)
{
    for (int tries = 0; tries < READ_TRIES; tries++) {
        int64_t cleaned = 0;
        int rc = read_at(log->fd, bytes, length, offset_of(log, position));
        if (rc < 0 || (rc = read_at(log->fd, scratch, length, offset_of(log, position))) < 0 ||
            (rc = read_at(log->fd, &cleaned, sizeof cleaned,
                          meta_offset(log) +
                              (int64_t)offsetof(struct lgn_log_meta, cleaning_position))) < 0)
            return rc;
        if (position < cleaned)
            return lgn_fail(-ESTALE, "the driver has reused that part of the log buffer");
        if (memcmp(bytes, scratch, length) == 0)
            return 0;
    }
    return lgn_fail(-EAGAIN, "the log buffer keeps changing");
}

static bool is_zero(const uint8_t *bytes, size_t length)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0;
}

static int copy_terms(const struct lgn_kept_log *log, int64_t end, int fd)
{
    uint8_t *bytes = malloc(2 * (size_t)LGN_KEPT_READ_MAX);
    if (!bytes)
        return lgn_fail_no_memory();
    int rc = 0;
    end = lgn_min(end, log->cleaned + LGN_PARTITIONS * (int64_t)log->terms.length);
    for (int64_t at = log->cleaned, length = 0; rc == 0 && at < end; at += length) {
        length = lgn_min(lgn_min(end - at, LGN_KEPT_READ_MAX),
                         log->terms.length - lgn_term_offset(log->terms, at));
        rc = lgn_kept_log_read(log, at, bytes, bytes + LGN_KEPT_READ_MAX, (size_t)length);
        if (rc == 0 && !is_zero(bytes, (size_t)length))
            rc = write_at(fd, bytes, (size_t)length, offset_of(log, at));
    }
    free(bytes);
    return rc;
}

int lgn_kept_log_copy(const struct lgn_kept_log *log, int64_t end, const char *dir,
                      const char *path)
{
    char partial[PATH_MAX];
    int rc = lgn_path_join(partial, dir, LGN_KEPT_PARTIAL);
    if (rc < 0)
        return rc;
    unlink(partial);
    const int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return fail_to("copy");
    rc = write_at(fd, &log->meta, sizeof log->meta, meta_offset(log));
    if (rc == 0)
        rc = copy_terms(log, end, fd);
    close(fd);
    if (rc == 0 && rename(partial, path) != 0)
        rc = fail_to("rename");
    if (rc < 0)
        unlink(partial);
    return rc;
}
