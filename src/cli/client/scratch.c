#include "cli/client/scratch.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

static int make_directory(char path[PATH_MAX], const char *parent)
{
    int rc = lgn_path_join(path, parent, "longeron-scratch-XXXXXX");
    if (rc == 0 && !mkdtemp(path))
        rc = lgn_fail(lgn_errno(), "cannot make a scratch directory in %s: %s", parent,
                      strerror(errno));
    if (rc < 0)
        path[0] = '\0';
    return rc;
}

int lgn_cli_scratch_start(struct lgn_cli_scratch_server *scratch, bool with_archive)
{
    const char *temporary = scratch->disk ? scratch->disk : getenv("TMPDIR");
    int rc = make_directory(scratch->dir, "/dev/shm");
    if (rc == 0 && with_archive)
        rc = make_directory(scratch->archive_dir, temporary && *temporary ? temporary : "/tmp");
    if (rc < 0)
        return rc;

    char dir[PATH_MAX + 16], archive_dir[PATH_MAX + 16];
    lgn_format(dir, sizeof dir, "dir=%s", scratch->dir);
    lgn_format(archive_dir, sizeof archive_dir, "archive-dir=%s", scratch->archive_dir);
    /* The quick timer lets a command end soon after its last message is delivered. */
    const char *const *settings = LGN_SETTINGS(
        dir, archive_dir, with_archive ? "only=" : "only=driver", "log-level=error",
        "control-enabled=false", "timer-interval=10ms", "counters-buffer-length=128k",
        "low-space-threshold=16m", scratch->syncs_always ? "sync=always" : "sync=interval");
    return lgn_server_start(&scratch->server, LGN_SERVER_OPTIONS(.settings = settings));
}

void lgn_cli_scratch_stop(struct lgn_cli_scratch_server *scratch)
{
    lgn_server_stop(scratch->server);
    if (*scratch->dir)
        lgn_remove_tree(scratch->dir);
    if (*scratch->archive_dir)
        lgn_remove_tree(scratch->archive_dir);
    *scratch = (struct lgn_cli_scratch_server){0};
}
