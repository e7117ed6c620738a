#include "reader/replay.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"
#include "store/disk/file.h"
#include "store/read/scanner.h"
#include "store/scan.h"
#include "store/view.h"

/* Less than a server needs to truncate a recording, extend it and write to it. */
#define CHECK_INTERVAL_NS LGN_MS
/* What is proved to be of a run that a check has vouched for can only be the right bytes. */
#define PROVED_CHECK_INTERVAL_NS (100 * LGN_MS)
/* Files ring no bell, so a follower looks at the catalog this often. */
#define FOLLOW_INTERVAL_NS (100 * LGN_MS)

/* So that many recordings, read at once, stay in the processor's cache. */
enum { READ_LENGTH = 64 * 1024 };

struct file_source {
    struct lgn_replay_source source;
    struct lgn_catalog_view *catalog;
    struct lgn_catalog_entry entry; /* Without its strings. */
    int64_t entry_offset;
    struct lgn_replay_range range;
    int64_t position, end; /* The end is the range's, or how far the recording has got. */
    int64_t recorded;      /* The latter. */
    uint64_t run;          /* That wrote the byte before `end`. */
    bool is_active;
    int64_t checked_ns, follow_due_ns;
    uint64_t vouched_run; /* Or 0. */
    struct lgn_scanner scanner;
    struct lgn_frame *buffer; /* The scanner's scratch follows it. Most is never touched. */
};

static struct file_source *file_source_of(struct lgn_replay_source *source)
{
    return LGN_CONTAINER_OF(source, struct file_source, source);
}

/* Fails unless the recording still holds, from `position` to the end, what it did when that end was
 * found. A server changes the catalog before the segments, so this vouches for what has been read.
 */
static int check_unchanged(struct file_source *files)
{
    struct lgn_store *store = files->catalog->store;
    const int64_t position = files->position;
    const struct lgn_catalog_entry *was = &files->entry;
    files->checked_ns = lgn_monotonic_ns();
    int rc = lgn_store_look_up_at(store, was->id, &files->entry_offset);
    if (rc < 0)
        return rc;
    const struct lgn_catalog_entry *now = lgn_store_find(store, was->id);
    if (!now || now->start_position > position)
        return lgn_fail(-ERANGE,
                        "position %" PRId64 " of recording %" PRId64 " was purged before it could "
                        "be read; `longeron list` shows what is left",
                        position, was->id);
    uint64_t run = files->run;
    const bool is_extended = now->correlation_id != was->correlation_id ||
                             now->control_session_id != was->control_session_id;
    if (is_extended && files->end > now->start_position &&
        (rc = lgn_store_run_at(store, now, files->end, &run)) < 0)
        return rc;
    /* A purge of all that was read leaves nothing to show whether that had been replaced. */
    const bool is_unproved =
        is_extended && files->end == now->start_position && files->end > was->start_position;
    if (is_unproved || run != files->run ||
        (!lgn_entry_is_active(now) && now->stop_position < files->end))
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " was truncated while position %" PRId64
                        " was being read; `longeron list` shows what is left",
                        was->id, position);
    memcpy(&files->entry, now, LGN_ENTRY_FIXED);
    return 0;
}

/* What a server has deleted is no damage. */
static int explain(struct file_source *files, int failure)
{
    struct lgn_outcome outcome = {0};
    lgn_outcome_note(&outcome, failure);
    const int rc = failure == -EBADMSG || failure == -ENOENT ? check_unchanged(files) : 0;
    return rc < 0 ? rc : lgn_outcome_raise(&outcome);
}

static int find_extent(struct lgn_replay_source *source, struct lgn_replay_extent *extent)
{
    const struct file_source *files = file_source_of(source);
    *extent = (struct lgn_replay_extent){files->entry.start_position, files->end, files->is_active};
    return 0;
}

static int64_t seek(struct lgn_replay_source *source, const struct lgn_seek *seek)
{
    struct file_source *files = file_source_of(source);
    const struct lgn_store *store = files->catalog->store;
    const struct lgn_time_range times = {seek->since_epoch_ms,
                                         seek->until_epoch_ms ? seek->until_epoch_ms : INT64_MAX};
    int64_t from = 0, to = 0;
    const int64_t rc =
        seek->kind == LGN_SEEK_LAST
            ? (from = lgn_store_seek_last(store, &files->entry, seek->before, seek->count))
            : lgn_store_seek_range(store, &files->entry, files->end, times, &from, &to);
    if (rc == -ENODATA) /* It has no times. A server says so with this, which is no normal end. */
        return -ENOTSUP;
    return rc < 0 ? explain(files, (int)rc) : seek->kind == LGN_SEEK_UNTIL ? to : from;
}

/* Gets ready to read on, now that the recording is known to reach `recorded`. */
static int read_up_to(struct file_source *files, int64_t recorded)
{
    files->recorded = lgn_max(files->recorded, recorded);
    files->end = lgn_min(recorded, files->range.end);
    files->follow_due_ns = lgn_monotonic_ns() + FOLLOW_INTERVAL_NS;
    lgn_scanner_close(&files->scanner);
    lgn_scanner_init(&files->scanner, lgn_store_disk(files->catalog->store), &files->entry,
                     files->position);
    files->scanner.as_stored = true;
    return lgn_store_run_at(files->catalog->store, &files->entry, files->end, &files->run);
}

static int start(struct lgn_replay_source *source, struct lgn_replay_range range)
{
    struct file_source *files = file_source_of(source);
    files->range = range;
    files->position = range.start;
    if (!files->buffer && !(files->buffer = malloc(LGN_READ_CAPACITY + LGN_BLOCK_STORED_MAX)))
        return lgn_fail_no_memory();
    return explain(files, read_up_to(files, files->end));
}

