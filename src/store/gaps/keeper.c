#include "store/gaps/keeper.h"

#include <stdlib.h>

#include "base/log.h"
#include "store/gaps/prune.h"

/* The log is rewritten once it has twice the records that it needs, and this many more. */
enum { SLACK = 4096, RECORDS_PER_RECORDING = 3, LOOKS_BETWEEN_REWRITES = 10 };

int lgn_gap_keeper_read(struct lgn_gap_keeper *keeper, struct lgn_disk *disk, bool syncs,
                        int64_t now_ms)
{
    lgn_gap_history_free(&keeper->history);
    keeper->log = (struct lgn_gap_log){.disk = disk, .syncs = syncs};
    return lgn_gap_log_read(&keeper->log, &keeper->history, now_ms);
}

static int keep_note(void *notes, const struct lgn_damage_note *note)
{
    struct lgn_damage_note *copy = lgn_list_push_new(notes, sizeof *copy);
    if (!copy)
        return -ENOMEM;
    *copy = *note;
    return 0;
}

int lgn_gap_keeper_read_damage(struct lgn_gap_keeper *keeper)
{
    lgn_list_free_all(&keeper->damage);
    const int rc = lgn_damage_notes_visit(keeper->log.disk, keep_note, &keeper->damage);
    keeper->damage_handed = keeper->damage.count;
    return rc == -ENOTDIR ? 0 : rc;
}

void lgn_gap_keeper_close(struct lgn_gap_keeper *keeper)
{
    lgn_gap_log_close(&keeper->log);
    lgn_gap_history_free(&keeper->history);
    lgn_list_free_all(&keeper->damage);
    lgn_list_free(&keeper->damage_writing);
    lgn_gap_records_free(&keeper->noted);
    lgn_gap_records_free(&keeper->writing);
    lgn_gap_records_free(&keeper->image);
}

/* After a power cut that takes such an event, a recording can only look less complete. */
static bool only_clears(const struct lgn_gap_event *event)
{
    if (event->kind == LGN_EVENT_BEGAN)
        return event->other < 0 || event->other >= event->position;
    if (event->kind == LGN_EVENT_ENDED)
        return event->ending <= LGN_ENDED_ASKED;
    if (event->kind == LGN_EVENT_REPLICATED)
        return event->position >= event->other;
    return event->kind == LGN_EVENT_CONTINUED || event->kind == LGN_EVENT_HEALED ||
           event->kind == LGN_EVENT_FORGOTTEN || event->kind == LGN_EVENT_STOP_PENDING;
}

void lgn_gap_keeper_note(struct lgn_gap_keeper *keeper, const struct lgn_gap_event *event)
{
    keeper->noted.has_failed |= lgn_gap_history_apply(&keeper->history, event) < 0;
    lgn_gap_records_add(&keeper->noted, event);
    keeper->has_news = true;
    keeper->is_urgent |= !only_clears(event);
}

bool lgn_gap_keeper_note_damage(struct lgn_gap_keeper *keeper, int64_t id, int64_t position)
{
    const struct lgn_damage_note *note = NULL;
    LGN_LIST_EACH (note, &keeper->damage)
        if (note->id == id && note->position == position && note->end < 0)
            return false;
    keeper->has_news = true;
    return keep_note(&keeper->damage, &(struct lgn_damage_note){id, position, -1}) == 0;
}

static bool needs_rewriting(const struct lgn_gap_keeper *keeper, const struct lgn_catalog *catalog)
{
    const struct lgn_gap_log *log = &keeper->log;
    const int64_t needed = keeper->needed + RECORDS_PER_RECORDING * (int64_t)catalog->slots.count;
    return !log->exists || log->is_damaged || log->first_hole > 0 ||
           log->count + (int64_t)keeper->writing.count > 2 * needed + SLACK;
}

bool lgn_gap_keeper_hand_over(struct lgn_gap_keeper *keeper, const struct lgn_catalog *catalog,
                              bool is_look)
{
    lgn_gap_records_move(&keeper->noted, &keeper->writing);
    if (keeper->writing.has_failed) {
        const int64_t last_ms = keeper->history.last_ms;
        keeper->writing.has_failed = false;
        lgn_gap_keeper_note(keeper, &(struct lgn_gap_event){.kind = LGN_EVENT_LOST,
                                                            .other = keeper->handed_ms,
                                                            .epoch_ms = last_ms});
        lgn_gap_records_move(&keeper->noted, &keeper->writing);
    }
    keeper->handed_ms = keeper->history.last_ms;
    keeper->must_sync |= keeper->is_urgent || is_look;
    keeper->has_news = keeper->is_urgent = false;
    while (keeper->damage_handed < keeper->damage.count &&
           lgn_list_push(&keeper->damage_writing, keeper->damage.items[keeper->damage_handed]) == 0)
        keeper->damage_handed++;

    keeper->looks_to_wait -= is_look && keeper->looks_to_wait > 0;
    /* While there is no log, nothing else keeps the events. */
    const bool may_rewrite = keeper->looks_to_wait == 0 || !keeper->log.exists;
    if (!keeper->is_replaced && (!may_rewrite || !needs_rewriting(keeper, catalog)))
        return false;
    lgn_gap_history_prune_recordings(&keeper->history, catalog);
    if (!keeper->is_replaced) /* Else it would forget what its source still reports. */
        lgn_gap_history_prune_outages(&keeper->history, catalog);
    keeper->is_replaced = false;
    lgn_gap_history_each(&keeper->history, lgn_gap_records_add, &keeper->image);
    keeper->needed = lgn_max(
        (int64_t)keeper->image.count - RECORDS_PER_RECORDING * (int64_t)catalog->slots.count, 0);
    keeper->looks_to_wait = keeper->log.exists ? LOOKS_BETWEEN_REWRITES : 0;
    return true;
}

static int write_events(struct lgn_gap_keeper *keeper)
{
    struct lgn_gap_log *log = &keeper->log;
    int rc = 0;
    if (keeper->image.count > 0) {
        rc = lgn_gap_log_replace(log, &keeper->image);
        if (rc < 0 && log->first_hole == 0) /* So that it is tried again. */
            log->first_hole = lgn_max(log->count, 1);
        if (keeper->image.count == 0 || !log->exists) /* The next image will have them too. */
            lgn_gap_records_free(&keeper->writing);
        lgn_gap_records_free(&keeper->image);
    }
    if (!log->exists)
        return rc;
    if (keeper->writing.count > 0)
        rc = lgn_gap_log_append(log, &keeper->writing);
    if (keeper->writing.count == 0 && keeper->must_sync && (rc = lgn_gap_log_sync(log)) >= 0)
        keeper->must_sync = false;
    return rc;
}

void lgn_gap_keeper_write(struct lgn_gap_keeper *keeper)
{
    int rc = write_events(keeper);
    const struct lgn_damage_note *note = NULL;
    LGN_LIST_EACH_REVERSE (note, &keeper->damage_writing)
        if (rc >= 0 && (rc = lgn_damage_note_write(keeper->log.disk, note, keeper->log.syncs)) >= 0)
            keeper->damage_writing.count--;
    if (rc < 0 && !keeper->is_failing)
        lgn_log(LGN_LOG_WARNING, "the record of gaps is kept in memory until the disk takes it: %s",
                lgn_errmsg());
    keeper->is_failing = rc < 0;
}
