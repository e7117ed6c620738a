/* The library's side of a pair, against two real servers. A stock archive must say that it has
 * none. */
#include "system/archive_client/site.h"

#include <signal.h>
#include <stdio.h>

#include "archive_client/addresses.h"

#define SECOND INT64_C(1000000000)

struct pair {
    struct site *primary, *standby;
};

static struct lgn_archive_role role_of(struct lgn_archive *archive)
{
    struct lgn_archive_role role = {.size = sizeof role};
    assert_int_equal(lgn_archive_role(archive, &role), 0);
    return role;
}

static struct site *start_standby(const struct site *primary)
{
    char properties[128];
    (void)snprintf(properties, sizeof properties, "longeron.standby.of=%s\n",
                   strchr(primary->control_channel, '=') + 1);
    struct site *standby = site_connect(site_start(properties), NULL);
    for (int i = 0; i < 3000 && !(role_of(standby->archive).flags & LGN_ROLE_IS_COMPLETE); i++)
        lgn_archive_wait(standby->archive, SECOND / 100);
    assert_true(role_of(standby->archive).flags & LGN_ROLE_IS_COMPLETE);
    return standby;
}

static struct pair start_pair(void)
{
    struct site *primary = site_connect(site_start(""), NULL);
    return (struct pair){primary, start_standby(primary)};
}

static void stop_pair(struct pair pair)
{
    site_stop(pair.standby);
    site_stop(pair.primary);
}

static struct lgn_recording *record(struct site *site, struct lgn_publication **publication)
{
    struct lgn_recording *recording = NULL;
    *publication = site_publish(site, "aeron:ipc", site_new_stream());
    assert_int_equal(lgn_archive_record(site->archive, *publication, NULL, &recording), 0);
    return recording;
}

static void commas_part_addresses_but_stay_in_channels(void **state)
{
    (void)state;
    static const struct {
        const char *text, *first, *second;
    } cases[] = {
        {"a:1,b:2", "aeron:udp?endpoint=a:1", "aeron:udp?endpoint=b:2"},
        {"[::1]:1, aeron:2", "aeron:udp?endpoint=[::1]:1", "aeron:udp?endpoint=aeron:2"},
        {"aeron:udp?endpoint=a:1,b:2", "aeron:udp?endpoint=a:1", "aeron:udp?endpoint=b:2"},
        {"aeron:udp?endpoint=a:1|tags=1,2,aeron:ipc", "aeron:udp?endpoint=a:1|tags=1,2",
         "aeron:ipc"},
        {"aeron:udp?tags=1,2|endpoint=a:1", "aeron:udp?tags=1,2|endpoint=a:1", NULL},
        {"aeron:udp?endpoint=a:1|alias=x,y:2", "aeron:udp?endpoint=a:1|alias=x,y:2", NULL},
    };
    struct lgn_addresses addresses;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(lgn_addresses_parse(&addresses, cases[i].text), 0);
        assert_int_equal(addresses.count, cases[i].second ? 2 : 1);
        assert_string_equal(addresses.channels[0], cases[i].first);
        if (cases[i].second)
            assert_string_equal(addresses.channels[1], cases[i].second);
    }
    const char *const wrong[] = {"a:1,", ",a:1", "a,b", "a:1,b:1,c:1,d:1,e:1"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_int_equal(lgn_addresses_parse(&addresses, wrong[i]), -EINVAL);
}

