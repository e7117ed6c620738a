#include "store/objects/file_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "store/objects/file_listing.h"
#include "store/objects/key.h"
#include "store/objects/watchdog.h"

/* Holds each file until it is whole, as RANDOM~KEY with a ~ for each slash. No key has a ~. */
#define UPLOADS "~uploads"

enum { BUFFER_BYTES = 256 * 1024, SYNC_BYTES = 8 * 1024 * 1024, CREATE_ATTEMPTS = 100 };

struct file_store {
    struct lgn_objects objects;
    const char *path;
    int64_t timeout_ns;
    pthread_mutex_t mutex;
    struct lgn_file_listing *listing; /* One that may have another page, until `listing_due_ns`. */
    int64_t listing_due_ns;
    char url[LGN_OBJECT_URL_MAX];
};

/* Each call opens the top directory anew, since a volume may come and go. */
struct call {
    struct file_store *store;
    const char *key;
    int top;
};

static int fail(const struct call *call, const char *action)
{
    int code = -EIO;
    const char *remedy = "check that volume";
    if (errno == EACCES || errno == EPERM || errno == EROFS) {
        code = -EACCES;
        remedy = "check its permissions";
    } else if (errno == ENOSPC || errno == EDQUOT) {
        remedy = "free some space there";
    } else if (errno == ETIMEDOUT) {
        code = -ETIMEDOUT;
    }
    return lgn_fail(code, "cannot %s %s/%s: %s; %s", action, call->store->url, call->key,
                    strerror(errno), remedy);
}

