#include "store/format/set_aside.h"

#include <inttypes.h>

static int create_unused(struct lgn_file *file, struct lgn_disk *disk, const char *name,
                         int64_t offset)
{
    int rc = lgn_disk_make_directory(disk, LGN_OWN_DIRECTORY);
    if (rc >= 0)
        rc = lgn_disk_make_directory(disk, LGN_SET_ASIDE_DIRECTORY);
    const char *slash = strrchr(name, '/');
    for (int serial = 1; rc >= 0; serial++) {
        const struct lgn_disk_name candidate = lgn_disk_name(
            LGN_SET_ASIDE_DIRECTORY "/%s@%" PRId64 ".%d", slash ? slash + 1 : name, offset, serial);
        if ((rc = lgn_disk_has(disk, candidate.text)) == 0)
            return lgn_file_open(file, disk, candidate.text, LGN_DISK_CREATE);
    }
    return rc;
}

static int sync_copy(const struct lgn_file *copy)
{
    static const char *const directories[] = {LGN_SET_ASIDE_DIRECTORY, LGN_OWN_DIRECTORY, "."};
    int rc = lgn_file_sync(copy, LGN_FOR_SET_ASIDE);
    for (size_t i = 0; rc >= 0 && i < LGN_COUNT_OF(directories); i++)
        rc = lgn_disk_sync_directory(copy->disk, directories[i], LGN_FOR_SET_ASIDE_NAME);
    return rc;
}

int64_t lgn_set_aside_copy(struct lgn_disk *disk, const char *name, int64_t offset, bool syncs)
{
    struct lgn_file file;
    struct lgn_file copy = {0};
    int64_t rc = lgn_file_open(&file, disk, name, 0);
    if (rc < 0)
        return rc == -ENOENT ? 0 : rc;
    const int64_t end = rc = lgn_file_data_end(&file, offset, INT64_MAX);
    if (end > offset && (rc = create_unused(&copy, disk, name, offset)) >= 0) {
        if ((rc = lgn_file_copy(&file, offset, end, &copy, 0)) >= 0 && syncs)
            rc = sync_copy(&copy);
        if (rc < 0)
            lgn_disk_discard(disk, copy.name.text);
    }
    lgn_file_close(&copy);
    lgn_file_close(&file);
    return rc < 0 ? rc : end - offset;
}
