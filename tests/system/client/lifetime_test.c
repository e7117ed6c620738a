/* Who owns what between a program, its client and the driver, and what each end of it leaves. */
#include "support/test.h"

#include <longeron/server.h>

#include "base/text.h"
#include "client/internal.h"
#include "shm/counter_types.h"

#define CHANNEL "aeron:ipc?term-length=64k"

static struct lgn_server *server;
static struct lgn_client *client;
static _Atomic int errors;

static void count_error(void *context, int code, const char *text)
{
    errors += code == -ECONNRESET;
}

static void start(uint64_t flags, const char *liveness)
{
    char dir[PATH_MAX];
    lgn_format(dir, sizeof dir, "dir=%s", test_memory_directory());
    assert_ok(lgn_server_start(
        &server,
        LGN_SERVER_OPTIONS(.settings = LGN_SETTINGS("only=driver", dir, liveness, "log-level=off",
                                                    "aeron.timer.interval=10ms",
                                                    "aeron.conductor.buffer.length=66304"))));
    errors = 0;
    assert_ok(lgn_connect(&client, LGN_CLIENT_OPTIONS(.dir = lgn_server_dir(server), .flags = flags,
                                                      .on_error = count_error)));
}

static void start_with(uint64_t flags)
{
    start(flags, "aeron.client.liveness.timeout=10s");
}

static void stop(void)
{
    lgn_disconnect(client);
    assert_ok(lgn_server_stop(server));
}

static int counters_of(int32_t type_id)
{
    int count = 0;
    for (int32_t id = -1;
         (id = lgn_counters_next(&lgn_client_cnc(client)->counters, type_id, id + 1)) >= 0;)
        count++;
    return count;
}

static void ignore(void *context, const struct lgn_message *message)
{
}

static void a_cancelled_request_gives_back_what_the_driver_grants_later(void **state)
{
    struct lgn_publication *publication = NULL;
    struct lgn_subscription *subscription = NULL;
    struct lgn_request *request = NULL;
    start_with(LGN_CLIENT_MANUAL);
    assert_ok(lgn_add_exclusive_publication_async(client, CHANNEL, 1, &publication, &request));
    lgn_request_cancel(request);
    assert_eventually(counters_of(LGN_TYPE_PUB_LIMIT) == 1);

    assert_ok(lgn_add_subscription(client, CHANNEL, 2, NULL, &subscription));
    assert_eventually(lgn_client_poll(client) >= 0 && counters_of(LGN_TYPE_PUB_LIMIT) == 0);
    assert_null(publication);
    stop();
}

static void more_commands_than_the_ring_holds_all_arrive(void **state)
{
    enum { COUNT = 1000 };
    static struct lgn_counter *counters[COUNT];
    static struct lgn_request *requests[COUNT];
    char label[380] = {0};
    memset(label, 'x', sizeof label - 1);
    start_with(0);
    for (int i = 0; i < COUNT; i++)
        assert_ok(lgn_add_counter_async(client,
                                        LGN_COUNTER_OPTIONS(.type_id = 1001, .label = label),
                                        &counters[i], &requests[i]));
    for (int i = 0; i < COUNT; i++)
        assert_ok(lgn_request_await(requests[i]));
    assert_int_equal(counters_of(1001), COUNT);

    for (int i = 0; i < COUNT; i++)
        lgn_counter_close(counters[i]);
    assert_eventually(counters_of(1001) == 0);
    stop();
}

static void count_counter(void *count, int64_t registration_id, int32_t id, bool available)
{
    *(int *)count += available && lgn_client_cnc(client)->counters.meta[id].type_id == 1001;
}

static void one_poll_reads_every_response_that_is_waiting(void **state)
{
    enum { COUNT = 1000 };
    struct lgn_client *seldom = NULL;
    int heard = 0;
    start_with(0);
    assert_ok(lgn_connect(&seldom, LGN_CLIENT_OPTIONS(.dir = lgn_server_dir(server),
                                                      .flags = LGN_CLIENT_MANUAL, .context = &heard,
                                                      .on_counter = count_counter)));
    for (int i = 0; i < COUNT; i++) {
        struct lgn_counter *counter = NULL;
        assert_ok(lgn_add_counter(client, LGN_COUNTER_OPTIONS(.type_id = 1001, .label = "news"),
                                  &counter));
    }
    assert_int_equal(heard, 0);

    assert_ok(lgn_client_poll(seldom));
    assert_int_equal(heard, COUNT);
    lgn_disconnect(seldom);
    stop();
}

static void count_departure(void *departures, struct lgn_image *image)
{
    ++*(int *)departures;
}

static void a_retained_image_outlives_its_stream_and_its_subscription(void **state)
{
    struct lgn_publication *publication = NULL;
    struct lgn_subscription *subscription = NULL;
    struct lgn_image *image = NULL;
    int departures = 0;
    start_with(0);
    assert_ok(lgn_add_subscription(
        client, CHANNEL, 1,
        LGN_SUBSCRIPTION_OPTIONS(.context = &departures, .on_image_unavailable = count_departure),
        &subscription));
    assert_ok(lgn_add_publication(client, CHANNEL, 1, &publication));
    assert_ok(lgn_publication_wait(publication, TEST_TIMEOUT_NS));
    const int64_t end = lgn_offer(publication, "last", 4);
    lgn_publication_close(publication);

    assert_eventually((image = lgn_next_image(subscription, NULL)));
    lgn_image_retain(image);
    assert_eventually(lgn_poll(subscription, ignore, NULL, 1) == 0 && departures == 1);
    lgn_subscription_close(subscription);
    assert_ok(lgn_client_poll(client));

    assert_true(lgn_image_is_closed(image) && lgn_image_is_at_end(image));
    assert_int_equal(lgn_image_position(image), end);
    lgn_image_release(image);
    stop();
}

