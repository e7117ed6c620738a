/* Taking a directory over and leaving it, and living with little space in it. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "system/driver/traffic.h"

static bool can_mount;

static int open_driver(struct lgn_driver **driver, const struct lgn_driver_config *config)
{
    return lgn_driver_open(driver, config, lgn_system_clock()->now(lgn_system_clock()));
}

static bool exists(const char *dir, const char *name)
{
    return access(stage_text("%s/%s", dir, name), F_OK) == 0;
}

static void touch(const char *dir, const char *name)
{
    const int fd = open(stage_text("%s/%s", dir, name), O_CREAT | O_WRONLY, 0600);
    assert_true(fd >= 0);
    close(fd);
}

static void a_second_driver_is_refused_and_harms_nothing(void **state)
{
    const struct lgn_driver_config config = test_driver_config();
    struct stage *stage = stage_start(state, &config);
    struct lgn_driver *second = NULL;
    assert_fails(open_driver(&second, &config), -EBUSY, "in use");
    lgn_disconnect(test_driver_connect(stage->driver));
    stage_publish(stage, "aeron:ipc");
}

static void a_dead_drivers_directory_is_taken_at_once_and_only_its_files_go(void **state)
{
    const struct lgn_driver_config config = test_driver_config();
    const pid_t child = fork();
    if (child == 0) {
        struct lgn_driver *driver = NULL;
        const int rc = open_driver(&driver, &config);
        if (rc == 0)
            lgn_error_log_record(&lgn_driver_cnc(driver)->errors, "last words", 1);
        _exit(rc != 0);
    }
    int status = 1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    touch(config.dir, "publications/9.logbuffer");
    touch(config.dir, "publications/notes.txt");
    touch(config.dir, "thesis.tex");

    stage_publish(stage_start(state, &config), "aeron:ipc");
    assert_false(exists(config.dir, "publications/9.logbuffer"));
    assert_true(exists(config.dir, "publications/notes.txt"));
    assert_true(exists(config.dir, "thesis.tex"));
    assert_true(exists(config.dir, "longeron-previous-errors.log"));
}

static void a_stock_drivers_directory_is_refused_while_its_heartbeat_is_fresh(void **state)
{
    const struct lgn_driver_config config = test_driver_config();
    const struct lgn_cnc_spec spec = {.ring_length = config.command_ring_length,
                                      .broadcast_length = config.broadcast_length,
                                      .counter_values_length = config.counter_values_length,
                                      .error_log_length = config.error_log_length,
                                      .page_size = config.page_size,
                                      .client_liveness_ns = config.client_liveness_ns,
                                      .start_epoch_ms = lgn_epoch_ns() / LGN_MS};
    struct lgn_cnc stock;
    assert_ok(lgn_cnc_create(&stock, config.dir, &spec));
    lgn_cnc_publish(&stock);
    struct lgn_driver *driver = NULL;
    assert_fails(open_driver(&driver, &config), -EBUSY, "active Aeron media driver");
    assert_true(exists(config.dir, LGN_CNC_FILE));

    lgn_release(&stock.commands.trailer->heartbeat_ms, spec.start_epoch_ms - 11000);
    stage_start(state, &config);
    lgn_cnc_close(&stock);
}

static void a_stopping_driver_removes_its_logs_and_tells_its_clients(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.delete_dir_on_shutdown = true;
    config.dir = stage_text("%s/aeron", config.dir);
    struct stage *stage = stage_start(state, &config);
    const char *channel = stage_udp_channel("");
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, channel)};
    traffic_run(stage_publish(stage, channel), 0, 10, &reader, 1);

    test_driver_stop(stage->driver);
    stage->driver = NULL;
    assert_false(exists(config.dir, "."));
    assert_eventually(lgn_client_status(stage->client) == -ECONNRESET);
}

static void a_bad_setting_is_named(void **state)
{
    const struct lgn_driver_config good = test_driver_config();
    struct lgn_driver *driver = NULL;
    struct lgn_driver_config config = good;
    config.mtu = 1000;
    assert_fails(open_driver(&driver, &config), -EINVAL, "aeron.mtu.length");
    config = good;
    config.unblock_timeout_ns = config.client_liveness_ns;
    assert_fails(open_driver(&driver, &config), -EINVAL, "aeron.publication.unblock.timeout");
    config = good;
    config.sender_port_range = "9 8";
    assert_fails(open_driver(&driver, &config), -EINVAL, "aeron.sender.wildcard.port.range");
    config = good;
    config.command_ring_length = 1000;
    assert_true(open_driver(&driver, &config) < 0);
    assert_int_equal(rmdir(good.dir), 0);
}

static void a_small_file_system_gets_small_defaults_and_fails_only_what_does_not_fit(void **state)
{
    if (!can_mount) {
        print_message("skipped: a private mount namespace cannot be made here\n");
        skip();
    }
    struct lgn_driver_config config;
    lgn_driver_config_init(&config);
    config.dir = test_memory_directory();
    assert_int_equal(mount("tmpfs", config.dir, "tmpfs", 0, "size=32m"), 0);
    struct stage *stage = stage_start(state, &config);

    struct lgn_publication *publication = NULL;
    assert_fails(lgn_add_publication(stage->client, "aeron:ipc?term-length=16m", 1, &publication),
                 -ENOSPC, "50335744");
    publication = stage_publish(stage, "aeron:ipc");
    assert_int_equal(lgn_publication_info(publication)->term_length, LGN_MIB);
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, "aeron:ipc")};
    traffic_run(publication, 0, 20000, &reader, 1);
    stage_tear_down(state);
    assert_int_equal(umount2(config.dir, MNT_DETACH), 0);
}

static struct lgn_driver *open_or_fail(const struct lgn_driver_config *config)
{
    struct lgn_driver *driver = NULL;
    assert_ok(open_driver(&driver, config));
    return driver;
}

static void fill(const char *dir)
{
    const int fd = open(stage_text("%s/filler", dir), O_CREAT | O_WRONLY | O_APPEND, 0600);
    static const char page[4096];
    while (write(fd, page, sizeof page) > 0)
        continue;
    assert_int_equal(errno, ENOSPC);
    close(fd);
}

static bool gets_term_length(const struct stage *stage, int32_t length)
{
    struct lgn_publication *publication = stage_publish_exclusive(stage, "aeron:ipc");
    const bool does = lgn_publication_info(publication)->term_length == length;
    lgn_publication_close(publication);
    assert_eventually(stage_log_file_count(stage) == 0);
    return does;
}

static void a_driver_restarts_on_full_memory_and_recovers_when_room_returns(void **state)
{
    if (!can_mount)
        skip();
    struct lgn_driver_config config = test_driver_config();
    config.ipc_term_length = config.counter_values_length = 0;
    assert_int_equal(mount("tmpfs", config.dir, "tmpfs", 0, "size=64m"), 0);
    struct lgn_cnc held_by_clients[3];
    for (size_t i = 0; i < LGN_COUNT_OF(held_by_clients); i++) {
        struct lgn_driver *driver = open_or_fail(&config);
        assert_ok(lgn_cnc_open(&held_by_clients[i], config.dir, 0));
        lgn_driver_close(driver);
        fill(config.dir);
    }
    struct stage *stage = stage_start(state, &config);

    assert_ok(unlink(stage_text("%s/filler", config.dir)));
    assert_eventually(gets_term_length(stage, 2 * LGN_MIB));
    struct stat reserve;
    assert_ok(stat(stage_text("%s/longeron-reserve.dat", config.dir), &reserve));
    assert_true(reserve.st_size >= 4 * LGN_MIB);
    for (size_t i = 0; i < LGN_COUNT_OF(held_by_clients); i++)
        lgn_cnc_close(&held_by_clients[i]);
    stage_tear_down(state);
    assert_int_equal(umount2(config.dir, MNT_DETACH), 0);
}

static void a_driver_notices_that_its_directory_was_replaced_and_spares_its_successor(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.delete_dir_on_shutdown = true;
    struct lgn_driver *first = open_or_fail(&config);
    assert_ok(lgn_driver_check_directory(first));
    assert_ok(rmdir(stage_text("%s/images", config.dir)));
    assert_fails(lgn_driver_check_directory(first), -ENOENT, "images was deleted");

    assert_ok(lgn_remove_tree(config.dir));
    struct stage *stage = stage_start(state, &config);
    assert_fails(lgn_driver_check_directory(first), -ENOENT, "cnc.dat was deleted or replaced");
    lgn_driver_close(first);
    lgn_disconnect(test_driver_connect(stage->driver));
    stage_publish(stage, "aeron:ipc");
}

/* Runs a driver with a bound port, forks a child that lasts until `lifeline` closes, and dies. */
static void serve_fork_and_die(const struct lgn_driver_config *config, const char *channel,
                               const int lifeline[2])
{
    struct stage stage = {.driver = test_driver_start(config)};
    stage.client = test_driver_connect(stage.driver);
    stage_subscribe(&stage, channel);
    char byte;
    int started[2];
    if (pipe(started) == 0 && fork() == 0) {
        close(lifeline[1]);
        _exit(write(started[1], "", 1) != 1 || read(lifeline[0], &byte, 1) != 0);
    }
    _exit(read(started[0], &byte, 1) != 1);
}

