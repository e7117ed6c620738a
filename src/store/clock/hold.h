/* The minimum hold: for how long nothing may delete what has been recorded, and the file that keeps
 * that. docs/storage.md has the layout.
 *
 * Invariant: no change to a hold brings forward the time until which a recorded message is held.
 * Thread: any. Loading and saving block.
 */
#pragma once

#include "base/span.h"
#include "store/clock/history.h"
#include "store/format/names.h"

#define LGN_HOLD_NAME LGN_OWN_DIRECTORY "/hold"

/* 100 years. */
#define LGN_HOLD_AGE_MAX_MS (INT64_C(36525) * 86400000)

/* Until when everything is held while the hold is unknown. It is no date to lock an object to. */
#define LGN_HOLD_FOR_EVER INT64_MAX

enum { LGN_HOLD_EARLIER_MAX = 24 };

/* A longer age, which still holds what was recorded up to that reading of the wall clock. */
struct lgn_earlier_hold {
    int64_t ended_ms, age_ms;
};

/* Zero is no hold. This is also its layout, in the file and in the copy protocol. */
struct lgn_hold {
    int64_t age_ms;
    uint32_t is_unknown; /* The file was damaged, here or at the source of this copy. */
    uint32_t count;
    struct lgn_earlier_hold earlier[LGN_HOLD_EARLIER_MAX];
};

static inline bool lgn_hold_is_set(const struct lgn_hold *hold)
{
    return hold->age_ms > 0 || hold->count > 0 || hold->is_unknown;
}

/* Until when something is held that was written from `first_ms` to `last_ms`, all in epoch
 * milliseconds. With no hold that is `last_ms`. `first_ms` matters only if the hold has been
 * shortened, and too early a one is safe. */
int64_t lgn_hold_until_epoch_ms(const struct lgn_hold *hold, int64_t first_ms, int64_t last_ms);

/* The same, in the steady time of `history`. */
int64_t lgn_hold_until(const struct lgn_hold *hold, const struct lgn_clock_history *history,
                       int64_t first_ms, int64_t last_ms);

/* A longer age holds for all data, and a shorter one for what is recorded after `epoch_ms`. An
 * unknown hold stays so. */
void lgn_hold_set_age(struct lgn_hold *hold, int64_t age_ms, int64_t epoch_ms);

/* Makes a copy's hold follow its source's, but with an age of at least `least_ms`. */
void lgn_hold_follow(struct lgn_hold *hold, const struct lgn_hold *source, int64_t least_ms,
                     int64_t epoch_ms);

/* For one from outside. Fails with -EBADMSG, and sets no message. */
int lgn_hold_decode(struct lgn_hold *hold, struct lgn_span bytes);

/* Gives no hold if there is no file, and an unknown one if that is damaged. Fails if it cannot be
 * read, or is of a later version. */
int lgn_hold_load(struct lgn_hold *hold, struct lgn_disk *disk);

/* Replaces the file whole, and durably. */
int lgn_hold_save(const struct lgn_hold *hold, struct lgn_disk *disk);
