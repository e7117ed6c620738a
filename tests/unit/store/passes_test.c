/* Each pass of the recorder's keeps its own time, compared with what the test knows it wrote. */
#include <stdlib.h>
#include <sys/stat.h>

#include "base/random.h"
#include "store/index/index.h"
#include "store/scan.h"
#include "unit/store/stand.h"

enum { PASSES_MAX = 1000 };

struct passes {
    int count;
    struct lgn_arrival items[PASSES_MAX];
};

static void let_pass(struct stand *stand, int64_t ns)
{
    stand->now.ns += ns;
    stand->now.epoch_ns += ns;
}

/* Takes a few frames, within one term, in one pass. */
static void write_pass(struct stand *stand, struct lgn_writer *writer, int frames,
                       struct passes *passes)
{
    const int64_t from = lgn_writer_progress(writer)->accepted;
    passes->items[passes->count++] =
        (struct lgn_arrival){.position = from, .time_ns = stand->now.epoch_ns};
    int64_t to = from;
    for (bool is_padding = false; frames-- > 0 && !is_padding && (to == from || to % STAND_TERM);) {
        is_padding = test_stream_header(&stand->stream, to).type == LGN_FRAME_PAD;
        to = test_stream_skip(&stand->stream, to, 1);
    }
    stand_write(stand, writer, to);
}

/* With gaps from a nanosecond to more than a block can say. */
static void write_passes(struct stand *stand, struct lgn_writer *writer, int count,
                         struct passes *passes)
{
    struct lgn_random random = {passes->count + 1};
    for (; count > 0; count--) {
        const int bits = lgn_random_below(&random, 8) ? 23 : 46;
        let_pass(stand, 1 + (int64_t)(lgn_random_next(&random) >> (64 - bits) >>
                                      lgn_random_below(&random, bits)));
        write_pass(stand, writer, lgn_random_below(&random, 30) ? 1 : 100, passes);
    }
}

static void assert_listed(struct stand *stand, int64_t id, int64_t end, const struct passes *passes)
{
    int seen = 0;
    for (int64_t position = 0; position < end;) {
        struct lgn_arrival page[7];
        const int count = lgn_store_arrivals(stand->store, lgn_store_find(stand->store, id), end,
                                             &position, page, LGN_COUNT_OF(page));
        assert_in_range(count, 1, passes->count - seen);
        assert_memory_equal(page, passes->items + seen, count * sizeof *page);
        seen += count;
    }
    assert_int_equal(seen, passes->count);
}

static void times_are_exact_while_recording_and_after_a_truncation_and_an_extension(void **state)
{
    static struct passes passes;
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    for (int i = 0; i < 40; i++) {
        write_passes(&stand, writer, 10, &passes);
        assert_listed(&stand, 0, lgn_writer_progress(writer)->recorded, &passes);
    }
    assert_listed(&stand, 0, stand_stop(&stand, writer), &passes);

    for (int i = 0; i < 20; i++) {
        const int64_t cut = passes.items[--passes.count].position;
        assert_ok(stand_change(&stand,
                               (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .position = cut}));
        assert_listed(&stand, 0, cut, &passes);
    }
    writer = stand_extend(&stand, 0);
    write_passes(&stand, writer, 100, &passes);
    assert_listed(&stand, 0, stand_stop(&stand, writer), &passes);
    stand_close(&stand);
    stand_assert_sound(&stand);
}

/* Of the index's blocks, for each message of 64 bytes that is a pass of its own. */
static double bytes_per_message(int64_t interval_ns)
{
    enum { COUNT = 5000, EXTENT = LGN_FRAME_HEADER + 64, TERM = 1 << 20 };
    struct stand stand = {.stream = {.max_payload = 64, .entry = test_stream_entry(0)}};
    stand.stream.entry.term_length = stand.stream.entry.segment_length = TERM;
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    for (int32_t offset = 0; offset < COUNT * EXTENT; offset += EXTENT) {
        const struct lgn_frame frames[EXTENT / LGN_FRAME_HEADER] = {
            {.length = EXTENT,
             .flags = LGN_FRAME_WHOLE,
             .type = LGN_FRAME_DATA,
             .term_offset = offset,
             .stream_id = stand.stream.entry.stream_id,
             .term_id = stand.stream.entry.initial_term_id}};
        let_pass(&stand, interval_ns);
        assert_eventually((lgn_store_io_poll(stand.io, stand.now),
                           lgn_writer_append(writer, frames, EXTENT, stand.now) == EXTENT));
    }
    stand_stop(&stand, writer);
    stand_close(&stand);
    struct stat index;
    assert_int_equal(stat(stand_path(&stand, "longeron/0.index"), &index), 0);
    return (double)(index.st_size - LGN_INDEX_BLOCKS_OFFSET) / COUNT;
}