static void a_forked_child_keeps_no_lock_and_no_port(void **state)
{
    const struct lgn_driver_config config = test_driver_config();
    const char *channel = stage_udp_channel("");
    int lifeline[2], status = 1;
    assert_ok(pipe(lifeline));
    const pid_t server = fork();
    if (server == 0)
        serve_fork_and_die(&config, channel, lifeline);
    assert_int_equal(waitpid(server, &status, 0), server);
    assert_int_equal(status, 0);

    struct lgn_client *client = NULL;
    assert_fails(lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = config.dir)), -ECONNREFUSED,
                 "died");
    stage_subscribe(stage_start(state, &config), channel);
    close(lifeline[0]);
    close(lifeline[1]);
}

static void every_bell_has_the_drivers_permissions_whoever_claims_it(void **state)
{
    const struct lgn_driver_config config = test_driver_config();
    const mode_t usual = umask(007);
    struct lgn_driver *driver = open_or_fail(&config);
    umask(077);
    int descriptor;
    const int bell = lgn_doorbell_claim(lgn_driver_doorbell(driver), &descriptor);
    umask(usual);
    struct stat status;
    assert_ok(fstat(descriptor, &status));
    assert_int_equal(status.st_mode & 0777, 0660);
    lgn_doorbell_unclaim(lgn_driver_doorbell(driver), bell, descriptor);
    lgn_driver_close(driver);
}

