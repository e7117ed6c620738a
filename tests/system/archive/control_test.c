#include <inttypes.h>

#include "archive/auth/users.h"
#include "base/text.h"
#include "shm/counter_types.h"
#include "system/archive/bare_session.h"

static int64_t error_count(struct rig *rig)
{
    return rig_counter_value(rig, LGN_TYPE_ARCHIVE_ERRORS);
}

static int64_t session_count(struct rig *rig)
{
    return rig_counter_value(rig, LGN_TYPE_ARCHIVE_CONTROL_SESSIONS);
}

static void a_client_connects_over_udp_and_its_session_ends_with_it(void **state)
{
    struct rig *rig = rig_start(state);
    struct lgn_archive *remote;
    assert_ok(lgn_archive_connect(
        rig->client, LGN_ARCHIVE_OPTIONS(.control_channel = rig->server.control_channel), &remote));
    assert_int_equal(lgn_archive_id(remote), lgn_archive_server_id(rig->server.archive));
    assert_int_equal(session_count(rig), 2);
    lgn_archive_close(remote);
    assert_eventually(session_count(rig) == 1);
    assert_int_equal(error_count(rig), 0);
}

static void a_session_ends_with_its_image_but_its_recording_goes_on(void **state)
{
    struct rig *rig = rig_start(state);
    struct bare_session session;
    bare_connect(&session, rig);
    bare_ask(&session, BARE(START_RECORDING, .stream_id = 5, .channel = lgn_span_of(RIG_IPC)));
    lgn_publication_close(session.requests);
    assert_eventually(session_count(rig) == 1);

    const int64_t position = rig_publish(rig_publication(rig, RIG_IPC, 5), 0, 500);
    assert_eventually(rig_position(rig, 0, LGN_POSITION_ACTIVE) == position);
}

static void the_older_connect_request_is_accepted(void **state)
{
    struct rig *rig = rig_start(state);
    struct bare_session session;
    const struct lgn_archive_message answer =
        bare_try_connect(&session, rig, BARE(OLD_CONNECT, .version = 0x010500));
    assert_int_equal(answer.code, LGN_RESPONSE_OK);
    assert_int_equal(answer.relevant_id, answer.control_session_id);
    assert_int_equal(answer.version, LGN_ARCHIVE_PROTOCOL);
    /* The very next message is the answer: a stock client is not sent our hello. */
    assert_int_equal(bare_ask(&session, BARE(ARCHIVE_ID)), lgn_archive_id(rig->archive));
}

static void another_major_version_is_refused(void **state)
{
    struct rig *rig = rig_start(state);
    struct bare_session session;
    const struct lgn_archive_message answer =
        bare_try_connect(&session, rig, BARE(CONNECT, .version = 0x020000));
    assert_int_equal(answer.code, LGN_RESPONSE_ERROR);
    assert_int_equal(answer.relevant_id, answer.control_session_id);
}

static void a_session_beyond_the_limit_is_told_so(void **state)
{
    ((struct rig *)*state)->server.config.max_sessions = 1;
    struct rig *rig = rig_start(state);
    struct lgn_archive *second;
    assert_fails(lgn_archive_connect(rig->client, NULL, &second), -EREMOTEIO,
                 "longeron.max.control.sessions");
    assert_eventually(session_count(rig) == 1);
}

static void another_clients_session_id_is_dropped_and_counted(void **state)
{
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 1);
    struct bare_session owner, other;
    bare_connect(&owner, rig);
    bare_connect(&other, rig);
    bare_ask(&owner, BARE(ARCHIVE_ID));

    bare_send(&other, BARE(PURGE_RECORDING, .control_session_id = owner.id, .correlation_id = 99,
                           .recording_id = recording.id));
    bare_send(&other, BARE(CLOSE_SESSION, .control_session_id = owner.id));

    /* Each session's next message is the answer to its own request. */
    bare_ask(&other, BARE(ARCHIVE_ID));
    assert_int_equal(bare_ask(&owner, BARE(STOP_POSITION, .recording_id = recording.id)),
                     recording.position);
    assert_int_equal(error_count(rig), 2);
}

