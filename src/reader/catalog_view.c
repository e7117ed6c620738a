#include "reader/catalog_view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/mark_file.h"
#include "archive_client/session/session.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"
#include "store/clock/history_file.h"
#include "store/gap_search.h"
#include "store/scan.h"
#include "store/view.h"

enum { PAGE_LENGTH = 1024 };

void lgn_catalog_view_look_for_server(struct lgn_catalog_view *catalog)
{
    catalog->has_server = lgn_mark_file_is_alive(catalog->directory, lgn_epoch_ns() / LGN_MS);
}

int lgn_catalog_view_open(struct lgn_catalog_view *catalog, const char *directory)
{
    *catalog = (struct lgn_catalog_view){.directory = directory};
    lgn_catalog_view_look_for_server(catalog);
    const bool is_ours = lgn_mark_file_is_longerons(directory);
    return lgn_store_open_view(
        &catalog->store, &(struct lgn_view_options){.directory = directory,
                                                    .was_longerons = is_ours,
                                                    .is_served = is_ours && catalog->has_server});
}

void lgn_catalog_view_close(struct lgn_catalog_view *catalog)
{
    lgn_store_close(catalog->store);
    catalog->store = NULL;
}

static const char *keep_text(char **room, struct lgn_span text)
{
    const char *kept = *room;
    lgn_span_copy(text, *room, text.length + 1);
    *room += text.length + 1;
    return kept;
}

static struct lgn_listed_recording *recording_with(const struct lgn_recording_info *info,
                                                   struct lgn_span channel,
                                                   struct lgn_span stripped, struct lgn_span source)
{
    struct lgn_listed_recording *recording =
        malloc(sizeof *recording + channel.length + stripped.length + source.length + 3);
    if (!recording)
        return NULL;
    *recording = (struct lgn_listed_recording){.info = *info, .end = info->stop_position};
    char *room = (char *)(recording + 1);
    recording->info.channel = keep_text(&room, channel);
    recording->info.stripped_channel = keep_text(&room, stripped);
    recording->info.source = keep_text(&room, source);
    return recording;
}

/* ---- From a directory ---- */

static int read_recording(const struct lgn_catalog_view *catalog,
                          const struct lgn_catalog_entry *entry,
                          struct lgn_listed_recording **recording)
{
    const int64_t end = lgn_store_find_end(catalog->store, entry);
    if (end < 0)
        return (int)end;
    const bool is_interrupted = lgn_entry_is_active(entry) && !catalog->has_server;
    const struct lgn_recording_info info = {
        .recording_id = entry->id,
        .start_position = entry->start_position,
        .stop_position = is_interrupted ? end : entry->stop_position,
        .start_epoch_ms = entry->start_timestamp,
        .stop_epoch_ms = entry->stop_timestamp,
        .session_id = entry->session_id,
        .stream_id = entry->stream_id,
        .initial_term_id = entry->initial_term_id,
        .term_length = entry->term_length,
        .mtu = entry->mtu,
        .segment_length = entry->segment_length,
    };
    *recording = recording_with(&info, entry->original_channel, entry->stripped_channel,
                                entry->source_identity);
    if (!*recording)
        return lgn_fail_no_memory();
    (*recording)->end = end;
    (*recording)->interrupted = is_interrupted;
    return 0;
}

struct listing {
    const struct lgn_catalog_view *catalog;
    const struct lgn_catalog_listing *asked;
};

static bool is_wanted(const struct lgn_catalog_listing *listing, int32_t stream_id)
{
    return (listing->stream_id == 0 || stream_id == listing->stream_id) &&
           (!listing->wants || listing->wants(listing->context, stream_id));
}

static int visit_entry(const struct listing *listing, const struct lgn_catalog_entry *entry,
                       bool is_purged)
{
    if (!is_wanted(listing->asked, entry->stream_id))
        return 0;
    struct lgn_listed_recording *recording = NULL;
    int rc = read_recording(listing->catalog, entry, &recording);
    if (recording) {
        recording->catalog_offset = lgn_store_visited_offset(entry);
        recording->is_purged = is_purged;
        rc = listing->asked->visit(listing->asked->context, recording);
    }
    free(recording);
    return rc;
}

static int visit_live(void *listing, const struct lgn_catalog_entry *entry)
{
    return visit_entry(listing, entry, false);
}

static int visit_purged(void *listing, const struct lgn_catalog_entry *entry)
{
    return lgn_entry_is_active(entry) ? 0 : visit_entry(listing, entry, true);
}

/* ---- From a server ---- */

struct page {
    struct lgn_list recordings;
    bool ran_out_of_memory;
};

static void collect(void *context, const struct lgn_recording_info *info)
{
    struct page *page = context;
    struct lgn_listed_recording *recording =
        recording_with(info, lgn_span_of(info->channel), lgn_span_of(info->stripped_channel),
                       lgn_span_of(info->source));
    if (!recording || lgn_list_push(&page->recordings, recording) < 0) {
        free(recording);
        page->ran_out_of_memory = true;
    }
}

