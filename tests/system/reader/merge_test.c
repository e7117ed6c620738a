/* The public reader, by IPC, by UDP and from the files, against a plain sort of what each
 * recording's own replay gives. The server allows few replays, and the program few descriptors.
 */
#include "system/archive_client/site.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <longeron/reader.h>

#include "archive_client/digest.h"
#include "archive_client/replay/replay.h"
#include "base/map.h"
#include "base/text.h"
#include "shm/log_buffer.h"

enum { LOCAL, FILES, REMOTE, SOURCES };
enum { STREAMS = 3, SEEN_MAX = 40000, REPLAYS_MAX = 6, LONGEST = 5000 };

static struct site *site;
static struct lgn_archive *remote;
static struct lgn_source *sources[SOURCES];
static int32_t streams[STREAMS];
static uint64_t seed;

static int64_t random_below(int64_t bound)
{
    seed = lgn_digest_step(seed, 1);
    return (int64_t)(seed >> 8) % bound;
}

static int set_up(void **state)
{
    site = site_connect(site_start("aeron.archive.max.concurrent.replays=6\n"), NULL);
    assert_ok(lgn_archive_connect(
        site->client, LGN_ARCHIVE_OPTIONS(.control_channel = site->control_channel), &remote));
    assert_ok(lgn_source_open_archive(&sources[LOCAL], site->archive));
    assert_ok(lgn_source_open_directory(&sources[FILES], site->archive_dir));
    assert_ok(lgn_source_open_archive(&sources[REMOTE], remote));
    struct rlimit descriptors;
    assert_ok(getrlimit(RLIMIT_NOFILE, &descriptors));
    descriptors.rlim_cur = 64;
    return setrlimit(RLIMIT_NOFILE, &descriptors);
}

static int tear_down(void **state)
{
    for (int i = 0; i < SOURCES; i++)
        lgn_source_close(sources[i]);
    lgn_archive_close(remote);
    site_stop(site);
    return 0;
}

static int new_streams(void **state)
{
    for (int i = 0; i < STREAMS; i++)
        streams[i] = site_new_stream();
    seed = (uint64_t)test_setting("LONGERON_SEED", 1);
    return 0;
}

#define ALL_STREAMS(...)                                                                           \
    LGN_READER_OPTIONS(.stream_ids = streams, .stream_count = STREAMS, __VA_ARGS__)

/* ---- Recording ---- */

struct writer {
    struct lgn_publication *publication;
    struct lgn_recording *recording;
    int64_t id;
};

static struct writer begin(int32_t stream)
{
    struct writer writer = {.publication = site_publish(site, "aeron:ipc", stream)};
    assert_ok(lgn_archive_record(site->archive, writer.publication, NULL, &writer.recording));
    writer.id = lgn_recording_id(writer.recording);
    return writer;
}

static void send_of(const struct writer *writer, size_t length)
{
    char message[LONGEST];
    memset(message, (int)random_below(256), length);
    assert_eventually(lgn_offer(writer->publication, message, length) > 0);
}

static void send_any(const struct writer *writer)
{
    send_of(writer, (size_t)random_below(random_below(20) ? 200 : LONGEST));
}

static int64_t await(const struct writer *writer)
{
    const int64_t position = lgn_publication_position(writer->publication);
    if (position > 0)
        assert_ok(lgn_recording_await(writer->recording, position, LGN_RECORDED, TEST_TIMEOUT_NS));
    return position;
}

static void end(struct writer *writer)
{
    await(writer);
    assert_ok(lgn_recording_stop(writer->recording, NULL));
    lgn_recording_close(writer->recording);
    lgn_publication_close(writer->publication);
}

/* Publishers come and go, `count` at a time. */
static void record_at_random(int count, int messages, void (*meanwhile)(void))
{
    struct writer writers[64];
    for (int i = 0; i < count; i++)
        writers[i] = begin(streams[i % STREAMS]);
    for (int i = 0; i < messages; i++) {
        struct writer *writer = &writers[random_below(count)];
        send_any(writer);
        if (random_below(20) == 0)
            await(writer);
        if (random_below(messages / 8) == 0) {
            end(writer);
            *writer = begin(streams[random_below(STREAMS)]);
        }
        if (meanwhile)
            meanwhile();
    }
    for (int i = 0; i < count; i++)
        end(&writers[i]);
}

