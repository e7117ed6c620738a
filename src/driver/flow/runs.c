#include "driver/flow/runs.h"

#include "base/clock.h"

#define SHORTEST_WAIT_NS (20 * LGN_MS)
#define LONGEST_WAIT_NS (10 * LGN_SECOND)

/* A length has proved nothing until so many runs of it have gone. */
enum { TRIAL_RUNS = 16, LOSS_SHARE = 16 };

void lgn_runs_init(struct lgn_runs *runs, int32_t mtu, int32_t most)
{
    *runs = (struct lgn_runs){.bytes = most, .mtu = mtu, .most = most, .wait_ns = SHORTEST_WAIT_NS};
}

static void change(struct lgn_runs *runs, int64_t bytes, int64_t sender_position, int64_t now_ns)
{
    runs->is_on_trial = bytes > runs->bytes;
    runs->bytes = (int32_t)lgn_min(lgn_max(bytes, runs->mtu), runs->most);
    runs->changed_position = sender_position;
    runs->changed_ns = now_ns;
    runs->lost = 0;
}

void lgn_runs_on_loss(struct lgn_runs *runs, int64_t position, int32_t length,
                      int64_t sender_position, int64_t now_ns)
{
    if (length <= runs->mtu || position + length <= runs->changed_position)
        return;
    runs->lost += length;
    if (runs->lost * LOSS_SHARE < sender_position - runs->changed_position)
        return;
    if (runs->is_on_trial)
        runs->wait_ns = lgn_min(2 * runs->wait_ns, LONGEST_WAIT_NS);
    change(runs, lgn_min(runs->bytes, length) / 2, sender_position, now_ns);
}

void lgn_runs_on_sent(struct lgn_runs *runs, int64_t sender_position, int64_t now_ns)
{
    if (now_ns - runs->changed_ns < runs->wait_ns ||
        sender_position - runs->changed_position < TRIAL_RUNS * (int64_t)runs->bytes)
        return;
    if (runs->is_on_trial)
        runs->wait_ns = lgn_max(runs->wait_ns / 2, SHORTEST_WAIT_NS);
    change(runs, lgn_min(2 * (int64_t)runs->bytes, runs->most), sender_position, now_ns);
}
