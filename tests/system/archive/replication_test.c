#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "archive_client/internal.h"
#include "base/text.h"
#include "shm/counter_types.h"
#include "store/index/index.h"
#include "store/verify.h"
#include "system/archive/rig.h"

/* Two archives, each with a driver of its own. */
struct pair {
    void *source_state, *standby_state;
    struct rig *source, *standby;
};

static int prepare(void **state)
{
    struct pair *pair = *state = calloc(1, sizeof *pair);
    assert_non_null(pair);
    rig_prepare(&pair->source_state);
    rig_prepare(&pair->standby_state);
    pair->source = pair->source_state;
    pair->standby = pair->standby_state;
    pair->standby->server.config.segment_length = 4 * RIG_SEGMENT_LENGTH;
    return 0;
}

static int finish(void **state)
{
    struct pair *pair = *state;
    rig_finish(&pair->standby_state);
    rig_finish(&pair->source_state);
    free(pair);
    return 0;
}

static struct pair *start(void **state)
{
    struct pair *pair = *state;
    rig_start(&pair->source_state);
    rig_start(&pair->standby_state);
    return pair;
}

static int64_t replicate(struct pair *pair, int64_t id, const struct lgn_replicate_options *options)
{
    int64_t replication_id = -1;
    assert_ok(lgn_archive_replicate(pair->standby->archive, pair->source->server.control_channel,
                                    id, options, &replication_id));
    return replication_id;
}

/* Waits for the replication's signals, and compares them with a text of their initials: Replicate,
 * Extend, Merge, sYnc, Stop, and "." for REPLICATE_END. */
static void expect_signals(struct rig *rig, int64_t replication_id, const char *expected)
{
    char seen[16];
    size_t count = 0;
    for (size_t next = 0; count < strlen(expected); next++) {
        assert_eventually(lgn_archive_poll(rig->archive) >= 0 && next < rig->signal_count);
        if (rig->signals[next].request_id == replication_id)
            seen[count++] = "BSERMYD."[rig->signals[next].type];
    }
    seen[count] = '\0';
    assert_string_equal(seen, expected);
}

static void a_stopped_recording_is_copied_with_its_descriptor(void **state)
{
    struct pair *pair = start(state);
    struct rig_recording recording =
        rig_record(pair->source, RIG_IPC "|init-term-id=7|term-id=10|term-offset=3392");
    rig_append(&recording, 3000);
    rig_end(pair->source, &recording);

    expect_signals(pair->standby, replicate(pair, recording.id, NULL), "REY.S");
    const struct lgn_recording_info original = rig_describe(pair->source, recording.id);
    const struct lgn_recording_info copy = rig_describe(pair->standby, 0);
    assert_int_equal(copy.start_position, original.start_position);
    assert_int_equal(copy.stop_position, original.stop_position);
    assert_int_equal(copy.start_epoch_ms, original.start_epoch_ms);
    assert_int_equal(copy.segment_length, original.segment_length);
    assert_int_equal(copy.session_id, original.session_id);
    rig_expect_replay(pair->standby, 0, recording.stream_id, NULL, 0, 3000);
    assert_eventually(rig_counter_value(pair->source, LGN_TYPE_ARCHIVE_CONTROL_SESSIONS) == 1);
}

static void a_copy_stops_where_asked_and_resumes_from_there(void **state)
{
    struct pair *pair = start(state);
    struct rig_recording recording = rig_record(pair->source, RIG_IPC);
    const int64_t half = rig_append(&recording, 1000);
    rig_append(&recording, 1000);
    rig_end(pair->source, &recording);

    expect_signals(
        pair->standby,
        replicate(pair, 0, LGN_REPLICATE_OPTIONS(.stop_position = half, .session_id = 42)), "RE.S");
    assert_int_equal(rig_signal(pair->standby, LGN_SIGNAL_STOP).position, half);
    assert_int_equal(rig_describe(pair->standby, 0).session_id, 42);

    const struct lgn_replicate_options *resume =
        LGN_REPLICATE_OPTIONS(.flags = LGN_REPLICATE_EXTEND, .destination_id = 0);
    expect_signals(pair->standby, replicate(pair, 0, resume), "EY.S");
    expect_signals(pair->standby, replicate(pair, 0, resume), "Y.");
    rig_expect_replay(pair->standby, 0, recording.stream_id, NULL, 0, 2000);
}

