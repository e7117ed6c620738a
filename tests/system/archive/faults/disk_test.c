/* Real servers on small file systems that fill up or stall. These are mounted in a namespace of the
 * test's own, so nobody else sees them; where that is not allowed, the tests are skipped. */
#include <fcntl.h>
#include <linux/fs.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "shm/counter_types.h"
#include "system/archive/bare_session.h"
#include "system/archive/faults/served.h"

static bool can_mount;
static const char *mounted; /* One at a time. */

static void skip_unless(bool possible, const char *what)
{
    if (possible)
        return;
    print_message("skipped: cannot %s here\n", what);
    skip();
}

static const char *mount_memory(const char *options)
{
    const char *directory = test_disk_directory();
    skip_unless(can_mount && mount("tmpfs", directory, "tmpfs", 0, options) == 0, "mount tmpfs");
    return mounted = directory;
}

static const char *mount_ext4(void)
{
    const char *directory = test_disk_directory();
    char command[3 * PATH_MAX];
    lgn_format(command, sizeof command,
               "cd '%s' && PATH=$PATH:/usr/sbin && mkfs.ext4 -q image 64m >/dev/null 2>&1 && "
               "mount -o loop image '%s' 2>/dev/null",
               test_disk_directory(), directory);
    skip_unless(can_mount && system(command) == 0, "mount an ext4 image");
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
    assert_int_equal(errno, ENOSPC);
    return descriptor;
}

static void publish_until_the_recording_fails(struct rig *rig, struct rig_recording *recording)
{
    const int64_t began_ns = lgn_monotonic_ns();
    while (rig->error.code == 0) {
        uint8_t bytes[RIG_MESSAGE_MAX];
        const size_t length = rig_message(recording->stream_id, recording->count, bytes);
        if (lgn_offer(recording->publication, bytes, length) > 0)
            recording->count++;
        else
            assert_true(test_keep_waiting(began_ns));
        assert_ok(lgn_archive_poll(rig->archive));
    }
}

static void expect_replay_up_to(struct rig *rig, const struct rig_recording *recording,
                                int64_t stop)
{
    struct lgn_replay *replay;
    assert_int_equal(rig_position(rig, recording->id, LGN_POSITION_STOP), stop);
    assert_ok(lgn_archive_replay(rig->archive, recording->id, NULL, &replay));
    rig_expect_up_to(replay, recording->stream_id, stop);
}

static void a_full_disk_stops_recording_and_nothing_else(void **state)
{
    struct rig *rig = *state;
    struct served served = {.aeron_dir = test_memory_directory(),
                            .archive_dir = mount_memory("size=8m")};
    served_start(&served, rig);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    publish_until_the_recording_fails(rig, &recording);
    assert_int_equal(rig_error(rig).code, -ENOSPC);
    const int64_t stop = rig_signal(rig, LGN_SIGNAL_STOP).position;
    assert_true(stop > LGN_MIB);

    const int ballast = add_ballast(served.archive_dir);
    expect_replay_up_to(rig, &recording, stop);
    assert_int_equal(lgn_archive_start_recording(rig->archive, RIG_IPC, 5, NULL, NULL), -ENOSPC);

    served_kill(&served);
    served_start(&served, rig);
    assert_int_equal(lgn_archive_list(rig->archive, NULL, NULL, NULL), 1);
    expect_replay_up_to(rig, &recording, stop);
    served_verify(&served);

    assert_ok(lgn_archive_purge(rig->archive, recording.id));
    recording = rig_recorded(rig, 1000);
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 1000);
    assert_int_equal(served_stop(&served), 0);
    close(ballast);
}

static void a_start_that_fails_on_a_full_disk_does_not_block_the_next(void **state)
{
    struct rig *rig = *state;
    struct served served = {.aeron_dir = test_memory_directory(),
                            .archive_dir = mount_memory("size=8m")};
    const int ballast = add_ballast(served.archive_dir);
    served_spawn(&served);
    assert_int_equal(served_wait(&served), 1);
    assert_mentions(served.log, "space");

    close(ballast);
    served_start(&served, rig);
    rig_recorded(rig, 10);
    assert_int_equal(served_stop(&served), 0);
}

