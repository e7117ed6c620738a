/* What the readers of a whole stream do between its recordings, and at padding for lost data. Each
 * case is held against the stream's replay, by IPC, by UDP and from the files, and against catching
 * up.
 */
#include "system/archive_client/site.h"

#include <signal.h>

#include <longeron/reader.h>

#include "base/text.h"
#include "client/internal.h"
#include "shm/log_buffer.h"
#include "store/store.h"

enum { MTU = 1408, LONG_MESSAGE = 3 * (MTU - LGN_FRAME_HEADER) };

static struct site *site;
static int32_t stream;

static int set_up(void **state)
{
    site = site_connect(site_start(""), NULL);
    return 0;
}

static int tear_down(void **state)
{
    site_stop(site);
    return 0;
}

/* ---- Recording ---- */

static void ignore(void *context, const struct lgn_message *message)
{
}

/* A publication whose subscriber reads only when it is told to. New recordings join where that is.
 */
struct source {
    struct lgn_publication *publication;
    struct lgn_subscription *subscription;
    struct lgn_image *image;
    struct lgn_recording *recording;
    int64_t id;
};

static void start(struct source *source)
{
    assert_ok(lgn_archive_record(site->archive, source->publication, NULL, &source->recording));
    source->id = lgn_recording_id(source->recording);
}

static struct source publish_on(const char *channel)
{
    struct source source = {.publication = site_publish(site, channel, stream)};
    char own[64];
    lgn_format(own, sizeof own, "aeron:ipc?session-id=%d",
               lgn_publication_info(source.publication)->session_id);
    assert_ok(lgn_add_subscription(site->client, own, stream,
                                   LGN_SUBSCRIPTION_OPTIONS(.flags = LGN_SUBSCRIPTION_FRAGMENTS),
                                   &source.subscription));
    assert_eventually((source.image = lgn_next_image(source.subscription, NULL)));
    return source;
}

static struct source record(void)
{
    struct source source = publish_on("aeron:ipc");
    start(&source);
    return source;
}

static void await_recorded(const struct source *source)
{
    assert_eventually(site_position(site, source->id, LGN_POSITION_RECORDED) >=
                      lgn_publication_position(source->publication));
}

/* Each letter is a message of 64 bytes in all, but a capital is one of three fragments. */
static void send(const struct source *source, const char *letters)
{
    for (char message[LONG_MESSAGE]; *letters; letters++) {
        memset(message, *letters, sizeof message);
        const size_t length = *letters < 'a' ? sizeof message : 1;
        assert_eventually(lgn_offer(source->publication, message, length) > 0);
    }
}

static void lose(const struct source *source)
{
    struct lgn_claim claim;
    assert_eventually(lgn_claim(source->publication, 96, &claim) > 0);
    ((struct lgn_frame *)claim.data - 1)->reserved_value = LGN_PADDING_FOR_LOSS;
    lgn_abort(&claim);
}

static void stop(struct source *source)
{
    await_recorded(source);
    assert_ok(lgn_recording_stop(source->recording, NULL));
}

static void consume(const struct source *source, int fragments)
{
    assert_int_equal(lgn_image_poll(source->image, ignore, NULL, fragments), fragments);
    /* A stock driver notes where to join only after the commands of a duty cycle. */
    for (int i = 0; i < 2; i++) {
        struct lgn_counter *counter = NULL;
        assert_ok(lgn_add_counter(site->client, LGN_COUNTER_OPTIONS(.type_id = 1001), &counter));
        lgn_counter_close(counter);
    }
}

static void end(struct source *source)
{
    stop(source);
    lgn_publication_close(source->publication);
    lgn_subscription_close(source->subscription);
}

/* ---- Reading ---- */

/* The letters, with "_" for a known gap that was told, and "!" for one that was failed at. */
static char seen[64];

static void see(char letter)
{
    assert_true(strlen(seen) < sizeof seen - 1);
    seen[strlen(seen)] = letter;
}

static void take(void *context, const struct lgn_message *message)
{
    const char *letters = message->data;
    assert_int_equal(message->length, *letters < 'a' ? LONG_MESSAGE : 1);
    assert_memory_equal(letters, letters + 1, message->length - 1);
    see(*letters);
}

static void note_gap(void *context, const struct lgn_gap *gap)
{
    assert_int_equal(gap->stream_id, stream);
    if (gap->is_known)
        see('_');
}