static int begin(struct call *call, struct lgn_objects *objects, const char *key)
{
    *call =
        (struct call){LGN_CONTAINER_OF(objects, struct file_store, objects), key ? key : "", -1};
    const int rc = key ? lgn_object_key_check(objects, key) : 0;
    if (rc < 0)
        return rc;
    call->top = open(call->store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (call->top >= 0 && lgn_watchdog_progress() == 0)
        return 0;
    if (call->top >= 0) {
        close(call->top);
        return -ECANCELED;
    }
    if (errno == EACCES || errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return fail(call, "open");
    return lgn_fail(-EHOSTUNREACH, "cannot open %s: %s; mount its volume, or create the directory",
                    objects->url, strerror(errno));
}

static bool is_missing(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == EISDIR;
}

static int64_t read_fully(int fd, char *bytes, int64_t length, int64_t offset)
{
    int64_t done = 0;
    while (done < length) {
        const size_t wanted = (size_t)lgn_min(length - done, BUFFER_BYTES);
        const ssize_t count = TEMP_FAILURE_RETRY(pread(fd, bytes + done, wanted, offset + done));
        if (count <= 0)
            return count < 0 ? -1 : done;
        done += count;
        (void)lgn_watchdog_progress();
    }
    return done;
}

static int64_t get(struct lgn_objects *objects, const char *key, void *bytes, int64_t length,
                   int64_t offset)
{
    struct call call;
    const int rc = begin(&call, objects, key);
    if (rc < 0)
        return rc;
    const int fd = openat(call.top, key, O_RDONLY | O_CLOEXEC);
    int64_t count = fd < 0 ? -1 : read_fully(fd, bytes, length, offset);
    if (count < 0 && is_missing())
        count =
            lgn_fail(-ENOENT, "%s has no %s; it was deleted, or never uploaded", objects->url, key);
    else if (count < 0)
        count = fail(&call, "read");
    if (fd >= 0)
        close(fd);
    close(call.top);
    return count;
}

/* Cuts the last name from a path. Returns false if only that was left. */
static bool go_up(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static bool sync_directory(int top, const char *path)
{
    const int fd = openat(top, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool is_synced = fsync(fd) == 0;
    close(fd);
    return is_synced;
}

/* All of them, since whoever made one may have died before syncing it. */
static int sync_parents(const struct call *call)
{
    char path[LGN_OBJECT_KEY_MAX];
    lgn_format(path, sizeof path, "%s", call->key);
    while (go_up(path))
        if (!sync_directory(call->top, path))
            return fail(call, "sync the directories of");
    return fsync(call->top) == 0 ? 0 : fail(call, "sync the directories of");
}

static bool make_parents(const struct call *call)
{
    char path[LGN_OBJECT_KEY_MAX];
    lgn_format(path, sizeof path, "%s", call->key);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdirat(call->top, path, 0777) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

/* Removes those that are empty, and makes durable whatever has gone. */
static bool prune_parents(int top, const char *key)
{
    char path[LGN_OBJECT_KEY_MAX];
    lgn_format(path, sizeof path, "%s", key);
    while (go_up(path)) {
        if (unlinkat(top, path, AT_REMOVEDIR) == 0)
            continue;
        if (sync_directory(top, path))
            return true;
        if (!is_missing())
            return false;
    }
    return fsync(top) == 0;
}

struct put {
    struct call call;
    const struct lgn_object_upload *upload;
    char path[sizeof UPLOADS + 20 + LGN_OBJECT_KEY_MAX];
    char given[BUFFER_BYTES], stored[BUFFER_BYTES];
};

static int64_t take_given(struct put *put, int64_t offset)
{
    const int64_t length = lgn_min(put->upload->length - offset, BUFFER_BYTES);
    const int rc = put->upload->read(put->upload->context, put->given, length, offset);
    return rc < 0 ? rc : length;
}

static int write_given(struct put *put, int fd)
{
    for (int64_t offset = 0; offset < put->upload->length;) {
        const int64_t length = take_given(put, offset);
        if (length < 0)
            return (int)length;
        const ssize_t count = TEMP_FAILURE_RETRY(pwrite(fd, put->given, (size_t)length, offset));
        /* One sync of it all could take so long as to look like a hang. */
        if (count < 0 ||
            ((offset + count) / SYNC_BYTES > offset / SYNC_BYTES && fdatasync(fd) != 0))
            return fail(&put->call, "write");
        offset += count;
    }
    return 0;
}

/* Syncs a file, and returns 1 if the volume then gives back the upload's bytes. */
static int confirm(struct put *put, int fd)
{
    struct stat status;
    if (fsync(fd) != 0 || fstat(fd, &status) != 0)
        return fail(&put->call, "sync");
    if (status.st_size != put->upload->length)
        return 0;
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED); /* Or only the cache would be read. */
    for (int64_t offset = 0; offset < put->upload->length; offset += BUFFER_BYTES) {
        const int64_t length = take_given(put, offset);
        if (length < 0)
            return (int)length;
        const int64_t count = read_fully(fd, put->stored, length, offset);
        if (count < 0)
            return fail(&put->call, "read back");
        if (count != length || memcmp(put->given, put->stored, (size_t)length) != 0)
            return 0;
    }
    return 1;
}

/* Returns 1 if the key has the upload's bytes already, and 0 if it has none. */
static int confirm_existing(struct put *put)
{
    const struct call *call = &put->call;
    const int fd = openat(call->top, call->key, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail(call, "open");
    const int rc = confirm(put, fd);
    close(fd);
    if (rc == 0)
        return lgn_fail(-EEXIST, "%s/%s has other bytes; check that no other archive writes there",
                        call->store->url, call->key);
    return rc;
}

static int write_upload(struct put *put)
{
    const struct call *call = &put->call;
    lgn_format(put->path, sizeof put->path, UPLOADS "/%016" PRIx64 "~%s", lgn_random_seed(),
               call->key);
    for (char *slash = put->path + sizeof UPLOADS; (slash = strchr(slash, '/'));)
        *slash = '~';

    /* Another thread may remove the directory, whenever it is empty. */
    int fd = -1;
    errno = ENOENT;
    for (int i = 0; i < CREATE_ATTEMPTS && fd < 0 && errno == ENOENT; i++)
        if (mkdirat(call->top, UPLOADS, 0777) == 0 || errno == EEXIST)
            fd = openat(call->top, put->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return fail(call, "create");
    int rc = write_given(put, fd);
    if (rc == 0)
        rc = confirm(put, fd);
    close(fd);
    if (rc == 0)
        return lgn_fail(-EIO,
                        "%s/%s reads back with other bytes than were written; check that "
                        "volume",
                        call->store->url, call->key);
    return rc;
}

/* NFS cannot rename without replacing, and some other file systems cannot link. */
static bool name_upload(const struct put *put)
{
    const struct call *call = &put->call;
    return renameat2(call->top, put->path, call->top, call->key, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && linkat(call->top, put->path, call->top, call->key, 0) == 0);
}

static int publish(struct put *put)
{
    for (int i = 0; i < CREATE_ATTEMPTS && lgn_watchdog_progress() == 0; i++) {
        if (make_parents(&put->call) && name_upload(put))
            return 0;
        if (errno != ENOENT && errno != EEXIST)
            break;
        const int rc = errno == EEXIST ? confirm_existing(put) : 0;
        if (rc != 0)
            return rc;
    }
    const int rc = fail(&put->call, "create");
    prune_parents(put->call.top, put->call.key);
    return rc;
}

static int put_object(struct lgn_objects *objects, const struct lgn_object_upload *upload)
{
    struct call call;
    int rc = begin(&call, objects, upload->key);
    if (rc < 0)
        return rc;
    struct put *put = malloc(sizeof *put);
    if (put) {
        put->call = call;
        put->upload = upload;
    }
    rc = put ? confirm_existing(put) : fail(&call, "write");
    if (put && rc == 0) {
        rc = write_upload(put);
        if (rc >= 0)
            rc = publish(put);
        unlinkat(call.top, put->path, 0);
        unlinkat(call.top, UPLOADS, AT_REMOVEDIR);
    }
    if (rc >= 0)
        rc = sync_parents(&call);
    free(put);
    close(call.top);
    return rc;
}

static int remove_object(struct lgn_objects *objects, const char *key)
{
    struct call call;
    int rc = begin(&call, objects, key);
    if (rc < 0)
        return rc;
    if ((unlinkat(call.top, key, 0) != 0 && !is_missing()) || !prune_parents(call.top, key))
        rc = fail(&call, "remove");
    close(call.top);
    return rc;
}

static struct lgn_file_listing *take_listing(struct file_store *store,
                                             const struct lgn_file_page *page)
{
    struct lgn_file_listing *listing = NULL;
    pthread_mutex_lock(&store->mutex);
    if (store->listing && lgn_monotonic_ns() > store->listing_due_ns) {
        lgn_file_listing_free(store->listing);
        store->listing = NULL;
    } else if (store->listing && lgn_file_listing_leads_to(store->listing, page)) {
        listing = store->listing;
        store->listing = NULL;
    }
    pthread_mutex_unlock(&store->mutex);
    return listing;
}

static void keep_listing(struct file_store *store, struct lgn_file_listing *listing)
{
    pthread_mutex_lock(&store->mutex);
    lgn_file_listing_free(store->listing);
    store->listing = listing;
    store->listing_due_ns = lgn_add_saturating(lgn_monotonic_ns(), store->timeout_ns);
    pthread_mutex_unlock(&store->mutex);
}

static int list(struct lgn_objects *objects, const char *prefix, const char *after, int limit,
                lgn_object_visitor *visit, void *context)
{
    struct call call;
    int rc = begin(&call, objects, NULL);
    if (rc < 0)
        return rc;
    struct lgn_file_page page = {call.top, prefix, after, limit, visit, context, 0};
    struct lgn_file_listing *listing = take_listing(call.store, &page);
    rc = lgn_file_listing_page(&listing, &page);
    if (listing)
        keep_listing(call.store, listing);
    close(call.top);
    call.key = prefix;
    errno = page.error;
    return page.error ? fail(&call, "list") : rc;
}

/* The directories that it had made for its key go first, while its name still tells which. */
static bool discard_upload(int top, int uploads, const char *name)
{
    char key[LGN_OBJECT_KEY_MAX];
    const char *mark = strchr(name, '~');
    /* Once abandoned, it might take an upload that has begun since. */
    if (lgn_watchdog_progress() < 0 || !mark || !lgn_format(key, sizeof key, "%s", mark + 1))
        return true;
    for (char *slash = key; (slash = strchr(slash, '~'));)
        *slash = '/';
    return !lgn_is_object_key(key) ||
           (prune_parents(top, key) && (unlinkat(uploads, name, 0) == 0 || errno == ENOENT));
}

static int discard_uploads(const struct call *call)
{
    const int fd = openat(call->top, UPLOADS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream) {
        const int rc = errno == ENOENT ? 0 : fail(call, "clear the unfinished uploads of");
        if (fd >= 0)
            close(fd);
        return rc;
    }
    int rc = 0;
    for (const struct dirent *entry = NULL; rc == 0 && (entry = readdir(stream));)
        if (!discard_upload(call->top, fd, entry->d_name))
            rc = fail(call, "clear the unfinished uploads of");
    closedir(stream);
    unlinkat(call->top, UPLOADS, AT_REMOVEDIR);
    return rc;
}

static int prepare(struct lgn_objects *objects)
{
    struct call call;
    int rc = begin(&call, objects, NULL);
    if (rc < 0)
        return rc;
    rc = faccessat(call.top, ".", W_OK, AT_EACCESS) == 0 ? discard_uploads(&call)
                                                         : fail(&call, "write to");
    close(call.top);
    return rc;
}

static void close_store(struct lgn_objects *objects)
{
    struct file_store *store = LGN_CONTAINER_OF(objects, struct file_store, objects);
    lgn_file_listing_free(store->listing);
    pthread_mutex_destroy(&store->mutex);
    free(store);
}

int lgn_file_store_open(struct lgn_objects **objects, const char *path,
                        const struct lgn_objects_options *options)
{
    char absolute[PATH_MAX];
    const int rc = lgn_path_absolute(absolute, path);
    if (rc < 0)
        return rc;
    size_t length = strlen(absolute);
    while (length > 0 && absolute[length - 1] == '/')
        absolute[--length] = '\0';
    if (!path[0] || length == 0)
        return lgn_fail(-EINVAL, "file:// needs a directory of its own, as in file:///mnt/cold/a");
    if (length + sizeof "file://" > LGN_OBJECT_URL_MAX)
        return lgn_fail(-EINVAL, "the path after file:// is too long; keep the URL under %d bytes",
                        LGN_OBJECT_URL_MAX);

    struct file_store *store = calloc(1, sizeof *store);
    if (!store)
        return lgn_fail_no_memory();
    lgn_format(store->url, sizeof store->url, "file://%s", absolute);
    store->path = store->url + strlen("file://");
    store->timeout_ns = options->timeout_ns;
    pthread_mutex_init(&store->mutex, NULL);
    store->objects = (struct lgn_objects){.get = get,
                                          .put = put_object,
                                          .remove = remove_object,
                                          .list = list,
                                          .prepare = prepare,
                                          .close = close_store,
                                          .url = store->url};
    return lgn_watchdog_open(objects, &store->objects, options->timeout_ns);
}
