/* Offering and polling with no driver. Both ends use one mapping, which is what lets
 * ThreadSanitizer follow a frame from its writer to its reader. */
#include "support/test.h"

#include <sched.h>
#include <stdlib.h>

#include "base/thread.h"
#include "client/image.h"
#include "client/publication.h"

enum { TERM = LGN_TERM_LENGTH_MIN, MTU = 1408, PAYLOAD = MTU - 32, LONGEST = TERM / 8 };

static struct lgn_client client;
static struct lgn_publication *publication;
static struct lgn_image *image;
static _Atomic int64_t limit, consumed;
static int64_t cleaned;

static void close_stream(void)
{
    if (!publication)
        return;
    lgn_assembler_free(&image->assembler);
    free(image->copy);
    free(image);
    lgn_publication_free(publication);
    lgn_doorbell_close(&client.doorbell);
}

static void open_stream(bool exclusive, int64_t position)
{
    const struct lgn_log_spec spec = {.start_position = position,
                                      .session_id = 5,
                                      .stream_id = 6,
                                      .initial_term_id = INT32_MAX - 2,
                                      .term_length = TERM,
                                      .mtu = MTU,
                                      .page_size = 4096};
    char path[PATH_MAX];
    close_stream();
    assert_ok(lgn_doorbell_open(&client.doorbell, NULL));
    assert_ok(lgn_path_join(path, test_memory_directory(), "log"));

    publication = calloc(1, sizeof *publication);
    assert_ok(lgn_log_buffer_create(&publication->log, path, &spec));
    publication->log.meta->is_connected = 1;
    publication->client = &client;
    publication->limit = &limit;
    publication->doorbell = &client.doorbell;
    publication->topic = lgn_log_topic(&client.doorbell, 1);
    publication->max_payload = PAYLOAD;
    publication->info.exclusive = exclusive;
    lgn_publication_find_tail(publication);

    image = calloc(1, sizeof *image);
    assert_ok(lgn_assembler_init(&image->assembler, LONGEST));
    image->copy = malloc(LGN_IMAGE_COPY_MAX);
    image->log = publication->log;
    image->position_counter = &consumed;
    image->doorbell = &client.doorbell;
    image->position_topic = lgn_counter_topic(&client.doorbell, 1);
    image->position = consumed = cleaned = position;
    limit = position + TERM / 2;
}

/* What the driver does for an IPC stream. */
static void clean_and_raise_limit(void)
{
    lgn_log_clean(&image->log, cleaned, consumed);
    cleaned = consumed;
    lgn_release(&limit, cleaned + TERM / 2);
}

static struct {
    int count;
    struct lgn_message last;
    uint8_t bytes[LONGEST];
} seen;

static void keep(void *context, const struct lgn_message *message)
{
    seen.count++;
    seen.last = *message;
    memcpy(seen.bytes, message->data, message->length);
}

static enum lgn_action keep_and_answer(void *action, const struct lgn_message *message)
{
    keep(NULL, message);
    return *(enum lgn_action *)action;
}

static int poll_answering(enum lgn_action action, int64_t limit_position)
{
    return lgn_image_poll_controlled(image, keep_and_answer, &action, 100, limit_position);
}

static const uint8_t *pattern(int start)
{
    static uint8_t bytes[LONGEST + 256];
    if (bytes[1] == 0)
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = i % 251;
    return bytes + start % 251;
}

static void messages_of_every_length_arrive_whole_across_terms(void **state)
{
    for (int exclusive = 0; exclusive <= 1; exclusive++) {
        open_stream(exclusive, 0);
        for (int length = 0; length <= LONGEST; length++) {
            const int64_t position = lgn_offer(publication, pattern(length), length);
            seen.count = 0;
            assert_int_equal(lgn_image_poll(image, keep, NULL, 100),
                             length == 0 ? 1 : (length + PAYLOAD - 1) / PAYLOAD);
            assert_true(seen.count == 1 && seen.last.position == position && consumed == position);
            assert_int_equal(seen.last.length, length);
            assert_memory_equal(seen.bytes, pattern(length), length);
            clean_and_raise_limit();
        }
        assert_fails(lgn_offer(publication, pattern(0), LONGEST + 1), -EMSGSIZE, "term-length");
    }
}

