/* Connecting, logging in, the archive's limits and events, and losing the archive. */
#include "system/archive_client/site.h"

#include <signal.h>

#include "archive/auth/users.h"
#include "base/text.h"

#define SAMPLE                                                                                     \
    "aeron.archive.authenticator.supplier=io.aeron.samples.archive.SampleAuthenticatorSupplier"

static struct lgn_bytes bytes_of(const char *text)
{
    return (struct lgn_bytes){text, strlen(text)};
}

static struct lgn_bytes answer_challenge(void *answer, struct lgn_bytes challenge)
{
    assert_true(lgn_span_is((struct lgn_span){challenge.data, challenge.length}, "challenge!"));
    return bytes_of(answer);
}

static int log_in(struct site *site, const char *credentials, char *answer)
{
    struct lgn_archive *archive = NULL;
    const int rc = lgn_archive_connect(
        site->client,
        LGN_ARCHIVE_OPTIONS(.credentials = bytes_of(credentials), .context = answer,
                            .on_challenge = answer ? answer_challenge : NULL),
        &archive);
    if (rc == 0)
        assert_int_equal(lgn_archive_list(archive, NULL, NULL, NULL), 0);
    lgn_archive_close(archive);
    return rc;
}

static void credentials_are_accepted_challenged_or_rejected(void **state)
{
    struct site *site = site_connect(site_start(SAMPLE), "admin:admin");
    assert_ok(log_in(site, "admin:adminC", "admin:CSadmin"));
    assert_fails(log_in(site, "admin:adminC", "admin:wrong"), -EACCES, "rejected the credentials");
    assert_fails(log_in(site, "admin:adminC", NULL), -EACCES, "on_challenge");
    assert_fails(log_in(site, "admin:hunter2", NULL), -EACCES, "rejected the credentials");
    assert_null(strstr(lgn_errmsg(), "hunter2"));
    assert_int_equal(log_in(site, "", NULL), -EACCES);
    site_stop(site);
}

static void a_credentials_file_gives_each_user_a_role(void **state)
{
    if (site_is_stock())
        skip(); /* It has no such file. */
    char path[PATH_MAX];
    char properties[PATH_MAX + 64];
    assert_ok(lgn_path_join(path, test_disk_directory(), "users"));
    assert_ok(lgn_users_add(path, "reader", LGN_ROLE_READ, lgn_span_of("open sesame")));
    lgn_format(properties, sizeof properties, "longeron.credentials.file=%s", path);
    struct site *site = site_connect(site_start(properties), "reader:open sesame");

    assert_int_equal(lgn_archive_list(site->archive, NULL, NULL, NULL), 0);
    assert_fails(lgn_archive_start_recording(site->archive, "aeron:ipc", 1, NULL, NULL), -EPERM,
                 "role record");
    assert_fails(lgn_archive_purge(site->archive, 0), -EPERM, "role admin");
    assert_int_equal(log_in(site, "reader:open barley", NULL), -EACCES);
    assert_ok(lgn_users_add(path, "late", LGN_ROLE_ADMIN, lgn_span_of("x")));
    assert_ok(log_in(site, "late:x", NULL));
    site_stop(site);
}

static void an_archive_that_denies_everything_says_so(void **state)
{
    struct site *site = site_start("aeron.archive.authorisation.service.supplier=DENY_ALL");
    assert_fails(log_in(site, "", NULL), -EPERM, "does not let this user");
    site_stop(site);
}

