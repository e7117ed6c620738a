/* lgn_archive_list_gaps(), from an archive's record or from its listing alone. */
#include "system/archive_client/site.h"

#include <signal.h>

#include "archive_client/session/session.h"
#include "base/text.h"

#define AT(message) ((int64_t)(message)*SITE_STRIDE)

struct seen {
    int count;
    struct lgn_gap last;
};

static void keep(void *context, const struct lgn_gap *gap)
{
    struct seen *seen = context;
    assert_non_null(strstr(gap->channel, "aeron:ipc"));
    *seen = (struct seen){seen->count + 1, *gap};
}

static struct seen list(struct site *site, int32_t stream_id)
{
    struct seen seen = {0};
    const int count =
        lgn_archive_list_gaps(site->archive, LGN_GAP_OPTIONS(.stream_id = stream_id), keep, &seen);
    assert_int_equal(count, seen.count);
    return seen;
}

static int64_t record_from(struct site *site, int32_t stream_id, int64_t position)
{
    char channel[256];
    lgn_format(channel, sizeof channel, "%s|session-id=5", site_ipc_channel_at(3, position));
    const int64_t id = site_record(site, channel, stream_id, 4);
    site_end_server(site, SIGTERM); /* So that the session id is free again. */
    site_restart(site);
    return id;
}

static void a_hole_is_found_whatever_the_archive_keeps(void **state)
{
    struct site *site = *state;
    const int32_t stream_id = site_new_stream();
    const int64_t first = record_from(site, stream_id, 0);
    const int64_t second = record_from(site, stream_id, AT(10));
    struct lgn_archive *archive = site->archive;
    const bool is_longeron = archive->is_longeron;
    const int32_t extensions = archive->extensions;
    /* As it is, then taken for a release with no record of gaps, and then for stock. */
    for (int guise = 0; guise < 3; guise++) {
        archive->extensions = guise == 0 ? extensions : 0;
        archive->is_longeron = is_longeron && guise < 2;
        for (int all = 0; all < 2; all++) {
            const struct seen seen = list(site, all ? 0 : stream_id);
            assert_int_equal(seen.count, 1);
            assert_true(seen.last.is_known);
            assert_int_equal(seen.last.recording_id, first);
            assert_int_equal(seen.last.next_recording_id, second);
            assert_int_equal(seen.last.from_position, AT(4));
            assert_int_equal(seen.last.to_position, AT(10));
        }
        assert_int_equal(list(site, site_new_stream()).count, 0);
    }
    archive->extensions = extensions;
    archive->is_longeron = is_longeron;
}

static void a_range_that_ends_before_it_begins_is_refused(void **state)
{
    struct site *site = *state;
    assert_int_equal(
        lgn_archive_list_gaps(
            site->archive, LGN_GAP_OPTIONS(.since_epoch_ms = 2, .until_epoch_ms = 1), keep, NULL),
        -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hole_is_found_whatever_the_archive_keeps),
        cmocka_unit_test(a_range_that_ends_before_it_begins_is_refused),
    };
    return cmocka_run_group_tests(tests, site_set_up, site_tear_down);
}