static void a_wait_for_replicated_never_settles_for_one_copy(void **state)
{
    (void)state;
    struct site *primary = site_connect(site_start(""), NULL);
    struct lgn_publication *publication = NULL;
    struct lgn_recording *recording = record(primary, &publication);
    const int64_t first = site_offer(publication, 1);
    assert_int_equal(lgn_recording_await(recording, first, LGN_REPLICATED, 30 * SECOND), -ENOLINK);

    struct site *standby = start_standby(primary);
    assert_int_equal(lgn_recording_await(recording, first, LGN_REPLICATED, 30 * SECOND), 0);
    assert_int_equal(site_position(standby, 0, LGN_POSITION_RECORDED), first);
    assert_int_equal(lgn_archive_drop_standby(standby->archive), -EROFS);

    site_end_server(standby, SIGTERM);
    const int64_t second = site_offer(publication, 1);
    assert_int_equal(lgn_recording_await(recording, second, LGN_DURABLE, 30 * SECOND), 0);
    assert_int_equal(lgn_recording_await(recording, second, LGN_REPLICATED, SECOND / 4),
                     -ETIMEDOUT);
    assert_int_equal(lgn_recording_stop(recording, NULL), 0);
    assert_int_equal(lgn_recording_await(recording, second, LGN_REPLICATED, SECOND / 20),
                     -ETIMEDOUT);
    assert_int_equal(lgn_recording_await(recording, second + 32, LGN_REPLICATED, 30 * SECOND),
                     -EPIPE);
    assert_int_equal(site_position(primary, 0, LGN_POSITION_REPLICATED), first);

    site_restart(standby);
    assert_int_equal(lgn_recording_await(recording, second, LGN_REPLICATED, 30 * SECOND), 0);
    stop_pair((struct pair){primary, standby});
}

/* Cuts recording 0 back to its first message, and has another publication go on from there. */
static int64_t replace_all_but_the_first(struct site *site, const struct lgn_publication_info *info)
{
    assert_true(lgn_archive_truncate(site->archive, 0, SITE_STRIDE) >= 0);
    struct lgn_publication *other = site_publish(
        site, site_ipc_channel_at(info->initial_term_id, SITE_STRIDE), info->stream_id);
    struct lgn_recording *extension = NULL;
    assert_int_equal(lgn_archive_record(site->archive, other,
                                        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND), &extension),
                     0);
    const int64_t end = site_offer(other, 3);
    assert_int_equal(lgn_recording_await(extension, end, LGN_REPLICATED, 30 * SECOND), 0);
    return end;
}

static void other_messages_at_its_positions_do_not_confirm_a_publisher(void **state)
{
    (void)state;
    const struct pair pair = start_pair();
    struct lgn_publication *publication = NULL;
    struct lgn_recording *recording = record(pair.primary, &publication);
    const int64_t end = site_offer(publication, 2);
    assert_int_equal(lgn_recording_await(recording, end, LGN_RECORDED, 30 * SECOND), 0);
    assert_int_equal(lgn_recording_stop(recording, NULL), 0);

    assert_true(replace_all_but_the_first(pair.primary, lgn_publication_info(publication)) > end);
    assert_int_equal(lgn_recording_await(recording, end, LGN_REPLICATED, 30 * SECOND), -EPIPE);
    assert_int_equal(lgn_recording_await(recording, SITE_STRIDE, LGN_REPLICATED, 30 * SECOND), 0);
    stop_pair(pair);
}

/* Returns why it has ended, or 0 at `until`. */
static int catch_up(const struct site *site, struct lgn_cursor *cursor, int64_t until)
{
    struct lgn_catch_up *reader = NULL;
    assert_int_equal(
        lgn_catch_up_open(&reader,
                          LGN_CATCH_UP_OPTIONS(.client = LGN_CLIENT_OPTIONS(.dir = site->dir),
                                               .position = cursor->position,
                                               .start_epoch_ms = cursor->start_epoch_ms)),
        0);
    int64_t next = cursor->position;
    int rc = 0;
    while (rc >= 0 && next < until && (rc = lgn_catch_up_wait(reader, 30 * SECOND)) == 0)
        rc = lgn_catch_up_poll(reader, site_check_message, &next, 1);
    *cursor = lgn_catch_up_cursor(reader);
    lgn_catch_up_close(reader);
    return rc < 0 ? rc : 0;
}

static void take_start(void *start_ms, const struct lgn_recording_info *info)
{
    *(int64_t *)start_ms = info->start_epoch_ms;
}

