/* The catch-up subscription: every recorded message once and in order, whatever happens. */
#include "system/archive_client/site.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/random.h"
#include "base/text.h"
#include "base/thread.h"
#include "shm/counter_types.h"

#define AT(message) ((int64_t)(message)*SITE_STRIDE)

/* Several times what the library buffers. */
enum { FLOOD = 4000 };

/* The far site has a driver, and its archive is not used. */
static struct site *site, *far;

static int set_up(void **state)
{
    site = site_connect(site_start(""), NULL);
    far = site_connect(
        site_start("aeron.debug.receive.data.loss.rate=0.02\naeron.debug.receive.data.loss.seed=7\n"
                   "aeron.ReceiveChannelEndpoint.supplier=io.aeron.driver.ext."
                   "DebugReceiveChannelEndpointSupplier"),
        NULL);
    return 0;
}

static int tear_down(void **state)
{
    site_stop(site);
    site_stop(far);
    return 0;
}

struct source {
    struct lgn_publication *publication;
    struct lgn_recording *recording;
    int64_t id;
};

static struct source record(const char *channel, int32_t stream_id)
{
    struct source source = {.publication = site_publish(site, channel, stream_id)};
    assert_ok(lgn_archive_record(site->archive, source.publication, NULL, &source.recording));
    source.id = lgn_recording_id(source.recording);
    return source;
}

static int64_t add(const struct source *source, int count)
{
    const int64_t position = site_offer(source->publication, count);
    assert_ok(lgn_recording_await(source->recording, position, LGN_RECORDED, TEST_TIMEOUT_NS));
    return position;
}

static struct lgn_catch_up *open_at(const struct site *where, struct lgn_catch_up_options options)
{
    options.size = sizeof options;
    options.client = LGN_CLIENT_OPTIONS(.dir = where->dir);
    options.archive =
        LGN_ARCHIVE_OPTIONS(.control_channel = where == site ? NULL : site->control_channel);
    struct lgn_catch_up *catch_up = NULL;
    assert_ok(lgn_catch_up_open(&catch_up, &options));
    return catch_up;
}
#define OPEN(where, ...) open_at(where, (struct lgn_catch_up_options){__VA_ARGS__})

static atomic_int gaps;

static void count_gap(void *context, const char *text)
{
    gaps += strstr(text, "purged") != NULL;
}

static struct lgn_catch_up *resume(int32_t stream, struct lgn_cursor cursor, uint64_t flags)
{
    gaps = 0;
    return OPEN(site, .channel = "aeron:ipc", .stream_id = stream,
                .recording_id = cursor.recording_id, .position = cursor.position,
                .start_epoch_ms = cursor.start_epoch_ms, .flags = flags, .on_gap = count_gap);
}

/* Checks messages until `*next` reaches `until`. Returns 0 or why there are no more. */
static int read_to(struct lgn_catch_up *catch_up, int64_t *next, int64_t until)
{
    while (*next < until) {
        const int rc = lgn_catch_up_poll(catch_up, site_check_message, next, 1);
        if (rc < 0)
            return rc;
        if (rc == 0)
            assert_ok(lgn_catch_up_wait(catch_up, TEST_TIMEOUT_NS));
    }
    return 0;
}

#define assert_becomes(catch_up, state) assert_eventually(lgn_catch_up_state(catch_up) == (state))

static void go_live_stall_and_rejoin(struct source source, struct lgn_catch_up *catch_up)
{
    int64_t next = 0;
    assert_ok(read_to(catch_up, &next, add(&source, 0)));
    assert_becomes(catch_up, LGN_CATCH_UP_LIVE);
    assert_ok(read_to(catch_up, &next, add(&source, 10)));

    const int64_t end = add(&source, FLOOD); /* This returns only if the reader is let go. */
    assert_becomes(catch_up, LGN_CATCH_UP_REPLAYING);
    assert_ok(read_to(catch_up, &next, end));
    assert_becomes(catch_up, LGN_CATCH_UP_LIVE);
    assert_ok(read_to(catch_up, &next, add(&source, 10)));
    lgn_catch_up_close(catch_up);
    lgn_publication_close(source.publication);
}

