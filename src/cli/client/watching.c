#include "cli/client/watching.h"

#include "base/file.h"

int lgn_cli_watch_options(const struct lgn_cli_arguments *arguments, struct lgn_watch *watch,
                          const char *duration_option, int64_t *duration_ns)
{
    *watch = (struct lgn_watch){.dir = lgn_cli_option(arguments, "dir"),
                                .driver_timeout_ns = LGN_CLI_TIMEOUT_NS};
    if (lgn_cli_duration(arguments, duration_option, "50ms", "1h", duration_ns) < 0)
        return LGN_CLI_USAGE;
    const char *archive_dir = lgn_cli_option(arguments, "archive-dir");
    if (!archive_dir)
        return 0;
    const int64_t free_bytes = lgn_free_space(archive_dir);
    return free_bytes < 0 ? (int)free_bytes : lgn_path_absolute(watch->archive_dir, archive_dir);
}
