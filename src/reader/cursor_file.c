#include "reader/cursor_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

#define HEADING "longeron-cursor "
#define NUMBER "%019" PRId64
enum { VERSION = 2, PLACE_START = sizeof HEADING + 1, PLACE_END = PLACE_START + 60 };
enum { LINE = 128, TEXT_MAX = LGN_SUBSCRIPTION_KEY_MAX + 2 * LINE };

struct line {
    int64_t offset; /* 0 until it is first saved. */
    struct lgn_passed_recording noted, reached;
    bool is_noted, is_unsaved;
};

/* The first three lines, which are all of version 1. */
static size_t compose(const struct lgn_cursor_file *cursor, int version, char text[TEXT_MAX])
{
    lgn_format(text, TEXT_MAX, HEADING "%d\n" NUMBER " " NUMBER " " NUMBER "\n%s\n", version,
               cursor->place.recording_id, cursor->place.position, cursor->place.start_epoch_ms,
               cursor->owner);
    return strlen(text);
}

static void compose_line(const struct lgn_passed_recording *passed, char line[LINE + 1])
{
    char numbers[LINE] = "";
    if (passed->cursor.position >= 0)
        lgn_format(numbers, sizeof numbers, NUMBER " " NUMBER " " NUMBER " " NUMBER " " NUMBER,
                   passed->cursor.recording_id, passed->cursor.position,
                   passed->cursor.start_epoch_ms, passed->stop_position, passed->stop_epoch_ms);
    lgn_format(line, LINE + 1, "%-*s\n", LINE - 1, numbers);
}

static int fail_file(const struct lgn_cursor_file *cursor, const char *verb)
{
    return lgn_fail(lgn_errno(), "cannot %s the cursor %s: %s", verb, cursor->path,
                    strerror(errno));
}

static void *line_at(int64_t offset)
{
    return (void *)(intptr_t)offset; /* NOLINT(performance-no-int-to-ptr) */
}

/* NULL for want of memory. */
static struct line *line_of(struct lgn_cursor_file *cursor, int64_t recording_id)
{
    struct line *line = lgn_map_get(&cursor->lines, recording_id);
    if (line)
        return line;
    line = calloc(1, sizeof *line);
    const size_t capacity = (size_t)2 << (63 - __builtin_clzll(cursor->lines.count | 1));
    if (line && lgn_list_reserve(&cursor->noted, capacity) == 0 &&
        lgn_list_reserve(&cursor->unsaved, capacity) == 0 &&
        lgn_map_put(&cursor->lines, recording_id, line) == 0)
        return line;
    free(line);
    return NULL;
}

/* A line that a crash left unwritten is free, like a blank one. */
static int load_line(struct lgn_cursor_file *cursor)
{
    char line[LINE + 1] = "", expected[LINE + 1], *rest = line;
    if (pread(cursor->descriptor, line, LINE, cursor->end_offset) < 0)
        return fail_file(cursor, "read");
    struct lgn_passed_recording *passed = &cursor->passed[cursor->passed_count];
    int64_t *const fields[] = {&passed->cursor.recording_id, &passed->cursor.position,
                               &passed->cursor.start_epoch_ms, &passed->stop_position,
                               &passed->stop_epoch_ms};
    for (size_t i = 0; i < LGN_COUNT_OF(fields); i++)
        *fields[i] = strtoll(rest, &rest, 10);
    compose_line(passed, expected);
    if (strcmp(line, expected) != 0)
        return lgn_list_push(&cursor->free_lines, line_at(cursor->end_offset));
    cursor->passed_count++;
    struct line *known = line_of(cursor, passed->cursor.recording_id);
    if (!known)
        return lgn_fail_no_memory();
    known->offset = cursor->end_offset;
    return 0;
}

static int load_passed(struct lgn_cursor_file *cursor)
{
    struct stat status;
    if (fstat(cursor->descriptor, &status) < 0)
        return fail_file(cursor, "read");
    if (!(cursor->passed = calloc((size_t)status.st_size / LINE + 1, sizeof *cursor->passed)))
        return lgn_fail_no_memory();
    int rc = 0;
    for (; rc == 0 && cursor->end_offset + LINE <= status.st_size; cursor->end_offset += LINE)
        rc = load_line(cursor);
    return rc;
}

static int load(struct lgn_cursor_file *cursor)
{
    if (flock(cursor->descriptor, LOCK_EX | LOCK_NB) < 0)
        return lgn_fail(-EBUSY, "another reader is using the cursor %s; give each its own",
                        cursor->path);
    char text[TEXT_MAX] = "", expected[TEXT_MAX];
    cursor->end_offset = lgn_align_up((int64_t)compose(cursor, VERSION, expected), LINE);
    const ssize_t length = pread(cursor->descriptor, text, sizeof text - 1, 0);
    if (length <= 0)
        return length < 0 ? fail_file(cursor, "read") : 0;

    char *rest;
    cursor->place.recording_id =
        lgn_max(strtoll(text + PLACE_START, &rest, 10), LGN_CURSOR_AT_TIME);
    cursor->place.position = lgn_max(strtoll(rest, &rest, 10), 0);
    cursor->place.start_epoch_ms = lgn_max(strtoll(rest, NULL, 10), 0);
    cursor->has_place = true;
    const size_t head = compose(cursor, text[strlen(HEADING)] == '1' ? 1 : VERSION, expected);
    if (strncmp(text, expected, PLACE_END) != 0)
        return lgn_fail(-EBADMSG, "%s is not a cursor of this version; name a new file",
                        cursor->path);
    if (strncmp(text, expected, head) != 0)
        return lgn_fail(-EINVAL,
                        "the cursor %s belongs to another channel or stream; name a new file",
                        cursor->path);
    return load_passed(cursor);
}

