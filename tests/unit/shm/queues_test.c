#include "support/test.h"

#include <sched.h>
#include <stdlib.h>

#include "base/thread.h"
#include "shm/broadcast.h"
#include "shm/record.h"
#include "shm/ring.h"

enum { CAPACITY = 4096, WRITERS = 3, MESSAGES = 5000 };

static _Alignas(64) uint8_t memory[CAPACITY + sizeof(struct lgn_ring_trailer)];
static struct lgn_ring ring;
static struct lgn_broadcast broadcast;
static int32_t type, message[32];

static void reset(void)
{
    memset(memory, 0, sizeof memory);
    assert_ok(lgn_ring_init(&ring, memory, sizeof memory));
    assert_ok(lgn_broadcast_init(&broadcast, memory, CAPACITY + sizeof *broadcast.trailer));
}

static int length_of(int32_t number)
{
    return 4 + number % 97;
}

static int read_ring(void)
{
    return lgn_ring_read(&ring, &(int64_t){ring.trailer->head}, &type, message, sizeof message);
}

static void *write_numbers(void *writer)
{
    for (int32_t numbers[32] = {0}; numbers[0] < MESSAGES; numbers[0]++)
        while (lgn_ring_write(&ring, *(int32_t *)writer, numbers, length_of(numbers[0])) == -EAGAIN)
            sched_yield();
    return NULL;
}

static void racing_writers_each_arrive_whole_and_in_order(void **state)
{
    pthread_t threads[WRITERS];
    int32_t types[WRITERS] = {1, 2, 3}, next[WRITERS] = {0};
    reset();
    for (int i = 0; i < WRITERS; i++)
        assert_ok(lgn_thread_start(&threads[i], "writer", write_numbers, &types[i]));

    for (int count = 0, length = 0; count < WRITERS * MESSAGES; count++) {
        assert_eventually((length = read_ring()) != -EAGAIN);
        assert_in_range(type, 1, WRITERS);
        assert_int_equal(message[0], next[type - 1]++);
        assert_int_equal(length, length_of(message[0]));
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    static const uint8_t zeros[CAPACITY];
    assert_memory_equal(memory, zeros, CAPACITY);
}

static void a_full_ring_refuses_and_so_does_a_long_message(void **state)
{
    reset();
    for (int i = 0; i < CAPACITY / 64; i++)
        assert_int_equal(lgn_ring_write(&ring, 1, message, 56), 0);
    assert_int_equal(lgn_ring_write(&ring, 1, message, 0), -EAGAIN);
    assert_int_equal(lgn_ring_write(&ring, 1, message, CAPACITY / 8 + 1), -EMSGSIZE);
}

static void a_dead_writer_s_reservation_is_skipped_whether_or_not_it_was_marked(void **state)
{
    for (int32_t mark = -60; mark <= 0; mark += 60) {
        reset();
        ring.trailer->tail = 64;
        lgn_record_at(memory, CAPACITY, 0)->length = mark;
        assert_int_equal(lgn_ring_write(&ring, 7, message, 4), 0);
        assert_int_equal(read_ring(), -EAGAIN);

        assert_true(lgn_ring_unblock(&ring));
        assert_int_equal(read_ring(), 4);
        assert_int_equal(type, 7);
        assert_false(lgn_ring_unblock(&ring));
    }
}

static void a_corrupt_record_is_discarded_and_the_ring_goes_on(void **state)
{
    reset();
    assert_int_equal(lgn_ring_write(&ring, 1, message, 16), 0);
    lgn_record_at(memory, CAPACITY, 0)->length = INT32_MAX;
    assert_int_equal(read_ring(), -EBADMSG);
    assert_int_equal(lgn_ring_write(&ring, 2, message, 8), 0);
    assert_int_equal(read_ring(), 8);
}

static void a_reader_that_keeps_up_gets_every_broadcast_and_a_lapped_one_is_told(void **state)
{
    int64_t keeping_up = 0, lapped = 0;
    reset();
    for (int32_t numbers[32] = {0}; numbers[0] < 500; numbers[0]++) {
        assert_int_equal(lgn_broadcast_write(&broadcast, 9, numbers, length_of(numbers[0])), 0);
        assert_int_equal(lgn_record_at(memory, CAPACITY, broadcast.trailer->latest)->type, 9);
        assert_int_equal(
            lgn_broadcast_read(&broadcast, &keeping_up, &type, message, sizeof message),
            length_of(numbers[0]));
        assert_int_equal(message[0], numbers[0]);
    }
    assert_int_equal(lgn_broadcast_read(&broadcast, &keeping_up, &type, message, 4), -EAGAIN);
    assert_int_equal(lgn_broadcast_read(&broadcast, &lapped, &type, message, 4), -EOVERFLOW);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(racing_writers_each_arrive_whole_and_in_order),
        cmocka_unit_test(a_full_ring_refuses_and_so_does_a_long_message),
        cmocka_unit_test(a_dead_writer_s_reservation_is_skipped_whether_or_not_it_was_marked),
        cmocka_unit_test(a_corrupt_record_is_discarded_and_the_ring_goes_on),
        cmocka_unit_test(a_reader_that_keeps_up_gets_every_broadcast_and_a_lapped_one_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
