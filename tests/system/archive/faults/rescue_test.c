/* What was published to a recording survives its server: real servers are killed, stopped and
 * starved, and every offer that returned a position must be replayed, once and in order. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"
#include "client/publication.h"
#include "shm/counter_types.h"
#include "shm/kept_log.h"
#include "system/archive/faults/served.h"

static bool can_mount;
static const char *mounted;

static struct served new_server(void)
{
    return (struct served){.aeron_dir = test_memory_directory(),
                           .archive_dir = test_disk_directory()};
}

static void pause_server(const struct served *served)
{
    assert_int_equal(kill(served->pid, SIGSTOP), 0);
    assert_int_equal(waitpid(served->pid, NULL, WUNTRACED), served->pid);
}

static bool offer_next(struct rig_recording *recording)
{
    uint8_t bytes[RIG_MESSAGE_MAX];
    const size_t length = rig_message(recording->stream_id, recording->count, bytes);
    const int64_t position = lgn_offer(recording->publication, bytes, length);
    if (position > 0) {
        recording->count++;
        recording->position = position;
    }
    return position > 0;
}

/* Takes all the room that the publisher has, which nobody records. */
static void fill_log(struct rig_recording *recording)
{
    const int64_t before = recording->count;
    while (offer_next(recording))
        continue;
    assert_true(recording->count > before);
}

static void await_room(const struct rig_recording *recording)
{
    assert_eventually(lgn_publication_limit(recording->publication) - recording->position >
                      RIG_TERM_LENGTH / 4);
}

static struct rig_recording leave_unrecorded(struct rig *rig, struct served *served)
{
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, 100);
    await_room(&recording);
    pause_server(served);
    fill_log(&recording);
    served_kill(served);
    return recording;
}

static void keep_gap(void *last, const struct lgn_gap *gap)
{
    *(struct lgn_gap *)last = *gap;
}

static int count_gaps(struct rig *rig, int32_t stream_id, struct lgn_gap *last)
{
    return lgn_archive_list_gaps(rig->archive, LGN_GAP_OPTIONS(.stream_id = stream_id), keep_gap,
                                 last);
}

static void expect_messages(struct rig *rig, const struct rig_recording *recording)
{
    rig_expect_replay(rig, recording->id, recording->stream_id, NULL, 0, recording->count);
}

static void expect_all(struct rig *rig, const struct rig_recording *recording)
{
    struct lgn_gap gap;
    expect_messages(rig, recording);
    assert_int_equal(count_gaps(rig, recording->stream_id, &gap), 0);
}

static size_t find_kept(const struct served *served, char first[PATH_MAX])
{
    struct lgn_list paths = {0};
    assert_ok(lgn_kept_logs_list(&paths, served->aeron_dir));
    const size_t count = paths.count;
    if (count > 0 && first)
        lgn_format(first, PATH_MAX, "%s", (const char *)paths.items[0]);
    lgn_list_free_all(&paths);
    return count;
}

static void ignore_message(void *context, const struct lgn_message *message)
{
    (void)context, (void)message;
}

static void finish(struct served *served)
{
    assert_int_equal(served_stop(served), 0);
    assert_int_equal(find_kept(served, NULL), 0);
    served_verify(served);
}

/* ---- Crashes ---- */

