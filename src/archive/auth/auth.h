/* Decides who a client of the archive is, and which requests it may send.
 *
 * Invariant: no secret reaches a log or an error text, and the conductor never waits for a hash.
 * Thread: the archive's conductor. Secrets are hashed on a worker that this module owns.
 */
#pragma once

#include "archive/auth/users.h"
#include "archive/config.h"

struct lgn_auth;
struct lgn_login; /* One control session's standing. */

/* With no credentials file or class set, it accepts every client and allows everything. With a
 * file, clients connect with "user:secret". Fails on a class that it does not know, or a bad file.
 * `wake` (may be NULL) is called from the worker when lgn_auth_poll() has something to do. */
int lgn_auth_open(struct lgn_auth **auth, const struct lgn_archive_config *config,
                  void (*wake)(void *context), void *context);

/* End every login first. NULL is fine. */
void lgn_auth_close(struct lgn_auth *auth);

/* False when every client is accepted. */
bool lgn_auth_is_enabled(const struct lgn_auth *auth);

/* Takes in finished checks, and returns how many. Call it in every duty cycle. */
int lgn_auth_poll(struct lgn_auth *auth);

/* Has the worker look at the credentials file. Returns whether the last look could read it. */
bool lgn_auth_look(struct lgn_auth *auth);

enum lgn_login_state {
    LGN_LOGIN_CHECKING,   /* Look again after lgn_auth_poll(). */
    LGN_LOGIN_CHALLENGED, /* Send lgn_login_challenge() once, and wait for the response. */
    LGN_LOGIN_ACCEPTED,
    LGN_LOGIN_REJECTED,
};

/* For a connect request. The credentials are copied. Fails only for want of memory. */
int lgn_login_begin(struct lgn_auth *auth, struct lgn_span credentials, struct lgn_login **login);

/* For a challenge response. Returns false, and ignores it, unless the login is challenged. */
bool lgn_login_respond(struct lgn_login *login, struct lgn_span credentials);

/* Allowed in any state. NULL is fine. */
void lgn_login_end(struct lgn_login *login);

enum lgn_login_state lgn_login_state(const struct lgn_login *login);
struct lgn_span lgn_login_challenge(const struct lgn_login *login);

/* The name that the client gave. Until it is accepted, it may hold any bytes. */
const char *lgn_login_claimed_user(const struct lgn_login *login);

enum lgn_role lgn_login_role(const struct lgn_login *login);

/* Returns 0 if the login may send this template, or -EPERM with a text for the client. */
int lgn_login_authorise(const struct lgn_login *login, int template_id);