int lgn_cursor_file_open(struct lgn_cursor_file *cursor, const char *path,
                         const struct lgn_uri *channel, int32_t stream_id)
{
    *cursor = (struct lgn_cursor_file){.path = path};
    lgn_recording_subscription_key(cursor->owner, channel, stream_id);
    cursor->descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (cursor->descriptor < 0)
        return fail_file(cursor, "open");
    const int rc = load(cursor);
    if (rc < 0)
        lgn_cursor_file_close(cursor);
    return rc;
}

void lgn_cursor_file_close(struct lgn_cursor_file *cursor)
{
    close(cursor->descriptor);
    free(cursor->passed);
    struct line *line = NULL;
    LGN_MAP_EACH (line, &cursor->lines)
        free(line);
    lgn_map_free(&cursor->lines);
    lgn_list_free(&cursor->noted);
    lgn_list_free(&cursor->unsaved);
    lgn_list_free(&cursor->free_lines);
}

static int write_at(const struct lgn_cursor_file *cursor, const char *text, size_t length,
                    int64_t offset)
{
    LGN_CHECK(offset % LINE == 0 && length % LINE == 0 && (offset == 0 || length == LINE));
    errno = ENOSPC; /* What a short write means. */
    return pwrite(cursor->descriptor, text, length, offset) == (ssize_t)length
               ? 0
               : fail_file(cursor, "write");
}

int lgn_cursor_file_note(struct lgn_cursor_file *cursor, const struct lgn_passed_recording *passed)
{
    struct line *line = line_of(cursor, passed->cursor.recording_id);
    if (!line)
        return lgn_fail_no_memory();
    if (!line->is_noted)
        cursor->noted.items[cursor->noted.count++] = line;
    line->is_noted = true;
    line->noted = *passed;
    return 0;
}

void lgn_cursor_file_reach(struct lgn_cursor_file *cursor, struct lgn_cursor place)
{
    struct line *line = NULL;
    LGN_LIST_EACH (line, &cursor->noted) {
        if (!line->is_unsaved)
            cursor->unsaved.items[cursor->unsaved.count++] = line;
        line->reached = line->noted;
        line->is_unsaved = true;
        line->is_noted = false;
    }
    cursor->noted.count = 0;
    cursor->is_place_unsaved |= memcmp(&place, &cursor->place, sizeof place) != 0;
    cursor->place = place;
}

static int save_line(struct lgn_cursor_file *cursor, struct line *line)
{
    struct lgn_list *free_lines = &cursor->free_lines;
    if (!line->offset && free_lines->count > 0)
        line->offset = (intptr_t)free_lines->items[--free_lines->count];
    if (!line->offset) {
        line->offset = cursor->end_offset;
        cursor->end_offset += LINE;
    }
    char text[LINE + 1];
    compose_line(&line->reached, text);
    int rc = write_at(cursor, text, LINE, line->offset);
    if (rc < 0)
        return rc;
    line->is_unsaved = false;
    cursor->unsaved.count--;
    if (line->reached.cursor.position < 0 && !line->is_noted &&
        (rc = lgn_list_push(free_lines, line_at(line->offset))) == 0)
        free(lgn_map_remove(&cursor->lines, line->reached.cursor.recording_id));
    return rc;
}

static int sync_file(const struct lgn_cursor_file *cursor)
{
    return fdatasync(cursor->descriptor) < 0 ? fail_file(cursor, "write") : 0;
}

int lgn_cursor_file_save(struct lgn_cursor_file *cursor)
{
    const bool has_lines = cursor->unsaved.count > 0;
    int rc = 0;
    while (rc == 0 && cursor->unsaved.count > 0)
        rc = save_line(cursor, cursor->unsaved.items[cursor->unsaved.count - 1]);
    /* First, or a crash could leave no note of where the recording before was left. */
    if (rc < 0 || (has_lines && (rc = sync_file(cursor)) < 0))
        return rc;

    char text[TEXT_MAX];
    const size_t length = compose(cursor, VERSION, text);
    const size_t padded = (size_t)lgn_align_up((int64_t)length, LINE);
    memset(text + length, ' ', padded - length);
    text[padded - 1] = '\n';
    if ((rc = write_at(cursor, text, padded, 0)) < 0)
        return rc;
    cursor->has_place = true;
    cursor->is_place_unsaved = false;
    return sync_file(cursor);
}

/* A new cursor takes the time given, since "10m" would mean a later one at the next run. */
int lgn_cursor_file_resume(struct lgn_cursor_file *cursor, struct lgn_catch_up_options *options)
{
    if (!cursor->has_place) {
        cursor->place = (struct lgn_cursor){LGN_CURSOR_AT_TIME, options->since_epoch_ms,
                                            lgn_epoch_ns() / LGN_MS};
        return lgn_cursor_file_save(cursor);
    }
    const bool is_time = cursor->place.recording_id == LGN_CURSOR_AT_TIME;
    options->since_epoch_ms = is_time ? cursor->place.position : 0;
    options->recording_id = is_time ? 0 : cursor->place.recording_id;
    options->position = is_time ? 0 : cursor->place.position;
    options->start_epoch_ms = cursor->place.start_epoch_ms;
    options->passed = cursor->passed;
    options->passed_count = cursor->passed_count;
    return 0;
}
