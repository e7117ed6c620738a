#include "archive/retention/survey.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "store/format/segment.h"
#include "store/scan.h"

struct judging {
    const char *directory;
    int64_t now_ms, shortfall;
    int64_t pool_bytes[LGN_RETENTION_POOLS];
    struct lgn_holding **heap; /* Those that may have more to give, the oldest on top. */
    size_t count;
    struct lgn_segment_list files; /* Made when a recording is first about to go whole. */
};

int lgn_survey_add(struct lgn_survey *survey, const struct lgn_retention_rules *rules,
                   const struct lgn_catalog_entry *entry, int64_t end, int64_t floor)
{
    struct lgn_holding holding = {.end = end,
                                  .floor = floor,
                                  .new_start = entry->start_position,
                                  .written_ms = entry->start_timestamp};
    if (!lgn_retention_terms_of(rules, entry, &holding.terms))
        return 0;
    memcpy(&holding.entry, entry, LGN_ENTRY_FIXED);
    if (survey->count == survey->capacity) {
        const size_t capacity = 2 * survey->capacity + 16;
        struct lgn_holding *holdings = realloc(survey->holdings, capacity * sizeof *holdings);
        if (!holdings)
            return lgn_fail_no_memory();
        survey->holdings = holdings;
        survey->capacity = capacity;
    }
    survey->holdings[survey->count++] = holding;
    return 0;
}

void lgn_survey_free(struct lgn_survey *survey)
{
    free(survey->holdings);
    *survey = (struct lgn_survey){0};
}

static bool is_older(const struct lgn_holding *a, const struct lgn_holding *b)
{
    return a->written_ms != b->written_ms ? a->written_ms < b->written_ms
                                          : a->entry.id < b->entry.id;
}

static void sift_down(struct judging *judging, size_t at)
{
    struct lgn_holding **heap = judging->heap;
    for (size_t child; (child = 2 * at + 1) < judging->count; at = child) {
        child += child + 1 < judging->count && is_older(heap[child + 1], heap[child]);
        if (!is_older(heap[child], heap[at]))
            return;
        struct lgn_holding *older = heap[child];
        heap[child] = heap[at];
        heap[at] = older;
    }
}

static int64_t next_segment_end(const struct lgn_holding *holding)
{
    return lgn_segment_base(&holding->entry, holding->new_start) + holding->entry.segment_length;
}

/* The rule that wants the holding's next segment, as far as its time is known, or NULL. */
static const char *reason_for(const struct judging *judging, const struct lgn_holding *holding)
{
    const struct lgn_retention_limits *limits = &holding->terms.limits;
    if (holding->whole || next_segment_end(holding) > holding->floor)
        return NULL;
    if (limits->age_ms && holding->written_ms < judging->now_ms - limits->age_ms)
        return "retain-age";
    if (holding->new_start == holding->end)
        return NULL; /* An empty recording takes no room. */
    if (limits->bytes && judging->pool_bytes[holding->terms.pool] > limits->bytes)
        return "retain-bytes";
    return judging->shortfall > 0 ? "min-free" : NULL;
}

/* No data in a segment is younger than its file. A migration can make it younger than the
 * recording's stop, so that stands in only where there is no file. */
static void date(const struct judging *judging, struct lgn_holding *holding)
{
    const struct lgn_catalog_entry *entry = &holding->entry;
    const struct lgn_disk_name name =
        lgn_segment_name(entry->id, lgn_segment_base(entry, holding->new_start));
    int64_t written_ms = lgn_entry_is_active(entry) ? judging->now_ms : entry->stop_timestamp;
    char path[PATH_MAX];
    struct stat file;
    if (lgn_path_join(path, judging->directory, name.text) == 0) {
        if (stat(path, &file) == 0)
            written_ms = file.st_mtim.tv_sec * 1000 + file.st_mtim.tv_nsec / LGN_MS;
        else if (errno == ENOENT && lgn_entry_is_active(entry))
            written_ms = 0; /* A lost file must not keep those after it for ever. */
    }
    holding->written_ms = lgn_max(holding->written_ms, written_ms);
    holding->dated = true;
}

