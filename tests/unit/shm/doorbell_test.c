#include "support/test.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/text.h"
#include "base/thread.h"
#include "shm/sleeper.h"

struct napper {
    struct lgn_doorbell *doorbell;
    bool uses_descriptor;
    _Atomic int thread_id; /* Set just before the sleep. */
    _Atomic bool has_woken;
};

static void *nap(void *argument)
{
    struct napper *napper = argument;
    struct lgn_sleeper sleeper;
    lgn_sleeper_init(&sleeper, napper->doorbell);
    if (napper->uses_descriptor)
        assert_ok(lgn_sleeper_open(&sleeper, napper->doorbell));

    int64_t now_ns = 0;
    while (!lgn_sleeper_idle(&sleeper, 0, now_ns))
        now_ns += LGN_MS;
    lgn_sleeper_watch(&sleeper, lgn_log_topic(napper->doorbell, 7));
    sleeper.wake_at_ns = 2 * TEST_TIMEOUT_NS; /* So that only a ring can end the sleep in time. */
    napper->thread_id = gettid();
    while (sleeper.state == LGN_SLEEPER_WATCHING)
        lgn_sleeper_idle(&sleeper, 0, now_ns += LGN_MS);

    napper->has_woken = true;
    lgn_sleeper_close(&sleeper);
    return NULL;
}

static bool is_asleep(int thread_id)
{
    char path[64], line[128] = "";
    lgn_format(path, sizeof path, "/proc/self/task/%d/stat", thread_id);
    FILE *file = fopen(path, "r");
    assert_non_null(fgets(line, sizeof line, file));
    assert_int_equal(fclose(file), 0);
    return strstr(line, ") S ") != NULL;
}

static void a_ring_wakes_either_kind_of_sleeper_through_another_mapping(void **state)
{
    const char *dir = test_memory_directory();
    struct lgn_doorbell drivers, clients;
    assert_ok(lgn_doorbell_create(&drivers, dir, 4096));
    assert_ok(lgn_doorbell_open(&clients, dir));

    for (int uses_descriptor = 0; uses_descriptor <= 1; uses_descriptor++) {
        struct napper napper = {.doorbell = &drivers, .uses_descriptor = uses_descriptor};
        pthread_t thread;
        assert_ok(lgn_thread_start(&thread, "napper", nap, &napper));
        assert_eventually(napper.thread_id != 0 && is_asleep(napper.thread_id));
        lgn_doorbell_ring(&clients, lgn_log_topic(&clients, 7));
        assert_eventually(napper.has_woken);
        pthread_join(thread, NULL);
    }
    lgn_doorbell_close(&clients);
    lgn_doorbell_close(&drivers);
}

static void only_a_watched_topic_rings_a_bell_and_only_once(void **state)
{
    struct lgn_doorbell doorbell;
    struct lgn_sleeper sleeper;
    assert_ok(lgn_doorbell_open(&doorbell, NULL));
    assert_ok(lgn_sleeper_open(&sleeper, &doorbell));
    for (int64_t now_ns = 0; !lgn_sleeper_idle(&sleeper, 0, now_ns);)
        now_ns += LGN_MS;
    lgn_sleeper_watch(&sleeper, lgn_counter_topic(&doorbell, 3));

    eventfd_t rings = 0;
    lgn_doorbell_ring(&doorbell, lgn_counter_topic(&doorbell, 4));
    assert_int_equal(eventfd_read(sleeper.descriptors[0].fd, &rings), -1);
    const int64_t before_ns = lgn_monotonic_ns();
    lgn_doorbell_ring(&doorbell, lgn_counter_topic(&doorbell, 3));
    const int64_t after_ns = lgn_monotonic_ns();
    lgn_doorbell_ring(&doorbell, lgn_counter_topic(&doorbell, 3));
    assert_int_equal(eventfd_read(sleeper.descriptors[0].fd, &rings), 0);
    assert_in_range(rings, before_ns, after_ns); /* Each ring adds its time. */
    lgn_sleeper_close(&sleeper);
    lgn_doorbell_close(&doorbell);
}

