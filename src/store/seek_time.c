/* Finds the positions of a range of time, through the index. Blocking.
 *
 * Invariant: a block is left out only if no setting that the clock is known to have had puts it in
 * the range. Between two steps times rise, so each such stretch takes two binary searches.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "store/clock/history_file.h"
#include "store/index/index.h"
#include "store/scan.h"
#include "store/seek.h"

/* Whatever follows that many steps is in every range. */
enum { STRETCHES_MAX = 4096 };

/* The blocks that share a count of steps. */
struct stretch {
    struct lgn_block first, last;
    int64_t from, to; /* With what no block covers on either side. */
};

struct search {
    struct lgn_index index;
    int64_t limit;
    int64_t from, to;                              /* The result so far. */
    struct lgn_clock_history history, own_history; /* The archive's, and the index's. */
    int count;
    struct stretch stretches[STRETCHES_MAX];
};

static int64_t latest_ms(const struct lgn_block *block)
{
    return block->time.time_ns / LGN_MS;
}

static int64_t first_ms(const struct lgn_block *block)
{
    return lgn_block_first_ns(block) / LGN_MS;
}

static int64_t earliest_ms(const struct lgn_block *block)
{
    return lgn_block_earliest_ns(block) / LGN_MS;
}

static bool is_untimed(const struct lgn_block *block)
{
    return block->flags & LGN_BLOCK_UNTIMED;
}

static void include(struct search *search, int64_t from, int64_t to)
{
    from = lgn_max(from, search->index.entry.start_position);
    to = lgn_min(to, search->limit);
    if (from < to) {
        search->from = lgn_min(search->from, from);
        search->to = lgn_max(search->to, to);
    }
}

/* ---- Searching within a stretch ---- */

struct probe {
    int32_t steps;
    bool (*holds)(const struct lgn_block *block, int64_t value); /* For a prefix of the stretch. */
    int64_t value;
};

static bool is_before_ms(const struct lgn_block *block, int64_t epoch_ms)
{
    return latest_ms(block) < epoch_ms;
}

static bool may_be_by_ms(const struct lgn_block *block, int64_t epoch_ms)
{
    return earliest_ms(block) <= epoch_ms;
}

/* Untimed blocks bear the time of the last block that had one, and follow it. */
static bool precedes_untimed(const struct lgn_block *block, int64_t time_ns)
{
    return block->time.time_ns < time_ns || (block->time.time_ns == time_ns && !is_untimed(block));
}

static int is_in_prefix(const struct lgn_block *block, const void *context)
{
    const struct probe *probe = context;
    return block->time.steps != probe->steps ? block->time.steps < probe->steps
                                             : probe->holds(block, probe->value);
}

/* Each returns 0 if the index has no such block. */
static int last_of_prefix(const struct lgn_index *index, struct probe probe,
                          struct lgn_block *block, int64_t *next_slot)
{
    const int rc = lgn_index_search(index, is_in_prefix, &probe, next_slot);
    return rc < 0 ? rc : lgn_index_get(index, *next_slot - 1, block);
}

static int first_from(const struct lgn_index *index, int64_t slot, struct lgn_block *block)
{
    const int64_t count = lgn_index_count(index);
    return count < 0 ? (int)count : lgn_index_next_valid(index, &slot, count, block);
}

/* Where the block's first pass after `epoch_ms` begins, not counting its very first; else -1. */
static int64_t next_pass_after(const struct lgn_block *block, int64_t epoch_ms)
{
    struct lgn_arrival passes[LGN_BLOCK_PASSES_MAX];
    const int count = lgn_block_passes(block, passes);
    for (int i = 1; i < count; i++)
        if (passes[i].time_ns / LGN_MS > epoch_ms)
            return passes[i].position;
    return -1;
}

static int64_t find_from(const struct lgn_index *index, const struct stretch *stretch,
                         int64_t since_ms)
{
    const int32_t steps = stretch->first.time.steps;
    struct lgn_block block = {0};
    int64_t slot = 0;
    int rc = last_of_prefix(index, (struct probe){steps, is_before_ms, since_ms}, &block, &slot);
    struct lgn_block next = {0};
    const int has_next = rc < 0 ? rc : first_from(index, slot, &next);
    if (has_next < 0)
        return has_next;
    if (has_next && next.time.steps == steps && first_ms(&next) < since_ms)
        return lgn_max(next_pass_after(&next, since_ms - 1), next.position);
    /* Untimed blocks may have come at any later time, so go back to before them. */
    if (rc > 0 && block.time.steps == steps && is_untimed(&block))
        rc = last_of_prefix(index, (struct probe){steps, precedes_untimed, block.time.time_ns},
                            &block, &slot);
    return rc < 0 ? rc : rc > 0 ? lgn_block_end(&block) : 0;
}

