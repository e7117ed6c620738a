/* What URIs mean: sharing, tags, ports, destinations, responses, and the ones that are refused. */
#include "base/log.h"
#include "base/text.h"
#include "system/driver/traffic.h"

static void assert_refused(const struct stage *stage, bool publish, const char *channel,
                           const char *words)
{
    struct lgn_publication *publication = NULL;
    struct lgn_subscription *subscription = NULL;
    const int rc =
        publish ? lgn_add_publication(stage->client, channel, TRAFFIC_STREAM, &publication)
                : lgn_add_subscription(stage->client, channel, TRAFFIC_STREAM, NULL, &subscription);
    if (rc >= 0)
        fail_msg("%s was accepted", channel);
    assert_mentions(lgn_errmsg(), words);
}

static void a_bad_publication_is_refused_by_name_and_leaves_nothing(void **state)
{
    static const char *const cases[][2] = {
        {"aeron:udp", "endpoint=HOST:PORT"},
        {"aeron:udp?endpoint=127.0.0.1", "endpoint"},
        {"aeron:udp?endpoint=127.0.0.1:0", "port 0"},
        {"aeron:udp?control=127.0.0.1:0", "control-mode"},
        {"aeron:udp?control-mode=dynamic", "needs control"},
        {"aeron:udp?control-mode=sideways", "sideways"},
        {"aeron:udp?tags=99", "tag"},
        {"aeron:udp?tags=x", "tags"},
        {"aeron:udp?control-mode=manual|fc=fastest", "fastest"},
        {"aeron:udp?control-mode=manual|mtu=8k|so-sndbuf=4k", "so-sndbuf"},
        {"aeron:udp?control-mode=response|control=127.0.0.1:0", "response-correlation-id"},
        {"aeron-spy:aeron:udp?control-mode=manual", "spy"},
        {"aeron:udp?control-mode=manual|ats=true", "plain text"},
        {"aeron:ipc?term-length=100k", "term-length"},
        {"aeron:ipc?mtu=100", "mtu"},
        {"aeron:udp?control-mode=manual|mtu=16k", "term-length"},
        {"aeron:ipc?pub-wnd=1m", "pub-wnd"},
        {"aeron:ipc?term-id=1", "all of"},
        {"aeron:ipc?init-term-id=2|term-id=1|term-offset=0", "before"},
        {"aeron:ipc?init-term-id=1|term-id=1|term-offset=8", "term-offset"},
        {"aeron:ipc?session-id=tag:5", "entity tag 5"},
        {"aeron:ipc?linger=soon", "linger"},
        {"aeron:udp?control-mode=manual|response-correlation-id=12345", "no subscription"},
    };
    struct stage *stage = *state;
    for (size_t i = 0; i < LGN_COUNT_OF(cases); i++)
        assert_refused(stage, true, cases[i][0], cases[i][1]);
    assert_true(stage_has_logged(stage, "fc=fastest"));
    assert_eventually(stage_counter_count(stage, LGN_TYPE_SND_CHANNEL) == 0);
    assert_int_equal(stage_log_file_count(stage), 0);
}

static void a_bad_subscription_is_refused_by_name(void **state)
{
    assert_refused(*state, false, "aeron:udp?control=127.0.0.1:0", "port 0");
    assert_refused(*state, false, "aeron:ipc?session-id=tag:1", "session-id");
    assert_refused(*state, false, stage_udp_channel("|ats=true"), "plain text");
    stage_subscribe(*state, stage_udp_channel("|ats=false"));
    struct lgn_subscription *manual = stage_subscribe(*state, "aeron:udp?control-mode=manual");
    assert_fails(lgn_subscription_add_destination(manual, stage_udp_channel("|ats=true")), -EINVAL,
                 "plain text");
    assert_refused(*state, false, stage_udp_channel("|rcv-wnd=32k|so-rcvbuf=16k"), "so-rcvbuf");

    const int port = test_free_port();
    const char *channel = stage_text("aeron:udp?endpoint=127.0.0.1:%d|so-rcvbuf=128k", port);
    stage_subscribe(*state, channel);
    assert_refused(*state, false, stage_text("%s|reliable=false", channel), "reliable");
    assert_refused(*state, false, stage_text("%s|so-rcvbuf=64k", channel), "so-rcvbuf");
    assert_refused(*state, false, stage_text("aeron:udp?endpoint=localhost:%d", port), "in use");
}