/* ---- Reading ---- */

struct row {
    int64_t order_ns, time_ns, id, position;
    uint64_t digest;
};

struct rows {
    size_t count;
    struct row items[SEEN_MAX];
};

static struct rows all, expected, seen;

static void add(struct rows *rows, const struct lgn_recorded_message *message, int64_t order_ns)
{
    assert_true(rows->count < SEEN_MAX);
    rows->items[rows->count++] =
        (struct row){order_ns, message->time_ns, message->recording_id, message->position,
                     lgn_digest_of(message->data, message->length,
                                   (uint64_t)lgn_map_key(message->session_id, message->stream_id))};
}

static void replay_alone(void *context, const struct lgn_recording_info *info, int64_t end_position)
{
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(
        site->archive, info->recording_id,
        LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_TIMES | LGN_REPLAY_SKIP_GAPS), &replay));
    lgn_replay_set_ids(replay, info->session_id, info->stream_id);
    struct lgn_recorded_message message;
    int64_t order_ns = 0;
    int rc;
    while ((rc = lgn_replay_take(replay, &message, &order_ns, 1, INT64_MAX)) >= 0)
        if (rc > 0)
            add(&all, &message, order_ns);
        else
            assert_ok(lgn_replay_wait(replay, TEST_TIMEOUT_NS));
    assert_int_equal(rc, -ENODATA);
    lgn_replay_close(replay);
}

static int by_recording(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->id != b->id ? (a->id < b->id ? -1 : 1) : (a->position < b->position ? -1 : 1);
}

static int by_order(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->order_ns != b->order_ns ? (a->order_ns < b->order_ns ? -1 : 1) : by_recording(a, b);
}

static void sort_all(void)
{
    all.count = 0;
    for (int i = 0; i < STREAMS; i++)
        assert_ok(lgn_source_list(sources[FILES], streams[i], replay_alone, NULL));
    qsort(all.items, all.count, sizeof *all.items, by_order);
}

static void work_out(const struct lgn_reader_options *options)
{
    expected.count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].time_ns >= options->since_epoch_ns &&
            (!options->until_epoch_ns || all.items[i].time_ns <= options->until_epoch_ns))
            expected.items[expected.count++] = all.items[i];
    if (options->flags & LGN_READER_IN_TURN)
        qsort(expected.items, expected.count, sizeof *expected.items, by_recording);
    if (options->flags & LGN_READER_LAST && (size_t)options->last < expected.count) {
        memmove(expected.items, expected.items + expected.count - options->last,
                options->last * sizeof *expected.items);
        expected.count = options->last;
    }
}

static struct lgn_reader *open_reader(int source, const struct lgn_reader_options *options)
{
    struct lgn_reader *reader = NULL;
    seen.count = 0;
    assert_ok(lgn_reader_open(&reader, sources[source], options));
    return reader;
}

static int take(struct lgn_reader *reader, int64_t timeout_ns)
{
    const struct lgn_recorded_message *messages = NULL;
    const int count = lgn_reader_next(reader, &messages, timeout_ns);
    for (int i = 0; i < count; i++)
        add(&seen, &messages[i], 0);
    return count;
}

static int take_rest(struct lgn_reader *reader)
{
    int rc;
    while ((rc = take(reader, TEST_TIMEOUT_NS)) > 0)
        continue;
    return rc;
}

static void assert_seen_first(const struct rows *rows, size_t count)
{
    for (size_t i = 0; i < count && i < seen.count; i++) {
        const struct row *a = &seen.items[i], *b = &rows->items[i];
        if (a->id != b->id || a->position != b->position || a->time_ns != b->time_ns ||
            a->digest != b->digest)
            fail_msg("message %zu of %zu is at %ld:%ld, not at %ld:%ld, or differs", i, count,
                     a->id, a->position, b->id, b->position);
    }
    assert_int_equal(seen.count, count);
}

