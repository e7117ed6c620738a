#include "shm/doorbell.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/text.h"
#include "shm/atomic.h"

#define MAGIC UINT64_C(0x4C4C45424E474C) /* "LGNBELL" */
enum { VERSION = 1 };

static bool fifo_path(char path[PATH_MAX], const char *dir, int bell)
{
    return lgn_format(path, PATH_MAX, "%s/longeron-bell-%d", dir, bell);
}

static void adopt_mapping(struct lgn_doorbell *doorbell, const char *dir)
{
    doorbell->file = (struct lgn_doorbell_file *)doorbell->mapping.bytes;
    doorbell->shared = dir != NULL;
    atomic_init(&doorbell->claimed, 0);
    for (int bell = 0; bell < LGN_DESCRIPTOR_BELLS; bell++)
        atomic_init(&doorbell->fifos[bell], -1);
    lgn_format(doorbell->dir, sizeof doorbell->dir, "%s", dir ? dir : "");
}

void lgn_doorbell_remove(const char *dir)
{
    char path[PATH_MAX];
    for (int bell = 0; bell < LGN_DESCRIPTOR_BELLS; bell++)
        if (fifo_path(path, dir, bell))
            unlink(path);
    if (lgn_path_join(path, dir, LGN_DOORBELL_FILE) == 0)
        unlink(path);
}

int lgn_doorbell_create(struct lgn_doorbell *doorbell, const char *dir, int64_t page_size)
{
    lgn_doorbell_remove(dir);
    char path[PATH_MAX];
    /* All now, so that whoever may use the driver's files may ring any bell, whoever claims it. */
    for (int bell = 0; bell < LGN_DESCRIPTOR_BELLS; bell++)
        if (fifo_path(path, dir, bell) && mkfifo(path, 0666) != 0)
            return lgn_fail(lgn_errno(), "cannot create %s: %s; check the directory", path,
                            strerror(errno));
    int rc = lgn_path_join(path, dir, LGN_DOORBELL_FILE);
    if (rc == 0)
        rc = lgn_mapping_create(&doorbell->mapping, path,
                                (size_t)lgn_align_up(sizeof *doorbell->file, page_size), 0);
    if (rc < 0)
        return rc;
    adopt_mapping(doorbell, dir);
    doorbell->file->boot_id = (uint32_t)lgn_boot_id();
    doorbell->file->magic = MAGIC;
    doorbell->file->version = VERSION;
    return 0;
}

static bool map_shared(struct lgn_mapping *mapping, const char *dir)
{
    char path[PATH_MAX];
    if (lgn_path_join(path, dir, LGN_DOORBELL_FILE) < 0 || lgn_mapping_open(mapping, path, 0) < 0)
        return false;
    const struct lgn_doorbell_file *file = (const void *)mapping->bytes;
    if (mapping->length >= sizeof *file && file->magic == MAGIC && file->version == VERSION)
        return true;
    lgn_mapping_close(mapping);
    return false;
}

int64_t lgn_doorbell_first_start(const char *dir)
{
    struct lgn_mapping mapping;
    if (!map_shared(&mapping, dir))
        return 0;
    const struct lgn_doorbell_file *file = (void *)mapping.bytes;
    const int64_t first_ns = file->boot_id == (uint32_t)lgn_boot_id() ? file->first_start_ns : 0;
    lgn_mapping_close(&mapping);
    return first_ns;
}

int lgn_doorbell_open(struct lgn_doorbell *doorbell, const char *dir)
{
    /* A client that cannot use the driver's doorbell still works: it is polled like a stock one. */
    if (dir && map_shared(&doorbell->mapping, dir)) {
        adopt_mapping(doorbell, dir);
        return 0;
    }
    const size_t length = sizeof *doorbell->file;
    void *bytes = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return lgn_fail_no_memory();
    doorbell->mapping = (struct lgn_mapping){bytes, length};
    adopt_mapping(doorbell, NULL);
    return 0;
}

void lgn_doorbell_close(struct lgn_doorbell *doorbell)
{
    if (!doorbell->file)
        return;
    for (int bell = 0; bell < LGN_DESCRIPTOR_BELLS; bell++)
        if (doorbell->fifos[bell] >= 0)
            close(doorbell->fifos[bell]);
    lgn_mapping_close(&doorbell->mapping);
    doorbell->file = NULL;
}