static void every_accepted_offer_survives_each_kill_and_a_kill_of_the_rescuer(void **state)
{
    static const char *const syncs[] = {"--sync=interval", "--sync=always", "--sync=never"};
    struct lgn_random random = {test_setting("LONGERON_SEED", 1)};
    struct rig *rig = *state;
    struct served served = new_server();
    served.arguments[1] = "-Daeron.dir.delete.on.start=true";
    served.arguments[0] = syncs[0];
    served_start(&served, rig);
    for (int64_t round = 0; round < test_setting("LONGERON_SOAK_ROUNDS", 6); round++) {
        char spied[96];
        lgn_format(spied, sizeof spied, "aeron:udp?endpoint=127.0.0.1:%d|term-length=64k|ssc=true",
                   test_free_port());
        struct rig_recording recordings[] = {rig_record(rig, RIG_IPC), rig_record(rig, spied)};
        for (int64_t offers = lgn_random_below(&random, 20000); offers > 0; offers--)
            offer_next(&recordings[offers % 2]);
        served_kill(&served);
        for (size_t i = 0; i < LGN_COUNT_OF(recordings); i++)
            while (offer_next(&recordings[i]))
                continue;

        served.arguments[0] = syncs[round % 3];
        if (round % 2) {
            served_spawn(&served);
            assert_eventually(find_kept(&served, NULL) > 0);
            lgn_sleep_ns(lgn_random_below(&random, 80 * LGN_MS));
            served_kill(&served);
        }
        served_start(&served, rig);
        expect_all(rig, &recordings[0]);
        expect_all(rig, &recordings[1]);
    }
    finish(&served);
}

static void a_publisher_that_has_not_noticed_the_crash_is_shut_out(void **state)
{
    struct rig *rig = *state;
    struct served served = new_server();
    served_start(&served, rig);
    struct rig_recording recording = {.stream_id = rig_new_stream()};
    struct lgn_client *unaware; /* It is never polled, like a stock one that waits for a timeout. */
    assert_ok(lgn_connect(&unaware,
                          LGN_CLIENT_OPTIONS(.dir = served.aeron_dir, .flags = LGN_CLIENT_MANUAL)));
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, recording.stream_id, NULL, NULL));
    assert_ok(lgn_add_publication(unaware, RIG_IPC, recording.stream_id, &recording.publication));
    recording.id = rig_signal(rig, LGN_SIGNAL_START).recording_id;
    assert_eventually(offer_next(&recording));
    served_kill(&served);
    assert_true(offer_next(&recording));

    served_start(&served, rig);
    assert_false(offer_next(&recording));
    assert_false(lgn_publication_is_connected(recording.publication));
    expect_all(rig, &recording);
    lgn_disconnect(unaware);
    finish(&served);
}

/* With a subscriber of its own, it would have room before any recorder had subscribed. */
static void a_publisher_that_comes_back_at_once_is_recorded_from_its_first_message(void **state)
{
    enum { LIVES = 4 };
    struct rig *rig = *state;
    struct served served = new_server();
    struct rig_recording lives[LIVES];
    const int32_t stream_id = rig_new_stream();
    char record[64];
    lgn_format(record, sizeof record, "--record=aeron:ipc %d", stream_id);
    served.arguments[0] = record;
    for (int i = 0; i < LIVES; i++) {
        struct rig_recording *life = &lives[i];
        *life = (struct rig_recording){.id = i, .stream_id = stream_id};
        struct lgn_client *client;
        struct lgn_subscription *reader;
        served_spawn(&served);
        assert_eventually(lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = served.aeron_dir)) == 0);
        assert_ok(lgn_add_subscription(client, RIG_IPC, stream_id, NULL, &reader));
        assert_ok(lgn_add_publication(client, RIG_IPC, stream_id, &life->publication));
        assert_eventually(
            (lgn_poll(reader, ignore_message, NULL, 10), offer_next(life), life->count == 10));
        served_kill(&served);
        lgn_disconnect(client);
    }
    served_start(&served, rig);
    for (int i = 0; i < LIVES; i++)
        expect_all(rig, &lives[i]);
    finish(&served);
}

static void an_unfinished_claim_hides_nothing_after_it(void **state)
{
    struct rig *rig = *state;
    struct served served = new_server();
    served_start(&served, rig);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, 10);
    await_room(&recording);
    struct lgn_claim claim;
    assert_ok(lgn_claim(recording.publication, 100, &claim));
    fill_log(&recording);
    served_kill(&served);

    served_await(&served);
    assert_int_equal(lgn_commit(&claim), -EPIPE); /* It is too late to be rescued. */
    rig_attach(rig, served.aeron_dir);
    assert_mentions(served.log, "rescued");
    expect_all(rig, &recording);
    finish(&served);
}

