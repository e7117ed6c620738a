#include "cli/client/login.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/io/terminal.h"

static const char byte_order_mark[] = "\xEF\xBB\xBF";

static int read_file(struct lgn_cli_login *login, const char *path)
{
    FILE *file = fopen(path, "re");
    /* The path is not repeated: it may be a secret, typed here by mistake. */
    if (!file)
        return lgn_fail(lgn_errno(),
                        "cannot open the login file: %s; give a file that holds user:secret",
                        strerror(errno));
    const size_t length = fread(login->text, 1, sizeof login->text, file);
    (void)fclose(file);
    if (length == 0 || length == sizeof login->text)
        return lgn_fail(-EINVAL, "%s is empty or too long; it should hold user:secret", path);
    return 0;
}

int lgn_cli_login_read(struct lgn_cli_login *login, const char *path, const char *variable)
{
    *login = (struct lgn_cli_login){{0}};
    if (path)
        return read_file(login, path);
    if (!lgn_span_copy(lgn_span_of(getenv(variable)), login->text, sizeof login->text))
        return lgn_fail(-EINVAL, "%s is too long; it should hold user:secret", variable);
    return 0;
}

int lgn_cli_login_ask(struct lgn_cli_login *login, const char *user)
{
    if (!lgn_format(login->text, LGN_USER_NAME_MAX + 2, "%s:", user))
        return lgn_fail(-EINVAL, "a user's name has at most %d bytes", LGN_USER_NAME_MAX);
    const size_t used = strlen(login->text);
    return lgn_cli_ask_secret("Secret: ", login->text + used, sizeof login->text - used);
}

struct lgn_bytes lgn_cli_login_credentials(const struct lgn_cli_login *login)
{
    const size_t mark = sizeof byte_order_mark - 1;
    const char *line = login->text + (strncmp(login->text, byte_order_mark, mark) ? 0 : mark);
    return (struct lgn_bytes){line, strcspn(line, "\r\n")};
}

struct lgn_bytes lgn_cli_login_answer(const struct lgn_cli_login *login)
{
    const char *line = login->text + strcspn(login->text, "\r\n");
    line += strspn(line, "\r\n");
    return (struct lgn_bytes){line, strcspn(line, "\r\n")};
}
