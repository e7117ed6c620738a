#include "reader/catalog_view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/mark_file.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"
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
    int32_t stream_id;
    lgn_recording_visitor *visit;
    void *context;
};

static int visit_entry(void *context, const struct lgn_catalog_entry *entry)
{
    const struct listing *listing = context;
    if (listing->stream_id != 0 && entry->stream_id != listing->stream_id)
        return 0;
    struct lgn_listed_recording *recording = NULL;
    int rc = read_recording(listing->catalog, entry, &recording);
    if (recording)
        rc = listing->visit(listing->context, recording);
    free(recording);
    return rc;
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

static int ask_end(struct lgn_archive *archive, struct lgn_listed_recording *recording)
{
    return recording->end >= 0 ? 0
                               : lgn_archive_position(archive, recording->info.recording_id,
                                                      LGN_POSITION_RECORDED, &recording->end);
}

/* A page at a time, since an archive gives up on a client that does not read its answer. */
static int visit_pages(const struct listing *listing)
{
    struct lgn_archive *archive = listing->catalog->archive;
    int rc = 0;
    for (int64_t from = 0, count = PAGE_LENGTH; rc >= 0 && count == PAGE_LENGTH;) {
        struct page page = {0};
        count = rc = lgn_archive_list(
            archive,
            LGN_LIST_OPTIONS(.from = from, .count = PAGE_LENGTH, .stream_id = listing->stream_id),
            collect, &page);
        if (page.ran_out_of_memory)
            rc = lgn_fail_no_memory();
        struct lgn_listed_recording *recording;
        LGN_LIST_EACH (recording, &page.recordings) {
            from = recording->info.recording_id + 1;
            if (rc >= 0 && (rc = ask_end(archive, recording)) >= 0)
                rc = listing->visit(listing->context, recording);
            else if (rc == -ENOENT && recording->end < 0) /* It has been purged since. */
                rc = 0;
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

int lgn_catalog_view_each(const struct lgn_catalog_view *catalog, int32_t stream_id,
                          lgn_recording_visitor *visit, void *context)
{
    struct listing listing = {catalog, stream_id, visit, context};
    if (!catalog->store)
        return visit_pages(&listing);
    const int rc = lgn_store_walk(catalog->store, NULL, NULL); /* Damage gets no half a list. */
    return rc < 0 ? rc : lgn_store_walk(catalog->store, visit_entry, &listing);
}

int lgn_catalog_view_find(const struct lgn_catalog_view *catalog, int64_t id,
                          struct lgn_listed_recording **recording)
{
    *recording = NULL;
    int rc = catalog->store ? lgn_store_look_up(catalog->store, id)
                            : ask_for(catalog->archive, id, recording);
    if (rc >= 0 && catalog->store && lgn_store_find(catalog->store, id))
        rc = read_recording(catalog, lgn_store_find(catalog->store, id), recording);
    if (rc >= 0 && !*recording)
        rc = lgn_fail(-ENOENT, "recording %" PRId64 " is unknown; `longeron list` shows the ids",
                      id);
    return rc < 0 ? rc : 0;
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