static void what_either_stock_driver_takes_carries_a_stream(void **state)
{
    static const char *const udp[] = {
        "|fc=min",
        "|fc=tagged,g:1/3",
        "|fc=fastest",
        "|",
        "|unfinished",
        "|cc=vegas",
        "|group=maybe",
        "|ttl=far",
        "|eos=nope",
        "|control-mode=none",
        "|alias=|ssc=no",
        "|mtu=2k",
        "|nak-delay=10us",
        "|linger=1ms|interface={lo}",
        "|mtu=|session-id=|control=",
        "|session-id=0x40|gtag=0x7",
        "|linger=-1|nak-delay=-1",
        "|stream-id=5",
    };
    static const char *const ipc[] = {"aeron:ipc?", "aeron:ipc?mtu=16k", "aeron:ipc?stream-id=5",
                                      "aeron:ipc?sparse=maybe",
                                      "aeron:ipc?response-correlation-id=12345"};
    for (size_t i = 0; i < LGN_COUNT_OF(udp) + LGN_COUNT_OF(ipc); i++) {
        const char *channel =
            i < LGN_COUNT_OF(udp) ? stage_udp_channel(udp[i]) : ipc[i - LGN_COUNT_OF(udp)];
        struct traffic_reader reader = {.subscription = stage_subscribe(*state, channel)};
        struct lgn_publication *publication = stage_publish_exclusive(*state, channel);
        traffic_run(publication, 0, 100, &reader, 1);
        lgn_subscription_close(reader.subscription);
        lgn_publication_revoke(publication);
    }
    stage_publish(*state, stage_udp_channel("|gtag=x|rcv-wnd=x"));
    stage_subscribe(*state, stage_udp_channel("|term-id=1|mtu=x"));
}

/* Two that disagree on `reliable` clash, which shows how each word was taken. */
static void a_slip_in_reliable_does_not_make_a_stream_lossy(void **state)
{
    const char *channel = stage_udp_channel("");
    stage_subscribe(*state, channel);
    stage_subscribe(*state, stage_text("%s|reliable=yes", channel));
    assert_refused(*state, false, stage_text("%s|reliable=off", channel), "reliable");
}

static _Atomic int warnings;

static void count_warning(void *context, enum lgn_log_level level, const char *text)
{
    warnings += strstr(text, "\"term-lenght\"") && strstr(text, "\"term-length\"");
}

static void an_unknown_parameter_is_warned_about_once(void **state)
{
    stage_publish(*state, "aeron:ipc?term-lenght=1m");
    stage_publish(*state, "aeron:ipc?term-lenght=1m");
    assert_int_equal(warnings, 1);
}

static void concurrent_publications_share_a_log_and_exclusive_ones_do_not(void **state)
{
    struct stage *stage = *state;
    struct lgn_publication *first = stage_publish(stage, "aeron:ipc?term-length=128k|session-id=5");
    struct lgn_publication *second = stage_publish(stage, "aeron:ipc");
    assert_int_equal(lgn_publication_info(second)->term_length, 128 * LGN_KIB);
    assert_int_equal(lgn_publication_info(second)->session_id, 5);
    assert_refused(stage, true, "aeron:ipc?term-length=64k", "different term-length");

    struct lgn_publication *other = NULL;
    assert_fails(lgn_add_exclusive_publication(stage->client, "aeron:ipc?session-id=5",
                                               TRAFFIC_STREAM, &other),
                 -EINVAL, "clashing");
    assert_int_not_equal(
        lgn_publication_info(stage_publish_exclusive(stage, "aeron:ipc"))->session_id, 5);
    assert_int_equal(stage_log_file_count(stage), 2);

    struct traffic_reader reader = {.subscription =
                                        stage_subscribe(stage, "aeron:ipc?session-id=5")};
    traffic_run(first, 0, 10, &reader, 1);
    lgn_publication_close(first);
    traffic_run(second, 10, 20, &reader, 1);
    assert_int_equal(stage_image_count(reader.subscription), 1);
}

static void clients_that_add_at_the_same_moment_share_one_log(void **state)
{
    struct stage *stage = *state;
    struct lgn_client *clients[] = {stage->client, test_driver_connect(stage->driver)};
    struct lgn_publication *publications[2];
    struct lgn_request *requests[2];
    for (int i = 0; i < 2; i++)
        assert_ok(lgn_add_publication_async(clients[i], "aeron:ipc?term-length=4m", 1,
                                            &publications[i], &requests[i]));
    for (int i = 0; i < 2; i++)
        assert_ok(lgn_request_await(requests[i]));
    assert_int_equal(stage_log_file_count(stage), 1);
    lgn_disconnect(clients[1]);
}

static const char *address_of(const struct lgn_subscription *subscription)
{
    char address[64];
    assert_ok(lgn_subscription_address(subscription, address, sizeof address));
    return stage_text("%s", address);
}

