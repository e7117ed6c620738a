/* The workloads that our own client runs: those that mirror the Java client's, and the studies of
 * how cost grows. It prints what it measured as one JSON object.
 *
 *     bench_client WORKLOAD CHANNEL AMOUNT
 */
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"
#include "base/thread.h"
#include "flow.h"

/* Recordings stay this small so that the kernel does not throttle their writes. */
#define TIMED_BYTES (1200 * LGN_MIB)
/* Long enough for a virtual machine to give back what the run before has freed. */
#define SETTLING_NS (6 * LGN_SECOND)
#define RATE "M msg/s"
enum { SAMPLES = 100 };

static const char *archive_directory(void)
{
    const char *directory = getenv("AERON_ARCHIVE_DIR");
    if (!directory)
        die("set AERON_ARCHIVE_DIR to the archive's directory");
    return directory;
}

/* A virtual machine that gives free pages back to its host is slow to touch them again. A file
 * takes pages of the sizes that a recording will, which a program's own memory does not.
 * Latency is timed without this: giving these back stops the machine for tens of milliseconds. */
static void warm_free_memory(void)
{
    static const char bytes[1000000];
    const int fd = check(lgn_bench_open_file(&(struct lgn_bench){.disk = archive_directory()}));
    for (int64_t length = 0; length < 2 * TIMED_BYTES; length += (int64_t)sizeof bytes)
        if (write(fd, bytes, sizeof bytes) < 0)
            die("the disk has no room to warm memory");
    close(fd);
}

static void run_stream(struct bench *bench, int flags)
{
    struct flow flow = flow_open(bench, bench->channel, STREAM, 32, flags);
    flow_run(&flow, WARM_UP_NS, INT64_MAX);
    report(RATE, flow_run(&flow, TIMED_NS, INT64_MAX) / 1e6);
}

static struct flow *open_small_flows(struct bench *bench)
{
    char small[256];
    lgn_format(small, sizeof small, "%s%cterm-length=64k", bench->channel,
               strchr(bench->channel, '?') ? '|' : '?');
    struct flow *flows = allocate((size_t)bench->amount + 1, sizeof *flows);
    for (int32_t i = 0; i < bench->amount; i++)
        flows[i] = flow_open(bench, small, STREAM + 1 + i, 32, FLOW_LIVE);
    return flows;
}

/* Beside `amount` publications and subscriptions that are connected and say nothing. */
static void stream(struct bench *bench)
{
    free(open_small_flows(bench));
    run_stream(bench, FLOW_LIVE);
}

/* Beside `amount` that each carry 25 messages a second. */
static void stream_in_crowd(struct bench *bench)
{
    struct flow *crowd = open_small_flows(bench);
    struct flow flow = flow_open(bench, bench->channel, STREAM, LENGTH_MAX, FLOW_LIVE);
    const int64_t began_ns = lgn_monotonic_ns();
    for (int64_t turn = 0, elapsed_ns = 0; elapsed_ns < TIMED_NS;) {
        elapsed_ns = lgn_monotonic_ns() - began_ns;
        for (; turn < elapsed_ns * bench->amount * 25 / LGN_SECOND; turn++)
            flow_step(&crowd[turn % bench->amount], 1);
        flow_step(&flow, BATCH);
    }
    report("MB/s", (double)(flow.received * LENGTH_MAX) * 1e3 / (double)TIMED_NS);
    free(crowd);
}

static void stream_concurrent(struct bench *bench)
{
    run_stream(bench, FLOW_LIVE | FLOW_CONCURRENT);
}

