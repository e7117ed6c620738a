#include "driver/flow/gaps.h"

#include <math.h>

#include "base/assert.h"
#include "base/clock.h"

enum { PROMPT_ASKS = 2, DOUBLINGS_MAX = 16, SMOOTHING = 8 };

static const int64_t REPAIR_MAX_NS = 200 * LGN_MS;
static const int64_t SLOWEST_RETRY_NS = 50 * LGN_MS;

void lgn_gaps_init(struct lgn_gaps *gaps, const struct lgn_nak_config *config, int32_t term_length,
                   int64_t join_position)
{
    /* Field by field, so that the table's pages stay untouched until there is loss. */
    gaps->highest = join_position;
    gaps->next_due_ns = INT64_MAX;
    gaps->config = *config;
    gaps->random = (struct lgn_random){config->seed};
    gaps->term_length = term_length;
    gaps->repair_ns = 0;
    gaps->count = 0;
}

/* Most draws fall late, so few of a group's receivers ask before the first one is answered. */
static int64_t draw_backoff_ns(struct lgn_gaps *gaps)
{
    const double lambda = 1 + log((double)lgn_max(gaps->config.group_size, 1));
    const double share = log1p(lgn_random_fraction(&gaps->random) * expm1(lambda)) / lambda;
    return (int64_t)((double)gaps->config.max_backoff_ns * share);
}

static int64_t first_delay_ns(struct lgn_gaps *gaps)
{
    return gaps->config.group ? draw_backoff_ns(gaps) : gaps->config.delay_ns;
}

/* Long enough for an answer to come, and ever longer while none does. */
static int64_t retry_delay_ns(struct lgn_gaps *gaps, int32_t times_asked)
{
    const int64_t least_ns = gaps->config.group ? draw_backoff_ns(gaps) : gaps->config.retry_ns;
    const int64_t usual_ns = lgn_max(lgn_max(least_ns, 1), 2 * gaps->repair_ns);
    if (times_asked <= PROMPT_ASKS || usual_ns >= SLOWEST_RETRY_NS)
        return usual_ns;
    return lgn_min(usual_ns << lgn_min(times_asked - PROMPT_ASKS, DOUBLINGS_MAX), SLOWEST_RETRY_NS);
}

static void schedule(struct lgn_gaps *gaps, struct lgn_gap *gap, int64_t now_ns, int64_t delay_ns)
{
    gap->due_ns = lgn_add_saturating(now_ns, delay_ns);
    gaps->next_due_ns = lgn_min(gaps->next_due_ns, gap->due_ns);
}

static void learn_repair_time(struct lgn_gaps *gaps, const struct lgn_gap *gap, int64_t now_ns)
{
    int64_t sample_ns = now_ns - gap->first_asked_ns;
    /* After a repeat, either the path is slow or a datagram was lost: believe it only a little. */
    if (gap->times_asked > 1)
        sample_ns = lgn_min(sample_ns, gaps->repair_ns * 3 / 2 + 50 * LGN_US);
    gaps->repair_ns += (lgn_min(sample_ns, REPAIR_MAX_NS) - gaps->repair_ns) / SMOOTHING;
}

/* Opens a gap for each term from `highest` up to `end`, if there is room for them all. */
static bool open_up_to(struct lgn_gaps *gaps, int64_t end, int64_t now_ns)
{
    const int64_t terms = (end - 1) / gaps->term_length - gaps->highest / gaps->term_length + 1;
    if (terms > LGN_GAPS_MAX - gaps->count)
        return false;
    while (gaps->highest < end) {
        const int64_t term_end = lgn_align_up(gaps->highest + 1, gaps->term_length);
        struct lgn_gap *gap = &gaps->open[gaps->count++];
        *gap = (struct lgn_gap){.start = gaps->highest, .end = lgn_min(end, term_end)};
        schedule(gaps, gap, now_ns, first_delay_ns(gaps));
        gaps->highest = gap->end;
    }
    return true;
}

/* Moves the gaps from `index` on by one place, up or down. */
static void shift_from(struct lgn_gaps *gaps, int index, int places)
{
    memmove(&gaps->open[index + places], &gaps->open[index],
            (size_t)(gaps->count - index) * sizeof *gaps->open);
    gaps->count += places;
    if (gaps->count == 0)
        gaps->next_due_ns = INT64_MAX;
}

