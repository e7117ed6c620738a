/* The public reader. It hands the merge's batches on, cut where an outage or the pace calls for it,
 * and when it follows, looks at the catalog between the merge's rounds.
 *
 * Invariant: a failure is final, and comes after all that precedes it.
 * Thread: its source's.
 */
#include "reader/reader.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "reader/merge/last.h"
#include "reader/merge/merge.h"
#include "reader/source.h"
#include "store/objects/objects.h"

/* Nothing announces growth to a reader, so a follower looks: less often the less it finds. */
#define LOOK_MIN_NS (2 * LGN_MS)
#define LOOK_MAX_NS (50 * LGN_MS)
/* When more publishers are live than it holds replays for, a round costs a server a log for each.
 */
#define LOOK_CROWDED_NS (250 * LGN_MS)
/* Listing the whole catalog may take one part in this many of the time. */
enum { LISTING_SHARE = 20 };

/* Every due time counts from the first message's, so lateness never adds up. */
struct pace {
    bool has_origin;
    int64_t origin_ns, order_ns;
    double elapsed_ns;
};

struct lgn_reader {
    struct lgn_selection selection;
    struct lgn_parts parts;
    struct lgn_crossings crossings;
    struct lgn_last_search *search; /* Until that is over, the merge has not begun. */
    struct lgn_merge merge;
    struct lgn_batch batch; /* What is left of the merge's. */
    struct pace pace;
    int64_t wake_ns; /* What it waits for, or 0 for the merge. */

    int64_t looked_ns, look_interval_ns;
    int64_t listing_due_ns, listing_cost_ns;

    struct lgn_merge_snapshot snapshot; /* The last that it gave out. */

    int outcome; /* Negative once it is over. */
    char outcome_text[LGN_ERROR_TEXT_MAX];
};

/* ---- Following ---- */

static int list_all(struct lgn_reader *reader)
{
    const int64_t began_ns = lgn_monotonic_ns();
    const int rc = lgn_parts_update(&reader->parts);
    /* The quicker of two, since one may have been held up. */
    const int64_t cost_ns = lgn_monotonic_ns() - began_ns;
    reader->listing_due_ns = began_ns + LISTING_SHARE * lgn_min(cost_ns, reader->listing_cost_ns);
    reader->listing_cost_ns = cost_ns;
    const bool is_stale = rc > 0 || (rc == 0 && lgn_crossings_are_stale(&reader->crossings));
    return is_stale ? lgn_crossings_update(&reader->crossings) : rc;
}

static int look(struct lgn_reader *reader)
{
    struct lgn_merge *merge = &reader->merge;
    const bool was_busy = lgn_merge_is_busy(merge);
    const bool is_crowded = merge->inputs.has_read_ahead && reader->parts.catalog->archive;
    merge->inputs.has_read_ahead = false;
    int rc = lgn_merge_before_look(merge);
    if (rc == 0 && (lgn_monotonic_ns() >= reader->listing_due_ns ||
                    (rc = lgn_parts_update_active(&reader->parts)) > 0))
        rc = list_all(reader);
    if (rc < 0 || (rc = lgn_merge_after_look(merge)) < 0)
        return rc;

    const int64_t soon_ns =
        lgn_max(LOOK_MIN_NS, lgn_min(LISTING_SHARE * reader->listing_cost_ns, LOOK_MAX_NS / 2));
    reader->look_interval_ns =
        is_crowded ? LOOK_CROWDED_NS
        : was_busy || lgn_merge_is_busy(merge)
            ? soon_ns
            : lgn_min(2 * reader->look_interval_ns + LOOK_MIN_NS, LOOK_MAX_NS);
    reader->looked_ns = lgn_monotonic_ns();
    return 0;
}

/* Returns 1 once the next round has begun. */
static int end_round(struct lgn_reader *reader)
{
    const bool follows = reader->selection.options.flags & LGN_READER_FOLLOW;
    int rc = lgn_merge_is_busy(&reader->merge)
                 ? 0
                 : lgn_crossings_meet_outages(&reader->crossings, INT64_MAX);
    if (rc < 0 || !follows)
        return rc < 0 ? rc : lgn_fail(-ENODATA, "the read is complete");
    reader->wake_ns = reader->looked_ns + reader->look_interval_ns;
    if (lgn_monotonic_ns() < reader->wake_ns)
        return 0;
    return (rc = look(reader)) < 0 ? rc : 1;
}

/* ---- Cutting a batch ---- */

