/* Longeron's own rates and times, through its public API. */
#include <inttypes.h>
#include <stdatomic.h>

#include "base/text.h"
#include "base/thread.h"
#include "cli/bench/bench.h"

/* With the default terms, a run this short would be mostly a first lap, which faults pages in. */
#define RECORDED_CHANNEL "aeron:ipc?term-length=8m"

enum { SMALL = 32, LARGE = 1024, BATCH = 256, RECORDING_PASSES = 4 };

/* Numbered messages on one channel and stream. */
struct stream {
    struct lgn_publication *publication;
    struct lgn_subscription *subscription;
    struct lgn_recording *recording;
    size_t length;

    char before_sender[LGN_CACHE_LINE];
    int64_t sent, position;
    char message[LARGE];
    char before_receiver[LGN_CACHE_LINE];
    int64_t received, wrong;
    _Atomic bool stopping;
};

static int subscribe(struct stream *stream, struct lgn_client *client, int32_t id, bool over_udp)
{
    char channel[128] = "aeron:ipc", address[64];
    int rc = lgn_add_subscription(client, over_udp ? "aeron:udp?endpoint=127.0.0.1:0" : channel, id,
                                  NULL, &stream->subscription);
    if (rc == 0 && over_udp &&
        (rc = lgn_subscription_address(stream->subscription, address, sizeof address)) == 0)
        lgn_format(channel, sizeof channel, "aeron:udp?endpoint=%s", address);
    if (rc == 0)
        rc = lgn_add_exclusive_publication(client, channel, id, &stream->publication);
    return rc;
}

enum reader { OVER_IPC, OVER_UDP, RECORDER, OVER_UDP_AND_RECORDER };

/* Close the stream whatever the result. */
static int open_stream(struct stream *stream, const struct lgn_bench *bench, enum reader reader)
{
    struct lgn_client *client = bench->connection.client;
    const int32_t id = 1000 + (int32_t)lgn_next_id(client);
    int rc = reader == RECORDER
                 ? lgn_add_exclusive_publication(client, RECORDED_CHANNEL, id, &stream->publication)
                 : subscribe(stream, client, id, reader != OVER_IPC);
    if (rc == 0 && reader >= RECORDER)
        rc = lgn_archive_record(bench->connection.archive, stream->publication, NULL,
                                &stream->recording);
    return rc < 0 ? rc : lgn_publication_wait(stream->publication, LGN_CLI_TIMEOUT_NS);
}

static int close_stream(struct stream *stream, int result)
{
    lgn_recording_close(stream->recording);
    lgn_publication_revoke(stream->publication); /* Its log is not kept for stragglers. */
    lgn_subscription_close(stream->subscription);
    if (result >= 0 && stream->wrong > 0)
        return lgn_fail(-EBADMSG,
                        "%" PRId64 " of %" PRId64
                        " messages arrived wrongly; please report this as a bug",
                        stream->wrong, stream->received);
    return result < 0 ? result : 0;
}

static int send_next(struct stream *stream, int64_t timeout_ns)
{
    lgn_put_i64(stream->message, stream->sent);
    lgn_put_i64(stream->message + stream->length - sizeof(int64_t), stream->sent);
    for (;;) {
        const int64_t position = lgn_offer(stream->publication, stream->message, stream->length);
        if (position >= 0) {
            stream->position = position;
            stream->sent++;
            return 0;
        }
        const int rc = position == -EAGAIN || position == -ENOTCONN
                           ? lgn_publication_wait(stream->publication, timeout_ns)
                           : (int)position;
        if (rc < 0)
            return rc;
    }
}

static void check_message(void *context, const struct lgn_message *message)
{
    struct stream *stream = context;
    const char *bytes = message->data;
    stream->wrong += message->length != stream->length || lgn_get_i64(bytes) != stream->received ||
                     lgn_get_i64(bytes + message->length - sizeof(int64_t)) != stream->received;
    stream->received++;
}

static int receive_some(struct stream *stream)
{
    const int count = lgn_poll(stream->subscription, check_message, stream, BATCH);
    return count == 0 ? lgn_subscription_wait(stream->subscription, LGN_CLI_TIMEOUT_NS) : count;
}

/* A failure here shows as a stream that has stalled. */
static void *send_flat_out(void *argument)
{
    struct stream *stream = argument;
    int rc = 0;
    while (!atomic_load(&stream->stopping) && (rc == 0 || rc == -ETIMEDOUT))
        for (int i = 0; i < BATCH && (rc = send_next(stream, 10 * LGN_MS)) == 0; i++)
            continue;
    return NULL;
}

static int receive_for(struct stream *stream, int64_t duration_ns, double *millions_a_second)
{
    const int64_t began_ns = lgn_monotonic_ns(), before = stream->received;
    int rc = 0;
    while (rc >= 0 && (stream->received == before || lgn_monotonic_ns() - began_ns < duration_ns))
        rc = receive_some(stream);
    *millions_a_second = lgn_bench_rate(stream->received - before, began_ns);
    return rc;
}

static int throughput(struct lgn_bench *bench, enum reader reader, size_t length, double scale,
                      double *result)
{
    struct stream stream = {.length = length};
    pthread_t sender;
    int rc = open_stream(&stream, bench, reader);
    if (rc >= 0)
        rc = lgn_thread_start(&sender, "bench-send", send_flat_out, &stream);
    if (rc < 0)
        return close_stream(&stream, rc);
    rc = receive_for(&stream, bench->duration_ns / 2, result); /* The first lap faults pages in. */
    if (rc >= 0)
        rc = receive_for(&stream, bench->duration_ns, result);
    atomic_store(&stream.stopping, true);
    pthread_join(sender, NULL);
    *result *= scale;
    return close_stream(&stream, rc);
}

