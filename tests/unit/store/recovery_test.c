/* What a start makes of a recording that a crash left active. */
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "store/index/index.h"
#include "unit/store/stand.h"

static char logged[4096];

static void keep_line(void *context, enum lgn_log_level level, const char *text)
{
    const size_t used = strlen(logged);
    lgn_format(logged + used, sizeof logged - used, "%s\n", text);
}

static int64_t crash_while_recording(struct stand *stand, int64_t start, int64_t position)
{
    stand_open(stand);
    struct lgn_writer *writer = stand_begin(stand, start);
    const int64_t end = stand_write(stand, writer, position);
    stand_abandon(stand, writer);
    stand_close(stand);
    logged[0] = '\0';
    return end;
}

static void assert_recovers(struct stand *stand, int64_t start, int64_t stop)
{
    stand_open(stand);
    stand_assert_holds(stand, 0, start, stop);
    stand_close(stand);
    assert_mentions(logged, "recovered recording 0");
    stand_assert_sound(stand);
}

static void the_stop_is_exact_from_any_start_and_beyond_four_gibibytes(void **state)
{
    const int64_t starts[] = {0, 66560, 4 * LGN_GIB - 100000, 700 * LGN_GIB + STAND_TERM + 32};
    const int64_t lengths[] = {0, 1, 300000};
    for (size_t i = 0; i < LGN_COUNT_OF(starts) * LGN_COUNT_OF(lengths) * 2; i++) {
        struct stand stand = {0};
        const int64_t start = starts[i % 4];
        const int64_t end = crash_while_recording(&stand, start, start + lengths[i / 4 % 3]);
        if (i >= 12) /* As stock would have left it. */
            assert_ok(lgn_remove_tree(stand_path(&stand, "longeron")));
        assert_recovers(&stand, start, end);
    }
}

static void a_half_written_last_frame_is_cut_off_and_set_aside(void **state)
{
    static const uint8_t zeros[4096];
    for (int variant = 0; variant < 3; variant++) {
        struct stand stand = {.config.checksum =
                                  variant == 2 ? LGN_CHECKSUM_NONE : LGN_CHECKSUM_CRC32C};
        crash_while_recording(&stand, 0, 8192 + 1);
        int64_t last = 0;
        while (test_stream_skip(&stand.stream, last, 1) <= 8192)
            last = test_stream_skip(&stand.stream, last, 1);
        stand_overwrite(&stand, "0-0.rec", 8192, zeros, sizeof zeros);
        if (variant > 0)
            assert_ok(lgn_remove_tree(stand_path(&stand, "longeron")));
        else /* The index is written only after the frames. */
            assert_ok(truncate(stand_path(&stand, "longeron/0.index"), LGN_INDEX_BLOCKS_OFFSET));

        assert_recovers(&stand, 0, last);
        assert_mentions(logged, "set aside");
        char name[64];
        lgn_format(name, sizeof name, "longeron/set-aside/0-0.rec@%d.1", (int)last);
        assert_true(stand_has_file(&stand, name));
    }
}

/* With the index gone, nothing before it in its segment shows that it should have a checksum. */
static void a_segments_only_frame_is_cut_off_if_it_lacks_a_sector(void **state)
{
    static const uint8_t zeros[512];
    struct stand stand = {.stream = {.max_payload = 3000, .entry = test_stream_entry(0)}};
    do
        stand.stream.seed++;
    while (test_stream_header(&stand.stream, STAND_SEGMENT).length < 3 * (int)sizeof zeros);
    crash_while_recording(&stand, 0, STAND_SEGMENT + 1);
    stand_overwrite(&stand, stand_segment(0, STAND_SEGMENT), sizeof zeros, zeros, sizeof zeros);
    assert_ok(lgn_remove_tree(stand_path(&stand, "longeron")));
    assert_recovers(&stand, 0, STAND_SEGMENT);
}

static void old_damage_does_not_cut_off_what_follows_it(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    stand_write(&stand, writer, 5000);
    stand_poll(&stand);
    stand.now.ns += 20 * LGN_MS;
    stand_poll(&stand);
    const int64_t end = stand_write(&stand, writer, 9000);
    stand_abandon(&stand, writer);
    stand_close(&stand);
    stand_flip(&stand, "0-0.rec", 40, 0);

    stand_open(&stand);
    assert_int_equal(lgn_store_find(stand.store, 0)->stop_position, end);
    stand_close(&stand);
    assert_mentions(stand_verify(&stand, false).text, "0-0.rec 0: a frame fails its checksum");
}

static void old_frames_beyond_a_stop_never_come_back(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    stand_record(&stand, 0, 20000);
    uint8_t old[20000];
    stand_peek(&stand, "0-0.rec", 0, old, sizeof old);
    const int64_t cut = test_stream_skip(&stand.stream, 0, 4);
    assert_ok(
        stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .position = cut}));
    /* Stock does not sync the zeros of a truncation, so a power cut can undo them. */
    stand_overwrite(&stand, "0-0.rec", 0, old, sizeof old);

    struct lgn_writer *writer = stand_extend(&stand, 0);
    const int64_t end = stand_write(&stand, writer, cut + 1);
    stand_abandon(&stand, writer);
    stand_close(&stand);
    assert_recovers(&stand, 0, end);
}

static void a_repair_ends_crashed_recordings_too(void **state)
{
    struct stand stand = {0};
    const int64_t end = crash_while_recording(&stand, 0, 200000);
    assert_int_equal(stand_verify(&stand, false).totals.bytes, end);
    assert_string_equal(stand_verify(&stand, true).text, "");
    struct lgn_store *store = NULL;
    assert_ok(lgn_store_open_read_only(&store, stand.config.directory));
    assert_int_equal(lgn_store_find(store, 0)->stop_position, end);
    lgn_store_close(store);
}

int main(void)
{
    lgn_log_configure(LGN_LOG_INFO, keep_line, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stop_is_exact_from_any_start_and_beyond_four_gibibytes),
        cmocka_unit_test(a_half_written_last_frame_is_cut_off_and_set_aside),
        cmocka_unit_test(a_segments_only_frame_is_cut_off_if_it_lacks_a_sector),
        cmocka_unit_test(old_damage_does_not_cut_off_what_follows_it),
        cmocka_unit_test(old_frames_beyond_a_stop_never_come_back),
        cmocka_unit_test(a_repair_ends_crashed_recordings_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
