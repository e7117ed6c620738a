#include "reader/merge/fork.h"

#include <inttypes.h>

#include "archive_client/session/session.h"

struct check {
    struct lgn_archive *archive;
    struct lgn_archive_role role;
    bool follows;
};

enum { IS_KEPT, IS_GONE };

static int fail_ahead(const struct check *check, const struct lgn_merge_place *place,
                      int64_t position, const char *what)
{
    if (check->role.kind == LGN_ARCHIVE_STANDBY)
        return lgn_fail(-EAGAIN,
                        "the read is ahead of this standby, which lacks recording %" PRId64
                        " as it was up to position %" PRId64
                        "; let it catch up, or read from the primary",
                        place->id, position);
    return lgn_fail(-ERANGE,
                    "the read is ahead of a failover: it had recording %" PRId64
                    " up to position %" PRId64 ", and %s since the read was chosen; choose it "
                    "again, to read what is there",
                    place->id, position, what);
}

static void take_next(void *next, const struct lgn_recording_info *info)
{
    *(struct lgn_recording_info *)next = *info;
}

/* Returns 1 if the run that the snapshot knows of is here, up to the position. */
static int has_run(const struct check *check, const struct lgn_merge_place *place, int64_t position)
{
    struct lgn_archive_runs runs = {0};
    struct lgn_request *request = NULL;
    const int rc = lgn_request_finish(
        lgn_archive_runs_async(check->archive, place->id, position, place->run, &runs, &request),
        &request);
    if (rc < 0 || (runs.count > 0 && runs.items[0].id == 0))
        return rc < 0 ? rc : 1;
    return runs.reach >= lgn_min(position, place->run_end);
}

static int check_end(const struct check *check, const struct lgn_merge_place *place,
                     const struct lgn_recording_info *info, int64_t needed)
{
    int64_t end = info->stop_position;
    int rc =
        end < 0 ? lgn_archive_position(check->archive, place->id, LGN_POSITION_RECORDED, &end) : 0;
    if (rc == 0 && place->run && (rc = has_run(check, place, needed)) == 0)
        return fail_ahead(check, place, needed, "its end has been cut back or replaced");
    if (rc < 0 || end >= needed)
        return rc < 0 ? rc : IS_KEPT;
    if (info->stop_position >= 0 || check->role.kind == LGN_ARCHIVE_STANDBY)
        return fail_ahead(check, place, needed, "its end has been cut back");
    return lgn_fail(-EAGAIN,
                    "the read had recording %" PRId64 " up to position %" PRId64
                    ", and this server can give it only up to %" PRId64 " so far; try again later",
                    place->id, needed, end);
}

static int check_place(const struct check *check, const struct lgn_merge_place *place)
{
    const int64_t needed = check->follows ? place->given : place->from < place->to ? place->to : 0;
    struct lgn_recording_info kept = {.recording_id = -1}, purged = {.recording_id = -1};
    struct lgn_request *request = NULL;
    int rc = lgn_archive_describe(check->archive, place->id, take_next, &kept);
    if (rc == -ENOENT)
        rc = lgn_request_finish(lgn_archive_list_with_purged_async(
                                    check->archive, LGN_LIST_OPTIONS(.from = place->id, .count = 1),
                                    take_next, take_next, &purged, &request),
                                &request);
    if (rc < 0 || purged.recording_id > place->id)
        return (int)lgn_min(rc, IS_KEPT); /* The listing tells of a purge. */
    const struct lgn_recording_info *info = kept.recording_id >= 0 ? &kept : &purged;
    if (info->recording_id < 0 || info->start_epoch_ms != place->start_epoch_ms)
        return needed > 0 ? fail_ahead(check, place, needed,
                                       "this server, which never had it, has taken over")
                          : IS_GONE;
    return info == &kept && needed > info->start_position ? check_end(check, place, info, needed)
                                                          : IS_KEPT;
}

int lgn_merge_check_fork(struct lgn_merge_snapshot *snapshot,
                         const struct lgn_catalog_view *catalog, bool follows)
{
    if (!snapshot->image || !catalog->archive || !lgn_archive_knows_pairs(catalog->archive))
        return 0;
    struct check check = {catalog->archive, {.size = sizeof check.role}, follows};
    int rc = lgn_archive_role(check.archive, &check.role);
    if (rc < 0 || (check.role.epoch <= 1 && !(check.role.flags & LGN_ROLE_IS_PAIRED)))
        return rc;
    const struct lgn_merge_place *places = snapshot->image->places;
    const size_t count = (snapshot->length - sizeof *snapshot->image) / sizeof *places;
    for (size_t i = 0; rc >= 0 && i < count; i++)
        if ((rc = check_place(&check, &places[i])) == IS_GONE)
            lgn_merge_snapshot_forget(snapshot, places[i].id);
    return (int)lgn_min(rc, 0);
}