static void a_stalled_reader_of_ipc_is_let_go_and_rejoins(void **state)
{
    const struct source source = record("aeron:ipc", site_new_stream());
    add(&source, 200);
    go_live_stall_and_rejoin(source, OPEN(site, .recording_id = source.id));
}

static void a_stalled_reader_of_unicast_is_let_go_and_rejoins(void **state)
{
    const char *channel = site_udp_channel("|ssc=true");
    const struct source source = record(channel, 7);
    add(&source, 200);
    go_live_stall_and_rejoin(source, OPEN(site, .channel = channel, .stream_id = 7));
}

static void a_remote_reader_on_a_lossy_network_is_let_go_and_rejoins(void **state)
{
    char channel[128];
    lgn_format(channel, sizeof channel,
               "aeron:udp?control=localhost:%d|control-mode=dynamic|ssc=true|fc=min",
               test_free_port());
    const struct source source = record(channel, 8);
    add(&source, 200);
    go_live_stall_and_rejoin(source, OPEN(far, .recording_id = source.id));
}

static int64_t replays_in_progress(void)
{
    struct lgn_counter_snapshot counter = {0};
    for (int32_t id = 0; counter.type_id != LGN_TYPE_ARCHIVE_REPLAYS; id++)
        assert_int_not_equal(lgn_read_counter(site->client, id, &counter), -ERANGE);
    return counter.value;
}

static void a_stalled_reader_costs_the_archive_no_replay(void **state)
{
    const struct source source = record("aeron:ipc", site_new_stream());
    struct lgn_catch_up *catch_up = OPEN(site, .recording_id = source.id);
    assert_becomes(catch_up, LGN_CATCH_UP_LIVE);
    assert_eventually(replays_in_progress() == 0);
    add(&source, FLOOD);
    assert_becomes(catch_up, LGN_CATCH_UP_REPLAYING);
    const int64_t end = add(&source, FLOOD);
    assert_int_equal(replays_in_progress(), 0);

    int64_t next = 0;
    assert_ok(read_to(catch_up, &next, end));
    lgn_catch_up_close(catch_up);
}

static void replay_only_never_subscribes_to_the_live_stream(void **state)
{
    const int32_t stream = site_new_stream();
    const struct source source = record("aeron:ipc", stream);
    struct lgn_catch_up *only =
        OPEN(site, .recording_id = source.id, .flags = LGN_CATCH_UP_REPLAY_ONLY);
    struct lgn_catch_up *distant = OPEN(far, .recording_id = source.id);
    struct lgn_catch_up *usual = OPEN(site, .recording_id = source.id);
    int64_t next[2] = {0};
    const int64_t end = add(&source, 20);
    assert_ok(read_to(only, &next[0], end));
    assert_ok(read_to(distant, &next[1], end));
    assert_becomes(usual, LGN_CATCH_UP_LIVE);
    assert_int_equal(lgn_catch_up_state(only), LGN_CATCH_UP_REPLAYING);
    assert_int_equal(lgn_catch_up_state(distant), LGN_CATCH_UP_REPLAYING);
    lgn_catch_up_close(only);
    lgn_catch_up_close(distant);
    lgn_catch_up_close(usual);
}

static void one_recording_ends_when_it_stops(void **state)
{
    const struct source source = record("aeron:ipc", site_new_stream());
    add(&source, 10);
    struct lgn_catch_up *catch_up = OPEN(site, .recording_id = source.id, .position = AT(4));
    assert_becomes(catch_up, LGN_CATCH_UP_LIVE);
    add(&source, 10);
    assert_ok(lgn_recording_stop(source.recording, NULL));

    int64_t next = AT(4);
    assert_fails(read_to(catch_up, &next, INT64_MAX), -ENODATA, "read to its end");
    assert_int_equal(next, AT(20));
    assert_int_equal(lgn_catch_up_state(catch_up), LGN_CATCH_UP_ENDED);
    lgn_catch_up_close(catch_up);
}