static void a_copy_follows_an_active_recording_until_either_stops(void **state)
{
    struct pair *pair = start(state);
    struct rig *standby = pair->standby;
    struct rig_recording recording = rig_record(pair->source, RIG_IPC);
    const struct lgn_replicate_options *resume =
        LGN_REPLICATE_OPTIONS(.flags = LGN_REPLICATE_EXTEND, .destination_id = 0);

    int64_t replication = replicate(pair, recording.id, NULL);
    expect_signals(standby, replication, "RE");
    rig_append(&recording, 1000);
    assert_eventually(rig_position(standby, 0, LGN_POSITION_ACTIVE) == recording.position);
    assert_int_equal(lgn_archive_replicate(standby->archive, pair->source->server.control_channel,
                                           recording.id, resume, &(int64_t){0}),
                     -EBUSY);
    assert_ok(lgn_archive_stop_replication(standby->archive, replication));
    assert_int_equal(lgn_archive_stop_replication(standby->archive, replication), -ESRCH);
    expect_signals(standby, replication, "RE.");
    assert_eventually(rig_counter_value(pair->source, LGN_TYPE_ARCHIVE_REPLAYS) == 0);

    rig_append(&recording, 1000);
    replication = replicate(pair, recording.id, resume);
    expect_signals(standby, replication, "E");
    rig_end(pair->source, &recording);
    expect_signals(standby, replication, "E.S");
    assert_int_equal(standby->error.code, 0);
    rig_expect_replay(standby, 0, recording.stream_id, NULL, 0, 2000);
}

static void a_copy_stopped_while_it_is_set_up_signals_in_the_usual_order(void **state)
{
    enum { TRIES = 10 };
    struct pair *pair = start(state);
    struct rig *standby = pair->standby;
    const struct rig_recording recording = rig_record(pair->source, RIG_IPC);
    for (int i = 0; i < TRIES; i++) {
        const int64_t replication = replicate(pair, recording.id, NULL);
        assert_eventually(rig_counter_value(standby, LGN_TYPE_ARCHIVE_RECORDINGS) == 1);
        assert_ok(lgn_archive_stop_replication(standby->archive, replication));
        expect_signals(standby, replication, "RE.S");
        assert_eventually(rig_counter_value(standby, LGN_TYPE_ARCHIVE_RECORDINGS) == 0);
    }
}

static int list_arrivals(struct rig *rig, int64_t position, struct lgn_arrival_page *page)
{
    struct lgn_request *request;
    return lgn_request_finish(
        lgn_archive_list_arrivals_async(rig->archive, 0, position, page, &request), &request);
}

static void a_copy_keeps_the_arrival_times_of_its_source(void **state)
{
    enum { MORE_THAN_ARE_FETCHED_AHEAD = 4 * LGN_ARRIVALS_MAX + 100 };
    struct pair *pair = start(state);
    struct rig_recording recording = rig_record(pair->source, RIG_IPC);
    for (int i = 0; i < MORE_THAN_ARE_FETCHED_AHEAD; i++)
        rig_append(&recording, 2);
    rig_end(pair->source, &recording);
    expect_signals(pair->standby, replicate(pair, recording.id, NULL), "REY.S");

    int total = 0;
    static struct lgn_arrival_page original, copy;
    for (int64_t position = 0; position < recording.position; position = original.next_position) {
        const int count = list_arrivals(pair->source, position, &original);
        assert_true(count > 0);
        assert_int_equal(list_arrivals(pair->standby, position, &copy), count);
        assert_memory_equal(copy.arrivals, original.arrivals, count * sizeof *copy.arrivals);
        total += count;
    }
    assert_true(total >= MORE_THAN_ARE_FETCHED_AHEAD);
}

static int64_t seek(struct rig *rig, enum lgn_seek_kind kind, int64_t epoch_ms)
{
    int64_t position = -1;
    assert_ok(lgn_archive_seek(rig->archive, 0, kind, epoch_ms, &position));
    return position;
}