static void count_session(void *counts, const struct lgn_message *message)
{
    ((int *)counts)[*(const uint8_t *)message->data]++;
}

static void a_busy_image_does_not_starve_another(void **state)
{
    struct lgn_subscription *subscription = NULL;
    int counts[2] = {0};
    start_with(0);
    assert_ok(lgn_add_subscription(client, CHANNEL, 1, NULL, &subscription));
    for (char writer = 0; writer < 2; writer++) {
        struct lgn_publication *publication = NULL;
        assert_ok(lgn_add_exclusive_publication(client, CHANNEL, 1, &publication));
        for (int i = 0; i < 100; i++)
            assert_eventually(lgn_offer(publication, &writer, 1) > 0);
    }
    struct lgn_image *first = NULL;
    assert_eventually((first = lgn_next_image(subscription, NULL)) &&
                      lgn_next_image(subscription, first));
    for (int i = 0; i < 10; i++)
        assert_int_equal(lgn_poll(subscription, count_session, counts, 5), 5);
    assert_true(counts[0] == 25 && counts[1] == 25);
    stop();
}

struct walker {
    struct lgn_subscription *subscription;
    struct lgn_publication *publication;
};

static void revoke_and_walk(void *context, const struct lgn_message *message)
{
    const struct walker *walker = context;
    const struct lgn_image *image = lgn_next_image(walker->subscription, NULL);
    lgn_publication_revoke(walker->publication);
    assert_eventually(lgn_image_is_closed(image));
    assert_ok(lgn_client_poll(client)); /* Its conductor has now posted the news. */
    assert_ptr_equal(lgn_next_image(walker->subscription, NULL), image);
}

static void an_image_stays_while_a_handler_runs(void **state)
{
    struct lgn_subscription *subscription = NULL;
    struct lgn_publication *publication = NULL;
    start_with(0);
    assert_ok(lgn_add_subscription(client, CHANNEL, 1, NULL, &subscription));
    assert_ok(lgn_add_exclusive_publication(client, CHANNEL, 1, &publication));
    assert_eventually(lgn_offer(publication, "x", 1) > 0);
    struct walker walker = {subscription, publication};
    assert_eventually(lgn_poll(subscription, revoke_and_walk, &walker, 1) == 1);
    assert_eventually(!lgn_next_image(subscription, NULL));
    stop();
}

static void every_handle_ends_when_the_driver_stops(void **state)
{
    struct lgn_publication *publication = NULL, *late = NULL;
    struct lgn_subscription *subscription = NULL;
    start_with(0);
    assert_fails(lgn_add_subscription(client, CHANNEL, 2, LGN_SUBSCRIPTION_OPTIONS(.flags = 2),
                                      &subscription),
                 -E2BIG, "upgrade");
    assert_ok(lgn_add_subscription(client, CHANNEL, 2, NULL, &subscription));
    assert_ok(lgn_add_publication(client, CHANNEL, 1, &publication));
    assert_int_equal(lgn_subscription_wait(subscription, LGN_MS), -ETIMEDOUT);
    assert_ok(lgn_server_stop(server));
    server = NULL;

    assert_fails(lgn_subscription_wait(subscription, TEST_TIMEOUT_NS), -ECONNRESET, "has stopped");
    assert_int_equal(lgn_poll(subscription, ignore, NULL, 1), -ECONNRESET);
    assert_fails(lgn_offer(publication, "x", 1), -EPIPE, "has stopped");
    assert_int_equal(lgn_publication_wait(publication, TEST_TIMEOUT_NS), -EPIPE);
    assert_int_equal(lgn_add_publication(client, CHANNEL, 3, &late), -ECONNRESET);
    assert_eventually(errors == 1);

    struct lgn_client *second = NULL;
    assert_fails(lgn_connect(&second, LGN_CLIENT_OPTIONS(.dir = lgn_client_dir(client))),
                 -ECONNREFUSED, "longeron serve");
    lgn_publication_close(publication);
    stop();
}

static void a_manual_client_that_is_not_polled_learns_that_it_was_dropped(void **state)
{
    struct lgn_subscription *subscription = NULL;
    start(LGN_CLIENT_MANUAL, "aeron.client.liveness.timeout=600ms");
    assert_ok(lgn_add_subscription(client, CHANNEL, 1, NULL, &subscription));
    assert_eventually(counters_of(LGN_TYPE_CLIENT_HEARTBEAT) == 0);
    assert_fails(lgn_client_poll(client), -ECONNRESET, "aeron.client.liveness.timeout");
    assert_int_equal(errors, 1);
    stop();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cancelled_request_gives_back_what_the_driver_grants_later),
        cmocka_unit_test(more_commands_than_the_ring_holds_all_arrive),
        cmocka_unit_test(one_poll_reads_every_response_that_is_waiting),
        cmocka_unit_test(a_retained_image_outlives_its_stream_and_its_subscription),
        cmocka_unit_test(a_busy_image_does_not_starve_another),
        cmocka_unit_test(an_image_stays_while_a_handler_runs),
        cmocka_unit_test(every_handle_ends_when_the_driver_stops),
        cmocka_unit_test(a_manual_client_that_is_not_polled_learns_that_it_was_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