static void what_a_remote_image_had_received_is_rescued(void **state)
{
    struct rig *rig = *state;
    struct served driver = new_server(), archive = driver;
    driver.arguments[0] = "--only=driver";
    archive.arguments[0] = "--only=archive";
    served_await(&driver);
    served_start(&archive, rig);
    char channel[96];
    lgn_format(channel, sizeof channel, "aeron:udp?endpoint=127.0.0.1:%d|term-length=64k",
               test_free_port());
    struct rig_recording recording = {.stream_id = rig_new_stream()};
    assert_ok(lgn_archive_start_recording(rig->archive, channel, recording.stream_id,
                                          LGN_RECORD_OPTIONS(.flags = LGN_RECORD_REMOTE), NULL));
    recording.publication = rig_publication(rig, channel, recording.stream_id);
    recording.id = rig_signal(rig, LGN_SIGNAL_START).recording_id;
    pause_server(&archive);
    recording.count = 5;
    recording.position = rig_publish(recording.publication, 0, recording.count);
    assert_eventually(rig_counter_value(rig, LGN_TYPE_RCV_POSITION) == recording.position);
    served_kill(&driver);
    served_kill(&archive);

    archive.arguments[0] = NULL;
    served_start(&archive, rig);
    expect_messages(rig, &recording);
    struct lgn_gap gap; /* Its sender may have gone on. */
    assert_int_equal(count_gaps(rig, recording.stream_id, &gap), 1);
    assert_true(!gap.is_known && gap.from_position == recording.position);
    finish(&archive);
}

static void a_recording_that_had_no_entry_yet_is_begun(void **state)
{
    struct rig *rig = *state;
    struct served driver = new_server(), archive = driver;
    driver.arguments[0] = "--only=driver";
    archive.arguments[0] = "--only=archive";
    served_await(&driver);
    served_start(&archive, rig);
    struct rig_recording recording = {.stream_id = rig_new_stream()};
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, recording.stream_id, NULL, NULL));
    pause_server(&archive);
    recording.publication = rig_publication(rig, RIG_IPC, recording.stream_id);
    await_room(&recording);
    fill_log(&recording);
    served_kill(&driver);
    served_kill(&archive);

    /* Neither a driver alone nor another archive takes the log, or drops it. */
    served_await(&driver);
    assert_int_equal(served_stop(&driver), 0);
    struct served other = {.aeron_dir = driver.aeron_dir, .archive_dir = test_disk_directory()};
    served_start(&other, rig);
    int64_t position;
    assert_true(lgn_archive_position(rig->archive, 0, LGN_POSITION_STOP, &position) < 0);
    assert_int_equal(served_stop(&other), 0);

    served_await(&driver);
    served_start(&archive, rig);
    expect_all(rig, &recording);
    finish(&archive);
    assert_int_equal(served_stop(&driver), 0);
}

static void an_archive_that_dies_alone_loses_nothing_though_its_publisher_closes(void **state)
{
    struct rig *rig = *state;
    struct served driver = new_server(), archive = driver;
    driver.arguments[0] = "--only=driver";
    archive.arguments[0] = "--only=archive";
    served_await(&driver);
    served_start(&archive, rig);
    struct rig_recording recording = leave_unrecorded(rig, &archive);
    lgn_publication_close(recording.publication);

    served_start(&archive, rig);
    expect_all(rig, &recording);
    finish(&archive);
    assert_int_equal(served_stop(&driver), 0);
}

