#include "support/test.h"

#include <sched.h>

#include "base/list.h"
#include "base/map.h"
#include "base/queue.h"
#include "base/random.h"
#include "base/thread.h"
#include "base/worker.h"

enum { HANDOVERS = 50000 };

static void a_map_agrees_with_an_array_under_random_changes(void **state)
{
    enum { KEYS = 200 };
    static char values[KEYS];
    void *model[KEYS] = {0};
    struct lgn_map map = {0};
    struct lgn_random random = {1};

    for (int step = 0; step < 20000; step++) {
        const int64_t index = lgn_random_below(&random, KEYS), key = lgn_map_key(-(int)index, 7);
        assert_ptr_equal(lgn_map_get(&map, key), model[index]);
        if (lgn_random_below(&random, 2) == 0) {
            assert_ok(lgn_map_put(&map, key, model[index] = &values[index]));
        } else {
            assert_ptr_equal(lgn_map_remove(&map, key), model[index]);
            model[index] = NULL;
        }
    }
    size_t visited = 0;
    char *value = NULL;
    LGN_MAP_EACH (value, &map)
        visited += model[value - values] == value;
    assert_int_equal(visited, map.count);
    lgn_map_free(&map);
}

static void a_reverse_walk_may_remove_and_the_rest_keep_their_order(void **state)
{
    int numbers[] = {0, 1, 2, 3, 4, 5}, *number = NULL;
    struct lgn_list list = {0};
    for (size_t i = 0; i < LGN_COUNT_OF(numbers); i++)
        assert_ok(lgn_list_push(&list, &numbers[i]));

    LGN_LIST_EACH_REVERSE (number, &list)
        if (*number % 2 == 1)
            assert_true(lgn_list_remove(&list, number));

    int expected = 0;
    LGN_LIST_EACH (number, &list) {
        assert_int_equal(*number, expected);
        expected += 2;
    }
    assert_int_equal(expected, 6);
    lgn_list_free(&list);
}

static void *push_numbers(void *queue)
{
    for (int number = 0; number < HANDOVERS; number++)
        while (!lgn_queue_push(queue, &number))
            sched_yield();
    return NULL;
}

static void a_queue_hands_items_between_threads_in_order(void **state)
{
    struct lgn_queue queue;
    pthread_t producer;
    assert_ok(lgn_queue_init(&queue, sizeof(int), 1024));
    assert_ok(lgn_thread_start(&producer, "producer", push_numbers, &queue));
    for (int expected = 0, number = 0; expected < HANDOVERS; expected++) {
        assert_eventually(lgn_queue_pop(&queue, &number));
        assert_int_equal(number, expected);
    }
    pthread_join(producer, NULL);
    assert_int_equal(lgn_queue_room(&queue), 1024);
    lgn_queue_free(&queue);
}

struct counting_job {
    struct lgn_job job;
    int number, square, *collected;
};

static void square(struct lgn_job *job)
{
    struct counting_job *counting = (struct counting_job *)job;
    counting->square = counting->number * counting->number;
}

static void check_square(struct lgn_job *job)
{
    const struct counting_job *counting = (struct counting_job *)job;
    assert_int_equal(counting->number, (*counting->collected)++);
    assert_int_equal(counting->square, counting->number * counting->number);
}

static void a_worker_finishes_every_job_in_order_with_or_without_a_thread(void **state)
{
    for (int threads = 0; threads <= 1; threads++) {
        struct counting_job jobs[500];
        struct lgn_worker *worker = NULL;
        int collected = 0;
        assert_ok(lgn_worker_start(&worker, "worker", threads, NULL, NULL));
        for (int i = 0; i < (int)LGN_COUNT_OF(jobs); i++) {
            jobs[i] = (struct counting_job){
                .job = {.run = square, .done = check_square}, .number = i, .collected = &collected};
            lgn_worker_submit(worker, &jobs[i].job);
            if (i % 64 == 0)
                lgn_worker_collect(worker);
        }
        lgn_worker_stop(worker);
        assert_int_equal(collected, LGN_COUNT_OF(jobs));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_an_array_under_random_changes),
        cmocka_unit_test(a_reverse_walk_may_remove_and_the_rest_keep_their_order),
        cmocka_unit_test(a_queue_hands_items_between_threads_in_order),
        cmocka_unit_test(a_worker_finishes_every_job_in_order_with_or_without_a_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
