#include "store/change/room.h"

#include <stdlib.h>

#include "store/change/planners.h"

/* Only those that write nothing. */
static lgn_planner *planner_of(enum lgn_change_kind kind)
{
    if (kind == LGN_CHANGE_PURGE)
        return lgn_plan_purge;
    if (kind == LGN_CHANGE_PURGE_SEGMENTS)
        return lgn_plan_detach;
    return kind == LGN_CHANGE_DELETE_DETACHED ? lgn_plan_delete_detached : NULL;
}

/* Until a migration is finished, its segments may be under the other recording's name. */
static bool is_migrating(const struct lgn_changer *changer, int64_t id)
{
    const struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, &changer->unfinished)
        if (step->record.actions & LGN_STEP_TAKE && lgn_step_touches(step, id))
            return true;
    return false;
}

static int64_t delete_segments(struct lgn_planning *planning, const struct lgn_step *step)
{
    int64_t deleted = 0;
    LGN_SEGMENTS_EACH (listed, &planning->segments, step->entry.id)
        if (listed->base >= step->record.from_base && listed->base < step->record.to_base)
            deleted += lgn_listed_segment_delete(planning->disk, listed) > 0;
    /* The blocks are free only once the deletion is durable. */
    lgn_disk_sync_directory(planning->disk, ".", LGN_FOR_NAMES_AFTER);
    return deleted;
}

int64_t lgn_make_room(struct lgn_changer *changer, const struct lgn_change *change)
{
    lgn_planner *planner = planner_of(change->kind);
    struct lgn_catalog_slot *slot = planner ? lgn_catalog_find(changer->catalog, change->id) : NULL;
    struct lgn_change_request *trial =
        slot && !is_migrating(changer, change->id) ? calloc(1, sizeof *trial) : NULL;
    if (!trial)
        return 0;
    trial->change = *change;
    struct lgn_planning planning = {.changer = changer, .disk = changer->config.disk};
    int64_t deleted = 0;
    if (planner(&planning, trial, slot) >= 0) {
        lgn_changer_warn_writer(changer, change);
        deleted = delete_segments(&planning, trial->steps[0]);
    }
    lgn_segment_list_free(&planning.segments);
    lgn_change_request_free(trial);
    return deleted;
}
