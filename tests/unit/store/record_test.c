/* Recording and reading back, in each mode. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "store/disk/disk.h"
#include "store/format/checksum.h"
#include "store/io/io.h"
#include "store/scan.h"
#include "unit/store/stand.h"

static void record_and_read(struct stand stand)
{
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 200000);
    const int64_t middle = stand_write(&stand, writer, 400000);
    int64_t position = 200000;
    assert_ok(stand_read(&stand, 0, &position, middle));
    assert_int_equal(position, middle);

    const int64_t end = stand_write(&stand, writer, 900000);
    assert_int_equal(stand_stop(&stand, writer), end);
    stand_close(&stand);
    stand_assert_sound(&stand);
    stand_open(&stand);
    stand_assert_holds(&stand, 0, 200000, end);
    stand_close(&stand);
}

static void every_mode_gives_back_what_it_was_given(void **state)
{
    for (int sync = 0; sync <= LGN_SYNC_NEVER; sync++)
        for (int checksum = 0; checksum <= LGN_CHECKSUM_NONE; checksum++)
            for (int mode = 0; mode <= LGN_IO_BLOCKING; mode++)
                record_and_read(
                    (struct stand){.config = {.sync = sync, .checksum = checksum}, .mode = mode});
}

static void a_real_disk_works_on_a_shared_and_a_dedicated_thread(void **state)
{
    for (int variant = 0; variant < 2; variant++)
        record_and_read(
            (struct stand){.config = {.directory = test_disk_directory(), .sync = LGN_SYNC_ALWAYS},
                           .mode = variant ? LGN_IO_SHARED : LGN_IO_DEDICATED});
}

static void checksums_have_their_published_values(void **state)
{
    assert_int_equal(lgn_checksum_of(LGN_CHECKSUM_CRC32C, "123456789", 9), 0xE3069283);
    assert_int_equal(lgn_checksum_of(LGN_CHECKSUM_CRC32, "123456789", 9), 0xCBF43926);
    uint8_t bytes[1024];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = i * 7;
    for (size_t length = 0; length <= sizeof bytes; length += 32)
        assert_int_equal(lgn_crc32c_aligned(bytes, length), lgn_crc32c(bytes, length));
}

static void segments_are_named_from_the_term_of_the_start(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    stand_record(&stand, 3 * STAND_TERM + 3392, 7 * STAND_TERM);

    struct stat status;
    for (int64_t base = 3 * STAND_TERM; base <= 7 * STAND_TERM; base += STAND_SEGMENT) {
        assert_int_equal(stat(stand_path(&stand, stand_segment(0, base)), &status), 0);
        assert_int_equal(status.st_size, STAND_SEGMENT);
    }
    assert_int_equal(status.st_blocks, 0);
    assert_false(stand_has_file(&stand, stand_segment(0, 9 * STAND_TERM)));
    struct lgn_frame first;
    stand_peek(&stand, stand_segment(0, 3 * STAND_TERM), 3392, &first, sizeof first);
    assert_int_equal(first.term_offset, 3392);
    stand_close(&stand);
}

static void durable_trails_recorded_by_the_interval(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    const struct lgn_writer_progress *progress = lgn_writer_progress(writer);
    const int64_t end = stand_write(&stand, writer, 1000);
    stand_poll(&stand);

    stand.now.ns += 99 * LGN_MS;
    assert_eventually((stand_poll(&stand), lgn_store_io_due_ns(stand.io) == stand.now.ns + LGN_MS));
    assert_int_equal(progress->durable, 0);
    stand.now.ns += LGN_MS;
    assert_eventually((stand_poll(&stand), progress->durable == end));

    /* After its checkpoint, whose delay may start only now, an idle writer needs no timer. */
    assert_eventually((stand.now.ns += LGN_SECOND, stand_poll(&stand),
                       lgn_store_io_due_ns(stand.io) == INT64_MAX));
    stand_stop(&stand, writer);
    stand_close(&stand);
}