static void run_through_a_small_disk(struct rig *rig, const char *rule)
{
    struct served served = {.aeron_dir = test_memory_directory(),
                            .archive_dir = mount_memory("size=16m"),
                            .arguments = {rule}};
    served_start(&served, rig);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    while (recording.position < 40 * LGN_MIB) {
        rig_append(&recording, 4000);
        /* A rule takes up to a second, which at full speed is more than this disk holds. */
        assert_eventually(recording.position - rig_position(rig, recording.id, LGN_POSITION_START) <
                          8 * LGN_MIB);
    }
    assert_in_range(recording.position - rig_position(rig, recording.id, LGN_POSITION_START),
                    3 * LGN_MIB, 8 * LGN_MIB);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_ERRORS), 0);
    assert_int_equal(served_stop(&served), 0);
    assert_mentions(served.log, "deletion of recording 0, positions");
    served_verify(&served);
}

static void retain_bytes_lets_ten_times_as_much_through_a_small_disk(void **state)
{
    run_through_a_small_disk(*state, "--retain-bytes=4m");
}

static void min_free_does_too(void **state)
{
    run_through_a_small_disk(*state, "--min-free=9m");
}

static void full_shared_memory_fails_one_request_while_recording_goes_on(void **state)
{
    struct rig *rig = *state;
    char aeron_dir[PATH_MAX];
    assert_ok(lgn_path_join(aeron_dir, mount_memory("size=64m"), "aeron"));
    struct served served = {.aeron_dir = aeron_dir, .archive_dir = test_disk_directory()};
    served_start(&served, rig);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, 1);
    struct bare_session stock;
    bare_connect(&stock, rig);

    const int ballast = add_ballast(mounted);
    bare_send(&stock,
              bare_replay(recording.id)); /* It gets no error, since the shortage may pass. */
    struct lgn_replay *replay;
    /* Not the storage-space error, which would tell Aeron Cluster that the disk is full. */
    assert_fails(lgn_archive_replay(rig->archive, recording.id, NULL, &replay), -EREMOTEIO,
                 aeron_dir);
    rig_append(&recording, 3000);
    for (int i = 0; i < 3000; i++) /* Every page of the control channels gets used. */
        assert_int_equal(rig_position(rig, recording.id, LGN_POSITION_ACTIVE), recording.position);

    close(ballast);
    bare_ask(&stock, bare_replay(recording.id));
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, recording.count);
    assert_int_equal(served_stop(&served), 0);
}

/* With stock's advice for a container, and its default terms. */
static void quiet_streams_fit_and_busy_ones_wait_when_memory_is_full(void **state)
{
    enum { QUIET = 2 * RIG_MANY };
    struct rig *rig = *state;
    char aeron_dir[PATH_MAX];
    assert_ok(lgn_path_join(aeron_dir, mount_memory("size=1g"), "aeron"));
    struct served served = {.aeron_dir = aeron_dir, .archive_dir = test_disk_directory()};
    served_start(&served, rig);
    char udp[64];
    lgn_format(udp, sizeof udp, "aeron:udp?endpoint=127.0.0.1:%d", test_free_port());
    static struct lgn_publication *publications[QUIET];
    static struct lgn_subscription *subscriptions[QUIET];
    static struct rig_reader readers[QUIET];
    for (int i = 0; i < QUIET; i++) {
        const char *channel = i % 2 ? "aeron:ipc" : udp;
        readers[i].stream_id = rig_new_stream();
        publications[i] = rig_publication(rig, channel, readers[i].stream_id);
        assert_ok(lgn_add_subscription(rig->client, channel, readers[i].stream_id, NULL,
                                       &subscriptions[i]));
    }
    for (int i = 0; i < QUIET; i++) {
        rig_publish(publications[i], 0, 1);
        assert_eventually(lgn_poll(subscriptions[i], rig_read, &readers[i], 9) >= 0 &&
                          readers[i].next == 1);
    }

    static const uint8_t burst[1000];
    for (int i = 0; i < 500; i++)
        assert_ok(lgn_offer(publications[3], burst, sizeof burst));

    for (int i = 0; i < 2; i++) {
        const int ballast = add_ballast(mounted);
        uint8_t bytes[RIG_MESSAGE_MAX];
        struct lgn_counter_snapshot fault;
        int64_t sent = 1;
        while (!rig_counter(rig, LGN_TYPE_STREAM_FAULTS, &fault) ||
               fault.value != LGN_FAULT_NO_MEMORY) {
            for (int round = 0; round < 1000; round++) {
                sent += lgn_offer(publications[i], bytes,
                                  rig_message(readers[i].stream_id, sent, bytes)) > 0;
                assert_ok(lgn_poll(subscriptions[i], rig_read, &readers[i], 9));
            }
        }
        close(ballast);
        assert_eventually(lgn_poll(subscriptions[i], rig_read, &readers[i], 99) >= 0 &&
                          readers[i].next == sent);
        rig_publish(publications[i], sent, 100);
        assert_eventually(lgn_poll(subscriptions[i], rig_read, &readers[i], 99) >= 0 &&
                          readers[i].next == sent + 100);
        assert_eventually(!rig_counter(rig, LGN_TYPE_STREAM_FAULTS, &fault));
    }
    assert_int_equal(served_stop(&served), 0);
}

