#include "archive_client/catch_up/listing.h"

#include "wire/archive_channel.h"
#include <stdlib.h>

enum { REVISITED_AT_ONCE = 64 };

void lgn_stream_listing_note_first(struct lgn_stream_listing *listing,
                                   const struct lgn_known_recording *recording)
{
    if (!listing->first.start_epoch_ms || recording->id < listing->first.id)
        listing->first = *recording;
}

static int add_upcoming(struct lgn_stream_listing *listing,
                        const struct lgn_known_recording *recording)
{
    struct lgn_known_recording *copy = lgn_list_push_new(&listing->upcoming, sizeof *copy);
    if (!copy)
        return lgn_fail_no_memory();
    *copy = *recording;
    copy->queued = copy->has_place
                       ? copy->left.cursor
                       : (struct lgn_cursor){copy->id, copy->start_position, copy->start_epoch_ms};
    copy->is_open = copy->is_ranked = false;
    copy->goes_first = copy->has_place && copy->left.stop_epoch_ms == LGN_LEFT_OPEN;
    copy->first_order_ns = LGN_NO_TIME;
    copy->last_order_ns = INT64_MAX;
    copy->put_off_ns = 0;
    listing->has_changed = true;
    listing->is_summed_up = false;
    lgn_stream_listing_note_first(listing, copy);
    return 0;
}

void lgn_stream_listing_drop(struct lgn_stream_listing *listing,
                             struct lgn_known_recording *recording)
{
    lgn_list_remove(&listing->upcoming, recording);
    listing->has_changed = true;
    free(recording);
}

void lgn_stream_listing_free(struct lgn_stream_listing *listing)
{
    lgn_list_free_all(&listing->upcoming);
    lgn_passed_free(&listing->passed);
    free(listing->round);
}

bool lgn_stream_listing_wants(const struct lgn_stream_listing *listing,
                              const struct lgn_recording_info *info, const struct lgn_uri *recorded)
{
    const struct lgn_catch_up_options *options = listing->connection->options;
    if (options->channel && !*options->channel)
        return info->stream_id == options->stream_id;
    return info->stream_id == options->stream_id &&
           lgn_uri_admits_session(&listing->channel, info->session_id) &&
           lgn_uri_is_same_place(&listing->channel, recorded);
}

static int take_up(struct lgn_stream_listing *listing, const struct lgn_known_recording *recording)
{
    struct lgn_known_recording changed = *recording;
    changed.is_owed = true;
    changed.is_unwanted = false;
    const int rc = add_upcoming(listing, &changed);
    if (rc == 0)
        lgn_passed_remove(&listing->passed, changed.id);
    return rc;
}

/* Returns 1 if the recording has a place. If it was unfinished there, or has changed since, it is
 * now upcoming. */
static int review(struct lgn_stream_listing *listing, const struct lgn_recording_info *info)
{
    struct lgn_known_recording *recording = lgn_map_get(&listing->passed.by_id, info->recording_id);
    if (!recording)
        return 0;
    const struct lgn_passed_recording left = recording->left;
    const bool is_new = recording->start_epoch_ms == 0;
    if (is_new)
        lgn_known_describe(recording, info);
    if (left.stop_position < 0 && left.cursor.position == 0) {
        recording->has_place = false;
        recording->wants_beginning = true;
    }
    int rc = 0;
    if (left.stop_position < 0 || info->stop_position != left.stop_position ||
        info->stop_epoch_ms != left.stop_epoch_ms)
        rc = take_up(listing, recording);
    else if (is_new)
        rc = lgn_passed_note_session(&listing->passed, recording);
    return rc < 0 ? rc : 1;
}

/* Each of these has gone without trace, which its turn will report. */
static int take_up_unlisted(struct lgn_stream_listing *listing)
{
    for (;;) {
        const struct lgn_known_recording *recording = NULL;
        LGN_MAP_EACH (recording, &listing->passed.by_id)
            if (recording->left.stop_position < 0)
                break;
        const int rc = recording ? take_up(listing, recording) : 0;
        if (!recording || rc < 0)
            return rc;
    }
}