/* Takes [start, end) out of the gap at `index`, and returns the index of the next one to look at.
 */
static int fill(struct lgn_gaps *gaps, int index, int64_t start, int64_t end, int64_t now_ns)
{
    struct lgn_gap *gap = &gaps->open[index];
    const bool asked = gap->times_asked > 0;
    if (asked) {
        if (!gap->answered)
            learn_repair_time(gaps, gap, now_ns);
        gap->answered = true;
        gap->times_asked = 1;
    }

    const bool leaves_front = start > gap->start;
    const bool leaves_back = end < gap->end;
    if (leaves_front && leaves_back)
        shift_from(gaps, index, 1);
    if (leaves_front) {
        gap->end = start;
        if (asked) /* An answer comes in order, so this part of it was lost. */
            schedule(gaps, gap, now_ns, first_delay_ns(gaps));
        gap++;
    }
    if (leaves_back) {
        gap->start = end;
        if (asked) /* The rest is probably on its way. */
            schedule(gaps, gap, now_ns, retry_delay_ns(gaps, 1));
    }
    if (!leaves_front && !leaves_back)
        shift_from(gaps, index + 1, -1);
    return index + leaves_front + leaves_back;
}

static bool are_in_order(const struct lgn_gaps *gaps)
{
    int64_t next = gaps->highest;
    int i = gaps->count;
    while (i > 0 && gaps->open[i - 1].start < gaps->open[i - 1].end &&
           gaps->open[i - 1].end <= next)
        next = gaps->open[--i].start;
    return i == 0;
}

enum lgn_arrival lgn_gaps_admit_out_of_order(struct lgn_gaps *gaps, int64_t start, int64_t end,
                                             int64_t now_ns)
{
    if (start > gaps->highest && !open_up_to(gaps, start, now_ns))
        return LGN_ARRIVAL_REFUSED;

    int64_t fresh = 0;
    int index = start < gaps->highest ? 0 : gaps->count;
    while (index < gaps->count && gaps->open[index].end <= start)
        index++;
    while (index < gaps->count && gaps->open[index].start < end) {
        const struct lgn_gap *gap = &gaps->open[index];
        /* A split concerns one gap only, so nothing has changed yet. */
        if (start > gap->start && end < gap->end && gaps->count == LGN_GAPS_MAX)
            return LGN_ARRIVAL_REFUSED;
        fresh += lgn_min(end, gap->end) - lgn_max(start, gap->start);
        index = fill(gaps, index, start, end, now_ns);
    }
    if (end > gaps->highest) {
        fresh += end - gaps->highest;
        gaps->highest = end;
    }

    LGN_ASSERT(are_in_order(gaps));
    if (fresh == 0)
        return LGN_ARRIVAL_DUPLICATE;
    return fresh == end - start ? LGN_ARRIVAL_FRESH : LGN_ARRIVAL_PARTIAL;
}

void lgn_gaps_on_heartbeat(struct lgn_gaps *gaps, int64_t position, int64_t now_ns)
{
    if (position > gaps->highest)
        open_up_to(gaps, position, now_ns); /* Without room, a later heartbeat says it again. */
}

static struct lgn_missing ask(struct lgn_gaps *gaps, struct lgn_gap *gap, int64_t now_ns)
{
    const bool is_new = gap->times_asked == 0;
    if (is_new)
        gap->first_asked_ns = now_ns;
    if (gap->times_asked < INT32_MAX)
        gap->times_asked++;
    schedule(gaps, gap, now_ns, retry_delay_ns(gaps, gap->times_asked));
    return (struct lgn_missing){gap->start, (int32_t)(gap->end - gap->start), is_new};
}

int lgn_gaps_take_due(struct lgn_gaps *gaps, int64_t now_ns, struct lgn_missing *missing,
                      int capacity)
{
    if (now_ns < gaps->next_due_ns)
        return 0;

    int taken = 0;
    gaps->next_due_ns = INT64_MAX;
    for (int i = 0; i < gaps->count; i++) {
        struct lgn_gap *gap = &gaps->open[i];
        if (gap->due_ns <= now_ns && taken < capacity)
            missing[taken++] = ask(gaps, gap, now_ns);
        gaps->next_due_ns = lgn_min(gaps->next_due_ns, gap->due_ns);
    }
    return taken;
}
