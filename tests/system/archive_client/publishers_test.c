/* The catch-up subscription, with several publishers of a stream at once. */
#include "system/archive_client/site.h"

#include <signal.h>

#include "archive_client/catch_up/pair.h"
#include "base/random.h"
#include "base/text.h"

#define AT(message) ((int64_t)(message)*SITE_STRIDE)

enum { MANY = 100, REPLAYS = 6, FLOOD = 4000, LOG_MAX = 1024 };

static struct site *site;
static int32_t stream;

static struct source {
    struct lgn_publication *publication;
    struct lgn_recording *recording;
    int64_t id, end;
} sources[MANY];
static int source_count;

/* Each publisher has a letter. These are in the order in which they were recorded. */
static char sent[LOG_MAX];

struct reader {
    struct lgn_catch_up *catch_up;
    bool keeps_places, may_repeat;
    uint64_t flags;
    int64_t since_epoch_ms;
    struct lgn_cursor cursor;
    struct lgn_passed_recording places[MANY];
    size_t place_count;

    int64_t next[MANY], time_ns[MANY];
    char seen[LOG_MAX];
    int count, repeats;
    _Atomic int purges;
};

static int set_up(void **state)
{
    site = site_connect(site_start("aeron.archive.max.concurrent.replays=6\n"
                                   "aeron.archive.max.concurrent.recordings=200"),
                        NULL);
    return 0;
}

static int tear_down(void **state)
{
    site_stop(site);
    return 0;
}

static int begin(void **state)
{
    stream = site_new_stream();
    memset(sent, 0, sizeof sent);
    return 0;
}

static void stop(int source)
{
    assert_ok(lgn_recording_stop(sources[source].recording, NULL));
}

static int end(void **state)
{
    for (; source_count > 0; source_count--) {
        lgn_recording_close(sources[source_count - 1].recording);
        lgn_publication_close(sources[source_count - 1].publication);
    }
    return 0;
}

/* ---- Publishing ---- */

static void start_on(const char *channel)
{
    struct source *source = &sources[source_count++];
    *source = (struct source){.publication = site_publish(site, channel, stream)};
    assert_ok(lgn_archive_record(site->archive, source->publication, NULL, &source->recording));
    source->id = lgn_recording_id(source->recording);
}

static void start(int count)
{
    for (; count > 0; count--)
        start_on("aeron:ipc");
}

static void add(int number, int count)
{
    struct source *source = &sources[number];
    source->end = site_offer(source->publication, count);
    assert_ok(lgn_recording_await(source->recording, source->end, LGN_RECORDED, TEST_TIMEOUT_NS));
    for (size_t length = strlen(sent); count-- > 0 && length < LOG_MAX - 1; length++)
        sent[length] = (char)('a' + number % 26);
}

static void send(const char *letters)
{
    for (; *letters; letters++)
        add(*letters - 'a', 1);
}

/* ---- Reading ---- */

static void keep_place(void *context, const struct lgn_passed_recording *place)
{
    struct reader *reader = context;
    size_t i = 0;
    while (i < reader->place_count &&
           reader->places[i].cursor.recording_id != place->cursor.recording_id)
        i++;
    assert_true(i < MANY);
    reader->places[i] = *place;
    reader->place_count = lgn_max(reader->place_count, i + 1);
}

static void count_purge(void *context, const char *text)
{
    ((struct reader *)context)->purges++;
}

static void resume(struct reader *reader)
{
    const struct lgn_cursor cursor = reader->cursor;
    lgn_catch_up_close(reader->catch_up);
    assert_ok(lgn_catch_up_open(
        &reader->catch_up,
        LGN_CATCH_UP_OPTIONS(.client = LGN_CLIENT_OPTIONS(.dir = site->dir), .channel = "aeron:ipc",
                             .stream_id = stream, .recording_id = cursor.recording_id,
                             .position = cursor.position, .start_epoch_ms = cursor.start_epoch_ms,
                             .since_epoch_ms = cursor.position ? 0 : reader->since_epoch_ms,
                             .flags = reader->flags, .on_gap = count_purge, .context = reader,
                             .on_pass = reader->keeps_places ? keep_place : NULL,
                             .passed = reader->places, .passed_count = reader->place_count)));
}