/* A reader takes the archive as its first run finds it, and is owed all the rest. */
static bool is_owed(const struct lgn_stream_listing *listing, const struct lgn_recording_info *info)
{
    const int64_t first_run_ms = listing->connection->options->start_epoch_ms;
    return listing->has_listed || listing->connection->options->position > 0 ||
           (first_run_ms > 0 && (info->stop_epoch_ms < 0 || info->stop_epoch_ms >= first_run_ms));
}

static int pass_whole(struct lgn_stream_listing *listing, const struct lgn_recording_info *info)
{
    struct lgn_known_recording recording = lgn_known_recording_of(info);
    recording.is_unwanted = info->recording_id >= listing->read_below_id;
    recording.has_place = recording.is_told = true;
    recording.left = (struct lgn_passed_recording){
        {info->recording_id, info->stop_position, info->start_epoch_ms},
        info->stop_position,
        info->stop_epoch_ms};
    return lgn_passed_add(&listing->passed, &recording);
}

/* It comes before the cursor's, so it was read as far as it went at some time since that began. */
static int note_earlier(struct lgn_stream_listing *listing, const struct lgn_recording_info *info,
                        bool is_purged)
{
    if (is_purged || (info->stop_epoch_ms >= 0 && info->stop_epoch_ms <= listing->resumed_start_ms))
        return pass_whole(listing, info);
    struct lgn_known_recording recording = lgn_known_recording_of(info);
    recording.was_left_somewhere = true;
    return add_upcoming(listing, &recording);
}

/* A purged recording that the reader wanted takes its turn, at which the gap is reported. */
static int note_later(struct lgn_stream_listing *listing, const struct lgn_recording_info *info,
                      bool is_purged)
{
    struct lgn_known_recording recording = lgn_known_recording_of(info);
    recording.was_purged = is_purged;
    recording.is_owed = is_owed(listing, info);
    recording.wants_beginning =
        recording.is_owed || listing->connection->options->since_epoch_ms > 0;
    const bool is_too_old = info->stop_epoch_ms >= 0 &&
                            info->stop_epoch_ms < listing->connection->options->since_epoch_ms;
    return is_too_old || (is_purged && !recording.wants_beginning)
               ? pass_whole(listing, info)
               : add_upcoming(listing, &recording);
}

static void note(struct lgn_stream_listing *listing, const struct lgn_recording_info *info,
                 bool is_purged)
{
    const struct lgn_catch_up_options *options = listing->connection->options;
    if (listing->failure < 0)
        return;
    const bool is_named = options->position > 0 && info->recording_id == options->recording_id;
    struct lgn_uri recorded;
    int rc = is_named || lgn_uri_parse(&recorded, lgn_span_of(info->stripped_channel)) < 0 ||
                     !lgn_stream_listing_wants(listing, info, &recorded)
                 ? 1
                 : review(listing, info);
    if (rc == 0)
        rc = info->recording_id < listing->read_below_id ? note_earlier(listing, info, is_purged)
                                                         : note_later(listing, info, is_purged);
    listing->failure = rc;
    if (listing->has_listed && info->recording_id > listing->unlisted_id)
        listing->unaccounted_id = lgn_min(listing->unaccounted_id, listing->unlisted_id);
    if (rc < 0)
        return;
    listing->unlisted_id = info->recording_id + 1;
    listing->last_listed = (struct lgn_cursor){info->recording_id, 0, info->start_epoch_ms};
}

static void note_recording(void *listing, const struct lgn_recording_info *info)
{
    note(listing, info, false);
}

static void note_purged(void *listing, const struct lgn_recording_info *info)
{
    note(listing, info, true);
}

int lgn_stream_listing_update(struct lgn_stream_listing *listing)
{
    const struct lgn_catch_up_options *options = listing->connection->options;
    /* After the first, seeing every stream's recordings saves the archive searching them again. */
    const int32_t stream_id = listing->has_listed ? 0 : (int32_t)options->stream_id;
    listing->failure = 0;
    int rc =
        LGN_CATCH_UP_ASK(listing->connection, lgn_archive_list_with_purged_async,
                         LGN_LIST_OPTIONS(.from = listing->unlisted_id, .stream_id = stream_id),
                         note_recording, note_purged, listing);
    if (listing->failure < 0)
        return lgn_fail_no_memory();
    if (rc < 0 || (!listing->has_listed && (rc = take_up_unlisted(listing)) < 0))
        return rc;
    listing->has_listed = true;
    if (options->position > 0) /* Even if the archive has forgotten that recording. */
        listing->unlisted_id = lgn_max(listing->unlisted_id, options->recording_id + 1);
    return 0;
}

