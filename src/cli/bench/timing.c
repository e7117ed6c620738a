#include <stdlib.h>

#include "cli/bench/bench.h"

enum { SAMPLES_MAX = 100000 };

double lgn_bench_rate(int64_t amount, int64_t began_ns)
{
    return (double)amount * 1e3 / (double)lgn_max(lgn_monotonic_ns() - began_ns, 1);
}

static int ascending(const void *a, const void *b)
{
    return (lgn_get_i64(a) > lgn_get_i64(b)) - (lgn_get_i64(a) < lgn_get_i64(b));
}

int lgn_bench_time(const struct lgn_bench *bench, int (*once)(void *context), void *context,
                   double *median_us)
{
    int64_t *samples = malloc(SAMPLES_MAX * sizeof *samples);
    if (!samples)
        return lgn_fail_no_memory();
    size_t count = 0;
    int rc = 0;
    int64_t now_ns = lgn_monotonic_ns();
    const int64_t end_ns = now_ns + bench->duration_ns;
    do {
        const int64_t began_ns = now_ns;
        rc = once(context);
        now_ns = lgn_monotonic_ns();
        samples[count++] = now_ns - began_ns;
    } while (rc >= 0 && count < SAMPLES_MAX && now_ns < end_ns);

    qsort(samples, count, sizeof *samples, ascending);
    const int64_t median_ns = samples[count / 2];
    *median_us = (double)median_ns / LGN_US;
    free(samples);
    return rc < 0 ? rc : 0;
}