static void a_vectored_offer_is_one_message_with_its_reserved_value(void **state)
{
    open_stream(false, 0);
    const struct iovec parts[] = {{(void *)pattern(0), 10},
                                  {NULL, 0},
                                  {(void *)pattern(10), 3000},
                                  {(void *)pattern(3010), 1}};
    assert_ok(lgn_offerv(publication, parts, LGN_COUNT_OF(parts), -7));
    assert_int_equal(lgn_image_poll(image, keep, NULL, 100), 3);
    assert_true(seen.last.length == 3011 && seen.last.reserved_value == -7);
    assert_memory_equal(seen.bytes, pattern(0), 3011);

    const struct iovec wrapping[] = {{seen.bytes, SIZE_MAX}, {seen.bytes, 2}};
    assert_int_equal(lgn_offerv(publication, wrapping, 2, 0), -EMSGSIZE);
}

static void a_writer_below_the_limit_is_admitted_whatever_its_length(void **state)
{
    for (int exclusive = 0; exclusive <= 1; exclusive++) {
        open_stream(exclusive, 0);
        limit = 32;
        assert_int_equal(lgn_offer(publication, pattern(0), 1000), 1056);
        assert_int_equal(lgn_offer(publication, pattern(0), 1), -EAGAIN);
        publication->log.meta->is_connected = 0;
        assert_int_equal(lgn_offer(publication, pattern(0), 1), -ENOTCONN);
    }
}

static void readers_wait_at_a_claim_and_skip_an_aborted_one(void **state)
{
    struct lgn_claim first, second;
    open_stream(false, 0);
    assert_int_equal(lgn_claim(publication, 5, &first), 64);
    assert_int_equal(lgn_claim(publication, 3, &second), 128);
    memcpy(second.data, "abc", 3);
    lgn_commit(&second);
    assert_int_equal(lgn_image_poll(image, keep, NULL, 100), 0);

    lgn_abort(&first);
    assert_int_equal(lgn_image_poll(image, keep, NULL, 100), 1);
    assert_memory_equal(seen.bytes, "abc", 3);
    assert_fails(lgn_claim(publication, PAYLOAD + 1, &first), -EMSGSIZE, "mtu");
}

static void a_controlled_poll_obeys_its_handler_and_its_bound(void **state)
{
    open_stream(true, 0);
    const int64_t fragmented = lgn_offer(publication, pattern(1), 3000);
    const int64_t second = lgn_offer(publication, pattern(2), 10);
    const int64_t third = lgn_offer(publication, pattern(3), 10);

    assert_int_equal(poll_answering(LGN_ABORT, INT64_MAX), 2);
    assert_int_equal(consumed, 2 * MTU);
    memset(&seen, 0, sizeof seen);
    assert_int_equal(poll_answering(LGN_BREAK, INT64_MAX), 1);
    assert_true(consumed == fragmented && seen.last.length == 3000);
    assert_memory_equal(seen.bytes, pattern(1), 3000);

    assert_int_equal(poll_answering(LGN_CONTINUE, fragmented + 1), 1);
    assert_int_equal(consumed, second);
    assert_int_equal(poll_answering(LGN_COMMIT, INT64_MAX), 1);
    assert_int_equal(consumed, third);
}

static void keep_block(void *context, const void *frames, size_t length, int64_t position)
{
    memcpy(seen.bytes, frames, length);
}

static void a_block_ends_at_padding_which_comes_alone_whatever_the_limit(void **state)
{
    open_stream(true, 0);
    for (int i = 0; i < 3; i++)
        assert_ok(lgn_offer(publication, pattern(i), 32));
    assert_fails(lgn_offer_padding(publication, TERM / 4 + 1), -EMSGSIZE, "split it");
    assert_ok(lgn_offer_padding(publication, 992));
    assert_ok(lgn_offer(publication, pattern(0), 100));

    assert_int_equal(lgn_image_poll_block(image, keep_block, NULL, 127), 64);
    assert_int_equal(lgn_image_poll_block(image, keep_block, NULL, 4096), 128);
    assert_int_equal(lgn_image_poll_block(image, keep_block, NULL, 64), 1024);
    assert_int_equal(lgn_image_poll_block(image, keep_block, NULL, 64), 0);
}

