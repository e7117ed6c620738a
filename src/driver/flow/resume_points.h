/* Where a resuming subscription had got to in each session, and so where its next image starts.
 *
 * Invariant: a session has one point at most. The one noted longest ago makes room for a new one.
 * Thread: the conductor fills the table from the channel, and then it is the receiver's.
 */
#pragma once

#include "wire/udp.h"

enum { LGN_RESUME_POINTS_KEPT = 1024 };

struct lgn_resume_point {
    int32_t session_id, initial_term_id;
    int64_t position;
    int32_t term_length; /* It may be 0 unless `is_end`. */
    bool is_end;         /* The stream ended there. */
    bool is_refused;     /* The sender would not start there. */
};

struct lgn_resume_points {
    int count;
    struct lgn_resume_point points[LGN_RESUME_POINTS_KEPT]; /* The latest is last. */
};

/* From the value of LGN_PARAM_RESUME. Free it with free(). */
int lgn_resume_points_parse(struct lgn_resume_points **table, const char *text);

void lgn_resume_points_note(struct lgn_resume_points *table, struct lgn_resume_point point);

/* Or NULL. */
const struct lgn_resume_point *lgn_resume_points_find(const struct lgn_resume_points *table,
                                                      int32_t session_id);

/* Whether the stream was seen to end at this place. `point` may be NULL. */
bool lgn_resume_point_is_end(const struct lgn_resume_point *point, int32_t term_id,
                             int32_t term_offset);

/* How an image begins. */
struct lgn_join {
    int64_t position;
    int64_t origin; /* LGN_NO_POSITION unless the sender is Longeron. */
    bool resumes;
    bool is_guess; /* A stock publisher may have begun after `position`, so ask it first. */
};

/* At the sender's position. `backlog` is NULL if the setup frame came without one. */
struct lgn_join lgn_join_live(const struct lgn_setup_frame *setup,
                              const struct lgn_backlog *backlog);

/* As far back as is wanted and can be had. `point` may be NULL too. */
struct lgn_join lgn_join_resuming(const struct lgn_setup_frame *setup,
                                  const struct lgn_backlog *backlog,
                                  const struct lgn_resume_point *point);

/* How far behind its position a stock sender answers NAKs. */
static inline int64_t lgn_stock_reach(int32_t term_length)
{
    return term_length / 2 + lgn_max_message(term_length);
}