static void a_standing_recording_goes_on_beside_a_driver_that_outlives_its_archive(void **state)
{
    struct rig *rig = *state;
    struct served driver = new_server(), archive = driver;
    struct rig_recording recording = {.stream_id = rig_new_stream()};
    char record[64];
    lgn_format(record, sizeof record, "--record=aeron:ipc %d", recording.stream_id);
    driver.arguments[0] = "--only=driver";
    archive.arguments[0] = "--only=archive";
    archive.arguments[1] = record;
    served_await(&driver);
    served_await(&archive);
    struct lgn_client *client;
    assert_ok(lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = driver.aeron_dir)));
    assert_ok(lgn_add_publication(client, RIG_IPC, recording.stream_id, &recording.publication));
    for (int life = 0; life < 4; life++) {
        await_room(&recording);
        if (life % 2) {
            fill_log(&recording);
            assert_int_equal(served_stop(&archive), 0);
        } else {
            pause_server(&archive);
            fill_log(&recording);
            served_kill(&archive);
        }
        served_await(&archive);
    }
    assert_eventually(offer_next(&recording));
    lgn_disconnect(client);
    assert_int_equal(served_stop(&archive), 0);

    served_start(&archive, rig);
    expect_messages(rig, &recording);
    finish(&archive);
    assert_int_equal(served_stop(&driver), 0);
}

static void a_recording_that_was_stopped_does_not_grow(void **state)
{
    struct rig *rig = *state;
    struct served served = new_server();
    served_start(&served, rig);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    struct lgn_subscription *reader;
    assert_ok(lgn_add_subscription(rig->client, RIG_IPC, recording.stream_id, NULL, &reader));
    rig_append(&recording, 3);
    assert_ok(lgn_archive_stop_recording(rig->archive, recording.id));
    rig_signal(rig, LGN_SIGNAL_STOP);
    rig_publish(recording.publication, 3, 3);
    served_kill(&served);

    served_start(&served, rig);
    expect_all(rig, &recording);
    int64_t position;
    assert_true(lgn_archive_position(rig->archive, 1, LGN_POSITION_STOP, &position) < 0);
    finish(&served);
}

static void rescued_messages_are_found_by_the_time_of_their_offer(void **state)
{
    struct rig *rig = *state;
    struct served served = new_server();
    served_start(&served, rig);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    const int64_t recorded = rig_append(&recording, 10);
    await_room(&recording);
    pause_server(&served);
    fill_log(&recording);
    const int64_t offered_ms = rig_next_millisecond();
    served_kill(&served);

    served_start(&served, rig);
    assert_true(recording.position > recorded);
    rig_expect_replay(rig, recording.id, recording.stream_id,
                      LGN_REPLAY_OPTIONS(.until_epoch_ms = offered_ms), 0, recording.count);
    finish(&served);
}

/* ---- Mangled logs ---- */

static void keep_without_rescue(struct served *served, char path[PATH_MAX])
{
    served->arguments[0] = "--only=driver";
    served_await(served);
    assert_int_equal(served_stop(served), 0);
    served->arguments[0] = NULL;
    assert_int_equal(find_kept(served, path), 1);
}

static void a_mangled_frame_costs_only_its_message(void **state)
{
    struct rig *rig = *state;
    struct served served = new_server();
    served_start(&served, rig);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    await_room(&recording);
    pause_server(&served);
    const int64_t mangled = rig_publish(recording.publication, 0, 3);
    rig_publish(recording.publication, 3, 3);
    served_kill(&served);
    char path[PATH_MAX];
    keep_without_rescue(&served, path);
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "junk", 4, mangled + offsetof(struct lgn_frame, term_id)), 4);
    close(fd);

    served_start(&served, rig);
    assert_mentions(served.log, "is lost");
    assert_int_equal(rig_position(rig, recording.id, LGN_POSITION_STOP), mangled);
    struct lgn_gap gap;
    assert_int_equal(count_gaps(rig, recording.stream_id, &gap), 1);
    assert_true(gap.is_known && gap.from_position == mangled);
    rig_expect_replay(rig, recording.id + 1, recording.stream_id, NULL, 4, 6);
    finish(&served);
}

