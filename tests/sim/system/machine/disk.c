/* Each host's archive lies on a fake disk, whose operations take time. The store's real worker
 * threads execute them. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "sim/system/machine/machine.h"
#include "store/disk/queue.h"
#include "store/store.h"

/* One process's use of its host's disk. */
struct mount {
    struct lgn_disk disk;
    const struct sim_process *owner;
    int references;
    bool has_lock;
    bool is_open[FAKE_HANDLES];
};

static struct lgn_list mounts;

static int64_t duration_ns_of(const struct lgn_disk_op *op)
{
    const bool syncs = op->verb == LGN_DISK_SYNC || op->flags & LGN_DISK_SYNCED;
    return syncs ? sim_between(50 * LGN_US, 2 * LGN_MS) : 0;
}

static void take_time(const struct lgn_disk_op *op)
{
    const struct sim_host *host = sim_here();
    const bool is_cached = op->verb == LGN_DISK_CLOSE || op->flags & LGN_DISK_NO_WAIT;
    const int64_t slowness = is_cached ? 1 : host->disk_slowness;
    const int64_t duration_ns = duration_ns_of(op) * slowness + (slowness - 1) * 20 * LGN_US;
    if (duration_ns > 0)
        sim_sleep(duration_ns);
    else
        sim_preempt();
    while (!is_cached && sim.now_ns < host->stalled_until_ns)
        sim_sleep(host->stalled_until_ns - sim.now_ns);
}

static void in_the_midst(void *context)
{
    sim_preempt();
}

static int keep_name(void *names, const char *name)
{
    stpcpy(lgn_list_push_new(names, strlen(name) + 1), name);
    return 0;
}

/* As readdir(3) may, a slow one leaves out the segments that come or go meanwhile. */
static int64_t list(const struct sim_host *host, const struct lgn_disk_op *op, bool is_slow)
{
    struct lgn_list names = {0};
    struct lgn_disk_op keeping = *op;
    keeping.visit = keep_name;
    keeping.context = &names;
    int64_t rc = host->disk->disk.execute(&host->disk->disk, &keeping);
    if (is_slow)
        sim_sleep(sim_between(100 * LGN_US, 30 * LGN_MS));
    const char *name = NULL;
    LGN_LIST_EACH (name, &names)
        if (rc >= 0 && (!is_slow || !strstr(name, ".rec") || fake_disk_inode(host->disk, name)))
            rc = op->visit(op->context, name);
    lgn_list_free_all(&names);
    return rc;
}

static int64_t execute(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    struct mount *mount = LGN_CONTAINER_OF(disk, struct mount, disk);
    struct sim_host *host = sim_here();
    take_time(op);
    if (op->verb == LGN_DISK_LOCK) {
        if (host->disk_lock && !mount->has_lock)
            return lgn_fail(-EBUSY, "%s is in use", disk->path);
        host->disk_lock = mount->owner;
        mount->has_lock = true;
        return 0;
    }
    if (op->verb == LGN_DISK_LIST)
        return list(host, op, mount->has_lock && host->lists_slowly && sim_one_in(2));
    /* An open must be noted before a kill can come. */
    const bool is_whole = op->verb == LGN_DISK_OPEN;
    host->disk->at_io_point = in_the_midst;
    if (is_whole)
        sim_hold();
    const int64_t result = host->disk->disk.execute(&host->disk->disk, op);
    if (is_whole)
        sim_release();
    if (op->verb == LGN_DISK_WRITE || op->verb == LGN_DISK_RESIZE) {
        struct fake_inode *inode = host->disk->inodes.items[host->disk->handles[op->handle]];
        inode->modified_epoch_ns = sim.now_ns + host->epoch_offset_ns;
    }
    if (op->verb == LGN_DISK_OPEN && result >= 0)
        mount->is_open[result] = true;
    else if (op->verb == LGN_DISK_CLOSE)
        mount->is_open[op->handle] = false;
    return result;
}

static void pause_for(struct lgn_disk *disk, int64_t duration_ns)
{
    sim_sleep(duration_ns);
}

