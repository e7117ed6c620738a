#include "store/gaps/cuts.h"

#include "base/random.h"

/* The time of these events means nothing. */
static void note(struct lgn_gap_keeper *keeper, enum lgn_gap_event_kind kind, int64_t id,
                 int64_t position, int64_t other)
{
    lgn_gap_keeper_note(keeper, &(struct lgn_gap_event){.kind = kind,
                                                        .epoch_ms = keeper->history.last_ms,
                                                        .recording_id = id,
                                                        .position = position,
                                                        .other = other});
}

const struct lgn_missed *lgn_gap_missed_after(const struct lgn_gap_history *history, int64_t id,
                                              int64_t position)
{
    const struct lgn_missed *missed = NULL, *first = NULL;
    LGN_LIST_EACH (missed, &history->missed)
        if (missed->id == id && missed->to > position && (!first || missed->from < first->from))
            first = missed;
    return first;
}

static void lower_replicated(struct lgn_gap_keeper *keeper, int64_t id, int64_t position)
{
    const struct lgn_recording_history *own = lgn_gap_history_find(&keeper->history, id);
    if (own && own->replicated > position)
        note(keeper, LGN_EVENT_REPLICATED, id, position, own->replicated);
}

void lgn_gap_note_cut(struct lgn_gap_keeper *keeper, int64_t id, int64_t position)
{
    lower_replicated(keeper, id, position);
    if (lgn_gap_missed_after(&keeper->history, id, position))
        note(keeper, LGN_EVENT_MISSED, id, position, -1);
}

static const struct lgn_catalog_entry *find_stopped(const struct lgn_catalog *catalog, int64_t id)
{
    const struct lgn_catalog_slot *slot = lgn_catalog_find(catalog, id);
    return slot && !lgn_entry_is_active(&slot->entry) ? &slot->entry : NULL;
}

/* Each is safe if the change is then refused. So what a truncation has taken back is noted only
 * when something is to take its place. */
void lgn_gap_note_change(struct lgn_gap_keeper *keeper, const struct lgn_catalog *catalog,
                         const struct lgn_change *change)
{
    const enum lgn_change_kind kind = change->kind;
    const bool migrates = kind == LGN_CHANGE_MIGRATE;
    const bool cuts = migrates || (kind == LGN_CHANGE_TRUNCATE && !change->only_checks);
    const bool grows = migrates || kind == LGN_CHANGE_EXTEND || kind == LGN_CHANGE_REPLACE;
    const struct lgn_catalog_entry *entry =
        cuts || grows ? find_stopped(catalog, change->id) : NULL;
    if (change->is_repeated) {
        if (grows && entry) /* This server may have truncated it while it was the primary. */
            lower_replicated(keeper, entry->id, entry->stop_position);
        return;
    }
    if (cuts && entry && (migrates || change->position < entry->stop_position))
        note(keeper, LGN_EVENT_TRUNCATED, entry->id,
             lgn_max(migrates ? 0 : change->position, entry->start_position),
             (int64_t)(lgn_random_seed() >> 4) + 1);
    if (migrates)
        entry = find_stopped(catalog, change->destination_id);
    if (grows && entry)
        lgn_gap_note_cut(keeper, entry->id,
                         entry->stop_position > entry->start_position ? entry->stop_position : 0);
}

void lgn_gap_note_pending_stop(struct lgn_gap_keeper *keeper, const struct lgn_catalog *catalog,
                               int64_t id)
{
    const struct lgn_catalog_slot *slot = lgn_catalog_find(catalog, id);
    const struct lgn_recording_history *noted = lgn_gap_history_find(&keeper->history, id);
    const bool was_pending = noted && noted->has_pending_stop;
    if (slot && slot->pending_stop.exists) {
        if (!was_pending || noted->stop_ms != slot->entry.stop_timestamp)
            note(keeper, LGN_EVENT_STOP_PENDING, id, slot->entry.stop_position,
                 slot->entry.stop_timestamp);
    } else if (was_pending) {
        note(keeper, LGN_EVENT_STOP_PENDING, id, 0, -1);
    }
}
