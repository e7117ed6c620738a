/* What an archive holds: asked of a running one, or with --archive-dir read from its files. */
#pragma once

#include "base/list.h"
#include "cli/client/link.h"
#include "store/store.h"

#define LGN_CLI_ARCHIVE_DIR_OPTION                                                                 \
    {                                                                                              \
        "archive-dir", "DIR", "Read these files, whether or not a server runs there."              \
    }

/* One block that holds its strings too, so free() frees it. */
struct lgn_cli_recording {
    struct lgn_recording_info info;
    int64_t end;      /* The stop position, or how far an active recording has got. */
    bool interrupted; /* A crash left it active. Its stop position is where its data ends. */
};

/* An archive's session or its files: one of the two. */
struct lgn_cli_catalog {
    struct lgn_archive *archive;
    struct lgn_store *store;
    const char *directory; /* The store's. */
    bool has_server;       /* Whether one was alive in the directory when it was opened. */
};

/* Uses the link unless --archive-dir is given. Close it whatever the result. */
int lgn_cli_catalog_open(struct lgn_cli_catalog *catalog, struct lgn_cli_link *link);
void lgn_cli_catalog_close(struct lgn_cli_catalog *catalog);

/* In a directory, lgn_store_find() then gives this recording's entry, until the next call. Asking
 * for the same one again is quick, and gives it as it is now. */
int lgn_cli_catalog_find(const struct lgn_cli_catalog *catalog, int64_t id,
                         struct lgn_cli_recording **recording);

/* The recording lasts for the call. A failure ends the listing. */
typedef int lgn_cli_recording_visitor(void *context, const struct lgn_cli_recording *recording);

/* Visits those of one stream, or for 0 of all, in memory that does not grow with their number. The
 * visitor may take its time, and may use the archive. */
int lgn_cli_catalog_each(const struct lgn_cli_catalog *catalog, int32_t stream_id,
                         lgn_cli_recording_visitor *visit, void *context);

/* Fails with -ERANGE unless a frame of the recording could begin or end at `position`. */
int lgn_cli_check_position(const struct lgn_cli_recording *recording, int64_t position);