static void a_channel_is_awaited_and_read_across_its_recordings(void **state)
{
    const int32_t stream = site_new_stream();
    struct lgn_catch_up *catch_up = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    assert_becomes(catch_up, LGN_CATCH_UP_WAITING);
    site_record(site, site_udp_channel("|ssc=true"), stream, 3);
    site_record(site, "aeron:ipc", site_new_stream(), 3);
    const int64_t first = site_record(site, "aeron:ipc", stream, 5);
    const int64_t second = site_record(site, site_ipc_channel_at(1, AT(5)), stream, 5);

    int64_t next = 0;
    assert_ok(read_to(catch_up, &next, AT(5)));
    struct lgn_cursor cursor = lgn_catch_up_cursor(catch_up);
    assert_true(cursor.recording_id == first && cursor.position == AT(5));
    assert_ok(read_to(catch_up, &next, AT(7)));
    cursor = lgn_catch_up_cursor(catch_up);
    assert_true(cursor.recording_id == second && cursor.position == AT(7));
    lgn_catch_up_close(catch_up);

    catch_up = resume(stream, cursor, 0);
    site_record(site, site_ipc_channel_at(2, AT(10)), stream, 5);
    assert_ok(read_to(catch_up, &next, AT(15)));
    assert_becomes(catch_up, LGN_CATCH_UP_WAITING);
    assert_int_equal(lgn_catch_up_wait(catch_up, 0), -ETIMEDOUT);
    lgn_catch_up_close(catch_up);
}

static void a_recording_that_was_passed_is_taken_up_again_when_it_is_extended(void **state)
{
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(site, site_ipc_channel_at(1, 0), stream, 5);
    site_record(site, site_ipc_channel_at(2, AT(5)), stream, 5);
    struct lgn_catch_up *everything = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    int64_t next = 0;
    assert_ok(read_to(everything, &next, AT(10)));
    const int64_t since_ms = lgn_epoch_ns() / LGN_MS + 1;
    struct lgn_catch_up *recent =
        OPEN(site, .channel = "aeron:ipc", .stream_id = stream, .since_epoch_ms = since_ms);
    assert_becomes(recent, LGN_CATCH_UP_WAITING);
    assert_eventually(lgn_epoch_ns() / LGN_MS > since_ms);

    struct source source = {.publication =
                                site_publish(site, site_ipc_channel_at(1, AT(5)), stream)};
    assert_ok(lgn_archive_record(site->archive, source.publication,
                                 LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = id),
                                 &source.recording));
    const int64_t end = add(&source, 3);
    next = AT(5);
    assert_ok(read_to(everything, &next, end));
    next = AT(5);
    assert_ok(read_to(recent, &next, end));
    lgn_catch_up_close(everything);
    lgn_catch_up_close(recent);
}

static void a_session_that_was_recorded_twice_is_delivered_once(void **state)
{
    const int32_t stream = site_new_stream();
    int64_t subscription = -1;
    site->signal_count = 0;
    assert_ok(lgn_archive_start_recording(site->archive, "aeron:ipc", stream, NULL, &subscription));
    const struct source source = record("aeron:ipc", stream);
    struct lgn_signal start; /* Either recording may start first. */
    do
        start = site_take_signal(site, LGN_SIGNAL_START, -1, -1);
    while (start.subscription_id != subscription);
    const int64_t other = start.recording_id;
    const int64_t end = add(&source, 5);
    assert_eventually(site_position(site, other, LGN_POSITION_RECORDED) == end);
    assert_ok(lgn_archive_stop_recording(site->archive, lgn_min(other, source.id)));

    struct lgn_catch_up *catch_up = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    int64_t next = 0;
    assert_ok(read_to(catch_up, &next, site_offer(source.publication, 5)));
    lgn_catch_up_close(catch_up);
}