static void the_index_takes_under_a_tenth_of_what_small_messages_do(void **state)
{
    assert_true(bytes_per_message(10 * LGN_US) < 96 / 10.0);
    assert_true(bytes_per_message(LGN_MS) < 96 / 10.0);
}

static int64_t order_of_last(struct stand *stand, int64_t id, struct lgn_writer *writer)
{
    const int64_t end = lgn_writer_progress(writer)->recorded;
    int64_t position = end - LGN_FRAME_HEADER;
    struct lgn_arrival last;
    assert_int_equal(lgn_store_arrivals(stand->store, lgn_store_find(stand->store, id), end,
                                        &position, &last, 1),
                     1);
    assert_in_range(last.time_ns - stand->now.epoch_ns, 0, 10);
    return lgn_order_of(last.time_ns, last.shift_ns);
}

static void recordings_that_share_a_clock_keep_their_order_through_its_steps(void **state)
{
    const int64_t steps_ns[] = {0, -3600 * LGN_SECOND, 7200 * LGN_SECOND, -LGN_SECOND};
    struct lgn_writer *writers[LGN_COUNT_OF(steps_ns)];
    struct lgn_pass_clock clock = {0};
    static struct passes passes;
    struct stand stand = {0};
    stand_open(&stand);
    int64_t order_ns = stand.now.epoch_ns;
    for (size_t began = 0; began < LGN_COUNT_OF(writers); began++) {
        stand.now.epoch_ns += steps_ns[began];
        writers[began] = stand_begin(&stand, 0);
        lgn_writer_timestamper(writers[began])->shared_clock = &clock;
        let_pass(&stand, LGN_MS);
        order_ns += LGN_MS;
        /* The clock does not move meanwhile, and still no two passes share a time. */
        for (size_t pass = 0; pass < 2 * (began + 1); pass++) {
            const size_t id = began - pass % (began + 1);
            write_pass(&stand, writers[id], 1, &passes);
            assert_int_equal(order_of_last(&stand, id, writers[id]), order_ns + pass);
        }
    }
    for (size_t id = 0; id < LGN_COUNT_OF(writers); id++)
        stand_stop(&stand, writers[id]);
    stand_close(&stand);
}

static void bounds_are_those_of_the_range_and_a_short_wait_does_not_widen_it(void **state)
{
    static struct passes passes;
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    lgn_writer_timestamper(writer)->empty_ns = stand.now.ns;
    for (int i = 0; i < 50; i++) {
        let_pass(&stand, i % 2 ? LGN_MS : 50 * LGN_MS);
        write_pass(&stand, writer, 1, &passes);
    }
    const int64_t stop = stand_stop(&stand, writer);

    const struct lgn_catalog_entry *entry = lgn_store_find(stand.store, 0);
    struct lgn_order_bounds bounds;
    for (const struct lgn_arrival *first = passes.items; first < passes.items + 47; first++) {
        lgn_store_order_bounds(stand.store, entry, stop, first->time_ns / LGN_MS,
                               first[2].time_ns / LGN_MS, &bounds);
        const struct lgn_order_bounds expected = {first->time_ns, first[2].time_ns, first->position,
                                                  first[3].position};
        assert_memory_equal(&bounds, &expected, sizeof bounds);
    }
    const int64_t quiet_ms = passes.items[2].time_ns / LGN_MS - 10;
    lgn_store_order_bounds(stand.store, entry, stop, quiet_ms, quiet_ms, &bounds);
    assert_true(bounds.from >= bounds.to);
    stand_close(&stand);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_exact_while_recording_and_after_a_truncation_and_an_extension),
        cmocka_unit_test(the_index_takes_under_a_tenth_of_what_small_messages_do),
        cmocka_unit_test(recordings_that_share_a_clock_keep_their_order_through_its_steps),
        cmocka_unit_test(bounds_are_those_of_the_range_and_a_short_wait_does_not_widen_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
