/* Replay by time, by count and at a pace. A stock archive has no index, and must say so. */
#include "system/archive_client/site.h"

#include "archive_client/internal.h"
#include "reader/replay.h"

#define AT(message) ((int64_t)(message)*SITE_STRIDE)

enum { BURSTS = 8, BURST = 40, GAP_MS = 20 };

/* Burst i was offered no earlier than began_ms[i], and recorded no later than ended_ms[i]. */
static int32_t stream;
static int64_t id = -1, began_ms[BURSTS], ended_ms[BURSTS];

static int64_t now_ms(void)
{
    return lgn_epoch_ns() / LGN_MS;
}

/* If the recorder was kept from running for a whole gap, the next burst may have come in it. */
static bool was_watched(struct site *site, int burst)
{
    static struct lgn_arrival_page page;
    struct lgn_request *request = NULL;
    assert_ok(
        lgn_archive_list_arrivals_async(site->archive, id, AT(burst * BURST), &page, &request));
    assert_true(lgn_request_await(request) > 0);
    const struct lgn_arrival *first = page.arrivals;
    return (first->time_ns - first->wait_us * LGN_US) / LGN_MS > ended_ms[burst - 1];
}

static bool record_bursts(struct site *site)
{
    struct lgn_publication *publication =
        site_publish(site, "aeron:ipc", stream = site_new_stream());
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(site->archive, publication, NULL, &recording));
    for (int i = 0; i < BURSTS; i++) {
        began_ms[i] = now_ms();
        assert_ok(lgn_recording_await(recording, site_offer(publication, BURST), LGN_RECORDED,
                                      TEST_TIMEOUT_NS));
        ended_ms[i] = now_ms();
        assert_eventually(now_ms() >= ended_ms[i] + GAP_MS);
    }
    id = lgn_recording_id(recording); /* It stays active, with a tail that may be unsealed. */
    int burst = 1;
    while (burst < BURSTS && was_watched(site, burst))
        burst++;
    return burst == BURSTS;
}

static void record_bursts_once(struct site *site)
{
    if (site_is_stock())
        skip();
    if (id < 0)
        assert_eventually(record_bursts(site));
}

static void times_select_exactly_the_bursts_between_them(void **state)
{
    struct site *site = *state;
    record_bursts_once(site);
    for (int first = 0; first < BURSTS; first++) {
        int64_t position = -1;
        assert_ok(lgn_archive_seek(site->archive, id, LGN_SEEK_SINCE, began_ms[first], &position));
        assert_int_equal(position, AT(first * BURST));
        assert_ok(lgn_archive_seek(site->archive, id, LGN_SEEK_UNTIL, ended_ms[first], &position));
        assert_int_equal(position, AT((first + 1) * BURST));
    }
    site_expect_replay(site->archive, id,
                       LGN_REPLAY_OPTIONS(.since_epoch_ms = began_ms[2],
                                          .until_epoch_ms = ended_ms[4],
                                          .flags = LGN_REPLAY_FOLLOW),
                       AT(2 * BURST), AT(5 * BURST));
    site_expect_replay(site->archive, id, LGN_REPLAY_OPTIONS(.until_epoch_ms = 1), 0, 0);
    site_expect_replay(site->archive, id, LGN_REPLAY_OPTIONS(.since_epoch_ms = INT64_MAX),
                       AT(BURSTS * BURST), AT(BURSTS * BURST));
}

static void a_server_and_its_files_give_the_same_bounds(void **state)
{
    enum { COUNT = LGN_ORDER_BOUNDS_MAX + 10 };
    struct site *site = *state;
    record_bursts_once(site);
    int64_t ids[COUNT];
    for (int i = 0; i < COUNT; i++)
        ids[i] = id - (COUNT - 2) + i; /* Most are of no recording. */
    const struct lgn_order_question question = {ids, COUNT, began_ms[2], ended_ms[4]};
    struct lgn_order_bounds served[COUNT], read[COUNT];
    struct lgn_catalog_view files;
    assert_ok(lgn_catalog_view_open(&files, site->archive_dir));
    assert_ok(lgn_catalog_view_order_bounds(&files, &question, read));
    lgn_catalog_view_close(&files);
    assert_ok(lgn_catalog_view_order_bounds(&(struct lgn_catalog_view){.archive = site->archive},
                                            &question, served));

    assert_memory_equal(served, read, sizeof read);
    const struct lgn_order_bounds *bursts = &served[COUNT - 2];
    assert_in_range(bursts->first_ns / LGN_MS, began_ms[2], ended_ms[2]);
    assert_int_equal(bursts->from, AT(2 * BURST));
    assert_int_equal(bursts->to, AT(5 * BURST));
    assert_int_equal(served[0].first_ns, LGN_NO_TIME);
}

