#include <sched.h>
#include <stdlib.h>

#include "base/thread.h"
#include "cli/bench/bench.h"

enum { REPEATS_MAX = 1000000 };

double lgn_bench_rate(int64_t amount, int64_t began_ns)
{
    return (double)amount * 1e3 / (double)lgn_max(lgn_monotonic_ns() - began_ns, 1);
}

/* The pages are touched now, so that no sample pays for one. */
static int make_room(struct lgn_bench *bench, int64_t count)
{
    free(bench->samples_ns);
    bench->sample_count = 0;
    if (!(bench->samples_ns = malloc((size_t)count * sizeof *bench->samples_ns)))
        return lgn_fail_no_memory();
    memset(bench->samples_ns, 1, (size_t)count * sizeof *bench->samples_ns);
    return 0;
}

static int ascending(const void *a, const void *b)
{
    return (lgn_get_i64(a) > lgn_get_i64(b)) - (lgn_get_i64(a) < lgn_get_i64(b));
}

double lgn_bench_percentile_us(const struct lgn_bench *bench, double percentile)
{
    const size_t rank = (size_t)((double)bench->sample_count * percentile / 100);
    return (double)bench->samples_ns[rank] / LGN_US;
}

static int finish(struct lgn_bench *bench, int64_t result, double *median_us)
{
    if (result < 0)
        return (int)result;
    qsort(bench->samples_ns, (size_t)bench->sample_count, sizeof *bench->samples_ns, ascending);
    *median_us = lgn_bench_percentile_us(bench, 50);
    return 0;
}

int lgn_bench_time(struct lgn_bench *bench, int (*once)(void *context), void *context,
                   double *median_us)
{
    int rc = make_room(bench, REPEATS_MAX);
    const int64_t end_ns = lgn_monotonic_ns() + bench->duration_ns;
    for (int64_t now_ns = 0; rc >= 0 && bench->sample_count < REPEATS_MAX && now_ns < end_ns;) {
        if (bench->rest_ns > 0)
            lgn_sleep_ns(bench->rest_ns);
        const int64_t began_ns = lgn_monotonic_ns();
        rc = once(context);
        now_ns = lgn_monotonic_ns();
        bench->samples_ns[bench->sample_count++] = now_ns - began_ns;
    }
    return finish(bench, rc, median_us);
}

void lgn_bench_idle(const struct lgn_bench *bench)
{
    if (bench->spins)
        lgn_cpu_pause();
    else
        sched_yield();
}

int lgn_bench_pace(struct lgn_bench *bench, int64_t (*exchange)(void *context, int64_t due),
                   void *context, double *median_us)
{
    const int64_t interval_ns = LGN_SECOND / bench->messages_a_second;
    const int64_t skipped = bench->duration_ns / 2 / interval_ns;
    const int64_t total = skipped + lgn_max(bench->duration_ns / interval_ns, 1);
    int64_t arrived = make_room(bench, total - skipped), timed = 0;
    const int64_t began_ns = lgn_monotonic_ns();
    for (int64_t arrival_ns = 0; arrived >= 0 && timed < total;) {
        const int64_t elapsed_ns = lgn_monotonic_ns() - began_ns;
        if (timed < arrived)
            arrival_ns = elapsed_ns;
        else if (elapsed_ns - arrival_ns > LGN_CLI_TIMEOUT_NS)
            return lgn_fail(-ETIMEDOUT, "messages have stopped arriving; is the disk stuck?");
        for (; timed < arrived; timed++)
            if (timed >= skipped)
                bench->samples_ns[bench->sample_count++] = elapsed_ns - timed * interval_ns;
        arrived = exchange(context, lgn_min(elapsed_ns / interval_ns + 1, total));
        if (arrived == timed)
            lgn_bench_idle(bench);
    }
    return finish(bench, arrived, median_us);
}