/* A directory that cannot be listed may have some. */
static bool has_detached_segments(struct judging *judging, const struct lgn_catalog_entry *entry)
{
    if (!judging->files.is_made) {
        struct lgn_disk *disk;
        if (lgn_real_disk_open(&disk, judging->directory, 0) < 0)
            return true;
        const int rc = lgn_segment_list_make(&judging->files, disk);
        lgn_real_disk_close(disk);
        if (rc < 0)
            return true;
    }
    const struct lgn_segment_file *lowest;
    return lgn_segment_list_find(&judging->files, entry->id, &lowest) > 0 &&
           lowest->base < lgn_segment_base(entry, entry->start_position);
}

/* Purging a recording deletes its detached files too, so one that has any keeps its last segment.
 */
static bool must_stay(struct judging *judging, const struct lgn_holding *holding)
{
    return holding->floor == LGN_SURVEY_NO_FLOOR && next_segment_end(holding) >= holding->end &&
           has_detached_segments(judging, &holding->entry);
}

static void take_segment(struct judging *judging, struct lgn_holding *holding, const char *reason)
{
    const int64_t new_start = lgn_min(next_segment_end(holding), holding->end);
    judging->pool_bytes[holding->terms.pool] -= new_start - holding->new_start;
    judging->shortfall -= new_start - holding->new_start;
    holding->reason = reason;
    holding->new_start = new_start;
    holding->whole = new_start == holding->end && holding->floor == LGN_SURVEY_NO_FLOOR;
    holding->dated = false;
}

int lgn_survey_judge(struct lgn_survey *survey, const char *directory, int64_t now_ms,
                     int64_t shortfall)
{
    struct judging judging = {.directory = directory, .now_ms = now_ms, .shortfall = shortfall};
    judging.heap = malloc((survey->count + 1) * sizeof *judging.heap);
    if (!judging.heap)
        return lgn_fail_no_memory();
    for (size_t i = 0; i < survey->count; i++) {
        const struct lgn_holding *holding = &survey->holdings[i];
        judging.pool_bytes[holding->terms.pool] += holding->end - holding->new_start;
    }
    for (size_t i = 0; i < survey->count; i++)
        if (reason_for(&judging, &survey->holdings[i]))
            judging.heap[judging.count++] = &survey->holdings[i];
    for (size_t i = judging.count / 2; i > 0; i--)
        sift_down(&judging, i - 1);

    /* A file's time is read only once its segment could be the oldest that a rule wants. */
    while (judging.count > 0) {
        struct lgn_holding *oldest = judging.heap[0];
        const char *reason = reason_for(&judging, oldest);
        if (!reason)
            judging.heap[0] = judging.heap[--judging.count];
        else if (!oldest->dated)
            date(&judging, oldest);
        else if (must_stay(&judging, oldest))
            oldest->floor = oldest->end;
        else
            take_segment(&judging, oldest, reason);
        sift_down(&judging, 0);
    }
    lgn_segment_list_free(&judging.files);
    free((void *)judging.heap);
    return 0;
}

int lgn_survey_directory(struct lgn_survey *survey, const struct lgn_retention_rules *rules,
                         const struct lgn_store *store, const char *directory, int64_t now_ms)
{
    int rc = 0;
    for (const struct lgn_catalog_entry *entry = lgn_store_at_or_after(store, 0); entry && rc == 0;
         entry = lgn_store_at_or_after(store, entry->id + 1)) {
        const int64_t end = lgn_store_find_end(store, entry);
        rc = end < 0 ? (int)end
                     : lgn_survey_add(survey, rules, entry, end,
                                      lgn_entry_is_active(entry) ? end : LGN_SURVEY_NO_FLOOR);
    }
    const int64_t space = rc < 0 ? rc : lgn_free_space(directory);
    return space < 0 ? (int)space
                     : lgn_survey_judge(survey, directory, now_ms, rules->min_free - space);
}
