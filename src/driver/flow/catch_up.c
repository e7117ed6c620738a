#include "driver/flow/catch_up.h"

#include "base/clock.h"
#include "wire/udp.h"

#define NEVER INT64_MAX
#define SOONEST_RETRY_NS LGN_MS
#define SLOWEST_RETRY_NS (50 * LGN_MS)
#define LONGEST_ROUND_TRIP_NS (500 * LGN_MS)

/* A position further on than so many terms is of another publication with the same session id. */
enum { BELIEVABLE_TERMS = 1 << 16 };
enum { DOUBLINGS_MAX = 8 };

void lgn_catch_up_init(struct lgn_catch_up *catch_up, int32_t term_length, int32_t mtu, bool group,
                       int64_t sender_position)
{
    *catch_up = (struct lgn_catch_up){.sender_position = sender_position,
                                      .due_ns = NEVER,
                                      .term_length = term_length,
                                      .mtu = mtu,
                                      .longest = lgn_longest_pull(group)};
}

void lgn_catch_up_on_over_run(struct lgn_catch_up *catch_up, int64_t highest, int64_t position)
{
    if ((position - highest) / catch_up->term_length < BELIEVABLE_TERMS)
        catch_up->sender_position = lgn_max(catch_up->sender_position, position);
}

static void wait_for_answer(struct lgn_catch_up *catch_up, int64_t now_ns)
{
    const int64_t backoff_ns = SOONEST_RETRY_NS << (catch_up->times_asked - 1);
    catch_up->due_ns =
        now_ns + lgn_max(lgn_min(backoff_ns, SLOWEST_RETRY_NS), 2 * catch_up->round_trip_ns);
}

/* After a repeat, either the path is slow or a datagram was lost: believe it only a little. */
static void on_progress(struct lgn_catch_up *catch_up, int64_t highest, int64_t now_ns)
{
    if (catch_up->asked_ns != NEVER) {
        const int64_t most_ns = catch_up->times_asked > 1
                                    ? 2 * catch_up->round_trip_ns + SOONEST_RETRY_NS
                                    : LONGEST_ROUND_TRIP_NS;
        catch_up->round_trip_ns =
            lgn_min(now_ns - catch_up->asked_ns, lgn_min(most_ns, LONGEST_ROUND_TRIP_NS));
    }
    catch_up->asked_ns = NEVER;
    catch_up->highest = highest;
    catch_up->times_asked = 1;
    wait_for_answer(catch_up, now_ns);
}

bool lgn_catch_up_take_due(struct lgn_catch_up *catch_up, int64_t highest, int64_t edge,
                           int64_t now_ns, struct lgn_missing *range)
{
    if (catch_up->due_ns != NEVER && highest > catch_up->highest)
        on_progress(catch_up, highest, now_ns);
    const bool is_repeat = catch_up->due_ns != NEVER && highest < catch_up->answered_at;
    if (is_repeat && now_ns < catch_up->due_ns)
        return false;

    const int64_t boundary =
        lgn_min(catch_up->sender_position, lgn_align_up(highest + 1, catch_up->term_length));
    const int64_t end = lgn_min(boundary, lgn_min(edge, highest + catch_up->longest));
    if (end <= highest || (end < boundary && end - highest < catch_up->mtu)) {
        catch_up->due_ns = NEVER;
        return false;
    }
    /* A frame that crosses the range's end is not sent. */
    catch_up->answered_at = end == boundary ? end : end - catch_up->mtu + 1;
    catch_up->highest = highest;
    catch_up->times_asked =
        is_repeat ? (int32_t)lgn_min(catch_up->times_asked + 1, DOUBLINGS_MAX) : 1;
    if (!is_repeat)
        catch_up->asked_ns = now_ns;
    wait_for_answer(catch_up, now_ns);
    *range = (struct lgn_missing){highest, (int32_t)(end - highest), !is_repeat};
    return true;
}
