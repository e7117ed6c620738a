#include "reader/deletion.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"

int lgn_deletion_plan(struct lgn_planned_deletion *deletion,
                      const struct lgn_listed_recording *recording, enum lgn_deleted_part part,
                      int64_t position)
{
    const struct lgn_recording_info *info = &recording->info;
    *deletion = (struct lgn_planned_deletion){
        recording, part, part == LGN_DELETE_END ? position : info->start_position, recording->end};
    if (part == LGN_DELETE_START) {
        const int64_t within = lgn_max(lgn_min(position, recording->end), info->start_position);
        deletion->to = lgn_max(lgn_recording_segment_start(info, within), info->start_position);
        return 0;
    }
    if (info->stop_position < 0)
        return lgn_fail(-EBUSY,
                        "recording %" PRId64
                        " is active; end its publisher, or use `longeron record --stop`, first",
                        info->recording_id);
    return part == LGN_DELETE_END ? lgn_check_recorded_position(recording, position) : 0;
}

int lgn_deletion_check(const struct lgn_planned_deletion *deletion, struct lgn_archive *archive)
{
    const struct lgn_recording_info *was = &deletion->recording->info;
    struct lgn_listed_recording *now;
    int rc = lgn_catalog_view_find(&(struct lgn_catalog_view){.archive = archive},
                                   was->recording_id, &now);
    if (rc == 0 && deletion->to == was->stop_position && now->end != was->stop_position)
        rc = lgn_fail(-EBUSY, "recording %" PRId64 " has changed meanwhile; nothing was deleted",
                      was->recording_id);
    free(now);
    return rc;
}

int lgn_deletion_apply(const struct lgn_planned_deletion *deletion, struct lgn_archive *archive)
{
    const int64_t id = deletion->recording->info.recording_id;
    if (deletion->part == LGN_DELETE_ALL)
        return lgn_archive_purge(archive, id);
    return deletion->part == LGN_DELETE_END ? lgn_archive_truncate(archive, id, deletion->from)
                                            : lgn_archive_purge_segments(archive, id, deletion->to);
}
