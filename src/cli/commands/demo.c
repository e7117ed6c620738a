/* The main job from start to end: publish, subscribe, record, replay and compare. */
#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "base/text.h"
#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "client/internal.h"

enum { STREAM_ID = 1001, DEFAULT_TICKS = 3000000, BATCH = 2048 };

struct tick {
    int64_t sequence, time_ns, price;
    int32_t instrument, quantity;
};

/* A tick follows from its number, so a reader can check every byte without a copy of the stream. */
static struct tick make_tick(int64_t sequence)
{
    struct lgn_random random = {(uint64_t)sequence};
    const uint64_t bits = lgn_random_next(&random);
    return (struct tick){sequence, sequence * LGN_US, 1000000 + (int64_t)(bits & 0xFFFF),
                         (int32_t)(bits >> 16 & 0x1FF), 1 + (int32_t)(bits >> 32 & 0x3FF)};
}

struct tally {
    int64_t count, wrong;
};

static void check_tick(void *context, const struct lgn_message *message)
{
    struct tally *tally = context;
    const struct tick expected = make_tick(tally->count++);
    tally->wrong += message->length != sizeof expected ||
                    memcmp(message->data, &expected, sizeof expected) != 0;
}

struct demo {
    struct lgn_cli_connection connection;
    int64_t ticks, position;
    struct lgn_subscription *subscription;
    struct lgn_publication *publication;
    struct lgn_recording *recording;
};

/* One run through the ticks. */
struct lap {
    const char *name;
    struct tally tally;
    int64_t began_ns, advanced_ns, counted;
};

static struct lap begin_lap(const char *name)
{
    const int64_t now_ns = lgn_monotonic_ns();
    return (struct lap){.name = name, .began_ns = now_ns, .advanced_ns = now_ns};
}

static double millions_a_second(const struct lap *lap)
{
    return (double)lap->tally.count * 1e3 / (double)lgn_max(lap->advanced_ns - lap->began_ns, 1);
}

static int watch_lap(const struct demo *demo, struct lap *lap)
{
    const int64_t now_ns = lgn_monotonic_ns();
    if (lap->tally.count > lap->counted)
        lap->advanced_ns = now_ns;
    lap->counted = lap->tally.count;
    if (now_ns - lap->advanced_ns > 3 * LGN_CLI_TIMEOUT_NS)
        return lgn_fail(-ETIMEDOUT, "the stream stalled after %" PRId64 " ticks; is the disk full?",
                        lap->counted);
    if (lgn_cli_is_progress_due()) {
        char rate[32];
        lgn_format(rate, sizeof rate, "%.1f million a second", millions_a_second(lap));
        lgn_cli_progress_bar(lap->name, lap->counted, demo->ticks, rate);
    }
    return lgn_cli_is_interrupted() ? LGN_CLI_INTERRUPTED : 0;
}

static int end_lap(const struct demo *demo, const struct lap *lap, const char *verb)
{
    if (lap->tally.count != demo->ticks || lap->tally.wrong > 0)
        return lgn_fail(-EBADMSG, "%" PRId64 " of %" PRId64 " ticks were %s, %" PRId64 " wrongly",
                        lap->tally.count, demo->ticks, verb, lap->tally.wrong);
    lgn_cli_print("   %s ticks %s in %.2f s: %.1f million a second",
                  lgn_cli_count(demo->ticks).text, verb,
                  (double)(lap->advanced_ns - lap->began_ns) / LGN_SECOND, millions_a_second(lap));
    return 0;
}

static int start_server(struct demo *demo)
{
    struct lgn_cli_connection *connection = &demo->connection;
    int rc = lgn_cli_scratch_start(&connection->embedded, true);
    if (rc == 0)
        rc = lgn_connect(&connection->client, LGN_CLIENT_OPTIONS(.dir = connection->embedded.dir));
    if (rc < 0)
        return rc;
    lgn_cli_print("   driver in %s", connection->embedded.dir);
    lgn_cli_print("   archive in %s", connection->embedded.archive_dir);
    return 0;
}

static int add_publication(struct demo *demo)
{
    struct lgn_client *client = demo->connection.client;
    char address[64], channel[128];
    int rc = lgn_add_subscription(client, "aeron:udp?endpoint=127.0.0.1:0", STREAM_ID, NULL,
                                  &demo->subscription);
    if (rc == 0)
        rc = lgn_subscription_address(demo->subscription, address, sizeof address);
    if (rc < 0)
        return rc;
    lgn_format(channel, sizeof channel, "aeron:udp?endpoint=%s", address);
    rc = lgn_add_exclusive_publication(client, channel, STREAM_ID, &demo->publication);
    if (rc < 0)
        return rc;
    if (lgn_publication_wait(demo->publication, LGN_CLI_TIMEOUT_NS) < 0)
        return lgn_fail(-ETIMEDOUT, "nothing arrives at %s; is UDP on loopback blocked?", address);
    const struct lgn_publication_info *info = lgn_publication_info(demo->publication);
    lgn_cli_print("   %s, stream %d, session %d", channel, STREAM_ID, info->session_id);
    lgn_cli_print("   its log buffer has three terms of %s",
                  lgn_bytes_text(info->term_length).text);
    return 0;
}

