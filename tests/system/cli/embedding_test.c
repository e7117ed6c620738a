#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include <longeron/archive.h>
#include <longeron/server.h>

static char dir[PATH_MAX], archive_dir[PATH_MAX];

static int choose_directories(void **state)
{
    lgn_format(dir, sizeof dir, "dir=%s", test_memory_directory());
    lgn_format(archive_dir, sizeof archive_dir, "aeron.archive.dir=%s", test_disk_directory());
    return 0;
}

#define START(server, ...)                                                                         \
    lgn_server_start(server, LGN_SERVER_OPTIONS(.settings = LGN_SETTINGS(                          \
                                                    dir, archive_dir, "control-enabled=false",     \
                                                    "ipc-term-length=64k", __VA_ARGS__)))

static void a_recording_outlasts_the_server_that_made_it(void **state)
{
    int64_t position = 0;
    for (int run = 0; run < 2; run++) {
        struct lgn_server *server;
        struct lgn_client *client;
        struct lgn_archive *archive;
        assert_ok(START(&server, "segment-length=64k"));
        assert_ok(lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = lgn_server_dir(server))));
        assert_ok(lgn_archive_connect(client, NULL, &archive));
        if (run == 0) {
            struct lgn_publication *publication;
            struct lgn_recording *recording;
            assert_ok(lgn_add_exclusive_publication(client, "aeron:ipc", 1, &publication));
            assert_int_equal(lgn_publication_info(publication)->term_length, 64 * 1024);
            assert_ok(lgn_archive_record(archive, publication, NULL, &recording));
            assert_eventually((position = lgn_offer(publication, "tick", 4)) > 0);
        } else {
            int64_t stop;
            assert_ok(lgn_archive_position(archive, 0, LGN_POSITION_STOP, &stop));
            assert_int_equal(stop, position);
        }
        lgn_archive_close(archive);
        lgn_disconnect(client);
        assert_ok(lgn_server_stop(server));
    }
}

static void wrong_settings_and_a_second_server_are_refused(void **state)
{
    struct lgn_server *server, *second;
    assert_fails(START(&server, "term-lenght=1m"), -EINVAL, "the nearest is term-length");
    assert_fails(START(&server, "aeron.mtu=8k"), -EINVAL, "aeron.mtu is not a setting");
    assert_fails(START(&server, "sparse"), -EINVAL, "name=value");
    assert_fails(START(&server, "sync=sometimes"), -EINVAL, "interval, always, never");
    assert_null(server);

    assert_ok(START(&server, "only=driver"));
    assert_fails(START(&second, "only=driver"), -EBUSY, lgn_server_dir(server));
    assert_ok(lgn_server_stop(server));
    assert_ok(lgn_server_stop(NULL));
}

static void a_file_counts_and_the_environment_only_if_asked(void **state)
{
    char path[PATH_MAX];
    assert_ok(lgn_path_join(path, test_disk_directory(), "server.properties"));
    FILE *file = fopen(path, "w");
    assert_true(fputs("longeron.only=driver\naeron.driver.termination.validator=allow", file) >= 0);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(setenv("AERON_MTU_LENGTH", "wrong", 1), 0);

    struct lgn_server *server;
    struct lgn_server_options *options =
        LGN_SERVER_OPTIONS(.settings = LGN_SETTINGS(dir), .config_file = path,
                           .flags = LGN_SERVER_ENVIRONMENT);
    assert_fails(lgn_server_start(&server, options), -EINVAL, "AERON_MTU_LENGTH");
    options->flags = 0;
    assert_ok(lgn_server_start(&server, options));
    assert_ok(lgn_server_status(server));
    assert_ok(lgn_terminate_driver(lgn_server_dir(server), NULL, 0));
    assert_eventually(lgn_server_status(server) == -ESHUTDOWN);
    assert_ok(lgn_server_stop(server));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_recording_outlasts_the_server_that_made_it, choose_directories),
        cmocka_unit_test_setup(wrong_settings_and_a_second_server_are_refused, choose_directories),
        cmocka_unit_test_setup(a_file_counts_and_the_environment_only_if_asked, choose_directories),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
