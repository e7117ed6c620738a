/* What positions, and what is on record beside them, show to be missing. */
#include "base/text.h"
#include "support/test.h"
#include "wire/gap_finder.h"
#include "wire/gap_text.h"

enum { TERM = 65536, SEGMENT = 2 * TERM, MINUTE = 60000 };

#define BEGAN(position, its_origin) .has_begun = true, .began = (position), .origin = (its_origin)
#define ENDED(how, position, lost) .ending = LGN_ENDED_##how, .ended = (position), .lost_to = (lost)

static char found[1024];

static void keep(void *context, const struct lgn_gap *gap)
{
    const size_t used = strlen(found);
    lgn_format(found + used, sizeof found - used, "%s%s %s %ld..%ld (%ld, %ld)", used ? "; " : "",
               gap->is_known ? "known" : "possible", lgn_gap_cause_name(gap->cause),
               (long)gap->from_position, (long)gap->to_position, (long)gap->recording_id,
               (long)gap->next_recording_id);
}

/* Recording N lasts from minute 10N + 10 to five minutes later. Both ways of gathering must agree.
 */
static const char *gaps_of(struct lgn_recording_summary *recordings, size_t count,
                           struct lgn_gap_options options)
{
    char first[sizeof found] = "";
    for (int takes_all = 0; takes_all < 2; takes_all++) {
        struct lgn_gap_finder finder = {.takes_all = takes_all};
        for (size_t i = 0; i < count; i++) {
            struct lgn_recording_summary *recording = &recordings[i];
            recording->id = i;
            recording->start_ms = (10 * i + 10) * MINUTE;
            recording->stop_ms = recording->facts.ended_ms = recording->start_ms + 5 * MINUTE;
            recording->stream_id = recording->stream_id ? recording->stream_id : 7;
            recording->term_length = TERM;
            recording->segment_length = SEGMENT;
            if (!takes_all)
                lgn_gap_finder_notice(&finder, recording);
        }
        for (size_t i = 0; i < count; i++)
            lgn_gap_finder_take(&finder, &recordings[i]);
        assert_ok(lgn_gap_finder_conclude(&finder));
        found[0] = '\0';
        lgn_gap_finder_each(&finder, &options, keep, NULL);
        lgn_gap_finder_free(&finder);
        if (!takes_all)
            memcpy(first, found, sizeof found);
    }
    assert_string_equal(first, found);
    return found;
}

#define assert_selected(options, expected, ...)                                                    \
    do {                                                                                           \
        struct lgn_recording_summary all[] = {__VA_ARGS__};                                        \
        assert_string_equal(gaps_of(all, LGN_COUNT_OF(all), *(options)), expected);                \
    } while (0)
#define assert_gaps(expected, ...) assert_selected(LGN_GAP_OPTIONS(), expected, __VA_ARGS__)

static void a_publisher_that_closes_and_starts_again_is_no_gap(void **state)
{
    assert_gaps("", {.stop = 64, .facts = {BEGAN(0, 0), ENDED(WHOLE, 64, 64)}},
                {.session_id = 1, .stop = 96, .facts = {BEGAN(0, 0), ENDED(ASKED, 96, 96)}},
                {.session_id = 2, .stop = -1, .facts = {BEGAN(0, 0), .owes_ending = true}});
}

static void a_hole_in_a_session_takes_its_cause_from_the_ending(void **state)
{
    static const char *const causes[] = {"unknown", "unknown", "not-listening", "rejoin",
                                         "rejoin",  "rejoin",  "power-cut",     "disk"};
    for (int ending = 0; ending <= LGN_ENDED_DISK; ending++) {
        char expected[64];
        lgn_format(expected, sizeof expected, "known %s 64..128 (0, 1)", causes[ending]);
        assert_gaps(expected, {.stop = 64, .facts = {.ending = ending, .ended = 64, .lost_to = 96}},
                    {.start = 128, .stop = -1});
    }
}

static void a_third_recording_covers_a_hole_and_another_session_does_not(void **state)
{
    assert_gaps("", {.stop = 64}, {.start = 128, .stop = 256}, {.start = 32, .stop = 128});
    assert_gaps("known unknown 64..128 (0, 1)", {.stop = 64}, {.start = 128, .stop = 256},
                {.initial_term_id = 1, .stop = 256}, {.channel = {"other", 5}, .stop = 256},
                {.stream_id = 8, .stop = 256});
}

