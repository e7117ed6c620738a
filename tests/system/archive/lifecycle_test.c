#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "archive/config_check.h"
#include "archive/mark_file.h"
#include "base/text.h"
#include "system/archive/rig.h"

enum { ACTIVITY_OFFSET = 16, PID_OFFSET = 32, ARCHIVE_ID_OFFSET = 64 };

static int open_mark(const char *directory)
{
    char path[PATH_MAX];
    assert_ok(lgn_path_join(path, directory, LGN_MARK_FILE));
    const int descriptor = open(path, O_RDWR);
    assert_true(descriptor >= 0);
    return descriptor;
}

static int64_t read_mark(const char *directory, off_t offset)
{
    int64_t value = 0;
    const int descriptor = open_mark(directory);
    assert_int_equal(pread(descriptor, &value, sizeof value, offset), sizeof value);
    close(descriptor);
    return value;
}

static void write_mark(const char *directory, off_t offset, int64_t value)
{
    const int descriptor = open_mark(directory);
    assert_int_equal(pwrite(descriptor, &value, sizeof value, offset), sizeof value);
    close(descriptor);
}

static size_t count_files(const char *directory, const char *pattern)
{
    char path[PATH_MAX];
    glob_t found = {0};
    assert_ok(lgn_path_join(path, directory, pattern));
    (void)glob(path, 0, NULL, &found);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void closing_records_what_has_been_published(void **state)
{
    struct rig *rig = rig_start(state);
    struct rig_recording recording = rig_record(rig, RIG_IPC);
    rig_append(&recording, 1000);
    archive_fixture_pause(&rig->server);
    const int64_t position = rig_publish(recording.publication, 1000, 10);

    rig_restart(rig);
    assert_int_equal(rig_position(rig, recording.id, LGN_POSITION_STOP), position);
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 1010);
    assert_int_equal(rig_recorded(rig, 1).id, recording.id + 1);
}

static void the_mark_file_beats_while_it_runs_and_shows_a_clean_stop(void **state)
{
    struct rig *rig = rig_start(state);
    const char *directory = rig->server.config.dir;
    assert_int_equal(read_mark(directory, ARCHIVE_ID_OFFSET), lgn_archive_id(rig->archive));
    assert_int_equal(read_mark(directory, PID_OFFSET), getpid());
    const int64_t beat = read_mark(directory, ACTIVITY_OFFSET);
    assert_eventually(read_mark(directory, ACTIVITY_OFFSET) > beat);
    assert_true(lgn_mark_file_is_alive(directory, beat));

    archive_fixture_stop_archive(&rig->server);
    assert_false(lgn_mark_file_is_alive(directory, beat));
    assert_int_equal(read_mark(directory, ACTIVITY_OFFSET), -1);
}

static void only_a_fresh_heartbeat_that_is_not_ours_refuses_the_start(void **state)
{
    struct rig *rig = rig_start(state);
    const char *directory = rig->server.config.dir;
    rig_recorded(rig, 1);
    archive_fixture_stop_archive(&rig->server);
    const int64_t now_ms = lgn_epoch_ns() / LGN_MS;

    write_mark(directory, ACTIVITY_OFFSET, now_ms); /* As our own crash leaves it. */
    assert_ok(archive_fixture_start_archive(&rig->server));
    archive_fixture_stop_archive(&rig->server);

    write_mark(directory, ACTIVITY_OFFSET, now_ms + 60000); /* As a live stock archive has it. */
    write_mark(directory, PID_OFFSET, 4242);
    rig->server.config.delete_dir_on_start = true;
    assert_fails(archive_fixture_start_archive(&rig->server), -EBUSY, "pid 4242");
    assert_true(rig_has_segment(rig, 0, 0));

    write_mark(directory, ACTIVITY_OFFSET, now_ms - 10000);
    assert_ok(archive_fixture_start_archive(&rig->server));
    assert_false(rig_has_segment(rig, 0, 0));
}

static void two_archives_share_neither_a_directory_nor_an_id(void **state)
{
    ((struct rig *)*state)->server.config.archive_id = 7;
    struct rig *rig = rig_start(state);
    struct lgn_archive_config config = rig->server.config;
    struct lgn_archive_server *second;
    config.control_enabled = false;
    config.local_control_stream_id = 11;
    assert_fails(lgn_archive_server_open(&second, &config), -EBUSY, config.dir);

    config.dir = test_disk_directory();
    assert_fails(lgn_archive_server_open(&second, &config), -EBUSY, "id 7");
    config.archive_id = 8;
    assert_ok(lgn_archive_server_open(&second, &config));
    assert_ok(lgn_archive_server_close(second));
    rig_recorded(rig, 1);
}

static void a_mark_file_kept_elsewhere_is_linked_and_keeps_the_last_runs_errors(void **state)
{
    const char *marks = test_disk_directory();
    ((struct rig *)*state)->server.config.mark_file_dir = marks;
    ((struct rig *)*state)->server.config.max_sessions = 1;
    struct rig *rig = rig_start(state);
    assert_int_equal(count_files(rig->server.config.dir, LGN_MARK_LINK), 1);
    assert_int_equal(count_files(rig->server.config.dir, LGN_MARK_FILE), 0);
    assert_true(lgn_mark_file_is_alive(rig->server.config.dir, lgn_epoch_ns() / LGN_MS));
    assert_true(lgn_archive_connect(rig->client, NULL, &(struct lgn_archive *){NULL}) < 0);

    rig_restart(rig);
    assert_int_equal(count_files(marks, "archive-*-error.log"), 1);
    rig->server.config.mark_file_dir = NULL;
    rig_restart(rig);
    assert_int_equal(count_files(rig->server.config.dir, LGN_MARK_LINK), 0);
}

static void a_bad_setting_is_named(void **state)
{
    const struct lgn_archive_config good = ((struct rig *)*state)->server.config;
    struct lgn_archive_config config = good;
    assert_ok(lgn_archive_config_check(&config));
    config.segment_length = 100000;
    assert_fails(lgn_archive_config_check(&config), -EINVAL, "segment.file.length");
    config = good;
    config.control_channel = "aeron:ipc";
    assert_fails(lgn_archive_config_check(&config), -EINVAL, "control.channel");
    config = good;
    config.events_enabled = true;
    assert_fails(lgn_archive_config_check(&config), -EINVAL, "recording.events.channel");
    config = good;
    config.checksum = "com.example.Adler";
    assert_fails(lgn_archive_config_check(&config), -EINVAL, "record.checksum");
    config = good;
    config.sync = "sometimes";
    assert_fails(lgn_archive_config_check(&config), -EINVAL, "longeron.sync");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(closing_records_what_has_been_published),
        rig_test(the_mark_file_beats_while_it_runs_and_shows_a_clean_stop),
        rig_test(only_a_fresh_heartbeat_that_is_not_ours_refuses_the_start),
        rig_test(two_archives_share_neither_a_directory_nor_an_id),
        rig_test(a_mark_file_kept_elsewhere_is_linked_and_keeps_the_last_runs_errors),
        rig_test(a_bad_setting_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
