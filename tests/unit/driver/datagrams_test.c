/* From a publication's log to datagrams, and from datagrams to an image's log. */
#include "driver/receive/term_rebuilder.h"
#include "driver/send/datagram_fill.h"
#include "support/test.h"
#include "wire/udp.h"

enum { TERM = 1024 * 1024, MTU = 1408 };

static struct lgn_log_buffer source, image;
static struct lgn_batch batch;
static int64_t tail;

static void create(struct lgn_log_buffer *log)
{
    char path[PATH_MAX];
    assert_ok(lgn_path_join(path, test_memory_directory(), "log"));
    const struct lgn_log_spec spec = {.term_length = TERM, .mtu = MTU, .page_size = 4096};
    assert_ok(lgn_log_buffer_create(log, path, &spec));
}

static int set_up(void **state)
{
    create(&source);
    create(&image);
    tail = 0;
    return 0;
}

static int tear_down(void **state)
{
    lgn_log_buffer_close(&source);
    lgn_log_buffer_close(&image);
    return 0;
}

static void append(int count, int32_t length, uint16_t type)
{
    for (; count > 0; count--, tail += lgn_frame_extent(length)) {
        struct lgn_frame *frame = lgn_log_frame(&source, tail);
        *frame = (struct lgn_frame){.length = length, .type = type, .term_offset = (int32_t)tail};
        memset(frame + 1, (int)(tail / 32 % 200 + 1), (size_t)length - sizeof *frame);
    }
}

static void equal_frames_make_full_batches_of_equal_datagrams(void **state)
{
    append(2000, 288, LGN_FRAME_DATA);
    lgn_batch_cut(&batch, &source, 0, INT64_MAX);
    assert_int_equal(batch.stop, LGN_BATCH_FULL);
    assert_int_equal(batch.count, 4 * 46);
    for (int i = 0; i < batch.count; i++)
        assert_int_equal(batch.datagrams[i].length, 4 * 288);
    assert_int_equal(batch.end, batch.count * 4 * 288);
}

static void a_frame_that_would_pass_the_limit_waits_but_padding_counts_as_its_header(void **state)
{
    append(1, 100, LGN_FRAME_DATA);
    append(1, 5000, LGN_FRAME_PAD);
    append(1, 100, LGN_FRAME_DATA);
    lgn_batch_cut(&batch, &source, 0, 127);
    assert_int_equal(batch.stop, LGN_BATCH_AT_LIMIT);
    assert_int_equal(batch.count, 0);

    lgn_batch_cut(&batch, &source, 0, 160);
    assert_int_equal(batch.count, 1);
    assert_int_equal(batch.datagrams[0].length, 160);
    assert_int_equal(batch.end, tail - 128);
    lgn_batch_shorten(&batch, 0);
    assert_int_equal(batch.end, 0);
}

static void a_frame_longer_than_the_mtu_is_never_sent(void **state)
{
    append(1, MTU, LGN_FRAME_DATA);
    append(1, MTU + 1, LGN_FRAME_DATA);
    lgn_batch_cut(&batch, &source, 0, INT64_MAX);
    assert_int_equal(batch.stop, LGN_BATCH_BAD_FRAME);
    assert_int_equal(batch.end, MTU);
}

static void mixed_sizes_are_filled_only_for_a_fast_stream_to_longeron(void **state)
{
    for (int i = 0; i < 100; i++)
        append(1, 33 + i * 577 % 1300, LGN_FRAME_DATA);
    append(1, 5000, LGN_FRAME_PAD);
    lgn_batch_cut(&batch, &source, 0, INT64_MAX);
    struct lgn_datagram_fill fill = {0};
    lgn_datagram_fill_on_sent(&fill, 4 * LGN_MIB, 10 * LGN_MS);
    assert_ptr_equal(lgn_datagram_fill_apply(&fill, &batch, 10 * LGN_MS), batch.datagrams);

    fill.is_understood = true;
    const struct lgn_datagram *filled = lgn_datagram_fill_apply(&fill, &batch, 10 * LGN_MS);
    for (int i = 0; i < batch.count; i++) {
        const struct lgn_datagram *plain = &batch.datagrams[i];
        assert_int_equal(filled[i].length, i < batch.count - 1 ? MTU : plain->length);
        assert_memory_equal(filled[i].bytes, plain->bytes, plain->length);
        assert_int_equal(lgn_udp_check_data(filled[i].bytes, filled[i].length, TERM),
                         lgn_udp_check_data(plain->bytes, plain->length, TERM));
    }

    lgn_datagram_fill_on_sent(&fill, 8 * LGN_MIB, 50 * LGN_MS);
    assert_ptr_equal(lgn_datagram_fill_apply(&fill, &batch, 50 * LGN_MS), batch.datagrams);
    lgn_datagram_fill_free(&fill);
}

/* Reads as a subscriber does, and checks that all it can reach is what was sent. */
static int64_t read_from(int64_t position)
{
    for (int32_t length = 0; (length = lgn_frame_length(lgn_log_frame(&image, position))) > 0;
         position += lgn_frame_extent(length)) {
        const struct lgn_frame *sent = lgn_log_frame(&source, position);
        assert_true(position < tail);
        assert_int_equal(memcmp(lgn_log_frame(&image, position), sent,
                                sent->type == LGN_FRAME_PAD ? sizeof *sent : (size_t)sent->length),
                         0);
    }
    return position;
}

static void a_subscriber_sees_just_what_is_contiguous_whatever_the_order_of_arrival(void **state)
{
    enum { FRAMES = 2000 };
    static int64_t starts[FRAMES];
    static struct lgn_gaps gaps;
    struct lgn_random random = {1};
    for (int i = 0; i < FRAMES; i++) {
        starts[i] = tail;
        append(1, 32 + (int32_t)lgn_random_below(&random, 600),
               i % 17 == 0 ? LGN_FRAME_PAD : LGN_FRAME_DATA);
    }
    lgn_gaps_init(&gaps, &(struct lgn_nak_config){0}, TERM, 0);

    /* Datagrams start at any frame, so they overlap and repeat in every way. */
    int next = 0;
    for (int64_t position = 0; position < tail;) {
        while (starts[next] < position)
            next++;
        const int64_t start =
            starts[lgn_min(lgn_max(next - 5 + lgn_random_below(&random, 60), 0), FRAMES - 1)];
        lgn_batch_cut(&batch, &source, start, start + MTU);
        if (lgn_random_below(&random, 10) == 0)
            lgn_gaps_on_heartbeat(&gaps, batch.end, 0);
        else
            lgn_rebuild_store(&gaps, &image, start, batch.datagrams[0].bytes, (int32_t)batch.bytes,
                              (int32_t)(batch.end - start), 0);
        position = read_from(position);
        assert_int_equal(position, lgn_gaps_contiguous(&gaps));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(equal_frames_make_full_batches_of_equal_datagrams, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_frame_that_would_pass_the_limit_waits_but_padding_counts_as_its_header, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(mixed_sizes_are_filled_only_for_a_fast_stream_to_longeron,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_frame_longer_than_the_mtu_is_never_sent, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_subscriber_sees_just_what_is_contiguous_whatever_the_order_of_arrival, set_up,
            tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
