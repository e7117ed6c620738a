/* Gives the reader what it needs to resume in every recording.
 *
 * A cursor says that the recordings below its own have been read, and that those above have not. A
 * reader with an on_pass is told of each exception. For one without, the cursor itself holds the
 * two lowest recordings that are unfinished, and stands still while a third is read.
 *
 * Invariant: no cursor, with the places told before it, covers a message that was not queued.
 */
#pragma once

#include "archive_client/catch_up/pair.h"
#include "archive_client/catch_up/passed.h"

/* Zero, with `passed` set, knows of no recording. */
struct lgn_places {
    struct lgn_passed *passed;
    struct lgn_place furthest; /* In the highest recording that has been opened, once it is left. */
    bool has_pair;
    struct lgn_place low, high;
};

/* Call it when a recording is opened or left, or its place moves but for a message. `unfinished`
 * holds a struct lgn_known_recording for each that is open or upcoming. */
int lgn_places_update(struct lgn_places *places, const struct lgn_list *unfinished);

void lgn_places_open(struct lgn_places *places, int64_t recording_id);
void lgn_places_leave(struct lgn_places *places, const struct lgn_known_recording *recording);

/* The third number of the cursor after a message or a gap, or 0 if the cursor is not to move. */
static inline int64_t lgn_places_mark(const struct lgn_places *places,
                                      const struct lgn_known_recording *recording, int64_t own)
{
    if (LGN_LIKELY(!places->has_pair))
        return own;
    const bool is_low = recording->id == places->low.recording_id;
    if (places->high.recording_id - places->low.recording_id > LGN_PAIR_DISTANCE_MAX)
        return is_low ? own : 0;
    if (!is_low && recording->id != places->high.recording_id)
        return 0;
    return lgn_pair_of(recording->id, recording->start_epoch_ms,
                       is_low ? places->high : places->low);
}

/* All of a recording up to there is in the queue for good. */
static inline void lgn_places_move(struct lgn_places *places, struct lgn_known_recording *recording,
                                   int64_t position, int64_t own)
{
    recording->queued = (struct lgn_cursor){recording->id, position, own};
    if (recording->id == places->low.recording_id)
        places->low.position = position;
    if (recording->id == places->high.recording_id)
        places->high.position = position;
}
