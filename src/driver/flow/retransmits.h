/* Decides which NAKs a network publication answers, and when.
 *
 * A range that was sent again is remembered, so that NAKs which crossed it on the way are ignored.
 * A group remembers it for the whole linger. Unicast does so for about one round trip, as learnt
 * from those NAKs, so that a lost retransmission on a fast path is soon made good.
 *
 * Invariant: ranges are held in order of arrival, and those already sent come first.
 * Thread: the sender's.
 */
#pragma once

#include "base/bits.h"

struct lgn_retransmit_config {
    bool group;
    int64_t delay_ns, linger_ns;
    int32_t max_resend; /* Ranges that a group remembers, 1 to 256. */
    int32_t multiple;   /* The longest range, in units of min(128 KiB, half a term). */
    int32_t term_length;
};

struct lgn_resend {
    int64_t position;
    int32_t length; /* It lies within one term, and below the sender's position. */
};

enum lgn_nak_verdict {
    LGN_NAK_ACCEPTED,
    LGN_NAK_REPEATED,     /* It starts in a range that is waiting or was just sent. */
    LGN_NAK_OUT_OF_RANGE, /* Empty, not sent yet, or too old to be still in the log. */
    LGN_NAK_OVERFLOW,     /* Too many ranges are held: count a retransmit overflow. */
};

struct lgn_retransmit_range;

struct lgn_retransmits {
    int64_t next_due_ns; /* The owner reads it. INT64_MAX when nothing waits. */

    int64_t kept;  /* How far behind the sender the log is whole: a term, at first. */
    int64_t floor; /* Nothing below this is in the log, whatever is kept now. */

    struct lgn_retransmit_config config;
    struct lgn_retransmit_range *ranges; /* A ring, indexed by the three counts below. */
    int64_t forgotten, sent, accepted;
    int32_t capacity;
    int64_t echo_ns; /* How long NAKs usually keep coming after a range was sent. */
};

int lgn_retransmits_init(struct lgn_retransmits *retransmits,
                         const struct lgn_retransmit_config *config);
void lgn_retransmits_free(struct lgn_retransmits *retransmits);

static inline int64_t lgn_retransmits_oldest(const struct lgn_retransmits *retransmits,
                                             int64_t sender_position)
{
    return lgn_max(retransmits->floor, sender_position - retransmits->kept);
}

static inline void lgn_retransmits_keep(struct lgn_retransmits *retransmits, int64_t length,
                                        int64_t sender_position)
{
    retransmits->floor = lgn_retransmits_oldest(retransmits, sender_position);
    retransmits->kept = length;
}

/* Follow it with lgn_retransmits_take_due(), since the delay is usually zero. */
enum lgn_nak_verdict lgn_retransmits_on_nak(struct lgn_retransmits *retransmits, int64_t position,
                                            int32_t length, int64_t sender_position,
                                            int64_t now_ns);

/* Gives the next range to send now, if there is one. It is still in the log. */
bool lgn_retransmits_take_due(struct lgn_retransmits *retransmits, int64_t sender_position,
                              int64_t now_ns, struct lgn_resend *resend);
