#include "support/test.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/auth/auth.h"
#include "base/text.h"
#include "base/thread.h"
#include "wire/archive_message.h"

static char path[PATH_MAX];

static void new_path(void)
{
    assert_ok(lgn_path_join(path, test_disk_directory(), "users"));
}

static void append(const char *text)
{
    FILE *file = fopen(path, "ae");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static const char *contents(void)
{
    static char text[4096];
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    assert_int_equal(fclose(file), 0);
    return text;
}

static struct lgn_auth *open_auth(struct lgn_archive_config config)
{
    struct lgn_auth *auth = NULL;
    assert_ok(lgn_auth_open(&auth, &config, NULL, NULL));
    return auth;
}

static struct lgn_login *log_in(struct lgn_auth *auth, struct lgn_span credentials)
{
    struct lgn_login *login = NULL;
    assert_ok(lgn_login_begin(auth, credentials, &login));
    assert_eventually(lgn_auth_poll(auth) >= 0 && lgn_login_state(login) != LGN_LOGIN_CHECKING);
    return login;
}

static bool accepts(struct lgn_auth *auth, struct lgn_span credentials)
{
    struct lgn_login *login = log_in(auth, credentials);
    const bool accepted = lgn_login_state(login) == LGN_LOGIN_ACCEPTED;
    assert_int_equal(lgn_login_authorise(login, LGN_ARC_KEEP_ALIVE) == 0, accepted);
    lgn_login_end(login);
    return accepted;
}

static void the_file_is_private_versioned_and_free_of_secrets(void **state)
{
    new_path();
    assert_int_equal(lgn_users_add(path, "ops", LGN_ROLE_READ, lgn_span_of("first secret")), 0);
    append("# a note\n");
    assert_int_equal(lgn_users_add(path, "ops", LGN_ROLE_ADMIN, lgn_span_of("second secret")), 1);

    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_mentions(contents(), "longeron-credentials 1\nops admin $argon2id$");
    assert_mentions(contents(), "\n# a note\n");
    assert_null(strstr(contents(), "secret"));
    assert_int_equal(lgn_users_verify(path, "ops", lgn_span_of("second secret")), LGN_ROLE_ADMIN);
    assert_int_equal(lgn_users_verify(path, "ops", lgn_span_of("first secret")), LGN_ROLE_NONE);

    assert_ok(lgn_users_remove(path, "ops"));
    assert_fails(lgn_users_remove(path, "ops"), -ESRCH, "no user ops");
    assert_int_equal(lgn_users_list(path, NULL, NULL), 0);
}

static void bad_users_and_bad_files_change_nothing(void **state)
{
    const struct lgn_span secret = lgn_span_of("s");
    new_path();
    assert_fails(lgn_users_add(path, "a b\nc", LGN_ROLE_READ, secret), -EINVAL, "user name");
    assert_fails(lgn_users_add(path, "a", LGN_ROLE_READ, lgn_span_of("")), -EINVAL, "secret");
    assert_fails(lgn_users_list(path, NULL, NULL), -ENOENT, "add a user");

    append("longeron-credentials 2\n");
    assert_fails(lgn_users_add(path, "a", LGN_ROLE_READ, secret), -EPROTO, "newer");
    assert_string_equal(contents(), "longeron-credentials 2\n");

    new_path();
    append("longeron-credentials 1\n\nops admin hunter2\n");
    assert_fails(lgn_users_list(path, NULL, NULL), -EINVAL, "line 3");
    assert_null(strstr(lgn_errmsg(), "hunter2"));
}

static void *add_users(void *prefix)
{
    for (int i = 0; i < 4; i++) {
        char name[16];
        lgn_format(name, sizeof name, "%s%d", (const char *)prefix, i);
        lgn_users_add(path, name, LGN_ROLE_READ, lgn_span_of("s"));
    }
    return NULL;
}

static void editors_at_the_same_time_lose_no_user(void **state)
{
    new_path();
    pthread_t other;
    assert_ok(lgn_thread_start(&other, "editor", add_users, "a"));
    add_users("b");
    pthread_join(other, NULL);
    assert_int_equal(lgn_users_list(path, NULL, NULL), 8);
}

static void only_the_right_name_and_secret_log_in(void **state)
{
    new_path();
    assert_ok(lgn_users_add(path, "ops", LGN_ROLE_READ, lgn_span_of("a:b")));
    struct lgn_auth *auth = open_auth((struct lgn_archive_config){.credentials_file = path});
    assert_true(lgn_auth_is_enabled(auth));
    assert_true(accepts(auth, lgn_span_of("ops:a:b")));

    const char *const wrong[] = {NULL, "ops", "ops:", ":a:b", "ops:a", "Ops:a:b", "ops:a:b "};
    for (size_t i = 0; i < LGN_COUNT_OF(wrong); i++)
        assert_false(accepts(auth, lgn_span_of(wrong[i])));
    assert_false(accepts(auth, (struct lgn_span){"ops\0x:a:b", 9}));
    char huge[3 * LGN_SECRET_MAX] = "ops:a:b";
    assert_false(accepts(auth, (struct lgn_span){huge, sizeof huge}));

    assert_int_equal(unlink(path), 0);
    assert_false(accepts(auth, lgn_span_of("ops:a:b")));
    lgn_auth_close(auth);
}

static void a_login_is_checked_elsewhere_and_can_end_meanwhile(void **state)
{
    new_path();
    assert_ok(lgn_users_add(path, "ops", LGN_ROLE_ADMIN, lgn_span_of("s")));
    struct lgn_auth *auth = open_auth((struct lgn_archive_config){.credentials_file = path});
    for (int i = 0; i < 100; i++) {
        struct lgn_login *login = NULL;
        assert_ok(lgn_login_begin(auth, lgn_span_of("ops:s"), &login));
        assert_int_equal(lgn_login_state(login), LGN_LOGIN_CHECKING);
        assert_int_equal(lgn_login_authorise(login, LGN_ARC_LIST_RECORDING), -EPERM);
        assert_false(lgn_login_respond(login, lgn_span_of("admin:CSadmin")));
        lgn_login_end(login);
    }
    assert_true(accepts(auth, lgn_span_of("ops:s")));
    lgn_auth_close(auth);
}

static void each_role_includes_those_below_it(void **state)
{
    static const struct {
        int template_id;
        enum lgn_role needs;
    } requests[] = {
        {LGN_ARC_LIST_RECORDINGS, LGN_ROLE_READ},   {LGN_ARC_REPLAY, LGN_ROLE_READ},
        {LGN_ARC_START_RECORDING, LGN_ROLE_RECORD}, {LGN_ARC_STOP_RECORDING, LGN_ROLE_RECORD},
        {LGN_ARC_TRUNCATE, LGN_ROLE_ADMIN},         {LGN_ARC_OLD_REPLICATE, LGN_ROLE_ADMIN},
        {LGN_ARC_STOP_ALL_REPLAYS, LGN_ROLE_ADMIN}, {9999, LGN_ROLE_ADMIN},
    };
    new_path();
    append("longeron-credentials 1\n");
    struct lgn_auth *auth = open_auth((struct lgn_archive_config){.credentials_file = path});
    for (enum lgn_role role = LGN_ROLE_READ; role <= LGN_ROLE_ADMIN; role++) {
        assert_ok(lgn_users_add(path, "user", role, lgn_span_of("s")));
        struct lgn_login *login = log_in(auth, lgn_span_of("user:s"));
        assert_string_equal(lgn_login_claimed_user(login), "user");
        for (size_t i = 0; i < LGN_COUNT_OF(requests); i++)
            assert_int_equal(lgn_login_authorise(login, requests[i].template_id),
                             role >= requests[i].needs ? 0 : -EPERM);
        lgn_login_end(login);
    }
    lgn_auth_close(auth);
}

static void the_sample_authenticator_challenges_once(void **state)
{
    struct lgn_auth *auth = open_auth((struct lgn_archive_config){
        .authenticator = "io.aeron.samples.archive.SampleAuthenticatorSupplier"});
    assert_true(accepts(auth, lgn_span_of("admin:admin")));
    assert_false(accepts(auth, lgn_span_of("admin:CSadmin")));

    struct lgn_login *login = log_in(auth, lgn_span_of("admin:adminC"));
    assert_true(lgn_span_is(lgn_login_challenge(login), "challenge!"));
    assert_true(lgn_login_respond(login, lgn_span_of("admin:admin")));
    assert_false(lgn_login_respond(login, lgn_span_of("admin:CSadmin")));
    assert_int_equal(lgn_login_state(login), LGN_LOGIN_REJECTED);
    lgn_login_end(login);
    lgn_auth_close(auth);
}

static void the_default_accepts_all_and_unknown_classes_stop_the_start(void **state)
{
    struct lgn_auth *auth = open_auth((struct lgn_archive_config){0});
    assert_false(lgn_auth_is_enabled(auth));
    assert_true(accepts(auth, lgn_span_of("anything")));
    lgn_auth_close(auth);

    assert_fails(lgn_auth_open(&auth,
                               &(struct lgn_archive_config){.authenticator = "com.example.Ldap"},
                               NULL, NULL),
                 -ENOTSUP, "com.example.Ldap");
    assert_fails(lgn_auth_open(&auth, &(struct lgn_archive_config){.authoriser = "com.example.Acl"},
                               NULL, NULL),
                 -ENOTSUP, "com.example.Acl");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_is_private_versioned_and_free_of_secrets),
        cmocka_unit_test(bad_users_and_bad_files_change_nothing),
        cmocka_unit_test(editors_at_the_same_time_lose_no_user),
        cmocka_unit_test(only_the_right_name_and_secret_log_in),
        cmocka_unit_test(a_login_is_checked_elsewhere_and_can_end_meanwhile),
        cmocka_unit_test(each_role_includes_those_below_it),
        cmocka_unit_test(the_sample_authenticator_challenges_once),
        cmocka_unit_test(the_default_accepts_all_and_unknown_classes_stop_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
