#include "store/gap_search.h"

#include "store/read/scanner.h"
#include "store/read/tail.h"
#include "store/store_internal.h"

/* Padding is noted up to a second after it was recorded. */
enum { PADDING_MARGIN_MS = 2000 };

/* ---- What is on record of one recording ---- */

static struct lgn_gap gap_in(const struct lgn_recording_summary *recording,
                             enum lgn_gap_cause cause)
{
    return (struct lgn_gap){.cause = cause,
                            .is_known = 1,
                            .stream_id = recording->stream_id,
                            .session_id = recording->session_id,
                            .recording_id = recording->id,
                            .next_recording_id = recording->id,
                            .since_epoch_ms = recording->start_ms,
                            .until_epoch_ms = recording->stop_ms};
}

static void add_padding(struct lgn_gap_finder *finder, const struct lgn_padded *padded,
                        const struct lgn_recording_summary *recording)
{
    const struct lgn_gap_range *range = NULL;
    LGN_LIST_EACH (range, &padded->ranges) {
        struct lgn_gap gap = gap_in(recording, LGN_GAP_UNRELIABLE);
        gap.from_position = lgn_max(range->from, recording->start);
        gap.to_position = recording->stop < 0 ? range->to : lgn_min(range->to, recording->stop);
        gap.since_epoch_ms =
            lgn_max((range_index == 0 ? padded->first_ms : range->epoch_ms) - PADDING_MARGIN_MS, 0);
        gap.until_epoch_ms = range->epoch_ms;
        if (gap.from_position < gap.to_position)
            lgn_gap_finder_add(finder, gap, recording->channel);
    }
}

static void add_missed(struct lgn_gap_finder *finder, const struct lgn_missed *missed,
                       const struct lgn_recording_summary *recording)
{
    struct lgn_gap gap = gap_in(recording, LGN_GAP_NOT_COPIED);
    gap.from_position = missed->from;
    gap.to_position = recording->stop < 0 ? missed->to : lgn_min(missed->to, recording->stop);
    gap.until_epoch_ms =
        recording->stop < 0 ? missed->epoch_ms : lgn_min(missed->epoch_ms, recording->stop_ms);
    if (gap.from_position < gap.to_position)
        lgn_gap_finder_add(finder, gap, recording->channel);
}

/* With no server to look at a start, the files may have been restored since the note was made. */
static bool is_still_damaged(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                             int64_t position, int64_t stop)
{
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, disk, entry, position);
    lgn_scanner_move(&scanner, position);
    const int rc =
        lgn_scanner_walk(&scanner, lgn_min(stop, position + LGN_READ_CAPACITY), NULL, NULL);
    lgn_scanner_close(&scanner);
    return rc < 0;
}

static void add_damage(const struct lgn_store *store, struct lgn_gap_finder *finder,
                       const struct lgn_damage_note *note, const struct lgn_catalog_entry *entry,
                       const struct lgn_recording_summary *recording)
{
    const struct lgn_recording_facts *facts = &recording->facts;
    /* A lost tail shows in the ending while it is one, and is made good if the session goes on. */
    if (note->end >= 0 && (facts->was_continued || (facts->ending && facts->lost_to >= note->end &&
                                                    recording->stop == note->position)))
        return;
    if (note->end < 0 && !store->queue && !store->is_served && recording->stop >= 0 &&
        !is_still_damaged(store->config.disk, entry, note->position, recording->stop))
        return;
    struct lgn_gap gap = gap_in(recording, LGN_GAP_DAMAGE);
    gap.from_position = note->position;
    gap.to_position = note->end;
    if (note->position == recording->stop)
        gap.next_recording_id = -1;
    lgn_gap_finder_add(finder, gap, recording->channel);
}

static void take(const struct lgn_store *store, struct lgn_gap_finder *finder,
                 const struct lgn_catalog_entry *entry,
                 const struct lgn_recording_summary *recording)
{
    lgn_gap_finder_take(finder, recording);
    const struct lgn_missed *missed = NULL;
    LGN_LIST_EACH (missed, &store->gaps.history.missed)
        if (missed->id == entry->id)
            add_missed(finder, missed, recording);
    if (recording->is_purged)
        return;
    const struct lgn_padded *padded = lgn_map_get(&store->gaps.history.padded, entry->id);
    if (padded)
        add_padding(finder, padded, recording);
    const struct lgn_damage_note *note = NULL;
    LGN_LIST_EACH (note, &store->gaps.damage)
        if (note->id == entry->id && lgn_damage_note_applies(note, entry))
            add_damage(store, finder, note, entry, recording);
}