static int64_t find_to(const struct lgn_index *index, const struct stretch *stretch,
                       int64_t until_ms)
{
    const struct probe probe = {stretch->first.time.steps, may_be_by_ms, until_ms};
    struct lgn_block block = {0};
    int64_t slot = 0;
    int rc = last_of_prefix(index, probe, &block, &slot);
    const int64_t within =
        rc > 0 && block.time.steps == probe.steps ? next_pass_after(&block, until_ms) : -1;
    if (within >= 0)
        return within;
    if (rc >= 0)
        rc = first_from(index, slot, &block);
    return rc < 0 ? rc : rc > 0 ? block.position : INT64_MAX;
}

static bool ends_before(const struct search *search, int number, int64_t epoch_ms)
{
    const struct lgn_block *last = &search->stretches[number].last;
    if (!is_untimed(last))
        return latest_ms(last) < epoch_ms;
    const int64_t next_ms =
        number + 1 < search->count ? first_ms(&search->stretches[number + 1].first) : -1;
    return next_ms >= latest_ms(last) && next_ms < epoch_ms;
}

static int include_stamps(void *context, struct lgn_time_range stamps)
{
    struct search *search = context;
    for (int i = 0; i < search->count; i++) {
        const struct stretch *stretch = &search->stretches[i];
        if (stamps.until_ms < earliest_ms(&stretch->first)) {
            include(search, stretch->from, stretch->first.position);
        } else if (ends_before(search, i, stamps.since_ms)) {
            include(search, lgn_block_end(&stretch->last), stretch->to);
        } else if (stretch->from < search->from || stretch->to > search->to) {
            const int64_t from = find_from(&search->index, stretch, stamps.since_ms);
            const int64_t to = from < 0 ? from : find_to(&search->index, stretch, stamps.until_ms);
            if (to < 0)
                return (int)to;
            include(search, from, to);
        }
    }
    return 0;
}

/* ---- The clock's steps ---- */

static int find_stretches(struct search *search)
{
    const struct lgn_index *index = &search->index;
    struct lgn_block first = {0};
    int64_t from = 0;
    int rc = first_from(index, index->state.first, &first);
    while (rc > 0 && search->count < STRETCHES_MAX) {
        struct stretch *stretch = &search->stretches[search->count++];
        *stretch = (struct stretch){.first = first, .from = from, .to = INT64_MAX};
        int64_t slot = 0;
        rc = last_of_prefix(index, (struct probe){first.time.steps, may_be_by_ms, INT64_MAX},
                            &stretch->last, &slot);
        if (rc == 0)
            stretch->last = first;
        from = lgn_block_end(&stretch->last);
        if (rc >= 0 && (rc = first_from(index, slot, &first)) > 0)
            stretch->to = first.position;
    }
    if (rc > 0 || search->count == 0)
        include(search, from, INT64_MAX);
    return (int)lgn_min(rc, 0);
}

static bool is_known_wrong(const struct search *search, int64_t epoch_ms)
{
    struct lgn_time_range wrong = {0};
    while (lgn_clock_history_next_wrong(&search->history, wrong.since_ms, &wrong))
        if (epoch_ms >= wrong.since_ms && epoch_ms <= wrong.until_ms)
            return true;
    return false;
}

/* The steps that the recorder saw between blocks. These go with the recording into a copy. */
static int include_by_index(struct search *search, struct lgn_time_range range)
{
    struct lgn_clock_history *history = &search->own_history;
    *history = (struct lgn_clock_history){0};
    for (int i = 0; i < search->count; i++) {
        const struct stretch *stretch = &search->stretches[i];
        const int64_t shift_ms = stretch->last.time.shift_ns / LGN_MS;
        const bool is_wrong = is_known_wrong(search, first_ms(&stretch->first));
        const struct lgn_clock_span span = {.flags = is_wrong ? LGN_SPAN_WRONG : 0,
                                            .from_ms = earliest_ms(&stretch->first) - shift_ms,
                                            .to_ms = latest_ms(&stretch->last) - shift_ms,
                                            .offset_ms = shift_ms};
        struct lgn_clock_span *last = history->count ? &history->spans[history->count - 1] : NULL;
        if (last && last->offset_ms == shift_ms) {
            last->from_ms = lgn_min(last->from_ms, span.from_ms);
            last->to_ms = lgn_max(last->to_ms, span.to_ms);
        } else {
            lgn_clock_history_append(history, span);
        }
    }
    return lgn_clock_history_translate(history, range, include_stamps, search);
}

/* The steps that the archive saw include those after the last block. Returns the time now. */
static int64_t read_history(struct search *search, struct lgn_disk *disk)
{
    const struct lgn_clock_reading now = lgn_clock_read(disk);
    const int64_t saves = lgn_clock_history_load(&search->history, disk);
    if (saves < 0 && saves != -EBADMSG)
        return saves;
    if (saves > 0)
        lgn_clock_history_resume(&search->history, now);
    return lgn_max(now.epoch_ms, 0);
}