static void a_malformed_request_gets_an_error_and_the_session_goes_on(void **state)
{
    struct rig *rig = rig_start(state);
    struct bare_session session;
    bare_connect(&session, rig);
    const struct lgn_archive_message request =
        BARE(START_RECORDING, .control_session_id = session.id, .correlation_id = 99,
             .channel = lgn_span_of(RIG_IPC));
    uint8_t bytes[256];
    const ssize_t length = lgn_archive_encode(&request, bytes, sizeof bytes);
    assert_ok(lgn_offer(session.requests, "no archive message", 18));
    assert_ok(lgn_offer(session.requests, bytes, length - 3));

    const struct lgn_archive_message answer = bare_receive(&session);
    assert_int_equal(answer.correlation_id, 99);
    assert_int_equal(answer.code, LGN_RESPONSE_ERROR);
    assert_int_equal(error_count(rig), 2);

    const struct lgn_span bad = lgn_span_of("aeron:carrier-pigeon");
    bare_refused(&session, BARE(START_RECORDING, .channel = bad), LGN_ARC_ERROR_GENERIC);
    bare_refused(&session, BARE(STOP_CHANNEL, .channel = bad), LGN_ARC_ERROR_GENERIC);
    bare_refused(&session, BARE(REPLICATE, .channel = bad, .destination_id = -1),
                 LGN_ARC_ERROR_GENERIC);
    assert_int_equal(lgn_archive_list_subscriptions(rig->archive, NULL, NULL, NULL), 0);
}

/* Long channels make a listing of these many times the size of the response channel's window. */
enum { MANY = 60, ALIAS_LENGTH = 2000 };

static void record_many(struct rig *rig)
{
    char channel[ALIAS_LENGTH + 64];
    lgn_format(channel, sizeof channel, "aeron:ipc?alias=%0*d", ALIAS_LENGTH, 0);
    assert_ok(lgn_archive_start_recording(rig->archive, channel, 5, NULL, NULL));
    for (int i = 0; i < MANY; i++)
        rig_publication(rig, RIG_IPC, 5);
    for (int i = 0; i < MANY; i++)
        rig_signal(rig, LGN_SIGNAL_START);
}

static void a_listing_under_back_pressure_gives_each_descriptor_once_in_order(void **state)
{
    struct rig *rig = rig_start(state);
    record_many(rig);
    struct bare_session session;
    bare_connect(&session, rig);
    const int64_t listing = bare_send(&session, BARE(LIST_RECORDINGS, .count = INT32_MAX));
    assert_int_equal(bare_receive(&session).recording_id, 0);

    /* The listing is stuck behind the unread window while the catalog changes under it. */
    const int64_t second = bare_send(&session, BARE(LIST_RECORDING, .recording_id = 0));
    assert_ok(lgn_archive_stop_recording(rig->archive, MANY - 2));
    assert_ok(lgn_archive_purge(rig->archive, MANY - 2));

    int64_t expected = 1;
    bool refused = false;
    struct lgn_archive_message message;
    while ((message = bare_receive(&session)).code != LGN_RESPONSE_RECORDING_UNKNOWN) {
        if (message.correlation_id == second) {
            assert_int_equal(message.relevant_id, LGN_ARC_ERROR_ACTIVE_LISTING);
            refused = true;
            continue;
        }
        assert_int_equal(message.correlation_id, listing);
        assert_int_equal(message.recording_id, expected);
        expected += expected == MANY - 3 ? 2 : 1;
    }
    assert_true(refused);
    assert_int_equal(expected, MANY);
    assert_int_equal(message.relevant_id, MANY);
}

static void a_client_that_stops_reading_loses_only_its_own_session(void **state)
{
    ((struct rig *)*state)->server.config.max_queued_bytes = 4096;
    struct rig *rig = rig_start(state);
    struct bare_session session;
    bare_connect(&session, rig);
    for (int i = 0; i < 2000; i++)
        bare_send(&session, BARE(ARCHIVE_ID));
    assert_eventually(session_count(rig) == 1);
    assert_int_equal(lgn_archive_list(rig->archive, NULL, NULL, NULL), 0);
}

static void a_stalled_session_ends_after_the_connect_timeout(void **state)
{
    ((struct rig *)*state)->server.config.connect_timeout_ns = LGN_SECOND;
    struct rig *rig = rig_start(state);
    struct bare_session session;
    bare_connect(&session, rig);
    for (int i = 0; i < 1000; i++)
        bare_send(&session, BARE(ARCHIVE_ID));
    assert_eventually(session_count(rig) == 1);
    assert_int_equal(error_count(rig), 1);
}

