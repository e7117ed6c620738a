#include "archive/mark_file.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "shm/atomic.h"

enum {
    HEADER_LENGTH = 8192,
    FILE_VERSION = 0x030100,
    BLOCK_LENGTH = 128,
    TEMPLATE_ID = 200,
    SCHEMA_ID = 100,
    SCHEMA_VERSION = 2,
    LIVENESS_MS = 10000,
    STOPPED = -1,
};
#define SIGNATURE_MAGIC INT64_C(0x314B52414D4E474C) /* "LGNMARK1" */

/* Stock rewrites the pid and start time when it takes the file over, which voids the signature. */
struct signature {
    int64_t magic, start_ms, pid;
};

struct header {
    uint16_t block_length, template_id, schema_id, schema_version;
    _Atomic int32_t version;
    _Atomic int64_t activity_ms;
    int64_t start_ms, pid;
    int32_t control_stream_id, local_control_stream_id, events_stream_id;
    int32_t header_length, error_buffer_length;
    int64_t archive_id;
    uint8_t unused_72[64];
    char strings[HEADER_LENGTH - 136 - sizeof(struct signature)];
    struct signature signature;
};
static_assert(offsetof(struct header, activity_ms) == 16, "mark file layout");
static_assert(offsetof(struct header, archive_id) == 64, "mark file layout");
static_assert(offsetof(struct header, strings) == 136, "mark file layout");
static_assert(sizeof(struct header) == HEADER_LENGTH, "mark file layout");

static const char *directory_of(const struct lgn_archive_config *config)
{
    return lgn_is_set(config->mark_file_dir) ? config->mark_file_dir : config->dir;
}

/* ---- Is another archive alive? ---- */

static bool is_signed(const struct header *header)
{
    return header->signature.magic == SIGNATURE_MAGIC && header->signature.pid == header->pid &&
           header->signature.start_ms == header->start_ms;
}

/* Returns false if there is no file, or nothing in it. */
static bool read_header(const char *path, struct header *header)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    memset(header, 0, sizeof *header);
    const ssize_t length = pread(descriptor, header, sizeof *header, 0);
    close(descriptor);

    /* Before Aeron 1.47 the file began at the version. */
    const size_t prefix = offsetof(struct header, version);
    if (header->template_id != TEMPLATE_ID || header->schema_id != SCHEMA_ID)
        memmove((char *)header + prefix, header, sizeof *header - prefix);
    return length > 0;
}

static int check_directory(const char *directory, int64_t now_ms)
{
    char path[PATH_MAX];
    struct header header;
    const int rc = lgn_path_join(path, directory, LGN_MARK_FILE);
    if (rc < 0 || !read_header(path, &header))
        return rc;

    const int major = header.version >> 16;
    if (header.version != 0 && major != FILE_VERSION >> 16)
        return lgn_fail(-EPROTO,
                        "%s is damaged, or from a release with another format (version %d, not "
                        "3); it holds no recordings, so if no archive is running there, remove it "
                        "and start again",
                        path, major);
    if (header.activity_ms == INT64_MAX)
        return lgn_fail(-EBUSY,
                        "an Aeron archive is starting in %s; if it died while starting, remove %s",
                        directory, path);
    if (header.activity_ms > now_ms + LIVENESS_MS && !is_signed(&header))
        return lgn_fail(-EBUSY,
                        "%s has a heartbeat from the future (pid %" PRId64
                        "), so it is damaged or the clock has "
                        "gone back; if no archive is running there, remove it and start again",
                        path, header.pid);
    if (header.activity_ms > now_ms - LIVENESS_MS && !is_signed(&header))
        return lgn_fail(-EBUSY,
                        "%s is in use by an Aeron archive (pid %" PRId64 "); stop it, or wait "
                        "10 seconds if it has just died",
                        directory, header.pid);
    return 0;
}

