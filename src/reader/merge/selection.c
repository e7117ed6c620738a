#include "reader/merge/selection.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/options.h"
#include "wire/archive_channel.h"
#include "wire/gap_text.h"

static int compare_streams(const void *left, const void *right)
{
    const int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

static int compare_recordings(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Gives a sorted copy with no id twice, or NULL for none or for want of memory. */
static void *copy_ids(const void *ids, size_t *count, size_t size,
                      int (*compare)(const void *, const void *))
{
    char *copy = *count > 0 ? calloc(*count, size) : NULL;
    if (!copy)
        return NULL;
    qsort(memcpy(copy, ids, *count * size), *count, size, compare);
    size_t kept = 1;
    for (size_t i = 1; i < *count; i++)
        if (compare(copy + (kept - 1) * size, copy + i * size) != 0)
            memmove(copy + kept++ * size, copy + i * size, size);
    *count = kept;
    return copy;
}

static int check(const struct lgn_reader_options *options)
{
    if ((options->stream_count > 0 && !options->stream_ids) ||
        (options->recording_count > 0 && !options->recording_ids))
        return lgn_fail(-EINVAL, "a count of ids is given without the ids; give both or neither");
    if (options->since_epoch_ns < 0 || options->until_epoch_ns < 0 ||
        (options->until_epoch_ns > 0 && options->until_epoch_ns < options->since_epoch_ns))
        return lgn_fail(-EINVAL, "a range of time cannot end before it begins, or lie before 1970");
    if (options->until_epoch_ns > 0 && options->flags & LGN_READER_FOLLOW)
        return lgn_fail(-EINVAL, "a read that follows has no end; give until or follow, not both");
    if (options->last < 0 || (options->last > 0 && !(options->flags & LGN_READER_LAST)))
        return lgn_fail(-EINVAL, "last is %" PRId64 "; give 0 or more, with LGN_READER_LAST",
                        options->last);
    if (!isfinite(options->speed) || options->speed < 0)
        return lgn_fail(-EINVAL, "the speed is %g; give a factor above 0, or 0 for flat out",
                        options->speed);
    return lgn_options_check_flags(options->flags, LGN_READER_FOLLOW | LGN_READER_SKIP_GAPS |
                                                       LGN_READER_IN_TURN | LGN_READER_LAST);
}

int lgn_selection_init(struct lgn_selection *selection, const struct lgn_reader_options *options)
{
    struct lgn_reader_options own;
    selection->options = (struct lgn_reader_options){0};
    int rc = lgn_options_copy(&own, sizeof own, options);
    if (rc < 0 || (rc = check(&own)) < 0)
        return rc;
    const char *channel = own.channel;
    own.stream_ids = copy_ids(own.stream_ids, &own.stream_count, sizeof(int32_t), compare_streams);
    own.recording_ids =
        copy_ids(own.recording_ids, &own.recording_count, sizeof(int64_t), compare_recordings);
    own.channel = channel ? strdup(channel) : NULL;
    selection->options = own;
    selection->is_uri = channel && lgn_uri_parse(&selection->uri, lgn_span_of(channel)) >= 0;
    if ((own.stream_count > 0 && !own.stream_ids) ||
        (own.recording_count > 0 && !own.recording_ids) || (channel && !own.channel))
        return lgn_fail_no_memory();
    return 0;
}

void lgn_selection_free(struct lgn_selection *selection)
{
    free((void *)selection->options.stream_ids);
    free((void *)selection->options.recording_ids);
    free((void *)selection->options.channel);
}

bool lgn_selection_has_stream(const struct lgn_selection *selection, int32_t stream_id)
{
    const struct lgn_reader_options *options = &selection->options;
    return options->stream_count == 0 ||
           bsearch(&stream_id, options->stream_ids, options->stream_count, sizeof stream_id,
                   compare_streams);
}

/* `session_id` is NULL where it may be any. */
static bool has_channel(const struct lgn_selection *selection, const char *original,
                        const char *stripped, const int32_t *session_id)
{
    const char *text = selection->options.channel;
    if (!selection->is_uri)
        return !text || strstr(original, text) || strstr(stripped, text);
    const struct lgn_uri *wanted = &selection->uri;
    struct lgn_uri recorded;
    if (lgn_uri_parse(&recorded, lgn_span_of(stripped)) < 0 ||
        (session_id && !lgn_uri_admits_session(wanted, *session_id)))
        return false;
    const bool has_address = lgn_uri_get(wanted, "endpoint") || lgn_uri_get(wanted, "control");
    return has_address ? lgn_uri_is_same_place(wanted, &recorded) : wanted->media == recorded.media;
}

bool lgn_selection_has_recording(const struct lgn_selection *selection,
                                 const struct lgn_recording_info *info)
{
    const struct lgn_reader_options *options = &selection->options;
    return lgn_selection_has_stream(selection, info->stream_id) &&
           (options->recording_count == 0 ||
            bsearch(&info->recording_id, options->recording_ids, options->recording_count,
                    sizeof(int64_t), compare_recordings)) &&
           has_channel(selection, info->channel, info->stripped_channel, &info->session_id);
}

bool lgn_selection_has_outage(const struct lgn_selection *selection, const struct lgn_gap *gap)
{
    if (selection->options.recording_count > 0)
        return false;
    return lgn_gap_is_of_any_stream(gap) ||
           (lgn_selection_has_stream(selection, gap->stream_id) &&
            has_channel(selection, gap->channel, gap->channel,
                        lgn_gap_names_session(gap) ? &gap->session_id : NULL));
}

static int64_t in_ms(int64_t epoch_ns)
{
    return epoch_ns > 0 ? lgn_max(epoch_ns / LGN_MS, 1) : 0;
}

int64_t lgn_selection_since_ms(const struct lgn_selection *selection)
{
    return in_ms(selection->options.since_epoch_ns);
}

int64_t lgn_selection_until_ms(const struct lgn_selection *selection)
{
    return in_ms(selection->options.until_epoch_ns);
}

int lgn_selection_allows_no_times(const struct lgn_selection *selection, int64_t recording_id)
{
    const struct lgn_reader_options *options = &selection->options;
    const bool merges = options->stream_count > 1 && !(options->flags & LGN_READER_IN_TURN);
    const char *consequence =
        lgn_selection_has_range(selection) ? "no range of time can be found in it; read it whole"
        : options->speed > 0               ? "it has no pace to keep; read it flat out"
        : merges ? "it cannot be merged with other streams; read the recordings in turn "
                   "(--in-turn), or one stream at a time"
                 : NULL;
    if (!consequence)
        return 0;
    return lgn_fail(-ENOTSUP,
                    "recording %" PRId64 " has no arrival times, since Longeron did not record it, "
                    "its index was lost or a stock archive serves it, so %s",
                    recording_id, consequence);
}