static void a_log_from_before_a_reboot_is_not_trusted(void **state)
{
    struct rig *rig = *state;
    struct served served = new_server();
    served_start(&served, rig);
    const struct rig_recording recording = leave_unrecorded(rig, &served);
    char path[PATH_MAX];
    keep_without_rescue(&served, path);
    struct lgn_kept_log log;
    assert_ok(lgn_kept_log_open(&log, path));
    lgn_log_mark_at(&log.meta, 0)->boot_id++;
    assert_ok(lgn_kept_log_store(&log, &log.meta, sizeof log.meta));
    lgn_kept_log_close(&log);

    served_start(&served, rig);
    assert_mentions(served.log, "from before the host's restart");
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 100);
    struct lgn_gap gap;
    assert_int_equal(count_gaps(rig, recording.stream_id, &gap), 1);
    finish(&served);
}

static void a_log_that_is_past_reading_is_named_and_stops_nothing(void **state)
{
    struct rig *rig = *state;
    struct served served = new_server();
    served_start(&served, rig);
    const struct rig_recording recording = leave_unrecorded(rig, &served);
    char path[PATH_MAX];
    keep_without_rescue(&served, path);
    struct lgn_kept_log log;
    assert_ok(lgn_kept_log_open(&log, path));
    log.meta.term_length *= 2;
    assert_ok(lgn_kept_log_store(&log, &log.meta, sizeof log.meta));
    lgn_kept_log_close(&log);

    served_start(&served, rig);
    assert_mentions(served.log, "nothing can be rescued from");
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 100);
    assert_int_equal(served_stop(&served), 0);

    char old[PATH_MAX]; /* Nobody claims it, so in the end it goes. */
    assert_ok(lgn_kept_log_path(old, served.aeron_dir, LGN_SECOND, 1, 0));
    assert_int_equal(rename(path, old), 0);
    served_await(&served);
    assert_mentions(served.log, "which no archive has rescued");
    finish(&served);
}

/* ---- Full file systems ---- */

static const char *mount_memory(const char *options)
{
    const char *directory = test_disk_directory();
    if (!can_mount || mount("tmpfs", directory, "tmpfs", 0, options) != 0)
        skip();
    return mounted = directory;
}

static int unmount(void **state)
{
    if (mounted)
        umount2(mounted, MNT_DETACH);
    mounted = NULL;
    return rig_finish(state);
}

/* Takes all the space that is left. Closing the descriptor gives it back. */
static int add_ballast(const char *directory)
{
    static const char block[4096];
    const int descriptor = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    assert_true(descriptor >= 0);
    while (write(descriptor, block, sizeof block) > 0)
        continue;
    return descriptor;
}

static bool rescue_waits(struct rig *rig)
{
    return rig_counter_value(rig, LGN_TYPE_ARCHIVE_HEALTH) & LGN_HEALTH_RESCUE_WAITS;
}

static void on_a_full_disk_the_server_starts_and_rescues_once_there_is_room(void **state)
{
    struct rig *rig = *state;
    struct served served = {.aeron_dir = test_memory_directory(),
                            .archive_dir = mount_memory("size=16m")};
    served_start(&served, rig);
    const struct rig_recording recording = leave_unrecorded(rig, &served);
    const int ballast = add_ballast(served.archive_dir);

    served_start(&served, rig);
    assert_mentions(served.log, "cannot rescue the unrecorded messages");
    assert_true(rescue_waits(rig));
    assert_int_equal(find_kept(&served, NULL), 1);

    close(ballast);
    assert_eventually(!rescue_waits(rig));
    expect_all(rig, &recording);
    finish(&served);
}