static void tags_reach_a_socket_and_a_session_without_an_address(void **state)
{
    struct traffic_reader readers[] = {
        {.subscription = stage_subscribe(*state, "aeron:udp?endpoint=127.0.0.1:0|tags=1")},
        {.subscription = stage_subscribe(*state, "aeron:udp?tags=1")},
        {.subscription = stage_subscribe(*state, "aeron-spy:aeron:udp?tags=2")}};
    const char *address = address_of(readers[0].subscription);
    struct lgn_publication *publication =
        stage_publish(*state, stage_text("aeron:udp?endpoint=%s|tags=2,3|mtu=2k", address));
    traffic_run(publication, 0, 100, readers, 3);

    const struct lgn_publication_info *twin =
        lgn_publication_info(stage_publish(*state, stage_udp_channel("|session-id=tag:3")));
    assert_int_equal(twin->session_id, lgn_publication_info(publication)->session_id);
    assert_int_equal(twin->mtu, 2048);
    assert_refused(*state, true, "aeron:ipc?tags=4,3", "entity tag 3 is in use");
    assert_refused(*state, false, stage_udp_channel("|tags=1"), "channel tag 1");
    assert_string_not_equal(address_of(stage_subscribe(*state, "aeron:udp?endpoint=127.0.0.1:0")),
                            address);
}

static void port_zero_is_taken_from_the_configured_range(void **state)
{
    const int port = test_free_port();
    char range[32];
    lgn_format(range, sizeof range, "%d %d", port, port);
    struct lgn_driver_config config = test_driver_config();
    config.receiver_port_range = range;
    struct stage *stage = stage_start(state, &config);
    assert_string_equal(address_of(stage_subscribe(stage, "aeron:udp?endpoint=127.0.0.1:0")),
                        stage_text("127.0.0.1:%d", port));
    assert_refused(stage, false, "aeron:udp?endpoint=127.0.0.1:0", "all taken");
}

static void manual_destinations_come_and_go(void **state)
{
    const char *channels[] = {stage_udp_channel(""), stage_udp_channel("")};
    struct traffic_reader readers[] = {{.subscription = stage_subscribe(*state, channels[0])},
                                       {.subscription = stage_subscribe(*state, channels[1])}};
    struct lgn_publication *publication =
        stage_publish(*state, "aeron:udp?control-mode=manual|fc=min,g:/2");
    int64_t id = 0;
    assert_ok(lgn_publication_add_destination(publication, channels[0], NULL));
    assert_ok(lgn_publication_add_destination(publication, channels[1], &id));
    traffic_run(publication, 0, 2000, readers, 2);
    assert_int_equal(stage_counter_value(*state, LGN_TYPE_DESTINATIONS), 2);

    assert_ok(lgn_publication_remove_destination(publication, NULL, id));
    assert_ok(lgn_publication_remove_destination(publication, channels[0], 0));
    assert_eventually(stage_counter_value(*state, LGN_TYPE_DESTINATIONS) == 0);
    assert_fails(lgn_publication_add_destination(publication, stage_udp_channel("|mtu=2k"), NULL),
                 -EINVAL, "mtu");
    assert_fails(
        lgn_publication_add_destination(stage_publish(*state, channels[0]), channels[1], NULL),
        -EINVAL, "control-mode=manual");
}

static void removing_a_destination_by_a_negative_id_removes_nothing(void **state)
{
    const char *channel = stage_udp_channel("");
    struct traffic_reader reader = {.subscription = stage_subscribe(*state, channel)};
    struct lgn_publication *publication = stage_publish(*state, "aeron:udp?control-mode=manual");
    int64_t id = 0;
    assert_ok(lgn_publication_add_destination(publication, channel, &id));
    traffic_run(publication, 0, 10, &reader, 1);

    const int64_t strangers[] = {-1, -id, INT64_MIN};
    for (size_t i = 0; i < LGN_COUNT_OF(strangers); i++)
        assert_ok(lgn_publication_remove_destination(publication, NULL, strangers[i]));
    traffic_run(publication, 10, 200, &reader, 1);
    assert_int_equal(stage_counter_value(*state, LGN_TYPE_DESTINATIONS), 1);
}

static void dynamic_destinations_find_the_publisher(void **state)
{
    const int port = test_free_port();
    struct lgn_publication *publication = stage_publish(
        *state,
        stage_text("aeron:udp?control=127.0.0.1:%d|control-mode=dynamic|fc=tagged,g:9/2", port));
    const char *channel =
        stage_text("aeron:udp?endpoint=127.0.0.1:0|control=127.0.0.1:%d|gtag=9", port);
    struct traffic_reader readers[] = {{.subscription = stage_subscribe(*state, channel)},
                                       {.subscription = stage_subscribe(*state, channel)}};
    traffic_run(publication, 0, 2000, readers, 2);
    assert_int_equal(stage_counter_value(*state, LGN_TYPE_FLOW_RECEIVERS), 2);
}