static void wake(struct bench *bench)
{
    struct flow flow = flow_open(bench, bench->channel, STREAM, 32, FLOW_LIVE);
    int64_t samples_ns[SAMPLES];
    struct lgn_random random = {1};
    for (int i = 0; i < SAMPLES; i++) {
        /* A fixed quiet would end at the same point between two of the server's polls each time. */
        lgn_sleep_ns(QUIET_NS + lgn_random_below(&random, QUIET_NS / 10));
        const int64_t sent_ns = lgn_monotonic_ns();
        while (flow.sent == i)
            flow_step(&flow, 1);
        flow_drain(&flow);
        samples_ns[i] = lgn_monotonic_ns() - sent_ns;
    }
    report("median µs", percentile_us(samples_ns, SAMPLES, 0.5));
}

/* Holds one quiet, recorded stream until standard input ends. The server is what is measured. */
static void idle(struct bench *bench)
{
    flow_open(bench, bench->channel, STREAM, 32, FLOW_LIVE | FLOW_RECORDED);
    (void)fprintf(stderr, "quiet\n");
    while (getchar() != EOF)
        continue;
}

/* Returns how long it took. */
static int64_t send_across(struct flow *flows, int64_t count, int64_t bytes)
{
    const int64_t began_ns = lgn_monotonic_ns();
    int64_t sent = 0;
    while (sent * LENGTH_MAX < bytes) {
        const int64_t before = sent;
        for (int64_t i = 0; i < count; i++)
            sent += flow_send(&flows[i], BATCH);
        if (sent == before)
            sched_yield();
    }
    for (int64_t i = 0; i < count; i++)
        flow_drain(&flows[i]);
    /* The last turn sends more than was asked. */
    return (int64_t)((double)(lgn_monotonic_ns() - began_ns) * (double)bytes /
                     (double)(sent * LENGTH_MAX));
}

static void recordings(struct bench *bench)
{
    struct flow *flows = allocate((size_t)bench->amount, sizeof *flows);
    for (int32_t i = 0; i < bench->amount; i++)
        flows[i] = flow_open(bench, bench->channel, STREAM + i, LENGTH_MAX, FLOW_RECORDED);
    /* A log's first lap is mostly page faults, and a thousand logs hold more than is timed. */
    const int64_t lap = 3 * bench->amount * lgn_publication_info(flows->publication)->term_length;
    send_across(flows, bench->amount, lgn_max(TIMED_BYTES / 2, lap));
    /* A pass takes a second, and varies twofold with the host; setting up can take a minute. */
    int64_t passes_ns[5];
    for (size_t i = 0; i < LGN_COUNT_OF(passes_ns); i++) {
        sync();
        warm_free_memory();
        passes_ns[i] = send_across(flows, bench->amount, TIMED_BYTES);
    }
    report("MB/s", TIMED_BYTES / percentile_us(passes_ns, LGN_COUNT_OF(passes_ns), 0.5));
    free(flows);
}

static int evict(const char *path, const struct stat *status, int kind)
{
    (void)status;
    const int fd = kind == FTW_F ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        close(fd);
    }
    return 0;
}

/* Otherwise a short recording would be read from memory, and a long one perhaps not. */
static void evict_archive(void)
{
    sync();
    if (ftw(archive_directory(), evict, 4) != 0)
        die("cannot read the directory that AERON_ARCHIVE_DIR should name");
}

/* Records `amount` GiB, and then from the disk seeks in it by time and replays it. */
static void length(struct bench *bench)
{
    struct flow flow = flow_open(bench, bench->channel, STREAM, LENGTH_MAX, FLOW_RECORDED);
    const int64_t first_ms = lgn_epoch_ns() / LGN_MS;
    report("record MB/s", flow_run(&flow, INT64_MAX, bench->amount * LGN_GIB) * LENGTH_MAX / 1e6);
    const int64_t span_ms = lgn_epoch_ns() / LGN_MS - first_ms;
    evict_archive();

    struct lgn_random random = {1};
    int64_t samples_ns[SAMPLES], position = 0;
    for (int i = 0; i < SAMPLES; i++) {
        const int64_t began_ns = lgn_monotonic_ns();
        check(lgn_archive_seek(bench->archive, lgn_recording_id(flow.recording), LGN_SEEK_SINCE,
                               first_ms + lgn_random_below(&random, span_ms), &position));
        samples_ns[i] = lgn_monotonic_ns() - began_ns;
    }
    report("seek µs", percentile_us(samples_ns, SAMPLES, 0.5));
    report("replay MB/s", flow_replay(bench->archive, &flow) * LENGTH_MAX / 1e6);
}