static void see_failure(int rc)
{
    assert_int_equal(rc, -ENOLINK);
    assert_non_null(strstr(lgn_errmsg(), "--skip-gaps"));
    see('!');
}

static int take_batch(struct lgn_reader *reader, int64_t timeout_ns)
{
    const struct lgn_recorded_message *messages = NULL;
    const int count = lgn_reader_next(reader, &messages, timeout_ns);
    for (int i = 0; i < count; i++)
        take(NULL, &(struct lgn_message){.data = messages[i].data, .length = messages[i].length});
    if (count < 0 && count != -ENODATA) {
        see_failure(count);
        assert_int_equal(lgn_reader_gap(reader)->stream_id, stream);
    }
    return count;
}

static void expect_replays(const char *expected, uint64_t flags, int64_t last)
{
    struct lgn_source *sources[3] = {0};
    struct lgn_archive *remote = NULL;
    assert_ok(lgn_archive_connect(
        site->client, LGN_ARCHIVE_OPTIONS(.control_channel = site->control_channel), &remote));
    assert_ok(lgn_source_open_archive(&sources[0], site->archive));
    assert_ok(lgn_source_open_directory(&sources[1], site->archive_dir));
    assert_ok(lgn_source_open_archive(&sources[2], remote));
    for (int i = 0; i < 3; i++) {
        memset(seen, 0, sizeof seen);
        struct lgn_reader *reader = NULL;
        assert_ok(lgn_reader_open(
            &reader, sources[i],
            LGN_READER_OPTIONS(.stream_ids = &stream, .stream_count = 1, .last = lgn_max(last, 0),
                               .flags = flags | (last >= 0 ? LGN_READER_LAST : 0),
                               .on_missing = note_gap)));
        while (take_batch(reader, TEST_TIMEOUT_NS) > 0)
            continue;
        assert_string_equal(seen, expected);
        lgn_reader_close(reader);
        lgn_source_close(sources[i]);
    }
    lgn_archive_close(remote);
}

static struct lgn_catch_up *catch_up_from(struct lgn_cursor cursor, uint64_t flags)
{
    memset(seen, 0, sizeof seen);
    struct lgn_catch_up *catch_up = NULL;
    assert_ok(lgn_catch_up_open(
        &catch_up,
        LGN_CATCH_UP_OPTIONS(.client = LGN_CLIENT_OPTIONS(.dir = site->dir), .channel = "aeron:ipc",
                             .stream_id = stream, .recording_id = cursor.recording_id,
                             .position = cursor.position, .start_epoch_ms = cursor.start_epoch_ms,
                             .flags = flags, .on_missing = note_gap)));
    return catch_up;
}

static void read_until(struct lgn_catch_up *catch_up, const char *expected)
{
    while (strlen(seen) < strlen(expected)) {
        assert_ok(lgn_catch_up_wait(catch_up, TEST_TIMEOUT_NS));
        const int rc = lgn_catch_up_poll(catch_up, take, NULL, 1);
        if (rc < 0)
            see_failure(rc);
    }
    assert_string_equal(seen, expected);
}

static struct lgn_cursor expect_catch_up(struct lgn_cursor from, const char *expected,
                                         uint64_t flags)
{
    struct lgn_catch_up *catch_up = catch_up_from(from, flags);
    read_until(catch_up, expected);
    const struct lgn_cursor cursor = lgn_catch_up_cursor(catch_up);
    lgn_catch_up_close(catch_up);
    return cursor;
}

static void expect(const char *by_default, const char *if_skipping)
{
    expect_replays(by_default, 0, -1);
    expect_replays(if_skipping, LGN_READER_SKIP_GAPS, -1);
    expect_catch_up((struct lgn_cursor){0}, by_default, 0);
    expect_catch_up((struct lgn_cursor){0}, if_skipping, LGN_CATCH_UP_SKIP_GAPS);
}

/* ---- Cases ---- */

static int new_stream(void **state)
{
    stream = site_new_stream();
    return 0;
}

