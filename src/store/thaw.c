#include "store/thaw.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"
#include "store/segments/forms.h"
#include "store/segments/list.h"
#include "store/segments/reserve.h"
#include "store/segments/segment.h"
#include "store/store.h"
#include "store/store_internal.h"

/* Each request to a store that is down may take half a minute, and there may be a million. */
enum { OUTAGE_FAILURES = 3 };

struct thaw {
    const struct lgn_thaw_options *options;
    struct lgn_store *store;
    struct lgn_disk *disk;
    struct lgn_segment_list segments;
    struct lgn_thaw_progress progress;
    char tier[LGN_OBJECT_URL_MAX];
    int64_t growth, room;       /* On the disk: in the end, and at most. */
    int unanswered;             /* Remote segments in a row. */
    struct lgn_outcome failure; /* The first. */
};

typedef int segment_step(struct thaw *thaw, const struct lgn_listed_segment *listed, int64_t base);

static bool is_wanted(const struct thaw *thaw, int64_t id)
{
    return !(thaw->options->flags & LGN_THAW_ONE) || id == thaw->options->recording_id;
}

static int each_segment(struct thaw *thaw, segment_step *step)
{
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < thaw->segments.count; i++) {
        const struct lgn_listed_segment *listed = &thaw->segments.items[i];
        if (listed->is_leftover || !is_wanted(thaw, listed->id))
            continue;
        for (int64_t base = listed->base; rc >= 0 && base <= listed->last; base += listed->step)
            rc = step(thaw, listed, base);
    }
    return rc;
}

/* ---- Room ---- */

/* A plain segment is sparse beyond its data, whose end the catalog gives without a request. */
static int64_t remote_room(const struct thaw *thaw, const struct lgn_listed_segment *listed,
                           int64_t base)
{
    const struct lgn_catalog_entry *entry = lgn_store_find(thaw->store, listed->id);
    return entry && base <= entry->stop_position
               ? lgn_min(entry->stop_position - base, listed->step)
               : listed->step;
}

static int measure(struct thaw *thaw, const struct lgn_listed_segment *listed, int64_t base)
{
    struct lgn_compressed *file = NULL;
    const struct lgn_compressed_head *head = NULL;
    int64_t taken = 0, freed = 0;
    if (listed->form == LGN_FORM_REMOTE) {
        taken = remote_room(thaw, listed, base);
    } else if (listed->form == LGN_FORM_COMPRESSED &&
               lgn_segment_open_compressed_file(&file, thaw->disk, listed->id, base) >= 0 &&
               lgn_compressed_head(file, &head) >= 0) { /* Or its thaw reports why not. */
        taken = head->data_end;
        freed = head->file_length;
    }
    lgn_compressed_close(file);
    thaw->growth += lgn_align_up(taken, LGN_DISK_PAGE);
    thaw->room = lgn_max(thaw->room, thaw->growth);
    thaw->growth -= freed;
    thaw->progress.wanted_segments += listed->form != LGN_FORM_PLAIN;
    return 0;
}

static int check_room(struct thaw *thaw)
{
    (void)each_segment(thaw, measure);
    const int64_t space = lgn_free_space(thaw->disk->path);
    if (space >= 0 && thaw->room > space)
        return lgn_fail(-ENOSPC,
                        "thawing needs %s, and %s has room for %s; make room, or thaw one "
                        "recording at a time",
                        lgn_bytes_text(thaw->room).text, thaw->disk->path,
                        lgn_bytes_text(space).text);
    return 0;
}

/* ---- Segments ---- */

static int show_progress(const struct thaw *thaw)
{
    const struct lgn_thaw_options *options = thaw->options;
    if (options->on_progress && options->on_progress(options->context, &thaw->progress))
        return lgn_fail(-ECANCELED, "the thaw was cut off; run it again to finish it");
    return 0;
}

