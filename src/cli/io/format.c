#include "cli/io/format.h"

int lgn_cli_format(const struct lgn_cli_arguments *arguments, enum lgn_cli_format last,
                   enum lgn_cli_format *format)
{
    static const char *const names[] = {"lines", "binary", "raw", "json"};
    const char *name = lgn_cli_option(arguments, "format");
    for (*format = LGN_FORMAT_LINES; *format <= last; (*format)++)
        if (!name || strcmp(name, names[*format]) == 0)
            return 0;
    return lgn_fail(LGN_CLI_USAGE, "--format is \"%s\"; use %s", name,
                    last == LGN_FORMAT_BINARY ? "lines or binary" : "lines, binary, raw or json");
}