static void a_hole_between_recordings_stops_a_reader_each_time_until_it_is_skipped(void **state)
{
    struct source source = record();
    send(&source, "ab");
    stop(&source);
    send(&source, "cd");
    consume(&source, 4);
    start(&source);
    send(&source, "ef");
    end(&source);
    expect("ab!", "ab_ef");
    expect_replays("ef", 0, 2);
    expect_replays("b!", 0, 3);
    expect_replays("b_ef", LGN_READER_SKIP_GAPS, 3);

    struct lgn_cursor cursor = expect_catch_up((struct lgn_cursor){0}, "ab!", 0);
    cursor = expect_catch_up(cursor, "!", 0);
    expect_catch_up(expect_catch_up(cursor, "_e", LGN_CATCH_UP_SKIP_GAPS), "f", 0);
}

static void padding_for_loss_is_a_gap_and_other_padding_is_none(void **state)
{
    if (site_is_stock())
        skip(); /* Stock replays all padding alike. */
    struct source source = record();
    struct lgn_claim claim;
    assert_eventually(lgn_claim(source.publication, 8, &claim) > 0);
    lgn_abort(&claim);
    send(&source, "ab");
    lose(&source);
    send(&source, "c");
    end(&source);
    expect("ab!", "ab_c");
    expect_replays("c", 0, 1);
    expect_catch_up(expect_catch_up((struct lgn_cursor){0}, "ab!", 0), "!", 0);
}

static void a_live_reader_does_not_race_past_loss(void **state)
{
    if (site_is_stock())
        skip();
    struct source source = record();
    for (int skips = 0; skips < 2; skips++) {
        const char *history = skips ? "a_b" : "";
        struct lgn_catch_up *catch_up =
            catch_up_from((struct lgn_cursor){0}, skips ? LGN_CATCH_UP_SKIP_GAPS : 0);
        read_until(catch_up, history);
        consume(&source, 2 * skips);
        assert_eventually(lgn_catch_up_state(catch_up) == LGN_CATCH_UP_LIVE);
        send(&source, "a");
        lose(&source);
        if (!skips) {
            send(&source, "b");
            read_until(catch_up, "a!");
            lgn_catch_up_close(catch_up);
            continue;
        }
        /* With no message after it, the cursor has passed it all the same. */
        read_until(catch_up, "a_ba_");
        const struct lgn_cursor cursor = lgn_catch_up_cursor(catch_up);
        lgn_catch_up_close(catch_up);
        send(&source, "c");
        expect_catch_up(cursor, "c", 0);
    }
    end(&source);
}

static void a_late_join_is_where_a_reader_begins_unless_it_has_read_something(void **state)
{
    if (site_is_stock())
        skip(); /* Stock keeps no record of where a publisher began. */
    for (int i = 0; i < 2; i++) {
        struct source source = publish_on("aeron:ipc");
        send(&source, "x");
        consume(&source, 1);
        start(&source);
        send(&source, i == 0 ? "a" : "b");
        end(&source);
    }
    expect("_a!", "_a_b");
}

static void publishers_that_were_joined_late_together_are_where_a_reader_begins(void **state)
{
    if (site_is_stock())
        skip(); /* It does not know where a session began. */
    struct source sources[2] = {publish_on("aeron:ipc"), publish_on("aeron:ipc")};
    for (int i = 0; i < 2; i++) {
        send(&sources[i], "x");
        consume(&sources[i], 1);
        start(&sources[i]);
    }
    send(&sources[0], "a");
    await_recorded(&sources[0]);
    send(&sources[1], "b");
    await_recorded(&sources[1]);
    expect_replays("_a_b", 0, -1);
    expect_catch_up((struct lgn_cursor){0}, "_a_b", 0);
    expect_catch_up(expect_catch_up((struct lgn_cursor){0}, "_a", 0), "_b", 0);
    end(&sources[0]);
    end(&sources[1]);
}

static void what_is_recorded_twice_under_a_slow_subscriber_comes_once(void **state)
{
    struct source source = record();
    send(&source, "abcd");
    stop(&source);
    consume(&source, 1);
    /* Only if the second begins later than the first stopped is there nothing else to go by. */
    const int64_t stopped_ns = lgn_epoch_ns();
    assert_eventually(lgn_epoch_ns() > stopped_ns + LGN_MS);
    start(&source);
    send(&source, "ef");
    end(&source);
    assert_int_equal(site_position(site, source.id, LGN_POSITION_START), 64);
    expect("abcdef", "abcdef");
    expect_replays("def", 0, 3);
    expect_replays("abcdef", 0, 7);
}

