#include "store/copying.h"

#include <stdlib.h>

#include "base/random.h"
#include "store/gaps/cuts.h"
#include "store/runs.h"
#include "store/scan.h"
#include "store/store_internal.h"
#include "store/write/writer.h"

int lgn_store_open_source(struct lgn_store **store, const char *directory, bool was_longerons)
{
    struct lgn_catalog_walk walk = {0};
    int rc = lgn_store_new(store, &(struct lgn_store_config){.directory = directory}, 0);
    if (rc < 0)
        return rc;
    (*store)->catalog_file.was_longerons = was_longerons;
    /* An ending is written before its stop is, so only a later reading is sure to have it. */
    if ((rc = lgn_catalog_file_read(&(*store)->catalog_file, &walk)) < 0 ||
        (rc = lgn_gap_keeper_read(&(*store)->gaps, (*store)->config.disk, false, -1)) < 0) {
        lgn_store_close(*store);
        *store = NULL;
    }
    lgn_catalog_walk_free(&walk);
    return rc;
}

void lgn_store_drop_writer(struct lgn_writer *writer)
{
    LGN_CHECK(writer->indexing.is_apart && (writer->progress.finished || !writer->io));
    lgn_writer_free(writer);
}

int lgn_store_settle(struct lgn_store *store)
{
    store->gaps.has_news = store->gaps.is_urgent = true;
    lgn_store_drain(store);
    return store->gaps.is_failing
               ? lgn_fail(-EIO,
                          "cannot write %s/" LGN_GAP_LOG_NAME "; check that its disk has room",
                          store->config.disk->path)
               : 0;
}

/* ---- A recording's events ---- */

/* For an event whose time means nothing. */
static void note(struct lgn_store *store, struct lgn_gap_event event)
{
    if (event.epoch_ms == 0)
        event.epoch_ms = store->gaps.history.last_ms;
    lgn_gap_keeper_note(&store->gaps, &event);
}

void lgn_store_give_events(const struct lgn_store *store, int64_t id, int64_t from,
                           struct lgn_gap_records *records)
{
    lgn_gap_history_each_of(&store->gaps.history, id, from, lgn_gap_records_add, records);
}

struct taking {
    struct lgn_store *store;
    int64_t id;
    struct lgn_gap_records given;  /* But for what is missed. */
    struct lgn_gap_history missed; /* What it is to have of that. */
    bool has_failed;
};

static bool is_taken(const struct taking *taking, const struct lgn_gap_event *event)
{
    return event->recording_id == taking->id &&
           (event->kind <= LGN_EVENT_PADDED || event->kind == LGN_EVENT_TRUNCATED);
}

static void gather(void *context, const struct lgn_gap_event *event)
{
    struct taking *taking = context;
    if (is_taken(taking, event))
        lgn_gap_records_add(&taking->given, event);
    if (event->recording_id == taking->id && event->kind == LGN_EVENT_MISSED && event->other >= 0)
        taking->has_failed |= lgn_gap_history_apply(&taking->missed, event) < 0;
}

static struct lgn_gap_event event_of_missed(const struct lgn_missed *missed, int64_t from)
{
    return (struct lgn_gap_event){.kind = LGN_EVENT_MISSED,
                                  .epoch_ms = missed->epoch_ms,
                                  .recording_id = missed->id,
                                  .position = lgn_max(missed->from, from),
                                  .other = missed->to};
}

static bool has_same_missed(const struct taking *taking)
{
    const struct lgn_gap_history *own = &taking->store->gaps.history;
    for (int64_t position = 0;;) {
        const struct lgn_missed *a = lgn_gap_missed_after(own, taking->id, position);
        const struct lgn_missed *b = lgn_gap_missed_after(&taking->missed, taking->id, position);
        if (!a || !b || memcmp(a, b, sizeof *a) != 0)
            return !a && !b;
        position = a->to;
    }
}

static void take_missed(const struct taking *taking)
{
    if (has_same_missed(taking))
        return;
    taking->store->gaps_version++;
    if (!taking->has_failed)
        note(taking->store, (struct lgn_gap_event){
                                .kind = LGN_EVENT_MISSED, .recording_id = taking->id, .other = -1});
    const struct lgn_missed *missed = NULL;
    LGN_LIST_EACH (missed, &taking->missed.missed)
        note(taking->store, event_of_missed(missed, 0));
}

static void take(void *context, const struct lgn_gap_event *event)
{
    struct taking *taking = context;
    if (is_taken(taking, event))
        note(taking->store, *event);
}

void lgn_store_note_takeover(struct lgn_store *store, int64_t heard_ms, int64_t now_ms)
{
    lgn_store_note(store,
                   &(struct lgn_gap_event){.kind = LGN_EVENT_LOST,
                                           .ending = LGN_ENDED_NOT_COPIED,
                                           .other = heard_ms > 0 ? lgn_min(heard_ms, now_ms) : -1,
                                           .epoch_ms = lgn_max(heard_ms, now_ms)});
}