static void expect_terminator(struct bare_session *session, enum lgn_response_code code,
                              int64_t relevant_id)
{
    const struct lgn_archive_message message = bare_receive(session);
    assert_int_equal(message.code, code);
    assert_int_equal(message.relevant_id, relevant_id);
}

static void listings_match_and_end_as_the_protocol_says(void **state)
{
    struct rig *rig = rig_start(state);
    rig_recorded(rig, 1);
    const struct rig_recording second = rig_record(rig, RIG_IPC "|alias=needle");
    const struct lgn_span needle = lgn_span_of("needle");
    struct bare_session session;
    bare_connect(&session, rig);

    bare_send(&session, BARE(LIST_RECORDINGS, .count = 1)); /* Nothing follows a full count. */
    assert_int_equal(bare_receive(&session).recording_id, 0);
    bare_send(&session, BARE(LIST_RECORDINGS, .recording_id = 9, .count = 1));
    expect_terminator(&session, LGN_RESPONSE_RECORDING_UNKNOWN, 9);
    bare_send(&session, BARE(LIST_RECORDING, .recording_id = 7));
    expect_terminator(&session, LGN_RESPONSE_RECORDING_UNKNOWN, 7);

    bare_send(&session,
              BARE(LIST_MATCHING, .count = 9, .stream_id = second.stream_id, .channel = needle));
    assert_int_equal(bare_receive(&session).recording_id, 1);
    expect_terminator(&session, LGN_RESPONSE_RECORDING_UNKNOWN, 2);

    bare_send(&session, BARE(LIST_SUBSCRIPTIONS, .count = 9, .channel = needle));
    assert_int_equal(bare_receive(&session).stream_id, second.stream_id);
    expect_terminator(&session, LGN_RESPONSE_SUBSCRIPTION_UNKNOWN, 0);
    bare_send(&session, BARE(LIST_SUBSCRIPTIONS, .index = 1, .count = 9));
    expect_terminator(&session, LGN_RESPONSE_SUBSCRIPTION_UNKNOWN, 0);

    struct lgn_archive_message find =
        BARE(FIND_LAST, .stream_id = second.stream_id, .channel = needle,
             .session_id = lgn_publication_info(second.publication)->session_id);
    assert_int_equal(bare_ask(&session, find), 1);
    find.recording_id = 2;
    assert_int_equal(bare_ask(&session, find), -1);
    find.recording_id = -1;
    bare_refused(&session, find, LGN_ARC_ERROR_UNKNOWN_RECORDING);
}

enum { LIMIT = 3, CROWD = 8 };

/* Sends the requests while the archive is paused, so that it meets them together. Returns how many
 * were granted; the rest must be refused with `error`. */
static int send_together(struct rig *rig, struct bare_session *session,
                         struct lgn_archive_message request, enum lgn_archive_error error)
{
    archive_fixture_pause(&rig->server);
    for (int i = 0; i < CROWD; i++, request.stream_id++)
        bare_send(session, request);
    archive_fixture_resume(&rig->server);

    int granted = 0;
    for (int answers = 0; answers < CROWD;) {
        const struct lgn_archive_message message = bare_receive(session);
        answers += message.type == LGN_ARC_RESPONSE;
        granted += message.code == LGN_RESPONSE_OK;
        if (message.code == LGN_RESPONSE_ERROR)
            assert_true(message.relevant_id == error ||
                        message.relevant_id == LGN_ARC_ERROR_GENERIC);
    }
    return granted;
}

static void recordings_being_set_up_count_and_failures_release_their_places(void **state)
{
    ((struct rig *)*state)->server.config.max_recordings = LIMIT;
    struct rig *rig = rig_start(state);
    struct bare_session session;
    bare_connect(&session, rig);
    for (int i = 0; i < CROWD; i++)
        rig_publication(rig, RIG_IPC, 100 + i);

    /* The driver refuses these, after the archive has given them places. */
    struct lgn_archive_message start = BARE(START_RECORDING, .stream_id = 100, .remote = 1,
                                            .channel = lgn_span_of("aeron:udp?endpoint=no-port"));
    assert_int_equal(send_together(rig, &session, start, LGN_ARC_ERROR_MAX_RECORDINGS), 0);

    start.channel = lgn_span_of(RIG_IPC);
    assert_int_equal(send_together(rig, &session, start, LGN_ARC_ERROR_MAX_RECORDINGS), LIMIT);
    assert_eventually(lgn_archive_list(rig->archive, NULL, NULL, NULL) == LIMIT);
    assert_fails(lgn_archive_start_recording(rig->archive, RIG_IPC, 5, NULL, NULL), -EMFILE,
                 "limit of 3 recordings");

    assert_ok(lgn_archive_stop_recording(rig->archive, 0));
    assert_eventually(rig_position(rig, 0, LGN_POSITION_STOP) == 0);
    assert_ok(lgn_archive_start_recording(rig->archive, RIG_IPC, 5, NULL, NULL));
}

