#include "archive/auth/auth.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/worker.h"
#include "wire/archive_message.h"

#define ACCEPT_ALL_CLASS "io.aeron.security.DefaultAuthenticatorSupplier"
#define SAMPLE_CLASS "io.aeron.samples.archive.SampleAuthenticatorSupplier"

enum method { ACCEPT_ALL, SAMPLE, CREDENTIALS_FILE };

struct lgn_auth {
    enum method method;
    bool deny_all;
    char path[PATH_MAX];
    struct lgn_worker *worker;
    struct lgn_job look;
    bool is_looking;
    atomic_bool is_unreadable;
};

struct lgn_login {
    struct lgn_auth *auth;
    enum lgn_login_state state;
    enum lgn_role role;
    char user[LGN_USER_NAME_MAX + 1];

    /* The worker has these while the state is LGN_LOGIN_CHECKING. */
    struct lgn_job job;
    atomic_bool ended;
    int verdict;
    size_t secret_length;
    char secret[LGN_SECRET_MAX];
};

static int choose_authorisation(struct lgn_auth *auth, const char *name)
{
    if (!lgn_is_set(name) || strcmp(name, "ALLOW_ALL") == 0)
        return 0;
    auth->deny_all = strcmp(name, "DENY_ALL") == 0;
    if (auth->deny_all)
        return 0;
    return lgn_fail(-ENOTSUP,
                    "the authorisation service %s is a Java class, which cannot run here; use "
                    "ALLOW_ALL, DENY_ALL or the roles of a credentials file",
                    name);
}

static int choose_method(struct lgn_auth *auth, const struct lgn_archive_config *config)
{
    const char *name = lgn_is_set(config->authenticator) ? config->authenticator : ACCEPT_ALL_CLASS;
    if (strcmp(name, SAMPLE_CLASS) == 0)
        auth->method = SAMPLE;
    else if (strcmp(name, ACCEPT_ALL_CLASS) != 0)
        return lgn_fail(-ENOTSUP,
                        "the authenticator %s is a Java class, which cannot run here; remove the "
                        "setting and use a credentials file",
                        name);
    if (!lgn_is_set(config->credentials_file))
        return 0;
    if (auth->method == SAMPLE)
        return lgn_fail(-EINVAL, "both the sample authenticator and a credentials file are set; "
                                 "choose one");

    auth->method = CREDENTIALS_FILE;
    int rc = lgn_path_absolute(auth->path, config->credentials_file);
    if (rc == 0)
        rc = lgn_users_list(auth->path, NULL, NULL);
    if (rc == 0)
        lgn_log(LGN_LOG_WARNING, "%s has no users, so every client is rejected; add one",
                auth->path);
    return rc < 0 ? rc : 0;
}

int lgn_auth_open(struct lgn_auth **auth, const struct lgn_archive_config *config,
                  void (*wake)(void *context), void *context)
{
    struct lgn_auth *opened = calloc(1, sizeof *opened);
    if (!opened)
        return lgn_fail_no_memory();
    int rc = choose_authorisation(opened, config->authoriser);
    if (rc == 0)
        rc = choose_method(opened, config);
    if (rc == 0 && opened->method == CREDENTIALS_FILE)
        rc = lgn_worker_start(&opened->worker, "archive-auth", 1, wake, context);
    if (rc < 0) {
        free(opened);
        return rc;
    }
    *auth = opened;
    return 0;
}

void lgn_auth_close(struct lgn_auth *auth)
{
    if (!auth)
        return;
    lgn_worker_stop(auth->worker);
    free(auth);
}

bool lgn_auth_is_enabled(const struct lgn_auth *auth)
{
    return auth->method != ACCEPT_ALL;
}

int lgn_auth_poll(struct lgn_auth *auth)
{
    return auth->worker ? lgn_worker_collect(auth->worker) : 0;
}

static void look(struct lgn_job *job)
{
    struct lgn_auth *auth = LGN_CONTAINER_OF(job, struct lgn_auth, look);
    atomic_store(&auth->is_unreadable, lgn_users_list(auth->path, NULL, NULL) < 0);
}

