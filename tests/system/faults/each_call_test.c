/* Whichever call fails while a server starts or adds a resource, the user gets an error or the
 * resource, nothing crashes or leaks, and trying again works. */
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "system/faults/injector.h"
#include <longeron/archive.h>
#include <longeron/server.h>

enum { TEXT_MAX = 200, ATTEMPTS = 2 };

/* A failure may lose what the client waits for, so it is not waited for long. */
static const int64_t PATIENCE_AFTER_FAILURE_NS = 300 * LGN_MS;

static const char *root;
static int ports[INJECTOR_LANES][ATTEMPTS][2];

/* One use of a server, by one client. */
static struct {
    struct lgn_client *client;
    struct lgn_request *request;
    int32_t stream_id;
    const int *ports;
    bool began_unharmed;
    int64_t give_up_ns;
} attempt;

static struct lgn_server *server;

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const int64_t tried = (call);                                                              \
        if (tried < 0)                                                                             \
            return (int)tried;                                                                     \
    } while (0)

/* Calls the polled form of `function`, and waits for its result. */
#define ASK(function, ...)                                                                         \
    do {                                                                                           \
        TRY(function##_async(__VA_ARGS__, &attempt.request));                                      \
        TRY(await_request());                                                                      \
    } while (0)

static int wait_a_moment(const char *what)
{
    const int64_t now_ns = lgn_monotonic_ns();
    if (attempt.began_unharmed && injector_has_struck())
        attempt.give_up_ns = lgn_min(attempt.give_up_ns, now_ns + PATIENCE_AFTER_FAILURE_NS);
    lgn_sleep_ns(LGN_MS);
    return now_ns < attempt.give_up_ns ? 0 : lgn_fail(-ETIMEDOUT, "no %s came", what);
}

static int await_request(void)
{
    int rc = 0;
    while ((rc = lgn_request_poll(attempt.request)) == -EINPROGRESS) {
        if (wait_a_moment("answer") < 0) {
            lgn_request_cancel(attempt.request);
            return lgn_fail(-ETIMEDOUT, "no answer came");
        }
    }
    return rc;
}

static void count_message(void *context, const struct lgn_message *message)
{
    ++*(int *)context;
}

/* It takes two fragments, so that the subscriber has to allocate too. */
static int64_t publish(struct lgn_publication *publication)
{
    static const char message[2000];
    int64_t result = 0;
    while ((result = lgn_offer(publication, message, sizeof message)) == -EAGAIN ||
           result == -ENOTCONN)
        TRY(wait_a_moment("subscriber"));
    return result;
}

static int exchange(struct lgn_publication *publication, struct lgn_subscription *subscription)
{
    while (!lgn_next_image(subscription, NULL))
        TRY(wait_a_moment("image"));
    TRY(publish(publication));
    for (int received = 0; received == 0;) {
        TRY(lgn_poll(subscription, count_message, &received, 10));
        TRY(wait_a_moment("message"));
    }
    return 0;
}

static int use_stream(const char *sending, const char *receiving)
{
    struct lgn_publication *publication = NULL;
    struct lgn_subscription *subscription = NULL;
    attempt.stream_id++;
    ASK(lgn_add_subscription, attempt.client, receiving, attempt.stream_id, NULL, &subscription);
    ASK(lgn_add_publication, attempt.client, sending, attempt.stream_id, &publication);
    return exchange(publication, subscription);
}

static int use_nothing(void)
{
    return 0;
}

static int use_local_resources(void)
{
    struct lgn_counter *counter = NULL;
    ASK(lgn_add_counter, attempt.client, LGN_COUNTER_OPTIONS(.type_id = 1000), &counter);
    ASK(lgn_add_counter, attempt.client,
        LGN_COUNTER_OPTIONS(.type_id = 1000, .flags = LGN_COUNTER_STATIC), &counter);
    return use_stream("aeron:ipc", "aeron:ipc");
}

static int use_unicast(void)
{
    char spy[TEXT_MAX];
    lgn_format(spy, sizeof spy,
               "aeron-spy:aeron:udp?endpoint=localhost:%d|ssc=true|interface=127.0.0.1",
               attempt.ports[0]);
    const char *channel = spy + strlen("aeron-spy:");
    TRY(use_stream(channel, spy));

    char plain[TEXT_MAX];
    lgn_format(plain, sizeof plain, "aeron:udp?endpoint=localhost:%d", attempt.ports[0]);
    return use_stream(plain, plain);
}

static int use_destinations(void)
{
    char channel[TEXT_MAX];
    lgn_format(channel, sizeof channel, "aeron:udp?endpoint=127.0.0.1:%d", attempt.ports[0]);
    struct lgn_publication *publication = NULL;
    struct lgn_subscription *subscription = NULL;
    ASK(lgn_add_subscription, attempt.client, "aeron:udp?control-mode=manual", attempt.stream_id,
        NULL, &subscription);
    ASK(lgn_subscription_add_destination, subscription, channel);
    ASK(lgn_add_exclusive_publication, attempt.client, "aeron:udp?control-mode=manual|fc=min",
        attempt.stream_id, &publication);
    ASK(lgn_publication_add_destination, publication, channel, NULL);
    TRY(exchange(publication, subscription));

    lgn_format(channel, sizeof channel, "aeron:udp?control=127.0.0.1:%d|control-mode=dynamic",
               attempt.ports[1]);
    char listener[TEXT_MAX];
    lgn_format(listener, sizeof listener, "%s|endpoint=127.0.0.1:0", channel);
    return use_stream(channel, listener);
}

struct archive_handles {
    struct lgn_archive *archive;
    struct lgn_recording *recording;
    struct lgn_replay *replay;
};

static int record_and_replay(struct archive_handles *handles)
{
    struct lgn_publication *publication = NULL;
    ASK(lgn_archive_connect, attempt.client, NULL, &handles->archive);
    ASK(lgn_add_exclusive_publication, attempt.client, "aeron:ipc", attempt.stream_id,
        &publication);
    ASK(lgn_archive_record, handles->archive, publication, NULL, &handles->recording);
    const int64_t position = publish(publication);
    TRY(position);
    ASK(lgn_recording_await, handles->recording, position, LGN_RECORDED, TEST_TIMEOUT_NS);
    ASK(lgn_archive_replay, handles->archive, lgn_recording_id(handles->recording),
        LGN_REPLAY_OPTIONS(.length = position), &handles->replay);
    for (int received = 0; received == 0;) {
        TRY(lgn_replay_poll(handles->replay, count_message, &received, 10));
        TRY(wait_a_moment("replayed message"));
    }
    return 0;
}

static int use_archive(void)
{
    struct archive_handles handles = {0};
    const int rc = record_and_replay(&handles);
    injector_arm(false);
    lgn_replay_close(handles.replay);
    lgn_recording_close(handles.recording);
    lgn_archive_close(handles.archive);
    return rc;
}

static int record_unharmed(void)
{
    injector_arm(false);
    return use_archive();
}

static struct plan {
    const char *half; /* The setting that says what the server runs. */
    int (*use)(void); /* With use_nothing, calls fail in start-up instead. */
    bool restarts;    /* The archive already holds a recording. */
} plan;

static int start_server(int lane)
{
    char dir[PATH_MAX], archive_dir[PATH_MAX];
    lgn_format(dir, sizeof dir, "dir=%s/%d/driver", root, lane);
    lgn_format(archive_dir, sizeof archive_dir, "archive-dir=%s/%d/archive", root, lane);
    return lgn_server_start(
        &server,
        LGN_SERVER_OPTIONS(
                .settings = LGN_SETTINGS(
                    dir, archive_dir, "aeron.term.buffer.length=64k",
                    "aeron.ipc.term.buffer.length=64k", "aeron.counters.buffer.length=64k",
                    "aeron.error.buffer.length=64k", "aeron.loss.report.buffer.length=64k",
                    "aeron.conductor.buffer.length=66304", "aeron.clients.buffer.length=65664",
                    "aeron.timer.interval=10ms", "aeron.archive.segment.file.length=64k",
                    "aeron.archive.low.storage.space.threshold=1m",
                    "aeron.archive.control.channel=aeron:udp?endpoint=localhost:0", plan.half)));
}

static int try_once(int lane, int number)
{
    attempt.stream_id = 100 * (number + 1);
    attempt.ports = ports[lane][number];
    attempt.began_unharmed = !injector_has_struck();
    attempt.give_up_ns = lgn_monotonic_ns() + TEST_TIMEOUT_NS;
    attempt.client = NULL;

    injector_arm(plan.use == use_nothing);
    if (!server)
        TRY(start_server(lane));
    TRY(lgn_connect(&attempt.client, LGN_CLIENT_OPTIONS(.dir = lgn_server_dir(server),
                                                        .timeout_ns = TEST_TIMEOUT_NS)));
    injector_arm(true);
    const int rc = plan.use();
    injector_arm(false);
    return rc;
}

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    print_error("%s: %s\n", what, lgn_errmsg());
    _exit(EXIT_FAILURE);
}

