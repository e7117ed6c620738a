#include "driver/flow/congestion.h"

#include <math.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"

enum { INITIAL_DATAGRAMS = 10, RTTS_BETWEEN_PROBES = 4 };

static const double CUBIC_SCALE = 0.4; /* Datagrams per second cubed. */
static const double CUBIC_CUT = 0.2;   /* The share of the window that a loss costs. */
static const int64_t RTT_MAX_NS = 10 * LGN_SECOND;

int lgn_congestion_parse(enum lgn_congestion_kind *kind, const char *text)
{
    if (strcmp(text, "static") == 0)
        *kind = LGN_CONGESTION_STATIC;
    else if (strcmp(text, "cubic") == 0)
        *kind = LGN_CONGESTION_CUBIC;
    else
        return lgn_fail(-EINVAL, "cc=%s: the congestion control must be static or cubic", text);
    return 0;
}

static bool is_cubic(const struct lgn_congestion *congestion)
{
    return congestion->config.kind == LGN_CONGESTION_CUBIC;
}

static void set_datagrams(struct lgn_congestion *congestion, double datagrams)
{
    const int32_t most = congestion->max_window / congestion->mtu;
    congestion->window = (int32_t)fmax(1, fmin(datagrams, most)) * congestion->mtu;
    LGN_ASSERT(congestion->mtu <= congestion->window &&
               congestion->window <= congestion->max_window);
}

void lgn_congestion_init(struct lgn_congestion *congestion,
                         const struct lgn_congestion_config *config, int32_t mtu,
                         int32_t max_window, int64_t now_ns)
{
    const int64_t rtt_ns = lgn_min(lgn_max(config->initial_rtt_ns, 1), RTT_MAX_NS);
    *congestion = (struct lgn_congestion){
        .window = max_window,
        .max_window = max_window,
        .rtt_ns = rtt_ns,
        .config = *config,
        .mtu = mtu,
        .datagrams_at_loss = max_window / mtu,
        .loss_ns = now_ns,
        .update_due_ns = now_ns + rtt_ns,
        .probe_due_ns = now_ns,
        .next_cut_ns = now_ns,
    };
    if (is_cubic(congestion))
        set_datagrams(congestion, INITIAL_DATAGRAMS);
}

void lgn_congestion_on_loss(struct lgn_congestion *congestion, int64_t now_ns)
{
    if (!is_cubic(congestion) || now_ns < congestion->next_cut_ns)
        return;
    congestion->datagrams_at_loss = congestion->window / congestion->mtu;
    set_datagrams(congestion, congestion->datagrams_at_loss * (1 - CUBIC_CUT));
    congestion->loss_ns = now_ns;
    congestion->next_cut_ns = congestion->update_due_ns = now_ns + congestion->rtt_ns;
}

/* Climbs fast to the window at which loss struck, lingers there, then probes beyond it. */
static double cubic_datagrams(double at_loss, double seconds)
{
    const double past_recovery = seconds - cbrt(at_loss * CUBIC_CUT / CUBIC_SCALE);
    return at_loss + CUBIC_SCALE * past_recovery * past_recovery * past_recovery;
}

/* What a TCP connection on the same path would have reached. */
static double tcp_datagrams(double at_loss, double round_trips)
{
    return at_loss * (1 - CUBIC_CUT) + 3 * CUBIC_CUT / (2 - CUBIC_CUT) * round_trips;
}

void lgn_congestion_update(struct lgn_congestion *congestion, int64_t now_ns)
{
    if (!is_cubic(congestion) || now_ns < congestion->update_due_ns)
        return;
    congestion->update_due_ns = now_ns + congestion->rtt_ns;

    const double elapsed_ns = (double)(now_ns - congestion->loss_ns);
    const double at_loss = congestion->datagrams_at_loss;
    double datagrams = cubic_datagrams(at_loss, elapsed_ns / (double)LGN_SECOND);
    if (congestion->config.tcp_friendly)
        datagrams =
            fmax(datagrams, tcp_datagrams(at_loss, elapsed_ns / (double)congestion->rtt_ns));
    set_datagrams(congestion, datagrams);
}

bool lgn_congestion_take_probe(struct lgn_congestion *congestion, int64_t now_ns)
{
    if (!is_cubic(congestion) || !congestion->config.measure_rtt ||
        now_ns < congestion->probe_due_ns)
        return false;
    /* Each reply wakes the receiver: without the floor, a short path would keep it awake. */
    const int64_t period_ns = lgn_max(congestion->rtt_ns, congestion->config.initial_rtt_ns);
    congestion->probe_due_ns = now_ns + RTTS_BETWEEN_PROBES * lgn_min(period_ns, RTT_MAX_NS);
    return true;
}

void lgn_congestion_on_rtt(struct lgn_congestion *congestion, int64_t rtt_ns)
{
    if (rtt_ns > 0 && rtt_ns <= RTT_MAX_NS)
        congestion->rtt_ns = rtt_ns;
}