static void a_subscription_merges_its_destinations_into_one_image(void **state)
{
    const char *channels[] = {stage_udp_channel(""), stage_udp_channel("")};
    struct traffic_reader reader = {.subscription =
                                        stage_subscribe(*state, "aeron:udp?control-mode=manual")};
    struct lgn_publication *publication = stage_publish(*state, "aeron:udp?control-mode=manual");
    for (int i = 0; i < 2; i++) {
        assert_ok(lgn_subscription_add_destination(reader.subscription, channels[i]));
        assert_ok(lgn_publication_add_destination(publication, channels[i], NULL));
    }
    traffic_run(publication, 0, 2000, &reader, 1);
    struct lgn_image *image = stage_await_image(reader.subscription);
    assert_eventually(lgn_image_transport_count(image) == 2);

    assert_ok(lgn_subscription_remove_destination(reader.subscription, channels[0]));
    traffic_run(publication, 2000, 4000, &reader, 1);
    assert_int_equal(lgn_image_transport_count(image), 1);

    stage_publish(*state, "aeron:ipc");
    assert_ok(lgn_subscription_add_destination(reader.subscription, "aeron:ipc"));
    assert_eventually(stage_image_count(reader.subscription) == 2);
    assert_ok(lgn_subscription_remove_destination(reader.subscription, "aeron:ipc"));
    assert_eventually(stage_image_count(reader.subscription) == 1);
}

/* Both channels end in "?" or "|". */
static void answers_each_requester_alone(struct stage *stage, const char *requests,
                                         const char *responses)
{
    enum { REQUEST_STREAM = 7 };
    struct lgn_subscription *server = NULL;
    assert_ok(lgn_add_subscription(stage->client, stage_text("%salias=in", requests),
                                   REQUEST_STREAM, NULL, &server));
    struct traffic_reader readers[2] = {{.next = 0}, {.next = 500}};
    struct lgn_image *image = NULL;
    for (int i = 0; i < 2; i++) {
        readers[i].subscription =
            stage_subscribe(stage, stage_text("%scontrol-mode=response", responses));
        struct lgn_publication *request = NULL;
        assert_ok(lgn_add_exclusive_publication(
            stage->client,
            stage_text("%sresponse-correlation-id=%lld", requests,
                       (long long)lgn_subscription_id(readers[i].subscription)),
            REQUEST_STREAM, &request));
        assert_eventually(stage_image_count(server) == i + 1);
        for (image = lgn_next_image(server, NULL);
             lgn_image_info(image)->session_id != lgn_publication_info(request)->session_id;)
            image = lgn_next_image(server, image);
        struct lgn_publication *response = stage_publish(
            stage, stage_text("%scontrol-mode=response|response-correlation-id=%lld", responses,
                              (long long)lgn_image_info(image)->correlation_id));
        traffic_run(response, 500 * i, 500 * (i + 1), &readers[i], 1);
    }
    assert_int_equal(stage_image_count(readers[0].subscription), 1);
    assert_int_equal(traffic_read(&readers[0]), 500);
}

static void a_response_reaches_only_its_requester(void **state)
{
    answers_each_requester_alone(*state, stage_udp_channel("|"),
                                 stage_text("aeron:udp?control=127.0.0.1:%d|", test_free_port()));
    answers_each_requester_alone(*state, "aeron:ipc?", "aeron:ipc?");
}

int main(void)
{
    lgn_log_configure(LGN_LOG_WARNING, count_warning, NULL);
    const struct CMUnitTest tests[] = {
        stage_test(a_bad_publication_is_refused_by_name_and_leaves_nothing),
        stage_test(a_bad_subscription_is_refused_by_name),
        stage_test(what_either_stock_driver_takes_carries_a_stream),
        stage_test(a_slip_in_reliable_does_not_make_a_stream_lossy),
        stage_test(an_unknown_parameter_is_warned_about_once),
        stage_test(concurrent_publications_share_a_log_and_exclusive_ones_do_not),
        stage_test(clients_that_add_at_the_same_moment_share_one_log),
        stage_test(tags_reach_a_socket_and_a_session_without_an_address),
        stage_test_configured(port_zero_is_taken_from_the_configured_range),
        stage_test_dedicated(manual_destinations_come_and_go),
        stage_test(removing_a_destination_by_a_negative_id_removes_nothing),
        stage_test_dedicated(dynamic_destinations_find_the_publisher),
        stage_test_dedicated(a_subscription_merges_its_destinations_into_one_image),
        stage_test_dedicated(a_response_reaches_only_its_requester),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