static void leave_a_recording(int lane)
{
    const struct plan chosen = plan;
    plan = (struct plan){.use = record_unharmed};
    require(try_once(lane, 0) == 0, "it did not record");
    plan = chosen;
    lgn_disconnect(attempt.client);
    require(lgn_server_stop(server) == 0, "it did not stop");
    server = NULL;
}

static void scenario(int lane)
{
    char path[PATH_MAX];
    lgn_format(path, sizeof path, "%s/%d", root, lane);
    lgn_remove_tree(path);
    if (plan.restarts)
        leave_a_recording(lane);
    lgn_set_errmsg("%s", "");

    if (try_once(lane, 0) < 0) {
        require(injector_has_struck(), "it failed unprovoked");
        require(lgn_errmsg()[0], "it failed without a message");
        lgn_disconnect(attempt.client);
        require(try_once(lane, 1) == 0, "it failed again");
    }
    lgn_disconnect(attempt.client);
    require(lgn_server_stop(server) == 0 || injector_has_struck(), "it did not stop cleanly");
}

/* `least` guards against a change that hides calls from the injector. */
static void fail_each_call(struct plan chosen, int least)
{
    plan = chosen;
    const int turns = injector_run(scenario);
    print_message("%d calls failed in turn.\n", turns);
    assert_true(turns >= least);
}

