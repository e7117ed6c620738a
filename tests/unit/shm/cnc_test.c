#include "support/test.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/thread.h"
#include "shm/cnc.h"
#include "shm/counter_allocator.h"
#include "shm/doorbell.h"
#include "shm/loss_report.h"

enum { COUNTERS = 4 };

static const char *dir;

static void create(struct lgn_cnc *cnc)
{
    const struct lgn_cnc_spec spec = {.ring_length = 4096 + 768,
                                      .broadcast_length = 4096 + 128,
                                      .counter_values_length = COUNTERS * 128,
                                      .error_log_length = 96,
                                      .page_size = 4096,
                                      .start_epoch_ms = lgn_epoch_ns() / LGN_MS};
    assert_ok(lgn_cnc_create(cnc, dir = test_memory_directory(), &spec));
}

static void a_file_opens_only_when_it_is_ready_and_sound(void **state)
{
    struct lgn_cnc cnc, opened;
    assert_fails(lgn_cnc_open(&opened, test_memory_directory(), 0), -ENOENT, "longeron serve");
    create(&cnc);
    assert_fails(lgn_cnc_open(&opened, dir, 0), -EAGAIN, "starting");
    cnc.header->version = 0x010000;
    assert_fails(lgn_cnc_open(&opened, dir, 0), -EPROTO, "version");

    lgn_cnc_publish(&cnc);
    assert_ok(lgn_cnc_open(&opened, dir, 0));
    assert_int_equal(opened.counters.capacity, COUNTERS);
    assert_int_equal(lgn_ring_next_id(&opened.commands), 1);
    lgn_cnc_close(&opened);

    cnc.header->error_log_length = 1 << 20;
    assert_fails(lgn_cnc_open(&opened, dir, 0), -EPROTO, "damaged");
    lgn_cnc_close(&cnc);
}

static void a_stock_driver_is_judged_by_its_heartbeat(void **state)
{
    struct lgn_cnc cnc, opened;
    create(&cnc);
    lgn_cnc_publish(&cnc);
    assert_ok(lgn_cnc_open(&opened, dir, 0));
    lgn_cnc_close(&cnc);

    /* A beat counts, whichever way the driver's clock has stepped, and silence counts too. */
    const int64_t timeout_ns = 20 * LGN_MS, year_ms = INT64_C(365) * 24 * 3600 * 1000;
    assert_ok(lgn_cnc_check_driver(&opened, dir, TEST_TIMEOUT_NS));
    opened.commands.trailer->heartbeat_ms -= year_ms;
    assert_ok(lgn_cnc_check_driver(&opened, dir, timeout_ns));
    opened.commands.trailer->heartbeat_ms += 2 * year_ms;
    assert_ok(lgn_cnc_check_driver(&opened, dir, timeout_ns));
    assert_eventually(lgn_cnc_check_driver(&opened, dir, timeout_ns) == -ECONNREFUSED);
    assert_mentions(lgn_errmsg(), "heartbeat");
    opened.commands.trailer->heartbeat_ms = -1;
    assert_fails(lgn_cnc_check_driver(&opened, dir, TEST_TIMEOUT_NS), -ECONNREFUSED, "stopped");
    lgn_cnc_close(&opened);
}

static atomic_bool is_over;

static void *beat_in_the_past(void *cnc)
{
    for (int64_t time_ms = 1000; !is_over; time_ms++, lgn_sleep_ns(LGN_MS))
        ((struct lgn_cnc *)cnc)->commands.trailer->heartbeat_ms = time_ms;
    return NULL;
}

static void a_stock_driver_that_is_met_after_a_clock_step_is_judged_rightly(void **state)
{
    struct lgn_cnc cnc, opened;
    create(&cnc);
    lgn_cnc_publish(&cnc);
    cnc.commands.trailer->heartbeat_ms += 3600 * 1000;
    assert_ok(lgn_cnc_open(&opened, dir, 0));
    assert_fails(lgn_cnc_check_driver(&opened, dir, LGN_SECOND), -ECONNREFUSED, "heartbeat");
    lgn_cnc_close(&opened);

    pthread_t heart;
    is_over = false;
    cnc.commands.trailer->heartbeat_ms = 1;
    assert_ok(lgn_thread_start(&heart, "heart", beat_in_the_past, &cnc));
    assert_ok(lgn_cnc_open(&opened, dir, 0));
    const int rc = lgn_cnc_check_driver(&opened, dir, LGN_SECOND);
    is_over = true;
    pthread_join(heart, NULL);
    assert_ok(rc);
    lgn_cnc_close(&opened);
    lgn_cnc_close(&cnc);
}