static void take(void *context, const struct lgn_message *message)
{
    struct reader *reader = context;
    const int64_t number = lgn_catch_up_recording_id(reader->catch_up) - sources[0].id;
    assert_in_range(number, 0, source_count - 1);
    reader->cursor = lgn_catch_up_cursor(reader->catch_up);
    assert_true(reader->cursor.start_epoch_ms < INT64_C(1) << 53);
    if (reader->may_repeat && message->position <= reader->next[number]) {
        reader->repeats++;
        return;
    }
    site_check_message(&reader->next[number], message);
    reader->time_ns[number] = lgn_catch_up_time(reader->catch_up);
    if (reader->count < LOG_MAX - 1)
        reader->seen[reader->count] = (char)('a' + number % 26);
    reader->count++;
}

/* Returns 0, or why there are no more. */
static int read_some(struct reader *reader, int count)
{
    for (count += reader->count; reader->count < count;) {
        assert_ok(lgn_catch_up_wait(reader->catch_up, TEST_TIMEOUT_NS));
        const int rc = lgn_catch_up_poll(reader->catch_up, take, reader, 1);
        if (rc < 0)
            return rc;
    }
    return 0;
}

static void read_all(struct reader *reader)
{
    for (int i = 0; i < source_count; i++)
        while (reader->next[i] < sources[i].end)
            assert_ok(read_some(reader, 1));
}

static void expect_order(const struct reader *reader, const char *by_arrival, const char *in_turn)
{
    assert_string_equal(reader->seen, site_is_stock() ? in_turn : by_arrival);
}

#define assert_becomes(reader, state)                                                              \
    assert_eventually(lgn_catch_up_state((reader).catch_up) == (state))

/* ---- Cases ---- */

static void history_comes_by_arrival_and_then_each_publisher_as_it_sends(void **state)
{
    for (uint64_t flags = 0; flags <= LGN_CATCH_UP_REPLAY_ONLY; flags++) {
        end(state);
        begin(state);
        start(4);
        send("ccbacabd");
        stop(3);
        struct reader reader = {.flags = flags};
        resume(&reader);
        read_all(&reader);
        expect_order(&reader, sent, "aabbcccd");
        if (!flags)
            assert_becomes(reader, LGN_CATCH_UP_LIVE);
        start(1);
        for (const char *letter = "cebbae"; *letter; letter++) {
            add(*letter - 'a', 1);
            read_all(&reader);
        }
        lgn_catch_up_close(reader.catch_up);
    }
}

static void a_reader_that_keeps_its_places_resumes_exactly_after_any_message(void **state)
{
    start(4);
    send("cbbdacdab");
    stop(1);
    send("dca");
    struct reader reader = {.keeps_places = true};
    while (reader.count < (int)strlen(sent)) {
        resume(&reader);
        assert_ok(read_some(&reader, 1));
    }
    expect_order(&reader, sent, "aaabbbcccddd");
    assert_becomes(reader, LGN_CATCH_UP_LIVE);
    send("da");
    read_all(&reader);
    resume(&reader);
    send("cad");
    read_all(&reader);
    lgn_catch_up_close(reader.catch_up);
}

static void a_cursor_alone_resumes_two_publishers_exactly(void **state)
{
    start(2);
    send("bbabaab");
    stop(1);
    start(1);
    send("cacca");
    struct reader reader = {0};
    while (reader.count < (int)strlen(sent)) {
        resume(&reader);
        assert_ok(read_some(&reader, 1));
    }
    expect_order(&reader, sent, "aaaaabbbbccc");
    for (const char *letter = "acca"; *letter; letter++) {
        assert_becomes(reader, LGN_CATCH_UP_LIVE);
        add(*letter - 'a', 1);
        read_all(&reader);
        resume(&reader);
    }
    lgn_catch_up_close(reader.catch_up);
}

static void a_cursor_alone_loses_nothing_of_a_third_publisher(void **state)
{
    start(3);
    send("cbacbaccab");
    struct reader first[10] = {0};
    for (int i = 0; i < 10; i++) {
        resume(&first[i]);
        assert_ok(read_some(&first[i], i + 1));
        lgn_catch_up_close(first[i].catch_up);
        first[i].catch_up = NULL;
    }
    stop(0);
    for (int i = 0; i < 10; i++) {
        const int64_t of_third = first[i].next[2] / SITE_STRIDE;
        first[i].may_repeat = true;
        resume(&first[i]);
        read_all(&first[i]);
        assert_true(first[i].repeats <= of_third);
        lgn_catch_up_close(first[i].catch_up);
    }
}