/* Where the last archive here kept its mark file, if that was somewhere else. */
static bool read_link(const char *archive_dir, char directory[PATH_MAX])
{
    char path[PATH_MAX];
    if (lgn_path_join(path, archive_dir, LGN_MARK_LINK) < 0)
        return false;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    const ssize_t length = read(descriptor, directory, PATH_MAX - 1);
    close(descriptor);
    directory[lgn_max(length, 0)] = '\0';
    return length > 0;
}

int lgn_mark_file_check(const struct lgn_archive_config *config, int64_t now_ms)
{
    char linked[PATH_MAX];
    int rc = check_directory(config->dir, now_ms);
    if (rc == 0 && lgn_is_set(config->mark_file_dir))
        rc = check_directory(config->mark_file_dir, now_ms);
    if (rc == 0 && read_link(config->dir, linked))
        rc = check_directory(linked, now_ms);
    return rc;
}

/* Asking about the lock, unlike trying it, cannot get in a starting server's way. */
static bool is_locked(const char *directory)
{
    char path[PATH_MAX];
    if (lgn_path_join(path, directory, LGN_MARK_FILE) < 0)
        return false;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct flock lock = {.l_type = F_RDLCK};
    const bool locked = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(descriptor);
    return locked;
}

bool lgn_mark_file_is_alive(const char *archive_dir, int64_t now_ms)
{
    char linked[PATH_MAX];
    return is_locked(archive_dir) || (read_link(archive_dir, linked) && is_locked(linked)) ||
           lgn_mark_file_check(&(struct lgn_archive_config){.dir = archive_dir}, now_ms) == -EBUSY;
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

/* The blocks are reserved, so that a store through the mapping cannot fail on a full disk. With no
 * room for the error buffer, only the header is mapped and errors go to the server's log alone. */
static int map_file(struct lgn_mark_file *mark, const char *path, int64_t error_length)
{
    if (fcntl(mark->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return lgn_fail(-EBUSY, "%s is in use by another archive; give each its own directory",
                        path);
    const int64_t full_length = HEADER_LENGTH + lgn_align_up(error_length, 4096);
    int64_t length = full_length;
    int rc = -posix_fallocate(mark->descriptor, 0, length);
    if (rc == -ENOSPC || rc == -EDQUOT) {
        length = HEADER_LENGTH;
        rc = -posix_fallocate(mark->descriptor, 0, length);
    }
    if (rc == 0 && lseek(mark->descriptor, 0, SEEK_END) < full_length &&
        ftruncate(mark->descriptor, full_length) < 0)
        rc = lgn_errno();
    if (rc < 0)
        return lgn_fail(rc, "cannot size %s: %s; free some space", path, strerror(-rc));

    uint8_t *bytes =
        mmap(NULL, (size_t)length, PROT_READ | PROT_WRITE, MAP_SHARED, mark->descriptor, 0);
    if (bytes == MAP_FAILED)
        return lgn_fail(lgn_errno(), "cannot map %s: %s", path, strerror(errno));
    mark->mapping = (struct lgn_mapping){bytes, (size_t)length};
    lgn_error_log_init(&mark->errors, bytes + HEADER_LENGTH,
                       length == full_length ? (size_t)error_length : 0);
    return 0;
}

static void save_old_errors(struct lgn_mark_file *mark, const char *directory, int64_t now_ms)
{
    if (mark->errors.length == 0 || lgn_get_i32(mark->errors.bytes) == 0)
        return;
    const time_t seconds = now_ms / 1000;
    struct tm utc;
    char date[32], name[80], path[PATH_MAX];
    (void)strftime(date, sizeof date, "%Y-%m-%d-%H-%M-%S", gmtime_r(&seconds, &utc));
    lgn_format(name, sizeof name, "archive-%s-%03d+0000-error.log", date, (int)(now_ms % 1000));
    if (lgn_path_join(path, directory, name) < 0 || lgn_error_log_save(&mark->errors, path) < 0)
        lgn_log(LGN_LOG_WARNING, "the archive's last errors were not kept: %s", lgn_errmsg());
    else
        lgn_log(LGN_LOG_INFO, "the archive's errors from its last run are in %s", path);
    memset(mark->errors.bytes, 0, mark->errors.length);
}

/* The strings are only for people, so one that does not fit is cut. */
static void write_strings(struct header *header, const char *const strings[4])
{
    const size_t room = sizeof header->strings / 4 - sizeof(int32_t);
    char *at = header->strings;
    memset(header->strings, 0, sizeof header->strings);
    for (int i = 0; i < 4; i++) {
        const size_t length = strings[i] ? strnlen(strings[i], room) : 0;
        lgn_put_i32(at, (int32_t)length);
        at += sizeof(int32_t);
        if (length > 0)
            memcpy(at, strings[i], length);
        at += length;
    }
}

static void write_header(struct header *header, const struct lgn_archive_config *config,
                         const char *aeron_dir, int64_t archive_id, int64_t now_ms)
{
    /* A crash from here on must not leave our last heartbeat without its signature. */
    atomic_store(&header->activity_ms, 0);
    header->block_length = BLOCK_LENGTH;
    header->template_id = TEMPLATE_ID;
    header->schema_id = SCHEMA_ID;
    header->schema_version = SCHEMA_VERSION;
    header->start_ms = now_ms;
    header->pid = getpid();
    header->control_stream_id = (int32_t)config->control_stream_id;
    header->local_control_stream_id = (int32_t)config->local_control_stream_id;
    header->events_stream_id = (int32_t)config->events_stream_id;
    header->header_length = HEADER_LENGTH;
    header->error_buffer_length = (int32_t)config->error_buffer_length;
    header->archive_id = archive_id;
    memset(header->unused_72, 0, sizeof header->unused_72);
    write_strings(header, (const char *[]){config->control_enabled ? config->control_channel : NULL,
                                           config->local_control_channel, config->events_channel,
                                           aeron_dir});
    header->signature = (struct signature){SIGNATURE_MAGIC, header->start_ms, header->pid};

    /* Pairs with stock tools' acquires: they wait for these two before reading the rest. */
    lgn_release(&header->activity_ms, now_ms);
    atomic_store_explicit(&header->version, FILE_VERSION, memory_order_release);
}

int lgn_mark_file_claim(struct lgn_mark_file *mark, const struct lgn_archive_config *config,
                        const char *aeron_dir, int64_t archive_id, int64_t now_ms)
{
    char path[PATH_MAX];
    int rc = lgn_make_directories(directory_of(config));
    if (rc < 0 || (rc = lgn_path_join(path, directory_of(config), LGN_MARK_FILE)) < 0 ||
        (rc = write_link(config)) < 0)
        return rc;
    const bool is_new = access(path, F_OK) < 0;
    mark->descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (mark->descriptor < 0)
        return lgn_fail(lgn_errno(), "cannot open %s: %s; check the directory's permissions", path,
                        strerror(errno));
    rc = map_file(mark, path, config->error_buffer_length);
    if (rc < 0) {
        if (is_new && rc != -EBUSY)
            unlink(path); /* Stock refuses a file that has no version. */
        close(mark->descriptor);
        return rc;
    }
    write_header((struct header *)mark->mapping.bytes, config, aeron_dir, archive_id, now_ms);
    save_old_errors(mark, directory_of(config), now_ms);
    return 0;
}

void lgn_mark_file_beat(struct lgn_mark_file *mark, int64_t now_ms)
{
    lgn_release(&((struct header *)mark->mapping.bytes)->activity_ms, now_ms);
}

void lgn_mark_file_close(struct lgn_mark_file *mark)
{
    if (!mark->mapping.bytes)
        return;
    lgn_mark_file_beat(mark, STOPPED);
    lgn_mapping_close(&mark->mapping);
    close(mark->descriptor);
}
