/* The disk interface on a real directory, by plain system calls. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/fork.h"
#include "store/disk/commit.h"
#include "store/disk/file.h"
#include "store/disk/lease.h"
#include "store/disk/queue.h"

#define BEAT_NS (500 * LGN_MS)
#define WRITEBACK_STEP (64 * LGN_KIB)
#define WRITEBACK_DELAY_MAX_NS (10 * LGN_MS)
enum { RESERVED_DESCRIPTORS_MAX = 256, WRITEBACK_STEPS_MAX = 64 };

struct real_disk {
    struct lgn_disk disk;
    int directory, sharers;
    uint64_t device;
    int64_t identity;
    struct lgn_lease *lease; /* Once it is locked. */
    atomic_bool lacks_no_wait;
    struct lgn_committer committer;
    char path[PATH_MAX];
};

static struct real_disk *real_disk_of(struct lgn_disk *disk)
{
    return LGN_CONTAINER_OF(disk, struct real_disk, disk);
}

static int64_t checked(int64_t result)
{
    return result < 0 ? lgn_errno() : result;
}

bool lgn_is_local_file_system(const char *path)
{
    enum { ZFS = 0x2FC12FC1 };
    static const uint32_t local[] = {
        EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
        OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,     RAMFS_MAGIC,       ZFS};
    struct statfs status;
    if (statfs(path, &status) < 0)
        return false;
    for (size_t i = 0; i < LGN_COUNT_OF(local); i++)
        if ((uint32_t)status.f_type == local[i])
            return true;
    return false;
}