static void collect_purged(void *context, const struct lgn_recording_info *info)
{
    struct page *page = context;
    collect(page, info);
    struct lgn_listed_recording *last = lgn_list_at(&page->recordings, page->recordings.count - 1);
    if (!page->ran_out_of_memory)
        last->is_purged = true;
}

static int ask_page(struct lgn_archive *archive, const struct lgn_catalog_listing *listing,
                    int64_t from, struct page *page)
{
    const struct lgn_list_options *options =
        LGN_LIST_OPTIONS(.from = from, .count = PAGE_LENGTH, .stream_id = listing->stream_id);
    struct lgn_request *request = NULL;
    const int rc = lgn_request_finish(
        listing->has_purged ? lgn_archive_list_with_purged_async(archive, options, collect,
                                                                 collect_purged, page, &request)
                            : lgn_archive_list_async(archive, options, collect, page, &request),
        &request);
    return page->ran_out_of_memory ? lgn_fail_no_memory() : rc;
}

static int ask_end(struct lgn_archive *archive, struct lgn_listed_recording *recording)
{
    return recording->end >= 0 ? 0
                               : lgn_archive_position(archive, recording->info.recording_id,
                                                      LGN_POSITION_RECORDED, &recording->end);
}

/* A page at a time, since an archive gives up on a client that does not read its answer. */
static int visit_pages(struct lgn_archive *archive, const struct lgn_catalog_listing *listing)
{
    int rc = 0;
    int64_t from = listing->from_id, asked_again = -1;
    for (bool has_more = true; rc >= 0 && has_more;) {
        struct page page = {0};
        has_more = (rc = ask_page(archive, listing, from, &page)) == PAGE_LENGTH;
        struct lgn_listed_recording *recording;
        LGN_LIST_EACH (recording, &page.recordings) {
            from = recording->info.recording_id + 1;
            if (rc < 0 || !is_wanted(listing, recording->info.stream_id))
                continue;
            if ((rc = ask_end(archive, recording)) != -ENOENT) {
                rc = rc < 0 ? rc : listing->visit(listing->context, recording);
                continue;
            }
            /* It has stopped and been purged since. Another listing says where. */
            rc = 0;
            if (recording->info.recording_id > asked_again) {
                from = asked_again = recording->info.recording_id;
                has_more = true;
                break;
            }
        }
        lgn_list_free_all(&page.recordings);
    }
    return rc < 0 ? rc : 0;
}

static int ask_for(struct lgn_archive *archive, int64_t id, struct lgn_listed_recording **recording)
{
    struct page page = {0};
    int rc = lgn_archive_describe(archive, id, collect, &page);
    if (page.ran_out_of_memory)
        rc = lgn_fail_no_memory();
    if (rc >= 0 && page.recordings.count > 0 &&
        (rc = ask_end(archive, page.recordings.items[0])) >= 0)
        *recording = page.recordings.items[--page.recordings.count];
    lgn_list_free_all(&page.recordings);
    return rc == -ENOENT ? 0 : rc;
}

/* ---- From either ---- */

int lgn_catalog_view_each_of(const struct lgn_catalog_view *catalog,
                             const struct lgn_catalog_listing *listing)
{
    if (!catalog->store)
        return visit_pages(catalog->archive, listing);
    return lgn_store_walk_with_purged(catalog->store, visit_live,
                                      listing->has_purged ? visit_purged : NULL,
                                      &(struct listing){catalog, listing});
}

int lgn_catalog_view_each(const struct lgn_catalog_view *catalog, int32_t stream_id,
                          lgn_recording_visitor *visit, void *context)
{
    /* Damage gets no half a list. */
    const int rc = catalog->store ? lgn_store_walk(catalog->store, NULL, NULL) : 0;
    const struct lgn_catalog_listing listing = {stream_id, .visit = visit, .context = context};
    return rc < 0 ? rc : lgn_catalog_view_each_of(catalog, &listing);
}

int lgn_catalog_view_find_at(const struct lgn_catalog_view *catalog, int64_t id, int64_t offset,
                             struct lgn_listed_recording **recording)
{
    *recording = NULL;
    int rc = catalog->store ? lgn_store_look_up_at(catalog->store, id, &offset)
                            : ask_for(catalog->archive, id, recording);
    if (rc >= 0 && catalog->store && lgn_store_find(catalog->store, id))
        rc = read_recording(catalog, lgn_store_find(catalog->store, id), recording);
    if (rc >= 0 && !*recording)
        rc = lgn_fail(-ENOENT, "recording %" PRId64 " is unknown; `longeron list` shows the ids",
                      id);
    return rc < 0 ? rc : 0;
}

int lgn_catalog_view_find(const struct lgn_catalog_view *catalog, int64_t id,
                          struct lgn_listed_recording **recording)
{
    return lgn_catalog_view_find_at(catalog, id, 0, recording);
}