/* Wipes blocks at the start, in the middle and at the end of the source's index. */
static void copy_with_lost_times(struct pair *pair, bool is_repaired)
{
    enum { BURSTS = 12, WIPED = 2 * sizeof(struct lgn_block) };
    int64_t times[BURSTS];
    struct rig_recording recording = rig_record(pair->source, RIG_IPC);
    for (int i = 0; i < BURSTS; i++) {
        rig_next_millisecond();
        times[i] = rig_next_millisecond();
        for (int pass = 0; pass < LGN_BLOCK_PASSES_MAX; pass++)
            rig_append(&recording, 1);
    }
    rig_end(pair->source, &recording);

    struct archive_fixture *source = &pair->source->server;
    archive_fixture_stop_archive(source);
    char path[PATH_MAX];
    lgn_format(path, sizeof path, "%s/longeron/0.index", source->config.dir);
    const int index = open(path, O_WRONLY | O_CLOEXEC);
    const off_t end = lseek(index, 0, SEEK_END);
    const off_t offsets[] = {LGN_INDEX_BLOCKS_OFFSET, end - 3 * WIPED, end - WIPED};
    for (size_t i = 0; i < LGN_COUNT_OF(offsets); i++)
        assert_int_equal(pwrite(index, (char[WIPED]){0}, WIPED, offsets[i]), WIPED);
    close(index);
    const struct lgn_verify_options repair = {
        .directory = source->config.dir, .id = -1, .repair = true};
    if (is_repaired)
        assert_ok(lgn_store_verify(&repair, &(struct lgn_verify_totals){0}));
    assert_ok(archive_fixture_start_archive(source));
    rig_restart(pair->source);

    expect_signals(pair->standby, replicate(pair, recording.id, NULL), "REY.S");
    for (int i = 0; i < BURSTS; i++) {
        assert_int_equal(seek(pair->standby, LGN_SEEK_SINCE, times[i]),
                         seek(pair->source, LGN_SEEK_SINCE, times[i]));
        assert_in_range(seek(pair->standby, LGN_SEEK_UNTIL, times[i]),
                        seek(pair->source, LGN_SEEK_UNTIL, times[i]), recording.position);
    }
}

static void a_copy_finds_by_time_what_its_sources_index_does_not_cover(void **state)
{
    copy_with_lost_times(start(state), false);
}

static void a_copy_finds_by_time_what_has_lost_its_times_at_the_source(void **state)
{
    copy_with_lost_times(start(state), true);
}

static bool has_signal(struct rig *rig, enum lgn_signal_type type)
{
    assert_ok(lgn_archive_poll(rig->archive));
    for (size_t i = 0; i < rig->signal_count; i++)
        if (rig->signals[i].type == type)
            return true;
    return false;
}

static void a_copy_merges_with_the_live_stream_and_goes_on_without_the_source(void **state)
{
    struct pair *pair = start(state);
    char channel[128], live[128];
    const int control_port = test_free_port();
    lgn_format(channel, sizeof channel,
               "aeron:udp?control=127.0.0.1:%d|control-mode=dynamic|term-length=64k|ssc=true",
               control_port);
    lgn_format(live, sizeof live, "aeron:udp?endpoint=127.0.0.1:%d|control=127.0.0.1:%d",
               test_free_port(), control_port);
    struct rig_recording recording = rig_record(pair->source, channel);
    rig_append(&recording, 2000);

    const int64_t replication =
        replicate(pair, recording.id, LGN_REPLICATE_OPTIONS(.live_destination = live));
    assert_eventually(rig_append(&recording, 3) &&
                      has_signal(pair->standby, LGN_SIGNAL_REPLICATE_END));
    expect_signals(pair->standby, replication, "REM.");
    assert_eventually(rig_counter_value(pair->source, LGN_TYPE_ARCHIVE_REPLAYS) == 0);

    rig_append(&recording, 1000);
    rig_end(pair->source, &recording);
    assert_int_equal(rig_signal(pair->standby, LGN_SIGNAL_STOP).position, recording.position);
    rig_expect_replay(pair->standby, 0, recording.stream_id, NULL, 0, recording.count);
}

static void a_copy_can_come_through_response_channels(void **state)
{
    struct pair *pair = start(state);
    const struct rig_recording recording = rig_recorded(pair->source, 1000);
    char responses[96];
    lgn_format(responses, sizeof responses, "aeron:udp?control-mode=response|control=127.0.0.1:%d",
               test_free_port());
    const int64_t replication = replicate(
        pair, 0, LGN_REPLICATE_OPTIONS(.channel = responses, .response_channel = responses));
    expect_signals(pair->standby, replication, "REY.S");
    rig_expect_replay(pair->standby, 0, recording.stream_id, NULL, 0, 1000);
}