/* ---- What concerns no recording ---- */

static struct lgn_gap gap_in_time(enum lgn_gap_cause cause, int64_t since_ms, int64_t until_ms)
{
    return (struct lgn_gap){.cause = cause,
                            .recording_id = -1,
                            .next_recording_id = -1,
                            .from_position = -1,
                            .to_position = -1,
                            .since_epoch_ms = since_ms,
                            .until_epoch_ms = until_ms};
}

static void add_unrecorded(const struct lgn_listener *listener, struct lgn_gap_finder *finder)
{
    const struct lgn_unrecorded *lost = NULL;
    LGN_LIST_EACH (lost, &listener->unrecorded) {
        struct lgn_gap gap = gap_in_time(LGN_GAP_DISK, lost->since_ms, lost->until_ms);
        gap.is_known = lost->to >= 0;
        gap.stream_id = listener->stream_id;
        gap.session_id = lost->session_id;
        gap.from_position = lost->from;
        gap.to_position = lost->to;
        lgn_gap_finder_add(finder, gap, lgn_span_of(listener->channel));
    }
}

/* An outage that has not ended counts if it began before `open_before_ms`. With no server, one that
 * is on record as listening has crashed. */
static void add_times(const struct lgn_gap_history *history, struct lgn_gap_finder *finder,
                      int64_t open_before_ms, bool has_server)
{
    const struct lgn_listener *listener = NULL;
    LGN_LIST_EACH (listener, &history->listeners) {
        add_unrecorded(listener, finder);
        const struct lgn_outage *outage = NULL;
        struct lgn_gap gap = gap_in_time(LGN_GAP_NOT_LISTENING, history->last_ms, -1);
        gap.stream_id = listener->stream_id;
        if (listener->is_listening && !has_server && gap.since_epoch_ms < open_before_ms)
            lgn_gap_finder_add(finder, gap, lgn_span_of(listener->channel));
        LGN_LIST_EACH (outage, &listener->outages) {
            gap.since_epoch_ms = outage->since_ms;
            gap.until_epoch_ms = outage->until_ms;
            if (outage->until_ms >= 0 || outage->since_ms < open_before_ms)
                lgn_gap_finder_add(finder, gap, lgn_span_of(listener->channel));
        }
    }
    const struct lgn_gap_range *lost = NULL;
    LGN_LIST_EACH (lost, &history->lost)
        lgn_gap_finder_add(
            finder,
            gap_in_time(lost->ending ? LGN_GAP_NOT_COPIED : LGN_GAP_DAMAGE, lost->from, lost->to),
            lgn_span_of(""));
}

/* ---- In a loaded store ---- */

bool lgn_store_search_gaps(const struct lgn_store *store, struct lgn_gap_search *search, int count)
{
    const struct lgn_catalog *catalog = &store->catalog;
    size_t next_live = lgn_slots_lower_bound(&catalog->slots, search->next_id);
    size_t next_purged = lgn_slots_lower_bound(&catalog->purged, search->next_id);
    for (; count > 0; count--) {
        const struct lgn_catalog_slot *live = lgn_list_at(&catalog->slots, next_live);
        const struct lgn_catalog_slot *purged = lgn_list_at(&catalog->purged, next_purged);
        if (!live && !purged && search->is_taking) {
            add_times(&store->gaps.history, &search->finder, INT64_MAX, true);
            return true;
        }
        if (!live && !purged) {
            search->is_taking = true;
            search->next_id = 0;
            next_live = next_purged = 0;
            continue;
        }
        const bool is_purged = !live || (purged && purged->entry.id < live->entry.id);
        const struct lgn_catalog_entry *entry = is_purged ? &purged->entry : &live->entry;
        const struct lgn_recording_summary recording = lgn_store_summarize(store, entry, is_purged);
        next_purged += is_purged;
        next_live += !is_purged;
        search->next_id = entry->id + 1;
        if (search->is_taking)
            take(store, &search->finder, entry, &recording);
        else
            lgn_gap_finder_notice(&search->finder, &recording);
    }
    return false;
}