static void last_counts_back_from_the_end_of_the_range(void **state)
{
    struct site *site = *state;
    record_bursts_once(site);
    const int total = BURSTS * BURST;
    int64_t position = -1;
    assert_ok(lgn_archive_seek(site->archive, id, LGN_SEEK_LAST, 130, &position));
    assert_int_equal(position, AT(total - 130));
    site_expect_replay(site->archive, id, LGN_REPLAY_OPTIONS(.last = 1), AT(total - 1), AT(total));
    site_expect_replay(site->archive, id, LGN_REPLAY_OPTIONS(.last = INT64_MAX), 0, AT(total));
    site_expect_replay(site->archive, id,
                       LGN_REPLAY_OPTIONS(.last = 3, .until_epoch_ms = ended_ms[0]), AT(BURST - 3),
                       AT(BURST));
    assert_int_equal(lgn_archive_seek(site->archive, 9999, LGN_SEEK_LAST, 1, &position), -ENOENT);
}

static void a_paced_replay_delivers_nothing_early(void **state)
{
    struct site *site = *state;
    record_bursts_once(site);
    struct lgn_replay *replay = NULL;
    const int64_t began_ns = lgn_monotonic_ns();
    assert_ok(lgn_archive_replay(site->archive, id, LGN_REPLAY_OPTIONS(.speed = 0.5), &replay));
    int64_t next = 0;
    for (int i = 1; i < BURSTS; i++) {
        assert_ok(site_read(replay, &next, AT(i * BURST + 1)));
        assert_true(lgn_monotonic_ns() - began_ns >= 2 * (began_ms[i] - ended_ms[0] - 1) * LGN_MS);
    }
    assert_int_equal(site_read(replay, &next, INT64_MAX), -ENODATA);
    assert_int_equal(next, AT(BURSTS * BURST));

    site_expect_replay(site->archive, id, LGN_REPLAY_OPTIONS(.speed = 1e9, .position = AT(70)),
                       AT(70), next);
    assert_ok(lgn_archive_replay(site->archive, id, LGN_REPLAY_OPTIONS(.speed = 1e-300), &replay));
    next = 0;
    assert_ok(site_read(replay, &next, AT(1)));
    while (lgn_replay_wait(replay, 50 * LGN_MS) == 0)
        assert_ok(lgn_replay_poll(replay, site_check_message, &next, 100));
    assert_in_range(next, AT(1), AT(BURST));
}

static void a_paced_replay_ends_when_a_truncation_takes_its_times(void **state)
{
    struct site *site = *state;
    if (site_is_stock())
        skip();
    const int64_t cut = site_record(site, "aeron:ipc", site_new_stream(), 3);
    struct lgn_replay *replay = NULL;
    assert_ok(lgn_archive_replay(site->archive, cut, LGN_REPLAY_OPTIONS(.speed = 1), &replay));
    assert_ok(lgn_archive_truncate(site->archive, cut, 0));
    int64_t next = 0;
    assert_eventually(lgn_replay_poll(replay, site_check_message, &next, 100) < 0);
    lgn_replay_close(replay);
}

static void catching_up_can_begin_at_a_time(void **state)
{
    struct site *site = *state;
    record_bursts_once(site);
    struct lgn_catch_up *catch_up = NULL;
    assert_ok(lgn_catch_up_open(&catch_up,
                                LGN_CATCH_UP_OPTIONS(.client = LGN_CLIENT_OPTIONS(.dir = site->dir),
                                                     .channel = "aeron:ipc", .stream_id = stream,
                                                     .since_epoch_ms = began_ms[3])));
    int64_t next = AT(3 * BURST);
    assert_eventually(lgn_catch_up_poll(catch_up, site_check_message, &next, 100) >= 0 &&
                      next == AT(BURSTS * BURST));
    lgn_catch_up_close(catch_up);
}

static void what_an_archive_cannot_do_is_refused_with_the_reason(void **state)
{
    struct site *site = *state;
    const int64_t any = site_record(site, "aeron:ipc", 6, 3);
    struct lgn_replay *replay = NULL;
    int64_t position = 0;
    assert_int_equal(
        lgn_archive_replay(site->archive, any, LGN_REPLAY_OPTIONS(.speed = -1), &replay), -EINVAL);
    assert_int_equal(lgn_archive_seek(site->archive, any, LGN_SEEK_LAST, -1, &position), -EINVAL);
    assert_fails(lgn_archive_start_replay(site->archive, any,
                                          LGN_REPLAY_OPTIONS(.channel = "aeron:ipc", .last = 1),
                                          NULL),
                 -EINVAL, "lgn_archive_seek");
    if (!site_is_stock())
        return;
    assert_fails(lgn_archive_seek(site->archive, any, LGN_SEEK_SINCE, 1, &position), -ENOTSUP,
                 "no index");
    assert_fails(lgn_archive_replay(site->archive, any, LGN_REPLAY_OPTIONS(.speed = 1), &replay),
                 -ENOTSUP, "no index");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_select_exactly_the_bursts_between_them),
        cmocka_unit_test(a_server_and_its_files_give_the_same_bounds),
        cmocka_unit_test(last_counts_back_from_the_end_of_the_range),
        cmocka_unit_test(a_paced_replay_delivers_nothing_early),
        cmocka_unit_test(a_paced_replay_ends_when_a_truncation_takes_its_times),
        cmocka_unit_test(catching_up_can_begin_at_a_time),
        cmocka_unit_test(what_an_archive_cannot_do_is_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, site_set_up, site_tear_down);
}