static void our_driver_is_alive_exactly_while_it_holds_its_lock(void **state)
{
    struct lgn_cnc cnc, opened;
    struct lgn_doorbell doorbell;
    create(&cnc);
    assert_ok(lgn_doorbell_create(&doorbell, dir, 4096));
    lgn_cnc_publish(&cnc);
    assert_ok(lgn_cnc_open(&opened, dir, LGN_MAPPING_READ_ONLY));

    cnc.commands.trailer->heartbeat_ms = 1;
    assert_ok(lgn_cnc_check_driver(&opened, dir, LGN_SECOND));
    cnc.commands.trailer->heartbeat_ms = lgn_epoch_ns() / LGN_MS;
    lgn_cnc_close(&cnc);
    assert_fails(lgn_cnc_check_driver(&opened, dir, TEST_TIMEOUT_NS), -ECONNREFUSED, "has died");
    lgn_cnc_close(&opened);
    lgn_doorbell_close(&doorbell);
}

static void a_freed_counter_rests_and_comes_back_reset(void **state)
{
    struct lgn_cnc cnc;
    struct lgn_counter_allocator allocator;
    struct lgn_counter_snapshot counter;
    create(&cnc);
    assert_ok(lgn_counter_allocator_init(&allocator, &cnc.counters, 100));
    for (int id = 0; id < COUNTERS; id++) {
        const struct lgn_counter_spec spec = {
            .type_id = 9, .value = 5, .registration_id = 10 + id, .key = lgn_span_of("key")};
        assert_int_equal(lgn_counter_allocate(&allocator, &spec, (struct lgn_time){0}), id);
    }
    lgn_counter_reclaim(&allocator, 1, (struct lgn_time){0}, false);
    assert_int_equal(lgn_counters_read(&cnc.counters, 1, &counter), -ENOENT);
    assert_int_equal(lgn_counters_find(&cnc.counters, 9, 11), LGN_NO_COUNTER);
    assert_int_equal(lgn_counters_find(&cnc.counters, 9, 12), 2);

    const struct lgn_counter_spec spec = {.label = lgn_span_of("new")};
    assert_fails(lgn_counter_allocate(&allocator, &spec, (struct lgn_time){.ns = 99}), -EMFILE,
                 "aeron.counters.buffer.length");
    assert_int_equal(lgn_counter_allocate(&allocator, &spec, (struct lgn_time){.ns = 100}), 1);
    lgn_counters_append_label(&cnc.counters, 1, " label");
    assert_ok(lgn_counters_read(&cnc.counters, 1, &counter));
    assert_true(counter.value == 0 && counter.registration_id == 0 && counter.key[0] == 0);
    assert_string_equal(counter.label, "new label");
    lgn_counter_allocator_free(&allocator);
    lgn_cnc_close(&cnc);
}

static void a_counter_taken_from_a_client_is_the_last_to_be_reused(void **state)
{
    struct lgn_cnc cnc;
    struct lgn_counter_allocator allocator;
    const struct lgn_counter_spec spec = {0};
    const struct lgn_time later = {.ns = 1000};
    create(&cnc);
    assert_ok(lgn_counter_allocator_init(&allocator, &cnc.counters, 100));
    assert_int_equal(lgn_counter_allocate(&allocator, &spec, (struct lgn_time){0}), 0);
    lgn_counter_reclaim(&allocator, 0, (struct lgn_time){0}, true);
    for (int id = 1; id <= COUNTERS; id++)
        assert_int_equal(lgn_counter_allocate(&allocator, &spec, later), id % COUNTERS);
    lgn_counter_allocator_free(&allocator);
    lgn_cnc_close(&cnc);
}

static struct lgn_counter_meta *trapped;
static volatile int32_t state_at_trap;

