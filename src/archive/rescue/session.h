/* A rescue session: one mark of one kept log, on its way into a recording.
 *
 * Invariant: the mark goes only once the store has synced what was added, and the log with its last
 * mark. Cut short anywhere, it can be done again, and adds nothing twice.
 * Thread: the conductor.
 */
#pragma once

#include "archive/catalog/catalog.h"
#include "archive/rescue/scan.h"
#include "archive/runtime/wall_clock.h"
#include "store/io.h"

/* What the sessions have in common. */
struct lgn_rescue_context {
    struct lgn_archive_context *archive;
    struct lgn_archive_catalog *catalog;
    struct lgn_wall_clock *clock;
    struct lgn_file_identity directory;
    struct lgn_store_io *io; /* Opened by the first that writes. */
    bool discards;           /* The archive was told to start empty. */
};

enum lgn_rescue_state {
    LGN_RESCUE_PLANNING,
    LGN_RESCUE_CATALOGUING,
    LGN_RESCUE_WRITING,
    LGN_RESCUE_STOPPING,
    LGN_RESCUE_DONE,
};

struct lgn_rescue_session {
    struct lgn_rescue_context *context;
    const char *path;
    struct lgn_kept_log log;
    struct lgn_log_mark *mark;
    bool is_ours;
    enum lgn_rescue_state state;
    struct lgn_rescue_scan scan;
    int64_t recording_id;
    enum lgn_ending ending; /* For a stream that may have gone on. */
    struct lgn_writer *writer;
    struct lgn_outcome outcome; /* A failure means that it must be tried again. */
    int64_t needed_bytes;       /* If that was for want of room. */
};

/* Fails with -EBADMSG if the log or the mark is damaged. The path must last. */
int lgn_rescue_session_open(struct lgn_rescue_session **session, struct lgn_rescue_context *context,
                            const char *path, int slot);

/* Returns the work done. The caller polls the store, and the io as the recorder would. */
int lgn_rescue_session_step(struct lgn_rescue_session *session);

/* Before its first step, or once it is done. */
void lgn_rescue_session_close(struct lgn_rescue_session *session);