int lgn_bench_ipc_small(struct lgn_bench *bench, double *result)
{
    return throughput(bench, OVER_IPC, SMALL, 1, result);
}

int lgn_bench_ipc(struct lgn_bench *bench, double *result)
{
    return throughput(bench, OVER_IPC, LARGE, LARGE, result);
}

int lgn_bench_udp(struct lgn_bench *bench, double *result)
{
    return throughput(bench, OVER_UDP, LARGE, LARGE, result);
}

static int there_and_back(void *context)
{
    struct stream *ways = context;
    int rc = 0;
    for (struct stream *way = ways; rc >= 0 && way < ways + 2; way++) {
        rc = send_next(way, LGN_CLI_TIMEOUT_NS);
        while (rc >= 0 && way->received < way->sent)
            rc = receive_some(way);
    }
    return rc;
}

int lgn_bench_round_trip(struct lgn_bench *bench, double *result)
{
    struct stream ways[2] = {{.length = SMALL}, {.length = SMALL}};
    int rc = open_stream(&ways[0], bench, OVER_UDP);
    if (rc == 0)
        rc = open_stream(&ways[1], bench, OVER_UDP);
    if (rc == 0)
        rc = lgn_bench_time(bench, there_and_back, ways, result);
    return close_stream(&ways[0], close_stream(&ways[1], rc));
}

static int64_t exchange(void *context, int64_t due)
{
    struct stream *stream = context;
    int rc = 0;
    for (int i = 0; rc == 0 && i < BATCH && stream->sent < due; i++)
        rc = send_next(stream, 0);
    if (rc == 0 || rc == -ETIMEDOUT)
        rc = lgn_poll(stream->subscription, check_message, stream, 2 * BATCH);
    return rc < 0 ? rc : stream->received;
}

static int paced(struct lgn_bench *bench, enum reader reader, double *result)
{
    struct stream stream = {.length = LGN_BENCH_PACED_LENGTH};
    const int rc = open_stream(&stream, bench, reader);
    return close_stream(&stream, rc < 0 ? rc : lgn_bench_pace(bench, exchange, &stream, result));
}

int lgn_bench_paced(struct lgn_bench *bench, double *result)
{
    return paced(bench, OVER_UDP, result);
}

int lgn_bench_paced_recorded(struct lgn_bench *bench, double *result)
{
    return paced(bench, OVER_UDP_AND_RECORDER, result);
}

static int record_flat_out(const struct lgn_bench *bench, struct stream *stream, double *result)
{
    const int64_t began_ns = lgn_monotonic_ns();
    int rc = 0;
    do {
        for (int i = 0; rc == 0 && i < BATCH; i++)
            rc = send_next(stream, LGN_CLI_TIMEOUT_NS);
    } while (rc == 0 && stream->position < bench->max_bytes &&
             lgn_monotonic_ns() - began_ns < bench->duration_ns);
    if (rc == 0)
        rc = lgn_recording_await(stream->recording, stream->position, LGN_RECORDED,
                                 LGN_CLI_TIMEOUT_NS);
    *result = lgn_bench_rate(stream->sent * LARGE, began_ns);
    return rc;
}

static int record_once(struct lgn_bench *bench, double *result)
{
    struct stream stream = {.length = LARGE};
    int rc = open_stream(&stream, bench, RECORDER);
    if (rc == 0)
        rc = record_flat_out(bench, &stream, result);
    if (rc == 0) {
        bench->recording_id = lgn_recording_id(stream.recording);
        bench->recorded_count = stream.sent;
        rc = lgn_recording_stop(stream.recording, NULL);
    }
    return close_stream(&stream, rc);
}

/* The best of a few, like its limit: the first pay for memory that was never touched. */
int lgn_bench_record(struct lgn_bench *bench, double *result)
{
    int rc = record_once(bench, result);
    for (int pass = 1; rc == 0 && pass < RECORDING_PASSES; pass++) {
        double rate = 0;
        rc = lgn_archive_purge(bench->connection.archive, bench->recording_id);
        if (rc >= 0)
            rc = record_once(bench, &rate);
        *result = rate > *result ? rate : *result;
    }
    return rc;
}

int lgn_bench_replay(struct lgn_bench *bench, double *result)
{
    struct stream stream = {.length = LARGE};
    struct lgn_replay *replay = NULL;
    int rc = lgn_archive_replay(bench->connection.archive, bench->recording_id, NULL, &replay);
    const int64_t began_ns = lgn_monotonic_ns();
    while (rc >= 0) {
        rc = lgn_replay_poll(replay, check_message, &stream, BATCH);
        if (rc == 0)
            rc = lgn_replay_wait(replay, LGN_CLI_TIMEOUT_NS);
    }
    *result = lgn_bench_rate(stream.received * LARGE, began_ns);
    lgn_replay_close(replay);
    stream.wrong += stream.received != bench->recorded_count;
    return close_stream(&stream, rc == -ENODATA ? 0 : rc);
}

static int send_durably(void *context)
{
    struct stream *stream = context;
    const int rc = send_next(stream, LGN_CLI_TIMEOUT_NS);
    return rc < 0 ? rc
                  : lgn_recording_await(stream->recording, stream->position, LGN_DURABLE,
                                        LGN_CLI_TIMEOUT_NS);
}

int lgn_bench_durable_wait(struct lgn_bench *bench, double *result)
{
    struct stream stream = {.length = SMALL};
    const int rc = open_stream(&stream, bench, RECORDER);
    return close_stream(&stream,
                        rc < 0 ? rc : lgn_bench_time(bench, send_durably, &stream, result));
}