static void replays_being_set_up_count_and_failures_release_their_places(void **state)
{
    ((struct rig *)*state)->server.config.max_replays = LIMIT;
    struct rig *rig = rig_start(state);
    const struct rig_recording recording = rig_recorded(rig, 10);
    struct bare_session session;
    bare_connect(&session, rig);

    struct lgn_archive_message replay = bare_replay(recording.id);
    replay.channel = lgn_span_of("aeron:udp?endpoint=no-port");
    assert_int_equal(send_together(rig, &session, replay, LGN_ARC_ERROR_MAX_REPLAYS), 0);

    replay = bare_replay(recording.id);
    assert_int_equal(send_together(rig, &session, replay, LGN_ARC_ERROR_MAX_REPLAYS), LIMIT);
    assert_int_equal(rig_counter_value(rig, LGN_TYPE_ARCHIVE_REPLAYS), LIMIT);
    bare_refused(&session, replay, LGN_ARC_ERROR_MAX_REPLAYS);

    bare_ask(&session, BARE(STOP_ALL_REPLAYS, .recording_id = -1));
    rig_expect_replay(rig, recording.id, recording.stream_id, NULL, 0, 10);
}

static void with_credentials_a_session_may_do_only_what_its_role_allows(void **state)
{
    struct rig *rig = *state;
    static char users[PATH_MAX];
    assert_ok(lgn_path_join(users, test_disk_directory(), "users"));
    assert_ok(lgn_users_add(users, "ann", LGN_ROLE_READ, lgn_span_of("sesame")));
    rig->server.config.credentials_file = users;
    archive_fixture_start(&rig->server);
    rig->client = archive_fixture_connect(&rig->server);

    struct bare_session session;
    struct lgn_archive_message connect = BARE(OLD_CONNECT, .version = LGN_ARCHIVE_PROTOCOL);
    assert_int_equal(bare_try_connect(&session, rig, connect).relevant_id,
                     LGN_ARC_ERROR_AUTHENTICATION_REJECTED);
    connect.type = LGN_ARC_CONNECT;
    connect.credentials = lgn_span_of("ann:barley");
    assert_int_equal(bare_try_connect(&session, rig, connect).relevant_id,
                     LGN_ARC_ERROR_AUTHENTICATION_REJECTED);
    bare_send(&session, BARE(START_RECORDING, .stream_id = 5, .channel = lgn_span_of(RIG_IPC)));

    connect.credentials = lgn_span_of("ann:sesame");
    assert_int_equal(bare_try_connect(&session, rig, connect).code, LGN_RESPONSE_OK);
    bare_refused(&session, BARE(START_RECORDING, .stream_id = 5, .channel = lgn_span_of(RIG_IPC)),
                 LGN_ARC_ERROR_UNAUTHORISED_ACTION);
    bare_send(&session, BARE(LIST_SUBSCRIPTIONS, .count = 9));
    expect_terminator(&session, LGN_RESPONSE_SUBSCRIPTION_UNKNOWN, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_client_connects_over_udp_and_its_session_ends_with_it),
        rig_test(a_session_ends_with_its_image_but_its_recording_goes_on),
        rig_test(the_older_connect_request_is_accepted),
        rig_test(another_major_version_is_refused),
        rig_test(a_session_beyond_the_limit_is_told_so),
        rig_test(another_clients_session_id_is_dropped_and_counted),
        rig_test(a_malformed_request_gets_an_error_and_the_session_goes_on),
        rig_test(a_listing_under_back_pressure_gives_each_descriptor_once_in_order),
        rig_test(a_client_that_stops_reading_loses_only_its_own_session),
        rig_test(a_stalled_session_ends_after_the_connect_timeout),
        rig_test(listings_match_and_end_as_the_protocol_says),
        rig_test(recordings_being_set_up_count_and_failures_release_their_places),
        rig_test(replays_being_set_up_count_and_failures_release_their_places),
        rig_test(with_credentials_a_session_may_do_only_what_its_role_allows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
