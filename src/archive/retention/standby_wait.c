#include "archive/retention/standby_wait.h"

#include <inttypes.h>

#include "base/log.h"
#include "store/copying.h"

#define LOG_INTERVAL_NS (600 * LGN_SECOND)
#define RECENT_NS (LGN_RECENT_GAP_MINUTES * (60 * LGN_SECOND))

bool lgn_standby_wait_goes_on(const struct lgn_standby_wait *wait,
                              const struct lgn_retention_item *item,
                              const struct lgn_retention_plan_scope *scope)
{
    const struct lgn_waiting_recording *known = &wait->oldest[item->terms.rule];
    return known->is_set && known->id == item->entry.id && known->written_ms == item->written_ms &&
           lgn_retention_must_wait(scope, item);
}

void lgn_standby_wait_overtake(struct lgn_standby_wait *wait, const struct lgn_retention_item *item)
{
    struct lgn_archive_context *archive = wait->catalog->archive;
    struct lgn_store *store = wait->catalog->store;
    const int64_t id = item->entry.id, to = item->new_start;
    int64_t from = lgn_store_replicated(store, &item->entry);
    /* After a deletion that has failed, some of it is on record already. */
    const struct lgn_missed *known = lgn_store_missed_after(store, id, from);
    if (known && known->from <= from)
        from = known->to;
    if (!(archive->role.flags & LGN_ROLE_IS_PAIRED) || from >= to)
        return;
    lgn_store_note(store, &(struct lgn_gap_event){.kind = LGN_EVENT_MISSED,
                                                  .epoch_ms = lgn_epoch_ms(archive->now),
                                                  .recording_id = id,
                                                  .position = from,
                                                  .other = to});
    lgn_archive_counters_change(&archive->counters, LGN_ARC_COUNTER_OVERTAKEN_BYTES, to - from);
    wait->recent_until_ns = lgn_archive_deadline(archive, RECENT_NS);
    lgn_log(LGN_LOG_WARNING,
            "archive: retention (--%s) overtakes the standby, which will never have positions "
            "%" PRId64 " to %" PRId64 " of recording %" PRId64 ": %s",
            item->reason, from, to, id,
            item->needs_room
                ? "the disk is short of room"
                : "it is further behind than --standby-extra-bytes or --standby-extra-age allows");
}

void lgn_standby_wait_end_round(struct lgn_standby_wait *wait,
                                const struct lgn_retention_plan *plan)
{
    const struct lgn_archive_context *archive = wait->catalog->archive;
    const struct lgn_retention_item *any = NULL;
    memset(wait->oldest, 0, sizeof wait->oldest);
    for (size_t i = 0; i < plan->count; i++) {
        const struct lgn_retention_item *item = &plan->items[i];
        struct lgn_waiting_recording *oldest = &wait->oldest[item->terms.rule];
        if (item->waits && (!oldest->is_set || item->written_ms < oldest->written_ms))
            *oldest = (struct lgn_waiting_recording){true, item->entry.id, item->written_ms};
        if (item->waits && !any)
            any = item;
    }
    if (any && archive->now.ns >= wait->log_due_ns) {
        wait->log_due_ns = lgn_archive_deadline(archive, LOG_INTERVAL_NS);
        lgn_log(LGN_LOG_INFO,
                "archive: retention waits for the standby, which lacks recording %" PRId64
                " from position %" PRId64,
                any->entry.id, any->replicated);
    }
    lgn_counter_set(
        archive->counters.items[LGN_ARC_COUNTER_STANDBY_WAIT],
        (any ? LGN_RETENTION_WAITS : 0) |
            (archive->now.ns < wait->recent_until_ns ? LGN_RETENTION_HAS_OVERTAKEN : 0));
}

void lgn_standby_wait_clear(struct lgn_standby_wait *wait)
{
    *wait = (struct lgn_standby_wait){.catalog = wait->catalog};
    lgn_counter_set(wait->catalog->archive->counters.items[LGN_ARC_COUNTER_STANDBY_WAIT], 0);
}
