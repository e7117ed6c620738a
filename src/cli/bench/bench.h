/* The measurements of `longeron bench`: the machine's limits from bare loops, and Longeron's rates.
 *
 * Invariant: a rate counts only what arrived, and Longeron's only what arrived in order.
 * Thread: the main one. A measurement joins any thread that it starts.
 */
#pragma once

#include "cli/client/connection.h"

struct lgn_bench {
    const char *disk;          /* Where files go. */
    int64_t duration_ns;       /* Of each measurement. */
    int64_t max_bytes;         /* On the disk at once. */
    int64_t rest_ns;           /* Before each thing that lgn_bench_time() times. */
    int64_t messages_a_second; /* For lgn_bench_pace(). */
    bool spins;                /* Idle threads do not yield. */

    /* The times that the last measurement took, in order. Free them at the end. */
    int64_t *samples_ns;
    int64_t sample_count;

    struct lgn_cli_connection connection; /* To a scratch server, for Longeron's measurements. */
    int64_t recording_id, recorded_count;
};

/* Rates are in millions of bytes, or of messages, a second. Times are median microseconds. */
typedef int lgn_bench_measure(struct lgn_bench *bench, double *result);

lgn_bench_measure lgn_bench_bare_copy, lgn_bench_bare_udp, lgn_bench_bare_round_trip,
    lgn_bench_bare_write, lgn_bench_bare_read, lgn_bench_bare_synced_write, lgn_bench_bare_sync;

/* At a fixed rate: alone, beside a thread that writes as much, and beside one that syncs it too. */
lgn_bench_measure lgn_bench_bare_paced, lgn_bench_bare_paced_writing, lgn_bench_bare_paced_syncing;
lgn_bench_measure lgn_bench_bare_wake;

enum { LGN_BENCH_PACED_LENGTH = 256 };
lgn_bench_measure lgn_bench_paced, lgn_bench_paced_recorded;

/* lgn_bench_replay() replays what lgn_bench_record() has just recorded. */
lgn_bench_measure lgn_bench_ipc_small, lgn_bench_ipc, lgn_bench_udp, lgn_bench_round_trip,
    lgn_bench_record, lgn_bench_replay, lgn_bench_durable_wait;

/* Millions a second, since `began_ns`. */
double lgn_bench_rate(int64_t amount, int64_t began_ns);

/* Repeats `once` for the duration, and gives its median time. */
int lgn_bench_time(struct lgn_bench *bench, int (*once)(void *context), void *context,
                   double *median_us);

/* Times messages at a fixed rate, after half the duration to warm up. Each is timed from when it
 * was due, not from when it was sent, so that a stall counts against every message that it holds
 * up. `exchange` sends what it can of the first `due`, and returns how many have arrived in all. */
int lgn_bench_pace(struct lgn_bench *bench, int64_t (*exchange)(void *context, int64_t due),
                   void *context, double *median_us);
void lgn_bench_idle(const struct lgn_bench *bench);

/* Of the last of those two, if it succeeded. `percentile` is below 100. */
double lgn_bench_percentile_us(const struct lgn_bench *bench, double percentile);

/* Returns the descriptor of a nameless file on the disk. */
int lgn_bench_open_file(const struct lgn_bench *bench);
int lgn_bench_fail_on_disk(const struct lgn_bench *bench); /* By errno. */
