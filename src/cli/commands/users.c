/* add-user and remove-user. */
#include "archive/auth/users.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"

/* Room to see that a secret is too long, which lgn_users_add() then says. */
enum { SECRET_CAPACITY = LGN_SECRET_MAX + 4 };

#define FILE_OPTION                                                                                \
    {                                                                                              \
        "credentials-file", "FILE",                                                                \
            "The file that `longeron serve` is given. Default: $LONGERON_CREDENTIALS_FILE."        \
    }

static int find_file(const struct lgn_cli_arguments *arguments, const char **path)
{
    *path = lgn_cli_option(arguments, "credentials-file");
    if (!*path)
        *path = getenv("LONGERON_CREDENTIALS_FILE");
    return *path && **path ? 0 : lgn_fail(LGN_CLI_USAGE, "give --credentials-file FILE");
}

static int read_secret(char secret[SECRET_CAPACITY])
{
    if (!isatty(STDIN_FILENO)) {
        if (!fgets(secret, SECRET_CAPACITY, stdin))
            secret[0] = '\0';
        secret[strcspn(secret, "\r\n")] = '\0';
        return lgn_cli_is_interrupted() ? LGN_CLI_INTERRUPTED : 0;
    }
    char again[SECRET_CAPACITY];
    int rc = lgn_cli_ask_secret("Secret: ", secret, SECRET_CAPACITY);
    if (rc == 0)
        rc = lgn_cli_ask_secret("The same again: ", again, sizeof again);
    if (rc == 0 && strcmp(secret, again) != 0)
        rc = lgn_fail(-EINVAL, "the two secrets differ; nothing was changed");
    explicit_bzero(again, sizeof again);
    return rc;
}

static int add(const struct lgn_cli_arguments *arguments)
{
    const char *name = arguments->operands[0], *role_name = lgn_cli_option(arguments, "role"),
               *path;
    enum lgn_role role = LGN_ROLE_READ;
    if (lgn_users_check_name(name) < 0 || find_file(arguments, &path) < 0 ||
        (role_name && lgn_role_parse(role_name, &role) < 0))
        return LGN_CLI_USAGE;
    char secret[SECRET_CAPACITY];
    int rc = read_secret(secret);
    if (rc == 0)
        rc = lgn_users_add(path, name, role, lgn_span_of(secret));
    explicit_bzero(secret, sizeof secret);
    if (rc < 0)
        return rc;
    lgn_cli_say("%s user %s, with the role %s, in %s.", rc == 0 ? "Added" : "Replaced", name,
                lgn_role_name(role), path);
    return 0;
}

static int remove_user(const struct lgn_cli_arguments *arguments)
{
    const char *path;
    if (lgn_users_check_name(arguments->operands[0]) < 0 || find_file(arguments, &path) < 0)
        return LGN_CLI_USAGE;
    const int rc = lgn_users_remove(path, arguments->operands[0]);
    if (rc == -ENOENT)
        return lgn_fail(
            rc, "there is no credentials file %s; name the one that the server is given", path);
    if (rc == 0)
        lgn_cli_say("Removed user %s from %s.", arguments->operands[0], path);
    return rc;
}

const struct lgn_cli_command lgn_add_user_command = {
    .name = "add-user",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Add a user to an archive's credentials file, or change one.",
    .details =
        "It asks for the secret on a terminal, and otherwise reads one line of standard "
        "input. Only a hash is stored. A running server uses the change from its next login.",
    .example = "longeron add-user collector --role record --credentials-file users",
    .options =
        {
            {"role", "read|record|admin",
             "read (the default) lists and replays, record also records, and admin does all."},
            FILE_OPTION,
        },
    .run = add,
};

const struct lgn_cli_command lgn_remove_user_command = {
    .name = "remove-user",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Remove a user from an archive's credentials file.",
    .details = "A running server refuses the user from the next login. Open sessions go on.",
    .example = "longeron remove-user collector --credentials-file users",
    .options = {FILE_OPTION},
    .run = remove_user,
};