static void expect_from(int source, const struct lgn_reader_options *options)
{
    work_out(options);
    struct lgn_reader *reader = open_reader(source, options);
    assert_true(lgn_reader_remaining(reader) >= (int64_t)expected.count * LGN_FRAME_HEADER);
    assert_fails(take_rest(reader), -ENODATA, "complete");
    assert_seen_first(&expected, expected.count);
    assert_int_equal(lgn_reader_remaining(reader), 0);
    lgn_reader_close(reader);
}

static void expect(const struct lgn_reader_options *options)
{
    for (int source = 0; source < SOURCES; source++)
        expect_from(source, options);
}

static int64_t random_time(void)
{
    return all.items[random_below((int64_t)all.count)].time_ns + random_below(3) - 1;
}

/* ---- Cases ---- */

static void any_range_and_any_last_are_as_a_sort_gives_them(void **state)
{
    record_at_random(5, 6000, NULL);
    sort_all();
    expect(ALL_STREAMS());
    expect(ALL_STREAMS(.flags = LGN_READER_IN_TURN));
    const int64_t edges[] = {0, 1, 6000, 6001};
    for (size_t i = 0; i < LGN_COUNT_OF(edges); i++)
        expect_from(FILES, ALL_STREAMS(.flags = LGN_READER_LAST, .last = edges[i]));
    for (int i = 0; i < 200; i++) {
        const int64_t a = random_time(), b = random_time(),
                      last = random_below(1 << random_below(13));
        const struct lgn_reader_options *options =
            ALL_STREAMS(.since_epoch_ns = random_below(2) ? lgn_min(a, b) : 0,
                        .until_epoch_ns = random_below(2) ? lgn_max(a, b) : 0, .last = i % 2 * last,
                        .flags = (i % 2 ? LGN_READER_LAST : 0) |
                                 (random_below(5) ? 0 : LGN_READER_IN_TURN));
        expect_from(i < 8 ? LOCAL : i < 12 ? REMOTE : FILES, options);
    }
}

static void more_overlap_than_there_are_replays_or_descriptors(void **state)
{
    record_at_random(24, 12000, NULL);
    sort_all();
    expect(ALL_STREAMS());
    expect_from(FILES, ALL_STREAMS(.flags = LGN_READER_LAST, .last = 3000));
}

static void a_reader_that_has_met_the_limit_of_replays_leaves_some_to_others(void **state)
{
    record_at_random(12, 8000, NULL);
    sort_all();
    struct lgn_reader *reader = open_reader(LOCAL, ALL_STREAMS());
    while (seen.count < 500)
        assert_true(take(reader, TEST_TIMEOUT_NS) > 0);
    struct lgn_replay *others[REPLAYS_MAX / 2];
    for (int i = 0; i < REPLAYS_MAX / 2; i++)
        assert_ok(lgn_archive_replay(remote, seen.items[0].id, NULL, &others[i]));
    assert_int_equal(take_rest(reader), -ENODATA);
    assert_seen_first(&all, all.count);
    for (int i = 0; i < REPLAYS_MAX / 2; i++)
        lgn_replay_close(others[i]);
    lgn_reader_close(reader);
}

static struct lgn_reader *follower;

static void follow_a_little(void)
{
    if (random_below(10) == 0)
        assert_ok(take(follower, random_below(20) ? 0 : 3 * LGN_MS));
}

static void a_follower_gives_each_message_once_and_in_its_recordings_order(void **state)
{
    for (int source = 0; source < SOURCES; source++) {
        new_streams(NULL);
        follower = open_reader(source, ALL_STREAMS(.flags = LGN_READER_FOLLOW));
        assert_int_equal(take(follower, 0), 0);
        record_at_random(source == LOCAL ? 8 : 3, 3000, follow_a_little);
        while (seen.count < 3000)
            assert_true(take(follower, TEST_TIMEOUT_NS) > 0);
        assert_int_equal(take(follower, 0), 0);
        lgn_reader_close(follower);
        for (size_t i = 0; i < seen.count; i++)
            for (size_t j = i + 1; j < seen.count; j++)
                assert_true(seen.items[i].id != seen.items[j].id ||
                            seen.items[i].position < seen.items[j].position);
        sort_all();
        qsort(all.items, all.count, sizeof *all.items, by_recording);
        qsort(seen.items, seen.count, sizeof *seen.items, by_recording);
        assert_seen_first(&all, all.count);
    }
}

