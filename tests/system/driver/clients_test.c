/* Clients that die, misbehave or wait, and what the driver does for the others meanwhile. */
#include "base/log.h"
#include "driver/net/network.h"
#include "shm/record.h"
#include "system/driver/traffic.h"
#include "wire/driver_message.h"
#include "wire/frame.h"

static struct lgn_driver_config impatient_config(void)
{
    struct lgn_driver_config config = test_driver_config();
    config.client_liveness_ns = 1200 * LGN_MS;
    config.unblock_timeout_ns = 1300 * LGN_MS;
    return config;
}

/* It sends no keep-alive unless it is polled. */
static struct lgn_client *connect_mortal(const struct stage *stage)
{
    struct lgn_client *client = NULL;
    assert_ok(lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = test_driver_dir(stage->driver),
                                                      .flags = LGN_CLIENT_MANUAL)));
    return client;
}

static void a_dead_clients_claim_is_skipped_and_its_resources_are_freed(void **state)
{
    const struct lgn_driver_config config = impatient_config();
    struct stage *stage = stage_start(state, &config);
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, "aeron:ipc")};
    struct lgn_publication *survivor = stage_publish(stage, "aeron:ipc");

    const struct stage mortal = {stage->driver, connect_mortal(stage)};
    struct lgn_counter *owned = NULL, *counter = NULL;
    assert_ok(lgn_add_counter(mortal.client, LGN_COUNTER_OPTIONS(.type_id = 1001, .label = "mine"),
                              &owned));
    assert_ok(
        lgn_add_counter(mortal.client,
                        LGN_COUNTER_OPTIONS(.type_id = 1002, .label = "ours",
                                            .flags = LGN_COUNTER_STATIC, .registration_id = 5),
                        &counter));
    lgn_counter_set(counter, 42);
    stage_subscribe(&mortal, stage_udp_channel(""));
    struct lgn_publication *doomed = stage_publish(&mortal, "aeron:ipc");
    struct lgn_claim claim;
    assert_eventually(lgn_claim(doomed, 100, &claim) > 0);

    traffic_run(survivor, 0, 1000, &reader, 1);
    assert_int_equal(test_driver_counter(stage->driver, LGN_SYS_UNBLOCKED_PUBLICATIONS), 1);
    assert_eventually(test_driver_counter(stage->driver, LGN_SYS_CLIENT_TIMEOUTS) == 1);
    assert_eventually(stage_counter_count(stage, LGN_TYPE_RCV_CHANNEL) == 0);
    assert_int_equal(stage_counter_count(stage, 1001), 0);
    assert_ok(
        lgn_add_counter(stage->client,
                        LGN_COUNTER_OPTIONS(.type_id = 1002, .label = "ours",
                                            .flags = LGN_COUNTER_STATIC, .registration_id = 5),
                        &counter));
    assert_int_equal(lgn_counter_get(counter), 42);
    assert_int_equal(lgn_client_poll(mortal.client), -ECONNRESET);
    lgn_counter_set(owned, -7); /* Its slot may be another's by now. */
    assert_int_not_equal(lgn_counter_get(owned), -7);
    lgn_disconnect(mortal.client);
}

static void a_claim_left_open_at_the_close_does_not_keep_a_stream_from_ending(void **state)
{
    const char *channel = stage_udp_channel("");
    struct traffic_reader reader = {.subscription = stage_subscribe(*state, channel)};
    struct lgn_publication *publication = stage_publish_exclusive(*state, channel);
    struct lgn_claim claim;
    assert_eventually(lgn_claim(publication, 100, &claim) > 0);
    assert_true(traffic_offer(publication, 0) > 0);
    lgn_publication_close(publication);
    assert_eventually(traffic_read(&reader) == 1);
    assert_eventually(stage_image_count(reader.subscription) == 0);
}

static void room_that_was_reserved_and_never_marked_does_not_either(void **state)
{
    struct traffic_reader reader = {.subscription = stage_subscribe(*state, "aeron:ipc")};
    struct lgn_publication *publication = stage_publish(*state, "aeron:ipc");
    traffic_run(publication, 0, 1, &reader, 1);
    /* As a death between two fragments of one message leaves it. */
    struct lgn_claim claim;
    assert_eventually(lgn_claim(publication, 100, &claim) > 0);
    lgn_frame_commit((struct lgn_frame *)claim.data - 1, 0);
    lgn_publication_close(publication);
    assert_eventually(traffic_read(&reader) == 1 && stage_image_count(reader.subscription) == 0);
}