/* ---- Coming back to those that were passed ---- */

/* What a listing steps over, the archive no longer knows. */
static void forget_below(struct lgn_stream_listing *listing, int64_t id)
{
    for (; listing->failure >= 0 && listing->revisited < listing->round_count &&
           listing->round[listing->revisited] <= id;
         listing->revisited++) {
        const int64_t gone = listing->round[listing->revisited];
        if (gone != id && lgn_map_get(&listing->passed.by_id, gone))
            listing->failure = lgn_passed_forget(&listing->passed, gone);
    }
}

static void take_listed(void *context, const struct lgn_recording_info *info)
{
    struct lgn_stream_listing *listing = context;
    forget_below(listing, info->recording_id);
    if (listing->failure >= 0)
        listing->failure = review(listing, info);
}

static void review_listed(void *context, const struct lgn_recording_info *info)
{
    struct lgn_stream_listing *listing = context;
    listing->failure = review(listing, info);
}

int lgn_stream_listing_keep_order(struct lgn_stream_listing *listing,
                                  const struct lgn_known_recording *next)
{
    struct lgn_list *upcoming = &listing->upcoming;
    const struct lgn_known_recording *earlier = lgn_passed_furthest(&listing->passed, next);
    if (!earlier)
        return 0;
    const size_t count = upcoming->count;
    listing->failure = 0;
    const int rc = LGN_CATCH_UP_ASK(listing->connection, lgn_archive_describe_async, earlier->id,
                                    review_listed, listing);
    struct lgn_known_recording *extended = lgn_list_at(upcoming, count);
    if (extended)
        extended->goes_first = true;
    if (listing->failure < 0 || (rc < 0 && rc != -ENOENT))
        return listing->failure < 0 ? listing->failure : rc;
    return extended != NULL;
}

static int ascending(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int begin_round(struct lgn_stream_listing *listing)
{
    free(listing->round);
    listing->round_count = listing->revisited = 0;
    if (!(listing->round = malloc(listing->passed.by_id.count * sizeof *listing->round)))
        return lgn_fail_no_memory();
    const struct lgn_known_recording *recording = NULL;
    LGN_MAP_EACH (recording, &listing->passed.by_id)
        listing->round[listing->round_count++] = recording->id;
    qsort(listing->round, listing->round_count, sizeof *listing->round, ascending);
    return 0;
}

int lgn_stream_listing_revisit(struct lgn_stream_listing *listing)
{
    if (listing->passed.by_id.count == 0)
        return 0;
    int rc = listing->revisited == listing->round_count ? begin_round(listing) : 0;
    if (rc < 0)
        return rc;
    const int64_t from = listing->round[listing->revisited];
    int32_t count = 1;
    for (size_t i = listing->revisited;
         i < listing->round_count && listing->round[i] - from < REVISITED_AT_ONCE; i++)
        count = (int32_t)(listing->round[i] - from) + 1;

    listing->failure = 0;
    rc = LGN_CATCH_UP_ASK(listing->connection, lgn_archive_list_with_purged_async,
                          LGN_LIST_OPTIONS(.from = from, .count = count), take_listed, take_listed,
                          listing);
    if (rc >= 0 && rc < count)
        forget_below(listing, INT64_MAX);
    return (int)lgn_min(lgn_min(rc, listing->failure), 0);
}

int lgn_stream_listing_revisit_all(struct lgn_stream_listing *listing)
{
    listing->revisited = listing->round_count;
    int rc = 0;
    do
        rc = lgn_stream_listing_revisit(listing);
    while (rc == 0 && listing->revisited < listing->round_count && listing->passed.by_id.count > 0);
    return rc;
}
