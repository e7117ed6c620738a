/* A user's credentials for an archive. They never come from the command line, which others can see.
 */
#pragma once

#include "archive/auth/auth.h"
#include <longeron/archive.h>

/* The first line is the credentials, "user:secret". A second one answers a challenge. */
struct lgn_cli_login {
    char text[2 * (LGN_USER_NAME_MAX + LGN_SECRET_MAX) + 8];
};

/* Reads the file if `path` is given, and otherwise the environment variable, which may be unset. */
int lgn_cli_login_read(struct lgn_cli_login *login, const char *path, const char *variable);

/* Asks for the user's secret on the terminal. */
int lgn_cli_login_ask(struct lgn_cli_login *login, const char *user);

struct lgn_bytes lgn_cli_login_credentials(const struct lgn_cli_login *login);
struct lgn_bytes lgn_cli_login_answer(const struct lgn_cli_login *login);