static void a_session_is_delivered_once_though_another_lies_between_its_recordings(void **state)
{
    const int32_t stream = site_new_stream();
    const struct source first = record("aeron:ipc", stream);
    add(&first, 5);
    site_record(site, site_ipc_channel_at(1, AT(100)), stream, 3);

    site->signal_count = 0;
    assert_ok(lgn_archive_start_recording(site->archive, "aeron:ipc", stream, NULL, NULL));
    const struct lgn_signal second = site_take_signal(site, LGN_SIGNAL_START, -1, -1);
    assert_true(second.recording_id == first.id + 2 && second.position == AT(5));
    /* Two recordings are known to overlap by their times, which are in milliseconds. */
    const int64_t began_ms = lgn_epoch_ns() / LGN_MS;
    assert_eventually(lgn_epoch_ns() / LGN_MS > began_ms + 1);
    add(&first, 5);
    assert_ok(lgn_recording_stop(first.recording, NULL));
    site_offer(first.publication, 5);

    struct lgn_catch_up *catch_up = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    int64_t next = 0;
    int64_t next_of_other = AT(100);
    assert_ok(read_to(catch_up, &next, site_is_stock() ? AT(10) : AT(5)));
    assert_ok(read_to(catch_up, &next_of_other, AT(103)));
    assert_ok(read_to(catch_up, &next, AT(15)));
    lgn_catch_up_close(catch_up);
}

static void expect_failure(struct lgn_catch_up *catch_up, int code, const char *words)
{
    int64_t next = 0;
    assert_fails(read_to(catch_up, &next, INT64_MAX), code, words);
    assert_int_equal(next, 0);
    lgn_catch_up_close(catch_up);
}

static void what_cannot_be_read_is_reported_and_never_skipped(void **state)
{
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(site, "aeron:ipc", stream, 300);
    assert_ok(lgn_archive_purge_segments(site->archive, id, SITE_SEGMENT));
    expect_failure(OPEN(site, .recording_id = id, .position = AT(1)), -ERANGE, "1024 to 131072");
    expect_failure(OPEN(site, .recording_id = id, .position = AT(301)), -ERANGE, "ends at");
    expect_failure(OPEN(site, .recording_id = 9999), -ENOENT, "no recording 9999");
    expect_failure(
        OPEN(site, .channel = "aeron:ipc", .stream_id = 1, .recording_id = id, .position = AT(200)),
        -ERANGE, "not of this channel");

    assert_ok(lgn_archive_purge(site->archive, id));
    site_record(site, "aeron:ipc", stream, 1);
    expect_failure(OPEN(site, .channel = "aeron:ipc", .stream_id = stream, .recording_id = id,
                        .position = AT(200)),
                   -ERANGE, "purged");

    struct lgn_catch_up *catch_up = NULL;
    const char *empty = test_memory_directory();
    assert_ok(lgn_catch_up_open(&catch_up,
                                LGN_CATCH_UP_OPTIONS(.client = LGN_CLIENT_OPTIONS(.dir = empty))));
    expect_failure(catch_up, -ENOENT, empty);
    assert_int_equal(lgn_catch_up_open(&catch_up, LGN_CATCH_UP_OPTIONS(.position = 5)), -EINVAL);
}

static void a_later_recording_that_is_purged_before_its_turn_is_reported(void **state)
{
    const int32_t stream = site_new_stream();
    site_record(site, "aeron:ipc", stream, FLOOD);
    const int64_t second = site_record(site, "aeron:ipc", stream, 300);
    struct lgn_catch_up *catch_up = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    int64_t next = 0;
    assert_ok(read_to(catch_up, &next, AT(1)));

    assert_ok(lgn_archive_purge_segments(site->archive, second, SITE_SEGMENT));
    assert_fails(read_to(catch_up, &next, INT64_MAX), -ERANGE, "positions 0 to 131072");
    assert_int_equal(next, AT(FLOOD));
    lgn_catch_up_close(catch_up);
}

/* The replay of a reader that has just been closed can hold its recording a moment longer. */
static void purge(int64_t id)
{
    assert_eventually(lgn_archive_purge(site->archive, id) >= 0);
}