/* A range with no end would otherwise hold what a clock that was briefly ahead has stamped, and all
 * that follows it, until that time came. */
static int include_as_stamped(struct search *search, struct lgn_time_range range)
{
    struct lgn_time_range wrong;
    int rc = 0;
    while (rc >= 0 && range.until_ms == INT64_MAX &&
           lgn_clock_history_next_wrong(&search->history, range.since_ms, &wrong)) {
        rc = include_stamps(search, (struct lgn_time_range){range.since_ms, wrong.since_ms});
        range.since_ms = wrong.until_ms;
    }
    return rc < 0 ? rc : include_stamps(search, range);
}

/* Whether the block has a reading of this archive's clock, whose steps the history tells. A replica
 * is always an extension, and version 1 held on to the clock's highest reading. */
static bool is_in_history(const struct search *search, const struct lgn_block *block)
{
    const struct lgn_catalog_entry *entry = &search->index.entry;
    return !(block->flags & LGN_BLOCK_MILLISECONDS) && !entry->control_session_id &&
           !entry->correlation_id &&
           lgn_clock_history_date(&search->history, latest_ms(block)) != LGN_CLOCK_UNKNOWN;
}

/* Last blocks that bear a time past the recording's stop, or past the present, had it from a clock
 * that was ahead. They came at any time between the block before them and then. */
static int include_too_late(struct search *search, struct lgn_time_range range, int64_t now_ms)
{
    const int64_t stop_ms = search->index.entry.stop_timestamp;
    const int64_t end_ms = stop_ms < 0 ? now_ms : lgn_min(stop_ms, now_ms);
    if (search->count == 0)
        return 0;
    const struct stretch *stretch = &search->stretches[search->count - 1];
    if (latest_ms(&stretch->last) <= end_ms || range.since_ms > end_ms ||
        is_in_history(search, &stretch->last))
        return 0;
    if (search->count > 1 && range.until_ms < earliest_ms(&stretch[-1].last) &&
        latest_ms(&stretch[-1].last) <= end_ms)
        return 0;
    const int64_t from = find_from(&search->index, stretch, end_ms + 1);
    const int64_t to = from < 0 ? from : find_to(&search->index, stretch, range.until_ms);
    if (to >= 0 && to >= from)
        include(search, from, lgn_block_end(&stretch->last));
    return (int)lgn_min(to, 0);
}

/* ---- Seeking ---- */

static int check_for_times(const struct search *search)
{
    const struct lgn_index *index = &search->index;
    bool has_times =
        search->limit <= index->entry.start_position || index->state.count == LGN_INDEX_GROWING;
    for (int i = 0; i < search->count; i++)
        has_times |= search->stretches[i].last.time.time_ns > 0;
    if (has_times)
        return 0;
    return lgn_fail(-ENODATA,
                    "recording %" PRId64 " has no arrival times, since Longeron did not record "
                    "it or its index was lost; seek by position instead",
                    index->entry.id);
}

static int run_search(struct search *search, struct lgn_disk *disk, struct lgn_time_range range)
{
    int rc = find_stretches(search);
    if (rc < 0 || (rc = check_for_times(search)) < 0)
        return rc;
    const int64_t now_ms = read_history(search, disk);
    if (now_ms < 0)
        return (int)now_ms;
    if ((rc = include_by_index(search, range)) < 0 ||
        (rc = include_as_stamped(search, range)) < 0 ||
        (rc = include_too_late(search, range, now_ms)) < 0)
        return rc;
    return lgn_clock_history_translate(&search->history, range, include_stamps, search);
}

int lgn_store_seek_range(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                         int64_t limit, struct lgn_time_range range, int64_t *from, int64_t *to)
{
    struct search *search = malloc(sizeof *search); /* Not zeroed: most of it is never touched. */
    if (!search)
        return lgn_fail_no_memory();
    search->limit = search->from = limit;
    search->to = lgn_min(entry->start_position, limit);
    search->count = 0;
    int rc = lgn_index_open(&search->index, lgn_store_disk(store), entry, 0);
    if (rc >= 0)
        rc = run_search(search, lgn_store_disk(store), range);
    lgn_index_close(&search->index);
    *from = search->from;
    *to = search->to;
    free(search);
    if (rc < 0 || *from >= *to)
        return (int)lgn_min(rc, 0);
    if ((*from = lgn_seek_first_fragment(store, entry, *from, limit)) < 0)
        return (int)*from;
    /* A message has the time of its last fragment. */
    *to = lgn_seek_first_fragment(store, entry, *to, limit);
    return (int)lgn_min(*to, 0);
}
