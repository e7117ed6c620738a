#include "archive_client/catch_up/places.h"

/* A place at a start that has moved would hide the purge that the reader is yet to be told of. */
static struct lgn_place place_of(const struct lgn_known_recording *recording)
{
    const int64_t position = recording->queued.position;
    const bool is_unchecked = recording->wants_beginning && position <= recording->start_position;
    return (struct lgn_place){recording->id, is_unchecked ? 0 : position, recording->term_length};
}

void lgn_places_open(struct lgn_places *places, int64_t recording_id)
{
    places->furthest.recording_id = lgn_max(places->furthest.recording_id, recording_id);
}

void lgn_places_leave(struct lgn_places *places, const struct lgn_known_recording *recording)
{
    if (recording->id == places->furthest.recording_id)
        places->furthest =
            (struct lgn_place){recording->id, lgn_known_end(recording), recording->term_length};
}

static int tell_exceptions(struct lgn_places *places, const struct lgn_list *unfinished)
{
    struct lgn_known_recording *recording = NULL;
    LGN_LIST_EACH (recording, unfinished) {
        const bool has_begun = recording->queued.position > recording->start_position;
        if (recording->is_told || recording->was_left_somewhere ||
            (recording->id >= places->furthest.recording_id && !has_begun))
            continue;
        const struct lgn_passed_recording place = {
            {recording->id, place_of(recording).position, recording->queued.start_epoch_ms},
            .stop_position = -1,
            .stop_epoch_ms = has_begun && recording->is_open ? LGN_LEFT_OPEN : LGN_LEFT_UNOPENED};
        const int rc = lgn_passed_tell(places->passed, place);
        if (rc < 0)
            return rc;
        recording->is_told = true;
    }
    return 0;
}

int lgn_places_update(struct lgn_places *places, const struct lgn_list *unfinished)
{
    if (places->passed->tells)
        return unfinished->count > 1 ? tell_exceptions(places, unfinished) : 0;
    const struct lgn_known_recording *lowest[2];
    lgn_known_find_lowest(unfinished, lowest);
    places->has_pair = lowest[0] && lowest[0]->id < places->furthest.recording_id;
    if (!places->has_pair)
        return 0;
    places->low = place_of(lowest[0]);
    places->high = lowest[1] && lowest[1]->id <= places->furthest.recording_id ? place_of(lowest[1])
                                                                               : places->furthest;
    return 0;
}