static int thaw_segment(struct thaw *thaw, const struct lgn_listed_segment *listed, int64_t base)
{
    const bool is_remote = listed->form == LGN_FORM_REMOTE;
    if (is_remote && thaw->unanswered >= OUTAGE_FAILURES) {
        thaw->progress.failed_segments++;
        return 0;
    }
    const int rc = lgn_segment_thaw(thaw->disk, listed->id, base, LGN_THAW_WHOLE);
    if (rc == -ENOSPC || rc == -ENOLCK)
        return rc;
    if (is_remote)
        thaw->unanswered =
            rc == -ETIMEDOUT || rc == -EHOSTUNREACH || rc == -EACCES ? thaw->unanswered + 1 : 0;
    thaw->progress.thawed_segments += rc > 0;
    thaw->progress.failed_segments += rc < 0;
    lgn_outcome_note(&thaw->failure, rc);
    if (rc < 0 && thaw->options->on_failure)
        thaw->options->on_failure(thaw->options->context, listed->id, base, lgn_errmsg());
    return rc == 0 ? 0 : show_progress(thaw);
}

static int list_segments(struct thaw *thaw)
{
    lgn_segment_list_free(&thaw->segments);
    return lgn_segment_list_make(&thaw->segments, thaw->disk);
}

/* ---- The directory ---- */

/* Loading would make a catalog where there is none. */
static int check_catalog(struct lgn_disk *disk)
{
    struct lgn_catalog_cursor cursor = {.disk = disk};
    const int rc = lgn_catalog_cursor_open(&cursor);
    lgn_catalog_cursor_close(&cursor);
    return rc;
}

static int load(struct thaw *thaw, struct lgn_last_server last)
{
    struct lgn_clock *clock = lgn_system_clock();
    int rc = check_catalog(thaw->disk);
    lgn_store_note_last_alive(thaw->store, last.alive_ms);
    if (rc < 0 || (rc = lgn_store_lock(thaw->store)) < 0 ||
        (rc = lgn_store_note_last_server(thaw->store, last.was_longeron)) < 0 ||
        (rc = lgn_store_load(thaw->store, clock->now(clock))) < 0)
        return rc;
    lgn_store_drain(thaw->store);
    struct lgn_tier_table table;
    rc = lgn_registry_copy(thaw->disk, &table);
    memcpy(thaw->tier, table.url, sizeof thaw->tier);
    thaw->progress.tier = thaw->tier;
    lgn_tier_table_free(&table);
    return rc < 0 ? rc : list_segments(thaw);
}

/* The table goes first: a load that finds one marks the catalog again. */
static int finish(struct thaw *thaw)
{
    int rc = list_segments(thaw);
    if (rc < 0 || thaw->segments.has_other_forms)
        return rc;
    if ((rc = lgn_disk_remove(thaw->disk, LGN_RESERVE_NAME)) >= 0 &&
        (rc = lgn_tier_table_remove(thaw->disk)) >= 0 &&
        (rc = lgn_catalog_file_mark(&thaw->store->catalog_file, false)) >= 0)
        thaw->progress.is_all_plain = true;
    return rc;
}

static int run(struct thaw *thaw, struct lgn_last_server last)
{
    const int64_t id = thaw->options->recording_id;
    int rc = load(thaw, last);
    if (rc >= 0 && thaw->options->flags & LGN_THAW_ONE && !lgn_store_find(thaw->store, id) &&
        !lgn_segment_list_first(&thaw->segments, id))
        return lgn_fail(-ENOENT, "recording %" PRId64 " is unknown; `longeron list` shows the ids",
                        id);
    if (rc < 0 || (rc = check_room(thaw)) < 0 || (rc = show_progress(thaw)) < 0 ||
        (rc = each_segment(thaw, thaw_segment)) < 0 || (rc = finish(thaw)) < 0)
        return rc;
    (void)show_progress(thaw);
    const int64_t failed = thaw->progress.failed_segments;
    if (failed > 0)
        return lgn_fail(-ENODATA, "%" PRId64 " segment%s could not be thawed, first because %s",
                        failed, failed == 1 ? "" : "s", thaw->failure.message);
    return 0;
}

int lgn_store_thaw(const char *directory, struct lgn_last_server last,
                   const struct lgn_thaw_options *options)
{
    struct thaw thaw = {.options = options};
    const int rc =
        lgn_store_new(&thaw.store, &(struct lgn_store_config){.directory = directory}, 0);
    if (rc < 0)
        return rc;
    thaw.disk = lgn_store_disk(thaw.store);
    char cause[LGN_ERROR_TEXT_MAX];
    const int result = run(&thaw, last);
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    lgn_segment_list_free(&thaw.segments);
    lgn_store_close(thaw.store);
    return result < 0 ? lgn_fail(result, "%s", cause) : 0;
}
