/* What doctor and a load balancer make of each state of a pair. */
#include "monitor/diagnosis/checks.h"
#include "monitor/role.h"
#include "support/test.h"
#include <longeron/archive.h>

enum {
    PAIRED = LGN_ROLE_IS_PAIRED,
    FOLLOWING = PAIRED | LGN_ROLE_IS_CONNECTED,
    CAUGHT_UP = FOLLOWING | LGN_ROLE_IS_COMPLETE,
    ETCD = LGN_ROLE_USES_ETCD,
    LEASED = ETCD | LGN_ROLE_HAS_LEASE,
    HOLDER = LGN_ROLE_CAN_FAIL_OVER,
};

struct state {
    enum lgn_archive_role_kind kind;
    int64_t flags, lag_s;
    enum lgn_pair_problem problem;
};

#define PRIMARY(...) ((struct state){LGN_ARCHIVE_PRIMARY, .flags = __VA_ARGS__})
#define STANDBY(...) ((struct state){LGN_ARCHIVE_STANDBY, .flags = __VA_ARGS__})

static struct lgn_watch watch;

static int forget(void **state)
{
    lgn_watch_free(&watch);
    return 0;
}

static void add_counter(int64_t owner_id, int32_t type_id, int64_t value, const char *label)
{
    struct lgn_seen_counter *counter = lgn_list_push_new(&watch.now.counters, sizeof *counter);
    counter->is =
        (struct lgn_counter_snapshot){.type_id = type_id, .value = value, .owner_id = owner_id};
    lgn_format(counter->is.label, sizeof counter->is.label, "%s", label);
}

static struct lgn_seen_role role_in(struct state state)
{
    struct lgn_seen_role role;
    forget(NULL);
    add_counter(1, LGN_TYPE_ROLE, state.kind + state.flags * LGN_ROLE_KINDS, "");
    add_counter(2, LGN_TYPE_LAG_NS, 100 * LGN_SECOND, "another archive's");
    add_counter(1, LGN_TYPE_LAG_NS, state.lag_s * LGN_SECOND, "");
    add_counter(1, LGN_TYPE_LAG_BYTES, state.lag_s * LGN_MIB, "");
    add_counter(1, LGN_TYPE_EPOCH, 3, "");
    add_counter(1, LGN_TYPE_PEER, 1000, "peer - archiveId=1: [::1]:8010");
    add_counter(1, LGN_TYPE_PAIR_PROBLEM, state.problem, "problem - archiveId=1: why: because");
    assert_true(lgn_seen_role_read(&watch.now, lgn_list_at(&watch.now.counters, 0), &role));
    return role;
}

/* Each is followed by a blank. */
static const char *findings_in(struct state state)
{
    static char kinds[256];
    struct lgn_diagnosis diagnosis = {.watch = &watch};
    role_in(state);
    lgn_diagnose_pairs(&diagnosis);
    *kinds = '\0';
    const struct lgn_finding *finding = NULL;
    LGN_LIST_EACH (finding, &diagnosis.findings)
        lgn_format(kinds + strlen(kinds), sizeof kinds - strlen(kinds), "%s ", finding->kind);
    lgn_list_free_all(&diagnosis.findings);
    return kinds;
}

static bool gets_traffic(struct state state)
{
    const struct lgn_seen_role role = role_in(state);
    return !lgn_seen_role_doubt(&role);
}

static void a_standby_is_absent_catching_up_behind_or_well(void **state)
{
    assert_string_equal(findings_in(PRIMARY(0)), "");
    assert_string_equal(findings_in(PRIMARY(PAIRED, .lag_s = 9)), "no-standby ");
    assert_string_equal(findings_in(PRIMARY(FOLLOWING, .lag_s = 9)), "catching-up ");
    assert_string_equal(findings_in(PRIMARY(CAUGHT_UP, .lag_s = 5)), "standby-behind ");
    assert_string_equal(findings_in(STANDBY(CAUGHT_UP, .lag_s = 5)), "standby-behind ");
    assert_string_equal(findings_in(PRIMARY(CAUGHT_UP, .lag_s = 4)), "");
    assert_string_equal(findings_in(STANDBY(PAIRED, .problem = LGN_PROBLEM_FOLLOWING)),
                        "no-primary ");
    assert_string_equal(findings_in(STANDBY(CAUGHT_UP, .problem = LGN_PROBLEM_MEMBERSHIP)),
                        "membership ");
}

static void failover_needs_etcd_the_lease_and_a_known_holder(void **state)
{
    assert_string_equal(findings_in(PRIMARY(CAUGHT_UP | LEASED | HOLDER)), "");
    assert_string_equal(findings_in(STANDBY(CAUGHT_UP | ETCD | HOLDER)), "");
    assert_string_equal(findings_in(PRIMARY(CAUGHT_UP | LEASED)), "no-failover ");
    assert_string_equal(
        findings_in(PRIMARY(CAUGHT_UP | ETCD | HOLDER, .problem = LGN_PROBLEM_ETCD)),
        "etcd no-lease ");
    assert_false(role_in(PRIMARY(PAIRED | LEASED | HOLDER)).can_fail_over);
    assert_false(
        role_in(STANDBY(CAUGHT_UP | ETCD | HOLDER, .problem = LGN_PROBLEM_ETCD)).can_fail_over);
}

static void a_primary_that_may_have_been_replaced_gets_no_traffic(void **state)
{
    assert_true(gets_traffic(PRIMARY(PAIRED)));
    assert_true(gets_traffic(PRIMARY(PAIRED | LEASED)));
    assert_true(gets_traffic(PRIMARY(CAUGHT_UP | ETCD)));
    assert_false(gets_traffic(PRIMARY(PAIRED | ETCD)));
}

static void a_role_reads_as_one_line(void **state)
{
    char text[LGN_ROLE_TEXT_MAX];
    struct lgn_seen_role role = role_in(PRIMARY(CAUGHT_UP | LEASED | HOLDER, .lag_s = 2));
    assert_string_equal(lgn_seen_role_text(&role, text),
                        "Primary at epoch 3; standby [::1]:8010: 2.0 MiB and 2.0 s behind; lease "
                        "held, can fail over");
    role = role_in(STANDBY(PAIRED, .lag_s = 2, .problem = LGN_PROBLEM_FOLLOWING));
    assert_string_equal(
        lgn_seen_role_text(&role, text),
        "Standby at epoch 3; following [::1]:8010: not heard since 1970-01-01T00:00:01.000Z");
    assert_string_equal(role.problem, "why: because");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_standby_is_absent_catching_up_behind_or_well),
        cmocka_unit_test(failover_needs_etcd_the_lease_and_a_known_holder),
        cmocka_unit_test(a_primary_that_may_have_been_replaced_gets_no_traffic),
        cmocka_unit_test(a_role_reads_as_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, forget);
}
