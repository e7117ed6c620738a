/* One numbered sequence of messages: its sender, and a receiver that checks every one. Any failure
 * ends the program. */
#pragma once

#include <longeron/archive.h>

#include "base/bits.h"
#include "base/clock.h"
#include "cli/bench/bench.h"

#define WARM_UP_NS LGN_SECOND
#define TIMED_NS (2 * LGN_SECOND)
#define QUIET_NS (20 * LGN_MS) /* Before a message that has to wake its server. */
#define PATIENCE_NS (60 * LGN_SECOND)
enum { STREAM = 1001, BATCH = 256, LENGTH_MAX = 1024 };

struct flow {
    struct lgn_publication *publication;
    struct lgn_subscription *subscription; /* May be NULL. */
    struct lgn_recording *recording;       /* May be NULL. */
    enum lgn_promise promise;              /* That a drain waits for. */
    size_t length;
    int64_t sent, received;
};

enum flow_flags { FLOW_LIVE = 1, FLOW_RECORDED = 2, FLOW_CONCURRENT = 4 };

struct bench {
    struct lgn_client *client;
    struct lgn_archive *archive; /* Connected by the first flow that is recorded. */
    const char *channel;
    int64_t amount; /* What it means is up to the workload. */
};

_Noreturn void die(const char *reason);
int check(int rc);
void *allocate(size_t count, size_t size);

struct flow flow_open(struct bench *bench, const char *channel, int32_t stream_id, size_t length,
                      int flags);

/* Offers up to `count` messages, and returns how many were taken. */
int flow_send(struct flow *flow, int count);
lgn_handler flow_receive;

/* Sends and receives what it can, and yields if that is nothing. */
void flow_step(struct flow *flow, int to_send);

/* Returns once all that was sent has been received and recorded. */
void flow_drain(struct flow *flow);

/* Runs flat out until either bound, drains, and returns the messages a second. */
double flow_run(struct flow *flow, int64_t duration_ns, int64_t bytes);

/* Replays and checks a flow's whole recording, and returns the messages a second. */
double flow_replay(struct lgn_archive *archive, const struct flow *flow);

/* Adds one figure to the JSON object that the program prints. */
void report(const char *name, double value);
void report_percentiles(const struct lgn_bench *timed);
void report_end(void);

/* Sorts the samples, and returns the one at `fraction` in microseconds. */
double percentile_us(int64_t *samples_ns, size_t count, double fraction);