static bool write_setting(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    return file && (fputs(text, file) >= 0) + (fclose(file) == 0) == 2;
}

/* It must come before the first thread. */
static bool enter_mount_namespace(void)
{
    const char *users = stage_text("0 %u 1", getuid());
    const char *groups = stage_text("0 %u 1", getgid());
    if (unshare(CLONE_NEWNS) != 0 && (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 ||
                                      !write_setting("/proc/self/setgroups", "deny") ||
                                      !write_setting("/proc/self/uid_map", users) ||
                                      !write_setting("/proc/self/gid_map", groups)))
        return false;
    return mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

int main(void)
{
    lgn_log_configure(LGN_LOG_OFF, NULL, NULL);
    can_mount = enter_mount_namespace();
    const struct CMUnitTest tests[] = {
        stage_test_configured(a_dead_drivers_directory_is_taken_at_once_and_only_its_files_go),
        stage_test_configured(a_second_driver_is_refused_and_harms_nothing),
        stage_test_configured(a_stock_drivers_directory_is_refused_while_its_heartbeat_is_fresh),
        stage_test_configured(a_stopping_driver_removes_its_logs_and_tells_its_clients),
        cmocka_unit_test(a_bad_setting_is_named),
        cmocka_unit_test(every_bell_has_the_drivers_permissions_whoever_claims_it),
        stage_test_configured(a_forked_child_keeps_no_lock_and_no_port),
        stage_test_configured(
            a_driver_notices_that_its_directory_was_replaced_and_spares_its_successor),
        stage_test_configured(a_driver_restarts_on_full_memory_and_recovers_when_room_returns),
        stage_test_configured(
            a_small_file_system_gets_small_defaults_and_fails_only_what_does_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