static void a_quiet_recording_takes_little_space(void **state)
{
    struct stand stand = {.stream = {.seed = 1, .max_payload = 100, .entry = test_stream_entry(0)}};
    stand.stream.entry.segment_length = 128 * LGN_MIB;
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    stand_write(&stand, writer, 1000);
    struct stat status;
    assert_eventually((stand_poll(&stand), stat(stand_path(&stand, "0-0.rec"), &status),
                       status.st_blocks * 512 >= 64 * LGN_KIB));
    assert_int_equal(status.st_size, 128 * LGN_MIB);
    assert_in_range(status.st_blocks * 512, 0, 128 * LGN_KIB);

    stand_stop(&stand, writer);
    stat(stand_path(&stand, "0-0.rec"), &status);
    assert_in_range(status.st_blocks * 512, 1, 8 * LGN_KIB);
    stand_close(&stand);
}

static void long_terms_and_the_longest_frames_read_back(void **state)
{
    struct stand stand = {
        .stream = {.seed = 3, .max_payload = LGN_MTU_MAX - 32, .entry = test_stream_entry(0)}};
    stand.stream.entry.term_length = 4 * LGN_MIB;
    stand_open(&stand);
    stand_record(&stand, 0, 9 * LGN_MIB);
    assert_int_equal(lgn_store_find(stand.store, 0)->segment_length, 4 * LGN_MIB);
    stand_assert_holds(&stand, 0, 0, stand.last.position);
    assert_int_equal(remove(stand_path(&stand, "longeron/0.index")), 0);
    stand_assert_holds(&stand, 0, 0, stand.last.position);
    stand_close(&stand);
}

static void a_malformed_frame_stops_the_recording_before_it(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    const int64_t end = stand_write(&stand, writer, 5000);
    struct lgn_frame log[2] = {test_stream_header(&stand.stream, end)};
    log[0].length = STAND_TERM;

    assert_int_equal(lgn_writer_append(writer, log, STAND_TERM - end, stand.now), 0);
    assert_int_equal(lgn_writer_progress(writer)->error, -EBADMSG);
    assert_mentions(lgn_writer_error(writer), "fix the publisher");
    assert_int_equal(stand_stop(&stand, writer), end);
    stand_close(&stand);
}

static void reads_start_and_end_at_any_frame(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    stand_record(&stand, 0, 3 * STAND_TERM);
    for (int has_index = 1; has_index >= 0; has_index--) {
        for (int64_t from = 0; from < 2 * STAND_TERM;
             from = test_stream_skip(&stand.stream, from, 7)) {
            const int64_t to = test_stream_skip(&stand.stream, from, 1 + from % 97);
            int64_t position = from;
            assert_ok(stand_read(&stand, 0, &position, to + 31));
            assert_int_equal(position, to);
        }
        remove(stand_path(&stand, "longeron/0.index"));
    }
    stand_close(&stand);
}

static int check_start(struct stand *stand, int64_t position, int64_t limit)
{
    struct lgn_store_reader *reader = NULL;
    assert_ok(lgn_store_reader_open(&reader, stand->io, lgn_store_find(stand->store, 0), position));
    int rc = 0;
    assert_eventually((stand_poll(stand), rc = lgn_store_reader_check_start(reader, limit)) != 0);
    if (rc > 0 && position < limit) { /* The check has not moved the reader. */
        static struct lgn_frame log[STAND_TERM / LGN_FRAME_HEADER];
        struct lgn_read read = {.destination = log, .limit = limit, .end = position + 1};
        assert_eventually((stand_poll(stand), lgn_store_reader_read(reader, &read) > 0));
        assert_int_equal(log[0].term_offset, position % STAND_TERM);
    }
    lgn_store_reader_close(reader);
    return rc;
}

static void a_start_inside_a_frame_is_refused(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    stand_record(&stand, 0, STAND_TERM);
    const int64_t frame = test_stream_skip(&stand.stream, 0, 3);
    assert_true(test_stream_header(&stand.stream, frame).length > 64);
    for (int has_index = 1; has_index >= 0; has_index--) {
        assert_int_equal(check_start(&stand, frame, STAND_TERM), 1);
        assert_int_equal(check_start(&stand, STAND_TERM, STAND_TERM), 1);
        assert_fails(check_start(&stand, frame + 32, STAND_TERM), -ERANGE,
                     "no frame of recording 0");
        assert_fails(check_start(&stand, frame + 1, STAND_TERM), -ERANGE,
                     "no frame of recording 0");
        remove(stand_path(&stand, "longeron/0.index"));
    }
    stand_close(&stand);
}