static void a_block_must_continue_the_stream(void **state)
{
    uint8_t block[128];
    open_stream(true, 0);
    assert_ok(lgn_offer(publication, pattern(1), 20));
    assert_ok(lgn_offer(publication, pattern(2), 30));
    memcpy(block, lgn_log_frame(&publication->log, 0), sizeof block);
    assert_fails(lgn_offer_block(publication, block, 128), -EINVAL, "offset 128");

    open_stream(true, 0);
    assert_fails(lgn_offer_block(publication, block, 96), -EINVAL, "whole frames");
    for (size_t byte = 64 + 4; byte <= 64 + 6; byte += 2) { /* The version, and the type. */
        block[byte] ^= 2;
        assert_fails(lgn_offer_block(publication, block, 128), -EINVAL, "whole frames");
        block[byte] ^= 2;
    }
    assert_int_equal(lgn_offer_block(publication, block, 128), 128);
    assert_int_equal(lgn_image_poll(image, keep, NULL, 100), 2);
    assert_memory_equal(seen.bytes, pattern(2), 30);

    open_stream(false, 0);
    assert_fails(lgn_offer_block(publication, block, 128), -EINVAL, "exclusive");
}

static void the_last_term_is_never_left(void **state)
{
    const int64_t end = (int64_t)TERM << 31;
    for (int exclusive = 0; exclusive <= 1; exclusive++) {
        open_stream(exclusive, end - 128);
        assert_int_equal(lgn_offer(publication, pattern(0), 32), end - 64);
        for (int i = 0; i < 3; i++)
            assert_fails(lgn_offer(publication, pattern(0), 64), -EOVERFLOW, "new publication");
        assert_int_equal(lgn_publication_position(publication), end);
    }
}

enum { WRITERS = 3, EACH = 4000 };

static size_t length_of(int64_t number)
{
    return 1 + number * 37 % 3000;
}

static void *write_numbered(void *argument)
{
    const int64_t writer = *(int64_t *)argument;
    for (int64_t number = 0; number < EACH; number++) {
        const struct iovec part = {(void *)pattern((int)(number + writer)), length_of(number)};
        while (lgn_offerv(publication, &part, 1, writer) < 0)
            sched_yield();
    }
    return NULL;
}

static void check_numbered(void *context, const struct lgn_message *message)
{
    const int64_t writer = message->reserved_value, number = ((int64_t *)context)[writer]++;
    assert_int_equal(message->length, length_of(number));
    assert_memory_equal(message->data, pattern((int)(number + writer)), message->length);
    seen.count++;
}

static void racing_writers_lose_tear_and_reorder_nothing(void **state)
{
    int64_t writers[WRITERS] = {0, 1, 2}, next[WRITERS] = {0};
    pthread_t threads[WRITERS];
    open_stream(false, 0);
    pattern(0);
    for (int i = 0; i < WRITERS; i++)
        assert_ok(lgn_thread_start(&threads[i], "writer", write_numbered, &writers[i]));
    for (seen.count = 0; seen.count < WRITERS * EACH; clean_and_raise_limit())
        assert_eventually(lgn_image_poll(image, check_numbered, next, 100) > 0 ||
                          consumed > cleaned);
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    assert_true(consumed > 100 * TERM);
}

static int tear_down(void **state)
{
    close_stream();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_of_every_length_arrive_whole_across_terms),
        cmocka_unit_test(a_vectored_offer_is_one_message_with_its_reserved_value),
        cmocka_unit_test(a_writer_below_the_limit_is_admitted_whatever_its_length),
        cmocka_unit_test(readers_wait_at_a_claim_and_skip_an_aborted_one),
        cmocka_unit_test(a_controlled_poll_obeys_its_handler_and_its_bound),
        cmocka_unit_test(a_block_ends_at_padding_which_comes_alone_whatever_the_limit),
        cmocka_unit_test(a_block_must_continue_the_stream),
        cmocka_unit_test(the_last_term_is_never_left),
        cmocka_unit_test(racing_writers_lose_tear_and_reorder_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, tear_down);
}
