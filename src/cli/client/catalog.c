#include "cli/client/catalog.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/mark_file.h"
#include "store/scan.h"

int lgn_cli_catalog_open(struct lgn_cli_catalog *catalog, struct lgn_cli_link *link)
{
    *catalog = (struct lgn_cli_catalog){0};
    const char *dir = lgn_cli_option(link->arguments, "archive-dir");
    if (dir && lgn_cli_option(link->arguments, "archive"))
        return lgn_fail(LGN_CLI_USAGE, "give --archive or --archive-dir, not both");
    if (dir) {
        catalog->has_server = lgn_mark_file_is_alive(dir, lgn_epoch_ns() / LGN_MS);
        int rc = lgn_store_open_read_only(&catalog->store, dir);
        /* A server has made this check, and may be halfway through writing an entry. */
        if (rc == 0 && !catalog->has_server && (rc = lgn_store_check_entries(catalog->store)) < 0)
            lgn_cli_catalog_close(catalog);
        return rc;
    }
    const int rc = lgn_cli_connect_archive(link);
    catalog->archive = link->archive;
    return rc;
}

void lgn_cli_catalog_close(struct lgn_cli_catalog *catalog)
{
    lgn_store_close(catalog->store);
    catalog->store = NULL;
}

void lgn_cli_recordings_free(struct lgn_list *recordings)
{
    void *recording;
    LGN_LIST_EACH (recording, recordings)
        free(recording);
    lgn_list_free(recordings);
}

static const char *keep_text(char **room, const char *text)
{
    const char *kept = *room;
    *room = stpcpy(*room, text) + 1;
    return kept;
}

struct collector {
    struct lgn_list *recordings;
    bool ran_out_of_memory;
};

static void collect(void *context, const struct lgn_recording_info *info)
{
    struct collector *collector = context;
    const size_t texts =
        strlen(info->channel) + strlen(info->stripped_channel) + strlen(info->source) + 3;
    struct lgn_cli_recording *recording = malloc(sizeof *recording + texts);
    if (!recording || lgn_list_push(collector->recordings, recording) < 0) {
        free(recording);
        collector->ran_out_of_memory = true;
        return;
    }
    *recording = (struct lgn_cli_recording){.info = *info, .end = info->stop_position};
    char *room = (char *)(recording + 1);
    recording->info.channel = keep_text(&room, info->channel);
    recording->info.stripped_channel = keep_text(&room, info->stripped_channel);
    recording->info.source = keep_text(&room, info->source);
}

static void collect_entry(struct collector *collector, const struct lgn_catalog_entry *entry)
{
    collect(collector, &(struct lgn_recording_info){
                           .recording_id = entry->id,
                           .start_position = entry->start_position,
                           .stop_position = entry->stop_position,
                           .start_epoch_ms = entry->start_timestamp,
                           .stop_epoch_ms = entry->stop_timestamp,
                           .session_id = entry->session_id,
                           .stream_id = entry->stream_id,
                           .initial_term_id = entry->initial_term_id,
                           .term_length = entry->term_length,
                           .mtu = entry->mtu,
                           .segment_length = entry->segment_length,
                           .channel = entry->original_channel.bytes,
                           .stripped_channel = entry->stripped_channel.bytes,
                           .source = entry->source_identity.bytes,
                       });
}

static int find_end(const struct lgn_cli_catalog *catalog, struct lgn_cli_recording *recording)
{
    const int64_t id = recording->info.recording_id;
    if (!catalog->store)
        return lgn_archive_position(catalog->archive, id, LGN_POSITION_RECORDED, &recording->end);
    recording->end = lgn_store_find_end(catalog->store, lgn_store_find(catalog->store, id));
    if (recording->end < 0)
        return (int)recording->end;
    recording->interrupted = !catalog->has_server;
    if (recording->interrupted)
        recording->info.stop_position = recording->end;
    return 0;
}

static int complete(const struct lgn_cli_catalog *catalog, const struct collector *collector)
{
    int rc = collector->ran_out_of_memory ? lgn_fail_no_memory() : 0;
    struct lgn_cli_recording *recording;
    LGN_LIST_EACH (recording, collector->recordings)
        if (rc >= 0 && recording->end < 0)
            rc = find_end(catalog, recording);
    return rc < 0 ? rc : 0;
}

int lgn_cli_catalog_list(const struct lgn_cli_catalog *catalog, int32_t stream_id,
                         struct lgn_list *recordings)
{
    struct collector collector = {.recordings = recordings};
    if (!catalog->store) {
        const int rc = lgn_archive_list(catalog->archive, LGN_LIST_OPTIONS(.stream_id = stream_id),
                                        collect, &collector);
        return rc < 0 ? rc : complete(catalog, &collector);
    }
    const struct lgn_catalog_entry *entry;
    for (int64_t id = 0; (entry = lgn_store_at_or_after(catalog->store, id)); id = entry->id + 1)
        if (stream_id == 0 || entry->stream_id == stream_id)
            collect_entry(&collector, entry);
    return complete(catalog, &collector);
}

int lgn_cli_catalog_find(const struct lgn_cli_catalog *catalog, int64_t id,
                         struct lgn_cli_recording **recording)
{
    struct lgn_list found = {0};
    struct collector collector = {.recordings = &found};
    int rc = 0;
    if (!catalog->store)
        rc = lgn_archive_describe(catalog->archive, id, collect, &collector);
    else if (lgn_store_find(catalog->store, id))
        collect_entry(&collector, lgn_store_find(catalog->store, id));
    if (rc >= 0)
        rc = complete(catalog, &collector);
    if (rc == -ENOENT || (rc == 0 && found.count == 0))
        rc = lgn_fail(-ENOENT, "recording %" PRId64 " is unknown; `longeron list` shows the ids",
                      id);
    *recording = rc == 0 ? found.items[--found.count] : NULL;
    lgn_cli_recordings_free(&found);
    return rc;
}

int lgn_cli_check_position(const struct lgn_cli_recording *recording, int64_t position)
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