static void connect_archive(struct bench *bench)
{
    check(lgn_archive_connect(bench->client, NULL, &bench->archive));
}

/* Asks for the stop positions of recordings picked at random from the `amount` in the catalog. */
static void look_up(struct bench *bench)
{
    connect_archive(bench);
    struct lgn_random random = {1};
    int64_t samples_ns[100 * SAMPLES], position = 0;
    for (size_t i = 0; i < LGN_COUNT_OF(samples_ns); i++) {
        const int64_t began_ns = lgn_monotonic_ns();
        check(lgn_archive_position(bench->archive, lgn_random_below(&random, bench->amount),
                                   LGN_POSITION_STOP, &position));
        samples_ns[i] = lgn_monotonic_ns() - began_ns;
    }
    report("look-up µs", percentile_us(samples_ns, LGN_COUNT_OF(samples_ns), 0.5));
}

/* With an `amount` of 1, a catch-up reader joins the live stream and then reads nothing more. */
static void stalled_reader(struct bench *bench)
{
    struct flow flow = flow_open(bench, bench->channel, STREAM, 256, FLOW_RECORDED);
    struct flow reader = {.length = flow.length};
    struct lgn_catch_up *catch_up = NULL;
    if (bench->amount > 0)
        check(lgn_catch_up_open(
            &catch_up, LGN_CATCH_UP_OPTIONS(.channel = bench->channel, .stream_id = STREAM)));
    flow_run(&flow, WARM_UP_NS, TIMED_BYTES / 3);
    while (catch_up && lgn_catch_up_state(catch_up) != LGN_CATCH_UP_LIVE) {
        if (check(lgn_catch_up_poll(catch_up, flow_receive, &reader, BATCH)) == 0)
            flow_step(&flow, 1);
    }
    sync(); /* Catching up records more, and the kernel would start to write it out. */
    warm_free_memory();
    report(RATE, flow_run(&flow, TIMED_NS, TIMED_BYTES) / 1e6);
    lgn_catch_up_close(catch_up);
}

static int64_t exchange(void *context, int64_t due)
{
    struct flow *flow = context;
    flow_send(flow, (int)lgn_min(due - flow->sent, BATCH));
    check(lgn_poll(flow->subscription, flow_receive, flow, 2 * BATCH));
    return flow->received;
}

/* The main job at `amount` messages a second. */
static void paced(struct bench *bench)
{
    struct flow flow =
        flow_open(bench, bench->channel, STREAM, LGN_BENCH_PACED_LENGTH, FLOW_LIVE | FLOW_RECORDED);
    struct lgn_bench timed = {.duration_ns = 2 * TIMED_NS, .messages_a_second = bench->amount};
    double median_us = 0;
    sync();
    lgn_sleep_ns(SETTLING_NS);
    check(lgn_bench_pace(&timed, exchange, &flow, &median_us));
    report_percentiles(&timed);
    free(timed.samples_ns);
}

struct replayer {
    struct lgn_client *client;
    struct flow history;
    _Atomic bool running;
};

static void *replay_again_and_again(void *argument)
{
    struct replayer *replayer = argument;
    struct lgn_archive *archive = NULL;
    check(lgn_archive_connect(replayer->client, NULL, &archive));
    while (replayer->running)
        flow_replay(archive, &replayer->history);
    lgn_archive_close(archive);
    return NULL;
}

