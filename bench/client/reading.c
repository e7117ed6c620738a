/* Captures order-book records and reads them back as data. It prints what it measured as one JSON
 * object.
 *
 *     bench_reading capture RECORDS STREAMS COUNT BURST
 *     bench_reading capture-long RECORDS GIB
 *     bench_reading main-job RECORDS COUNT CHANNEL
 *     bench_reading read ARCHIVE_DIR [SINCE_NS UNTIL_NS]
 *     bench_reading replay RECORDING [SINCE_MS]
 *     bench_reading bare ARCHIVE_DIR
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <isa-l/crc.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <longeron/reader.h>

#include "base/text.h"
#include "flow.h"

enum { RECORD = 56, SIZE_OFFSET = 32, FRAME = 96, RECORDS_MAX = 1 << 20, STREAMS_MAX = 64 };
enum { BARE_READ = 256 * 1024, PACED_RATE = 100 * 1000 };

static int64_t number(const char *text)
{
    return strtoll(text, NULL, 10);
}

static int64_t size_of(const void *record)
{
    return (uint32_t)lgn_get_i32((const char *)record + SIZE_OFFSET);
}

/* ---- Capturing ---- */

struct capture {
    struct bench bench;
    uint8_t (*records)[RECORD];
    int64_t record_count, sent, sizes;
    struct flow flows[STREAMS_MAX];
    int streams;
};

static void capture_load(struct capture *capture, const char *path, int streams)
{
    FILE *file = fopen(path, "re");
    if (!file || streams < 1 || streams > STREAMS_MAX)
        die("give a file of 56-byte records, and 1 to 64 streams");
    *capture = (struct capture){.records = allocate(RECORDS_MAX, RECORD), .streams = streams};
    capture->record_count = (int64_t)fread(capture->records, RECORD, RECORDS_MAX, file);
    (void)fclose(file);
    if (capture->record_count == 0)
        die("the file has no records");
    check(lgn_connect(&capture->bench.client, NULL));
}

static void capture_open(struct capture *capture, const char *path, int streams)
{
    capture_load(capture, path, streams);
    for (int i = 0; i < streams; i++)
        capture->flows[i] =
            flow_open(&capture->bench, "aeron:ipc?term-length=4m", STREAM + i, 0, FLOW_RECORDED);
}

static void capture_send(struct capture *capture, int64_t count)
{
    for (const int64_t end = capture->sent + count; capture->sent < end; capture->sent++) {
        const uint8_t *record = capture->records[capture->sent % capture->record_count];
        int64_t rc;
        while ((rc = lgn_offer(capture->flows[capture->sent % capture->streams].publication, record,
                               RECORD)) == -EAGAIN)
            sched_yield();
        check((int)lgn_min(rc, 0));
        capture->sizes += size_of(record);
    }
}

static void capture_drain(struct capture *capture)
{
    for (int i = 0; i < capture->streams; i++)
        flow_drain(&capture->flows[i]);
}

static void capture_close(struct capture *capture)
{
    capture_drain(capture);
    for (int i = 0; i < capture->streams; i++)
        check(lgn_recording_stop(capture->flows[i].recording, NULL));
    report("messages", (double)capture->sent);
    report("sizes", (double)capture->sizes);
    lgn_archive_close(capture->bench.archive);
    lgn_disconnect(capture->bench.client);
    free(capture->records);
}

/* Each burst is recorded before the next, so no pass of the recorder takes more than one. */
static void capture_in_bursts(char **arguments)
{
    struct capture capture;
    capture_open(&capture, arguments[0], (int)number(arguments[1]));
    const int64_t count = number(arguments[2]), burst = lgn_max(number(arguments[3]), 1);
    while (capture.sent < count) {
        capture_send(&capture, lgn_min(burst, count - capture.sent));
        capture_drain(&capture);
    }
    capture_close(&capture);
}

/* Flat out, but for three seconds in the middle at a feed's rate. */
static void capture_long(char **arguments)
{
    struct capture capture;
    capture_open(&capture, arguments[0], 1);
    const int64_t half = number(arguments[1]) * 1024 * LGN_MIB / FRAME / 2;
    capture_send(&capture, half);
    capture_drain(&capture);
    const int64_t began_ns = lgn_monotonic_ns();
    const int64_t middle_ms = lgn_epoch_ns() / LGN_MS + 1000;
    for (int64_t elapsed_ns; (elapsed_ns = lgn_monotonic_ns() - began_ns) < 3 * LGN_SECOND;) {
        capture_send(&capture, half + elapsed_ns * PACED_RATE / LGN_SECOND - capture.sent);
        sched_yield();
    }
    capture_send(&capture, half);
    report("since ms", (double)middle_ms);
    capture_close(&capture);
}

struct received {
    int64_t messages, sizes;
};

static void receive(void *context, const struct lgn_message *message)
{
    struct received *received = context;
    if (message->length != RECORD)
        die("a message is damaged");
    received->messages++;
    received->sizes += size_of(message->data);
}