static void an_absent_or_deaf_archive_is_named(void **state)
{
    struct site *site = site_connect(site_start(""), NULL);
    struct lgn_archive *archive = NULL;
    const char *nobody = site_udp_channel("");
    assert_fails(
        lgn_archive_connect(site->client,
                            LGN_ARCHIVE_OPTIONS(.control_stream_id = 99, .timeout_ns = LGN_SECOND),
                            &archive),
        -ECONNREFUSED, "no archive listens on aeron:ipc, stream 99");
    assert_fails(lgn_archive_connect(
                     site->client,
                     LGN_ARCHIVE_OPTIONS(.control_channel = nobody, .timeout_ns = LGN_SECOND),
                     &archive),
                 -ECONNREFUSED, nobody);
    assert_fails(lgn_archive_connect(site->client,
                                     LGN_ARCHIVE_OPTIONS(.control_channel = "localhost"), &archive),
                 -EINVAL, "\"localhost\" is no address");

    struct lgn_subscription *deaf = NULL;
    assert_ok(lgn_add_subscription(site->client, "aeron:ipc", 98, NULL, &deaf));
    assert_fails(
        lgn_archive_connect(site->client,
                            LGN_ARCHIVE_OPTIONS(.control_stream_id = 98, .timeout_ns = LGN_SECOND),
                            &archive),
        -ETIMEDOUT, "did not answer");
    assert_null(archive);
    site_stop(site);
}

static int poll_by_hand(struct lgn_client *client, struct lgn_request *request)
{
    int rc = 0;
    assert_eventually(lgn_client_poll(client) >= 0 &&
                      (rc = lgn_request_poll(request)) != -EINPROGRESS);
    return rc;
}

static void a_manual_client_can_poll_or_cancel_at_any_step(void **state)
{
    struct site *site = site_connect(site_start(""), NULL);
    const int64_t id = site_record(site, "aeron:ipc", 1, 1);
    struct lgn_client *client = NULL;
    assert_ok(
        lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = site->dir, .flags = LGN_CLIENT_MANUAL)));
    struct lgn_archive *archive = NULL;
    struct lgn_request *request = NULL;
    assert_ok(lgn_archive_connect_async(client, NULL, &archive, &request));
    lgn_request_cancel(request);
    assert_ok(lgn_archive_connect_async(client, NULL, &archive, &request));
    assert_ok(poll_by_hand(client, request));

    struct lgn_replay *replay = NULL;
    for (int polls = 0; !replay; polls++) {
        int rc = -EINPROGRESS;
        assert_ok(lgn_archive_replay_async(archive, id, NULL, &replay, &request));
        for (int i = 0; i < polls && rc == -EINPROGRESS; i++) {
            lgn_archive_wait(archive, LGN_MS);
            rc = lgn_request_poll(request);
        }
        if (rc == -EINPROGRESS)
            lgn_request_cancel(request);
        else if (rc != -EMFILE) /* Replays that were given up linger for a while. */
            assert_ok(rc);
    }
    int64_t next = 0;
    assert_int_equal(site_read(replay, &next, INT64_MAX), -ENODATA);
    assert_int_equal(next, SITE_STRIDE);
    lgn_archive_close(archive);
    lgn_disconnect(client);
    site_stop(site);
}

static void the_archives_limits_are_reported(void **state)
{
    struct site *site = site_connect(
        site_start(
            "aeron.archive.max.concurrent.recordings=1\naeron.archive.max.concurrent.replays=1"),
        NULL);
    struct lgn_recording *recording = NULL;
    assert_ok(
        lgn_archive_record(site->archive, site_publish(site, "aeron:ipc", 1), NULL, &recording));
    assert_fails(
        lgn_archive_record(site->archive, site_publish(site, "aeron:ipc", 2), NULL, &recording),
        -EMFILE, "max.concurrent.recordings");

    const struct lgn_replay_options *follow = LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW);
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(site->archive, 0, follow, &replay));
    assert_fails(lgn_archive_replay(site->archive, 0, follow, &replay), -EMFILE,
                 "max.concurrent.replays");
    site_stop(site);

    site = site_connect(site_start("aeron.archive.low.storage.space.threshold=1000000g"), NULL);
    assert_fails(lgn_archive_start_recording(site->archive, "aeron:ipc", 1, NULL, NULL), -ENOSPC,
                 "disk is full");
    if (!site_is_stock()) /* It has one remedy. */
        assert_ptr_equal(strchr(lgn_errmsg(), ';'), strrchr(lgn_errmsg(), ';'));
    site_stop(site);
}

