/* Tells apart the faults on the wire that leave a stream standing, for `doctor` to name.
 *
 * A sender whose window stays shut looks idle, so a receiver asks for round trips: every sender
 * answers those, with a small frame, if it hears them.
 *
 * Thread: the receiver's for an image, and the sender's for a publication.
 */
#pragma once

#include "base/bits.h"

enum { LGN_NO_GAP = -1 };

struct lgn_symptoms {
    /* The owner sets these when it hears a packet of the stream, data, or a loss at the socket. */
    int64_t packet_ns, data_ns, overflow_ns;

    int64_t gap_position, gap_since_ns;
    int64_t probed_ns, answered_ns;
    int unanswered;
};

void lgn_symptoms_init(struct lgn_symptoms *symptoms, int64_t now_ns);

/* Call it a few times a second, with the start of the first gap. Returns whether to ask for a round
 * trip. A group's answer goes to all, so there `may_be_idle` spares it for a stream that is quiet.
 */
bool lgn_symptoms_step(struct lgn_symptoms *symptoms, int64_t gap_position, bool may_be_idle,
                       int64_t now_ns);

void lgn_symptoms_on_answer(struct lgn_symptoms *symptoms, int64_t now_ns);

/* The sender is heard, but the first gap has not moved of late. */
bool lgn_symptoms_is_stuck(const struct lgn_symptoms *symptoms, int64_t now_ns);

/* A set of enum lgn_stream_fault. */
int lgn_symptoms_faults(const struct lgn_symptoms *symptoms, int64_t now_ns);

/* The sender's view: the lowest position that is being asked for again. Zero is none. */
struct lgn_repeated_nak {
    int64_t position, first_ns, last_ns;
};

/* Returns the time until which the stream counts as losing its repairs, or 0. */
int64_t lgn_repeated_nak_note(struct lgn_repeated_nak *nak, int64_t position, int64_t now_ns);
