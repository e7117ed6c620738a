/* An image's receiver window: constant, or CUBIC's answer to loss.
 *
 * Invariant: mtu <= window <= max_window.
 * Thread: the receiver's.
 */
#pragma once

#include "base/bits.h"

enum lgn_congestion_kind { LGN_CONGESTION_STATIC, LGN_CONGESTION_CUBIC };

struct lgn_congestion_config {
    enum lgn_congestion_kind kind;
    /* The rest tune CUBIC. */
    int64_t initial_rtt_ns;
    bool measure_rtt;
    bool tcp_friendly;
};

/* A URI's `cc` value: static or cubic. */
int lgn_congestion_parse(enum lgn_congestion_kind *kind, const char *text);

struct lgn_congestion {
    /* The owner reads these three. A change of `window` calls for a status message. */
    int32_t window, max_window;
    int64_t rtt_ns;

    struct lgn_congestion_config config;
    int32_t mtu;
    int32_t datagrams_at_loss;
    int64_t loss_ns, update_due_ns, probe_due_ns, next_cut_ns;
};

/* `max_window` is the configured window, capped at half a term and no less than `mtu`. */
void lgn_congestion_init(struct lgn_congestion *congestion,
                         const struct lgn_congestion_config *config, int32_t mtu,
                         int32_t max_window, int64_t now_ns);

/* Call it for each new gap. Gaps within one round trip count as one loss. */
void lgn_congestion_on_loss(struct lgn_congestion *congestion, int64_t now_ns);

/* Lets the window grow. Call it before deciding on a status message; it needs no timer. */
void lgn_congestion_update(struct lgn_congestion *congestion, int64_t now_ns);

/* True when the caller should send an RTT request now. It needs no timer either. */
bool lgn_congestion_take_probe(struct lgn_congestion *congestion, int64_t now_ns);

/* A reply came. Implausible values are ignored. */
void lgn_congestion_on_rtt(struct lgn_congestion *congestion, int64_t rtt_ns);