static _Atomic int64_t *enrolment_of(const struct lgn_doorbell *doorbell, int64_t client_id)
{
    return &doorbell->file->ringing_clients[(uint64_t)client_id % LGN_RINGING_CLIENTS];
}

void lgn_doorbell_enrol(const struct lgn_doorbell *doorbell, int64_t client_id)
{
    lgn_release(enrolment_of(doorbell, client_id), client_id);
}

bool lgn_doorbell_is_enrolled(const struct lgn_doorbell *doorbell, int64_t client_id)
{
    return lgn_acquire(enrolment_of(doorbell, client_id)) == client_id;
}

/* Opening a FIFO for reading too means that writing to it never raises SIGPIPE. */
static int open_descriptor(const struct lgn_doorbell *doorbell, int bell)
{
    if (!doorbell->shared)
        return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    char path[PATH_MAX];
    fifo_path(path, doorbell->dir, bell);
    return open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
}

static int descriptor_of(struct lgn_doorbell *doorbell, int bell)
{
    int known = atomic_load(&doorbell->fifos[bell]);
    if (known >= 0)
        return known;
    const int opened = open_descriptor(doorbell, bell);
    if (opened < 0 || atomic_compare_exchange_strong(&doorbell->fifos[bell], &known, opened))
        return opened;
    close(opened); /* Another thread was first. */
    return known;
}

void lgn_doorbell_wake_bell(struct lgn_doorbell *doorbell, int bell)
{
    _Atomic uint32_t *word = &doorbell->file->bells[bell].word;
    uint32_t seen = atomic_load(word);
    if (seen % 2 == 0)
        return; /* Nobody sleeps there. */
    /* Read first, so that a writer who loses the race below came later. See lgn_sleeper_last_quiet.
     */
    const int64_t now_ns = lgn_monotonic_ns();
    if (!atomic_compare_exchange_strong(word, &seen, seen + 1))
        return; /* Another writer is waking them. */

    /* A wake-up that fails is made good when the sleep reaches its bound. */
    const int saved_errno = errno;
    if (bell < LGN_DESCRIPTOR_BELLS)
        eventfd_write(descriptor_of(doorbell, bell), (eventfd_t)now_ns);
    else
        syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    errno = saved_errno;
}

void lgn_doorbell_wake(struct lgn_doorbell *doorbell, struct lgn_topic *topic)
{
    for (uint64_t bells = atomic_exchange(&topic->bells, 0); bells != 0; bells &= bells - 1)
        lgn_doorbell_wake_bell(doorbell, __builtin_ctzll(bells));
}

/* Each returns a descriptor, or -1 with EWOULDBLOCK if the bell is taken. */
static int claim_shared(const struct lgn_doorbell *doorbell, int bell)
{
    char path[PATH_MAX];
    fifo_path(path, doorbell->dir, bell);
    if (mkfifo(path, 0666) != 0 && errno != EEXIST)
        return -1;
    const int fd = LGN_CLOSE_ON_FORK(open_descriptor(doorbell, bell));
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    lgn_close_marked(fd);
    errno = EWOULDBLOCK;
    return -1;
}

static int claim_private(struct lgn_doorbell *doorbell, int bell)
{
    const int fd = descriptor_of(doorbell, bell);
    if (fd < 0 || !(atomic_fetch_or(&doorbell->claimed, 1U << bell) & 1U << bell))
        return fd;
    errno = EWOULDBLOCK;
    return -1;
}

int lgn_doorbell_claim(struct lgn_doorbell *doorbell, int *descriptor)
{
    for (int bell = 0; bell < LGN_DESCRIPTOR_BELLS; bell++) {
        *descriptor =
            doorbell->shared ? claim_shared(doorbell, bell) : claim_private(doorbell, bell);
        if (*descriptor >= 0)
            return bell;
        if (errno != EWOULDBLOCK)
            return lgn_fail(
                lgn_errno(),
                "cannot open a doorbell in %s: %s; check the directory and the limit on open files",
                doorbell->dir, strerror(errno));
    }
    return lgn_fail(-EBUSY, "all %d doorbells in %s are taken; run fewer servers on one driver",
                    LGN_DESCRIPTOR_BELLS, doorbell->dir);
}

void lgn_doorbell_unclaim(struct lgn_doorbell *doorbell, int bell, int descriptor)
{
    if (doorbell->shared)
        lgn_close_marked(descriptor);
    else
        atomic_fetch_and(&doorbell->claimed, ~(1U << bell));
}