int64_t lgn_store_gaps_version(const struct lgn_store *store)
{
    return store->gaps_version;
}

void lgn_store_watch_gaps(struct lgn_store *store, const struct lgn_gap_finder *finder)
{
    store->watched_gaps = finder;
}

/* ---- In a view ---- */

struct walking {
    const struct lgn_store *store;
    const struct lgn_gap_options *options;
    bool has_server, is_taking;
    struct lgn_gap_finder finder;
};

static void take_pending_stop(const struct lgn_gap_history *history,
                              struct lgn_recording_summary *recording)
{
    const struct lgn_recording_history *noted = lgn_gap_history_find(history, recording->id);
    if (noted && noted->has_pending_stop) {
        recording->stop = noted->stop;
        recording->stop_ms = noted->stop_ms;
    }
}

static int visit(void *context, const struct lgn_catalog_slot *slot, bool is_live)
{
    struct walking *walking = context;
    const struct lgn_catalog_entry *entry = &slot->entry;
    if (walking->options->stream_id != 0 && walking->options->stream_id != entry->stream_id)
        return 0;
    struct lgn_recording_summary recording = lgn_store_summarize(walking->store, entry, !is_live);
    if (is_live && lgn_entry_is_active(entry) && !walking->has_server) {
        recording.is_interrupted = true;
        recording.stop = walking->is_taking ? lgn_tail_stop(walking->store->config.disk, entry)
                                            : entry->start_position;
        if (recording.stop < 0)
            return (int)recording.stop;
    } else if (is_live && lgn_entry_is_active(entry) && walking->store->is_served) {
        take_pending_stop(&walking->store->gaps.history, &recording);
    }
    if (walking->is_taking)
        take(walking->store, &walking->finder, entry, &recording);
    else
        lgn_gap_finder_notice(&walking->finder, &recording);
    return 0;
}

static int read_log(struct lgn_store *store)
{
    return lgn_gap_keeper_read(&store->gaps, store->config.disk, false, -1);
}

static int search_files(struct lgn_store *store, struct walking *walking)
{
    const struct lgn_gap_finder *finder = &walking->finder;
    int rc = read_log(store);
    if (rc < 0 || (rc = lgn_gap_keeper_read_damage(&store->gaps)) < 0 ||
        (rc = lgn_store_walk_slots(store, visit, walking)) < 0)
        return rc;
    walking->is_taking = true;
    if (finder->streams.count + store->gaps.history.padded.count +
            store->gaps.history.missed.count + store->gaps.damage.count >
        0)
        rc = lgn_store_walk_slots(store, visit, walking);
    /* An ending is written before its stop is, so only a later reading is sure to have it. */
    if (rc < 0 || finder->recordings.count == 0 || !walking->has_server ||
        (rc = read_log(store)) < 0)
        return rc;
    struct lgn_recording_summary *recording = NULL;
    LGN_LIST_EACH (recording, &finder->recordings)
        recording->facts = lgn_gap_history_facts(&store->gaps.history, recording->id);
    return 0;
}

int lgn_store_list_gaps(struct lgn_store *store, bool has_server,
                        const struct lgn_gap_options *options, lgn_gap_handler *handler,
                        void *context)
{
    struct lgn_gap_options given;
    struct walking walking = {.store = store, .options = &given, .has_server = has_server};
    int rc = lgn_gap_options_take(&given, options);
    if (rc >= 0 && (rc = search_files(store, &walking)) >= 0) {
        add_times(&store->gaps.history, &walking.finder,
                  has_server ? INT64_MAX : lgn_max(given.since_epoch_ms, given.until_epoch_ms),
                  has_server);
        rc = lgn_gap_finder_conclude(&walking.finder);
    }
    lgn_gap_history_free(&store->gaps.history);
    if (rc >= 0)
        rc = lgn_gap_finder_each(&walking.finder, &given, handler, context);
    lgn_gap_finder_free(&walking.finder);
    return rc;
}
