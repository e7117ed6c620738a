#include "driver/core/rota.h"

#include "base/bits.h"

#define BUSY_FOR_NS (50 * LGN_MS)

enum { QUIET_TURNS_MIN = 4 };

enum { MEMBERS_PER_BEAT = 32, PHASES = 50 };

static void swap(struct lgn_rota *rota, size_t a, size_t b)
{
    struct lgn_turn *first = rota->members.items[a];
    struct lgn_turn *second = rota->members.items[b];
    rota->members.items[a] = second;
    rota->members.items[b] = first;
    second->index = a;
    first->index = b;
}

int lgn_rota_add(struct lgn_rota *rota, struct lgn_turn *turn, int64_t now_ns)
{
    turn->index = rota->members.count;
    const int rc = lgn_list_push(&rota->members, turn);
    if (rc == 0)
        lgn_rota_promote(rota, turn, now_ns);
    return rc;
}

void lgn_rota_remove(struct lgn_rota *rota, struct lgn_turn *turn)
{
    if (lgn_list_at(&rota->members, turn->index) != turn)
        return;
    if (turn->index < rota->busy_count)
        swap(rota, turn->index, --rota->busy_count);
    swap(rota, turn->index, rota->members.count - 1);
    rota->members.count--;
}

void lgn_rota_promote(struct lgn_rota *rota, struct lgn_turn *turn, int64_t now_ns)
{
    turn->busy_ns = now_ns;
    if (turn->index >= rota->busy_count && lgn_list_at(&rota->members, turn->index) == turn)
        swap(rota, turn->index, rota->busy_count++);
}

static int run_busy(struct lgn_rota *rota, int64_t now_ns)
{
    int work = 0;
    for (size_t i = rota->busy_count; i-- > 0;) {
        struct lgn_turn *turn = rota->members.items[i];
        work += turn->step(turn);
        if (now_ns - turn->busy_ns > BUSY_FOR_NS)
            swap(rota, i, --rota->busy_count);
    }
    return work;
}

static int run_quiet(struct lgn_rota *rota, int64_t now_ns)
{
    const size_t quiet = rota->members.count - rota->busy_count;
    size_t turns =
        (size_t)lgn_max((now_ns - rota->last_turn_ns) / rota->quiet_turn_ns, QUIET_TURNS_MIN);
    rota->last_turn_ns = now_ns;
    if (rota->thorough || turns >= quiet) {
        turns = quiet;
        rota->cursor = rota->busy_count;
    }

    int work = 0;
    while (turns-- > 0) {
        if (rota->cursor < rota->busy_count || rota->cursor >= rota->members.count)
            rota->cursor = rota->busy_count;
        /* A promotion swaps the member with one that is behind the cursor, so none is skipped. */
        struct lgn_turn *turn = rota->members.items[rota->cursor++];
        work += turn->step(turn);
    }
    return work;
}

int lgn_rota_run(struct lgn_rota *rota, int64_t now_ns)
{
    const int work = run_busy(rota, now_ns);
    return work + run_quiet(rota, now_ns);
}

void lgn_rota_watch(struct lgn_rota *rota, struct lgn_sleeper *sleeper)
{
    rota->thorough = true;
    struct lgn_turn *turn = NULL;
    LGN_LIST_EACH (turn, &rota->members)
        turn->watch(turn, sleeper);
}

int64_t lgn_turn_next_beat(const struct lgn_turn *turn, int64_t now_ns, int64_t period_ns)
{
    const int64_t phase_ns =
        (int64_t)(turn->index / MEMBERS_PER_BEAT % PHASES) * (period_ns / PHASES);
    return now_ns + period_ns - (now_ns + period_ns - phase_ns) % period_ns;
}