static void a_publisher_that_starts_again_with_the_same_ids_is_read_again(void **state)
{
    char channel[200];
    lgn_format(channel, sizeof channel, "%s|session-id=77", site_ipc_channel_at(5, 0));
    for (int i = 0; i < 2; i++) {
        struct source source = {0};
        assert_eventually(
            lgn_add_exclusive_publication(site->client, channel, stream, &source.publication) == 0);
        start(&source);
        send(&source, i == 0 ? "abc" : "ayzw");
        end(&source);
    }
    expect("abcayzw", "abcayzw");
}

static void extend(struct source *source)
{
    assert_ok(lgn_archive_record(
        site->archive, source->publication,
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = source->id),
        &source->recording));
}

/* As after a power cut, or for a reader on another driver, which has the live stream first. */
static void a_reader_that_is_ahead_of_a_recording_goes_on_when_its_session_does(void **state)
{
    struct source source = record();
    struct lgn_catch_up *catch_up = catch_up_from((struct lgn_cursor){0}, 0);
    send(&source, "abcd");
    read_until(catch_up, "abcd");
    stop(&source);
    assert_eventually(lgn_catch_up_state(catch_up) == LGN_CATCH_UP_WAITING);
    assert_ok(lgn_archive_truncate(site->archive, source.id, 128));
    consume(&source, 2);
    extend(&source);
    send(&source, "e");
    read_until(catch_up, "abcde");
    lgn_catch_up_close(catch_up);
    end(&source);
}

static void a_recording_that_stops_and_goes_on_many_times_is_read_once(void **state)
{
    struct source source = record();
    struct lgn_catch_up *catch_up = catch_up_from((struct lgn_cursor){0}, 0);
    static const char letters[] = "abcdefghijklmnopqrstuvwx";
    for (const char *letter = letters; *letter; letter++) {
        stop(&source);
        send(&source, (char[]){*letter, 0});
        extend(&source);
        consume(&source, 1);
    }
    read_until(catch_up, letters);
    lgn_catch_up_close(catch_up);
    end(&source);
    expect(letters, letters);
}

/* Records "ab", and puts on record that its image broke off with more on the way. */
static int64_t record_with_a_lost_end(void)
{
    struct source source = publish_on(site_ipc_channel_at(5, 0));
    start(&source);
    send(&source, "ab");
    end(&source);
    site_end_server(site, SIGTERM);
    struct lgn_store *store = NULL;
    struct lgn_clock *clock = lgn_system_clock();
    assert_ok(lgn_store_open(&store, &(struct lgn_store_config){.directory = site->archive_dir}));
    assert_ok(lgn_store_load(store, clock->now(clock)));
    lgn_store_note(store, &(struct lgn_gap_event){.kind = LGN_EVENT_ENDED,
                                                  .ending = LGN_ENDED_BROKE_OFF,
                                                  .epoch_ms = lgn_epoch_ns() / LGN_MS,
                                                  .recording_id = source.id,
                                                  .position = 128,
                                                  .other = 192});
    lgn_store_close(store);
    site_restart(site);
    return source.id;
}

static void follow_until(struct lgn_reader *reader, const char *expected)
{
    while (strlen(seen) < strlen(expected))
        assert_int_not_equal(take_batch(reader, TEST_TIMEOUT_NS), 0);
    assert_string_equal(seen, expected);
}

/* Both kinds of follower wait at the lost end, until `source` sends a message. */
static void expect_followers(struct source *source, const char *then)
{
    struct lgn_source *archive = NULL;
    struct lgn_reader *replay = NULL;
    assert_ok(lgn_source_open_archive(&archive, site->archive));
    assert_ok(lgn_reader_open(
        &replay, archive,
        LGN_READER_OPTIONS(.stream_ids = &stream, .stream_count = 1, .flags = LGN_READER_FOLLOW)));
    struct lgn_catch_up *catch_up = catch_up_from((struct lgn_cursor){0}, 0);
    read_until(catch_up, "ab");
    follow_until(replay, "abab");
    assert_int_equal(take_batch(replay, 0), 0);
    assert_eventually(lgn_catch_up_state(catch_up) == LGN_CATCH_UP_WAITING);

    if (source->id >= 0)
        extend(source);
    send(source, "c");
    memset(seen, 0, sizeof seen);
    read_until(catch_up, then);
    memset(seen, 0, sizeof seen);
    follow_until(replay, then);
    lgn_catch_up_close(catch_up);
    lgn_reader_close(replay);
    lgn_source_close(archive);
}

