#include "base/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/text.h"

/* A killed owner keeps its lock until the kernel has torn its mappings down. */
#define LOCK_PATIENCE_NS (500 * LGN_MS)

static const char *remedy_for(int code)
{
    switch (-code) {
    case EACCES:
    case EPERM:
    case EROFS:
        return "check its permissions, or choose another directory";
    case ENOSPC:
    case EDQUOT:
        return "free some space there";
    case EMFILE:
        return "raise the limit on open files (ulimit -n)";
    case ENOMEM:
        return "free some memory, or raise vm.max_map_count";
    default:
        return "check the path";
    }
}

static int fail_on(const char *action, const char *path)
{
    const int code = lgn_errno();
    return lgn_fail(code, "cannot %s %s: %s; %s", action, path, strerror(-code), remedy_for(code));
}

int lgn_path_join(char path[PATH_MAX], const char *directory, const char *name)
{
    if (!lgn_format(path, PATH_MAX, "%s/%s", directory, name))
        return lgn_fail(-ENAMETOOLONG, "the path of %s in %.200s is too long; use a shorter one",
                        name, directory);
    return 0;
}

int lgn_path_absolute(char absolute[PATH_MAX], const char *path)
{
    if (path[0] == '/')
        return lgn_path_join(absolute, "", path + 1);
    char current[PATH_MAX];
    if (!getcwd(current, sizeof current))
        return fail_on("find the directory that holds", path);
    return lgn_path_join(absolute, current, path);
}

static int make_directory(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        return lgn_fail(-ENOTDIR, "%s is not a directory; choose another path", path);
    return mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : fail_on("create the directory", path);
}

int lgn_make_directories(const char *path)
{
    char prefix[PATH_MAX];
    int rc = lgn_path_absolute(prefix, path);
    for (char *slash = prefix; rc == 0 && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        rc = make_directory(prefix);
    }
    return rc < 0 ? rc : make_directory(prefix);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    /* nftw keeps -1 for its own failures, so ours travel as positive codes. */
    return remove(path) == 0 || errno == ENOENT ? 0 : -fail_on("remove", path);
}

int lgn_remove_tree(const char *path)
{
    const int rc = nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    if (rc < 0)
        return errno == ENOENT ? 0 : fail_on("remove", path);
    return -rc;
}

int lgn_lock_directory(const char *path)
{
    const int fd = LGN_CLOSE_ON_FORK(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (fd < 0)
        return fail_on("open the directory", path);

    const int64_t give_up_ns = lgn_monotonic_ns() + LOCK_PATIENCE_NS;
    int rc = 0;
    while (rc == 0 && flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            rc = fail_on("lock", path);
        else if (lgn_monotonic_ns() < give_up_ns)
            lgn_sleep_ns(LGN_MS);
        else
            rc = lgn_fail(-EBUSY,
                          "%s is in use by another Longeron; stop it, or choose another directory",
                          path);
    }
    if (rc < 0)
        lgn_close_marked(fd);
    return rc < 0 ? rc : fd;
}

int64_t lgn_free_space(const char *path)
{
    struct statvfs status;
    if (statvfs(path, &status) != 0)
        return fail_on("measure the free space of", path);
    const bool is_unlimited = status.f_blocks == 0; /* ramfs, or tmpfs with size=0. */
    return is_unlimited ? INT64_MAX : (int64_t)(status.f_bavail * status.f_frsize);
}

int lgn_file_identify(struct lgn_file_identity *identity, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_on("examine", path);
    *identity = (struct lgn_file_identity){status.st_dev, status.st_ino};
    return 0;
}

bool lgn_file_has_gone(const struct lgn_file_identity *identity, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    return status.st_dev != identity->device || status.st_ino != identity->inode;
}

static int map(struct lgn_mapping *mapping, int fd, const char *path, size_t length, int flags)
{
    const int protection = PROT_READ | (flags & LGN_MAPPING_READ_ONLY ? 0 : PROT_WRITE);
    const int populate = flags & LGN_MAPPING_PRE_TOUCH ? MAP_POPULATE : 0;
    void *bytes = mmap(NULL, length, protection, MAP_SHARED | populate, fd, 0);
    if (bytes == MAP_FAILED)
        return fail_on("map", path);
    *mapping = (struct lgn_mapping){bytes, length};
    return 0;
}

static int set_length(int fd, const char *path, size_t length, int flags)
{
    if (flags & LGN_MAPPING_SPARSE)
        return ftruncate(fd, (off_t)length) == 0 ? 0 : fail_on("set the length of", path);

    /* Reserving now makes full shared memory fail here, not as SIGBUS in a publisher. */
    int code = 0;
    do
        code = -posix_fallocate(fd, 0, (off_t)length);
    while (code == -EINTR);
    if (code < 0)
        return lgn_fail(code, "cannot reserve %zu bytes for %s: %s; %s", length, path,
                        strerror(-code), remedy_for(code));
    return 0;
}

int lgn_mapping_create(struct lgn_mapping *mapping, const char *path, size_t length, int flags)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return fail_on("create", path);
    int rc = set_length(fd, path, length, flags);
    if (rc == 0)
        rc = map(mapping, fd, path, length, flags);
    close(fd);
    if (rc < 0)
        unlink(path);
    return rc;
}

int lgn_file_reserve(const char *path, int64_t offset, int64_t length)
{
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return fail_on("open", path);
    /* Not posix_fallocate, which would write to a file system that cannot reserve. */
    const int failed = (int)TEMP_FAILURE_RETRY(fallocate(fd, 0, offset, length));
    const int rc = failed && errno != EOPNOTSUPP ? fail_on("reserve memory for", path) : 0;
    close(fd);
    return rc;
}

int lgn_mapping_open(struct lgn_mapping *mapping, const char *path, int flags)
{
    const int fd = open(path, (flags & LGN_MAPPING_READ_ONLY ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    if (fd < 0)
        return fail_on("open", path);
    struct stat status;
    int rc = 0;
    if (fstat(fd, &status) != 0)
        rc = fail_on("measure", path);
    else if (status.st_size == 0)
        rc = lgn_fail(-ENODATA, "%s is empty; its owner may still be starting", path);
    else
        rc = map(mapping, fd, path, (size_t)status.st_size, flags);
    close(fd);
    return rc;
}

void lgn_mapping_close(struct lgn_mapping *mapping)
{
    if (mapping->bytes)
        munmap(mapping->bytes, mapping->length);
    *mapping = (struct lgn_mapping){0};
}

int32_t lgn_kernel_buffer_setting(const char *name)
{
    char path[64], text[32] = "";
    lgn_format(path, sizeof path, "/proc/sys/net/core/%s", name);
    FILE *file = fopen(path, "re");
    const bool is_read = file && fgets(text, sizeof text, file);
    if (file)
        (void)fclose(file);
    return is_read ? (int32_t)strtol(text, NULL, 10) : 0;
}