static void an_id_and_a_position_alone_lose_nothing_of_an_earlier_publisher(void **state)
{
    start(2);
    send("aba");
    struct reader reader = {0};
    resume(&reader);
    while (reader.next[1] == 0)
        assert_ok(read_some(&reader, 1));
    send("a");
    stop(0);
    start(1);
    send("c");
    reader.cursor.start_epoch_ms = 0;
    reader.may_repeat = true;
    resume(&reader);
    while (reader.next[2] == 0)
        assert_ok(read_some(&reader, 1));
    assert_int_equal(reader.next[0], sources[0].end);
    lgn_catch_up_close(reader.catch_up);
}

/* Until it sends, there is no telling whether it is the same session again. */
static void an_idle_publisher_with_an_earlier_ones_ids_holds_no_other_back(void **state)
{
    char channel[256];
    lgn_format(channel, sizeof channel, "%s|session-id=%d", site_ipc_channel_at(5, 0), stream);
    start_on(channel);
    send("a");
    stop(0);
    lgn_publication_close(sources[0].publication);
    assert_eventually(
        lgn_add_exclusive_publication(site->client, channel, stream, &sources[0].publication) == 0);
    struct lgn_recording *idle = NULL;
    assert_ok(lgn_archive_record(site->archive, sources[0].publication, NULL, &idle));
    sources[source_count++] = (struct source){.recording = idle};
    const int64_t later_ns = lgn_epoch_ns() + 2 * LGN_MS;
    assert_eventually(lgn_epoch_ns() > later_ns);
    start(1);
    send("c");
    struct reader reader = {0};
    resume(&reader);
    read_all(&reader);
    send("c");
    read_all(&reader);
    lgn_catch_up_close(reader.catch_up);
}

static void a_pair_never_holds_more_than_was_read(void **state)
{
    struct lgn_random random = {1};
    for (int i = 0; i < 100000; i++) {
        const int64_t distance =
            1 + lgn_random_below(&random, LGN_PAIR_DISTANCE_MAX >> lgn_random_below(&random, 16));
        const struct lgn_place place = {
            50000 + (i % 2 ? distance : -distance),
            32 * (int64_t)(lgn_random_next(&random) >> (10 + lgn_random_below(&random, 54))),
            1 << (16 + i % 15)};
        const int64_t pair = lgn_pair_of(50000, i, place);
        const struct lgn_place back = lgn_pair_other(50000, pair);
        assert_true(lgn_is_pair(pair) && back.recording_id == place.recording_id);
        if (place.position < 256 * LGN_MIB || (distance == 1 && place.position < 4096 * LGN_GIB))
            assert_int_equal(back.position, place.position);
        else if (back.position != place.position && place.position < 256 * LGN_GIB)
            assert_int_equal(back.position, lgn_align_down(place.position, place.term_length));
        assert_true(back.position <= place.position);
    }
}

static void a_start_by_time_holds_for_a_publisher_that_is_reached_in_a_later_run(void **state)
{
    if (site_is_stock())
        skip();
    start(3);
    send("abc");
    struct reader reader = {.keeps_places = true, .next = {AT(1), AT(1), AT(1)}};
    reader.since_epoch_ms = lgn_epoch_ns() / LGN_MS + 3;
    assert_eventually(lgn_epoch_ns() / LGN_MS > reader.since_epoch_ms + 2);
    send("aab");
    resume(&reader);
    assert_ok(read_some(&reader, 1));
    resume(&reader);
    send("c");
    read_all(&reader);
    assert_string_equal(reader.seen, "aabc");
    lgn_catch_up_close(reader.catch_up);
}

static void the_purge_of_any_open_recording_is_reported(void **state)
{
    for (int keeps_places = 0; keeps_places < 2; keeps_places++) {
        end(state);
        begin(state);
        start(2);
        send("ab");
        struct reader reader = {.keeps_places = keeps_places};
        resume(&reader);
        read_all(&reader);
        lgn_catch_up_close(reader.catch_up);
        reader.catch_up = NULL;
        send("a");
        stop(0);
        assert_eventually(lgn_archive_purge(site->archive, sources[0].id) >= 0);
        resume(&reader);
        assert_fails(read_some(&reader, 1), -ERANGE, "purged");
        lgn_catch_up_close(reader.catch_up);
    }
}

