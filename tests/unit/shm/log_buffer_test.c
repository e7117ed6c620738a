#include "support/test.h"

#include "shm/log_buffer.h"

enum { TERM = LGN_TERM_LENGTH_MIN };

static char path[PATH_MAX];

static struct lgn_log_buffer create(int32_t initial_term_id, int64_t position, int32_t page_size)
{
    const struct lgn_log_spec spec = {.start_position = position,
                                      .session_id = 5,
                                      .stream_id = 6,
                                      .initial_term_id = initial_term_id,
                                      .term_length = TERM,
                                      .mtu = 1408,
                                      .page_size = page_size};
    struct lgn_log_buffer log;
    assert_ok(lgn_path_join(path, test_memory_directory(), "1.logbuffer"));
    assert_ok(lgn_log_buffer_create(&log, path, &spec));
    return log;
}

static void assert_padding(const struct lgn_log_buffer *log, int64_t position, int32_t length)
{
    const struct lgn_frame *frame = lgn_log_frame(log, position);
    assert_int_equal(frame->length, length);
    assert_int_equal(frame->type, LGN_FRAME_PAD);
    assert_int_equal(lgn_position(log->terms, frame->term_id, frame->term_offset), position);
}

static void the_metadata_is_the_last_page_whatever_the_page_size(void **state)
{
    struct lgn_log_buffer log = create(7, 4 * TERM + 64, 128 * 1024), opened;
    assert_int_equal(log.mapping.length, 256 * 1024);
    assert_ok(lgn_log_buffer_open(&opened, path, 0));
    assert_int_equal(lgn_log_producer_position(&opened), 4 * TERM + 64);
    assert_true(opened.session_id == 5 && opened.stream_id == 6);
    lgn_log_buffer_close(&opened);

    log.meta->term_length = 2 * TERM;
    assert_fails(lgn_log_buffer_open(&opened, path, 0), -EPROTO, path);
    lgn_log_buffer_close(&log);
}

static void rotation_happens_once_however_many_try_and_term_ids_wrap(void **state)
{
    struct lgn_log_buffer log = create(INT32_MAX - 1, 0, 4096);
    for (int32_t count = 0; count < 7; count++) {
        lgn_log_rotate(&log, count);
        log.meta->tails[(count + 1) % 3] += 32;
        lgn_log_rotate(&log, count);
        assert_int_equal(lgn_log_producer_position(&log), (count + 1) * TERM + 32);
    }
    assert_int_equal(lgn_tail_term_id(log.meta->tails[1]), INT32_MIN + 5);
    lgn_log_buffer_close(&log);
}

static void an_open_claim_becomes_padding(void **state)
{
    struct lgn_log_buffer log = create(0, 0, 4096);
    log.meta->tails[0] += 128;
    lgn_frame_begin(lgn_log_frame(&log, 0), 100);
    assert_true(lgn_log_unblock(&log, 0, false));
    assert_padding(&log, 0, 100);
    assert_false(lgn_log_unblock(&log, 0, false));
    lgn_log_buffer_close(&log);
}

static void an_unmarked_reservation_is_padded_only_once_its_end_shows(void **state)
{
    struct lgn_log_buffer log = create(0, 0, 4096);
    log.meta->tails[0] += 256;
    assert_false(lgn_log_unblock(&log, 0, false));

    log.meta->tails[0] += 64;
    lgn_frame_commit(lgn_log_frame(&log, 256), 64);
    assert_true(lgn_log_unblock(&log, 0, false));
    assert_padding(&log, 0, 256);
    lgn_log_buffer_close(&log);
}

static void a_writer_that_died_at_the_end_of_a_term_has_its_rotation_finished(void **state)
{
    struct lgn_log_buffer log = create(0, TERM - 64, 4096);
    log.meta->tails[0] += 1408;
    assert_true(lgn_log_unblock(&log, TERM - 64, false));
    assert_padding(&log, TERM - 64, 64);
    assert_int_equal(log.meta->active_term_count, 1);

    log.meta->tails[1] += TERM;
    assert_true(lgn_log_unblock(&log, 2 * TERM, false));
    assert_int_equal(log.meta->active_term_count, 2);
    lgn_log_buffer_close(&log);
}