int lgn_catalog_view_run_at(const struct lgn_catalog_view *catalog, int64_t id, int64_t position,
                            uint64_t *run)
{
    if (catalog->store)
        return lgn_store_run_at(catalog->store, lgn_store_find(catalog->store, id), position, run);
    struct lgn_archive_runs runs = {0};
    struct lgn_request *request = NULL;
    const int rc = lgn_request_finish(
        lgn_archive_runs_async(catalog->archive, id, position, 0, &runs, &request), &request);
    *run = runs.count > 0 ? runs.items[0].id : 0;
    return (int)lgn_min(rc, 0);
}

int64_t lgn_catalog_view_seek_last(const struct lgn_catalog_view *catalog, int64_t id,
                                   int64_t before, int64_t count)
{
    if (catalog->store)
        return lgn_store_seek_last(catalog->store, lgn_store_find(catalog->store, id), before,
                                   count);
    int64_t position = 0;
    struct lgn_request *request = NULL;
    const int rc = lgn_request_finish(
        lgn_archive_seek_last_async(catalog->archive, id, before, count, &position, &request),
        &request);
    return rc < 0 ? rc : position;
}

int lgn_catalog_view_is_trimmed(const struct lgn_catalog_view *catalog, int64_t id)
{
    int64_t trimming = LGN_MAYBE_TRIMMED;
    struct lgn_request *request = NULL;
    int rc = 0;
    if (catalog->store)
        trimming = rc = lgn_store_is_trimmed(catalog->store, lgn_store_find(catalog->store, id));
    else if (catalog->archive->is_longeron)
        rc = lgn_request_finish(
            lgn_archive_is_trimmed_async(catalog->archive, id, &trimming, &request), &request);
    return rc < 0 ? rc : trimming == LGN_TRIMMED;
}

static int read_clock_shift(struct lgn_disk *disk, int64_t *shift_ns)
{
    struct lgn_clock_history history;
    const int64_t saves = lgn_clock_history_load(&history, disk);
    if (saves <= 0)
        return saves == -EBADMSG ? 0 : (int)saves;
    lgn_clock_history_resume(&history, lgn_clock_read(disk));
    const int64_t most_ms = INT64_MAX / LGN_MS;
    *shift_ns = lgn_max(lgn_min(history.shift_ms, most_ms), -most_ms) * LGN_MS;
    return 0;
}

int lgn_catalog_view_clock_shift(const struct lgn_catalog_view *catalog, int64_t id,
                                 int64_t *shift_ns)
{
    *shift_ns = 0;
    if (catalog->store)
        return read_clock_shift(lgn_store_disk(catalog->store), shift_ns);
    if (!lgn_archive_knows_order(catalog->archive))
        return 0;
    struct lgn_arrival_page *page = malloc(sizeof *page);
    if (!page)
        return lgn_fail_no_memory();
    struct lgn_request *request = NULL;
    const int rc = lgn_request_finish(
        lgn_archive_list_arrivals_async(catalog->archive, id, -1, page, &request), &request);
    *shift_ns = rc < 0 ? 0 : page->shift_ns;
    free(page);
    return rc == -ENOENT ? 0 : (int)lgn_min(rc, 0);
}

bool lgn_catalog_view_is_served_by_longeron(const struct lgn_catalog_view *catalog)
{
    return catalog->store ? catalog->has_server && lgn_mark_file_is_longerons(catalog->directory)
                          : catalog->archive->is_longeron;
}

int lgn_catalog_view_gaps(const struct lgn_catalog_view *catalog,
                          const struct lgn_gap_options *options, lgn_gap_handler *handler,
                          void *context)
{
    return catalog->store
               ? lgn_store_list_gaps(catalog->store, catalog->has_server, options, handler, context)
               : lgn_archive_list_gaps(catalog->archive, options, handler, context);
}

static void keep_gap(void *finder, const struct lgn_gap *gap)
{
    lgn_gap_finder_add(finder, *gap, lgn_span_of(gap->channel));
}

int lgn_catalog_view_gather_gaps(const struct lgn_catalog_view *catalog,
                                 const struct lgn_gap_options *options, struct lgn_list *gaps)
{
    struct lgn_gap_finder kept = {0};
    const int rc = lgn_catalog_view_gaps(catalog, options, keep_gap, &kept);
    *gaps = kept.gaps;
    return rc < 0 ? rc : kept.has_failed ? lgn_fail_no_memory() : 0;
}

int lgn_check_recorded_position(const struct lgn_listed_recording *recording, int64_t position)
{
    const struct lgn_recording_info *info = &recording->info;
    if (position < info->start_position || position > recording->end)
        return lgn_fail(-ERANGE,
                        "position %" PRId64 " is outside recording %" PRId64
                        "; give one from %" PRId64 " to %" PRId64,
                        position, info->recording_id, info->start_position, recording->end);
    if (position % LGN_FRAME_HEADER != 0)
        return lgn_fail(-ERANGE,
                        "no message begins at position %" PRId64
                        "; `longeron replay --format json` shows where each one ends",
                        position);
    return 0;
}
