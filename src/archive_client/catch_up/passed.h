/* Remembers where the reader left each of its channel's recordings, which may yet be extended. */
#pragma once

#include "base/bits.h"
#include "base/list.h"
#include "base/map.h"
#include <longeron/archive.h>

/* The stop time of a place with no stop position: the reader was in the recording, or had yet to
 * cross into it. With the second, position 0 says only that it is unread. */
enum { LGN_LEFT_OPEN = -1, LGN_LEFT_UNOPENED = 0 };

/* A recording to read, as it was first seen. */
struct lgn_known_recording {
    int64_t id, start_position, start_epoch_ms;
    int64_t stop_epoch_ms;
    int32_t session_id, initial_term_id, term_length;
    struct lgn_passed_recording left; /* Once it has been passed. */
    bool has_place;                   /* That is so. */
    bool was_read;                    /* By this reader, whose last message was of that session. */
    int32_t read_session_id;
    bool was_left_somewhere; /* By an earlier reader, whose options do not say where. */
    bool is_unwanted;        /* It was passed unread, so it covers no other. */
    bool was_purged;         /* When it was first seen. */
    bool wants_beginning;    /* The reader must be told of what had been purged by then. */
    bool is_owed;            /* It began before that purge, so to be told is to fail. */
    bool is_split; /* It starts in a message, whose fragments before that are at `split`. */
    struct lgn_cursor split;

    /* While it is upcoming or open. */
    struct lgn_cursor queued; /* Where the reader will be, once it has emptied the queue. */
    bool is_open;
    bool is_told;    /* The reader has a place for it, or gets one on leaving it. */
    bool goes_first; /* Among its session's. */
    bool is_ranked;  /* The next two are final. */
    int64_t first_order_ns, last_order_ns;
    int64_t put_off_ns; /* When it was last too early to enter it, or 0. */

    /* From lgn_order_sum_up(). From here on the upcoming have rising ids and no places. */
    bool is_in_tail;
    int64_t rest_ns, rest_of_others_ns; /* Their least first order; and that in other sessions. */
};

struct lgn_known_recording lgn_known_recording_of(const struct lgn_recording_info *info);

static inline bool lgn_is_same_session(const struct lgn_known_recording *a,
                                       const struct lgn_known_recording *b)
{
    return a->session_id == b->session_id && a->initial_term_id == b->initial_term_id;
}

/* How far it had been read when it was passed. */
static inline int64_t lgn_known_end(const struct lgn_known_recording *recording)
{
    return lgn_max(recording->left.cursor.position, recording->left.stop_position);
}

/* Gives the two with the lowest ids, or NULL, among those whose place is known. */
void lgn_known_find_lowest(const struct lgn_list *recordings,
                           const struct lgn_known_recording *lowest[2]);

struct lgn_passed {
    struct lgn_map by_id;
    struct lgn_map by_session; /* The one that got furthest. */
    int64_t highest_id;        /* That the options name. */
    bool tells;                /* The options have an on_pass. */
    struct lgn_list untold;    /* Places for that, oldest first. */
};

int lgn_passed_load(struct lgn_passed *passed, const struct lgn_passed_recording *places,
                    size_t count);
void lgn_passed_remove(struct lgn_passed *passed, int64_t id);
void lgn_passed_free(struct lgn_passed *passed);

int lgn_passed_tell(struct lgn_passed *passed, struct lgn_passed_recording place);

/* Each changes what is known of a recording, and has that told. */
int lgn_passed_add(struct lgn_passed *passed, const struct lgn_known_recording *recording);
int lgn_passed_forget(struct lgn_passed *passed, int64_t id);

/* For a recording of which the options gave only the place. The second is for one that has not
 * changed since. */
void lgn_known_describe(struct lgn_known_recording *recording,
                        const struct lgn_recording_info *info);
int lgn_passed_note_session(struct lgn_passed *passed, struct lgn_known_recording *recording);

/* The passed recording in which the session of `next` was read furthest, or NULL. */
const struct lgn_known_recording *lgn_passed_furthest(const struct lgn_passed *passed,
                                                      const struct lgn_known_recording *next);
