/* The file in which a catch-up subscription's reader, such as `sub --cursor`, keeps its place.
 * docs/command-line.md has its layout.
 *
 * Invariant: no place in it is ahead of the output. Each changes by one write within one sector, so
 * a crash leaves the old place or the new one. An empty file has no place yet.
 */
#pragma once

#include <longeron/archive.h>

#include "base/list.h"
#include "base/map.h"
#include "wire/archive_channel.h"

enum { LGN_CURSOR_AT_TIME = -1 };

struct lgn_cursor_file {
    const char *path;
    int descriptor;
    bool has_place;
    struct lgn_cursor place;
    char owner[LGN_SUBSCRIPTION_KEY_MAX];

    struct lgn_passed_recording *passed; /* As the file had them when it was opened. */
    size_t passed_count;

    struct lgn_map lines;           /* Each recording that has a place has one, by its id. */
    struct lgn_list free_lines;     /* Their offsets. */
    struct lgn_list noted, unsaved; /* Lines with a place that is at each of those stages. */
    bool is_place_unsaved;
    int64_t end_offset;
};

/* Creates the file if need be, and locks it. A failure leaves nothing to close. */
int lgn_cursor_file_open(struct lgn_cursor_file *cursor, const char *path,
                         const struct lgn_uri *channel, int32_t stream_id);
void lgn_cursor_file_close(struct lgn_cursor_file *cursor);

/* Makes the options resume from the file. A new one takes their time instead. */
int lgn_cursor_file_resume(struct lgn_cursor_file *cursor, struct lgn_catch_up_options *options);

/* A place is first noted; then reached, along with all that were noted, once the output before it
 * has been written; and saved once that is durable. Only the last costs a system call. */
int lgn_cursor_file_note(struct lgn_cursor_file *cursor, const struct lgn_passed_recording *passed);
void lgn_cursor_file_reach(struct lgn_cursor_file *cursor, struct lgn_cursor place);
int lgn_cursor_file_save(struct lgn_cursor_file *cursor);

static inline bool lgn_cursor_file_is_saved(const struct lgn_cursor_file *cursor)
{
    return !cursor->is_place_unsaved && cursor->unsaved.count == 0;
}
