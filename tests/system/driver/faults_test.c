/* A reader that was dropped or moved gets no stale bytes, and a faulty client harms only its own
 * stream. */
#include "client/image.h"
#include "client/publication.h"
#include "system/driver/traffic.h"

enum { MANY = 2000 }; /* Several laps. */

static struct stage *start_impatient(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.untethered_window_limit_ns = 20 * LGN_MS;
    config.untethered_linger_ns = 20 * LGN_MS;
    config.untethered_resting_ns = TEST_TIMEOUT_NS;
    return stage_start(state, &config);
}

/* ---- Readers ---- */

struct dawdler {
    struct lgn_publication *publication;
    struct traffic_reader keen;
    int count;
};

/* The log is lapped while the first message is in hand. */
static void dawdle(void *context, const struct lgn_message *message)
{
    struct dawdler *dawdler = context;
    if (dawdler->count++ == 0)
        traffic_run(dawdler->publication, 0, MANY, &dawdler->keen, 1);
    assert_int_equal(message->length, 5);
    assert_memory_equal(message->data, "first", 5);
}

static void ignore(void *context, const struct lgn_message *message)
{
}

static void lap_a_reader_in_its_handler(void **state, const char *channel, const char *untethered)
{
    struct stage *stage = start_impatient(state);
    struct lgn_subscription *slow = stage_subscribe(stage, untethered);
    struct dawdler dawdler = {.keen.subscription = stage_subscribe(stage, channel),
                              .publication = stage_publish_exclusive(stage, channel)};
    struct lgn_image *image = stage_await_image(slow);
    lgn_image_retain(image);
    assert_eventually(lgn_offer(dawdler.publication, "first", 5) > 0);
    assert_eventually(lgn_poll(dawdler.keen.subscription, ignore, NULL, 1) > 0);

    assert_eventually(lgn_image_poll(image, dawdle, &dawdler, 100) > 0);
    assert_int_equal(lgn_image_poll(image, dawdle, &dawdler, 100), 0);
    assert_int_equal(dawdler.count, 1);
    assert_mentions(lgn_image_loss(image), "dropped this reader");
    lgn_image_release(image);
}

static void a_lapped_ipc_reader_keeps_its_message_and_gets_no_other(void **state)
{
    lap_a_reader_in_its_handler(state, "aeron:ipc", "aeron:ipc?tether=false");
}

static void so_does_a_lapped_udp_reader(void **state)
{
    const char *channel = stage_udp_channel("");
    lap_a_reader_in_its_handler(state, channel, stage_text("%s|tether=false", channel));
}

/* Stock's Image.position(long) may move to the end of the term, and then reads what lies there. */
static void look_ahead(struct stage *stage, const char *channel)
{
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, channel)};
    struct lgn_publication *publication = stage_publish_exclusive(stage, channel);
    for (int64_t next = 0; next < MANY; next += 50) {
        traffic_run(publication, next, next + 50, &reader, 1);
        const struct lgn_image *image = stage_await_image(reader.subscription);
        const int64_t end = lgn_align_up(lgn_image_position(image) + 1, image->log.terms.length);
        for (int64_t at = lgn_image_position(image); at <= end; at += LGN_FRAME_HEADER)
            assert_int_equal(lgn_frame_length(lgn_log_frame(&image->log, at)), 0);
    }
}

static void nothing_old_lies_ahead_of_a_reader(void **state)
{
    look_ahead(*state, "aeron:ipc");
    look_ahead(*state, stage_udp_channel(""));
}

/* ---- Writers ---- */

static void spoil_term_id(const struct lgn_log_buffer *log)
{
    log->meta->tails[0] += INT64_C(1000) << 32;
}

static void spoil_term_count(const struct lgn_log_buffer *log)
{
    log->meta->active_term_count = 7;
}

static void spoil_tail_offset(const struct lgn_log_buffer *log)
{
    log->meta->tails[0] += 1000 * LGN_FRAME_HEADER + 1;
}

static void spoil_next_frame(const struct lgn_log_buffer *log)
{
    lgn_frame_commit(lgn_log_frame(log, 64), INT32_MAX);
    log->meta->tails[0] += 64;
}

static void spoil_end_of_stream(const struct lgn_log_buffer *log)
{
    log->meta->end_of_stream_position = 32;
    log->meta->term_length = 1;
}

static void scribble_in_every_way(struct stage *stage, const char *channel)
{
    void (*const spoilers[])(const struct lgn_log_buffer *) = {
        spoil_term_id, spoil_term_count, spoil_tail_offset, spoil_next_frame, spoil_end_of_stream};
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, channel)};
    for (size_t i = 0; i < LGN_COUNT_OF(spoilers); i++) {
        struct lgn_publication *faulty = stage_publish_exclusive(stage, channel);
        assert_eventually(lgn_offer(faulty, "first", 5) > 0);
        assert_eventually(lgn_poll(reader.subscription, ignore, NULL, 1) > 0);
        spoilers[i](&faulty->log);
        lgn_publication_close(faulty);
        assert_eventually(stage_image_count(reader.subscription) == 0 &&
                          stage_log_file_count(stage) == 0);
    }
    traffic_run(stage_publish_exclusive(stage, channel), 0, 100, &reader, 1);
    assert_true(stage_has_logged(stage, "a client damaged the tail"));
}

static void a_scribbled_ipc_log_ends_once_its_publisher_has_gone(void **state)
{
    scribble_in_every_way(*state, "aeron:ipc");
}

static void so_does_a_scribbled_udp_log(void **state)
{
    scribble_in_every_way(*state, stage_udp_channel(""));
}

static void a_claim_that_was_passed_over_is_not_committed(void **state)
{
    struct lgn_driver_config config = test_driver_config();
    config.client_liveness_ns = LGN_SECOND;
    config.unblock_timeout_ns = 1100 * LGN_MS;
    struct stage *stage = stage_start(state, &config);
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, "aeron:ipc")};
    struct lgn_publication *publication = stage_publish(stage, "aeron:ipc");
    struct lgn_claim claim;
    assert_eventually(lgn_claim(publication, 8, &claim) > 0);
    traffic_run(publication, 0, 1, &reader, 1);
    assert_fails(lgn_commit(&claim), -EAGAIN, "offer it again");
    traffic_run(publication, 1, MANY, &reader, 1);
}

static void stray_stores_in_cnc_do_not_outlast_their_client(void **state)
{
    struct stage *stage = *state;
    struct lgn_cnc *cnc = test_driver_cnc(stage->driver);
    lgn_release(&cnc->commands.trailer->tail, -12345);
    assert_eventually(stage_has_logged(stage, "the command ring's head or tail"));
    lgn_release(&cnc->commands.trailer->next_id, 0);
    assert_eventually(stage_has_logged(stage, "the next id"));
    struct traffic_reader reader = {.subscription = stage_subscribe(stage, "aeron:ipc")};
    traffic_run(stage_publish(stage, "aeron:ipc"), 0, 100, &reader, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test_configured(a_lapped_ipc_reader_keeps_its_message_and_gets_no_other),
        stage_test_configured(so_does_a_lapped_udp_reader),
        stage_test(nothing_old_lies_ahead_of_a_reader),
        stage_test(a_scribbled_ipc_log_ends_once_its_publisher_has_gone),
        stage_test(so_does_a_scribbled_udp_log),
        stage_test_configured(a_claim_that_was_passed_over_is_not_committed),
        stage_test(stray_stores_in_cnc_do_not_outlast_their_client),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
