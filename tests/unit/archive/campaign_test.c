#include "support/test.h"

#include "archive/election/campaign.h"
#include "archive/election/endpoints.h"

enum { ARCHIVE = 7, A = 0xA, B = 0xB, C = 0xC };

/* An etcd, and members that each know only what they last read of it. */
static struct lgn_election_keys etcd;
static int64_t revision, leases;

struct member {
    struct lgn_candidacy candidacy;
    struct lgn_campaign campaign;
    struct lgn_election_state state;
};

struct write {
    struct lgn_election_keys seen, wanted;
};

static struct member member(uint64_t id)
{
    struct member made = {.candidacy = {.archive_id = ARCHIVE, .member_id = id, .stands = true}};
    (void)snprintf(made.candidacy.address, sizeof made.candidacy.address, "host%d:1", (int)id);
    return made;
}

static void expire(void)
{
    etcd.primary = (struct lgn_primary_key){0};
}

static bool land(const struct write *write)
{
    if (write->seen.archive.revision != etcd.archive.revision ||
        write->seen.primary.revision != etcd.primary.revision)
        return false;
    etcd = write->wanted;
    etcd.archive.revision = etcd.primary.revision = ++revision;
    return true;
}

static const struct lgn_election_state *describe(struct member *m)
{
    lgn_campaign_describe(&m->campaign, &m->candidacy, "/p", &m->state);
    return &m->state;
}

static const struct lgn_election_state *settle(struct member *m)
{
    for (int i = 0; i < 8; i++) {
        lgn_campaign_on_keys(&m->campaign, &etcd);
        struct write write = {.seen = etcd};
        switch (lgn_campaign_step(&m->campaign, &m->candidacy, &write.wanted)) {
        case LGN_CAMPAIGN_WAIT:
            return describe(m);
        case LGN_CAMPAIGN_GRANT:
            m->campaign.lease_id = ++leases;
            break;
        case LGN_CAMPAIGN_WRITE:
            assert_true(land(&write));
            break;
        case LGN_CAMPAIGN_REVOKE:
            if (etcd.primary.lease_id == m->campaign.lease_id)
                expire();
            lgn_campaign_on_lease_ended(&m->campaign);
            break;
        }
    }
    fail_msg("it never settles");
    return &m->state;
}

static struct member founder(uint64_t standby_id)
{
    etcd = (struct lgn_election_keys){0};
    struct member a = member(A);
    a.candidacy.may_found = a.candidacy.is_standby_complete = true;
    a.candidacy.standby_id = standby_id;
    assert_true(settle(&a)->is_elected);
    return a;
}

static void assert_cannot_win(struct member *m, const char *words)
{
    assert_false(settle(m)->is_elected);
    assert_non_null(strstr(m->state.problem, words));
}

static void a_holder_takes_a_free_lease_and_both_stay_holders(void **state)
{
    struct member a = founder(B), b = member(B);
    assert_int_equal(a.state.confirms_with, B);
    assert_false(settle(&b)->is_elected);
    assert_string_equal(b.state.primary, a.candidacy.address);
    assert_string_equal(b.state.problem, "");

    expire();
    assert_true(settle(&b)->is_elected);
    assert_int_equal(b.state.epoch, 2);
    assert_false(settle(&a)->is_elected);
    assert_true(a.state.is_holder && a.state.has_standby);
}

static void one_that_is_no_holder_wins_only_by_force_and_is_then_alone(void **state)
{
    struct member a = founder(B), c = member(C);
    c.candidacy.is_forced = true;
    assert_false(settle(&c)->is_elected);
    expire();
    c.candidacy.is_forced = false;
    c.candidacy.may_found = true;
    assert_cannot_win(&c, "may lack messages");
    c.candidacy.is_forced = true;
    assert_true(settle(&c)->is_elected);
    assert_false(c.state.has_standby || settle(&a)->is_holder);
}

static void a_lapsed_lease_is_won_again_above_both_epochs(void **state)
{
    struct member a = founder(0);
    expire();
    lgn_campaign_on_lease_ended(&a.campaign);
    assert_false(describe(&a)->is_elected);
    assert_int_equal(settle(&a)->epoch, 2);
    a.candidacy.epoch = 9;
    assert_int_equal(settle(&a)->epoch, 10);
    assert_true(a.state.is_elected);
}

static void a_restart_takes_its_lease_over_and_a_copy_does_not(void **state)
{
    struct member a = founder(0), again = member(A), copy = member(C);
    copy.candidacy.member_id = A;
    assert_cannot_win(&copy, "has this member's id");
    assert_true(settle(&again)->is_elected);
    assert_false(settle(&a)->is_elected);
}

static void a_standby_is_a_holder_from_when_it_is_complete_until_another_comes(void **state)
{
    struct member a = founder(B);
    a.candidacy.is_standby_complete = false;
    assert_true(settle(&a)->has_standby);
    a.candidacy.standby_id = 0;
    assert_true(settle(&a)->has_standby);

    a.candidacy.standby_id = C;
    assert_int_equal(describe(&a)->confirms_with, 0);
    assert_int_equal(settle(&a)->confirms_with, C);
    assert_false(a.state.has_standby);
    a.candidacy.is_standby_complete = true;
    assert_true(settle(&a)->has_standby);
    a.candidacy.drops_standby = true;
    assert_false(settle(&a)->has_standby);
}

