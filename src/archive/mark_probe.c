/* Tells from a mark file whether another archive is alive. It changes nothing. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "archive/mark_file.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "store/disk/disk.h"
#include "store/objects/objects.h"

/* Stock beats once a second. */
#define WATCH_NS (2500 * LGN_MS)
enum { LIVENESS_MS = 10000 };

/* Returns the descriptor, or a negative number. */
static int open_in(const char *directory, const char *name)
{
    char path[PATH_MAX];
    return lgn_is_object_url(directory) || lgn_path_join(path, directory, name) < 0
               ? -1
               : open(path, O_RDONLY | O_CLOEXEC);
}

/* Zeroes what the file does not fill. Returns false if there is no file, or nothing in it. */
static bool read_start(const char *directory, const char *name, void *bytes, size_t size)
{
    memset(bytes, 0, size);
    const int descriptor = open_in(directory, name);
    if (descriptor < 0)
        return false;
    const ssize_t length = pread(descriptor, bytes, size, 0);
    close(descriptor);
    return length > 0;
}

static bool read_header(const char *directory, struct lgn_mark_header *header)
{
    if (!read_start(directory, LGN_MARK_FILE, header, sizeof *header))
        return false;
    /* Before Aeron 1.47 the file began at the version. */
    const size_t prefix = offsetof(struct lgn_mark_header, version);
    if (header->template_id != LGN_MARK_TEMPLATE_ID || header->schema_id != LGN_MARK_SCHEMA_ID)
        memmove((char *)header + prefix, header, sizeof *header - prefix);
    return true;
}

/* Asking about the lock, unlike trying it, cannot get in a starting server's way. */
static bool is_locked(const char *directory)
{
    const int descriptor = open_in(directory, LGN_MARK_FILE);
    if (descriptor < 0)
        return false;
    struct flock lock = {.l_type = F_RDLCK};
    const bool locked = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(descriptor);
    return locked;
}

/* Another host's clock may be behind ours, so there an old heartbeat must also stand still. */
static bool is_beating(const char *directory, const struct lgn_mark_header *first)
{
    if (first->activity_ms <= 0 || lgn_is_local_file_system(directory))
        return false;
    struct lgn_mark_header later;
    for (int64_t waited_ns = 0; waited_ns < WATCH_NS; waited_ns += 50 * LGN_MS) {
        lgn_sleep_ns(50 * LGN_MS);
        if (read_header(directory, &later) && later.activity_ms != first->activity_ms)
            return later.activity_ms > 0;
    }
    return false;
}

static int check_directory(const char *directory, int64_t now_ms)
{
    char path[PATH_MAX];
    struct lgn_mark_header header;
    const int rc = lgn_path_join(path, directory, LGN_MARK_FILE);
    if (rc < 0 || !read_header(directory, &header))
        return rc;

    if (is_locked(directory))
        return lgn_fail(-EBUSY, "%s is in use by another archive; give each its own directory",
                        path);
    const int major = header.version >> 16;
    if (header.version != 0 && major != LGN_MARK_VERSION >> 16)
        return lgn_fail(-EPROTO,
                        "%s is damaged, or from a release with another format (version %d, not "
                        "3); it holds no recordings, so if no archive is running there, remove it "
                        "and start again",
                        path, major);
    if (header.activity_ms == INT64_MAX)
        return lgn_fail(-EBUSY,
                        "an Aeron archive is starting in %s; if it died while starting, remove %s",
                        directory, path);
    if (header.activity_ms > now_ms + LIVENESS_MS && !lgn_mark_is_signed(&header))
        return lgn_fail(-EBUSY,
                        "%s has a heartbeat from the future (pid %" PRId64
                        "), so it is damaged or the clock has "
                        "gone back; if no archive is running there, remove it and start again",
                        path, header.pid);
    if (!lgn_mark_is_signed(&header) &&
        (header.activity_ms > now_ms - LIVENESS_MS || is_beating(directory, &header)))
        return lgn_fail(-EBUSY,
                        "%s is in use by an Aeron archive (pid %" PRId64 "); stop it, or wait "
                        "10 seconds if it has just died",
                        directory, header.pid);
    return 0;
}

/* Where the last archive here kept its mark file, if that was somewhere else. */
static bool read_link(const char *archive_dir, char directory[PATH_MAX])
{
    directory[PATH_MAX - 1] = '\0';
    return read_start(archive_dir, LGN_MARK_LINK, directory, PATH_MAX - 1);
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

bool lgn_mark_file_is_alive(const char *archive_dir, int64_t now_ms)
{
    return lgn_mark_file_check(&(struct lgn_archive_config){.dir = archive_dir}, now_ms) == -EBUSY;
}

bool lgn_mark_file_is_longerons(const char *archive_dir)
{
    char linked[PATH_MAX];
    struct lgn_mark_header header;
    const char *directory = read_link(archive_dir, linked) ? linked : archive_dir;
    return read_header(directory, &header) && lgn_mark_is_signed(&header);
}

int64_t lgn_mark_file_last_alive_ms(const char *archive_dir)
{
    char linked[PATH_MAX];
    struct lgn_mark_header header;
    const char *directory = read_link(archive_dir, linked) ? linked : archive_dir;
    /* Stock's says nothing of when the last Longeron was listening. */
    return read_header(directory, &header) && lgn_mark_is_signed(&header) ? header.activity_ms : -1;
}
