#include "store/clock/dating.h"

#include "base/clock.h"
#include "store/index/index.h"
#include "store/segments/segment.h"

#define UNKNOWN LGN_CLOCK_UNKNOWN

/* Each is in steady time, or UNKNOWN if it is missing or cannot be right. */
struct evidence {
    int64_t arrived_ms, modified_ms, started_ms, stopped_ms;
    bool is_lost;
};

/* Gives the stamp of the first block that reaches past `position`, if that begins by then. */
static int read_stamp(struct lgn_disk *disk, const struct lgn_catalog_entry *entry,
                      int64_t position, int64_t *epoch_ms)
{
    struct lgn_index index;
    struct lgn_block block = {0};
    int64_t slot = 0;
    int rc = lgn_index_open(&index, disk, entry, 0);
    if (rc >= 0 && (rc = lgn_index_seek(&index, position, &slot)) >= 0)
        rc = lgn_index_get(&index, slot, &block);
    lgn_index_close(&index);
    if (rc > 0 && block.position <= position && block.time.time_ns > 0 &&
        !(block.flags & LGN_BLOCK_UNTIMED))
        *epoch_ms = block.time.time_ns / LGN_MS;
    return rc == -EMFILE || rc == -ENFILE || rc == -ENOMEM ? rc : 0;
}

int64_t lgn_position_date_earliest(struct lgn_disk *disk, const struct lgn_clock_history *history,
                                   const struct lgn_catalog_entry *entry, int64_t position)
{
    int64_t epoch_ms = UNKNOWN;
    (void)read_stamp(disk, entry, position, &epoch_ms);
    return epoch_ms == UNKNOWN ? UNKNOWN : lgn_clock_history_date_earliest(history, epoch_ms);
}

static int read_arrival(struct lgn_disk *disk, const struct lgn_clock_history *history,
                        const struct lgn_catalog_entry *entry, int64_t end, int64_t *arrived_ms)
{
    int64_t epoch_ms = UNKNOWN;
    const int rc = read_stamp(disk, entry, end - 1, &epoch_ms);
    if (epoch_ms != UNKNOWN)
        *arrived_ms = lgn_clock_history_date(history, epoch_ms);
    return rc;
}

static int64_t weigh(const struct evidence *evidence, const struct lgn_catalog_entry *entry)
{
    /* No file was written before its recording began: a restore has given it that time. */
    const int64_t modified_ms =
        evidence->modified_ms >= evidence->started_ms ? evidence->modified_ms : UNKNOWN;
    const int64_t stopped_ms = evidence->stopped_ms;
    /* A replica bears its source's times, and counts as written when it was copied. That was by its
     * stop, whatever has touched the file since. */
    if (evidence->arrived_ms != UNKNOWN)
        return lgn_max(evidence->arrived_ms, modified_ms == UNKNOWN || stopped_ms == UNKNOWN
                                                 ? lgn_max(modified_ms, stopped_ms)
                                                 : lgn_min(modified_ms, stopped_ms));
    /* A migration can make a file younger than the recording's stop. */
    if (modified_ms != UNKNOWN || stopped_ms != UNKNOWN)
        return modified_ms != UNKNOWN ? modified_ms : stopped_ms;
    /* A lost file must not keep those after it. Anything else was there when the history began. */
    return evidence->is_lost && lgn_entry_is_active(entry) ? UNKNOWN : 0;
}

int lgn_segment_date(struct lgn_disk *disk, const struct lgn_clock_history *history,
                     const struct lgn_catalog_entry *entry, int64_t base, int64_t end,
                     int64_t *written_ms)
{
    struct evidence evidence = {
        .arrived_ms = UNKNOWN,
        .modified_ms = UNKNOWN,
        .started_ms = lgn_clock_history_date(history, entry->start_timestamp),
        .stopped_ms = lgn_entry_is_active(entry)
                          ? UNKNOWN
                          : lgn_clock_history_date(history, entry->stop_timestamp)};
    const int rc = end > entry->start_position
                       ? read_arrival(disk, history, entry, end, &evidence.arrived_ms)
                       : 0;
    if (rc < 0)
        return rc;
    /* A replica is always an extension, so any other recording's times are of this archive. */
    if (evidence.arrived_ms != UNKNOWN && !entry->control_session_id && !entry->correlation_id) {
        *written_ms = evidence.arrived_ms;
        return 0;
    }
    const int64_t modified_ms = lgn_segment_modified_ms(disk, entry->id, base);
    evidence.is_lost = modified_ms == -ENOENT;
    if (modified_ms < 0 && !evidence.is_lost)
        return lgn_fail((int)modified_ms, "cannot tell the age of %s/%s: %s", disk->path,
                        lgn_segment_label(entry->id, base).text, strerror((int)-modified_ms));
    if (modified_ms > 0)
        evidence.modified_ms = lgn_clock_history_date(history, modified_ms);
    *written_ms = weigh(&evidence, entry);
    return 0;
}
