/* A cursor names a message, not only a position. Against stock, its data shows that. */
#include "system/archive_client/site.h"

#define AT(message) ((int64_t)(message)*SITE_STRIDE)

static struct site *site;
static struct lgn_passed_recording passed[4];
static size_t passed_count;

static int set_up(void **state)
{
    site = site_connect(site_start(""), NULL);
    return 0;
}

static int tear_down(void **state)
{
    site_stop(site);
    return 0;
}

static void keep_place(void *context, const struct lgn_passed_recording *place)
{
    assert_true(passed_count < LGN_COUNT_OF(passed));
    passed[passed_count++] = *place;
}

static struct lgn_catch_up *resume(int32_t stream, struct lgn_cursor cursor, size_t places)
{
    struct lgn_catch_up *catch_up = NULL;
    passed_count = places;
    assert_ok(lgn_catch_up_open(
        &catch_up,
        LGN_CATCH_UP_OPTIONS(.client = LGN_CLIENT_OPTIONS(.dir = site->dir), .channel = "aeron:ipc",
                             .stream_id = stream, .recording_id = cursor.recording_id,
                             .position = cursor.position, .start_epoch_ms = cursor.start_epoch_ms,
                             .on_pass = keep_place, .passed = passed, .passed_count = places)));
    return catch_up;
}

/* Checks the messages from `from` to `to`, and closes. Returns 0 or why there were no more. */
static int read_range(struct lgn_catch_up *catch_up, int64_t from, int64_t to,
                      struct lgn_cursor *cursor)
{
    int rc = 0;
    while (from < to && (rc = lgn_catch_up_poll(catch_up, site_check_message, &from, 1)) >= 0)
        if (rc == 0)
            assert_ok(lgn_catch_up_wait(catch_up, TEST_TIMEOUT_NS));
    *cursor = lgn_catch_up_cursor(catch_up);
    lgn_catch_up_close(catch_up);
    return (int)lgn_min(rc, 0);
}

static void extend(int64_t id, int32_t stream, int64_t position, int count, bool is_numbered)
{
    static const char other[SITE_STRIDE - 32] = "other";
    struct lgn_publication *publication =
        site_publish(site, site_ipc_channel_at(1, position), stream);
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(site->archive, publication,
                                 LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = id),
                                 &recording));
    for (int i = 0; i < count; i++)
        if (is_numbered)
            site_offer(publication, 1);
        else
            assert_eventually(lgn_offer(publication, other, sizeof other) > 0);
    assert_ok(lgn_recording_await(recording, position + AT(count), LGN_RECORDED, TEST_TIMEOUT_NS));
    assert_ok(lgn_recording_stop(recording, NULL));
    lgn_recording_close(recording);
    lgn_publication_close(publication);
}

static void the_three_numbers_alone_show_that_messages_were_replaced(void **state)
{
    for (int added = 3; added <= 7; added += 2) {
        const int32_t stream = site_new_stream();
        const int64_t id = site_record(site, site_ipc_channel_at(1, 0), stream, 10);
        struct lgn_cursor cursor = {0};
        assert_ok(read_range(resume(stream, cursor, 0), 0, AT(10), &cursor));
        assert_true(cursor.start_epoch_ms < INT64_C(1) << 53);
        assert_eventually(lgn_archive_truncate(site->archive, id, AT(5)) >= 0);
        extend(id, stream, AT(5), added, false);
        assert_fails(read_range(resume(stream, cursor, 0), AT(10), AT(11), &cursor), -ERANGE,
                     "has been cut back");
    }
}

static void a_recording_that_was_only_extended_is_read_on(void **state)
{
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(site, site_ipc_channel_at(1, 0), stream, 64);
    struct lgn_cursor cursor = {0};
    assert_ok(read_range(resume(stream, cursor, 0), 0, AT(64), &cursor));
    for (int run = 0; run < 20; run++) /* More than one answer lists. */
        extend(id, stream, AT(64 + run), 1, true);
    assert_ok(read_range(resume(stream, cursor, 0), AT(64), AT(84), &cursor));
}

static void the_passed_places_show_what_an_earlier_recording_has_gained(void **state)
{
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(site, site_ipc_channel_at(1, 0), stream, 5);
    site_record(site, site_ipc_channel_at(2, AT(5)), stream, 5);
    struct lgn_cursor cursor = {0};
    assert_ok(read_range(resume(stream, cursor, 0), 0, AT(10), &cursor));
    assert_int_equal(passed_count, 1);
    assert_true(passed[0].cursor.recording_id == id && passed[0].cursor.position == AT(5));

    extend(id, stream, AT(5), 3, true);
    assert_ok(read_range(resume(stream, cursor, passed_count), AT(5), AT(8), &cursor));
    site_record(site, site_ipc_channel_at(3, AT(100)), stream, 1);
    assert_ok(read_range(resume(stream, cursor, passed_count), AT(100), AT(101), &cursor));
}

static void a_cursor_alone_finds_what_an_empty_earlier_recording_has_gained(void **state)
{
    if (site_is_stock())
        skip();
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(site, site_ipc_channel_at(1, 0), stream, 0);
    site_record(site, site_ipc_channel_at(2, AT(5)), stream, 5);
    struct lgn_cursor cursor = {0};
    assert_ok(read_range(resume(stream, cursor, 0), AT(5), AT(10), &cursor));
    extend(id, stream, 0, 3, true);
    assert_ok(read_range(resume(stream, cursor, 0), 0, AT(3), &cursor));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_three_numbers_alone_show_that_messages_were_replaced),
        cmocka_unit_test(a_recording_that_was_only_extended_is_read_on),
        cmocka_unit_test(the_passed_places_show_what_an_earlier_recording_has_gained),
        cmocka_unit_test(a_cursor_alone_finds_what_an_empty_earlier_recording_has_gained),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
