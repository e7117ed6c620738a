/* The file in which `sub --cursor` keeps its place. It is three lines of text:
 *
 *     longeron-cursor 1
 *     <recording id> <position> <when the recording began, in epoch ms>, each of 19 digits
 *     <the stream and channel that it belongs to>
 *
 * Until a message has been read, the line has -1, the time to start from or 0, and the time of the
 * first run.
 *
 * Invariant: the place is never ahead of the output. It changes by one write within one sector, so
 * a crash leaves the old place or the new one. An empty file has no place yet.
 */
#pragma once

#include <longeron/archive.h>

#include "cli/command.h"
#include "wire/archive_channel.h"

enum { LGN_CURSOR_AT_TIME = -1 };

struct lgn_cli_cursor {
    const char *path;
    int descriptor;
    bool has_place;
    struct lgn_cursor place;
    char owner[LGN_SUBSCRIPTION_KEY_MAX];
};

/* Creates the file if need be, and locks it. A failure leaves nothing to close. */
int lgn_cli_cursor_open(struct lgn_cli_cursor *cursor, const char *path,
                        const struct lgn_uri *channel, int32_t stream_id);
void lgn_cli_cursor_close(struct lgn_cli_cursor *cursor);

/* Everything before the place must have been written to standard output. */
int lgn_cli_cursor_save(struct lgn_cli_cursor *cursor, struct lgn_cursor place);
