/* `longeron replicate` from a source that was extended, which only the library can arrange. */
#include <sys/wait.h>

#include "system/archive/faults/served.h"
#include "system/archive_client/site.h"

#define AT(message) ((int64_t)(message)*SITE_STRIDE)

static char said[4096];

/* Copies recording 0, and returns the exit status. `flag` may be NULL. */
static int replicate(const struct site *from, const struct site *to, const char *flag)
{
    const char *arguments[] = {"longeron", "replicate",           "0",  "--dir", to->dir,
                               "--source", from->control_channel, flag, NULL};
    const int status = served_run(arguments, said, sizeof said);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void follow_refuses_a_copy_that_is_ahead_of_its_active_source(void **state)
{
    struct site *source = *state, *standby = site_connect(site_start(""), NULL);
    const int32_t stream = site_new_stream();
    const int64_t id = site_record(source, site_ipc_channel_at(1, 0), stream, 10);
    assert_int_equal(replicate(source, standby, NULL), 0);

    /* As when a power cut takes the source's tail, and its publisher goes on from what is left. */
    assert_eventually(lgn_archive_truncate(source->archive, id, AT(4)) == 0);
    struct lgn_publication *publication =
        site_publish(source, site_ipc_channel_at(1, AT(4)), stream);
    struct lgn_recording *recording = NULL;
    assert_ok(lgn_archive_record(source->archive, publication,
                                 LGN_RECORD_OPTIONS(.flags = LGN_RECORD_EXTEND, .recording_id = id),
                                 &recording));
    assert_ok(
        lgn_recording_await(recording, site_offer(publication, 2), LGN_RECORDED, TEST_TIMEOUT_NS));

    assert_int_equal(replicate(source, standby, "--follow"), 1);
    assert_mentions(said, "ends at 10240, but the source holds 0 to 6144");
    assert_int_equal(site_position(source, id, LGN_POSITION_ACTIVE), AT(6));
    site_expect_replay(standby->archive, 0, NULL, 0, AT(10));
    site_stop(standby);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follow_refuses_a_copy_that_is_ahead_of_its_active_source),
    };
    return cmocka_run_group_tests(tests, site_set_up, site_tear_down);
}
