/* Many streams at once, many in a row, and none. */
#include <dirent.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/log.h"
#include "system/driver/traffic.h"

enum { STREAMS = 1000, CLIENTS = 40, MESSAGES = 20, BATCH = 50 };

static void a_thousand_streams_carry_data_at_once(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.counter_values_length = 2 * LGN_MIB;
    config.status_period_ns = 200 * LGN_MS;
    config.timer_interval_ns = LGN_SECOND;
    config.sparse = true; /* A container's /dev/shm may be too small to reserve so many logs. */
    config.max_image_bytes = LGN_GIB;
    struct stage *stage = stage_start(state, &config);
    const char *channel = stage_udp_channel("");
    static struct traffic_reader readers[STREAMS];
    static struct lgn_publication *publications[STREAMS];
    static struct lgn_request *requests[STREAMS][2];
    struct lgn_client *clients[CLIENTS]; /* The driver makes their logs side by side. */
    for (int i = 0; i < CLIENTS; i++)
        clients[i] = test_driver_connect(stage->driver);
    for (int i = 0; i < STREAMS; i++) {
        readers[i].next = i;
        assert_ok(lgn_add_subscription_async(clients[i % CLIENTS], channel, i, NULL,
                                             &readers[i].subscription, &requests[i][0]));
        assert_ok(lgn_add_publication_async(clients[i % CLIENTS], channel, i, &publications[i],
                                            &requests[i][1]));
    }
    for (int i = 0; i < STREAMS; i++) {
        assert_ok(lgn_request_await(requests[i][0]));
        assert_ok(lgn_request_await(requests[i][1]));
    }
    for (int round = 0; round < MESSAGES; round++)
        for (int i = 0; i < STREAMS; i++)
            assert_eventually(traffic_offer(publications[i], i + round) > 0);
    for (int i = 0; i < STREAMS; i++)
        assert_eventually(traffic_read(&readers[i]) == MESSAGES);
    assert_int_equal(test_driver_counter(stage->driver, LGN_SYS_ERRORS), 0);
    for (int i = 0; i < CLIENTS; i++)
        lgn_disconnect(clients[i]);
}

/* Leaves out the doorbell's few FIFOs, each of which is opened whenever it is first rung. */
static int descriptor_count(void)
{
    DIR *listing = opendir("/proc/self/fd");
    assert_non_null(listing);
    int count = 0;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(listing));)
        count +=
            fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && !S_ISFIFO(status.st_mode);
    closedir(listing);
    return count;
}

/* A cycle adds and closes one publication and one subscription, over IPC or UDP. */
static void cycle(const struct stage *stage, const char *udp, int cycles)
{
    for (int done = 0; done < cycles; done += BATCH) {
        struct lgn_publication *publications[BATCH];
        struct lgn_subscription *subscriptions[BATCH];
        struct lgn_request *requests[BATCH][2];
        for (int i = 0; i < BATCH; i++) {
            const char *channel = i % 10 == 0 ? udp : "aeron:ipc";
            assert_ok(lgn_add_subscription_async(stage->client, channel, done + i, NULL,
                                                 &subscriptions[i], &requests[i][0]));
            assert_ok(lgn_add_publication_async(stage->client, channel, done + i, &publications[i],
                                                &requests[i][1]));
        }
        for (int i = 0; i < BATCH; i++) {
            assert_ok(lgn_request_await(requests[i][0]));
            assert_ok(lgn_request_await(requests[i][1]));
            lgn_subscription_close(subscriptions[i]);
            lgn_publication_close(publications[i]);
        }
    }
}

static bool is_empty(const struct stage *stage, int64_t mapped)
{
    return test_driver_counter(stage->driver, LGN_SYS_BYTES_MAPPED) == mapped &&
           stage_counter_count(stage, LGN_TYPE_SOCKET_ADDRESS) == 0;
}

/* LONGERON_SOAK_CYCLES sets the number. */
static void adding_and_closing_leaks_no_memory_file_or_descriptor(void **state)
{
    const char *stated = getenv("LONGERON_SOAK_CYCLES");
    const int cycles = stated ? (int)strtol(stated, NULL, 10) : 1000;
    struct lgn_driver_config config = test_driver_config();
    config.counter_values_length = LGN_MIB;
    config.counter_rest_ns = 100 * LGN_MS;
    config.linger_ns = 0;
    config.sparse = true;
    struct stage *stage = stage_start(state, &config);
    const char *udp = stage_udp_channel("");
    const int64_t mapped = test_driver_counter(stage->driver, LGN_SYS_BYTES_MAPPED);

    cycle(stage, udp, 200);
    assert_eventually(is_empty(stage, mapped));
    const int descriptors = descriptor_count();
    const size_t heap = mallinfo2().uordblks;
    cycle(stage, udp, cycles);
    assert_eventually(is_empty(stage, mapped));

    assert_int_equal(stage_log_file_count(stage), 0);
    assert_int_equal(stage_counter_count(stage, LGN_TYPE_PUB_LIMIT) +
                         stage_counter_count(stage, LGN_TYPE_SUB_POSITION),
                     0);
    assert_int_equal(descriptor_count(), descriptors);
    assert_eventually(mallinfo2().uordblks < heap + 128 * LGN_KIB);
}

static void an_idle_driver_sleeps(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.status_period_ns = 200 * LGN_MS;
    struct stage *stage = stage_start(state, &config);
    const char *channel = stage_udp_channel("");
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, channel)};
    traffic_run(stage_publish(stage, channel), 0, 10, &reader, 1);

    /* A thread that spun would make about a thousand passes in each millisecond. */
    const int64_t began_ns = lgn_monotonic_ns();
    const int64_t passes = test_driver_passes(stage->driver);
    stage_let_time_pass(stage, 500 * LGN_MS);
    assert_in_range(test_driver_passes(stage->driver) - passes, 1,
                    10 * (lgn_monotonic_ns() - began_ns) / LGN_MS);
}

static void images_beyond_the_limits_are_refused_and_the_rest_carry_on(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.max_images = 2;
    config.max_image_bytes = LGN_MIB;
    struct stage *stage = stage_start(state, &config);
    const char *channel = stage_udp_channel("");
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, channel)};
    struct lgn_publication *large =
        stage_publish_exclusive(stage, stage_text("%s|term-length=1m", channel));
    assert_eventually(stage_has_logged(stage, "longeron.max.image.bytes"));
    lgn_publication_close(large);

    struct lgn_publication *first = stage_publish_exclusive(stage, channel);
    struct lgn_publication *second = stage_publish_exclusive(stage, channel);
    assert_eventually(stage_image_count(reader.subscription) == 2);
    struct lgn_publication *third = stage_publish_exclusive(stage, channel);
    assert_eventually(stage_has_logged(stage, "longeron.max.images"));
    traffic_run(first, 0, 100, &reader, 1);
    assert_false(lgn_publication_is_connected(third));

    lgn_publication_close(second);
    traffic_run(third, 100, 200, &reader, 1);
}

int main(void)
{
    lgn_log_configure(LGN_LOG_OFF, NULL, NULL);
    const struct CMUnitTest tests[] = {
        stage_test_configured(a_thousand_streams_carry_data_at_once),
        stage_test_configured(adding_and_closing_leaks_no_memory_file_or_descriptor),
        stage_test_configured(an_idle_driver_sleeps),
        stage_test_configured(images_beyond_the_limits_are_refused_and_the_rest_carry_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
