/* Decides how long a network publication's offloaded runs may be.
 *
 * A queue or a firewall takes a run for one packet, and may drop it whole and tell nobody. So runs
 * shrink, down to plain datagrams, when a sixteenth of the stream is lost in pieces longer than a
 * datagram, and grow back while it is not. Each growth that loses again doubles the wait for the
 * next.
 *
 * Thread: the sender's.
 */
#pragma once

#include "base/bits.h"

struct lgn_runs {
    int32_t bytes; /* The owner reads it. */

    int32_t mtu, most;
    int64_t changed_position; /* Losses below it befell runs of an earlier length. */
    int64_t changed_ns, wait_ns;
    int64_t lost;     /* Since then. */
    bool is_on_trial; /* The latest change was a growth. */
};

void lgn_runs_init(struct lgn_runs *runs, int32_t mtu, int32_t most);

/* A receiver lacks `length` bytes from `position`. */
void lgn_runs_on_loss(struct lgn_runs *runs, int64_t position, int32_t length,
                      int64_t sender_position, int64_t now_ns);

void lgn_runs_on_sent(struct lgn_runs *runs, int64_t sender_position, int64_t now_ns);
