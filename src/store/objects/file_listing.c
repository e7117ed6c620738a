#include "store/objects/file_listing.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/list.h"
#include "base/text.h"
#include "store/objects/key.h"
#include "store/objects/watchdog.h"

enum { DEPTH_MAX = LGN_OBJECT_KEY_MAX / 2 + 1, KEPT_NAMES_MIN = 1024 };

struct directory {
    struct lgn_list paths; /* Sorted. A directory's ends with a slash, so it sorts as its keys. */
    size_t next;
    char path[LGN_OBJECT_KEY_MAX];
    bool is_old; /* It was read for an earlier page. */
};

struct lgn_file_listing {
    char prefix[LGN_OBJECT_KEY_MAX], last[LGN_OBJECT_KEY_MAX + 1];
    int depth;
    struct directory stack[DEPTH_MAX];
};

static bool begins_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_directory(const char *path)
{
    return path[strlen(path) - 1] == '/';
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int fail(struct lgn_file_page *page)
{
    page->error = -lgn_errno();
    return -EIO;
}

/* Returns 1 if the entry is one of those still to be listed, or may hold some. */
static int name_entry(const struct lgn_file_listing *listing, DIR *stream,
                      const struct dirent *entry, char path[LGN_OBJECT_KEY_MAX])
{
    bool has_keys = entry->d_type == DT_DIR;
    if (entry->d_type == DT_UNKNOWN || entry->d_type == DT_LNK) {
        struct stat status;
        if (fstatat(dirfd(stream), entry->d_name, &status, 0) != 0)
            return errno == ENOENT ? 0 : -1;
        has_keys = S_ISDIR(status.st_mode);
    }
    return lgn_format(path, LGN_OBJECT_KEY_MAX, "%s%s%s", listing->stack[listing->depth - 1].path,
                      entry->d_name, has_keys ? "/" : "") &&
           lgn_is_object_key_prefix(path) && begins_with(path, listing->prefix) &&
           (strcmp(path, listing->last) > 0 || (has_keys && begins_with(listing->last, path)));
}

static int read_entries(struct lgn_file_listing *listing, DIR *stream, struct lgn_list *paths)
{
    for (;;) {
        if (lgn_watchdog_progress() < 0)
            return -1;
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry)
            return errno == 0 || errno == ENOENT ? 0 : -1;
        char path[LGN_OBJECT_KEY_MAX];
        const int is_wanted = name_entry(listing, stream, entry, path);
        if (is_wanted == 0)
            continue;
        char *copy = is_wanted > 0 ? lgn_list_push_new(paths, strlen(path) + 1) : NULL;
        if (!copy)
            return -1;
        memcpy(copy, path, strlen(path) + 1);
    }
}

/* Reads the innermost directory afresh. */
static int read_directory(struct lgn_file_listing *listing, struct lgn_file_page *page)
{
    struct directory *directory = &listing->stack[listing->depth - 1];
    lgn_list_free_all(&directory->paths);
    directory->next = 0;
    directory->is_old = false;

    const char *path = directory->path[0] ? directory->path : ".";
    const int fd = openat(page->top, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail(page);
    DIR *stream = fdopendir(fd);
    const int rc = stream && read_entries(listing, stream, &directory->paths) == 0 ? 0 : fail(page);
    if (stream)
        closedir(stream);
    else
        close(fd);
    if (directory->paths.count > 0)
        qsort(directory->paths.items, directory->paths.count, sizeof(void *), compare_paths);
    return rc;
}

static int enter(struct lgn_file_listing *listing, struct lgn_file_page *page, struct lgn_span path)
{
    lgn_span_copy(path, listing->stack[listing->depth++].path, LGN_OBJECT_KEY_MAX);
    return read_directory(listing, page);
}

static int leave(struct lgn_file_listing *listing)
{
    struct directory *directory = &listing->stack[--listing->depth];
    lgn_list_free_all(&directory->paths);
    /* Past all of its keys, or to read its parent again would lead back into it. */
    lgn_format(listing->last, sizeof listing->last, "%s~", directory->path);
    return 0;
}

/* Returns 1 if it visited a key. */
static int step(struct lgn_file_listing *listing, struct lgn_file_page *page)
{
    struct directory *directory = &listing->stack[listing->depth - 1];
    const char *path = lgn_list_at(&directory->paths, directory->next++);
    if (!path)
        return directory->is_old ? read_directory(listing, page) : leave(listing);
    if (is_directory(path))
        return enter(listing, page, lgn_span_of(path));

    struct stat status;
    if (fstatat(page->top, path, &status, 0) != 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail(page);
    if (!S_ISREG(status.st_mode))
        return 0;
    lgn_format(listing->last, sizeof listing->last, "%s", path);
    const int rc = page->visit(page->context, path, status.st_size);
    return rc < 0 ? rc : 1;
}

static int begin(struct lgn_file_listing **begun, struct lgn_file_page *page)
{
    struct lgn_file_listing *listing = *begun = calloc(1, sizeof *listing);
    if (!listing)
        return fail(page);
    lgn_format(listing->prefix, sizeof listing->prefix, "%s", page->prefix);
    lgn_format(listing->last, sizeof listing->last, "%s", page->after);
    const char *slash = strrchr(page->prefix, '/');
    const size_t length = slash ? (size_t)(slash + 1 - page->prefix) : 0;
    return enter(listing, page, (struct lgn_span){page->prefix, length});
}

/* Returns whether any of its directories is large enough to keep. */
static bool age(struct lgn_file_listing *listing)
{
    bool is_large = false;
    for (int i = 0; i < listing->depth; i++) {
        listing->stack[i].is_old = true;
        is_large |= listing->stack[i].paths.count >= KEPT_NAMES_MIN;
    }
    return is_large;
}

int lgn_file_listing_page(struct lgn_file_listing **listing, struct lgn_file_page *page)
{
    if (!lgn_is_object_key_prefix(page->prefix))
        return 0;
    int count = 0;
    int rc = *listing ? 0 : begin(listing, page);
    while (rc >= 0 && count < page->limit && (*listing)->depth > 0) {
        rc = lgn_watchdog_progress() < 0 ? -ECANCELED : step(*listing, page);
        count += rc > 0;
    }
    if (rc < 0 || !age(*listing)) {
        lgn_file_listing_free(*listing);
        *listing = NULL;
    }
    return rc < 0 ? rc : count;
}

bool lgn_file_listing_leads_to(const struct lgn_file_listing *listing,
                               const struct lgn_file_page *page)
{
    return strcmp(listing->prefix, page->prefix) == 0 && strcmp(listing->last, page->after) == 0;
}

void lgn_file_listing_free(struct lgn_file_listing *listing)
{
    while (listing && listing->depth > 0)
        leave(listing);
    free(listing);
}