/* Flat out to a live subscriber, until the last is received and recorded. */
static void main_job(char **arguments)
{
    struct capture capture;
    struct received live = {0};
    capture_load(&capture, arguments[0], 1);
    struct flow *flow = &capture.flows[0];
    *flow = flow_open(&capture.bench, arguments[2], STREAM, 0, FLOW_LIVE | FLOW_RECORDED);
    const int64_t count = number(arguments[1]), began_ns = lgn_monotonic_ns();
    while (live.messages < count) {
        const int64_t before = capture.sent, end = lgn_min(before + BATCH, count);
        for (; capture.sent < end; capture.sent++) {
            const uint8_t *record = capture.records[capture.sent % capture.record_count];
            if (lgn_offer(flow->publication, record, RECORD) < 0)
                break;
            capture.sizes += size_of(record);
        }
        if (check(lgn_poll(flow->subscription, receive, &live, 2 * BATCH)) == 0 &&
            capture.sent == before)
            sched_yield();
    }
    capture_drain(&capture);
    report("ms", (double)(lgn_monotonic_ns() - began_ns) / LGN_MS);
    if (live.sizes != capture.sizes)
        die("the subscriber got other messages than were sent");
    capture_close(&capture);
}

/* ---- Reading ---- */

/* Through the server. With a time, only the first message from then on. */
static void replay(char **arguments)
{
    struct bench bench = {0};
    struct lgn_replay *replay = NULL;
    struct received received = {0};
    check(lgn_connect(&bench.client, NULL));
    check(lgn_archive_connect(bench.client, NULL, &bench.archive));
    const int64_t id = number(arguments[0]), began_ns = lgn_monotonic_ns();
    int64_t position = 0;
    if (arguments[1])
        check(lgn_archive_seek(bench.archive, id, LGN_SEEK_SINCE, number(arguments[1]), &position));
    check(lgn_archive_replay(
        bench.archive, id,
        LGN_REPLAY_OPTIONS(.position = position, .length = arguments[1] ? FRAME : 0), &replay));
    for (int rc; (rc = lgn_replay_poll(replay, receive, &received, BATCH)) != -ENODATA;)
        if (check(rc) == 0)
            check(lgn_replay_wait(replay, PATIENCE_NS));
    report("ms", (double)(lgn_monotonic_ns() - began_ns) / LGN_MS);
    report("messages", (double)received.messages);
    report("sizes", (double)received.sizes);
    lgn_replay_close(replay);
    lgn_archive_close(bench.archive);
    lgn_disconnect(bench.client);
}

static void read_messages(char **arguments)
{
    const int64_t began_ns = lgn_monotonic_ns();
    struct lgn_source *source = NULL;
    struct lgn_reader *reader = NULL;
    check(lgn_source_open_directory(&source, arguments[0]));
    const bool has_range = arguments[1] && arguments[2];
    check(lgn_reader_open(
        &reader, source,
        LGN_READER_OPTIONS(.since_epoch_ns = has_range ? number(arguments[1]) : 0,
                           .until_epoch_ns = has_range ? number(arguments[2]) : 0)));
    int64_t total = 0, sizes = 0, times = 0, last_ns = 0;
    const struct lgn_recorded_message *messages = NULL;
    int count;
    while ((count = lgn_reader_next(reader, &messages, PATIENCE_NS)) >= 0) {
        for (int i = 0; i < count; i++) {
            if (messages[i].length != RECORD || messages[i].time_ns < last_ns)
                die("a message is damaged or out of order");
            sizes += size_of(messages[i].data);
            times += messages[i].time_ns != last_ns;
            last_ns = messages[i].time_ns;
        }
        total += count;
    }
    if (count != -ENODATA)
        check(count);
    lgn_reader_close(reader);
    lgn_source_close(source);
    report("ms", (double)(lgn_monotonic_ns() - began_ns) / LGN_MS);
    report("messages", (double)total);
    report("sizes", (double)sizes);
    report("times", (double)times);
}

struct bare {
    const char *directory;
    uint8_t *buffer;
    uint32_t crc;
};

static void checksum_recording(void *context, const struct lgn_recording_info *info, int64_t end)
{
    struct bare *bare = context;
    for (int64_t base = 0; base < end; base += info->segment_length) {
        char path[PATH_MAX];
        lgn_format(path, sizeof path, "%s/%" PRId64 "-%" PRId64 ".rec", bare->directory,
                   info->recording_id, base);
        const int fd = open(path, O_RDONLY | O_CLOEXEC);
        for (int64_t left = lgn_min(end - base, info->segment_length); left > 0;) {
            const ssize_t length = read(fd, bare->buffer, (size_t)lgn_min(left, BARE_READ));
            if (length <= 0)
                die("a segment cannot be read");
            bare->crc = crc32_iscsi(bare->buffer, (int)length, bare->crc);
            left -= length;
        }
        close(fd);
    }
}

/* One checksum over each read, and no look at any frame. */
static void read_bare(char **arguments)
{
    const int64_t began_ns = lgn_monotonic_ns();
    struct bare bare = {arguments[0], allocate(BARE_READ, 1), 0};
    struct lgn_source *source = NULL;
    check(lgn_source_open_directory(&source, bare.directory));
    check((int)lgn_source_list(source, 0, checksum_recording, &bare));
    lgn_source_close(source);
    free(bare.buffer);
    report("ms", (double)(lgn_monotonic_ns() - began_ns) / LGN_MS);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int least_arguments;
        void (*run)(char **arguments);
    } workloads[] = {
        {"capture", 4, capture_in_bursts}, {"capture-long", 2, capture_long},
        {"main-job", 3, main_job},         {"replay", 1, replay},
        {"read", 1, read_messages},        {"bare", 1, read_bare},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(workloads); i++)
        if (argc >= 2 + workloads[i].least_arguments && strcmp(argv[1], workloads[i].name) == 0) {
            workloads[i].run(argv + 2);
            report_end();
            return 0;
        }
    (void)fprintf(stderr, "usage: %s WORKLOAD ARGUMENT...\n", argv[0]);
    return 2;
}