static void cleaning_zeroes_exactly_its_range_across_partitions(void **state)
{
    struct lgn_log_buffer log = create(0, 0, 4096);
    memset(log.mapping.bytes, 1, 3 * TERM);
    lgn_log_clean(&log, 3 * TERM - 32, 3 * TERM + 64);
    for (int offset = 0; offset < 3 * TERM; offset++)
        assert_int_equal(log.mapping.bytes[offset], offset >= 64 && offset < 3 * TERM - 32);
    lgn_log_buffer_close(&log);
}

/* Long terms are zeroed by whole cache lines, and a faulty reader's position may be anywhere. */
static void cleaning_a_long_term_zeroes_exactly_its_range_at_any_alignment(void **state)
{
    enum { LONG_TERM = 16 * 1024 * 1024, SPAN = 4 * LGN_CACHE_LINE };
    const struct lgn_log_spec spec = {.term_length = LONG_TERM,
                                      .mtu = 1408,
                                      .page_size = 4096,
                                      .mapping_flags = LGN_MAPPING_SPARSE};
    struct lgn_log_buffer log;
    assert_ok(lgn_path_join(path, test_memory_directory(), "long.logbuffer"));
    assert_ok(lgn_log_buffer_create(&log, path, &spec));
    for (int from = 0; from <= LGN_CACHE_LINE; from++) {
        for (int to = from; to < SPAN; to++) {
            uint8_t expected[SPAN];
            memset(expected, 1, SPAN);
            memset(expected + from, 0, (size_t)(to - from));
            memset(log.mapping.bytes, 1, SPAN);
            lgn_log_clean(&log, from, to);
            assert_memory_equal(log.mapping.bytes, expected, SPAN);
        }
    }
    lgn_log_buffer_close(&log);
}

static void a_long_run_is_moved_in_as_it_would_be_inserted(void **state)
{
    enum { SLOTS = TERM / LGN_FRAME_HEADER };
    static struct lgn_frame frames[SLOTS];
    memset(frames, 0x5a, sizeof frames);
    int at = 0;
    for (int count = 0; count < 1500; count++) {
        frames[at] = (struct lgn_frame){
            .length = count % 5 ? 32 : 33, .type = LGN_FRAME_DATA, .reserved_value = count};
        at += lgn_frame_extent(frames[at].length) / LGN_FRAME_HEADER;
    }
    frames[at] = (struct lgn_frame){.length = TERM - at * LGN_FRAME_HEADER, .type = LGN_FRAME_PAD};

    struct lgn_log_buffer log = create(0, 0, 4096);
    lgn_log_insert(&log, 0, frames, TERM);
    lgn_log_prefault(&log, TERM, TERM, false);
    lgn_log_move_in(&log, TERM, frames, TERM);
    assert_int_equal(lgn_log_frame(&log, TERM)->length, 33);
    assert_memory_equal(lgn_log_frame(&log, TERM), lgn_log_frame(&log, 0), TERM);
    lgn_log_buffer_close(&log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_metadata_is_the_last_page_whatever_the_page_size),
        cmocka_unit_test(rotation_happens_once_however_many_try_and_term_ids_wrap),
        cmocka_unit_test(an_open_claim_becomes_padding),
        cmocka_unit_test(an_unmarked_reservation_is_padded_only_once_its_end_shows),
        cmocka_unit_test(a_writer_that_died_at_the_end_of_a_term_has_its_rotation_finished),
        cmocka_unit_test(cleaning_zeroes_exactly_its_range_across_partitions),
        cmocka_unit_test(cleaning_a_long_term_zeroes_exactly_its_range_at_any_alignment),
        cmocka_unit_test(a_long_run_is_moved_in_as_it_would_be_inserted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