static void a_half_written_command_is_cleared_from_the_ring(void **state)
{
    const struct lgn_driver_config config = impatient_config();
    struct stage *stage = stage_start(state, &config);
    const struct lgn_ring *ring = &test_driver_cnc(stage->driver)->commands;
    const int64_t position = atomic_fetch_add(&ring->trailer->tail, 64);
    atomic_store(&lgn_record_at(ring->records, ring->capacity, position)->length, -64);

    stage_subscribe(stage, "aeron:ipc");
    assert_int_equal(test_driver_counter(stage->driver, LGN_SYS_UNBLOCKED_COMMANDS), 1);
}

/* Writes to the ring as a stock client does, ringing no bell, and returns the error code. */
static int32_t refusal_of(const struct stage *stage, int32_t type, const void *bytes, size_t length)
{
    const struct lgn_cnc *cnc = test_driver_cnc(stage->driver);
    int64_t cursor = lgn_acquire(&cnc->responses.trailer->tail);
    assert_ok(lgn_ring_write(&cnc->commands, type, bytes, length));
    assert_eventually(lgn_acquire(&cnc->responses.trailer->tail) > cursor);
    uint8_t reply[LGN_DRIVER_MESSAGE_MAX];
    const int size = lgn_broadcast_read(&cnc->responses, &cursor, &type, reply, sizeof reply);
    struct lgn_response response;
    assert_ok(lgn_response_decode(&response, type, reply, size));
    assert_int_equal(response.type, LGN_ON_ERROR);
    assert_int_equal(response.correlation_id, lgn_get_i64((const uint8_t *)bytes + 8));
    return response.code;
}

static void malformed_and_unknown_commands_are_refused_and_counted(void **state)
{
    struct stage *stage = *state;
    const int64_t words[] = {900, 901, INT64_MAX, 0};
    assert_int_equal(refusal_of(stage, 0x77, words, sizeof words), LGN_DRIVER_UNKNOWN_COMMAND);
    assert_int_equal(refusal_of(stage, LGN_ADD_PUBLICATION, words, sizeof words),
                     LGN_DRIVER_MALFORMED_COMMAND);
    assert_int_equal(refusal_of(stage, LGN_REMOVE_PUBLICATION, words, 24),
                     LGN_DRIVER_UNKNOWN_PUBLICATION);
    assert_int_equal(refusal_of(stage, LGN_REMOVE_SUBSCRIPTION, words, 24),
                     LGN_DRIVER_UNKNOWN_SUBSCRIPTION);
    assert_int_equal(refusal_of(stage, LGN_REMOVE_COUNTER, words, 24), LGN_DRIVER_UNKNOWN_COUNTER);
    assert_int_equal(test_driver_counter(stage->driver, LGN_SYS_ERRORS), 5);
    stage_subscribe(stage, "aeron:ipc");
}

static void running_out_of_counters_fails_one_request(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.counter_values_length = 8 * LGN_KIB;
    config.counter_rest_ns = 0;
    struct stage *stage = stage_start(state, &config);
    struct lgn_counter *counters[64];
    int count = 0;
    while (lgn_add_counter(stage->client, LGN_COUNTER_OPTIONS(.type_id = 1001, .label = "c"),
                           &counters[count]) == 0)
        count++;
    assert_mentions(lgn_errmsg(), "aeron.counters.buffer.length");

    /* Each round frees one more, so that the publication fails at each of its counters in turn. */
    const char *channel = stage_udp_channel("");
    struct lgn_publication *publication = NULL;
    while (lgn_add_publication(stage->client, channel, 1, &publication) < 0) {
        assert_mentions(lgn_errmsg(), "counters are in use");
        assert_eventually(stage_counter_count(stage, LGN_TYPE_SND_CHANNEL) == 0);
        assert_true(count > 0);
        lgn_counter_close(counters[--count]);
    }
    assert_eventually(stage_log_file_count(stage) == 1);
}

static _Atomic bool answer_is_held, question_was_asked;

static int resolve_slowly(struct lgn_network *network, const struct lgn_host_port *name,
                          struct lgn_address *address)
{
    if (strcmp(name->host, "slow.test") != 0)
        return lgn_fail(-EHOSTUNREACH, "%s is unknown", name->host);
    question_was_asked = true;
    while (answer_is_held)
        lgn_sleep_ns(LGN_MS);
    lgn_address_from_literal(address, &(struct lgn_host_port){"127.0.0.1", name->port});
    return 0;
}

static int open_system_socket(struct lgn_network *network, const struct lgn_socket_spec *spec,
                              struct lgn_socket **socket)
{
    return lgn_system_network()->ops->open_socket(lgn_system_network(), spec, socket);
}