static void a_cursor_is_told_where_the_new_primary_has_other_messages(void **state)
{
    (void)state;
    const struct pair pair = start_pair();
    struct lgn_publication *publication = NULL;
    struct lgn_recording *recording = record(pair.primary, &publication);
    const struct lgn_publication_info info = *lgn_publication_info(publication);
    const int64_t fork = site_offer(publication, 2);
    assert_int_equal(lgn_recording_await(recording, fork, LGN_REPLICATED, 30 * SECOND), 0);
    site_end_server(pair.standby, SIGTERM);
    struct lgn_cursor at_fork = {0}, ahead = {0};
    const int64_t end = site_offer(publication, 1);
    assert_int_equal(catch_up(pair.primary, &at_fork, fork), 0);
    assert_int_equal(catch_up(pair.primary, &ahead, end), 0);
    site_end_server(pair.primary, SIGKILL);

    site_restart(pair.standby);
    int64_t epoch = 0;
    assert_int_equal(
        lgn_archive_promote(pair.standby->archive, LGN_PROMOTE_WITHOUT_HANDOVER, &epoch), 0);
    assert_int_equal(epoch, 2);
    assert_false(role_of(pair.standby->archive).flags & LGN_ROLE_WAS_HANDED_OVER);
    struct lgn_publication *other =
        site_publish(pair.standby, site_ipc_channel_at(info.initial_term_id, fork), info.stream_id);
    assert_int_equal(lgn_archive_record(pair.standby->archive, other,
                                        LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND), &recording),
                     0);
    const int64_t new_end = site_offer(other, 3);

    assert_int_equal(catch_up(pair.standby, &at_fork, new_end), 0);
    assert_int_equal(catch_up(pair.standby, &ahead, new_end), -ERANGE);
    assert_non_null(
        strstr(lgn_errmsg(), "from position 2048 on: the reader is ahead of a failover"));

    /* As in a cursor file of version 1. */
    int64_t start_ms = 0;
    assert_int_equal(lgn_archive_describe(pair.standby->archive, 0, take_start, &start_ms), 0);
    assert_int_equal(catch_up(pair.standby, &(struct lgn_cursor){0, fork, start_ms}, new_end), 0);
    assert_int_equal(catch_up(pair.standby, &(struct lgn_cursor){0, end, start_ms}, new_end),
                     -ERANGE);
    assert_non_null(strstr(lgn_errmsg(), "from an extension at position 2048"));
    stop_pair(pair);
}

static void a_stock_archive_counts_as_a_primary_and_replicates_nothing(void **state)
{
    struct site *site = *state;
    struct lgn_publication *publication = NULL;
    struct lgn_recording *recording = record(site, &publication);
    struct lgn_archive_role role = {.size = sizeof role};
    int64_t position = site_offer(publication, 1);
    assert_int_equal(lgn_recording_await(recording, position, LGN_REPLICATED, SECOND), -ENOTSUP);
    assert_int_equal(lgn_archive_position(site->archive, 0, LGN_POSITION_REPLICATED, &position),
                     -ENOTSUP);
    assert_int_equal(lgn_archive_role(site->archive, &role), -ENOTSUP);
    assert_int_equal(lgn_archive_promote(site->archive, 0, NULL), -ENOTSUP);

    struct lgn_archive *other = NULL;
    assert_int_equal(lgn_archive_connect(site->client,
                                         LGN_ARCHIVE_OPTIONS(.flags = LGN_ARCHIVE_REPLICATED_ONLY),
                                         &other),
                     -ENOTSUP);
    char both[256];
    (void)snprintf(both, sizeof both, "%s,%s", site_udp_channel(""), site->control_channel);
    assert_int_equal(
        lgn_archive_connect(site->client, LGN_ARCHIVE_OPTIONS(.control_channel = both), &other), 0);
    assert_string_equal(lgn_archive_channel(other), site->control_channel);
    lgn_archive_close(other);
}

int main(void)
{
    const struct CMUnitTest on_stock[] = {
        cmocka_unit_test(a_stock_archive_counts_as_a_primary_and_replicates_nothing),
    };
    if (site_is_stock())
        return cmocka_run_group_tests(on_stock, site_set_up, site_tear_down);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commas_part_addresses_but_stay_in_channels),
        cmocka_unit_test(a_wait_for_replicated_never_settles_for_one_copy),
        cmocka_unit_test(other_messages_at_its_positions_do_not_confirm_a_publisher),
        cmocka_unit_test(a_cursor_is_told_where_the_new_primary_has_other_messages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