static int connect_archive(struct demo *demo)
{
    const int rc = lgn_archive_connect(demo->connection.client, NULL, &demo->connection.archive);
    if (rc == 0)
        lgn_cli_print("   a control session with archive %" PRId64 ", over IPC",
                      lgn_archive_id(demo->connection.archive));
    return rc;
}

static int start_recording(struct demo *demo)
{
    const int rc =
        lgn_archive_record(demo->connection.archive, demo->publication, NULL, &demo->recording);
    if (rc < 0)
        return rc;
    lgn_cli_print("   START: recording %" PRId64 " is in the catalog, with a rec-pos counter at 0",
                  lgn_recording_id(demo->recording));
    return 0;
}

static int offer_batch(struct demo *demo, int64_t *sent)
{
    const int64_t before = *sent;
    for (const int64_t end = lgn_min(before + BATCH, demo->ticks); *sent < end; ++*sent) {
        const struct tick tick = make_tick(*sent);
        const int64_t position = lgn_offer(demo->publication, &tick, sizeof tick);
        if (position == -EAGAIN || position == -ENOTCONN)
            break;
        if (position < 0)
            return (int)position;
        demo->position = position;
    }
    return (int)(*sent - before);
}

static int stream_ticks(struct demo *demo)
{
    struct lap lap = begin_lap("   streaming");
    struct lgn_sleeper sleeper;
    lgn_sleeper_init(&sleeper, lgn_client_doorbell(demo->connection.client));
    for (int64_t sent = 0; lap.tally.count < demo->ticks;) {
        const int offered = offer_batch(demo, &sent);
        const int polled = lgn_poll(demo->subscription, check_tick, &lap.tally, 2 * BATCH);
        const int rc = offered < 0 ? offered : polled < 0 ? polled : watch_lap(demo, &lap);
        if (rc < 0)
            return rc;
        if (lgn_sleeper_idle(&sleeper, offered + polled, lgn_monotonic_ns())) {
            lgn_publication_watch(demo->publication, &sleeper);
            lgn_subscription_watch(demo->subscription, &sleeper);
        }
    }
    return end_lap(demo, &lap, "received live");
}

static int stop_recording(struct demo *demo)
{
    int rc;
    do
        rc = lgn_recording_await(demo->recording, demo->position, LGN_DURABLE, LGN_CLI_NAP_NS);
    while (rc == -ETIMEDOUT && !lgn_cli_is_interrupted());
    if (rc == 0)
        rc = lgn_recording_stop(demo->recording, NULL);
    if (rc < 0)
        return rc == -ETIMEDOUT && lgn_cli_is_interrupted() ? LGN_CLI_INTERRUPTED : rc;
    lgn_cli_print("   STOP: %s in segment files, checksummed and synced",
                  lgn_bytes_text(demo->position).text);
    return 0;
}

static int replay_ticks(struct demo *demo)
{
    struct lap lap = begin_lap("   replaying");
    struct lgn_replay *replay;
    int rc = lgn_archive_replay(demo->connection.archive, lgn_recording_id(demo->recording), NULL,
                                &replay);
    while (rc >= 0) {
        rc = lgn_replay_poll(replay, check_tick, &lap.tally, 2 * BATCH);
        if (rc == 0)
            lgn_replay_wait(replay, LGN_CLI_NAP_NS);
        if (rc >= 0)
            rc = watch_lap(demo, &lap);
    }
    return rc == -ENODATA ? end_lap(demo, &lap, "replayed") : rc;
}

static const struct {
    const char *title;
    int (*take)(struct demo *demo);
} steps[] = {
    {"A server starts, with a media driver and an archive.", start_server},
    {"A collector adds an exclusive publication, and a subscriber joins it over UDP.",
     add_publication},
    {"The collector connects to the archive.", connect_archive},
    {"It asks for a recording. The archive adds a spy, which reads the log buffer in place.",
     start_recording},
    {"It publishes ticks. The subscriber checks each, while the recorder writes them to disk.",
     stream_ticks},
    {"It waits until the last tick would survive a power cut, and stops the recording.",
     stop_recording},
    {"The archive replays the recording, which is compared with what was sent.", replay_ticks},
};

static int run(const struct lgn_cli_arguments *arguments)
{
    struct demo demo = {.connection.arguments = arguments, .ticks = DEFAULT_TICKS};
    int rc = lgn_cli_number("--count", lgn_cli_option(arguments, "count"), &demo.ticks);
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; rc == 0 && i < LGN_COUNT_OF(steps); i++) {
        lgn_cli_print("%zu. %s", i + 1, steps[i].title);
        rc = lgn_cli_is_interrupted() ? LGN_CLI_INTERRUPTED : steps[i].take(&demo);
    }
    rc = lgn_cli_disconnect(&demo.connection, rc);
    if (rc == 0)
        printf("\nAll %s ticks match, byte for byte. The scratch directories are removed.\n"
               "Next: run `longeron serve`, then try `longeron pub`, `list` and `replay`.\n",
               lgn_cli_count(demo.ticks).text);
    return rc;
}

const struct lgn_cli_command lgn_demo_command = {
    .name = "demo",
    .operands = "",
    .summary = "Publish, record and replay a stream of ticks, step by step.",
    .details = "It runs its own server, in scratch directories and on a free port, and removes "
               "them at the end. It needs 64 bytes a tick in $TMPDIR or /tmp.",
    .example = "longeron demo",
    .options = {{"count", "N", "How many ticks to publish. Default: 3000000."}},
    .run = run,
};
