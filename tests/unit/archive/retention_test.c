#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/retention/candidates.h"
#include "archive/retention/cluster.h"
#include "archive/retention/plan.h"
#include "base/random.h"
#include "store/segments/name.h"
#include "support/test.h"

enum { SEGMENT = 64 * 1024, STREAM = 1001, NOW_S = 1000 };

static struct lgn_retention_rules rules;
static struct lgn_retention_plan plan;
static struct lgn_retention_plan_scope scope;
static const char *directory;

#define RULES(...) lgn_retention_rules_parse(&rules, &(struct lgn_archive_config){__VA_ARGS__})

static int begin(void **state)
{
    directory = test_disk_directory();
    scope =
        (struct lgn_retention_plan_scope){.horizon_ms = INT64_MAX, .spare = LGN_RETENTION_NO_SPARE};
    assert_ok(lgn_real_disk_open(&scope.disk, directory, 0));
    lgn_clock_history_append(&scope.history, (struct lgn_clock_span){.to_ms = NOW_S * 1000});
    return 0;
}

static int end(void **state)
{
    lgn_retention_plan_free(&plan);
    lgn_real_disk_close(scope.disk);
    return 0;
}

static void touch(int64_t id, int64_t base, time_t seconds)
{
    char path[PATH_MAX];
    assert_ok(lgn_path_join(path, directory, lgn_segment_name(id, base).text));
    const int descriptor = open(path, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(futimens(descriptor, (struct timespec[]){{seconds, 0}, {seconds, 0}}), 0);
    close(descriptor);
}

/* Adds a recording whose segments were last written at these seconds, up to a 0. The last is half
 * full. It is active unless its floor is LGN_RETENTION_NO_FLOOR. */
static void hold(int64_t id, int32_t stream_id, int64_t floor, const time_t *seconds)
{
    int64_t count = 0;
    for (; seconds[count]; count++)
        touch(id, count * SEGMENT, seconds[count]);
    const int64_t reach = count * SEGMENT - SEGMENT / 2;
    const bool stopped = floor == LGN_RETENTION_NO_FLOOR;
    const struct lgn_catalog_entry entry = {.id = id,
                                            .stream_id = stream_id,
                                            .stop_position = stopped ? reach : LGN_STILL_ACTIVE,
                                            .stop_timestamp = stopped ? NOW_S * 1000 : -1,
                                            .term_length = SEGMENT,
                                            .segment_length = SEGMENT};
    struct lgn_retention_item recording = {.end = reach,
                                           .floor = stopped ? floor : lgn_min(floor, reach)};
    if (lgn_retention_terms_of(&rules, stream_id, false, &recording.terms) != LGN_RETENTION_APPLIES)
        return;
    scope.pool_bytes[recording.terms.pool] += reach;
    assert_ok(lgn_retention_plan_add(&plan, &entry, &recording));
}

#define STOPPED(id, stream_id, ...)                                                                \
    hold(id, stream_id, LGN_RETENTION_NO_FLOOR, (time_t[]){__VA_ARGS__, 0})
#define ACTIVE(id, stream_id, ...) hold(id, stream_id, INT32_MAX, (time_t[]){__VA_ARGS__, 0})

/* One character for each recording: the number of its segments that go, or * if it goes whole. */
static void expect_verdicts(int64_t shortfall, const char *expected)
{
    char verdicts[16] = "";
    scope.shortfall = shortfall;
    assert_ok(lgn_retention_plan_decide(&plan, &scope));
    for (size_t i = 0; i < plan.count; i++) {
        const struct lgn_retention_item *recording = &plan.items[i];
        verdicts[i] = recording->whole ? '*' : '0' + recording->new_start / SEGMENT;
    }
    assert_string_equal(verdicts, expected);
}

static void the_oldest_segments_go_first_whichever_recording_has_them(void **state)
{
    assert_ok(RULES(.retain_bytes = "256k"));
    ACTIVE(0, STREAM, 10, 50, 60);
    STOPPED(1, STREAM, 20, 30);
    STOPPED(2, STREAM, 40, 70, 80);
    expect_verdicts(0, "1*0"); /* 6.5 segments become 4. */
    assert_string_equal(plan.items[0].reason, "retain-bytes");
}

static void age_takes_only_segments_last_written_before_it(void **state)
{
    assert_ok(RULES(.retain_age = "10m"));
    ACTIVE(0, STREAM, 10, 399, 400, 900);
    ACTIVE(1, STREAM, 10, 20); /* The segment being written stays, however old. */
    STOPPED(2, STREAM, 10, 20);
    STOPPED(3, STREAM, 10, 900);
    expect_verdicts(0, "21*1");
}

static void segments_migrated_to_the_end_keep_their_own_age(void **state)
{
    assert_ok(RULES(.retain_age = "10m"));
    STOPPED(0, STREAM, 10, 900, 910);
    plan.items[0].entry.stop_timestamp = 10000;
    expect_verdicts(0, "1");
}

static void a_recording_with_detached_segments_never_goes_whole(void **state)
{
    assert_ok(RULES(.retain_age = "10m"));
    STOPPED(0, STREAM, 10, 20, 30);
    STOPPED(1, STREAM, 10, 20, 30);
    plan.items[0].entry.start_position = plan.items[0].new_start = SEGMENT;
    expect_verdicts(0, "2*");
}

static void min_free_takes_just_enough(void **state)
{
    assert_ok(RULES(.min_free = "1g"));
    STOPPED(0, STREAM, 10, 30, 50);
    STOPPED(1, STREAM, 20, 40, 60);
    expect_verdicts(2 * SEGMENT + 1, "21");
}

/* Each recording is replicated up to its start, until the test says otherwise. */
static void have_a_standby(int64_t spare)
{
    scope.extra = rules.extra;
    scope.spare = spare;
}

static void what_the_standby_lacks_waits_and_nothing_goes_in_its_place(void **state)
{
    assert_ok(RULES(.retain_bytes = "64k", .standby_extra_bytes = "1m"));
    STOPPED(0, STREAM, 10, 30, 40);
    STOPPED(1, STREAM, 20, 50);
    have_a_standby(LGN_GIB);
    plan.items[0].replicated = 2 * SEGMENT - 32;
    plan.items[1].replicated = plan.items[1].end;
    expect_verdicts(0, "11");
    assert_true(plan.items[0].waits);
    assert_false(plan.items[1].waits);
}

static void past_the_extra_bytes_only_the_excess_goes(void **state)
{
    assert_ok(RULES(.retain_bytes = "64k", .standby_extra_bytes = "128k"));
    ACTIVE(0, STREAM, 10, 20, 30, 40, 50);
    have_a_standby(LGN_GIB);
    expect_verdicts(0, "2");
    assert_true(plan.items[0].waits);
    assert_false(plan.items[0].needs_room);
}

static void past_the_extra_age_it_goes(void **state)
{
    assert_ok(RULES(.retain_age = "5m", .standby_extra_age = "5m"));
    STOPPED(0, STREAM, 10, 399);
    STOPPED(1, STREAM, 20, 401, 600);
    STOPPED(2, STREAM, 500);
    have_a_standby(LGN_GIB);
    plan.items[2].replicated = plan.items[2].end;
    expect_verdicts(0, "*1*");
}

static void min_free_does_not_wait_for_the_standby(void **state)
{
    assert_ok(RULES(.retain_age = "1m", .min_free = "1g", .standby_extra_age = "1d"));
    STOPPED(0, STREAM, 10, 20, 30, 40);
    have_a_standby(LGN_GIB);
    expect_verdicts(SEGMENT + 1, "2");
    assert_true(plan.items[0].needs_room);
}

static void a_nearly_full_disk_ends_the_wait_until_there_is_room(void **state)
{
    assert_ok(RULES(.retain_age = "1m", .standby_extra_age = "1d"));
    STOPPED(0, STREAM, 10, 20, 30, 40);
    have_a_standby(-SEGMENT - 1);
    expect_verdicts(0, "2");
    assert_true(plan.items[0].needs_room && plan.items[0].waits);
}

static void what_a_replay_has_yet_to_read_is_passed_over(void **state)
{
    assert_ok(RULES(.retain_bytes = "256k"));
    hold(0, STREAM, SEGMENT + 32, (time_t[]){10, 20, 30, 40, 0});
    STOPPED(1, STREAM, 50, 60, 70);
    expect_verdicts(0, "11");
}

static void a_named_stream_has_its_own_limits(void **state)
{
    assert_ok(RULES(.retain_bytes = "128k", .retain_age = "1m",
                    .retain_streams = "1:bytes=256k:age=1h, 2:age=1h,3:keep"));
    STOPPED(0, 1, 10, 20, 30, 40, 50);
    STOPPED(1, 2, 60, 70);
    STOPPED(2, 3, 1, 2, 3, 4, 5); /* It is not in the plan at all. */
    STOPPED(3, STREAM, 80);
    expect_verdicts(0, "10*");
}

static void nothing_goes_for_room_that_is_younger_than_what_is_not_in_the_plan(void **state)
{
    assert_ok(RULES(.retain_bytes = "64k"));
    STOPPED(0, STREAM, 10, 30, 50, 70);
    scope.horizon_ms = 40000;
    expect_verdicts(0, "2");
}

static void a_file_time_that_cannot_be_right_gives_way_to_the_stop_time(void **state)
{
    assert_ok(RULES(.retain_age = "10m"));
    STOPPED(0, STREAM, 2000000000);
    plan.items[0].entry.stop_timestamp = 10000;
    STOPPED(1, STREAM, 10);
    plan.items[1].entry.start_timestamp = 900000;
    expect_verdicts(0, "*0");
}

static enum lgn_cluster_part part_of(int32_t stream_id, const char *channel)
{
    return lgn_cluster_part_of(&(struct lgn_catalog_entry){
        .stream_id = stream_id, .original_channel = lgn_span_of(channel)});
}

static void a_clusters_recordings_are_known_by_their_channels(void **state)
{
    const char *logs[] = {
        "aeron:udp?tags=7|session-id=-5|alias=log",
        "aeron:udp?tags=6,7|control-mode=manual|session-id=-5|alias=log-cm|group=true|rejoin=false",
        "aeron:udp?tags=6,7|cc=cubic|session-id=-5|alias=backup"};
    for (size_t i = 0; i < LGN_COUNT_OF(logs); i++) {
        assert_int_equal(part_of(100, logs[i]), LGN_CLUSTER_LOG);
        assert_int_equal(part_of(STREAM, logs[i]), LGN_CLUSTER_LOG);
    }
    assert_int_equal(part_of(106, "aeron:ipc?session-id=5|alias=snapshot"), LGN_CLUSTER_SNAPSHOT);
    assert_int_equal(part_of(107, "aeron:ipc?session-id=5"), LGN_CLUSTER_MAYBE_SNAPSHOT);
    assert_int_equal(part_of(STREAM, "aeron:ipc?session-id=5|alias=snapshot"),
                     LGN_CLUSTER_MAYBE_SNAPSHOT);

    assert_int_equal(part_of(100, "aeron:ipc?session-id=5|alias=log"), LGN_CLUSTER_NONE);
    assert_int_equal(part_of(100, "aeron:udp?endpoint=a:1|tags=7|session-id=5"), LGN_CLUSTER_NONE);
    assert_int_equal(part_of(106, "aeron:ipc"), LGN_CLUSTER_NONE);
    assert_int_equal(part_of(STREAM, "aeron:udp?control-mode=manual|tags=7|session-id=5"),
                     LGN_CLUSTER_NONE);
}

static void a_clusters_recordings_are_exempt_unless_named(void **state)
{
    struct lgn_retention_terms terms;
    assert_ok(RULES(.retain_bytes = "1g", .retain_streams = "106"));
    assert_int_equal(lgn_retention_terms_of(&rules, 100, true, &terms), LGN_RETENTION_CLUSTERS);
    assert_int_equal(lgn_retention_terms_of(&rules, 100, false, &terms), LGN_RETENTION_APPLIES);
    assert_int_equal(lgn_retention_terms_of(&rules, 106, true, &terms), LGN_RETENTION_APPLIES);
}

static void the_oldest_candidate_and_the_total_follow_every_change(void **state)
{
    enum { IDS = 400, GONE = -1 };
    assert_ok(RULES(.min_free = "1g", .retain_streams = "1:age=1w"));
    struct lgn_candidates candidates = {0};
    struct lgn_random random = {1};
    int64_t bytes[IDS], written_ms[IDS], count = 0;
    for (int turn = 0; turn < 3000; turn++) {
        const int64_t id =
            count < IDS && turn % 3 == 0 ? count++ : lgn_random_below(&random, count);
        struct lgn_candidate *candidate = lgn_candidates_find(&candidates, id);
        if (candidate && lgn_random_below(&random, 3) == 0) {
            lgn_candidates_remove(&candidates, candidate);
            bytes[id] = GONE;
        } else if (candidate || (turn % 3 == 0 && turn / 3 == id)) {
            const struct lgn_retention_terms terms = lgn_retention_terms_by(&rules, turn % 2);
            bytes[id] = lgn_random_below(&random, 4);
            written_ms[id] = lgn_random_below(&random, 100);
            assert_ok(lgn_candidates_put(&candidates, id, &terms, bytes[id], written_ms[id]));
        } else {
            assert_int_equal(bytes[id], GONE);
        }

        int64_t oldest = -1, total = 0;
        for (int64_t each = 0; each < count; each++) {
            total += lgn_max(bytes[each], 0);
            if (bytes[each] > 0 && (oldest < 0 || written_ms[each] < written_ms[oldest]))
                oldest = each;
        }
        candidate =
            lgn_candidates_oldest(&candidates, &rules, 100, 1, &(struct lgn_waiting_rules){0});
        assert_int_equal(candidate ? candidate->id : -1, oldest);
        assert_int_equal(candidates.pool_bytes[0], total);
        assert_null(
            lgn_candidates_oldest(&candidates, &rules, 100, 0, &(struct lgn_waiting_rules){0}));
    }
    lgn_candidates_free(&candidates);
}

static void no_rule_takes_what_is_held(void **state)
{
    assert_ok(RULES(.retain_bytes = "64k", .retain_age = "1s", .min_free = "1g"));
    scope.hold.age_ms = 500 * 1000;
    STOPPED(0, STREAM, 10, 20);
    ACTIVE(1, STREAM, 30, 600, 700);
    STOPPED(2, STREAM, 501);
    expect_verdicts(LGN_GIB, "*10");
    assert_int_equal(plan.items[0].held_ms, 0);
    assert_int_equal(plan.items[1].held_ms, 100 * 1000);
    assert_int_equal(plan.items[2].held_ms, 1000);
}

static void a_rule_that_could_be_a_slip_is_refused(void **state)
{
    assert_ok(RULES(.retain_streams = "1:keep"));
    assert_false(lgn_retention_rules_are_set(&rules));
    assert_ok(RULES(.retain_bytes = "1048576", .min_free = "2T", .retain_age = "1w"));
    assert_int_equal(rules.min_free, 2048 * LGN_GIB);
    assert_ok(RULES(.retain_age = "7y"));
    assert_int_equal(rules.limits.age_ms, 2557 * INT64_C(86400000));

    assert_ok(RULES(.standby_extra_bytes = "0", .standby_extra_age = "0"));
    assert_false(lgn_retention_rules_are_set(&rules));
    assert_fails(RULES(.standby_extra_age = "24"), -EINVAL, "longeron.standby.extra.age");
    assert_fails(RULES(.retain_bytes = "0"), -EINVAL, "longeron.retain.bytes");
    assert_fails(RULES(.retain_bytes = "10"), -EINVAL, "longeron.retain.bytes");
    assert_fails(RULES(.retain_bytes = "0g"), -EINVAL, "a size such as");
    assert_fails(RULES(.retain_bytes = "99999999999t"), -EINVAL, "a size such as");
    assert_fails(RULES(.retain_age = "86400"), -EINVAL, "an age such as");
    assert_fails(RULES(.retain_age = "100ms"), -EINVAL, "an age such as");
    assert_fails(RULES(.min_free = "-1g"), -EINVAL, "longeron.min.free");
    assert_fails(RULES(.retain_streams = "ticks:keep"), -EINVAL, "no stream id");
    assert_fails(RULES(.retain_streams = "1:keep:age=1d"), -EINVAL, "no limit");
    assert_fails(RULES(.retain_streams = "1:age=1d,1:keep"), -EINVAL, "named twice");
}

#define plan_test(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        plan_test(the_oldest_segments_go_first_whichever_recording_has_them),
        plan_test(age_takes_only_segments_last_written_before_it),
        plan_test(segments_migrated_to_the_end_keep_their_own_age),
        plan_test(a_recording_with_detached_segments_never_goes_whole),
        plan_test(no_rule_takes_what_is_held),
        plan_test(min_free_takes_just_enough),
        plan_test(what_the_standby_lacks_waits_and_nothing_goes_in_its_place),
        plan_test(past_the_extra_bytes_only_the_excess_goes),
        plan_test(past_the_extra_age_it_goes),
        plan_test(min_free_does_not_wait_for_the_standby),
        plan_test(a_nearly_full_disk_ends_the_wait_until_there_is_room),
        plan_test(what_a_replay_has_yet_to_read_is_passed_over),
        plan_test(a_named_stream_has_its_own_limits),
        plan_test(nothing_goes_for_room_that_is_younger_than_what_is_not_in_the_plan),
        plan_test(a_file_time_that_cannot_be_right_gives_way_to_the_stop_time),
        cmocka_unit_test(the_oldest_candidate_and_the_total_follow_every_change),
        cmocka_unit_test(a_clusters_recordings_are_known_by_their_channels),
        cmocka_unit_test(a_clusters_recordings_are_exempt_unless_named),
        cmocka_unit_test(a_rule_that_could_be_a_slip_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