static void a_clean_stop_on_a_full_disk_keeps_the_rest_for_the_next_start(void **state)
{
    struct rig *rig = *state;
    struct served served = {.aeron_dir = test_memory_directory(),
                            .archive_dir = mount_memory("size=16m")};
    served_start(&served, rig);
    struct rig_recording recording = {.stream_id = rig_new_stream()};
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, recording.stream_id, NULL, NULL));
    recording.publication = rig_publication(rig, RIG_IPC, recording.stream_id);
    recording.id = rig_signal(rig, LGN_SIGNAL_START).recording_id;
    const int ballast = add_ballast(served.archive_dir);
    while (rig->error.code == 0) {
        offer_next(&recording);
        assert_ok(lgn_archive_poll(rig->archive));
    }
    rig_error(rig);
    served_stop(&served);

    close(ballast);
    served_start(&served, rig);
    assert_mentions(served.log, "rescued");
    expect_all(rig, &recording);
    finish(&served);
}

static void with_full_shared_memory_the_server_starts_and_rescues(void **state)
{
    struct rig *rig = *state;
    struct served served = {.aeron_dir = mount_memory("size=64m"),
                            .archive_dir = test_disk_directory()};
    served_start(&served, rig);
    const struct rig_recording recording = leave_unrecorded(rig, &served);
    const int ballast = add_ballast(served.aeron_dir);

    served_await(&served);
    assert_mentions(served.log, "rescued");
    close(ballast);
    rig_attach(rig, served.aeron_dir);
    expect_all(rig, &recording);
    finish(&served);
}

/* ---- Clean stops ---- */

/* Another subscriber would give the publisher room once the recorder has left. */
static void a_clean_stop_under_load_loses_nothing(void **state)
{
    struct rig *rig = *state;
    struct served served = new_server();
    served_start(&served, rig);
    for (int round = 0; round < 3; round++) {
        struct rig_recording recording = rig_record(rig, RIG_IPC);
        struct lgn_subscription *reader;
        assert_ok(lgn_add_subscription(rig->client, RIG_IPC, recording.stream_id, NULL, &reader));
        assert_int_equal(kill(served.pid, SIGTERM), 0);
        siginfo_t exited = {0};
        while (waitid(P_PID, served.pid, &exited, WEXITED | WNOHANG | WNOWAIT) == 0 &&
               exited.si_pid == 0) {
            offer_next(&recording);
            lgn_poll(reader, ignore_message, NULL, 10);
        }
        assert_int_equal(served_wait(&served), 0);
        served_start(&served, rig);
        expect_all(rig, &recording);
    }
    finish(&served);
}

#define mount_test(test) cmocka_unit_test_setup_teardown(test, rig_prepare, unmount)

int main(void)
{
    can_mount = unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
    const struct CMUnitTest tests[] = {
        rig_test(every_accepted_offer_survives_each_kill_and_a_kill_of_the_rescuer),
        rig_test(a_publisher_that_has_not_noticed_the_crash_is_shut_out),
        rig_test(a_publisher_that_comes_back_at_once_is_recorded_from_its_first_message),
        rig_test(an_unfinished_claim_hides_nothing_after_it),
        rig_test(what_a_remote_image_had_received_is_rescued),
        rig_test(a_recording_that_had_no_entry_yet_is_begun),
        rig_test(an_archive_that_dies_alone_loses_nothing_though_its_publisher_closes),
        rig_test(a_standing_recording_goes_on_beside_a_driver_that_outlives_its_archive),
        rig_test(a_recording_that_was_stopped_does_not_grow),
        rig_test(rescued_messages_are_found_by_the_time_of_their_offer),
        rig_test(a_mangled_frame_costs_only_its_message),
        rig_test(a_log_from_before_a_reboot_is_not_trusted),
        rig_test(a_log_that_is_past_reading_is_named_and_stops_nothing),
        mount_test(on_a_full_disk_the_server_starts_and_rescues_once_there_is_room),
        mount_test(a_clean_stop_on_a_full_disk_keeps_the_rest_for_the_next_start),
        mount_test(with_full_shared_memory_the_server_starts_and_rescues),
        rig_test(a_clean_stop_under_load_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