static void a_follower_keeps_the_order_and_waits_for_no_idle_publisher(void **state)
{
    struct writer writers[] = {begin(streams[0]), begin(streams[0]), begin(streams[1]),
                               begin(streams[2])};
    send_any(&writers[3]);
    await(&writers[3]);
    for (int source = 0; source < SOURCES; source++) {
        struct lgn_reader *reader = open_reader(source, ALL_STREAMS(.flags = LGN_READER_FOLLOW));
        for (int i = 0; i < 300; i++) {
            const struct writer *writer = &writers[random_below(3)];
            send_any(writer);
            await(writer);
            assert_ok(take(reader, 0));
        }
        sort_all();
        while (seen.count < all.count)
            assert_true(take(reader, TEST_TIMEOUT_NS) > 0);
        assert_seen_first(&all, all.count);
        lgn_reader_close(reader);
    }
    struct lgn_reader *reader =
        open_reader(FILES, ALL_STREAMS(.flags = LGN_READER_FOLLOW | LGN_READER_LAST, .last = 2));
    send_any(&writers[3]);
    while (seen.count < 3)
        assert_true(take(reader, TEST_TIMEOUT_NS) > 0);
    lgn_reader_close(reader);
    for (size_t i = 0; i < LGN_COUNT_OF(writers); i++)
        end(&writers[i]);
    sort_all();
    work_out(ALL_STREAMS(.flags = LGN_READER_LAST, .last = 3));
    assert_seen_first(&expected, 3);
}

static void a_pace_spans_the_streams(void **state)
{
    struct writer writers[] = {begin(streams[0]), begin(streams[1]), begin(streams[2])};
    for (int i = 0; i < STREAMS; i++) {
        const int64_t due_ns = lgn_monotonic_ns() + 20 * LGN_MS;
        send_any(&writers[i]);
        end(&writers[i]);
        assert_eventually(lgn_monotonic_ns() > due_ns);
    }
    sort_all();
    struct lgn_reader *reader = open_reader(FILES, ALL_STREAMS(.speed = 0.5));
    const int64_t began_ns = lgn_monotonic_ns();
    while (take(reader, TEST_TIMEOUT_NS) > 0)
        assert_true(lgn_monotonic_ns() - began_ns >=
                    2 * (all.items[seen.count - 1].order_ns - all.items[0].order_ns));
    assert_seen_first(&all, STREAMS);
    lgn_reader_close(reader);
}

/* Each takes turns with the others, in runs of ten messages. */
static void record_turns(struct writer *writers, int count, int turns)
{
    for (int turn = 0; turn < turns * count; turn++) {
        for (int i = 0; i < 10; i++)
            send_of(&writers[turn % count], 256 - LGN_FRAME_HEADER);
        await(&writers[turn % count]);
    }
}

static size_t count_up_to(int64_t id, int64_t position)
{
    size_t count = 0;
    while (all.items[count].id != id || all.items[count].position != position)
        assert_true(++count < all.count);
    return count + 1;
}

static struct lgn_gap told;
static size_t told_after;

static void note_gap(void *context, const struct lgn_gap *gap)
{
    assert_int_equal(told_after, 0);
    told = *gap;
    told_after = seen.count;
}

static void expect_gap(int64_t id, int failure, const char *words)
{
    sort_all();
    for (int source = 0; source < SOURCES; source++) {
        told_after = 0;
        struct lgn_reader *reader =
            open_reader(source, ALL_STREAMS(.flags = LGN_READER_SKIP_GAPS, .on_missing = note_gap));
        assert_int_equal(take_rest(reader), -ENODATA);
        assert_seen_first(&all, all.count);
        assert_int_equal(told.recording_id, id);
        assert_int_equal(told_after, count_up_to(id, told.from_position));
        lgn_reader_close(reader);

        reader = open_reader(source, ALL_STREAMS());
        assert_fails(take_rest(reader), failure, words);
        assert_fails(take(reader, 0), failure, words);
        assert_seen_first(&all, told_after);
        const struct lgn_gap *gap = lgn_reader_gap(reader);
        assert_int_equal(gap ? gap->to_position : -1, failure == -ENOLINK ? told.to_position : -1);
        lgn_reader_close(reader);
    }
    expect(ALL_STREAMS(.flags = LGN_READER_LAST, .last = 20));
}

