#include "store/disk/lease.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "base/ticker.h"

#define OWN_DIRECTORY "longeron"
enum { VERSION = 1, TERM_BEATS = 4, SILENCE_BEATS = 10, LOOKS_PER_BEAT = 10, RIVALS_MAX = 16 };
enum { NAME_SIZE = sizeof LGN_OWNERS_DIRECTORY + NAME_MAX + 1 };

struct lgn_lease {
    struct lgn_lease_config config;
    char name[NAME_SIZE];
    struct lgn_ticker *ticker;
    _Atomic int64_t fresh_until_ns, touched_ns;
    atomic_bool has_file, is_lost;
    bool has_made_directory, was_missing;
    bool (*_Atomic is_ours)(void *context);
    void *context;

    pthread_mutex_t entering; /* Guards `file`. */
    int file;
};

struct rivals {
    int count;
    struct rival {
        char name[NAME_SIZE];
        struct statx_timestamp touched;
    } each[RIVALS_MAX];
};

/* This clock goes on while the host is suspended, as the other hosts' do. */
static int64_t uptime_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * LGN_SECOND + now.tv_nsec;
}

static int64_t beats(const struct lgn_lease *lease, int count)
{
    return count * lease->config.beat_ns;
}

/* ---- The files. A name says everything, so that making one needs no room on the disk. ---- */

static void choose_name(struct lgn_lease *lease)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    for (char *slash; (slash = strchr(host, '/'));)
        *slash = '_';
    const struct lgn_lease_config *config = &lease->config;
    lgn_format(lease->name, sizeof lease->name,
               LGN_OWNERS_DIRECTORY "/%d-%s-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "=%d@%s", VERSION,
               config->is_local ? "local" : "shared", config->boot_id, config->device,
               lgn_random_seed(), getpid(), host);
}

/* Whether its maker, if alive, would hold the lock that we hold. On a local file system, a local
 * maker had this kernel, or had the disk before it, or had the directory that this is a copy of. */
static bool is_proven_dead(const struct lgn_lease *lease, const char *name)
{
    const char *boot = strchr(strchr(lease->name, '-') + 1, '-') + 1;
    const char *end = lease->config.is_local ? boot : strchr(strchr(boot, '-') + 1, '-') + 1;
    return (lease->config.is_local || lease->config.boot_id != 0) &&
           strncmp(name, lease->name, (size_t)(end - lease->name)) == 0;
}

static int look_at(const struct lgn_lease *lease, const char *name, struct statx_timestamp *touched)
{
    struct statx status;
    if (statx(lease->config.directory, name, AT_STATX_FORCE_SYNC, STATX_MTIME, &status) < 0)
        return errno == ESTALE ? -ENOENT : lgn_errno();
    *touched = status.stx_mtime;
    return 0;
}

