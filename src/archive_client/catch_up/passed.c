#include "archive_client/catch_up/passed.h"

#include <stdlib.h>

#include "base/error.h"
#include "wire/frame.h"

struct lgn_known_recording lgn_known_recording_of(const struct lgn_recording_info *info)
{
    return (struct lgn_known_recording){.id = info->recording_id,
                                        .start_position = info->start_position,
                                        .start_epoch_ms = info->start_epoch_ms,
                                        .stop_epoch_ms = info->stop_epoch_ms,
                                        .session_id = info->session_id,
                                        .initial_term_id = info->initial_term_id,
                                        .term_length = info->term_length};
}

void lgn_known_describe(struct lgn_known_recording *recording,
                        const struct lgn_recording_info *info)
{
    const struct lgn_known_recording given = *recording;
    *recording = lgn_known_recording_of(info);
    recording->left = given.left;
    recording->has_place = given.has_place;
    recording->is_told = given.is_told;
}

void lgn_known_find_lowest(const struct lgn_list *recordings,
                           const struct lgn_known_recording *lowest[2])
{
    lowest[0] = lowest[1] = NULL;
    const struct lgn_known_recording *recording = NULL;
    LGN_LIST_EACH (recording, recordings) {
        if (recording->was_left_somewhere || (lowest[1] && lowest[1]->id < recording->id))
            continue;
        const bool is_lowest = !lowest[0] || recording->id < lowest[0]->id;
        lowest[1] = is_lowest ? lowest[0] : recording;
        lowest[0] = is_lowest ? recording : lowest[0];
    }
}

static int64_t session_key(const struct lgn_known_recording *recording)
{
    return lgn_map_key(recording->session_id, recording->initial_term_id);
}

int lgn_passed_note_session(struct lgn_passed *passed, struct lgn_known_recording *recording)
{
    const struct lgn_known_recording *other =
        lgn_map_get(&passed->by_session, session_key(recording));
    return recording->is_unwanted || (other && lgn_known_end(other) > lgn_known_end(recording))
               ? 0
               : lgn_map_put(&passed->by_session, session_key(recording), recording);
}

static int keep(struct lgn_passed *passed, const struct lgn_known_recording *recording)
{
    struct lgn_known_recording *kept = malloc(sizeof *kept);
    if (!kept || lgn_map_put(&passed->by_id, recording->id, kept) < 0) {
        free(kept);
        return lgn_fail_no_memory();
    }
    *kept = *recording;
    return kept->start_epoch_ms ? lgn_passed_note_session(passed, kept) : 0;
}

void lgn_passed_remove(struct lgn_passed *passed, int64_t id)
{
    struct lgn_known_recording *recording = lgn_map_remove(&passed->by_id, id);
    if (recording && lgn_map_get(&passed->by_session, session_key(recording)) == recording)
        lgn_map_remove(&passed->by_session, session_key(recording));
    free(recording);
}

int lgn_passed_load(struct lgn_passed *passed, const struct lgn_passed_recording *places,
                    size_t count)
{
    int rc = 0;
    for (const struct lgn_passed_recording *place = places; rc == 0 && count-- > 0; place++) {
        const int64_t id = place->cursor.recording_id;
        lgn_passed_remove(passed, id);
        if (id < 0 || place->cursor.position < -1 ||
            (place->cursor.position > 0 && place->cursor.position % LGN_FRAME_HEADER != 0))
            rc = lgn_fail(-EINVAL, "a passed recording's id or position is impossible; give what "
                                   "on_pass was given");
        else if (place->cursor.position >= 0)
            rc = keep(passed, &(struct lgn_known_recording){
                                  .id = id, .left = *place, .has_place = true, .is_told = true});
        passed->highest_id = lgn_max(passed->highest_id, id);
    }
    return rc;
}

void lgn_passed_free(struct lgn_passed *passed)
{
    void *item = NULL;
    LGN_MAP_EACH (item, &passed->by_id)
        free(item);
    lgn_map_free(&passed->by_id);
    lgn_map_free(&passed->by_session);
    lgn_list_free_all(&passed->untold);
}

int lgn_passed_tell(struct lgn_passed *passed, struct lgn_passed_recording place)
{
    if (!passed->tells)
        return 0;
    struct lgn_passed_recording *copy = lgn_list_push_new(&passed->untold, sizeof *copy);
    if (!copy)
        return lgn_fail_no_memory();
    *copy = place;
    return 0;
}

int lgn_passed_add(struct lgn_passed *passed, const struct lgn_known_recording *recording)
{
    const int rc = lgn_passed_tell(passed, recording->left);
    lgn_passed_remove(passed, recording->id);
    return rc < 0 ? rc : keep(passed, recording);
}

int lgn_passed_forget(struct lgn_passed *passed, int64_t id)
{
    lgn_passed_remove(passed, id);
    return lgn_passed_tell(
        passed, (struct lgn_passed_recording){.cursor = {.recording_id = id, .position = -1}});
}

const struct lgn_known_recording *lgn_passed_furthest(const struct lgn_passed *passed,
                                                      const struct lgn_known_recording *next)
{
    return lgn_map_get(&passed->by_session, session_key(next));
}
