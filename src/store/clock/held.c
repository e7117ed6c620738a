#include "store/clock/held.h"

#include <inttypes.h>

#include "base/text.h"
#include "store/clock/dating.h"
#include "store/clock/history_file.h"

int lgn_dated_hold_load(struct lgn_dated_hold *dated, struct lgn_disk *disk)
{
    const int rc = lgn_hold_load(&dated->hold, disk);
    return rc < 0 ? rc : lgn_clock_history_load_to_now(&dated->history, disk);
}

int64_t lgn_held_until(const struct lgn_hold *hold, const struct lgn_clock_history *history,
                       struct lgn_disk *disk, const struct lgn_catalog_entry *entry, int64_t from,
                       int64_t written_ms)
{
    const bool may_be_earlier = hold->count > 0 && from != entry->stop_position;
    return lgn_hold_until(hold, history,
                          may_be_earlier ? lgn_position_date_earliest(disk, history, entry, from)
                                         : written_ms,
                          written_ms);
}

int64_t lgn_held_until_epoch_ms(const struct lgn_clock_history *history, int64_t until_ms)
{
    return until_ms == LGN_HOLD_FOR_EVER ? until_ms
                                         : until_ms + history->spans[history->count - 1].offset_ms;
}

struct inquiry {
    const struct lgn_dated_hold *dated;
    struct lgn_disk *disk;
    struct lgn_catalog_entry entry;
    int64_t until_ms; /* The latest so far. */
};

static struct inquiry inquiry_of(const struct lgn_dated_hold *dated, struct lgn_disk *disk,
                                 const struct lgn_catalog_entry *entry)
{
    return (struct inquiry){dated, disk, *entry, LGN_CLOCK_UNKNOWN};
}

static bool is_held(const struct inquiry *inquiry)
{
    return inquiry->until_ms > lgn_clock_history_now(&inquiry->dated->history);
}

/* Takes [from, to) to be as old as the segment in which it ends. */
static int judge(struct inquiry *inquiry, int64_t from, int64_t to)
{
    const struct lgn_dated_hold *dated = inquiry->dated;
    const struct lgn_catalog_entry *entry = &inquiry->entry;
    int64_t written_ms = 0;
    const int rc = lgn_segment_date(inquiry->disk, &dated->history, entry,
                                    lgn_segment_base(entry, to - 1), to, &written_ms);
    if (rc == 0)
        inquiry->until_ms =
            lgn_max(inquiry->until_ms, lgn_held_until(&dated->hold, &dated->history, inquiry->disk,
                                                      entry, from, written_ms));
    return rc;
}

/* Returns as lgn_held_from(). */
static int64_t judge_each(struct inquiry *inquiry, int64_t from, int64_t to)
{
    const struct lgn_catalog_entry *entry = &inquiry->entry;
    while (from < to) {
        const int64_t end = lgn_min(lgn_segment_base(entry, from) + entry->segment_length, to);
        const int rc = judge(inquiry, from, end);
        if (rc < 0 || is_held(inquiry))
            return rc < 0 ? rc : from;
        from = end;
    }
    return to;
}

int64_t lgn_held_from(const struct lgn_dated_hold *dated, struct lgn_disk *disk,
                      const struct lgn_catalog_entry *entry, int64_t from, int64_t to)
{
    struct inquiry inquiry = inquiry_of(dated, disk, entry);
    return lgn_hold_is_set(&dated->hold) ? judge_each(&inquiry, from, to) : to;
}

static int judge_detached(struct inquiry *inquiry, const struct lgn_segment_list *files)
{
    struct lgn_catalog_entry *entry = &inquiry->entry;
    const int64_t first_base = lgn_segment_base(entry, entry->start_position);
    int rc = 0;
    LGN_SEGMENTS_EACH (listed, files, entry->id) {
        if (rc < 0 || listed->base >= first_base || listed->is_leftover)
            continue;
        entry->start_position = listed->base; /* The index still has its times. */
        rc =
            judge(inquiry, listed->base, lgn_min(listed->last + entry->segment_length, first_base));
    }
    return rc;
}

int lgn_held_check(const struct lgn_dated_hold *dated, struct lgn_disk *disk,
                   const struct lgn_catalog_entry *entry, int64_t from, int64_t to,
                   const struct lgn_segment_list *files)
{
    if (!lgn_hold_is_set(&dated->hold))
        return 0;
    struct inquiry inquiry = inquiry_of(dated, disk, entry);
    /* The end is nearly always the youngest, so a refusal reads little. */
    int64_t rc = from < to ? judge(&inquiry, from, to) : 0;
    if (rc >= 0 && !is_held(&inquiry))
        rc = judge_each(&inquiry, from, to);
    if (rc >= 0 && files)
        rc = judge_detached(&inquiry, files);
    if (!is_held(&inquiry))
        return (int)lgn_min(rc, 0);
    if (dated->hold.is_unknown)
        return lgn_fail(LGN_HELD,
                        "recording %" PRId64 " is held, like all others, because %s/" LGN_HOLD_NAME
                        " is damaged; put back a copy of that file, or delete it, and restart the "
                        "server with --hold",
                        entry->id, disk->path);
    return lgn_fail(LGN_HELD,
                    "recording %" PRId64 " is under the archive's minimum hold; what this would "
                    "remove is held until %s",
                    entry->id,
                    lgn_time_text(lgn_held_until_epoch_ms(&dated->history, inquiry.until_ms)).text);
}
