/* The disk interface on a real directory, by plain system calls. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "store/disk/queue.h"

struct real_disk {
    struct lgn_disk disk;
    int directory;
    bool use_io_uring;
    atomic_bool lacks_no_wait;
    char path[PATH_MAX];
};

static int64_t checked(int64_t result)
{
    return result < 0 ? lgn_errno() : result;
}

static int open_file(const struct real_disk *real, const char *name, int flags)
{
    const int mode = O_CLOEXEC | (flags & LGN_DISK_WRITABLE ? O_RDWR : O_RDONLY) |
                     ((flags & LGN_DISK_CREATE) == LGN_DISK_CREATE ? O_CREAT : 0) |
                     (flags & LGN_DISK_DIRECTORY ? O_DIRECTORY : 0);
    if (flags & LGN_DISK_DIRECT) {
        const int fd = openat(real->directory, name, mode | O_DIRECT, 0666);
        if (fd >= 0 || errno != EINVAL)
            return (int)checked(fd);
    }
    return (int)checked(openat(real->directory, name, mode, 0666));
}

static int list(const struct real_disk *real, const struct lgn_disk_op *op)
{
    const int fd = open_file(real, op->name, LGN_DISK_DIRECTORY);
    if (fd < 0)
        return fd;
    DIR *directory = fdopendir(fd);
    int rc = directory ? 0 : lgn_errno();
    if (!directory) {
        close(fd);
        return rc;
    }
    while (rc >= 0) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            rc = -errno;
            break;
        }
        rc = op->visit(op->context, entry->d_name);
    }
    closedir(directory);
    return rc;
}

static int64_t read_from(const struct lgn_disk_op *op, int64_t done, int flags)
{
    const int64_t word = op->first_word ? lgn_max(4 - done, 0) : 0;
    const struct iovec parts[2] = {
        {word ? (char *)op->first_word + done : NULL, (size_t)word},
        {(char *)op->bytes + done + word, (size_t)(op->length - done - word)},
    };
    return checked(preadv2(op->handle, parts + !word, 2 - !word, op->offset + done, flags));
}

static int64_t read_file(struct real_disk *real, const struct lgn_disk_op *op)
{
    if (op->flags & LGN_DISK_NO_WAIT &&
        !atomic_load_explicit(&real->lacks_no_wait, memory_order_relaxed)) {
        const int64_t count = read_from(op, 0, RWF_NOWAIT);
        if (count != -EOPNOTSUPP && count != -EINVAL)
            return count;
        atomic_store_explicit(&real->lacks_no_wait, true, memory_order_relaxed);
    }
    int64_t done = 0;
    while (done < op->length) {
        const int64_t count = read_from(op, done, 0);
        if (count == 0)
            break;
        if (count < 0 && count != -EINTR)
            return count;
        done += lgn_max(count, 0);
    }
    return done;
}

static int64_t write_file(const struct lgn_disk_op *op)
{
    for (int64_t done = 0; done < op->length;) {
        const struct iovec rest = {(char *)op->bytes + done, (size_t)(op->length - done)};
        const int64_t count = checked(pwritev2(op->handle, &rest, 1, op->offset + done,
                                               op->flags & LGN_DISK_SYNCED ? RWF_DSYNC : 0));
        if (count <= 0 && count != -EINTR)
            return count < 0 ? count : -EIO;
        done += lgn_max(count, 0);
    }
    return op->length;
}

static int64_t unless(int64_t result, int harmless, int64_t instead)
{
    return result < 0 && errno == harmless ? instead : checked(result);
}

static int64_t execute(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    struct real_disk *real = LGN_CONTAINER_OF(disk, struct real_disk, disk);
    struct stat status;
    switch (op->verb) {
    case LGN_DISK_LOCK:
        return unless(flock(real->directory, LOCK_EX | LOCK_NB), EWOULDBLOCK, -EBUSY);
    case LGN_DISK_MAKE_DIR:
        return unless(mkdirat(real->directory, op->name, 0777), EEXIST, 0);
    case LGN_DISK_LIST:
        return list(real, op);
    case LGN_DISK_RENAME:
        return checked(renameat(real->directory, op->name, real->directory, op->new_name));
    case LGN_DISK_REMOVE:
        return checked(unlinkat(real->directory, op->name, 0));
    case LGN_DISK_OPEN:
        return open_file(real, op->name, op->flags);
    case LGN_DISK_CLOSE:
        return checked(close(op->handle));
    case LGN_DISK_LENGTH:
        return fstat(op->handle, &status) < 0 ? lgn_errno() : status.st_size;
    case LGN_DISK_RESIZE:
        return checked(ftruncate(op->handle, op->length));
    case LGN_DISK_READ:
        return read_file(real, op);
    case LGN_DISK_WRITE:
        return write_file(op);
    case LGN_DISK_ALLOCATE:
        return unless(fallocate(op->handle, 0, op->offset, op->length), EOPNOTSUPP, 0);
    case LGN_DISK_PUNCH:
        return checked(fallocate(op->handle, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, op->offset,
                                 op->length));
    case LGN_DISK_FIND_DATA:
        return unless(lseek(op->handle, op->offset, SEEK_DATA), EINVAL, op->offset);
    case LGN_DISK_SYNC:
        return checked(op->flags & LGN_DISK_DIRECTORY ? fsync(op->handle) : fdatasync(op->handle));
    case LGN_DISK_CALL:
        break;
    }
    return -EINVAL;
}

static int open_queue(struct lgn_disk *disk, int threads, struct lgn_disk_queue **queue)
{
    const struct real_disk *real = LGN_CONTAINER_OF(disk, struct real_disk, disk);
    return lgn_real_queue_open(queue, disk, threads, real->use_io_uring);
}

static uint64_t read_boot_id(void)
{
    char text[36];
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const ssize_t length = read(fd, text, sizeof text);
    close(fd);
    uint64_t id = 0;
    for (ssize_t i = 0; i < length; i++)
        id = id * 1099511628211U + (uint8_t)text[i];
    return id;
}

/* A new directory's own name must be durable before anything in it is. */
static int create_directory(const char *path)
{
    if (access(path, F_OK) == 0)
        return 0;
    char parent[PATH_MAX];
    int rc = lgn_make_directories(path);
    if (rc >= 0)
        rc = lgn_path_join(parent, path, "..");
    if (rc < 0)
        return rc;
    const int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    return 0;
}

int lgn_real_disk_open(struct lgn_disk **disk, const char *directory, int flags)
{
    struct real_disk *real = calloc(1, sizeof *real);
    if (!real)
        return lgn_fail_no_memory();
    int rc = lgn_path_absolute(real->path, directory);
    if (rc >= 0 && flags & LGN_REAL_DISK_CREATE)
        rc = create_directory(real->path);
    if (rc >= 0 && (real->directory = open(real->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        rc = lgn_fail(lgn_errno(), "cannot open the archive directory %s: %s; check --archive-dir",
                      real->path, strerror(errno));
    if (rc < 0) {
        free(real);
        return rc;
    }
    real->use_io_uring = !(flags & LGN_REAL_DISK_NO_IO_URING);
    real->disk = (struct lgn_disk){execute, open_queue, real->path, read_boot_id()};
    *disk = &real->disk;
    return 0;
}

void lgn_real_disk_close(struct lgn_disk *disk)
{
    if (!disk)
        return;
    struct real_disk *real = LGN_CONTAINER_OF(disk, struct real_disk, disk);
    close(real->directory);
    free(real);
}
