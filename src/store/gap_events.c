/* The store's part in the record of gaps: it takes events, and adds those that only it can know. */
#include "base/log.h"
#include "store/store.h"
#include "store/store_internal.h"

/* The standing recording of the entry's stream and channel. Either may be NULL. */
static const struct lgn_listener *listener_of(const struct lgn_store *store,
                                              const struct lgn_catalog_entry *entry)
{
    return entry ? lgn_gap_history_listener(&store->gaps.history, entry->stream_id,
                                            entry->stripped_channel)
                 : NULL;
}

/* A session that was recorded before an outage, and has lost nothing since, shows that nothing was
 * missed in it. While one lasts, only a publisher that had closed by the crash shows that. */
static void heal_outages(struct lgn_store *store, const struct lgn_gap_event *event)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(store, event->recording_id);
    const struct lgn_listener *listener = listener_of(store, entry);
    if (!listener)
        return;
    const struct lgn_outage *outage = NULL;
    LGN_LIST_EACH_REVERSE (outage, &listener->outages) {
        /* A power cut may have taken the event of its beginning. */
        const bool is_older = outage->is_of_crash && outage->since_ms == store->last_alive_ms &&
                              entry->id < store->first_own_id;
        if (entry->id >= outage->next_id && !is_older)
            break;
        if (outage->until_ms < 0 && !(outage->is_of_crash && event->kind == LGN_EVENT_ENDED))
            continue;
        lgn_gap_keeper_note(&store->gaps,
                            &(struct lgn_gap_event){.kind = LGN_EVENT_HEALED,
                                                    .epoch_ms = event->epoch_ms,
                                                    .other = outage->since_ms,
                                                    .stream_id = entry->stream_id,
                                                    .channel = entry->stripped_channel});
        store->gaps_version++;
    }
}

/* A session that had no recording has one now. */
static void bound_unrecorded(struct lgn_store *store, const struct lgn_gap_event *began)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(store, began->recording_id);
    const struct lgn_listener *listener = listener_of(store, entry);
    if (!listener)
        return;
    const struct lgn_unrecorded *lost = NULL;
    LGN_LIST_EACH_REVERSE (lost, &listener->unrecorded) {
        if (lost->to >= 0 || lost->session_id != entry->session_id)
            continue;
        struct lgn_gap_event event =
            lgn_unrecorded_event(listener, lost, began->epoch_ms, LGN_ENDED_DISK);
        event.other = began->position;
        lgn_gap_keeper_note(&store->gaps, &event);
        store->gaps_version++;
    }
}

static bool is_redundant(const struct lgn_store *store, const struct lgn_gap_event *event)
{
    if (event->kind != LGN_EVENT_REMOVED)
        return false;
    const struct lgn_listener *listener =
        lgn_gap_history_listener(&store->gaps.history, event->stream_id, event->channel);
    return !listener || (!listener->is_listening && !lgn_listener_outage(listener));
}

void lgn_store_note(struct lgn_store *store, const struct lgn_gap_event *event)
{
    if (is_redundant(store, event))
        return;
    struct lgn_gap_event kept = *event;
    if (event->kind == LGN_EVENT_NOT_LISTENING)
        kept.position = store->gaps.history.next_id;
    lgn_gap_keeper_note(&store->gaps, &kept);
    if (event->kind >= LGN_EVENT_PADDED)
        store->gaps_version++;
    else
        lgn_store_note_changed(store, event->recording_id);
    if ((event->kind == LGN_EVENT_PADDED || event->kind == LGN_EVENT_MISSED) &&
        store->watchers[LGN_WATCHER_COPIES].changed)
        store->watchers[LGN_WATCHER_COPIES].changed(store->watchers[LGN_WATCHER_COPIES].context,
                                                    event->recording_id);
    if (event->kind == LGN_EVENT_BEGAN)
        bound_unrecorded(store, event);
    if (event->kind == LGN_EVENT_CONTINUED ||
        (event->kind == LGN_EVENT_ENDED && event->ending == LGN_ENDED_WHOLE))
        heal_outages(store, event);
}

void lgn_store_excuse_crash(struct lgn_store *store, int32_t stream_id, struct lgn_span channel,
                            int64_t first_start_ns, int64_t now_ms)
{
    const struct lgn_listener *listener =
        lgn_gap_history_listener(&store->gaps.history, stream_id, channel);
    const struct lgn_outage *outage = listener ? lgn_listener_outage(listener) : NULL;
    if (outage && outage->is_of_crash && outage->since_ms == store->last_alive_ms &&
        listener->first_start_ns == first_start_ns)
        lgn_store_note(store, &(struct lgn_gap_event){.kind = LGN_EVENT_HEALED,
                                                      .epoch_ms = now_ms,
                                                      .other = outage->since_ms,
                                                      .stream_id = stream_id,
                                                      .channel = channel});
}