static void a_reader_waits_for_the_first_segment_and_ends_at_the_final_stop(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    assert_ok(stand_change(
        &stand, (struct lgn_change){.kind = LGN_CHANGE_BEGIN, .entry = stand.stream.entry}));
    struct lgn_writer *writer = stand.last.writer;
    struct lgn_store_reader *reader = NULL;
    assert_ok(lgn_store_reader_open(&reader, stand.io, lgn_store_find(stand.store, 0), 0));
    struct lgn_read read = {.destination = malloc(LGN_READ_CAPACITY), .end = INT64_MAX};
    assert_false(stand_has_file(&stand, "0-0.rec"));
    assert_int_equal(lgn_store_reader_read(reader, &read), 0);
    assert_true(read.at_limit);

    lgn_writer_start(writer, stand.io);
    read.limit = stand_write(&stand, writer, 3000);
    int64_t position = 0;
    assert_eventually((stand_poll(&stand), (position = lgn_store_reader_read(reader, &read)) > 0));
    stand_write(&stand, writer, 3 * STAND_SEGMENT);
    read.limit = stand_stop(&stand, writer);
    do {
        stand_poll(&stand);
        const int32_t length = lgn_store_reader_read(reader, &read);
        assert_ok(length);
        position += length;
    } while (!read.at_limit);
    assert_int_equal(position, read.limit);
    lgn_store_reader_close(reader);
    free(read.destination);
    stand_close(&stand);
}

static void many_writers_share_a_few_buffers_fairly(void **state)
{
    enum { WRITERS = 100 };
    struct stand stand = {.mode = LGN_IO_SHARED};
    stand_open(&stand);
    struct lgn_writer *writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        writers[i] = stand_begin(&stand, 0);
    for (int i = 0; i < WRITERS; i++)
        assert_eventually((stand_poll(&stand), lgn_writer_progress(writers[i])->ready));
    static struct lgn_frame log[STAND_TERM / 32];
    test_stream_fill(&stand.stream, 0, STAND_TERM, log);

    /* Each is always offered one more frame, in the same order. */
    const int64_t goal = test_stream_skip(&stand.stream, 0, 20);
    while (lgn_writer_progress(writers[0])->accepted < goal) {
        for (int i = 0; i < WRITERS; i++) {
            const int64_t at = lgn_writer_progress(writers[i])->accepted;
            if (at < goal)
                lgn_writer_append(writers[i], log + at / 32,
                                  test_stream_skip(&stand.stream, at, 1) - at, stand.now);
        }
        /* Else a disk thread that loses its core would hold one writer back. */
        assert_eventually((stand.io->queue->complete(stand.io->queue), stand.io->in_flight == 0));
        stand_poll(&stand);
    }
    for (int i = 0; i < WRITERS; i++)
        assert_true(stand_stop(&stand, writers[i]) >= test_stream_skip(&stand.stream, 0, 10));
    stand_close(&stand);
}

static int count_frame(void *context, const struct lgn_frame *frame, int64_t position)
{
    assert_int_equal(frame->session_id, 77);
    return ++*(int *)context == 10 ? 42 : 0;
}