void lgn_store_take_events(struct lgn_store *store, int64_t id, struct lgn_span events,
                           int64_t keep_from)
{
    struct taking taking = {.store = store, .id = id};
    struct lgn_gap_records own = {0};
    const struct lgn_missed *missed = NULL;
    LGN_LIST_EACH (missed, &store->gaps.history.missed) {
        const struct lgn_gap_event kept = event_of_missed(missed, keep_from);
        gather(&taking, &kept);
    }
    lgn_gap_records_each(events, gather, &taking);
    take_missed(&taking);
    lgn_gap_history_free(&taking.missed);
    lgn_gap_history_each_of(&store->gaps.history, id, INT64_MAX, lgn_gap_records_add, &own);
    const bool is_same =
        !own.has_failed && !taking.given.has_failed &&
        lgn_span_equals(lgn_gap_records_bytes(&own), lgn_gap_records_bytes(&taking.given));
    lgn_gap_records_free(&own);
    lgn_gap_records_free(&taking.given);
    if (is_same)
        return;
    store->gaps_version++;
    note(store, (struct lgn_gap_event){.kind = LGN_EVENT_FORGOTTEN, .recording_id = id});
    lgn_gap_records_each(events, take, &taking);
}

void lgn_store_note_unfinished(struct lgn_store *store, int64_t id, int64_t end, int64_t reach,
                               int64_t epoch_ms)
{
    const struct lgn_recording_facts facts = lgn_gap_history_facts(&store->gaps.history, id);
    if (facts.ending == LGN_ENDED_NOT_COPIED && facts.ended == end && facts.lost_to >= reach)
        return;
    store->gaps_version++;
    note(store, (struct lgn_gap_event){.kind = LGN_EVENT_ENDED,
                                       .ending = LGN_ENDED_NOT_COPIED,
                                       .epoch_ms = epoch_ms,
                                       .recording_id = id,
                                       .position = end,
                                       .other = lgn_max(end, reach)});
}

bool lgn_store_may_be_prefixed(const struct lgn_store *store, const struct lgn_catalog_entry *entry)
{
    const struct lgn_recording_facts facts = lgn_gap_history_facts(&store->gaps.history, entry->id);
    return !facts.has_begun || entry->start_position < facts.began;
}

static void find_truncation(void *truncation, const struct lgn_gap_event *event)
{
    if (event->kind == LGN_EVENT_TRUNCATED)
        *(struct lgn_gap_event *)truncation = *event;
}

bool lgn_store_explains_cut(const struct lgn_store *store, int64_t id, struct lgn_span events,
                            int64_t position)
{
    const struct lgn_recording_history *own = lgn_gap_history_find(&store->gaps.history, id);
    struct lgn_gap_event truncation = {0};
    lgn_gap_records_each(events, find_truncation, &truncation);
    return truncation.kind && (!own || own->truncation != truncation.other) &&
           truncation.position <= position;
}

const struct lgn_missed *lgn_store_missed_after(const struct lgn_store *store, int64_t id,
                                                int64_t position)
{
    return lgn_gap_missed_after(&store->gaps.history, id, position);
}

void lgn_store_note_cut(struct lgn_store *store, int64_t id, int64_t position)
{
    lgn_gap_note_cut(&store->gaps, id, position);
}

/* ---- Outages ---- */

void lgn_store_give_outages(const struct lgn_store *store, struct lgn_gap_records *records)
{
    lgn_gap_history_each_outage(&store->gaps.history, lgn_gap_records_add, records);
}

struct building {
    struct lgn_gap_history history;
    int rc;
};

/* Of the first thing that the source has on record against the stream. */
static int64_t oldest_ms(const struct lgn_gap_history *source, const struct lgn_listener *like)
{
    const struct lgn_listener *listener =
        lgn_gap_history_listener(source, like->stream_id, lgn_span_of(like->channel));
    const struct lgn_outage *outage = listener ? lgn_list_at(&listener->outages, 0) : NULL;
    const struct lgn_unrecorded *lost = listener ? lgn_list_at(&listener->unrecorded, 0) : NULL;
    return lgn_min(outage ? outage->since_ms : INT64_MAX, lost ? lost->since_ms : INT64_MAX);
}

static void build(void *context, const struct lgn_gap_event *event)
{
    struct building *building = context;
    if (building->rc == 0 && event->kind > LGN_EVENT_PADDED && event->kind < LGN_EVENT_FORGOTTEN)
        building->rc = lgn_gap_history_apply(&building->history, event);
}