static void a_passed_recording_is_taken_up_while_another_is_active(void **state)
{
    start(2);
    send("ab");
    stop(0);
    struct reader reader = {0};
    resume(&reader);
    read_all(&reader);
    assert_becomes(reader, LGN_CATCH_UP_LIVE);
    lgn_recording_close(sources[0].recording);
    assert_ok(lgn_archive_record(
        site->archive, sources[0].publication,
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = sources[0].id),
        &sources[0].recording));
    send("a");
    read_all(&reader);
    lgn_catch_up_close(reader.catch_up);
}

static void skip_message(void *context, const struct lgn_message *message)
{
}

static void a_purge_is_told_though_the_recording_was_read_further_before_a_cut(void **state)
{
    if (site_is_stock())
        skip();
    enum { PER_SEGMENT = SITE_SEGMENT / SITE_STRIDE };
    start_on(site_ipc_channel_at(5, 0));
    add(0, 2 * PER_SEGMENT);
    stop(0);
    start(1);
    send("b");
    struct reader reader = {.flags = LGN_CATCH_UP_SKIP_PURGED};
    resume(&reader);
    read_all(&reader);
    assert_becomes(reader, LGN_CATCH_UP_LIVE);

    struct source *cut = &sources[0];
    lgn_recording_close(cut->recording);
    lgn_publication_close(cut->publication);
    assert_eventually(lgn_archive_truncate(site->archive, cut->id, reader.next[0] = AT(1)) >= 0);
    cut->publication = site_publish(site, site_ipc_channel_at(5, AT(1)), stream);
    assert_ok(lgn_archive_record(
        site->archive, cut->publication,
        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = cut->id), &cut->recording));
    send("a");
    read_all(&reader);
    assert_int_equal(reader.purges, 1);
    assert_becomes(reader, LGN_CATCH_UP_LIVE);

    add(1, FLOOD); /* The reader now has no room for the first one's. */
    add(0, PER_SEGMENT);
    assert_eventually(lgn_archive_purge_segments(site->archive, cut->id, SITE_SEGMENT) >= 0);
    do {
        assert_ok(lgn_catch_up_wait(reader.catch_up, TEST_TIMEOUT_NS));
        assert_ok(lgn_catch_up_poll(reader.catch_up, skip_message, NULL, 1));
    } while (lgn_catch_up_recording_id(reader.catch_up) != cut->id);
    assert_int_equal(reader.purges, 2);
    lgn_catch_up_close(reader.catch_up);
}

static void note_time(void *context, const struct lgn_message *message)
{
    void **replay_and_time = context;
    *(int64_t *)replay_and_time[1] = lgn_replay_time(replay_and_time[0]);
}

static void a_message_has_the_time_that_a_replay_gives_it(void **state)
{
    struct reader timed = {.flags = LGN_CATCH_UP_TIMES}, plain = {0};
    resume(&timed);
    resume(&plain);
    for (int i = 0; i < 2; i++) {
        start(1);
        for (int round = 0; round < 2; round++) {
            add(i, 1);
            read_all(&timed);
            read_all(&plain);
            struct lgn_replay *replay = NULL;
            int64_t time_ns = 0;
            assert_ok(lgn_archive_replay(site->archive, sources[i].id,
                                         LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_TIMES), &replay));
            assert_eventually(lgn_replay_poll(replay, note_time, (void *[]){replay, &time_ns}, 9) ==
                              -ENODATA);
            lgn_replay_close(replay);
            assert_true(timed.time_ns[i] == time_ns && (time_ns > 0 || site_is_stock()));
            assert_true(plain.time_ns[i] == LGN_NO_TIME);
        }
    }
    lgn_catch_up_close(timed.catch_up);
    lgn_catch_up_close(plain.catch_up);
}

static void a_stalled_reader_holds_no_publisher_and_rejoins_them_all(void **state)
{
    start(3);
    struct reader reader = {0};
    resume(&reader);
    assert_becomes(reader, LGN_CATCH_UP_LIVE);
    for (int i = 0; i < 3; i++)
        add(i, FLOOD); /* This returns only if the reader is let go. */
    read_all(&reader);
    assert_becomes(reader, LGN_CATCH_UP_LIVE);
    lgn_catch_up_close(reader.catch_up);
}

