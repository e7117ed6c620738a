#include "driver/flow/resume_points.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/parse.h"
#include "wire/recorder_channel.h"
#include "wire/uri.h"

static bool take_number(char **rest, int64_t least, int64_t most, int64_t *value)
{
    const char *text = strsep(rest, ":");
    return text && lgn_parse_integer(text, value) == 0 && *value >= least && *value <= most;
}

static bool parse_point(struct lgn_resume_points *table, char *text)
{
    int64_t session_id = 0, initial_term_id = 0, position = 0, term_bits = 0;
    if (!take_number(&text, INT32_MIN, INT32_MAX, &session_id) ||
        !take_number(&text, INT32_MIN, INT32_MAX, &initial_term_id) ||
        !take_number(&text, 0, INT64_MAX, &position) ||
        (text && !take_number(&text, 16, 30, &term_bits)) || text ||
        position % LGN_FRAME_HEADER != 0)
        return false;
    lgn_resume_points_note(table,
                           (struct lgn_resume_point){.session_id = (int32_t)session_id,
                                                     .initial_term_id = (int32_t)initial_term_id,
                                                     .position = position,
                                                     .term_length = term_bits ? 1 << term_bits : 0,
                                                     .is_end = term_bits != 0});
    return true;
}

int lgn_resume_points_parse(struct lgn_resume_points **table, const char *text)
{
    struct lgn_resume_points *parsed = calloc(1, sizeof *parsed);
    if (!parsed)
        return lgn_fail_no_memory();
    char copy[LGN_URI_MAX + 1];
    bool is_sound = lgn_span_copy(lgn_span_of(text), copy, sizeof copy);
    char *rest = strcmp(text, "none") == 0 ? NULL : copy;
    for (int count = 0; is_sound && rest; count++)
        is_sound = count < LGN_RESUME_POINTS_MAX && parse_point(parsed, strsep(&rest, ","));
    if (is_sound) {
        *table = parsed;
        return 0;
    }
    free(parsed);
    return lgn_fail(-EINVAL,
                    LGN_PARAM_RESUME "=%.80s is not allowed; use none, or up to %d of "
                                     "SESSION:INITIAL_TERM_ID:POSITION with commas between, each "
                                     "position a multiple of 32",
                    text, LGN_RESUME_POINTS_MAX);
}

const struct lgn_resume_point *lgn_resume_points_find(const struct lgn_resume_points *table,
                                                      int32_t session_id)
{
    for (int i = table->count - 1; i >= 0; i--)
        if (table->points[i].session_id == session_id)
            return &table->points[i];
    return NULL;
}

void lgn_resume_points_note(struct lgn_resume_points *table, struct lgn_resume_point point)
{
    const struct lgn_resume_point *old = lgn_resume_points_find(table, point.session_id);
    if (old || table->count == LGN_RESUME_POINTS_KEPT) {
        const ptrdiff_t index = old ? old - table->points : 0;
        table->count--;
        memmove(&table->points[index], &table->points[index + 1],
                (size_t)(table->count - index) * sizeof point);
    }
    table->points[table->count++] = point;
}

bool lgn_resume_point_is_end(const struct lgn_resume_point *point, int32_t term_id,
                             int32_t term_offset)
{
    return point && point->is_end &&
           point->position == lgn_position(lgn_terms_of(point->initial_term_id, point->term_length),
                                           term_id, term_offset);
}

struct lgn_join lgn_join_live(const struct lgn_setup_frame *setup,
                              const struct lgn_backlog *backlog)
{
    return (struct lgn_join){.position = lgn_setup_position(setup),
                             .origin = backlog ? backlog->origin : LGN_NO_POSITION};
}

/* A session id can be used again, by a publication that has nothing to do with the point. */
static bool belongs(const struct lgn_resume_point *point, const struct lgn_setup_frame *setup)
{
    const int64_t position = lgn_setup_position(setup);
    return point && point->initial_term_id == setup->initial_term_id &&
           (point->is_end ? point->position == position : point->position <= position);
}

struct lgn_join lgn_join_resuming(const struct lgn_setup_frame *setup,
                                  const struct lgn_backlog *backlog,
                                  const struct lgn_resume_point *point)
{
    struct lgn_join join = lgn_join_live(setup, backlog);
    join.resumes = true;
    if (!belongs(point, setup))
        point = NULL;
    if (point && point->is_refused)
        return join;

    const int64_t oldest =
        backlog ? backlog->oldest : join.position - lgn_stock_reach(setup->term_length);
    const int64_t term_start = join.position - setup->term_offset;
    if (point && point->position >= oldest) {
        join.position = point->position;
    } else if (backlog) {
        join.position = !point && backlog->origin == oldest ? oldest : backlog->start;
    } else if (term_start >= oldest) {
        join.is_guess = !point && term_start < join.position;
        join.position = term_start;
    }
    return join;
}