static void loss_in_one_recording_comes_after_all_that_precedes_it(void **state)
{
    /* Among three the victim holds a replay, and among nine it reads ahead. */
    for (int count = 3; count <= 9; count += 6) {
        new_streams(NULL);
        struct writer writers[9];
        for (int i = 0; i < count; i++)
            writers[i] = begin(streams[i % STREAMS]);
        record_turns(writers, count, 9);
        struct lgn_claim claim;
        assert_eventually(lgn_claim(writers[count - 1].publication, 96, &claim) > 0);
        ((struct lgn_frame *)claim.data - 1)->reserved_value = LGN_PADDING_FOR_LOSS;
        lgn_abort(&claim);
        record_turns(writers, count, 3);
        for (int i = 0; i < count; i++)
            end(&writers[i]);
        expect_gap(writers[count - 1].id, -ENOLINK, "--skip-gaps");
    }
}

static void damage_in_one_recording_comes_after_all_that_precedes_it(void **state)
{
    struct writer writers[9];
    for (int i = 0; i < 9; i++)
        writers[i] = begin(streams[i % STREAMS]);
    record_turns(writers, 9, 40);
    for (int i = 0; i < 9; i++)
        end(&writers[i]);
    char path[PATH_MAX];
    lgn_format(path, sizeof path, "%s/%ld-0.rec", site->archive_dir, writers[8].id);
    const int file = open(path, O_WRONLY);
    /* It is longer than what is read ahead from there. */
    static const char zeros[70 * 1024];
    assert_int_equal(pwrite(file, zeros, sizeof zeros, 14 * 1024), sizeof zeros);
    close(file);
    expect_gap(writers[8].id, -EBADMSG, "damaged");
}

static void what_is_purged_or_truncated_under_a_reader_fails_it_when_it_gets_there(void **state)
{
    for (int i = 0; i < 2 * SOURCES; i++) {
        new_streams(NULL);
        int64_t id = 0;
        for (int j = 0; j < STREAMS; j++)
            id = site_record(site, "aeron:ipc", streams[j], 10);
        struct lgn_reader *reader = open_reader(i / 2, ALL_STREAMS());
        assert_ok(i % 2 ? lgn_archive_purge(site->archive, id)
                        : lgn_archive_truncate(site->archive, id, SITE_STRIDE));
        assert_fails(take_rest(reader), -ERANGE, i % 2 ? "purged" : "truncated");
        assert_int_equal(seen.count, 20);
        lgn_reader_close(reader);
    }
}

static struct lgn_reader *follow(int source)
{
    return open_reader(source, ALL_STREAMS(.flags = LGN_READER_FOLLOW));
}

static void take_until(struct lgn_reader *reader, size_t count)
{
    while (seen.count < count)
        assert_true(take(reader, TEST_TIMEOUT_NS) > 0);
}

static void purge(int64_t id)
{
    assert_eventually(lgn_archive_purge(site->archive, id) >= 0);
}

static struct writer begin_at(int64_t position, const struct lgn_record_options *options)
{
    struct writer writer = {.publication =
                                site_publish(site, site_ipc_channel_at(5, position), streams[0])};
    assert_ok(lgn_archive_record(site->archive, writer.publication, options, &writer.recording));
    writer.id = lgn_recording_id(writer.recording);
    return writer;
}

static void a_follower_notices_other_messages_in_the_place_of_those_that_it_read(void **state)
{
    for (int i = 0; i < 2 * SOURCES; i++) {
        new_streams(NULL);
        struct writer writer = begin_at(0, NULL);
        struct lgn_reader *reader = follow(i / 2);
        for (size_t count = 2; count <= 10; count += 2) {
            site_offer(writer.publication, 2);
            take_until(reader, count);
        }
        end(&writer);
        assert_eventually(lgn_archive_truncate(site->archive, writer.id, 5 * SITE_STRIDE) >= 0);
        if (i % 2) { /* The cut alone takes nothing from it. */
            site_record(site, "aeron:ipc", streams[1], 1);
            take_until(reader, 11);
        }
        writer = begin_at(5 * SITE_STRIDE, LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND,
                                                              .recording_id = writer.id));
        site_offer(writer.publication, 10);
        end(&writer);
        assert_fails(take(reader, TEST_TIMEOUT_NS), -ERANGE, "truncated");
        lgn_reader_close(reader);
    }
}