static void a_publisher_that_outruns_the_reader_holds_no_other_back(void **state)
{
    start(2);
    add(0, FLOOD);
    struct reader reader = {0};
    resume(&reader);
    assert_ok(read_some(&reader, 1));
    add(1, 1);
    while (reader.next[1] == 0) {
        assert_true(reader.count < 10 * FLOOD);
        add(0, 100);
        assert_ok(read_some(&reader, 100));
    }
    lgn_catch_up_close(reader.catch_up);
}

static void a_hundred_publishers_share_a_few_replays_and_leave_some_over(void **state)
{
    start(MANY);
    for (int i = 0; i < 3 * MANY; i++)
        add(i * 37 % MANY, 1);
    for (uint64_t flags = 0; flags <= LGN_CATCH_UP_REPLAY_ONLY; flags++) {
        struct reader reader = {.flags = flags};
        resume(&reader);
        for (int round = 0; round < 6; round++) {
            assert_ok(read_some(&reader, MANY / 2));
            site_expect_replay(site->archive, sources[0].id, NULL, 0, sources[0].end);
        }
        read_all(&reader);
        if (!site_is_stock())
            assert_string_equal(reader.seen, sent);
        if (!flags)
            assert_becomes(reader, LGN_CATCH_UP_LIVE);
        for (int i = 0; i < MANY; i++)
            add(i, 1);
        read_all(&reader);
        site_expect_replay(site->archive, sources[0].id, NULL, 0, sources[0].end);
        lgn_catch_up_close(reader.catch_up);
    }
}

static void a_reader_makes_do_with_the_one_replay_that_others_leave(void **state)
{
    start(3);
    for (int i = 0; i < 6; i++)
        add(i % 3, 100);
    struct lgn_replay *others[REPLAYS - 1];
    for (int i = 0; i < REPLAYS - 1; i++)
        assert_eventually(lgn_archive_replay(site->archive, sources[0].id,
                                             LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW),
                                             &others[i]) == 0);
    struct reader reader = {0};
    resume(&reader);
    read_all(&reader);
    if (!site_is_stock())
        assert_string_equal(reader.seen, sent);
    lgn_catch_up_close(reader.catch_up);
    for (int i = 0; i < REPLAYS - 1; i++)
        lgn_replay_close(others[i]);
}

static void a_merge_goes_on_after_the_server_restarts(void **state)
{
    start(2);
    for (int i = 0; i < 40; i++)
        add(i % 2, FLOOD / 20);
    struct reader reader = {0};
    resume(&reader);
    assert_ok(read_some(&reader, 300));
    stop(0);
    stop(1);
    end(state);
    source_count = 2;
    sources[0].recording = sources[1].recording = NULL;
    sources[0].publication = sources[1].publication = NULL;
    site_end_server(site, SIGTERM);
    site_restart(site);
    read_all(&reader);
    lgn_catch_up_close(reader.catch_up);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(history_comes_by_arrival_and_then_each_publisher_as_it_sends),
        CASE(a_reader_that_keeps_its_places_resumes_exactly_after_any_message),
        CASE(a_cursor_alone_resumes_two_publishers_exactly),
        CASE(a_cursor_alone_loses_nothing_of_a_third_publisher),
        CASE(an_id_and_a_position_alone_lose_nothing_of_an_earlier_publisher),
        CASE(an_idle_publisher_with_an_earlier_ones_ids_holds_no_other_back),
        CASE(a_pair_never_holds_more_than_was_read),
        CASE(a_start_by_time_holds_for_a_publisher_that_is_reached_in_a_later_run),
        CASE(the_purge_of_any_open_recording_is_reported),
        CASE(a_passed_recording_is_taken_up_while_another_is_active),
        CASE(a_purge_is_told_though_the_recording_was_read_further_before_a_cut),
        CASE(a_message_has_the_time_that_a_replay_gives_it),
        CASE(a_stalled_reader_holds_no_publisher_and_rejoins_them_all),
        CASE(a_publisher_that_outruns_the_reader_holds_no_other_back),
        CASE(a_hundred_publishers_share_a_few_replays_and_leave_some_over),
        CASE(a_reader_makes_do_with_the_one_replay_that_others_leave),
        CASE(a_merge_goes_on_after_the_server_restarts),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