static void paced_with_replays(struct bench *bench)
{
    struct replayer replayer = {
        bench->client,
        flow_open(bench, "aeron:ipc?term-length=4m", STREAM, LENGTH_MAX, FLOW_RECORDED), true};
    flow_run(&replayer.history, INT64_MAX, TIMED_BYTES);
    pthread_t threads[4];
    for (size_t i = 0; i < LGN_COUNT_OF(threads); i++)
        check(lgn_thread_start(&threads[i], "replay", replay_again_and_again, &replayer));
    paced(bench);
    replayer.running = false;
    for (size_t i = 0; i < LGN_COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}

/* ---- For a pair, and for backups ---- */

/* The time includes the wait until the last message is as safe as that. */
static void run_main_job(struct bench *bench, enum lgn_promise promise)
{
    struct flow flow = flow_open(bench, bench->channel, STREAM, 256, FLOW_LIVE | FLOW_RECORDED);
    flow.promise = promise;
    flow_run(&flow, WARM_UP_NS, TIMED_BYTES / 3);
    sync();
    warm_free_memory();
    report(RATE, flow_run(&flow, INT64_MAX, TIMED_BYTES) / 1e6);
}

static void main_job(struct bench *bench)
{
    run_main_job(bench, LGN_RECORDED);
}

static void main_job_replicated(struct bench *bench)
{
    run_main_job(bench, LGN_REPLICATED);
}

static int send_and_wait(void *flow)
{
    while (flow_send(flow, 1) == 0)
        sched_yield();
    flow_drain(flow);
    return 0;
}

static void time_waits(struct bench *bench, enum lgn_promise promise)
{
    struct flow flow = flow_open(bench, bench->channel, STREAM, 256, FLOW_RECORDED);
    flow.promise = promise;
    struct lgn_bench timed = {.duration_ns = WARM_UP_NS};
    double median_us = 0;
    check(lgn_bench_time(&timed, send_and_wait, &flow, &median_us));
    timed.duration_ns = TIMED_NS;
    check(lgn_bench_time(&timed, send_and_wait, &flow, &median_us));
    report_percentiles(&timed);
    free(timed.samples_ns);
}

static void wait_durable(struct bench *bench)
{
    time_waits(bench, LGN_DURABLE);
}

static void wait_replicated(struct bench *bench)
{
    time_waits(bench, LGN_REPLICATED);
}

/* Records something to copy, and leaves pages at hand for the copy. */
static void history(struct bench *bench)
{
    struct flow flow = flow_open(bench, bench->channel, STREAM, 256, FLOW_RECORDED);
    flow_run(&flow, INT64_MAX, TIMED_BYTES);
    check(lgn_recording_stop(flow.recording, NULL));
    sync();
    warm_free_memory();
    report("MB", (double)lgn_publication_position(flow.publication) / 1e6);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(struct bench *bench);
    } workloads[] = {
        {"connect", connect_archive},
        {"stream", stream},
        {"stream-concurrent", stream_concurrent},
        {"stream-in-crowd", stream_in_crowd},
        {"wake", wake},
        {"idle", idle},
        {"recordings", recordings},
        {"length", length},
        {"look-up", look_up},
        {"stalled-reader", stalled_reader},
        {"paced", paced},
        {"paced-with-replays", paced_with_replays},
        {"main-job", main_job},
        {"main-job-replicated", main_job_replicated},
        {"wait-durable", wait_durable},
        {"wait-replicated", wait_replicated},
        {"history", history},
    };
    for (size_t i = 0; argc == 4 && i < LGN_COUNT_OF(workloads); i++) {
        if (strcmp(argv[1], workloads[i].name) != 0)
            continue;
        struct bench bench = {.channel = argv[2], .amount = strtoll(argv[3], NULL, 10)};
        check(lgn_connect(&bench.client, NULL));
        workloads[i].run(&bench);
        report_end();
        lgn_archive_close(bench.archive);
        lgn_disconnect(bench.client);
        return 0;
    }
    (void)fprintf(stderr, "usage: %s WORKLOAD CHANNEL AMOUNT\n", argv[0]);
    return 2;
}