static void each_descriptor_bell_has_one_owner(void **state)
{
    struct lgn_doorbell doorbell;
    int descriptors[LGN_DESCRIPTOR_BELLS], spare = -1;
    assert_ok(lgn_doorbell_create(&doorbell, test_memory_directory(), 4096));
    for (int bell = 0; bell < LGN_DESCRIPTOR_BELLS; bell++)
        assert_int_equal(lgn_doorbell_claim(&doorbell, &descriptors[bell]), bell);
    assert_fails(lgn_doorbell_claim(&doorbell, &spare), -EBUSY, "taken");

    lgn_doorbell_unclaim(&doorbell, 5, descriptors[5]);
    assert_int_equal(lgn_doorbell_claim(&doorbell, &descriptors[5]), 5);
    for (int bell = 0; bell < LGN_DESCRIPTOR_BELLS; bell++)
        lgn_doorbell_unclaim(&doorbell, bell, descriptors[bell]);
    lgn_doorbell_close(&doorbell);
}

static void a_doorbell_of_an_unknown_version_is_left_alone(void **state)
{
    const char *dir = test_memory_directory();
    struct lgn_doorbell drivers, clients;
    assert_ok(lgn_doorbell_create(&drivers, dir, 4096));
    drivers.file->version++;
    assert_ok(lgn_doorbell_open(&clients, dir));
    lgn_doorbell_enrol(&clients, 42);
    assert_false(clients.shared);
    assert_false(lgn_doorbell_is_enrolled(&drivers, 42));
    lgn_doorbell_close(&clients);
    lgn_doorbell_close(&drivers);
}

static void the_file_is_whole_pages_of_any_size(void **state)
{
    struct lgn_doorbell drivers, clients;
    const char *dir = test_memory_directory();
    assert_ok(lgn_doorbell_create(&drivers, dir, 2 * LGN_MIB));
    assert_ok(lgn_doorbell_open(&clients, dir));
    assert_int_equal(clients.mapping.length, 2 * LGN_MIB);
    lgn_doorbell_close(&clients);
    lgn_doorbell_close(&drivers);
}

static void a_poll_goes_straight_back_to_watching_unless_a_descriptor_is_ready(void **state)
{
    struct lgn_doorbell doorbell;
    struct lgn_sleeper sleeper;
    assert_ok(lgn_doorbell_open(&doorbell, NULL));
    assert_ok(lgn_sleeper_open(&sleeper, &doorbell));
    const int event = eventfd(0, 0);
    int64_t now_ns = 0;
    while (!lgn_sleeper_idle(&sleeper, 0, now_ns))
        now_ns += LGN_MS;
    assert_true(lgn_sleeper_watch_descriptor(&sleeper, event));
    assert_true(lgn_sleeper_idle(&sleeper, 0, now_ns));

    assert_true(lgn_sleeper_watch_descriptor(&sleeper, event));
    assert_int_equal(eventfd_write(event, 1), 0);
    assert_false(lgn_sleeper_idle(&sleeper, 0, sleeper.watch_ns));
    assert_int_equal(sleeper.state, LGN_SLEEPER_SPINNING);
    close(event);
    lgn_sleeper_close(&sleeper);
    lgn_doorbell_close(&doorbell);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ring_wakes_either_kind_of_sleeper_through_another_mapping),
        cmocka_unit_test(only_a_watched_topic_rings_a_bell_and_only_once),
        cmocka_unit_test(each_descriptor_bell_has_one_owner),
        cmocka_unit_test(the_file_is_whole_pages_of_any_size),
        cmocka_unit_test(a_doorbell_of_an_unknown_version_is_left_alone),
        cmocka_unit_test(a_poll_goes_straight_back_to_watching_unless_a_descriptor_is_ready),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