static void on_looked(struct lgn_job *job)
{
    LGN_CONTAINER_OF(job, struct lgn_auth, look)->is_looking = false;
}

bool lgn_auth_look(struct lgn_auth *auth)
{
    if (auth->worker && !auth->is_looking) {
        auth->is_looking = true;
        auth->look = (struct lgn_job){.run = look, .done = on_looked};
        lgn_worker_submit(auth->worker, &auth->look);
    }
    return !atomic_load(&auth->is_unreadable);
}

static void conclude(struct lgn_login *login, enum lgn_role role)
{
    LGN_ASSERT(login->state == LGN_LOGIN_CHECKING || login->state == LGN_LOGIN_CHALLENGED);
    login->role = role;
    login->state = role == LGN_ROLE_NONE ? LGN_LOGIN_REJECTED : LGN_LOGIN_ACCEPTED;
}

static void verify(struct lgn_job *job)
{
    struct lgn_login *login = LGN_CONTAINER_OF(job, struct lgn_login, job);
    /* Skipping those who have left lets a backlog drain at once. */
    if (!atomic_load(&login->ended))
        login->verdict = lgn_users_verify(login->auth->path, login->user,
                                          (struct lgn_span){login->secret, login->secret_length});
    sodium_memzero(login->secret, sizeof login->secret);
    if (login->verdict < 0)
        lgn_log(LGN_LOG_ERROR, "a login is rejected unchecked: %s", lgn_errmsg());
}

static void take_verdict(struct lgn_job *job)
{
    struct lgn_login *login = LGN_CONTAINER_OF(job, struct lgn_login, job);
    if (atomic_load(&login->ended))
        free(login);
    else
        conclude(login, login->verdict < 0 ? LGN_ROLE_NONE : (enum lgn_role)login->verdict);
}

static void begin_with_file(struct lgn_login *login, struct lgn_span credentials)
{
    const char *colon =
        credentials.length ? memchr(credentials.bytes, ':', credentials.length) : NULL;
    const struct lgn_span name = {credentials.bytes,
                                  colon ? (size_t)(colon - credentials.bytes) : 0};
    const size_t secret_length = colon ? credentials.length - name.length - 1 : 0;
    if (!colon || !lgn_span_copy(name, login->user, sizeof login->user) || secret_length == 0 ||
        secret_length > LGN_SECRET_MAX || memchr(name.bytes, '\0', name.length)) {
        conclude(login, LGN_ROLE_NONE);
        return;
    }
    memcpy(login->secret, colon + 1, secret_length);
    login->secret_length = secret_length;
    login->state = LGN_LOGIN_CHECKING;
    login->job = (struct lgn_job){.run = verify, .done = take_verdict};
    lgn_worker_submit(login->auth->worker, &login->job);
}

/* Aeron publishes these credentials with its sample, which exists only for tests. */
static void begin_with_sample(struct lgn_login *login, struct lgn_span credentials)
{
    if (credentials.length >= 6 && memcmp(credentials.bytes, "admin:", 6) == 0)
        lgn_format(login->user, sizeof login->user, "admin");
    if (lgn_span_is(credentials, "admin:adminC"))
        login->state = LGN_LOGIN_CHALLENGED;
    else
        conclude(login, lgn_span_is(credentials, "admin:admin") ? LGN_ROLE_ADMIN : LGN_ROLE_NONE);
}

int lgn_login_begin(struct lgn_auth *auth, struct lgn_span credentials, struct lgn_login **login)
{
    LGN_ASSERT_THREAD(LGN_ARCHIVE_CONDUCTOR_THREAD);
    struct lgn_login *begun = calloc(1, sizeof *begun);
    if (!begun)
        return lgn_fail_no_memory();
    begun->auth = auth;
    if (auth->method == CREDENTIALS_FILE)
        begin_with_file(begun, credentials);
    else if (auth->method == SAMPLE)
        begin_with_sample(begun, credentials);
    else
        conclude(begun, LGN_ROLE_ADMIN);
    *login = begun;
    return 0;
}

bool lgn_login_respond(struct lgn_login *login, struct lgn_span credentials)
{
    if (login->state != LGN_LOGIN_CHALLENGED)
        return false;
    conclude(login, lgn_span_is(credentials, "admin:CSadmin") ? LGN_ROLE_ADMIN : LGN_ROLE_NONE);
    return true;
}

