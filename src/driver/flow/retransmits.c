#include "driver/flow/retransmits.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"
#include "wire/frame.h"

enum { UNICAST_RANGES = 64, DOUBLINGS_MAX = 16, SMOOTHING = 4 };

static const int64_t SHORTEST_HOLD_NS = 50 * LGN_US;

struct lgn_retransmit_range {
    int64_t position;
    int32_t length;
    int32_t repeats; /* How often its start was sent again before. */
    int64_t due_ns;
    int64_t held_until_ns;
    int64_t first_sent_ns; /* Of the first of those repeats. */
};

int lgn_retransmits_init(struct lgn_retransmits *retransmits,
                         const struct lgn_retransmit_config *config)
{
    *retransmits = (struct lgn_retransmits){
        .next_due_ns = INT64_MAX,
        .kept = config->term_length,
        .config = *config,
        .capacity = config->group ? config->max_resend : UNICAST_RANGES,
    };
    retransmits->ranges = malloc((size_t)retransmits->capacity * sizeof *retransmits->ranges);
    return retransmits->ranges ? 0 : lgn_fail_no_memory();
}

void lgn_retransmits_free(struct lgn_retransmits *retransmits)
{
    free(retransmits->ranges);
    retransmits->ranges = NULL;
}

static struct lgn_retransmit_range *range_at(const struct lgn_retransmits *retransmits,
                                             int64_t index)
{
    return &retransmits->ranges[index % retransmits->capacity];
}

/* The driver cleans at least a term behind the sender. Padding can carry the sender nearly that far
 * past a loss, since only its header counts against the window. */
static bool is_in_log(const struct lgn_retransmits *retransmits, int64_t position,
                      int64_t sender_position)
{
    return position >= lgn_retransmits_oldest(retransmits, sender_position) &&
           position < sender_position;
}

static int32_t servable_length(const struct lgn_retransmit_config *config, int64_t position,
                               int32_t length, int64_t sender_position)
{
    const int64_t longest = config->multiple * lgn_min(128 * LGN_KIB, config->term_length / 2);
    const int64_t end = lgn_min(lgn_align_up(position + 1, config->term_length), sender_position);
    return (int32_t)lgn_min(lgn_min(length, longest), end - position);
}

/* The newest range that holds `position`, or NULL. */
static const struct lgn_retransmit_range *find_range(const struct lgn_retransmits *retransmits,
                                                     int64_t position)
{
    for (int64_t i = retransmits->accepted - 1; i >= retransmits->forgotten; i--) {
        const struct lgn_retransmit_range *range = range_at(retransmits, i);
        if (position >= range->position && position < range->position + range->length)
            return range;
    }
    return NULL;
}

/* Makes room by forgetting the oldest range. A group's limit is the user's, so it is strict. */
static bool make_room(struct lgn_retransmits *retransmits, int64_t now_ns)
{
    if (retransmits->accepted - retransmits->forgotten < retransmits->capacity)
        return true;
    if (retransmits->forgotten == retransmits->sent)
        return false;
    const struct lgn_retransmit_range *oldest = range_at(retransmits, retransmits->forgotten);
    if (retransmits->config.group && now_ns < oldest->held_until_ns)
        return false;
    retransmits->forgotten++;
    return true;
}

/* Stock receivers repeat a NAK every 100 µs until the answer comes, so the age of the last repeat
 * measures the round trip. Repeats that follow a lost answer are rare, and soon forgotten. */
static void note_echo(struct lgn_retransmits *retransmits, const struct lgn_retransmit_range *range,
                      int64_t now_ns)
{
    if (range->held_until_ns == INT64_MAX) /* It has not been sent yet. */
        return;
    const int64_t echo_ns = lgn_min(now_ns - range->first_sent_ns, retransmits->config.linger_ns);
    retransmits->echo_ns = lgn_max(retransmits->echo_ns, echo_ns);
}

enum lgn_nak_verdict lgn_retransmits_on_nak(struct lgn_retransmits *retransmits, int64_t position,
                                            int32_t length, int64_t sender_position, int64_t now_ns)
{
    if (length <= 0 || !is_in_log(retransmits, position, sender_position))
        return LGN_NAK_OUT_OF_RANGE;

    struct lgn_retransmit_range range = {
        .position = position,
        .length = servable_length(&retransmits->config, position, length, sender_position),
        .due_ns = lgn_add_saturating(now_ns, retransmits->config.delay_ns),
        .held_until_ns = INT64_MAX,
    };
    const struct lgn_retransmit_range *earlier = find_range(retransmits, position);
    if (earlier && now_ns < earlier->held_until_ns) {
        note_echo(retransmits, earlier, now_ns);
        return LGN_NAK_REPEATED;
    }
    if (earlier) {
        range.repeats = (int32_t)lgn_min(earlier->repeats + 1, DOUBLINGS_MAX);
        range.first_sent_ns = earlier->first_sent_ns;
    }
    if (!make_room(retransmits, now_ns))
        return LGN_NAK_OVERFLOW;

    *range_at(retransmits, retransmits->accepted++) = range;
    retransmits->next_due_ns = lgn_min(retransmits->next_due_ns, range.due_ns);
    LGN_ASSERT(retransmits->accepted - retransmits->forgotten <= retransmits->capacity);
    return LGN_NAK_ACCEPTED;
}

static int64_t hold_ns(const struct lgn_retransmits *retransmits, int32_t repeats)
{
    const int64_t linger_ns = retransmits->config.linger_ns;
    if (retransmits->config.group)
        return linger_ns;
    const int64_t round_trip_ns = retransmits->echo_ns + retransmits->echo_ns / 4; /* With slack. */
    return lgn_min(lgn_max(SHORTEST_HOLD_NS << repeats, round_trip_ns), linger_ns);
}

static void mark_sent(struct lgn_retransmits *retransmits, struct lgn_retransmit_range *range,
                      int64_t now_ns)
{
    range->held_until_ns = lgn_add_saturating(now_ns, hold_ns(retransmits, range->repeats));
    if (range->repeats == 0) {
        range->first_sent_ns = now_ns;
        retransmits->echo_ns -= retransmits->echo_ns / SMOOTHING; /* Echoes will renew it. */
    }
    retransmits->sent++;
    LGN_ASSERT(retransmits->forgotten < retransmits->sent &&
               retransmits->sent <= retransmits->accepted);
    retransmits->next_due_ns = retransmits->sent < retransmits->accepted
                                   ? range_at(retransmits, retransmits->sent)->due_ns
                                   : INT64_MAX;
}

bool lgn_retransmits_take_due(struct lgn_retransmits *retransmits, int64_t sender_position,
                              int64_t now_ns, struct lgn_resend *resend)
{
    while (now_ns >= retransmits->next_due_ns) {
        struct lgn_retransmit_range *range = range_at(retransmits, retransmits->sent);
        mark_sent(retransmits, range, now_ns);
        if (is_in_log(retransmits, range->position, sender_position)) {
            *resend = (struct lgn_resend){range->position, range->length};
            return true;
        }
    }
    return false;
}