bool lgn_store_has_synced_events(const struct lgn_store *store)
{
    return !store->gaps.is_urgent && !(store->is_running && store->is_syncing_events);
}

void lgn_store_end_outages(struct lgn_store *store, lgn_standing_test *is_standing, void *context,
                           int64_t now_ms)
{
    const struct lgn_listener *listener = NULL;
    LGN_LIST_EACH (listener, &store->gaps.history.listeners)
        if (lgn_listener_outage(listener) &&
            !is_standing(context, listener->stream_id, listener->channel))
            lgn_store_note(store,
                           &(struct lgn_gap_event){.kind = LGN_EVENT_REMOVED,
                                                   .epoch_ms = now_ms,
                                                   .stream_id = listener->stream_id,
                                                   .channel = lgn_span_of(listener->channel)});
}

void lgn_store_note_damage(struct lgn_store *store, int64_t id, int64_t position)
{
    store->gaps_version += lgn_gap_keeper_note_damage(&store->gaps, id, position);
}

void lgn_store_note_last_alive(struct lgn_store *store, int64_t epoch_ms)
{
    store->last_alive_ms = epoch_ms;
}

enum lgn_ending lgn_store_ending(const struct lgn_store *store, int64_t id)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(store, id);
    const struct lgn_recording_facts facts = lgn_gap_history_facts(&store->gaps.history, id);
    return entry && facts.ended == entry->stop_position ? facts.ending : 0;
}

bool lgn_store_starts_where_it_began(const struct lgn_store *store,
                                     const struct lgn_catalog_entry *entry)
{
    const struct lgn_recording_facts facts = lgn_gap_history_facts(&store->gaps.history, entry->id);
    return facts.has_begun && facts.began == entry->start_position;
}

/* ---- Loading and closing ---- */

static void end_unrecorded(struct lgn_store *store, const struct lgn_listener *listener,
                           int64_t epoch_ms)
{
    const struct lgn_unrecorded *lost = NULL;
    LGN_LIST_EACH (lost, &listener->unrecorded) {
        const struct lgn_gap_event event =
            lgn_unrecorded_event(listener, lost, epoch_ms, LGN_ENDED_CRASH);
        if (lost->until_ms < 0)
            lgn_store_note(store, &event);
    }
}

void lgn_store_end_listening(struct lgn_store *store, int64_t epoch_ms)
{
    const struct lgn_listener *listener = NULL;
    LGN_LIST_EACH (listener, &store->gaps.history.listeners) {
        end_unrecorded(store, listener, epoch_ms);
        if (listener->is_listening)
            lgn_store_note(store,
                           &(struct lgn_gap_event){.kind = LGN_EVENT_NOT_LISTENING,
                                                   .ending = LGN_ENDED_CRASH,
                                                   .epoch_ms = epoch_ms,
                                                   .stream_id = listener->stream_id,
                                                   .channel = lgn_span_of(listener->channel)});
    }
}

int lgn_store_open_gaps(struct lgn_store *store, int64_t now_ms)
{
    struct lgn_gap_keeper *gaps = &store->gaps;
    struct lgn_disk *disk = store->config.disk;
    const int rc = lgn_gap_keeper_read(gaps, disk, store->changer.intent.syncs, now_ms);
    if (rc < 0)
        return rc;
    if (gaps->log.is_damaged || gaps->log.is_missing)
        lgn_log(LGN_LOG_WARNING,
                "%s/" LGN_GAP_LOG_NAME " is %s; longeron gaps shows the time that it no longer "
                "vouches for",
                disk->path, gaps->log.is_missing ? "missing" : "damaged");
    store->last_alive_ms = lgn_min(lgn_max(store->last_alive_ms, gaps->history.last_ms), now_ms);
    lgn_store_end_listening(store, store->last_alive_ms);
    return 0;
}

void lgn_store_note_next_id(struct lgn_store *store, enum lgn_gap_event_kind kind, int64_t now_ms)
{
    store->first_own_id = store->catalog.next_id;
    lgn_store_note(store, &(struct lgn_gap_event){.kind = kind,
                                                  .epoch_ms = now_ms,
                                                  .recording_id = store->catalog.next_id});
}
