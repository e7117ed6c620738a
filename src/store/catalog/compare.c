#include "store/catalog/compare.h"

#include "store/read/tail.h"
#include "wire/uri.h"

static int64_t bytes_differing(const void *a, const void *b, size_t length)
{
    int64_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += ((const uint8_t *)a)[i] != ((const uint8_t *)b)[i];
    return count;
}

static int64_t span_distance(struct lgn_span a, struct lgn_span b)
{
    return a.length == b.length ? bytes_differing(a.bytes, b.bytes, a.length) : 2;
}

int64_t lgn_entry_distance(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b)
{
    return bytes_differing(a, b, LGN_ENTRY_FIXED) +
           span_distance(a->stripped_channel, b->stripped_channel) +
           span_distance(a->original_channel, b->original_channel) +
           span_distance(a->source_identity, b->source_identity);
}

/* Only replication into an empty recording changes these. */
static int identity_differences(const struct lgn_catalog_entry *a,
                                const struct lgn_catalog_entry *b)
{
    return (a->id != b->id) + (a->start_timestamp != b->start_timestamp) +
           (a->initial_term_id != b->initial_term_id) + (a->segment_length != b->segment_length) +
           (a->term_length != b->term_length) + (a->mtu != b->mtu) +
           (a->stream_id != b->stream_id) +
           !lgn_span_equals(a->source_identity, b->source_identity);
}

static bool has_same_request(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b)
{
    return a->correlation_id == b->correlation_id && a->control_session_id == b->control_session_id;
}

bool lgn_entry_has_same_end(const struct lgn_catalog_entry *a, const struct lgn_catalog_entry *b)
{
    return identity_differences(a, b) == 0 && has_same_request(a, b) &&
           a->session_id == b->session_id && a->stop_position == b->stop_position &&
           a->stop_timestamp == b->stop_timestamp;
}

static bool is_empty(const struct lgn_catalog_entry *entry)
{
    return entry->stop_position == entry->start_position;
}

static int has_first_frame(struct lgn_archive_files *archive, const struct lgn_catalog_entry *entry)
{
    return is_empty(entry) ? 0 : lgn_segment_has_frame(archive->disk, entry, entry->start_position);
}

int lgn_has_segments(struct lgn_archive_files *archive, const struct lgn_catalog_entry *entry,
                     int64_t from, int64_t to)
{
    int rc = 1;
    for (int64_t base = lgn_segment_base(entry, from); rc > 0 && base < to;
         base += entry->segment_length)
        rc = lgn_segment_exists(archive->disk, entry->id, base);
    return rc;
}

static int data_ends_at_stop_of(struct lgn_archive_files *archive,
                                const struct lgn_catalog_entry *copy)
{
    struct lgn_catalog_entry active = *copy;
    active.stop_position = active.stop_timestamp = LGN_STILL_ACTIVE;
    struct lgn_tail tail;
    const int rc = lgn_tail_find(&tail, archive->disk, &active, &archive->segments, NULL);
    return rc < 0 ? rc : tail.end == copy->stop_position;
}

/* ---- What stock can do ---- */

/* Replication overwrites an empty recording's entry with any other. It may have emptied it first,
 * or an index may be left from another recording with this id. */
static int could_be_another(struct lgn_archive_files *archive,
                            const struct lgn_catalog_entry *entry,
                            const struct lgn_catalog_entry *before)
{
    if (archive->is_undisturbed || entry->start_timestamp == before->start_timestamp ||
        identity_differences(entry, before) < 2)
        return 0;
    return is_empty(entry) || lgn_entry_is_active(entry) ? 1 : has_first_frame(archive, entry);
}

/* An extension sets the request's ids and the session id, and the stop that follows it a new time.
 * Aeron's ArchiveTool sets a time too, when it moves a stop. */
static bool could_be_extension(const struct lgn_catalog_entry *entry,
                               const struct lgn_catalog_entry *before)
{
    const bool has_new_time = entry->stop_timestamp != before->stop_timestamp;
    if (!has_same_request(entry, before))
        return has_new_time || lgn_entry_is_active(entry);
    if (entry->session_id != before->session_id)
        return false;
    if (lgn_entry_is_active(entry))
        return lgn_entry_is_active(before) && !has_new_time;
    return !has_new_time || entry->stop_position != before->stop_position;
}

