/* Finds what a hold keeps of a recording.
 *
 * Invariant: each segment is judged by its own age, since a migration can put a young one anywhere.
 * Thread: any. It blocks.
 */
#pragma once

#include "store/clock/hold.h"
#include "store/entry.h"
#include "store/segments/list.h"

/* The failure of a deletion that the hold forbids. */
#define LGN_HELD (-ETIME)

/* A hold at one moment, which is the history's last reading. */
struct lgn_dated_hold {
    struct lgn_hold hold;
    struct lgn_clock_history history;
};

/* For a program that keeps neither. */
int lgn_dated_hold_load(struct lgn_dated_hold *dated, struct lgn_disk *disk);

/* Until when the messages from `from` on are held, in steady time, if the last of them was written
 * at `written_ms`. */
int64_t lgn_held_until(const struct lgn_hold *hold, const struct lgn_clock_history *history,
                       struct lgn_disk *disk, const struct lgn_catalog_entry *entry, int64_t from,
                       int64_t written_ms);

/* Where the first held segment of [from, to) begins within that, or else `to`. */
int64_t lgn_held_from(const struct lgn_dated_hold *dated, struct lgn_disk *disk,
                      const struct lgn_catalog_entry *entry, int64_t from, int64_t to);

/* Fails with LGN_HELD, and says until when, if anything in [from, to) is held, or any of the
 * recording's detached segments in `files`, which may be NULL. */
int lgn_held_check(const struct lgn_dated_hold *dated, struct lgn_disk *disk,
                   const struct lgn_catalog_entry *entry, int64_t from, int64_t to,
                   const struct lgn_segment_list *files);

/* What the wall clock will read at that steady time, if it makes no step. */
int64_t lgn_held_until_epoch_ms(const struct lgn_clock_history *history, int64_t until_ms);