static void a_slow_name_holds_up_only_what_depends_on_it(void **state)
{
    static struct lgn_network_ops ops;
    static struct lgn_network network = {&ops, &network};
    ops = *lgn_system_network()->ops;
    ops.open_socket = open_system_socket;
    ops.resolve = resolve_slowly;
    struct lgn_driver_config config = test_driver_config();
    config.network = &network;
    struct stage *stage = stage_start(state, &config);

    struct lgn_client *waiter = test_driver_connect(stage->driver);
    enum { SLOW = 24 }; /* More than any pool of threads would have. */
    struct lgn_subscription *subscriptions[SLOW];
    struct lgn_request *requests[SLOW];
    answer_is_held = true;
    for (int i = 0; i < SLOW; i++)
        assert_ok(lgn_add_subscription_async(waiter, "aeron:udp?endpoint=slow.test:0", 1, NULL,
                                             &subscriptions[i], &requests[i]));
    assert_eventually(question_was_asked);

    const char *channel = stage_udp_channel("");
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, channel)};
    traffic_run(stage_publish(stage, channel), 0, 1000, &reader, 1);
    struct lgn_publication *publication = NULL;
    assert_fails(
        lgn_add_publication(stage->client, "aeron:udp?endpoint=absent.test:1", 1, &publication),
        -EINVAL, "absent.test is unknown");
    assert_ok(lgn_add_publication(waiter, "aeron:ipc", 1, &publication));
    assert_int_equal(lgn_request_poll(requests[0]), -EINPROGRESS);

    answer_is_held = false;
    for (int i = 0; i < SLOW; i++)
        assert_ok(lgn_request_await(requests[i]));
    lgn_disconnect(waiter);
}

static void terminate_is_obeyed_only_when_allowed(void **state)
{
    for (int allowed = 0; allowed < 2; allowed++) {
        struct lgn_driver_config config = test_driver_config();
        config.allow_terminate = allowed;
        struct stage *stage = stage_start(state, &config);
        assert_ok(lgn_terminate_driver(config.dir, "token", 5));
        stage_subscribe(stage, "aeron:ipc"); /* Its command comes later in the ring. */
        assert_int_equal(test_driver_was_asked_to_terminate(stage->driver), allowed);
        stage_tear_down(state);
    }
}

static void behind_the_gate_only_an_archive_adds_streams(void **state)
{
    struct stage *stage = *state;
    lgn_driver_close_gate(test_driver_itself(stage->driver));
    struct lgn_publication *publication = NULL;
    struct lgn_request *request = NULL;
    assert_ok(lgn_add_publication_async(stage->client, "aeron:ipc", 1, &publication, &request));

    struct lgn_client *archive = test_driver_connect(stage->driver);
    const struct lgn_archive_counters_key key = {0};
    struct lgn_counter *health = NULL;
    struct lgn_publication *own = NULL;
    assert_ok(lgn_add_counter(archive,
                              LGN_COUNTER_OPTIONS(.type_id = LGN_TYPE_ARCHIVE_HEALTH, .label = "h",
                                                  .key = &key, .key_length = sizeof key),
                              &health));
    assert_ok(lgn_add_publication(archive, "aeron:ipc", 2, &own));
    /* Logs are made in order, so the first would have had its counters by now. */
    const struct lgn_counters *counters = &test_driver_cnc(stage->driver)->counters;
    const int32_t limit = lgn_counters_next(counters, LGN_TYPE_PUB_LIMIT, 0);
    assert_int_equal(lgn_counters_next(counters, LGN_TYPE_PUB_LIMIT, limit + 1), LGN_NO_COUNTER);

    lgn_driver_open_gate(test_driver_itself(stage->driver));
    int rc = 0;
    assert_eventually((rc = lgn_request_poll(request)) != -EINPROGRESS);
    assert_ok(rc);
    lgn_disconnect(archive);
}

int main(void)
{
    lgn_log_configure(LGN_LOG_OFF, NULL, NULL);
    const struct CMUnitTest tests[] = {
        stage_test_configured(a_dead_clients_claim_is_skipped_and_its_resources_are_freed),
        stage_test(a_claim_left_open_at_the_close_does_not_keep_a_stream_from_ending),
        stage_test(room_that_was_reserved_and_never_marked_does_not_either),
        stage_test_configured(a_half_written_command_is_cleared_from_the_ring),
        stage_test(malformed_and_unknown_commands_are_refused_and_counted),
        stage_test_configured(running_out_of_counters_fails_one_request),
        stage_test_configured(a_slow_name_holds_up_only_what_depends_on_it),
        stage_test_configured(terminate_is_obeyed_only_when_allowed),
        stage_test(behind_the_gate_only_an_archive_adds_streams),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