static void a_follower_gives_nothing_that_was_cut_before_it_got_there(void **state)
{
    for (int source = 0; source < SOURCES; source++) {
        new_streams(NULL);
        struct writer writer = begin_at(0, NULL);
        struct lgn_reader *reader = follow(source);
        site_offer(writer.publication, 2);
        take_until(reader, 2);
        site_offer(writer.publication, 8);
        end(&writer);
        assert_eventually(lgn_archive_truncate(site->archive, writer.id, 5 * SITE_STRIDE) >= 0);
        writer = begin_at(5 * SITE_STRIDE, LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND,
                                                              .recording_id = writer.id));
        for (int i = 0; i < 20; i++)
            send_of(&writer, SITE_STRIDE / 2 - LGN_FRAME_HEADER);
        end(&writer);
        take_until(reader, 6);
        assert_int_equal(seen.items[5].position, 5 * SITE_STRIDE + SITE_STRIDE / 2);
        take_until(reader, 25);
        lgn_reader_close(reader);
    }
}

/* With `resumes`, another follower takes its place, as after a restart. */
static struct lgn_reader *go_on(struct lgn_reader *reader, int source, bool resumes)
{
    struct lgn_bytes snapshot;
    if (!resumes)
        return reader;
    struct lgn_reader *next = NULL;
    assert_ok(lgn_reader_snapshot(reader, &snapshot));
    assert_ok(lgn_reader_open(&next, sources[source],
                              ALL_STREAMS(.flags = LGN_READER_FOLLOW, .snapshot = snapshot)));
    lgn_reader_close(reader);
    return next;
}

static void a_follower_outlasts_the_purge_of_what_it_has_read(void **state)
{
    for (int i = 0; i < 2 * SOURCES; i++) {
        const int source = i / 2;
        new_streams(NULL);
        purge(site_record(site, "aeron:ipc", streams[0], 1));
        struct writer writer = begin(streams[0]);
        struct lgn_reader *reader = follow(source);
        site_offer(writer.publication, 10);
        take_until(reader, 10);
        end(&writer);
        purge(writer.id);
        site_record(site, "aeron:ipc", streams[0], 1);
        reader = go_on(reader, source, i % 2);
        take_until(reader, 11);
        lgn_reader_close(reader);
    }
}

static void a_follower_fails_at_what_came_and_was_purged_while_it_paused(void **state)
{
    enum { AN_END, A_RECORDING, A_SEGMENT, KINDS };
    for (int i = 0; i < 2 * KINDS * SOURCES; i++) {
        const int source = i / KINDS % SOURCES;
        new_streams(NULL);
        struct writer writer = begin(streams[0]);
        struct lgn_reader *reader = follow(source);
        site_offer(writer.publication, 1);
        take_until(reader, 1);
        if (i % KINDS != AN_END) {
            end(&writer);
            writer = begin(streams[0]);
        }
        site_offer(writer.publication, i % KINDS == A_SEGMENT ? SITE_SEGMENT / SITE_STRIDE + 1 : 1);
        end(&writer);
        if (i % KINDS == A_SEGMENT)
            assert_ok(lgn_archive_purge_segments(site->archive, writer.id, SITE_SEGMENT));
        else
            purge(writer.id);
        site_record(site, "aeron:ipc", streams[0], 1);
        reader = go_on(reader, source, i >= KINDS * SOURCES && i % KINDS != AN_END);
        assert_fails(take(reader, TEST_TIMEOUT_NS), -ERANGE, "purged");
        lgn_reader_close(reader);
    }
}

