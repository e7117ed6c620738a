#include "base/login.h"

#include <stdio.h>

#include "base/error.h"

int lgn_login_file_read(const char *path, char *text, size_t capacity)
{
    FILE *file = fopen(path, "re");
    /* The path is not repeated: it may be a secret, typed here by mistake. */
    if (!file)
        return lgn_fail(lgn_errno(),
                        "cannot open the login file: %s; give a file that holds user:secret",
                        strerror(errno));
    const size_t length = fread(text, 1, capacity, file);
    (void)fclose(file);
    if (length == 0 || length == capacity)
        return lgn_fail(-EINVAL, "%s is empty or too long; it should hold user:secret", path);
    text[length] = '\0';
    return 0;
}

struct lgn_span lgn_login_line(const char *text)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    const size_t mark = sizeof byte_order_mark - 1;
    const char *line = text + (strncmp(text, byte_order_mark, mark) ? 0 : mark);
    return (struct lgn_span){line, strcspn(line, "\r\n")};
}