static void purge_first_segment(int64_t id)
{
    assert_eventually(lgn_archive_purge_segments(site->archive, id, SITE_SEGMENT) >= 0);
}

static struct lgn_cursor cursor_after(int32_t stream, int count)
{
    struct lgn_catch_up *catch_up = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    int64_t next = 0;
    assert_ok(read_to(catch_up, &next, AT(count)));
    const struct lgn_cursor cursor = lgn_catch_up_cursor(catch_up);
    lgn_catch_up_close(catch_up);
    return cursor;
}

static void expect_messages(struct lgn_catch_up *catch_up, int64_t from, int64_t to, int gap_count)
{
    assert_ok(read_to(catch_up, &from, to));
    assert_int_equal(gaps, gap_count);
    lgn_catch_up_close(catch_up);
}

static void a_reader_may_choose_to_be_told_of_a_gap_and_go_on(void **state)
{
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(site, "aeron:ipc", stream, 300);
    site_record(site, site_ipc_channel_at(1, AT(1000)), stream, 5);
    const struct lgn_cursor cursor = cursor_after(stream, 1);

    purge_first_segment(id);
    expect_messages(resume(stream, cursor, LGN_CATCH_UP_SKIP_PURGED), SITE_SEGMENT, AT(300), 1);
    purge(id);
    expect_messages(resume(stream, cursor, LGN_CATCH_UP_SKIP_PURGED), AT(1000), AT(1005), 1);
}

static void a_cursor_of_another_archive_is_refused(void **state)
{
    const int32_t stream = site_new_stream();
    site_record(site, "aeron:ipc", stream, 5);
    struct lgn_cursor cursor = cursor_after(stream, 1);
    cursor.start_epoch_ms--;
    expect_failure(resume(stream, cursor, LGN_CATCH_UP_SKIP_PURGED), -ERANGE,
                   "not in this archive");
    cursor.recording_id = 9999;
    expect_failure(resume(stream, cursor, 0), -ERANGE,
                   site_is_stock() ? "purged" : "not in this archive");
}

static void purging_a_recording_that_was_read_to_its_end_is_no_gap(void **state)
{
    if (site_is_stock())
        skip(); /* Stock forgets what it purges. */
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(site, "aeron:ipc", stream, 5);
    site_record(site, site_ipc_channel_at(1, AT(5)), stream, 5);
    const struct lgn_cursor at_the_end = cursor_after(stream, 5);
    const struct lgn_cursor short_of_it = cursor_after(stream, 4);
    purge(id);

    expect_messages(resume(stream, at_the_end, 0), AT(5), AT(10), 0);
    expect_failure(resume(stream, short_of_it, 0), -ERANGE, "positions 4096 to 5120");
}

static void later_recordings_that_were_purged_while_the_reader_was_away_are_reported(void **state)
{
    if (site_is_stock())
        skip();
    const int32_t stream = site_new_stream();
    site_record(site, "aeron:ipc", stream, 5);
    const struct lgn_cursor cursor = cursor_after(stream, 5);
    const int64_t second = site_record(site, "aeron:ipc", stream, 300);
    site_record(site, site_ipc_channel_at(1, SITE_SEGMENT), stream, 5);

    purge_first_segment(second);
    expect_failure(resume(stream, cursor, 0), -ERANGE, "purged up to position 131072");
    purge(second);
    site_end_server(site, SIGTERM);
    site_restart(site);
    expect_failure(resume(stream, cursor, 0), -ERANGE, "positions 131072 to 307200");
    /* The third only began at a segment's base, and has lost nothing. */
    expect_messages(resume(stream, cursor, LGN_CATCH_UP_SKIP_PURGED), SITE_SEGMENT,
                    SITE_SEGMENT + AT(5), 1);
}

