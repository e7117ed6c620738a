#include "flow.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

void die(const char *reason)
{
    (void)fprintf(stderr, "%s\n", reason);
    exit(1);
}

int check(int rc)
{
    if (rc < 0)
        die(lgn_errmsg());
    return rc;
}

void *allocate(size_t count, size_t size)
{
    void *items = calloc(count, size);
    if (!items)
        die("out of memory");
    return items;
}

struct flow flow_open(struct bench *bench, const char *channel, int32_t stream_id, size_t length,
                      int flags)
{
    struct flow flow = {.promise = LGN_RECORDED, .length = length};
    if (flags & FLOW_LIVE)
        check(lgn_add_subscription(bench->client, channel, stream_id, NULL, &flow.subscription));
    check((flags & FLOW_CONCURRENT ? lgn_add_publication : lgn_add_exclusive_publication)(
        bench->client, channel, stream_id, &flow.publication));
    if (flags & FLOW_RECORDED && !bench->archive)
        check(lgn_archive_connect(bench->client, NULL, &bench->archive));
    if (flags & FLOW_RECORDED)
        check(lgn_archive_record(bench->archive, flow.publication, NULL, &flow.recording));
    check(lgn_publication_wait(flow.publication, PATIENCE_NS));
    return flow;
}

int flow_send(struct flow *flow, int count)
{
    static _Thread_local uint8_t message[LENGTH_MAX];
    for (int i = 0; i < count; i++, flow->sent++) {
        lgn_put_i64(message, flow->sent);
        lgn_put_i64(message + flow->length - sizeof flow->sent, ~flow->sent);
        if (lgn_offer(flow->publication, message, flow->length) < 0)
            return i;
    }
    return count;
}

void flow_receive(void *context, const struct lgn_message *message)
{
    struct flow *flow = context;
    const uint8_t *bytes = message->data;
    if (message->length != flow->length || lgn_get_i64(bytes) != flow->received ||
        lgn_get_i64(bytes + flow->length - sizeof flow->sent) != ~flow->received)
        die("a message is missing or damaged");
    flow->received++;
}

void flow_step(struct flow *flow, int to_send)
{
    int work = flow_send(flow, to_send);
    if (flow->subscription)
        work += check(lgn_poll(flow->subscription, flow_receive, flow, 2 * BATCH));
    if (work == 0)
        sched_yield();
}

void flow_drain(struct flow *flow)
{
    while (flow->subscription && flow->received < flow->sent)
        flow_step(flow, 0);
    if (flow->recording)
        check(lgn_recording_await(flow->recording, lgn_publication_position(flow->publication),
                                  flow->promise, PATIENCE_NS));
}

static double per_second(int64_t count, int64_t began_ns)
{
    return (double)count * 1e9 / (double)(lgn_monotonic_ns() - began_ns);
}

double flow_run(struct flow *flow, int64_t duration_ns, int64_t bytes)
{
    const int64_t before = flow->sent, most = bytes / (int64_t)flow->length;
    const int64_t began_ns = lgn_monotonic_ns();
    while (flow->sent - before < most && lgn_monotonic_ns() - began_ns < duration_ns)
        flow_step(flow, BATCH);
    flow_drain(flow);
    return per_second(flow->sent - before, began_ns);
}

double flow_replay(struct lgn_archive *archive, const struct flow *flow)
{
    struct flow replayed = {.length = flow->length};
    struct lgn_replay *replay = NULL;
    const int64_t began_ns = lgn_monotonic_ns();
    check(lgn_archive_replay(archive, lgn_recording_id(flow->recording), NULL, &replay));
    for (int rc; (rc = lgn_replay_poll(replay, flow_receive, &replayed, BATCH)) != -ENODATA;)
        if (check(rc) == 0)
            check(lgn_replay_wait(replay, PATIENCE_NS));
    lgn_replay_close(replay);
    if (replayed.received != flow->sent)
        die("a replay ended early");
    return per_second(replayed.received, began_ns);
}

static const char *separator = "{";

void report(const char *name, double value)
{
    printf("%s\"%s\": %f", separator, name, value);
    separator = ", ";
}

void report_percentiles(const struct lgn_bench *timed)
{
    static const double percentiles[] = {75, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.95, 99.99};
    report("median µs", lgn_bench_percentile_us(timed, 50));
    for (size_t i = 0; i < LGN_COUNT_OF(percentiles); i++) {
        char name[32];
        lgn_format(name, sizeof name, "p%g µs", percentiles[i]);
        report(name, lgn_bench_percentile_us(timed, percentiles[i]));
    }
}

void report_end(void)
{
    printf("%s}\n", separator[0] == '{' ? "{" : "");
}

static int by_value(const void *a, const void *b)
{
    return (lgn_get_i64(a) > lgn_get_i64(b)) - (lgn_get_i64(a) < lgn_get_i64(b));
}

double percentile_us(int64_t *samples_ns, size_t count, double fraction)
{
    qsort(samples_ns, count, sizeof *samples_ns, by_value);
    return (double)samples_ns[(size_t)((double)count * fraction)] / 1e3;
}