static void a_write_that_got_no_answer_cannot_name_a_standby_that_was_replaced(void **state)
{
    struct member a = founder(0);
    struct write late = {.seen = etcd};
    a.candidacy.standby_id = B;
    assert_int_equal(lgn_campaign_step(&a.campaign, &a.candidacy, &late.wanted),
                     LGN_CAMPAIGN_WRITE);

    a.candidacy.standby_id = C;
    a.candidacy.is_standby_complete = false;
    lgn_campaign_on_keys(&a.campaign, &etcd);
    assert_int_equal(describe(&a)->confirms_with, 0);
    assert_int_equal(settle(&a)->confirms_with, C);
    assert_false(land(&late));
}

static void a_lease_that_may_have_been_revoked_is_not_used_again(void **state)
{
    struct member a = founder(0);
    struct lgn_election_keys wanted;
    a.candidacy.stands = false;
    assert_int_equal(lgn_campaign_step(&a.campaign, &a.candidacy, &wanted), LGN_CAMPAIGN_REVOKE);
    a.candidacy.stands = true;
    assert_false(describe(&a)->is_elected);
    assert_int_equal(settle(&a)->epoch, 2);
}

static void what_keeps_a_member_from_winning_is_named(void **state)
{
    struct member a = founder(B), b = member(B);
    b.candidacy.is_forced = true;
    b.candidacy.archive_id = ARCHIVE + 1;
    assert_cannot_win(&b, "is of archive 0000000000000007");
    assert_string_equal(b.state.primary, "");
    b.candidacy.archive_id = 0;
    b.candidacy.is_blank = true;
    assert_string_equal(settle(&b)->primary, a.candidacy.address);
    expire();
    assert_cannot_win(&b, "directory is empty");

    b = member(B);
    etcd.archive.is_unreadable = true;
    assert_cannot_win(&b, "/p/archive is not one that this release wrote");
    etcd = (struct lgn_election_keys){0};
    assert_cannot_win(&b, "has no key /p/archive");
}

static struct member newcomer(uint64_t id)
{
    struct member made = member(id);
    made.candidacy.archive_id = 100 + id;
    made.candidacy.is_blank = made.candidacy.may_found = true;
    return made;
}

static void a_blank_archive_gives_way_to_one_that_has_recordings(void **state)
{
    etcd = (struct lgn_election_keys){0};
    struct member a = member(A), b = newcomer(B), c = newcomer(C);
    assert_true(settle(&b)->is_elected);
    assert_true(settle(&c)->gives_way);
    assert_cannot_win(&a, "is of archive");

    a.candidacy.may_found = true;
    assert_true(settle(&a)->is_elected);
    assert_true(settle(&b)->gives_way && !b.state.is_elected);
    assert_string_equal(b.state.primary, a.candidacy.address);
    expire();
    assert_cannot_win(&b, "directory is empty");
}

static void nothing_is_confirmed_until_the_record_is_no_longer_blank(void **state)
{
    etcd = (struct lgn_election_keys){0};
    struct member a = member(A), b = newcomer(B);
    b.candidacy.standby_id = C;
    assert_true(settle(&b)->is_elected);
    b.candidacy.is_blank = false;
    assert_int_equal(describe(&b)->confirms_with, 0);
    assert_int_equal(settle(&b)->confirms_with, C);

    a.candidacy.may_found = true;
    assert_cannot_win(&a, "is of archive");
}

static void a_standby_does_not_trust_a_record_that_is_older_than_itself(void **state)
{
    struct member a = founder(B), b = member(B);
    expire();
    b.candidacy.epoch = a.state.epoch + 1;
    assert_cannot_win(&b, "is older than this directory");
    b.candidacy.is_forced = true;
    assert_int_equal(settle(&b)->epoch, 3);
}

static void urls_give_the_members_and_the_prefix(void **state)
{
    struct lgn_etcd_endpoints parsed;
    assert_ok(lgn_etcd_endpoints_parse(&parsed, "https://a:1/, https://[::1]:2/x/y/,"));
    assert_int_equal(parsed.count, 2);
    assert_string_equal(parsed.urls[1], "https://[::1]:2");
    assert_string_equal(parsed.prefix, "/x/y");
    assert_ok(lgn_etcd_endpoints_parse(&parsed, "http://a"));
    assert_string_equal(parsed.prefix, "/longeron");

    const char *bad[] = {",",           "a:1",          "ftp://a",
                         "http://",     "http://a:1e9", "http://a/x,http://b/y",
                         "http://a/?b", "http://[::1",  "http://me:hush@a"};
    for (size_t i = 0; i < LGN_COUNT_OF(bad); i++) {
        assert_int_equal(lgn_etcd_endpoints_parse(&parsed, bad[i]), -EINVAL);
        assert_null(strstr(lgn_errmsg(), "hush"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_holder_takes_a_free_lease_and_both_stay_holders),
        cmocka_unit_test(one_that_is_no_holder_wins_only_by_force_and_is_then_alone),
        cmocka_unit_test(a_lapsed_lease_is_won_again_above_both_epochs),
        cmocka_unit_test(a_restart_takes_its_lease_over_and_a_copy_does_not),
        cmocka_unit_test(a_standby_is_a_holder_from_when_it_is_complete_until_another_comes),
        cmocka_unit_test(a_write_that_got_no_answer_cannot_name_a_standby_that_was_replaced),
        cmocka_unit_test(a_lease_that_may_have_been_revoked_is_not_used_again),
        cmocka_unit_test(what_keeps_a_member_from_winning_is_named),
        cmocka_unit_test(a_blank_archive_gives_way_to_one_that_has_recordings),
        cmocka_unit_test(nothing_is_confirmed_until_the_record_is_no_longer_blank),
        cmocka_unit_test(a_standby_does_not_trust_a_record_that_is_older_than_itself),
        cmocka_unit_test(urls_give_the_members_and_the_prefix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