static void purging_up_to_where_the_reader_stands_is_no_gap(void **state)
{
    const int32_t stream = site_new_stream();
    site_record(site, "aeron:ipc", stream, 5);
    struct lgn_catch_up *catch_up = resume(stream, cursor_after(stream, 5), 0);
    const struct source source = record("aeron:ipc", stream);
    int64_t next = 0;
    assert_ok(read_to(catch_up, &next, add(&source, SITE_SEGMENT / SITE_STRIDE)));
    assert_becomes(catch_up, LGN_CATCH_UP_LIVE);
    purge_first_segment(source.id);
    assert_ok(lgn_recording_stop(source.recording, NULL));

    site_record(site, site_ipc_channel_at(1, AT(1000)), stream, 5);
    expect_messages(catch_up, AT(1000), AT(1005), 0);
}

static void extend_and_purge_a_passed_recording(int64_t from, const char *report)
{
    if (site_is_stock())
        skip();
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(site, site_ipc_channel_at(1, 0), stream, 5);
    const struct source later = record(site_ipc_channel_at(2, AT(5)), stream);
    struct lgn_catch_up *catch_up = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    int64_t next = 0;
    assert_ok(read_to(catch_up, &next, add(&later, 5)));

    assert_eventually(lgn_archive_truncate(site->archive, id, from) >= 0);
    struct source grown = {.publication = site_publish(site, site_ipc_channel_at(1, from), stream)};
    assert_ok(lgn_archive_record(site->archive, grown.publication,
                                 LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = id),
                                 &grown.recording));
    add(&grown, 3);
    assert_ok(lgn_recording_stop(grown.recording, NULL));
    purge(id);
    assert_ok(lgn_recording_stop(later.recording, NULL));
    expect_failure(catch_up, -ERANGE, report);
}

static void a_passed_recording_that_grows_and_is_purged_is_reported(void **state)
{
    extend_and_purge_a_passed_recording(AT(5), "positions 5120 to 8192");
}

static void a_passed_recording_that_is_replaced_and_purged_is_reported(void **state)
{
    extend_and_purge_a_passed_recording(AT(1), "has been cut back");
}

static void what_was_purged_earlier_is_told_to_a_start_by_time_alone(void **state)
{
    if (site_is_stock())
        skip();
    const int32_t stream = site_new_stream();
    assert_ok(lgn_archive_purge(site->archive, site_record(site, "aeron:ipc", stream, 5)));
    const int64_t id = site_record(site, "aeron:ipc", stream, 300);
    purge_first_segment(id);

    expect_messages(resume(stream, (struct lgn_cursor){0}, 0), SITE_SEGMENT, AT(300), 0);
    expect_messages(OPEN(site, .channel = "aeron:ipc", .stream_id = stream, .since_epoch_ms = 1,
                         .on_gap = count_gap),
                    SITE_SEGMENT, AT(300), 2);
}

static void check_long_message(void *count, const struct lgn_message *message)
{
    const int number = (*(int *)count)++;
    assert_int_equal(message->length, number % 2 ? 100000 : 0);
    if (number % 2)
        assert_int_equal(((const uint8_t *)message->data)[99999], number);
}

static void empty_and_very_long_messages_arrive_whole(void **state)
{
    const struct source source = record("aeron:ipc?term-length=1m", site_new_stream());
    struct lgn_catch_up *catch_up = OPEN(site, .recording_id = source.id);
    assert_becomes(catch_up, LGN_CATCH_UP_LIVE);
    static uint8_t message[100000];
    for (message[99999] = 0; message[99999] < 100; message[99999]++)
        assert_eventually(
            lgn_offer(source.publication, message, message[99999] % 2 ? sizeof message : 0) > 0);

    int count = 0;
    assert_eventually(lgn_catch_up_poll(catch_up, check_long_message, &count, 1) >= 0 &&
                      count == 90);
    lgn_catch_up_close(catch_up); /* With some still in hand, which must not leak. */
}

static atomic_bool flooding;

static void *flood(void *publication)
{
    while (flooding)
        site_offer(publication, 50);
    return NULL;
}

