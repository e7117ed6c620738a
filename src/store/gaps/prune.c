#include "store/gaps/prune.h"

#include <stdlib.h>

static void prune_facts(struct lgn_gap_history *history, const struct lgn_catalog *catalog)
{
    size_t kept = 0, next = 0;
    for (size_t i = 0; i < history->count; i++) {
        const int64_t id = history->recordings[i].id;
        const struct lgn_catalog_slot *slot = NULL;
        while ((slot = lgn_list_at(&catalog->slots, next)) && slot->entry.id < id)
            next++;
        /* One that was trimmed or truncated before its purge still has to show what it covered. */
        const struct lgn_recording_facts *facts = &history->recordings[i].facts;
        const bool is_live = slot && slot->entry.id == id;
        if (!is_live)
            slot = lgn_catalog_purged_from(catalog, id);
        /* A copy notes what it lacks of a recording before it makes the entry. */
        if (is_live || id >= catalog->next_id ||
            (slot && slot->entry.id == id &&
             (slot->is_hidden || facts->began < slot->entry.start_position ||
              facts->ended > slot->entry.stop_position)))
            history->recordings[kept++] = history->recordings[i];
    }
    history->count = kept;
}

/* Ranges lie in order, so those that end by `limit` come first. */
static void drop_ranges_to(struct lgn_list *ranges, int64_t limit)
{
    size_t kept = 0;
    struct lgn_gap_range *range = NULL;
    LGN_LIST_EACH (range, ranges) {
        if (range->to > limit)
            ranges->items[kept++] = range;
        else
            free(range);
    }
    ranges->count = kept;
}

static void prune_padding(struct lgn_gap_history *history, const struct lgn_catalog *catalog)
{
    struct lgn_list emptied = {0};
    struct lgn_padded *padded = NULL;
    LGN_MAP_EACH (padded, &history->padded) {
        const struct lgn_catalog_slot *slot = lgn_catalog_find(catalog, padded->id);
        const size_t count = padded->ranges.count;
        drop_ranges_to(&padded->ranges, slot ? slot->entry.start_position : INT64_MAX);
        const struct lgn_gap_range *first = lgn_list_at(&padded->ranges, 0);
        if (first && padded->ranges.count < count)
            padded->first_ms = first->epoch_ms;
        if (padded->ranges.count == 0)
            (void)lgn_list_push(&emptied, padded); /* Or else it goes next time. */
    }
    LGN_LIST_EACH (padded, &emptied) {
        lgn_map_remove(&history->padded, padded->id);
        lgn_list_free(&padded->ranges);
    }
    lgn_list_free_all(&emptied);
}

static const struct lgn_catalog_entry *first_of(const struct lgn_list *slots, int32_t stream_id)
{
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, slots)
        if (slot->entry.stream_id == stream_id)
            return &slot->entry;
    return NULL;
}

/* An outage goes once a purged recording stood between it and all that is left of its stream. */
static void prune_outages(struct lgn_listener *listener, const struct lgn_catalog *catalog)
{
    if (listener->outages.count + listener->unrecorded.count == 0 || catalog->purged.count == 0)
        return;
    const struct lgn_catalog_entry *oldest = first_of(&catalog->slots, listener->stream_id);
    int64_t limit_ms = -1;
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH (slot, &catalog->purged)
        if (slot->entry.stream_id == listener->stream_id &&
            (!oldest || slot->entry.id < oldest->id))
            limit_ms = slot->entry.stop_timestamp;
    if (oldest)
        limit_ms = lgn_min(limit_ms, oldest->start_timestamp);
    for (struct lgn_outage *outage; (outage = lgn_list_at(&listener->outages, 0)) &&
                                    outage->until_ms >= 0 && outage->until_ms < limit_ms &&
                                    (!oldest || outage->next_id <= oldest->id);) {
        lgn_list_remove_at(&listener->outages, 0);
        free(outage);
    }
    for (struct lgn_unrecorded *lost; (lost = lgn_list_at(&listener->unrecorded, 0)) &&
                                      lost->until_ms >= 0 && lost->until_ms < limit_ms;) {
        lgn_list_remove_at(&listener->unrecorded, 0);
        free(lost);
    }
}

/* A range that the recording no longer has goes once every recording from its time has. */
static void prune_missed(struct lgn_gap_history *history, const struct lgn_catalog *catalog)
{
    const struct lgn_catalog_slot *oldest = lgn_list_at(&catalog->slots, 0);
    struct lgn_missed *missed = NULL;
    LGN_LIST_EACH_REVERSE (missed, &history->missed) {
        if (lgn_catalog_find(catalog, missed->id) ||
            (oldest && oldest->entry.start_timestamp <= missed->epoch_ms))
            continue;
        lgn_list_remove_at(&history->missed, missed_index);
        free(missed);
    }
}

void lgn_gap_history_prune_recordings(struct lgn_gap_history *history,
                                      const struct lgn_catalog *catalog)
{
    prune_facts(history, catalog);
    prune_padding(history, catalog);
}

void lgn_gap_history_prune_outages(struct lgn_gap_history *history,
                                   const struct lgn_catalog *catalog)
{
    prune_missed(history, catalog);
    struct lgn_listener *listener = NULL;
    LGN_LIST_EACH_REVERSE (listener, &history->listeners) {
        prune_outages(listener, catalog);
        if (listener->is_listening || listener->outages.count + listener->unrecorded.count > 0)
            continue;
        lgn_list_remove_at(&history->listeners, listener_index);
        lgn_list_free(&listener->outages);
        lgn_list_free(&listener->unrecorded);
        free(listener);
    }
    const struct lgn_catalog_slot *oldest = lgn_list_at(&catalog->slots, 0);
    if (catalog->purged.count > 0)
        drop_ranges_to(&history->lost, oldest ? oldest->entry.start_timestamp - 1 : INT64_MAX);
}