void lgn_login_end(struct lgn_login *login)
{
    if (login && login->state == LGN_LOGIN_CHECKING)
        atomic_store(&login->ended, true); /* take_verdict() frees it. */
    else
        free(login);
}

enum lgn_login_state lgn_login_state(const struct lgn_login *login)
{
    return login->state;
}

struct lgn_span lgn_login_challenge(const struct lgn_login *login)
{
    return lgn_span_of(login->state == LGN_LOGIN_CHALLENGED ? "challenge!" : NULL);
}

const char *lgn_login_claimed_user(const struct lgn_login *login)
{
    return login->user;
}

enum lgn_role lgn_login_role(const struct lgn_login *login)
{
    return login->role;
}

/* What is not named needs the most, so a new request is never open by accident. */
static enum lgn_role role_needed(int template_id)
{
    switch (template_id) {
    case LGN_ARC_KEEP_ALIVE:
    case LGN_ARC_ARCHIVE_ID:
    case LGN_ARC_LIST_RECORDINGS:
    case LGN_ARC_LIST_MATCHING:
    case LGN_ARC_LIST_RECORDING:
    case LGN_ARC_FIND_LAST:
    case LGN_ARC_LIST_SUBSCRIPTIONS:
    case LGN_ARC_LIST_STANDING:
    case LGN_ARC_START_POSITION:
    case LGN_ARC_RECORDING_POSITION:
    case LGN_ARC_STOP_POSITION:
    case LGN_ARC_MAX_RECORDED_POSITION:
    case LGN_ARC_DURABLE_POSITION:
    case LGN_ARC_SEEK_SINCE:
    case LGN_ARC_SEEK_UNTIL:
    case LGN_ARC_SEEK_LAST:
    case LGN_ARC_SEEK_INTACT:
    case LGN_ARC_LIST_ARRIVALS:
    case LGN_ARC_LIST_ORDER_BOUNDS:
    case LGN_ARC_LIST_WITH_PURGED:
    case LGN_ARC_LIST_GAPS:
    case LGN_ARC_IS_TRIMMED:
    case LGN_ARC_LIST_RUNS:
    case LGN_ARC_LAST_FORGOTTEN:
    case LGN_ARC_REPLAY:
    case LGN_ARC_BOUNDED_REPLAY:
    case LGN_ARC_REPLAY_TOKEN:
    case LGN_ARC_SPARE_REPLAYS:
    case LGN_ARC_STOP_REPLAY:
    case LGN_ARC_FOLLOW: /* For a backup. A standby needs more. */
    case LGN_ARC_TO_SOURCE:
    case LGN_ARC_REPLICATED_POSITION:
    case LGN_ARC_GET_ROLE:
        return LGN_ROLE_READ;
    case LGN_ARC_OLD_START_RECORDING:
    case LGN_ARC_START_RECORDING:
    case LGN_ARC_OLD_EXTEND_RECORDING:
    case LGN_ARC_EXTEND_RECORDING:
    case LGN_ARC_STOP_CHANNEL:
    case LGN_ARC_STOP_SUBSCRIPTION:
    case LGN_ARC_STOP_RECORDING:
    case LGN_ARC_START_STANDING:
    case LGN_ARC_STOP_STANDING:
        return LGN_ROLE_RECORD;
    default:
        return LGN_ROLE_ADMIN;
    }
}

int lgn_login_authorise(const struct lgn_login *login, int template_id)
{
    const enum lgn_role needed = role_needed(template_id);
    if (login->auth->deny_all)
        return lgn_fail(-EPERM, "%s is refused: this archive's authorisation is DENY_ALL",
                        lgn_archive_template_name(template_id));
    if (login->role < needed)
        return lgn_fail(-EPERM, "%s needs the role %s, and user \"%s\" has %s; connect as another",
                        lgn_archive_template_name(template_id), lgn_role_name(needed),
                        login->state == LGN_LOGIN_ACCEPTED ? login->user : "",
                        lgn_role_name(login->role));
    return 0;
}
