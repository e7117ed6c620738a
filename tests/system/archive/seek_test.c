#include "system/archive/bare_session.h"
#include "wire/arrival.h"

enum { BURSTS = 5, BURST = 200 };

/* Where the first frames lie that cannot have come by then, given how long they may have waited. */
static int64_t first_surely_after(struct bare_session *session, int64_t position, int64_t end,
                                  int64_t epoch_ms)
{
    static struct lgn_arrival_page page;
    while (position < end) {
        bare_send(session, BARE(LIST_ARRIVALS, .position = position, .count = 1,
                                .form = LGN_ARRIVALS_PACKED));
        const struct lgn_archive_message answer = bare_receive(session);
        page.next_position = answer.position;
        assert_ok(lgn_arrivals_decode(&page, LGN_ARRIVALS_PACKED, answer.arrivals));
        if ((page.arrivals[0].time_ns - page.arrivals[0].wait_us * LGN_US) / LGN_MS > epoch_ms)
            break;
        position = answer.position;
    }
    return position;
}

static void seeks_find_bursts_by_time_and_messages_from_the_end(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    int64_t began_ms[BURSTS + 1], positions[BURSTS + 1] = {0};
    for (int i = 0; i < BURSTS; i++) {
        began_ms[i] = rig_next_millisecond();
        positions[i + 1] = rig_append(&recording, BURST);
    }
    began_ms[BURSTS] = rig_next_millisecond();
    rig_end(rig, &recording);

    struct bare_session session;
    bare_connect(&session, rig);
    for (int i = 0; i <= BURSTS; i++) {
        assert_int_equal(bare_ask(&session, BARE(SEEK_SINCE, .epoch_ms = began_ms[i])),
                         positions[i]);
        /* A recorder that was kept from running cannot tell that the burst came no sooner. */
        const int64_t end =
            first_surely_after(&session, positions[i], positions[BURSTS], began_ms[i] - 1);
        assert_int_equal(bare_ask(&session, BARE(SEEK_UNTIL, .epoch_ms = began_ms[i] - 1)), end);
    }
    const int64_t last = bare_ask(&session, BARE(SEEK_LAST, .position = -1, .length = 7));
    rig_expect_replay(rig, recording.id, recording.stream_id, LGN_REPLAY_OPTIONS(.position = last),
                      recording.count - 7, recording.count);
    assert_int_equal(bare_ask(&session, BARE(SEEK_LAST, .position = positions[1], .length = 999)),
                     0);

    bare_send(&session, BARE(LIST_ARRIVALS, .position = positions[2], .count = 1));
    const struct lgn_archive_message answer = bare_receive(&session);
    assert_int_equal(answer.arrivals.length, 2 * sizeof(int64_t));
    assert_int_equal(lgn_get_i64(answer.arrivals.bytes), positions[2]);
    assert_in_range(lgn_get_i64(answer.arrivals.bytes + 8), began_ms[2], began_ms[3] - 1);
    assert_in_range(answer.position, positions[2] + 1, positions[3]);
}

static void a_seek_that_makes_no_sense_is_refused(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 10);
    struct bare_session session;
    bare_connect(&session, rig);
    bare_refused(&session, BARE(SEEK_SINCE, .recording_id = 9), LGN_ARC_ERROR_UNKNOWN_RECORDING);
    bare_refused(&session, BARE(SEEK_LAST, .length = -1), LGN_ARC_ERROR_GENERIC);
    bare_refused(&session, BARE(SEEK_LAST, .position = recording.position + 32, .length = 1),
                 LGN_ARC_ERROR_INVALID_POSITION);
    bare_refused(&session, BARE(LIST_ARRIVALS, .count = 0), LGN_ARC_ERROR_GENERIC);
    assert_int_equal(bare_ask(&session, BARE(SEEK_SINCE, .epoch_ms = INT64_MAX)),
                     recording.position);
    assert_int_equal(bare_ask(&session, BARE(SEEK_UNTIL, .epoch_ms = INT64_MIN)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(seeks_find_bursts_by_time_and_messages_from_the_end),
        rig_test(a_seek_that_makes_no_sense_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