static bool is_locked(const struct lgn_lease *lease, const char *name)
{
    const int file = openat(lease->config.directory, name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    struct flock lock = {.l_type = F_RDLCK};
    const bool locked = fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(file);
    return locked;
}

/* Leaves out those that are proven dead, and removes their files if `sweeps`. */
static int list_rivals(const struct lgn_lease *lease, struct rivals *rivals, bool sweeps)
{
    rivals->count = 0;
    const int file =
        openat(lease->config.directory, LGN_OWNERS_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = file < 0 ? NULL : fdopendir(file);
    int rc = directory || errno == ENOENT || errno == ENOTDIR ? 0 : lgn_errno();
    if (!directory) {
        if (file >= 0)
            close(file);
        return rc;
    }
    for (const struct dirent *entry; (errno = 0, entry = readdir(directory));) {
        struct rival rival = {0};
        lgn_format(rival.name, sizeof rival.name, LGN_OWNERS_DIRECTORY "/%s", entry->d_name);
        if (entry->d_name[0] == '.' || strcmp(rival.name, lease->name) == 0)
            continue;
        const bool is_dead = is_proven_dead(lease, rival.name);
        if (is_dead && sweeps)
            unlinkat(lease->config.directory, rival.name, 0);
        else if (!is_dead && rivals->count < RIVALS_MAX)
            rivals->each[rivals->count++] = rival;
    }
    rc = -errno;
    closedir(directory);
    return rc;
}

static int make_file(struct lgn_lease *lease)
{
    const int directory = lease->config.directory;
    lease->has_made_directory |= mkdirat(directory, OWN_DIRECTORY, 0777) == 0;
    if (mkdirat(directory, LGN_OWNERS_DIRECTORY, 0777) < 0 && errno != EEXIST)
        return errno == ENOENT && !lease->has_file ? -ENOSPC : lgn_errno(); /* No parent fits. */
    const int64_t now_ns = uptime_ns();
    const int file =
        LGN_CLOSE_ON_FORK(openat(directory, lease->name, O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (file < 0)
        return lgn_errno();
    lgn_close_marked(lease->file);
    lease->file = file;
    /* Where locks do reach other hosts, this keeps a paused owner from being taken for dead. */
    fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
    lease->touched_ns = now_ns;
    return 0;
}

static void remove_file(struct lgn_lease *lease)
{
    lgn_close_marked(lease->file); /* First, or NFS would keep it under another name. */
    if (lease->file >= 0)
        unlinkat(lease->config.directory, lease->name, 0);
    lease->file = -1;
}

static const char *maker_of(const struct rival *rival)
{
    const char *mark = strchr(rival->name, '=');
    return mark ? mark + 1 : rival->name;
}

static int fail_busy(const struct lgn_lease *lease, const struct rival *rival)
{
    return lgn_fail(-EBUSY,
                    "another Longeron (%s) is using the archive directory %s; stop it, or choose "
                    "another --archive-dir",
                    maker_of(rival), lease->config.path);
}

/* Of two that made their files at once, the one with the higher name gives way. */
static int await_being_alone(struct lgn_lease *lease)
{
    struct rivals rivals;
    for (int looks = 0;; looks++) {
        const int rc = list_rivals(lease, &rivals, true);
        if (rc < 0 || rivals.count == 0)
            return rc;
        for (int i = 0; i < rivals.count; i++)
            if (strcmp(rivals.each[i].name, lease->name) < 0 ||
                looks == TERM_BEATS * LOOKS_PER_BEAT)
                return fail_busy(lease, &rivals.each[i]);
        lgn_sleep_ns(lease->config.beat_ns / LOOKS_PER_BEAT);
    }
}

/* ---- Keeping it ---- */

static int lose(struct lgn_lease *lease, const char *why)
{
    if (!atomic_exchange(&lease->is_lost, true))
        lgn_log(LGN_LOG_ERROR,
                "the archive directory %s is no longer this server's: %s. Nothing more is recorded "
                "or changed there; restart the server",
                lease->config.path, why);
    return -ENOLCK;
}

/* A file that went before any rival could have waited out our silence was deleted by hand. */
static int enter_again(struct lgn_lease *lease)
{
    pthread_mutex_lock(&lease->entering);
    int rc = lease->is_lost ? -ENOLCK : 0;
    if (rc == 0 && lease->has_file &&
        uptime_ns() - lease->touched_ns >= beats(lease, SILENCE_BEATS))
        rc = lose(lease, "another took it over while this one was silent");
    if (rc == 0 && (rc = make_file(lease)) == -ENOENT)
        rc = lose(lease, "it has been deleted");
    if (rc == 0 && (rc = await_being_alone(lease)) == -EBUSY)
        rc = lose(lease, "another has started there");
    if (rc == 0)
        lease->has_file = true;
    else
        remove_file(lease);
    pthread_mutex_unlock(&lease->entering);
    return rc;
}

static int ask_witness(struct lgn_lease *lease)
{
    bool (*is_ours)(void *context) = lease->is_ours;
    return !is_ours || is_ours(lease->context) ? 0
                                               : lose(lease, "an Aeron archive has started there");
}

void lgn_lease_add_witness(struct lgn_lease *lease, bool (*is_ours)(void *context), void *context)
{
    lease->context = context;
    lease->is_ours = is_ours;
}

static void beat(void *context)
{
    struct lgn_lease *lease = context;
    const int64_t now_ns = uptime_ns();
    if (lease->is_lost || ask_witness(lease) < 0)
        return;
    if (lease->has_file && utimensat(lease->config.directory, lease->name, NULL, 0) == 0) {
        lease->touched_ns = now_ns;
        lease->fresh_until_ns = now_ns + beats(lease, TERM_BEATS);
        lease->was_missing = false;
    } else if (!lease->has_file || errno == ENOENT || errno == ESTALE) {
        /* Not at once, which would get in the way of an rm -r. */
        if (lease->was_missing)
            enter_again(lease);
        lease->was_missing = true;
    }
}

bool lgn_lease_is_fresh(const struct lgn_lease *lease)
{
    return !lease || (!lease->is_lost && (!lease->has_file || uptime_ns() < lease->fresh_until_ns));
}

/* It only looks, so it works on a disk that is full, frozen or read-only. */
int lgn_lease_check(struct lgn_lease *lease)
{
    if (lgn_lease_is_fresh(lease))
        return 0;
    const int64_t now_ns = uptime_ns();
    struct statx_timestamp touched;
    pthread_mutex_lock(&lease->entering); /* A file that is being made again proves nothing yet. */
    int rc = lease->is_lost ? -ENOLCK : look_at(lease, lease->name, &touched);
    pthread_mutex_unlock(&lease->entering);
    if (rc == -ENOENT)
        rc = enter_again(lease);
    if (rc == 0 && (rc = ask_witness(lease)) == 0)
        lease->fresh_until_ns = now_ns + beats(lease, TERM_BEATS);
    return rc;
}

/* ---- Taking it ---- */

/* Only a change counts, never the time that a file shows. Drops those that leave meanwhile. */
static int await_silence(const struct lgn_lease *lease, struct rivals *rivals)
{
    const int looks = SILENCE_BEATS * LOOKS_PER_BEAT;
    for (int look = 0; look <= looks && rivals->count > 0; look++) {
        if (look > 0)
            lgn_sleep_ns(lease->config.beat_ns / LOOKS_PER_BEAT);
        for (int i = rivals->count; i-- > 0;) {
            struct rival *rival = &rivals->each[i];
            const struct statx_timestamp before = rival->touched;
            const int rc = look_at(lease, rival->name, &rival->touched);
            if (rc == -ENOENT)
                *rival = rivals->each[--rivals->count];
            else if (rc < 0)
                return rc;
            else if (look == 0 ? is_locked(lease, rival->name)
                               : before.tv_sec != rival->touched.tv_sec ||
                                     before.tv_nsec != rival->touched.tv_nsec)
                return fail_busy(lease, rival);
        }
    }
    return 0;
}

static int evict(const struct lgn_lease *lease, const struct rivals *rivals)
{
    for (int i = 0; i < rivals->count; i++) {
        lgn_log(LGN_LOG_WARNING, "taking %s over from a Longeron (%s) that has fallen silent",
                lease->config.path, maker_of(&rivals->each[i]));
        if (unlinkat(lease->config.directory, rivals->each[i].name, 0) < 0 && errno != ENOENT)
            return lgn_errno();
    }
    return 0;
}

static int take(struct lgn_lease *lease)
{
    struct rivals silent;
    int rc = list_rivals(lease, &silent, false);
    if (rc < 0 || (rc = await_silence(lease, &silent)) < 0)
        return rc;
    /* A full disk must still be purged. The file is then made as soon as it can be. */
    rc = make_file(lease);
    if (rc < 0 && rc != -ENOSPC && rc != -EDQUOT && !lease->config.is_local)
        return rc;
    const bool has_file = rc == 0;
    if ((rc = evict(lease, &silent)) < 0 || (rc = await_being_alone(lease)) < 0)
        return rc;
    lease->has_file = has_file;
    rc = lgn_ticker_start(&lease->ticker, "lgn-lease", lease->config.beat_ns, beat, lease);
    if (rc == 0 && silent.count > 0)
        lgn_sleep_ns(beats(lease, TERM_BEATS + 1));
    return rc;
}

int lgn_lease_take(struct lgn_lease **taken, const struct lgn_lease_config *config)
{
    struct lgn_lease *lease = calloc(1, sizeof *lease);
    if (!lease)
        return -ENOMEM;
    lease->config = *config;
    lease->file = -1;
    pthread_mutex_init(&lease->entering, NULL);
    choose_name(lease);
    const int rc = take(lease);
    if (rc < 0)
        lgn_lease_release(lease);
    else
        *taken = lease;
    return rc;
}

void lgn_lease_release(struct lgn_lease *lease)
{
    if (!lease)
        return;
    lgn_ticker_stop(lease->ticker);
    remove_file(lease);
    /* A start that was refused leaves nothing behind. */
    const int directory = lease->config.directory;
    if (lease->has_made_directory && unlinkat(directory, LGN_OWNERS_DIRECTORY, AT_REMOVEDIR) == 0 &&
        unlinkat(directory, OWN_DIRECTORY, AT_REMOVEDIR) < 0)
        mkdirat(directory, LGN_OWNERS_DIRECTORY, 0777);
    pthread_mutex_destroy(&lease->entering);
    free(lease);
}
