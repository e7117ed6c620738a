/* The measurements of `longeron bench`: the machine's limits from bare loops, and Longeron's rates.
 *
 * Invariant: a rate counts only what arrived, and Longeron's only what arrived in order.
 * Thread: the main one. A measurement joins any thread that it starts.
 */
#pragma once

#include "cli/client/connection.h"

struct lgn_bench {
    const char *disk;    /* Where files go. */
    int64_t duration_ns; /* Of each measurement. */
    int64_t max_bytes;   /* On the disk at once. */

    struct lgn_cli_connection connection; /* To a scratch server, for Longeron's measurements. */
    int64_t recording_id, recorded_count;
};

/* Rates are in millions of bytes, or of messages, a second. Times are median microseconds. */
typedef int lgn_bench_measure(struct lgn_bench *bench, double *result);

lgn_bench_measure lgn_bench_bare_copy, lgn_bench_bare_udp, lgn_bench_bare_round_trip,
    lgn_bench_bare_write, lgn_bench_bare_read, lgn_bench_bare_synced_write, lgn_bench_bare_sync;

/* lgn_bench_replay() replays what lgn_bench_record() has just recorded. */
lgn_bench_measure lgn_bench_ipc_small, lgn_bench_ipc, lgn_bench_udp, lgn_bench_round_trip,
    lgn_bench_record, lgn_bench_replay, lgn_bench_durable_wait;

/* Millions a second, since `began_ns`. */
double lgn_bench_rate(int64_t amount, int64_t began_ns);

/* Repeats `once` for the duration, and gives its median time. */
int lgn_bench_time(const struct lgn_bench *bench, int (*once)(void *context), void *context,
                   double *median_us);
