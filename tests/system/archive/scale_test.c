#include <sys/resource.h>

#include "shm/counter_types.h"
#include "system/archive/rig.h"

/* Enough messages to take every stream into a second term and segment. */
enum { ROUNDS = 6, MESSAGES_PER_ROUND = 80 };

static void a_thousand_recordings_are_each_followed_by_a_replay(void **state)
{
    static struct rig_recording recordings[RIG_MANY];
    static struct lgn_replay *replays[RIG_MANY];
    static struct rig_reader readers[RIG_MANY];
    struct rig *rig = *state;
    rig->server.config.segment_length = RIG_TERM_LENGTH;
    rig->server.config.connect_timeout_ns = TEST_TIMEOUT_NS;
    rig->server.driver_config.counter_values_length = 2 * LGN_MIB;
    rig_start(state);
    rig_record_many(rig, recordings, RIG_MANY);
    rig_replay_many(rig, recordings, RIG_MANY, LGN_REPLAY_FOLLOW, replays);
    for (int i = 0; i < RIG_MANY; i++)
        readers[i].stream_id = recordings[i].stream_id;

    for (int64_t sent = 0; sent < ROUNDS * MESSAGES_PER_ROUND; sent += MESSAGES_PER_ROUND) {
        for (int i = 0; i < RIG_MANY; i++)
            recordings[i].position =
                rig_publish(recordings[i].publication, sent, MESSAGES_PER_ROUND);
        for (int i = 0; i < RIG_MANY; i++)
            rig_read_until(replays[i], &readers[i], sent + MESSAGES_PER_ROUND);
    }
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_RECORDINGS), RIG_MANY);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_REPLAYS), RIG_MANY);

    for (int i = 0; i < RIG_MANY; i++)
        lgn_publication_close(recordings[i].publication);
    for (int i = 0; i < RIG_MANY; i++) {
        assert_int_equal(rig_read_to_end(replays[i], &readers[i]), -ENODATA);
        assert_int_equal(readers[i].next, ROUNDS * MESSAGES_PER_ROUND);
        assert_int_equal(readers[i].position, recordings[i].position);
    }
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_ERRORS), 0);
}

/* Past about a thousand, the driver's conductor rests between its sweeps. */
static void more_recordings_than_get_every_pass_all_keep_moving(void **state)
{
    enum { COUNT = RIG_MANY * 3 / 2 };
    static struct rig_recording recordings[COUNT];
    struct rig *rig = *state;
    rig->server.driver_config.counter_values_length = 2 * LGN_MIB;
    rig_start(state);
    rig_record_many(rig, recordings, COUNT);
    for (int64_t sent = 0; sent < ROUNDS * MESSAGES_PER_ROUND; sent += MESSAGES_PER_ROUND)
        for (int i = 0; i < COUNT; i++)
            recordings[i].position =
                rig_publish(recordings[i].publication, sent, MESSAGES_PER_ROUND);
    for (int i = 0; i < COUNT; i++)
        assert_eventually(rig_position(rig, recordings[i].id, LGN_POSITION_RECORDED) ==
                          recordings[i].position);
}

/* As the server does for itself. */
static int raise_descriptor_limit(void **state)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_thousand_recordings_are_each_followed_by_a_replay),
        rig_test(more_recordings_than_get_every_pass_all_keep_moving),
    };
    return cmocka_run_group_tests(tests, raise_descriptor_limit, NULL);
}