static size_t count_of(const struct lgn_reader_options *options)
{
    struct lgn_reader *reader = open_reader(LOCAL, options);
    assert_int_equal(take_rest(reader), -ENODATA);
    lgn_reader_close(reader);
    return seen.count;
}

static void ids_and_a_channel_narrow_the_choice(void **state)
{
    const char *udp = site_udp_channel("|ssc=true");
    const int64_t ids[] = {site_record(site, "aeron:ipc?alias=ticks", streams[0], 1),
                           site_record(site, udp, streams[0], 2),
                           site_record(site, "aeron:ipc", streams[0], 4)};
#define OF_ONE(...) LGN_READER_OPTIONS(.stream_ids = streams, .stream_count = 1, __VA_ARGS__)
    assert_int_equal(count_of(OF_ONE(.channel = "aeron:ipc")), 5);
    assert_int_equal(count_of(OF_ONE(.channel = udp)), 2);
    assert_int_equal(count_of(OF_ONE(.channel = "aeron:udp")), 2);
    assert_int_equal(count_of(OF_ONE(.channel = "endpoint")), 2);
    assert_int_equal(count_of(LGN_READER_OPTIONS(.recording_ids = ids + 1, .recording_count = 2)),
                     6);

    struct lgn_reader *reader = NULL;
    struct lgn_source *source = sources[FILES];
    assert_fails(lgn_reader_open(&reader, source, OF_ONE(.channel = "aeron:udp?endpoint=a:1")),
                 -ENOENT, "on that channel");
    assert_fails(lgn_reader_open(&reader, source, ALL_STREAMS()), -ENOENT, "no recording");
    assert_fails(lgn_reader_open(&reader, source,
                                 OF_ONE(.recording_ids = &(int64_t){9999}, .recording_count = 1)),
                 -ENOENT, "9999");
    assert_fails(lgn_reader_open(&reader, source, OF_ONE(.last = 1)), -EINVAL, "LGN_READER_LAST");
    assert_fails(lgn_reader_open(&reader, source, OF_ONE(.speed = -1)), -EINVAL, "speed");
    assert_fails(lgn_reader_open(&reader, source, OF_ONE(.since_epoch_ns = 2, .until_epoch_ns = 1)),
                 -EINVAL, "range");
    assert_null(reader);
}

static void a_range_is_parsed_to_the_nanosecond(void **state)
{
    int64_t since_ns = 0, until_ns = 0;
    assert_ok(lgn_parse_range("2026-01-01T00:00:00.123456789Z", "00:00:01Z", &since_ns, &until_ns));
    assert_int_equal(since_ns, INT64_C(1767225600123456789));
    assert_int_equal(until_ns, INT64_C(1767225601000000000));
    assert_ok(lgn_parse_range(NULL, "9999-01-01", &since_ns, &until_ns));
    assert_true(since_ns == 0 && until_ns == INT64_MAX);
    assert_fails(lgn_parse_range("now", "1h", &since_ns, &until_ns), -EINVAL, "swap");
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup(name, new_streams)
    const struct CMUnitTest tests[] = {
        CASE(any_range_and_any_last_are_as_a_sort_gives_them),
        CASE(more_overlap_than_there_are_replays_or_descriptors),
        CASE(a_reader_that_has_met_the_limit_of_replays_leaves_some_to_others),
        CASE(a_follower_gives_each_message_once_and_in_its_recordings_order),
        CASE(a_follower_keeps_the_order_and_waits_for_no_idle_publisher),
        CASE(a_pace_spans_the_streams),
        CASE(loss_in_one_recording_comes_after_all_that_precedes_it),
        CASE(damage_in_one_recording_comes_after_all_that_precedes_it),
        CASE(what_is_purged_or_truncated_under_a_reader_fails_it_when_it_gets_there),
        CASE(a_follower_gives_nothing_that_was_cut_before_it_got_there),
        CASE(a_follower_notices_other_messages_in_the_place_of_those_that_it_read),
        CASE(a_follower_outlasts_the_purge_of_what_it_has_read),
        CASE(a_follower_fails_at_what_came_and_was_purged_while_it_paused),
        CASE(ids_and_a_channel_narrow_the_choice),
        CASE(a_range_is_parsed_to_the_nanosecond),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
