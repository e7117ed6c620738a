/* The reader, over a source in memory that gives one frame at each read. */
#include "support/test.h"

#include "archive_client/replay/replay.h"
#include "base/clock.h"
#include "base/text.h"

enum { EXTENT = 64, HOUR_MS = 3600 * 1000 };

static struct fake {
    struct lgn_replay_source source;
    struct lgn_frame frames[16];
    int64_t position, recorded;
    int end; /* What a read gives after the last frame. */
    struct lgn_replay *replay;
    char seen[64];
    int refusals;
    bool reads_all;
} fake;

static void record(uint8_t flags, char payload)
{
    struct lgn_frame *frame = &fake.frames[fake.recorded / LGN_FRAME_HEADER];
    *frame = (struct lgn_frame){.length = LGN_FRAME_HEADER + 1,
                                .flags = flags,
                                .type = payload ? LGN_FRAME_DATA : LGN_FRAME_PAD,
                                .term_offset = fake.recorded};
    *(char *)(frame + 1) = payload;
    fake.recorded += EXTENT;
}

static int find_extent(struct lgn_replay_source *source, struct lgn_replay_extent *extent)
{
    *extent = (struct lgn_replay_extent){.recorded = fake.recorded, .is_active = true};
    return 0;
}

/* Message n arrived at time n. */
static int64_t seek(struct lgn_replay_source *source, const struct lgn_seek *seek)
{
    if (seek->kind == LGN_SEEK_LAST)
        return lgn_max(seek->before - seek->count * EXTENT, 0);
    return EXTENT *
           (seek->kind == LGN_SEEK_SINCE ? seek->since_epoch_ms : seek->until_epoch_ms + 1);
}

static int start(struct lgn_replay_source *source, struct lgn_replay_range range)
{
    fake.position = range.start;
    return 0;
}

static int32_t read_one(struct lgn_replay_source *source, const struct lgn_frame **frames)
{
    if (fake.position == fake.recorded)
        return lgn_fail(fake.end, "the source failed");
    *frames = &fake.frames[fake.position / LGN_FRAME_HEADER];
    const int32_t length = fake.reads_all ? fake.recorded - fake.position : EXTENT;
    fake.position += length;
    return length;
}

/* The second message came an hour after the first. */
static int list_arrivals(struct lgn_replay_source *source, int64_t position,
                         struct lgn_arrival_page *page)
{
    page->arrivals[0] = (struct lgn_arrival){.time_ns = 1};
    page->arrivals[1] = (struct lgn_arrival){.position = EXTENT, .time_ns = 1 + HOUR_MS * LGN_MS};
    page->count = 2;
    page->next_position = fake.recorded;
    return 0;
}

static void close_fake(struct lgn_replay_source *source)
{
    fake.replay = NULL;
}

static void open_replay(const struct lgn_replay_options *options)
{
    static const struct lgn_replay_source_ops ops = {
        find_extent, seek, start, read_one, list_arrivals, .close = close_fake};
    fake.source = (struct lgn_replay_source){.ops = &ops, .term_length = 65536};
    assert_ok(lgn_replay_new(&fake.replay, &fake.source, options));
    assert_ok(lgn_replay_open_step(fake.replay));
}

static enum lgn_action note(void *context, const struct lgn_message *message)
{
    if (fake.refusals-- > 0)
        return LGN_ABORT;
    const size_t used = strlen(fake.seen);
    lgn_format(fake.seen + used, sizeof fake.seen - used, "[%.*s]", (int)message->length,
               (const char *)message->data);
    return LGN_CONTINUE;
}

static int poll_all(void)
{
    return lgn_replay_poll_controlled(fake.replay, note, NULL, 100);
}

static int reset(void **state)
{
    lgn_replay_close(fake.replay);
    fake = (struct fake){0};
    return 0;
}

static void a_message_that_spans_reads_comes_whole_even_after_it_was_refused(void **state)
{
    record(LGN_FRAME_BEGIN, 'a');
    record(0, 'b');
    record(LGN_FRAME_END, 'c');
    record(LGN_FRAME_WHOLE, 0);
    record(LGN_FRAME_WHOLE, 'd');
    fake.refusals = 1;
    open_replay(LGN_REPLAY_OPTIONS(.flags = 0));

    assert_int_equal(poll_all(), 2);
    assert_int_equal(lgn_replay_position(fake.replay), 2 * EXTENT);
    assert_int_equal(poll_all(), 2);
    assert_string_equal(fake.seen, "[abc][d]");
    assert_fails(poll_all(), -ENODATA, "is complete, at position 320");
}