/* Returns how many messages precede the next outage, having met any before the first. */
static int count_before_outage(struct lgn_reader *reader)
{
    const struct lgn_batch *batch = &reader->batch;
    if (lgn_crossings_next_outage_ms(&reader->crossings) == INT64_MAX)
        return batch->count;
    const int rc =
        lgn_crossings_meet_outages(&reader->crossings, batch->messages[0].time_ns / LGN_MS - 1);
    const int64_t outage_ms = lgn_crossings_next_outage_ms(&reader->crossings);
    int count = 1;
    while (count < batch->count && batch->messages[count].time_ns / LGN_MS <= outage_ms)
        count++;
    return rc < 0 ? rc : count;
}

static int count_due(struct lgn_reader *reader, int most)
{
    const struct lgn_reader_options *options = &reader->selection.options;
    struct pace *pace = &reader->pace;
    const int64_t now_ns = lgn_monotonic_ns();
    for (int i = 0; i < most; i++) {
        const int64_t order_ns = reader->batch.order_ns[i];
        if (order_ns == LGN_NO_TIME)
            continue;
        if (!pace->has_origin)
            *pace = (struct pace){true, now_ns, order_ns, 0};
        const double gap_ns =
            order_ns > pace->order_ns ? (double)((uint64_t)order_ns - (uint64_t)pace->order_ns) : 0;
        const double delay_ns = (pace->elapsed_ns + gap_ns) / options->speed;
        reader->wake_ns = delay_ns >= 0x1p62 ? INT64_MAX : pace->origin_ns + (int64_t)delay_ns;
        if (reader->wake_ns > now_ns)
            return i;
        pace->elapsed_ns += gap_ns;
        if (gap_ns > 0 || options->flags & LGN_READER_IN_TURN)
            pace->order_ns = order_ns;
    }
    return most;
}

/* Returns 1 once the merge has begun, or 0 to give the caller a turn. */
static int search_for_last(struct lgn_reader *reader)
{
    reader->wake_ns = lgn_monotonic_ns() + LGN_CANCEL_CHECK_NS;
    int rc;
    while ((rc = lgn_last_search_step(reader->search)) == -EINPROGRESS)
        if (lgn_monotonic_ns() >= reader->wake_ns)
            return 0;
    if (rc < 0)
        return rc;
    lgn_last_search_close(reader->search);
    reader->search = NULL;
    return (rc = lgn_merge_init(&reader->merge, &reader->parts, &reader->crossings)) < 0 ? rc : 1;
}

/* Returns how many of the batch can go now, 0 to wait, or a failure. */
static int advance(struct lgn_reader *reader)
{
    int rc = reader->search ? search_for_last(reader) : 1;
    while (rc > 0 && reader->batch.count == 0) {
        reader->wake_ns = 0;
        if ((rc = lgn_merge_next(&reader->merge, &reader->batch)) == -ENODATA)
            rc = end_round(reader);
    }
    if (rc <= 0 || (rc = count_before_outage(reader)) < 0)
        return rc;
    return reader->selection.options.speed > 0 ? count_due(reader, rc) : rc;
}

static void wait_for_more(struct lgn_reader *reader, int64_t timeout_ns)
{
    if (reader->wake_ns == 0) {
        lgn_merge_wait(&reader->merge, timeout_ns);
        return;
    }
    const int64_t nap_ns = lgn_min(reader->wake_ns - lgn_monotonic_ns(), LGN_SECOND);
    lgn_sleep_ns(lgn_max(lgn_min(nap_ns, timeout_ns), 0));
    /* An archive ends a session that nobody reads. If it has, the next request says so. */
    if (reader->parts.catalog->archive)
        lgn_archive_poll(reader->parts.catalog->archive);
}

/* ---- The public calls ---- */

static void close_replays(struct lgn_reader *reader)
{
    lgn_last_search_close(reader->search);
    reader->search = NULL;
    lgn_merge_free(&reader->merge);
}

static void note_given(struct lgn_reader *reader, int count)
{
    const struct lgn_recorded_message *messages = reader->batch.messages;
    for (int i = 0; i < count; i++)
        if (i + 1 == count || messages[i + 1].recording_id != messages[i].recording_id)
            ((struct lgn_part *)lgn_map_get(&reader->parts.by_id, messages[i].recording_id))
                ->given = messages[i].position;
}

int lgn_reader_next(struct lgn_reader *reader, const struct lgn_recorded_message **messages,
                    int64_t timeout_ns)
{
    *messages = NULL;
    if (reader->outcome < 0)
        return lgn_fail(reader->outcome, "%s", reader->outcome_text);
    int count;
    for (int64_t deadline_ns = 0; (count = advance(reader)) == 0;) {
        const int64_t now_ns = lgn_monotonic_ns();
        if (deadline_ns == 0)
            deadline_ns = lgn_add_saturating(now_ns, lgn_max(timeout_ns, 0));
        if (now_ns >= deadline_ns)
            return 0;
        wait_for_more(reader, deadline_ns - now_ns);
    }
    if (count < 0) {
        lgn_format(reader->outcome_text, sizeof reader->outcome_text, "%s", lgn_errmsg());
        close_replays(reader); /* Others may be waiting for them. */
        return reader->outcome = lgn_fail(count, "%s", reader->outcome_text);
    }
    if (reader->selection.options.flags & LGN_READER_FOLLOW)
        note_given(reader, count);
    struct lgn_batch *batch = &reader->batch;
    *messages = batch->messages;
    *batch =
        (struct lgn_batch){batch->messages + count, batch->order_ns + count, batch->count - count};
    return count;
}