static void starting_a_server_and_connecting(void **state)
{
    fail_each_call((struct plan){.use = use_nothing}, 50);
}

static void restarting_on_a_recording(void **state)
{
    fail_each_call((struct plan){.use = use_nothing, .restarts = true}, 50);
}

static void adding_counters_and_an_ipc_stream(void **state)
{
    fail_each_call((struct plan){"only=driver", .use = use_local_resources}, 20);
}

static void adding_a_spy_and_a_unicast_stream(void **state)
{
    fail_each_call((struct plan){"only=driver", .use = use_unicast}, 40);
}

static void adding_destinations(void **state)
{
    fail_each_call((struct plan){"only=driver", .use = use_destinations}, 40);
}

static void recording_and_replaying(void **state)
{
    fail_each_call((struct plan){.use = use_archive}, 40);
}

static int set_up(void **state)
{
    lgn_log_configure(LGN_LOG_OFF, NULL, NULL);
    root = test_memory_directory();
    for (int lane = 0; lane < INJECTOR_LANES; lane++)
        for (int number = 0; number < ATTEMPTS; number++)
            for (int i = 0; i < 2; i++)
                ports[lane][number][i] = test_free_port();
    return 0;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(starting_a_server_and_connecting),
        cmocka_unit_test(restarting_on_a_recording),
        cmocka_unit_test(adding_counters_and_an_ipc_stream),
        cmocka_unit_test(adding_a_spy_and_a_unicast_stream),
        cmocka_unit_test(adding_destinations),
        cmocka_unit_test(recording_and_replaying),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, set_up, NULL);
}
