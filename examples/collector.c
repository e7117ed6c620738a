/* A market data collector: publishes ticks on a UDP channel, and has every one of them kept.
 *
 *     longeron serve &
 *     collector [CHANNEL]
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include <longeron/archive.h>

struct tick {
    int64_t sequence;
    int64_t price_cents;
    char symbol[8];
};

/* With ssc=true the recorder counts as a subscriber, so ticks flow when nobody else listens. */
#define DEFAULT_CHANNEL "aeron:udp?endpoint=localhost:20121|ssc=true"
#define TIMEOUT_NS INT64_C(10000000000)

enum { STREAM_ID = 1001, TICK_COUNT = 100000 };

/* Returns the position just past the tick, or a failure. */
static int64_t publish(struct lgn_publication *ticks, const struct tick *tick)
{
    for (;;) {
        const int64_t position = lgn_offer(ticks, tick, sizeof *tick);
        if (position != -EAGAIN && position != -ENOTCONN)
            return position;
        const int rc = lgn_publication_wait(ticks, TIMEOUT_NS);
        if (rc < 0)
            return rc;
    }
}

static int collect(struct lgn_client *client, struct lgn_archive *archive, const char *channel)
{
    struct lgn_publication *ticks = NULL;
    struct lgn_recording *recording = NULL;
    if (lgn_add_exclusive_publication(client, channel, STREAM_ID, &ticks) < 0 ||
        lgn_archive_record(archive, ticks, NULL, &recording) < 0)
        return -1;

    int64_t position = 0;
    for (int64_t i = 0; i < TICK_COUNT; i++) {
        const struct tick tick = {.sequence = i, .price_cents = 10000 + i % 50, .symbol = "ACME"};
        position = publish(ticks, &tick);
        if (position < 0)
            return -1;
    }

    /* One wait covers everything before it. */
    if (lgn_recording_await(recording, position, LGN_DURABLE, TIMEOUT_NS) < 0 ||
        lgn_recording_stop(recording, NULL) < 0)
        return -1;
    printf("%d ticks are safe in recording %" PRId64 "\n", TICK_COUNT, lgn_recording_id(recording));
    return 0;
}

int main(int argc, char **argv)
{
    struct lgn_client *client = NULL;
    struct lgn_archive *archive = NULL;
    const bool failed = lgn_connect(&client, NULL) < 0 ||
                        lgn_archive_connect(client, NULL, &archive) < 0 ||
                        collect(client, archive, argc > 1 ? argv[1] : DEFAULT_CHANNEL) < 0;
    if (failed)
        (void)fprintf(stderr, "collector: %s\n", lgn_errmsg());

    lgn_archive_close(archive); /* Each of these frees the handles made from it. */
    lgn_disconnect(client);
    return failed;
}