static void the_last_messages_are_those_of_the_range_of_time(void **state)
{
    for (const char *payload = "012345"; *payload; payload++)
        record(LGN_FRAME_WHOLE, *payload);
    open_replay(LGN_REPLAY_OPTIONS(.since_epoch_ms = 1, .until_epoch_ms = 4, .last = 2));

    assert_int_equal(poll_all(), 2);
    assert_string_equal(fake.seen, "[3][4]");
    assert_fails(poll_all(), -ENODATA, "is complete");
}

static void a_failure_comes_after_what_preceded_it_and_stays(void **state)
{
    record(LGN_FRAME_WHOLE, 'a');
    fake.end = -EIO;
    open_replay(LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW));

    assert_int_equal(poll_all(), 1);
    record(LGN_FRAME_WHOLE, 'b');
    assert_fails(poll_all(), -EIO, "the source failed");
    assert_string_equal(fake.seen, "[a]");
}

static void a_frame_that_runs_past_what_was_read_is_not_delivered(void **state)
{
    record(LGN_FRAME_WHOLE, 'a');
    fake.frames[0].length = EXTENT + 1;
    open_replay(LGN_REPLAY_OPTIONS(.flags = 0));

    assert_fails(poll_all(), -EBADMSG, "malformed frame");
    assert_string_equal(fake.seen, "");
}

static void a_paced_message_is_held_until_it_is_due(void **state)
{
    record(LGN_FRAME_WHOLE, 'a');
    record(LGN_FRAME_WHOLE, 'b');
    open_replay(LGN_REPLAY_OPTIONS(.speed = 1));

    assert_int_equal(poll_all(), 1);
    assert_fails(lgn_replay_wait(fake.replay, LGN_MS), -ETIMEDOUT, "nothing more yet");
    assert_int_equal(poll_all(), 0);
    assert_string_equal(fake.seen, "[a]");
}

static void a_fragmented_message_has_the_time_of_its_last_fragment(void **state)
{
    record(LGN_FRAME_BEGIN, 'a');
    record(LGN_FRAME_END, 'b');
    open_replay(LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_TIMES));

    struct lgn_recorded_message message;
    int64_t order_ns = 0;
    assert_int_equal(lgn_replay_take(fake.replay, &message, &order_ns, 1, INT64_MAX), 1);
    assert_memory_equal(message.data, "ab", 2);
    assert_int_equal(message.time_ns, 1 + HOUR_MS * LGN_MS);
    assert_int_equal(order_ns, message.time_ns);
}

static void a_batch_ends_before_it_would_write_over_one_of_its_messages(void **state)
{
    record(LGN_FRAME_WHOLE, 'a');
    record(LGN_FRAME_BEGIN, 'b');
    record(LGN_FRAME_END, 'c');
    record(LGN_FRAME_WHOLE, 0);
    record(LGN_FRAME_WHOLE, 'd');
    record(LGN_FRAME_BEGIN, 'e');
    record(LGN_FRAME_END, 'f');
    fake.reads_all = true;
    open_replay(LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_TIMES));

    struct lgn_recorded_message messages[8];
    int64_t order_ns[8];
    assert_int_equal(lgn_replay_take(fake.replay, messages, order_ns, 8, INT64_MAX), 3);
    assert_ptr_equal(messages[0].data, &fake.frames[1]);
    assert_int_equal(messages[0].time_ns, 1);
    assert_memory_equal(messages[1].data, "bc", 2);
    assert_int_equal(messages[2].position, 5 * EXTENT);
    assert_int_equal(lgn_replay_take(fake.replay, messages, order_ns, 8, INT64_MAX), 1);
    assert_memory_equal(messages[0].data, "ef", 2);
    assert_fails(lgn_replay_take(fake.replay, messages, order_ns, 8, INT64_MAX), -ENODATA,
                 "is complete");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_message_that_spans_reads_comes_whole_even_after_it_was_refused,
                                  reset),
        cmocka_unit_test_teardown(the_last_messages_are_those_of_the_range_of_time, reset),
        cmocka_unit_test_teardown(a_failure_comes_after_what_preceded_it_and_stays, reset),
        cmocka_unit_test_teardown(a_frame_that_runs_past_what_was_read_is_not_delivered, reset),
        cmocka_unit_test_teardown(a_paced_message_is_held_until_it_is_due, reset),
        cmocka_unit_test_teardown(a_fragmented_message_has_the_time_of_its_last_fragment, reset),
        cmocka_unit_test_teardown(a_batch_ends_before_it_would_write_over_one_of_its_messages,
                                  reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
