#include "archive/backup/target.h"

#include <unistd.h>

#include "archive/mark_file.h"
#include "store/clock/history_file.h"

static bool has_file(const char *directory, const char *name)
{
    char path[PATH_MAX];
    return lgn_path_join(path, directory, name) == 0 && access(path, F_OK) == 0;
}

static int check_use(const struct lgn_backup_target *target)
{
    const char *path = target->path;
    const bool is_backup = target->saves > 0 && target->membership.part == LGN_PART_BACKUP;
    if (has_file(path, LGN_MARK_FILE) || has_file(path, LGN_MARK_LINK) ||
        (!is_backup && (target->saves > 0 || has_file(path, LGN_CATALOG_NAME))))
        return lgn_fail(
            -EEXIST,
            "%s holds an archive that a server has run on, which may have recordings of "
            "its own; back up to an empty directory",
            path);
    return 0;
}

static int save(struct lgn_backup_target *target)
{
    const int rc =
        lgn_membership_save(&target->membership, lgn_store_disk(target->store), target->saves + 1);
    target->saves += rc == 0;
    return rc;
}

int lgn_backup_target_open(struct lgn_backup_target *target, const char *path, struct lgn_time now)
{
    *target = (struct lgn_backup_target){.path = path};
    int64_t rc = lgn_store_open(&target->store, &(struct lgn_store_config){.directory = path});
    if (rc == -EBUSY)
        return lgn_fail(-EBUSY,
                        "a server or another backup is using %s; wait for that to end, or "
                        "back up to another directory",
                        path);
    if (rc < 0 ||
        (rc = target->saves =
             lgn_membership_load(&target->membership, lgn_store_disk(target->store))) < 0 ||
        (rc = check_use(target)) < 0)
        return (int)rc;
    if (target->saves == 0) { /* Before the catalog, which would make it look like another's. */
        target->membership =
            (struct lgn_membership){.member_id = lgn_membership_new_id(), .part = LGN_PART_BACKUP};
        rc = save(target);
    }
    lgn_store_note_last_alive(target->store, target->membership.heard_ms);
    if (rc < 0 || (rc = lgn_store_note_last_server(target->store, true)) < 0 ||
        (rc = lgn_store_load(target->store, now)) < 0 || (rc = lgn_store_settle(target->store)) < 0)
        return (int)rc;
    return lgn_store_io_open(&target->io, lgn_store_disk(target->store), LGN_IO_DEDICATED);
}

int lgn_backup_target_join(struct lgn_backup_target *target, const struct lgn_greeting *source)
{
    struct lgn_membership *own = &target->membership;
    if (source->member_id == own->member_id)
        return lgn_fail(-EINVAL, "%s is the archive itself; back up to another directory",
                        target->path);
    const int rc = lgn_greeting_check(source, own, lgn_store_is_blank(target->store));
    if (rc < 0)
        return lgn_fail(rc, "cannot back this archive up to %s: %s", target->path, lgn_errmsg());
    if (own->archive_id == source->archive_id && own->epoch.number == source->epoch.number)
        return 0;
    own->archive_id = source->archive_id;
    own->epoch = source->epoch;
    return save(target);
}

int lgn_backup_target_take_clock(struct lgn_backup_target *target, struct lgn_span body)
{
    struct lgn_disk *disk = lgn_store_disk(target->store);
    struct lgn_clock_history history;
    const int64_t saves = lgn_clock_history_load(&history, disk);
    const int rc =
        saves < 0 && saves != -EBADMSG ? (int)saves : lgn_copy_clock_decode(&history, body);
    return rc < 0 ? rc : lgn_clock_history_save(&history, disk, lgn_max(saves, 0) + 1);
}

int lgn_backup_target_take_hold(struct lgn_backup_target *target, struct lgn_span body)
{
    struct lgn_disk *disk = lgn_store_disk(target->store);
    struct lgn_hold hold, source;
    int rc = lgn_copy_hold_decode(&source, body);
    if (rc < 0 || (rc = lgn_hold_load(&hold, disk)) < 0)
        return rc;
    lgn_hold_follow(&hold, &source, 0, lgn_clock_read(disk).epoch_ms);
    return lgn_hold_save(&hold, disk);
}

int lgn_backup_target_complete(struct lgn_backup_target *target, int64_t moment_ms)
{
    const int rc = lgn_store_settle(target->store);
    if (rc < 0)
        return rc;
    target->membership.flags = LGN_MEMBER_IS_COMPLETE;
    target->membership.heard_ms = moment_ms;
    return save(target);
}

void lgn_backup_target_close(struct lgn_backup_target *target)
{
    lgn_store_io_close(target->io);
    lgn_store_close(target->store);
}
