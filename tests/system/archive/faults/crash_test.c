/* kill -9 of real servers. LONGERON_SOAK_ROUNDS sets how many rounds, and LONGERON_SEED which. */
#include <stdlib.h>

#include "base/random.h"
#include "shm/counter_types.h"
#include "system/archive/faults/served.h"
#include "wire/archive_counter.h"

enum { BUSY_STREAMS = 3 };

/* The recordings that were active at a crash. Counts and positions are of what was published. */
static struct rig_recording victims[RIG_MANY];
static int64_t promised[RIG_MANY]; /* Each one's rec-pos when the server died. */

static int64_t from_environment(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

static void offer_next(struct rig_recording *recording)
{
    uint8_t bytes[RIG_MESSAGE_MAX];
    const size_t length = rig_message(recording->stream_id, recording->count, bytes);
    recording->count += lgn_offer(recording->publication, bytes, length) > 0;
    recording->position = lgn_publication_position(recording->publication);
}

/* The dead server's counters are still mapped, and hold the last that it promised. */
static void note_promises(struct rig *rig, int count)
{
    struct lgn_counter_snapshot counter;
    struct lgn_recording_key key;
    int noted = 0, rc;
    for (int32_t id = 0; (rc = lgn_read_counter(rig->client, id, &counter)) != -ERANGE; id++) {
        if (rc < 0 || counter.type_id != LGN_TYPE_REC_POSITION)
            continue;
        assert_true(lgn_recording_key_decode(&key, counter.key));
        for (int i = 0; i < count; i++) {
            if (victims[i].id == key.recording_id) {
                promised[i] = counter.value;
                noted++;
            }
        }
    }
    assert_int_equal(noted, count);
}

static void expect_survival(struct rig *rig, int count)
{
    struct lgn_replay *replays[RIG_MANY];
    rig_replay_many(rig, victims, count, 0, replays);
    for (int i = 0; i < count; i++) {
        const int64_t stop = rig_position(rig, victims[i].id, LGN_POSITION_STOP);
        assert_in_range(stop, promised[i], victims[i].position);
        rig_expect_up_to(replays[i], victims[i].stream_id, stop);
    }
}

static void crash_under_load(struct served *served, struct rig *rig, struct lgn_random *random)
{
    rig_record_many(rig, victims, BUSY_STREAMS);
    const int64_t kill_ns = lgn_monotonic_ns() + lgn_random_below(random, 30 * LGN_MS);
    while (lgn_monotonic_ns() < kill_ns)
        offer_next(&victims[lgn_random_below(random, BUSY_STREAMS)]);
    served_kill(served);
    note_promises(rig, BUSY_STREAMS);
}

static void whatever_was_recorded_survives_each_kill(void **state)
{
    static const char *const syncs[] = {"--sync=interval", "--sync=always", "--sync=never"};
    static const char *const checksums[] = {"--checksum=CRC-32C", "--checksum=none"};
    const int64_t rounds = from_environment("LONGERON_SOAK_ROUNDS", 12);
    struct lgn_random random = {from_environment("LONGERON_SEED", 1)};
    struct rig *rig = *state;
    struct served served = {.aeron_dir = test_memory_directory(),
                            .archive_dir = test_disk_directory()};

    served_start(&served, rig);
    for (int64_t round = 0; round < rounds; round++) {
        crash_under_load(&served, rig, &random);
        served.arguments[0] = syncs[round % 3];
        served.arguments[1] = checksums[round % 2];
        if (lgn_random_below(&random, 3) == 0) { /* The next server dies as it starts or repairs. */
            served_spawn(&served);
            lgn_sleep_ns(lgn_random_below(&random, 30 * LGN_MS));
            served_kill(&served);
        }
        served_start(&served, rig);
        expect_survival(rig, BUSY_STREAMS);
        /* One of each round stays for the final verify, and the rest keep a soak's disk small. */
        for (int i = 1; i < BUSY_STREAMS; i++)
            assert_ok(lgn_archive_purge(rig->archive, victims[i].id));
    }
    assert_int_equal(served_stop(&served), 0);
    served_verify(&served);
}

static void a_thousand_active_recordings_survive_a_kill(void **state)
{
    struct rig *rig = *state;
    struct served served = {.aeron_dir = test_memory_directory(),
                            .archive_dir = test_disk_directory()};
    served_start(&served, rig);
    rig_record_many(rig, victims, RIG_MANY);
    for (int i = 0; i < RIG_MANY; i++) {
        victims[i].count = 20;
        victims[i].position = rig_publish(victims[i].publication, 0, victims[i].count);
    }
    for (int i = 0; i < RIG_MANY; i++)
        rig_append(&victims[i], 0);
    for (int i = 0; i < RIG_MANY; i++)
        offer_next(&victims[i]);
    served_kill(&served);
    note_promises(rig, RIG_MANY);

    const int64_t began_ns = lgn_monotonic_ns();
    served_start(&served, rig);
    print_message("serving again after %d ms\n", (int)((lgn_monotonic_ns() - began_ns) / LGN_MS));
    expect_survival(rig, RIG_MANY);
    assert_int_equal(served_stop(&served), 0);
    served_verify(&served);
}

static void an_archive_restarts_at_once_beside_a_driver_that_outlived_it(void **state)
{
    struct rig *rig = *state;
    struct served driver = {.aeron_dir = test_memory_directory(),
                            .archive_dir = test_disk_directory(),
                            .arguments = {"--only=driver", "-Daeron.client.liveness.timeout=300s",
                                          "-Daeron.publication.unblock.timeout=400s"}};
    struct served archive = {.aeron_dir = driver.aeron_dir,
                             .archive_dir = driver.archive_dir,
                             .arguments = {"--only=archive", "-Daeron.archive.id=7"}};
    served_await(&driver);
    served_start(&archive, rig);
    victims[0] = rig_record(rig, RIG_IPC);
    rig_append(&victims[0], 1000);
    served_kill(&archive);
    note_promises(rig, 1);

    /* Long before the driver would time the old archive out, nothing of it is left. */
    struct lgn_counter_snapshot counter;
    served_await(&archive);
    assert_eventually(!rig_counter(rig, LGN_TYPE_REC_POSITION, &counter));
    assert_eventually(!lgn_publication_is_connected(victims[0].publication));
    rig_attach(rig, driver.aeron_dir);
    expect_survival(rig, 1);

    assert_int_equal(served_stop(&archive), 0);
    assert_int_equal(served_stop(&driver), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(whatever_was_recorded_survives_each_kill),
        rig_test(a_thousand_active_recordings_survive_a_kill),
        rig_test(an_archive_restarts_at_once_beside_a_driver_that_outlived_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
