#include "store/change/guard.h"

#include "base/log.h"
#include "store/format/names.h"

static int read_stamp(struct lgn_disk *disk, struct lgn_catalog_stamp *stamp)
{
    *stamp = (struct lgn_catalog_stamp){0};
    struct lgn_file file;
    int64_t rc = lgn_file_open(&file, disk, LGN_CATALOG_NAME, 0);
    if (rc >= 0 && (rc = lgn_file_read(&file, &stamp->header, sizeof stamp->header, 0)) >= 0)
        rc = lgn_file_length(&file);
    lgn_file_close(&file);
    stamp->length = lgn_max(rc, 0);
    return (int)lgn_min(rc, 0);
}

/* Any other failure proves nothing, and is left for the change to meet. */
static int inspect_catalog(struct lgn_disk *disk, struct lgn_catalog_stamp *known)
{
    struct lgn_catalog_stamp found;
    const int rc = read_stamp(disk, &found);
    if (rc == 0 && known->length == 0)
        *known = found;
    if (rc == -ENOENT || (rc == 0 && memcmp(&found, known, sizeof found) != 0))
        return lgn_fail(-ESTALE,
                        "%s/" LGN_CATALOG_NAME " has been deleted, renamed, replaced or cut, so no "
                        "recording can start, stop or change; put it back, or stop the server and "
                        "run longeron verify --repair",
                        disk->path);
    return rc == -ENOLCK ? rc : 0;
}

static void inspect_intent(struct lgn_intent *intent)
{
    for (int which = 0; intent->has_files && which < 2; which++) {
        const struct lgn_disk_name name = lgn_disk_name(LGN_OWN_DIRECTORY "/intent-%d", which);
        if (lgn_disk_has(intent->disk, name.text) != 0)
            continue;
        lgn_log(LGN_LOG_WARNING,
                "%s/%s has been deleted or renamed; it will be made again. Keep other programs out "
                "of the archive directory",
                intent->disk->path, name.text);
        intent->has_files = false;
    }
}

void lgn_guard_inspect(struct lgn_guard *guard, struct lgn_intent *intent)
{
    guard->place.error = guard->catalog.error = 0;
    const int rc = lgn_disk_check(intent->disk);
    lgn_outcome_note(&guard->place, rc == -ESTALE || rc == -ENOLCK ? rc : 0);
    if (lgn_outcome_note(&guard->catalog, inspect_catalog(intent->disk, &guard->stamp)) == 0)
        inspect_intent(intent);
}

void lgn_guard_remember(struct lgn_guard *guard, struct lgn_disk *disk)
{
    read_stamp(disk, &guard->stamp);
}
