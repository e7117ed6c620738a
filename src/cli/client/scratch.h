/* A server inside this process, in directories of its own that go when it does. */
#pragma once

#include <limits.h>

#include <longeron/server.h>

/* Zero is none. */
struct lgn_cli_scratch_server {
    struct lgn_server *server;
    char dir[PATH_MAX], archive_dir[PATH_MAX];

    /* These may be set before starting. */
    const char *disk; /* Holds the archive's directory. Default: $TMPDIR or /tmp. */
    bool syncs_always;
};

/* Its archive, if it has one, takes requests over IPC only. Stop it whatever the result. */
int lgn_cli_scratch_start(struct lgn_cli_scratch_server *scratch, bool with_archive);
void lgn_cli_scratch_stop(struct lgn_cli_scratch_server *scratch);