static void what_was_deleted_is_no_gap(void **state)
{
    assert_gaps("", {.stop = 64}, {.start = 64, .stop = 128, .is_purged = true},
                {.start = 128, .stop = 256});
    assert_gaps("", {.stop = 64, .is_purged = true, .facts = {ENDED(CRASH, 64, 96)}});
    assert_gaps("", {.stop = 32, .facts = {ENDED(CRASH, 64, 64)}},
                {.start = SEGMENT, .stop = -1, .facts = {BEGAN(64, 0)}});
    assert_gaps("", {.stop = 32, .facts = {ENDED(CRASH, 64, 96)}});
    assert_gaps("", {.start = SEGMENT, .stop = -1, .facts = {BEGAN(64, 0)}});
    assert_gaps("", {.start = SEGMENT + TERM, .stop = -1});
    assert_gaps("possible unknown 64..131072 (0, 1)", {.stop = 64}, {.start = SEGMENT, .stop = -1});
}

static void a_late_join_is_known_only_with_its_origin(void **state)
{
    assert_gaps("known late-join 32..64 (-1, 0)",
                {.start = 64, .stop = -1, .facts = {BEGAN(64, 32)}});
    assert_gaps("", {.start = 64, .stop = -1, .facts = {BEGAN(64, 64)}});
    assert_gaps("possible late-join -1..131072 (-1, 0)",
                {.start = SEGMENT, .stop = -1, .facts = {BEGAN(SEGMENT, -1)}});
    assert_gaps("possible late-join -1..64 (-1, 0)", {.start = 64, .stop = 96});
    assert_gaps("", {.stop = 64}, {.session_id = 1, .start = 64, .stop = 96});
    assert_gaps("", {.start = 64, .stop = 64});
}

static void an_end_that_is_not_whole_may_lack_more(void **state)
{
    assert_gaps("possible no-end 64..-1 (0, -1)", {.stop = 64, .facts = {ENDED(SHUTDOWN, 64, 64)}});
    assert_gaps("known power-cut 64..96 (0, -1); possible no-end 96..-1 (0, -1)",
                {.stop = 64, .facts = {ENDED(POWER_CUT, 64, 96)}});
    assert_gaps("possible unknown 64..-1 (0, -1)", {.stop = 64, .facts.owes_ending = true});
    assert_gaps("possible no-end 64..-1 (0, -1)", {.stop = 64, .is_interrupted = true});
    assert_gaps("", {.stop = 64});
    assert_gaps("", {.stop = 128, .facts = {ENDED(CRASH, 64, 96)}});
    assert_gaps("", {.stop = -1, .facts = {ENDED(CRASH, 64, 96)}});
    assert_gaps("", {.stop = 64, .facts = {ENDED(CRASH, 64, 96)}}, {.start = 64, .stop = -1});
}

static void a_range_selects_the_gaps_that_reach_into_it(void **state)
{
#define HOLE                                                                                       \
    {.stop = 64},                                                                                  \
    {                                                                                              \
        .start = 128, .stop = -1                                                                   \
    }
    const char *hole = "known unknown 64..128 (0, 1)";
    assert_selected(LGN_GAP_OPTIONS(.since_epoch_ms = 20 * MINUTE), hole, HOLE);
    assert_selected(LGN_GAP_OPTIONS(.since_epoch_ms = 20 * MINUTE + 1), "", HOLE);
    assert_selected(LGN_GAP_OPTIONS(.until_epoch_ms = 15 * MINUTE), hole, HOLE);
    assert_selected(LGN_GAP_OPTIONS(.until_epoch_ms = 14 * MINUTE), "", HOLE);
    assert_selected(LGN_GAP_OPTIONS(.stream_id = 7), hole, HOLE);
    assert_selected(LGN_GAP_OPTIONS(.stream_id = 8), "", HOLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_publisher_that_closes_and_starts_again_is_no_gap),
        cmocka_unit_test(a_hole_in_a_session_takes_its_cause_from_the_ending),
        cmocka_unit_test(a_third_recording_covers_a_hole_and_another_session_does_not),
        cmocka_unit_test(what_was_deleted_is_no_gap),
        cmocka_unit_test(a_late_join_is_known_only_with_its_origin),
        cmocka_unit_test(an_end_that_is_not_whole_may_lack_more),
        cmocka_unit_test(a_range_selects_the_gaps_that_reach_into_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