static int follow(struct file_source *files)
{
    struct lgn_listed_recording *recording = NULL;
    lgn_catalog_view_look_for_server(files->catalog);
    int rc = lgn_store_look_up_at(files->catalog->store, files->entry.id, &files->entry_offset);
    if (rc == 0)
        rc = lgn_catalog_view_find(files->catalog, files->entry.id, &recording);
    if (rc == 0 && (rc = check_unchanged(files)) == 0) {
        files->is_active = recording->info.stop_position < 0;
        rc = read_up_to(files, lgn_max(files->end, recording->end));
    }
    free(recording);
    return rc;
}

static int list_arrivals(struct lgn_replay_source *source, int64_t position,
                         struct lgn_arrival_page *page)
{
    struct file_source *files = file_source_of(source);
    if (lgn_scanner_arrivals(&files->scanner, position, page))
        return 0;
    page->next_position = position;
    const int count = lgn_store_arrivals(files->catalog->store, &files->entry, files->end,
                                         &page->next_position, page->arrivals, LGN_ARRIVALS_MAX);
    if (count < 0)
        return explain(files, count);
    page->count = count;
    if (page->next_position > position)
        return 0;
    /* A server writes the index just after the frames. If it is gone, they have no times. */
    if (!files->is_active)
        page->next_position = files->end;
    return files->is_active && lgn_monotonic_ns() >= files->follow_due_ns
               ? explain(files, follow(files))
               : 0;
}

/* Call it after a read that gave frames. */
static int check_if_due(struct file_source *files)
{
    const uint64_t run = lgn_scanner_proved_run(&files->scanner, files->position);
    const int64_t interval_ns =
        run && run == files->vouched_run ? PROVED_CHECK_INTERVAL_NS : CHECK_INTERVAL_NS;
    if (lgn_monotonic_ns() - files->checked_ns < interval_ns)
        return 0;
    files->vouched_run = run;
    return check_unchanged(files);
}

static int32_t read_frames(struct lgn_replay_source *source, const struct lgn_frame **frames)
{
    struct file_source *files = file_source_of(source);
    const bool follows = files->is_active && files->range.end > files->end;
    struct lgn_read read = {.destination = files->buffer,
                            .max_length = READ_LENGTH,
                            .limit = files->end,
                            .end = files->end};
    int32_t length = lgn_scanner_read(&files->scanner, &read,
                                      (uint8_t *)files->buffer + LGN_READ_CAPACITY, true);
    if (length == 0 && follows && lgn_monotonic_ns() >= files->follow_due_ns)
        return (length = follow(files)) < 0 ? explain(files, length) : 0;
    if (length < 0 || (length == 0 && follows))
        return explain(files, length);

    const int rc = length > 0                     ? check_if_due(files)
                   : files->position < files->end ? check_unchanged(files)
                                                  : 0;
    if (rc < 0 || length == 0)
        return rc < 0 ? rc : -ENODATA;
    files->buffer->length = read.first_length;
    files->position += length;
    *frames = files->buffer;
    return length;
}

static int64_t pass_damage(struct lgn_replay_source *source, int64_t position)
{
    struct file_source *files = file_source_of(source);
    const int64_t intact =
        lgn_store_seek_intact(files->catalog->store, &files->entry, position, files->recorded);
    const int rc = check_unchanged(files);
    return rc < 0 ? rc : intact;
}

static void close_source(struct lgn_replay_source *source)
{
    struct file_source *files = file_source_of(source);
    lgn_scanner_close(&files->scanner);
    free(files->buffer);
    free(files);
}

static int replay_files(struct lgn_catalog_view *catalog,
                        const struct lgn_listed_recording *recording,
                        const struct lgn_replay_options *options, struct lgn_replay **replay)
{
    static const struct lgn_replay_source_ops ops = {find_extent,
                                                     seek,
                                                     start,
                                                     read_frames,
                                                     list_arrivals,
                                                     .close = close_source,
                                                     .pass_damage = pass_damage};
    const struct lgn_recording_info *info = &recording->info;
    const struct lgn_catalog_entry *entry = lgn_store_find(catalog->store, info->recording_id);
    LGN_ASSERT(entry && !(options->flags & LGN_REPLAY_BOUNDED));
    int rc = lgn_store_await_migration(catalog->store, entry->id);
    if (rc < 0)
        return rc;
    struct file_source *files = malloc(sizeof *files);
    if (!files)
        return lgn_fail_no_memory();
    *files = (struct file_source){
        .source = {.ops = &ops,
                   .recording_id = info->recording_id,
                   .term_length = info->term_length},
        .catalog = catalog,
        .position = lgn_max(options->position, info->start_position),
        .end = recording->end,
        .is_active = info->stop_position < 0,
    };
    memcpy(&files->entry, entry, LGN_ENTRY_FIXED);
    files->entry_offset = lgn_store_offset_of(catalog->store, entry->id);
    rc = lgn_replay_new(replay, &files->source, options);
    if (rc == 0 && (rc = lgn_replay_open_step(*replay)) < 0) {
        lgn_replay_close(*replay);
        *replay = NULL;
    }
    return rc;
}

int lgn_catalog_view_replay(struct lgn_catalog_view *catalog,
                            const struct lgn_listed_recording *recording,
                            const struct lgn_replay_options *options, struct lgn_replay **replay)
{
    const struct lgn_recording_info *info = &recording->info;
    const int rc = catalog->store
                       ? replay_files(catalog, recording, options, replay)
                       : lgn_archive_replay(catalog->archive, info->recording_id, options, replay);
    if (rc == 0)
        lgn_replay_set_ids(*replay, info->session_id, info->stream_id);
    return rc;
}