static void a_running_servers_directory_can_be_read_but_not_opened(void **state)
{
    struct stand stand = {0};
    stand_open(&stand);
    struct lgn_writer *writer = stand_begin(&stand, 0);
    const int64_t end = stand_write(&stand, writer, 300000);

    struct lgn_store *other = NULL;
    assert_fails(lgn_store_open(&other, &stand.config), -EBUSY, "another Longeron");
    assert_ok(lgn_store_open_read_only(&other, stand.config.directory));
    const struct lgn_catalog_entry *entry = lgn_store_find(other, 0);
    assert_true(lgn_entry_is_active(entry));
    assert_string_equal(entry->original_channel.bytes, "aeron:ipc?alias=ticks");
    assert_int_equal(lgn_store_find_end(other, entry), end);
    int64_t position = 0;
    int count = 0;
    assert_int_equal(lgn_store_scan(other, entry, &position, end, count_frame, &count), 42);
    assert_int_equal(position, test_stream_skip(&stand.stream, 0, 10));
    assert_ok(lgn_store_scan(other, entry, &position, end, count_frame, &count));
    assert_int_equal(position, end);
    lgn_store_close(other);
    stand_assert_sound(&stand);
    stand_stop(&stand, writer);
    stand_close(&stand);
}

static int64_t (*real_execute)(struct lgn_disk *disk, const struct lgn_disk_op *op);
static int64_t aligned_writes, straddling_writes;

static int64_t count_writes(struct lgn_disk *disk, const struct lgn_disk_op *op)
{
    if (op->verb == LGN_DISK_WRITE && op->length > 128 * LGN_KIB) {
        const int64_t excess = (op->offset + op->length) % (256 * LGN_KIB);
        aligned_writes += excess == 0;
        straddling_writes += excess > 0 && op->length - excess > 64 * LGN_KIB;
    }
    return real_execute(disk, op);
}

static void long_writes_end_on_a_boundary_and_leave_only_zeros_beyond_the_frames(void **state)
{
    static struct lgn_frame log[4 * LGN_MIB / LGN_FRAME_HEADER];
    struct stand stand = {
        .config.sync = LGN_SYNC_NEVER,
        .mode = LGN_IO_DEDICATED,
        .stream = {.seed = 3, .max_payload = 9000, .entry = test_stream_entry(0)}};
    stand.stream.entry.term_length = sizeof log;
    stand_open(&stand);
    real_execute = stand_disk(&stand)->execute;
    stand_disk(&stand)->execute = count_writes;
    struct lgn_writer *writer = stand_begin(&stand, 0);
    int64_t position = stand_write(&stand, writer, 5000);
    const int64_t end = test_stream_skip(&stand.stream, position, 400);
    test_stream_fill(&stand.stream, position, end, log);
    for (const int64_t first = position; position < end; stand_poll(&stand)) {
        position += lgn_writer_append(writer, log + (position - first) / LGN_FRAME_HEADER,
                                      (int32_t)(end - position), stand.now);
        static const uint8_t zeros[9000];
        uint8_t beyond[sizeof zeros];
        stand_peek(&stand, stand_segment(0, 0), position, beyond, sizeof beyond);
        assert_memory_equal(beyond, zeros, sizeof zeros);
    }
    assert_true(aligned_writes > 0);
    assert_int_equal(straddling_writes, 0);
    assert_int_equal(stand_stop(&stand, writer), end);
    stand_assert_holds(&stand, 0, 0, end);
    stand_close(&stand);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_mode_gives_back_what_it_was_given),
        cmocka_unit_test(a_real_disk_works_on_a_shared_and_a_dedicated_thread),
        cmocka_unit_test(checksums_have_their_published_values),
        cmocka_unit_test(segments_are_named_from_the_term_of_the_start),
        cmocka_unit_test(durable_trails_recorded_by_the_interval),
        cmocka_unit_test(a_quiet_recording_takes_little_space),
        cmocka_unit_test(long_terms_and_the_longest_frames_read_back),
        cmocka_unit_test(a_malformed_frame_stops_the_recording_before_it),
        cmocka_unit_test(reads_start_and_end_at_any_frame),
        cmocka_unit_test(a_start_inside_a_frame_is_refused),
        cmocka_unit_test(a_reader_waits_for_the_first_segment_and_ends_at_the_final_stop),
        cmocka_unit_test(many_writers_share_a_few_buffers_fairly),
        cmocka_unit_test(a_running_servers_directory_can_be_read_but_not_opened),
        cmocka_unit_test(long_writes_end_on_a_boundary_and_leave_only_zeros_beyond_the_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