/* Both give the session id that Cluster Backup would, and follow a recording that goes on. */
static void two_archives_copy_one_recording_at_once_through_response_channels(void **state)
{
    struct pair *pair = start(state);
    void *other_state = NULL;
    rig_prepare(&other_state);
    struct rig *standbys[] = {pair->standby, rig_start(&other_state)};
    struct rig_recording recording = rig_record(pair->source, RIG_IPC);
    const int64_t position = rig_append(&recording, 100);
    char responses[96], control[128];
    lgn_format(responses, sizeof responses, "aeron:udp?control-mode=response|control=127.0.0.1:%d",
               test_free_port());
    lgn_format(control, sizeof control, "%s|session-id=77", pair->source->server.control_channel);
    for (size_t i = 0; i < LGN_COUNT_OF(standbys); i++) {
        assert_ok(lgn_archive_replicate(standbys[i]->archive, control, recording.id,
                                        LGN_REPLICATE_OPTIONS(.channel = responses,
                                                              .response_channel = responses,
                                                              .session_id = 42),
                                        NULL));
        rig_signal(standbys[i], LGN_SIGNAL_EXTEND);
        assert_eventually(rig_position(standbys[i], 0, LGN_POSITION_ACTIVE) == position);
    }
    assert_int_equal(rig_counter_value(pair->source, LGN_TYPE_ARCHIVE_REPLAYS), 2);
    rig_finish(&other_state);
}

static void expect_failure(struct rig *rig, int64_t replication, int code, const char *signals)
{
    const struct rig_error error = rig_error(rig);
    assert_int_equal(error.request_id, replication);
    assert_int_equal(error.code, code);
    expect_signals(rig, replication, signals);
}

/* What the source records there next need not be what the copy holds. */
static void a_copy_that_is_ahead_of_an_active_source_is_not_continued(void **state)
{
    struct pair *pair = start(state);
    struct rig *source = pair->source;
    struct rig_recording recording = rig_record(source, RIG_IPC);
    const int64_t cut = rig_append(&recording, 10);
    rig_append(&recording, 10);
    rig_end(source, &recording);
    expect_signals(pair->standby, replicate(pair, 0, NULL), "REY.S");

    assert_ok(lgn_archive_truncate(source->archive, 0, cut));
    recording.publication = rig_continuation(source, 0, RIG_IPC);
    assert_ok(lgn_archive_record(source->archive, recording.publication,
                                 LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = 0),
                                 &recording.handle));
    const struct lgn_replicate_options *resume =
        LGN_REPLICATE_OPTIONS(.flags = LGN_REPLICATE_EXTEND, .destination_id = 0);
    expect_failure(pair->standby, replicate(pair, 0, resume), -EILSEQ, ".");
}

static void every_failure_is_reported_and_then_ends_the_replication(void **state)
{
    ((struct pair *)*state)->standby->server.config.message_timeout_ns = 2 * LGN_SECOND;
    struct pair *pair = start(state);
    expect_failure(pair->standby, replicate(pair, 9, NULL), -ENOENT, ".");

    struct rig_recording recording = rig_record(pair->source, RIG_IPC);
    rig_append(&recording, 500);
    const int64_t replication = replicate(pair, recording.id, NULL);
    expect_signals(pair->standby, replication, "RE");
    assert_eventually(rig_position(pair->standby, 0, LGN_POSITION_ACTIVE) == recording.position);
    archive_fixture_stop_archive(&pair->source->server);
    expect_failure(pair->standby, replication, -EREMOTEIO, "RE.S");
    rig_expect_replay(pair->standby, 0, recording.stream_id, NULL, 0, 500);

    expect_failure(pair->standby, replicate(pair, recording.id, NULL), -EHOSTUNREACH, ".");
}

#define pair_test(test) cmocka_unit_test_setup_teardown(test, prepare, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        pair_test(a_stopped_recording_is_copied_with_its_descriptor),
        pair_test(a_copy_stops_where_asked_and_resumes_from_there),
        pair_test(a_copy_follows_an_active_recording_until_either_stops),
        pair_test(a_copy_stopped_while_it_is_set_up_signals_in_the_usual_order),
        pair_test(a_copy_keeps_the_arrival_times_of_its_source),
        pair_test(a_copy_finds_by_time_what_its_sources_index_does_not_cover),
        pair_test(a_copy_finds_by_time_what_has_lost_its_times_at_the_source),
        pair_test(a_copy_merges_with_the_live_stream_and_goes_on_without_the_source),
        pair_test(a_copy_can_come_through_response_channels),
        pair_test(two_archives_copy_one_recording_at_once_through_response_channels),
        pair_test(a_copy_that_is_ahead_of_an_active_source_is_not_continued),
        pair_test(every_failure_is_reported_and_then_ends_the_replication),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