void lgn_keep_in_place(int descriptor)
{
    int flags = 0;
    if (lseek(descriptor, 0, SEEK_END) == 0 && ioctl(descriptor, FS_IOC_GETFLAGS, &flags) == 0)
        ioctl(descriptor, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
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
    const int fd = (int)checked(openat(real->directory, name, mode, 0666));
    if (fd >= 0 && flags & LGN_DISK_IN_PLACE)
        lgn_keep_in_place(fd);
    return fd;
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

static int64_t write_from(struct real_disk *real, const struct lgn_disk_op *op, int64_t done)
{
    const struct iovec rest = {(char *)op->bytes + done, (size_t)(op->length - done)};
    if (op->flags & LGN_DISK_AWAITED)
        return lgn_committer_write(&real->committer, op->handle, &rest, op->offset + done);
    return checked(pwritev2(op->handle, &rest, 1, op->offset + done,
                            op->flags & LGN_DISK_SYNCED ? RWF_DSYNC : 0));
}

static int64_t write_file(struct real_disk *real, const struct lgn_disk_op *op)
{
    for (int64_t done = 0; done < op->length;) {
        const int64_t count = write_from(real, op, done);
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

/* By a sandbox or a file system, before anything was written. */
static bool is_refusal(int code)
{
    return code == ENOSYS || code == EPERM || code == EACCES || code == EINVAL ||
           code == EOPNOTSUPP || code == ESPIPE;
}

/* Handing a megabyte of small pages to the disk takes the kernel a fifth of a millisecond, in which
 * it keeps its core from threads that move messages. So they get a turn between pieces. */
static int64_t start_writeback(const struct lgn_disk_op *op)
{
    const int64_t step = lgn_max(WRITEBACK_STEP, op->length / WRITEBACK_STEPS_MAX);
    const int64_t end_ns = lgn_monotonic_ns() + WRITEBACK_DELAY_MAX_NS;
    for (int64_t done = 0; op->length - done > step && lgn_monotonic_ns() < end_ns; done += step) {
        /* It waits for nothing, so a lost write is still reported to the sync. */
        if (sync_file_range(op->handle, op->offset + done, step, SYNC_FILE_RANGE_WRITE) < 0)
            return is_refusal(errno) ? 0 : lgn_errno();
        sched_yield();
    }
    return 0;
}

static int64_t sync_file(const struct real_disk *real, const struct lgn_disk_op *op)
{
    if (op->flags & LGN_DISK_DIRECTORY)
        return checked(fsync(op->handle == LGN_DISK_ROOT ? real->directory : op->handle));
    const int64_t rc = start_writeback(op);
    return rc < 0 ? rc : checked(fdatasync(op->handle));
}

static int lock(struct real_disk *real)
{
    const int rc = (int)unless(flock(real->directory, LOCK_EX | LOCK_NB), EWOULDBLOCK, -EBUSY);
    if (rc == -EBUSY)
        return lgn_fail(-EBUSY,
                        "another Longeron is using the archive directory %s; stop it, or choose "
                        "another --archive-dir",
                        real->path);
    const struct lgn_lease_config config = {real->directory,     real->path,
                                            real->disk.boot_id,  real->device,
                                            real->disk.is_local, BEAT_NS};
    return rc < 0 || real->lease ? rc : lgn_lease_take(&real->lease, &config);
}

static int64_t identity_of(uint64_t device, uint64_t inode)
{
    return (int64_t)((inode + device * UINT64_C(0x9E3779B97F4A7C15)) % INT64_MAX) + 1;
}

/* It goes by the whole path, since the directory may be what has moved. It asks for no times: that
 * would make NFS flush the file, and other file systems log the next write's. */
static int check_pin(const struct real_disk *real, const char *name, struct lgn_disk_pin pin)
{
    char path[PATH_MAX + LGN_DISK_NAME_MAX];
    stpcpy(stpcpy(stpcpy(path, real->path), "/"), name);
    struct statx status;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO | STATX_SIZE, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ESTALE ? -ESTALE : 0;
    const uint64_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
    return identity_of(device, status.stx_ino) == pin.identity &&
                   (int64_t)status.stx_size >= pin.least_length
               ? 0
               : -ESTALE;
}

/* Returns `result`, unless the operation succeeded on a pinned file that is no longer in place. */
static int64_t confirm(struct real_disk *real, const struct lgn_disk_op *op, int64_t result)
{
    if (result < 0 || !op->pin.identity)
        return result;
    int rc = lgn_lease_check(real->lease); /* We may have been paused since the last check. */
    if (rc == 0)
        rc = check_pin(real, op->name, op->pin);
    return rc < 0 ? rc : result;
}

static int64_t dispatch(struct real_disk *real, const struct lgn_disk_op *op)
{
    struct stat status;
    switch (op->verb) {
    case LGN_DISK_LOCK:
        return lock(real);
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
    case LGN_DISK_IDENTIFY:
        return fstat(op->handle, &status) < 0 ? lgn_errno()
                                              : identity_of(status.st_dev, status.st_ino);
    case LGN_DISK_CHECK:
        return op->handle == LGN_DISK_ROOT
                   ? check_pin(real, "", (struct lgn_disk_pin){.identity = real->identity})
                   : 0;
    case LGN_DISK_LENGTH:
        return fstat(op->handle, &status) < 0 ? lgn_errno() : status.st_size;
    case LGN_DISK_RESIZE:
        return checked(ftruncate(op->handle, op->length));
    case LGN_DISK_READ:
        return read_file(real, op);
    case LGN_DISK_WRITE:
        return write_file(real, op);
    case LGN_DISK_ALLOCATE:
        return unless(fallocate(op->handle, 0, op->offset, op->length), EOPNOTSUPP, 0);
    case LGN_DISK_PUNCH:
        return checked(fallocate(op->handle, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, op->offset,
                                 op->length));
    case LGN_DISK_FIND_DATA:
        return unless(lseek(op->handle, op->offset, SEEK_DATA), EINVAL, op->offset);
    case LGN_DISK_SYNC:
        return sync_file(real, op);
    case LGN_DISK_CALL:
        break;
    }
    return -EINVAL;
}

static int64_t execute(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    struct real_disk *real = real_disk_of(disk);
    if (op->verb != LGN_DISK_CLOSE && !lgn_lease_is_fresh(real->lease)) {
        const int rc = op->flags & LGN_DISK_NO_WAIT ? -EAGAIN : lgn_lease_check(real->lease);
        if (rc < 0)
            return rc;
    }
    const int64_t result = dispatch(real, op);
    const bool promises =
        op->verb == LGN_DISK_WRITE || op->verb == LGN_DISK_SYNC || op->verb == LGN_DISK_CHECK;
    return promises ? confirm(real, op, result) : result;
}

static void pause_for(struct lgn_disk *disk, int64_t duration_ns)
{
    (void)disk;
    lgn_sleep_ns(duration_ns);
}

/* The kernel hands out the lowest free number, so all below this one are taken. */
static bool is_scarce(struct lgn_disk *disk, int handle)
{
    (void)disk;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur > INT_MAX)
        return false;
    const int64_t count = (int64_t)limit.rlim_cur;
    return handle >= count - lgn_min(count / 4, RESERVED_DESCRIPTORS_MAX);
}

static uint32_t read_directory_id(int directory)
{
    struct statx status = {0};
    statx(directory, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
    const bool has_birth = status.stx_mask & STATX_BTIME;
    const int64_t born_ns = status.stx_btime.tv_sec * LGN_SECOND + status.stx_btime.tv_nsec;
    return (uint32_t)(identity_of(has_birth ? (uint64_t)born_ns : 0, status.stx_ino) % UINT32_MAX) +
           1;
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

static int open_directory(struct real_disk *real)
{
    struct stat status;
    real->directory = LGN_CLOSE_ON_FORK(open(real->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (real->directory < 0 || fstat(real->directory, &status) < 0) {
        lgn_close_marked(real->directory);
        return lgn_fail(lgn_errno(),
                        "cannot open the archive directory %s: %s; check --archive-dir", real->path,
                        strerror(errno));
    }
    real->device = status.st_dev;
    real->identity = identity_of(status.st_dev, status.st_ino);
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
    if (rc >= 0)
        rc = open_directory(real);
    if (rc < 0) {
        free(real);
        return rc;
    }
    real->disk = (struct lgn_disk){.execute = execute,
                                   .open_queue = lgn_disk_queue_open,
                                   .pause = pause_for,
                                   .is_scarce = is_scarce,
                                   .path = real->path,
                                   .boot_id = lgn_boot_id(),
                                   .directory_id = read_directory_id(real->directory),
                                   .is_local = lgn_is_local_file_system(real->path)};
    *disk = &real->disk;
    return 0;
}

void lgn_real_disk_share(struct lgn_disk *disk, bool (*is_ours)(void *context), void *context)
{
    real_disk_of(disk)->sharers++;
    lgn_lease_add_witness(real_disk_of(disk)->lease, is_ours, context);
}

void lgn_real_disk_close(struct lgn_disk *disk)
{
    if (!disk || real_disk_of(disk)->sharers-- > 0)
        return;
    struct real_disk *real = real_disk_of(disk);
    lgn_lease_release(real->lease);
    lgn_committer_close(&real->committer);
    lgn_close_marked(real->directory);
    free(real);
}