REPLACE(lgn_real_disk_open);
int INSTEAD_OF(lgn_real_disk_open)(struct lgn_disk **disk, const char *directory, int flags)
{
    struct mount *mount = malloc(sizeof *mount);
    *mount = (struct mount){.disk = sim_here()->disk->disk, .owner = sim_self(), .references = 1};
    mount->disk.execute = execute;
    mount->disk.open_queue = lgn_disk_queue_open;
    mount->disk.pause = pause_for;
    mount->disk.path = sim_here()->archive_dir;
    mount->disk.is_local = true;
    *disk = &mount->disk;
    return lgn_list_push(&mounts, mount);
}

REPLACE(lgn_real_disk_share);
void INSTEAD_OF(lgn_real_disk_share)(struct lgn_disk *disk, bool (*is_ours)(void *), void *context)
{
    LGN_CONTAINER_OF(disk, struct mount, disk)->references++;
}

static void unmount(struct mount *mount)
{
    struct sim_host *host = mount->owner->host;
    for (int handle = 0; handle < FAKE_HANDLES; handle++) {
        sim_require(!mount->is_open[handle] || mount->owner->was_killed, "a file was left open");
        if (mount->is_open[handle])
            host->disk->is_open[handle] = false;
    }
    if (mount->has_lock)
        host->disk_lock = NULL;
    lgn_list_remove(&mounts, mount);
    free(mount);
}

REPLACE(lgn_real_disk_close);
void INSTEAD_OF(lgn_real_disk_close)(struct lgn_disk *disk)
{
    struct mount *mount = disk ? LGN_CONTAINER_OF(disk, struct mount, disk) : NULL;
    if (mount && --mount->references == 0)
        unmount(mount);
}

void sim_close_disks(const struct sim_process *process)
{
    struct mount *mount = NULL;
    LGN_LIST_EACH_REVERSE (mount, &mounts)
        if (mount->owner == process)
            unmount(mount);
}

/* Retention asks when a segment was last written. */
REPLACE(stat);
int INSTEAD_OF(stat)(const char *path, struct stat *status)
{
    const struct fake_inode *inode = sim_is_running() && strstr(path, ".rec")
                                         ? fake_disk_inode(sim_here()->disk, strrchr(path, '/') + 1)
                                         : NULL;
    if (!inode)
        return REAL(stat)(path, status);
    *status = (struct stat){.st_mtim = lgn_timespec(inode->modified_epoch_ns)};
    return 0;
}

/* No setting shortens the journal, which would not fit in a fake file and would never wrap. Nor
 * does one shorten the writes, which would never reach a boundary. */
REPLACE(lgn_store_open);
int INSTEAD_OF(lgn_store_open)(struct lgn_store **store, const struct lgn_store_config *config)
{
    struct lgn_store_config shortened = *config;
    if (shortened.journal_length == 0)
        shortened.journal_length = sim_here()->journal_length;
    shortened.write_alignment = shortened.journal_length / 8;
    return REAL(lgn_store_open)(store, &shortened);
}

/* ---- Room. Shared memory is real, so it is never filled or asked about. ---- */

REPLACE(lgn_free_space);
int64_t INSTEAD_OF(lgn_free_space)(const char *path)
{
    const struct sim_host *host = sim_here();
    return strcmp(path, host->archive_dir) == 0 && host->disk->is_full ? 0 : LGN_GIB;
}

REPLACE(fstatvfs);
int INSTEAD_OF(fstatvfs)(int descriptor, struct statvfs *status)
{
    const fsblkcnt_t blocks = LGN_GIB / 4096;
    *status = (struct statvfs){.f_frsize = 4096, .f_blocks = blocks, .f_bavail = blocks};
    return 0;
}

REPLACE(posix_fallocate);
int INSTEAD_OF(posix_fallocate)(int descriptor, off_t offset, off_t length)
{
    const bool is_long_enough = lseek(descriptor, 0, SEEK_END) >= offset + length;
    return is_long_enough || ftruncate(descriptor, offset + length) == 0 ? 0 : errno;
}

REPLACE(fallocate);
int INSTEAD_OF(fallocate)(int descriptor, int mode, off_t offset, off_t length)
{
    return 0;
}