static void on_trap(int signal)
{
    state_at_trap = trapped->state;
    mprotect(&trapped->reuse_epoch_ms, (size_t)getpagesize(), PROT_READ | PROT_WRITE);
}

/* The slot straddles two pages, so that the store of its reuse time can be caught in the act. */
static void a_counter_has_its_reuse_time_before_it_shows_as_reclaimed(void **state)
{
    const size_t page = (size_t)getpagesize();
    uint8_t *pages =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    trapped = (void *)(pages + page - offsetof(struct lgn_counter_meta, reuse_epoch_ms));
    struct lgn_counter_value value;
    struct lgn_counter_allocator allocator;
    const struct lgn_time now = {0};
    assert_ok(
        lgn_counter_allocator_init(&allocator, &(struct lgn_counters){trapped, &value, 1}, 1));
    assert_int_equal(lgn_counter_allocate(&allocator, &(struct lgn_counter_spec){0}, now), 0);

    struct sigaction before;
    assert_ok(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_trap}, &before));
    assert_ok(mprotect(pages + page, page, PROT_READ));
    lgn_counter_reclaim(&allocator, 0, now, false);
    assert_ok(sigaction(SIGSEGV, &before, NULL));
    assert_int_equal(state_at_trap, LGN_COUNTER_ALLOCATED);
    assert_int_equal(trapped->state, LGN_COUNTER_RECLAIMED);
    lgn_counter_allocator_free(&allocator);
    munmap(pages, 2 * page);
}

static void a_full_error_log_still_counts_the_errors_that_it_knows(void **state)
{
    struct lgn_cnc cnc;
    create(&cnc);
    assert_true(lgn_error_log_record(&cnc.errors, "first", 1));
    assert_true(lgn_error_log_record(&cnc.errors, "second", 2));
    assert_true(lgn_error_log_record(&cnc.errors, "too long for the rest", 3));
    assert_false(lgn_error_log_record(&cnc.errors, "second", 4));

    struct lgn_error_entry entry;
    size_t offset = 0;
    assert_true(lgn_error_log_next(&cnc.errors, &offset, &entry) && entry.count == 1);
    assert_true(lgn_error_log_next(&cnc.errors, &offset, &entry) &&
                lgn_span_is(entry.text, "second"));
    assert_true(entry.count == 2 && entry.first_epoch_ms == 2 && entry.last_epoch_ms == 4);
    assert_false(lgn_error_log_next(&cnc.errors, &offset, &entry));
    lgn_cnc_close(&cnc);
}

static void an_image_s_losses_add_up_in_one_entry(void **state)
{
    _Alignas(64) uint8_t bytes[128] = {0};
    struct lgn_loss_report report = {bytes, sizeof bytes, 0};
    struct lgn_loss_entry entry = {.bytes_lost = 32,
                                   .first_epoch_ms = 5,
                                   .channel = lgn_span_of("aeron:udp?endpoint=h:1"),
                                   .source = lgn_span_of("h:2")};
    lgn_loss_record_update(lgn_loss_report_add(&report, &entry), 64, 6);
    assert_null(lgn_loss_report_add(&report, &entry));

    size_t offset = 0;
    entry = (struct lgn_loss_entry){0};
    assert_true(lgn_loss_report_next(&report, &offset, &entry) && lgn_span_is(entry.source, "h:2"));
    assert_true(entry.observations == 2 && entry.bytes_lost == 96 && entry.last_epoch_ms == 6);
    assert_false(lgn_loss_report_next(&report, &offset, &entry));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_opens_only_when_it_is_ready_and_sound),
        cmocka_unit_test(a_stock_driver_is_judged_by_its_heartbeat),
        cmocka_unit_test(our_driver_is_alive_exactly_while_it_holds_its_lock),
        cmocka_unit_test(a_stock_driver_that_is_met_after_a_clock_step_is_judged_rightly),
        cmocka_unit_test(a_freed_counter_rests_and_comes_back_reset),
        cmocka_unit_test(a_counter_taken_from_a_client_is_the_last_to_be_reused),
        cmocka_unit_test(a_counter_has_its_reuse_time_before_it_shows_as_reclaimed),
        cmocka_unit_test(a_full_error_log_still_counts_the_errors_that_it_knows),
        cmocka_unit_test(an_image_s_losses_add_up_in_one_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