/* Detaching moves the start to a segment's base; attaching, to a frame with none before it. Either
 * may flip a single bit and touch no file, so then only the absence of stock shows damage. */
static int could_be_start(struct lgn_archive_files *archive, const struct lgn_catalog_entry *entry,
                          const struct lgn_catalog_entry *before)
{
    const int64_t start = entry->start_position, old_start = before->start_position;
    const int64_t base = lgn_segment_base(before, start);
    if (start == old_start)
        return 1;
    if (start > old_start) {
        const int rc = archive->is_undisturbed
                           ? lgn_has_segments(archive, before, old_start, old_start + 1)
                           : 0;
        return rc < 0 ? rc : start == base && rc == 0;
    }
    if (archive->is_undisturbed || base < 0)
        return 0;
    const int64_t first =
        lgn_segment_find_frame(archive->disk, before, base, base + before->term_length);
    return first < 0 ? (int)first : first == start;
}

static bool has_same_value(const struct lgn_uri *a, const struct lgn_uri *b, const char *key)
{
    return lgn_span_equals(lgn_span_of(lgn_uri_get(a, key)), lgn_span_of(lgn_uri_get(b, key)));
}

/* Updating a channel parses it, and makes the stripped one from it. */
static bool could_be_channels(const struct lgn_archive_files *archive,
                              const struct lgn_catalog_entry *entry,
                              const struct lgn_catalog_entry *before)
{
    const int64_t in_stripped = span_distance(entry->stripped_channel, before->stripped_channel);
    const int64_t in_original = span_distance(entry->original_channel, before->original_channel);
    if (in_stripped == 0 && in_original == 0)
        return true;
    if ((in_stripped == 1 && in_original == 0) ||
        (archive->is_undisturbed && (in_stripped == 0 || in_original == 0)))
        return false;
    struct lgn_uri stripped, original;
    return lgn_uri_parse(&stripped, entry->stripped_channel) >= 0 &&
           lgn_uri_parse(&original, entry->original_channel) >= 0 &&
           stripped.media == original.media && has_same_value(&stripped, &original, "endpoint") &&
           has_same_value(&stripped, &original, "control");
}

int lgn_could_be_stocks_change(struct lgn_archive_files *archive,
                               const struct lgn_catalog_entry *entry,
                               const struct lgn_catalog_entry *before)
{
    const bool is_slight = lgn_entry_distance(entry, before) == 1;
    if (is_empty(before) && !is_slight && !archive->is_undisturbed)
        return 1;
    if (identity_differences(entry, before) > 0)
        return could_be_another(archive, entry, before);
    if (!could_be_extension(entry, before) || !could_be_channels(archive, entry, before) ||
        (!has_same_request(entry, before) && is_slight))
        return 0;
    int rc = could_be_start(archive, entry, before);
    if (rc <= 0 || entry->stop_position == before->stop_position || lgn_entry_is_active(entry) ||
        lgn_entry_is_active(before))
        return rc;
    rc = data_ends_at_stop_of(archive, before);
    return rc < 0 ? rc : !rc;
}

/* ---- A catalog that is older than the other files ---- */

/* The stop only ever moves up: a copy that has less could as well be the older, beside segments
 * that lack what was recorded since. */
int lgn_is_copy_later(struct lgn_archive_files *archive, const struct lgn_catalog_entry *entry,
                      const struct lgn_catalog_entry *copy)
{
    int rc = 0;
    if (identity_differences(entry, copy) > 0) {
        rc = has_first_frame(archive, entry);
        return rc != 0 ? (int)lgn_min(rc, 0) : has_first_frame(archive, copy);
    }
    if (lgn_entry_is_active(entry)) {
        if (lgn_entry_is_active(copy) || !has_same_request(entry, copy))
            return 0;
        rc = lgn_segment_has_frame(archive->disk, copy, copy->stop_position);
        return rc < 0 ? rc : !rc;
    }
    if (!lgn_entry_is_active(copy) && copy->stop_position <= entry->stop_position)
        return 0;
    rc = lgn_segment_has_frame(archive->disk, copy,
                               lgn_max(entry->stop_position, copy->start_position));
    /* A truncation keeps the stop time, and stock's may have been cut off while it erased. */
    if (rc > 0 && copy->stop_timestamp == entry->stop_timestamp)
        rc = data_ends_at_stop_of(archive, copy);
    return rc;
}