static void a_lost_end_counts_once_the_range_ends_or_later_messages_come(void **state)
{
    if (site_is_stock())
        skip(); /* Stock keeps no record of how a recording ended. */
    record_with_a_lost_end();
    expect_replays("ab!", 0, -1);
    expect_replays("ab_", LGN_READER_SKIP_GAPS, -1);
    struct source later = record();
    expect_followers(&(struct source){.publication = later.publication, .id = -1}, "!");
    end(&later);
    expect("ab!", "ab_c");
    expect_catch_up(expect_catch_up((struct lgn_cursor){0}, "ab!", 0), "!", 0);
}

static void a_lost_end_that_heals_is_no_gap(void **state)
{
    const int64_t id = record_with_a_lost_end();
    struct source source = publish_on(site_ipc_channel_at(5, 128));
    source.id = id;
    expect_followers(&source, "c");
    end(&source);
    expect("abc", "abc");
}

static void send_fragment(const struct source *source, uint8_t flags)
{
    struct lgn_claim claim;
    assert_eventually(lgn_claim(source->publication, MTU - LGN_FRAME_HEADER, &claim) > 0);
    memset(claim.data, 'B', claim.length);
    ((struct lgn_frame *)claim.data - 1)->flags = flags;
    assert_ok(lgn_commit(&claim));
}

/* The first recording ends after one fragment of "B", and the second begins after `joins_at`. */
static void split(int joins_at)
{
    struct source source = record();
    send(&source, "a");
    send_fragment(&source, LGN_FRAME_BEGIN);
    stop(&source);
    send_fragment(&source, 0);
    send_fragment(&source, LGN_FRAME_END);
    consume(&source, 1 + joins_at);
    start(&source);
    send(&source, "c");
    end(&source);
}

static void a_message_that_two_recordings_share_comes_whole(void **state)
{
    for (int joins_at = 0; joins_at < 2; joins_at++) {
        stream = site_new_stream();
        split(joins_at);
        expect("aBc", "aBc");
        expect_replays("c", 0, 1);
        expect_replays("Bc", 0, 2);
        expect_replays("aBc", 0, 3);
    }
}

static void a_message_that_three_recordings_share_comes_whole(void **state)
{
    struct source source = record();
    send(&source, "a");
    send_fragment(&source, LGN_FRAME_BEGIN);
    for (int i = 0; i < 2; i++) {
        stop(&source);
        consume(&source, 2 - i);
        start(&source);
        send_fragment(&source, i ? LGN_FRAME_END : 0);
    }
    send(&source, "c");
    end(&source);
    expect("aBc", "aBc");
}

static void a_message_that_a_gap_cuts_does_not_come_in_part(void **state)
{
    split(2);
    expect("a!", "a_c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(
            a_hole_between_recordings_stops_a_reader_each_time_until_it_is_skipped, new_stream),
        cmocka_unit_test_setup(padding_for_loss_is_a_gap_and_other_padding_is_none, new_stream),
        cmocka_unit_test_setup(a_live_reader_does_not_race_past_loss, new_stream),
        cmocka_unit_test_setup(a_late_join_is_where_a_reader_begins_unless_it_has_read_something,
                               new_stream),
        cmocka_unit_test_setup(publishers_that_were_joined_late_together_are_where_a_reader_begins,
                               new_stream),
        cmocka_unit_test_setup(what_is_recorded_twice_under_a_slow_subscriber_comes_once,
                               new_stream),
        cmocka_unit_test_setup(a_publisher_that_starts_again_with_the_same_ids_is_read_again,
                               new_stream),
        cmocka_unit_test_setup(a_message_that_two_recordings_share_comes_whole, new_stream),
        cmocka_unit_test_setup(a_message_that_three_recordings_share_comes_whole, new_stream),
        cmocka_unit_test_setup(a_message_that_a_gap_cuts_does_not_come_in_part, new_stream),
        cmocka_unit_test_setup(a_reader_that_is_ahead_of_a_recording_goes_on_when_its_session_does,
                               new_stream),
        cmocka_unit_test_setup(a_recording_that_stops_and_goes_on_many_times_is_read_once,
                               new_stream),
        cmocka_unit_test_setup(a_lost_end_counts_once_the_range_ends_or_later_messages_come,
                               new_stream),
        cmocka_unit_test_setup(a_lost_end_that_heals_is_no_gap, new_stream),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