static void note_event(void *events, const struct lgn_message *message)
{
    struct lgn_recording_event event;
    assert_ok(lgn_recording_event_decode(message, &event));
    if (event.type == LGN_EVENT_STARTED)
        assert_true(
            lgn_span_is((struct lgn_span){event.source.data, event.source.length}, "aeron:ipc"));
    ((struct lgn_recording_event *)events)[event.type] = event;
}

static void recording_events_tell_of_start_progress_and_stop(void **state)
{
    struct site *site =
        site_connect(site_start("aeron.archive.recording.events.enabled=true\naeron.archive."
                                "recording.events.channel=aeron:ipc"),
                     NULL);
    struct lgn_subscription *subscription = NULL;
    assert_ok(lgn_add_subscription(site->client, "aeron:ipc", 30, NULL, &subscription));
    assert_eventually(lgn_next_image(subscription, NULL));
    struct lgn_recording_event events[LGN_EVENT_STOPPED + 1] = {0};

    struct lgn_publication *publication = site_publish(site, "aeron:ipc", 44);
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(site->archive, publication, NULL, &recording));
    const int64_t end = site_offer(publication, 3);
    assert_eventually(lgn_poll(subscription, note_event, events, 10) >= 0 &&
                      events[LGN_EVENT_PROGRESS].position == end);
    assert_int_equal(events[LGN_EVENT_STARTED].stream_id, 44);
    lgn_publication_close(publication);
    assert_eventually(lgn_poll(subscription, note_event, events, 10) >= 0 &&
                      events[LGN_EVENT_STOPPED].position == end);
    site_stop(site);
}

static void lose_the_archive(int signal)
{
    struct site *site = site_connect(site_start(""), NULL);
    struct lgn_publication *publication = site_publish(site, "aeron:ipc", 1);
    struct lgn_recording *recording = NULL;
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_record(site->archive, publication, NULL, &recording));
    const int64_t end = site_offer(publication, 3);
    assert_ok(lgn_archive_replay(site->archive, 0, LGN_REPLAY_OPTIONS(.flags = LGN_REPLAY_FOLLOW),
                                 &replay));
    int64_t next = 0;
    assert_ok(site_read(replay, &next, end));

    site_end_server(site, signal);
    assert_int_equal(site_read(replay, &next, INT64_MAX), -ECONNRESET);
    const int rc = lgn_recording_await(recording, end + 32, LGN_RECORDED, TEST_TIMEOUT_NS);
    assert_true(rc == -ECONNRESET || rc == -EPIPE);
    assert_int_equal(lgn_archive_list(site->archive, NULL, NULL, NULL), -ECONNRESET);
    assert_int_equal(lgn_archive_poll(site->archive), -ECONNRESET);
    assert_int_equal(lgn_archive_wait(site->archive, TEST_TIMEOUT_NS), -ECONNRESET);
    site_stop(site);
}

static void a_stopped_server_ends_every_wait(void **state)
{
    lose_the_archive(SIGTERM);
}

static void a_killed_server_ends_every_wait(void **state)
{
    lose_the_archive(SIGKILL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(credentials_are_accepted_challenged_or_rejected),
        cmocka_unit_test(a_credentials_file_gives_each_user_a_role),
        cmocka_unit_test(an_archive_that_denies_everything_says_so),
        cmocka_unit_test(an_absent_or_deaf_archive_is_named),
        cmocka_unit_test(a_manual_client_can_poll_or_cancel_at_any_step),
        cmocka_unit_test(the_archives_limits_are_reported),
        cmocka_unit_test(recording_events_tell_of_start_progress_and_stop),
        cmocka_unit_test(a_stopped_server_ends_every_wait),
        cmocka_unit_test(a_killed_server_ends_every_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