static void readers_come_stall_and_go_under_a_publisher_at_full_speed(void **state)
{
    const int32_t stream = site_new_stream();
    const struct source source = record("aeron:ipc", stream);
    pthread_t publisher;
    flooding = true;
    assert_ok(lgn_thread_start(&publisher, "flood", flood, source.publication));

    struct lgn_random random = {3};
    int64_t next = 0;
    struct lgn_catch_up *catch_up = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    for (int round = 0; round < 12; round++) {
        assert_ok(read_to(catch_up, &next, next + AT(1 + lgn_random_below(&random, FLOOD))));
        if (round % 3 == 0) {
            lgn_catch_up_close(catch_up);
            catch_up = OPEN(site, .channel = "aeron:ipc", .stream_id = stream,
                            .recording_id = source.id, .position = next);
        }
    }
    flooding = false;
    pthread_join(publisher, NULL);
    assert_ok(read_to(catch_up, &next, add(&source, 0)));
    lgn_catch_up_close(catch_up);
    assert_ok(lgn_recording_stop(source.recording, NULL));
}

static void a_reader_goes_on_by_itself_after_the_server_restarts(void **state)
{
    const int32_t stream = site_new_stream();
    struct source source = record("aeron:ipc", stream);
    struct lgn_catch_up *live = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    struct lgn_catch_up *stalled = OPEN(site, .channel = "aeron:ipc", .stream_id = stream);
    assert_becomes(stalled, LGN_CATCH_UP_LIVE);
    int64_t next[2] = {0};
    assert_ok(read_to(live, &next[0], add(&source, FLOOD)));
    assert_becomes(live, LGN_CATCH_UP_LIVE);

    site_end_server(site, site_is_stock() ? SIGTERM : SIGKILL); /* Stock cannot restart at once. */
    site_restart(site);
    source = record(site_ipc_channel_at(1, AT(FLOOD)), stream);
    const int64_t end = add(&source, 100);
    assert_ok(read_to(live, &next[0], end));
    assert_ok(read_to(stalled, &next[1], end));
    assert_becomes(live, LGN_CATCH_UP_LIVE);
    lgn_catch_up_close(live);
    lgn_catch_up_close(stalled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stalled_reader_of_ipc_is_let_go_and_rejoins),
        cmocka_unit_test(a_stalled_reader_of_unicast_is_let_go_and_rejoins),
        cmocka_unit_test(a_remote_reader_on_a_lossy_network_is_let_go_and_rejoins),
        cmocka_unit_test(a_stalled_reader_costs_the_archive_no_replay),
        cmocka_unit_test(replay_only_never_subscribes_to_the_live_stream),
        cmocka_unit_test(one_recording_ends_when_it_stops),
        cmocka_unit_test(a_channel_is_awaited_and_read_across_its_recordings),
        cmocka_unit_test(a_recording_that_was_passed_is_taken_up_again_when_it_is_extended),
        cmocka_unit_test(a_session_that_was_recorded_twice_is_delivered_once),
        cmocka_unit_test(a_session_is_delivered_once_though_another_lies_between_its_recordings),
        cmocka_unit_test(what_cannot_be_read_is_reported_and_never_skipped),
        cmocka_unit_test(a_later_recording_that_is_purged_before_its_turn_is_reported),
        cmocka_unit_test(a_reader_may_choose_to_be_told_of_a_gap_and_go_on),
        cmocka_unit_test(a_cursor_of_another_archive_is_refused),
        cmocka_unit_test(purging_a_recording_that_was_read_to_its_end_is_no_gap),
        cmocka_unit_test(later_recordings_that_were_purged_while_the_reader_was_away_are_reported),
        cmocka_unit_test(purging_up_to_where_the_reader_stands_is_no_gap),
        cmocka_unit_test(a_passed_recording_that_grows_and_is_purged_is_reported),
        cmocka_unit_test(a_passed_recording_that_is_replaced_and_purged_is_reported),
        cmocka_unit_test(what_was_purged_earlier_is_told_to_a_start_by_time_alone),
        cmocka_unit_test(empty_and_very_long_messages_arrive_whole),
        cmocka_unit_test(readers_come_stall_and_go_under_a_publisher_at_full_speed),
        cmocka_unit_test(a_reader_goes_on_by_itself_after_the_server_restarts),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
