/* The public calls that open an archive for reading, and say what it holds. */
#include "reader/source.h"

#include <stdlib.h>

#include "base/calendar.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "store/objects/objects.h"
#include "store/view.h"
#include "wire/gap_text.h"

int lgn_source_open_directory(struct lgn_source **source, const char *directory)
{
    *source = NULL;
    /* A program may change its working directory while it reads. */
    char path[PATH_MAX];
    if (!lgn_is_object_url(directory) && realpath(directory, path))
        directory = path;
    const size_t size = strlen(directory) + 1;
    struct lgn_source *opened = calloc(1, sizeof *opened + size);
    if (!opened)
        return lgn_fail_no_memory();
    int rc = lgn_catalog_view_open(&opened->catalog, memcpy(opened->directory, directory, size));
    if (rc == 0)
        rc = lgn_store_walk(opened->catalog.store, NULL, NULL);
    if (rc < 0)
        lgn_source_close(opened);
    *source = rc < 0 ? NULL : opened;
    return rc < 0 ? rc : 0;
}

int lgn_source_open_archive(struct lgn_source **source, struct lgn_archive *archive)
{
    if (!(*source = calloc(1, sizeof **source)))
        return lgn_fail_no_memory();
    (*source)->catalog.archive = archive;
    return 0;
}

void lgn_source_close(struct lgn_source *source)
{
    if (source)
        lgn_catalog_view_close(&source->catalog);
    free(source);
}

struct listing {
    lgn_source_recording_handler *handler;
    void *context;
    int64_t count;
};

static int list_one(void *context, const struct lgn_listed_recording *recording)
{
    struct listing *listing = context;
    listing->handler(listing->context, &recording->info, recording->end);
    listing->count++;
    return 0;
}

int64_t lgn_source_list(struct lgn_source *source, int32_t stream_id,
                        lgn_source_recording_handler *handler, void *context)
{
    struct listing listing = {handler, context, 0};
    if (source->catalog.store)
        lgn_catalog_view_look_for_server(&source->catalog);
    const int rc = lgn_catalog_view_each(&source->catalog, stream_id, list_one, &listing);
    return rc < 0 ? rc : listing.count;
}

int lgn_source_list_gaps(struct lgn_source *source, const struct lgn_gap_options *options,
                         lgn_gap_handler *handler, void *context)
{
    struct lgn_gap_options taken;
    const int rc = lgn_options_copy(&taken, sizeof taken, options);
    if (rc < 0)
        return rc;
    taken.size = sizeof taken;
    if (source->catalog.store)
        lgn_catalog_view_look_for_server(&source->catalog);
    return lgn_catalog_view_gaps(&source->catalog, &taken, handler, context);
}

void lgn_gap_describe(const struct lgn_gap *gap, char *text, size_t capacity)
{
    char words[LGN_GAP_WORDS_MAX];
    if (capacity > 0)
        lgn_format(text, capacity, "%s", lgn_gap_words(gap, words));
}

int lgn_parse_range(const char *since, const char *until, int64_t *since_epoch_ns,
                    int64_t *until_epoch_ns)
{
    const int64_t now_ns = lgn_epoch_ns();
    int64_t since_ms = 0, until_ms = 0;
    if (since && lgn_parse_time(since, now_ns / LGN_MS, &since_ms) < 0)
        return lgn_fail(-EINVAL, "since: %s", lgn_errmsg());
    if (until && lgn_parse_end_time(until, since, now_ns / LGN_MS, &until_ms) < 0)
        return lgn_fail(-EINVAL, "until: %s", lgn_errmsg());
    /* 0 is no time at all. */
    *since_epoch_ns = since ? lgn_max(lgn_time_in_ns(since, now_ns, since_ms), 1) : 0;
    *until_epoch_ns = until ? lgn_max(lgn_time_in_ns(until, now_ns, until_ms), 1) : 0;
    if (until && *until_epoch_ns < *since_epoch_ns)
        return lgn_fail(-EINVAL, "until is earlier than since; swap them");
    return 0;
}