/* A late join is judged by whether its stream has had messages. */
static int note_begun_streams(struct lgn_reader *reader)
{
    int rc = 0;
    struct lgn_part *part = NULL;
    LGN_LIST_EACH (part, &reader->parts.all)
        if (rc == 0 && part->began_stream)
            rc = lgn_crossings_deliver_from(&reader->crossings, part);
    return rc;
}

static int begin(struct lgn_reader *reader, const struct lgn_reader_options *options)
{
    int rc = lgn_selection_init(&reader->selection, options);
    if (rc >= 0 && reader->selection.options.flags & LGN_READER_FOLLOW &&
        lgn_is_object_url(reader->parts.catalog->directory))
        return lgn_fail(-EINVAL, "a tier is read as it stands, and gives nothing new; read it "
                                 "without following, or follow its server");
    options = &reader->selection.options;
    if (rc < 0 || (rc = lgn_merge_snapshot_load(&reader->parts.snapshot, options->snapshot)) < 0 ||
        (rc = lgn_parts_update(&reader->parts)) < 0 ||
        (rc = lgn_crossings_update(&reader->crossings)) < 0 ||
        (rc = note_begun_streams(reader)) < 0)
        return rc;
    return options->flags & LGN_READER_LAST
               ? lgn_last_search_open(&reader->search, &reader->parts, &reader->crossings,
                                      options->last)
               : lgn_merge_init(&reader->merge, &reader->parts, &reader->crossings);
}

int lgn_reader_open(struct lgn_reader **reader, struct lgn_source *source,
                    const struct lgn_reader_options *options)
{
    struct lgn_reader *opened = calloc(1, sizeof *opened);
    *reader = NULL;
    if (!opened)
        return lgn_fail_no_memory();
    opened->parts =
        (struct lgn_parts){.catalog = &source->catalog, .selection = &opened->selection};
    opened->crossings.parts = &opened->parts;
    const int rc = begin(opened, options);
    if (rc < 0)
        lgn_reader_close(opened);
    else
        *reader = opened;
    return rc;
}

void lgn_reader_close(struct lgn_reader *reader)
{
    if (!reader)
        return;
    close_replays(reader);
    lgn_crossings_free(&reader->crossings);
    lgn_parts_free(&reader->parts);
    lgn_selection_free(&reader->selection);
    lgn_merge_snapshot_free(&reader->snapshot);
    free(reader);
}

const struct lgn_gap *lgn_reader_gap(const struct lgn_reader *reader)
{
    return reader->outcome == -ENOLINK ? reader->crossings.failed_at : NULL;
}

int lgn_reader_snapshot(struct lgn_reader *reader, struct lgn_bytes *snapshot)
{
    *snapshot = (struct lgn_bytes){0};
    const uint64_t both = LGN_READER_FOLLOW | LGN_READER_LAST;
    if ((reader->selection.options.flags & both) == both)
        return lgn_fail(-ENOTSUP,
                        "a follower of the last messages has no snapshot; begin it at a time");
    int64_t outage_ms = INT64_MIN;
    const struct lgn_gap *outage = NULL;
    LGN_LIST_EACH (outage, &reader->crossings.outages)
        outage_ms = lgn_max(outage_ms, outage->since_epoch_ms);
    const int rc = lgn_parts_take_snapshot(&reader->parts, outage_ms, &reader->snapshot);
    if (rc == 0)
        *snapshot = (struct lgn_bytes){reader->snapshot.image, reader->snapshot.length};
    return rc;
}

int64_t lgn_reader_remaining(const struct lgn_reader *reader)
{
    if (reader->outcome < 0)
        return 0;
    int64_t remaining = reader->search ? 0 : lgn_merge_remaining(&reader->merge);
    for (size_t i = 0; reader->search && i < reader->parts.all.count; i++) {
        const struct lgn_part *part = reader->parts.all.items[i];
        remaining += part->to - part->from;
    }
    for (int i = 0; i < reader->batch.count; i++)
        remaining += LGN_FRAME_HEADER + (int64_t)reader->batch.messages[i].length;
    return remaining;
}

int32_t lgn_reader_term_length(const struct lgn_reader *reader)
{
    return reader->parts.term_length;
}