/* Stalls every write to a file system until the returned descriptor is closed. A child does the
 * thawing, so that it happens even if this process dies. */
static int freeze(const char *directory)
{
    int lease[2];
    const int root = open(directory, O_RDONLY | O_CLOEXEC);
    assert_int_equal(pipe2(lease, O_CLOEXEC), 0);
    if (fork() == 0) {
        char byte;
        setsid();
        close(lease[1]);
        (void)!read(lease[0], &byte, 1);
        _exit(ioctl(root, FITHAW, 0));
    }
    assert_int_equal(ioctl(root, FIFREEZE, 0), 0);
    close(lease[0]);
    close(root);
    return lease[1];
}

static void a_stalled_disk_holds_up_only_what_is_recorded(void **state)
{
    struct rig *rig = *state;
    char archive_dir[PATH_MAX];
    assert_ok(lgn_path_join(archive_dir, mount_ext4(), "archive"));
    struct served served = {.aeron_dir = test_memory_directory(), .archive_dir = archive_dir};
    served_start(&served, rig);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    const int64_t before = rig_append(&recording, 100);

    const int frozen = freeze(mounted);
    rig_publish(recording.publication, 100, 10);
    recording.count += 10;

    struct lgn_subscription *live;
    struct rig_reader reader = {.stream_id = rig_new_stream()};
    struct lgn_publication *unrecorded = rig_publication(rig, RIG_IPC, reader.stream_id);
    assert_ok(lgn_add_subscription(rig->client, RIG_IPC, reader.stream_id, NULL, &live));
    struct bare_session session;
    bare_connect(&session, rig);
    bare_send(&session, BARE(KEEP_ALIVE, .control_session_id = -5)); /* An error to write down. */

    /* Long enough for the mark file's heartbeat to fall due. */
    const int64_t until_ns = lgn_monotonic_ns() + 1200 * LGN_MS;
    for (int64_t sent = 0; lgn_monotonic_ns() < until_ns; sent++) {
        rig_publish(unrecorded, sent, 1);
        assert_eventually(lgn_poll(live, rig_read, &reader, 9) >= 0 && reader.next > sent);
        assert_int_equal(rig_position(rig, recording.id, LGN_POSITION_ACTIVE), before);
        assert_int_equal(lgn_archive_list(rig->archive, NULL, NULL, NULL), 1);
    }

    close(frozen);
    rig_append(&recording, 1000);
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, recording.count);
    assert_int_equal(served_stop(&served), 0);
}

#define mount_test(test) cmocka_unit_test_setup_teardown(test, rig_prepare, unmount)

int main(void)
{
    can_mount = unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
    const struct CMUnitTest tests[] = {
        mount_test(a_full_disk_stops_recording_and_nothing_else),
        mount_test(a_start_that_fails_on_a_full_disk_does_not_block_the_next),
        mount_test(retain_bytes_lets_ten_times_as_much_through_a_small_disk),
        mount_test(min_free_does_too),
        mount_test(full_shared_memory_fails_one_request_while_recording_goes_on),
        mount_test(quiet_streams_fit_and_busy_ones_wait_when_memory_is_full),
        mount_test(a_stalled_disk_holds_up_only_what_is_recorded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