static void build_older_of(struct building *building, const struct lgn_listener *listener,
                           int64_t limit_ms)
{
    const struct lgn_outage *outage = NULL;
    LGN_LIST_EACH (outage, &listener->outages) {
        struct lgn_gap_event event = {.kind = LGN_EVENT_NOT_LISTENING,
                                      .epoch_ms = outage->since_ms,
                                      .position = outage->next_id,
                                      .stream_id = listener->stream_id,
                                      .channel = lgn_span_of(listener->channel)};
        if (outage->until_ms < 0 || outage->since_ms >= limit_ms)
            continue;
        build(building, &event);
        event.kind = LGN_EVENT_REMOVED;
        event.epoch_ms = outage->until_ms;
        build(building, &event);
    }
    const struct lgn_unrecorded *lost = NULL;
    LGN_LIST_EACH (lost, &listener->unrecorded) {
        struct lgn_gap_event event = lgn_unrecorded_event(listener, lost, lost->since_ms, 0);
        if (lost->until_ms < 0 || lost->since_ms >= limit_ms)
            continue;
        build(building, &event);
        event = lgn_unrecorded_event(listener, lost, lost->until_ms, LGN_ENDED_DISK);
        build(building, &event);
    }
}

static void build_older(struct building *building, const struct lgn_gap_history *own,
                        struct lgn_span events)
{
    struct building source = {0};
    lgn_gap_records_each(events, build, &source);
    building->rc = source.rc;
    const struct lgn_gap_range *first = lgn_list_at(&source.history.lost, 0), *lost = NULL;
    LGN_LIST_EACH (lost, &own->lost)
        if (!first || lost->to < first->to)
            build(building, &(struct lgn_gap_event){.kind = LGN_EVENT_LOST,
                                                    .ending = lost->ending,
                                                    .other = lost->from,
                                                    .epoch_ms = lost->to});
    const struct lgn_listener *listener = NULL;
    LGN_LIST_EACH (listener, &own->listeners)
        build_older_of(building, listener, oldest_ms(&source.history, listener));
    lgn_gap_history_free(&source.history);
}

static void swap(struct lgn_list *a, struct lgn_list *b)
{
    const struct lgn_list kept = *a;
    *a = *b;
    *b = kept;
}

int lgn_store_take_outages(struct lgn_store *store, struct lgn_span events, bool keeps_older)
{
    struct lgn_gap_history *history = &store->gaps.history;
    struct building building = {0};
    if (keeps_older)
        build_older(&building, history, events);
    lgn_gap_records_each(events, build, &building);
    if (building.rc == 0) {
        swap(&history->listeners, &building.history.listeners);
        swap(&history->lost, &building.history.lost);
        swap(&history->kept, &building.history.kept);
        store->gaps.is_replaced = store->gaps.has_news = store->gaps.is_urgent = true;
        store->gaps_version++;
    }
    lgn_gap_history_free(&building.history);
    return building.rc;
}

/* ---- What is replicated ---- */

int64_t lgn_store_confirmed(const struct lgn_store *store, int64_t id)
{
    const struct lgn_recording_history *own = lgn_gap_history_find(&store->gaps.history, id);
    return own ? own->replicated : 0;
}

int64_t lgn_store_replicated(const struct lgn_store *store, const struct lgn_catalog_entry *entry)
{
    const int64_t position = lgn_max(lgn_store_confirmed(store, entry->id), entry->start_position);
    return lgn_entry_is_active(entry) ? position : lgn_min(position, entry->stop_position);
}

void lgn_store_raise_replicated(struct lgn_store *store, int64_t id, int64_t position)
{
    struct lgn_recording_history *own = lgn_gap_history_obtain(&store->gaps.history, id);
    if (own)
        own->replicated = lgn_max(own->replicated, position);
}

void lgn_store_keep_replicated(struct lgn_store *store, int64_t id)
{
    const struct lgn_recording_history *own = lgn_gap_history_find(&store->gaps.history, id);
    if (own && own->replicated > own->noted_replicated)
        note(store, (struct lgn_gap_event){.kind = LGN_EVENT_REPLICATED,
                                           .recording_id = id,
                                           .position = own->replicated,
                                           .other = own->noted_replicated});
}

/* ---- Comparing ---- */

static int add_to_digest(void *context, const struct lgn_frame *frame, int64_t position)
{
    uint64_t *digest = context;
    const uint64_t parts[] = {lgn_crc32c(frame + 1, (size_t)frame->length - LGN_FRAME_HEADER),
                              (uint64_t)position, (uint64_t)frame->reserved_value,
                              (uint64_t)frame->length << 8 | frame->flags};
    for (size_t i = 0; i < LGN_COUNT_OF(parts); i++)
        *digest = lgn_random_next(&(struct lgn_random){*digest ^ parts[i]});
    return 0;
}

int lgn_store_probe(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                    int64_t position, bool wants_digest, struct lgn_probe *probe)
{
    probe->digest = -1;
    probe->from = lgn_store_run_start(store, entry, position, &probe->run_id);
    if (probe->from < 0 || (probe->run_id && !wants_digest))
        return (int)lgn_min(probe->from, 0);
    uint64_t digest = 0;
    int64_t at = probe->from =
        lgn_max(lgn_align_down(position - 1, entry->term_length), entry->start_position);
    const int rc = lgn_store_scan(store, entry, &at, position, add_to_digest, &digest);
    if (rc >= 0)
        probe->digest = (int64_t)(digest >> 1);
    return rc == -EBADMSG ? 0 : (int)lgn_min(rc, 0);
}
